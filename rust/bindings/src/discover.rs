//! Finding and repairing structures.

use std::sync::Arc;

use learnspace::{Names, discover as core};
use numpy::{PyArray1, PyReadonlyArray1};
use pyo3::prelude::*;

use crate::answers::Responses;
use crate::model::{Array, Model};
use crate::runtime::{Raise, Run, parse, serial_job};
use crate::structure::Structure;

type Parts<'py> = Vec<(usize, PyRef<'py, Responses>)>;

fn shared(parts: Parts) -> Vec<core::Part> {
    parts.iter().map(|(group, data)| (*group, data.0.clone())).collect()
}

#[pyfunction]
fn score_tests(
    py: Python<'_>,
    model: &Model,
    parts: Parts,
    changes: &str,
    run: Run,
) -> PyResult<Vec<Option<(f64, f64)>>> {
    let (parts, changes): (_, Vec<_>) = (shared(parts), parse(changes)?);
    run.job(py, |control| core::score_tests(&model.0, &parts, &changes, control))
}

#[pyfunction]
fn score_screen<'py>(
    py: Python<'py>,
    model: &Model,
    parts: Parts,
    scores: &str,
    pairs: (PyReadonlyArray1<usize>, PyReadonlyArray1<usize>),
    unseen: f64,
    run: Run,
) -> PyResult<Array<'py, f64>> {
    let (parts, scores): (_, Vec<_>) = (shared(parts), parse(scores)?);
    let (ones, others) = (pairs.0.as_array(), pairs.1.as_array());
    let pairs: Vec<_> = ones.iter().copied().zip(others.iter().copied()).collect();
    let found =
        run.job(py, |control| core::screen(&model.0, &parts, &scores, &pairs, unseen, control))?;
    Ok(PyArray1::from_vec(py, found))
}

/// The counterexamples, each pair's first candidate, and each candidate's error and error rate.
#[pyfunction]
#[allow(clippy::type_complexity)]
fn item_tree<'py>(
    py: Python<'py>,
    parts: Vec<PyRef<Responses>>,
    variant: &str,
    run: Run,
) -> PyResult<(Array<'py, f64>, Array<'py, usize>, Vec<(f64, f64)>)> {
    let (parts, variant): (Vec<_>, _) =
        (parts.iter().map(|data| data.0.clone()).collect(), parse(variant)?);
    let found = run.job(py, |control| core::item_tree(&parts, variant, control))?;
    let counterexamples = PyArray1::from_vec(py, found.counterexamples);
    Ok((counterexamples, PyArray1::from_vec(py, found.entries), found.fits))
}

#[pyclass(module = "learnspace._core")]
struct Query(core::Query);

#[pymethods]
impl Query {
    #[new]
    fn new(items: Vec<String>, max_failed: usize) -> PyResult<Self> {
        Names::new(items).and_then(|items| core::Query::new(items, max_failed)).map(Self).raise()
    }

    fn pending(&mut self, py: Python<'_>) -> PyResult<Option<(Vec<usize>, usize)>> {
        serial_job(py, self.0.n_items(), |control| self.0.pending(control))
    }

    fn record(&mut self, failed: Vec<usize>, item: usize, fails: bool) -> PyResult<()> {
        self.0.record(&failed, item, fails).raise()
    }

    fn structure(&self, py: Python<'_>) -> PyResult<Structure> {
        Ok(Structure(Arc::new(py.detach(|| self.0.structure()).raise()?)))
    }
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_class::<Query>()?;
    module.add_function(wrap_pyfunction!(score_tests, module)?)?;
    module.add_function(wrap_pyfunction!(score_screen, module)?)?;
    module.add_function(wrap_pyfunction!(item_tree, module)?)
}
