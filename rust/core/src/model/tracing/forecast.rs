//! The one thing that the checks need of a model of learning: each answer's chances beforehand.

use crate::answers::sequences::{Log, entry};
use std::sync::Arc;

use crate::Result;
use crate::runtime::Control;

/// For each row of a log, the chance of each category given all of the learner's earlier rows.
pub struct Forecasts {
    /// The number of categories of each item. In knowledge tracing the items are the skills.
    pub categories: Vec<usize>,
    /// Each row's item. If empty, there is one item.
    pub items: Vec<u32>,
    /// `width` numbers for each row, of which an item with fewer categories uses the first.
    pub chances: Vec<f64>,
    /// The most categories of any item.
    pub width: usize,
}

impl Forecasts {
    /// A row's item.
    pub fn item(&self, row: usize) -> usize {
        entry(&self.items, row as u32)
    }

    /// A row's chances, from the lowest category to the highest.
    pub fn chances(&self, row: usize) -> &[f64] {
        &self.chances[row * self.width..][..self.categories[self.item(row)]]
    }
}

/// A model of an ordered log. One that reads further columns holds them itself, and finds each
/// row's entry through the log's `origin`.
pub trait Forecaster: Send + Sync {
    /// Rows of the same time are taken in the order of the log, so the chances of the given answers
    /// multiply to the likelihood.
    fn forecasts(&self, log: &Log, control: &Control) -> Result<Forecasts>;

    /// A simulated answer for each row.
    fn answers(&self, log: &Log, seed: u64) -> Result<Vec<i8>>;

    /// The same model at other values.
    fn at(&self, values: Vec<f64>) -> Result<Arc<dyn Forecaster>>;
}
