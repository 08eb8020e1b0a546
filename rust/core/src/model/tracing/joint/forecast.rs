//! Forecasts answer by answer, within a slice too.

use rayon::prelude::*;

use super::pass::{Pass, Tables};
use super::{Chain, Model, Op};
use crate::answers::sequences::{Event, Log, entry};
use crate::engine::chain::impossible;
use crate::model::tracing::{Forecaster, Forecasts};
use crate::numeric::column::Column;
use crate::numeric::lanes::{Lanes, Single};
use crate::runtime::Control;
use crate::{Result, add_scaled};

impl Model {
    /// Hands `visit` the chances of each of one learner's rows, unless these lanes fall short.
    fn forecast<L: Lanes<V = f64>>(
        &self,
        (chain, numbers): (&Chain, (L, &Tables)),
        (log, events): (&Log, &[Event]),
        pass: &mut Pass,
        visit: impl Fn(u32, &[f64]),
    ) -> Result<bool> {
        let ((mut ops, slices), mut places) = (chain.ops(log, events), Vec::new());
        chain.check_length(&ops, events[0].row)?;
        // A pass sorts the answers of a slice, but a later question may depend on an earlier answer.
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
        if pass.forward(chain, numbers, &ops).is_none() || pass.floored {
            return Ok(false);
        }
        let mut chances = Vec::new();
        for (row, at) in places {
            let item = &chain.items[entry(log.item, row)];
            chances.clear();
            chances.resize(item.categories, 0.0);
            for (belief, &first) in pass.beliefs[at * chain.states.len()..].iter().zip(&item.rows) {
                add_scaled(&mut chances, numbers.0.value(belief, 0), &self.cells[first as usize..]);
            }
            visit(row, &chances);
        }
        Ok(true)
    }
}

impl Forecaster for Model {
    fn forecasts(&self, log: &Log, control: &Control) -> Result<Forecasts> {
        let chain = self.design.chain()?;
        chain.check(log)?;
        let categories: Vec<_> = chain.items.iter().map(|item| item.categories).collect();
        let width = categories.iter().copied().max().unwrap_or(0);
        let chances = Column::zeros(width * log.person.len());
        let plain = Tables::new(Single::<false>, chain, &self.cells);
        let write = |row: u32, own: &[f64]| {
            (width * row as usize..).zip(own).for_each(|(at, &chance)| chances.set(at, chance));
        };
        let learner = |pass: &mut Pass, events: &[Event]| {
            control.check()?;
            let (own, logs) = ((log, events), || (Single::<true>, self.logs(chain)));
            let is_done = self.forecast((chain, (Single::<false>, &plain)), own, pass, write)?
                || self.forecast((chain, logs()), own, pass, write)?;
            if is_done { Ok(()) } else { Err(impossible(events[0].row)) }
        };
        let events = log.events(0..log.person.len() as u32);
        let people = events.par_chunk_by(Event::same_person).map_init(Pass::default, learner);
        people.find_first(Result::is_err).unwrap_or(Ok(()))?;
        Ok(Forecasts { categories, items: log.item.to_vec(), chances: chances.finish(), width })
    }

    fn answers(&self, log: &Log, seed: u64) -> Result<Vec<i8>> {
        Ok(self.simulate(log, seed)?.0)
    }

    fn at(&self, values: Vec<f64>) -> Result<std::sync::Arc<dyn Forecaster>> {
        Ok(std::sync::Arc::new(self.with_values(values)?))
    }
}
