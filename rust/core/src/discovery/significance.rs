//! One-sided score tests in the manner of Neyman's C(α).
//!
//! A change's scores are regressed, over people, on those of the nearby parameters that could
//! absorb it. What is left has a sum near zero unless the change is needed. Leaving distant
//! parameters out of the regression overstates the variance, so it errs towards silence.

use std::f64::consts::TAU;

use hashbrown::HashMap;
use serde::Deserialize;

use super::scores::{Part, Score, moments};
use crate::check::chi_squared_tail;
use crate::model::Model;
use crate::runtime::Control;
use crate::{Result, error::fail};

/// A score of which the others leave less than this share of the variance tells nothing new.
const COLLINEAR: f64 = 1e-6;

/// A change to a model that the answers might call for.
#[derive(Debug, Clone, Deserialize)]
pub struct Change {
    /// One or two ways in which it would show, each with its sign.
    pub directions: Vec<(f64, Score)>,
    /// The directions that the model can take without it.
    pub nuisance: Vec<Score>,
    /// A sum of squares misses rare events that did not happen, although their absence is the
    /// evidence. So this share of the sum itself is added to its variance, as for a Poisson count.
    pub unseen: f64,
}

impl Change {
    /// The test, from the `sums` of the nuisance scores and then the directions, and the lower
    /// triangle of their `products`.
    fn test(&self, mut sums: Vec<f64>, mut products: Vec<Vec<f64>>) -> Option<(f64, f64)> {
        let (first, n) = (self.nuisance.len(), sums.len());
        let floors: Vec<_> = (0..n).map(|at| (COLLINEAR * products[at][at]).max(1e-9)).collect();
        for pivot in 0..first {
            let column: Vec<_> = products[pivot..].iter().map(|row| row[pivot]).collect();
            if column[0] <= floors[pivot] {
                continue;
            }
            for row in pivot + 1..n {
                let slope = column[row - pivot] / column[0];
                sums[row] -= slope * sums[pivot];
                crate::add_scaled(&mut products[row][pivot..], -slope, &column);
            }
        }
        let sign = |at: usize| self.directions[at - first].0.signum();
        let spread = |at: usize| (products[at][at] + self.unseen * sums[at].abs()).sqrt();
        let z = |at: usize| sign(at) * sums[at] / spread(at);
        let usable: Vec<_> = (first..n).filter(|&at| products[at][at] > floors[at]).collect();
        let mut best = usable.iter().map(|&at| z(at)).reduce(f64::max)?;
        // With two directions, the best mix of them has a chi-bar-squared distribution.
        let mut both = 0.0;
        if let [one, other] = usable[..] {
            let rho = sign(one) * sign(other) * products[other][one] / spread(one) / spread(other);
            let (a, b, rho) = (z(one), z(other), rho.clamp(-0.999, 0.999));
            if a > rho * b && b > rho * a {
                best = ((a * a - 2.0 * rho * a * b + b * b) / (1.0 - rho * rho)).sqrt();
            }
            both = rho.acos() / TAU;
        }
        let tail = chi_squared_tail(best * best, 1.0)? / 2.0;
        let p =
            if best > 0.0 { tail + both * (-best * best / 2.0).exp() } else { 1.0 - tail + both };
        Some((best, p.min(1.0)))
    }
}

/// For each change its z and p-value, or nothing if the answers cannot tell it from its nuisance.
pub fn score_tests(
    model: &Model,
    parts: &[Part],
    changes: &[Change],
    control: &Control,
) -> Result<Vec<Option<(f64, f64)>>> {
    if changes.iter().any(|change| !(1..=2).contains(&change.directions.len())) {
        fail!(Model, "a change needs one or two directions");
    }
    // Neighbouring changes share most of their scores and products.
    let (mut scores, mut places) = (Vec::new(), HashMap::new());
    let (mut pairs, mut pair_places) = (Vec::new(), HashMap::new());
    let mut members = Vec::new();
    for change in changes {
        let all = change.nuisance.iter().chain(change.directions.iter().map(|(_, score)| score));
        let own: Vec<_> = all.map(|score| place(&mut scores, &mut places, score.clone())).collect();
        let mut row = |at: usize| {
            let pair = |&other: &usize| (own[at].min(other), own[at].max(other));
            let row = own[..=at].iter().map(pair);
            row.map(|pair| place(&mut pairs, &mut pair_places, pair)).collect::<Vec<_>>()
        };
        let triangle: Vec<_> = (0..own.len()).map(&mut row).collect();
        members.push((own, triangle));
    }
    let found = moments(model, parts, &scores, &pairs, control)?;
    let (sums, products) = found.split_at(scores.len());
    let gather = |values: &[f64], places: &[usize]| places.iter().map(|&at| values[at]).collect();
    let tests = changes.iter().zip(members).map(|(change, (own, triangle))| {
        change.test(gather(sums, &own), triangle.iter().map(|row| gather(products, row)).collect())
    });
    Ok(tests.collect())
}

/// The position of `value` in `list`, to which it is added if it is new.
fn place<T: Clone + Eq + std::hash::Hash>(
    list: &mut Vec<T>,
    places: &mut HashMap<T, usize>,
    value: T,
) -> usize {
    *places.entry(value).or_insert_with_key(|value| {
        list.push(value.clone());
        list.len() - 1
    })
}
