//! Questions about single people, and the driver that gives each person a lane.

use std::ops::Range;

use pulp::{Arch, Simd, WithSimd};

use super::{Factors, Probes};
use crate::answers::Answer;
use crate::numeric::lanes::{Lanes, Scratch, Single, Wide, raw_mut};
use crate::runtime::{Random, checkpoint};

/// The position of a person or pattern whose answers have probability zero.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Impossible(pub usize);

/// What to compute beside the probability of the answers.
#[derive(Debug, Clone, Copy, Default)]
pub struct Want {
    /// [`Posterior::marginals`].
    pub marginals: bool,
    /// [`Posterior::cells`]. Needs `marginals`.
    pub cells: bool,
    /// [`Posterior::entropy`]. Needs `marginals`.
    pub entropy: bool,
    /// [`Posterior::best`].
    pub best: bool,
}

impl Want {
    /// The probability of the answers alone.
    pub const EVIDENCE: Self = Self { marginals: false, cells: false, entropy: false, best: false };
    /// The marginals.
    pub const MARGINALS: Self = Self { marginals: true, ..Self::EVIDENCE };
    /// What an E-step needs.
    pub const COUNTS: Self = Self { cells: true, ..Self::MARGINALS };
    /// What a report on a person needs.
    pub const REPORT: Self = Self { entropy: true, best: true, ..Self::MARGINALS };
}

/// What is known of one person. Fields that were not wanted hold nothing of use.
#[derive(Debug, Clone, Default)]
pub struct Posterior {
    /// The logarithm of the probability of the answers, as [`Factors`] scaled them.
    pub log_evidence: f64,
    /// The probability of each class of each probe.
    pub marginals: Vec<f64>,
    /// For each cell of the prior, the probability that the person's state uses it.
    pub cells: Vec<f64>,
    /// The entropy of the state, in nats.
    pub entropy: f64,
    /// The most likely state.
    pub best: Best,
}

/// A state and its posterior probability.
#[derive(Debug, Clone, Default)]
pub struct Best {
    /// Its class under each probe.
    pub classes: Vec<u16>,
    /// The cells whose product is its prior probability.
    pub cells: Vec<u32>,
    /// The logarithm of its posterior probability.
    pub log_probability: f64,
}

/// Receives each person's position and posterior, or `None` if their answers are impossible.
pub type Sink<'a> = &'a mut dyn FnMut(usize, Option<&Posterior>);

/// An engine with the cells of each component of a prior.
pub trait Components: Send + Sync {
    /// Hands `sink` the posterior of each person under the component beside them, in any order.
    fn infer(&self, all: Block, sink: Sink);

    /// Draws a state from one component, and writes its class under each probe.
    fn sample(&self, component: usize, random: &mut Random, classes: &mut [u16]);
}

/// An engine with its whole prior.
pub trait Inference: Send + Sync {
    /// Hands `sink` the posterior of each of `people`, in any order.
    fn infer(&self, people: &[&[Answer]], factors: &Factors, want: Want, sink: Sink);

    /// Draws a state from the prior, and writes its class under each probe.
    fn sample(&self, random: &mut Random, classes: &mut [u16]);

    /// The posterior of one person.
    fn one(&self, answers: &[Answer], factors: &Factors, want: Want) -> Option<Posterior> {
        let mut found = None;
        self.infer(&[answers], factors, want, &mut |_, posterior| found = posterior.cloned());
        found
    }
}

/// Some people, each under one component of a prior, and what is wanted of them.
#[derive(Clone, Copy)]
pub struct Block<'a> {
    pub(super) people: &'a [&'a [Answer]],
    pub(super) components: &'a [usize],
    pub(super) factors: &'a Factors,
    pub(super) want: Want,
}

impl Block<'_> {
    pub(super) fn part(self, range: Range<usize>) -> Self {
        Self { people: &self.people[range.clone()], components: &self.components[range], ..self }
    }

    /// Writes the people's factors into their lanes, a row for each class of each probe.
    #[inline(always)]
    pub(super) fn load<L: Lanes>(&self, lanes: L, probes: &Probes, rows: &mut [L::V]) {
        rows[..probes.n_classes()].fill(lanes.of(1.0));
        let table = if L::LOGS { &self.factors.logs } else { &self.factors.values };
        for (lane, answers) in self.people.iter().enumerate() {
            for &answer in *answers {
                let rows = &mut rows[probes.classes(answer.item as usize)];
                for (row, &factor) in rows.iter_mut().zip(&table[self.factors.row(answer)]) {
                    raw_mut(row)[lane] = factor;
                }
            }
        }
    }

    /// Completes a posterior's entropy, `ln P(R) - E[ln P(state)] - E[ln P(R | state)]`, given
    /// the middle term.
    pub(super) fn entropy(
        &self,
        lane: usize,
        probes: &Probes,
        posterior: &Posterior,
        surprise: f64,
    ) -> f64 {
        let mut entropy = posterior.log_evidence + surprise;
        for &answer in self.people[lane] {
            let marginals = &posterior.marginals[probes.classes(answer.item as usize)];
            let terms = marginals.iter().zip(&self.factors.logs[self.factors.row(answer)]);
            entropy -= terms.filter(|term| *term.0 > 0.0).map(|(p, log)| p * log).sum::<f64>();
        }
        entropy.max(0.0)
    }
}

/// An engine's inference for one block.
pub(super) trait Kernel {
    /// Fills in a posterior for each person, and returns a bit for each that is sound.
    fn run<L: Lanes>(
        &self,
        lanes: L,
        block: Block,
        scratch: &mut Scratch,
        out: &mut [Posterior],
    ) -> u32;
}

/// Runs `kernel` over all the people: `R` vectors at a time unless they are very few, and once
/// more in logarithms for those who underflow.
pub(super) fn drive<K: Kernel, const R: usize>(kernel: &K, arch: Arch, all: Block, sink: Sink) {
    struct Job<'a, K, const R: usize>(&'a K, Block<'a>, Sink<'a>);
    impl<K: Kernel, const R: usize> WithSimd for Job<'_, K, R> {
        type Output = ();
        #[inline(always)]
        fn with_simd<S: Simd>(self, simd: S) {
            in_blocks(self.0, Wide::<S, R>(simd), self.1, self.2);
        }
    }
    if all.people.len() < R.max(2) {
        in_blocks(kernel, Single::<false>, all, sink);
    } else {
        arch.dispatch(Job::<K, R>(kernel, all, &mut |at, posterior| sink(at, posterior)));
    }
}

#[inline(always)]
fn in_blocks<K: Kernel, L: Lanes>(kernel: &K, lanes: L, all: Block, sink: Sink) {
    let mut scratch = Scratch::new();
    let mut out = vec![Posterior::default(); L::N];
    for first in (0..all.people.len()).step_by(L::N) {
        checkpoint();
        let block = all.part(first..all.people.len().min(first + L::N));
        let sound = kernel.run(lanes, block, &mut scratch, &mut out[..block.people.len()]);
        for lane in 0..block.people.len() {
            let alone = block.part(lane..lane + 1);
            let sound = sound >> lane & 1 == 1
                || in_logs(kernel, alone, &mut scratch, &mut out[lane..=lane]);
            sink(first + lane, sound.then_some(&out[lane]));
        }
    }
}

#[inline(never)]
fn in_logs<K: Kernel>(
    kernel: &K,
    block: Block,
    scratch: &mut Scratch,
    out: &mut [Posterior],
) -> bool {
    kernel.run(Single::<true>, block, scratch, out) == 1
}
