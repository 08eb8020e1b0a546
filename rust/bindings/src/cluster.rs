//! Data on other machines: what a worker does with its share, and the optimiser's view of them all.

use std::sync::Arc;

use learnspace::estimate::EStep;
use learnspace::runtime::{Control, Random};
use learnspace::{Error, Result};
use numpy::{PyArray1, PyReadonlyArray1};
use pyo3::prelude::*;

use crate::answers::Responses;
use crate::estimate::{Aim, Data, Problem};
use crate::model::{Array, Model};
use crate::runtime::{DataError, ModelError, Run, job};

/// The cycles of a pass, the people by weight, and whether anyone answered each item.
type Extent = (f64, f64, Vec<bool>);

/// An E-step that a Python function makes, from the cells to the log-likelihood and the counts.
pub struct Remote {
    pub pass: Py<PyAny>,
    pub cost: f64,
    pub n_people: f64,
}

impl EStep for Remote {
    fn expect(&self, cells: &[f64], _: &Control) -> Result<(f64, Vec<f64>)> {
        Python::attach(|py| {
            let call = || -> PyResult<_> {
                let found = self.pass.bind(py).call1((PyArray1::from_slice(py, cells),))?;
                let (log_likelihood, counts): (f64, PyReadonlyArray1<f64>) = found.extract()?;
                check_cells(counts.as_slice()?, cells)?;
                Ok((log_likelihood, counts.as_array().to_vec()))
            };
            call().map_err(|error| match error.is_instance_of::<DataError>(py) {
                true => Error::Data(error.value(py).to_string()),
                false => Error::Model(format!("a pass on the cluster failed: {error}")),
            })
        })
    }

    fn cost(&self) -> f64 {
        self.cost
    }

    fn n_people(&self) -> f64 {
        self.n_people
    }

    fn resample(&self, _: &mut Random) -> Result<Box<dyn EStep>> {
        Err(Error::Model("data on a cluster cannot be resampled; use standard_errors()".into()))
    }
}

fn check_cells(given: &[f64], expected: &[f64]) -> PyResult<()> {
    if given.len() == expected.len() {
        return Ok(());
    }
    Err(ModelError::new_err(format!(
        "expected {} cells, got {}; every machine needs the same release of learnspace",
        expected.len(),
        given.len()
    )))
}

#[pyfunction]
fn cells_of<'py>(py: Python<'py>, model: &Model) -> Array<'py, f64> {
    PyArray1::from_slice(py, model.0.cells())
}

/// One pass at `cells`, over `data` that were bound to `model`.
#[pyfunction]
fn expect_at<'py>(
    py: Python<'py>,
    model: &Model,
    data: &Data,
    cells: PyReadonlyArray1<f64>,
    run: Run,
) -> PyResult<(f64, Array<'py, f64>)> {
    let cells = cells.as_slice()?;
    check_cells(cells, model.0.cells())?;
    let (log_likelihood, counts) = run.job(py, |control| data.0.expect(cells, control))?;
    Ok((log_likelihood, PyArray1::from_vec(py, counts)))
}

#[pyfunction]
fn extent_of(py: Python<'_>, data: &Data) -> PyResult<Extent> {
    job(py, |_| Ok((data.0.size(), data.0.n_people(), data.0.answered())))
}

/// Each group's position and its patterns, on the model's items.
#[pyfunction]
fn patterns_of(data: &Data) -> Vec<(usize, Responses)> {
    data.0.parts().map(|(group, patterns)| (group, Responses(patterns.clone()))).collect()
}

/// As `Data.problem`, for data that only `one_pass` can reach.
#[pyfunction]
fn remote_problem(
    py: Python<'_>,
    model: &Model,
    one_pass: Py<PyAny>,
    extent: Extent,
    method: &str,
    constraints: &str,
    smoothing: f64,
) -> PyResult<Problem> {
    let (cost, n_people, answered) = extent;
    let data = Arc::new(Remote { pass: one_pass, cost, n_people });
    let aim = Aim { method, constraints, smoothing, pseudo_counts: None };
    Problem::new(py, model, data, || (answered, Vec::new()), aim)
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(cells_of, module)?)?;
    module.add_function(wrap_pyfunction!(expect_at, module)?)?;
    module.add_function(wrap_pyfunction!(extent_of, module)?)?;
    module.add_function(wrap_pyfunction!(patterns_of, module)?)?;
    module.add_function(wrap_pyfunction!(remote_problem, module)?)
}
