//! Models over time: hidden Markov models of a learner who changes between answers.
//!
//! [`skills`] traces each skill by itself, with two states. [`joint`] follows one joint state out
//! of a list, which serves dynamic networks and knowledge structures. Like a static model, each is
//! a [`Spec`] that compiles to a parameter space, and the optimiser sees nothing else of it.

mod forecast;
pub mod joint;
pub mod skills;

use std::ops::Range;
use std::sync::{Arc, OnceLock};

use serde::{Deserialize, Serialize};

pub use forecast::{Forecaster, Forecasts};

use super::blim::INFORMATIVE_GAP;
use super::store::{self, Saved};
use crate::answers::sequences::Log;
use crate::engine::chain::Chain;
use crate::engine::chain::pass::Tables;
use crate::parameters::pooling::Pooling;
use crate::parameters::{Chance, Label, Space};
use crate::runtime::Control;
use crate::{Names, Result};
use joint::{DynamicNetwork, Joint, StructureTracing};
use skills::{KnowledgeTracing, Skills};

/// A model over time without its parameters' values.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Spec {
    /// Each skill by itself.
    KnowledgeTracing(KnowledgeTracing),
    /// A network repeated over time.
    DynamicNetwork(DynamicNetwork),
    /// A knowledge structure over time.
    StructureTracing(StructureTracing),
}

/// A run of parameters and cells whose likelihood involves no others.
pub(crate) struct Part {
    pub parameters: Range<usize>,
    pub cells: Range<usize>,
}

/// All of a model but the values.
pub(crate) struct Design {
    pub spec: Spec,
    pub space: Space,
    /// The values that the spec itself gives.
    initial: Vec<f64>,
    pub pseudo_counts: Vec<f64>,
    /// One for each skill that is traced by itself, or else one in all.
    pub parts: Vec<Part>,
    /// The listed joint state, or why there is none. Such a model can still be saved and unrolled.
    chain: Result<Chain>,
}

/// A model over time with values for its parameters. Copies share everything.
#[derive(Clone)]
pub struct Model {
    pub(crate) design: Arc<Design>,
    values: Arc<[f64]>,
    cells: Arc<[f64]>,
    /// The weights of a chain's edges, in logarithms.
    logs: Arc<OnceLock<Tables>>,
}

impl Design {
    fn new(spec: Spec) -> Result<Arc<Self>> {
        Ok(Arc::new(match spec {
            Spec::KnowledgeTracing(skills) => skills.compile()?,
            Spec::DynamicNetwork(network) => network.compile()?,
            Spec::StructureTracing(structure) => structure.compile()?,
        }))
    }

    pub fn chain(&self) -> Result<&Chain> {
        self.chain.as_ref().map_err(Clone::clone)
    }
}

impl Model {
    /// A model with the values that `spec` gives.
    pub fn new(spec: Spec) -> Result<Self> {
        let design = Design::new(spec)?;
        Self::of(design.clone(), design.initial.clone())
    }

    fn of(design: Arc<Design>, values: Vec<f64>) -> Result<Self> {
        design.space.check(&values)?;
        let cells = design.space.cells(&values).into();
        Ok(Self { design, values: values.into(), cells, logs: Arc::default() })
    }

    /// The same model at other values.
    pub fn with_values(&self, values: Vec<f64>) -> Result<Self> {
        Self::of(self.design.clone(), values)
    }

    /// This model under a `spec` with further names, each of which has effect zero.
    pub fn revised(&self, spec: Spec) -> Result<Self> {
        let design = Design::new(spec)?;
        let values = match (self.skills(), &design.spec) {
            (Some(old), Spec::KnowledgeTracing(new)) => old.carried(new, &design),
            _ => {
                let old = (self.space(), self.values());
                super::groups::carried(old, &design.space, design.initial.clone())
            }
        };
        Self::of(design, values)
    }

    /// Opens what [`Self::to_json`] wrote.
    pub fn open(saved: &Saved) -> Result<Self> {
        let design = Design::new(saved.spec()?)?;
        Self::of(design.clone(), saved.values(&design.space)?)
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

    /// The cells at those values.
    pub fn cells(&self) -> &[f64] {
        &self.cells
    }

    /// The groups that begin in states of their own, if there are any.
    pub fn groups(&self) -> &Names {
        match self.spec() {
            Spec::KnowledgeTracing(skills) => &skills.groups,
            Spec::DynamicNetwork(dynamic) => &dynamic.network.groups,
            Spec::StructureTracing(structure) => &structure.groups,
        }
    }

    /// The model as skills that are traced one by one, if it is that.
    pub fn skills(&self) -> Option<Skills<'_>> {
        let Spec::KnowledgeTracing(spec) = self.spec() else { return None };
        Some(Skills { model: self, spec })
    }

    /// The model as a listed joint state, if it has one and that is not too large.
    pub fn joint(&self) -> Result<Joint<'_>> {
        Ok(Joint { chain: self.design.chain()?, cells: &self.cells, logs: &self.logs })
    }

    /// The effects of a fit that starts from this model.
    pub fn pooling(&self) -> Pooling {
        self.skills().map_or_else(|| joint::pooling(self), Skills::pooling)
    }

    /// An answer for each row of `log`, and the true state behind it.
    pub fn simulate(&self, log: &Log, seed: u64) -> Result<(Vec<i8>, Vec<u32>)> {
        match self.skills() {
            Some(skills) => skills.simulate(log, seed),
            None => self.joint()?.simulate(log, seed),
        }
    }
}

impl Forecaster for Model {
    fn forecasts(&self, log: &Log, control: &Control) -> Result<Forecasts> {
        match self.skills() {
            Some(skills) => skills.forecasts(log, control),
            None => self.joint()?.forecasts(log, control),
        }
    }

    fn answers(&self, log: &Log, seed: u64) -> Result<Vec<i8>> {
        Ok(self.simulate(log, seed)?.0)
    }

    fn at(&self, values: Vec<f64>) -> Result<Arc<dyn Forecaster>> {
        Ok(Arc::new(self.with_values(values)?))
    }
}

/// Adds the cells `1 - chance` and `chance`, and returns the first.
fn add_pair(space: &mut Space, chance: Chance) -> usize {
    let first = space.allocate(2);
    space.multiply(first, !chance);
    space.multiply(first + 1, chance);
    first
}

/// Adds a slip and a guess, and their cells: wrong and right without mastery, then with it.
fn add_errors(space: &mut Space, owner: &str) -> usize {
    let slip = space.rate(Label::new("slip", owner), (0.02, 0.3));
    let guess = space.rate(Label::new("guess", owner), (0.02, 0.45));
    space.order(guess, !slip, INFORMATIVE_GAP);
    let first = add_pair(space, guess);
    add_pair(space, !slip);
    first
}
