//! The one adaptive test.
//!
//! A [`Plan`] is a model with [`Settings`], checked and prepared once. An [`Assessment`] is a plan,
//! a seed and the answers so far. Its posterior is computed from those answers in one update, and
//! its next question is a function of them, so a stored test goes on exactly as it would have.

mod belief;
mod gain;
mod plan;
mod select;
mod settings;
mod stop;
mod stored;
mod study;
#[cfg(test)]
mod tests;

use std::sync::Arc;

use rand::RngExt;
use serde::{Deserialize, Serialize};

pub use belief::{Belief, Response};
pub use plan::Plan;
pub use settings::{Hypothesis, Instance, Quota, Select, Settings, Stop, Utility};
pub use stop::Reason;
pub use study::{Learner, study};

use crate::runtime::random;
use crate::{Result, error::fail};

/// Scores that differ by less than this tie, and the earlier item wins.
const TIE: f64 = 1e-12;

/// An item, and which of its instances to show.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(from = "(usize, Option<usize>)", into = "(usize, Option<usize>)")]
pub struct Question {
    /// The item's position.
    pub item: usize,
    /// The instance's position among the item's.
    pub instance: Option<usize>,
}

impl From<(usize, Option<usize>)> for Question {
    fn from((item, instance): (usize, Option<usize>)) -> Self {
        Self { item, instance }
    }
}

impl From<Question> for (usize, Option<usize>) {
    fn from(question: Question) -> Self {
        (question.item, question.instance)
    }
}

/// What a test does next.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Next {
    /// It asks this.
    Ask(Question),
    /// It is over.
    Done(Reason),
    /// It waits for [`Assessment::choose`], because its rule is [`Select::Custom`].
    Choose,
}

/// One learner's test.
#[derive(Clone)]
pub struct Assessment {
    plan: Arc<Plan>,
    seed: u64,
    history: Vec<(Question, Response)>,
    /// How often each item is in the history.
    asked: Vec<u32>,
    belief: Belief,
    next: Option<Next>,
}

impl Assessment {
    /// A test without answers. The seed decides the instances and any random choice of items.
    pub fn new(plan: Arc<Plan>, seed: u64) -> Self {
        let asked = vec![0; plan.model.design().items.len()];
        Self { belief: plan.start.clone(), plan, seed, history: Vec::new(), asked, next: None }
    }

    /// The plan that it follows.
    pub fn plan(&self) -> &Arc<Plan> {
        &self.plan
    }

    /// The questions so far, with their responses.
    pub fn history(&self) -> &[(Question, Response)] {
        &self.history
    }

    /// What is known of the learner.
    pub fn belief(&self) -> &Belief {
        &self.belief
    }

    /// The question that waits for its answer, if there is one.
    pub fn pending(&self) -> Option<Question> {
        if let Some(Next::Ask(question)) = self.next { Some(question) } else { None }
    }

    /// The next step. It stays the same until an answer is recorded.
    pub fn next_step(&mut self) -> Next {
        let next = self.next.unwrap_or_else(|| self.decide());
        *self.next.insert(next)
    }

    /// Why the test is over, if it is. Unlike [`Self::next_step`], this leaves nothing pending.
    pub fn reason(&self) -> Option<Reason> {
        if let Next::Done(reason) = self.next.unwrap_or_else(|| self.decide()) {
            Some(reason)
        } else {
            None
        }
    }

    fn decide(&self) -> Next {
        let (candidates, owed) = self.candidates();
        let gains = std::cell::OnceCell::new();
        let gains = || gains.get_or_init(|| self.plan.gain.of(&self.belief, &candidates));
        let best_gain = || gains().iter().copied().reduce(f64::max);
        if let Some(reason) = self.should_stop(&self.plan.settings.stop, owed, &best_gain) {
            return Next::Done(reason);
        }
        match &self.plan.settings.select {
            _ if candidates.is_empty() => Next::Done(Reason::PoolEmpty),
            Select::Custom => Next::Choose,
            Select::InformationGain { .. } => Next::Ask(self.pick(&candidates, gains().clone())),
            _ => Next::Ask(self.pick(&candidates, self.scores(&candidates))),
        }
    }

    /// After [`Next::Choose`], picks by the caller's `scores`, one for every item.
    pub fn choose(&mut self, scores: &[f64]) -> Result<Next> {
        if self.next_step() == Next::Choose {
            let candidates = self.candidates().0;
            if scores.len() != self.asked.len()
                || candidates.iter().any(|&item| scores[item].is_nan())
            {
                fail!(
                    Model,
                    "a selection rule must give a number for each of the {} items, and no NaN; \
                     got {} values",
                    self.asked.len(),
                    scores.len()
                );
            }
            self.next = Some(Next::Ask(
                self.pick(&candidates, candidates.iter().map(|&item| scores[item]).collect()),
            ));
        }
        Ok(self.next_step())
    }

    /// The best candidate for its cost, or one of the best few, and an instance not yet shown.
    fn pick(&self, candidates: &[usize], mut scores: Vec<f64>) -> Question {
        let plan = &*self.plan;
        for (score, &item) in
            scores.iter_mut().zip(candidates).filter(|_| !plan.settings.costs.is_empty())
        {
            *score =
                if *score < 0.0 { *score * plan.costs[item] } else { *score / plan.costs[item] };
        }
        let mut stream = None;
        let mut below = |n: usize| match n {
            0 | 1 => 0,
            _ => stream
                .get_or_insert_with(|| random(self.seed, 2 * self.history.len() as u64 + 1))
                .random_range(0..n),
        };
        let mut best = 0;
        for _ in 0..=below(plan.settings.among_best.min(candidates.len())) {
            let highest = scores.iter().copied().fold(f64::NEG_INFINITY, f64::max);
            best = scores.iter().position(|&score| score >= highest - TIE).unwrap_or(0);
            scores[best] = f64::NAN;
        }
        let item = candidates[best];
        let instance = plan.instances(item).map(|all| {
            let is_fresh = |&at: &usize| {
                self.asked[item] == 0 || self.find(Question { item, instance: Some(at) }).is_none()
            };
            let fresh: Vec<_> = (0..all.len()).filter(is_fresh).collect();
            fresh[below(fresh.len())]
        });
        Question { item, instance }
    }

    fn find(&self, question: Question) -> Option<Response> {
        self.history.iter().find(|entry| entry.0 == question).map(|entry| entry.1)
    }

    /// Adds an answer. The same answer to the same question again changes nothing, and another
    /// answer to it is an error. So is an answer of probability zero. An error changes nothing.
    ///
    /// With instances, a question without one is an extra answer that always counts.
    pub fn record(&mut self, question: Question, response: Response) -> Result<()> {
        self.plan.check(question, response)?;
        let is_extra = question.instance.is_none() && self.plan.instances(question.item).is_some();
        match self.find(question).filter(|_| !is_extra) {
            Some(earlier) if earlier == response => return Ok(()),
            Some(earlier) => {
                let item = &self.plan.model.design().item_names[question.item];
                fail!(
                    Data,
                    "this question on {item:?} was already recorded as {earlier}, and now as \
                     {response}; undo() takes an answer back"
                );
            }
            None => self.history.push((question, response)),
        }
        if let Err(error) = self.update(question.item) {
            self.history.pop();
            self.update(question.item)?;
            return Err(error);
        }
        self.next = None;
        Ok(())
    }

    /// Takes the last answer back, so that its question is next again.
    pub fn undo(&mut self) -> Result<()> {
        let Some((question, _)) = self.history.pop() else {
            fail!(Model, "there is no answer to undo")
        };
        self.next = None;
        self.update(question.item)
    }

    fn weigh(&mut self, item: usize) {
        let responses =
            self.history.iter().filter(|entry| entry.0.item == item).map(|entry| entry.1);
        self.asked[item] = responses.clone().count() as u32;
        self.belief.set_responses(item, responses);
    }

    fn update(&mut self, item: usize) -> Result<()> {
        self.weigh(item);
        self.belief.update().map_err(|_| {
            let item = &self.plan.model.design().item_names[item];
            crate::Error::Data(format!("this answer to {item:?} has probability zero under the model, given the answers before it; it was not recorded"))
        })
    }
}
