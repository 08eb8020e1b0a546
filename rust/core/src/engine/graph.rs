//! Hidden states as the joint values of discrete variables.

use super::{Listed, Probes};
use crate::structure::sets;

/// An entry of a factor's table.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Entry {
    /// These values cannot occur together.
    Zero,
    /// The constant 1.
    One,
    /// A cell of the prior.
    Cell(u32),
}

/// A table over some variables, in which the last varies fastest.
#[derive(Debug, Clone)]
pub struct Factor {
    /// The variables.
    pub scope: Vec<usize>,
    /// An entry for each of their joint values.
    pub entries: Vec<Entry>,
}

/// A class for each joint value of some variables, of which the last varies fastest.
#[derive(Debug, Clone)]
pub struct Probe {
    /// The variables.
    pub scope: Vec<usize>,
    /// The class of each of their joint values.
    pub classes: Vec<u16>,
}

/// A prior in proportion to a product of factors, and the probes that look at it.
#[derive(Debug, Clone, Default)]
pub struct Graph {
    /// Each variable's number of values.
    pub sizes: Vec<usize>,
    /// The factors. Every variable is in at least one factor or probe.
    pub factors: Vec<Factor>,
    /// The probes.
    pub probes: Vec<Probe>,
    /// The number of cells that the factors refer to.
    pub n_cells: usize,
    /// Empty, or for each variable the set of others that the factors force to be 1 when it is.
    /// Only two-valued variables take part. This changes no result, but it lets an engine drop
    /// impossible rows early.
    pub implies: Vec<Vec<u64>>,
}

impl Graph {
    pub(super) fn layout(&self) -> Probes {
        Probes::new(
            self.probes
                .iter()
                .map(|probe| probe.classes.iter().max().map_or(1, |&c| usize::from(c) + 1)),
        )
    }

    pub(super) fn scopes(&self) -> impl Iterator<Item = &[usize]> {
        let of_factors = self.factors.iter().map(|factor| &factor.scope[..]);
        of_factors.chain(self.probes.iter().map(|probe| &probe.scope[..]))
    }

    pub(super) fn implies(&self, variable: usize, other: usize) -> bool {
        self.implies.get(variable).is_some_and(|implied| sets::has(implied, other))
    }

    /// The possible states as a list, unless there are more than `limit`. Quick when a factor's
    /// zeros follow from earlier variables, as they do in a network with parents first.
    pub fn list(&self, limit: usize) -> Option<Listed> {
        let n = self.sizes.len();
        let row = |scope: &[usize], values: &[usize]| {
            scope.iter().fold(0, |row, &at| row * self.sizes[at] + values[at])
        };
        let mut completed = vec![Vec::new(); n];
        for factor in &self.factors {
            completed[factor.scope.iter().copied().max()?].push(factor);
        }
        let (mut classes, mut cells) =
            (vec![Vec::new(); self.probes.len()], Vec::<Vec<u32>>::new());
        let mut values = vec![0];
        while let Some(&value) = values.last() {
            let last = values.len() - 1;
            let entry = |factor: &Factor| factor.entries[row(&factor.scope, &values)];
            if value == self.sizes[last] {
                values.pop();
            } else if completed[last].iter().all(|factor| entry(factor) != Entry::Zero) {
                if values.len() < n {
                    values.push(0);
                    continue;
                }
                if cells.len() == limit {
                    return None;
                }
                let cell =
                    |factor| if let Entry::Cell(cell) = entry(factor) { Some(cell) } else { None };
                cells.push(self.factors.iter().filter_map(cell).collect());
                for (column, probe) in classes.iter_mut().zip(&self.probes) {
                    column.push(probe.classes[row(&probe.scope, &values)]);
                }
            }
            if let Some(value) = values.last_mut() {
                *value += 1;
            }
        }
        Some(Listed::new(self.layout(), classes, self.n_cells, cells))
    }
}
