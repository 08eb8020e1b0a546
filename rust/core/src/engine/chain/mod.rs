//! Hidden Markov chains: a state that changes between answers.
//!
//! A [`Chain`] follows one joint state out of a list. Rows of a log with the same time form a
//! slice, in which the state stands still. Between slices it moves along weighted edges. Every
//! weight is a product of cells, so expected counts of edges are expected counts of cells.
//!
//! [`two_states`] is the fast path for a skill that is mastered or not.

pub mod pass;
pub mod two_states;

use crate::answers::sequences::{Event, Log, entry};
use crate::{Error, Result};

/// A state's share of a belief is kept above this, so that later answers can still revive it.
pub(crate) const FLOOR: f64 = 1e-150;
/// If more of the posterior than this comes from the floor, the work is done again in logarithms.
pub(crate) const NEGLIGIBLE: f64 = 1e-14;

/// Weighted edges between states.
#[derive(Default)]
pub(crate) struct Edges {
    pub ends: Vec<(u32, u32)>,
    /// Where each edge's factors end.
    stops: Vec<u32>,
    /// The cells whose product is an edge's weight.
    factors: Vec<u32>,
}

impl Edges {
    pub fn push(&mut self, from: usize, to: usize, factors: &[u32]) {
        self.ends.push((from as u32, to as u32));
        self.factors.extend(factors);
        self.stops.push(self.factors.len() as u32);
    }

    pub fn factors(&self, edge: usize) -> &[u32] {
        let start = edge.checked_sub(1).map_or(0, |before| self.stops[before]);
        &self.factors[start as usize..self.stops[edge] as usize]
    }

    pub fn weight(&self, edge: usize, cells: &[f64]) -> f64 {
        self.factors(edge).iter().map(|&cell| cells[cell as usize]).product()
    }
}

/// How an item reports on the state.
pub(crate) struct Item {
    pub categories: usize,
    /// The category that is fully right.
    pub right: usize,
    /// For each state, the cell of the first category.
    pub rows: Vec<u32>,
}

/// The listed states and how they move.
pub(crate) struct Chain {
    /// Each state's level of each variable.
    pub states: Vec<Vec<u8>>,
    /// The variables that reports cover, each with its highest level.
    pub skills: Vec<(usize, u8)>,
    /// The number of groups, or 1.
    pub groups: usize,
    /// Each group's edges from state 0 to its initial states, and then the moves in time.
    pub moves: Vec<Edges>,
    /// For each item, the move in time that follows practice on it. Else there is one move.
    pub by_item: Option<Vec<usize>>,
    pub items: Vec<Item>,
}

/// What happens to a belief.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Op {
    /// It moves along one set of edges.
    Move(u32),
    /// It meets an answer: an item and a category.
    See(u32, u8),
}

/// The answer of a row that only tags another row's answer with one more skill.
const TAG: i8 = -2;

impl Chain {
    pub fn check(&self, log: &Log) -> Result<()> {
        log.check(|row| {
            self.holds(entry(log.item, row), log.answer[row as usize])
                && entry(log.group, log.person[row as usize]) < self.groups
        })
    }

    pub fn holds(&self, item: usize, answer: i8) -> bool {
        self.items.get(item).is_some_and(|item| answer < 0 || (answer as usize) < item.categories)
    }

    /// Adds each skill's level in a state, from 0 to 1, times that state's probability.
    pub fn add_mastery(&self, mastery: &mut [f64], state: usize, probability: f64) {
        for (mastery, &(variable, top)) in mastery.iter_mut().zip(&self.skills) {
            let level = f64::from(self.states[state][variable]) / f64::from(top);
            *mastery = (*mastery + probability * level).min(1.0);
        }
    }

    /// The chance of each category of an answer to `item`, given each state's probability.
    pub fn chances(
        &self,
        cells: &[f64],
        item: usize,
        belief: impl Iterator<Item = f64>,
    ) -> Vec<f64> {
        let Item { categories, rows, .. } = &self.items[item];
        let mut chances = vec![0.0; *categories];
        for (probability, &row) in belief.zip(rows) {
            crate::add_scaled(&mut chances, probability, &cells[row as usize..]);
        }
        chances.iter_mut().for_each(|chance| *chance = chance.min(1.0));
        chances
    }

    /// The moves that follow a slice with these items.
    pub fn moves_after(&self, items: impl Iterator<Item = usize>) -> Vec<Op> {
        let Some(turns) = &self.by_item else { return vec![Op::Move(self.groups as u32)] };
        let mut moves: Vec<_> =
            items.map(|item| Op::Move((self.groups + turns[item]) as u32)).collect();
        moves.sort_unstable();
        moves
    }

    /// What happens to one learner, and for each slice its rows and its run of answers in that.
    pub fn ops<'a>(&self, log: &Log, events: &'a [Event]) -> (Vec<Op>, Vec<Slice<'a>>) {
        let first = Op::Move(entry(log.group, events[0].person) as u32);
        let (mut ops, mut slices) = (vec![first], Vec::<Slice>::new());
        for events in events.chunk_by(|a, b| a.order == b.order) {
            let row = |event: &Event| (entry(log.item, event.row), log.answer[event.row as usize]);
            if let Some(last) = slices.last() {
                let practised = last.events.iter().map(row).filter(|row| row.1 != TAG);
                ops.extend(self.moves_after(practised.map(|row| row.0)));
            }
            let start = ops.len();
            let answered = events.iter().map(row).filter(|row| row.1 >= 0);
            ops.extend(answered.map(|(item, answer)| Op::See(item as u32, answer as u8)));
            ops[start..].sort_unstable();
            slices.push(Slice { events, answers: start..ops.len() });
        }
        (ops, slices)
    }
}

pub(crate) struct Slice<'a> {
    pub events: &'a [Event],
    pub answers: std::ops::Range<usize>,
}

pub(crate) fn impossible(row: u32) -> Error {
    Error::Data(format!(
        "the answers of the learner in row {row} (counted from 0) have probability zero under \
         this model: a rate of exactly 0 or 1 rules them out"
    ))
}
