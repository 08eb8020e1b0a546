//! Independent problems, with the methods of `Problem`.

use learnspace::estimate as core;
use numpy::{PyArray1, PyArray2};
use pyo3::prelude::*;

use crate::model::Array;
use crate::runtime::{Run, parse};

#[pyclass(frozen, module = "learnspace._core")]
pub struct Blocks(pub core::Blocks);

/// Becomes a dict.
#[derive(IntoPyObject)]
struct Found<'py> {
    values: Array<'py, f64>,
    log_likelihood: f64,
    converged: bool,
    trace: Array<'py, f64>,
    starts: Array<'py, f64>,
    agreed: usize,
    counts: Array<'py, f64>,
    status: Array<'py, u8>,
}

#[pymethods]
impl Blocks {
    fn dimension(&self) -> usize {
        self.0.dimension()
    }

    fn n_people(&self) -> f64 {
        self.0.n_people()
    }

    fn maximise<'py>(&self, py: Python<'py>, options: &str, run: Run) -> PyResult<Found<'py>> {
        let options = parse(options)?;
        let best = run.job(py, |control| self.0.maximise(&options, control))?;
        let [values, trace, starts, counts] = [best.values, best.trace, best.starts, best.counts]
            .map(|own| PyArray1::from_vec(py, own));
        let status = PyArray1::from_iter(py, best.status.into_iter().map(|status| status as u8));
        let (log_likelihood, converged, agreed) =
            (best.log_likelihood, best.converged, best.agreed);
        Ok(Found { values, log_likelihood, converged, trace, starts, agreed, counts, status })
    }

    fn predictive<'py>(
        &self,
        py: Python<'py>,
        values: Vec<f64>,
        _counts: Vec<f64>,
        run: Run,
    ) -> PyResult<Array<'py, f64>> {
        Ok(PyArray1::from_vec(py, run.job(py, |control| self.0.predictive(&values, control))?))
    }

    fn standard_errors(
        &self,
        py: Python<'_>,
        values: Vec<f64>,
        information: &str,
        run: Run,
    ) -> PyResult<(Vec<String>, Vec<Option<f64>>)> {
        let information = parse(information)?;
        let found = run.job(py, |control| self.0.standard_errors(&values, information, control))?;
        Ok(found.into_iter().map(|(status, se)| (status.name(), se)).unzip())
    }

    fn bootstrap<'py>(
        &self,
        py: Python<'py>,
        values: Vec<f64>,
        options: &str,
        n: usize,
        run: Run,
    ) -> PyResult<Bound<'py, PyArray2<f64>>> {
        let options = parse(options)?;
        let draws = run.job(py, |control| self.0.bootstrap(&values, &options, n, control))?;
        Ok(PyArray2::from_vec2(py, &draws)?)
    }
}
