//! Fitting a course to shares of a log, here or on other machines.

use std::path::PathBuf;

use learnspace::model::course::{self as core, Local, Source, Totals};
use learnspace::{Error, Result};
use numpy::{PyArray1, PyReadonlyArray1};
use pyo3::prelude::*;
use pyo3::types::PyDict;

use super::{Columns, Course};
use crate::model::Array;
use crate::runtime::{Run, job};

#[pyclass(frozen, module = "learnspace._core")]
pub struct CourseShare(core::Share);

#[pymethods]
impl CourseShare {
    #[new]
    fn new(
        py: Python<'_>,
        course: &Course,
        log: Columns,
        tallies: PyReadonlyArray1<u64>,
        spill: Option<PathBuf>,
        run: Run,
    ) -> PyResult<Self> {
        let (log, tallies) = (log.log()?, tallies.as_slice()?);
        run.job(py, |_| {
            let mut share =
                core::Share::new(&course.0, &core::Sequences::new(&course.0, &log)?, tallies);
            if let Some(path) = spill {
                share.spill(&path)?;
            }
            Ok(Self(share))
        })
    }

    /// The counts of steps, as `Course.with_steps` takes them.
    fn count_steps(&self, py: Python<'_>, n_answers: f64) -> PyResult<Vec<u8>> {
        job(py, |_| Ok(postcard::to_stdvec(&self.0.count_steps(n_answers)?).expect("numbers fit")))
    }
}

/// A batch's gradient in the cells, and its totals.
#[pyfunction]
pub fn course_gradient<'py>(
    py: Python<'py>,
    course: &Course,
    share: &CourseShare,
    step: ((usize, usize), PyReadonlyArray1<f32>, f32),
    run: Run,
) -> PyResult<(Array<'py, f32>, [f64; 3])> {
    let (batch, cells, pressure) = step;
    let (cells, shares) = (cells.as_array().to_vec(), [&share.0]);
    let (by_cells, Totals { log_likelihood, masters, margin }) = run.job(py, |_| {
        let mut local = Local::new(&course.0, &shares);
        local.gradient(batch, cells, pressure).map(|(by_cells, totals)| (by_cells.to_vec(), totals))
    })?;
    Ok((PyArray1::from_vec(py, by_cells), [log_likelihood, masters, margin]))
}

/// Shares that only a Python function can reach, which sums their [`course_gradient`].
struct Remote {
    step: Py<PyAny>,
    by_cells: Vec<f32>,
}

impl Source for Remote {
    fn gradient(
        &mut self,
        batch: (usize, usize),
        cells: Vec<f32>,
        pressure: f32,
    ) -> Result<(&[f32], Totals)> {
        let step = |py: Python<'_>| -> PyResult<_> {
            let found =
                self.step.bind(py).call1(((batch, PyArray1::from_vec(py, cells), pressure),))?;
            let (by_cells, totals): (PyReadonlyArray1<f32>, [f64; 3]) = found.extract()?;
            Ok((by_cells.as_array().to_vec(), totals))
        };
        let failed = |error: PyErr| Error::Model(format!("a step on the cluster failed: {error}"));
        let (by_cells, [log_likelihood, masters, margin]) =
            Python::attach(|py| step(py).map_err(failed))?;
        self.by_cells = by_cells;
        Ok((&self.by_cells, Totals { log_likelihood, masters, margin }))
    }
}

#[derive(FromPyObject)]
pub enum Shares {
    Local(Vec<Py<CourseShare>>),
    Remote(Py<PyAny>),
}

#[pyfunction]
pub fn fit_course<'py>(
    py: Python<'py>,
    course: &Course,
    shares: Shares,
    extent: (f64, Vec<u64>),
    options: (Option<usize>, u64),
    run: Run,
) -> PyResult<Bound<'py, PyDict>> {
    let fitted = run.job(py, |control| {
        let fit =
            |source: &mut dyn Source| course.0.fit(source, (extent.0, &extent.1), options, control);
        match shares {
            Shares::Local(shares) => {
                let shares: Vec<_> = shares.iter().map(|share| &share.get().0).collect();
                fit(&mut Local::new(&course.0, &shares))
            }
            Shares::Remote(step) => fit(&mut Remote { step, by_cells: Vec::new() }),
        }
    })?;
    let found = PyDict::new(py);
    found.set_item("course", Course::from(fitted.course))?;
    found.set_item("errors", PyArray1::from_vec(py, fitted.errors))?;
    found.set_item("n_effective", fitted.n_effective)?;
    found.set_item("spreads", fitted.spreads)?;
    found.set_item("trace", PyArray1::from_vec(py, fitted.trace))?;
    Ok(found)
}
