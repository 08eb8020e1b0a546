//! Kernels for the curve `logistic(intercept + slope x)` over many `x`, of which a bank of items
//! has millions of rows. They are plain loops without branches, which the compiler vectorises.

use super::curve::LEAST_CELL;
use crate::dot;
use crate::numeric::elementary::{exp, ln};
use crate::numeric::grid::with_best;

const ROWS: usize = 48;

/// The chances of failure and of success.
#[inline(always)]
fn chances(logit: f64) -> [f64; 2] {
    let odds = exp(-logit.abs());
    let larger = 1.0 / (1.0 + odds);
    let smaller = if odds > LEAST_CELL { odds * larger } else { LEAST_CELL };
    if logit > 0.0 { [smaller, larger] } else { [larger, smaller] }
}

pub(super) fn write([intercept, slope]: [f64; 2], features: &[f64], cells: &mut [f64]) {
    with_best(
        #[inline(always)]
        || {
            for (features, rows) in features.chunks(ROWS).zip(cells.chunks_mut(2 * ROWS)) {
                let (mut padded, mut found) = ([0.0; ROWS], [[0.0; ROWS]; 2]);
                padded[..features.len()].copy_from_slice(features);
                for (at, x) in padded.iter().enumerate() {
                    [found[0][at], found[1][at]] = chances(intercept + slope * x);
                }
                for (at, row) in rows.as_chunks_mut::<2>().0.iter_mut().enumerate() {
                    *row = [found[0][at], found[1][at]];
                }
            }
        },
    );
}

/// What counts of failures and successes say of the intercept and the slope.
#[derive(Default)]
pub(super) struct Sums {
    pub score: f64,
    pub exposure: f64,
    pub gradient: [f64; 2],
    /// The information about the logit, summed with the weights 1, `x` and `x²`.
    pub moments: [f64; 3],
}

pub(super) fn expand(
    [intercept, slope]: [f64; 2],
    features: &[f64],
    counts: &[f64],
    scored: bool,
) -> Sums {
    const ONES: [f64; ROWS] = [1.0; ROWS];
    with_best(
        #[inline(always)]
        || {
            let mut sums = Sums::default();
            for (features, counts) in features.chunks(ROWS).zip(counts.chunks(2 * ROWS)) {
                let [mut x, mut failures, mut totals, mut larger] = [[0.0; ROWS]; 4];
                let [mut residuals, mut weights, mut weighted, mut terms] = [[0.0; ROWS]; 4];
                x[..features.len()].copy_from_slice(features);
                for (at, row) in counts.as_chunks::<2>().0.iter().enumerate() {
                    (failures[at], terms[at]) = (row[0], row[1]);
                }
                for at in 0..ROWS {
                    let (logit, successes) = (intercept + slope * x[at], terms[at]);
                    let [failure, success] = chances(logit);
                    totals[at] = failures[at] + successes;
                    residuals[at] = successes * failure - failures[at] * success;
                    weights[at] = totals[at] * failure * success;
                    weighted[at] = weights[at] * x[at];
                    // The rarer outcome's logarithm is the likelier one's, less the size of the logit.
                    larger[at] = if logit > 0.0 { success } else { failure };
                    terms[at] = logit * if logit > 0.0 { -failures[at] } else { successes };
                }
                if scored {
                    for at in 0..ROWS {
                        terms[at] += totals[at] * ln(larger[at]);
                    }
                    sums.score += dot(&terms, &ONES);
                }
                sums.exposure += dot(&totals, &ONES);
                sums.gradient[0] += dot(&residuals, &ONES);
                sums.gradient[1] += dot(&residuals, &x);
                sums.moments[0] += dot(&weights, &ONES);
                sums.moments[1] += dot(&weights, &x);
                sums.moments[2] += dot(&weighted, &x);
            }
            sums
        },
    )
}
