//! Bayesian networks of hidden skills and observed tasks (Almond et al., 2015).
//!
//! An observed node without children is an item whose classes are the rows of its table. Every
//! other node is a variable of the engine's graph. An observed one of those is also an item,
//! whose answer is its level.

mod builder;
mod compile;
mod conditional;
mod population;
mod rows;
mod term;

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

pub use term::Term;

use super::{Covariate, Model};
use crate::engine::{Entry, Factor};
use crate::parameters::Link;
use crate::structure::{MAX_ITEMS, Structure, sets};
use crate::{Error, Names, Result, error::fail};
use rows::Rows;
use term::Grid;

/// The most points on the grid of a trait.
pub const MAX_POINTS: usize = 255;
/// The most joint levels of a node's parents, or of a free joint distribution.
pub const MAX_JOINT_LEVELS: usize = 1 << 20;

/// What a node is for.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Role {
    /// Hidden, and reported on.
    Skill,
    /// Hidden, and summed out of reports.
    Context,
    /// Observed.
    Task,
}

/// How a node depends on its terms.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Form {
    /// A free row for each distinct value of the terms.
    Table,
    /// A smooth function of the terms.
    Curve(Link),
    /// The level nearest to the one term, for certain.
    Gate,
    /// As part of a [`Joint`].
    Joint,
}

/// A variable with its conditional distribution.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Node {
    /// Its name.
    pub name: String,
    /// What it is for.
    pub role: Role,
    /// Its levels, the lowest first if they are `ordered`.
    pub levels: Names,
    /// Whether a later level is more.
    pub ordered: bool,
    /// What each level counts as in a term, if not evenly from 0 to 1.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub scores: Option<Vec<f64>>,
    /// How it depends on its terms.
    pub form: Form,
    /// What it depends on.
    #[serde(default)]
    pub terms: Vec<Term>,
    /// An expert's table, for [`Form::Table`].
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub table: Option<Vec<Vec<f64>>>,
    /// An expert's values, by kind of parameter.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub values: BTreeMap<String, f64>,
    /// The kinds of parameter that no fit changes. `*` is all.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub fixed: Vec<String>,
    /// Whether it is fixed in the first group alone, as the traits that 0.1.0 saved are.
    #[serde(default)]
    pub anchor: bool,
    /// How many observations each row of the expert's values is worth.
    #[serde(default)]
    pub weight: f64,
    /// Nodes with the same name here have the same parameters.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub share: Option<String>,
    /// The same for slopes alone.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub share_slopes: Option<String>,
    /// Whether it has the same parameters in every group, as a task always does.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub common: bool,
    /// The mean and the spread of a normal prior on the logit of the guess, for [`Link::Guessing`].
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub guess_prior: Option<(f64, f64)>,
    /// Whether its table is reported as main effects and interactions on the logit scale.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub log_linear: bool,
}

impl Node {
    fn score(&self, level: usize) -> f64 {
        self.scores
            .as_ref()
            .map_or(level as f64 / (self.levels.len() - 1) as f64, |scores| scores[level])
    }

    fn check(&self) -> Result<()> {
        let (name, n) = (&self.name, self.levels.len());
        let is_trait = self.scores.is_some() && self.role != Role::Task;
        let most = if is_trait { MAX_POINTS } else { crate::answers::MAX_CATEGORIES };
        if !(2..=most).contains(&n) {
            fail!(Model, "{name:?} has {n} levels; expected 2 to {most}");
        }
        if let Some(scores) = &self.scores
            && (scores.len() != n
                || !scores.is_sorted_by(|a, b| a < b)
                || scores.iter().any(|score| !(-1e3..=1e3).contains(score)))
        {
            fail!(Model, "the scores of {name:?} must be {n} rising numbers from -1000 to 1000");
        }
        if !(0.0..=1e15).contains(&self.weight) {
            fail!(
                Model,
                "the weight of {name:?} is {}; expected a number of observations",
                self.weight
            );
        }
        if let Some((mean, spread)) = self.guess_prior
            && !((-10.0..=10.0).contains(&mean) && (0.01..=100.0).contains(&spread))
        {
            fail!(
                Model,
                "the prior on the guess of {name:?} is ({mean}, {spread}); expected a logit's mean \
                 from -10 to 10 and its spread from 0.01 to 100"
            );
        }
        match (self.form, self.terms.len(), self.role) {
            (Form::Table, 0, Role::Task) | (Form::Joint, _, Role::Task) => {
                fail!(Model, "item {name:?} has no skill; every item needs at least one")
            }
            (Form::Table, ..)
            | (Form::Joint, 0, _)
            | (Form::Gate, 1, _)
            | (Form::Curve(_), 1.., _) => Ok(()),
            (_, n, _) => fail!(Model, "the rule of {name:?} cannot take {n} terms"),
        }
    }
}

/// A distribution over the joint levels of some nodes: a free one, or a normal one of traits.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Joint {
    /// The nodes, whose form is [`Form::Joint`].
    pub nodes: Names,
    /// The profiles that can occur, if not all. Its items are the nodes, in order.
    pub structure: Option<Arc<Structure>>,
    /// Whether the nodes are traits, which are normal over their scores.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub normal: bool,
    /// Whether a fit may give those traits more points.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub refine: bool,
}

/// A network without fitted values.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Network {
    /// The nodes.
    pub nodes: Vec<Node>,
    /// The free joint distributions.
    pub joints: Vec<Joint>,
    /// Groups of learners. Each has its own parameters for the hidden nodes.
    pub groups: Names,
    /// Numbers about a person that shift the traits.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub covariates: Vec<Covariate>,
    /// Whether a row of a table goes without parameters if the prior rules it out. Compiling
    /// clears this where there is no such row, so that the saved form has it only if it matters.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub prune: bool,
    /// Whether a shared parameter takes the settings of all its nodes, and not of the first alone.
    /// It is cleared likewise.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub pool: bool,
}

/// A node's parents and the row of its table for each of their joint levels.
struct Family {
    /// The parents' positions, in the order in which the terms name them.
    parents: Vec<usize>,
    rows: Rows,
}

impl Network {
    fn names(&self) -> Result<Names> {
        Names::new(self.nodes.iter().map(|node| node.name.clone()).collect())
    }

    fn grid<'a>(&'a self, names: &'a Names, scope: &'a [usize], of: &str) -> Result<Grid<'a>> {
        let grid = Grid { nodes: &self.nodes, names, scope };
        if grid.len() > MAX_JOINT_LEVELS {
            fail!(
                TooLarge,
                "{of} spans {} variables with more than {MAX_JOINT_LEVELS} joint levels. Link \
                 them sparsely, through a hierarchy, a trait or gates",
                scope.len()
            );
        }
        Ok(grid)
    }

    /// Each node's family, after checking the nodes one by one.
    fn families(&self) -> Result<Vec<Arc<Family>>> {
        let names = self.names()?;
        if names.len() > MAX_ITEMS {
            fail!(TooLarge, "{} nodes are more than the limit of {MAX_ITEMS}", names.len());
        }
        self.nodes.iter().try_for_each(Node::check)?;
        // The items of a bank have the same terms.
        let (mut known, mut families) = (hashbrown::HashMap::new(), Vec::new());
        for node in &self.nodes {
            let key = (&node.terms, matches!(node.form, Form::Curve(_)));
            if !known.contains_key(&key) {
                known.insert(key, Arc::new(self.family(node, &names)?));
            }
            families.push(known[&key].clone());
        }
        Ok(families)
    }

    fn family(&self, node: &Node, names: &Names) -> Result<Family> {
        let (mut named, mut parents) = (Vec::new(), Vec::new());
        node.terms.iter().for_each(|term| term.variables(&mut named));
        for name in named {
            let parent = names.find(name).ok_or_else(|| {
                Error::Model(format!(
                    "{:?} depends on {name:?}, which is not in the network",
                    node.name
                ))
            })?;
            parents.extend((!parents.contains(&parent)).then_some(parent));
        }
        Ok(Family {
            rows: Rows::new(
                node,
                &self.grid(names, &parents, &format!("the table of {:?}", node.name))?,
            )?,
            parents,
        })
    }

    /// A joint distribution's factor over node positions, and its number of cells.
    fn joint_factor(&self, joint: &Joint, names: &Names, first: usize) -> Result<(Factor, usize)> {
        let scope =
            joint.nodes.iter().map(|name| names.position(name)).collect::<Result<Vec<_>>>()?;
        let n = self.grid(names, &scope, "the joint distribution")?.len();
        let Some(structure) = &joint.structure else {
            return Ok((
                Factor {
                    scope,
                    entries: (first..first + n).map(|cell| Entry::Cell(cell as u32)).collect(),
                },
                n,
            ));
        };
        if structure.items() != &joint.nodes || n != 1 << scope.len() {
            fail!(
                Model,
                "a structure over skills must have just those skills as its items, each with two \
                 levels"
            );
        }
        let (mut entries, states) = (vec![Entry::Zero; n], structure.states()?);
        for (state, cell) in states.iter().zip(first as u32..) {
            entries[sets::members(state).map(|skill| n >> (skill + 1)).sum::<usize>()] =
                Entry::Cell(cell);
        }
        Ok((Factor { scope, entries }, states.len()))
    }

    /// A node's parents, and its probabilities in one group of `model` for each of their joint
    /// levels, of which the last varies fastest. In a joint distribution, a node's parents are
    /// the nodes before it.
    pub fn conditional(
        &self,
        model: &Model,
        name: &str,
        group: usize,
    ) -> Result<(Names, Vec<f64>)> {
        let (names, design) = (self.names()?, model.design());
        let node = &self.nodes[names.position(name)?];
        let (n, prior) = (node.levels.len(), design.prior(model.cells(), group).cells(0));
        let mut first = 0;
        for joint in &self.joints {
            let (factor, n_cells) = self.joint_factor(joint, &names, first)?;
            first += n_cells;
            let Some(at) = joint.nodes.find(name) else { continue };
            let later = self.grid(&names, &factor.scope[at + 1..], name)?.len();
            let value = |entry: &Entry| {
                if let Entry::Cell(cell) = *entry { prior[cell as usize] } else { 0.0 }
            };
            let mut table: Vec<f64> = factor
                .entries
                .chunks(later)
                .map(|entries| entries.iter().map(value).sum())
                .collect();
            for row in table.chunks_mut(n) {
                let sum: f64 = row.iter().sum();
                row.iter_mut().for_each(|p| *p = if sum > 0.0 { *p / sum } else { 1.0 / n as f64 });
            }
            return Ok((Names::new(joint.nodes[..at].to_vec())?, table));
        }
        let cells = match design.variable_names.find(name).and_then(|at| design.variables[at].table)
        {
            Some(table) => &prior[table..],
            None => &model.cells()[design.table(design.item_names.position(name)?)],
        };
        let family = self.family(node, &names)?;
        let table = family
            .rows
            .classes
            .iter()
            .flat_map(|&row| &cells[usize::from(row) * n..][..n])
            .copied()
            .collect();
        Ok((Names::new(family.parents.iter().map(|&at| names[at].clone()).collect())?, table))
    }
}
