//! What can be asked of a whole structure. Clauses answer without a listing where they can.

use rayon::prelude::*;

use super::sets::{self, Family};
use super::{Clauses, Structure, check_positions};
use crate::runtime::checkpoint;
use crate::{Names, Result, error::fail, parallel};

/// The most candidate atoms of one item that clauses may multiply out to.
const MAX_ATOMS: usize = 20_000;
/// The most pairs of states that one question may compare.
const MAX_PAIRS: usize = 1 << 36;

/// How far two structures on the same items lie apart. Distances between states count items.
#[derive(Debug, Clone, PartialEq)]
pub struct Distance {
    /// The number of states in just one of the two.
    pub symmetric_difference: usize,
    /// The largest distance from a state of either to the nearest state of the other.
    pub hausdorff: usize,
    /// The mean distance from a state of the first to the nearest state of the second.
    pub mean_to_other: f64,
    /// The mean distance from a state of the second to the nearest state of the first.
    pub mean_from_other: f64,
}

fn check_pairs(one: &Family, other: &Family) -> Result<()> {
    if one.len() * other.len() > MAX_PAIRS {
        fail!(
            TooLarge,
            "comparing {} states with {} passes the limit of {MAX_PAIRS} pairs",
            one.len(),
            other.len()
        );
    }
    Ok(())
}

impl Structure {
    fn acyclic(&self) -> Option<&Clauses> {
        self.clauses().filter(|clauses| clauses.cycle().is_none())
    }

    /// For each item, the smallest states that hold it: the surmise function.
    pub fn atoms(&self) -> Result<Vec<Vec<Vec<u64>>>> {
        let n = self.items.len();
        if self.clauses().is_some_and(Clauses::is_order) {
            let mut necessary = self.necessary()?;
            (0..n).for_each(|item| sets::insert(&mut necessary[item], item));
            return Ok(necessary.into_iter().map(|atom| vec![atom]).collect());
        }
        if let Some(atoms) = self.acyclic().and_then(|clauses| clauses.atoms(MAX_ATOMS)) {
            return Ok(atoms);
        }
        let states = self.states()?;
        let at = |item| {
            checkpoint();
            let holders = states.iter().filter(|state| sets::has(state, item));
            sets::minimal(holders.collect()).into_iter().map(<[u64]>::to_vec).collect()
        };
        Ok(parallel::map(0..n, at))
    }

    fn distinct_atoms(&self) -> Result<(Family, usize)> {
        let atoms = self.atoms()?.concat();
        let mut distinct = Family::new(self.items.len());
        for atom in &atoms {
            distinct.add(atom);
        }
        Ok((distinct, atoms.len()))
    }

    /// The fewest states whose unions give all the others. Only a knowledge space has a base.
    pub fn base(&self) -> Result<Family> {
        if !self.is_knowledge_space()? {
            fail!(
                Model,
                "only a knowledge space has a base, and these states are not closed under union"
            );
        }
        Ok(self.distinct_atoms()?.0)
    }

    /// For each item, the other items that every state with it holds: the surmise relation.
    pub fn necessary(&self) -> Result<Vec<Vec<u64>>> {
        if let Some(clauses) = self.clauses() {
            return Ok(clauses.necessary());
        }
        let n = self.items.len();
        let mut necessary: Vec<_> =
            (0..n).map(|item| sets::of(n, (0..n).filter(|&other| other != item))).collect();
        for state in self.states()?.iter() {
            checkpoint();
            for item in sets::members(state) {
                necessary[item].iter_mut().zip(state).for_each(|(word, state)| *word &= state);
            }
        }
        Ok(necessary)
    }

    /// The `(prerequisite, item)` pairs of the surmise relation that no others imply.
    pub fn direct_prerequisites(&self) -> Result<Vec<(usize, usize)>> {
        if let Some(clauses) = self.clauses().filter(|clauses| clauses.is_acyclic_order()) {
            let reduced = clauses.reduced();
            let own = reduced.by_item().iter().map(|only| &only[0]).enumerate();
            return Ok(own.flat_map(|(item, own)| own.iter().map(move |&at| (at, item))).collect());
        }
        let (n, necessary) = (self.items.len(), self.necessary()?);
        let without_equals = |item: usize| {
            checkpoint();
            let is_lower = |&other: &usize| !sets::has(&necessary[other], item);
            sets::of(n, sets::members(&necessary[item]).filter(is_lower))
        };
        let lower: Vec<_> = (0..n).map(without_equals).collect();
        // Highest first, so that only the direct prerequisites have anything to add.
        let mut order: Vec<_> = (0..n).collect();
        order.sort_by_cached_key(|&item| std::cmp::Reverse(sets::size(&lower[item])));
        let mut pairs = Vec::new();
        for (item, below) in necessary.iter().enumerate() {
            checkpoint();
            let mut implied = sets::empty(n);
            for &other in &order {
                if sets::has(&lower[item], other) && !sets::has(&implied, other) {
                    sets::unite(&mut implied, &lower[other]);
                }
            }
            let direct = sets::members(below).filter(|&other| !sets::has(&implied, other));
            pairs.extend(direct.map(|prerequisite| (prerequisite, item)));
        }
        Ok(pairs)
    }

    /// Whether the union of any two states is a state.
    pub fn is_knowledge_space(&self) -> Result<bool> {
        if self.clauses().is_some() {
            return Ok(true);
        }
        // Every state is a union of atoms, so unions with atoms are all that need testing.
        let (states, (atoms, _)) = (self.states()?, self.distinct_atoms()?);
        let closed = |union: &mut Vec<u64>, at| {
            checkpoint();
            atoms.iter().all(|atom| {
                union.copy_from_slice(states.get(at));
                sets::unite(union, atom);
                states.position(union).is_some()
            })
        };
        let scratch = || sets::empty(self.items.len());
        Ok((0..states.len()).into_par_iter().map_init(scratch, closed).all(|closed| closed))
    }

    /// Whether any state leads to any other in as many single steps as they differ by items.
    pub fn is_well_graded(&self) -> Result<bool> {
        if self.acyclic().is_some() {
            return Ok(true);
        }
        if self.is_knowledge_space()? {
            // Falmagne and Doignon (2011), theorem 5.4.1: no state is an atom at two items.
            let (distinct, total) = self.distinct_atoms()?;
            return Ok(distinct.len() == total);
        }
        let states = self.states()?;
        check_pairs(states, states)?;
        Ok((0..states.len()).into_par_iter().all(|at| {
            checkpoint();
            let state = states.get(at);
            let fringe = sets::of(self.items.len(), self.fringe(state));
            let approaches = |other: &[u64]| {
                (0..state.len()).any(|word| (state[word] ^ other[word]) & fringe[word] != 0)
            };
            states.iter().all(|other| other == state || approaches(other))
        }))
    }

    /// Whether it is a well-graded knowledge space.
    pub fn is_learning_space(&self) -> Result<bool> {
        Ok(self.is_knowledge_space()? && self.is_well_graded()?)
    }

    /// The items that can be added to every state, and those that can be removed from every one.
    pub fn graded_items(&self) -> Result<(Vec<usize>, Vec<usize>)> {
        let n = self.items.len();
        if let Some(clauses) = self.acyclic() {
            let clauses = clauses.reduced();
            let needed = sets::of(n, clauses.by_item().iter().flatten().flatten().copied());
            let forward = (0..n).filter(|&item| clauses.by_item()[item][0].is_empty());
            // Among alternatives an item may be named and yet never be missed, so ask the states.
            if clauses.is_order() || self.states().is_err() {
                return Ok((
                    forward.collect(),
                    (0..n).filter(|&q| !sets::has(&needed, q)).collect(),
                ));
            }
        }
        let states = self.states()?;
        let graded = |holds: bool| {
            let always = |&item: &usize| {
                checkpoint();
                let mut other = sets::empty(n);
                states.iter().filter(|state| sets::has(state, item) == holds).all(|state| {
                    other.copy_from_slice(state);
                    sets::toggle(&mut other, item);
                    states.position(&other).is_some()
                })
            };
            (0..n).filter(always).collect()
        };
        Ok((graded(false), graded(true)))
    }

    /// The structure that the states leave on the `kept` items.
    pub fn project(&self, kept: &[usize]) -> Result<Self> {
        check_positions(self.items.len(), kept)?;
        let items = Names::new(kept.iter().map(|&item| self.items[item].clone()).collect())?;
        let trace = |set: &[u64]| (0..kept.len()).filter(|&at| sets::has(set, kept[at])).collect();
        if self.clauses().is_none() {
            return Self::from_states(items, self.states()?.iter().map(trace));
        }
        let atoms = self.atoms()?;
        let traces = |&item: &usize| atoms[item].iter().map(|atom| trace(atom)).collect();
        Self::from_clauses(items, kept.iter().map(traces).collect())
    }

    /// How far `other`, whose items are matched by name, lies from this structure.
    pub fn distance(&self, other: &Self) -> Result<Distance> {
        other.items.iter().try_for_each(|name| self.items.position(name).map(drop))?;
        let positions = self.items.iter().map(|name| other.items.position(name));
        let other = other.project(&positions.collect::<Result<Vec<_>>>()?)?;
        let (ours, theirs) = (self.states()?, other.states()?);
        check_pairs(ours, theirs)?;
        let nearest = |from: &Family, to: &Family| -> Vec<usize> {
            let gap = |state: &[u64]| match to.position(state) {
                Some(_) => 0,
                None => to.iter().map(|near| sets::distance(state, near)).min().unwrap_or(0),
            };
            let places = (0..from.len()).into_par_iter().inspect(|_| checkpoint());
            places.map(|at| gap(from.get(at))).collect()
        };
        let (there, back) = (nearest(ours, theirs), nearest(theirs, ours));
        let mean = |gaps: &[usize]| gaps.iter().sum::<usize>() as f64 / gaps.len() as f64;
        Ok(Distance {
            symmetric_difference: there.iter().chain(&back).filter(|&&gap| gap > 0).count(),
            hausdorff: there.iter().chain(&back).copied().max().unwrap_or(0),
            mean_to_other: mean(&there),
            mean_from_other: mean(&back),
        })
    }
}
