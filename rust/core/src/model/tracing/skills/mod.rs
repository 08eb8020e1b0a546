//! Bayesian knowledge tracing (Corbett and Anderson, 1995).
//!
//! A skill is mastered or not. An answer is drawn from that state, and then the state may change.
//! Each skill has its own run of parameters and cells, so that it can be fitted alone.

mod effects;
mod filter;

use std::iter::StepBy;
use std::ops::Range;
use std::sync::LazyLock;

use serde::{Deserialize, Serialize};

pub use filter::Predictions;

use super::{Design, Model, Part, Spec, add_errors, add_pair};
use crate::answers::sequences::{Log, entry};
use crate::engine::chain::two_states::{Layout, Step};
use crate::parameters::{Label, Space};
use crate::{Error, Names, Result, error::fail};

/// The most parameters in all skills together.
const MAX_PARAMETERS: usize = 20_000_000;

/// Knowledge tracing without fitted values.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct KnowledgeTracing {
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

/// The kinds of rate, in the order of [`KnowledgeTracing::start`].
#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Initial,
    Learn,
    Forget,
    Slip,
    Guess,
}

/// Where a fit starts unless the author says otherwise: initial mastery, learning, forgetting, slip
/// and guess.
pub const DEFAULTS: [f64; 5] = [0.35, 0.15, 0.05, 0.1, 0.2];

impl Kind {
    const ALL: [Self; 5] = [Self::Initial, Self::Learn, Self::Forget, Self::Slip, Self::Guess];

    fn default(self) -> f64 {
        DEFAULTS[self as usize]
    }
}

impl KnowledgeTracing {
    fn has(&self, kind: Kind) -> bool {
        kind != Kind::Forget || self.forgetting
    }

    /// The groups, kinds of resource or problems that a skill's rates of one kind go by, if any.
    fn details(&self, skill: usize, kind: Kind) -> &Names {
        static NONE: LazyLock<Names> = LazyLock::new(Names::default);
        match kind {
            Kind::Initial => &self.groups,
            Kind::Learn | Kind::Forget => &self.resources,
            Kind::Slip | Kind::Guess => self.problems.get(skill).unwrap_or(&NONE),
        }
    }

    fn varies(&self, kind: Kind) -> bool {
        (0..self.skills.len()).any(|skill| self.details(skill, kind).len() > 1)
    }

    pub(crate) fn layout(&self, skill: usize) -> Layout {
        let [groups, resources, problems] = [Kind::Initial, Kind::Learn, Kind::Slip]
            .map(|kind| self.details(skill, kind).len().max(1));
        Layout { groups, resources, problems }
    }

    /// Where a skill's rates of one kind lie, if its parameters begin at `first`.
    fn positions(&self, skill: usize, kind: Kind, first: usize) -> StepBy<Range<usize>> {
        let Layout { groups, resources, problems } = self.layout(skill);
        let (moves, per_resource) = (first + groups, 1 + usize::from(self.forgetting));
        let errors = moves + per_resource * resources;
        match kind {
            Kind::Initial => (first..moves).step_by(1),
            Kind::Learn => (moves..errors).step_by(per_resource),
            Kind::Forget => (moves + 1..if self.forgetting { errors } else { moves }).step_by(2),
            Kind::Slip => (errors..errors + 2 * problems).step_by(2),
            Kind::Guess => (errors + 1..errors + 2 * problems).step_by(2),
        }
    }

    /// Adds one skill's parameters and cells.
    pub(crate) fn add_skill(&self, space: &mut Space, skill: usize) {
        let (name, layout) = (&self.skills[skill], self.layout(skill));
        let first = space.allocate(Step::CONSTANTS);
        space.set(first + 1, 0.0);
        space.set(first + 2, 0.0);
        for group in 0..layout.groups {
            let group = (!self.groups.is_empty()).then_some(group);
            let rate = space.rate(Label { group, ..Label::new("initial", name) }, (0.05, 0.9));
            add_pair(space, rate);
        }
        for _ in 0..layout.resources {
            let learning = space.rate(Label::new("learn", name), (0.01, 0.4));
            add_pair(space, learning);
            if self.forgetting {
                let forgetting = space.rate(Label::new("forget", name), (0.005, 0.15));
                add_pair(space, !forgetting);
                space.order(learning, !forgetting, 0.0);
            } else {
                let lost = space.allocate(2);
                space.set(lost, 0.0);
            }
        }
        for _ in 0..layout.problems {
            add_errors(space, name);
        }
    }

    pub(super) fn compile(self) -> Result<Design> {
        let n = self.skills.len();
        if ![1, n.max(1)].contains(&self.start.len()) || ![0, n].contains(&self.problems.len()) {
            fail!(Model, "expected starting values and problems for each of the {n} skills");
        }
        if self.skills.find("").is_some() {
            fail!(Data, "a skill's name is empty; name it, or filter its rows out");
        }
        let size = |own: Layout| own.groups + 2 * (own.resources + own.problems);
        if (0..n).map(|skill| size(self.layout(skill))).sum::<usize>() > MAX_PARAMETERS {
            fail!(
                TooLarge,
                "{n} skills with {} groups and {} kinds of resource pass the limit of \
                 {MAX_PARAMETERS} parameters",
                self.groups.len(),
                self.resources.len()
            );
        }
        let (mut space, mut initial, mut parts) = (Space::default(), Vec::new(), Vec::new());
        for skill in 0..n {
            let (first, first_cell) = (initial.len(), space.n_cells());
            self.add_skill(&mut space, skill);
            initial.resize(space.parameters().len(), 0.0);
            for (kind, start) in Kind::ALL.into_iter().zip(self.start[skill % self.start.len()]) {
                self.positions(skill, kind, first).for_each(|at| initial[at] = start);
            }
            parts.push(Part {
                parameters: first..initial.len(),
                cells: first_cell..space.n_cells(),
            });
        }
        let chain = Err(Error::Model("knowledge tracing follows no joint state".into()));
        let spec = Spec::KnowledgeTracing(self);
        Ok(Design { spec, space, initial, pseudo_counts: Vec::new(), parts, chain })
    }
}

/// A model that traces each skill by itself.
#[derive(Clone, Copy)]
pub struct Skills<'a> {
    pub(super) model: &'a Model,
    pub(crate) spec: &'a KnowledgeTracing,
}

impl<'a> Skills<'a> {
    pub(crate) fn cells(self, skill: usize) -> &'a [f64] {
        &self.model.cells[self.model.design.parts[skill].cells.clone()]
    }

    /// Where a skill's rates of one kind lie among all parameters.
    fn positions(self, skill: usize, kind: Kind) -> StepBy<Range<usize>> {
        self.spec.positions(skill, kind, self.model.design.parts[skill].parameters.start)
    }

    /// For each parameter, the kind of resource and the problem that it goes by.
    pub fn details(self) -> [Vec<Option<&'a str>>; 2] {
        [[Kind::Learn, Kind::Forget], [Kind::Slip, Kind::Guess]].map(|kinds| {
            let mut column = vec![None; self.model.values.len()];
            for skill in 0..self.spec.skills.len() {
                for kind in kinds {
                    let names = self.spec.details(skill, kind).iter();
                    self.positions(skill, kind)
                        .zip(names)
                        .for_each(|(at, name)| column[at] = Some(&**name));
                }
            }
            column
        })
    }

    /// The rows of each skill, unless one names something that the model lacks.
    pub(crate) fn rows(self, log: &Log) -> Result<Vec<Vec<u32>>> {
        let n = self.spec.skills.len();
        let layouts: Vec<_> = (0..n).map(|skill| self.spec.layout(skill)).collect();
        log.check(|row| {
            layouts.get(entry(log.skill, row)).is_some_and(|layout| {
                entry(log.item, row) < layout.problems
                    && entry(log.resource, row) < layout.resources
                    && entry(log.group, log.person[row as usize]) < layout.groups
                    && log.answer[row as usize] < 2
            })
        })?;
        Ok(log.rows_by_skill(n))
    }
}
