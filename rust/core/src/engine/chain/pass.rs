//! The forward and backward pass of one learner, in ordinary numbers or in logarithms.

use super::{Chain, Edges, Op};
use crate::engine::chain::{FLOOR, NEGLIGIBLE};
use crate::numeric::lanes::Lanes;
use crate::{Result, error::fail};

/// The most numbers that one learner's pass may keep.
const MAX_KEPT: usize = 1 << 26;

/// The cells and each move's weights, in the representation of some lanes.
#[derive(Clone)]
pub(crate) struct Tables {
    cells: Vec<f64>,
    pub weights: Vec<Vec<f64>>,
}

impl Tables {
    pub fn new<L: Lanes<V = f64>>(lanes: L, chain: &Chain, cells: &[f64]) -> Self {
        let weights = |edges: &Edges| {
            (0..edges.ends.len()).map(|edge| lanes.of(edges.weight(edge, cells))).collect()
        };
        Self {
            cells: cells.iter().map(|&cell| lanes.of(cell)).collect(),
            weights: chain.moves.iter().map(weights).collect(),
        }
    }
}

/// Expected counts of cells from answers, and of each move's edges.
pub(crate) struct Counts {
    pub cells: Vec<f64>,
    pub edges: Vec<Vec<f64>>,
}

/// A learner's belief before each op and after the last.
#[derive(Default)]
pub(crate) struct Pass {
    /// Given the answers up to there.
    pub beliefs: Vec<f64>,
    /// `b` before each op and after the last.
    pub backs: Vec<f64>,
    /// The probability of each op, given those before it.
    scales: Vec<f64>,
    /// Whether a state was raised to the floor.
    floored: bool,
}

impl Chain {
    /// Refuses a sequence whose pass would not fit in memory.
    pub(crate) fn check_length(&self, ops: &[Op], row: u32) -> Result<()> {
        if ops.len() * self.states.len() > MAX_KEPT {
            fail!(
                TooLarge,
                "the learner in row {row} (counted from 0) has {} steps over {} states, which \
                 passes the limit of {MAX_KEPT} in all; follow them with learner()",
                ops.len(),
                self.states.len()
            );
        }
        Ok(())
    }

    /// Writes the belief after `op`, which sums to 1, and returns the op's probability.
    pub(crate) fn apply<L: Lanes<V = f64>>(
        &self,
        (lanes, tables): (L, &Tables),
        op: Op,
        before: &[f64],
        after: &mut [f64],
    ) -> Option<f64> {
        match op {
            Op::Move(at) => {
                after.fill(lanes.of(0.0));
                let edges = self.moves[at as usize].ends.iter().zip(&tables.weights[at as usize]);
                for (&(from, to), &weight) in edges {
                    let to = &mut after[to as usize];
                    *to = lanes.mul_add(before[from as usize], weight, *to);
                }
                Some(lanes.of(1.0))
            }
            Op::See(item, category) => {
                let (rows, mut sum) = (&self.items[item as usize].rows, lanes.of(0.0));
                for ((after, &before), &row) in after.iter_mut().zip(before).zip(rows) {
                    *after = lanes.mul(before, tables.cells[row as usize + usize::from(category)]);
                    sum = lanes.add(sum, *after);
                }
                let inverse = lanes.div(lanes.of(1.0), sum);
                after.iter_mut().for_each(|after| *after = lanes.mul(*after, inverse));
                lanes.is_sound(&sum, 0).then_some(sum)
            }
        }
    }
}

impl Pass {
    /// Filters, and returns the log-likelihood unless it is too small for these lanes.
    pub fn forward<L: Lanes<V = f64>>(
        &mut self,
        chain: &Chain,
        (lanes, tables): (L, &Tables),
        ops: &[Op],
    ) -> Option<f64> {
        let n = chain.states.len();
        self.beliefs.resize((ops.len() + 1) * n, 0.0);
        self.beliefs[..n].fill(lanes.of(0.0));
        (self.beliefs[0], self.floored) = (lanes.of(1.0), false);
        self.scales.clear();
        let mut sum = 0.0;
        for (at, &op) in ops.iter().enumerate() {
            let (before, after) = self.beliefs[at * n..][..2 * n].split_at_mut(n);
            let scale = chain.apply((lanes, tables), op, before, after)?;
            for value in
                after.iter_mut().filter(|value| !L::LOGS && **value > 0.0 && **value < FLOOR)
            {
                (*value, self.floored) = (FLOOR, true);
            }
            sum += lanes.ln(&scale, 0);
            self.scales.push(scale);
        }
        Some(sum)
    }

    /// Finds `b` after [`Self::forward`]. Returns nothing if the floor mattered.
    pub fn backward<L: Lanes<V = f64>>(
        &mut self,
        chain: &Chain,
        (lanes, tables): (L, &Tables),
        ops: &[Op],
    ) -> Option<()> {
        let (n, zero) = (chain.states.len(), lanes.of(0.0));
        self.backs.resize(self.beliefs.len(), 0.0);
        self.backs[ops.len() * n..].fill(lanes.of(1.0));
        for (at, &op) in ops.iter().enumerate().rev() {
            let (before, after) = self.backs[at * n..][..2 * n].split_at_mut(n);
            match op {
                Op::Move(at) => {
                    before.fill(zero);
                    let ends = &chain.moves[at as usize].ends;
                    for (&(from, to), &weight) in ends.iter().zip(&tables.weights[at as usize]) {
                        let from = &mut before[from as usize];
                        *from = lanes.mul_add(after[to as usize], weight, *from);
                    }
                }
                Op::See(item, category) => {
                    let inverse = lanes.div(lanes.of(1.0), self.scales[at]);
                    let rows = &chain.items[item as usize].rows;
                    for ((before, &after), &row) in before.iter_mut().zip(&*after).zip(rows) {
                        let cell = tables.cells[row as usize + usize::from(category)];
                        *before = lanes.mul(lanes.mul(after, cell), inverse);
                    }
                }
            }
            let mut is_too_large = false;
            for (back, &belief) in before.iter_mut().zip(&self.beliefs[at * n..]) {
                // Where the learner cannot be, `b` could grow without limit.
                *back = if belief == zero { zero } else { *back };
                is_too_large |= !L::LOGS && *back > NEGLIGIBLE / FLOOR;
            }
            if is_too_large {
                return None;
            }
        }
        Some(())
    }

    /// After [`Self::backward`], the probability of a state just before an op, given all answers.
    fn smoothed<L: Lanes<V = f64>>(&self, lanes: L, place: usize) -> f64 {
        lanes.value(&lanes.mul(self.beliefs[place], self.backs[place]), 0)
    }

    /// Filters, unless these lanes fall short, and leaves plain probabilities in `beliefs`. With
    /// `smooth`, those given all answers take the place of `backs`.
    pub fn follow<L: Lanes<V = f64>>(
        &mut self,
        chain: &Chain,
        numbers: (L, &Tables),
        ops: &[Op],
        smooth: bool,
    ) -> Option<()> {
        self.forward(chain, numbers, ops).filter(|_| !self.floored)?;
        if smooth {
            self.backward(chain, numbers, ops)?;
            for place in 0..self.backs.len() {
                self.backs[place] = self.smoothed(numbers.0, place);
            }
        }
        if L::LOGS {
            self.beliefs.iter_mut().for_each(|belief| *belief = belief.exp());
        }
        Some(())
    }

    /// Adds this learner's expected counts, after [`Self::backward`].
    pub fn count<L: Lanes<V = f64>>(
        &self,
        chain: &Chain,
        (lanes, tables): (L, &Tables),
        (ops, people): (&[Op], f64),
        counts: &mut Counts,
    ) {
        let n = chain.states.len();
        for (at, &op) in ops.iter().enumerate() {
            match op {
                Op::Move(which) => {
                    let which = which as usize;
                    let (before, back) = (&self.beliefs[at * n..], &self.backs[(at + 1) * n..]);
                    let edges = chain.moves[which].ends.iter().zip(&tables.weights[which]);
                    for ((&(from, to), &weight), count) in edges.zip(&mut counts.edges[which]) {
                        let path =
                            lanes.mul(lanes.mul(before[from as usize], weight), back[to as usize]);
                        *count += people * lanes.value(&path, 0);
                    }
                }
                Op::See(item, category) => {
                    for (state, &row) in chain.items[item as usize].rows.iter().enumerate() {
                        counts.cells[row as usize + usize::from(category)] +=
                            people * self.smoothed(lanes, (at + 1) * n + state);
                    }
                }
            }
        }
    }
}
