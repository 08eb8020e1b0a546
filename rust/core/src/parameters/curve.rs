//! Tables of cells that are smooth functions of a few coefficients.
//!
//! Every constraint here is a bound on one coefficient. That shapes the additive links: they are
//! written so that any coefficients within their bounds give probabilities.

use std::ops::Range;
use std::sync::Arc;

use super::{Normal, RATE_FLOOR, logistic as line};

/// No cell of a logistic curve is smaller.
pub(super) const LEAST_CELL: f64 = 1e-100;

/// How coefficients `c` and features `x` give the chance of success. For the last three the
/// features lie from 0 to 1, and a negative coefficient acts as a positive one does on `1 - x`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Link {
    /// `logistic(base + Σ c x)`. The logit of reaching each further level lies one *step* lower
    /// (Samejima's graded response).
    Logit,
    /// `guess + (1 - guess) logistic(base + Σ c x)`.
    Guessing,
    /// `base + Σ c x` is the logit of the second level against the first, and that of each further
    /// level against the one before lies one *step* lower (Muraki's partial credit).
    PartialCredit,
    /// `base Π (1 - c (1 - x))`: each lack takes a share of the chance of success.
    NoisyAnd,
    /// `1 - (1 - base) Π (1 - c x)`: each cause takes a share of the chance of failure.
    NoisyOr,
    /// `base + Σ d x`, where each `d` is the share `c` of what the earlier ones leave below 1.
    Additive,
}

impl Link {
    /// Whether `base + Σ c x` is a logit.
    pub fn is_logistic(self) -> bool {
        matches!(self, Self::Logit | Self::Guessing | Self::PartialCredit)
    }
}

/// A normal prior on the logit of a curve's last coefficient. It is a cell of its own, which takes
/// effect through a pseudo-count of [`Self::WEIGHT`].
#[derive(Debug, Clone, Copy)]
pub struct LogitPrior {
    /// The cell.
    pub cell: usize,
    /// The logit's mean.
    pub mean: f64,
    /// Its standard deviation.
    pub spread: f64,
}

impl LogitPrior {
    /// The cell holds this root of the density, which does not underflow.
    pub const WEIGHT: f64 = 1e4;

    /// The logarithm of the cell, its derivative, and its curvature near the mean.
    fn at(&self, chance: f64) -> [f64; 3] {
        let chance = chance.clamp(RATE_FLOOR, 1.0 - RATE_FLOOR);
        let distance = ((chance / (1.0 - chance)).ln() - self.mean) / self.spread;
        let speed = 1.0 / (chance * (1.0 - chance) * self.spread);
        [-distance * distance / 2.0, -distance * speed, speed * speed].map(|x| x / Self::WEIGHT)
    }
}

#[derive(Debug, Clone)]
enum Shape {
    /// A link, the number of features in a row, and the features of each row in turn.
    Regression(Link, usize, Arc<[f64]>),
    Normal(Normal),
}

/// Consecutive rows of cells, each a distribution over some levels.
#[derive(Debug, Clone)]
pub struct Curve {
    first: usize,
    rows: usize,
    levels: usize,
    shape: Shape,
    arguments: Vec<usize>,
    prior: Option<LogitPrior>,
}

/// The complete log-likelihood of some curves, as a quadratic in some coefficients.
#[derive(Debug, Clone, Default)]
pub(super) struct Quadratic {
    pub score: f64,
    pub gradient: Vec<f64>,
    /// The Fisher information, a square matrix.
    pub information: Vec<f64>,
    /// The sum of the counts.
    pub exposure: f64,
}

impl Quadratic {
    pub fn zeros(n: usize) -> Self {
        Self { gradient: vec![0.0; n], information: vec![0.0; n * n], ..Self::default() }
    }
}

fn logistic(logit: f64) -> f64 {
    1.0 / (1.0 + (-logit).exp())
}

impl Curve {
    /// A row from `first` on for each `slopes.len()` of the `features`. `others` are the steps
    /// between the levels past the second, or the guess.
    pub fn regression(
        first: usize,
        link: Link,
        (base, slopes, others): (usize, &[usize], &[usize]),
        features: Arc<[f64]>,
    ) -> Self {
        Self {
            first,
            rows: features.len().checked_div(slopes.len()).unwrap_or(1),
            levels: if link == Link::Guessing { 2 } else { 2 + others.len() },
            shape: Shape::Regression(link, slopes.len(), features),
            arguments: [&[base], slopes, others].concat(),
            prior: None,
        }
    }

    /// One row of failure and success, from a base and each other coefficient with its feature.
    pub fn logit(first: usize, base: usize, terms: Vec<(usize, f64)>) -> Self {
        let (slopes, features): (Vec<_>, Vec<_>) = terms.into_iter().unzip();
        Self::regression(first, Link::Logit, (base, &slopes, &[]), features.into())
    }

    /// One row with a cell for each point of a grid. [`Normal`] gives the order of the `arguments`.
    pub fn normal(first: usize, normal: Normal, arguments: Vec<usize>) -> Self {
        let levels = normal.n_points();
        Self { first, rows: 1, levels, shape: Shape::Normal(normal), arguments, prior: None }
    }

    /// The same with a prior on its last coefficient.
    pub fn with_prior(self, prior: Option<LogitPrior>) -> Self {
        Self { prior, ..self }
    }

    pub(super) fn cells(&self) -> Range<usize> {
        self.first..self.first + self.rows * self.levels
    }

    /// The rows that pseudo-counts may be spread over. Even counts on a grid are no weak prior.
    pub(super) fn smoothed_rows(&self) -> usize {
        if matches!(self.shape, Shape::Normal(_)) { 0 } else { self.rows }
    }

    /// Whether it is a normal distribution, or rises along one logit without a free asymptote.
    pub(super) fn is_simple(&self) -> bool {
        match self.shape {
            Shape::Normal(_) => true,
            Shape::Regression(Link::Guessing, terms, _) => terms == 1 && self.prior.is_some(),
            Shape::Regression(link, terms, _) => link.is_logistic() && terms <= 1,
        }
    }

    pub(super) fn as_normal(&self) -> Option<&Normal> {
        if let Shape::Normal(normal) = &self.shape { Some(normal) } else { None }
    }

    pub(super) fn arguments(&self) -> &[usize] {
        &self.arguments
    }

    pub(super) fn renumber(&mut self, new: &[usize]) {
        self.arguments.iter_mut().for_each(|argument| *argument = new[*argument]);
    }

    /// The arguments' values among all `values`.
    pub(super) fn own(&self, values: &[f64]) -> Vec<f64> {
        self.arguments.iter().map(|&at| values[at]).collect()
    }

    /// The features, if this is the common curve that has kernels of its own.
    fn line(&self) -> Option<&[f64]> {
        match &self.shape {
            Shape::Regression(Link::Logit, 1, features) if self.levels == 2 && self.rows > 4 => {
                Some(features)
            }
            _ => None,
        }
    }

    /// Calls `visit` with each cell, its probability, and its derivative for the coefficient `by`.
    pub(super) fn evaluate(&self, own: &[f64], by: usize, mut visit: impl FnMut(usize, f64, f64)) {
        let unit = |at: usize| f64::from(u8::from(self.arguments[at] == by));
        match &self.shape {
            Shape::Normal(normal) => {
                let chances = normal.probabilities(own);
                let slopes = normal.log_slopes(own, &chances, unit);
                for ((cell, p), slope) in self.cells().zip(chances).zip(slopes) {
                    visit(cell, p, p * slope);
                }
            }
            Shape::Regression(link, n, features) => {
                for row in 0..self.rows {
                    let first = self.first + row * self.levels;
                    let visit = |level: usize, p, d_p| visit(first + level, p, d_p);
                    match link.is_logistic() {
                        true => logistic_row(*link, own, unit, &features[row * n..][..*n], visit),
                        false => product_row(*link, own, unit, &features[row * n..][..*n], visit),
                    }
                }
            }
        }
    }

    pub(super) fn write(&self, values: &[f64], cells: &mut [f64]) {
        let own = self.own(values);
        match (self.line(), &self.shape) {
            (Some(features), _) => {
                line::write([own[0], own[1]], features, &mut cells[self.cells()])
            }
            (_, Shape::Normal(normal)) => {
                cells[self.cells()].copy_from_slice(&normal.probabilities(&own));
            }
            _ => self.evaluate(&own, usize::MAX, |cell, p, _| cells[cell] = p),
        }
        if let Some(prior) = self.prior {
            cells[prior.cell] = prior.at(own[own.len() - 1])[0].exp().max(f64::MIN_POSITIVE);
        }
    }

    /// Adds this curve's part to a quadratic in the distinct coefficients `wanted`. The score is
    /// left out unless it is `scored`.
    pub(super) fn expand(
        &self,
        (own, counts): (&[f64], &[f64]),
        (wanted, scored): (&[usize], bool),
        sum: &mut Quadratic,
    ) {
        let (n, table) = (wanted.len(), &counts[self.cells()]);
        let place = |argument: usize| wanted.iter().position(|&at| at == self.arguments[argument]);
        if let Some(features) = self.line() {
            let found = line::expand([own[0], own[1]], features, table, scored);
            (sum.score, sum.exposure) = (sum.score + found.score, sum.exposure + found.exposure);
            let places = || (0..2).filter_map(|argument| Some((argument, place(argument)?)));
            for (one, at) in places() {
                sum.gradient[at] += found.gradient[one];
                places()
                    .for_each(|(two, to)| sum.information[at * n + to] += found.moments[one + two]);
            }
            return;
        }
        let (mut chances, mut slopes) = (vec![0.0; table.len()], vec![0.0; table.len() * n]);
        for (at, &by) in wanted.iter().enumerate() {
            self.evaluate(own, by, |cell, p, d_p| {
                (chances[cell - self.first], slopes[(cell - self.first) * n + at]) = (p, d_p / p);
            });
        }
        for (row, counts) in table.chunks(self.levels).enumerate() {
            let total: f64 = counts.iter().sum();
            sum.exposure += total;
            for (cell, &count) in (row * self.levels..).zip(counts) {
                let slopes = &slopes[cell * n..][..n];
                sum.score += if scored { count * chances[cell].ln() } else { 0.0 };
                crate::add_scaled(&mut sum.gradient, count, slopes);
                for (line, slope) in sum.information.chunks_mut(n).zip(slopes) {
                    crate::add_scaled(line, total * chances[cell] * slope, slopes);
                }
            }
        }
        if let Some(prior) = self.prior {
            let [log, slope, curvature] = prior.at(own[own.len() - 1]);
            sum.score += counts[prior.cell] * log;
            if let Some(at) = place(own.len() - 1) {
                sum.gradient[at] += counts[prior.cell] * slope;
                sum.information[at * n + at] += counts[prior.cell] * curvature;
            }
        }
    }
}

/// One row under a logistic link. `unit` is the derivative of each of the `own` arguments.
fn logistic_row(
    link: Link,
    own: &[f64],
    unit: impl Fn(usize) -> f64,
    features: &[f64],
    mut visit: impl FnMut(usize, f64, f64),
) {
    let add = |(sum, d_sum), (at, x): (usize, &f64)| (sum + own[at] * x, d_sum + unit(at) * x);
    let (mut logit, mut d_logit): (f64, f64) = (1..).zip(features).fold((own[0], unit(0)), add);
    let others = 1 + features.len()..own.len();
    if link == Link::Guessing {
        let (guess, d_guess) = (own[others.start], unit(others.start));
        let (knows, lacks) = (logistic(logit), logistic(-logit));
        let d_success = lacks * (d_guess + (1.0 - guess) * knows * d_logit);
        visit(0, ((1.0 - guess) * lacks).max(LEAST_CELL), -d_success);
        return visit(1, (guess + (1.0 - guess) * knows).max(LEAST_CELL), d_success);
    }
    if link == Link::PartialCredit {
        // The logarithm of each level's odds against the lowest, and its derivative.
        let mut odds = vec![(0.0, 0.0), (logit, d_logit)];
        for step in others {
            (logit, d_logit) = (logit - own[step], d_logit - unit(step));
            let (below, d_below) = odds[odds.len() - 1];
            odds.push((below + logit, d_below + d_logit));
        }
        let largest = odds.iter().map(|level| level.0).fold(0.0, f64::max);
        odds.iter_mut().for_each(|level| level.0 = (level.0 - largest).exp());
        let total: f64 = odds.iter().map(|level| level.0).sum();
        let mean = odds.iter().map(|level| level.0 * level.1).sum::<f64>() / total;
        for (level, (odds, slope)) in odds.into_iter().enumerate() {
            let p = (odds / total).max(LEAST_CELL);
            visit(level, p, p * (slope - mean));
        }
        return;
    }
    // The chance of reaching a level, its derivative, and the chance of falling short of the next
    // divided out of the difference, which keeps small cells precise.
    let (mut reached, mut d_reached, mut narrow) = (1.0, 0.0, 1.0);
    for (level, step) in (others.start..=others.end).enumerate() {
        let (onward, short) = (logistic(logit), logistic(-logit));
        let d_onward = onward * short * d_logit;
        visit(level, (reached * short * narrow).max(LEAST_CELL), d_reached - d_onward);
        (reached, d_reached) = (onward, d_onward);
        if step < others.end {
            (logit, d_logit) = (logit - own[step], d_logit - unit(step));
            narrow = -(-own[step]).exp_m1();
        }
    }
    visit(others.len() + 1, reached.max(LEAST_CELL), d_reached);
}

/// The same under the other links.
fn product_row(
    link: Link,
    own: &[f64],
    unit: impl Fn(usize) -> f64,
    features: &[f64],
    mut visit: impl FnMut(usize, f64, f64),
) {
    let (mut p, mut d_p, mut room, mut d_room) = (own[0], unit(0), 1.0 - own[0], -unit(0));
    for (at, &x) in (1..).zip(features) {
        let (c, d_c, x) =
            if own[at] < 0.0 { (-own[at], -unit(at), 1.0 - x) } else { (own[at], unit(at), x) };
        (p, d_p) = match link {
            Link::NoisyAnd => {
                (p * (1.0 - c * (1.0 - x)), d_p * (1.0 - c * (1.0 - x)) - p * d_c * (1.0 - x))
            }
            Link::NoisyOr => (p + (1.0 - p) * c * x, d_p * (1.0 - c * x) + (1.0 - p) * d_c * x),
            _ => (p + room * c * x, d_p + (d_room * c + room * d_c) * x),
        };
        (room, d_room) = (room * (1.0 - c), d_room * (1.0 - c) - room * d_c);
    }
    let p = p.clamp(RATE_FLOOR, 1.0 - RATE_FLOOR);
    visit(0, 1.0 - p, -d_p);
    visit(1, p, d_p);
}
