//! One learner's belief under a model over time, kept up answer by answer.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::{Belief, Exact, Response, log_dont_know};
use crate::engine::chain::Op;
use crate::engine::chain::two_states::kernel::{advance, weigh};
use crate::engine::chain::two_states::path::normalised;
use crate::engine::chain::two_states::{Layout, Step};
use crate::model::tracing::Model;
use crate::model::tracing::joint::Joint;
use crate::model::tracing::skills::Skills;
use crate::numeric::lanes::Single;
use crate::{Error, Result, error::fail, model};

const LOGS: Single<true> = Single;

/// Some numbered parts of a belief, each with a number for each of its states.
pub type Parts = Vec<(usize, Vec<f64>)>;

/// A belief about someone who learns.
pub trait Learning: Belief {
    /// Whether there is such an item.
    fn has(&self, item: usize) -> bool;

    /// Lets the learning happen that follows practice on some items with a kind of resource.
    fn advance(&mut self, practised: &[usize], resource: usize) -> Result<()>;

    /// What must be stored.
    fn parts(&self) -> Parts;

    /// Goes on from what [`Self::parts`] gave.
    fn restore(&mut self, parts: Parts) -> Result<()>;
}

fn impossible() -> Error {
    Error::Data(
        "this answer has probability zero under the model: a rate of exactly 0 or 1 rules it out"
            .into(),
    )
}

fn require(is_held: bool) -> Result<()> {
    if !is_held {
        fail!(Model, "this names an item, answer, group or resource that the model lacks");
    }
    Ok(())
}

/// Refuses anything but the logarithms of `n` probabilities.
fn check_logs(logs: &[f64], n: usize) -> Result<()> {
    let total: f64 = logs.iter().map(|log| log.exp()).sum();
    if logs.len() == n && (total - 1.0).abs() < 1e-6 {
        return Ok(());
    }
    fail!(Model, "expected a belief over {n} states that sums to 1")
}

/// For each state, the log-chance of "don't know", given its chance of a right answer.
fn unsure(right: &[f64]) -> impl Iterator<Item = f64> {
    let low = right.iter().copied().fold(1.0, f64::min);
    let range = right.iter().copied().fold(0.0, f64::max) - low;
    right.iter().map(move |own| log_dont_know(if range > 0.0 { (own - low) / range } else { 0.0 }))
}

/// Two numbers for each skill that was practised. Skills beyond the model's take the rates of its
/// last. An item is a skill times [`Self::PROBLEMS`], plus a problem of that skill.
pub struct SkillBelief {
    model: Model,
    group: usize,
    logs: BTreeMap<usize, [f64; 2]>,
}

impl SkillBelief {
    /// More problems than any skill has.
    pub const PROBLEMS: usize = 1 << 32;

    /// A new learner of a group.
    pub fn new(model: Model, group: usize) -> Result<Self> {
        let spec = model.skills().map(|skills| skills.spec);
        require(spec.is_some_and(|spec| !spec.skills.is_empty() && group < spec.layout(0).groups))?;
        Ok(Self { model, group, logs: BTreeMap::new() })
    }

    fn skills(&self) -> Skills<'_> {
        self.model.skills().expect("that was checked")
    }

    fn rates(&self, skill: usize) -> (Layout, &[f64]) {
        let skills = self.skills();
        let skill = skill.min(skills.spec.skills.len() - 1);
        (skills.spec.layout(skill), skills.cells(skill))
    }

    fn logs(&self, skill: usize) -> [f64; 2] {
        let initial =
            || [0, 1].map(|state| self.rates(skill).1[Layout::initial(self.group) + state].ln());
        self.logs.get(&skill).copied().unwrap_or_else(initial)
    }
}

impl Belief for SkillBelief {
    fn observe(&mut self, answers: &[(usize, Response)]) -> Result<()> {
        let mut changed = BTreeMap::new();
        for &(item, response) in answers {
            require(self.has(item))?;
            let (skill, problem) = (item / Self::PROBLEMS, item % Self::PROBLEMS);
            let (layout, cells) = self.rates(skill);
            let shows = |answer| {
                Step { shows: layout.shows(problem, answer), ..Step::NONE }.tables(cells).1
            };
            let evidence = match response {
                Response::Skipped => continue,
                Response::Category(answer) => {
                    require(answer < 2).map(|()| shows(answer as i8).map(f64::ln))?
                }
                Response::DontKnow => [0.0, 1.0].map(log_dont_know),
            };
            let logs = changed.entry(skill).or_insert_with(|| self.logs(skill));
            *logs = normalised(LOGS, weigh(LOGS, *logs, evidence)).ok_or_else(impossible)?;
        }
        self.logs.extend(changed);
        Ok(())
    }

    fn mastery(&self) -> Vec<f64> {
        (0..self.skills().spec.skills.len())
            .map(|skill| self.logs(skill)[1].exp().min(1.0))
            .collect()
    }

    fn chances(&self, item: usize) -> Vec<f64> {
        let (skill, problem) = (item / Self::PROBLEMS, item % Self::PROBLEMS);
        let (layout, cells) = self.rates(skill);
        layout.chances(cells, problem, self.logs(skill).map(f64::exp)).into()
    }
}

impl Learning for SkillBelief {
    fn has(&self, item: usize) -> bool {
        item % Self::PROBLEMS < self.rates(item / Self::PROBLEMS).0.problems
    }

    fn advance(&mut self, practised: &[usize], resource: usize) -> Result<()> {
        require(resource < self.rates(0).0.resources)?;
        for skill in practised.iter().map(|item| item / Self::PROBLEMS) {
            let (layout, cells) = self.rates(skill);
            let moves = Step { moves: layout.moves(resource), ..Step::NONE }.tables(cells).0;
            let moved = advance(LOGS, self.logs(skill), moves.map(f64::ln));
            self.logs.insert(skill, normalised(LOGS, moved).ok_or_else(impossible)?);
        }
        Ok(())
    }

    fn parts(&self) -> Parts {
        self.logs.iter().map(|(&skill, logs)| (skill, logs.to_vec())).collect()
    }

    fn restore(&mut self, parts: Parts) -> Result<()> {
        let pair = |(skill, logs): (usize, Vec<f64>)| {
            check_logs(&logs, 2).map(|()| (skill, [logs[0], logs[1]]))
        };
        self.logs = parts.into_iter().map(pair).collect::<Result<_>>()?;
        Ok(())
    }
}

/// The logarithm of each joint state's probability.
pub struct JointBelief {
    model: Model,
    logs: Vec<f64>,
}

impl JointBelief {
    /// A new learner of a group.
    pub fn new(model: Model, group: usize) -> Result<Self> {
        let chain = model.joint()?.chain;
        require(group < chain.groups)?;
        let mut belief = Self { logs: vec![0.0; chain.states.len()], model };
        belief.logs = belief.after(&belief.logs, Op::Move(group as u32))?;
        Ok(belief)
    }

    fn joint(&self) -> Joint<'_> {
        self.model.joint().expect("that was checked")
    }

    fn after(&self, logs: &[f64], op: Op) -> Result<Vec<f64>> {
        let (joint, mut after) = (self.joint(), vec![0.0; logs.len()]);
        joint.chain.apply(joint.logs(), op, logs, &mut after).ok_or_else(impossible)?;
        Ok(after)
    }

    fn after_dont_know(&self, logs: &[f64], item: usize) -> Vec<f64> {
        let Joint { chain, cells, .. } = self.joint();
        let item = &chain.items[item];
        let right: Vec<_> = item.rows.iter().map(|&row| cells[row as usize + item.right]).collect();
        let after: Vec<_> = logs.iter().zip(unsure(&right)).map(|(log, own)| log + own).collect();
        let total = after.iter().map(|log| log.exp()).sum::<f64>().ln();
        after.into_iter().map(|log| log - total).collect()
    }
}

impl Belief for JointBelief {
    fn observe(&mut self, answers: &[(usize, Response)]) -> Result<()> {
        let mut logs = self.logs.clone();
        for &(item, response) in answers {
            require(self.has(item))?;
            logs = match response {
                Response::Skipped => continue,
                Response::DontKnow => self.after_dont_know(&logs, item),
                Response::Category(answer) => {
                    require(answer < self.joint().chain.items[item].categories)?;
                    self.after(&logs, Op::See(item as u32, answer as u8))?
                }
            };
        }
        self.logs = logs;
        Ok(())
    }

    fn mastery(&self) -> Vec<f64> {
        let chain = self.joint().chain;
        let mut mastery = vec![0.0; chain.skills.len()];
        for (state, log) in self.logs.iter().enumerate() {
            chain.add_mastery(&mut mastery, state, log.exp());
        }
        mastery
    }

    fn chances(&self, item: usize) -> Vec<f64> {
        let Joint { chain, cells, .. } = self.joint();
        chain.chances(cells, item, self.logs.iter().map(|log| log.exp()))
    }
}

impl Learning for JointBelief {
    fn has(&self, item: usize) -> bool {
        item < self.joint().chain.items.len()
    }

    fn advance(&mut self, practised: &[usize], resource: usize) -> Result<()> {
        require(resource == 0 && practised.iter().all(|&item| self.has(item)))?;
        for op in self.joint().chain.moves_after(practised.iter().copied()) {
            self.logs = self.after(&self.logs, op)?;
        }
        Ok(())
    }

    fn parts(&self) -> Parts {
        vec![(0, self.logs.clone())]
    }

    fn restore(&mut self, parts: Parts) -> Result<()> {
        let logs: Vec<_> = parts.into_iter().flat_map(|part| part.1).collect();
        check_logs(&logs, self.logs.len())?;
        self.logs = logs;
        Ok(())
    }
}

/// The approximation of Boyen and Koller (1998): exact within a slice, while between slices each
/// hidden node keeps its own probabilities and loses its ties to the others.
pub struct FactoredBelief {
    first: Arc<model::Model>,
    /// Uniform roots for the earlier slice, the later slice, and its tasks.
    step: Arc<model::Model>,
    /// For each variable of the first slice, the one of `step` that holds its later level.
    later: Vec<usize>,
    /// The probabilities of those variables in the slice before, if there was one.
    carried: Parts,
    slice: Exact,
}

impl FactoredBelief {
    /// A new learner of a group. `next` has the names of a node and of its next version.
    pub fn new(
        (first, group): (Arc<model::Model>, usize),
        step: Arc<model::Model>,
        next: &BTreeMap<String, String>,
    ) -> Result<Self> {
        let (before, after) = (first.design(), step.design());
        require(group < before.priors.len() && before.item_names == after.item_names)?;
        let later = |name| after.variable_names.position(next.get(name).unwrap_or(name));
        let later = before.variable_names.iter().map(later).collect::<Result<_>>()?;
        let slice = Exact::new(first.clone(), group)?;
        Ok(Self { first, step, later, carried: Vec::new(), slice })
    }

    /// The variable of the current slice's model that stands for one of the first slice.
    fn current(&self, variable: usize) -> usize {
        if self.carried.is_empty() { variable } else { self.later[variable] }
    }
}

impl Belief for FactoredBelief {
    fn observe(&mut self, answers: &[(usize, Response)]) -> Result<()> {
        self.slice.observe(answers)
    }

    fn mastery(&self) -> Vec<f64> {
        let of = |variable| self.slice.expect(&self.slice.model().mastery(self.current(variable)));
        self.first.design().reported().map(of).collect()
    }

    fn chances(&self, item: usize) -> Vec<f64> {
        self.slice.chances(item)
    }
}

impl Learning for FactoredBelief {
    fn has(&self, item: usize) -> bool {
        item < self.first.design().items.len()
    }

    fn advance(&mut self, _practised: &[usize], resource: usize) -> Result<()> {
        require(resource == 0)?;
        let design = self.slice.model().design();
        let of = |at| (at, self.slice.marginals()[design.levels(self.current(at))].to_vec());
        self.restore((0..self.later.len()).map(of).collect())
    }

    fn parts(&self) -> Parts {
        self.carried.clone()
    }

    fn restore(&mut self, parts: Parts) -> Result<()> {
        if parts.is_empty() && self.carried.is_empty() {
            return Ok(());
        }
        let names = &self.first.design().variable_names;
        require(parts.iter().map(|part| part.0).eq(0..names.len()))?;
        let evidence: Vec<_> =
            parts.iter().map(|(at, own)| (names[*at].clone(), own.clone())).collect();
        self.slice = Exact::given(self.step.clone(), 0, &evidence)?;
        self.carried = parts;
        Ok(())
    }
}
