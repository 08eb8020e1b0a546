//! The one optimiser: EM steps, then L-BFGS in a [`Chart`], until the optimality conditions hold.
//!
//! Plain EM crawls once probabilities head for zero. Its expected counts also give the exact
//! gradient (Fisher's identity), so the same pass serves a quasi-Newton step. A step is taken only
//! if it does not lower the objective. Where passes are dear and parameters few by comparison,
//! steps on [`Products`](super::Products) of scores come between the two.

use super::EStep;
use super::memory::Memory;
use super::newton::Guide;
use crate::parameters::{Chart, Space, complete_log_likelihood};
use crate::runtime::Control;
use crate::{Result, add_scaled, dot};

const FIRST_EM_STEPS: usize = 10;
/// Progress is judged over this many quasi-Newton steps.
const WINDOW: usize = 10;
/// Or over this many, where products of scores guide them.
const GUIDED_WINDOW: usize = 4;
/// Once scoring has fewer nats than this to gain, its guess of the curvature is too rough alone.
pub(super) const NEAR: f64 = 1.0;
/// If L-BFGS then gains this much after all, the guess is out of date and scoring resumes.
const STALE: f64 = 4.0;

/// What is maximised: the log-likelihood plus that of some pseudo-counts.
#[derive(Clone, Copy)]
pub struct Objective<'a> {
    /// The parameters and their constraints.
    pub space: &'a Space,
    /// The data.
    pub data: &'a dyn EStep,
    /// A count to add to each cell, or none at all.
    pub pseudo_counts: &'a [f64],
    /// Watches and stops the work.
    pub control: &'a Control,
}

/// Values and what a pass found there.
#[derive(Debug, Clone)]
pub struct Point {
    /// The parameters.
    pub values: Vec<f64>,
    /// The value of the [`Objective`].
    pub objective: f64,
    /// The log-likelihood alone.
    pub log_likelihood: f64,
    /// The expected counts plus the pseudo-counts.
    pub counts: Vec<f64>,
}

/// The end of one start.
#[derive(Debug, Clone)]
pub struct Climb {
    /// The best point found.
    pub point: Point,
    /// The objective at the start and after each pass.
    pub trace: Vec<f64>,
    /// Whether the optimality conditions hold there.
    pub converged: bool,
}

/// When one start ends.
#[derive(Debug, Clone, Copy)]
pub struct Limits {
    /// Whether to go on to quasi-Newton steps.
    pub accelerate: bool,
    /// The most passes after the first.
    pub max_iter: usize,
    /// The gain, in nats, that is no longer worth having. With 0 the limit on passes alone stops.
    pub tol: f64,
}

/// The part to try of a step whose `gain` was too small for its `slope`: about the top of the
/// parabola through those two.
pub(super) fn shortening(slope: f64, gain: f64) -> f64 {
    let top = slope / (2.0 * (slope - gain));
    if top.is_nan() { 0.1 } else { top.clamp(0.1, 0.5) }
}

impl Objective<'_> {
    /// One pass over the data.
    pub fn evaluate(&self, values: Vec<f64>) -> Result<Point> {
        self.control.step()?;
        let cells = self.space.cells(&values);
        let (log_likelihood, mut counts) = self.data.expect(&cells, self.control)?;
        self.control.check()?;
        add_scaled(&mut counts, 1.0, self.pseudo_counts);
        let objective = log_likelihood + complete_log_likelihood(self.pseudo_counts, &cells);
        Ok(Point { values, objective, log_likelihood, counts })
    }

    /// Climbs from `start`.
    pub fn climb(&self, mut start: Vec<f64>, limits: Limits) -> Result<Climb> {
        if limits.accelerate || !self.pseudo_counts.is_empty() {
            self.space.settle(&mut start);
        }
        let point = self.evaluate(start)?;
        // No gain below the rounding error of the objective can be seen.
        let tol = if limits.tol > 0.0 {
            limits.tol.max(1e-14 * point.objective.abs())
        } else {
            f64::NEG_INFINITY
        };
        let mut climber = Climber {
            objective: *self,
            trace: vec![point.objective],
            point,
            max_iter: limits.max_iter,
            tol,
            guide: None,
            score_from: f64::INFINITY,
        };
        let converged = climber.run(limits.accelerate)?;
        Ok(Climb { point: climber.point, trace: climber.trace, converged })
    }
}

pub(super) struct Climber<'a> {
    pub objective: Objective<'a>,
    pub point: Point,
    trace: Vec<f64>,
    max_iter: usize,
    pub tol: f64,
    /// What the last step of scoring left.
    pub guide: Option<Guide>,
    /// The objective from which on the steps are those of scoring.
    score_from: f64,
}

impl Climber<'_> {
    pub fn has_passes(&self) -> bool {
        self.trace.len() <= self.max_iter
    }

    /// Moves to `values` if that gains at least `needed`. Returns the gain either way.
    pub fn attempt(&mut self, values: Vec<f64>, needed: f64) -> Result<f64> {
        let point = self.objective.evaluate(values)?;
        Ok(self.consider(point, needed))
    }

    /// The same for a `point` that a pass has been made at.
    pub fn consider(&mut self, point: Point, needed: f64) -> f64 {
        let gain = point.objective - self.point.objective;
        if gain >= needed {
            self.point = point;
        }
        // An EM step may lose in the last digits, which is rounding and not a fall.
        self.trace.push(self.point.objective.max(self.trace[self.trace.len() - 1]));
        gain
    }

    /// The M-step, and the least that it will gain. That is zero just where the gradient along
    /// every direction that the constraints allow is, so it measures the optimality conditions.
    fn update(&self) -> (Vec<f64>, f64) {
        let (space, Point { values, counts, .. }) = (self.objective.space, &self.point);
        let updated = space.update(values, counts);
        let ratios: Vec<_> = space
            .cells(&updated)
            .iter()
            .zip(space.cells(values))
            .map(|(new, old)| new / old)
            .collect();
        let gain = complete_log_likelihood(counts, &ratios);
        (updated, gain)
    }

    /// EM steps that also rescale the traits, for as long as they gain quickly. Tells whether they
    /// reached the maximum.
    fn expand(&mut self) -> Result<bool> {
        const SLOW: f64 = 0.7;
        /// With this many parameters, exact steps for each item beat a guess at all their curvature.
        const BANK: usize = 2000;
        let (space, mut last_gain) = (self.objective.space, f64::INFINITY);
        let patience = if self.point.values.len() > BANK { 100 } else { 4 };
        for step in 0..self.max_iter.min(100) {
            let updated = space.update(&self.point.values, &self.point.counts);
            let Some(expanded) = space.expand(&updated, &self.point.counts) else { break };
            let mut gain = self.attempt(expanded, 0.0)?;
            if gain < 0.0 && self.has_passes() {
                gain = self.attempt(updated, 0.0)?;
            }
            let rate = gain / std::mem::replace(&mut last_gain, gain);
            if !self.has_passes() || (step >= patience && rate > SLOW) {
                break;
            }
            if gain <= 0.0 || gain < self.tol * (1.0 - rate) {
                let (updated, gain) = self.update();
                return Ok(gain < self.tol && !self.release(&updated)?);
            }
        }
        Ok(false)
    }

    fn run(&mut self, accelerate: bool) -> Result<bool> {
        if accelerate && self.objective.space.has_traits() && self.expand()? {
            return Ok(true);
        }
        let mut em_steps = if accelerate { FIRST_EM_STEPS } else { 1 };
        if accelerate && self.objective.affords_products() {
            (em_steps, self.score_from) = (FIRST_EM_STEPS / 3, f64::NEG_INFINITY);
        }
        let mut last_gain = f64::INFINITY;
        while self.has_passes() {
            let mut settled = false;
            for _ in 0..em_steps.min(self.max_iter + 1 - self.trace.len()) {
                let updated = self.objective.space.update(&self.point.values, &self.point.counts);
                let gain = self.attempt(updated, f64::NEG_INFINITY)?;
                // Aitken's estimate of all that EM has left to gain.
                settled =
                    gain <= 0.0 || (gain < last_gain && gain / (1.0 - gain / last_gain) < self.tol);
                last_gain = gain;
                if settled && accelerate {
                    break;
                }
            }
            em_steps = 1;
            if self.point.objective > self.score_from {
                let left = self.score()?;
                settled = left < self.tol;
                if !settled && left <= NEAR {
                    self.score_from = self.point.objective + STALE;
                }
            } else if accelerate {
                settled = self.quasi_newton()?;
            }
            if settled && self.has_passes() {
                let (updated, gain) = self.update();
                if gain < self.tol && !self.release(&updated)? {
                    return Ok(true);
                }
            }
        }
        Ok(false)
    }

    /// Tries to move parameters off the bounds that they should not be on. Tells whether that
    /// gained anything, or could not be settled for lack of passes.
    fn release(&mut self, updated: &[f64]) -> Result<bool> {
        for observations in [0.3, 0.02, 0.001] {
            let Point { values, counts, .. } = &self.point;
            if let Some(released) =
                self.objective.space.release(values, updated, counts, observations)
                && (!self.has_passes() || self.attempt(released, self.tol)? >= self.tol)
            {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Whether the M-step would gain much that a chart with this `gradient` cannot see.
    pub fn needs_update(&self, gradient: &[f64]) -> bool {
        self.update().1 > 5.0 * dot(gradient, gradient) + self.tol.max(0.0)
    }

    /// L-BFGS until it has nothing more to gain, which returns `true`, or needs a new chart.
    fn quasi_newton(&mut self) -> Result<bool> {
        let chart = Chart::new(self.objective.space, &self.point.values, &self.point.counts);
        let mut here = chart.origin.clone();
        let mut gradient = chart.gradient(&here, &self.point.values, &self.point.counts);
        let (mut memory, mut reached) = (Memory::new(here.len()), vec![self.point.objective]);
        memory.curvature = self.guide.as_ref().and_then(|guide| guide.mild(&chart, &gradient));
        let window = if memory.curvature.is_some() { GUIDED_WINDOW } else { WINDOW };
        loop {
            let direction = memory.direction(&gradient);
            let slope = dot(&gradient, &direction);
            let recent = self.point.objective - reached[reached.len().saturating_sub(window + 1)];
            if slope <= 0.0
                || slope < 1e-6 * self.tol
                || (reached.len() > window && recent.max(slope) < self.tol)
            {
                return Ok(true);
            }
            if reached.len() % WINDOW == 0 && self.needs_update(&gradient) {
                return Ok(false);
            }
            let mut length = 1.0;
            let (there, stopped) = loop {
                if !self.has_passes()
                    || length < 1e-4
                    || length * slope < 1e-15 * self.point.objective.abs()
                {
                    return Ok(self.has_passes() && slope < self.tol * 1e3);
                }
                let mut there = here.clone();
                add_scaled(&mut there, length, &direction);
                let ((values, stopped), needed) = (chart.values(&there), 1e-4 * length * slope);
                let gain = self.attempt(values, needed)?;
                if gain >= needed {
                    break (there, stopped);
                }
                length *= shortening(length * slope, gain);
            };
            if stopped || self.point.objective > self.score_from {
                return Ok(false);
            }
            let next = chart.gradient(&there, &self.point.values, &self.point.counts);
            let step = there.iter().zip(&here).map(|(there, here)| there - here).collect();
            memory.remember(step, gradient.iter().zip(&next).map(|(old, new)| old - new).collect());
            (here, gradient) = (there, next);
            reached.push(self.point.objective);
        }
    }
}
