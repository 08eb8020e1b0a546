//! The one belief, and the one adaptive test.
//!
//! A [`Plan`] is a [`Testable`] belief with [`Settings`], checked and prepared once. An
//! [`Assessment`] is a plan, a seed and the answers so far. Its belief and its next question are
//! functions of those, so a stored test goes on exactly as it would have.

mod belief;
pub mod course;
mod exact;
mod gain;
mod hypothesis;
pub mod learners;
mod pilot;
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

pub use belief::{Ability, Belief, Response, Testable, log_dont_know};
pub use exact::Exact;
pub use plan::{Plan, joint};
pub use settings::{Hypothesis, Instance, Level, Pool, Quota, Select, Settings, Stop, Utility};
pub use stop::Reason;
pub use stored::Stored;
pub use study::{Learner, study};

use crate::runtime::random;
use crate::{Error, Result, error::fail};

/// Scores that differ by less than this tie, and the earlier item wins.
const TIE: f64 = 1e-12;
const CHECKED: &str = "the plan checked that its belief serves its rules";

/// An item, and which of its instances to show.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(from = "(String, Option<Instance>)", into = "(String, Option<Instance>)")]
pub struct Question {
    /// The item's name.
    pub item: String,
    /// The instance, if the item has any.
    pub instance: Option<Instance>,
}

impl From<(String, Option<Instance>)> for Question {
    fn from((item, instance): (String, Option<Instance>)) -> Self {
        Self { item, instance }
    }
}

impl From<Question> for (String, Option<Instance>) {
    fn from(question: Question) -> Self {
        (question.item, question.instance)
    }
}

/// A question that was put, with its response.
#[derive(Debug, Clone)]
pub struct Entry {
    /// The question.
    pub question: Question,
    /// The response.
    pub response: Response,
    /// Whether it is evidence. A pilot item's is not, nor is one that a newer model cannot use.
    pub is_scored: bool,
    /// The item's position, unless it is a pilot item or the model no longer has it.
    item: Option<usize>,
    /// Whether it used up one of the item's questions.
    is_from_pool: bool,
    /// The name of an answer that is not scored, for a later model that can use it.
    level: Option<String>,
}

/// What a test does next.
#[derive(Debug, Clone, PartialEq)]
pub enum Next {
    /// It asks this.
    Ask(Question),
    /// It is over.
    Done(Reason),
    /// It waits for [`Assessment::choose`], because its rule is [`Select::Custom`].
    Choose,
}

/// One learner's test.
pub struct Assessment {
    plan: Arc<Plan>,
    seed: u64,
    history: Vec<Entry>,
    /// How often each item is in the history.
    asked: Vec<u32>,
    belief: Box<dyn Testable>,
    next: Option<Next>,
    /// A question that was pending when a newer model lost it. Its answer may still arrive.
    withdrawn: Option<Question>,
}

impl Assessment {
    /// A test without answers. The seed decides the instances and any random choice of items.
    pub fn new(plan: Arc<Plan>, seed: u64) -> Self {
        let (belief, asked) = (plan.start().copy(), vec![0; plan.start().items().len()]);
        Self { belief, plan, seed, history: Vec::new(), asked, next: None, withdrawn: None }
    }

    /// The plan that it follows.
    pub fn plan(&self) -> &Arc<Plan> {
        &self.plan
    }

    /// Its seed.
    pub fn seed(&self) -> u64 {
        self.seed
    }

    /// The questions so far, with their responses.
    pub fn history(&self) -> &[Entry] {
        &self.history
    }

    /// The number of questions so far, without the pilot ones.
    pub fn length(&self) -> usize {
        self.history.iter().filter(|entry| !self.plan.is_pilot(&entry.question.item)).count()
    }

    /// What is known of the learner.
    pub fn belief(&self) -> &dyn Testable {
        &*self.belief
    }

    fn exact(&self) -> &Exact {
        self.belief.exact().expect(CHECKED)
    }

    /// The question that waits for its answer, if there is one.
    pub fn pending(&self) -> Option<&Question> {
        if let Some(Next::Ask(question)) = &self.next { Some(question) } else { None }
    }

    /// The question that an answer to `item` is taken for, when it names no instance.
    pub fn question_on(&self, item: &str) -> Question {
        let waiting = self.withdrawn.iter().chain(self.pending()).find(|own| own.item == item);
        waiting.cloned().unwrap_or_else(|| Question { item: item.into(), instance: None })
    }

    /// The next step. It stays the same until an answer is recorded.
    pub fn next_step(&mut self) -> Next {
        let next = self.next.take().unwrap_or_else(|| self.decide());
        self.next.insert(next).clone()
    }

    /// Why the test is over, if it is. Unlike [`Self::next_step`], this leaves nothing pending.
    pub fn reason(&self) -> Option<Reason> {
        match self.next.clone().unwrap_or_else(|| self.decide()) {
            Next::Done(reason) => Some(reason),
            _ => None,
        }
    }

    fn decide(&self) -> Next {
        let (candidates, owed) = self.candidates();
        let gains = std::cell::LazyCell::new(|| self.gains(&candidates).expect(CHECKED));
        let best_gain = || gains.iter().copied().reduce(f64::max);
        let reason = self.should_stop(&self.plan.settings.stop, owed, &best_gain);
        let reason = reason.or(candidates.is_empty().then_some(Reason::PoolEmpty));
        if let Some(question) = self.pilot_question(reason.is_some()) {
            return Next::Ask(question);
        }
        match (reason, &self.plan.settings.select) {
            (Some(reason), _) => Next::Done(reason),
            (_, Select::Custom) => Next::Choose,
            (_, Select::InformationGain { .. }) => Next::Ask(self.pick(&candidates, gains.clone())),
            _ => Next::Ask(self.pick(&candidates, self.scores(&candidates).expect(CHECKED))),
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
                .get_or_insert_with(|| random(self.seed, 2 * self.length() as u64 + 1))
                .random_range(0..n),
        };
        let mut best = 0;
        for _ in 0..=below(plan.settings.among_best.min(candidates.len())) {
            let highest = scores.iter().copied().fold(f64::NEG_INFINITY, f64::max);
            best = scores.iter().position(|&score| score >= highest - TIE).unwrap_or(0);
            scores[best] = f64::NAN;
        }
        let item = self.belief.items()[candidates[best]].clone();
        let instance = plan.instances(&item).map(|all| {
            let own = self.history.iter().filter(|entry| entry.item == Some(candidates[best]));
            let shown: Vec<_> = own.filter_map(|entry| entry.question.instance.as_ref()).collect();
            let fresh: Vec<_> = all.iter().filter(|instance| !shown.contains(instance)).collect();
            fresh[below(fresh.len())].clone()
        });
        Question { item, instance }
    }

    /// With instances, a question without one is an extra answer that always counts.
    fn is_extra(&self, Question { item, instance }: &Question) -> bool {
        instance.is_none() && self.plan.settings.instances.is_some() && !self.plan.is_pilot(item)
    }

    /// The earlier response to a question that can be put only once.
    fn earlier(&self, question: &Question) -> Option<Response> {
        let entry = self.history.iter().find(|entry| entry.question == *question)?;
        (!self.is_extra(question)).then_some(entry.response)
    }

    /// Refuses a question that this test could not put.
    fn check(&self, Question { item, instance }: &Question) -> Result<()> {
        if !self.plan.is_pilot(item) {
            self.belief.items().position(item).map_err(|error| Error::Data(error.to_string()))?;
        }
        match instance {
            Some(key) if !self.plan.instances(item).is_some_and(|all| all.contains(key)) => {
                fail!(Data, "item {item:?} has no instance {} in this test", serde_json::json!(key))
            }
            _ => Ok(()),
        }
    }

    fn entry(&self, question: Question, response: Response) -> Entry {
        let name = &question.item;
        let item = self.belief.items().find(name).filter(|_| !self.plan.is_pilot(name));
        let is_from_pool = self.plan.instances(name).is_none_or(|all| {
            question.instance.as_ref().is_some_and(|instance| all.contains(instance))
        });
        Entry { question, response, is_scored: item.is_some(), item, is_from_pool, level: None }
    }

    /// Refuses an answer beyond its item's categories.
    fn check_response(&self, entry: &Entry) -> Result<()> {
        match (entry.item.map(|item| self.belief.top(item)), entry.response) {
            (Some(top), Response::Category(category)) if entry.is_scored && category > top => {
                let item = &entry.question.item;
                fail!(Data, "an answer to {item:?} must be from 0 to {top}, got {category}")
            }
            _ => Ok(()),
        }
    }

    fn push(&mut self, entry: Entry) {
        entry.item.inspect(|&item| self.asked[item] += 1);
        self.history.push(entry);
    }

    /// Adds an answer. The same answer to the same question again changes nothing, and another
    /// answer to it is an error. So is an answer of probability zero. An error changes nothing.
    ///
    /// With instances, a question without one is an extra answer that always counts.
    pub fn record(&mut self, question: Question, response: Response) -> Result<()> {
        match self.earlier(&question) {
            Some(earlier) if earlier == response => return Ok(()),
            Some(earlier) => fail!(
                Data,
                "this question on {:?} was already recorded as {earlier}, and now as {response}; \
                 undo() takes an answer back",
                question.item
            ),
            None if self.withdrawn.as_ref() == Some(&question) => {}
            None => self.check(&question)?,
        }
        let entry = self.entry(question, response);
        self.check_response(&entry)?;
        if let Some(item) = entry.item
            && self.belief.observe(&[(item, response)]).is_err()
        {
            fail!(
                Data,
                "this answer to {:?} has probability zero under the model, given the answers \
                 before it; it was not recorded",
                entry.question.item
            );
        }
        self.push(entry);
        (self.next, self.withdrawn) = (None, None);
        Ok(())
    }

    /// Takes the last answer back, so that its question is next again.
    pub fn undo(&mut self) -> Result<()> {
        let Some(last) = self.history.pop() else { fail!(Model, "there is no answer to undo") };
        last.item.inspect(|&item| self.asked[item] -= 1);
        self.next = None;
        self.observe_anew()
    }

    /// Takes all scored answers in one update.
    fn observe_anew(&mut self) -> Result<()> {
        let scored = self.history.iter().filter(|entry| entry.is_scored);
        let answers: Vec<_> = scored.filter_map(|at| Some((at.item?, at.response))).collect();
        self.belief = self.plan.start().copy();
        if answers.is_empty() { Ok(()) } else { self.belief.observe(&answers) }
    }
}
