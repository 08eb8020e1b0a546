//! Rows of cells that are smooth functions of a few coefficients.
//!
//! Every constraint here is a bound on one coefficient. That shapes the additive links: they are
//! written so that any coefficients within their bounds give probabilities.

use std::ops::Range;

use super::RATE_FLOOR;

/// How coefficients `c` and features `x` give the chance of success. For the last three the
/// features lie from 0 to 1, and a negative coefficient acts as a positive one does on `1 - x`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Link {
    /// `logistic(base + Σ c x)`.
    Logit,
    /// `base Π (1 - c (1 - x))`: each lack takes a share of the chance of success.
    NoisyAnd,
    /// `1 - (1 - base) Π (1 - c x)`: each cause takes a share of the chance of failure.
    NoisyOr,
    /// `base + Σ d x`, where each `d` is the share `c` of what the earlier ones leave below 1.
    Additive,
}

/// The cells of one row: the probabilities of ordered levels, the lowest first.
#[derive(Debug, Clone)]
pub struct Curve {
    /// The row's first cell.
    pub first: usize,
    /// The form of the function.
    pub link: Link,
    /// The coefficient that has no feature.
    pub base: usize,
    /// Each other coefficient with its feature.
    pub terms: Vec<(usize, f64)>,
    /// For each level past the second, by how much its logit lies below the one before
    /// (Samejima's graded response). Only for [`Link::Logit`].
    pub steps: Vec<usize>,
}

fn logistic(logit: f64) -> f64 {
    1.0 / (1.0 + (-logit).exp())
}

impl Curve {
    pub(super) fn cells(&self) -> Range<usize> {
        self.first..self.first + self.steps.len() + 2
    }

    pub(super) fn arguments(&self) -> impl Iterator<Item = usize> + '_ {
        self.terms.iter().map(|term| term.0).chain([self.base]).chain(self.steps.iter().copied())
    }

    pub(super) fn renumber(&mut self, new: &[usize]) {
        let terms = self.terms.iter_mut().map(|term| &mut term.0);
        terms
            .chain([&mut self.base])
            .chain(&mut self.steps)
            .for_each(|argument| *argument = new[*argument]);
    }

    /// Calls `visit` with each cell, its probability, and its derivative for the coefficient `by`.
    pub(super) fn evaluate(
        &self,
        values: &[f64],
        by: usize,
        mut visit: impl FnMut(usize, f64, f64),
    ) {
        let unit = |argument: usize| f64::from(u8::from(argument == by));
        let (base, d_base) = (values[self.base], unit(self.base));
        if self.link == Link::Logit {
            let add = |(sum, d_sum), &(at, x): &(usize, f64)| {
                (sum + values[at] * x, d_sum + unit(at) * x)
            };
            let (mut logit, mut d_logit): (f64, f64) = self.terms.iter().fold((base, d_base), add);
            // The chance of reaching a level, its derivative, and the chance of falling short of
            // the next divided out of the difference, which keeps small cells precise.
            let (mut reached, mut d_reached, mut narrow) = (1.0, 0.0, 1.0);
            for level in 0..=self.steps.len() {
                let (onward, short) = (logistic(logit), logistic(-logit));
                let d_onward = onward * short * d_logit;
                visit(
                    self.first + level,
                    (reached * short * narrow).max(1e-100),
                    d_reached - d_onward,
                );
                (reached, d_reached) = (onward, d_onward);
                if let Some(&step) = self.steps.get(level) {
                    (logit, d_logit, narrow) =
                        (logit - values[step], d_logit - unit(step), -(-values[step]).exp_m1());
                }
            }
            return visit(self.cells().end - 1, reached.max(1e-100), d_reached);
        }
        let (mut p, mut d_p, mut room, mut d_room) = (base, d_base, 1.0 - base, -d_base);
        for &(at, x) in &self.terms {
            let (c, d_c, x) = if values[at] < 0.0 {
                (-values[at], -unit(at), 1.0 - x)
            } else {
                (values[at], unit(at), x)
            };
            (p, d_p) = match self.link {
                Link::NoisyAnd => {
                    (p * (1.0 - c * (1.0 - x)), d_p * (1.0 - c * (1.0 - x)) - p * d_c * (1.0 - x))
                }
                Link::NoisyOr => (p + (1.0 - p) * c * x, d_p * (1.0 - c * x) + (1.0 - p) * d_c * x),
                _ => (p + room * c * x, d_p + (d_room * c + room * d_c) * x),
            };
            (room, d_room) = (room * (1.0 - c), d_room * (1.0 - c) - room * d_c);
        }
        let p = p.clamp(RATE_FLOOR, 1.0 - RATE_FLOOR);
        visit(self.first, 1.0 - p, -d_p);
        visit(self.first + 1, p, d_p);
    }

    pub(super) fn write(&self, values: &[f64], cells: &mut [f64]) {
        self.evaluate(values, usize::MAX, |cell, p, _| cells[cell] = p);
    }

    /// This row's part of the complete log-likelihood.
    pub(super) fn score(&self, values: &[f64], counts: &[f64]) -> f64 {
        let mut score = 0.0;
        self.evaluate(values, usize::MAX, |cell, p, _| score += counts[cell] * p.ln());
        score
    }

    /// The derivative of [`Self::score`] for one coefficient, its Fisher information, and the
    /// row's count.
    pub(super) fn slope(&self, values: &[f64], counts: &[f64], by: usize) -> [f64; 3] {
        let (mut gradient, mut information, mut total) = (0.0, 0.0, 0.0);
        self.evaluate(values, by, |cell, p, d_p| {
            gradient += counts[cell] * d_p / p;
            information += d_p * d_p / p;
            total += counts[cell];
        });
        [gradient, total * information, total]
    }
}
