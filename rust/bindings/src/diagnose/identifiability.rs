//! Checks on models.

use learnspace::diagnose as core;
use pyo3::prelude::*;

use crate::estimate::{Data, Problem};
use crate::model::Model;
use crate::runtime::{Run, parse};

/// The number of parameters, the rank, and the parameters of each trade-off.
#[pyfunction]
fn identifiability(
    py: Python<'_>,
    model: &Model,
    constraints: &str,
    run: Run,
) -> PyResult<(usize, usize, Vec<Vec<usize>>)> {
    let constraints = parse(constraints)?;
    let found = run.job(py, |control| core::identifiability(&model.0, &constraints, control))?;
    Ok((found.n_parameters, found.rank, found.trade_offs))
}

#[pyfunction]
fn simulated_deviances(
    py: Python<'_>,
    model: &Model,
    problem: &Problem,
    data: &Data,
    options: &str,
    n: usize,
    run: Run,
) -> PyResult<Vec<f64>> {
    let options = parse(options)?;
    run.job(py, |control| {
        core::simulated_deviances(&model.0, &problem.0, &data.0, &options, n, control)
    })
}

#[pyfunction]
fn chi_squared_tail(statistic: f64, df: f64) -> Option<f64> {
    core::chi_squared_tail(statistic, df)
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(identifiability, module)?)?;
    module.add_function(wrap_pyfunction!(simulated_deviances, module)?)?;
    module.add_function(wrap_pyfunction!(chi_squared_tail, module)?)
}
