//! Engines sum over hidden states.
//!
//! An engine knows a set of states and nothing of what they mean. A state's prior probability is
//! a product of *cells*, which a model supplies. A *probe* sorts the states into a few classes:
//! an item by whether it is mastered, or a skill by its level. An answer multiplies each state by
//! a [`Factors`] entry that depends on the state's class alone.
//!
//! [`Listed`] visits a list of the states, and [`Tree`] sums variables out of a [`Graph`].

pub(crate) mod chain;
mod factors;
mod graph;
mod inference;
mod listed;
mod mixture;
pub(crate) mod switches;
#[cfg(test)]
mod tests;
mod tree;

use std::any::Any;
use std::ops::Range;
use std::sync::Arc;

pub use factors::Factors;
pub use graph::{Entry, Factor, Graph, Probe};
pub use inference::{Best, Block, Components, Impossible, Inference, Posterior, Want};
pub use listed::Listed;
pub use mixture::{Mixture, Prior};
pub use tree::{Elimination, Tree};

use crate::answers::{Answer, Responses};
use crate::parallel;
use crate::runtime::Control;

/// The most classes of one probe.
pub const MAX_CLASSES: usize = 1 << 12;

/// Where each probe's classes stand in a vector over all classes.
#[derive(Debug, Clone)]
pub struct Probes {
    starts: Vec<usize>,
}

impl Probes {
    /// From each probe's number of classes.
    pub fn new(classes: impl IntoIterator<Item = usize>) -> Self {
        Self { starts: crate::starts(classes) }
    }

    /// The number of probes.
    pub fn count(&self) -> usize {
        self.starts.len() - 1
    }

    /// The number of classes of all probes together.
    pub fn n_classes(&self) -> usize {
        self.starts[self.count()]
    }

    /// The places of a probe's classes.
    #[inline]
    pub fn classes(&self, probe: usize) -> Range<usize> {
        self.starts[probe]..self.starts[probe + 1]
    }
}

/// A way to sum over a set of hidden states.
pub trait Engine: Send + Sync + std::fmt::Debug {
    /// The probes. Items come first, in the order of the responses.
    fn probes(&self) -> &Probes;

    /// The number of cells of one prior.
    fn n_cells(&self) -> usize;

    /// The multiply-adds that give all marginals of one person, under one component.
    fn n_operations(&self) -> usize;

    /// Roughly the processor cycles for the counts of one person among many, under one component.
    fn cost(&self) -> f64;

    /// Prepares for many passes over `data`, under priors of so many `components`. Work may be
    /// taken over from an `earlier` binding of the same patterns, whatever their weights.
    fn bind(
        self: Arc<Self>,
        data: Arc<Responses>,
        components: usize,
        earlier: Option<&dyn Bound>,
    ) -> Box<dyn Bound>;

    /// Prepares for questions about single people under each component of `prior`.
    fn given(self: Arc<Self>, prior: Prior) -> Box<dyn Components>;
}

/// An engine with its data.
pub trait Bound: Any + Send + Sync {
    /// The E-step. Patterns that underflow are left to [`expect`].
    fn pass(&self, prior: Prior, factors: &Factors, control: &Control) -> Counts;

    /// What its work takes.
    fn cycles(&self) -> Cycles;

    /// Hands `sink` the counts of each of some `patterns` by itself, with its place among them,
    /// where that is quicker than a [`Posterior`]. Returns the places of the others.
    fn each(
        &self,
        patterns: &[u32],
        _: (Prior, &Factors),
        _sink: &mut dyn FnMut(usize, &OwnCounts),
    ) -> Vec<usize> {
        (0..patterns.len()).collect()
    }
}

/// Roughly the processor cycles of some work, for decisions that must not depend on a clock.
#[derive(Debug, Clone, Copy, Default)]
pub struct Cycles {
    /// A pass.
    pub pass: f64,
    /// A pass in which nobody has a circuit or a prior of their own.
    pub plain: f64,
    /// [`Bound::each`] for all the patterns that it takes.
    pub each: f64,
    /// The number of those patterns.
    pub n_taken: usize,
}

impl Cycles {
    /// Those of an engine that treats all patterns alike.
    pub(crate) fn of_pass(pass: f64) -> Self {
        Self { pass, plain: pass, ..Self::default() }
    }
}

/// Few counts that have one person's gradient.
#[derive(Debug, Default)]
pub struct OwnCounts {
    /// Those of the components' weights.
    pub weights: Vec<f64>,
    /// Some places among the cells of a component.
    pub places: Vec<usize>,
    /// For each of those, its count under each component. They may be negative.
    pub cells: Vec<f64>,
    /// For each answer, the chance of each of its item's two classes.
    pub answers: Vec<(Answer, [f64; 2])>,
}

/// The log-likelihood of some patterns and the expected number of people behind each cell.
#[derive(Debug, Clone, Default)]
pub struct Counts {
    /// Without the constants that [`Factors`] divided out.
    pub log_likelihood: f64,
    /// Laid out as the [`Prior`].
    pub prior: Vec<f64>,
    /// Laid out as the [`Factors`].
    pub factors: Vec<f64>,
    /// Patterns that are not yet counted.
    pub underflowed: Vec<u32>,
}

impl Counts {
    fn zeros(n_prior: usize, factors: &Factors) -> Self {
        Self { prior: vec![0.0; n_prior], factors: vec![0.0; factors.len()], ..Self::default() }
    }

    fn absorb(&mut self, mut other: Self) {
        self.log_likelihood += other.log_likelihood;
        crate::add_scaled(&mut self.prior, 1.0, &other.prior);
        crate::add_scaled(&mut self.factors, 1.0, &other.factors);
        self.underflowed.append(&mut other.underflowed);
    }

    /// The counts of one person with the given answers, times `weight`.
    pub(crate) fn add_person(
        &mut self,
        weight: f64,
        answers: &[Answer],
        posterior: &Posterior,
        probes: &Probes,
        factors: &Factors,
    ) {
        self.prior.resize(posterior.cells.len(), 0.0);
        self.factors.resize(factors.len(), 0.0);
        self.log_likelihood += weight * posterior.log_evidence;
        crate::add_scaled(&mut self.prior, weight, &posterior.cells);
        for &answer in answers {
            let marginals = &posterior.marginals[probes.classes(answer.item as usize)];
            crate::add_scaled(&mut self.factors[factors.row(answer)], weight, marginals);
        }
    }
}

/// The whole E-step: a pass, and then in logarithms the patterns that underflowed in it.
/// Fails with a pattern of probability zero.
pub fn expect(
    engine: &Arc<dyn Engine>,
    bound: &dyn Bound,
    data: &Responses,
    prior: Prior,
    factors: &Factors,
    control: &Control,
) -> Result<Counts, Impossible> {
    let mut counts = bound.pass(prior, factors, control);
    if counts.underflowed.is_empty() {
        return Ok(counts);
    }
    let mixture = Mixture::new(engine, prior);
    let count = |patterns: &[u32]| {
        let mut part = Counts::default();
        for &pattern in patterns.iter().take_while(|_| control.check().is_ok()) {
            let (answers, at) = (data.answers(pattern as usize), pattern as usize);
            let posterior = mixture.one(&answers, factors, Want::COUNTS).ok_or(Impossible(at))?;
            part.add_person(data.weights()[at], &answers, &posterior, engine.probes(), factors);
        }
        Ok(part)
    };
    let patterns = std::mem::take(&mut counts.underflowed);
    let size = patterns.len().div_ceil(16).max(16);
    for part in parallel::map(patterns.chunks(size), count) {
        counts.absorb(part?);
    }
    Ok(counts)
}
