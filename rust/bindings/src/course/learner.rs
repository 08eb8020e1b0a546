//! One learner of a course. Times cross as seconds since 1970.

use std::sync::{Mutex, PoisonError};

use learnspace::assess::course::{self as core, Attempt};
use numpy::PyArray1;
use pyo3::prelude::*;

use super::Course;
use crate::assess::Belief;
use crate::model::Array;
use crate::runtime::{Raise, parse};

/// An answer's item, whether it was right, its time, its change of mastery and the result.
type Influence = (String, bool, Option<f64>, f64, f64);

#[pyclass(frozen, module = "learnspace._core")]
pub struct CourseLearner(Mutex<core::CourseLearner>);

impl CourseLearner {
    fn with<T: Send>(
        &self,
        py: Python<'_>,
        work: impl FnOnce(&mut core::CourseLearner) -> learnspace::Result<T> + Send,
    ) -> PyResult<T> {
        py.detach(|| work(&mut self.0.lock().unwrap_or_else(PoisonError::into_inner))).raise()
    }
}

#[pymethods]
impl CourseLearner {
    #[new]
    fn new(course: &Course, about: &str) -> PyResult<Self> {
        Ok(Self(Mutex::new(core::CourseLearner::new(course.0.clone(), parse(about)?))))
    }

    #[staticmethod]
    fn from_json(py: Python<'_>, course: &Course, text: &str) -> PyResult<Self> {
        py.detach(|| core::CourseLearner::from_json(course.0.clone(), text))
            .map(Mutex::new)
            .map(Self)
            .raise()
    }

    fn to_json(&self, py: Python<'_>) -> PyResult<String> {
        self.with(py, |learner| Ok(learner.to_json()))
    }

    fn n_answers(&self, py: Python<'_>) -> PyResult<usize> {
        self.with(py, |learner| Ok(learner.n_answers()))
    }

    fn record(
        &self,
        py: Python<'_>,
        question: (String, Vec<String>),
        right: bool,
        at: Option<f64>,
        practice: bool,
        key: Option<&str>,
    ) -> PyResult<()> {
        let attempt = Attempt { item: &question.0, skills: &question.1, right, at, practice, key };
        self.with(py, |learner| learner.record(attempt))
    }

    fn chance(
        &self,
        py: Python<'_>,
        question: (String, Vec<String>),
        at: Option<f64>,
    ) -> PyResult<f64> {
        self.with(py, |learner| learner.chance(&question.0, &question.1, at))
    }

    fn mastery<'py>(&self, py: Python<'py>, at: Option<f64>) -> PyResult<Array<'py, f64>> {
        Ok(PyArray1::from_vec(py, self.with(py, |learner| learner.mastery(at))?))
    }

    fn to_learn(
        &self,
        py: Python<'_>,
        goal: Vec<usize>,
        at: Option<f64>,
    ) -> PyResult<Vec<(usize, f64, f64)>> {
        let rows = self.with(py, |learner| learner.to_learn(&goal, at))?;
        Ok(rows.iter().map(|row| (row.skill, row.mastery, row.ready)).collect())
    }

    fn to_review(
        &self,
        py: Python<'_>,
        at: Option<f64>,
    ) -> PyResult<Vec<(usize, f64, Option<f64>)>> {
        let rows = self.with(py, |learner| learner.to_review(at))?;
        Ok(rows.iter().map(|row| (row.skill, row.mastery, row.due)).collect())
    }

    fn next_item(&self, py: Python<'_>, goal: Vec<usize>, at: Option<f64>) -> PyResult<usize> {
        self.with(py, |learner| learner.next_item(&goal, at))
    }

    fn explain(&self, py: Python<'_>, skill: usize, most: usize) -> PyResult<Vec<Influence>> {
        let row =
            |one: &core::Influence| (one.item.into(), one.right, one.time, one.change, one.mastery);
        self.with(py, |learner| Ok(learner.explain(skill)?.iter().take(most).map(row).collect()))
    }

    fn sitting(&self, py: Python<'_>) -> PyResult<Belief> {
        self.with(py, |learner| learner.sitting()).map(Belief)
    }
}
