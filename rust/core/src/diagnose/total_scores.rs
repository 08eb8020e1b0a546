//! S-X², which sets an item's answers at each total score against those expected there (Orlando and
//! Thissen, 2000; for partial credit, Kang and Chen, 2008).
//!
//! The expectations come from Lord and Wingersky's recursion, in each hidden state. With gaps, each
//! person is conditioned on their total over the items that they answered, and is counted in the
//! row of the same share of the highest total.

use super::Part;
use super::booklets::{Booklet, booklets, category};
use super::directions::Directions;
use super::states::States;
use crate::answers::Responses;
use crate::model::Model;
use crate::parameters::Reduced;
use crate::runtime::Control;
use crate::{Result, add_scaled, dot, parallel};

/// Cells are joined until each expects so many answers.
const LEAST_EXPECTED: f64 = 1.0;
/// States that go through the recursion together.
const BATCH: usize = 64;

/// The test of one item.
#[derive(Debug, Clone, Copy)]
pub struct ScoreFit {
    /// The people who answered it.
    pub n: f64,
    /// S-X².
    pub statistic: f64,
    /// The free cells, less the parameters that are the item's alone. It may be negative.
    pub df: f64,
}

/// The observed and the expected answers in each category.
#[derive(Clone)]
struct Row(Vec<[f64; 2]>);

impl Row {
    fn people(&self) -> f64 {
        self.0.iter().map(|cell| cell[0]).sum()
    }

    fn is_sparse(&self) -> bool {
        self.0.iter().filter(|cell| cell[1] >= LEAST_EXPECTED).count() < 2
    }

    fn absorb(&mut self, other: &Self) {
        add_scaled(self.0.as_flattened_mut(), 1.0, other.0.as_flattened());
    }

    /// The cells, each thin one joined to the next, or at the end to the one before.
    fn joined(&self) -> Vec<[f64; 2]> {
        let (mut cells, mut open) = (Vec::new(), [0.0; 2]);
        for cell in &self.0 {
            add_scaled(&mut open, 1.0, cell);
            if open[1] >= LEAST_EXPECTED {
                cells.push(std::mem::take(&mut open));
            }
        }
        cells.last_mut().into_iter().for_each(|last| add_scaled(last, 1.0, &open));
        cells
    }
}

/// Pearson's statistic and its free cells, after each sparse row has joined its smaller neighbour.
fn pearson(mut rows: Vec<Row>) -> (f64, usize) {
    rows.retain(|row| row.people() > 0.0);
    let is_single = |row: &Row| row.people() < 1.5;
    while rows.len() > 1 {
        let single = rows.iter().position(is_single);
        let Some(at) = single.or_else(|| rows.iter().position(Row::is_sparse)) else { break };
        let row = rows.remove(at);
        let joins_next = at == 0
            || (at < rows.len() && (single.is_some() || rows[at].people() < rows[at - 1].people()));
        rows[if joins_next { at } else { at - 1 }].absorb(&row);
    }
    let (mut statistic, mut free) = (0.0, 0);
    for cells in rows.iter().map(Row::joined) {
        let terms = cells.iter().map(|[seen, expected]| (seen - expected).powi(2) / expected);
        statistic += terms.sum::<f64>();
        free += cells.len().saturating_sub(1);
    }
    (statistic, free)
}

/// The marks that a category adds to the total. "Don't know" adds none.
fn marks(model: &Model, item: usize, category: usize) -> usize {
    if category > model.design().items[item].right { 0 } else { category }
}

/// One group's states, with the chance in each of every category of every item.
struct Recursion<'a> {
    model: &'a Model,
    prior: &'a [f64],
    chances: Vec<Vec<Vec<f64>>>,
}

impl Recursion<'_> {
    /// The chances of each total in a `batch` of states, total after total, with one more item.
    fn with_item(&self, totals: &[f64], item: usize, batch: &std::ops::Range<usize>) -> Vec<f64> {
        let most = self.model.design().items[item].right;
        let mut more = vec![0.0; totals.len() + most * batch.len()];
        for (category, chances) in self.chances[item].iter().enumerate() {
            let shifted = &mut more[marks(self.model, item, category) * batch.len()..];
            for (out, from) in shifted.chunks_mut(batch.len()).zip(totals.chunks(batch.len())) {
                for ((out, from), chance) in out.iter_mut().zip(from).zip(&chances[batch.clone()]) {
                    *out += from * chance;
                }
            }
        }
        more
    }

    /// For each of the `wanted` totals over `items`, each item and each category: the chance of
    /// that total together with that answer.
    fn joint(&self, items: &[usize], wanted: &[usize]) -> Vec<Vec<Vec<f64>>> {
        let zeros = items.iter().map(|&item| vec![0.0; self.chances[item].len()]).collect();
        let mut joint: Vec<Vec<_>> = vec![zeros; wanted.len()];
        for first in (0..self.prior.len()).step_by(BATCH) {
            let batch = first..self.prior.len().min(first + BATCH);
            let width = batch.len();
            let mut after = vec![vec![1.0; width]];
            for &item in items[1..].iter().rev() {
                after.push(self.with_item(&after[after.len() - 1], item, &batch));
            }
            let mut before = self.prior[batch.clone()].to_vec();
            for (place, (&item, after)) in items.iter().zip(after.iter().rev()).enumerate() {
                // The chance in each state of a total over the other items, found at its first use.
                let mut rests = vec![None; (before.len() + after.len()) / width];
                let rest = |total: usize| {
                    let mut sums = vec![0.0; width];
                    for (own, earlier) in before.chunks(width).enumerate().take(total + 1) {
                        let later = after.get((total - own) * width..).unwrap_or_default();
                        for ((sum, earlier), later) in sums.iter_mut().zip(earlier).zip(later) {
                            *sum += earlier * later;
                        }
                    }
                    sums
                };
                for (joint, total) in joint.iter_mut().zip(wanted) {
                    for (category, chances) in self.chances[item].iter().enumerate() {
                        let left = total.checked_sub(marks(self.model, item, category));
                        if let Some(left) = left.filter(|&left| left < rests.len()) {
                            let rest = rests[left].get_or_insert_with(|| rest(left));
                            joint[place][category] += dot(rest, &chances[batch.clone()]);
                        }
                    }
                }
                before = self.with_item(&before, item, &batch);
            }
        }
        joint
    }

    /// Adds a booklet's people to each item's table.
    fn add(&self, data: &Responses, booklet: &Booklet, tables: &mut [Vec<Row>]) {
        let items = &self.model.design().items;
        let most: usize = booklet.items.iter().map(|&item| items[item].right).sum();
        let last_row = tables[0].len() - 1;
        let row = |total: usize| (2 * total * last_row + most) / (2 * most);
        let mut people = vec![0.0; most + 1];
        for &pattern in &booklet.patterns {
            let (answers, weight) = (data.answers(pattern), data.weights()[pattern]);
            let total = answers.iter().map(|&at| marks(self.model, at.item as usize, category(at)));
            // The lowest and the highest total leave no answer open.
            let total: usize = total.sum();
            if (1..most).contains(&total) {
                people[total] += weight;
                for answer in answers {
                    tables[answer.item as usize][row(total)].0[category(answer)][0] += weight;
                }
            }
        }
        let wanted: Vec<_> = (0..=most).filter(|&total| people[total] > 0.0).collect();
        if wanted.is_empty() {
            return;
        }
        for (joint, &total) in self.joint(&booklet.items, &wanted).iter().zip(&wanted) {
            for (chances, &item) in joint.iter().zip(&booklet.items) {
                let each = people[total] / chances.iter().sum::<f64>().max(f64::MIN_POSITIVE);
                let cells = tables[item][row(total)].0.iter_mut();
                cells.zip(chances).for_each(|(cell, chance)| cell[1] += each * chance);
            }
        }
    }
}

/// S-X² of each item of a `model` whose parameters were estimated in the space `fitted`.
pub fn score_fit(
    model: &Model,
    fitted: &Reduced,
    parts: &[Part],
    control: &Control,
) -> Result<Vec<ScoreFit>> {
    const MAX_STATES: usize = 1 << 15;
    const PIECES: usize = 8;
    let design = model.design();
    super::residuals::n_pairs(design.items.len())?;
    let booklets = parts.iter().map(|part| booklets("S-X2", design, part));
    let booklets = booklets.collect::<Result<Vec<_>>>()?;
    let highest = |booklet: &Booklet| booklet.items.iter().map(|&at| design.items[at].right).sum();
    let n_rows = 1 + booklets.iter().flatten().map(highest).max().unwrap_or(0usize);
    let empty = |item: &crate::model::Item| vec![Row(vec![[0.0; 2]; item.categories]); n_rows];
    let empty: Vec<_> = design.items.iter().map(empty).collect();
    let (mut tables, mut people) = (empty.clone(), vec![0.0; empty.len()]);
    for ((group, data), booklets) in parts.iter().zip(&booklets) {
        let states = States::for_purpose("S-X2", MAX_STATES, model, *group, control)?;
        let chances = (0..design.items.len()).map(|item| states.chances(model, item)).collect();
        let recursion = Recursion { model, prior: &states.prior, chances };
        let piece = |booklets: &[Booklet]| {
            let mut tables = empty.clone();
            for booklet in booklets {
                control.step()?;
                recursion.add(data, booklet, &mut tables);
            }
            Ok(tables)
        };
        let pieces = booklets.chunks(booklets.len().div_ceil(PIECES).max(1));
        for piece in parallel::try_map(pieces, piece)? {
            let rows = tables.iter_mut().flatten().zip(piece.iter().flatten());
            rows.for_each(|(row, more)| row.absorb(more));
        }
        for booklet in booklets {
            booklet.items.iter().for_each(|&item| people[item] += booklet.people);
        }
    }
    let directions = Directions::of_fit(fitted, model.values());
    let own = directions.changing_only((0..tables.len()).map(|item| design.table(item)));
    let test = |((rows, n), own): ((Vec<Row>, f64), Vec<usize>)| {
        let (statistic, free) = pearson(rows);
        ScoreFit { n, statistic, df: free as f64 - own.len() as f64 }
    };
    Ok(tables.into_iter().zip(people).zip(own).map(test).collect())
}
