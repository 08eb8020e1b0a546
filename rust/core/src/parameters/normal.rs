//! A normal distribution of several traits, on a grid.
//!
//! Its arguments are a mean and a standard deviation for each trait in turn. Then come, for each
//! trait, its correlations with the earlier ones, each given the traits before that one. Any such
//! partial correlations between -1 and 1 make a proper distribution (Joe, 2006).

use std::sync::Arc;

/// No point is less probable.
const LEAST_CHANCE: f64 = 1e-200;

/// The points of each trait. In their combinations the last varies fastest.
#[derive(Debug, Clone)]
pub struct Normal(pub Arc<[Vec<f64>]>);

impl Normal {
    /// The number of combinations.
    pub fn n_points(&self) -> usize {
        self.0.iter().map(Vec::len).product()
    }

    /// For each point, its log-density but for a constant, and the derivative of that when each
    /// argument moves at the speed `unit`.
    fn logs(&self, own: &[f64], unit: impl Fn(usize) -> f64) -> impl Iterator<Item = (f64, f64)> {
        let (n, n_points) = (self.0.len(), self.n_points());
        // For each trait, what is left of it given the earlier ones, in standard units.
        let mut residuals = vec![(0.0, 0.0); n];
        let mut places = vec![0; n];
        (0..n_points).map(move |_| {
            let (mut pair, mut log, mut d_log) = (2 * n, 0.0, 0.0);
            for (at, grid) in self.0.iter().enumerate() {
                let per_sd = own[2 * at + 1].recip();
                let mut left = (grid[places[at]] - own[2 * at]) * per_sd;
                let mut d_left = -(unit(2 * at) + left * unit(2 * at + 1)) * per_sd;
                for &(earlier, d_earlier) in &residuals[..at] {
                    let (r, d_r) = (own[pair], unit(pair));
                    let room = (1.0 - r * r).sqrt();
                    left = (left - r * earlier) / room;
                    d_left = (d_left - r * d_earlier + d_r * (left * r / room - earlier)) / room;
                    pair += 1;
                }
                residuals[at] = (left, d_left);
                (log, d_log) = (log - left * left / 2.0, d_log - left * d_left);
            }
            for (place, grid) in places.iter_mut().zip(&*self.0).rev() {
                *place = if *place + 1 == grid.len() { 0 } else { *place + 1 };
                if *place > 0 {
                    break;
                }
            }
            (log, d_log)
        })
    }

    /// The probability of each point.
    pub fn probabilities(&self, own: &[f64]) -> Vec<f64> {
        let mut chances: Vec<_> = self.logs(own, |_| 0.0).map(|log| log.0).collect();
        let largest = chances.iter().copied().fold(f64::NEG_INFINITY, f64::max);
        chances.iter_mut().for_each(|chance| *chance = (*chance - largest).exp());
        let total: f64 = chances.iter().sum();
        chances.iter_mut().for_each(|chance| *chance = (*chance / total).max(LEAST_CHANCE));
        chances
    }

    /// The derivative of the logarithm of each of those `chances`.
    pub fn log_slopes(
        &self,
        own: &[f64],
        chances: &[f64],
        unit: impl Fn(usize) -> f64,
    ) -> Vec<f64> {
        let mut slopes: Vec<_> = self.logs(own, unit).map(|log| log.1).collect();
        let mean = crate::dot(chances, &slopes);
        slopes.iter_mut().for_each(|slope| *slope -= mean);
        slopes
    }
}
