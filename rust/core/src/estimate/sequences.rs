//! An ordered log bound to a model over time, and the problem of fitting it.

use std::sync::{Arc, OnceLock};

use rayon::prelude::*;

use super::blocks::{Block, Joined};
use super::{EStep, Problem, Setup, multinomial};
use crate::answers::sequences::{Event, Log};
use crate::engine::chain::pass::{Counts, Pass, Tables};
use crate::engine::chain::two_states::part::{Part, parts};
use crate::engine::chain::{Chain, Op, impossible};
use crate::model::tracing::{Design, Model};
use crate::numeric::lanes::{Lanes, Single};
use crate::parameters::{Constraints, Space};
use crate::runtime::{Control, Random};
use crate::{Partition, Result, add_scaled, error::fail, parallel};

/// A chain's sequences are split into at most this many tasks, however many threads there are.
const TASKS: usize = 32;

/// Replaces the weights of distinct sequences by a multinomial draw with the same total.
fn redraw(weights: Vec<&mut f64>, random: &mut Random) {
    let old: Vec<_> = weights.iter().map(|weight| **weight).collect();
    let drawn = multinomial(old.iter().sum::<f64>().round().max(1.0) as u64, &old, random);
    weights.into_iter().zip(drawn).for_each(|(weight, drawn)| *weight = drawn);
}

/// Adds up log-likelihoods and counts in the order given, so that threads cannot change the sum.
fn total(found: Vec<Result<(f64, Vec<f64>)>>, n_cells: usize) -> Result<(f64, Vec<f64>)> {
    let (mut log_likelihood, mut counts) = (0.0, vec![0.0; n_cells]);
    for own in found {
        let (own, own_counts) = own?;
        log_likelihood += own;
        add_scaled(&mut counts, 1.0, &own_counts);
    }
    Ok((log_likelihood, counts))
}

/// The distinct sequences on one skill that is traced by itself.
#[derive(Clone)]
struct OfSkill {
    parts: Vec<Part>,
    n_people: f64,
}

impl EStep for OfSkill {
    fn expect(&self, cells: &[f64], control: &Control) -> Result<(f64, Vec<f64>)> {
        let pass = |part: &Part| control.check().and_then(|()| part.expect(cells));
        total(parallel::map(&self.parts, pass), cells.len())
    }

    fn cost(&self) -> f64 {
        self.parts.iter().map(Part::cost).sum::<f64>() + 1e3
    }

    fn n_people(&self) -> f64 {
        self.n_people
    }

    /// The model makes skills independent, so each draws its own learners.
    fn resample(&self, random: &mut Random) -> Result<Box<dyn EStep>> {
        let mut drawn = self.clone();
        redraw(drawn.parts.iter_mut().flat_map(Part::weights).collect(), random);
        Ok(Box::new(drawn))
    }
}

/// What happened to one learner under a chain, or to several who are alike.
#[derive(Clone)]
struct Sequence {
    ops: Vec<Op>,
    weight: f64,
    row: u32,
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

/// The distinct sequences under a joint state.
#[derive(Clone)]
struct OfChain {
    design: Arc<Design>,
    sequences: Vec<Sequence>,
    n_people: f64,
}

impl OfChain {
    fn new(design: &Arc<Design>, log: &Log) -> Result<Self> {
        let chain = design.chain()?;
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
            design: design.clone(),
            sequences: all.chunk_by(|a, b| a.ops == b.ops).map(merged).collect::<Result<_>>()?,
            n_people: log.weights.iter().sum(),
        })
    }
}

impl EStep for OfChain {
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
                    for &cell in edges.factors(edge) {
                        counts.cells[cell as usize] += count;
                    }
                }
            }
            Ok((sum, counts.cells))
        };
        let size = self.sequences.len().div_ceil(TASKS).max(16);
        total(parallel::map(self.sequences.chunks(size), task), cells.len())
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

impl Model {
    /// Sorts a log into sequences: an E-step for each skill that is traced by itself, or else one.
    pub fn bind(&self, log: &Log, control: &Control) -> Result<Joined> {
        let Some(skills) = self.skills() else {
            return self.join(vec![Arc::new(OfChain::new(&self.design, log)?)]);
        };
        let n_people = log.weights.iter().sum();
        let bind = |(skill, rows): (usize, Vec<u32>)| -> Result<Arc<dyn EStep>> {
            control.check()?;
            Ok(Arc::new(OfSkill { parts: parts(skills.spec.layout(skill), log, &rows), n_people }))
        };
        self.join(parallel::try_map(skills.rows(log)?.into_iter().enumerate(), bind)?)
    }

    /// What [`Self::bind`] gives, from E-steps that stand for its parts.
    pub fn join(&self, steps: Vec<Arc<dyn EStep>>) -> Result<Joined> {
        let parts = &self.design.parts;
        if steps.len() != parts.len() {
            fail!(Model, "expected {} parts of a log, got {}", parts.len(), steps.len());
        }
        Ok(Joined(parts.iter().map(|part| part.cells.len()).zip(steps).collect()))
    }

    /// The problem of fitting this model, from its own values, to `data` that it has bound.
    pub fn problem(
        &self,
        data: &Joined,
        constraints: &Constraints,
        smoothing: f64,
        control: &Control,
    ) -> Result<Problem> {
        let Design { space, pseudo_counts, parts, .. } = &*self.design;
        let centre = space.centre();
        let counts = data.expect(&space.cells(&centre), control)?.1;
        if counts.iter().all(|&count| count == 0.0) {
            fail!(Data, "there is nothing to fit: nobody with a positive weight gave an answer");
        }
        let exposure = space.exposure(&centre, &counts);
        let is_idle = |at: usize| exposure[at] == 0.0 && !space.parameters()[at].is_fixed();
        let idle: Vec<_> = (0..exposure.len()).filter(|&at| is_idle(at)).collect();
        let setup = Setup { space, start: self.values(), pseudo_counts, idle: &idle };
        let whole = Problem::new(setup, Arc::new(data.clone()), constraints, smoothing)?;
        let Some(skills) = self.skills() else { return Ok(whole) };

        let mut tied = Partition::new(parts.len());
        let skill_of = |at: usize| parts.partition_point(|part| part.parameters.end <= at);
        for pair in constraints.ties.iter().flat_map(|tie| tie.windows(2)) {
            tied.join(skill_of(pair[0]), skill_of(pair[1]));
        }
        let block = |members: Vec<usize>| {
            let mut space = Space::default();
            members.iter().for_each(|&skill| skills.spec.add_skill(&mut space, skill));
            let own = || members.iter().map(|&skill| &parts[skill]);
            let parameters: Vec<_> = own().flat_map(|part| part.parameters.clone()).collect();
            let start: Vec<_> = parameters.iter().map(|&at| self.values()[at]).collect();
            let idle: Vec<_> = (0..start.len()).filter(|&at| is_idle(parameters[at])).collect();
            let setup = Setup { space: &space, start: &start, pseudo_counts: &[], idle: &idle };
            let data = Joined(members.iter().map(|&skill| data.0[skill].clone()).collect());
            let problem =
                Problem::new(setup, Arc::new(data), &among(constraints, &parameters), smoothing)?;
            Ok(Block {
                problem,
                parameters,
                cells: own().flat_map(|part| part.cells.clone()).collect(),
            })
        };
        let blocks = parallel::map(tied.parts(0..parts.len()), block);
        Ok(whole.split(blocks.into_iter().collect::<Result<_>>()?))
    }
}

/// The constraints on some `parameters`, which are in rising order, by their places among those.
fn among(constraints: &Constraints, parameters: &[usize]) -> Constraints {
    let place = |at: &usize| parameters.binary_search(at).ok();
    let bounds = constraints.bounds.iter();
    Constraints {
        informative: constraints.informative,
        bounds: bounds.filter_map(|(at, low, high)| Some((place(at)?, *low, *high))).collect(),
        ties: constraints.ties.iter().filter_map(|tie| tie.iter().map(place).collect()).collect(),
        ..Constraints::default()
    }
}
