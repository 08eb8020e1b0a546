//! Model criticism: predictions, residuals, replicated data and draws from the posterior.
//!
//! An answer's *score* is its level as a share of the highest, and 0 for "don't know".
//!
//! In an adaptive test, which items were asked depends on the answers. Posteriors stay valid, and so
//! does a *residual* in the true state, whose mean is zero whatever came before it. The tests in
//! [`residuals`] and [`instances`] rest on those two facts alone. What compares with simulated
//! people needs a [`Selection`].
//!
//! Every check goes through the trait [`Case`]. A [`Snapshot`] provides it for a model of one moment,
//! and a [`History`] for any model of learning, from its forecasts.

mod abilities;
mod booklets;
mod case;
mod classification;
mod directions;
pub mod discrepancy;
mod dispersion;
mod goodness;
mod groups;
mod history;
mod identifiability;
mod information;
pub mod instances;
mod margins;
mod martingale;
mod people;
pub mod predict;
mod replicate;
pub mod residuals;
pub mod sampler;
mod states;
#[cfg(test)]
mod tests;
mod total_scores;
mod unconstrained;

use std::sync::Arc;

pub use abilities::{abilities, plausible_values};
pub use case::{Case, Snapshot, Total};
pub use classification::{Profiles, classification, profiles};
pub use goodness::{chi_squared_tail, noncentrality, simulated_deviances};
pub use groups::{GroupScores, ItemDirections, group_scores};
pub use history::History;
pub use identifiability::{Identifiability, identifiability};
pub use information::{Node, mutual_information};
pub use margins::{MarginFit, margin_fit};
pub use people::n_answers;
pub use replicate::Selection;
pub use total_scores::{ScoreFit, score_fit};

use crate::answers::{Answer, Responses};
use crate::engine::{Factors, Posterior, Want};
use crate::model::{Design, Model};
use crate::runtime::Control;
use crate::{Result, add_scaled, parallel};

/// A group's position, and its responses on the model's items.
pub type Part = (usize, Arc<Responses>);

/// Patterns in one call of an engine.
const CHUNK: usize = 64;
/// The most pieces of parallel work, and the most numbers that their sums may hold together.
const PIECES: usize = 64;
const PIECE_MEMORY: usize = 1 << 25;

/// The score of a category of answer, where `right` is the fully right one.
fn score(right: usize, category: usize) -> f64 {
    if category > right { 0.0 } else { category as f64 / right as f64 }
}

/// The mean and variance of the score, given each category's probability.
fn moments(right: usize, chances: &[f64]) -> (f64, f64) {
    let terms = || chances.iter().enumerate().map(|(at, p)| (p, score(right, at)));
    let mean: f64 = terms().map(|(p, score)| p * score).sum();
    (mean, terms().map(|(p, score)| p * (score - mean).powi(2)).sum())
}

/// The number of answers behind a symbol, and the sum of their scores.
fn totals(design: &Design, data: &Responses, answer: Answer) -> (f64, f64) {
    let item = answer.item as usize;
    let tally = data.tallies(item)[answer.symbol as usize].iter().enumerate();
    tally.fold((0.0, 0.0), |(n, sum), (category, &times)| {
        (n + f64::from(times), sum + f64::from(times) * score(design.items[item].right, category))
    })
}

/// One group's responses, ready for inference under a model.
struct Evidence<'a> {
    model: &'a Model,
    group: usize,
    data: &'a Responses,
    factors: Factors,
    /// The mean and variance of the score in each class of each item, laid out as the marginals.
    moments: Vec<(f64, f64)>,
    /// In the same layout, the [`dispersion`] of repeated answers that the factors allow for.
    dispersions: Vec<f64>,
}

impl<'a> Evidence<'a> {
    fn new(model: &'a Model, (group, data): &'a Part) -> Self {
        let design = model.design();
        let of_item =
            |item: usize| model.table(item).map(move |row| moments(design.items[item].right, row));
        let moments: Vec<_> = (0..design.items.len()).flat_map(of_item).collect();
        let (factors, dispersions) =
            (design.factors(model.cells(), data).0, vec![0.0; moments.len()]);
        Self { model, group: *group, data, factors, moments, dispersions }
    }

    fn classes(&self, item: u32) -> std::ops::Range<usize> {
        self.model.design().engine.probes().classes(item as usize)
    }

    /// Hands `visit` the place among `patterns`, the answers and the marginals of each.
    fn posteriors(
        &self,
        patterns: &[u32],
        visit: impl FnMut(usize, &[Answer], &Posterior),
    ) -> Result<()> {
        let part = (self.data, self.group);
        self.model.for_each_posterior(part, patterns, &self.factors, Want::MARGINALS, visit)
    }

    /// The posterior mean of the residual of `n` answers to `item` whose scores add to `sum`, and
    /// that of the residual times the expected score. They are the derivatives of the
    /// log-likelihood as the item is made easier, and as it is made to discriminate more.
    fn slopes(&self, item: u32, (n, sum): (f64, f64), posterior: &Posterior) -> [f64; 2] {
        self.classes(item).fold([0.0; 2], |[level, tilt], class| {
            let mean = self.moments[class].0;
            let residual = posterior.marginals[class] * (sum - n * mean);
            [level + residual, tilt + residual * mean]
        })
    }
}

/// The sum of what `add` writes into `len` zeros for each chunk of `patterns`. The order of the
/// additions does not depend on the threads.
fn sum_over(
    patterns: &[u32],
    len: usize,
    control: &Control,
    add: impl Fn(&[u32], &mut [f64]) -> Result<()> + Sync,
) -> Result<Vec<f64>> {
    let pieces = (PIECE_MEMORY / len.max(1)).clamp(1, PIECES);
    let piece = |patterns: &[u32]| {
        let mut sums = vec![0.0; len];
        for chunk in patterns.chunks(CHUNK) {
            control.step()?;
            add(chunk, &mut sums)?;
        }
        Ok(sums)
    };
    let size = patterns.len().div_ceil(pieces).max(1).next_multiple_of(4 * CHUNK);
    let mut total = vec![0.0; len];
    for sums in parallel::try_map(patterns.chunks(size), piece)? {
        add_scaled(&mut total, 1.0, &sums);
    }
    Ok(total)
}

/// A row of `width` numbers for each pattern. `fill` gets a chunk of patterns and their rows.
fn rows_over(
    data: &Responses,
    width: usize,
    control: &Control,
    fill: impl Fn(&[u32], &mut [f64]) -> Result<()> + Sync,
) -> Result<Vec<f64>> {
    let patterns: Vec<_> = (0..data.n_patterns() as u32).collect();
    let mut rows = vec![0.0; patterns.len() * width];
    let chunks = patterns.chunks(CHUNK).zip(rows.chunks_mut(CHUNK * width));
    parallel::try_each(chunks, |(patterns, rows)| {
        control.step().and_then(|()| fill(patterns, rows))
    })?;
    Ok(rows)
}

/// `a' S⁺ b` for the symmetric matrix `S` with rows `[s[0], s[1]]` and `[s[1], s[2]]`, and the rank
/// of `S`.
fn inverse_form(s: [f64; 3], a: [f64; 2], b: [f64; 2]) -> (f64, usize) {
    if s[0] <= 1e-12 {
        return (0.0, 0);
    }
    let (first, slope) = (a[0] * b[0] / s[0], s[1] / s[0]);
    let rest = s[2] - slope * s[1];
    if rest <= 1e-8 * s[0] {
        return (first, 1);
    }
    (first + (a[1] - slope * a[0]) * (b[1] - slope * b[0]) / rest, 2)
}
