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
    /// Whether probe `j` is variable `j`, which is 1 with cell `2 * j + 1` and else 0 with the cell
    /// before, just when all that it `implies` are 1. The two cells must sum to 1.
    pub has_switches: bool,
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

    fn row(&self, scope: &[usize], values: &[usize]) -> usize {
        scope.iter().fold(0, |row, &at| row * self.sizes[at] + values[at])
    }

    /// Calls `visit` with the values of each possible state until it returns `false`, and tells
    /// whether it never did. Quick when a factor's zeros follow from earlier variables, as they
    /// do in a network with parents first.
    fn for_each_state(&self, mut visit: impl FnMut(&[usize]) -> bool) -> bool {
        let mut completed = vec![Vec::new(); self.sizes.len()];
        for factor in self.factors.iter().filter(|factor| factor.entries.contains(&Entry::Zero)) {
            completed[factor.scope.iter().copied().max().unwrap_or(0)].push(factor);
        }
        let mut values = vec![0];
        while let Some(&value) = values.last() {
            let last = values.len() - 1;
            let allows =
                |factor: &&Factor| factor.entries[self.row(&factor.scope, &values)] != Entry::Zero;
            if value == self.sizes[last] {
                values.pop();
            } else if completed[last].iter().all(allows) {
                if values.len() < self.sizes.len() {
                    values.push(0);
                    continue;
                }
                if !visit(&values) {
                    return false;
                }
            }
            if let Some(value) = values.last_mut() {
                *value += 1;
            }
        }
        true
    }

    /// The number of possible states, if it is at most `limit`.
    pub fn count_up_to(&self, limit: usize) -> Option<usize> {
        let mut count = 0;
        let finished = self.for_each_state(|_| {
            count += 1;
            count <= limit
        });
        finished.then_some(count)
    }

    /// The possible states as a list. Count them first.
    pub fn list(&self) -> Listed {
        let (mut classes, mut cells) =
            (vec![Vec::new(); self.probes.len()], Vec::<Vec<u32>>::new());
        self.for_each_state(|values| {
            let cell = |factor: &Factor| match factor.entries[self.row(&factor.scope, values)] {
                Entry::Cell(cell) => Some(cell),
                _ => None,
            };
            cells.push(self.factors.iter().filter_map(cell).collect());
            for (column, probe) in classes.iter_mut().zip(&self.probes) {
                column.push(probe.classes[self.row(&probe.scope, values)]);
            }
            true
        });
        Listed::new(self.layout(), classes, self.n_cells, cells)
    }
}
