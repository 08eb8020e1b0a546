//! Clauses as a graph: a variable for each item, which can be 1 only when the item is ready.

use crate::engine::{Entry, Factor, Graph, Probe};
use crate::structure::{Clauses, sets, union};

/// A table has at most this many inputs. More go through a chain of helper variables.
const MAX_INPUTS: usize = 3;

/// The graph of some clauses, and the item that each variable serves.
pub(super) struct Gates {
    pub graph: Graph,
    pub owners: Vec<usize>,
    /// For each helper variable, whether it is an AND, and its inputs.
    helpers: Vec<(bool, [usize; 2])>,
}

impl Gates {
    /// With `learning`, a ready item is mastered with cell `2 * item + 1`, and not with the cell
    /// before. Without, all states count alike.
    pub fn new(clauses: &Clauses, learning: bool) -> Self {
        let n = clauses.by_item().len();
        let probes = (0..n).map(|item| Probe { scope: vec![item], classes: vec![0, 1] }).collect();
        let graph = Graph {
            sizes: vec![2; n],
            probes,
            n_cells: if learning { 2 * n } else { 0 },
            has_switches: learning && clauses.is_order(),
            ..Graph::default()
        };
        let mut gates = Self { graph, owners: (0..n).collect(), helpers: Vec::new() };
        for (item, alternatives) in clauses.reduced().by_item().iter().enumerate() {
            match (&alternatives[..], learning) {
                ([needed], false) => {
                    needed.iter().for_each(|&one| gates.add(&[vec![one]], item, [Entry::One; 2]))
                }
                (_, false) => gates.add_item(alternatives, item, [Entry::One; 2]),
                (_, true) => gates.add_item(
                    alternatives,
                    item,
                    [0, 1].map(|at| Entry::Cell(2 * item as u32 + at)),
                ),
            }
        }
        gates.imply(clauses.necessary());
        gates
    }

    /// The factor of `output`: 0 until the inputs meet a clause, and then as in `ready`.
    fn add(&mut self, clauses: &[Vec<usize>], output: usize, ready: [Entry; 2]) {
        let mut scope = union(clauses);
        let holds = |row: usize, input: &usize| {
            row >> (scope.len() - 1 - scope.partition_point(|other| other < input)) & 1 == 1
        };
        let is_ready =
            |row| clauses.iter().any(|clause| clause.iter().all(|input| holds(row, input)));
        let entries = (0..1 << scope.len())
            .flat_map(|row| if is_ready(row) { ready } else { [Entry::One, Entry::Zero] })
            .collect();
        scope.push(output);
        self.graph.factors.push(Factor { scope, entries });
    }

    fn add_item(&mut self, clauses: &[Vec<usize>], item: usize, ready: [Entry; 2]) {
        match clauses {
            _ if union(clauses).len() <= MAX_INPUTS => self.add(clauses, item, ready),
            [needed] => {
                let all = self.chain(true, &needed[1..], item);
                self.add(&[vec![needed[0], all]], item, ready);
            }
            _ => {
                let each: Vec<_> =
                    clauses.iter().map(|clause| self.chain(true, clause, item)).collect();
                let any = self.chain(false, &each, item);
                self.add(&[vec![any]], item, ready);
            }
        }
    }

    /// A variable that is the AND, or else the OR, of some `inputs`.
    fn chain(&mut self, all: bool, inputs: &[usize], owner: usize) -> usize {
        inputs[1..].iter().fold(inputs[0], |so_far, &input| {
            let helper = self.owners.len();
            self.owners.push(owner);
            self.graph.sizes.push(2);
            self.helpers.push((all, [so_far, input]));
            let clauses =
                if all { vec![vec![so_far, input]] } else { vec![vec![so_far], vec![input]] };
            self.add(&clauses, helper, [Entry::Zero, Entry::One]);
            helper
        })
    }

    /// Extends what the items imply to the helper variables.
    fn imply(&mut self, mut implies: Vec<Vec<u64>>) {
        let (n_items, n) = (implies.len(), self.owners.len());
        for (item, implied) in implies.iter_mut().enumerate() {
            implied.resize(n.div_ceil(64), 0);
            sets::insert(implied, item);
        }
        for (helper, &(all, [a, b])) in (n_items..).zip(&self.helpers) {
            implies.push(
                implies[a]
                    .iter()
                    .zip(&implies[b])
                    .map(|(a, b)| if all { a | b } else { a & b })
                    .collect(),
            );
            sets::insert(&mut implies[helper], helper);
            for implied in &mut implies {
                let (a, b) = (sets::has(implied, a), sets::has(implied, b));
                if if all { a && b } else { a || b } {
                    sets::insert(implied, helper);
                }
            }
        }
        implies
            .iter_mut()
            .enumerate()
            .for_each(|(variable, implied)| sets::toggle(implied, variable));
        self.graph.implies = implies;
    }
}
