//! Dynamic networks and structures over time. A live belief crosses as logarithms.

use std::sync::Arc;

use learnspace::model::tracing::joint as core;
use learnspace::parameters::pooling::Pooling;
use numpy::{PyArray1, PyArray2, PyReadonlyArray1};
use pyo3::prelude::*;

use super::{Columns, model_class};
use crate::estimate::Problem;
use crate::model::Array;
use crate::runtime::{Raise, Run, job, parse};

model_class!(Chain, core::Model, {
    fn groups(&self) -> Vec<String> {
        Vec::new()
    }

    fn states<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyArray2<u8>>> {
        Ok(PyArray2::from_vec2(py, self.0.states().raise()?)?)
    }

    fn bind(&self, py: Python<'_>, log: Columns, run: Run) -> PyResult<ChainData> {
        let log = log.log()?;
        run.job(py, |_| Ok(ChainData(Arc::new(core::Data::new(&self.0, &log)?))))
    }

    /// Each row's chance, a row of each slice, and each slice's expected levels.
    fn report<'py>(
        &self,
        py: Python<'py>,
        log: Columns,
        smooth: bool,
        run: Run,
    ) -> PyResult<(Array<'py, f64>, Array<'py, u32>, Array<'py, f64>)> {
        let log = log.log()?;
        let found = run.job(py, |control| self.0.report(&log, smooth, control))?;
        let [chance, levels] = [found.chance, found.levels].map(|own| PyArray1::from_vec(py, own));
        Ok((chance, PyArray1::from_vec(py, found.rows), levels))
    }

    fn start<'py>(&self, py: Python<'py>) -> PyResult<Array<'py, f64>> {
        Ok(PyArray1::from_vec(py, self.0.start().raise()?))
    }

    fn update<'py>(
        &self,
        belief: PyReadonlyArray1<'py, f64>,
        item: usize,
        answer: i8,
    ) -> PyResult<Array<'py, f64>> {
        let next = self.0.update(belief.as_array().to_vec(), item, answer).raise()?;
        Ok(PyArray1::from_vec(belief.py(), next))
    }

    fn advance<'py>(
        &self,
        belief: PyReadonlyArray1<'py, f64>,
        items: Vec<usize>,
    ) -> PyResult<Array<'py, f64>> {
        let next = self.0.advance(belief.as_array().to_vec(), &items).raise()?;
        Ok(PyArray1::from_vec(belief.py(), next))
    }

    fn chance(&self, belief: PyReadonlyArray1<f64>, item: usize) -> PyResult<f64> {
        self.0.chance(belief.as_slice()?, item).raise()
    }
});

#[pyclass(frozen, module = "learnspace._core")]
pub struct ChainData(Arc<core::Data>);

#[pymethods]
impl ChainData {
    fn expect(&self, py: Python<'_>, model: &Chain, run: Run) -> PyResult<(f64, Vec<f64>)> {
        run.job(py, |control| self.0.expect_under(&model.0, control))
    }

    fn problem(
        &self,
        py: Python<'_>,
        model: &Chain,
        constraints: &str,
        smoothing: f64,
        run: Run,
    ) -> PyResult<Problem> {
        let constraints = parse(constraints)?;
        run.job(py, |control| {
            let (problem, start) =
                (self.0.problem(&model.0, &constraints, smoothing, control)?, model.0.clone());
            let pooling =
                move || Pooling::by_label(start.space(), start.values(), |_| false, |_| false);
            Ok(Problem(problem, Box::new(pooling)))
        })
    }
}
