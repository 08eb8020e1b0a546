//! The distinct ways in which the states look on some of the probes.

use hashbrown::{HashMap, HashSet};
use xxhash_rust::xxh3::xxh3_128;

use crate::runtime::checkpoint;

/// Rows of classes, with a column for each probe that is still in use.
#[derive(Debug, Clone)]
pub(super) struct Projections {
    pub len: usize,
    pub columns: Vec<(usize, Vec<u16>)>,
}

/// A row's signature is the XOR of its entries' 128-bit codes, so dropping a column takes one
/// operation a row. Among the most rows allowed, two collide with a chance below 1e-24.
fn codes(probe: usize, column: &[u16]) -> Vec<u128> {
    let highest = column.iter().copied().max().unwrap_or(0);
    (0..=u64::from(highest))
        .map(|class| xxh3_128(&((probe as u64) << 16 | class).to_le_bytes()))
        .collect()
}

impl Projections {
    pub fn new(len: usize, classes: Vec<Vec<u16>>) -> Self {
        Self { len, columns: classes.into_iter().enumerate().collect() }
    }

    fn signatures(&self, keep: impl Fn(usize) -> bool) -> Vec<u128> {
        let mut signatures = vec![0; self.len];
        for (probe, column) in self.columns.iter().filter(|column| keep(column.0)) {
            let codes = codes(*probe, column);
            signatures
                .iter_mut()
                .zip(column)
                .for_each(|(row, &class)| *row ^= codes[usize::from(class)]);
        }
        signatures
    }

    /// The distinct rows on the probes to `keep`, and which of them each of our rows becomes.
    pub fn project(&self, keep: impl Fn(usize) -> bool) -> (Self, Vec<u32>) {
        let (mut ids, mut firsts) = (HashMap::with_capacity(self.len), Vec::new());
        let id = |(row, signature)| {
            checkpoint();
            *ids.entry(signature).or_insert_with(|| {
                firsts.push(row);
                firsts.len() as u32 - 1
            })
        };
        let targets = self.signatures(&keep).into_iter().enumerate().map(id).collect();
        let take = |(probe, column): &(usize, Vec<u16>)| {
            (*probe, firsts.iter().map(|&row| column[row]).collect())
        };
        let columns = self.columns.iter().filter(|column| keep(column.0)).map(take).collect();
        (Self { len: firsts.len(), columns }, targets)
    }

    /// Whether there are many rows, and half of the columns already tell a good part of them apart.
    pub fn is_scattered(&self) -> bool {
        const MANY: usize = 250;
        // Rows that are nested are few for their columns.
        if self.len < MANY.max(5 * self.columns.len()) {
            return false;
        }
        let middle = self.columns[self.columns.len() / 2].0;
        [false, true].into_iter().all(|is_early| {
            let half = self.signatures(|probe| (probe < middle) == is_early);
            4 * HashSet::<_>::from_iter(half).len() > self.len
        })
    }

    /// The column whose removal leaves the fewest rows. Of very many, a spread is tried.
    pub fn best_to_drop(&self) -> usize {
        const BUDGET: usize = 2_000_000;
        let signatures = self.signatures(|_| true);
        let mut seen = HashSet::with_capacity(self.len);
        let rows_left = |&at: &usize| {
            let (probe, column) = &self.columns[at];
            let codes = codes(*probe, column);
            seen.clear();
            seen.extend(
                signatures
                    .iter()
                    .zip(column)
                    .map(|(row, &class)| (row ^ codes[usize::from(class)]) as u64),
            );
            seen.len()
        };
        let step = (self.columns.len() * self.len).div_ceil(BUDGET).max(1);
        (0..self.columns.len()).step_by(step).min_by_key(rows_left).unwrap_or(0)
    }
}
