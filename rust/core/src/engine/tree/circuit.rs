//! An arithmetic circuit in which every node is a sum of products of two earlier values.
//!
//! The derivatives of such a circuit are a circuit of the same kind, so one loop serves both
//! directions. Nodes are sorted by depth and then by their number of terms, which makes that
//! loop's branches predictable and its iterations independent. A flat list of steps
//! `d = a * b + c` in the order of the tables measured 15 to 30% slower, and sorting within
//! windows that fit the first-level cache 10%.
//!
//! The loop waits on memory. So a derivative is written over a value that has just been read for
//! the last time, which is in the first-level cache and halves the memory of a pass.

use num_bigint::BigUint;

use crate::numeric::lanes::{Lanes, at};
use crate::runtime::checkpoint;

/// The two values of a product.
pub(super) type Term = [u32; 2];

/// Values are the leaves, then the constants 1 and 0, then the nodes.
#[derive(Debug, Clone)]
pub(super) struct Nodes {
    n_leaves: u32,
    terms: Vec<Term>,
    ends: Vec<u32>,
    /// Whether each node is the reciprocal of its sum. Derivatives take it as a constant.
    scales: Vec<bool>,
}

impl Nodes {
    pub fn new(n_leaves: usize) -> Self {
        Self { n_leaves: n_leaves as u32, terms: Vec::new(), ends: vec![0], scales: Vec::new() }
    }

    pub fn one(&self) -> u32 {
        self.n_leaves
    }

    pub fn zero(&self) -> u32 {
        self.n_leaves + 1
    }

    fn first(&self) -> u32 {
        self.n_leaves + 2
    }

    fn end(&self) -> u32 {
        self.first() + self.scales.len() as u32
    }

    pub fn push(&mut self, terms: &[Term], scale: bool) -> u32 {
        checkpoint();
        self.terms.extend(terms);
        self.ends.push(self.terms.len() as u32);
        self.scales.push(scale);
        self.end() - 1
    }

    /// The value that a sum equals without any arithmetic.
    pub fn alias(&self, terms: &[Term]) -> Option<u32> {
        match *terms {
            [] => Some(self.zero()),
            [[a, b]] if a == self.one() => Some(b),
            [[a, b]] if b == self.one() => Some(a),
            _ => None,
        }
    }

    pub fn terms(&self, node: u32) -> &[Term] {
        let index = (node - self.first()) as usize;
        &self.terms[self.ends[index] as usize..self.ends[index + 1] as usize]
    }

    fn is_scale(&self, value: u32) -> bool {
        value >= self.first() && self.scales[(value - self.first()) as usize]
    }

    /// Appends those of `source`'s nodes from `from` on that `outputs` need, in the order of
    /// evaluation, and renumbers `outputs`. Earlier values must be the same in both.
    fn schedule(&mut self, source: &Self, from: u32, outputs: &mut [u32]) -> Vec<Run> {
        let mut needed = vec![false; source.end() as usize];
        outputs.iter().for_each(|&output| needed[output as usize] = true);
        for node in (from..source.end()).rev() {
            if needed[node as usize] {
                source
                    .terms(node)
                    .as_flattened()
                    .iter()
                    .for_each(|&input| needed[input as usize] = true);
            }
        }
        let mut order: Vec<_> =
            (from..source.end()).filter(|&node| needed[node as usize]).collect();
        let mut depths = vec![0u32; needed.len()];
        for &node in &order {
            let inputs = source.terms(node).as_flattened();
            depths[node as usize] =
                1 + inputs.iter().map(|&input| depths[input as usize]).max().unwrap_or(0);
        }
        let kind = |node: u32| (source.terms(node).len() as u32, source.is_scale(node));
        order.sort_by_cached_key(|&node| (depths[node as usize], kind(node)));
        let mut places: Vec<_> = (0..source.end()).collect();
        let mut terms = Vec::new();
        for &node in &order {
            terms.clear();
            terms.extend(
                source.terms(node).iter().map(|term| term.map(|input| places[input as usize])),
            );
            places[node as usize] = self.push(&terms, source.is_scale(node));
        }
        outputs.iter_mut().for_each(|output| *output = places[*output as usize]);
        let run = |run: &[u32]| Run {
            nodes: run.len() as u32,
            terms: kind(run[0]).0,
            scale: kind(run[0]).1,
        };
        order.chunk_by(|&a, &b| kind(a) == kind(b)).map(run).collect()
    }

    /// Moves the nodes from `from` on to the slots of values that are no longer needed, and
    /// renumbers their terms and `outputs`. Returns the slot of every node.
    fn reuse_slots(&mut self, from: u32, outputs: &mut [u32]) -> Vec<u32> {
        const KEPT: u32 = u32::MAX;
        let mut last_use = vec![0; self.end() as usize];
        for node in from..self.end() {
            self.terms(node).as_flattened().iter().for_each(|&at| last_use[at as usize] = node);
        }
        last_use[..self.first() as usize].fill(KEPT);
        outputs.iter().for_each(|&output| last_use[output as usize] = KEPT);
        let mut free: Vec<_> = (0..from).filter(|&at| last_use[at as usize] == 0).collect();
        let (mut slots, mut unused): (Vec<_>, _) = ((0..from).collect(), from..);
        for node in from..self.end() {
            let index = (node - self.first()) as usize;
            let terms = &mut self.terms[self.ends[index] as usize..self.ends[index + 1] as usize];
            for input in terms.as_flattened_mut() {
                let value = std::mem::replace(input, slots[*input as usize]) as usize;
                if last_use[value] == node {
                    last_use[value] = 0;
                    free.push(*input);
                }
            }
            slots.extend(free.pop().or_else(|| unused.next()));
        }
        outputs.iter_mut().for_each(|output| *output = slots[*output as usize]);
        slots
    }

    /// These nodes followed by the derivatives of `root`, and the derivative for each leaf.
    fn differentiate(&self, root: u32) -> (Self, Vec<u32>) {
        let products = || {
            let nodes = (self.first()..self.end()).filter(|&node| !self.is_scale(node));
            nodes.flat_map(|node| {
                self.terms(node).iter().flat_map(move |&[a, b]| [(a, [node, b]), (b, [node, a])])
            })
        };
        let varies = |value: u32| value != self.one() && !self.is_scale(value);
        let mut sizes = vec![0; self.end() as usize];
        products()
            .filter(|product| varies(product.0))
            .for_each(|(input, _)| sizes[input as usize] += 1);
        let starts = crate::starts(sizes);
        let (mut next, mut uses) = (starts.clone(), vec![[0; 2]; starts[self.end() as usize]]);
        for (input, term) in products().filter(|product| varies(product.0)) {
            uses[next[input as usize]] = term;
            next[input as usize] += 1;
        }
        let (mut all, mut derivatives) = (self.clone(), vec![self.one(); self.end() as usize]);
        for value in (0..self.end() as usize).rev().filter(|&value| value != root as usize) {
            let terms = &mut uses[starts[value]..starts[value + 1]];
            terms.iter_mut().for_each(|term| term[0] = derivatives[term[0] as usize]);
            derivatives[value] = all.alias(terms).unwrap_or_else(|| all.push(terms, false));
        }
        derivatives.truncate(self.n_leaves as usize);
        (all, derivatives)
    }
}

/// Consecutive nodes of one kind.
#[derive(Debug, Clone, Copy)]
struct Run {
    nodes: u32,
    terms: u32,
    scale: bool,
}

#[derive(Debug)]
pub(super) struct Circuit {
    nodes: Nodes,
    forward: Vec<Run>,
    backward: Vec<Run>,
    /// The first node of the backward pass.
    middle: u32,
    root: u32,
    /// Where each value is written. Up to `middle`, that is its own number.
    slots: Vec<u32>,
    n_slots: usize,
    /// Where the derivative for each leaf stands.
    derivatives: Vec<u32>,
}

impl Circuit {
    pub fn new(source: &Nodes, root: u32) -> Self {
        let (mut nodes, mut root) = (Nodes::new(source.n_leaves as usize), [root]);
        let forward = nodes.schedule(source, source.first(), &mut root);
        let (middle, [root]) = (nodes.end(), root);
        let (all, mut derivatives) = nodes.differentiate(root);
        let backward = nodes.schedule(&all, middle, &mut derivatives);
        drop(all);
        let slots = nodes.reuse_slots(middle, &mut derivatives);
        let n_slots = slots.iter().max().map_or(0, |&last| last as usize + 1);
        Self { nodes, forward, backward, middle, root, slots, n_slots, derivatives }
    }

    pub fn n_values(&self) -> usize {
        self.n_slots
    }

    /// The multiply-adds of both passes.
    pub fn n_terms(&self) -> usize {
        self.nodes.terms.len()
    }

    #[inline(always)]
    fn evaluate<L: Lanes, const BEST: bool>(
        &self,
        lanes: L,
        runs: &[Run],
        from: u32,
        values: &mut [L::V],
    ) -> L::V {
        assert!(values.len() >= self.n_values());
        let mut terms =
            &self.nodes.terms[self.nodes.ends[(from - self.nodes.first()) as usize] as usize..];
        let (mut next, mut log_scale) = (from as usize, lanes.splat(0.0));
        for run in runs {
            let own;
            (own, terms) = terms.split_at((run.nodes * run.terms) as usize);
            let slots = &self.slots[next..next + run.nodes as usize];
            // SAFETY: terms name slots, and there is room for all, as asserted above.
            unsafe {
                match run.terms {
                    1 => sums::<L, BEST>(lanes, own, 1, values, slots),
                    2 => sums::<L, BEST>(lanes, own, 2, values, slots),
                    3 => sums::<L, BEST>(lanes, own, 3, values, slots),
                    4 => sums::<L, BEST>(lanes, own, 4, values, slots),
                    n => sums::<L, BEST>(lanes, own, n as usize, values, slots),
                }
            }
            if run.scale {
                for value in &mut values[next..next + run.nodes as usize] {
                    *value = lanes.rescale(*value, &mut log_scale);
                }
            }
            next += run.nodes as usize;
        }
        log_scale
    }

    /// From the leaves in `values`, the total or its largest term, and the logarithm of what was
    /// divided out of it.
    #[inline(always)]
    pub fn forward<L: Lanes, const BEST: bool>(
        &self,
        lanes: L,
        values: &mut [L::V],
    ) -> (L::V, L::V) {
        values[self.nodes.one() as usize] = lanes.of(1.0);
        values[self.nodes.zero() as usize] = lanes.of(0.0);
        let log_scale = self.evaluate::<L, BEST>(lanes, &self.forward, self.nodes.first(), values);
        (values[self.root as usize], log_scale)
    }

    /// After [`Self::forward`], writes for each leaf `seed` times the part of the total with it.
    /// Returns a value that is finite unless a derivative overflowed.
    #[inline(always)]
    pub fn backward<L: Lanes>(
        &self,
        lanes: L,
        values: &mut [L::V],
        seed: L::V,
        shares: &mut [L::V],
    ) -> L::V {
        self.evaluate::<L, false>(lanes, &self.backward, self.middle, values);
        let mut sum = lanes.splat(0.0);
        for ((share, &leaf), &derivative) in shares.iter_mut().zip(&*values).zip(&self.derivatives)
        {
            *share = lanes.mul(lanes.mul(leaf, values[derivative as usize]), seed);
            if !L::LOGS {
                sum = lanes.add(sum, *share);
            }
        }
        sum
    }

    /// Follows one product of each sum down from the root, and calls `leaf` with the leaves met.
    /// `choose` gets a sum's terms, and the place of the first among all.
    pub fn descend(
        &self,
        mut choose: impl FnMut(&[Term], usize) -> usize,
        mut leaf: impl FnMut(usize),
    ) {
        let mut open = vec![self.root];
        while let Some(value) = open.pop() {
            if value < self.nodes.n_leaves {
                leaf(value as usize);
            } else if value >= self.nodes.first() && !self.nodes.is_scale(value) {
                let terms = self.nodes.terms(value);
                let first = self.nodes.ends[(value - self.nodes.first()) as usize] as usize;
                open.extend(terms[if terms.len() == 1 { 0 } else { choose(terms, first) }]);
            }
        }
    }

    /// The share of each term of the forward pass in its sum, from the logarithms of the values.
    pub fn term_shares(&self, logs: &[f64]) -> Vec<f64> {
        let shares = |node: u32| {
            let terms = self.nodes.terms(node).iter();
            terms.map(move |&[a, b]| {
                (logs[a as usize] + logs[b as usize] - logs[node as usize]).exp()
            })
        };
        (self.nodes.first()..self.middle).flat_map(shares).collect()
    }

    /// The exact total when every leaf is 1.
    pub fn count(&self) -> BigUint {
        let mut values = vec![BigUint::from(1u8); self.nodes.zero() as usize];
        values.push(BigUint::ZERO);
        for node in self.nodes.first()..self.middle {
            checkpoint();
            let products = self
                .nodes
                .terms(node)
                .iter()
                .map(|&[a, b]| &values[a as usize] * &values[b as usize]);
            values.push(if self.nodes.is_scale(node) { 1u8.into() } else { products.sum() });
        }
        values.swap_remove(self.root as usize)
    }
}

/// Writes a value into each of the `slots`, for each `arity` terms.
///
/// # Safety
/// The terms and the values written are within `values`, and `arity` is at least 1.
#[inline(always)]
unsafe fn sums<L: Lanes, const BEST: bool>(
    lanes: L,
    terms: &[Term],
    arity: usize,
    values: &mut [L::V],
    slots: &[u32],
) {
    for (terms, &slot) in terms.chunks_exact(arity).zip(slots) {
        // SAFETY: the caller's promise.
        unsafe {
            let mut sum = lanes.mul(at(values, terms[0][0]), at(values, terms[0][1]));
            for &[a, b] in &terms[1..] {
                sum = lanes.fold::<BEST>(at(values, a), at(values, b), sum);
            }
            *values.get_unchecked_mut(slot as usize) = sum;
        }
    }
}
