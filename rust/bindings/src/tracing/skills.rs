//! Knowledge tracing.

use learnspace::model::tracing::skills::{self as core, Attempt};
use numpy::PyArray1;
use pyo3::prelude::*;

use super::blocks::Blocks;
use super::{Columns, model_class};
use crate::model::Array;
use crate::runtime::{Raise, Run, job, parse};

/// Skill, problem, resource, group and answer.
type Positions = (usize, usize, usize, usize, i8);

fn attempt((skill, problem, resource, group, answer): Positions) -> Attempt {
    Attempt { skill, problem, resource, group, answer }
}

model_class!(Tracing, core::Model, {
    fn groups(&self) -> Vec<String> {
        self.0.spec().groups.to_vec()
    }

    fn bind(&self, py: Python<'_>, log: Columns, run: Run) -> PyResult<TracingData> {
        let log = log.log()?;
        run.job(py, |control| core::Data::new(&self.0, &log, control).map(TracingData))
    }

    /// Each row's mastery, chance and smoothed mastery.
    fn predict<'py>(
        &self,
        py: Python<'py>,
        log: Columns,
        smooth: bool,
        run: Run,
    ) -> PyResult<[Array<'py, f64>; 3]> {
        let log = log.log()?;
        let found = run.job(py, |control| self.0.predict(&log, smooth, control))?;
        Ok([found.mastery, found.chance, found.smoothed].map(|own| PyArray1::from_vec(py, own)))
    }

    fn mastery<'py>(&self, py: Python<'py>, log: Columns, run: Run) -> PyResult<Array<'py, f64>> {
        let log = log.log()?;
        Ok(PyArray1::from_vec(py, run.job(py, |control| self.0.mastery(&log, control))?))
    }

    fn expect(&self, positions: Positions, state: Option<[f64; 2]>) -> PyResult<(f64, f64)> {
        self.0.expect(attempt(positions), state).raise()
    }

    fn update(&self, positions: Positions, state: Option<[f64; 2]>) -> PyResult<[f64; 2]> {
        self.0.update(attempt(positions), state).raise()
    }
});

#[pyclass(frozen, module = "learnspace._core")]
pub struct TracingData(core::Data);

#[pymethods]
impl TracingData {
    fn expect(&self, py: Python<'_>, model: &Tracing, run: Run) -> PyResult<(f64, Vec<f64>)> {
        run.job(py, |control| self.0.expect_under(&model.0, control))
    }

    fn problem(
        &self,
        py: Python<'_>,
        model: &Tracing,
        constraints: &str,
        smoothing: f64,
        run: Run,
    ) -> PyResult<Blocks> {
        let constraints = parse(constraints)?;
        run.job(py, |control| {
            self.0.problem(&model.0, &constraints, smoothing, control).map(Blocks)
        })
    }
}
