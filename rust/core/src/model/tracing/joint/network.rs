//! A dynamic Bayesian network, as a chain over the joint levels of its hidden nodes.
//!
//! The parameters are those of an ordinary network of two slices. Only states that can be reached
//! are listed, and only moves that no fixed zero rules out.

use std::sync::Arc;

use hashbrown::HashMap;
use serde::{Deserialize, Serialize};

use super::{Design, Spec, check_size};
use crate::engine::chain::{Chain, Edges, Item};
use crate::model::network::{Form, Network, Role};
use crate::model::{self, Model};
use crate::parameters::Space;
use crate::structure::sets;
use crate::{Names, Result, error::fail};

/// The chance of gaining a skill between two slices, unless the author says otherwise.
pub(super) const LEARN: f64 = 0.15;
const ADVICE: &str = "Fit and smooth unroll(n), or filter with learner(factored=True)";

/// A network of one slice, and the next slice's version of some of its hidden nodes.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct DynamicNetwork {
    /// The nodes of both slices. Tasks are in the first alone, and groups differ only there.
    pub network: Network,
    /// The names of a node and of its next version. Any other hidden node keeps its level.
    pub next: Vec<(String, String)>,
}

/// A cell for each joint level of some nodes, of which the last varies fastest.
struct Table {
    scope: Vec<usize>,
    cells: Vec<Option<u32>>,
}

/// Lists the joint levels of some nodes that no table rules out.
struct Search<'a> {
    sizes: &'a [usize],
    /// The nodes in order, each with the tables that it completes.
    nodes: Vec<(usize, Vec<&'a Table>)>,
}

impl Table {
    fn cell(&self, sizes: &[usize], levels: &[u8]) -> Option<u32> {
        self.cells
            [self.scope.iter().fold(0, |at, &node| at * sizes[node] + usize::from(levels[node]))]
    }
}

impl<'a> Search<'a> {
    fn new(sizes: &'a [usize], nodes: &[usize], tables: &'a [Table]) -> Self {
        let last = |table: &Table| nodes.iter().rfind(|node| table.scope.contains(node)).copied();
        let completed = |node| tables.iter().filter(|table| last(table) == Some(node)).collect();
        Self { sizes, nodes: nodes.iter().map(|&node| (node, completed(node))).collect() }
    }

    fn each(
        &self,
        depth: usize,
        (levels, factors): (&mut [u8], &mut Vec<u32>),
        found: &mut impl FnMut(&[u8], &[u32]) -> Result<()>,
    ) -> Result<()> {
        let Some((node, tables)) = self.nodes.get(depth) else { return found(levels, factors) };
        let before = factors.len();
        for level in 0..self.sizes[*node] {
            levels[*node] = level as u8;
            factors.extend(tables.iter().map_while(|table| table.cell(self.sizes, levels)));
            if factors.len() == before + tables.len() {
                self.each(depth + 1, (levels, factors), found)?;
            }
            factors.truncate(before);
        }
        Ok(())
    }
}

/// The states found so far.
#[derive(Default)]
struct States {
    list: Vec<Vec<u8>>,
    places: HashMap<Vec<u8>, usize>,
}

impl States {
    fn place(&mut self, state: Vec<u8>) -> usize {
        *self.places.entry(state).or_insert_with_key(|state| {
            self.list.push(state.clone());
            self.list.len() - 1
        })
    }
}

impl DynamicNetwork {
    pub(in crate::model::tracing) fn compile(self) -> Result<Design> {
        let mut network = self.network.clone();
        for node in &mut network.nodes {
            node.common |= self.next.iter().any(|(_, next)| *next == node.name);
        }
        let design = model::Design::new(model::Spec::Network(network))?;
        let mut design = Arc::into_inner(design).expect("nothing else holds a new design");
        if let Some(name) =
            design.item_names.iter().find(|&name| design.variable_names.find(name).is_some())
        {
            fail!(
                Model,
                "task {name:?} is the parent of another node, which a dynamic network \
                 cannot follow"
            );
        }
        // A twin whose cells hold their own positions tells the cell behind each entry of a table.
        let mut positions = Space::default();
        positions.allocate(design.space.n_cells());
        (0..design.space.n_cells()).for_each(|cell| positions.set(cell, cell as f64));
        let mut space = std::mem::replace(&mut design.space, positions);
        for (_, next) in &self.next {
            space.rename(next, "guess", "learn");
            space.rename(next, "slip", "forget");
        }
        let (values, pseudo_counts) = (design.initial.clone(), design.pseudo_counts.clone());
        let cells = space.cells(&values).into_iter().zip(space.estimated_cells());
        let possible: Vec<_> = cells.map(|(cell, estimated)| cell + estimated > 0.0).collect();
        let chain = match self.list(&Model::with_values(Arc::new(design), Vec::new())?, &possible) {
            Err(error @ crate::Error::TooLarge(_)) => Err(error),
            other => Ok(other?),
        };
        Ok(Design {
            pseudo_counts,
            ..Design::of_chain(Spec::DynamicNetwork(self), space, values, chain)
        })
    }

    fn table(
        &self,
        twin: &Model,
        names: &Names,
        (node, group): (usize, usize),
        possible: &[bool],
    ) -> Result<Table> {
        let (parents, cells) = self.network.conditional(twin, &names[node], group)?;
        let scope = parents.iter().chain([&names[node]]).map(|name| names.position(name));
        let cells = cells.iter().map(|&cell| possible[cell as usize].then_some(cell as u32));
        Ok(Table { scope: scope.collect::<Result<_>>()?, cells: cells.collect() })
    }

    /// The free joint distributions, whose cells come first in the prior, after its weight.
    fn joints(
        &self,
        twin: &Model,
        names: &Names,
        sizes: &[usize],
        group: usize,
    ) -> Result<Vec<Table>> {
        let (mut first, mut tables) = (twin.design().priors[group].start as u32 + 1, Vec::new());
        for joint in &self.network.joints {
            let scope: Vec<_> =
                joint.nodes.iter().map(|name| names.position(name)).collect::<Result<_>>()?;
            let n: usize = scope.iter().map(|&node| sizes[node]).product();
            let states = joint.structure.as_ref().map(|own| own.states()).transpose()?;
            let place = |at: usize| match states {
                Some(states) => {
                    let held = (0..scope.len()).filter(|skill| at & (n >> (skill + 1)) != 0);
                    states.position(&sets::of(scope.len(), held))
                }
                None => Some(at),
            };
            let cells = (0..n).map(|at| Some(first + place(at)? as u32)).collect();
            first += states.map_or(n, |states| states.len()) as u32;
            tables.push(Table { scope, cells });
        }
        Ok(tables)
    }

    fn list(&self, twin: &Model, possible: &[bool]) -> Result<Chain> {
        let nodes = &self.network.nodes;
        let names = Names::new(nodes.iter().map(|node| node.name.clone()).collect())?;
        let sizes: Vec<_> = nodes.iter().map(|node| node.levels.len()).collect();
        let (mut becomes, mut later): (Vec<_>, _) = ((0..nodes.len()).collect(), Vec::new());
        for (now, next) in &self.next {
            let (now, next) = (names.position(now)?, names.position(next)?);
            if nodes[now].role == Role::Task
                || nodes[next].role == Role::Task
                || sizes[now] != sizes[next]
            {
                fail!(Model, "{:?} cannot be the next version of {:?}", names[next], names[now]);
            }
            becomes[now] = next;
            later.push(next);
        }
        let is_task = |&node: &usize| nodes[node].role == Role::Task;
        let (tasks, hidden): (Vec<_>, Vec<_>) =
            (0..nodes.len()).filter(|node| !later.contains(node)).partition(is_task);
        if hidden.len() > 255 {
            check_size(usize::MAX, ADVICE)?;
        }
        let tables = |of: &[usize], group: usize, possible: &[bool]| -> Result<Vec<Table>> {
            let own = of.iter().filter(|&&node| nodes[node].form != Form::Joint);
            own.map(|&node| self.table(twin, &names, (node, group), possible)).collect()
        };

        let (mut states, mut moves) = (States::default(), Vec::new());
        let (mut levels, mut factors) = (vec![0; nodes.len()], Vec::new());
        let groups = self.network.groups.len().max(1);
        let width = hidden.len().max(tasks.len()).max(groups).max(16);
        for group in 0..groups {
            let (mut initial, mut edges) = (tables(&hidden, group, possible)?, Edges::default());
            initial.extend(self.joints(twin, &names, &sizes, group)?);
            let search = Search::new(&sizes, &hidden, &initial);
            search.each(0, (&mut levels, &mut factors), &mut |levels, factors| {
                let state = states.place(hidden.iter().map(|&node| levels[node]).collect());
                edges.push(0, state, factors);
                check_size(states.list.len() * width, ADVICE)
            })?;
            moves.push(edges);
        }
        let (transitions, mut later_moves) = (tables(&later, 0, possible)?, Edges::default());
        let (search, mut from) = (Search::new(&sizes, &later, &transitions), 0);
        while from < states.list.len() {
            hidden.iter().zip(&states.list[from]).for_each(|(&node, &level)| levels[node] = level);
            search.each(0, (&mut levels, &mut factors), &mut |levels, factors| {
                let to = states.place(hidden.iter().map(|&node| levels[becomes[node]]).collect());
                later_moves.push(from, to, factors);
                check_size(later_moves.ends.len().max(states.list.len() * width), ADVICE)
            })?;
            from += 1;
        }

        let mut items = Vec::new();
        for (table, &task) in tables(&tasks, 0, &vec![true; possible.len()])?.iter().zip(&tasks) {
            let row = |state: &Vec<u8>| {
                hidden.iter().zip(state).for_each(|(&node, &level)| levels[node] = level);
                table.cell(&sizes, &levels).expect("every cell of a task is kept")
            };
            items.push(Item {
                categories: sizes[task],
                right: twin.design().items[items.len()].right,
                rows: states.list.iter().map(row).collect(),
            });
        }
        moves.push(later_moves);
        let reported =
            hidden.iter().enumerate().filter(|&(_, &node)| nodes[node].role == Role::Skill);
        let skills = reported.map(|(at, &node)| (at, sizes[node] as u8 - 1)).collect();
        Ok(Chain { states: states.list, skills, groups, moves, by_item: None, items })
    }
}
