//! The listed engine: states are listed, but no patterns-by-states matrix is ever visited.
//!
//! P(R | K) is a product of one factor an item, and states that agree on some items share the
//! product over them. [`trie`] shares work between patterns that begin alike, and [`plan`]
//! between states for the items that remain. Where each state is a class of its own, as on the
//! grid of a trait, [`flat`] does the work.

mod block;
mod flat;
mod given;
mod halves;
mod parts;
mod plan;
mod projection;
mod tables;
mod trie;

use std::sync::{Arc, OnceLock};

use pulp::Arch;

use super::{Bound, Components, Engine, Prior, Probes};
use crate::answers::Responses;
use crate::numeric::lanes::ARCH;
use halves::Halves;
use plan::Plan;
use projection::Projections;

use crate::runtime::checkpoint;

/// A list of states.
#[derive(Debug)]
pub struct Listed {
    probes: Probes,
    states: Projections,
    /// The cells of state `s` are `cells[ends[s]..ends[s + 1]]`.
    cells: Vec<u32>,
    ends: Vec<usize>,
    n_cells: usize,
    /// The plan over all probes, for questions about single people.
    whole: OnceLock<Plan<Halves>>,
    /// Whether each state is a class of its own under every probe, and there are enough for [`flat`].
    is_flat: bool,
    pub(super) arch: Arch,
}

impl Listed {
    /// From each probe's class of every state, and each state's cells among `n_cells`.
    ///
    /// # Panics
    /// If a class or a cell is out of range, or the numbers of states differ.
    pub fn new<C: IntoIterator<Item = u32>>(
        probes: Probes,
        classes: Vec<Vec<u16>>,
        n_cells: usize,
        cells_by_state: impl IntoIterator<Item = C>,
    ) -> Self {
        let (mut cells, mut ends) = (Vec::new(), vec![0]);
        for of_state in cells_by_state {
            checkpoint();
            cells.extend(of_state);
            ends.push(cells.len());
        }
        assert!(
            cells.iter().all(|&cell| (cell as usize) < n_cells) && classes.len() == probes.count()
        );
        for (probe, column) in classes.iter().enumerate() {
            let n = probes.classes(probe).len();
            assert!(
                column.len() == ends.len() - 1
                    && column.iter().all(|&class| usize::from(class) < n)
            );
        }
        let is_own = |(probe, column): (usize, &Vec<u16>)| {
            column.iter().map(|&class| usize::from(class)).eq(0..probes.classes(probe).len())
        };
        let is_flat = ends.len() > 8 && classes.iter().enumerate().all(is_own);
        let states = Projections::new(ends.len() - 1, classes);
        Self { probes, states, cells, ends, n_cells, whole: OnceLock::new(), is_flat, arch: *ARCH }
    }

    fn cells_of(&self, state: usize) -> &[u32] {
        &self.cells[self.ends[state]..self.ends[state + 1]]
    }

    /// Each state's probability under the prior with these `cells`.
    pub fn probabilities(&self, cells: &[f64]) -> Vec<f64> {
        let product =
            |state| self.cells_of(state).iter().map(|&cell| cells[cell as usize]).product();
        let products: Vec<f64> = (0..self.states.len).map(product).collect();
        let inverse = 1.0 / products.iter().sum::<f64>();
        products.into_iter().map(|product| product * inverse).collect()
    }

    /// Adds each state's count to its cells.
    fn spread(&self, states: impl Iterator<Item = f64>, cells: &mut [f64]) {
        for (state, count) in states.enumerate() {
            self.cells_of(state).iter().for_each(|&cell| cells[cell as usize] += count);
        }
    }

    fn whole(&self) -> &Plan<Halves> {
        self.whole.get_or_init(|| Plan::in_halves(&self.states, &self.probes))
    }
}

impl Engine for Listed {
    fn probes(&self) -> &Probes {
        &self.probes
    }

    fn n_cells(&self) -> usize {
        self.n_cells
    }

    fn n_operations(&self) -> usize {
        if self.is_flat { self.probes.n_classes() } else { self.whole().n_operations() }
    }

    fn cost(&self) -> f64 {
        (8 * self.states.len + 2 * self.cells.len() + 10 * self.probes.n_classes()) as f64 + 300.0
    }

    fn bind(
        self: Arc<Self>,
        data: Arc<Responses>,
        components: usize,
        _: Option<&dyn Bound>,
    ) -> Box<dyn Bound> {
        if self.is_flat {
            return Box::new(flat::Flat::new(self, &data));
        }
        Box::new(trie::Trie::new(self, &data, components))
    }

    fn given(self: Arc<Self>, prior: Prior) -> Box<dyn Components> {
        if self.is_flat && prior.components == 1 {
            return Box::new(flat::Chances(self.clone(), self.probabilities(prior.cells(0))));
        }
        let given = |component| given::Given::new(self.clone(), prior.cells(component));
        Box::new((0..prior.components).map(given).collect::<Vec<_>>())
    }
}
