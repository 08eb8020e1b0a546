//! Several starts, as many as the size of the problem makes cheap.

use super::{Climb, Limits, Problem, Status};
use crate::runtime::{Control, random};
use crate::{Result, error::fail, parallel};

const MAX_DEFAULT_STARTS: usize = 256;
const MAX_STARTS: usize = 100_000;
/// Default starts run in rounds of this many, until this many have reached the best maximum.
const ROUND: usize = 12;
/// Two starts agree if their maxima differ by less than this, in nats.
const AGREEMENT: f64 = 1e-3;

/// How many starts a search makes by default.
#[derive(Clone, Copy)]
pub(super) struct Effort {
    /// The cycles that they may take together, counting 200 passes for each.
    budget: f64,
    /// The fewest for a costly problem, and for a cheap one.
    least: [usize; 2],
    /// The starts in all for the same two, if the first ones leave doubt.
    in_doubt: [usize; 2],
}

impl Effort {
    const WHOLE: Self = Self { budget: 2e9, least: [1, 1], in_doubt: [0, 0] };
    /// A log has hundreds of blocks, which are mostly plain, and must all reach their maxima.
    pub const BLOCK: Self = Self { budget: 2e7, least: [2, 30], in_doubt: [ROUND, 5 * ROUND] };
}

/// How to search.
#[derive(Debug, Clone, serde::Serialize, serde::Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Options {
    /// Whether to go on from EM to quasi-Newton steps.
    pub accelerate: bool,
    /// The number of starts, if not chosen by the size of the problem.
    pub starts: Option<usize>,
    /// The most passes in one start.
    pub max_iter: usize,
    /// The gain that is no longer worth having, if not chosen by the size of the problem.
    pub tol: Option<f64>,
    /// Seeds the random starts.
    pub seed: u64,
}

impl Default for Options {
    fn default() -> Self {
        Self { accelerate: true, starts: None, max_iter: 10_000, tol: None, seed: 0 }
    }
}

/// The best that the starts reached.
#[derive(Debug, Clone)]
pub struct Optimum {
    /// The parameters.
    pub values: Vec<f64>,
    /// Their log-likelihood.
    pub log_likelihood: f64,
    /// Whether the optimality conditions hold.
    pub converged: bool,
    /// The winning start's objective at first and after each pass.
    pub trace: Vec<f64>,
    /// Where each start ended.
    pub starts: Vec<f64>,
    /// How many starts reached the best maximum.
    pub agreed: usize,
    /// The expected count of each cell, with any pseudo-counts.
    pub counts: Vec<f64>,
    /// What can be said of each parameter without further passes.
    pub status: Vec<Status>,
}

impl Problem {
    /// The cycles of a pass, with the optimiser's own work.
    fn cost(&self) -> f64 {
        self.data.cost() + 100.0 * (self.start.len() + self.reduced.space.n_cells()) as f64
    }

    pub(super) fn limits(&self, options: &Options) -> Result<Limits> {
        // A small problem can afford digits that mean nothing statistically. Where a pass takes
        // seconds, one nat among hundreds of parameters is not worth minutes.
        let cycles = self.data.size();
        let usual = (1e-11 * cycles + (cycles / 1.5e9).powi(2)).clamp(1e-7, 1.0);
        // In a bank, items with a few answers creep towards infinite slopes for hundreds of passes.
        // That gains a few nats among tens of thousands of parameters.
        let size = if self.reduced.space.has_traits() { self.start.len() as f64 } else { 0.0 };
        let of_bank = (size / 3e4).powi(2) * (1.0 + size / 3e3);
        let tol = options.tol.unwrap_or(usual.max(of_bank.min(3e-4 * size)));
        if !(0.0..f64::INFINITY).contains(&tol) {
            fail!(Model, "tol is {tol}; expected a gain in log-likelihood, 0 or more");
        }
        Ok(Limits { accelerate: options.accelerate, max_iter: options.max_iter, tol })
    }

    /// The highest maximum that the starts reach. The first start is the model's own values.
    pub fn maximise(&self, options: &Options, control: &Control) -> Result<Optimum> {
        if self.blocks.is_empty() {
            self.search(options, Effort::WHOLE, control)
        } else {
            self.maximise_by_block(options, control)
        }
    }

    pub(super) fn search(
        &self,
        options: &Options,
        effort: Effort,
        control: &Control,
    ) -> Result<Optimum> {
        let (limits, objective, space) =
            (self.limits(options)?, self.objective(control), &self.reduced.space);
        let affordable =
            ((effort.budget / (200.0 * self.cost())) as usize).clamp(1, MAX_DEFAULT_STARTS);
        let is_cheap = affordable >= ROUND;
        let least = effort.least[usize::from(is_cheap)];
        let affordable = affordable.max(least);
        let mut most = options
            .starts
            .unwrap_or(if options.accelerate && !space.has_one_maximum() { affordable } else { 1 });
        if !(1..=MAX_STARTS).contains(&most) {
            fail!(Model, "starts must be from 1 to {MAX_STARTS}, got {most}");
        }
        let climb = |start: usize| match start {
            0 => objective.first_climb(self.start.clone(), limits, options.starts.is_none()),
            _ => objective.climb(
                space.draw(start.is_multiple_of(2), &mut random(options.seed, start as u64)),
                limits,
            ),
        };
        let (mut best, mut starts, mut agreed) = (None::<Climb>, Vec::new(), 0);
        let mut makes_all = options.starts.is_some() || !options.accelerate;
        while starts.len() < most && (makes_all || agreed < ROUND.max(least)) {
            let round = starts.len()..most.min(starts.len() + ROUND);
            for climb in parallel::try_map(round, climb)? {
                starts.push(climb.point.objective);
                // The earlier start keeps a tie, so that an unidentified fit stays near the user's values.
                let margin =
                    |best: &Climb| if best.converged || !climb.converged { 1e-6 } else { -1e-6 };
                if best
                    .as_ref()
                    .is_none_or(|best| climb.point.objective > best.point.objective + margin(best))
                {
                    best = Some(climb);
                }
            }
            let highest = starts.iter().copied().fold(f64::NEG_INFINITY, f64::max);
            agreed = starts
                .iter()
                .filter(|&&end| end > highest - AGREEMENT.max(10.0 * limits.tol))
                .count();
            let thorough = effort.in_doubt[usize::from(is_cheap)];
            if !makes_all && thorough > starts.len() {
                // Where answers say little, as on a bound, there tend to be several peaks.
                let mut status = best.iter().flat_map(|best| self.status(&best.point));
                let is_odd =
                    |own| own == Status::Uninformative || (is_cheap && own == Status::Boundary);
                if agreed < starts.len() || status.any(is_odd) {
                    (most, makes_all) = (thorough, true);
                }
            }
        }
        let Climb { point, trace, converged } = best.expect("there is at least one start");
        let (values, status) = (self.reduced.expand(&point.values), self.status(&point));
        Ok(Optimum {
            values,
            log_likelihood: point.log_likelihood,
            converged,
            trace,
            starts,
            agreed,
            counts: point.counts,
            status,
        })
    }
}
