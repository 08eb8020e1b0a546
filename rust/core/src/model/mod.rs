//! Models: a prior over hidden knowledge, and items that report on it with error.
//!
//! A [`Spec`] compiles to a [`Design`]: an engine, and a parameter space whose cells are the
//! engine's prior followed by a table of classes by categories for each item. A [`Model`] is a
//! design with values. Nothing outside [`blim`] and [`network`] knows which kind it has.

pub mod blim;
mod cost;
pub mod course;
mod covariates;
mod gates;
mod gradient;
mod groups;
pub mod network;
mod scale;
mod score;
mod simulate;
mod state;
pub mod store;
pub mod tracing;
mod traits;

use std::ops::Range;
use std::sync::{Arc, OnceLock};

use serde::{Deserialize, Serialize};

pub use cost::Cost;
pub use covariates::{Covariate, Shifts};
pub(crate) use gradient::Gradients;
pub use scale::{Density, Scale};
pub use score::{Output, Scores};
pub use simulate::Sample;
pub use state::State;
pub use traits::Demand;

use crate::answers::{Answer, Responses};
use crate::engine::{Engine, Factors, Mixture, Prior};
use crate::parameters::Space;
use crate::{Names, Result, error::fail};

/// A model without its parameters' values.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Spec {
    /// The basic local independence model.
    Blim(blim::Blim),
    /// A Bayesian network.
    Network(network::Network),
}

/// A variable of the hidden state.
#[derive(Debug, Clone)]
pub struct Variable {
    /// The probe whose classes are its levels.
    pub probe: usize,
    /// Whether reports on a learner cover it.
    pub reported: bool,
    /// Its levels' names.
    pub levels: Names,
    /// Where its own table starts among a prior's cells, if it has one.
    pub table: Option<usize>,
    /// The value at each level, if it is a trait.
    pub grid: Option<Vec<f64>>,
}

/// An item's part of a design. Its probe has the item's position.
#[derive(Debug, Clone)]
pub struct Item {
    /// The first cell of its table.
    pub table: usize,
    /// Its number of categories of answer.
    pub categories: usize,
    /// The category that is fully right.
    pub right: usize,
    /// The variables that decide its class.
    pub parents: Vec<usize>,
}

/// All of a model but the values.
#[derive(Debug)]
pub struct Design {
    /// What it was compiled from.
    pub spec: Spec,
    /// Sums over the hidden states.
    pub engine: Arc<dyn Engine>,
    /// Why that engine was chosen.
    pub cost: Cost,
    /// Makes the cells.
    pub space: Space,
    /// The values that the spec itself gives.
    pub initial: Vec<f64>,
    /// The experts' priors, as a count for each cell, or none at all.
    pub pseudo_counts: Vec<f64>,
    /// The items' names.
    pub item_names: Names,
    /// The items.
    pub items: Vec<Item>,
    /// The variables' names.
    pub variable_names: Names,
    /// The variables.
    pub variables: Vec<Variable>,
    /// Sets of variables that the prior ties together.
    pub links: Vec<Vec<usize>>,
    /// The cells of each group's prior. A model without groups has one.
    pub priors: Vec<Range<usize>>,
    /// The number of components in each prior.
    pub components: usize,
    /// What the covariates act on.
    pub shifts: Shifts,
}

impl Design {
    /// Compiles `spec`.
    pub fn new(spec: Spec) -> Result<Arc<Self>> {
        Ok(Arc::new(match spec {
            Spec::Blim(blim) => blim.compile()?.with_shifts()?,
            Spec::Network(network) => network.compile()?.with_shifts()?,
        }))
    }

    /// The names of the groups, if there are any.
    pub fn groups(&self) -> &Names {
        match &self.spec {
            Spec::Blim(blim) => &blim.groups,
            Spec::Network(network) => &network.groups,
        }
    }

    /// The position of a learner's group, which must be given just if the model has groups.
    pub fn group(&self, name: Option<&str>) -> Result<usize> {
        match name {
            None if self.groups().is_empty() => Ok(0),
            None => fail!(
                Model,
                "this model has a prior for each group; give one of {}",
                crate::error::some_names(self.groups().iter())
            ),
            Some(name) if self.groups().is_empty() => {
                fail!(Model, "this model has no groups, but group {name:?} was given")
            }
            Some(name) => self.groups().position(name),
        }
    }

    /// The cells of an item's table.
    #[inline]
    pub fn table(&self, item: usize) -> Range<usize> {
        let Item { table, categories, .. } = self.items[item];
        table..table + categories * self.engine.probes().classes(item).len()
    }

    /// The variables that reports cover.
    pub fn reported(&self) -> impl Iterator<Item = usize> + Clone + '_ {
        (0..self.variables.len()).filter(|&at| self.variables[at].reported)
    }

    /// Where a variable's levels stand among the marginals.
    pub fn levels(&self, variable: usize) -> Range<usize> {
        self.engine.probes().classes(self.variables[variable].probe)
    }

    /// A group's prior among `cells`.
    pub fn prior<'a>(&self, cells: &'a [f64], group: usize) -> Prior<'a> {
        Prior { values: &cells[self.priors[group].clone()], components: self.components }
    }

    /// `data` on just these items, in their order. An item that it lacks has no answers.
    pub fn align(&self, data: &Arc<Responses>) -> Result<Arc<Responses>> {
        let ours = self.covariates().iter().map(|covariate| &covariate.name);
        if self.is_shifted(data) && !ours.eq(data.covariate_names().iter()) {
            fail!(Data, "the answers must have just the model's covariates, in its order");
        }
        let categories: Vec<_> = self.items.iter().map(|item| item.categories).collect();
        let data = if data.items() == &self.item_names {
            data.clone()
        } else {
            Arc::new(data.select(&self.item_names, &categories))
        };
        for (item, &n) in
            categories.iter().enumerate().filter(|&(item, &n)| data.tallies(item)[0].len() > n)
        {
            let beyond = |&pattern: &usize| {
                data.tallies(item)[data.symbol(pattern, item)][n..].iter().any(|&count| count > 0)
            };
            if let Some(pattern) = (0..data.n_patterns()).find(beyond) {
                fail!(
                    Data,
                    "{} has an answer to {:?} beyond the model's {n} categories. For \
                     \"don't know\" answers, give the Blim a dont_know rate",
                    someone_with(&data, pattern),
                    self.item_names[item]
                );
            }
        }
        if matches!(self.spec, Spec::Network(_)) {
            let observed = self.variables.iter().map(|variable| variable.probe);
            for item in observed.filter(|&probe| probe < self.items.len()) {
                let is_repeated =
                    |&pattern: &usize| data.symbol(pattern, item) > data.tallies(item)[0].len();
                if let Some(pattern) = (0..data.n_patterns()).find(is_repeated) {
                    fail!(
                        Data,
                        "{} answered {:?} more than once, but other nodes depend on that one \
                         answer. Keep one, or make each attempt a task of its own",
                        someone_with(&data, pattern),
                        self.item_names[item]
                    );
                }
            }
        }
        Ok(data)
    }

    /// Each symbol of each item that is an answer, with its tally.
    pub(crate) fn symbols(data: &Responses) -> impl Iterator<Item = (Answer, &[u32])> {
        (0..data.items().len()).flat_map(|item| {
            let symbols = data.tallies(item).iter().enumerate().skip(1);
            symbols.map(move |(symbol, tally)| {
                (Answer { item: item as u32, symbol: symbol as u32 }, &tally[..])
            })
        })
    }

    /// The log-likelihood of a tally of answers to `item`, in one of its classes.
    pub(crate) fn log_likelihood(
        &self,
        cells: &[f64],
        item: usize,
        class: usize,
        tally: &[u32],
    ) -> f64 {
        let Item { table, categories, .. } = self.items[item];
        let terms = tally.iter().zip(&cells[table + class * categories..][..categories]);
        terms.filter(|(count, _)| **count > 0).map(|(&count, p)| f64::from(count) * p.ln()).sum()
    }

    /// The factors of aligned `data`, and the constant taken out of each of its symbols.
    pub(crate) fn factors(&self, cells: &[f64], data: &Responses) -> (Factors, Vec<f64>) {
        let mut factors = Factors::new(
            self.engine.probes(),
            (0..self.items.len()).map(|item| data.tallies(item).len()),
        );
        let set = |(answer, tally): (Answer, &[u32])| {
            let (item, category) = (answer.item as usize, answer.symbol as usize - 1);
            let (table, categories) = (&cells[self.table(item)], self.items[item].categories);
            if category < categories.min(tally.len()) && table.len() > 8 * categories {
                return factors
                    .set_chances(answer, table.chunks_exact(categories).map(|row| row[category]));
            }
            factors
                .set(answer, |class| self.log_likelihood(cells, answer.item as usize, class, tally))
        };
        let constants = Self::symbols(data).map(set).collect();
        (factors, constants)
    }

    /// Turns one group's counts from an engine into counts of this design's cells, added to `cells`.
    /// Returns the log-likelihood with the `constants` of the factors put back.
    pub(crate) fn gather(
        &self,
        counts: &crate::engine::Counts,
        group: usize,
        data: &Responses,
        (factors, constants): &(Factors, Vec<f64>),
        cells: &mut [f64],
    ) -> f64 {
        crate::add_scaled(&mut cells[self.priors[group].clone()], 1.0, &counts.prior);
        let mut log_likelihood = counts.log_likelihood;
        for ((answer, _), constant) in Self::symbols(data).zip(constants) {
            let people = &counts.factors[factors.row(answer)];
            self.for_each_count(data, answer, people, |at, n| cells[at] += n);
            log_likelihood += constant * people.iter().sum::<f64>();
        }
        log_likelihood
    }

    /// Hands `visit` the cells of an item with their counts, when so many `people` in each of its
    /// classes gave an `answer`.
    #[inline]
    fn for_each_count(
        &self,
        data: &Responses,
        answer: Answer,
        people: &[f64],
        mut visit: impl FnMut(usize, f64),
    ) {
        let Item { table, categories, .. } = self.items[answer.item as usize];
        let tally = &data.tallies(answer.item as usize)[answer.symbol as usize];
        for (category, &times) in tally.iter().enumerate().filter(|(_, times)| **times > 0) {
            for (class, people) in people.iter().enumerate() {
                visit(table + class * categories + category, people * f64::from(times));
            }
        }
    }
}

/// Names a person with the given pattern, if the data still know their people.
fn someone_with(data: &Responses, pattern: usize) -> String {
    let person = data.people().iter().position(|&at| at as usize == pattern);
    person.map_or("one person".into(), |person| format!("person {person} (counted from 0)"))
}

/// The error for a pattern of probability zero.
pub(crate) fn impossible(data: &Responses, pattern: usize) -> crate::Error {
    crate::Error::Data(format!(
        "the answers of {} have probability zero under this model: a rate of exactly 0 or 1, or a \
         state of probability 0, rules them out",
        someone_with(data, pattern)
    ))
}

/// A design with values for its parameters. Many threads can share one.
pub struct Model {
    design: Arc<Design>,
    values: Vec<f64>,
    cells: Vec<f64>,
    mixtures: Vec<OnceLock<Mixture>>,
    fingerprint: OnceLock<String>,
}

impl Model {
    /// A model with the values that `spec` gives.
    pub fn new(spec: Spec) -> Result<Self> {
        let design = Design::new(spec)?;
        Self::with_values(design.clone(), design.initial.clone())
    }

    /// Refuses values that are out of their bounds.
    pub fn with_values(design: Arc<Design>, values: Vec<f64>) -> Result<Self> {
        design.space.check(&values)?;
        let mixtures = design.priors.iter().map(|_| OnceLock::new()).collect();
        Ok(Self {
            cells: design.space.cells(&values),
            design,
            values,
            mixtures,
            fingerprint: OnceLock::new(),
        })
    }

    /// All but the values.
    pub fn design(&self) -> &Arc<Design> {
        &self.design
    }

    /// The parameters' values.
    pub fn values(&self) -> &[f64] {
        &self.values
    }

    /// The cells at those values.
    pub fn cells(&self) -> &[f64] {
        &self.cells
    }

    /// For each class of an item, the probability of each category of answer.
    #[inline]
    pub fn table(&self, item: usize) -> std::slice::ChunksExact<'_, f64> {
        self.cells[self.design.table(item)].chunks_exact(self.design.items[item].categories)
    }

    /// Inference under a group's prior.
    pub fn inference(&self, group: usize) -> &Mixture {
        self.mixtures[group].get_or_init(|| {
            Mixture::new(&self.design.engine, self.design.prior(&self.cells, group))
        })
    }
}
