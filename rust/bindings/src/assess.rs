//! Adaptive tests. A response crosses as its category, -1 for skipped or -2 for "don't know".

use std::sync::{Mutex, PoisonError};

use learnspace::Error;
use learnspace::assess::{self as core, Instance, Next, Plan, Question, Response};
use numpy::PyArray1;
use pyo3::prelude::*;
use pyo3::types::PyDict;

use crate::model::{Array, Model};
use crate::runtime::{Raise, Run, parse};

#[derive(FromPyObject, IntoPyObject)]
enum Key {
    Text(String),
    Number(i64),
}

/// An item's position and an instance.
type Shown = (usize, Option<Key>);

fn show(plan: &Plan, Question { item, instance }: Question) -> Shown {
    let key = |(all, at): (&[Instance], usize)| match &all[at] {
        Instance::Text(text) => Key::Text(text.clone()),
        Instance::Number(number) => Key::Number(*number),
    };
    (item, plan.instances(item).zip(instance).map(key))
}

#[pyclass(frozen, module = "learnspace._core")]
pub struct Assessment(Mutex<core::Assessment>);

impl Assessment {
    fn with<T: Send>(
        &self,
        py: Python<'_>,
        work: impl FnOnce(&mut core::Assessment) -> T + Send,
    ) -> T {
        py.detach(|| work(&mut self.0.lock().unwrap_or_else(PoisonError::into_inner)))
    }
}

#[pymethods]
impl Assessment {
    #[new]
    fn new(py: Python<'_>, model: &Model, settings: &str, seed: u64) -> PyResult<Self> {
        let plan = py.detach(|| Plan::new(model.0.clone(), parse(settings)?).raise())?;
        Ok(Self(Mutex::new(core::Assessment::new(plan, seed))))
    }

    #[staticmethod]
    fn from_json(py: Python<'_>, model: &Model, text: &str, instances: &str) -> PyResult<Self> {
        py.detach(|| {
            Ok(Self(Mutex::new(
                core::Assessment::from_json(model.0.clone(), text, parse(instances)?).raise()?,
            )))
        })
    }

    fn to_json(&self, py: Python<'_>, with_instances: bool) -> String {
        self.with(py, |test| test.to_json(with_instances))
    }

    /// The next question, or else whether the caller's scores are awaited.
    fn next(&self, py: Python<'_>, scores: Option<Vec<f64>>) -> PyResult<(Option<Shown>, bool)> {
        self.with(py, |test| {
            match scores.map_or(Ok(test.next_step()), |scores| test.choose(&scores))? {
                Next::Ask(question) => Ok((Some(show(test.plan(), question)), false)),
                next => Ok((None, next == Next::Choose)),
            }
        })
        .raise()
    }

    /// Without an instance, an answer to the pending question's item answers that question.
    fn record(&self, py: Python<'_>, item: &str, instance: Option<Key>, code: i64) -> PyResult<()> {
        let response = match code {
            -1 => Response::Skipped,
            -2 => Response::DontKnow,
            _ => Response::Category(code as usize),
        };
        self.with(py, |test| {
            let name = item;
            let item = test
                .plan()
                .model()
                .design()
                .item_names
                .position(name)
                .map_err(|error| Error::Data(error.to_string()))?;
            let instance = match instance {
                None => test
                    .pending()
                    .filter(|pending| pending.item == item)
                    .and_then(|pending| pending.instance),
                Some(key) => {
                    let wanted = match key {
                        Key::Text(text) => Instance::Text(text),
                        Key::Number(number) => Instance::Number(number),
                    };
                    let found = test
                        .plan()
                        .instances(item)
                        .and_then(|all| all.iter().position(|other| *other == wanted));
                    Some(found.ok_or_else(|| {
                        Error::Data(format!(
                            "item {name:?} has no instance {} in this test",
                            serde_json::json!(wanted)
                        ))
                    })?)
                }
            };
            test.record(Question { item, instance }, response)
        })
        .raise()
    }

    fn undo(&self, py: Python<'_>) -> PyResult<()> {
        self.with(py, core::Assessment::undo).raise()
    }

    fn history(&self, py: Python<'_>) -> Vec<(Shown, i64)> {
        let code = |response| match response {
            Response::Skipped => -1,
            Response::DontKnow => -2,
            Response::Category(category) => category as i64,
        };
        self.with(py, |test| {
            test.history()
                .iter()
                .map(|&(question, response)| (show(test.plan(), question), code(response)))
                .collect()
        })
    }

    fn mastery<'py>(&self, py: Python<'py>) -> Array<'py, f64> {
        PyArray1::from_vec(py, self.with(py, |test| test.belief().mastery()))
    }

    fn information_gain<'py>(&self, py: Python<'py>) -> Array<'py, f64> {
        PyArray1::from_vec(py, self.with(py, |test| test.information_gain()))
    }

    fn scores<'py>(&self, py: Python<'py>) -> Array<'py, f64> {
        let scores = self.with(py, |test| {
            test.scores(&(0..test.plan().model().design().items.len()).collect::<Vec<_>>())
        });
        PyArray1::from_vec(py, scores)
    }

    fn entropy(&self, py: Python<'_>) -> f64 {
        self.with(py, |test| test.belief().entropy())
    }

    /// The most likely levels, their probability, and why the test is over.
    fn state(&self, py: Python<'_>) -> (Vec<u16>, f64, Option<&'static str>) {
        let (state, reason) = self.with(py, |test| (test.belief().state(), test.reason()));
        (state.levels, state.probability, reason.map(core::Reason::name))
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
