//! The M-step, and what expected counts say about each parameter.

use super::{Chance, Role, SHARE_FLOOR, Space, isotonic, normalise};

/// For each parameter, what the counts say at some values.
pub(super) struct Slopes {
    /// The derivative of the log-likelihood. For a share, that along the simplex.
    pub gradient: Vec<f64>,
    /// The information that complete data would hold.
    pub information: Vec<f64>,
    /// The expected number of observations that bear on it.
    pub exposure: Vec<f64>,
}

impl Space {
    /// For each share and rate, the counts in its favour and against it.
    fn tallies(&self, counts: &[f64]) -> (Vec<f64>, Vec<f64>) {
        let (mut hits, mut misses) =
            (vec![0.0; self.parameters.len()], vec![0.0; self.parameters.len()]);
        for row in &self.distributions {
            let hits = &mut hits[row.shares.clone()];
            row.rows.iter().for_each(|&first| crate::add_scaled(hits, 1.0, &counts[first..]));
            let total: f64 = hits.iter().sum();
            misses[row.shares.clone()]
                .iter_mut()
                .zip(hits)
                .for_each(|(miss, hit)| *miss = total - *hit);
        }
        for &(cell, Chance { rate, complement }) in &self.products {
            *if complement { &mut misses[rate] } else { &mut hits[rate] } += counts[cell];
        }
        (hits, misses)
    }

    pub(super) fn slopes(&self, values: &[f64], counts: &[f64]) -> Slopes {
        let ((hits, misses), n) = (self.tallies(counts), values.len());
        let mut slopes =
            Slopes { gradient: vec![0.0; n], information: vec![0.0; n], exposure: vec![0.0; n] };
        for (at, (parameter, &p)) in self.parameters.iter().zip(values).enumerate() {
            let total = hits[at] + misses[at];
            [slopes.gradient[at], slopes.information[at], slopes.exposure[at]] =
                match parameter.role {
                    Role::Coefficient => continue,
                    _ if parameter.is_fixed() => [0.0, 0.0, total],
                    Role::Share => [hits[at] / p - total, total / p, total],
                    Role::Rate => {
                        [hits[at] / p - misses[at] / (1.0 - p), total / (p * (1.0 - p)), total]
                    }
                };
        }
        for (found, arguments) in self.quadratics(values, counts).iter().zip(&self.uses().arguments)
        {
            for (place, &at) in arguments.iter().enumerate() {
                slopes.gradient[at] += found.gradient[place];
                slopes.information[at] += found.information[place * (arguments.len() + 1)];
                slopes.exposure[at] += found.exposure;
            }
        }
        slopes
    }

    /// The expected number of observations that bear on each parameter.
    pub fn exposure(&self, values: &[f64], counts: &[f64]) -> Vec<f64> {
        self.slopes(values, counts).exposure
    }

    /// Values that explain `counts` better than `old` does: the best ones, except on curves.
    pub fn update(&self, old: &[f64], counts: &[f64]) -> Vec<f64> {
        let (hits, misses) = self.tallies(counts);
        let mut values = old.to_vec();
        for (at, parameter) in self.parameters.iter().enumerate() {
            let total = hits[at] + misses[at];
            // An exact 0 or 1 stays, as it does in the textbook's EM.
            if parameter.role != Role::Coefficient && total > 0.0 && hits[at] / total != old[at] {
                values[at] = (hits[at] / total).max(SHARE_FLOOR);
            }
        }
        let free = values.clone();
        for (at, parameter) in
            self.parameters.iter().enumerate().filter(|(at, _)| free[*at] != old[*at])
        {
            values[at] = values[at].clamp(parameter.reach().0, parameter.reach().1);
        }
        self.free_distributions().for_each(|row| normalise(&mut values[row.shares.clone()]));
        if self.enforce_orders(&mut values.clone()) {
            self.update_ordered(&mut values, &free, old, &hits, &misses);
        }
        self.update_curves(&mut values, counts);
        values
    }

    /// Pools the rates whose `free` estimates break an order.
    fn update_ordered(
        &self,
        values: &mut [f64],
        free: &[f64],
        old: &[f64],
        hits: &[f64],
        misses: &[f64],
    ) {
        let mut components = crate::Partition::new(values.len());
        self.orders.iter().for_each(|order| components.join(order.lower.rate, order.higher.rate));
        let mut orders: Vec<_> =
            self.orders.iter().map(|order| (components.find(order.lower.rate), order)).collect();
        orders.sort_by_key(|order| order.0);
        for orders in orders.chunk_by(|a, b| a.0 == b.0) {
            if orders
                .iter()
                .all(|(_, order)| order.higher.of(values) >= order.lower.of(values) + order.gap)
            {
                continue;
            }
            let mut chances: Vec<_> =
                orders.iter().flat_map(|(_, order)| [order.lower, order.higher]).collect();
            chances.sort_by_key(|chance| chance.rate);
            chances.dedup();
            let place = |chance: Chance| chances.partition_point(|other| other.rate < chance.rate);
            let pairs: Vec<_> =
                orders.iter().map(|(_, order)| (place(order.lower), place(order.higher))).collect();
            // Taking the gaps out leaves plain inequalities.
            let mut shifts = vec![0.0; chances.len()];
            for (&(lower, higher), (_, order)) in pairs.iter().zip(orders) {
                shifts[higher] = f64::max(shifts[higher], shifts[lower] + order.gap);
            }
            let targets: Vec<_> = chances
                .iter()
                .zip(&shifts)
                .map(|(chance, shift)| chance.of(free) - shift)
                .collect();
            let weights: Vec<_> = chances
                .iter()
                .map(|chance| hits[chance.rate] + misses[chance.rate] + 1e-9)
                .collect();
            for ((chance, pooled), shift) in
                chances.iter().zip(isotonic::regress(&targets, &weights, &pairs)).zip(shifts)
            {
                let (low, high) = self.parameters[chance.rate].reach();
                values[chance.rate] =
                    if chance.complement { 1.0 - pooled - shift } else { pooled + shift }
                        .clamp(low, high);
            }
            // Bounds of the user's can make the pooled values worse than the old ones.
            let score = |values: &[f64]| -> f64 {
                let term = |&Chance { rate, .. }: &Chance| {
                    super::complete_log_likelihood(
                        &[hits[rate], misses[rate]],
                        &[values[rate], 1.0 - values[rate]],
                    )
                };
                chances.iter().map(term).sum()
            };
            if score(values) < score(old) {
                chances.iter().for_each(|chance| values[chance.rate] = old[chance.rate]);
            }
        }
        self.enforce_orders(values);
    }

    /// Moves the parameters that sit on a bound, but that the M-step to `updated` pulls away from
    /// it, inward by the share of `observations`. `None` if there are no such parameters.
    ///
    /// On a bound, EM's steps and the gradient in a [`super::Chart`] both vanish, so neither can
    /// tell a maximum from a point that breaks the Karush-Kuhn-Tucker conditions.
    pub fn release(
        &self,
        values: &[f64],
        updated: &[f64],
        counts: &[f64],
        observations: f64,
    ) -> Option<Vec<f64>> {
        const PULL: f64 = 1.0 + 1e-4;
        let (exposure, mut released, mut any) =
            (self.exposure(values, counts), values.to_vec(), false);
        for (at, parameter) in
            self.parameters.iter().enumerate().filter(|(at, _)| exposure[*at] > 1e-6)
        {
            let (low, high) = parameter.bounds;
            let distance =
                (observations / exposure[at]).min(0.05 * observations * (high - low).min(1.0));
            for (bound, inward) in [(low, 1.0), (high, -1.0)] {
                let (now, next) = (inward * (values[at] - bound), inward * (updated[at] - bound));
                if now < distance / 2.0 && next > PULL * now {
                    (released[at], any) = (bound + inward * distance, true);
                }
            }
        }
        any.then(|| {
            self.settle(&mut released);
            released
        })
    }
}
