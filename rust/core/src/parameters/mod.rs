//! How a model's parameters make the cells of its tables, and how expected counts move them.
//!
//! A [`Space`] is all that the optimiser knows of a model. Its cells come in three kinds:
//! shares of a distribution, products of rates and their complements, and points on [`Curve`]s.
//! Rates may be ordered, which is how more knowledge is kept from lowering a chance of success.

mod chart;
mod constraints;
mod curve;
pub mod effects;
mod isotonic;
mod logistic;
mod named;
mod normal;
pub mod pooling;
mod scale;
mod scoring;
mod sensitivities;
#[cfg(test)]
mod tests;
mod update;

use std::ops::Range;
use std::sync::{Arc, OnceLock};

use rand::RngExt;

pub use chart::Chart;
pub use constraints::{Constraints, Reduced};
pub use curve::{Curve, Link, LogitPrior};
pub use named::Named;
pub(crate) use named::consensus;
pub use normal::Normal;
pub use scale::Scale;
pub use sensitivities::{Sensitivities, SideBySide};

use crate::runtime::Random;
use crate::{Result, error::fail};

/// No estimate comes closer to a rate of 0 or 1, so that a pass can still tell its gradient.
pub const RATE_FLOOR: f64 = 1e-12;
/// The same for a share of a distribution.
const SHARE_FLOOR: f64 = 1e-16;

/// What a parameter is called.
#[derive(Debug, Clone, PartialEq)]
pub struct Label {
    /// Such as `slip`.
    pub kind: Arc<str>,
    /// The item or variable that it belongs to, or nothing.
    pub owner: Arc<str>,
    /// The group whose prior it belongs to.
    pub group: Option<usize>,
    /// Its kind in the saved form, if that is another.
    pub stored_as: Option<Arc<str>>,
}

impl Label {
    /// A label outside any group.
    pub fn new(kind: &str, owner: &str) -> Self {
        Self { kind: kind.into(), owner: owner.into(), group: None, stored_as: None }
    }

    /// The same in a group's prior.
    pub fn in_group(self, group: Option<usize>) -> Self {
        Self { group, ..self }
    }

    /// Its kind in the saved form.
    pub fn stored_kind(&self) -> &str {
        self.stored_as.as_ref().unwrap_or(&self.kind)
    }
}

impl std::fmt::Display for Label {
    fn fmt(&self, to: &mut std::fmt::Formatter) -> std::fmt::Result {
        if self.owner.is_empty() {
            write!(to, "{}", self.kind)
        } else {
            write!(to, "{} of {:?}", self.kind, self.owner)
        }
    }
}

/// The kind of cell that a parameter makes.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Role {
    /// One probability of a distribution.
    Share,
    /// A probability by itself.
    Rate,
    /// An argument of a [`Curve`].
    Coefficient,
}

/// One parameter.
#[derive(Debug, Clone)]
pub struct Parameter {
    /// Its name.
    pub label: Label,
    /// The kind of cell it makes.
    pub role: Role,
    /// Its least and greatest value. It is fixed if they are equal.
    pub bounds: (f64, f64),
    /// Whether it must also not be negative, while items are kept informative.
    pub rising: bool,
    /// Where random starts lie. Weak priors are centred on the middle of this range.
    pub typical: (f64, f64),
}

impl Parameter {
    /// Whether fitting leaves it alone.
    pub fn is_fixed(&self) -> bool {
        self.bounds.0 == self.bounds.1
    }

    /// The bounds that estimates keep to.
    fn reach(&self) -> (f64, f64) {
        let (low, high) = self.bounds;
        match self.role {
            Role::Rate => (RATE_FLOOR.clamp(low, high), (1.0 - RATE_FLOOR).clamp(low, high)),
            _ => (low, high),
        }
    }
}

/// A rate, or one minus it.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Chance {
    /// The rate's position.
    pub rate: usize,
    /// Whether this is one minus the rate.
    pub complement: bool,
}

impl Chance {
    /// Its value.
    pub fn of(self, values: &[f64]) -> f64 {
        if self.complement { 1.0 - values[self.rate] } else { values[self.rate] }
    }
}

impl std::ops::Not for Chance {
    type Output = Self;

    fn not(self) -> Self {
        Self { complement: !self.complement, ..self }
    }
}

/// `higher >= lower + gap`. A rate appears in all orders as itself, or in all as its complement.
#[derive(Debug, Clone, Copy)]
struct Order {
    lower: Chance,
    higher: Chance,
    gap: f64,
}

/// Shares that sum to 1, and the first cell of each row that they fill.
#[derive(Debug, Clone)]
struct Distribution {
    shares: Range<usize>,
    rows: Vec<usize>,
}

/// Parameters, the cells that they make, and their constraints.
#[derive(Debug, Clone, Default)]
pub struct Space {
    parameters: Vec<Parameter>,
    /// The cells' values before any parameter is applied.
    constants: Vec<f64>,
    distributions: Vec<Distribution>,
    /// A cell, and a chance that multiplies it.
    products: Vec<(usize, Chance)>,
    curves: Vec<Curve>,
    orders: Vec<Order>,
    /// Further names of parameters that are shared.
    aliases: Vec<(Label, usize)>,
    scales: Vec<Scale>,
    /// Cells that no answer can reach.
    ruled_out: Vec<Range<usize>>,
    uses: OnceLock<scoring::Uses>,
}

impl Space {
    /// Adds `n` cells that are 1 until something else is said, and returns the first.
    pub fn allocate(&mut self, n: usize) -> usize {
        self.constants.resize(self.constants.len() + n, 1.0);
        self.constants.len() - n
    }

    /// Adds a rate.
    pub fn rate(&mut self, label: Label, typical: (f64, f64)) -> Chance {
        self.parameters.push(Parameter {
            label,
            role: Role::Rate,
            bounds: (0.0, 1.0),
            rising: false,
            typical,
        });
        Chance { rate: self.parameters.len() - 1, complement: false }
    }

    /// Adds an argument for curves.
    pub fn coefficient(
        &mut self,
        label: Label,
        bounds: (f64, f64),
        rising: bool,
        typical: (f64, f64),
    ) -> usize {
        self.parameters.push(Parameter { label, role: Role::Coefficient, bounds, rising, typical });
        self.parameters.len() - 1
    }

    /// Adds shares that sum to 1, and returns the distribution's number.
    pub fn distribution(&mut self, labels: impl ExactSizeIterator<Item = Label>) -> usize {
        let (start, even) = (self.parameters.len(), 1.0 / labels.len() as f64);
        let share = |label| Parameter {
            label,
            role: Role::Share,
            bounds: (0.0, 1.0),
            rising: false,
            typical: (even, even),
        };
        self.parameters.extend(labels.map(share));
        self.distributions
            .push(Distribution { shares: start..self.parameters.len(), rows: Vec::new() });
        self.distributions.len() - 1
    }

    /// Makes the cells from `first` on a distribution's shares.
    pub fn fill(&mut self, first: usize, distribution: usize) {
        self.distributions[distribution].rows.push(first);
    }

    /// The positions of a distribution's shares.
    pub fn shares(&self, distribution: usize) -> Range<usize> {
        self.distributions[distribution].shares.clone()
    }

    /// Multiplies a cell by a chance.
    pub fn multiply(&mut self, cell: usize, chance: Chance) {
        self.products.push((cell, chance));
    }

    /// Makes a cell a constant.
    pub fn set(&mut self, cell: usize, value: f64) {
        self.constants[cell] = value;
    }

    /// Says that no answer can reach some cells, so that they take no pseudo-counts either.
    pub fn rule_out(&mut self, cells: Range<usize>) {
        self.ruled_out.push(cells);
    }

    /// Puts some cells on a curve.
    pub fn curve(&mut self, curve: Curve) {
        self.curves.push(curve);
        self.uses.take();
    }

    /// While items are kept informative, requires `higher >= lower + gap`.
    pub fn order(&mut self, lower: Chance, higher: Chance, gap: f64) {
        self.orders.push(Order { lower, higher, gap });
    }

    /// Holds a parameter at `value` in every fit.
    pub fn fix(&mut self, parameter: usize, value: f64) {
        self.parameters[parameter].bounds = (value, value);
    }

    /// The parameters.
    pub fn parameters(&self) -> &[Parameter] {
        &self.parameters
    }

    /// The number of cells.
    pub fn n_cells(&self) -> usize {
        self.constants.len()
    }

    fn free_distributions(&self) -> impl Iterator<Item = &Distribution> {
        self.distributions.iter().filter(|row| !self.parameters[row.shares.start].is_fixed())
    }

    /// The number of directions in which the parameters can move.
    pub fn dimension(&self) -> usize {
        self.parameters.iter().filter(|parameter| !parameter.is_fixed()).count()
            - self.free_distributions().count()
    }

    /// The cells at these values.
    pub fn cells(&self, values: &[f64]) -> Vec<f64> {
        let mut cells = self.constants.clone();
        for Distribution { shares, rows } in &self.distributions {
            rows.iter().for_each(|&first| {
                cells[first..][..shares.len()].copy_from_slice(&values[shares.clone()])
            });
        }
        self.products.iter().for_each(|&(cell, chance)| cells[cell] *= chance.of(values));
        self.curves.iter().for_each(|curve| curve.write(values, &mut cells));
        cells
    }

    /// Refuses values that are out of bounds, and shares that do not sum to 1.
    pub fn check(&self, values: &[f64]) -> Result<()> {
        if values.len() != self.parameters.len() {
            fail!(Model, "expected {} parameters, got {}", self.parameters.len(), values.len());
        }
        for (Parameter { label, bounds: (low, high), .. }, value) in
            self.parameters.iter().zip(values)
        {
            if !(low..=high).contains(&value) {
                fail!(Model, "{label} is {value}; expected a number from {low} to {high}");
            }
        }
        for Distribution { shares, .. } in &self.distributions {
            let sum: f64 = values[shares.clone()].iter().sum();
            if (sum - 1.0).abs() > 1e-9 {
                fail!(
                    Model,
                    "the probabilities that begin with {} sum to {sum}, not to 1",
                    self.parameters[shares.start].label
                );
            }
        }
        Ok(())
    }

    /// The middle of each parameter's typical range, or its fixed value.
    pub fn centre(&self) -> Vec<f64> {
        let middle =
            |p: &Parameter| ((p.typical.0 + p.typical.1) / 2.0).clamp(p.bounds.0, p.bounds.1);
        self.parameters.iter().map(middle).collect()
    }

    /// Random typical values. Shares are a flat Dirichlet draw, or nearly even if `even`.
    pub fn draw(&self, even: bool, random: &mut Random) -> Vec<f64> {
        let value = |parameter: &Parameter| match (parameter.role, random.random::<f64>()) {
            (Role::Share, unit) if even => 0.7 + 0.6 * unit,
            (Role::Share, unit) => -(1.0 - unit).ln() / 50.0,
            (_, unit) => {
                let ((low, high), typical) = (parameter.bounds, parameter.typical);
                let both = (low.max(typical.0), high.min(typical.1));
                let (low, high) = if both.0 < both.1 { both } else { (low, high) };
                low + unit * (high - low)
            }
        };
        let mut values: Vec<_> = self.parameters.iter().map(value).collect();
        self.free_distributions().for_each(|row| normalise(&mut values[row.shares.clone()]));
        self.settle(&mut values);
        values
    }

    /// Moves values as little as is simple to get them within all constraints and off the floors.
    /// Tells whether an order was broken.
    pub fn settle(&self, values: &mut [f64]) -> bool {
        for (value, parameter) in values.iter_mut().zip(&self.parameters) {
            let (low, high) = parameter.reach();
            *value = value.clamp(low, high);
        }
        for row in self.free_distributions() {
            values[row.shares.clone()].iter_mut().for_each(|share| *share = share.max(SHARE_FLOOR));
            normalise(&mut values[row.shares.clone()]);
        }
        self.enforce_orders(values)
    }

    /// Raises each chance that is too low. The bounds leave room, and the orders come lowest first.
    fn enforce_orders(&self, values: &mut [f64]) -> bool {
        let mut broken = false;
        for &Order { lower, higher, gap } in &self.orders {
            let least = lower.of(values) + gap;
            if higher.of(values) < least {
                broken |= higher.of(values) < least - 2.0 * RATE_FLOOR;
                let (low, high) = self.parameters[higher.rate].reach();
                values[higher.rate] =
                    if higher.complement { 1.0 - least } else { least }.clamp(low, high);
            }
        }
        broken
    }

    /// Each order as its lower and its higher chance, the lowest first.
    pub fn ordered_chances(&self) -> impl Iterator<Item = (Chance, Chance)> {
        self.orders.iter().map(|order| (order.lower, order.higher))
    }

    /// The positions of the shares of each distribution that is estimated.
    pub fn free_shares(&self) -> impl Iterator<Item = Range<usize>> {
        self.free_distributions().map(|row| row.shares.clone())
    }

    /// The derivative of the log-likelihood by each parameter. For a share, that along the simplex.
    pub fn gradient(&self, values: &[f64], counts: &[f64]) -> Vec<f64> {
        self.slopes(values, counts).gradient
    }

    /// The pairs of rates whose order holds with nothing to spare.
    pub fn tight_orders(&self, values: &[f64]) -> Vec<(usize, usize)> {
        let tight =
            |order: &&Order| order.higher.of(values) - order.lower.of(values) - order.gap < 1e-10;
        self.orders
            .iter()
            .filter(tight)
            .map(|order| (order.lower.rate, order.higher.rate))
            .collect()
    }

    /// A count of 1 for each cell that depends on a parameter, and 0 for the others.
    pub fn estimated_cells(&self) -> Vec<f64> {
        let mut marks = vec![0.0; self.n_cells()];
        for Distribution { shares, rows } in self.free_distributions() {
            rows.iter().for_each(|&first| marks[first..][..shares.len()].fill(1.0));
        }
        let is_free = |parameter: usize| !self.parameters[parameter].is_fixed();
        self.products
            .iter()
            .filter(|(_, chance)| is_free(chance.rate))
            .for_each(|&(cell, _)| marks[cell] = 1.0);
        for curve in
            self.curves.iter().filter(|curve| curve.arguments().iter().copied().any(is_free))
        {
            marks[curve.cells()].fill(1.0);
        }
        self.ruled_out.iter().for_each(|cells| marks[cells.clone()].fill(0.0));
        marks
    }

    /// A count of 1 for each cell that depends on a parameter. On curves the counts are scaled, so
    /// that a coefficient gets as many as a rate, however many rows it is in.
    pub fn unit_counts(&self) -> Vec<f64> {
        let mut counts = self.estimated_cells();
        let rows =
            |curves: &Vec<usize>| curves.iter().map(|&at| self.curves[at].smoothed_rows()).sum();
        let rows: Vec<usize> = self.uses().curves.iter().map(rows).collect();
        for curve in &self.curves {
            let share: f64 = curve.arguments().iter().map(|&at| 1.0 / rows[at] as f64).sum();
            let share = if curve.smoothed_rows() == 0 { 0.0 } else { share.min(1.0) };
            counts[curve.cells()].iter_mut().for_each(|count| *count *= share);
        }
        counts
    }

    /// The pseudo-counts of weak priors: `per_share` for each share of a distribution, and
    /// `per_rate` at the `typical` value for each rate or coefficient.
    pub fn weak_counts(&self, typical: &[f64], [per_share, per_rate]: [f64; 2]) -> Vec<f64> {
        let mut counts = self.cells(typical);
        counts
            .iter_mut()
            .zip(self.unit_counts())
            .for_each(|(count, unit)| *count *= per_rate * unit);
        for Distribution { shares, rows } in self.free_distributions() {
            let each = per_share / rows.len() as f64;
            rows.iter().for_each(|&first| counts[first..][..shares.len()].fill(each));
        }
        counts
    }
}

fn normalise(shares: &mut [f64]) {
    let inverse = 1.0 / shares.iter().sum::<f64>();
    shares.iter_mut().for_each(|share| *share = (*share * inverse).min(1.0));
}

/// `Σ count ln cell`: the log-likelihood that the cells would have if the counts were observed.
pub fn complete_log_likelihood(counts: &[f64], cells: &[f64]) -> f64 {
    counts
        .iter()
        .zip(cells)
        .filter(|(count, _)| **count > 0.0)
        .map(|(count, cell)| count * cell.ln())
        .sum()
}
