//! Each answer, predicted from all of the person's other answers.
//!
//! Dividing an answer's factor out of the posterior of its item's class leaves the posterior
//! without that answer, so one pass of marginals serves every answer.

use super::{Evidence, Part, moments, rows_over, score, sum_over, totals};
use crate::answers::Answer;
use crate::engine::{Inference, Posterior, Want};
use crate::model::Model;
use crate::runtime::Control;
use crate::{Result, add_scaled, dot};

/// What is summed over answers, in order.
pub const SUMS: [&str; 9] =
    ["n", "observed", "expected", "log_loss", "rps", "surprise", "outfit", "squared", "variance"];
/// The place of the squared Pearson residual among [`SUMS`].
pub(super) const PEARSON: usize = 6;
/// The bins of expected score that a table of calibration is made from.
pub const BINS: usize = 100;
/// A factor below this is not divided out, because the posterior may have lost its class.
pub(super) const LEAST_FACTOR: f64 = 1e-100;

/// The [`SUMS`] of one answer in `category`, given each category's chance.
pub(super) fn terms(right: usize, chances: &[f64], category: usize) -> [f64; SUMS.len()] {
    let (observed, (expected, variance)) = (score(right, category), moments(right, chances));
    let (mut above, mut ranked) = (0.0, 0.0);
    for level in (1..=right).rev() {
        above += chances[level];
        ranked += (above - f64::from((level..=right).contains(&category))).powi(2);
    }
    let (chance, squared) = (chances[category].max(LEAST_FACTOR), (observed - expected).powi(2));
    [
        1.0,
        observed,
        expected,
        -chance.ln(),
        ranked / right as f64,
        dot(chances, chances) / chance,
        squared / variance.max(1e-20),
        squared,
        variance,
    ]
}

/// Adds an answer's `terms` to the sums of its item, in one of `bins` bins of expected score.
pub(super) fn add_to_bin(
    sums: &mut [f64],
    (item, bins): (usize, usize),
    weight: f64,
    terms: &[f64; SUMS.len()],
) {
    let bin = ((terms[2] * bins as f64) as usize).min(bins - 1);
    add_scaled(&mut sums[(item * bins + bin) * SUMS.len()..], weight, terms);
}

impl Evidence<'_> {
    /// Writes the chance of each category for one answer in `category`, given all the others.
    fn without(
        &self,
        (answers, posterior): (&[Answer], &Posterior),
        (answer, category): (Answer, usize),
        chances: &mut Vec<f64>,
    ) {
        let (model, item) = (self.model, answer.item as usize);
        let (design, classes) = (model.design(), self.classes(answer.item));
        chances.clear();
        chances.resize(design.items[item].categories, 0.0);
        let table = model.table(item);
        if table.clone().all(|row| row[category] > LEAST_FACTOR) {
            for (row, p) in table.zip(&posterior.marginals[classes]) {
                add_scaled(chances, p / row[category], row);
            }
        } else {
            let mut tally = self.data.tallies(item)[answer.symbol as usize].clone();
            tally[category] -= 1;
            let mut factors = self.factors.clone();
            factors.set(answer, |class| design.log_likelihood(model.cells(), item, class, &tally));
            let rest = model.inference(self.group).one(answers, &factors, Want::MARGINALS);
            let rest = rest.expect("a part of possible answers is possible");
            for (row, &p) in table.zip(&rest.marginals[classes]) {
                add_scaled(chances, p, row);
            }
        }
        let total: f64 = chances.iter().sum();
        chances.iter_mut().for_each(|chance| *chance /= total);
    }

    /// Hands `visit` the item, the number of copies and the [`SUMS`] of each of a person's answers.
    fn predictions(
        &self,
        person: (&[Answer], &Posterior),
        mut visit: impl FnMut(usize, f64, [f64; SUMS.len()]),
    ) {
        let (design, mut chances) = (self.model.design(), Vec::new());
        for &answer in person.0 {
            let item = answer.item as usize;
            let tally = self.data.tallies(item)[answer.symbol as usize].iter().enumerate();
            for (category, &times) in tally.filter(|(_, times)| **times > 0) {
                self.without(person, (answer, category), &mut chances);
                visit(item, times.into(), terms(design.items[item].right, &chances, category));
            }
        }
    }
}

/// The weighted [`SUMS`] for each item, in each of `bins` equal bins of expected score.
pub(super) fn by_item(
    model: &Model,
    parts: &[Part],
    bins: usize,
    control: &Control,
) -> Result<Vec<f64>> {
    let mut total = vec![0.0; model.design().items.len() * bins * SUMS.len()];
    for part in parts {
        let (evidence, weights) = (Evidence::new(model, part), part.1.weights());
        let sums =
            sum_over(&part.1.weighted_patterns(), total.len(), control, |patterns, sums| {
                evidence.posteriors(patterns, |at, answers, posterior| {
                    evidence.predictions((answers, posterior), |item, times, terms| {
                        add_to_bin(
                            sums,
                            (item, bins),
                            times * weights[patterns[at] as usize],
                            &terms,
                        );
                    });
                })
            })?;
        add_scaled(&mut total, 1.0, &sums);
    }
    Ok(total)
}

/// The [`SUMS`] of each pattern.
pub(super) fn by_pattern(model: &Model, part: &Part, control: &Control) -> Result<Vec<f64>> {
    let evidence = Evidence::new(model, part);
    rows_over(&part.1, SUMS.len(), control, |patterns, rows| {
        evidence.posteriors(patterns, |at, answers, posterior| {
            evidence.predictions((answers, posterior), |_, times, terms| {
                add_scaled(&mut rows[at * SUMS.len()..], times, &terms);
            });
        })
    })
}

/// For each pattern and item, the expected score of an answer given the others. Repeated answers
/// are left out in turn, and their predictions averaged.
pub(super) fn expected_scores(model: &Model, part: &Part, control: &Control) -> Result<Vec<f64>> {
    let (evidence, n) = (Evidence::new(model, part), model.design().items.len());
    rows_over(&part.1, n, control, |patterns, rows| {
        let mut counts = vec![0.0; n];
        evidence.posteriors(patterns, |at, answers, posterior| {
            let row = &mut rows[at * n..][..n];
            for (item, expected) in row.iter_mut().enumerate() {
                let term = |class: usize| posterior.marginals[class] * evidence.moments[class].0;
                *expected = evidence.classes(item as u32).map(term).sum();
            }
            for &answer in answers {
                row[answer.item as usize] = 0.0;
                counts[answer.item as usize] = totals(model.design(), &part.1, answer).0;
            }
            evidence.predictions((answers, posterior), |item, times, terms| {
                row[item] += terms[2] * times / counts[item];
            });
        })
    })
}
