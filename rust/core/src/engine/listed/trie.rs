//! The E-step on a list of states, sharing work between patterns that begin alike.
//!
//! The patterns form a trie with one item at each depth. A node holds a mass for each distinct
//! projection of the states on the items not yet used: the prior times the factors so far. Using
//! an item merges the projections that differ only in it, so the vectors shrink as the trie fans
//! out, and the next item is always the one that shrinks them most. A branch ends in
//! [`Blocks`] where a cost model says that branching further would not pay. The way back carries
//! derivatives, which give the expected counts.
//!
//! Which nodes run in parallel is fixed when the trie is built, and their sums are added in
//! order, so the result does not depend on the number of threads.

use std::sync::{Arc, OnceLock};

use rayon::prelude::*;

use super::Listed;
use super::block::{AnyPlan, Blocks, Job, LANES, LaneCounts};
use super::plan::Plan;
use super::projection::Projections;
use super::tables::part_sizes;
use crate::answers::{Answer, Responses};
use crate::engine::{Bound, Counts, Cycles, Factors, Prior};
use crate::numeric::grid::with_arch;
use crate::numeric::lanes::Scratch;
use crate::runtime::{Control, checkpoint};
use crate::{add_scaled, dot, parallel};

const MAX_DEPTH: usize = 32;
/// Work is cut into about this many tasks, of between these numbers of cycles.
const TASKS: f64 = 24.0;
const TASK_CYCLES: (f64, f64) = (1e5, 1e8);

/// What the nodes at one depth share.
struct Level {
    projections: Projections,
    /// The sizes of each term's parts, if halves would share little.
    parts: Option<Vec<(usize, usize)>>,
    plan: OnceLock<AnyPlan>,
    step: OnceLock<Step>,
}

/// The use of one more item.
struct Step {
    item: usize,
    classes: usize,
    /// Each projection's place in a table of classes by the next level's projections.
    slots: Vec<u32>,
    next: Box<Level>,
}

impl Level {
    fn new(projections: Projections, engine: &Listed, allows_parts: bool) -> Self {
        let classes = projections.columns.iter().map(|own| engine.probes.classes(own.0).len());
        let parts = (allows_parts && projections.is_scattered())
            .then(|| part_sizes(&classes.collect::<Vec<_>>(), projections.len))
            .filter(|parts| parts.len() > 2);
        Self { projections, parts, plan: OnceLock::new(), step: OnceLock::new() }
    }

    /// The first level. States can look scattered and still share much, as those of a long and
    /// narrow space do. Only their halves tell, and the levels below follow suit.
    fn top(projections: Projections, engine: &Listed) -> Self {
        let top = Self::new(projections, engine, true);
        if top.parts.is_none() {
            return top;
        }
        let halves = Plan::in_halves(&top.projections, &engine.probes);
        let per_row = if halves.is_large() { 55.0 } else { 20.0 };
        if top.cost_of_terms() < per_row * halves.n_rows() as f64 {
            return top;
        }
        Self { parts: None, plan: AnyPlan::Halves(halves).into(), ..top }
    }

    fn plan(&self, engine: &Listed) -> &AnyPlan {
        self.plan.get_or_init(|| match self.parts {
            Some(_) => AnyPlan::Parts(Plan::in_parts(&self.projections, &engine.probes)),
            None => AnyPlan::Halves(Plan::in_halves(&self.projections, &engine.probes)),
        })
    }

    fn step(&self, engine: &Listed) -> &Step {
        self.step.get_or_init(|| {
            let (item, column) = &self.projections.columns[self.projections.best_to_drop()];
            let (next, mut slots) = self.projections.project(|probe| probe != *item);
            slots
                .iter_mut()
                .zip(column)
                .for_each(|(slot, &class)| *slot += u32::from(class) * next.len as u32);
            Step {
                item: *item,
                classes: engine.probes.classes(*item).len(),
                slots,
                next: Box::new(Self::new(next, engine, self.parts.is_some())),
            }
        })
    }

    /// The cycles of one block's tables and terms.
    fn cost_of_terms(&self) -> f64 {
        let size = self.projections.len as f64;
        match &self.parts {
            Some(parts) => parts.iter().map(|&(_, rows)| 16.0 * (size + 2.0 * rows as f64)).sum(),
            None => 8.0 * size + 60.0 * size.sqrt(),
        }
    }

    /// The cycles that `n` patterns would take in blocks here.
    fn block_cost(&self, n: usize) -> f64 {
        let (size, items) = (self.projections.len as f64, self.projections.columns.len() as f64);
        n.div_ceil(LANES) as f64 * (self.cost_of_terms() + 70.0 * items + 200.0)
            + 8.0 * size
            + 200.0
    }
}

/// A subtree and its cost in cycles.
struct Node {
    cost: f64,
    kind: Kind,
}

enum Kind {
    /// Patterns in a range of the ordering, which become `Blocks` once the shape is settled.
    Blocks(usize, OnceLock<Blocks>),
    /// Pieces of a range that is too long for one task.
    Pieces(Vec<Node>),
    /// The children, with their symbols for the step's item.
    Branch(Vec<Node>, Vec<u32>),
}

pub(super) struct Trie {
    engine: Arc<Listed>,
    /// Each state's projection on the items that anyone answered.
    targets: Vec<u32>,
    top: Level,
    root: Node,
    task_cost: f64,
    components: usize,
}

/// What the building of all nodes shares.
struct Builder<'a> {
    engine: &'a Listed,
    data: &'a Responses,
}

impl Builder<'_> {
    /// Orders `patterns` by their answers and finds the cheapest shape for them.
    fn shape(&self, level: &Level, depth: usize, patterns: &mut [u32]) -> Node {
        checkpoint();
        let n = patterns.len();
        let blocks = Node { cost: level.block_cost(n), kind: Kind::Blocks(n, OnceLock::new()) };
        if n <= 2 * LANES || depth == MAX_DEPTH || level.projections.columns.is_empty() {
            return blocks;
        }
        let step = level.step(self.engine);
        let symbols: Vec<_> =
            patterns.iter().map(|&at| self.data.symbol(at as usize, step.item) as u32).collect();
        let mut sizes = vec![0; self.data.tallies(step.item).len()];
        symbols.iter().for_each(|&symbol| sizes[symbol as usize] += 1);
        let mut next = crate::starts(sizes.iter().copied());
        let unsorted = patterns.to_vec();
        for (pattern, symbol) in unsorted.into_iter().zip(symbols) {
            patterns[next[symbol as usize]] = pattern;
            next[symbol as usize] += 1;
        }
        let symbols: Vec<_> =
            (0..sizes.len() as u32).filter(|&symbol| sizes[symbol as usize] > 0).collect();
        let parts = cut(patterns, symbols.iter().map(|&symbol| sizes[symbol as usize]));
        let together = if n > 4096 { 1 } else { usize::MAX };
        let shape = |part| self.shape(&step.next, depth + 1, part);
        let children: Vec<_> =
            parts.into_par_iter().with_min_len(together.min(n)).map(shape).collect();
        let table = (step.classes * step.next.projections.len) as f64;
        let own =
            3.0 * level.projections.len as f64 + children.len() as f64 * (0.6 * table + 100.0);
        let cost = own + children.iter().map(|child| child.cost).sum::<f64>();
        if cost < blocks.cost {
            Node { cost, kind: Kind::Branch(children, symbols) }
        } else {
            blocks
        }
    }

    /// Lays out the blocks under `node`.
    fn fill(&self, node: &mut Node, level: &Level, patterns: &mut [u32], task_cost: f64) {
        if let Kind::Blocks(n, _) = node.kind {
            let size = (n as f64 * task_cost / node.cost) as usize / LANES * LANES + 4 * LANES;
            if size < n {
                let part = |part: &[u32]| Node {
                    cost: level.block_cost(part.len()),
                    kind: Kind::Blocks(part.len(), OnceLock::new()),
                };
                node.kind = Kind::Pieces(patterns.chunks(size).map(part).collect());
            }
        }
        let (children, level) = match &mut node.kind {
            Kind::Blocks(_, blocks) => {
                let items: Vec<_> = level.projections.columns.iter().map(|own| own.0).collect();
                blocks.get_or_init(|| Blocks::new(patterns, &items, self.data));
                // Plans are built here, in parallel, and not by the first pass.
                level.plan(self.engine);
                return;
            }
            Kind::Pieces(parts) => (parts, level),
            Kind::Branch(children, _) => (children, &*level.step(self.engine).next),
        };
        let parts = cut(patterns, children.iter().map(Node::n_patterns));
        let together = if node.cost > task_cost { 1 } else { parts.len() };
        let all = children.par_iter_mut().zip(parts).with_min_len(together);
        all.for_each(|(child, part)| self.fill(child, level, part, task_cost));
    }
}

fn cut(mut patterns: &mut [u32], sizes: impl Iterator<Item = usize>) -> Vec<&mut [u32]> {
    sizes.filter_map(|size| patterns.split_off_mut(..size)).collect()
}

impl Node {
    fn n_patterns(&self) -> usize {
        match &self.kind {
            Kind::Blocks(n, _) => *n,
            Kind::Pieces(children) | Kind::Branch(children, _) => {
                children.iter().map(Self::n_patterns).sum()
            }
        }
    }
}

/// One task's sums and working memory.
struct Task {
    counts: Counts,
    lane_counts: LaneCounts,
    scratch: Scratch,
    spare: Vec<Vec<f64>>,
}

impl Task {
    fn run(factors: &Factors, work: impl FnOnce(&mut Self)) -> Counts {
        let counts = Counts::zeros(0, factors);
        let mut task = Self {
            counts,
            lane_counts: LaneCounts::default(),
            scratch: Scratch::new(),
            spare: Vec::new(),
        };
        work(&mut task);
        task.lane_counts.add_to(&mut task.counts.factors);
        task.counts
    }

    fn zeros(&mut self, len: usize) -> Vec<f64> {
        let mut vector = self.spare.pop().unwrap_or_default();
        vector.clear();
        vector.resize(len, 0.0);
        vector
    }
}

/// One pass over the trie.
struct Walk<'a> {
    trie: &'a Trie,
    factors: &'a Factors,
    control: &'a Control,
}

impl Walk<'_> {
    /// Counts the patterns under `node` and writes the derivative for each `mass`.
    fn visit(
        &self,
        node: &Node,
        level: &Level,
        mass: &[f64],
        derivatives: &mut [f64],
        task: &mut Task,
    ) {
        let (engine, factors) = (&*self.trie.engine, self.factors);
        match &node.kind {
            Kind::Blocks(..) if self.control.check().is_err() => {}
            Kind::Blocks(_, blocks) => {
                let (blocks, plan) =
                    (blocks.get().expect("the trie is filled"), level.plan(engine));
                let Task { counts, lane_counts, scratch, .. } = task;
                engine.arch.dispatch(Job {
                    blocks,
                    plan,
                    factors,
                    mass,
                    derivatives,
                    counts,
                    lane_counts,
                    scratch,
                });
            }
            Kind::Pieces(parts) => {
                let visit = |at: usize, part: &mut [f64], task: &mut Task| {
                    self.visit(&parts[at], level, mass, part, task)
                };
                self.each(node, parts.len(), mass.len(), task, visit, |_, part, _| {
                    add_scaled(derivatives, 1.0, part)
                });
            }
            Kind::Branch(children, symbols) => {
                let step = level.step(engine);
                let n = step.next.projections.len;
                let (mut table, mut back) =
                    (task.zeros(step.classes * n), task.zeros(step.classes * n));
                step.slots.iter().zip(mass).for_each(|(&slot, &mass)| table[slot as usize] = mass);
                let row =
                    |at: usize| factors.row(Answer { item: step.item as u32, symbol: symbols[at] });
                let visit = |at: usize, derivatives: &mut [f64], task: &mut Task| {
                    let mut mass = task.zeros(n);
                    with_arch(
                        engine.arch,
                        #[inline(always)]
                        || {
                            for (&factor, class) in
                                factors.values[row(at)].iter().zip(table.chunks_exact(n))
                            {
                                add_scaled(&mut mass, factor, class);
                            }
                        },
                    );
                    self.visit(&children[at], &step.next, &mass, derivatives, task);
                    task.spare.push(mass);
                };
                self.each(node, children.len(), n, task, visit, |at, derivatives, counts| {
                    with_arch(
                        engine.arch,
                        #[inline(always)]
                        || {
                            for (cell, (class, back)) in
                                row(at).zip(table.chunks_exact(n).zip(back.chunks_exact_mut(n)))
                            {
                                counts.factors[cell] +=
                                    factors.values[cell] * dot(class, derivatives);
                                add_scaled(back, factors.values[cell], derivatives);
                            }
                        },
                    );
                });
                step.slots
                    .iter()
                    .zip(derivatives)
                    .for_each(|(&slot, derivative)| *derivative = back[slot as usize]);
                task.spare.extend([back, table]);
            }
        }
    }

    /// Visits a node's children, in parallel if it is large, and collects them in order.
    fn each(
        &self,
        node: &Node,
        n_children: usize,
        len: usize,
        task: &mut Task,
        visit: impl Fn(usize, &mut [f64], &mut Task) + Sync,
        mut collect: impl FnMut(usize, &[f64], &mut Counts),
    ) {
        if node.cost <= self.trie.task_cost {
            for at in 0..n_children {
                let mut derivatives = task.zeros(len);
                visit(at, &mut derivatives, task);
                collect(at, &derivatives, &mut task.counts);
                task.spare.push(derivatives);
            }
            return;
        }
        let alone = |at| {
            let mut derivatives = vec![0.0; len];
            (Task::run(self.factors, |task| visit(at, &mut derivatives, task)), derivatives)
        };
        let results = parallel::map(0..n_children, alone);
        for (at, (counts, derivatives)) in results.into_iter().enumerate() {
            task.counts.absorb(counts);
            collect(at, &derivatives, &mut task.counts);
        }
    }
}

impl Trie {
    pub fn new(engine: Arc<Listed>, data: &Responses, components: usize) -> Self {
        let answered = data.answered_items();
        let (projections, targets) =
            engine.states.project(|probe| answered.get(probe) == Some(&true));
        let top = Level::top(projections, &engine);
        let builder = Builder { engine: &engine, data };
        let mut patterns = data.weighted_patterns();
        let mut root = builder.shape(&top, 0, &mut patterns);
        let task_cost = (root.cost / TASKS).clamp(TASK_CYCLES.0, TASK_CYCLES.1);
        builder.fill(&mut root, &top, &mut patterns, task_cost);
        Self { engine, targets, top, root, task_cost, components }
    }
}

impl Bound for Trie {
    fn pass(&self, prior: Prior, factors: &Factors, control: &Control) -> Counts {
        let components: Vec<_> =
            (0..prior.components).map(|at| self.engine.probabilities(prior.cells(at))).collect();
        let mut mass = vec![0.0; self.top.projections.len];
        for (states, weight) in components.iter().zip(prior.values) {
            states
                .iter()
                .zip(&self.targets)
                .for_each(|(p, &target)| mass[target as usize] += weight * p);
        }
        let mut derivatives = vec![0.0; mass.len()];
        let walk = Walk { trie: self, factors, control };
        let mut counts = Task::run(factors, |task| {
            walk.visit(&self.root, &self.top, &mass, &mut derivatives, task)
        });
        counts.prior = vec![0.0; prior.values.len()];
        for (at, states) in components.iter().enumerate() {
            let count =
                |(p, &target): (&f64, &u32)| prior.values[at] * p * derivatives[target as usize];
            let states = states.iter().zip(&self.targets).map(count);
            counts.prior[at] = states.clone().sum();
            self.engine.spread(states, &mut counts.prior[prior.span(at)]);
        }
        counts
    }

    fn cycles(&self) -> Cycles {
        Cycles::of_pass(self.root.cost + 4.0 * (self.components * self.engine.cells.len()) as f64)
    }
}

#[cfg(test)]
#[test]
fn terms_have_parts_where_states_are_random_and_not_where_they_only_look_so() {
    use rand::RngExt;

    let has_parts = |n_items: usize, n_states: u32, holds: &mut dyn FnMut(usize, u32) -> bool| {
        let column = |item| (0..n_states).map(|state| u16::from(holds(item, state))).collect();
        let (probes, classes) =
            (crate::engine::Probes::new(vec![2; n_items]), (0..n_items).map(column));
        let engine = Listed::new(probes, classes.collect(), 1, (0..n_states).map(|_| [0]));
        assert!(engine.states.is_scattered());
        Level::top(engine.states.clone(), &engine).parts.is_some()
    };
    let random = &mut crate::runtime::random(0, 0);
    assert!(has_parts(30, 900, &mut |_, _| random.random_bool(0.5)));
    // Two chains of 40, with the even steps of both in the first half of the items.
    let in_chains = &mut |item: usize, state: u32| {
        let (step, reached) = (item % 20 * 2 + item / 40, [state % 41, state / 41][item / 20 % 2]);
        step < reached as usize
    };
    assert!(!has_parts(80, 41 * 41, in_chains));
}
