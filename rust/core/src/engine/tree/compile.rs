//! Runs variable elimination once, symbolically, and records the arithmetic (Darwiche, 2003).
//!
//! A table holds only its feasible rows. Each is a key, with a variable's value always in the
//! same bits, and the node that computes the row. Equal sums become one node, so the circuit is
//! often smaller than the junction tree that it comes from.

use std::hash::BuildHasher;

use hashbrown::{DefaultHashBuilder, HashMap, HashTable};

use super::circuit::{Circuit, Nodes, Term};
use super::order::{Elimination, MAX_WIDTH};
use crate::engine::{Entry, Graph, Probes};
use crate::runtime::checkpoint;

/// A table is rescaled once it multiplies this many factors that were not.
const RESCALE_AFTER: usize = 64;

struct Table {
    scope: Vec<usize>,
    keys: Vec<u128>,
    nodes: Vec<u32>,
    unscaled: usize,
}

struct Compiler<'a> {
    graph: &'a Graph,
    /// Each variable's bits in a key.
    bits: Vec<u128>,
    nodes: Nodes,
    known: HashTable<u32>,
    hasher: DefaultHashBuilder,
}

/// Gives each variable bits that nothing in its clique has, if there is room.
fn place(graph: &Graph, order: &Elimination) -> Option<Vec<u128>> {
    let mut bits = vec![0u128; graph.sizes.len()];
    for clique in order.cliques.iter().rev() {
        let taken = clique[1..].iter().fold(0, |taken, &other| taken | bits[other]);
        let ones = graph.sizes[clique[0]].max(2).next_power_of_two() as u128 - 1;
        let room = MAX_WIDTH as u32 - ones.count_ones();
        bits[clique[0]] = (0..=room).map(|shift| ones << shift).find(|bits| bits & taken == 0)?;
    }
    Some(bits)
}

impl Compiler<'_> {
    /// The node for a sum of products.
    fn sum(&mut self, terms: &mut [Term]) -> u32 {
        terms.iter_mut().for_each(|term| term.sort_unstable());
        terms.sort_unstable();
        if let Some(node) = self.nodes.alias(terms) {
            return node;
        }
        let Self { nodes, known, hasher, .. } = self;
        let hash = hasher.hash_one(&*terms);
        if let Some(&node) = known.find(hash, |&node| nodes.terms(node) == terms) {
            return node;
        }
        let node = nodes.push(terms, false);
        known.insert_unique(hash, node, |&node| hasher.hash_one(nodes.terms(node)));
        node
    }

    fn table(&self, scope: &[usize], leaves: impl Iterator<Item = Option<u32>>) -> Table {
        let graph = self.graph;
        let mut table =
            Table { scope: scope.to_vec(), keys: Vec::new(), nodes: Vec::new(), unscaled: 1 };
        for (mut row, leaf) in leaves.enumerate() {
            let mut key = 0;
            for &variable in scope.iter().rev() {
                key |=
                    ((row % graph.sizes[variable]) as u128) << self.bits[variable].trailing_zeros();
                row /= graph.sizes[variable];
            }
            let is_set = |variable: usize| key & self.bits[variable] != 0;
            let feasible = scope
                .iter()
                .all(|&a| !is_set(a) || scope.iter().all(|&b| is_set(b) || !graph.implies(a, b)));
            if let Some(leaf) = leaf.filter(|_| feasible) {
                table.keys.push(key);
                table.nodes.push(leaf);
            }
        }
        table
    }

    fn unit(&self) -> Table {
        Table { scope: Vec::new(), keys: vec![0], nodes: vec![self.nodes.one()], unscaled: 0 }
    }

    /// The product of two tables, with a variable summed out if one is given.
    fn join(&mut self, a: Table, b: Table, summed: Option<usize>) -> Table {
        let mask = |variables: &mut dyn Iterator<Item = &usize>| {
            variables.fold(0, |mask, &at| mask | self.bits[at])
        };
        let shared = mask(&mut a.scope.iter()) & mask(&mut b.scope.iter());
        let only_b: Vec<_> = b.scope.iter().copied().filter(|at| !a.scope.contains(at)).collect();
        // For each variable of `a` alone: its bit, and those of `b` that its 1 and its 0 force.
        let forced = |&own: &usize| {
            let ones = mask(&mut only_b.iter().filter(|&&other| self.graph.implies(own, other)));
            let zeros = mask(&mut only_b.iter().filter(|&&other| self.graph.implies(other, own)));
            (ones | zeros != 0 && self.bits[own] & shared == 0).then_some((
                self.bits[own],
                ones,
                zeros,
            ))
        };
        let forced: Vec<_> = a.scope.iter().filter_map(forced).collect();
        let mut matching: HashMap<u128, Vec<u32>> = HashMap::new();
        b.keys
            .iter()
            .enumerate()
            .for_each(|(row, key)| matching.entry(key & shared).or_default().push(row as u32));

        let kept = !summed.map_or(0, |variable| self.bits[variable]);
        let mut products: Vec<(u128, Term)> = Vec::new();
        for (&key, &node) in a.keys.iter().zip(&a.nodes) {
            checkpoint();
            let (mut ones, mut zeros) = (0, 0);
            for forced in &forced {
                if key & forced.0 != 0 { ones |= forced.1 } else { zeros |= forced.2 }
            }
            for &row in matching.get(&(key & shared)).into_iter().flatten() {
                let other = b.keys[row as usize];
                if other & ones == ones && other & zeros == 0 {
                    products.push(((key | other) & kept, [node, b.nodes[row as usize]]));
                }
            }
        }
        products.sort_unstable_by_key(|product| product.0);
        let scope =
            a.scope.iter().chain(&only_b).copied().filter(|&at| Some(at) != summed).collect();
        let mut table =
            Table { scope, keys: Vec::new(), nodes: Vec::new(), unscaled: a.unscaled + b.unscaled };
        let mut terms = Vec::new();
        for row in products.chunk_by(|a, b| a.0 == b.0) {
            checkpoint();
            terms.clear();
            terms.extend(row.iter().map(|product| product.1));
            table.keys.push(row[0].0);
            table.nodes.push(self.sum(&mut terms));
        }
        table
    }

    fn rescale_if_due(&mut self, table: &mut Table) {
        // A large table may wait a little for a smaller one.
        if table.unscaled < RESCALE_AFTER * if table.nodes.len() > 16 { 2 } else { 1 } {
            return;
        }
        let mut terms: Vec<_> = table.nodes.iter().map(|&node| [node, self.nodes.one()]).collect();
        terms.sort_unstable();
        terms.dedup();
        let scale = self.nodes.push(&terms, true);
        table.nodes.iter_mut().for_each(|node| *node = self.sum(&mut [[*node, scale]]));
        table.unscaled = 0;
    }

    /// Multiplies the tables, those with the smallest joint scope first, and sums a variable out.
    fn eliminate(&mut self, mut tables: Vec<Table>, variable: Option<usize>) -> Table {
        const REACH: usize = 12;
        tables.sort_by_key(|table| std::cmp::Reverse((table.scope.len(), table.keys.len())));
        loop {
            let first = tables.len().saturating_sub(REACH);
            let size = |&(i, j): &(usize, usize)| {
                let (a, b): (&Table, &Table) = (&tables[i], &tables[j]);
                let width =
                    a.scope.len() + b.scope.iter().filter(|at| !a.scope.contains(at)).count();
                (width, a.keys.len() + b.keys.len())
            };
            let pair = (first..tables.len())
                .flat_map(|j| (first..j).map(move |i| (i, j)))
                .min_by_key(size);
            let (a, b) = match pair {
                Some((i, j)) => (tables.remove(j), tables.remove(i)),
                None => (self.unit(), tables.pop().unwrap_or_else(|| self.unit())),
            };
            let (large, small) = if a.keys.len() > b.keys.len() { (a, b) } else { (b, a) };
            let mut table = self.join(large, small, variable.filter(|_| tables.is_empty()));
            self.rescale_if_due(&mut table);
            if tables.is_empty() {
                return table;
            }
            tables.push(table);
        }
    }
}

/// The steps of `order`, each soon after those whose messages it takes, while they are in cache.
fn depth_first(order: &Elimination, turn: &[usize]) -> Vec<usize> {
    let mut children = vec![Vec::new(); turn.len() + 1];
    for (step, clique) in order.cliques.iter().enumerate() {
        children[clique[1..].iter().map(|&at| turn[at]).min().unwrap_or(turn.len())].push(step);
    }
    let (mut open, mut steps) = (children[turn.len()].clone(), Vec::new());
    while let Some(step) = open.pop() {
        steps.push(step);
        open.extend(children[step].iter().rev());
    }
    steps.reverse();
    steps
}

/// The circuit of a graph, unless a clique's values need more bits than a key has.
pub(super) fn compile(graph: &Graph, probes: &Probes, order: &Elimination) -> Option<Circuit> {
    let nodes = Nodes::new(probes.n_classes() + graph.n_cells);
    let one = nodes.one();
    let mut compiler = Compiler {
        graph,
        bits: place(graph, order)?,
        nodes,
        known: HashTable::new(),
        hasher: Default::default(),
    };
    let n = graph.sizes.len();
    let mut turn = vec![0; n];
    order.cliques.iter().enumerate().for_each(|(step, clique)| turn[clique[0]] = step);
    let mut buckets: Vec<Vec<Table>> = (0..=n).map(|_| Vec::new()).collect();
    let file = |table: Table, buckets: &mut [Vec<Table>]| {
        buckets[table.scope.iter().map(|&at| turn[at]).min().unwrap_or(n)].push(table);
    };
    for factor in &graph.factors {
        let leaf = |entry: &Entry| match *entry {
            Entry::Zero => None,
            Entry::One => Some(one),
            Entry::Cell(cell) => Some(probes.n_classes() as u32 + cell),
        };
        file(compiler.table(&factor.scope, factor.entries.iter().map(leaf)), &mut buckets);
    }
    for (index, probe) in graph.probes.iter().enumerate() {
        let leaf = |&class: &u16| Some(probes.classes(index).start as u32 + u32::from(class));
        file(compiler.table(&probe.scope, probe.classes.iter().map(leaf)), &mut buckets);
    }
    for step in depth_first(order, &turn) {
        let variable = Some(order.cliques[step][0]);
        let message = compiler.eliminate(std::mem::take(&mut buckets[step]), variable);
        file(message, &mut buckets);
    }
    let whole = compiler.eliminate(std::mem::take(&mut buckets[n]), None);
    let Compiler { nodes, known, .. } = compiler;
    drop(known);
    let root = whole.nodes.first().copied().unwrap_or(nodes.zero());
    Some(Circuit::new(&nodes, root))
}
