//! What the checks ask of a model and its answers, and how a model of one moment provides it.

use std::sync::Arc;

use super::instances::{self, Instance, Shown};
use super::residuals::{self, Association};
use super::{Part, Selection, people, predict, totals};
use crate::model::Model;
use crate::runtime::Control;
use crate::{Result, error::fail};

/// An item, the number of a person's answers to it, and the sum of their scores.
pub type Total = (u32, f64, f64);

/// A model and the answers that it is checked against. People who answered alike may share a
/// *pattern*.
pub trait Case: Send + Sync {
    /// The number of items.
    fn n_items(&self) -> usize;

    /// Each person's pattern, group by group.
    fn people(&self) -> Vec<u32>;

    /// Why the answers are not one to each item by each person, if they are not.
    fn irregularity(&self) -> Option<&'static str>;

    /// Hands `visit` each pattern's weight, and its totals by rising item.
    fn for_each_pattern(&self, visit: &mut dyn FnMut(f64, &[Total]));

    /// The weighted [`predict::SUMS`] for each item, in each of `bins` bins of expected score.
    fn by_item(&self, bins: usize, control: &Control) -> Result<Vec<f64>>;

    /// The [`predict::SUMS`] of each pattern.
    fn by_pattern(&self, control: &Control) -> Result<Vec<f64>>;

    /// The predicted scores: for each pattern and item or, over time, for each row of the log.
    fn expected_scores(&self, control: &Control) -> Result<Vec<f64>>;

    /// The log-likelihood of each pattern.
    fn log_likelihoods(&self, control: &Control) -> Result<Vec<f64>>;

    /// The p-value of each pattern. With a selection, that is among `n` people simulated from a seed.
    fn person_fit(
        &self,
        selection: Option<&Selection>,
        peers: (usize, u64),
        control: &Control,
    ) -> Result<Vec<f64>>;

    /// Whether each item is easier for stronger learners than the model allows.
    fn item_tests(&self, control: &Control) -> Result<Vec<Association>>;

    /// Whether the residuals of each pair go together, in the order (1, 0), (2, 0), (2, 1), ….
    fn pair_tests(&self, control: &Control) -> Result<Vec<Association>>;

    /// Tests each of `n` instances, from the log of each group.
    fn instance_tests(&self, logs: &[Shown], n: usize, control: &Control) -> Result<Vec<Instance>>;

    /// For each pair that someone answered, the covariance of the residuals.
    fn covariances(&self, control: &Control) -> Result<Vec<f64>> {
        let pairs = self.pair_tests(control)?;
        Ok(pairs.iter().filter(|pair| pair.n > 0.0).map(|pair| pair.covariance).collect())
    }

    /// The same answers under other values of the parameters.
    fn with_values(&self, values: Vec<f64>, control: &Control) -> Result<Box<dyn Case>>;

    /// The same model, with as many simulated people.
    fn replicate(
        &self,
        selection: &Selection,
        seed: u64,
        control: &Control,
    ) -> Result<Box<dyn Case>>;

    /// For each pattern and item, the mean score, or NaN if there is no answer.
    fn mean_scores(&self) -> Vec<f64> {
        let mut rows = Vec::new();
        self.for_each_pattern(&mut |_, totals| {
            let first = rows.len();
            rows.resize(first + self.n_items(), f64::NAN);
            totals.iter().for_each(|&(item, n, sum)| rows[first + item as usize] = sum / n);
        });
        rows
    }
}

/// Answers from people whose knowledge stands still.
pub struct Snapshot {
    model: Arc<Model>,
    parts: Vec<Part>,
}

impl Snapshot {
    /// From some groups' positions and responses. Items are matched by name.
    pub fn new(model: Arc<Model>, parts: &[Part]) -> Result<Self> {
        let align = |(group, data): &Part| Ok((*group, model.design().align(data)?));
        Ok(Self { parts: parts.iter().map(align).collect::<Result<_>>()?, model })
    }

    fn by_part(&self, work: impl Fn(&Model, &Part) -> Result<Vec<f64>>) -> Result<Vec<f64>> {
        let found = self.parts.iter().map(|part| work(&self.model, part));
        Ok(found.collect::<Result<Vec<_>>>()?.concat())
    }
}

impl Case for Snapshot {
    fn n_items(&self) -> usize {
        self.model.design().items.len()
    }

    fn people(&self) -> Vec<u32> {
        let starts = crate::starts(self.parts.iter().map(|part| part.1.n_patterns()));
        let parts = self.parts.iter().zip(starts);
        parts
            .flat_map(|(part, start)| part.1.people().iter().map(move |at| at + start as u32))
            .collect()
    }

    fn irregularity(&self) -> Option<&'static str> {
        self.parts.iter().find_map(|part| part.1.irregularity())
    }

    fn for_each_pattern(&self, visit: &mut dyn FnMut(f64, &[Total])) {
        let mut found = Vec::new();
        for (_, data) in &self.parts {
            for (pattern, &weight) in data.weights().iter().enumerate() {
                found.clear();
                data.for_each_answer(pattern, |answer| {
                    let (n, sum) = totals(self.model.design(), data, answer);
                    found.push((answer.item, n, sum));
                });
                visit(weight, &found);
            }
        }
    }

    fn by_item(&self, bins: usize, control: &Control) -> Result<Vec<f64>> {
        predict::by_item(&self.model, &self.parts, bins, control)
    }

    fn by_pattern(&self, control: &Control) -> Result<Vec<f64>> {
        self.by_part(|model, part| predict::by_pattern(model, part, control))
    }

    fn expected_scores(&self, control: &Control) -> Result<Vec<f64>> {
        self.by_part(|model, part| predict::expected_scores(model, part, control))
    }

    fn log_likelihoods(&self, control: &Control) -> Result<Vec<f64>> {
        self.by_part(|model, part| people::log_likelihoods(model, part, control))
    }

    fn person_fit(
        &self,
        selection: Option<&Selection>,
        peers: (usize, u64),
        control: &Control,
    ) -> Result<Vec<f64>> {
        let Some(selection) = selection else {
            fail!(Data, "person fit must know how the questions were chosen");
        };
        self.by_part(|model, part| people::person_fit(model, part, selection, peers, control))
    }

    fn item_tests(&self, control: &Control) -> Result<Vec<Association>> {
        residuals::items(&self.model, &self.parts, control)
    }

    fn pair_tests(&self, control: &Control) -> Result<Vec<Association>> {
        residuals::pairs(&self.model, &self.parts, control)
    }

    fn instance_tests(&self, logs: &[Shown], n: usize, control: &Control) -> Result<Vec<Instance>> {
        instances::check(&self.model, &self.parts, logs, n, control)
    }

    fn covariances(&self, control: &Control) -> Result<Vec<f64>> {
        residuals::covariances(&self.model, &self.parts, control)
    }

    fn with_values(&self, values: Vec<f64>, _: &Control) -> Result<Box<dyn Case>> {
        let model = Arc::new(Model::with_values(self.model.design().clone(), values)?);
        Ok(Box::new(Self { model, parts: self.parts.clone() }))
    }

    fn replicate(
        &self,
        selection: &Selection,
        seed: u64,
        control: &Control,
    ) -> Result<Box<dyn Case>> {
        let again = |part| selection.replicate(&self.model, part, seed, control);
        let parts = self.parts.iter().map(again).collect::<Result<_>>()?;
        Ok(Box::new(Self { model: self.model.clone(), parts }))
    }
}
