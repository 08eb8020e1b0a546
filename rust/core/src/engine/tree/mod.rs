//! The tree engine: exact sums over states that are never listed.
//!
//! This is a junction tree (Lauritzen and Spiegelhalter, 1988) that stores only feasible cells.
//! [`order`] finds the tree, [`compile`] turns it into a [`circuit`] once, and every question
//! after that is a pass over the circuit with a person in each lane. In a fit, a person with few
//! answers gets a [`pruned`] circuit instead.

mod circuit;
mod compile;
mod given;
mod order;
mod pass;
mod pruned;

use std::any::Any;
use std::sync::Arc;

use num_bigint::BigUint;
use pulp::Arch;

pub use order::Elimination;

use super::{Bound, Components, Engine, Graph, Prior, Probes};
use crate::answers::Responses;
use crate::numeric::lanes::{ARCH, Lanes, Scratch, Single};
use crate::structure::sets;
use circuit::Circuit;

/// A compiled [`Graph`].
#[derive(Debug)]
pub struct Tree {
    probes: Probes,
    n_cells: usize,
    circuit: Circuit,
    /// What each topic needs, if they have switches.
    needs: Option<pruned::Needs>,
    pub(super) arch: Arch,
}

impl Tree {
    /// The most feasible cells that are compiled.
    pub const MAX_CELLS: f64 = 4e7;

    /// Compiles `graph` in the given order, or refuses at once if that would be too large.
    pub fn new(graph: &Graph, order: &Elimination) -> Option<Self> {
        /// Past this many values, a lane for each of several people takes too much memory.
        const MAX_WIDE: usize = 1 << 22;
        let probes = graph.layout();
        let circuit =
            (order.cells <= Self::MAX_CELLS).then(|| compile::compile(graph, &probes, order))??;
        let arch = if circuit.n_values() > MAX_WIDE { Arch::Scalar } else { *ARCH };
        let n = probes.count();
        let topics = sets::of(n, 0..n);
        let with_ancestors = |topic: usize| {
            let words = graph.implies[topic].iter().zip(&topics);
            let mut needs: Vec<_> = words.map(|(implied, topics)| implied & topics).collect();
            sets::insert(&mut needs, topic);
            needs
        };
        let needs = graph.has_switches.then(|| (0..n).map(with_ancestors).collect());
        Some(Self { probes, n_cells: graph.n_cells, circuit, needs, arch })
    }

    /// The exact number of possible states.
    pub fn count(&self) -> BigUint {
        self.circuit.count()
    }

    fn n_leaves(&self) -> usize {
        self.probes.n_classes() + self.n_cells
    }

    #[inline(always)]
    fn load_cells<L: Lanes>(&self, lanes: L, cells: &[f64], values: &mut [L::V]) {
        for (value, &cell) in values[self.probes.n_classes()..].iter_mut().zip(cells) {
            *value = lanes.of(cell);
        }
    }

    /// Runs the circuit without answers. Returns the logarithm of the total, if it is sound.
    fn without_answers<L: Lanes<V = f64>>(
        &self,
        lanes: L,
        cells: &[f64],
        values: &mut [f64],
    ) -> Option<f64> {
        values[..self.probes.n_classes()].fill(lanes.of(1.0));
        self.load_cells(lanes, cells, values);
        let (total, log_scale) = self.circuit.forward::<L, false>(lanes, values);
        lanes.is_sound(&total, 0).then(|| log_scale + lanes.ln(&total, 0))
    }

    /// The logarithm of what the product of the factors must be divided by.
    fn log_normaliser(&self, cells: &[f64]) -> f64 {
        let mut scratch = Scratch::new();
        let values = scratch.get(self.circuit.n_values());
        let quick = self.without_answers(Single::<false>, cells, values);
        quick.or_else(|| self.without_answers(Single::<true>, cells, values)).unwrap_or(0.0)
    }
}

impl Engine for Tree {
    fn probes(&self) -> &Probes {
        &self.probes
    }

    fn n_cells(&self) -> usize {
        self.n_cells
    }

    fn n_operations(&self) -> usize {
        self.circuit.n_terms()
    }

    fn cost(&self) -> f64 {
        0.5 * self.n_operations() as f64 + 5.0 * self.n_leaves() as f64 + 300.0
    }

    fn bind(
        self: Arc<Self>,
        data: Arc<Responses>,
        components: usize,
        earlier: Option<&dyn Bound>,
    ) -> Box<dyn Bound> {
        let earlier = earlier.and_then(|bound| (bound as &dyn Any).downcast_ref());
        Box::new(pass::Passes::new(self, data, components, earlier))
    }

    fn given(self: Arc<Self>, prior: Prior) -> Box<dyn Components> {
        Box::new(given::Given::new(self, prior))
    }
}
