//! The belief of one learner under a model over time.

use std::collections::BTreeMap;

use learnspace::assess::Response;
use learnspace::assess::learners::{self as core, FactoredBelief, JointBelief, Parts, SkillBelief};
use numpy::PyArray1;
use pyo3::prelude::*;

use super::model::Tracing;
use crate::model::{Array, Model};
use crate::runtime::{ModelError, Raise};

#[pyclass(module = "learnspace._core")]
pub struct Learning(Box<dyn core::Learning>);

#[pymethods]
impl Learning {
    #[classattr]
    const PROBLEMS: usize = SkillBelief::PROBLEMS;

    #[staticmethod]
    fn of_skills(model: &Tracing, group: usize) -> PyResult<Self> {
        Ok(Self(Box::new(SkillBelief::new(model.0.clone(), group).raise()?)))
    }

    #[staticmethod]
    fn joint(model: &Tracing, group: usize) -> PyResult<Self> {
        Ok(Self(Box::new(JointBelief::new(model.0.clone(), group).raise()?)))
    }

    #[staticmethod]
    fn factored(
        first: &Model,
        group: usize,
        step: &Model,
        next: BTreeMap<String, String>,
    ) -> PyResult<Self> {
        let belief = FactoredBelief::new((first.0.clone(), group), step.0.clone(), &next);
        Ok(Self(Box::new(belief.raise()?)))
    }

    /// Takes items with a category of answer, or with none for "don't know".
    fn observe(&mut self, answers: Vec<(usize, Option<usize>)>) -> PyResult<()> {
        let response =
            |category: Option<usize>| category.map_or(Response::DontKnow, Response::Category);
        let answers: Vec<_> =
            answers.into_iter().map(|(item, own)| (item, response(own))).collect();
        self.0.observe(&answers).raise()
    }

    fn advance(&mut self, practised: Vec<usize>, resource: usize) -> PyResult<()> {
        self.0.advance(&practised, resource).raise()
    }

    fn mastery<'py>(&self, py: Python<'py>) -> Array<'py, f64> {
        PyArray1::from_vec(py, self.0.mastery())
    }

    fn chances(&self, item: usize) -> PyResult<Vec<f64>> {
        let chances = self.0.has(item).then(|| self.0.chances(item));
        chances.ok_or_else(|| ModelError::new_err(format!("there is no item {item}")))
    }

    fn parts(&self) -> Parts {
        self.0.parts()
    }

    fn restore(&mut self, parts: Parts) -> PyResult<()> {
        self.0.restore(parts).raise()
    }
}
