//! Adaptive tests. A response crosses as its category, -1 for skipped or -2 for "don't know".

use std::collections::BTreeMap;
use std::sync::{Mutex, PoisonError};

use learnspace::assess::{
    self as core, Exact, Instance, Next, Plan, Question, Response, Settings, Testable, joint,
};
use numpy::PyArray1;
use pyo3::prelude::*;
use pyo3::types::PyDict;

use crate::model::{Array, Model};
use crate::runtime::{Raise, Run, job, parse};

#[derive(FromPyObject, IntoPyObject)]
enum Key {
    Text(String),
    Number(i64),
}

/// An item and an instance.
type Shown = (String, Option<Key>);
type Covariates = BTreeMap<String, f64>;

fn show(Question { item, instance }: Question) -> Shown {
    let key = |instance| match instance {
        Instance::Text(text) => Key::Text(text),
        Instance::Number(number) => Key::Number(number),
    };
    (item, instance.map(key))
}

/// A belief that a test can start from.
#[pyclass(frozen, module = "learnspace._core")]
pub struct Belief(pub Box<dyn Testable>);

#[pymethods]
impl Belief {
    /// The prior of a static model.
    #[new]
    fn new(
        py: Python<'_>,
        model: &Model,
        group: Option<String>,
        covariates: Covariates,
        learner: Option<String>,
        best_first_items: Vec<usize>,
    ) -> PyResult<Self> {
        let settings = Settings { group, covariates, learner, ..Settings::default() };
        let prior = py.detach(|| Exact::of(model.0.clone(), &settings)).raise()?;
        Ok(Self(Box::new(prior.with_best_first(best_first_items))))
    }

    fn skills(&self) -> Vec<&str> {
        self.0.skills()
    }

    fn traits(&self) -> Vec<String> {
        self.0.abilities().into_iter().map(|ability| ability.name).collect()
    }

    /// The skills that an item draws on.
    fn skills_of(&self, item: &str) -> PyResult<Vec<&str>> {
        let (names, item) = (self.0.skills(), self.0.items().position(item).raise()?);
        Ok(self.0.skills_of(item).into_iter().map(|at| names[at]).collect())
    }

    /// The levels of a variable that a hypothesis names.
    fn levels(&self, variable: &str) -> PyResult<Vec<String>> {
        let design = joint(&*self.0, "a hypothesis").raise()?.model().design();
        Ok(design.variables[design.variable_names.position(variable).raise()?].levels.to_vec())
    }
}

/// A stored test that waits for its belief.
#[pyclass(frozen, module = "learnspace._core")]
pub struct StoredAssessment(core::Stored<'static>);

#[pymethods]
impl StoredAssessment {
    #[new]
    fn new(py: Python<'_>, text: &[u8]) -> PyResult<Self> {
        py.detach(|| core::Stored::read(text)).map(Self).raise()
    }

    /// The group, the covariates and the stored learner that the test began with.
    fn start(&self) -> (Option<&str>, &Covariates, Option<&str>) {
        let settings = self.0.settings();
        (settings.group.as_deref(), &settings.covariates, settings.learner.as_deref())
    }

    fn resume(
        &self,
        py: Python<'_>,
        start: &Belief,
        instances: &str,
        migrate: bool,
    ) -> PyResult<Assessment> {
        let test =
            py.detach(|| self.0.resume(start.0.copy(), parse(instances)?, migrate).raise())?;
        Ok(Assessment::of(test))
    }
}

/// What a test has found.
#[derive(IntoPyObject)]
struct Report {
    level_names: Vec<String>,
    levels: Vec<u16>,
    probability: f64,
    inner: Vec<usize>,
    outer: Vec<usize>,
    abilities: Vec<(f64, f64)>,
    reason: Option<&'static str>,
    length: usize,
}

#[pyclass(frozen, module = "learnspace._core")]
pub struct Assessment {
    test: Mutex<core::Assessment>,
    is_slow: bool,
}

impl Assessment {
    fn with<T: Send>(
        &self,
        py: Python<'_>,
        work: impl FnOnce(&mut core::Assessment) -> T + Send,
    ) -> T {
        py.detach(|| work(&mut self.test.lock().unwrap_or_else(PoisonError::into_inner)))
    }

    /// For work that may take a pass for each variable. On a large model, Ctrl-C can stop it.
    fn with_passes<T: Send>(
        &self,
        py: Python<'_>,
        work: impl FnOnce(&mut core::Assessment) -> learnspace::Result<T> + Send,
    ) -> PyResult<T> {
        let work = || work(&mut self.test.lock().unwrap_or_else(PoisonError::into_inner));
        if self.is_slow { job(py, |_| work()) } else { py.detach(work).raise() }
    }

    fn of(test: core::Assessment) -> Self {
        const OPERATIONS: usize = 1 << 28;
        let design = test.belief().exact().map(|exact| exact.model().design());
        let is_slow = design.is_some_and(|design| {
            design.engine.n_operations() * design.components * design.variables.len() > OPERATIONS
        });
        Self { test: Mutex::new(test), is_slow }
    }
}

#[pymethods]
impl Assessment {
    #[new]
    fn new(py: Python<'_>, start: &Belief, settings: &str, seed: u64) -> PyResult<Self> {
        let plan = py.detach(|| Plan::over(start.0.copy(), parse(settings)?).raise())?;
        Ok(Self::of(core::Assessment::new(plan, seed)))
    }

    fn seed(&self, py: Python<'_>) -> u64 {
        self.with(py, |test| test.seed())
    }

    fn pilot(&self, py: Python<'_>) -> Vec<String> {
        self.with(py, |test| test.plan().settings().pilot.clone())
    }

    fn to_json(&self, py: Python<'_>, with_instances: bool) -> String {
        self.with(py, |test| test.to_json(with_instances))
    }

    /// The next question, or else whether the caller's scores are awaited.
    fn next(&self, py: Python<'_>, scores: Option<Vec<f64>>) -> PyResult<(Option<Shown>, bool)> {
        self.with_passes(py, |test| {
            match scores.map_or(Ok(test.next_step()), |scores| test.choose(&scores))? {
                Next::Ask(question) => Ok((Some(show(question)), false)),
                next => Ok((None, next == Next::Choose)),
            }
        })
    }

    /// Without an instance, an answer to the pending question's item answers that question.
    fn record(&self, py: Python<'_>, item: &str, instance: Option<Key>, code: i64) -> PyResult<()> {
        let response = match code {
            -1 => Response::Skipped,
            -2 => Response::DontKnow,
            _ => Response::Category(code as usize),
        };
        let instance = instance.map(|key| match key {
            Key::Text(text) => Instance::Text(text),
            Key::Number(number) => Instance::Number(number),
        });
        self.with(py, |test| match instance {
            None => test.record(test.question_on(item), response),
            instance => test.record(Question { item: item.into(), instance }, response),
        })
        .raise()
    }

    fn undo(&self, py: Python<'_>) -> PyResult<()> {
        self.with(py, core::Assessment::undo).raise()
    }

    /// Each question, its response and whether that is scored.
    fn history(&self, py: Python<'_>) -> Vec<(Shown, i64, bool)> {
        let code = |response| match response {
            Response::Skipped => -1,
            Response::DontKnow => -2,
            Response::Category(category) => category as i64,
        };
        let row = |at: &core::Entry| (show(at.question.clone()), code(at.response), at.is_scored);
        self.with(py, |test| test.history().iter().map(row).collect())
    }

    fn mastery<'py>(&self, py: Python<'py>) -> Array<'py, f64> {
        PyArray1::from_vec(py, self.with(py, |test| test.belief().mastery()))
    }

    fn information_gain<'py>(&self, py: Python<'py>) -> PyResult<Array<'py, f64>> {
        Ok(PyArray1::from_vec(py, self.with_passes(py, |test| test.information_gain())?))
    }

    fn scores<'py>(&self, py: Python<'py>) -> PyResult<Array<'py, f64>> {
        let scores = self.with_passes(py, |test| {
            test.scores(&(0..test.belief().items().len()).collect::<Vec<_>>())
        });
        Ok(PyArray1::from_vec(py, scores?))
    }

    fn entropy(&self, py: Python<'_>) -> PyResult<f64> {
        self.with(py, |test| joint(test.belief(), "the entropy").map(Exact::entropy)).raise()
    }

    fn most_likely_levels(&self, py: Python<'_>) -> PyResult<Vec<u16>> {
        self.with(py, |test| {
            Ok(joint(test.belief(), "the most likely state")?.most_likely_state().levels)
        })
        .raise()
    }

    fn report(&self, py: Python<'_>) -> PyResult<Report> {
        self.with_passes(py, |test| {
            let (belief, state) = (test.belief(), test.belief().state());
            let [inner, outer] = belief.fringes(&state.levels);
            let level_name = |(at, &level): (_, &u16)| belief.level_name(at, level.into());
            Ok(Report {
                level_names: state.levels.iter().enumerate().map(level_name).collect(),
                levels: state.levels,
                probability: state.probability,
                inner,
                outer,
                abilities: belief.abilities().iter().map(|at| (at.mean, at.se)).collect(),
                reason: test.reason().map(core::Reason::name),
                length: test.length(),
            })
        })
    }

    /// Runs `n` learners from `truth` through tests with this one's plan.
    fn study<'py>(
        &self,
        py: Python<'py>,
        truth: &Model,
        n: usize,
        seed: u64,
        run: Run,
    ) -> PyResult<Bound<'py, PyDict>> {
        let plan = self.with(py, |test| test.plan().clone());
        let (learners, found) = (
            run.job(py, |control| core::study(&plan, &truth.0, n, seed, control))?,
            PyDict::new(py),
        );
        let all = || learners.iter();
        found.set_item(
            "length",
            PyArray1::from_iter(py, all().map(|one| one.answers.len() as u32)),
        )?;
        found.set_item(
            "item",
            PyArray1::from_iter(py, all().flat_map(|one| &one.answers).map(|answer| answer.0)),
        )?;
        found.set_item(
            "category",
            PyArray1::from_iter(py, all().flat_map(|one| &one.answers).map(|answer| answer.1)),
        )?;
        found.set_item("reason", all().map(|one| one.reason.name()).collect::<Vec<_>>())?;
        found.set_item(
            "truth",
            PyArray1::from_iter(py, all().flat_map(|one| &one.truth).copied()),
        )?;
        found.set_item(
            "state",
            PyArray1::from_iter(py, all().flat_map(|one| &one.state.levels).copied()),
        )?;
        found.set_item(
            "probability",
            PyArray1::from_iter(py, all().map(|one| one.state.probability)),
        )?;
        found.set_item(
            "mastery",
            PyArray1::from_iter(py, all().flat_map(|one| &one.mastery).copied()),
        )?;
        Ok(found)
    }
}
