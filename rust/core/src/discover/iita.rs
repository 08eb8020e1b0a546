//! Inductive item tree analysis (Schrepp, 1999; Sargin and Ünlü, 2009).
//!
//! A counterexample to "i is a prerequisite of j" is a person who fails i and solves j. Tolerating
//! more and more of them gives a chain of quasi orders, and the one that best predicts all the
//! counts wins. Each pair is judged on the people who answered both of its items.

use std::sync::Arc;

use serde::Deserialize;

use super::sum_blocks;
use crate::answers::Responses;
use crate::runtime::Control;
use crate::structure::sets;
use crate::{Result, add_scaled, error::fail, parallel};

/// The most items. The work grows with their fourth power.
const MAX_ITEMS: usize = 300;

/// How the expected counterexamples are found.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Variant {
    /// Schrepp's.
    Original,
    /// With proper estimates for the pairs outside the order.
    Corrected,
    /// The same, with the error rate that fits best.
    Minimized,
}

/// The chain of quasi orders, and how well each fits.
#[derive(Debug, Clone)]
pub struct ItemTree {
    /// For each prerequisite and item, the people who fail the first and solve the second.
    pub counterexamples: Vec<f64>,
    /// For each such pair, the first candidate that holds it.
    pub entries: Vec<usize>,
    /// Each candidate's mean squared error in the counterexamples, and its error rate.
    pub fits: Vec<(f64, f64)>,
}

/// The people who answered both items of a pair.
#[derive(Clone, Copy)]
struct Table {
    against: f64,
    solved_prerequisite: f64,
    solved_item: f64,
    independent: f64,
}

fn tables(parts: &[Arc<Responses>], control: &Control) -> Result<Vec<Table>> {
    let (names, n) = (parts[0].items(), parts[0].items().len());
    // A row and a column for each item's wrong answers, and the next for its right ones.
    let mut counts = vec![0.0; 4 * n * n];
    for data in parts {
        if let Some(item) = (0..n).find(|&item| data.tallies(item).len() != 3) {
            fail!(
                Data,
                "item tree analysis needs one right or wrong answer at most from each person, \
                 but {:?} has repeats or other categories",
                names[item]
            );
        }
        let sums = sum_blocks(data.n_patterns(), counts.len(), |block, sums| {
            let (mut given, mut places) = (vec![0.0; 2 * n], Vec::new());
            for pattern in block {
                places.clear();
                data.for_each_answer(pattern, |answer| {
                    places.push((2 * answer.item + answer.symbol - 1) as usize)
                });
                for &at in &places {
                    add_scaled(
                        &mut sums[at * 2 * n..][..at],
                        data.weights()[pattern],
                        &given[..at],
                    );
                    given[at] = 1.0;
                }
                given.fill(0.0);
            }
            control.step()
        })?;
        add_scaled(&mut counts, 1.0, &sums);
    }
    let count = |one: usize, other: usize| counts[one.max(other) * 2 * n + one.min(other)];
    let table = |(i, j): (usize, usize)| {
        let [neither, against, only, both] =
            [0, 1, 2, 3].map(|cell| count(2 * i + cell / 2, 2 * j + cell % 2));
        let (people, solved_item) = (neither + against + only + both, against + both);
        if i != j && solved_item <= 0.0 {
            fail!(
                Data,
                "nobody who answered {:?} also solved {:?}, so item tree analysis cannot judge \
                 that pair. Leave one of them out, or use search_prerequisites",
                names[i],
                names[j]
            );
        }
        let independent = (neither + against) * solved_item / people;
        Ok(Table { against, solved_prerequisite: only + both, solved_item, independent })
    };
    (0..n * n).map(|at| table((at / n, at % n))).collect()
}

/// Each pair's first candidate, and the number of candidates.
fn candidates(tables: &[Table], n: usize, control: &Control) -> Result<(Vec<usize>, usize)> {
    let mut pairs: Vec<_> = (0..n * n).filter(|at| at / n != at % n).collect();
    pairs.sort_by(|&a, &b| tables[a].against.total_cmp(&tables[b].against));
    let mut after: Vec<_> = (0..n).map(|item| sets::of(n, [item])).collect();
    let mut before = after.clone();
    let toggle = |after: &mut [Vec<u64>], before: &mut [Vec<u64>], at: usize| {
        sets::toggle(&mut after[at / n], at % n);
        sets::toggle(&mut before[at % n], at / n);
    };
    let (mut entries, mut count, mut waiting) = (vec![usize::MAX; n * n], 0, Vec::new());
    for alike in pairs.chunk_by(|&a, &b| tables[a].against == tables[b].against) {
        control.check()?;
        waiting.extend(alike);
        waiting.sort();
        let mut kept = waiting.clone();
        kept.iter().for_each(|&at| toggle(&mut after, &mut before, at));
        // New pairs that break transitivity leave, until none does.
        let mut size = usize::MAX;
        while kept.len() < size {
            size = kept.len();
            kept.retain(|&at| {
                let (i, j) = (at / n, at % n);
                let stays = sets::is_subset(&after[j], &after[i])
                    && sets::is_subset(&before[i], &before[j]);
                if !stays {
                    toggle(&mut after, &mut before, at);
                }
                stays
            });
        }
        kept.iter().for_each(|&at| entries[at] = count);
        count += usize::from(!kept.is_empty());
        waiting.retain(|&at| entries[at] == usize::MAX);
    }
    Ok((entries, count))
}

/// Analyses answers that come in one or more `parts` with the same items.
pub fn item_tree(
    parts: &[Arc<Responses>],
    variant: Variant,
    control: &Control,
) -> Result<ItemTree> {
    let n = parts.first().map_or(0, |data| data.items().len());
    if n < 2 || parts.iter().any(|data| data.items() != parts[0].items()) {
        fail!(Data, "item tree analysis needs answers to two or more items");
    }
    if n > MAX_ITEMS {
        fail!(
            TooLarge,
            "item tree analysis takes up to {MAX_ITEMS} items, got {n}; use search_prerequisites"
        );
    }
    let tables = tables(parts, control)?;
    let (entries, count) = candidates(&tables, n, control)?;
    let pairs: Vec<_> = (0..n * n)
        .filter(|at| at / n != at % n)
        .map(|at| (tables[at], entries[at], entries[at % n * n + at / n]))
        .collect();
    let fit = |candidate: usize| {
        control.check()?;
        // A pair's count exceeds its expectation by `excess - slope * error rate`.
        let (mut squares, mut cross, mut slopes, mut rates, mut held) = (0.0, 0.0, 0.0, 0.0, 0.0);
        for &(table, entry, reverse) in &pairs {
            let Table { against, solved_prerequisite, solved_item, independent } = table;
            let (base, slope) = if entry <= candidate {
                rates += against / solved_item;
                held += 1.0;
                (0.0, solved_item)
            } else if variant == Variant::Original {
                (independent, -independent)
            } else if reverse <= candidate {
                (solved_item - solved_prerequisite, solved_prerequisite)
            } else {
                (independent, 0.0)
            };
            let excess = against - base;
            squares += excess * excess;
            cross += excess * slope;
            slopes += slope * slope;
        }
        let rate = if variant == Variant::Minimized { cross / slopes } else { rates / held };
        let error: f64 = squares - 2.0 * rate * cross + rate * rate * slopes;
        Ok((error.max(0.0) / pairs.len() as f64, rate))
    };
    let fits = parallel::try_map(0..count, fit)?;
    let counterexamples = tables.iter().map(|table| table.against).collect();
    Ok(ItemTree { counterexamples, entries, fits })
}
