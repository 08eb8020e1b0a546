//! From a network to a design: first the graph, then the parameters, then the engine.

use std::ops::Range;
use std::sync::Arc;

use hashbrown::HashMap;

use super::builder::{Builder, Built, Site};
use super::{Family, Form, Joint, Network, Node, Role};
use crate::engine::{
    Engine, Entry, Factor, Factors, Graph, Inference, Mixture, Prior, Probe, Want,
};
use crate::model::cost::Choice;
use crate::model::{Design, Item, Spec, Variable};
use crate::parameters::Label;
use crate::structure::{spell_cycle, topological_order};
use crate::{Names, Result, error::fail};

/// Where a network's nodes stand among the variables, the probes and the cells of a prior.
struct Layout<'a> {
    network: &'a Network,
    names: Names,
    families: Vec<Arc<Family>>,
    tasks: Vec<usize>,
    /// The nodes that are hidden or have children, in the user's order.
    variables: Vec<usize>,
    /// The same with parents first, as the graph has them.
    sorted: Vec<usize>,
    is_variable: Vec<bool>,
    /// The first cell of each variable's own table.
    tables: Vec<Option<usize>>,
    /// The cells of each joint distribution.
    joints: Vec<(&'a Joint, Range<usize>)>,
    /// Each node's probe.
    probes: Vec<usize>,
    /// The graph, whose scopes hold the nodes' positions until [`Self::finish_graph`].
    graph: Graph,
}

/// The parameters, the items, and the cells of each group's prior.
type Tables = (Built, Vec<Item>, Vec<Range<usize>>);

impl<'a> Layout<'a> {
    fn new(network: &'a Network) -> Result<Self> {
        let (names, families, nodes) = (network.names()?, network.families()?, &network.nodes);
        let parents: Vec<_> = families.iter().map(|family| family.parents.clone()).collect();
        let (order, cycle) = topological_order(&parents);
        if let Some(cycle) = cycle {
            fail!(Model, "the network has a cycle: {}", spell_cycle(&names, &cycle));
        }
        network.check_parts()?;
        let mut is_variable: Vec<_> = nodes.iter().map(|node| node.role != Role::Task).collect();
        parents.iter().flatten().for_each(|&parent| is_variable[parent] = true);
        let tasks: Vec<_> = (0..nodes.len()).filter(|&at| nodes[at].role == Role::Task).collect();
        let variables: Vec<_> = (0..nodes.len()).filter(|&at| is_variable[at]).collect();
        let sorted: Vec<_> = order.into_iter().filter(|&at| is_variable[at]).collect();

        let sizes = sorted.iter().map(|&at| nodes[at].levels.len()).collect();
        let mut graph = Graph { sizes, ..Graph::default() };
        let (mut joints, mut tables) = (Vec::new(), vec![None; nodes.len()]);
        for joint in &network.joints {
            let (factor, n) = network.joint_factor(joint, &names, graph.n_cells)?;
            graph.factors.push(factor);
            joints.push((joint, graph.n_cells..graph.n_cells + n));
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
            tables[at] = Some(first);
            graph.n_cells += families[at].rows.len() * n;
        }
        let mut probes = vec![0; nodes.len()];
        for &at in tasks.iter().chain(variables.iter().filter(|&&at| nodes[at].role != Role::Task))
        {
            probes[at] = graph.probes.len();
            graph.probes.push(match is_variable[at] {
                true => {
                    Probe { scope: vec![at], classes: (0..nodes[at].levels.len() as u16).collect() }
                }
                false => {
                    Probe { scope: parents[at].clone(), classes: families[at].rows.classes.clone() }
                }
            });
        }
        Ok(Self {
            network,
            names,
            families,
            tasks,
            variables,
            sorted,
            is_variable,
            tables,
            joints,
            probes,
            graph,
        })
    }

    /// The positions of some nodes among the variables.
    fn as_variables(&self, nodes: &[usize]) -> Vec<usize> {
        nodes.iter().map(|at| self.variables.partition_point(|other| other < at)).collect()
    }

    /// Makes all parameters. `possible` holds the rows that can occur, for nodes that have others.
    fn build(&self, possible: &HashMap<usize, Vec<bool>>) -> Result<Tables> {
        let Network { nodes, groups, joints, .. } = self.network;
        let mut builder = Builder::default();
        let traits =
            joints.iter().filter(|joint| joint.normal).flat_map(|joint| joint.nodes.iter());
        builder.scales = traits.map(|name| (name.clone(), Default::default())).collect();
        let site = |at: usize, group, first| Site {
            node: &nodes[at],
            rows: &self.families[at].rows,
            possible: possible.get(&at).map_or(&[], |rows| rows),
            group,
            first,
            kinds: Vec::new(),
        };
        let add = |builder: &mut Builder, at: usize, group, first: usize| {
            let (node, site) = (&nodes[at], site(at, group, first));
            if node.weight > 0.0 {
                builder.weights.push((first..site.cell(site.rows.len(), 0), node.weight));
            }
            if !self.is_variable[at] || !(node.common || node.role == Role::Task) {
                return builder.add(site);
            }
            // A task has the same parameters in every group, also where it is part of the prior.
            let share = node.share.clone().or_else(|| Some(format!("\0{}", node.name)));
            builder.add(Site { node: &Node { share, ..node.clone() }, group: None, ..site })
        };
        let mut items = Vec::new();
        for &at in &self.tasks {
            let (categories, family) = (nodes[at].levels.len(), &self.families[at]);
            let rows = if self.is_variable[at] { categories } else { family.rows.len() };
            let table = builder.space.allocate(rows * categories);
            let parents = if self.is_variable[at] {
                let others = (0..rows * categories).filter(|cell| cell % (categories + 1) != 0);
                others.for_each(|cell| builder.space.set(table + cell, 0.0));
                self.as_variables(&[at])
            } else {
                add(&mut builder, at, None, table)?;
                self.as_variables(&family.parents)
            };
            items.push(Item { table, categories, right: categories - 1, parents });
        }
        let mut priors = Vec::new();
        for group in (0..groups.len().max(1)).map(|group| (!groups.is_empty()).then_some(group)) {
            // A prior is the weight of its one component, and then the cells.
            let start = builder.space.allocate(1 + self.graph.n_cells) + 1;
            priors.push(start - 1..start + self.graph.n_cells);
            for (joint, cells) in &self.joints {
                let first = start + cells.start;
                if joint.normal {
                    let member = |name: &String| Ok(site(self.names.position(name)?, group, first));
                    builder.add_normal(joint.nodes.iter().map(member).collect::<Result<_>>()?)?;
                } else {
                    let label = Label::new("profile", &joint.nodes[0]).in_group(group);
                    builder.add_profiles(label, first, cells.len());
                }
            }
            for &at in &self.variables {
                self.tables[at]
                    .map_or(Ok(()), |table| add(&mut builder, at, group, start + table))?;
            }
        }
        Ok((builder.finish(self.network.pool)?, items, priors))
    }

    /// Marks the zeros that no fit can change, which make the graph sparse, and numbers its
    /// variables with parents first.
    fn finish_graph(&mut self, built: &Built, priors: &[Range<usize>]) {
        let (cells, estimated) = (built.space.cells(&built.initial), built.space.estimated_cells());
        let is_zero = |cell: u32| {
            let mut places = priors.iter().map(|prior| prior.start + 1 + cell as usize);
            places.all(|at| cells[at] + estimated[at] == 0.0)
        };
        let Graph { factors, probes, .. } = &mut self.graph;
        for entry in factors.iter_mut().flat_map(|factor| &mut factor.entries) {
            if matches!(*entry, Entry::Cell(cell) if is_zero(cell)) {
                *entry = Entry::Zero;
            }
        }
        let mut places = vec![0; self.names.len()];
        self.sorted.iter().enumerate().for_each(|(place, &at)| places[at] = place);
        let scopes = factors.iter_mut().map(|factor| &mut factor.scope);
        let scopes = scopes.chain(probes.iter_mut().map(|probe| &mut probe.scope));
        scopes.flatten().for_each(|at| *at = places[*at]);
    }

    /// The names of the link that joins two variables of the graph.
    fn link(&self, one: usize, other: usize) -> Option<(String, String)> {
        let (one, other) = (self.sorted[one], self.sorted[other]);
        let has = |child: usize, parent: usize| self.families[child].parents.contains(&parent);
        let child = match has(other, one) {
            true => other,
            false => (0..self.names.len()).find(|&child| has(child, one) && has(child, other))?,
        };
        Some((self.names[one].clone(), self.names[child].clone()))
    }

    /// The rows that can occur, for each free table of which the prior rules some out. A shared
    /// row is possible if it is for any of its nodes. `start` is a prior at the initial values.
    fn possible_rows(&self, engine: &Arc<dyn Engine>, start: &[f64]) -> HashMap<usize, Vec<bool>> {
        let nodes = &self.network.nodes;
        let is_free = |&at: &usize| nodes[at].form == Form::Table && !nodes[at].terms.is_empty();
        let rows = |at: usize| (at, vec![false; self.families[at].rows.len()]);
        let mut possible: HashMap<_, _> = (0..nodes.len()).filter(is_free).map(rows).collect();
        // What underflows among even states does not at the initial values, and the other way round.
        for least in [1.0, 1e-3] {
            let values: Vec<_> = start.iter().map(|cell| cell.max(least)).collect();
            let mixture = Mixture::new(engine, Prior { values: &values, components: 1 });
            let Some(prior) = mixture.one(&[], &Factors::new(engine.probes(), []), Want::COUNTS)
            else {
                return HashMap::new();
            };
            for (&at, rows) in &mut possible {
                let (chances, width) = match self.tables[at] {
                    Some(table) => (&prior.cells[1 + table..], nodes[at].levels.len()),
                    None => (&prior.marginals[engine.probes().classes(self.probes[at])], 1),
                };
                for (row, chances) in rows.iter_mut().zip(chances.chunks(width)) {
                    *row |= chances.iter().any(|&chance| chance > 0.0);
                }
            }
        }
        let mut shared = HashMap::<&String, Vec<bool>>::new();
        for (at, rows) in &possible {
            if let Some(share) = &nodes[*at].share {
                let any = shared.entry(share).or_insert_with(|| rows.clone());
                any.iter_mut().zip(rows).for_each(|(any, own)| *any |= own);
            }
        }
        for (at, rows) in &mut possible {
            nodes[*at].share.iter().for_each(|share| rows.clone_from(&shared[share]));
        }
        possible.retain(|_, rows| rows.contains(&false));
        possible
    }
}

impl Network {
    fn check_parts(&self) -> Result<()> {
        let mut in_joints: Vec<_> =
            self.joints.iter().flat_map(|joint| joint.nodes.iter()).collect();
        let mut declared: Vec<_> = self
            .nodes
            .iter()
            .filter(|node| node.form == Form::Joint)
            .map(|node| &node.name)
            .collect();
        in_joints.sort();
        declared.sort();
        let is_odd =
            |joint: &Joint| joint.nodes.is_empty() || (joint.normal && joint.structure.is_some());
        if in_joints != declared || self.joints.iter().any(is_odd) {
            fail!(Model, "each node of the joint form must be in exactly one joint distribution");
        }
        if !self.nodes.iter().any(|node| node.role == Role::Skill) {
            fail!(Model, "a network needs at least one skill");
        }
        Ok(())
    }

    pub(in crate::model) fn compile(self) -> Result<Design> {
        let mut layout = Layout::new(&self)?;
        let links =
            layout.graph.factors.iter().map(|own| layout.as_variables(&own.scope)).collect();
        let (mut built, mut items, mut priors) = layout.build(&HashMap::new())?;
        layout.finish_graph(&built, &priors);
        let graph = &layout.graph;
        let choice = Choice::new(graph, |limit| graph.count_up_to(limit), |a, b| layout.link(a, b));
        let engine = choice.compile(graph, || Ok(graph.list()))?;

        let mut prune =
            self.prune && graph.factors.iter().any(|own| own.entries.contains(&Entry::Zero));
        if prune {
            let start = &built.space.cells(&built.initial)[priors[0].clone()];
            let possible = layout.possible_rows(&engine, start);
            prune = !possible.is_empty();
            if prune {
                (built, items, priors) = layout.build(&possible)?;
            }
        }
        let named = |positions: &[usize]| {
            Names::new(positions.iter().map(|&at| layout.names[at].clone()).collect())
        };
        let variable = |&at: &usize| Variable {
            probe: layout.probes[at],
            reported: self.nodes[at].role == Role::Skill,
            table: layout.tables[at],
            levels: self.nodes[at].levels.clone(),
            grid: self.nodes[at].scores.clone(),
        };
        Ok(Design {
            engine,
            cost: choice.cost,
            space: built.space,
            initial: built.initial,
            pseudo_counts: built.pseudo_counts,
            item_names: named(&layout.tasks)?,
            items,
            variable_names: named(&layout.variables)?,
            variables: layout.variables.iter().map(variable).collect(),
            links,
            priors,
            components: 1,
            shifts: Default::default(),
            spec: Spec::Network(Self { prune, pool: built.pooled, ..self }),
        })
    }
}
