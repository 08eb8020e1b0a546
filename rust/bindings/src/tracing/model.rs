//! Knowledge tracing, dynamic networks and structures over time.

use std::sync::Arc;

use learnspace::diagnose::History;
use learnspace::estimate::{EStep, Joined};
use learnspace::model::tracing::skills::{DEFAULTS, Skills};
use learnspace::model::tracing::{self as core, Forecaster};
use numpy::{PyArray1, PyArray2, PyReadonlyArray1};
use pyo3::prelude::*;

use super::Columns;
use crate::cluster::Remote;
use crate::diagnose::Case;
use crate::estimate::Problem;
use crate::model::{Array, Saved};
use crate::parameters::{Labels, Parameters, labels};
use crate::runtime::{ModelError, Raise, Run, job, parse, print};

#[pyclass(frozen, module = "learnspace._core")]
pub struct Tracing(pub core::Model);

impl Tracing {
    fn skills(&self) -> PyResult<Skills<'_>> {
        self.0.skills().ok_or_else(|| ModelError::new_err("this needs knowledge tracing"))
    }
}

#[pymethods]
impl Tracing {
    #[new]
    fn new(py: Python<'_>, spec: &str) -> PyResult<Self> {
        let spec = parse(spec)?;
        job(py, |_| core::Model::new(spec).map(Self))
    }

    #[staticmethod]
    fn open(py: Python<'_>, saved: &Saved) -> PyResult<Self> {
        job(py, |_| core::Model::open(&saved.0).map(Self))
    }

    /// Initial mastery, learning, forgetting, slip and guess, where nobody chose them.
    #[staticmethod]
    fn defaults() -> [f64; 5] {
        DEFAULTS
    }

    fn revised(&self, py: Python<'_>, spec: &str) -> PyResult<Self> {
        let spec = parse(spec)?;
        job(py, |_| self.0.revised(spec).map(Self))
    }

    fn with_values(&self, values: PyReadonlyArray1<f64>) -> PyResult<Self> {
        self.0.with_values(values.as_array().to_vec()).map(Self).raise()
    }

    fn values<'py>(&self, py: Python<'py>) -> Array<'py, f64> {
        PyArray1::from_slice(py, self.0.values())
    }

    fn labels(&self) -> Labels<'_> {
        labels(self.0.space())
    }

    fn parameters(&self) -> Parameters {
        Parameters(self.0.space().named(self.0.values(), self.0.groups()))
    }

    fn with_parameters(&self, sources: Vec<PyRef<Parameters>>) -> PyResult<Self> {
        let sources: Vec<_> = sources.iter().map(|source| &source.0).collect();
        let values = self.0.space().adopt(self.0.values(), self.0.groups(), &sources);
        self.0.with_values(values).map(Self).raise()
    }

    /// For each parameter, the kind of resource and the problem that it goes by.
    fn details(&self) -> PyResult<[Vec<Option<&str>>; 2]> {
        Ok(self.skills()?.details())
    }

    fn groups(&self) -> Vec<String> {
        self.0.groups().to_vec()
    }

    fn spec(&self) -> String {
        print(self.0.spec())
    }

    fn to_json(&self) -> String {
        self.0.to_json()
    }

    fn states<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyArray2<u8>>> {
        Ok(PyArray2::from_vec2(py, self.0.joint().raise()?.states())?)
    }

    fn bind(&self, py: Python<'_>, log: Columns, run: Run) -> PyResult<TracingData> {
        let log = log.log()?;
        run.job(py, |control| self.0.bind(&log, control).map(TracingData))
    }

    /// As `bind`, for a log on other machines: each part's pass and its cycles.
    fn bind_remote(&self, parts: Vec<(Py<PyAny>, f64)>, n_people: f64) -> PyResult<TracingData> {
        let remote = |(pass, cost)| Arc::new(Remote { pass, cost, n_people }) as Arc<dyn EStep>;
        self.0.join(parts.into_iter().map(remote).collect()).map(TracingData).raise()
    }

    /// This model and a log, for the checks.
    fn case(&self, py: Python<'_>, log: Columns, tagged: bool, run: Run) -> PyResult<Case> {
        let (log, model) = (log.log()?, Arc::new(self.0.clone()));
        let history = run.job(py, |control| History::new(model, &log, tagged, control))?;
        Ok(Case(Box::new(history)))
    }

    /// Each row's chance of each category, given all earlier rows.
    fn forecasts<'py>(&self, py: Python<'py>, log: Columns, run: Run) -> PyResult<Array<'py, f64>> {
        let log = log.log()?;
        Ok(PyArray1::from_vec(py, run.job(py, |control| self.0.forecasts(&log, control))?.chances))
    }

    /// Each row's answer and true state.
    fn simulate<'py>(
        &self,
        py: Python<'py>,
        log: Columns,
        seed: u64,
    ) -> PyResult<(Array<'py, i8>, Array<'py, u32>)> {
        let log = log.log()?;
        let (answers, states) = job(py, |_| self.0.simulate(&log, seed))?;
        Ok((PyArray1::from_vec(py, answers), PyArray1::from_vec(py, states)))
    }

    /// Each row's mastery, chance and smoothed mastery.
    fn predict<'py>(
        &self,
        py: Python<'py>,
        log: Columns,
        smooth: bool,
        run: Run,
    ) -> PyResult<[Array<'py, f64>; 3]> {
        let (log, skills) = (log.log()?, self.skills()?);
        let found = run.job(py, |control| skills.predict(&log, smooth, control))?;
        Ok([found.mastery, found.chance, found.smoothed].map(|own| PyArray1::from_vec(py, own)))
    }

    fn mastery<'py>(&self, py: Python<'py>, log: Columns, run: Run) -> PyResult<Array<'py, f64>> {
        let (log, skills) = (log.log()?, self.skills()?);
        Ok(PyArray1::from_vec(py, run.job(py, |control| skills.mastery(&log, control))?))
    }

    /// Each row's chance, a row of each slice, and each slice's mastery.
    fn report<'py>(
        &self,
        py: Python<'py>,
        log: Columns,
        right: Vec<usize>,
        smooth: bool,
        run: Run,
    ) -> PyResult<(Array<'py, f64>, Array<'py, u32>, Array<'py, f64>)> {
        let log = log.log()?;
        let found = run.job(py, |control| self.0.joint()?.report(&log, &right, smooth, control))?;
        let [chance, mastery] =
            [found.chance, found.mastery].map(|own| PyArray1::from_vec(py, own));
        Ok((chance, PyArray1::from_vec(py, found.rows), mastery))
    }
}

/// A log that is bound to a model.
#[pyclass(frozen, module = "learnspace._core")]
pub struct TracingData(Joined);

impl TracingData {
    fn check(&self, model: &Tracing) -> PyResult<()> {
        if self.0.0.iter().map(|part| part.0).sum::<usize>() != model.0.cells().len() {
            return Err(ModelError::new_err("this log was bound to another model"));
        }
        Ok(())
    }
}

#[pymethods]
impl TracingData {
    fn expect<'py>(
        &self,
        py: Python<'py>,
        model: &Tracing,
        run: Run,
    ) -> PyResult<(f64, Array<'py, f64>)> {
        self.check(model)?;
        let (sum, counts) = run.job(py, |control| self.0.expect(model.0.cells(), control))?;
        Ok((sum, PyArray1::from_vec(py, counts)))
    }

    /// One pass over one part, at its own cells.
    fn expect_part<'py>(
        &self,
        py: Python<'py>,
        part: usize,
        cells: Vec<f64>,
        run: Run,
    ) -> PyResult<(f64, Array<'py, f64>)> {
        let Some((_, data)) = self.0.0.get(part).filter(|own| own.0 == cells.len()) else {
            return Err(ModelError::new_err("every machine needs the same release of learnspace"));
        };
        let (sum, counts) = run.job(py, |control| data.expect(&cells, control))?;
        Ok((sum, PyArray1::from_vec(py, counts)))
    }

    /// The cycles of a pass over each part, and the people by weight.
    fn extent(&self) -> (Vec<f64>, f64) {
        (self.0.0.iter().map(|part| part.1.cost()).collect(), self.0.n_people())
    }

    fn problem(
        &self,
        py: Python<'_>,
        model: &Tracing,
        constraints: &str,
        smoothing: f64,
        run: Run,
    ) -> PyResult<Problem> {
        self.check(model)?;
        let (constraints, start) = (parse(constraints)?, model.0.clone());
        let problem =
            run.job(py, |control| start.problem(&self.0, &constraints, smoothing, control))?;
        Ok(Problem(problem, Box::new(move || start.pooling())))
    }
}
