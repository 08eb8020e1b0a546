//! Beliefs slice by slice: predicted, filtered, smoothed and simulated.

use rayon::prelude::*;

use super::Joint;
use crate::answers::sequences::{Event, Log, entry};
use crate::engine::chain::pass::{Pass, Tables};
use crate::engine::chain::{Op, impossible};
use crate::model::tracing::Forecasts;
use crate::numeric::column::Column;
use crate::numeric::lanes::Single;
use crate::runtime::{Control, draw, random};
use crate::{Result, error::fail};

/// What a log says of each row and each slice.
#[derive(Default)]
pub struct Report {
    /// For each row, the chance of a fully right answer given the earlier slices.
    pub chance: Vec<f64>,
    /// A row of each slice. The slices go by person and then by time.
    pub rows: Vec<u32>,
    /// Slices by skills: mastery given the answers so far, or given them all.
    pub mastery: Vec<f64>,
}

impl Joint<'_> {
    /// Leaves in `pass` one learner's probability of each state before each op and after the last,
    /// and with `smooth` the same given all answers.
    fn follow(
        self,
        plain: &Tables,
        (ops, row): (&[Op], u32),
        smooth: bool,
        pass: &mut Pass,
    ) -> Result<()> {
        self.chain.check_length(ops, row)?;
        pass.follow(self.chain, (Single::<false>, plain), ops, smooth)
            .or_else(|| pass.follow(self.chain, self.logs(), ops, smooth))
            .ok_or_else(|| impossible(row))
    }

    /// What `work` makes of each learner's rows, in the order of the learners.
    fn each_learner<T: Send>(
        self,
        log: &Log,
        control: &Control,
        work: impl Fn(&Tables, &mut Pass, &[Event]) -> Result<T> + Sync,
    ) -> Result<Vec<T>> {
        self.chain.check(log)?;
        let plain = Tables::new(Single::<false>, self.chain, self.cells);
        let learner =
            |pass: &mut Pass, own: &[Event]| control.check().and_then(|()| work(&plain, pass, own));
        let events = log.events(0..log.person.len() as u32);
        let found: Vec<_> =
            events.par_chunk_by(Event::same_person).map_init(Pass::default, learner).collect();
        found.into_iter().collect()
    }

    /// Filters every learner, or smooths them. `right` has each item's fully right category.
    pub fn report(
        self,
        log: &Log,
        right: &[usize],
        smooth: bool,
        control: &Control,
    ) -> Result<Report> {
        let items = &self.chain.items;
        if right.len() != items.len()
            || items.iter().zip(right).any(|(item, &at)| at >= item.categories)
        {
            fail!(Model, "expected the right category of each of {} items", items.len());
        }
        let (chain, chance) = (self.chain, Column::zeros(log.person.len()));
        let (n, width) = (chain.states.len(), chain.skills.len());
        let found = self.each_learner(log, control, |plain, pass, events| {
            let (ops, slices) = chain.ops(log, events);
            self.follow(plain, (&ops, events[0].row), smooth, pass)?;
            let mut mastery = vec![0.0; slices.len() * width];
            for (slice, mastery) in slices.iter().zip(mastery.chunks_mut(width)) {
                let before = &pass.beliefs[slice.answers.start * n..][..n];
                for &Event { row, .. } in slice.events {
                    let item = entry(log.item, row);
                    let right = items[item]
                        .rows
                        .iter()
                        .map(|&first| self.cells[first as usize + right[item]]);
                    let sum: f64 =
                        before.iter().zip(right).map(|(share, right)| share * right).sum();
                    chance.set(row as usize, sum.min(1.0));
                }
                let after = if smooth { &pass.backs } else { &pass.beliefs };
                for (state, &probability) in after[slice.answers.end * n..][..n].iter().enumerate()
                {
                    chain.add_mastery(mastery, state, probability);
                }
            }
            Ok((slices.iter().map(|slice| slice.events[0].row).collect::<Vec<_>>(), mastery))
        })?;
        let mut report = Report { chance: chance.finish(), ..Report::default() };
        for (rows, mastery) in found {
            report.rows.extend(rows);
            report.mastery.extend(mastery);
        }
        Ok(report)
    }

    /// Forecasts answer by answer, within a slice too.
    pub(in crate::model::tracing) fn forecasts(
        self,
        log: &Log,
        control: &Control,
    ) -> Result<Forecasts> {
        let chain = self.chain;
        let categories: Vec<_> = chain.items.iter().map(|item| item.categories).collect();
        let width = categories.iter().copied().max().unwrap_or(0);
        let chances = Column::zeros(width * log.person.len());
        self.each_learner(log, control, |plain, pass, events| {
            let ((mut ops, slices), mut places) = (chain.ops(log, events), Vec::new());
            // A pass sorts the answers of a slice, but a question may depend on an earlier answer.
            for slice in slices {
                let mut at = slice.answers.start;
                for &Event { row, .. } in slice.events {
                    places.push((row, at));
                    if let Ok(answer) = u8::try_from(log.answer[row as usize]) {
                        ops[at] = Op::See(entry(log.item, row) as u32, answer);
                        at += 1;
                    }
                }
            }
            self.follow(plain, (&ops, events[0].row), false, pass)?;
            for (row, at) in places {
                let belief = pass.beliefs[at * chain.states.len()..].iter().copied();
                let own = chain.chances(self.cells, entry(log.item, row), belief);
                (width * row as usize..).zip(own).for_each(|(at, chance)| chances.set(at, chance));
            }
            Ok(())
        })?;
        Ok(Forecasts { categories, items: log.item.to_vec(), chances: chances.finish(), width })
    }

    /// An answer for each row of `log`, and the true state behind it.
    pub(in crate::model::tracing) fn simulate(
        self,
        log: &Log,
        seed: u64,
    ) -> Result<(Vec<i8>, Vec<u32>)> {
        let (chain, n) = (self.chain, log.person.len());
        chain.check(log)?;
        let tables = Tables::new(Single::<false>, chain, self.cells);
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
