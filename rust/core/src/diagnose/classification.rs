//! How far the reported states can be trusted (Wang, Song, Chen, Meng and Ding, 2015).
//!
//! *Accuracy* is the chance that a reported level is the true one. *Consistency* is the chance that
//! a second sitting, in the same hidden state, would be reported alike. Where there are more people
//! than states, it follows from the expected people in each state under each report. With fewer, a
//! person would mostly be paired with themselves, so the second sittings are simulated.

use std::sync::Arc;

use hashbrown::HashMap;

use super::abilities::draw_posteriors;
use super::states::{Holder, States, classes_of};
use super::{CHUNK, Evidence, Part, sum_over};
use crate::answers::{Log, Responses};
use crate::engine::Want;
use crate::estimate::multinomial;
use crate::model::Model;
use crate::runtime::{Control, random};
use crate::{Result, add_scaled, parallel};

/// The most states for the exact sum.
const MAX_STATES: usize = 1024;
/// The second sittings that are simulated, which leaves a standard error below 0.008.
const RETESTS: usize = 4000;

/// The reported levels of each of a group's patterns.
struct Reports<'a> {
    model: &'a Model,
    part: &'a Part,
    levels: Vec<&'a [u8]>,
    /// The places of the skills among the reported variables.
    skills: &'a [usize],
}

impl Reports<'_> {
    /// The people who would be reported alike, for each skill and then for all together.
    fn agreeing(&self, states: &States, control: &Control) -> Result<Vec<f64>> {
        // A kind is one skill at one level, or a whole report.
        let mut kinds = HashMap::new();
        let mut number = |figure: usize, levels: Vec<u8>| {
            let next = kinds.len();
            *kinds.entry((figure, levels)).or_insert(next)
        };
        let kinds_of = |levels: &&[u8]| {
            let own: Vec<_> = self.skills.iter().map(|&at| levels[at]).collect();
            let mut found: Vec<_> = (0..own.len()).map(|at| number(at, vec![own[at]])).collect();
            found.push(number(own.len(), own));
            found
        };
        let of_pattern: Vec<_> = self.levels.iter().map(kinds_of).collect();
        let each_kind = |pattern: usize, visit: &mut dyn FnMut(usize, f64)| {
            of_pattern[pattern].iter().for_each(|&kind| visit(kind, 1.0));
        };
        let people =
            states.expected_people(self.model, &self.part.1, (kinds.len(), each_kind), control)?;
        let mut figures = vec![0; kinds.len()];
        kinds.iter().for_each(|((figure, _), &kind)| figures[kind] = *figure);
        let rows = || figures.iter().zip(people.chunks(states.len()));
        let mut in_state = vec![0.0; states.len()];
        rows().filter(|row| *row.0 == 0).for_each(|row| add_scaled(&mut in_state, 1.0, row.1));
        let mut agreeing = vec![0.0; self.skills.len() + 1];
        for (&figure, row) in rows() {
            let occupied = row.iter().zip(&in_state).filter(|(_, all)| **all > 0.0);
            agreeing[figure] += occupied.map(|(own, all)| own * own / all).sum::<f64>();
        }
        Ok(agreeing)
    }

    /// The same from `n` people who are drawn from these, and answer their questions again.
    fn retested(&self, n: usize, seed: u64, control: &Control) -> Result<Vec<f64>> {
        let (model, (group, data), design) = (self.model, self.part, self.model.design());
        let stream = |index: usize| random(seed, (*group as u64) << 40 | index as u64);
        let times = multinomial(n as u64, data.weights(), &mut stream(0));
        let copies = |(pattern, &times)| std::iter::repeat_n(pattern as u32, times as usize);
        let drawn: Vec<_> = times.iter().enumerate().flat_map(copies).collect();
        let holder = Holder::new(model, *group, Some(data));
        let variables: Vec<_> = (0..design.variables.len()).map(|at| (at, None)).collect();
        let sit = |(index, patterns): (usize, &[u32])| {
            control.step()?;
            let (random, slots) = (&mut stream(1 + index), |at| vec![at]);
            let context = (model, self.part, &holder);
            let states = draw_posteriors(
                context,
                (patterns, slots),
                (&variables, true),
                random,
                |_, _, _| (),
            )?;
            let mut rows = Vec::new();
            holder.infer(states.iter().map(|at| &at.answers[..]), Want::MARGINALS, |at, state| {
                let classes: Vec<_> = classes_of(design, state).iter().map(|&c| c as u16).collect();
                let person = states[at].load[0];
                data.for_each_answer(patterns[person] as usize, |answer| {
                    let item = answer.item as usize;
                    for _ in 0..data.tallies(item)[answer.symbol as usize].iter().sum() {
                        let category = model.draw_answer(item, &classes, random) as i8;
                        rows.push(((index * CHUNK + person) as u32, answer.item, category));
                    }
                });
            });
            Ok(rows)
        };
        let rows = parallel::try_map(drawn.chunks(CHUNK).enumerate(), sit)?;
        let (person, item, category): (Vec<_>, Vec<_>, Vec<_>) =
            rows.into_iter().flatten().collect();
        let log = Log { n_people: drawn.len(), person: &person, item: &item, category: &category };
        let categories: Vec<_> = design.items.iter().map(|item| item.categories).collect();
        let again =
            Arc::new(Responses::from_log(design.item_names.clone(), &categories, log, None)?);
        let second = model.score(&again, *group, control)?.levels;
        let second: Vec<_> = second.chunks(design.reported().count()).collect();
        let (mut agreeing, each) =
            (vec![0.0; self.skills.len() + 1], data.total_weight() / n as f64);
        for (&first, &then) in drawn.iter().zip(again.people()) {
            let is_alike =
                |&at: &usize| self.levels[first as usize][at] == second[then as usize][at];
            let figures =
                self.skills.iter().map(is_alike).chain([self.skills.iter().all(is_alike)]);
            agreeing
                .iter_mut()
                .zip(figures)
                .for_each(|(sum, alike)| *sum += each * f64::from(alike));
        }
        Ok(agreeing)
    }
}

/// The accuracies and the consistencies of each reported skill, and last of the whole state.
pub fn classification(
    model: &Model,
    parts: &[Part],
    seed: u64,
    control: &Control,
) -> Result<[Vec<f64>; 2]> {
    let design = model.design();
    let reported: Vec<_> = design.reported().collect();
    let skills: Vec<_> =
        (0..reported.len()).filter(|&at| design.grid(reported[at]).is_none()).collect();
    let everyone: f64 = parts.iter().map(|part| part.1.total_weight()).sum();
    let [mut accuracy, mut consistency] = [(); 2].map(|()| vec![0.0; skills.len() + 1]);
    for part @ (group, data) in parts.iter().filter(|part| part.1.total_weight() > 0.0) {
        let scores = model.score(data, *group, control)?;
        let levels = scores.levels.chunks(reported.len()).collect();
        let (reports, evidence) =
            (Reports { model, part, levels, skills: &skills }, Evidence::new(model, part));
        let add = |patterns: &[u32], sums: &mut [f64]| {
            evidence.posteriors(patterns, |at, _, posterior| {
                let pattern = patterns[at] as usize;
                let chance = |&skill: &usize| {
                    let level = usize::from(reports.levels[pattern][skill]);
                    posterior.marginals[design.levels(reported[skill]).start + level]
                };
                let chances = skills.iter().map(chance).chain([scores.probability[pattern]]);
                sums.iter_mut()
                    .zip(chances)
                    .for_each(|(sum, p)| *sum += data.weights()[pattern] * p);
            })
        };
        let right = sum_over(&data.weighted_patterns(), accuracy.len(), control, add)?;
        let people = data.total_weight();
        let agreeing =
            match States::up_to(MAX_STATES.min(people as usize / 2), model, *group, control)? {
                Some(states) if people >= 200.0 => reports.agreeing(&states, control)?,
                _ => {
                    let share = (RETESTS as f64 * people / everyone).ceil() as usize;
                    reports.retested(share, seed, control)?
                }
            };
        add_scaled(&mut accuracy, 1.0 / everyone, &right);
        add_scaled(&mut consistency, 1.0 / everyone, &agreeing);
    }
    Ok([accuracy, consistency])
}

/// The hidden states of one group, and who is expected to be in each.
pub struct Profiles {
    /// For each state, the level of each reported variable.
    pub levels: Vec<u16>,
    /// The expected people in each state. Then for each item their answers, and the sum of their
    /// scores.
    pub sums: Vec<f64>,
}

/// What a check of the skills that each item needs starts from.
pub fn profiles(model: &Model, (group, data): &Part, control: &Control) -> Result<Profiles> {
    const LIMIT: usize = 1 << 14;
    let design = model.design();
    let states = States::for_purpose("PVAF", LIMIT, model, *group, control)?;
    let kinds = |pattern: usize, visit: &mut dyn FnMut(usize, f64)| {
        visit(0, 1.0);
        data.for_each_answer(pattern, |answer| {
            let (n, sum) = super::totals(design, data, answer);
            visit(1 + 2 * answer.item as usize, n);
            visit(2 + 2 * answer.item as usize, sum);
        });
    };
    let sums = states.expected_people(model, data, (1 + 2 * design.items.len(), kinds), control)?;
    let classes = &states.classes;
    let of_state =
        |state| design.reported().map(move |at| classes[design.variables[at].probe][state]);
    Ok(Profiles { levels: (0..states.len()).flat_map(of_state).collect(), sums })
}
