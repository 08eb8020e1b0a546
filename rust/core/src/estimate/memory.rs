//! L-BFGS's picture of the curvature.

use std::collections::VecDeque;

use super::information::Curvature;
use crate::{add_scaled, dot};

const MEMORY: usize = 30;

/// Past steps with the falls in the gradient that they caused (Nocedal, 1980).
pub(super) struct Memory {
    pairs: VecDeque<(Vec<f64>, Vec<f64>, f64)>,
    /// The first guess at the inverse curvature along each coordinate. The chart knows only the
    /// complete data, and in a sparse log some parameters keep far less of that than others. So
    /// the guess learns from the steps, as in Gilbert and Lemaréchal (1989).
    scales: Vec<f64>,
    /// A better first guess than the scales, if there is one.
    pub curvature: Option<Curvature>,
}

impl Memory {
    pub fn new(n: usize) -> Self {
        Self { pairs: VecDeque::new(), scales: vec![1.0; n], curvature: None }
    }

    pub fn remember(&mut self, step: Vec<f64>, fall: Vec<f64>) {
        let curvature = dot(&step, &fall);
        if curvature <= 1e-8 * (dot(&step, &step) * dot(&fall, &fall)).sqrt() {
            // The objective curves upward here, so longer steps are in order.
            self.scales.iter_mut().for_each(|scale| *scale = (*scale * 3.0).min(1e6));
            return;
        }
        let both = || step.iter().zip(&fall).zip(&self.scales);
        let factor = curvature / both().map(|((_, fall), scale)| scale * fall * fall).sum::<f64>();
        let length = both().map(|((step, _), scale)| step * step / (factor * scale)).sum::<f64>();
        for ((step, fall), scale) in step.iter().zip(&fall).zip(&mut self.scales) {
            let old = 1.0 / (factor * *scale);
            *scale =
                1.0 / (old + fall * fall / curvature - (step * old).powi(2) / length).max(1e-6);
        }
        if self.pairs.len() == MEMORY {
            self.pairs.pop_back();
        }
        self.pairs.push_front((step, fall, curvature));
    }

    pub fn direction(&self, gradient: &[f64]) -> Vec<f64> {
        self.direction_from(gradient, |direction| match &self.curvature {
            Some(curvature) => curvature.solve(direction),
            None => {
                direction.iter_mut().zip(&self.scales).for_each(|(value, scale)| *value *= scale)
            }
        })
    }

    /// The direction under another first guess, which turns a gradient into a step.
    pub fn direction_from(&self, gradient: &[f64], guess: impl Fn(&mut [f64])) -> Vec<f64> {
        crate::numeric::grid::with_best(
            #[inline(always)]
            || {
                let (mut direction, mut weights) = (gradient.to_vec(), Vec::new());
                for (step, fall, curvature) in &self.pairs {
                    weights.push(dot(step, &direction) / curvature);
                    add_scaled(&mut direction, -weights[weights.len() - 1], fall);
                }
                guess(&mut direction);
                for ((step, fall, curvature), weight) in self.pairs.iter().zip(weights).rev() {
                    let back = dot(fall, &direction) / curvature;
                    add_scaled(&mut direction, weight - back, step);
                }
                direction
            },
        )
    }
}
