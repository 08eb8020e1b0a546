//! Posteriors of single people on a list of states.

use std::sync::{Arc, OnceLock};

use rand::RngExt;

use super::Listed;
use super::halves::Halves;
use super::plan::{Terms, Visit};
use crate::engine::inference::{Block, Kernel, Sink, drive};
use crate::engine::{Components, Posterior};
use crate::numeric::lanes::{Lanes, Scratch, raw};
use crate::runtime::Random;

pub(super) struct Given {
    engine: Arc<Listed>,
    /// The weights as ordinary numbers and as logarithms.
    weights: [OnceLock<Weights>; 2],
    prior: Vec<f64>,
    cumulative: Vec<f64>,
}

/// The prior, arranged for each half, and `-p ln p` arranged for the left one.
struct Weights {
    left: Vec<f64>,
    right: Vec<f64>,
    surprise: Vec<f64>,
}

impl Given {
    pub fn new(engine: Arc<Listed>, cells: &[f64]) -> Self {
        let prior = engine.probabilities(cells);
        let add = |sum: &mut f64, p: &f64| {
            *sum += p;
            Some(*sum)
        };
        let cumulative = prior.iter().scan(0.0, add).collect();
        Self { engine, weights: Default::default(), prior, cumulative }
    }

    fn weights(&self, logs: bool) -> &Weights {
        self.weights[usize::from(logs)].get_or_init(|| {
            let plan = self.engine.whole();
            let held = |value: f64| if logs { value.ln() } else { value };
            let prior: Vec<_> = self.prior.iter().map(|&p| held(p)).collect();
            let surprise: Vec<_> =
                self.prior.iter().map(|&p| held(crate::surprise(p).max(0.0))).collect();
            Weights {
                left: plan.terms.left.arrange(&prior),
                right: plan.terms.right.arrange(&prior),
                surprise: plan.terms.left.arrange(&surprise),
            }
        })
    }

    /// The state behind the largest term in one lane, given the groups' largest inner terms.
    fn best_state<L: Lanes>(&self, rows: &[L::V], inner: &[L::V], lane: usize) -> usize {
        let (left, weights) = (&self.engine.whole().terms.left, &self.weights(L::LOGS).left);
        let term = |a: f64, row: u32| {
            if L::LOGS {
                a + raw(&rows[row as usize])[lane]
            } else {
                a * raw(&rows[row as usize])[lane]
            }
        };
        let group = crate::arg_max(
            left.groups.iter().zip(inner).map(|(group, inner)| term(raw(inner)[lane], group.0)),
        );
        let start = group.checked_sub(1).map_or(0, |before| left.groups[before].1 as usize);
        let terms =
            (start..left.groups[group].1 as usize).map(|at| term(weights[at], left.others[at]));
        left.sources[start + crate::arg_max(terms)] as usize
    }
}

/// Adds each state's posterior probability to its cells.
struct Spread<'a, V> {
    engine: &'a Listed,
    /// The state and the weight at each place of the order.
    states: (&'a [u32], &'a [f64]),
    cells: &'a mut [V],
}

impl<L: Lanes> Visit<L> for Spread<'_, L::V> {
    #[inline(always)]
    fn visit(&mut self, lanes: L, place: usize, a: L::V, b: L::V) {
        let probability = lanes.mul(lanes.splat(self.states.1[place]), lanes.mul(a, b));
        for &cell in self.engine.cells_of(self.states.0[place] as usize) {
            self.cells[cell as usize] = lanes.add(self.cells[cell as usize], probability);
        }
    }
}

impl Kernel for Given {
    #[inline(always)]
    fn run<L: Lanes>(
        &self,
        lanes: L,
        block: Block,
        scratch: &mut Scratch,
        out: &mut [Posterior],
    ) -> u32 {
        let (engine, want, weights) = (&*self.engine, block.want, self.weights(L::LOGS));
        let (plan, n_cells) = (engine.whole(), if want.cells { engine.n_cells } else { 0 });
        let memory = scratch.get::<L::V>(plan.n_rows() + plan.terms.left.groups.len() + n_cells);
        let (rows, rest) = memory.split_at_mut(plan.n_rows());
        let (inner, cells) = rest.split_at_mut(plan.terms.left.groups.len());

        block.load(lanes, &engine.probes, rows);
        let log_scale = plan.multiply(lanes, rows);
        let (mut largest, mut surprise) = (lanes.of(0.0), lanes.of(0.0));
        if want.best {
            largest = plan.fold::<L, true>(lanes, rows, &weights.left, inner);
            for (lane, Posterior { best, .. }) in out.iter_mut().enumerate() {
                let state = self.best_state::<L>(rows, inner, lane);
                best.classes.clear();
                best.classes.extend(engine.states.columns.iter().map(|column| column.1[state]));
                engine.cells_of(state).clone_into(&mut best.cells);
            }
        }
        if want.entropy {
            surprise = plan.fold::<L, false>(lanes, rows, &weights.surprise, inner);
        }
        let total = plan.fold::<L, false>(lanes, rows, &weights.left, inner);
        let seed = lanes.div(lanes.of(1.0), total);
        if want.cells {
            cells.fill(lanes.of(0.0));
            let states = (&plan.terms.right.sources[..], &weights.right[..]);
            let spread = &mut Spread { engine, states, cells };
            Halves::count(plan, lanes, rows, (&weights.right, inner), seed, spread);
        } else if want.marginals {
            Halves::count(plan, lanes, rows, (&weights.right, inner), seed, &mut ());
        }
        let (largest, surprise) = (lanes.mul(largest, seed), lanes.mul(surprise, seed));

        let mut sound = 0;
        for (lane, posterior) in
            out.iter_mut().enumerate().filter(|(lane, _)| lanes.is_sound(&total, *lane))
        {
            sound |= 1 << lane;
            posterior.log_evidence = raw(&log_scale)[lane] + lanes.ln(&total, lane);
            if want.best {
                posterior.best.log_probability = lanes.ln(&largest, lane);
            }
            if want.marginals {
                posterior.marginals.clear();
                posterior
                    .marginals
                    .extend(plan.counted.iter().map(|&row| lanes.value(&rows[row as usize], lane)));
            }
            if want.entropy {
                posterior.entropy =
                    block.entropy(lane, &engine.probes, posterior, lanes.value(&surprise, lane));
            }
            if want.cells {
                posterior.cells.clear();
                posterior.cells.extend(cells.iter().map(|cell| lanes.value(cell, lane)));
            }
        }
        sound
    }
}

impl Components for Vec<Given> {
    fn infer(&self, all: Block, sink: Sink) {
        let mut first = 0;
        for run in all.components.chunk_by(|a, b| a == b) {
            let (given, block) = (&self[run[0]], all.part(first..first + run.len()));
            let is_narrow = run.len() <= 16 || given.engine.whole().is_large();
            let drive = if is_narrow { drive::<Given, 1> } else { drive::<Given, 4> };
            drive(given, given.engine.arch, block, &mut |at, found| sink(first + at, found));
            first += run.len();
        }
    }

    fn sample(&self, component: usize, random: &mut Random, classes: &mut [u16]) {
        let Given { cumulative, engine, .. } = &self[component];
        let last = cumulative.len() - 1;
        let target = random.random::<f64>() * cumulative[last];
        let state = cumulative.partition_point(|&sum| sum <= target).min(last);
        classes
            .iter_mut()
            .zip(&engine.states.columns)
            .for_each(|(class, column)| *class = column.1[state]);
    }
}
