//! Whether the instances of an item are equivalent, given the learners' states.
//!
//! Each answer has two slopes: the derivatives of the log-likelihood as its instance is made easier
//! and as it is made to discriminate more. Their mean is the same for all instances of an item if
//! the model holds, whoever was shown which. An instance is compared with the rest of its item, under
//! a covariance that is pooled over the item and allows for several answers by one person.

use rayon::prelude::*;

use super::{CHUNK, Evidence, Part, inverse_form, residuals::FEWEST, score};
use crate::answers::Log;
use crate::diagnose::chi_squared_tail;
use crate::model::Model;
use crate::runtime::Control;
use crate::{Result, add_scaled, dot, error::fail, parallel};

/// An instance is left out of the comparisons of its siblings if its p-value, times their number,
/// is below this. It would otherwise make them all look odd.
const SET_ASIDE: f64 = 0.01;
/// A statistic above this is capped by the likelihood ratio. A few rare errors in one instance
/// inflate the quadratic form, just as they do Pearson's χ² in a table with small counts.
const TAIL: f64 = 5.0;

/// One group's log.
#[derive(Clone, Copy)]
pub struct Shown<'a> {
    /// The answers, with items in the model's order.
    pub log: Log<'a>,
    /// Each row's instance, numbered over all items.
    pub instance: &'a [u32],
    /// Each person's weight.
    pub weights: &'a [f64],
}

/// What is known of one instance.
#[derive(Debug, Clone, Copy, Default)]
pub struct Instance {
    /// Its answers, by weight.
    pub n: f64,
    /// The sum of their scores.
    pub observed: f64,
    /// What the states of those who gave them would lead one to expect of that sum.
    pub expected: f64,
    /// The chi-squared statistic and its p-value, if it and its siblings have enough answers.
    pub test: Option<(f64, f64)>,
}

/// One answer, with the `evidence` that a comparison of instances needs.
#[derive(Clone, Copy)]
pub(super) struct Row<E = Slopes> {
    pub item: u32,
    pub instance: u32,
    pub weight: f64,
    pub score: f64,
    pub expected: f64,
    pub evidence: E,
}

/// An answer's two slopes, and the group and person that gave it.
#[derive(Clone, Copy)]
pub(super) struct Slopes {
    person: (usize, u32),
    slopes: [f64; 2],
}

/// Gives the instance, statistic and p-value of each test among one item's rows.
type Compare<E> = fn(&[Row<E>]) -> Vec<(u32, f64, f64)>;

/// One group's answers in chunks. Those of a person are together, in the order of their instances.
fn rows(model: &Model, part: &Part, shown: Shown, control: &Control) -> Result<Vec<Vec<Row>>> {
    let (evidence, log, people) = (Evidence::new(model, part), shown.log, part.1.people());
    let mut answered: Vec<_> = (0..log.person.len())
        .filter(|&row| log.category[row] >= 0 && shown.weights[log.person[row] as usize] > 0.0)
        .map(|row| (log.person[row], shown.instance[row], row))
        .collect();
    answered.par_sort_unstable();
    let by_person: Vec<_> = answered.chunk_by(|a, b| a.0 == b.0).collect();
    let chunk = |chunk: &[&[(u32, u32, usize)]]| {
        control.step()?;
        let pattern = |own: &&[(u32, u32, usize)]| people[own[0].0 as usize];
        let mut rows = Vec::with_capacity(chunk.iter().map(|own| own.len()).sum());
        evidence.posteriors(
            &chunk.iter().map(pattern).collect::<Vec<_>>(),
            |at, _, posterior| {
                rows.extend(chunk[at].iter().map(|&(person, instance, row)| {
                    let item = log.item[row];
                    let right = model.design().items[item as usize].right;
                    let score = score(right, log.category[row] as usize);
                    let slopes = evidence.slopes(item, (1.0, score), posterior);
                    Row {
                        item,
                        instance,
                        weight: shown.weights[person as usize],
                        score,
                        expected: score - slopes[0],
                        evidence: Slopes { person: (part.0, person), slopes },
                    }
                }));
            },
        )?;
        Ok(rows)
    };
    parallel::try_map(by_person.chunks(CHUNK), chunk)
}

pub(super) fn outer([a, b]: [f64; 2]) -> [f64; 3] {
    [a * a, a * b, b * b]
}

/// The likelihood-ratio statistic of a logistic regression that tells the answers to `instance`,
/// which are a `share` of all, from the other `rows` by their slopes.
fn deviance(rows: &[Row], instance: u32, share: f64) -> f64 {
    // The log-likelihood, its gradient, and the information, each with the intercept first.
    let evaluate = |at: [f64; 3]| {
        let mut sums = [0.0; 10];
        for row in rows {
            let ([a, b], y) = (row.evidence.slopes, f64::from(row.instance == instance));
            let logit = at[0] + at[1] * a + at[2] * b;
            let (odds, over) = ((-logit.abs()).exp(), logit.max(0.0));
            let p = if logit > 0.0 { 1.0 } else { odds } / (1.0 + odds);
            let (log, r, v) = (y * logit - over - odds.ln_1p(), y - p, p * (1.0 - p));
            let terms = [log, r, r * a, r * b, v, v * a, v * b, v * a * a, v * a * b, v * b * b];
            add_scaled(&mut sums, row.weight, &terms);
        }
        sums
    };
    let mut at = [(share / (1.0 - share)).ln(), 0.0, 0.0];
    let mut sums = evaluate(at);
    let (null, mut length) = (sums[0], 1.0);
    for _ in 0..100 {
        let [best, r, ra, rb, v, va, vb, vaa, vab, vbb] = sums;
        let information = [vaa - va * va / v, vab - va * vb / v, vbb - vb * vb / v];
        let gradient = [ra - r * va / v, rb - r * vb / v];
        let [a, b] = [[1.0, 0.0], [0.0, 1.0]].map(|e| inverse_form(information, gradient, e).0);
        let (step, mut there) = ([(r - va * a - vb * b) / v, a, b], at);
        if dot(&step, &sums[1..4]) < 1e-7 {
            break;
        }
        add_scaled(&mut there, length, &step);
        match evaluate(there) {
            found if found[0] > best => (at, sums, length) = (there, found, 1.0),
            _ => length /= 4.0,
        }
    }
    2.0 * (sums[0] - null)
}

/// The test of each instance among one item's `rows`, which are grouped by person and instance.
fn compare(rows: &[Row]) -> Vec<(u32, f64, f64)> {
    let n: f64 = rows.iter().map(|row| row.weight).sum();
    let mut mean = [0.0; 2];
    rows.iter().for_each(|row| add_scaled(&mut mean, row.weight / n, &row.evidence.slopes));
    // For an instance: its answers, the sum of their slopes, and with `m` a person's answers to it
    // and `all` theirs to the item, the sums of `m * m` and `m * all`.
    let mut own = std::collections::BTreeMap::<u32, [f64; 5]>::new();
    let (mut alone, mut together, mut all_squared) = ([0.0; 3], [0.0; 3], 0.0);
    for person in rows.chunk_by(|a, b| a.evidence.person == b.evidence.person) {
        let (weight, all, mut sum) = (person[0].weight, person.len() as f64, [0.0; 2]);
        for same in person.chunk_by(|a, b| a.instance == b.instance) {
            let (sums, m) = (own.entry(same[0].instance).or_default(), same.len() as f64);
            for row in same {
                let centred = [row.evidence.slopes[0] - mean[0], row.evidence.slopes[1] - mean[1]];
                add_scaled(sums, weight, &[1.0, centred[0], centred[1], m, all]);
                add_scaled(&mut sum, 1.0, &centred);
                add_scaled(&mut alone, weight, &outer(centred));
            }
        }
        add_scaled(&mut together, weight, &outer(sum));
        all_squared += weight * all * all;
    }
    add_scaled(&mut together, -1.0, &alone);
    let n_pairs = all_squared - n;
    let test = |(instance, [count, a, b, mm, m_all]): (u32, [f64; 5])| {
        let share = count / n;
        let singles = count * (1.0 - share);
        let doubles = mm - 2.0 * share * m_all + share * share * all_squared - singles;
        let mut covariance = alone.map(|sum| sum * singles / n);
        let unclustered = inverse_form(covariance, [a, b], [a, b]).0.max(f64::MIN_POSITIVE);
        if n_pairs > 1e-6 * n {
            add_scaled(&mut covariance, doubles / n_pairs, &together);
        }
        let (mut statistic, rank) = inverse_form(covariance, [a, b], [a, b]);
        if statistic > TAIL {
            let capped = deviance(rows, instance, share) * statistic / unclustered;
            statistic = capped.clamp(TAIL, statistic);
        }
        Some((instance, statistic, chi_squared_tail(statistic, rank as f64)?))
    };
    let tested = own.into_iter().filter(|(_, sums)| sums[0].min(n - sums[0]) >= FEWEST);
    tested.filter_map(test).collect()
}

/// Tests one item's instances, setting the clearly odd ones aside one at a time.
fn test_item<E: Copy>(
    mut rows: Vec<Row<E>>,
    compare: Compare<E>,
    control: &Control,
) -> Result<Vec<(u32, f64, f64)>> {
    let mut found = Vec::new();
    loop {
        control.step()?;
        let tests = compare(&rows);
        let oddest = tests.iter().copied().max_by(|a, b| a.1.total_cmp(&b.1));
        // Of two instances that differ, neither is the odd one.
        match oddest.filter(|test| tests.len() > 2 && test.2 * (tests.len() as f64) < SET_ASIDE) {
            Some(test) => {
                rows.retain(|row| row.instance != test.0);
                found.push(test);
            }
            None => return Ok([found, tests].concat()),
        }
    }
}

/// Tests each of `n_instances`, from the log of each of the `parts`.
pub(super) fn check(
    model: &Model,
    parts: &[Part],
    logs: &[Shown],
    n_instances: usize,
    control: &Control,
) -> Result<Vec<Instance>> {
    let (items, mut chunks) = (&model.design().items, Vec::new());
    for (part, &shown) in parts.iter().zip(logs) {
        let (log, n) = (shown.log, part.1.people().len());
        let in_range = |row: usize| {
            let item = items.get(log.item[row] as usize);
            (log.person[row] as usize) < n
                && (shown.instance[row] as usize) < n_instances
                && item
                    .is_some_and(|item| isize::from(log.category[row]) < item.categories as isize)
        };
        let lengths = [log.item.len(), log.category.len(), shown.instance.len()];
        if lengths != [log.person.len(); 3]
            || shown.weights.len() != n
            || !(0..lengths[0]).all(in_range)
        {
            fail!(Data, "the log of instances does not match the responses");
        }
        chunks.extend(rows(model, part, shown, control)?);
    }
    judge(chunks.into_iter().flatten(), n_instances, compare, control)
}

/// Sums and tests each of `n` instances. The `rows` of an item keep their order.
pub(super) fn judge<E: Copy + Send>(
    rows: impl Iterator<Item = Row<E>>,
    n: usize,
    compare: Compare<E>,
    control: &Control,
) -> Result<Vec<Instance>> {
    let (mut instances, mut by_item) = (vec![Instance::default(); n], Vec::new());
    for row in rows {
        by_item.resize_with(by_item.len().max(row.item as usize + 1), Vec::new);
        by_item[row.item as usize].push(row);
        let instance = &mut instances[row.instance as usize];
        instance.n += row.weight;
        instance.observed += row.weight * row.score;
        instance.expected += row.weight * row.expected;
    }
    by_item.retain(|rows| !rows.is_empty());
    let tests = parallel::try_map(by_item, |rows| test_item(rows, compare, control))?;
    for (instance, statistic, p_value) in tests.concat() {
        instances[instance as usize].test = Some((statistic, p_value));
    }
    Ok(instances)
}
