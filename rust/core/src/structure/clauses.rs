//! A knowledge space given by clauses: a state holds an item only with one of its clauses.
//!
//! This is the surmise function of Doignon and Falmagne (1999, ch. 3), except that a clause may
//! name direct prerequisites only. Prerequisite pairs are the case of one clause an item.

use super::sets::{self, Family};
use crate::runtime::checkpoint;

/// For each item, its alternative sets of prerequisites. An item without any has one empty clause.
#[derive(Debug, Clone)]
pub struct Clauses {
    clauses: Vec<Vec<Vec<usize>>>,
    dependents: Vec<Vec<usize>>,
    /// Prerequisites before their dependents, as far as cycles allow.
    order: Vec<usize>,
    cycle: Option<Vec<usize>>,
}

impl Clauses {
    pub(super) fn new(mut clauses: Vec<Vec<Vec<usize>>>) -> Self {
        let n = clauses.len();
        for (item, alternatives) in clauses.iter_mut().enumerate() {
            let without_item = |clause: &Vec<usize>| {
                sets::of(n, clause.iter().copied().filter(|&other| other != item))
            };
            let minimal = sets::minimal(alternatives.iter().map(without_item).collect());
            *alternatives = minimal.iter().map(|set| sets::members(set).collect()).collect();
            if alternatives.is_empty() {
                alternatives.push(Vec::new());
            }
        }
        let mut dependents = vec![Vec::new(); n];
        let prerequisites: Vec<_> = clauses.iter().map(|clauses| union(clauses)).collect();
        for (item, prerequisites) in prerequisites.iter().enumerate() {
            prerequisites.iter().for_each(|&prerequisite| dependents[prerequisite].push(item));
        }
        let (order, cycle) = topological_order(&prerequisites);
        Self { clauses, dependents, order, cycle }
    }

    /// The alternatives of each item.
    pub fn by_item(&self) -> &[Vec<Vec<usize>>] {
        &self.clauses
    }

    /// Items of which each is named in a clause of the next, and the last in one of the first.
    pub fn cycle(&self) -> Option<&[usize]> {
        self.cycle.as_deref()
    }

    /// Whether no item has a choice of prerequisites.
    pub fn is_order(&self) -> bool {
        self.clauses.iter().all(|alternatives| alternatives.len() == 1)
    }

    pub(super) fn is_acyclic_order(&self) -> bool {
        self.cycle.is_none() && self.is_order()
    }

    /// Whether `state` holds one of `item`'s clauses.
    #[inline]
    pub fn is_ready(&self, item: usize, state: &[u64]) -> bool {
        self.clauses[item].iter().any(|clause| clause.iter().all(|&other| sets::has(state, other)))
    }

    /// Whether the state that `without` was before it lost `item` could spare it.
    pub(super) fn can_spare(&self, item: usize, without: &[u64]) -> bool {
        let holds = |&other: &usize| !sets::has(without, other) || self.is_ready(other, without);
        self.dependents[item].iter().all(holds)
    }

    /// Removes `item` and whatever loses its last clause, and appends them to `removed`.
    fn remove(&self, state: &mut [u64], item: usize, removed: &mut Vec<usize>) {
        let mut next = removed.len();
        sets::toggle(state, item);
        removed.push(item);
        while let Some(&gone) = removed.get(next) {
            next += 1;
            for &dependent in &self.dependents[gone] {
                if sets::has(state, dependent) && !self.is_ready(dependent, state) {
                    sets::toggle(state, dependent);
                    removed.push(dependent);
                }
            }
        }
    }

    /// For each item, the other items that every state with it holds.
    pub fn necessary(&self) -> Vec<Vec<u64>> {
        let n = self.clauses.len();
        let mut necessary = vec![sets::empty(n); n];
        if self.is_acyclic_order() {
            for &item in &self.order {
                let mut below = std::mem::take(&mut necessary[item]);
                for &other in &self.clauses[item][0] {
                    sets::insert(&mut below, other);
                    sets::unite(&mut below, &necessary[other]);
                }
                necessary[item] = below;
                checkpoint();
            }
            return necessary;
        }
        let (full, mut removed) = (sets::of(n, 0..n), Vec::new());
        for item in 0..n {
            checkpoint();
            removed.clear();
            self.remove(&mut full.clone(), item, &mut removed);
            removed[1..].iter().for_each(|&other| sets::insert(&mut necessary[other], item));
        }
        necessary
    }

    /// The same space without the prerequisites that others in their clause imply.
    pub fn reduced(&self) -> Self {
        if self.cycle.is_some() {
            return self.clone();
        }
        let necessary = self.necessary();
        let direct = |clause: &Vec<usize>| {
            checkpoint();
            let mut implied = sets::empty(self.clauses.len());
            clause.iter().for_each(|&other| sets::unite(&mut implied, &necessary[other]));
            clause.iter().copied().filter(|&other| !sets::has(&implied, other)).collect()
        };
        Self::new(self.clauses.iter().map(|all| all.iter().map(direct).collect()).collect())
    }

    /// Each item's smallest states, or `None` if an item has more than `limit` candidates.
    /// The clauses must be acyclic.
    pub(super) fn atoms(&self, limit: usize) -> Option<Vec<Vec<Vec<u64>>>> {
        let n = self.clauses.len();
        let mut atoms = vec![Vec::<Vec<u64>>::new(); n];
        for &item in &self.order {
            let mut all = Vec::new();
            for clause in &self.clauses[item] {
                let mut partial = vec![sets::of(n, [item])];
                for &other in clause {
                    if partial.len() * atoms[other].len() > limit {
                        return None;
                    }
                    let mut grown = Vec::new();
                    for (set, atom) in
                        partial.iter().flat_map(|s| atoms[other].iter().map(move |a| (s, a)))
                    {
                        grown.push(set.iter().zip(atom).map(|(set, atom)| set | atom).collect());
                    }
                    partial = sets::minimal(grown);
                }
                all.append(&mut partial);
            }
            atoms[item] = sets::minimal(all);
        }
        Some(atoms)
    }

    /// Calls `visit` with every state until it returns `false`, and tells whether it never did.
    ///
    /// A node of the search is a state and a set of items that must stay in it. Each child drops
    /// one more item, with all that then loses its support, and its later siblings keep that
    /// item. So every state comes once, and in a prerequisite order no branch is a dead end.
    pub(super) fn for_each_state(&self, mut visit: impl FnMut(&[u64]) -> bool) -> bool {
        let n = self.clauses.len();
        let mut rank = vec![0; n];
        self.order.iter().enumerate().for_each(|(at, &item)| rank[item] = at);
        let mut state = sets::of(n, 0..n);
        let mut removed = Vec::new();
        // For each ancestor: the rank of the item it dropped, and where its removals begin.
        let mut path: Vec<(usize, usize)> = Vec::new();
        let mut next = 0;
        let mut going = visit(&state);
        while going {
            checkpoint();
            let start = match (next..n).find(|&at| sets::has(&state, self.order[at])) {
                Some(at) => {
                    let start = removed.len();
                    self.remove(&mut state, self.order[at], &mut removed);
                    next = at + 1;
                    if removed[start..].iter().all(|&item| rank[item] >= at) {
                        path.push((at, start));
                        going = visit(&state);
                        continue;
                    }
                    start
                }
                None => {
                    let Some((at, start)) = path.pop() else { break };
                    next = at + 1;
                    start
                }
            };
            removed.drain(start..).for_each(|item| sets::toggle(&mut state, item));
        }
        going
    }

    /// The number of states, if it is at most `limit`.
    pub(super) fn count_up_to(&self, limit: usize) -> Option<usize> {
        let mut count = 0;
        let finished = self.for_each_state(|_| {
            count += 1;
            count <= limit
        });
        finished.then_some(count)
    }

    /// All `count` states, from the empty one to the full one.
    pub(super) fn list(&self, count: usize) -> Family {
        let n = self.clauses.len();
        let width = n.div_ceil(64);
        let mut words = Vec::with_capacity(count * width);
        let mut starts = vec![0; n + 2];
        self.for_each_state(|state| {
            words.extend_from_slice(state);
            starts[sets::size(state) + 1] += 1;
            true
        });
        (1..starts.len()).for_each(|size| starts[size] += starts[size - 1]);
        let mut sorted = vec![0; words.len()];
        for state in words.chunks_exact(width).rev() {
            let at = &mut starts[sets::size(state)];
            sorted[*at * width..][..width].copy_from_slice(state);
            *at += 1;
        }
        Family::from_distinct(n, sorted)
    }
}

/// Every item that one of the clauses names, in rising order.
pub(crate) fn union(clauses: &[Vec<usize>]) -> Vec<usize> {
    let mut all = clauses.concat();
    all.sort_unstable();
    all.dedup();
    all
}

/// The nodes with parents first, as far as that can be, and the first cycle met.
pub(crate) fn topological_order(parents: &[Vec<usize>]) -> (Vec<usize>, Option<Vec<usize>>) {
    let (mut seen, mut open) = (vec![false; parents.len()], vec![false; parents.len()]);
    let (mut order, mut cycle) = (Vec::new(), None);
    for root in 0..parents.len() {
        let mut path = if seen[root] { Vec::new() } else { vec![(root, 0)] };
        while let Some((node, next)) = path.pop() {
            (seen[node], open[node]) = (true, true);
            let Some(&parent) = parents[node].get(next) else {
                open[node] = false;
                order.push(node);
                continue;
            };
            path.push((node, next + 1));
            if !seen[parent] {
                path.push((parent, 0));
            } else if open[parent] && cycle.is_none() {
                let below = path.iter().rev().map(|step| step.0).take_while(|&at| at != parent);
                cycle = Some(std::iter::once(parent).chain(below).collect());
            }
        }
    }
    (order, cycle)
}
