//! Damped Newton steps on [`Products`] of scores.
//!
//! The products can be far below the curvature along a few coordinates: where the sample missed
//! the people who matter, or where the model is still far from the data, as with a grid of levels
//! that lies badly. Damping every coordinate for their sake would halt the others. So a parameter
//! that overshoots is stiffened by itself, for a step or two.
//!
//! Correcting the products by L-BFGS between steps was tried, and so was a second step across the
//! valley. Both took more passes, because the objective is seldom concave here.

use super::information::{Curvature, Products, enough};
use super::optimiser::{Climber, NEAR, shortening};
use crate::parameters::Chart;
use crate::{Result, add_scaled, dot};

/// The least damping, and that at which the steps are given up.
const DAMPING: (f64, f64) = (0.03, 1e4);
/// Above this, damping hides what is left to gain.
const HEAVY: f64 = 10.0;
/// Products serve for so many further steps, as long as those gain less than so many nats.
const REUSE: (usize, f64) = (3, 100.0);
/// A step's gain as a share of its slope. A parabola would give a half.
const POOR: f64 = 0.2;
const GOOD: f64 = 0.4;
const BETTER_THAN_THOUGHT: f64 = 0.75;
/// A coordinate is blamed for a step if it overshot by this share of the slope.
const BLAME: f64 = 0.03;
/// The share of a parameter's stiffness that outlasts a step.
const KEPT_STIFFNESS: f64 = 0.2;

/// Products, and what the steps have shown of how far they can be trusted.
pub(super) struct Guide {
    products: Products,
    uses_left: usize,
    damping: f64,
    /// The curvature that the products seem to lack, for each parameter.
    stiffness: Vec<f64>,
}

impl Guide {
    /// The curvature as a first guess for L-BFGS, which finds its own step lengths.
    pub fn mild(&self, chart: &Chart, gradient: &[f64]) -> Option<Curvature> {
        self.products.curvature(chart, gradient, self.damping.min(0.3), &[])
    }

    /// Newton's step in `chart`, unless the curvature cannot be inverted.
    fn step(&self, chart: &Chart, gradient: &[f64]) -> Option<Vec<f64>> {
        let stiffness: Vec<_> = chart.owners().map(|at| self.stiffness[at]).collect();
        let mut step = gradient.to_vec();
        self.products.curvature(chart, gradient, self.damping, &stiffness)?.solve(&mut step);
        Some(step)
    }

    /// Learns from a `step` with a `slope`, which made a `gain` and ended at the gradient `after`.
    fn learn(&mut self, chart: &Chart, step: &[f64], after: &[f64], (slope, gain): (f64, f64)) {
        let (ratio, mut blamed) = (gain / slope, 0.0);
        self.stiffness.iter_mut().for_each(|own| *own *= KEPT_STIFFNESS);
        for ((owner, step), after) in chart.owners().zip(step).zip(after) {
            let overshoot = -after * step;
            if ratio < GOOD && overshoot > BLAME * slope {
                self.stiffness[owner] += overshoot / (step * step);
                blamed += overshoot;
            }
        }
        let is_explained = blamed > -0.5 * dot(after, step);
        let factor = match ratio {
            BETTER_THAN_THOUGHT.. => 0.2,
            GOOD.. => 0.4,
            POOR.. => 1.0,
            _ if is_explained => 1.0,
            0.0.. => 2.0,
            _ => 4.0,
        };
        self.damping = (factor * self.damping).max(DAMPING.0);
    }
}

impl Climber<'_> {
    /// The last guide with new products, or a first one.
    fn renewed(&self, old: Option<Guide>) -> Result<Guide> {
        let n = self.point.values.len();
        let (damping, stiffness) =
            old.map_or((1.0, vec![0.0; n]), |old| (old.damping, old.stiffness));
        let products = self.objective.products(&self.point, enough(n))?;
        // New products get a step even if the last ones were given up.
        Ok(Guide { products, uses_left: REUSE.0, damping: damping.min(DAMPING.1), stiffness })
    }

    /// Takes steps, and returns about what they have left to gain. That is infinite if they stopped
    /// for an M-step, and [`NEAR`] if they cannot tell.
    pub(super) fn score(&mut self) -> Result<f64> {
        for steps in 0.. {
            let (values, counts) = (&self.point.values, &self.point.counts);
            let chart = Chart::new(self.objective.space, values, counts);
            let gradient = chart.gradient(&chart.origin, values, counts);
            if !self.has_passes() || (steps > 0 && self.needs_update(&gradient)) {
                break;
            }
            let mut guide = match self.guide.take() {
                Some(old) if steps > 0 && old.uses_left > 0 => {
                    Guide { uses_left: old.uses_left - 1, ..old }
                }
                old => self.renewed(old)?,
            };
            let left = self.advance(&mut guide, &chart, &gradient)?;
            self.guide = Some(guide);
            if left.is_finite() {
                return Ok(left);
            }
        }
        Ok(f64::INFINITY)
    }

    /// One step from the origin of `chart`. Returns as [`Self::score`] does if there is none to take.
    fn advance(&mut self, guide: &mut Guide, chart: &Chart, gradient: &[f64]) -> Result<f64> {
        let is_fresh = guide.uses_left == REUSE.0;
        while guide.damping <= DAMPING.1 {
            let Some(mut step) = guide.step(chart, gradient) else { break };
            let slope = dot(gradient, &step);
            if slope < self.tol.max(NEAR) || !self.has_passes() {
                return Ok(if guide.damping < HEAVY { slope } else { slope.max(NEAR) });
            }
            for (step, span) in step.iter_mut().zip(&chart.spans) {
                *step = step.clamp(-2.0 * span, 2.0 * span);
            }
            let along = |length: f64| {
                let mut there = chart.origin.clone();
                add_scaled(&mut there, length, &step);
                there
            };
            let point = self.objective.evaluate(chart.values(&along(1.0)).0)?;
            let after = chart.gradient(&along(1.0), &point.values, &point.counts);
            let mut gain = self.consider(point, 0.0);
            guide.learn(chart, &step, &after, (slope, gain));
            if gain < 0.0 && self.has_passes() {
                gain = self.attempt(chart.values(&along(shortening(slope, gain))).0, 0.0)?;
            }
            if !(POOR * slope..REUSE.1).contains(&gain) {
                guide.uses_left = 0;
            }
            if gain >= 0.0 || !is_fresh {
                return Ok(f64::INFINITY);
            }
        }
        Ok(NEAR)
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;
    use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

    use super::*;
    use crate::estimate::{Data, EStep, Limits, Objective};
    use crate::model::blim::{Blim, PriorForm};
    use crate::model::{Model, Spec};
    use crate::parameters::Sensitivities;
    use crate::runtime::{Control, Random};
    use crate::structure::{Structure, tests::names};

    /// Data that claim a cost for a pass, and count how often they are asked for scores.
    struct Priced<'a>(&'a Data, f64, AtomicUsize);

    impl EStep for Priced<'_> {
        fn expect(&self, cells: &[f64], control: &Control) -> Result<(f64, Vec<f64>)> {
            self.0.expect(cells, control)
        }
        fn cost(&self) -> f64 {
            self.1
        }
        fn n_people(&self) -> f64 {
            self.0.n_people()
        }
        fn resample(&self, random: &mut Random) -> Result<Box<dyn EStep>> {
            self.0.resample(random)
        }
        fn cost_of_scores(&self) -> Option<(usize, f64)> {
            self.0.cost_of_scores()
        }
        fn add_scores(
            &self,
            cells: &[f64],
            sensitivities: &Sensitivities,
            products: &mut Products,
            control: &Control,
        ) -> Result<()> {
            self.2.fetch_add(1, Relaxed);
            self.0.add_scores(cells, sensitivities, products, control)
        }
    }

    #[test]
    fn steps_on_a_sample_of_scores_reach_the_maximum_of_quasi_newton_steps() {
        let links: Vec<_> = (1..16).map(|topic| (topic / 3, topic)).collect();
        let structure = Arc::new(Structure::from_prerequisites(names(16), &links, false).unwrap());
        let blim = Blim::new(structure, PriorForm::SimpleLearning { levels: 1 });
        let (truth, control) = (Model::new(Spec::Blim(blim)).unwrap(), &Control::default());
        let (space, limits) =
            (&truth.design().space, Limits { accelerate: true, max_iter: 2000, tol: 1e-4 });
        let start: Vec<_> = truth.values().iter().map(|value| 0.2 + 0.3 * value).collect();
        for seed in 0..2 {
            let responses = truth.simulate_responses(30_000, 0, seed, control).unwrap();
            assert!(responses.n_patterns() > enough(start.len()));
            let data = Data::new(truth.design(), [(0, Arc::new(responses))]).unwrap();
            let [plain, guided] = [0.0, 1e15].map(|cost| {
                let data = &Priced(&data, cost, AtomicUsize::new(0));
                let objective = Objective { space, data, pseudo_counts: &[], control };
                let climb = objective.climb(start.clone(), limits).unwrap();
                assert!(climb.converged && climb.trace.is_sorted());
                assert_eq!(data.2.load(Relaxed) > 0, cost > 0.0);
                climb
            });
            assert!((guided.point.objective - plain.point.objective).abs() < 0.01);
            assert!(guided.trace.len() < plain.trace.len());
        }
    }
}
