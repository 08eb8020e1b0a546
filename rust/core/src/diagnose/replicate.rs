//! Simulated people, who are asked questions in the way that the real ones were.

use std::sync::Arc;

use rand::RngExt;

use super::Part;
use crate::answers::{Log, Responses};
use crate::assess::{Plan, study};
use crate::model::Model;
use crate::runtime::{Control, random};
use crate::{Result, error::fail};

/// The most answers in one replicate.
const MAX_ANSWERS: f64 = (1u64 << 28) as f64;

/// How it was decided which questions a person got.
#[derive(Clone)]
pub enum Selection {
    /// Without regard to their answers or their state.
    Fixed,
    /// By this adaptive test.
    Replay(Arc<Plan>),
}

pub(super) fn check_size(answers: f64) -> Result<()> {
    if answers > MAX_ANSWERS {
        fail!(TooLarge, "a replicate of {answers} answers passes the limit of {MAX_ANSWERS}");
    }
    Ok(())
}

pub(super) fn check_counts(weights: &[f64]) -> Result<()> {
    if let Some(weight) = weights.iter().find(|w| (*w - w.round()).abs() > 1e-6) {
        fail!(
            Data,
            "simulating these people again needs weights that count people, but a pattern has the \
             weight {weight}"
        );
    }
    Ok(())
}

/// The items that a pattern answers, each as often as it does.
pub(super) fn questions(data: &Responses, pattern: usize) -> Vec<u32> {
    let mut asked = Vec::new();
    data.for_each_answer(pattern, |answer| {
        let times: u32 = data.tallies(answer.item as usize)[answer.symbol as usize].iter().sum();
        asked.extend(std::iter::repeat_n(answer.item, times as usize));
    });
    asked
}

/// The responses of `n_people`, from each answer's person, item and category.
fn collect(
    model: &Model,
    n_people: usize,
    (person, item, category): (Vec<u32>, Vec<u32>, Vec<i8>),
) -> Result<Arc<Responses>> {
    let design = model.design();
    let categories: Vec<_> = design.items.iter().map(|item| item.categories).collect();
    let log = Log { n_people, person: &person, item: &item, category: &category };
    Responses::from_log(design.item_names.clone(), &categories, log, None).map(Arc::new)
}

/// For each list of questions, that many new people of a group who answer them.
pub(super) fn answer(
    (model, group): (&Model, usize),
    forms: &[(Vec<u32>, usize)],
    seed: u64,
    control: &Control,
) -> Result<Part> {
    let size: f64 = forms.iter().map(|(asked, n)| asked.len().max(1) as f64 * *n as f64).sum();
    check_size(size)?;
    let (random, mut n_people) = (&mut random(seed, group as u64), 0);
    let mut log = (Vec::new(), Vec::new(), Vec::new());
    for asked in forms.iter().flat_map(|(asked, n)| std::iter::repeat_n(asked, *n)) {
        control.check()?;
        let classes = model.draw_state(group, random);
        log.extend(asked.iter().map(|&item| {
            (n_people as u32, item, model.draw_answer(item as usize, &classes, random) as i8)
        }));
        n_people += 1;
    }
    Ok((group, collect(model, n_people, log)?))
}

/// `n` new people of a group who take the test of `plan`.
pub(super) fn replay(
    (model, group): (&Model, usize),
    plan: &Arc<Plan>,
    (n, seed): (usize, u64),
    control: &Control,
) -> Result<Part> {
    let plan = match model.design().groups().get(group) {
        Some(name) => plan.for_group(name)?,
        None => plan.clone(),
    };
    let learners = study(&plan, model, n, random(seed, group as u64).random(), control)?;
    let rows = learners.iter().zip(0..).flat_map(|(learner, person)| {
        learner.answers.iter().map(move |&(item, category)| (person, item, category as i8))
    });
    Ok((group, collect(model, n, rows.collect())?))
}

impl Selection {
    /// As many people as `part` has, drawn from `model`.
    pub fn replicate(
        &self,
        model: &Model,
        (group, data): &Part,
        seed: u64,
        control: &Control,
    ) -> Result<Part> {
        check_counts(data.weights())?;
        let n = data.total_weight().round() as usize;
        match self {
            Self::Replay(plan) => replay((model, *group), plan, (n, seed), control),
            Self::Fixed if data.irregularity().is_none() => {
                Ok((*group, Arc::new(model.simulate_responses(n, *group, seed, control)?)))
            }
            Self::Fixed => {
                let form = |(at, weight): (_, &f64)| (questions(data, at), weight.round() as usize);
                let forms: Vec<_> = data.weights().iter().enumerate().map(form).collect();
                answer((model, *group), &forms, seed, control)
            }
        }
    }
}
