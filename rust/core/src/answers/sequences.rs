//! An ordered log, and its rows in the order of time.

use rayon::prelude::*;

use crate::{Result, error::fail};

/// A row an answer. A column that is empty holds 0 in every row.
#[derive(Clone, Copy)]
pub struct Log<'a> {
    /// Each row's person, as a position in `weights`.
    pub person: &'a [u32],
    /// Each row's time. If empty, the rows are in order and no two are at the same time.
    pub order: &'a [i64],
    /// Each row's category of answer, or a negative number for none.
    pub answer: &'a [i8],
    /// Each row's item. In knowledge tracing, its position among the skill's problems.
    pub item: &'a [u32],
    /// Each row's skill.
    pub skill: &'a [u32],
    /// Each row's kind of resource.
    pub resource: &'a [u32],
    /// Each person's group.
    pub group: &'a [u32],
    /// Each person's weight.
    pub weights: &'a [f64],
    /// For a log that repeats rows of another, each row's position there. Else empty.
    pub origin: &'a [u32],
}

/// A row's place in time. Ties keep the order of the log.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Event {
    pub person: u32,
    pub order: i64,
    pub row: u32,
}

impl Event {
    pub fn same_person(&self, other: &Self) -> bool {
        self.person == other.person
    }
}

/// One entry of a column that may be empty.
pub(crate) fn entry(column: &[u32], at: u32) -> usize {
    column.get(at as usize).map_or(0, |&value| value as usize)
}

impl Log<'_> {
    /// Refuses columns of unequal length, and rows that are not `valid`.
    pub(crate) fn check(&self, valid: impl Fn(u32) -> bool + Sync) -> Result<()> {
        let n = self.person.len();
        let optional = [self.order.len(), self.item.len(), self.skill.len(), self.resource.len()];
        if self.answer.len() != n || optional.iter().any(|&len| len != 0 && len != n) {
            fail!(Data, "the columns of the log have different lengths");
        }
        let Ok(n) = u32::try_from(n) else {
            fail!(TooLarge, "a log of {n} rows passes the limit of {}", u32::MAX);
        };
        let is_bad = |&row: &u32| entry(self.person, row) >= self.weights.len() || !valid(row);
        if let Some(row) = (0..n).into_par_iter().filter(is_bad).min() {
            fail!(Data, "row {row} (counted from 0) names something that the model lacks");
        }
        Ok(())
    }

    /// Some rows by person, and by time for each person.
    pub(crate) fn events(&self, rows: impl Iterator<Item = u32>) -> Vec<Event> {
        let event = |row: u32| Event {
            person: self.person[row as usize],
            order: self.order.get(row as usize).copied().unwrap_or(row.into()),
            row,
        };
        let mut events: Vec<_> = rows.map(event).collect();
        if !events.is_sorted() {
            events.par_sort_unstable();
        }
        events
    }

    /// The rows of each of `n` skills.
    pub(crate) fn rows_by_skill(&self, n: usize) -> Vec<Vec<u32>> {
        let (mut sizes, all) = (vec![0; n], 0..self.person.len() as u32);
        all.clone().for_each(|row| sizes[entry(self.skill, row)] += 1);
        let mut rows: Vec<_> = sizes.into_iter().map(Vec::with_capacity).collect();
        all.for_each(|row| rows[entry(self.skill, row)].push(row));
        rows
    }
}
