//! Answers, reduced to distinct patterns.
//!
//! What a person did on an item is a *tally*: how often they gave each category of answer. An
//! item's distinct tallies are numbered, and those numbers are its *symbols*. Symbol 0 is no
//! answer, and symbol `1 + c` is category `c` given once. A pattern is a symbol for each item.

mod census;
mod covariates;
mod distinct;
mod fingerprint;
mod long;
mod rows;
pub mod sequences;
#[cfg(test)]
mod tests;

use rayon::prelude::*;

pub use census::Census;
use covariates::Covariates;
pub use long::Log;
pub use rows::Answer;
use rows::Rows;

use crate::{Names, Result, error::fail, parallel};

/// The most categories of answer to one item.
pub const MAX_CATEGORIES: usize = 127;
/// The most people in one [`Responses`].
pub const MAX_PEOPLE: usize = u32::MAX as usize;

/// The distinct answer patterns of a group of people, with their frequencies.
#[derive(Debug, Clone, serde::Serialize, serde::Deserialize)]
pub struct Responses {
    items: Names,
    /// By item and symbol, the number of answers in each category.
    tallies: Vec<Vec<Vec<u32>>>,
    patterns: Rows,
    weights: Vec<f64>,
    /// Each person's pattern.
    people: Vec<u32>,
    covariates: Covariates,
}

/// No answer, and then one answer in each category.
fn single_tallies(categories: usize) -> Vec<Vec<u32>> {
    let tally = |symbol| (1..=categories).map(|at| u32::from(at == symbol)).collect();
    (0..=categories).map(tally).collect()
}

fn check_shape(
    items: &Names,
    categories: &[usize],
    n_people: usize,
    weights: Option<&[f64]>,
) -> Result<()> {
    if n_people > MAX_PEOPLE {
        fail!(TooLarge, "{n_people} people are more than the limit of {MAX_PEOPLE}");
    }
    if categories.len() != items.len()
        || categories.iter().any(|n| !(1..=MAX_CATEGORIES).contains(n))
    {
        fail!(Data, "every item needs between 1 and {MAX_CATEGORIES} categories of answer");
    }
    let Some(weights) = weights else { return Ok(()) };
    if weights.len() != n_people {
        fail!(Data, "{n_people} people need as many weights, got {}", weights.len());
    }
    if let Some(row) = weights.iter().position(|weight| !(0.0..=1e15).contains(weight)) {
        fail!(
            Data,
            "the weight in row {row} is {}; expected a number from 0 to 1e15",
            weights[row]
        );
    }
    Ok(())
}

/// The rows of some `columns`, if those and the `weights` suit the items.
fn packed(
    items: &Names,
    categories: &[usize],
    columns: &[&[i8]],
    weights: Option<&[f64]>,
) -> Result<Rows> {
    let n_people = columns.first().map_or(0, |column| column.len());
    check_shape(items, categories, n_people, weights)?;
    if items.is_empty()
        || columns.len() != items.len()
        || columns.iter().any(|c| c.len() != n_people)
    {
        fail!(Data, "expected a column for each of at least one item, all of one length");
    }
    Rows::pack(columns, categories).map_err(|(item, row)| {
        crate::Error::Data(format!(
            "column {:?}, row {row}: {} is not one of its {} categories",
            items[item], columns[item][row], categories[item]
        ))
    })
}

impl Responses {
    /// From a column for each item, which holds a category or, for no answer, -1.
    pub fn from_columns(
        items: Names,
        categories: &[usize],
        columns: &[&[i8]],
        weights: Option<&[f64]>,
    ) -> Result<Self> {
        let rows = packed(&items, categories, columns, weights)?;
        Ok(Self::reduce(
            items,
            categories.iter().map(|&n| single_tallies(n)).collect(),
            &rows,
            weights,
        ))
    }

    fn reduce(
        items: Names,
        tallies: Vec<Vec<Vec<u32>>>,
        rows: &Rows,
        weights: Option<&[f64]>,
    ) -> Self {
        let distinct::Distinct { firsts, weights, ids } = distinct::find(rows, weights);
        let (patterns, covariates) = (rows.take(&firsts), Covariates::default());
        Self { items, tallies, patterns, weights, people: ids, covariates }
    }

    /// The patterns of all `parts` with their frequencies added, and no record of who gave them.
    pub fn merge(parts: &[&Self]) -> Result<Self> {
        let n_patterns: usize = parts.iter().map(|part| part.n_patterns()).sum();
        if n_patterns > MAX_PEOPLE {
            fail!(TooLarge, "{n_patterns} patterns are more than the limit of {MAX_PEOPLE}");
        }
        let alike = |part: &&Self| {
            part.items == parts[0].items
                && part.tallies == parts[0].tallies
                && part.covariate_names() == parts[0].covariate_names()
        };
        let patterns: Vec<_> = parts.iter().map(|part| &part.patterns).collect();
        let Some(rows) = Rows::concat(&patterns).filter(|_| parts.iter().all(alike)) else {
            fail!(Data, "only responses with the same items and kinds of answer can be merged");
        };
        let weights = parts.iter().map(|part| part.weights()).collect::<Vec<_>>().concat();
        let Self { items, tallies, .. } = parts[0];
        let covariates = Covariates::concat(parts);
        let merged = Self::reduce(items.clone(), tallies.clone(), &rows, Some(&weights))
            .split(&covariates, Some(&weights));
        Ok(Self { people: Vec::new(), ..merged })
    }

    /// The same people on the given items, which are matched by name. An item that is not among
    /// ours has no answers, in the given number of `categories`.
    pub fn select(&self, items: &Names, categories: &[usize]) -> Self {
        let targets: Vec<_> = self.items.iter().map(|name| items.find(name)).collect();
        let tallies = |(name, &n): (&String, &usize)| match self.items.find(name) {
            Some(item) => self.tallies[item].clone(),
            None => single_tallies(n),
        };
        let tallies = items.iter().zip(categories).map(tallies).collect();
        let rows = self.patterns.renumber(&targets, items.len());
        let mut selected = Self::reduce(items.clone(), tallies, &rows, Some(&self.weights))
            .split(&self.covariates, Some(&self.weights));
        selected.people = self.people.par_iter().map(|&at| selected.people[at as usize]).collect();
        selected
    }

    /// The same patterns with other frequencies, and no record of who gave them.
    pub fn reweighted(&self, weights: Vec<f64>) -> Self {
        assert_eq!(weights.len(), self.n_patterns());
        let Self { items, tallies, patterns, .. } = self;
        Self {
            items: items.clone(),
            tallies: tallies.clone(),
            patterns: patterns.clone(),
            weights,
            people: Vec::new(),
            covariates: self.covariates.clone(),
        }
    }

    /// The same people, each with another weight.
    pub fn with_person_weights(&self, weights: &[f64]) -> Result<Self> {
        check_shape(&Names::default(), &[], self.people.len(), Some(weights))?;
        let mut sums = vec![0.0; self.n_patterns()];
        for (&pattern, weight) in self.people.iter().zip(weights) {
            sums[pattern as usize] += weight;
        }
        Ok(Self { people: self.people.clone(), ..self.reweighted(sums) })
    }

    /// What `from_columns` was given: for each item, every person's category or -1.
    pub fn columns(&self) -> Result<Vec<Vec<i8>>> {
        if self.has_repeats() {
            fail!(Data, "repeated answers do not fit in one column for each item");
        }
        let column = |item| {
            let category = |&pattern: &u32| self.symbol(pattern as usize, item) as i8 - 1;
            self.people.iter().map(category).collect()
        };
        Ok(parallel::map(0..self.items.len(), column))
    }

    /// The items' names.
    pub fn items(&self) -> &Names {
        &self.items
    }

    /// For each symbol of `item`, the number of answers in each category.
    pub fn tallies(&self, item: usize) -> &[Vec<u32>] {
        &self.tallies[item]
    }

    /// The number of distinct patterns.
    pub fn n_patterns(&self) -> usize {
        self.weights.len()
    }

    /// Each pattern's frequency: the sum of its people's weights.
    pub fn weights(&self) -> &[f64] {
        &self.weights
    }

    /// The sum of all weights.
    pub fn total_weight(&self) -> f64 {
        self.weights.iter().sum()
    }

    /// Each person's pattern, in input order.
    pub fn people(&self) -> &[u32] {
        &self.people
    }

    /// The patterns that count in a fit.
    pub(crate) fn weighted_patterns(&self) -> Vec<u32> {
        (0..self.n_patterns() as u32).filter(|&at| self.weights[at as usize] > 0.0).collect()
    }

    /// Calls `visit` for each item that `pattern` answers, in item order.
    #[inline]
    pub fn for_each_answer(&self, pattern: usize, visit: impl FnMut(Answer)) {
        self.patterns.for_each(pattern, visit);
    }

    /// The answers of `pattern`, in item order.
    pub fn answers(&self, pattern: usize) -> Vec<Answer> {
        let mut answers = Vec::new();
        self.for_each_answer(pattern, |answer| answers.push(answer));
        answers
    }

    #[inline(always)]
    pub(crate) fn symbol(&self, pattern: usize, item: usize) -> usize {
        self.patterns.symbol(pattern, item)
    }

    /// Whether `item` has an answer with any weight. Quick unless answers to it are rare.
    pub(crate) fn answered_items(&self) -> Vec<bool> {
        let mut answered = vec![false; self.items.len()];
        let mut left = answered.len();
        for pattern in (0..self.n_patterns()).filter(|&at| self.weights[at] > 0.0) {
            self.for_each_answer(pattern, |answer| {
                left -= usize::from(!std::mem::replace(&mut answered[answer.item as usize], true));
            });
            if left == 0 {
                break;
            }
        }
        answered
    }

    /// Whether anyone answered an item more than once.
    pub fn has_repeats(&self) -> bool {
        self.tallies.iter().any(|tallies| tallies.len() > tallies[0].len() + 1)
    }

    /// Why the patterns are not cells of one contingency table, if they are not.
    pub fn irregularity(&self) -> Option<&'static str> {
        let has_gaps = |pattern| {
            let mut answers = 0;
            self.for_each_answer(pattern, |_| answers += 1);
            answers < self.items.len() && self.weights[pattern] > 0.0
        };
        if self.has_repeats() {
            return Some("some answers are repeated");
        }
        (0..self.n_patterns()).into_par_iter().any(has_gaps).then_some("some answers are missing")
    }
}
