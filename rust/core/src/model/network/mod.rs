//! Bayesian networks of hidden skills and observed tasks (Almond et al., 2015).
//!
//! An observed node without children is an item whose classes are the rows of its table. Every
//! other node is a variable of the engine's graph. An observed one of those is also an item,
//! whose answer is its level.

mod conditional;
mod term;

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

pub use term::Term;

use super::cost::Choice;
use super::{Design, Item, Model, Spec, Variable};
use crate::engine::{Entry, Factor, Graph, Probe};
use crate::parameters::{Label, Link};
use crate::structure::{MAX_ITEMS, Structure, sets, spell_cycle, topological_order};
use crate::{Error, Names, Result, error::fail};
use conditional::{Builder, Rows};
use term::Grid;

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
    /// Whether it is fixed in the first group alone, which then sets the scale.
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
}

impl Node {
    fn score(&self, level: usize) -> f64 {
        self.scores
            .as_ref()
            .map_or(level as f64 / (self.levels.len() - 1) as f64, |scores| scores[level])
    }

    fn check(&self) -> Result<()> {
        let (name, n, most) = (&self.name, self.levels.len(), crate::answers::MAX_CATEGORIES);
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

/// A free distribution over the joint levels of some nodes.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Joint {
    /// The nodes, whose form is [`Form::Joint`].
    pub nodes: Names,
    /// The profiles that can occur, if not all. Its items are the nodes, in order.
    pub structure: Option<Arc<Structure>>,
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
}

/// A node's parents and the row of its table for each of their joint levels.
struct Family {
    /// The parents' positions, in the order in which the terms name them.
    parents: Vec<usize>,
    rows: Rows,
}

/// A table of the prior.
enum Part<'a> {
    Node(usize),
    /// A joint distribution and its number of profiles.
    Joint(&'a Joint, usize),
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
    fn families(&self) -> Result<Vec<Family>> {
        let names = self.names()?;
        if names.len() > MAX_ITEMS {
            fail!(TooLarge, "{} nodes are more than the limit of {MAX_ITEMS}", names.len());
        }
        self.nodes.iter().try_for_each(Node::check)?;
        self.nodes.iter().map(|node| self.family(node, &names)).collect()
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
        let n = self.grid(names, &scope, "the free joint distribution of the skills")?.len();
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

    pub(super) fn compile(self) -> Result<Design> {
        let (names, families, nodes) = (self.names()?, self.families()?, &self.nodes);
        let parents: Vec<_> = families.iter().map(|family| family.parents.clone()).collect();
        let (order, cycle) = topological_order(&parents);
        if let Some(cycle) = cycle {
            fail!(Model, "the network has a cycle: {}", spell_cycle(&names, &cycle));
        }
        let mut in_joints: Vec<_> =
            self.joints.iter().flat_map(|joint| joint.nodes.iter()).collect();
        let mut declared: Vec<_> =
            nodes.iter().filter(|node| node.form == Form::Joint).map(|node| &node.name).collect();
        in_joints.sort();
        declared.sort();
        if in_joints != declared || self.joints.iter().any(|joint| joint.nodes.is_empty()) {
            fail!(Model, "each node of the joint form must be in exactly one joint distribution");
        }
        let mut is_variable: Vec<_> = nodes.iter().map(|node| node.role != Role::Task).collect();
        parents.iter().flatten().for_each(|&parent| is_variable[parent] = true);
        let tasks: Vec<_> = (0..nodes.len()).filter(|&at| nodes[at].role == Role::Task).collect();
        let variables: Vec<_> = (0..nodes.len()).filter(|&at| is_variable[at]).collect();
        if !nodes.iter().any(|node| node.role == Role::Skill) {
            fail!(Model, "a network needs at least one skill");
        }

        // The graph has parents first. The design keeps the user's order.
        let sorted: Vec<_> = order.into_iter().filter(|&at| is_variable[at]).collect();
        let mut places = vec![0; nodes.len()];
        sorted.iter().enumerate().for_each(|(place, &at)| places[at] = place);
        let mut graph = Graph {
            sizes: sorted.iter().map(|&at| nodes[at].levels.len()).collect(),
            ..Graph::default()
        };
        let (mut parts, mut tables) = (Vec::new(), vec![None; nodes.len()]);
        for joint in &self.joints {
            let (factor, n) = self.joint_factor(joint, &names, graph.n_cells)?;
            graph.factors.push(factor);
            parts.push((Part::Joint(joint, n), graph.n_cells));
            graph.n_cells += n;
        }
        for &at in variables.iter().filter(|&&at| nodes[at].form != Form::Joint) {
            let (first, n) = (graph.n_cells, nodes[at].levels.len());
            let row = |&row: &u16| {
                (0..n).map(move |level| Entry::Cell((first + usize::from(row) * n + level) as u32))
            };
            graph.factors.push(Factor {
                scope: [&parents[at][..], &[at]].concat(),
                entries: families[at].rows.classes.iter().flat_map(row).collect(),
            });
            parts.push((Part::Node(at), first));
            tables[at] = Some(first);
            graph.n_cells += families[at].rows.len() * n;
        }
        let as_variables = |scope: &[usize]| {
            scope.iter().map(|at| variables.partition_point(|other| other < at)).collect()
        };
        let links = graph.factors.iter().map(|factor| as_variables(&factor.scope)).collect();
        let hidden = variables.iter().filter(|&&at| nodes[at].role != Role::Task);
        let probed: Vec<_> = tasks.iter().chain(hidden).copied().collect();
        let probe = |&at: &usize| match is_variable[at] {
            true => {
                Probe { scope: vec![at], classes: (0..nodes[at].levels.len() as u16).collect() }
            }
            false => {
                Probe { scope: parents[at].clone(), classes: families[at].rows.classes.clone() }
            }
        };
        graph.probes = probed.iter().map(probe).collect();

        let (mut builder, mut weights, mut items) = (Builder::default(), Vec::new(), Vec::new());
        let mut add = |builder: &mut Builder, at: usize, group, first: usize| {
            weights.push((
                first..first + families[at].rows.len() * nodes[at].levels.len(),
                nodes[at].weight,
            ));
            // A task has the same parameters in every group, also where it is part of the prior.
            let own = (nodes[at].role == Role::Task && nodes[at].share.is_none())
                .then(|| format!("\0{at}"));
            builder.add(
                &Node { share: own.or(nodes[at].share.clone()), ..nodes[at].clone() },
                &families[at].rows,
                group,
                first,
            )
        };
        for (&at, probe) in tasks.iter().zip(&graph.probes) {
            let categories = nodes[at].levels.len();
            let table = builder.space.allocate(
                categories * if is_variable[at] { categories } else { families[at].rows.len() },
            );
            if is_variable[at] {
                (0..categories * categories)
                    .filter(|cell| cell % (categories + 1) != 0)
                    .for_each(|cell| builder.space.set(table + cell, 0.0));
            } else {
                add(&mut builder, at, None, table)?;
            }
            items.push(Item {
                table,
                categories,
                right: categories - 1,
                parents: as_variables(&probe.scope),
            });
        }
        let mut priors = Vec::new();
        for group in 0..self.groups.len().max(1) {
            let (start, group) = (
                builder.space.allocate(1 + graph.n_cells),
                (!self.groups.is_empty()).then_some(group),
            );
            for (part, first) in &parts {
                match *part {
                    Part::Node(at) => add(
                        &mut builder,
                        at,
                        group.filter(|_| nodes[at].role != Role::Task),
                        start + 1 + first,
                    )?,
                    Part::Joint(joint, n) => {
                        let label = Label {
                            group,
                            ..Label::new(
                                "profile",
                                if self.joints.len() > 1 { &joint.nodes[0] } else { "" },
                            )
                        };
                        let profiles = builder.space.distribution(std::iter::repeat_n(label, n));
                        builder.space.fill(start + 1 + first, profiles);
                        builder.initial.extend(std::iter::repeat_n(1.0 / n as f64, n));
                    }
                }
            }
            priors.push(start..builder.space.n_cells());
        }
        let Builder { space, initial, .. } = builder;
        let (cells, estimated) = (space.cells(&initial), space.estimated_cells());
        let mut pseudo_counts = Vec::new();
        for (span, weight) in weights.into_iter().filter(|(_, weight)| *weight > 0.0) {
            pseudo_counts.resize(cells.len(), 0.0);
            span.for_each(|cell| pseudo_counts[cell] = weight * cells[cell] * estimated[cell]);
        }

        // Zeros that no fit can change make the graph sparse.
        let is_zero = |cell: u32| {
            priors
                .iter()
                .map(|prior| prior.start + 1 + cell as usize)
                .all(|at| cells[at] + estimated[at] == 0.0)
        };
        for entry in graph.factors.iter_mut().flat_map(|factor| &mut factor.entries) {
            if matches!(*entry, Entry::Cell(cell) if is_zero(cell)) {
                *entry = Entry::Zero;
            }
        }
        let scopes = graph
            .factors
            .iter_mut()
            .map(|factor| &mut factor.scope)
            .chain(graph.probes.iter_mut().map(|probe| &mut probe.scope));
        scopes.flatten().for_each(|at| *at = places[*at]);
        let link = |one: usize, other: usize| {
            let (one, other) = (sorted[one], sorted[other]);
            let child = if parents[other].contains(&one) {
                other
            } else {
                parents.iter().position(|of| of.contains(&one) && of.contains(&other))?
            };
            Some((names[one].clone(), names[child].clone()))
        };
        let choice = Choice::new(&graph, |limit| graph.count_up_to(limit), link);
        let engine = choice.compile(&graph, || Ok(graph.list()))?;
        let mut probes = vec![0; nodes.len()];
        probed.iter().enumerate().for_each(|(probe, &at)| probes[at] = probe);
        let named = |positions: &[usize]| {
            Names::new(positions.iter().map(|&at| names[at].clone()).collect())
        };
        Ok(Design {
            engine,
            cost: choice.cost,
            space,
            initial,
            pseudo_counts,
            item_names: named(&tasks)?,
            items,
            variable_names: named(&variables)?,
            variables: variables
                .iter()
                .map(|&at| Variable {
                    probe: probes[at],
                    reported: nodes[at].role == Role::Skill,
                    table: tables[at],
                    levels: nodes[at].levels.clone(),
                })
                .collect(),
            links,
            priors,
            components: 1,
            spec: Spec::Network(self),
        })
    }
}
