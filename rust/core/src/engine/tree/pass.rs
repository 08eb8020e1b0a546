//! The E-step on a circuit.

use std::sync::Arc;

use pulp::{Simd, WithSimd};

use super::Tree;
use super::pruned::{self, Pruned};
use crate::answers::Responses;
use crate::engine::inference::Block;
use crate::engine::{Bound, Counts, Cycles, Engine, Factors, OwnCounts, Prior, Want};
use crate::numeric::lanes::{Lanes, Scratch, Wide, arch_for, log_add, raw, raw_mut};
use crate::parallel;
use crate::runtime::Control;

/// The patterns are cut into at most this many tasks, whatever the number of threads.
const TASKS: usize = 64;

pub(super) struct Passes {
    tree: Arc<Tree>,
    data: Arc<Responses>,
    /// The cycles of a pattern in the whole circuit.
    cost_of_one: f64,
    /// The patterns that go through the whole circuit, and the others.
    patterns: Vec<u32>,
    pruned: Option<Pruned>,
}

impl Passes {
    pub fn new(
        tree: Arc<Tree>,
        data: Arc<Responses>,
        components: usize,
        earlier: Option<&Self>,
    ) -> Self {
        let cost_of_one = components as f64 * (0.5 * tree.n_operations() as f64 + 100.0);
        let earlier = earlier.and_then(|earlier| earlier.pruned.as_ref());
        let prune = |needs| Pruned::new(needs, &data, (components, cost_of_one), earlier);
        let pruned = tree.needs.as_ref().map(prune).filter(|own| !own.patterns.is_empty());
        let mut patterns = data.weighted_patterns();
        if let Some(pruned) = &pruned {
            patterns.retain(|&pattern| pruned.find(pattern).is_none());
        }
        Self { tree, data, cost_of_one, patterns, pruned }
    }

    fn pruned<'a>(&'a self, prior: Prior<'a>, factors: &'a Factors) -> Option<pruned::Task<'a>> {
        let (pruned, data) = (self.pruned.as_ref()?, &*self.data);
        Some(pruned::Task { pruned, data, prior, factors, arch: arch_for(prior.components) })
    }
}

struct Task<'a> {
    passes: &'a Passes,
    patterns: &'a [u32],
    prior: Prior<'a>,
    /// The logarithm of each component's weight over its normaliser.
    offsets: &'a [f64],
    factors: &'a Factors,
    control: &'a Control,
}

impl WithSimd for Task<'_> {
    type Output = Counts;

    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) -> Counts {
        self.run(Wide::<S, 1>(simd))
    }
}

impl Task<'_> {
    #[inline(always)]
    fn run<L: Lanes>(self, lanes: L) -> Counts {
        let Self { passes: Passes { tree, data, .. }, prior, factors, .. } = self;
        let (n_classes, n_leaves) = (tree.probes.n_classes(), tree.n_leaves());
        let mut scratch = Scratch::new();
        let memory = scratch.get::<L::V>(
            prior.values.len() + prior.components * n_leaves + tree.circuit.n_values(),
        );
        let (cell_counts, rest) = memory.split_at_mut(prior.values.len());
        let (shares, values) = rest.split_at_mut(prior.components * n_leaves);
        cell_counts.fill(lanes.splat(0.0));
        let mut counts = Counts::zeros(0, factors);
        let mut weights = vec![lanes.splat(0.0); prior.components];
        let mut answers = vec![Vec::new(); L::N];

        for patterns in self.patterns.chunks(L::N).take_while(|_| self.control.check().is_ok()) {
            for (answers, &pattern) in answers.iter_mut().zip(patterns) {
                answers.clear();
                data.for_each_answer(pattern as usize, |answer| answers.push(answer));
            }
            let people: Vec<_> = answers[..patterns.len()].iter().map(Vec::as_slice).collect();
            Block { people: &people, components: &[], factors, want: Want::COUNTS }.load(
                lanes,
                &tree.probes,
                values,
            );
            let mut sound = [true; 8];
            for (at, shares) in shares.chunks_exact_mut(n_leaves).enumerate() {
                tree.load_cells(lanes, prior.cells(at), values);
                let (total, log_scale) = tree.circuit.forward::<L, false>(lanes, values);
                let check = tree.circuit.backward(
                    lanes,
                    values,
                    lanes.div(lanes.splat(1.0), total),
                    shares,
                );
                weights[at] = lanes.add(
                    lanes.add(lanes.logarithms(total), log_scale),
                    lanes.splat(self.offsets[at]),
                );
                for (lane, sound) in sound[..L::N].iter_mut().enumerate() {
                    *sound &= lanes.is_sound(&total, lane) && raw(&check)[lane].is_finite();
                }
            }
            // Each component's joint log-probability becomes its share of the person's frequency.
            for lane in 0..L::N {
                let Some(&pattern) = patterns.get(lane).filter(|_| sound[lane]) else {
                    counts.underflowed.extend(patterns.get(lane));
                    weights
                        .iter_mut()
                        .chain(&mut *shares)
                        .for_each(|value| raw_mut(value)[lane] = 0.0);
                    continue;
                };
                let frequency = data.weights()[pattern as usize];
                let log_total =
                    weights.iter().map(|weight| raw(weight)[lane]).fold(f64::NEG_INFINITY, log_add);
                counts.log_likelihood += frequency * log_total;
                for (weight, shares) in weights.iter_mut().zip(shares.chunks_exact(n_leaves)) {
                    let weight = &mut raw_mut(weight)[lane];
                    *weight = frequency * (*weight - log_total).exp();
                    for &answer in people[lane] {
                        let shares = &shares[tree.probes.classes(answer.item as usize)];
                        for (count, share) in
                            counts.factors[factors.row(answer)].iter_mut().zip(shares)
                        {
                            *count += *weight * raw(share)[lane];
                        }
                    }
                }
            }
            for (at, shares) in shares.chunks_exact(n_leaves).enumerate() {
                cell_counts[at] = lanes.add(cell_counts[at], weights[at]);
                for (count, &share) in
                    cell_counts[prior.span(at)].iter_mut().zip(&shares[n_classes..])
                {
                    *count = lanes.mul_add(weights[at], share, *count);
                }
            }
        }
        counts.prior = cell_counts.iter().map(|count| raw(count).iter().sum()).collect();
        counts
    }
}

impl Bound for Passes {
    fn pass(&self, prior: Prior, factors: &Factors, control: &Control) -> Counts {
        let offset = |at: usize| prior.values[at].ln() - self.tree.log_normaliser(prior.cells(at));
        let needed = if self.patterns.is_empty() { 0 } else { prior.components };
        let offsets: Vec<_> = (0..needed).map(offset).collect();
        let size = self
            .patterns
            .len()
            .div_ceil(TASKS)
            .max(200_000 / (self.tree.n_operations() + 1))
            .max(1);
        let task = |patterns| {
            self.tree.arch.dispatch(Task {
                passes: self,
                patterns,
                prior,
                offsets: &offsets,
                factors,
                control,
            })
        };
        let mut parts = parallel::map(self.patterns.chunks(size.next_multiple_of(8)), task);
        if let Some(task) = self.pruned(prior, factors) {
            let places: Vec<_> = (0..task.pruned.patterns.len()).collect();
            let chunks = places.chunks(places.len().div_ceil(TASKS).max(256));
            parts.extend(parallel::map(chunks, |places| task.sum(places, control)));
        }
        let mut counts = Counts::zeros(prior.values.len(), factors);
        parts.into_iter().for_each(|part| counts.absorb(part));
        counts
    }

    fn cycles(&self) -> Cycles {
        /// Writing a person's counts out takes longer than finding them.
        const WRITING: f64 = 3.0;
        let (n_taken, pruned) =
            self.pruned.as_ref().map_or((0, 0.0), |own| (own.patterns.len(), own.cost));
        Cycles {
            pass: self.patterns.len() as f64 * self.cost_of_one + pruned,
            plain: (self.patterns.len() + n_taken) as f64 * self.cost_of_one,
            each: WRITING * pruned,
            n_taken,
        }
    }

    fn each(
        &self,
        patterns: &[u32],
        (prior, factors): (Prior, &Factors),
        sink: &mut dyn FnMut(usize, &OwnCounts),
    ) -> Vec<usize> {
        let mut is_done = vec![false; patterns.len()];
        if let Some(task) = self.pruned(prior, factors) {
            let find = |(turn, &pattern): (usize, &u32)| Some((turn, task.pruned.find(pattern)?));
            let (turns, places): (Vec<_>, Vec<_>) =
                patterns.iter().enumerate().filter_map(find).unzip();
            task.each(&places, &mut |at, counts| {
                is_done[turns[at]] = true;
                sink(turns[at], counts);
            });
        }
        (0..patterns.len()).filter(|&turn| !is_done[turn]).collect()
    }
}
