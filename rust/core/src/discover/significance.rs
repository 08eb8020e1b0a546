//! One-sided score tests in the manner of Neyman's C(α).
//!
//! A change's scores are regressed, over people, on those of the nearby parameters that could
//! absorb it. What is left has a sum near zero unless the change is needed. Leaving distant
//! parameters out of the regression overstates the variance, so it errs towards silence.

use std::f64::consts::TAU;

use hashbrown::HashMap;
use serde::Deserialize;

use super::scores::{Part, Score, sum_scores};
use crate::diagnose::chi_squared_tail;
use crate::model::Model;
use crate::runtime::Control;
use crate::{Result, dot, error::fail};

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
    let add = |weights: &[f64], columns: &[&[f64]], sums: &mut [f64]| {
        let weighted = times(columns, |_| weights);
        let singles = weighted.iter().map(|column| column.iter().sum());
        let products = pairs.iter().map(|&(one, other)| dot(&weighted[one], columns[other]));
        sums.iter_mut().zip(singles.chain(products)).for_each(|(sum, more)| *sum += more);
    };
    let found = sum_scores(model, parts, &scores, scores.len() + pairs.len(), control, add)?;
    let (sums, products) = found.split_at(scores.len());
    let gather = |values: &[f64], places: &[usize]| places.iter().map(|&at| values[at]).collect();
    let tests = changes.iter().zip(members).map(|(change, (own, triangle))| {
        change.test(gather(sums, &own), triangle.iter().map(|row| gather(products, row)).collect())
    });
    Ok(tests.collect())
}

/// A rough z for each of very many `pairs` from one pass: whether the second score rises with the
/// first. It stands in for a [`Score::Lacking`], with a product of posterior means in place of the
/// mean of a product.
///
/// A correlation would not do. Among rare items, the largest come from one or two people.
pub fn screen(
    model: &Model,
    parts: &[Part],
    scores: &[Score],
    pairs: &[(usize, usize)],
    unseen: f64,
    control: &Control,
) -> Result<Vec<f64>> {
    let n = scores.len();
    if pairs.iter().any(|&(one, other)| one.max(other) >= n) {
        fail!(Model, "a pair names a score beyond the {n} given");
    }
    let add = |weights: &[f64], columns: &[&[f64]], sums: &mut [f64]| {
        let (weighted, squares) = (times(columns, |_| weights), times(columns, |at| columns[at]));
        let weighted_squares = times(columns, |at| &weighted[at]);
        let (singles, products) = sums.split_at_mut(2 * n);
        for (at, sums) in singles.chunks_mut(2).enumerate() {
            sums[0] += dot(weights, columns[at]);
            sums[1] += dot(weights, &squares[at]);
        }
        for (&(x, y), sums) in pairs.iter().zip(products.chunks_mut(3)) {
            sums[0] += dot(columns[x], &weighted[y]);
            sums[1] += dot(columns[x], &weighted_squares[y]);
            sums[2] += dot(&squares[x], &weighted_squares[y]);
        }
    };
    let found = sum_scores(model, parts, scores, 2 * n + 3 * pairs.len(), control, add)?;
    let z = |(&(_, y), sums): (&(usize, usize), &[f64])| {
        // What is left of x times y after a regression on y.
        let slope = sums[1] / found[2 * y + 1];
        let sum = sums[0] - slope * found[2 * y];
        let variance = sums[2] - slope * sums[1] + unseen * sum.abs();
        if variance > 0.0 { sum / variance.sqrt() } else { 0.0 }
    };
    Ok(pairs.iter().zip(found[2 * n..].chunks(3)).map(z).collect())
}

/// Each column times the `factors` for its position, row by row.
fn times<'a>(columns: &[&[f64]], factors: impl Fn(usize) -> &'a [f64]) -> Vec<Vec<f64>> {
    let product = |at: usize| columns[at].iter().zip(factors(at)).map(|(a, b)| a * b).collect();
    (0..columns.len()).map(product).collect()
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
