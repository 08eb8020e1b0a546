//! Tests on the errors of forecasts, for models of learning.
//!
//! An answer's score less its forecast has mean zero whatever came before. A sum of such residuals,
//! each times something that was known beforehand, is therefore a martingale, however practice was
//! chosen and whenever it stopped. Its variance is taken as the mean of the forecast variance and
//! the squared residual, which keeps both tails light where errors are rare.

use std::collections::BTreeMap;

use super::instances::{Instance, Row, Shown, judge, outer};
use super::predict::{self, LEAST_FACTOR, SUMS};
use super::residuals::{Association, FEWEST, n_pairs, pair};
use super::{inverse_form, moments, score};
use crate::diagnose::chi_squared_tail;
use crate::runtime::Control;
use crate::{Result, add_scaled};

/// The rivals of a forecast in a test of a person are its powers. The first is a blind guess.
const POWERS: [f64; 3] = [0.0, 0.25, 0.5];

/// An answer and its forecast.
#[derive(Clone, Copy)]
pub(super) struct Innovation<'a> {
    pub row: usize,
    /// Answers with the same time are no clue to each other.
    pub time: i64,
    pub item: usize,
    pub category: usize,
    pub chances: &'a [f64],
}

impl Innovation<'_> {
    fn right(&self) -> usize {
        self.chances.len() - 1
    }

    pub fn score(&self) -> f64 {
        score(self.right(), self.category)
    }

    pub fn chance(&self) -> f64 {
        self.chances[self.category].max(LEAST_FACTOR)
    }

    pub fn terms(&self) -> [f64; SUMS.len()] {
        predict::terms(self.right(), self.chances, self.category)
    }

    fn residual(&self) -> Residual {
        let (expected, variance) = moments(self.right(), self.chances);
        let value = self.score() - expected;
        Residual { value, expected, variance, spread: (variance + value * value) / 2.0 }
    }
}

#[derive(Clone, Copy)]
struct Residual {
    value: f64,
    expected: f64,
    variance: f64,
    /// What it adds to the variance of a sum.
    spread: f64,
}

/// One person's answers in the order of time.
#[derive(Clone, Copy)]
pub(super) struct Learner<'a> {
    pub weight: f64,
    pub answers: &'a [Innovation<'a>],
}

/// Writes what one learner adds to some sums.
type Add<'a> = &'a (dyn Fn(Learner, &mut [f64]) + Sync);

/// For each item so far, the sums of the residuals and of their variances.
type Past = BTreeMap<usize, [f64; 2]>;

impl Learner<'_> {
    /// Hands `visit` each answer's item and residual, the past before it and that past's total.
    /// Returns the whole past.
    fn walk(&self, mut visit: impl FnMut(usize, Residual, &Past, [f64; 2])) -> Past {
        let (mut past, mut total) = (Past::new(), [0.0; 2]);
        for together in self.answers.chunk_by(|a, b| a.time == b.time) {
            together.iter().for_each(|answer| visit(answer.item, answer.residual(), &past, total));
            for answer in together {
                let Residual { value, variance, .. } = answer.residual();
                add_scaled(past.entry(answer.item).or_default(), 1.0, &[value, variance]);
                add_scaled(&mut total, 1.0, &[value, variance]);
            }
        }
        past
    }
}

/// Whether each item's residual goes with how far the learner has beaten the forecasts on other
/// items. What a change in the item's level or discrimination could explain is taken out.
pub(super) fn items(
    n: usize,
    sum: impl FnOnce(usize, Add) -> Result<Vec<f64>>,
) -> Result<Vec<Association>> {
    const WIDTH: usize = 10;
    let sums = sum(n * WIDTH, &|learner, sums| {
        let past = learner.walk(|item, residual, past, total| {
            let own = past.get(&item).copied().unwrap_or_default();
            // A step of Newton's method for an ability in logits, under a standard normal prior.
            let t = (total[0] - own[0]) / (1.0 + total[1] - own[1]);
            let (row, p) = (&mut sums[item * WIDTH..], residual.expected);
            add_scaled(&mut row[1..], learner.weight * residual.value, &[t, 1.0, p]);
            let products = [t * t, t, t * p, 1.0, p, p * p];
            add_scaled(&mut row[4..], learner.weight * residual.spread, &products);
        });
        past.keys().for_each(|item| sums[item * WIDTH] += learner.weight);
    })?;
    let test = |&[n, t, a, b, tt, ta, tb, aa, ab, bb]: &[f64; WIDTH]| {
        let explained = |by| inverse_form([aa, ab, bb], [ta, tb], by).0;
        Association::new(n, t - explained([a, b]), tt - explained([ta, tb]))
    };
    Ok(sums.as_chunks().0.iter().map(test).collect())
}

/// Whether a learner's summed residuals on each pair of items go together.
pub(super) fn pairs(
    n: usize,
    sum: impl FnOnce(usize, Add) -> Result<Vec<f64>>,
) -> Result<Vec<Association>> {
    let place = |a: usize, b: usize| 3 * pair(a.max(b) as u32, a.min(b) as u32);
    let sums = sum(3 * n_pairs(n)?, &|learner, sums| {
        let past = learner.walk(|item, residual, past, _| {
            for (&other, &[before, _]) in past.iter().filter(|(other, _)| **other != item) {
                let terms = [residual.value * before, residual.spread * before * before];
                add_scaled(&mut sums[place(item, other) + 1..], learner.weight, &terms);
            }
        });
        for &item in past.keys() {
            past.range(..item).for_each(|(&other, _)| sums[place(item, other)] += learner.weight);
        }
    })?;
    let test = |&[n, sum, variance]: &[f64; 3]| Association::new(n, sum, variance);
    Ok(sums.as_chunks().0.iter().map(test).collect())
}

/// A p-value for one person that holds at any time of stopping, by Ville's inequality: one over the
/// highest that the likelihood ratio of flatter forecasts to the model's ever got.
pub(super) fn person<'a>(answers: impl Iterator<Item = Innovation<'a>>) -> f64 {
    let (mut logs, mut highest) = ([0.0; POWERS.len()], 1.0_f64);
    for answer in answers {
        for (log, power) in logs.iter_mut().zip(POWERS) {
            let total: f64 = answer.chances.iter().map(|chance| chance.powf(power)).sum();
            *log += (power - 1.0) * answer.chance().ln() - total.ln();
        }
        highest = highest.max(logs.iter().map(|log| log.exp()).sum::<f64>() / logs.len() as f64);
    }
    1.0 / highest
}

/// The score test that an instance has a level and a discrimination of its own. Each instance has
/// its own information, because some come early in practice and some late.
fn compare(rows: &[Row<f64>]) -> Vec<(u32, f64, f64)> {
    let (mut own, mut all) = (BTreeMap::<u32, [f64; 6]>::new(), [0.0; 6]);
    for row in rows {
        let (residual, p) = (row.score - row.expected, row.expected);
        let [aa, ab, bb] = outer([1.0, p]).map(|product| product * row.evidence);
        let terms = [1.0, residual, residual * p, aa, ab, bb];
        add_scaled(own.entry(row.instance).or_default(), row.weight, &terms);
        add_scaled(&mut all, row.weight, &terms);
    }
    let form = |[_, a, b, aa, ab, bb]: [f64; 6]| inverse_form([aa, ab, bb], [a, b], [a, b]);
    let test = |(instance, sums): (u32, [f64; 6])| {
        let rest = std::array::from_fn(|at| all[at] - sums[at]);
        let (one, others, pooled) = (form(sums), form(rest), form(all));
        let statistic = (one.0 + others.0 - pooled.0).max(0.0);
        let rank = (one.1 + others.1).saturating_sub(pooled.1);
        let p_value = chi_squared_tail(statistic, rank as f64)?;
        (sums[0].min(rest[0]) >= FEWEST).then_some((instance, statistic, p_value))
    };
    own.into_iter().filter_map(test).collect()
}

/// Tests each of `n` instances against the others of its item in `shown`, from weighted answers.
pub(super) fn instances<'a>(
    answers: impl Iterator<Item = (f64, Innovation<'a>)>,
    shown: &Shown,
    n: usize,
    control: &Control,
) -> Result<Vec<Instance>> {
    let row = |(weight, answer): (f64, Innovation)| {
        let Residual { expected, spread, .. } = answer.residual();
        (weight > 0.0 && shown.log.category[answer.row] >= 0).then(|| Row {
            item: shown.log.item[answer.row],
            instance: shown.instance[answer.row],
            weight,
            score: answer.score(),
            expected,
            evidence: spread,
        })
    };
    judge(answers.filter_map(row), n, compare, control)
}
