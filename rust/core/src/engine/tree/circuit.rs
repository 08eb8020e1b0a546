//! An arithmetic circuit in which every node is a sum of products of two earlier values.
//!
//! It runs as a flat list of steps `d = a * b + c`, and so do its derivatives, so one loop without
//! branches serves both directions. Nodes keep the order in which their tables were made, and the
//! derivatives reuse a few slots, which keeps most reads in the first-level cache. Sorting the
//! nodes by depth, to drop the `c`, misses that cache and is slower.

use num_bigint::BigUint;

use crate::engine::lanes::{Lanes, at};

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

    /// Just the nodes that `root` needs, and its place among them.
    fn pruned(&self, root: u32) -> (Self, u32) {
        let mut needed = vec![false; self.end() as usize];
        needed[root as usize] = true;
        for node in (self.first()..self.end()).rev() {
            if needed[node as usize] {
                self.terms(node)
                    .as_flattened()
                    .iter()
                    .for_each(|&input| needed[input as usize] = true);
            }
        }
        let (mut kept, mut terms) = (Self::new(self.n_leaves as usize), Vec::new());
        let mut places: Vec<_> = (0..self.end()).collect();
        for node in (self.first()..self.end()).filter(|&node| needed[node as usize]) {
            terms.clear();
            terms.extend(
                self.terms(node).iter().map(|term| term.map(|input| places[input as usize])),
            );
            places[node as usize] = kept.push(&terms, self.is_scale(node));
        }
        (kept, places[root as usize])
    }
}

/// The places `[d, a, b, c]` of `d = a * b + c`.
type Step = [u32; 4];

#[derive(Debug)]
pub(super) struct Circuit {
    nodes: Nodes,
    root: u32,
    forward: Vec<Step>,
    /// Each node that is a scale, and the number of forward steps that complete its sum.
    scales: Vec<(u32, usize)>,
    backward: Vec<Step>,
    /// Where the derivative for each leaf stands after the backward steps.
    derivatives: Vec<u32>,
    n_values: usize,
}

impl Circuit {
    pub fn new(source: Nodes, root: u32) -> Self {
        let (nodes, root) = source.pruned(root);
        drop(source);
        let (one, zero) = (nodes.one(), nodes.zero());
        let (mut forward, mut scales) = (Vec::with_capacity(nodes.terms.len()), Vec::new());
        for node in nodes.first()..nodes.end() {
            let step =
                |(at, &[a, b]): (usize, &Term)| [node, a, b, if at == 0 { zero } else { node }];
            forward.extend(nodes.terms(node).iter().enumerate().map(step));
            scales.extend(nodes.is_scale(node).then_some((node, forward.len())));
        }

        let mut derivatives = vec![zero; nodes.end() as usize];
        derivatives[root as usize] = one;
        let (mut backward, mut free, mut end) =
            (Vec::with_capacity(2 * forward.len()), Vec::new(), nodes.end());
        for node in (nodes.first()..nodes.end()).rev().filter(|&node| !nodes.is_scale(node)) {
            let own = derivatives[node as usize];
            for (input, other) in nodes.terms(node).iter().flat_map(|&[a, b]| [(a, b), (b, a)]) {
                if input != one && !nodes.is_scale(input) {
                    let so_far = derivatives[input as usize];
                    let sum = if so_far == zero { free.pop().unwrap_or(end) } else { so_far };
                    end = end.max(sum + 1);
                    derivatives[input as usize] = sum;
                    backward.push([sum, own, other, so_far]);
                }
            }
            free.extend((own >= nodes.end()).then_some(own));
        }
        derivatives.truncate(nodes.n_leaves as usize);
        derivatives.shrink_to_fit();
        Self { nodes, root, forward, scales, backward, derivatives, n_values: end as usize }
    }

    pub fn n_values(&self) -> usize {
        self.n_values
    }

    /// The multiply-adds of both passes.
    pub fn n_terms(&self) -> usize {
        self.forward.len() + self.backward.len()
    }

    /// Runs some of this circuit's steps.
    #[inline(always)]
    fn run<L: Lanes, const BEST: bool>(&self, lanes: L, steps: &[Step], values: &mut [L::V]) {
        assert!(values.len() >= self.n_values);
        for &[d, a, b, c] in steps {
            // SAFETY: every place in a step is below `n_values`.
            unsafe {
                *values.get_unchecked_mut(d as usize) =
                    lanes.fold::<BEST>(at(values, a), at(values, b), at(values, c));
            }
        }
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
        let (mut log_scale, mut done) = (lanes.splat(0.0), 0);
        for &(scale, end) in &self.scales {
            self.run::<L, BEST>(lanes, &self.forward[done..end], values);
            values[scale as usize] = lanes.rescale(values[scale as usize], &mut log_scale);
            done = end;
        }
        self.run::<L, BEST>(lanes, &self.forward[done..], values);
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
        self.run::<L, false>(lanes, &self.backward, values);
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
    pub fn descend(&self, mut choose: impl FnMut(&[Term]) -> usize, mut leaf: impl FnMut(usize)) {
        let mut open = vec![self.root];
        while let Some(value) = open.pop() {
            if value < self.nodes.n_leaves {
                leaf(value as usize);
            } else if value >= self.nodes.first() && !self.nodes.is_scale(value) {
                let terms = self.nodes.terms(value);
                open.extend(terms[if terms.len() == 1 { 0 } else { choose(terms) }]);
            }
        }
    }

    /// The exact total when every leaf is 1.
    pub fn count(&self) -> BigUint {
        let mut values = vec![BigUint::from(1u8); self.nodes.zero() as usize];
        values.push(BigUint::ZERO);
        for node in self.nodes.first()..self.nodes.end() {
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
