//! A log under a model of learning, in which each answer is set against its forecast.

use std::sync::Arc;

use rand::RngExt;
use rayon::prelude::*;

use super::case::{Case, Total};
use super::instances::{Instance, Shown};
use super::martingale::{self, Innovation, Learner};
use super::people::{TIE, check_peers, p_value};
use super::predict::{self, SUMS};
use super::replicate::{check_counts, check_size};
use super::residuals::Association;
use super::{Selection, moments, sum_over};
use crate::answers::sequences::Log;
use crate::model::tracing::{Forecaster, Forecasts};
use crate::runtime::{Control, random};
use crate::{Result, add_scaled, error::fail};

/// What a log holds apart from the answers.
struct Schedule {
    person: Vec<u32>,
    order: Vec<i64>,
    item: Vec<u32>,
    skill: Vec<u32>,
    resource: Vec<u32>,
    group: Vec<u32>,
    weights: Vec<f64>,
    origin: Vec<u32>,
    /// The rows with an answer, by person and time, and where each person's begin.
    answered: Vec<u32>,
    starts: Vec<usize>,
    /// Whether rows of the same time may be one answer, under several skills.
    tagged: bool,
}

impl Schedule {
    fn new(log: &Log, tagged: bool) -> Self {
        let rows = (0..log.person.len() as u32).filter(|&row| log.answer[row as usize] >= 0);
        let (events, mut sizes) = (log.events(rows), vec![0; log.weights.len()]);
        events.iter().for_each(|event| sizes[event.person as usize] += 1);
        Self {
            person: log.person.to_vec(),
            order: log.order.to_vec(),
            item: log.item.to_vec(),
            skill: log.skill.to_vec(),
            resource: log.resource.to_vec(),
            group: log.group.to_vec(),
            weights: log.weights.to_vec(),
            origin: log.origin.to_vec(),
            answered: events.iter().map(|event| event.row).collect(),
            starts: crate::starts(sizes),
            tagged,
        }
    }

    fn log<'a>(&'a self, answer: &'a [i8]) -> Log<'a> {
        let Self { person, order, item, skill, resource, group, weights, origin, .. } = self;
        Log { person, order, answer, item, skill, resource, group, weights, origin }
    }

    /// The same with each person as often as their weight says, and the answers to match.
    fn unweighted(&self, answer: &[i8]) -> Result<(Self, Vec<i8>)> {
        fn gather<T: Copy>(column: &[T], places: &[usize]) -> Vec<T> {
            places.iter().filter_map(|&at| column.get(at).copied()).collect()
        }
        check_counts(&self.weights)?;
        let size = self.person.iter().map(|&person| self.weights[person as usize]).sum();
        check_size(size)?;
        let times = |person: usize| self.weights[person].round() as usize;
        let first = crate::starts((0..self.weights.len()).map(times));
        let copies = |(row, &own): (usize, &u32)| {
            (first[own as usize]..first[own as usize + 1]).map(move |copy| (row, copy as u32))
        };
        let (rows, person): (Vec<_>, Vec<_>) =
            self.person.iter().enumerate().flat_map(copies).unzip();
        let people: Vec<_> =
            (0..self.weights.len()).flat_map(|at| std::iter::repeat_n(at, times(at))).collect();
        let answer = gather(answer, &rows);
        let log = Log {
            person: &person,
            order: &gather(&self.order, &rows),
            answer: &answer,
            item: &gather(&self.item, &rows),
            skill: &gather(&self.skill, &rows),
            resource: &gather(&self.resource, &rows),
            group: &gather(&self.group, &people),
            weights: &vec![1.0; people.len()],
            origin: &rows
                .iter()
                .map(|&row| self.origin.get(row).map_or(row as u32, |&at| at))
                .collect::<Vec<_>>(),
        };
        Ok((Self::new(&log, self.tagged), answer))
    }
}

/// Answers from people who learn. Each person is a pattern of their own.
pub struct History {
    model: Arc<dyn Forecaster>,
    schedule: Arc<Schedule>,
    answer: Vec<i8>,
    forecasts: Forecasts,
}

fn require_fixed(selection: &Selection) -> Result<()> {
    if let Selection::Replay(_) = selection {
        fail!(Model, "an adaptive test cannot be replayed under a model of learning");
    }
    Ok(())
}

impl History {
    /// With `tagged`, rows of the same time may be one answer, so none is a clue to another.
    pub fn new(
        model: Arc<dyn Forecaster>,
        log: &Log,
        tagged: bool,
        control: &Control,
    ) -> Result<Self> {
        let forecasts = model.forecasts(log, control)?;
        let schedule = Arc::new(Schedule::new(log, tagged));
        Ok(Self { model, schedule, answer: log.answer.to_vec(), forecasts })
    }

    fn of(
        model: Arc<dyn Forecaster>,
        schedule: Arc<Schedule>,
        answer: Vec<i8>,
        control: &Control,
    ) -> Result<Self> {
        let forecasts = model.forecasts(&schedule.log(&answer), control)?;
        Ok(Self { model, schedule, answer, forecasts })
    }

    /// New answers wherever `answer` has one.
    fn simulated(
        &self,
        (schedule, answer): (Arc<Schedule>, &[i8]),
        seed: u64,
        control: &Control,
    ) -> Result<Self> {
        let mut drawn = self.model.answers(&schedule.log(answer), seed)?;
        drawn
            .iter_mut()
            .zip(answer)
            .filter(|(_, old)| **old < 0)
            .for_each(|(new, old)| *new = *old);
        Self::of(self.model.clone(), schedule, drawn, control)
    }

    fn n_people(&self) -> usize {
        self.schedule.weights.len()
    }

    /// A person's answers in the order of time.
    fn answers(&self, person: usize) -> impl Iterator<Item = Innovation<'_>> {
        let Schedule { answered, starts, order, tagged, .. } = &*self.schedule;
        answered[starts[person]..starts[person + 1]].iter().map(move |&row| {
            let row = row as usize;
            Innovation {
                row,
                time: order.get(row).copied().filter(|_| *tagged).unwrap_or(row as i64),
                item: self.forecasts.item(row),
                category: self.answer[row] as usize,
                chances: self.forecasts.chances(row),
            }
        })
    }

    /// The sum of what `add` writes into `len` zeros for each learner with a positive weight.
    fn sum_learners(
        &self,
        len: usize,
        control: &Control,
        add: &(dyn Fn(Learner, &mut [f64]) + Sync),
    ) -> Result<Vec<f64>> {
        let weights = &self.schedule.weights;
        let people: Vec<_> =
            (0..weights.len() as u32).filter(|&at| weights[at as usize] > 0.0).collect();
        sum_over(&people, len, control, |people, sums| {
            for &person in people {
                let answers: Vec<_> = self.answers(person as usize).collect();
                add(Learner { weight: weights[person as usize], answers: &answers }, sums);
            }
            Ok(())
        })
    }

    fn log_likelihood(&self, person: usize) -> f64 {
        self.answers(person).map(|answer| answer.chance().ln()).sum()
    }
}

impl Case for History {
    fn n_items(&self) -> usize {
        self.forecasts.categories.len()
    }

    fn people(&self) -> Vec<u32> {
        (0..self.n_people() as u32).collect()
    }

    fn irregularity(&self) -> Option<&'static str> {
        Some("practice may depend on earlier answers")
    }

    fn for_each_pattern(&self, visit: &mut dyn FnMut(f64, &[Total])) {
        for (person, &weight) in self.schedule.weights.iter().enumerate() {
            let total = |answer: Innovation| (answer.item as u32, 1.0, answer.score());
            let mut totals: Vec<_> = self.answers(person).map(total).collect();
            totals.sort_by_key(|total| total.0);
            totals.dedup_by(|next, kept| {
                if next.0 == kept.0 {
                    *kept = (kept.0, kept.1 + next.1, kept.2 + next.2);
                }
                next.0 == kept.0
            });
            visit(weight, &totals);
        }
    }

    fn by_item(&self, bins: usize, control: &Control) -> Result<Vec<f64>> {
        self.sum_learners(self.n_items() * bins * SUMS.len(), control, &|learner, sums| {
            for answer in learner.answers {
                predict::add_to_bin(sums, (answer.item, bins), learner.weight, &answer.terms());
            }
        })
    }

    fn by_pattern(&self, control: &Control) -> Result<Vec<f64>> {
        let mut rows = vec![0.0; self.n_people() * SUMS.len()];
        rows.par_chunks_mut(SUMS.len()).enumerate().for_each(|(person, row)| {
            self.answers(person).for_each(|answer| add_scaled(row, 1.0, &answer.terms()));
        });
        control.check().map(|()| rows)
    }

    fn expected_scores(&self, _: &Control) -> Result<Vec<f64>> {
        let expected = |chances: &[f64]| moments(chances.len() - 1, chances).0;
        Ok((0..self.answer.len()).map(|row| expected(self.forecasts.chances(row))).collect())
    }

    fn log_likelihoods(&self, _: &Control) -> Result<Vec<f64>> {
        Ok((0..self.n_people()).into_par_iter().map(|at| self.log_likelihood(at)).collect())
    }

    fn person_fit(
        &self,
        selection: Option<&Selection>,
        (n, seed): (usize, u64),
        control: &Control,
    ) -> Result<Vec<f64>> {
        let Some(selection) = selection else {
            let bound = |person| martingale::person(self.answers(person));
            return Ok((0..self.n_people()).into_par_iter().map(bound).collect());
        };
        require_fixed(selection).and(check_peers(n))?;
        let observed = self.log_likelihoods(control)?;
        let as_low = |index: u64| {
            control.step()?;
            let source = (self.schedule.clone(), &self.answer[..]);
            let peers = self.simulated(source, random(seed, index).random(), control)?;
            let is_low = |(at, own): (_, &f64)| peers.log_likelihood(at) <= own * (1.0 - TIE);
            Ok(observed.iter().enumerate().map(is_low).map(usize::from).collect())
        };
        let add = |a: Vec<usize>, b: Vec<usize>| Ok(a.iter().zip(b).map(|(a, b)| a + b).collect());
        let counts = (0..n as u64).into_par_iter().map(as_low);
        let counts: Result<_> = counts.try_reduce(|| vec![0; observed.len()], add);
        Ok(counts?.into_iter().map(|as_low| p_value(as_low, n)).collect())
    }

    fn item_tests(&self, control: &Control) -> Result<Vec<Association>> {
        martingale::items(self.n_items(), |len, add| self.sum_learners(len, control, add))
    }

    fn pair_tests(&self, control: &Control) -> Result<Vec<Association>> {
        martingale::pairs(self.n_items(), |len, add| self.sum_learners(len, control, add))
    }

    fn instance_tests(&self, logs: &[Shown], n: usize, control: &Control) -> Result<Vec<Instance>> {
        let fits = |shown: &Shown| {
            let lengths = [shown.log.item.len(), shown.log.category.len(), shown.instance.len()];
            lengths == [self.answer.len(); 3] && shown.instance.iter().all(|&at| (at as usize) < n)
        };
        let [shown] = logs else { fail!(Data, "expected one log of instances") };
        if !fits(shown) {
            fail!(Data, "the log of instances does not match the responses");
        }
        let weights = self.schedule.weights.iter().enumerate();
        let answers =
            weights.flat_map(|(at, &weight)| self.answers(at).map(move |own| (weight, own)));
        martingale::instances(answers, shown, n, control)
    }

    fn with_values(&self, values: Vec<f64>, control: &Control) -> Result<Box<dyn Case>> {
        let model = self.model.at(values)?;
        Ok(Box::new(Self::of(model, self.schedule.clone(), self.answer.clone(), control)?))
    }

    fn replicate(
        &self,
        selection: &Selection,
        seed: u64,
        control: &Control,
    ) -> Result<Box<dyn Case>> {
        require_fixed(selection)?;
        control.step()?;
        Ok(Box::new(if self.schedule.weights.iter().all(|&weight| weight == 1.0) {
            self.simulated((self.schedule.clone(), &self.answer), seed, control)?
        } else {
            let (schedule, answer) = self.schedule.unweighted(&self.answer)?;
            self.simulated((Arc::new(schedule), &answer), seed, control)?
        }))
    }
}
