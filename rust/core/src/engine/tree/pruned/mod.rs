//! The E-step for people who answered few of a curriculum's topics.
//!
//! Under `SimpleLearning` on plain prerequisites, each topic has an independent switch, and is
//! mastered when its own and those of its ancestors are on. A topic that nobody asked about, and
//! none of whose descendants was asked, then sums to 1. So each person gets a [`Program`] of their
//! own, whose size goes by their answers, and the overall levels take the lanes.
//!
//! The complete data are here the switches that a program consults, and not the whole state. The
//! counts differ from the tree's, but give the same gradient.

mod compile;
#[cfg(test)]
mod tests;

use std::sync::Arc;

use pulp::{Arch, Simd, WithSimd};
use rayon::prelude::*;

use crate::answers::{Answer, Responses};
use crate::engine::{Counts, Factors, OwnCounts, Prior};
use crate::numeric::lanes::{Lanes, Scratch, Wide, at, raw, raw_mut};
use crate::runtime::{Control, checkpoint};
use compile::{Compiler, FIRST_ANSWER, ONE, Program};

/// The cycles of a step, and of a topic, in one vector of levels.
const STEP_COST: f64 = 24.0;
const TOPIC_COST: f64 = 11.0;
/// A program takes a few kilobytes. Those past this many are compiled again for each pass.
const MAX_KEPT: usize = 1 << 19;
/// No value exceeds 1, so a total above this has lost nothing that matters.
const LEAST_TOTAL: f64 = 1e-250;

/// For each topic, the set of itself and its ancestors.
pub(super) type Needs = Arc<[Vec<u64>]>;

/// The programs of the patterns for which one pays.
pub(super) struct Pruned {
    needs: Needs,
    /// Those patterns, in order.
    pub patterns: Vec<u32>,
    kept: Vec<Program>,
    /// Roughly the cycles of a pass.
    pub cost: f64,
}

impl Pruned {
    /// Takes the patterns whose programs cost less than `cycles`. Whoever answered no topic whose
    /// needs have changed fares as they did `earlier`.
    pub fn new(
        needs: &Needs,
        data: &Responses,
        (components, cycles): (usize, f64),
        earlier: Option<&Self>,
    ) -> Self {
        let mut pruned =
            Self { needs: needs.clone(), patterns: Vec::new(), kept: Vec::new(), cost: 0.0 };
        let vectors = components.div_ceil(8) as f64;
        // Compiling takes several passes' time, which a bare gain would not win back.
        let most = (cycles / vectors / STEP_COST / 2.0) as usize;
        let earlier = earlier.filter(|earlier| earlier.kept.len() == earlier.patterns.len());
        let is_unchanged: Vec<_> = (0..needs.len())
            .map(|topic| earlier.is_some_and(|earlier| earlier.needs[topic] == needs[topic]))
            .collect();
        let compile = |compiler: &mut Compiler, &pattern: &u32| {
            checkpoint();
            let answers = data.answers(pattern as usize);
            let program = match earlier {
                Some(earlier) if answers.iter().all(|own| is_unchanged[own.item as usize]) => {
                    earlier.kept[earlier.find(pattern)?].clone()
                }
                _ => compiler.compile(needs, &answers, most)?,
            };
            Some((pattern, program))
        };
        for some in data.weighted_patterns().chunks(1 << 14) {
            let found = some.par_iter().with_min_len(64).map_init(Compiler::default, compile);
            for (pattern, program) in found.flatten_iter().collect::<Vec<_>>() {
                pruned.patterns.push(pattern);
                pruned.cost += vectors
                    * (STEP_COST * program.steps.len() as f64
                        + TOPIC_COST * program.topics.len() as f64);
                pruned.kept.extend((pruned.patterns.len() <= MAX_KEPT).then_some(program));
            }
        }
        pruned
    }

    /// The place of a pattern among ours.
    pub fn find(&self, pattern: u32) -> Option<usize> {
        self.patterns.binary_search(&pattern).ok()
    }
}

/// Some of the patterns of a [`Pruned`], and what they are judged by.
#[derive(Clone, Copy)]
pub(super) struct Task<'a> {
    pub pruned: &'a Pruned,
    pub data: &'a Responses,
    pub prior: Prior<'a>,
    pub factors: &'a Factors,
    pub arch: Arch,
}

/// Where the counts go.
enum Goal<'a> {
    Sum(&'a mut Counts, &'a Control),
    /// Each pattern's own, by its turn, unless it underflows.
    Each(&'a mut dyn FnMut(usize, &OwnCounts)),
}

struct Job<'a>(Task<'a>, &'a [usize], Goal<'a>);

impl Task<'_> {
    /// The counts of the patterns at some `places`.
    pub fn sum(self, places: &[usize], control: &Control) -> Counts {
        let mut counts = Counts::zeros(self.prior.values.len(), self.factors);
        self.arch.dispatch(Job(self, places, Goal::Sum(&mut counts, control)));
        counts
    }

    /// Hands `sink` each one's counts by itself.
    pub fn each(self, places: &[usize], sink: &mut dyn FnMut(usize, &OwnCounts)) {
        self.arch.dispatch(Job(self, places, Goal::Each(sink)));
    }
}

impl WithSimd for Job<'_> {
    type Output = ();

    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) {
        let Self(Task { pruned, data, prior, factors, .. }, places, mut goal) = self;
        let needs = &*pruned.needs;
        let mut levels = Levels::new(Wide::<S, 1>(simd), prior, needs.len());
        let (mut scratch, mut compiler) = (Scratch::new(), Compiler::default());
        let mut own = OwnCounts::default();
        let mut answers = Vec::new();
        for (turn, &place) in places.iter().enumerate() {
            let pattern = pruned.patterns[place];
            answers.clear();
            data.for_each_answer(pattern as usize, |answer| answers.push(answer));
            let anew = (place >= pruned.kept.len())
                .then(|| compiler.compile(needs, &answers, usize::MAX).expect("it did before"));
            let program = anew.as_ref().unwrap_or_else(|| &pruned.kept[place]);
            let weight =
                if let Goal::Sum(..) = goal { data.weights()[pattern as usize] } else { 1.0 };
            let total = levels.add(program, (&answers, factors), weight, &mut scratch, &mut own);
            match (&mut goal, total) {
                (Goal::Sum(_, control), _) if control.check().is_err() => return,
                (Goal::Sum(counts, _), None) => counts.underflowed.push(pattern),
                (Goal::Sum(counts, _), Some(total)) => {
                    counts.log_likelihood += weight * total.ln();
                    for &(answer, classes) in &own.answers {
                        crate::add_scaled(&mut counts.factors[factors.row(answer)], 1.0, &classes);
                    }
                }
                (Goal::Each(_), None) => {}
                (Goal::Each(sink), Some(_)) => {
                    levels.take(program, &mut own);
                    sink(turn, &own);
                }
            }
        }
        if let Goal::Sum(counts, _) = goal {
            levels.write(&mut counts.prior);
        }
    }
}

/// The prior with a level in each lane, and the counts so far.
struct Levels<'a, L: Lanes> {
    lanes: L,
    prior: Prior<'a>,
    vectors: Vec<LevelVector<L::V>>,
    /// For each slot, the derivative of the log-likelihood. Whoever reads one last sets it to zero,
    /// which saves a sweep through the cache.
    slopes: Vec<L::V>,
    losses: Vec<f64>,
}

struct LevelVector<V> {
    weights: V,
    people: V,
    /// For each topic, the chances that its switch is off and on.
    chances: Vec<[V; 2]>,
    /// For each topic, the people whose programs consult it; and those for whom its group is off,
    /// each over the chance of that.
    sums: Vec<[V; 2]>,
}

impl<'a, L: Lanes> Levels<'a, L> {
    #[inline(always)]
    fn new(lanes: L, prior: Prior<'a>, n_topics: usize) -> Self {
        let (zero, mut vectors) = (lanes.splat(0.0), Vec::new());
        for first in (0..prior.components).step_by(L::N) {
            let (mut weights, mut chances) = (zero, vec![[zero; 2]; n_topics]);
            for (lane, level) in (first..prior.components).take(L::N).enumerate() {
                raw_mut(&mut weights)[lane] = prior.values[level];
                for (chance, &cell) in chances.as_flattened_mut().iter_mut().zip(prior.cells(level))
                {
                    raw_mut(chance)[lane] = cell;
                }
            }
            vectors.push(LevelVector {
                weights,
                people: zero,
                chances,
                sums: vec![[zero; 2]; n_topics],
            });
        }
        Self { lanes, prior, vectors, slopes: Vec::new(), losses: Vec::new() }
    }

    /// Adds a person with a `weight`, and leaves the counts of their answers in `own`. Returns
    /// their likelihood, unless it underflows.
    #[inline(always)]
    fn add(
        &mut self,
        program: &Program,
        (answers, factors): (&[Answer], &Factors),
        weight: f64,
        scratch: &mut Scratch,
        own: &mut OwnCounts,
    ) -> Option<f64> {
        let (lanes, first_group) = (self.lanes, FIRST_ANSWER + answers.len());
        let n = first_group + 2 * program.n_groups + program.steps.len();
        let values = scratch.get::<L::V>(self.vectors.len() * n);
        self.slopes.resize(n.max(self.slopes.len()), lanes.splat(0.0));
        let slopes = &mut self.slopes[..n];
        let losses = &mut self.losses;
        losses.clear();
        losses.push(1.0);
        losses.extend(answers.iter().map(|&answer| factors.values[factors.row(answer).start]));
        for &[one, other] in &*program.losses {
            losses.push(losses[usize::from(one)] * losses[usize::from(other)]);
        }
        let mut total = 0.0;
        for (vector, values) in self.vectors.iter().zip(values.chunks_exact_mut(n)) {
            values[..ONE.into()].fill(lanes.of(0.0));
            values[usize::from(ONE)] = lanes.of(1.0);
            for (slot, &answer) in values[FIRST_ANSWER..].iter_mut().zip(answers) {
                *slot = lanes.splat(factors.values[factors.row(answer).start + 1]);
            }
            forward(lanes, (program, losses), &vector.chances, first_group, values);
            total += raw(&lanes.mul(vector.weights, values[n - 1])).iter().sum::<f64>();
        }
        if total < LEAST_TOTAL {
            return None;
        }
        own.answers.clear();
        own.answers.extend(answers.iter().map(|&answer| (answer, [0.0; 2])));
        for (vector, values) in self.vectors.iter_mut().zip(values.chunks_exact(n)) {
            slopes[n - 1] = lanes.mul(vector.weights, lanes.splat(weight / total));
            vector.people = lanes.mul_add(slopes[n - 1], values[n - 1], vector.people);
            backward(lanes, (program, losses), &mut vector.sums, first_group, values, slopes);
            for ((_, [_, mastered]), slot) in own.answers.iter_mut().zip(FIRST_ANSWER..) {
                *mastered += raw(&values[slot])[0] * sum_of_lanes(slopes[slot]);
            }
            slopes[..first_group + 2 * program.n_groups].fill(lanes.splat(0.0));
        }
        for ((_, [unmastered, mastered]), &loss) in own.answers.iter_mut().zip(&losses[1..]) {
            // Rounding must not count an answer where it is impossible.
            *unmastered = if loss > 0.0 { (weight - *mastered).max(0.0) } else { 0.0 };
        }
        Some(total)
    }

    /// Writes the sums out as `counts` of the prior.
    #[inline(always)]
    fn write(&self, counts: &mut [f64]) {
        for level in 0..self.prior.components {
            let (vector, lane) = (&self.vectors[level / L::N], level % L::N);
            counts[level] = raw(&vector.people)[lane];
            let topics = vector.sums.iter().zip(&vector.chances);
            let cells = counts[self.prior.span(level)].as_chunks_mut().0;
            for (cells, ([all, scaled], [off, _])) in cells.iter_mut().zip(topics) {
                let off = raw(scaled)[lane] * raw(off)[lane];
                *cells = [off, (raw(all)[lane] - off).max(0.0)];
            }
        }
    }

    /// Moves the sums of the one person who was added with this `program` to `counts`.
    ///
    /// A multiple of a topic's own chances has no gradient, and is taken away so that only the
    /// cell for "on" is left.
    #[inline(always)]
    fn take(&mut self, program: &Program, own: &mut OwnCounts) {
        let (lanes, n_levels, zero) = (self.lanes, self.prior.components, self.lanes.splat(0.0));
        own.weights.clear();
        own.places.clear();
        own.places.extend(program.topics.iter().map(|&[topic, _]| 2 * usize::from(topic) + 1));
        // Whole vectors are written, and each overwrites what the one before wrote in excess.
        own.cells.resize(own.places.len() * n_levels + L::N, 0.0);
        for (turn, &[topic, _]) in program.topics.iter().enumerate() {
            for (vector, first) in self.vectors.iter_mut().zip((0..).step_by(L::N)) {
                let [all, scaled] =
                    std::mem::replace(&mut vector.sums[usize::from(topic)], [zero; 2]);
                let net = lanes.mul_add(scaled, lanes.splat(-1.0), all);
                own.cells[turn * n_levels + first..][..L::N].copy_from_slice(raw(&net));
            }
        }
        own.cells.truncate(own.places.len() * n_levels);
        for vector in &mut self.vectors {
            own.weights.extend(raw(&std::mem::replace(&mut vector.people, zero)));
        }
        own.weights.truncate(n_levels);
    }
}

/// In halves, so that the additions do not wait for each other.
#[inline(always)]
fn sum_of_lanes<V: bytemuck::Pod>(mut vector: V) -> f64 {
    let lanes = raw_mut(&mut vector);
    let mut width = lanes.len();
    while width > 1 {
        width /= 2;
        (0..width).for_each(|lane| lanes[lane] += lanes[lane + width]);
    }
    lanes[0]
}

/// Fills in the slots from `first_group` on.
#[inline(always)]
fn forward<L: Lanes>(
    lanes: L,
    (program, losses): (&Program, &[f64]),
    chances: &[[L::V; 2]],
    first_group: usize,
    values: &mut [L::V],
) {
    let slot = first_group + 2 * program.n_groups;
    let groups = values[first_group..slot].as_chunks_mut().0;
    groups.fill([lanes.of(0.0), lanes.of(1.0)]);
    for &[topic, group] in &*program.topics {
        let ([off, on], [own_off, own_on]) =
            (&mut groups[usize::from(group)], chances[usize::from(topic)]);
        (*off, *on) = (lanes.mul_add(*on, own_off, *off), lanes.mul(*on, own_on));
    }
    for (&[a, b, c, d, loss], slot) in program.steps.iter().zip(slot..values.len()) {
        let loss = lanes.splat(losses[usize::from(loss)]);
        // SAFETY: a step refers to earlier slots only.
        let (a, b, c, d) = unsafe {
            (at(values, a.into()), at(values, b.into()), at(values, c.into()), at(values, d.into()))
        };
        values[slot] = lanes.mul_add(a, b, lanes.mul(lanes.mul(c, loss), d));
    }
}

/// Carries the slope of the last step back to every slot, and adds the topics' `sums`.
#[inline(always)]
fn backward<L: Lanes>(
    lanes: L,
    (program, losses): (&Program, &[f64]),
    sums: &mut [[L::V; 2]],
    first_group: usize,
    values: &[L::V],
    slopes: &mut [L::V],
) {
    assert_eq!(slopes.len(), values.len());
    for (&[a, b, c, d, loss], slot) in program.steps.iter().rev().zip((0..values.len()).rev()) {
        let slope = std::mem::replace(&mut slopes[slot], lanes.splat(0.0));
        let lessened = lanes.mul(slope, lanes.splat(losses[usize::from(loss)]));
        for (own, other, slope) in
            [(a, b, slope), (b, a, slope), (c, d, lessened), (d, c, lessened)]
        {
            // SAFETY: as in `forward`.
            unsafe {
                let own = slopes.get_unchecked_mut(usize::from(own));
                *own = lanes.mul_add(slope, at(values, other.into()), *own);
            }
        }
    }
    let groups = slopes[first_group..][..2 * program.n_groups].as_chunks_mut().0;
    for (group, &[off, on]) in groups.iter_mut().zip(values[first_group..].as_chunks().0) {
        let [by_off, by_on] = *group;
        *group = [lanes.mul_add(by_off, off, lanes.mul(by_on, on)), by_off];
    }
    for &[topic, group] in &*program.topics {
        let (sums, [all, off]) = (&mut sums[usize::from(topic)], groups[usize::from(group)]);
        *sums = [lanes.add(sums[0], all), lanes.add(sums[1], off)];
    }
}
