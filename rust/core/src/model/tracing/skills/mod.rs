//! Bayesian knowledge tracing (Corbett and Anderson, 1995).
//!
//! A skill is mastered or not. An answer is drawn from that state, and then the state may change.
//! Each skill has its own run of parameters and cells, so that it can be fitted alone.

mod data;
mod filter;
#[cfg(test)]
mod tests;

use std::sync::Arc;

use serde::{Deserialize, Serialize};

pub use data::Data;
pub use filter::{Attempt, Predictions};

use super::{add_errors, add_pair};
use crate::answers::sequences::{Log, entry};
use crate::engine::chain::two_states::{Layout, Step, kernel, part};
use crate::model::store::{self, Saved};
use crate::parameters::{Label, Space};
use crate::{Names, Result, error::fail};

/// The most parameters in all skills together.
const MAX_PARAMETERS: usize = 20_000_000;

/// A model without fitted values.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Spec {
    /// The skills.
    pub skills: Names,
    /// Whether mastery can be lost.
    pub forgetting: bool,
    /// Whether slip and guess go by problem.
    pub by_problem: bool,
    /// Each skill's problems, or nothing at all.
    pub problems: Vec<Names>,
    /// The column of a log that tells the kind of resource.
    pub resource: Option<String>,
    /// The kinds of resource, each with its own learning and forgetting.
    pub resources: Names,
    /// The groups, each with its own initial mastery.
    pub groups: Names,
    /// Initial mastery, learning, forgetting, slip and guess: for each skill, or once for all.
    pub start: Vec<[f64; 5]>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Stored<S> {
    KnowledgeTracing(S),
}

impl Spec {
    fn n_groups(&self) -> usize {
        self.groups.len().max(1)
    }

    fn n_resources(&self) -> usize {
        self.resources.len().max(1)
    }

    fn n_problems(&self, skill: usize) -> usize {
        self.problems.get(skill).map_or(1, |own| own.len().max(1))
    }

    fn layout(&self, skill: usize) -> Layout {
        Layout {
            groups: self.n_groups(),
            resources: self.n_resources(),
            problems: self.n_problems(skill),
        }
    }

    fn moves(&self, resource: usize) -> u32 {
        self.layout(0).moves(resource)
    }

    fn shows(&self, problem: usize, answer: i8) -> u32 {
        self.layout(0).shows(problem, answer)
    }

    /// Adds one skill's parameters and cells, and returns the parameters' starting values.
    fn add_skill(&self, space: &mut Space, skill: usize) -> Vec<f64> {
        let (name, mut values) = (&self.skills[skill], Vec::new());
        let [initial, learn, forget, slip, guess] = self.start[skill % self.start.len()];
        let first = space.allocate(Step::CONSTANTS);
        space.set(first + 1, 0.0);
        space.set(first + 2, 0.0);
        for group in 0..self.n_groups() {
            let group = (!self.groups.is_empty()).then_some(group);
            let rate = space.rate(Label { group, ..Label::new("initial", name) }, (0.05, 0.9));
            add_pair(space, rate);
            values.push(initial);
        }
        for _ in 0..self.n_resources() {
            let learning = space.rate(Label::new("learn", name), (0.01, 0.4));
            add_pair(space, learning);
            values.push(learn);
            if self.forgetting {
                let forgetting = space.rate(Label::new("forget", name), (0.005, 0.15));
                add_pair(space, !forgetting);
                space.order(learning, !forgetting, 0.0);
                values.push(forget);
            } else {
                let lost = space.allocate(2);
                space.set(lost, 0.0);
            }
        }
        for _ in 0..self.n_problems(skill) {
            add_errors(space, name);
            values.extend([slip, guess]);
        }
        values
    }

    /// Whether the model has all that an attempt names.
    fn holds(&self, attempt: Attempt) -> bool {
        attempt.skill < self.skills.len()
            && attempt.problem < self.n_problems(attempt.skill)
            && attempt.resource < self.n_resources()
            && attempt.group < self.n_groups()
            && attempt.answer < 2
    }

    fn check(&self, log: &Log) -> Result<()> {
        log.check(|row| self.holds(Attempt::of(log, row)))
    }

    /// The steps of one learner's rows on one skill.
    fn steps(&self, log: &Log, rows: impl Iterator<Item = u32>) -> impl Iterator<Item = Step> {
        let mut next = Step::NONE.moves;
        rows.map(move |row| Step {
            moves: std::mem::replace(&mut next, self.moves(entry(log.resource, row))),
            shows: self.shows(entry(log.item, row), log.answer[row as usize]),
        })
    }
}

/// All of a model but the values.
struct Design {
    spec: Spec,
    space: Space,
    /// Where each skill's parameters start, and where the last one's end.
    parameters: Vec<usize>,
    /// The same for cells.
    cells: Vec<usize>,
}

/// Knowledge tracing with values for its parameters.
#[derive(Clone)]
pub struct Model {
    design: Arc<Design>,
    values: Vec<f64>,
    cells: Vec<f64>,
}

impl Model {
    /// A model with the values that `spec` gives.
    pub fn new(spec: Spec) -> Result<Self> {
        let n = spec.skills.len();
        if ![1, n.max(1)].contains(&spec.start.len()) || ![0, n].contains(&spec.problems.len()) {
            fail!(Model, "expected starting values and problems for each of the {n} skills");
        }
        if spec.skills.find("").is_some() {
            fail!(Data, "a skill's name is empty; name it, or filter its rows out");
        }
        let size = |skill| spec.n_groups() + 2 * (spec.n_resources() + spec.n_problems(skill));
        if (0..n).map(size).sum::<usize>() > MAX_PARAMETERS {
            fail!(
                TooLarge,
                "{n} skills with {} groups and {} kinds of resource pass the limit of \
                 {MAX_PARAMETERS} parameters",
                spec.groups.len(),
                spec.resources.len()
            );
        }
        let (mut space, mut values) = (Space::default(), Vec::new());
        let (mut parameters, mut cells) = (vec![0], vec![0]);
        for skill in 0..n {
            values.extend(spec.add_skill(&mut space, skill));
            parameters.push(values.len());
            cells.push(space.n_cells());
        }
        Self::of(Arc::new(Design { spec, space, parameters, cells }), values)
    }

    fn of(design: Arc<Design>, values: Vec<f64>) -> Result<Self> {
        design.space.check(&values)?;
        Ok(Self { cells: design.space.cells(&values), design, values })
    }

    /// The same model at other values.
    pub fn with_values(&self, values: Vec<f64>) -> Result<Self> {
        Self::of(self.design.clone(), values)
    }

    /// Opens what [`Self::to_json`] wrote.
    pub fn open(saved: &Saved) -> Result<Self> {
        let Stored::KnowledgeTracing(spec) = saved.spec()?;
        let model = Self::new(spec)?;
        model.with_values(saved.values(model.space())?)
    }

    /// The saved form.
    pub fn to_json(&self) -> String {
        store::write(&Stored::KnowledgeTracing(self.spec()), self.space(), &self.values)
    }

    /// What it was compiled from.
    pub fn spec(&self) -> &Spec {
        &self.design.spec
    }

    /// The parameters.
    pub fn space(&self) -> &Space {
        &self.design.space
    }

    /// Their values.
    pub fn values(&self) -> &[f64] {
        &self.values
    }

    fn cells(&self, skill: usize) -> &[f64] {
        &self.cells[self.design.cells[skill]..self.design.cells[skill + 1]]
    }
}
