//! Mastery row by row: predicted, smoothed and simulated.

use rayon::prelude::*;

use super::Skills;
use crate::answers::sequences::{Event, Log, entry};
use crate::engine::chain::impossible;
use crate::engine::chain::two_states::kernel::advance;
use crate::engine::chain::two_states::path::Path;
use crate::engine::chain::two_states::{Layout, Step};
use crate::model::tracing::Forecasts;
use crate::numeric::column::Column;
use crate::numeric::lanes::Single;
use crate::runtime::{Control, draw, random};
use crate::{Result, error::fail, parallel};

/// A number for each row of a log, in its order.
pub struct Predictions {
    /// Mastery before the row's answer.
    pub mastery: Vec<f64>,
    /// The chance of a right answer, before it is seen.
    pub chance: Vec<f64>,
    /// Mastery at the row's answer given all the learner's answers. Empty unless asked for.
    pub smoothed: Vec<f64>,
}

impl Skills<'_> {
    /// Shows each learner's path on each skill to `visit`.
    fn walk(
        self,
        log: &Log,
        smooth: bool,
        control: &Control,
        visit: impl Fn(usize, &[Event], &Path) + Sync,
    ) -> Result<()> {
        let skill = |(skill, rows): (usize, Vec<u32>)| {
            let (cells, events) = (self.cells(skill), log.events(rows.into_iter()));
            let logs: Vec<_> = cells.iter().map(|cell| cell.ln()).collect();
            let follow = |(path, steps): &mut (Path, Vec<Step>), own: &[Event]| {
                control.check()?;
                steps.clear();
                steps.extend(self.spec.layout(skill).steps(log, own));
                let sequence = (entry(log.group, own[0].person), &steps[..]);
                path.follow(Single::<false>, cells, sequence, smooth)
                    .or_else(|| path.follow(Single::<true>, &logs, sequence, smooth))
                    .ok_or_else(|| impossible(own[0].row))?;
                visit(skill, own, path);
                Ok(())
            };
            let people = events.par_chunk_by(Event::same_person);
            people
                .map_init(Default::default, follow)
                .find_map_first(Result::err)
                .map_or(Ok(()), Err)
        };
        parallel::try_each(self.rows(log)?.into_iter().enumerate(), skill)
    }

    /// What was known before each row's answer.
    pub fn predict(self, log: &Log, smooth: bool, control: &Control) -> Result<Predictions> {
        let n = log.person.len();
        let [mastery, chance, smoothed] = [n, n, if smooth { n } else { 0 }].map(Column::zeros);
        self.walk(log, smooth, control, |skill, events, path| {
            let (layout, cells) = (self.spec.layout(skill), self.cells(skill));
            for (event, &before) in events.iter().zip(&path.before) {
                mastery.set(event.row as usize, before[1].min(1.0));
                let [_, right] = layout.chances(cells, entry(log.item, event.row), before);
                chance.set(event.row as usize, right);
            }
            for (event, &value) in events.iter().zip(&path.smoothed) {
                smoothed.set(event.row as usize, value);
            }
        })?;
        Ok(Predictions {
            mastery: mastery.finish(),
            chance: chance.finish(),
            smoothed: smoothed.finish(),
        })
    }

    /// People by skills: mastery at the next attempt.
    pub fn mastery(self, log: &Log, control: &Control) -> Result<Vec<f64>> {
        let (spec, n) = (self.spec, self.spec.skills.len());
        if log.weights.len().saturating_mul(n) > 1 << 29 {
            fail!(
                TooLarge,
                "{} people by {n} skills would pass 4 GB; use predict",
                log.weights.len()
            );
        }
        if (0..log.weights.len()).any(|at| entry(log.group, at as u32) >= spec.layout(0).groups) {
            fail!(Data, "a learner is in a group that the model lacks");
        }
        let found = Column::zeros(log.weights.len() * n);
        for person in 0..log.weights.len() {
            let cell = Layout::initial(entry(log.group, person as u32)) + 1;
            (0..n).for_each(|skill| found.set(person * n + skill, self.cells(skill)[cell]));
        }
        self.walk(log, false, control, |skill, events, path| {
            let last = events[events.len() - 1];
            let step = Step {
                moves: spec.layout(skill).moves(entry(log.resource, last.row)),
                ..Step::NONE
            };
            let moves = step.tables(self.cells(skill)).0;
            let next = advance(Single::<false>, [1.0 - path.last, path.last], moves);
            found.set(last.person as usize * n + skill, next[1]);
        })?;
        Ok(found.finish())
    }

    /// An answer for each row of `log`, and the true mastery behind it.
    pub(in crate::model::tracing) fn simulate(
        self,
        log: &Log,
        seed: u64,
    ) -> Result<(Vec<i8>, Vec<u32>)> {
        let n = log.person.len();
        let (mut answers, mut states) = (vec![0; n], vec![0; n]);
        for (skill, rows) in self.rows(log)?.into_iter().enumerate() {
            let (cells, mut random) = (self.cells(skill), random(seed, skill as u64));
            let layout = self.spec.layout(skill);
            let mut pick = |first: usize| draw(cells[first..][..2].iter().copied(), &mut random);
            for own in log.events(rows.into_iter()).chunk_by(Event::same_person) {
                let mut state = pick(Layout::initial(entry(log.group, own[0].person)));
                for &Event { row, .. } in own {
                    let answer = pick(layout.shows(entry(log.item, row), 0) as usize + 2 * state);
                    (answers[row as usize], states[row as usize]) = (answer as i8, state as u32);
                    state = pick(layout.moves(entry(log.resource, row)) as usize + 2 * state);
                }
            }
        }
        Ok((answers, states))
    }

    pub(in crate::model::tracing) fn forecasts(
        self,
        log: &Log,
        control: &Control,
    ) -> Result<Forecasts> {
        let chances = Column::zeros(2 * log.person.len());
        self.walk(log, false, control, |skill, events, path| {
            let (layout, cells) = (self.spec.layout(skill), self.cells(skill));
            for (event, &before) in events.iter().zip(&path.before) {
                let [wrong, right] = layout.chances(cells, entry(log.item, event.row), before);
                chances.set(2 * event.row as usize, wrong);
                chances.set(2 * event.row as usize + 1, right);
            }
        })?;
        let (categories, items) = (vec![2; self.spec.skills.len()], log.skill.to_vec());
        Ok(Forecasts { categories, items, chances: chances.finish(), width: 2 })
    }
}
