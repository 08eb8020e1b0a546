//! Models that follow one joint state over time: dynamic networks and knowledge structures.

mod data;
mod forecast;
mod network;
mod report;
mod structure;

use std::sync::Arc;

use serde::{Deserialize, Serialize};

pub use data::Data;
pub use network::DynamicNetwork;
pub use report::Report;
pub use structure::StructureTracing;

use crate::engine::chain::{Chain, Edges, Item, Op, Slice, pass};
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
