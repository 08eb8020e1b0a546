//! A log as distinct sequences, ready for passes.

use std::sync::{Arc, OnceLock};

use rayon::prelude::*;

use super::pass::{Counts, Pass, Tables};
use super::{Chain, Design, Model, Op};
use crate::answers::sequences::{Event, Log};
use crate::engine::chain::impossible;
use crate::estimate::{EStep, Problem, Setup};
use crate::model::tracing::{idle, nothing_to_fit, redraw, total};
use crate::numeric::lanes::{Lanes, Single};
use crate::parameters::Constraints;
use crate::runtime::{Control, Random};
use crate::{Result, error::fail};

/// The sequences are split into at most this many tasks, however many threads there are.
const TASKS: usize = 32;

#[derive(Clone)]
struct Sequence {
    ops: Vec<Op>,
    weight: f64,
    row: u32,
}

/// A log bound to a chain.
#[derive(Clone)]
pub struct Data {
    design: Arc<Design>,
    sequences: Vec<Sequence>,
    n_people: f64,
}

impl Data {
    /// Sorts a log into sequences.
    pub fn new(model: &Model, log: &Log) -> Result<Self> {
        let chain = model.design.chain()?;
        chain.check(log)?;
        let sequence = |events: &[Event]| {
            let (mut ops, weight) =
                (chain.ops(log, events).0, log.weights[events[0].person as usize]);
            ops.truncate(ops.iter().rposition(|op| matches!(op, Op::See(..)))? + 1);
            (weight > 0.0).then_some(Sequence { ops, weight, row: events[0].row })
        };
        let events = log.events(0..log.person.len() as u32);
        let mut all: Vec<_> =
            events.par_chunk_by(Event::same_person).filter_map(sequence).collect();
        all.par_sort_by(|a, b| a.ops.cmp(&b.ops));
        let merged = |alike: &[Sequence]| {
            chain.check_length(&alike[0].ops, alike[0].row)?;
            Ok(Sequence { weight: alike.iter().map(|own| own.weight).sum(), ..alike[0].clone() })
        };
        Ok(Self {
            design: model.design.clone(),
            sequences: all.chunk_by(|a, b| a.ops == b.ops).map(merged).collect::<Result<_>>()?,
            n_people: log.weights.iter().sum(),
        })
    }

    fn cells<'a>(&self, model: &'a Model) -> Result<&'a [f64]> {
        if !Arc::ptr_eq(&self.design, &model.design) {
            fail!(Model, "the log belongs to another model");
        }
        Ok(&model.cells)
    }

    /// One pass under `model`, which must have the design that the log was bound to.
    pub fn expect_under(&self, model: &Model, control: &Control) -> Result<(f64, Vec<f64>)> {
        self.expect(self.cells(model)?, control)
    }

    /// The problem of fitting `model`, from its own values.
    pub fn problem(
        self: &Arc<Self>,
        model: &Model,
        constraints: &Constraints,
        smoothing: f64,
        control: &Control,
    ) -> Result<Problem> {
        self.cells(model)?;
        if self.sequences.is_empty() {
            return Err(nothing_to_fit());
        }
        let Design { space, pseudo_counts, .. } = &*self.design;
        let idle = idle(space, &**self, control)?;
        let setup = Setup { space, start: &model.values, pseudo_counts, idle: &idle };
        Problem::new(setup, self.clone(), constraints, smoothing)
    }
}

impl Sequence {
    /// Adds the counts and returns the log-likelihood, unless these lanes fall short.
    fn count<L: Lanes<V = f64>>(
        &self,
        chain: &Chain,
        numbers: (L, &Tables),
        pass: &mut Pass,
        counts: &mut Counts,
    ) -> Option<f64> {
        let log_likelihood = pass.forward(chain, numbers, &self.ops)?;
        pass.backward(chain, numbers, &self.ops)?;
        pass.count(chain, numbers, (&self.ops, self.weight), counts);
        Some(self.weight * log_likelihood)
    }
}

impl EStep for Data {
    fn expect(&self, cells: &[f64], control: &Control) -> Result<(f64, Vec<f64>)> {
        let chain = self.design.chain()?;
        let (plain, logs) = (Tables::new(Single::<false>, chain, cells), OnceLock::new());
        let task = |sequences: &[Sequence]| {
            let edges = plain.weights.iter().map(|own| vec![0.0; own.len()]).collect();
            let mut counts = Counts { cells: vec![0.0; cells.len()], edges };
            let (mut pass, mut sum) = (Pass::default(), 0.0);
            for own in sequences.iter().filter(|own| own.weight > 0.0) {
                control.check()?;
                sum += own
                    .count(chain, (Single::<false>, &plain), &mut pass, &mut counts)
                    .or_else(|| {
                        let logs = logs.get_or_init(|| Tables::new(Single::<true>, chain, cells));
                        own.count(chain, (Single::<true>, logs), &mut pass, &mut counts)
                    })
                    .ok_or_else(|| impossible(own.row))?;
            }
            for (edges, found) in chain.moves.iter().zip(&counts.edges) {
                for (edge, count) in found.iter().enumerate() {
                    edges
                        .factors(edge)
                        .iter()
                        .for_each(|&cell| counts.cells[cell as usize] += count);
                }
            }
            Ok((sum, counts.cells))
        };
        let size = self.sequences.len().div_ceil(TASKS).max(16);
        let found: Vec<_> = self.sequences.par_chunks(size).map(task).collect();
        Ok(total(found.into_iter().collect::<Result<_>>()?, cells.len()))
    }

    fn cost(&self) -> f64 {
        let Ok(chain) = self.design.chain() else { return f64::INFINITY };
        let size = |op: &Op| match *op {
            Op::Move(at) => chain.moves[at as usize].ends.len(),
            Op::See(..) => chain.states.len(),
        };
        let ops = self.sequences.iter().flat_map(|own| &own.ops);
        ops.map(|op| 100.0 + 12.0 * size(op) as f64).sum()
    }

    fn n_people(&self) -> f64 {
        self.n_people
    }

    fn resample(&self, random: &mut Random) -> Result<Box<dyn EStep>> {
        let mut drawn = self.clone();
        redraw(drawn.sequences.iter_mut().map(|own| &mut own.weight).collect(), random);
        Ok(Box::new(drawn))
    }
}
