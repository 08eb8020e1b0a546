//! Coordinates in which a bound is an ordinary point and the complete-data information is near
//! the identity, so that a gradient step is about an EM step.
//!
//! Shares are `u² / Σu²`, and anything else is `low + (high - low) sin²θ`. Rates whose order is
//! tight share one coordinate. That is an active-set method: the M-step decides the set.

use super::{Role, SHARE_FLOOR, Space, normalise};

/// One coordinate for some parameters that move together.
struct Axis {
    /// Each parameter, and its value as `offset + sign * value of the first`.
    members: Vec<(usize, f64, f64)>,
    low: f64,
    width: f64,
    scale: f64,
}

impl Axis {
    /// How fast the first member changes with the coordinate.
    fn speed(&self, coordinate: f64) -> f64 {
        self.width * (2.0 * coordinate / self.scale).sin() / self.scale
    }
}

/// Coordinates around a point. The shares come first.
pub struct Chart<'a> {
    space: &'a Space,
    values: Vec<f64>,
    distributions: Vec<std::ops::Range<usize>>,
    axes: Vec<Axis>,
    /// The coordinates of the point itself.
    pub origin: Vec<f64>,
    /// For each coordinate, the curvature that is due to the bend of the chart at the origin.
    pub bends: Vec<f64>,
    /// For each coordinate, about how far a quadratic can be trusted.
    pub spans: Vec<f64>,
}

impl<'a> Chart<'a> {
    /// The chart around `values`, at which the expected counts are `counts`.
    pub fn new(space: &'a Space, values: &[f64], counts: &[f64]) -> Self {
        const LEAST_EXPOSURE: f64 = 1e-9;
        const ANGLE: f64 = 0.25;
        let slopes = space.slopes(values, counts);
        let mut chart = Self {
            space,
            values: values.to_vec(),
            distributions: Vec::new(),
            axes: Vec::new(),
            origin: Vec::new(),
            bends: Vec::new(),
            spans: Vec::new(),
        };
        for row in space
            .free_distributions()
            .filter(|row| slopes.exposure[row.shares.start] > LEAST_EXPOSURE)
        {
            chart.origin.extend(
                row.shares.clone().map(|at| 2.0 * (slopes.exposure[at] * values[at]).sqrt()),
            );
            let bend = |at: usize| (slopes.gradient[at] / (2.0 * slopes.exposure[at])).abs();
            chart.bends.extend(row.shares.clone().map(bend));
            let span =
                2.0 * ANGLE * (slopes.exposure[row.shares.start] / row.shares.len() as f64).sqrt();
            chart.spans.resize(chart.origin.len(), span);
            chart.distributions.push(row.shares.clone());
        }
        let mut pools = crate::Partition::new(values.len());
        space
            .tight_orders(values)
            .into_iter()
            .for_each(|(lower, higher)| pools.join(lower, higher));
        let mut signs = vec![1.0; values.len()];
        for chance in space.orders.iter().flat_map(|order| [order.lower, order.higher]) {
            signs[chance.rate] = if chance.complement { -1.0 } else { 1.0 };
        }
        for pool in
            pools.parts((0..values.len()).filter(|&at| space.parameters[at].role != Role::Share))
        {
            let value = values[pool[0]];
            let (mut low, mut high, mut members) = (f64::NEG_INFINITY, f64::INFINITY, Vec::new());
            let (mut gradient, mut information, mut exposure) = (0.0, 0.0, 0.0);
            for &at in &pool {
                let sign = signs[at] * signs[pool[0]];
                let (offset, reach) = (values[at] - sign * value, space.parameters[at].reach());
                let (one, other) = (sign * (reach.0 - offset), sign * (reach.1 - offset));
                (low, high) = (low.max(one.min(other)), high.min(one.max(other)));
                gradient += sign * slopes.gradient[at];
                information += slopes.information[at];
                exposure += slopes.exposure[at];
                members.push((at, offset, sign));
            }
            let width = high - low;
            if width > 0.0 && exposure > LEAST_EXPOSURE {
                let angle = ((value - low) / width).clamp(0.0, 1.0).sqrt().asin();
                let (sin, cos) = (2.0 * angle).sin_cos();
                let bend = (gradient * 2.0 * width * cos).abs();
                let mut curvature = (information * (width * sin).powi(2)).max(bend);
                if space.parameters[pool[0]].role == Role::Rate {
                    curvature = curvature.max(4.0 * exposure * width * width);
                }
                let scale = curvature.max(1e-3).sqrt();
                chart.origin.push(angle * scale);
                chart.bends.push(bend / (scale * scale));
                // A coefficient may move by about 1, whatever its bounds.
                chart.spans.push(scale * ANGLE.min(1.0 / (width * sin + width.sqrt())));
                chart.axes.push(Axis { members, low, width, scale });
            }
        }
        chart
    }

    /// The first parameter that each coordinate moves.
    pub fn owners(&self) -> impl Iterator<Item = usize> {
        let shares = self.distributions.iter().cloned().flatten();
        shares.chain(self.axes.iter().map(|axis| axis.members[0].0))
    }

    /// The parameters at `point`, and whether an order that is not part of the chart stopped them.
    pub fn values(&self, point: &[f64]) -> (Vec<f64>, bool) {
        let mut values = self.unordered_values(point);
        let stopped = self.space.enforce_orders(&mut values);
        (values, stopped)
    }

    /// The parameters at `point`, even if they break an order.
    pub fn unordered_values(&self, point: &[f64]) -> Vec<f64> {
        let (mut values, mut rest) = (self.values.clone(), point);
        for shares in &self.distributions {
            let roots;
            (roots, rest) = rest.split_at(shares.len());
            let (shares, floor) =
                (&mut values[shares.clone()], SHARE_FLOOR * crate::dot(roots, roots));
            shares
                .iter_mut()
                .zip(roots)
                .for_each(|(share, root)| *share = (root * root).max(floor));
            normalise(shares);
        }
        for (axis, coordinate) in self.axes.iter().zip(rest) {
            let value = axis.low + axis.width * (coordinate / axis.scale).sin().powi(2);
            for &(at, offset, sign) in &axis.members {
                let (low, high) = self.space.parameters[at].reach();
                values[at] = (offset + sign * value).clamp(low, high);
            }
        }
        values
    }

    /// The gradient of the log-likelihood at `point`, whose `values` gave `counts`.
    pub fn gradient(&self, point: &[f64], values: &[f64], counts: &[f64]) -> Vec<f64> {
        self.pull_at(point, values)(&self.space.slopes(values, counts).gradient)
    }

    /// The map from derivatives for the parameters to those for the coordinates, at the origin.
    pub fn pull(&self) -> impl Fn(&[f64]) -> Vec<f64> + Sync {
        self.pull_at(&self.origin, &self.values)
    }

    fn pull_at(&self, point: &[f64], values: &[f64]) -> impl Fn(&[f64]) -> Vec<f64> + Sync {
        let (roots, rest) = point.split_at(point.len() - self.axes.len());
        // For each member of an axis: the coordinate, the parameter, and how fast that moves.
        let mut speeds = Vec::with_capacity(values.len());
        for ((axis, &coordinate), place) in self.axes.iter().zip(rest).zip(roots.len()..) {
            let speed = axis.speed(coordinate);
            speeds.extend(axis.members.iter().map(|&(at, _, sign)| (place, at, sign * speed)));
        }
        move |natural| {
            let mut pulled = Vec::with_capacity(point.len());
            for shares in &self.distributions {
                let (roots, slopes) =
                    (&roots[pulled.len()..][..shares.len()], &natural[shares.clone()]);
                let factor = 2.0 / crate::dot(roots, roots);
                let mean = crate::dot(&values[shares.clone()], slopes);
                let along = |(root, slope): (&f64, &f64)| factor * root * (slope - mean);
                pulled.extend(roots.iter().zip(slopes).map(along));
            }
            pulled.resize(point.len(), 0.0);
            speeds.iter().for_each(|&(place, at, speed)| pulled[place] += speed * natural[at]);
            pulled
        }
    }

    /// How fast each parameter changes along `direction` from the origin.
    pub fn velocity(&self, direction: &[f64]) -> Vec<f64> {
        let (mut velocity, mut at) = (vec![0.0; self.values.len()], 0);
        for shares in &self.distributions {
            let (roots, direction) =
                (&self.origin[at..][..shares.len()], &direction[at..][..shares.len()]);
            let (norm, outward) = (crate::dot(roots, roots), crate::dot(roots, direction));
            for ((velocity, root), step) in
                velocity[shares.clone()].iter_mut().zip(roots).zip(direction)
            {
                *velocity = 2.0 * root * (step - root * outward / norm) / norm;
            }
            at += shares.len();
        }
        for ((axis, coordinate), step) in
            self.axes.iter().zip(&self.origin[at..]).zip(&direction[at..])
        {
            let speed = step * axis.speed(*coordinate);
            axis.members.iter().for_each(|&(at, _, sign)| velocity[at] = sign * speed);
        }
        velocity
    }
}
