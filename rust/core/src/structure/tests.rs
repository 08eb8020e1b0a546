//! Every fast answer against its definition over all subsets.

use std::collections::BTreeSet;
use std::sync::Arc;

use rand::RngExt;

use super::*;
use crate::runtime::{Random, random};

pub(crate) fn names(n: usize) -> Names {
    Names::new((0..n).map(|item| format!("q{item}")).collect()).unwrap()
}

/// Random clauses: at most `alternatives` an item, naming only earlier items unless `cyclic`.
pub(crate) fn random_clauses(
    n: usize,
    alternatives: usize,
    cyclic: bool,
    random: &mut Random,
) -> Structure {
    let density = random.random_range(0.1..0.6);
    let mut clauses = vec![Vec::new(); n];
    for (item, all) in clauses.iter_mut().enumerate() {
        for _ in 0..random.random_range(1..=alternatives) {
            let others = 0..if cyclic { n } else { item };
            all.push(others.filter(|_| random.random_bool(density)).collect());
        }
    }
    Structure::from_clauses(names(n), clauses).unwrap()
}

pub(crate) fn random_states(n: usize, count: usize, random: &mut Random) -> Structure {
    let state = |_| (0..n).filter(|_| random.random_bool(0.5)).collect::<Vec<_>>();
    Structure::from_states(names(n), (0..count).map(state)).unwrap()
}

fn cases() -> impl Iterator<Item = (Structure, BTreeSet<u64>)> {
    (0..600).map(|seed| {
        let random = &mut random(seed, 0);
        let n = random.random_range(1..7);
        let structure = match seed % 5 {
            0 => random_states(n, random.random_range(0..40), random),
            kind => random_clauses(n, 1 + kind as usize % 2 * 2, kind > 2, random),
        };
        let states = (0..1 << n).filter(|&set| structure.contains(&[set])).collect();
        (structure, states)
    })
}

fn listed(structure: &Structure) -> BTreeSet<u64> {
    structure.states().unwrap().iter().map(|state| state[0]).collect()
}

#[test]
fn enumeration_matches_all_subsets() {
    for (structure, states) in cases() {
        assert_eq!(structure.count_up_to(1000), Some(states.len()));
        assert_eq!(listed(&structure), states);
        let copy: Structure =
            serde_json::from_str(&serde_json::to_string(&structure).unwrap()).unwrap();
        assert!(copy.states().unwrap().iter().eq(structure.states().unwrap().iter()));
    }
}

#[test]
fn chains_cross_word_boundaries() {
    for n in [63, 64, 65, 500] {
        let pairs: Vec<_> = (1..n).map(|item| (item - 1, item)).collect();
        let chain = Structure::from_prerequisites(names(n), &pairs, false).unwrap();
        let expected: Vec<_> = (0..=n).map(|size| sets::of(n, 0..size)).collect();
        assert!(chain.states().unwrap().iter().eq(expected.iter().map(Vec::as_slice)));
    }
}

#[test]
fn properties_match_their_definitions() {
    for (structure, states) in cases() {
        let n = structure.items().len();
        let pairs = || states.iter().flat_map(|&a| states.iter().map(move |&b| (a, b)));
        let closed = pairs().all(|(a, b)| states.contains(&(a | b)));
        let step = |a: u64, b: u64| {
            (0..n).any(|q| (a ^ b) >> q & 1 == 1 && states.contains(&(a ^ 1 << q)))
        };
        assert_eq!(structure.is_knowledge_space().unwrap(), closed);
        assert_eq!(structure.is_well_graded().unwrap(), pairs().all(|(a, b)| a == b || step(a, b)));
        for &state in &states {
            let fringe: Vec<_> = (0..n).filter(|q| states.contains(&(state ^ 1 << q))).collect();
            assert_eq!(structure.fringe(&[state]), fringe);
        }
        let always = |change: fn(u64, u64) -> u64| -> Vec<usize> {
            (0..n).filter(|q| states.iter().all(|&s| states.contains(&change(s, 1 << q)))).collect()
        };
        assert_eq!(
            structure.graded_items().unwrap(),
            (always(|s, q| s | q), always(|s, q| s & !q))
        );
        let (atoms, necessary) = (structure.atoms().unwrap(), structure.necessary().unwrap());
        for item in 0..n {
            let holders = || states.iter().copied().filter(|state| state >> item & 1 == 1);
            let smallest = holders().filter(|&a| !holders().any(|b| b != a && b & a == b));
            let found: BTreeSet<_> = atoms[item].iter().map(|atom| atom[0]).collect();
            assert_eq!(found, smallest.collect());
            assert_eq!(necessary[item][0] | 1 << item, holders().fold(!0, |a, b| a & b));
        }
        if closed {
            let base: Vec<_> =
                structure.base().unwrap().iter().map(|s| sets::members(s).collect()).collect();
            assert_eq!(listed(&Structure::from_base(names(n), &base).unwrap()), states);
        }
        let kept: Vec<_> = (0..n.div_ceil(2)).collect();
        let traces = states.iter().map(|state| state & ((1 << kept.len()) - 1)).collect();
        assert_eq!(listed(&structure.project(&kept).unwrap()), traces);
    }
}

#[test]
fn learning_paths_are_the_maximal_chains() {
    for (structure, states) in cases() {
        let n = structure.items().len();
        let mut ways = vec![0; 1 << n];
        ways[0] = 1;
        for &state in states.iter().skip(1) {
            ways[state as usize] =
                sets::members(&[state]).map(|q| ways[state as usize ^ 1 << q]).sum();
        }
        let paths: BTreeSet<_> = LearningPaths::new(Arc::new(structure)).collect();
        assert_eq!(paths.len(), ways[(1 << n) - 1]);
    }
}

#[test]
fn a_cycle_is_spelled_out() {
    let pairs = [(0, 1), (1, 2), (2, 0), (2, 3)];
    let error = Structure::from_prerequisites(names(4), &pairs, false).unwrap_err();
    assert!(error.to_string().contains(r#""q0" -> "q1" -> "q2" -> "q0""#), "{error}");
    assert_eq!(
        Structure::from_prerequisites(names(4), &pairs, true).unwrap().count_up_to(9),
        Some(3)
    );
}
