//! What a course says of a log: each row's forecast, and each learner's mastery.

use rayon::prelude::*;

use super::sequences::shuffle;
use super::{Course, Sequences};
use crate::Result;
use crate::engine::switches::{Follower, Row, View, follower};
use crate::numeric::column::Column;
use crate::runtime::Control;

impl Course {
    /// Each row's mastery and chance of a right answer, given the learner's earlier answers.
    pub fn predict(&self, log: &Sequences, control: &Control) -> Result<[Vec<f64>; 2]> {
        let (engine, [mastery, chance]) =
            (self.engine(), [0; 2].map(|_| Column::zeros(log.rows.len())));
        log.people.par_iter().try_for_each_init(
            || follower(engine.0),
            |belief, person| {
                belief.reset(engine, &person.profile);
                for at in person.rows.clone() {
                    let asked = log.rows[at].asked(&log.needs);
                    let forecast = match log.rows[at].answer {
                        ..0 => belief.forecast(engine, asked),
                        answer => belief.observe(engine, asked, answer > 0),
                    };
                    mastery.set(log.places[at] as usize, forecast.mastery.into());
                    chance.set(log.places[at] as usize, forecast.chance.into());
                }
                control.check()
            },
        )?;
        Ok([mastery.finish(), chance.finish()])
    }

    /// A belief about every topic, `time` seconds after the first answer.
    pub(crate) fn view(&self, belief: &dyn Follower, time: u32) -> View {
        belief.view(self.engine(), &self.design.needs[..self.spec().skills.len()], time)
    }

    /// Writes each person's mastery of the first `n` topics: after their last answer, or at a time
    /// in seconds and given their answers until then.
    pub fn mastery(
        &self,
        log: &Sequences,
        at: Option<f64>,
        (found, n): (&mut [f64], usize),
        control: &Control,
    ) -> Result<()> {
        let engine @ (curriculum, tables) = self.engine();
        let key = |item: u32| {
            u64::from(tables.cells[4 * (curriculum.layout.item + item as usize)].to_bits())
        };
        found.par_chunks_mut(n.max(1)).zip(&log.people).try_for_each_init(
            || follower(curriculum),
            |belief, (found, person)| {
                let until = at.map(|at| at - person.began);
                let counts = |row: &Row| {
                    row.answer >= 0 && until.is_none_or(|until| f64::from(row.time) <= until)
                };
                let mut rows: Vec<_> =
                    log.rows[person.rows.clone()].iter().copied().filter(counts).collect();
                let time =
                    until.map_or(rows.last().map_or(0, |last| last.time), |until| until as u32);
                if !curriculum.learning {
                    shuffle(&mut rows, key);
                }
                belief.reset(engine, &person.profile);
                for row in rows {
                    belief.observe(engine, row.asked(&log.needs), row.answer > 0);
                }
                let view = self.view(&**belief, time);
                found
                    .iter_mut()
                    .zip(&view.mastery)
                    .for_each(|(found, &mastery)| *found = view.mean(mastery));
                control.check()
            },
        )
    }
}
