//! A trait as the continuous quantity that its grid stands for.
//!
//! A sum over an even grid is all but exact for a smooth posterior that is wider than one step and
//! lies inside the grid. A long test breaks the first condition, and an extreme learner the second.
//! But the logarithm of a posterior is close to a parabola. So it is interpolated between the
//! points, and continued past the ends with a curvature that fades to that of the prior.

use rand::RngExt;

use super::Model;
use crate::engine::{Factors, Inference, Want};
use crate::numeric::elementary::exp;
use crate::runtime::{Random, draw};

/// A point with less than this share of the highest density adds nothing.
const NEGLIGIBLE: f64 = 1e-7;
/// The most points added at either end, and the most parts that a step is cut into.
const MAX_ADDED: usize = 200;
const MAX_PARTS: usize = 64;

/// The grid of a trait, under one group's prior.
#[derive(Debug, Clone)]
pub struct Scale {
    points: Vec<f64>,
    /// The second difference of the prior's logarithm, if the grid is even and the prior smooth.
    bend: Option<f64>,
}

impl Model {
    /// The scale of a variable, if it is a trait.
    pub fn scale(&self, variable: usize, group: usize) -> Option<Scale> {
        let points = self.design.grid(variable)?;
        let nothing = Factors::new(self.design.engine.probes(), []);
        let prior = self.inference(group).one(&[], &nothing, Want::MARGINALS)?;
        Some(Scale::new(points, &prior.marginals[self.design.levels(variable)]))
    }
}

fn second_difference(&[before, at, after]: &[f64; 3]) -> f64 {
    before - 2.0 * at + after
}

/// The polynomial through the finite `logs` within two places of `centre`, as a function of the
/// offset from it. This is Newton's form, with divided differences.
fn polynomial(logs: &[f64], centre: usize) -> impl Fn(f64) -> f64 {
    let (mut offsets, mut differences, mut n) = ([0.0; 5], [0.0; 5], 0);
    let near = centre.saturating_sub(2)..logs.len().min(centre + 3);
    for at in near.filter(|&at| logs[at].is_finite()) {
        (offsets[n], differences[n]) = (at as f64 - centre as f64, logs[at]);
        n += 1;
    }
    for order in 1..n {
        for at in (order..n).rev() {
            differences[at] =
                (differences[at] - differences[at - 1]) / (offsets[at] - offsets[at - order]);
        }
    }
    move |offset| (0..5).rev().fold(0.0, |sum, at| sum * (offset - offsets[at]) + differences[at])
}

/// Continues `logs` at their end until they are below `floor`. What their curvature has beyond the
/// prior's `bend` goes on fading at the rate at which it last did.
fn extend(logs: &mut Vec<f64>, bend: f64, floor: f64) {
    let Some(&[a, b, c, d]) = logs.last_chunk().filter(|last| last.iter().all(|at| at.is_finite()))
    else {
        return;
    };
    let [earlier, mut excess] =
        [[a, b, c], [b, c, d]].map(|three| (second_difference(&three) - bend).min(0.0));
    let fading = if earlier < 0.0 { (excess / earlier).min(1.0) } else { 0.0 };
    let (mut log, mut slope) = (d, d - c);
    for _ in 0..MAX_ADDED {
        if log < floor {
            break;
        }
        excess *= fading;
        slope += bend + excess;
        log += slope;
        logs.push(log);
    }
}

fn mean_and_sd(points: &[f64], weights: &[f64]) -> (f64, f64) {
    let total: f64 = weights.iter().sum();
    let mean = crate::dot(points, weights) / total;
    let squares = points.iter().zip(weights).map(|(point, weight)| weight * (point - mean).powi(2));
    (mean, (squares.sum::<f64>() / total).sqrt())
}

/// A posterior on a finer and wider grid.
pub struct Density {
    points: Vec<f64>,
    weights: Vec<f64>,
    /// The width of the cell around each point.
    width: f64,
}

impl Density {
    /// Draws a value of the trait.
    pub fn draw(&self, random: &mut Random) -> f64 {
        let cell = draw(self.weights.iter().copied(), random);
        self.points[cell] + self.width * (random.random::<f64>() - 0.5)
    }
}

impl Scale {
    fn new(points: &[f64], prior: &[f64]) -> Self {
        let step = points[1] - points[0];
        let is_even = points.array_windows().all(|[a, b]| (b - a - step).abs() < 1e-6 * step);
        let logs: Vec<_> = prior.iter().map(|p| p.ln()).collect();
        let bends: Vec<_> = logs.array_windows().map(second_difference).collect();
        let is_smooth = bends.len() >= 3 && bends.iter().all(|&bend| bend < 0.0);
        let peak = crate::arg_max(prior.iter().copied());
        let bend = (is_even && is_smooth).then(|| bends[peak.clamp(1, bends.len()) - 1]);
        Self { points: points.to_vec(), bend }
    }

    fn step(&self) -> f64 {
        self.points[1] - self.points[0]
    }

    /// The level whose point is nearest to `value`.
    pub fn level(&self, value: f64) -> usize {
        crate::arg_max(self.points.iter().map(|point| -(point - value).abs()))
    }

    /// The posterior with the given probability at each level, on a grid that has at least
    /// `resolution` points to its standard deviation.
    pub fn density(&self, posterior: &[f64], resolution: f64) -> Density {
        let as_it_is =
            || Density { points: self.points.clone(), weights: posterior.to_vec(), width: 0.0 };
        let Some(bend) = self.bend else { return as_it_is() };
        let mut logs: Vec<_> = posterior.iter().rev().map(|p| p.ln()).collect();
        let peak = crate::arg_max(logs.iter().copied());
        let around = logs[peak.clamp(1, logs.len() - 2) - 1..].first_chunk();
        let Some(sharpness) = around.map(second_difference).filter(|bend| bend.is_finite()) else {
            return as_it_is();
        };
        let floor = logs[peak] + NEGLIGIBLE.ln();
        extend(&mut logs, bend, floor);
        let first = self.points[0] - (logs.len() - posterior.len()) as f64 * self.step();
        logs.reverse();
        extend(&mut logs, bend, floor);

        let parts = ((resolution * sharpness.abs().sqrt()).ceil() as usize).clamp(1, MAX_PARTS);
        let highest = logs.iter().copied().fold(floor, f64::max);
        let matters = |&at: &usize| {
            let near = &logs[at.saturating_sub(1)..logs.len().min(at + 2)];
            logs[at].is_finite() && near.iter().any(|&log| log > floor)
        };
        let most = logs.len() * parts;
        let (mut points, mut weights) = (Vec::with_capacity(most), Vec::with_capacity(most));
        for at in (0..logs.len()).filter(matters) {
            let curve = (parts > 1).then(|| polynomial(&logs, at));
            for part in 0..parts {
                let offset = (part as f64 + 0.5) / parts as f64 - 0.5;
                let log = curve.as_ref().map_or(logs[at], |curve| curve(offset));
                points.push(first + (at as f64 + offset) * self.step());
                weights.push(log - highest);
            }
        }
        weights.iter_mut().for_each(|weight| *weight = exp(*weight));
        Density { points, weights, width: self.step() / parts as f64 }
    }

    /// The mean and standard deviation of the posterior with the given probability at each level.
    pub fn moments(&self, posterior: &[f64]) -> (f64, f64) {
        let (mean, sd) = mean_and_sd(&self.points, posterior);
        let at_the_ends = posterior[0] + posterior[posterior.len() - 1];
        if sd > self.step() && at_the_ends < 10.0 * NEGLIGIBLE {
            return (mean, sd);
        }
        let Density { points, weights, .. } = self.density(posterior, 1.2);
        mean_and_sd(&points, &weights)
    }
}
