//! The steps from one answer to the next that a log shows often enough to have effects of their own.
//!
//! The third try at an item, or an item that follows a certain other one, is often much easier or
//! harder than the item is otherwise: hints run out, and scaffolds follow mistakes.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{Course, Share, Spec};
use crate::Result;
use crate::engine::switches::recent::{Past, Step};

/// A step has an effect if it was made this often, or more often if too many were.
const LEAST: f64 = 4.0;
/// There is at most one step for this many answers.
const ANSWERS_A_STEP: f64 = 25.0;
/// Steps are counted in about this many answers at most.
const SAMPLE: f64 = 1e6;

/// Steps by the names of their items and topics.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Steps {
    /// An item, and the number of tries in a row that it has just had.
    pub retries: Vec<(String, u32)>,
    /// An item, and the other one before it.
    pub items: Vec<(String, String)>,
    /// A topic, and the other one before it.
    pub skills: Vec<(String, String)>,
}

impl Spec {
    /// Drops the steps whose names are gone, and gives the rest by position and in order.
    pub(super) fn numbered_steps(&mut self) -> Vec<Step> {
        let (Self { items, skills, steps, .. }, mut found) = (self, Vec::new());
        let (item, skill) = (
            |name: &str| Some(items.find(name)? as u32),
            |name: &str| Some(skills.find(name)? as u32),
        );
        let mut keep = |step: Option<Step>| step.inspect(|&step| found.push(step)).is_some();
        steps.retries.retain(|(own, tries)| keep(item(own).map(|own| Step::Retry(own, *tries))));
        steps.items.retain(|(own, before)| {
            keep(item(own).zip(item(before)).map(|(own, before)| Step::Item(own, before)))
        });
        steps.skills.retain(|(own, before)| {
            keep(skill(own).zip(skill(before)).map(|(own, before)| Step::Topic(own, before)))
        });
        found
    }
}

impl Share {
    /// How often each step is made, in this share's part of a sample from a log of `n_answers`.
    pub fn count_steps(&self, n_answers: f64) -> Result<Vec<(Step, f64)>> {
        let (people, rows) = self.batch(0, (n_answers / SAMPLE).ceil().max(1.0) as usize)?;
        let mut counts = hashbrown::HashMap::<Step, f64>::new();
        for person in people {
            let mut past = Past::default();
            for row in &rows[person.rows.clone()] {
                let topic = self.needs[row.needs as usize].all[0].topic;
                for step in past.steps(row.item, topic).into_iter().flatten() {
                    *counts.entry(step).or_default() += f64::from(person.weight);
                }
                past.push(row.item, topic, row.answer > 0, row.time);
            }
        }
        Ok(counts.into_iter().collect())
    }
}

impl Course {
    /// This course with effects for the commonest of the steps that its shares counted.
    pub fn with_steps(&self, counted: Vec<(Step, f64)>, n_answers: f64) -> Result<Self> {
        let mut counts = hashbrown::HashMap::<Step, f64>::new();
        counted.into_iter().for_each(|(step, count)| *counts.entry(step).or_default() += count);
        let most = (n_answers.min(SAMPLE) / ANSWERS_A_STEP) as usize;
        let mut common: BTreeMap<_, _> =
            counts.into_iter().filter(|&(_, count)| count >= LEAST).collect();
        if common.len() > most {
            let mut sizes: Vec<_> = common.values().copied().collect();
            let too_rare = *sizes.select_nth_unstable_by(most, |one, other| other.total_cmp(one)).1;
            common.retain(|_, count| *count > too_rare);
        }
        let mut spec = self.spec().clone();
        let Spec { items, skills, steps, .. } = &mut spec;
        let (item, skill) =
            (|at: u32| items[at as usize].clone(), |at: u32| skills[at as usize].clone());
        for step in
            common.into_keys().filter(|step| !self.design.curriculum.steps.contains_key(step))
        {
            match step {
                Step::Retry(own, tries) => steps.retries.push((item(own), tries)),
                Step::Item(own, before) => steps.items.push((item(own), item(before))),
                Step::Topic(own, before) => steps.skills.push((skill(own), skill(before))),
            }
        }
        self.revised(spec)
    }
}
