//! The user's constraints on one fit, folded into a smaller space.

use super::{Chance, Order, Role, Space};
use crate::structure::topological_order;
use crate::{Result, error::fail};

/// What a fit may not do. Parameters are given by position.
#[derive(Debug, Clone, serde::Serialize, serde::Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Constraints {
    /// Whether more knowledge never lowers a chance of success.
    pub informative: bool,
    /// Parameters with their least and greatest values. Equal ones fix the parameter.
    pub bounds: Vec<(usize, f64, f64)>,
    /// Sets of parameters that share one value.
    pub ties: Vec<Vec<usize>>,
    /// The number of people in each group, if known, by which some are chosen to set a trait's scale.
    pub sizes: Vec<f64>,
}

impl Default for Constraints {
    fn default() -> Self {
        Self { informative: true, bounds: Vec::new(), ties: Vec::new(), sizes: Vec::new() }
    }
}

/// A space with constraints applied, in which tied parameters are one.
#[derive(Debug, Clone)]
pub struct Reduced {
    /// The space to fit in.
    pub space: Space,
    /// The position in it of each original parameter.
    pub places: Vec<usize>,
}

impl Reduced {
    /// The nearest allowed values to the original parameters' `values`.
    pub fn reduce(&self, values: &[f64]) -> Vec<f64> {
        let n = self.space.parameters.len();
        let (mut sums, mut sizes) = (vec![0.0; n], vec![0.0; n]);
        for (&place, value) in self.places.iter().zip(values) {
            sums[place] += value;
            sizes[place] += 1.0;
        }
        for ((sum, size), parameter) in sums.iter_mut().zip(sizes).zip(&self.space.parameters) {
            *sum = (*sum / size).clamp(parameter.bounds.0, parameter.bounds.1);
        }
        self.space.enforce_orders(&mut sums);
        sums
    }

    /// Something known of each reduced parameter, for each original one.
    pub fn expand<T: Copy>(&self, values: &[T]) -> Vec<T> {
        self.places.iter().map(|&place| values[place]).collect()
    }
}

impl Space {
    /// Applies `constraints`, or says why no values can meet them.
    pub fn constrain(&self, constraints: &Constraints) -> Result<Reduced> {
        let n = self.parameters.len();
        let named = constraints
            .bounds
            .iter()
            .map(|bound| &bound.0)
            .chain(constraints.ties.iter().flatten());
        if let Some(position) = named.into_iter().find(|&&position| position >= n) {
            fail!(Model, "there is no parameter {position} among {n}");
        }
        let (mut space, mut constraints) = (self.clone(), constraints.clone());
        self.hold_scales(&mut constraints, &self.centre(), &[]);
        let places = space.tie(&constraints.ties)?;
        for (at, parameter) in self.parameters.iter().enumerate() {
            let low = if parameter.rising && constraints.informative && !parameter.is_fixed() {
                0.0
            } else {
                parameter.bounds.0
            };
            space.narrow(places[at], low, parameter.bounds.1)?;
        }
        constraints
            .bounds
            .iter()
            .try_for_each(|&(at, low, high)| space.narrow(places[at], low, high))?;
        for row in &space.distributions {
            let shares = &space.parameters[row.shares.clone()];
            let fixed_sum = shares
                .iter()
                .map(|share| share.is_fixed().then_some(share.bounds.0))
                .sum::<Option<f64>>();
            if !shares.iter().all(|share| share.bounds == (0.0, 1.0))
                && !fixed_sum.is_some_and(|sum| (sum - 1.0).abs() < 1e-9)
            {
                fail!(
                    Model,
                    "{} is part of a distribution, which can be fixed as a whole but not bounded",
                    shares[0].label
                );
            }
        }
        if constraints.informative {
            space.prepare_orders()?
        } else {
            space.orders.clear()
        }
        Ok(Reduced { space, places })
    }

    fn narrow(&mut self, at: usize, low: f64, high: f64) -> Result<()> {
        let super::Parameter { label, bounds, .. } = &mut self.parameters[at];
        if low.is_nan() || high.is_nan() || low.max(bounds.0) > high.min(bounds.1) {
            fail!(
                Model,
                "{label} cannot be from {low} to {high} and also from {} to {}; check the fixed \
                 values, bounds and ties",
                bounds.0,
                bounds.1
            );
        }
        *bounds = (low.max(bounds.0), high.min(bounds.1));
        Ok(())
    }

    /// Merges tied parameters, and returns the new position of each.
    fn tie(&mut self, ties: &[Vec<usize>]) -> Result<Vec<usize>> {
        let n = self.parameters.len();
        let mut sets = crate::Partition::new(n);
        for pair in ties.iter().flat_map(|tie| tie.windows(2)) {
            let [a, b] = [&self.parameters[pair[0]], &self.parameters[pair[1]]];
            if a.role != b.role || a.role == Role::Share {
                fail!(Model, "{} cannot be tied to {}", a.label, b.label);
            }
            sets.join(pair[0], pair[1]);
        }
        let (mut places, mut kept) = (vec![0; n], Vec::new());
        for (at, parameter) in std::mem::take(&mut self.parameters).into_iter().enumerate() {
            places[at] = if sets.find(at) == at { kept.len() } else { places[sets.find(at)] };
            kept.extend((sets.find(at) == at).then_some(parameter));
        }
        self.parameters = kept;
        for row in &mut self.distributions {
            row.shares = places[row.shares.start]..places[row.shares.start] + row.shares.len();
        }
        let ordered =
            self.orders.iter_mut().flat_map(|order| [&mut order.lower, &mut order.higher]);
        for chance in ordered.chain(self.products.iter_mut().map(|product| &mut product.1)) {
            chance.rate = places[chance.rate];
        }
        self.curves.iter_mut().for_each(|curve| curve.renumber(&places));
        self.scales.iter_mut().for_each(|scale| scale.renumber(&places));
        self.aliases.iter_mut().for_each(|alias| alias.1 = places[alias.1]);
        self.uses.take();
        Ok(places)
    }

    /// Sorts the orders from the lowest up, and narrows the bounds to what the orders leave.
    fn prepare_orders(&mut self) -> Result<()> {
        let parameters = &self.parameters;
        // What the user fixed on both sides is theirs to answer for.
        self.orders.retain(|order| {
            order.lower != order.higher
                && !(parameters[order.lower.rate].is_fixed()
                    && parameters[order.higher.rate].is_fixed())
        });
        // A rate tied to its own opposite, as a slip to its guess, is simply bounded.
        for order in self
            .orders
            .extract_if(.., |order| order.lower.rate == order.higher.rate)
            .collect::<Vec<_>>()
        {
            self.narrow_chance(order.lower, 0.0, (1.0 - order.gap) / 2.0)?;
        }
        let (mut below, mut seen) =
            (vec![Vec::new(); self.parameters.len()], vec![None; self.parameters.len()]);
        for order in &self.orders {
            below[order.higher.rate].push(order.lower.rate);
            for chance in [order.lower, order.higher] {
                if *seen[chance.rate].get_or_insert(chance) != chance {
                    fail!(
                        Model,
                        "{} is tied to a chance of the opposite outcome; that needs \
                         informative=False",
                        self.parameters[chance.rate].label
                    );
                }
            }
        }
        let (sorted, cycle) = topological_order(&below);
        if let Some(cycle) = cycle {
            fail!(
                Model,
                "the ties put {} both above and below another rate",
                self.parameters[cycle[0]].label
            );
        }
        let mut ranks = vec![0; sorted.len()];
        sorted.iter().enumerate().for_each(|(rank, &rate)| ranks[rate] = rank);
        self.orders.sort_by_key(|order| ranks[order.higher.rate]);
        let range = |space: &Self, chance: Chance| {
            let (low, high) = space.parameters[chance.rate].bounds;
            if chance.complement { (1.0 - high, 1.0 - low) } else { (low, high) }
        };
        for Order { lower, higher, gap } in self.orders.clone() {
            self.narrow_chance(higher, range(self, lower).0 + gap, 1.0)?;
        }
        for Order { lower, higher, gap } in self.orders.clone().into_iter().rev() {
            self.narrow_chance(lower, 0.0, range(self, higher).1 - gap)?;
        }
        Ok(())
    }

    fn narrow_chance(&mut self, chance: Chance, low: f64, high: f64) -> Result<()> {
        let (low, high) = if chance.complement { (1.0 - high, 1.0 - low) } else { (low, high) };
        let bounds = self.parameters[chance.rate].bounds;
        // Rounding must not turn a bound that was just derived from this one into a conflict.
        let snap = |limit: f64| {
            if (bounds.0 - 1e-14..=bounds.1 + 1e-14).contains(&limit) {
                limit.clamp(bounds.0, bounds.1)
            } else {
                limit
            }
        };
        self.narrow(chance.rate, snap(low), snap(high)).map_err(|_| {
            let label = &self.parameters[chance.rate].label;
            crate::Error::Model(format!("the fixed values and bounds leave no informative value for {label}; loosen them or pass informative=False"))
        })
    }
}
