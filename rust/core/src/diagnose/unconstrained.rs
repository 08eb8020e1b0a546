//! Coordinates that range over all real numbers, for a sampler.
//!
//! A distribution is the softmax of its coordinates, with that of one share held at zero. Anything
//! else is a logistic share of the room between its floor and its upper bound. The floor of an
//! ordered rate is the highest of the rates below it, so every point obeys every constraint.

use std::ops::Range;

use crate::parameters::{Chance, RATE_FLOOR, Role, Space};

/// No share is smaller, so that a gradient can be divided by it.
const LEAST_SHARE: f64 = 1e-200;

struct Simplex {
    shares: Range<usize>,
    reference: usize,
    concentration: f64,
}

impl Simplex {
    fn others(&self) -> impl Iterator<Item = usize> + '_ {
        self.shares.clone().filter(|&at| at != self.reference)
    }
}

/// A parameter, or its complement if that is what the orders speak of.
struct Interval {
    chance: Chance,
    low: f64,
    high: f64,
    below: Vec<Chance>,
}

impl Interval {
    /// Its floor, and the rate that sets it, if one does.
    fn floor(&self, values: &[f64]) -> (f64, Option<Chance>) {
        let floors = self.below.iter().map(|&chance| (chance.of(values), Some(chance)));
        floors.fold((self.low, None), |best, next| if next.0 > best.0 { next } else { best })
    }
}

/// The map from points to a space's values. The intervals' coordinates come first.
pub(super) struct Unconstrained<'a> {
    space: &'a Space,
    start: Vec<f64>,
    intervals: Vec<Interval>,
    simplices: Vec<Simplex>,
}

fn logistic(logit: f64) -> f64 {
    1.0 / (1.0 + (-logit).exp())
}

fn sign(chance: Chance) -> f64 {
    if chance.complement { -1.0 } else { 1.0 }
}

impl<'a> Unconstrained<'a> {
    /// The coordinates of `space`, whose fixed parameters are as in `start`. A distribution of `n`
    /// shares has a symmetric Dirichlet prior with the parameter `concentration(n)`.
    pub fn new(space: &'a Space, start: Vec<f64>, concentration: impl Fn(usize) -> f64) -> Self {
        let simplex = |shares: Range<usize>| Simplex {
            reference: shares.start + crate::arg_max(start[shares.clone()].iter().copied()),
            concentration: concentration(shares.len()),
            shares,
        };
        let (parameters, simplices) =
            (space.parameters(), space.free_shares().map(simplex).collect());
        let mut chances: Vec<_> =
            (0..start.len()).map(|rate| (0, Chance { rate, complement: false }, vec![])).collect();
        for (rank, (lower, higher)) in space.ordered_chances().enumerate() {
            chances[lower.rate].1 = lower;
            let own = &mut chances[higher.rate];
            (own.0, own.1) = (rank + 1, higher);
            own.2.push(lower);
        }
        chances.sort_by_key(|own| own.0);
        let interval = |(_, chance, below): (usize, Chance, _)| {
            let parameter = &parameters[chance.rate];
            let (low, high) = parameter.bounds;
            let (low, high) = if chance.complement { (1.0 - high, 1.0 - low) } else { (low, high) };
            (parameter.role != Role::Share && !parameter.is_fixed()).then_some(Interval {
                chance,
                low,
                high,
                below,
            })
        };
        Self {
            space,
            start,
            intervals: chances.into_iter().filter_map(interval).collect(),
            simplices,
        }
    }

    /// A point near the start, away from any bound.
    pub fn origin(&self) -> Vec<f64> {
        let (start, mut point) = (&self.start, Vec::new());
        for interval in &self.intervals {
            let floor = interval.floor(start).0;
            let room = (interval.high - floor).max(RATE_FLOOR);
            let share = ((interval.chance.of(start) - floor) / room).clamp(0.01, 0.99);
            point.push((share / (1.0 - share)).ln());
        }
        for simplex in &self.simplices {
            let least = 0.01 / simplex.shares.len() as f64;
            point.extend(
                simplex.others().map(|at| (start[at].max(least) / start[simplex.reference]).ln()),
            );
        }
        point
    }

    /// How far each coordinate of a chain's first point may lie from the origin.
    pub fn scatter(&self) -> impl Iterator<Item = f64> {
        let scale = |interval: &Interval| (2.0 / (interval.high - interval.low)).min(1.0);
        self.intervals.iter().map(scale).chain(std::iter::repeat(1.0))
    }

    /// The parameters at `point`.
    pub fn values(&self, point: &[f64]) -> Vec<f64> {
        let mut values = self.start.clone();
        for (interval, &logit) in self.intervals.iter().zip(point) {
            let (floor, rate) = (interval.floor(&values).0, interval.chance.rate);
            let share = logistic(logit).clamp(RATE_FLOOR, 1.0 - RATE_FLOOR);
            values[rate] = floor + (interval.high - floor) * share;
            let (low, high) = self.space.parameters()[rate].bounds;
            values[rate] = interval.chance.of(&values).clamp(low, high);
        }
        let mut rest = point[self.intervals.len()..].iter();
        for simplex in &self.simplices {
            values[simplex.reference] = 0.0;
            simplex.others().zip(&mut rest).for_each(|(at, &log)| values[at] = log);
            let shares = &mut values[simplex.shares.clone()];
            let largest = shares.iter().copied().fold(0.0, f64::max);
            shares.iter_mut().for_each(|share| *share = (*share - largest).exp());
            let sum: f64 = shares.iter().sum();
            shares.iter_mut().for_each(|share| *share = (*share / sum).max(LEAST_SHARE));
        }
        values
    }

    /// Returns the logarithm of the Jacobian times the Dirichlet priors at `point`, whose `values`
    /// gave `counts`. Writes the gradient of that plus the log-likelihood.
    pub fn density(&self, point: &[f64], values: &[f64], counts: &[f64], out: &mut [f64]) -> f64 {
        let mut slopes = self.space.gradient(values, counts);
        let mut log_density = 0.0;
        for (at, interval) in self.intervals.iter().enumerate().rev() {
            let ((floor, setter), share) = (interval.floor(values), logistic(point[at]));
            let (room, rest) = (interval.high - floor, logistic(-point[at]));
            let slope = sign(interval.chance) * slopes[interval.chance.rate];
            log_density += (room * share * rest).ln();
            out[at] = slope * room * share * rest + rest - share;
            if let Some(setter) = setter {
                slopes[setter.rate] += sign(setter) * (slope * rest - 1.0 / room);
            }
        }
        let mut rest = out[self.intervals.len()..].iter_mut();
        for simplex in &self.simplices {
            let (shares, weight) = (&values[simplex.shares.clone()], simplex.concentration);
            log_density += weight * shares.iter().map(|share| share.ln()).sum::<f64>();
            for (at, out) in simplex.others().zip(&mut rest) {
                *out = slopes[at] * values[at] + weight * (1.0 - shares.len() as f64 * values[at]);
            }
        }
        log_density
    }
}
