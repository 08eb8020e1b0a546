//! A Markov chain over a list of joint states.
//!
//! Rows of a log with the same time form a slice, in which the state stands still. Between slices
//! it moves along weighted edges. Every weight is a product of cells, so expected counts of edges
//! are expected counts of cells, and the one optimiser fits any such chain.

mod data;
mod forecast;
mod network;
mod pass;
mod report;
mod structure;

use std::sync::Arc;

use serde::{Deserialize, Serialize};

pub use data::Data;
pub use network::DynamicNetwork;
pub use report::Report;
pub use structure::StructureTracing;

use super::Log;
use super::log::{Event, entry};
use crate::model::store::{self, Saved};
use crate::parameters::Space;
use crate::{Result, error::fail};

/// The most edges, and the most entries in the table of states by items.
pub const MAX_EDGES: usize = 1 << 22;

/// A model without fitted values.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Spec {
    /// A network repeated over time.
    DynamicNetwork(DynamicNetwork),
    /// A knowledge structure over time.
    StructureTracing(StructureTracing),
}

/// Weighted edges between states.
#[derive(Default)]
struct Edges {
    ends: Vec<(u32, u32)>,
    /// Where each edge's factors end.
    stops: Vec<u32>,
    /// The cells whose product is an edge's weight.
    factors: Vec<u32>,
}

impl Edges {
    fn push(&mut self, from: usize, to: usize, factors: &[u32]) {
        self.ends.push((from as u32, to as u32));
        self.factors.extend(factors);
        self.stops.push(self.factors.len() as u32);
    }

    fn factors(&self, edge: usize) -> &[u32] {
        let start = edge.checked_sub(1).map_or(0, |before| self.stops[before]);
        &self.factors[start as usize..self.stops[edge] as usize]
    }

    fn weight(&self, edge: usize, cells: &[f64]) -> f64 {
        self.factors(edge).iter().map(|&cell| cells[cell as usize]).product()
    }
}

/// How an item reports on the state.
struct Item {
    categories: usize,
    /// For each state, the cell of the first category.
    rows: Vec<u32>,
}

/// The listed states and how they move.
struct Chain {
    /// Each state's level of each variable.
    states: Vec<Vec<u8>>,
    /// The first edges lead from state 0 to the initial states. The others are moves in time.
    moves: Vec<Edges>,
    /// Whether each item has a move of its own, which follows practice. Else there is one move.
    by_item: bool,
    items: Vec<Item>,
}

/// What happens to a belief.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Op {
    /// It moves along one set of edges.
    Move(u32),
    /// It meets an answer: an item and a category.
    See(u32, u8),
}

/// The answer of a row that only tags another row's answer with one more skill.
const TAG: i8 = -2;

impl Chain {
    fn check(&self, log: &Log) -> Result<()> {
        log.check(|row| self.holds(entry(log.item, row), log.answer[row as usize]))
    }

    fn holds(&self, item: usize, answer: i8) -> bool {
        self.items.get(item).is_some_and(|item| answer < 0 || (answer as usize) < item.categories)
    }

    /// The moves that follow a slice with these items.
    fn moves_after(&self, items: impl Iterator<Item = usize>) -> Vec<Op> {
        if !self.by_item {
            return vec![Op::Move(1)];
        }
        let mut moves: Vec<_> = items.map(|item| Op::Move(item as u32 + 1)).collect();
        moves.sort_unstable();
        moves
    }

    /// What happens to one learner, and for each slice its rows and its run of answers in that.
    fn ops<'a>(&self, log: &Log, events: &'a [Event]) -> (Vec<Op>, Vec<Slice<'a>>) {
        let (mut ops, mut slices) = (vec![Op::Move(0)], Vec::<Slice>::new());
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

struct Slice<'a> {
    events: &'a [Event],
    answers: std::ops::Range<usize>,
}

/// All of a model but the values.
struct Design {
    spec: Spec,
    space: Space,
    pseudo_counts: Vec<f64>,
    /// The listed chain, or why it cannot be listed. Such a model can still be saved and unrolled.
    chain: Result<Chain>,
}

/// A chain with values for its parameters.
#[derive(Clone)]
pub struct Model {
    design: Arc<Design>,
    values: Vec<f64>,
    cells: Vec<f64>,
    /// The weights of the edges in logarithms, for live learners.
    live: std::sync::OnceLock<pass::Tables>,
}

impl Model {
    /// A model with the values that `spec` gives.
    pub fn new(spec: Spec) -> Result<Self> {
        let (design, values) = match spec {
            Spec::DynamicNetwork(network) => network.compile()?,
            Spec::StructureTracing(structure) => structure.compile()?,
        };
        Self::of(Arc::new(design), values)
    }

    fn of(design: Arc<Design>, values: Vec<f64>) -> Result<Self> {
        design.space.check(&values)?;
        Ok(Self { cells: design.space.cells(&values), design, values, live: Default::default() })
    }

    /// The same model at other values.
    pub fn with_values(&self, values: Vec<f64>) -> Result<Self> {
        Self::of(self.design.clone(), values)
    }

    /// Opens what [`Self::to_json`] wrote.
    pub fn open(saved: &Saved) -> Result<Self> {
        let model = Self::new(saved.spec()?)?;
        model.with_values(saved.values(model.space())?)
    }

    /// The saved form.
    pub fn to_json(&self) -> String {
        store::write(self.spec(), self.space(), &self.values)
    }

    /// What it was compiled from.
    pub fn spec(&self) -> &Spec {
        &self.design.spec
    }

    /// The parameters.
    pub fn space(&self) -> &Space {
        &self.design.space
    }

    /// Their values.
    pub fn values(&self) -> &[f64] {
        &self.values
    }

    /// Each listed state's level of each hidden variable.
    pub fn states(&self) -> Result<&[Vec<u8>]> {
        Ok(&self.design.chain()?.states)
    }
}

impl Design {
    fn chain(&self) -> Result<&Chain> {
        self.chain.as_ref().map_err(Clone::clone)
    }
}

/// Refuses a list of states or edges that has passed the limit.
fn check_size(size: usize, advice: &str) -> Result<()> {
    if size > MAX_EDGES {
        fail!(
            TooLarge,
            "the joint state is too large to follow exactly: it passes the limit of \
             {MAX_EDGES} moves between states. {advice}"
        );
    }
    Ok(())
}
