//! Posterior predictive checks: statistics of the real answers and of replicates, draw by draw.

use rand::RngExt;

use super::predict::{PEARSON, SUMS};
use super::residuals::{n_pairs, pair};
use super::{Case, Selection};
use crate::runtime::{Control, random};
use crate::{Result, add_scaled, error::fail, parallel};

/// The most values in one check.
const MAX_VALUES: usize = 1 << 27;

/// A measure of some answers. A value is NaN where the answers leave it undefined.
#[derive(Debug, Clone, Copy, PartialEq, Eq, serde::Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Statistic {
    /// Each item's mean score.
    ProportionCorrect,
    /// Each item's mean squared Pearson residual, about the prediction from the other or the earlier answers.
    Pearson,
    /// Each item's correlation with the person's mean score on the other items.
    PointBiserial,
    /// Each pair's odds ratio, with a half added to every cell.
    OddsRatio,
    /// The generalised dimensionality discrepancy.
    Gddm,
}

fn proportions(case: &dyn Case) -> Vec<f64> {
    let mut sums = vec![[0.0; 2]; case.n_items()];
    case.for_each_pattern(&mut |weight, scores| {
        for &(item, n, sum) in scores {
            add_scaled(&mut sums[item as usize], weight, &[n, sum]);
        }
    });
    sums.iter().map(|[n, sum]| sum / n).collect()
}

fn point_biserials(case: &dyn Case) -> Vec<f64> {
    let mut sums = vec![[0.0; 6]; case.n_items()];
    case.for_each_pattern(&mut |weight, scores| {
        let (all, total) = scores.iter().fold((0.0, 0.0), |(n, sum), own| (n + own.1, sum + own.2));
        for &(item, n, sum) in scores.iter().filter(|_| scores.len() > 1) {
            let (x, y) = (sum / n, (total - sum) / (all - n));
            add_scaled(&mut sums[item as usize], weight, &[1.0, x, y, x * x, x * y, y * y]);
        }
    });
    let correlation = |&[n, x, y, xx, xy, yy]: &[f64; 6]| {
        let spreads = [xx - x * x / n, yy - y * y / n];
        match spreads.iter().all(|&spread| spread > 1e-12 * n) {
            true => (xy - x * y / n) / (spreads[0] * spreads[1]).sqrt(),
            false => f64::NAN,
        }
    };
    sums.iter().map(correlation).collect()
}

fn odds_ratios(case: &dyn Case) -> Result<Vec<f64>> {
    let mut tables = vec![[0.5; 4]; n_pairs(case.n_items())?];
    case.for_each_pattern(&mut |weight, scores| {
        for (at, &(later, n, sum)) in scores.iter().enumerate() {
            for &(earlier, other_n, other_sum) in &scores[..at] {
                let (x, y) = (sum / n, other_sum / other_n);
                let cells = [x * y, (1.0 - x) * (1.0 - y), x * (1.0 - y), (1.0 - x) * y];
                add_scaled(&mut tables[pair(later, earlier)], weight, &cells);
            }
        }
    });
    let ratio = |t: &[f64; 4]| if *t == [0.5; 4] { f64::NAN } else { t[0] * t[1] / (t[2] * t[3]) };
    Ok(tables.iter().map(ratio).collect())
}

impl Statistic {
    /// Its values for some answers: one, or one for each item, or one for each pair.
    pub fn of(self, case: &dyn Case, control: &Control) -> Result<Vec<f64>> {
        Ok(match self {
            Self::ProportionCorrect => proportions(case),
            Self::Pearson => {
                let sums = case.by_item(1, control)?;
                sums.chunks(SUMS.len()).map(|sums| sums[PEARSON] / sums[0]).collect()
            }
            Self::PointBiserial => point_biserials(case),
            Self::OddsRatio => odds_ratios(case)?,
            Self::Gddm => {
                let pairs = case.covariances(control)?;
                vec![pairs.iter().map(|pair| pair.abs()).sum::<f64>() / pairs.len() as f64]
            }
        })
    }
}

/// For each of the `draws` of a model's values, the `statistics` of the real answers and those of
/// a replicate, each one after the other.
pub fn check(
    case: &dyn Case,
    draws: &[&[f64]],
    (statistics, selection): (&[Statistic], &Selection),
    seed: u64,
    control: &Control,
) -> Result<Vec<[Vec<f64>; 2]>> {
    let first = statistics.iter().map(|statistic| statistic.of(case, control));
    let first = first.collect::<Result<Vec<_>>>()?;
    let len: usize = first.iter().map(Vec::len).sum();
    if len.saturating_mul(draws.len()) > MAX_VALUES {
        fail!(
            TooLarge,
            "{len} statistics for each of {} draws pass the limit of {MAX_VALUES} values; take \
             fewer draws or leave out the odds ratios",
            draws.len()
        );
    }
    let both = |(index, values): (usize, &&[f64])| {
        let case = case.with_values(values.to_vec(), control)?;
        let replicate = case.replicate(selection, random(seed, index as u64).random(), control)?;
        let (mut observed, mut replicated) = (Vec::new(), Vec::new());
        for (statistic, first) in statistics.iter().zip(&first) {
            match statistic {
                Statistic::Pearson | Statistic::Gddm => {
                    observed.extend(statistic.of(&*case, control)?)
                }
                _ => observed.extend(first),
            }
            replicated.extend(statistic.of(&*replicate, control)?);
        }
        Ok([observed, replicated])
    };
    parallel::try_map(draws.iter().enumerate(), both)
}
