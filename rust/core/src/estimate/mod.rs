//! Fitting: one optimiser for every model.
//!
//! A [`Problem`] is a parameter space, a start, and an [`EStep`] that turns cells into a
//! log-likelihood and expected counts. A new kind of model brings those three and no loop.

mod ascent;
pub mod batches;
mod blocks;
mod data;
mod discrepancy;
mod information;
mod memory;
mod newton;
mod optimiser;
mod predictive;
mod sample;
mod scores;
mod sequences;
mod starts;
mod sums;
mod uncertainty;

use std::sync::Arc;

pub use blocks::Joined;
pub(crate) use data::multinomial;
pub use data::{Data, deal};
pub use discrepancy::Discrepancy;
pub use information::Products;
pub use optimiser::{Climb, Limits, Objective, Point};
pub use starts::{Optimum, Options};
pub(crate) use uncertainty::eigen;
pub use uncertainty::{Covariance, Information, MAX_INFORMATION, Status};

use crate::parameters::{Constraints, Reduced, Sensitivities, Space};
use crate::runtime::{Control, Random};
use crate::{Result, add_scaled, error::fail};

/// Data, as the optimiser sees it.
pub trait EStep: Send + Sync {
    /// The log-likelihood at `cells`, and the expected count of each cell.
    fn expect(&self, cells: &[f64], control: &Control) -> Result<(f64, Vec<f64>)>;

    /// Roughly the processor cycles of one call of [`Self::expect`].
    fn cost(&self) -> f64;

    /// The same if all people were treated alike, as the measure of how large the problem is.
    fn size(&self) -> f64 {
        self.cost()
    }

    /// The number of people, by weight.
    fn n_people(&self) -> f64;

    /// As many people again, drawn from these with replacement.
    fn resample(&self, random: &mut Random) -> Result<Box<dyn EStep>>;

    /// The number of patterns and the cycles for each, if [`Self::add_scores`] is provided.
    fn cost_of_scores(&self) -> Option<(usize, f64)> {
        None
    }

    /// Adds each person's gradient at `cells` to `products`, or those of a sample in their stead.
    fn add_scores(
        &self,
        _cells: &[f64],
        _sensitivities: &Sensitivities,
        _products: &mut Products,
        _control: &Control,
    ) -> Result<()> {
        Ok(())
    }
}

/// What to fit, and to what. Values passed in and out are those of the original space.
pub struct Problem {
    reduced: Reduced,
    data: Arc<dyn EStep>,
    start: Vec<f64>,
    pseudo_counts: Vec<f64>,
    /// Parameters that no answer bears on.
    idle: Vec<usize>,
    /// The same problem in parts that share no parameter, if it has such parts.
    blocks: Vec<blocks::Block>,
}

/// The parts of a [`Problem`] that a model provides.
#[derive(Clone, Copy)]
pub struct Setup<'a> {
    /// The parameters.
    pub space: &'a Space,
    /// Their values at the first start.
    pub start: &'a [f64],
    /// The experts' priors, as a count for each cell, or none at all.
    pub pseudo_counts: &'a [f64],
    /// Parameters that no answer bears on. They keep their values unless they are tied.
    pub idle: &'a [usize],
}

impl Problem {
    /// `smoothing` adds that many observations to every estimated cell.
    pub fn new(
        setup: Setup,
        data: Arc<dyn EStep>,
        constraints: &Constraints,
        smoothing: f64,
    ) -> Result<Self> {
        if !(0.0..=1e15).contains(&smoothing) {
            fail!(Model, "smoothing is {smoothing}; expected a number of observations, 0 or more");
        }
        if data.n_people() <= 0.0 {
            fail!(
                Data,
                "there is nobody to fit: the responses have no rows, or all weights are zero"
            );
        }
        let mut constraints = constraints.clone();
        setup.space.hold_scales(&mut constraints, setup.start, setup.idle);
        let bounded = constraints.bounds.iter().map(|bound| bound.0);
        let named: hashbrown::HashSet<_> =
            constraints.ties.iter().flatten().copied().chain(bounded).collect();
        let idle: Vec<_> = setup.idle.iter().copied().filter(|at| !named.contains(at)).collect();
        constraints.bounds.extend(idle.iter().map(|&at| (at, setup.start[at], setup.start[at])));
        let reduced = setup.space.constrain(&constraints)?;
        let mut pseudo_counts = setup.pseudo_counts.to_vec();
        if smoothing > 0.0 {
            pseudo_counts.resize(setup.space.n_cells(), 0.0);
            add_scaled(&mut pseudo_counts, smoothing, &reduced.space.unit_counts());
        }
        Ok(Self {
            start: reduced.reduce(setup.start),
            reduced,
            data,
            pseudo_counts,
            idle,
            blocks: Vec::new(),
        })
    }

    /// The space that is fitted in.
    pub fn reduced(&self) -> &Reduced {
        &self.reduced
    }

    pub(crate) fn objective<'a>(&'a self, control: &'a Control) -> Objective<'a> {
        Objective {
            space: &self.reduced.space,
            data: &*self.data,
            pseudo_counts: &self.pseudo_counts,
            control,
        }
    }

    /// The number of people, by weight.
    pub fn n_people(&self) -> f64 {
        self.data.n_people()
    }
}
