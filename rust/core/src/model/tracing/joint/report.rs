//! Beliefs slice by slice: predicted, filtered, smoothed, live and simulated.

use rayon::prelude::*;

use super::pass::{Pass, Tables};
use super::{Chain, Model, Op, Slice};
use crate::answers::sequences::{Event, Log, entry};
use crate::engine::chain::impossible;
use crate::model::tracing::impossible_answer;
use crate::numeric::column::Column;
use crate::numeric::lanes::{Lanes, Single};
use crate::runtime::{Control, draw, random};
use crate::{Result, add_scaled, error::fail};

/// What a log says of each row and each slice.
#[derive(Default)]
pub struct Report {
    /// For each row, the chance of a fully right answer given the earlier slices.
    pub chance: Vec<f64>,
    /// A row of each slice. The slices go by person and then by time.
    pub rows: Vec<u32>,
    /// Slices by variables: the expected level, given the answers so far or given them all.
    pub levels: Vec<f64>,
}

impl Model {
    fn chance_of(&self, chain: &Chain, item: usize, belief: impl Iterator<Item = f64>) -> f64 {
        let item = &chain.items[item];
        let right = item.rows.iter().map(|&row| self.cells[row as usize + item.categories - 1]);
        belief.zip(right).map(|(p, right)| p * right).sum::<f64>().min(1.0)
    }

    /// Filters every learner, or smooths them.
    pub fn report(&self, log: &Log, smooth: bool, control: &Control) -> Result<Report> {
        let chain = self.design.chain()?;
        chain.check(log)?;
        let (plain, chance) =
            (Tables::new(Single::<false>, chain, &self.cells), Column::zeros(log.person.len()));
        let learner = |pass: &mut Pass, events: &[Event]| {
            control.check()?;
            let (ops, slices) = chain.ops(log, events);
            chain.check_length(&ops, events[0].row)?;
            let task = Task {
                model: self,
                chain,
                log,
                ops: &ops,
                slices: &slices,
                chance: &chance,
                smooth,
            };
            let levels = task
                .run((Single::<false>, &plain), pass)
                .or_else(|| task.run((Single::<true>, self.logs(chain)), pass))
                .ok_or_else(|| impossible(events[0].row))?;
            Ok((slices.iter().map(|slice| slice.events[0].row).collect::<Vec<_>>(), levels))
        };
        let events = log.events(0..log.person.len() as u32);
        let found: Vec<Result<_>> =
            events.par_chunk_by(Event::same_person).map_init(Pass::default, learner).collect();
        let mut report = Report { chance: chance.finish(), ..Report::default() };
        for own in found {
            let (rows, levels) = own?;
            report.rows.extend(rows);
            report.levels.extend(levels);
        }
        Ok(report)
    }

    pub(super) fn logs(&self, chain: &Chain) -> &Tables {
        self.live.get_or_init(|| Tables::new(Single::<true>, chain, &self.cells))
    }

    /// Applies some ops to the logarithms of a live belief.
    fn live(&self, mut belief: Vec<f64>, ops: impl IntoIterator<Item = Op>) -> Result<Vec<f64>> {
        let chain = self.design.chain()?;
        if belief.len() != chain.states.len() {
            fail!(
                Model,
                "expected a belief over {} states, got {}",
                chain.states.len(),
                belief.len()
            );
        }
        let mut next = belief.clone();
        for op in ops {
            chain
                .apply((Single::<true>, self.logs(chain)), op, &belief, &mut next)
                .ok_or_else(impossible_answer)?;
            std::mem::swap(&mut belief, &mut next);
        }
        Ok(belief)
    }

    fn holding(&self, item: usize, answer: i8) -> Result<&Chain> {
        let chain = self.design.chain()?;
        if !chain.holds(item, answer) {
            fail!(Model, "there is no item {item} with a category {answer}");
        }
        Ok(chain)
    }

    /// The logarithms of the belief in the first slice.
    pub fn start(&self) -> Result<Vec<f64>> {
        self.live(vec![0.0; self.states()?.len()], [Op::Move(0)])
    }

    /// A live belief after one more answer in the same slice.
    pub fn update(&self, belief: Vec<f64>, item: usize, answer: i8) -> Result<Vec<f64>> {
        self.holding(item, answer)?;
        self.live(belief, (answer >= 0).then_some(Op::See(item as u32, answer as u8)))
    }

    /// A live belief in the next slice, after one in which `items` were practised.
    pub fn advance(&self, belief: Vec<f64>, items: &[usize]) -> Result<Vec<f64>> {
        items.iter().try_for_each(|&item| self.holding(item, -1).map(drop))?;
        self.live(belief, self.design.chain()?.moves_after(items.iter().copied()))
    }

    /// The chance of a fully right answer under a live belief.
    pub fn chance(&self, belief: &[f64], item: usize) -> Result<f64> {
        Ok(self.chance_of(self.holding(item, -1)?, item, belief.iter().map(|log| log.exp())))
    }

    /// An answer for each row of `log`, and the true state behind it.
    pub fn simulate(&self, log: &Log, seed: u64) -> Result<(Vec<i8>, Vec<u32>)> {
        let (chain, n) = (self.design.chain()?, log.person.len());
        chain.check(log)?;
        let tables = Tables::new(Single::<false>, chain, &self.cells);
        let (mut answers, mut states, mut random) = (vec![0; n], vec![0; n], random(seed, 0));
        for events in log.events(0..n as u32).chunk_by(Event::same_person) {
            let ((ops, slices), mut state, mut done) = (chain.ops(log, events), 0, 0);
            for slice in slices {
                for op in &ops[done..slice.answers.start] {
                    let Op::Move(at) = *op else { continue };
                    let ends = &chain.moves[at as usize].ends;
                    let first = ends.partition_point(|edge| edge.0 < state);
                    let last = ends.partition_point(|edge| edge.0 <= state);
                    let weights = tables.weights[at as usize][first..last].iter().copied();
                    state = ends[first + draw(weights, &mut random)].1;
                }
                done = slice.answers.end;
                for &Event { row, .. } in slice.events {
                    let item = &chain.items[entry(log.item, row)];
                    let chances =
                        &self.cells[item.rows[state as usize] as usize..][..item.categories];
                    answers[row as usize] = draw(chances.iter().copied(), &mut random) as i8;
                    states[row as usize] = state;
                }
            }
        }
        Ok((answers, states))
    }
}

/// The report on one learner.
#[derive(Clone, Copy)]
struct Task<'a> {
    model: &'a Model,
    chain: &'a Chain,
    log: &'a Log<'a>,
    ops: &'a [Op],
    slices: &'a [Slice<'a>],
    chance: &'a Column,
    smooth: bool,
}

impl Task<'_> {
    /// Writes the rows' chances and returns the slices' levels, unless these lanes fall short.
    fn run<L: Lanes<V = f64>>(&self, numbers: (L, &Tables), pass: &mut Pass) -> Option<Vec<f64>> {
        let (Self { chain, ops, .. }, lanes) = (*self, numbers.0);
        pass.forward(chain, numbers, ops).filter(|_| !pass.floored)?;
        if self.smooth {
            pass.backward(chain, numbers, ops)?;
        }
        let (n, width) = (chain.states.len(), chain.states[0].len());
        let filtered = |place: usize| lanes.value(&pass.beliefs[place], 0);
        let (mut levels, mut own) = (vec![0.0; self.slices.len() * width], vec![0.0; width]);
        for (slice, levels) in self.slices.iter().zip(levels.chunks_mut(width)) {
            for event in slice.events {
                let before = (0..n).map(|state| filtered(slice.answers.start * n + state));
                let chance = self.model.chance_of(chain, entry(self.log.item, event.row), before);
                self.chance.set(event.row as usize, chance);
            }
            for (place, state) in (slice.answers.end * n..).zip(&chain.states) {
                let p = if self.smooth { pass.smoothed(lanes, place) } else { filtered(place) };
                own.iter_mut().zip(state).for_each(|(own, &level)| *own = level.into());
                add_scaled(levels, p, &own);
            }
        }
        Some(levels)
    }
}
