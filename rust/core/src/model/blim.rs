//! The basic local independence model (Doignon and Falmagne, 1999, ch. 7).
//!
//! A learner is in one state of a structure. They get a mastered item wrong with probability
//! `slip`, and any other right with probability `guess`, independently.

use std::sync::Arc;

use num_bigint::BigUint;
use serde::{Deserialize, Serialize};

use super::cost::Choice;
use super::gates::Gates;
use super::{Cost, Covariate, Design, Item, Model, Spec, Variable};
use crate::engine::{Engine, Listed, Probes};
use crate::parameters::{Curve, Label, Space};
use crate::structure::{Structure, sets};
use crate::{Names, Result, error::fail};

/// How far `slip + guess` stays below 1 while items are kept informative: 1e-6, and a margin for
/// rounding.
pub const INFORMATIVE_GAP: f64 = 1e-6 + 1e-11;
/// The most overall levels.
pub const MAX_LEVELS: usize = 64;
/// The most probabilities in the priors of all groups. A fit holds about a kilobyte for each.
const MAX_PRIOR_CELLS: usize = 3_000_000;
/// The chance that a learner says "don't know" to a mastered item.
pub const DONT_KNOW_MASTERED: f64 = 0.01;
/// The same for an item that is not mastered, until it is fitted.
pub const DONT_KNOW_UNMASTERED: f64 = 0.3;

/// The value of a kind of parameter where the author gives none, unless that is an even share.
pub(super) fn default(kind: &str) -> Option<f64> {
    match kind {
        "slip" | "guess" => Some(0.1),
        "learn_logit" => Some(3f64.ln()),
        _ => None,
    }
}

/// The form of the prior over states.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum PriorForm {
    /// All states are equally likely.
    Uniform,
    /// Each state has a probability of its own.
    Free,
    /// An item whose prerequisites are mastered is mastered with probability `learn`. With several
    /// levels, `logit learn = a(item) + spread * θ(level)` for `θ` evenly spaced from -2 to 2.
    SimpleLearning {
        /// The number of overall levels.
        levels: usize,
    },
}

/// A BLIM without its values.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Blim {
    /// The states.
    pub structure: Arc<Structure>,
    /// The form of the prior.
    pub prior: PriorForm,
    /// Whether "don't know" is a third category of answer.
    pub dont_know: bool,
    /// Groups of learners, each with a prior of its own.
    pub groups: Names,
    /// Numbers about a person that shift the overall level.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub covariates: Vec<Covariate>,
}

/// The exact number of a structure's states, without a listing where there are many.
pub fn count_states(structure: &Arc<Structure>) -> Result<BigUint> {
    let blim = Blim::new(structure.clone(), PriorForm::Uniform);
    match structure.count_up_to(20_000) {
        Some(count) => Ok(count.into()),
        None => match blim.choose()? {
            Some((gates, choice)) if choice.cost.engine != Some("listed") => {
                Ok(choice.tree(&gates.graph)?.count())
            }
            _ => Ok(structure.states()?.len().into()),
        },
    }
}

impl Blim {
    /// A BLIM of right and wrong answers, without groups.
    pub fn new(structure: Arc<Structure>, prior: PriorForm) -> Self {
        Self {
            structure,
            prior,
            dont_know: false,
            groups: Names::default(),
            covariates: Vec::new(),
        }
    }

    fn levels(&self) -> usize {
        if let PriorForm::SimpleLearning { levels } = self.prior { levels } else { 1 }
    }

    /// The choice between the engines, or nothing if only a list will do.
    fn choose(&self) -> Result<Option<(Gates, Choice)>> {
        let (structure, learning) =
            (&self.structure, matches!(self.prior, PriorForm::SimpleLearning { .. }));
        if !(1..=MAX_LEVELS).contains(&self.levels()) {
            fail!(Model, "levels must be from 1 to {MAX_LEVELS}, got {}", self.levels());
        }
        if learning && !structure.is_learning_space()? {
            fail!(
                Model,
                "SimpleLearning needs a learning space: a structure closed under union in which \
                 items are learned one at a time"
            );
        }
        let Some(clauses) = structure.clauses().filter(|_| self.prior != PriorForm::Free) else {
            return Ok(None);
        };
        // Cyclic clauses come from a base, and make a dense graph however few the states are.
        if clauses.cycle().is_some()
            && (learning || (!clauses.is_order() && structure.states().is_ok()))
        {
            return Ok(None);
        }
        let gates = Gates::new(clauses, learning);
        let link = |prerequisite: usize, dependent: usize| {
            let (names, item) = (structure.items(), gates.owners[dependent]);
            let direct =
                clauses.by_item()[item].iter().any(|clause| clause.contains(&prerequisite));
            direct.then(|| (names[prerequisite].clone(), names[item].clone()))
        };
        let choice = Choice::new(&gates.graph, |limit| structure.count_up_to(limit), link);
        Ok(Some((gates, choice)))
    }

    /// What exact work would take, without doing any.
    pub fn cost(&self) -> Result<Cost> {
        match self.choose()? {
            Some((_, choice)) => Ok(choice.cost),
            None => Ok(Cost::listed(self.structure.states()?.len())),
        }
    }

    fn list(&self) -> Result<Listed> {
        let (states, n) = (self.structure.states()?, self.structure.items().len());
        let classes = (0..n)
            .map(|item| states.iter().map(|state| sets::has(state, item).into()).collect())
            .collect();
        let probes = Probes::new(vec![2; n]);
        Ok(match self.prior {
            PriorForm::Uniform => Listed::new(probes, classes, 0, states.iter().map(|_| [])),
            PriorForm::Free => Listed::new(
                probes,
                classes,
                states.len(),
                (0..states.len() as u32).map(|state| [state]),
            ),
            PriorForm::SimpleLearning { .. } => {
                let cells = |state| {
                    let ready =
                        self.structure.fringes(state).1.into_iter().map(|item| 2 * item as u32);
                    sets::members(state).map(|item| 2 * item as u32 + 1).chain(ready)
                };
                Listed::new(probes, classes, 2 * n, states.iter().map(cells))
            }
        })
    }

    /// The probability of each of the structure's states in one group of `model`.
    pub fn state_probabilities(&self, model: &Model, group: usize) -> Result<Vec<f64>> {
        let (listed, prior) = (self.list()?, model.design().prior(model.cells(), group));
        let mut probabilities = vec![0.0; self.structure.states()?.len()];
        for level in 0..prior.components {
            crate::add_scaled(
                &mut probabilities,
                prior.values[level],
                &listed.probabilities(prior.cells(level)),
            );
        }
        Ok(probabilities)
    }

    fn add_prior(&self, space: &mut Space, n_cells: usize, group: Option<usize>) {
        let label = |kind: &str, owner: &str| Label { group, ..Label::new(kind, owner) };
        let (items, levels) = (self.structure.items(), self.levels());
        let weights = space.allocate(levels);
        let first = space.allocate(levels * n_cells);
        match self.prior {
            PriorForm::Uniform => {}
            PriorForm::Free => {
                let states = space.distribution(std::iter::repeat_n(label("state", ""), n_cells));
                space.fill(first, states);
            }
            PriorForm::SimpleLearning { levels: 1 } => {
                for (item, name) in items.iter().enumerate() {
                    let learn = space.rate(label("learn", name), (0.55, 0.95));
                    space.multiply(first + 2 * item, !learn);
                    space.multiply(first + 2 * item + 1, learn);
                }
            }
            PriorForm::SimpleLearning { .. } => {
                let distribution =
                    space.distribution(std::iter::repeat_n(label("level", ""), levels));
                space.fill(weights, distribution);
                let spread = space.coefficient(label("spread", ""), (0.0, 15.0), true, (0.5, 1.5));
                for (item, name) in items.iter().enumerate() {
                    let base = space.coefficient(
                        label("learn_logit", name),
                        (-40.0, 40.0),
                        false,
                        (0.2, 2.0),
                    );
                    for level in 0..levels {
                        let terms = vec![(spread, 4.0 * level as f64 / (levels - 1) as f64 - 2.0)];
                        let first = first + level * n_cells + 2 * item;
                        space.curve(Curve::logit(first, base, terms));
                    }
                }
            }
        }
    }

    fn add_items(&self, space: &mut Space) -> Vec<Item> {
        let categories = 2 + usize::from(self.dont_know);
        let item = |(at, name): (usize, &String)| {
            let table = space.allocate(2 * categories);
            let [slip, guess] =
                ["slip", "guess"].map(|kind| space.rate(Label::new(kind, name), (0.01, 0.35)));
            space.order(guess, !slip, INFORMATIVE_GAP);
            for (row, right) in [(table, guess), (table + categories, !slip)] {
                space.multiply(row, !right);
                space.multiply(row + 1, right);
            }
            if self.dont_know {
                let unsure = space
                    .rate(Label::new("dont_know", name), (0.1, 2.0 * DONT_KNOW_UNMASTERED - 0.1));
                [!unsure, !unsure, unsure]
                    .into_iter()
                    .zip(table..)
                    .for_each(|(chance, cell)| space.multiply(cell, chance));
                let mastered =
                    [1.0 - DONT_KNOW_MASTERED, 1.0 - DONT_KNOW_MASTERED, DONT_KNOW_MASTERED];
                mastered.into_iter().zip(table + 3..).for_each(|(p, cell)| space.set(cell, p));
            }
            Item { table, categories, right: 1, parents: vec![at] }
        };
        self.structure.items().iter().enumerate().map(item).collect()
    }

    pub(super) fn compile(self) -> Result<Design> {
        let (engine, cost): (Arc<dyn Engine>, _) = match self.choose()? {
            Some((gates, choice)) => (choice.compile(&gates.graph, || self.list())?, choice.cost),
            None => (Arc::new(self.list()?), Cost::listed(self.structure.states()?.len())),
        };
        let (each, n_groups) = (self.levels() * engine.n_cells(), self.groups.len());
        if n_groups > 1 && each.saturating_mul(n_groups) > MAX_PRIOR_CELLS {
            fail!(
                TooLarge,
                "{n_groups} groups with {each} probabilities in each prior pass the limit of \
                 {MAX_PRIOR_CELLS}; merge groups, or use prior=SimpleLearning()"
            );
        }
        let mut space = Space::default();
        let items = self.add_items(&mut space);
        let mut prior = |group| {
            let start = space.n_cells();
            self.add_prior(
                &mut space,
                engine.n_cells(),
                (!self.groups.is_empty()).then_some(group),
            );
            start..space.n_cells()
        };
        let priors = (0..self.groups.len().max(1)).map(&mut prior).collect();
        let (names, levels) =
            (self.structure.items().clone(), Names::new(vec!["0".into(), "1".into()])?);
        Ok(Design {
            engine,
            cost,
            initial: space.centre(),
            space,
            pseudo_counts: Vec::new(),
            variables: (0..names.len())
                .map(|probe| Variable {
                    probe,
                    reported: true,
                    table: None,
                    grid: None,
                    levels: levels.clone(),
                })
                .collect(),
            links: vec![(0..names.len()).collect()],
            item_names: names.clone(),
            variable_names: names,
            items,
            priors,
            components: self.levels(),
            shifts: Default::default(),
            spec: Spec::Blim(self),
        })
    }

    /// For each item, whether no answer bears on its chance of being learned.
    pub(crate) fn unreached(&self, answered: &[bool]) -> Result<Vec<bool>> {
        let mut unreached: Vec<_> = answered.iter().map(|answered| !answered).collect();
        if unreached.contains(&true) && matches!(self.prior, PriorForm::SimpleLearning { .. }) {
            for (atoms, _) in self.structure.atoms()?.iter().zip(answered).filter(|pair| *pair.1) {
                atoms
                    .iter()
                    .flat_map(|atom| sets::members(atom))
                    .for_each(|item| unreached[item] = false);
            }
        }
        Ok(unreached)
    }
}
