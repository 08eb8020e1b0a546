//! Checks of a model against answers.

use std::sync::Arc;

use learnspace::answers::Log;
use learnspace::assess::Assessment;
use learnspace::diagnose::instances::{self, Shown};
use learnspace::diagnose::{self as core, Snapshot, discrepancy, predict, residuals};
use learnspace::runtime::{Control, random};
use numpy::{PyArray1, PyReadonlyArray1, PyReadonlyArray2, PyUntypedArrayMethods};
use pyo3::prelude::*;

use crate::answers::Responses;
use crate::model::{Array, Model};
use crate::runtime::{DataError, Raise, Run, job, parse};

type Floats<'py> = Array<'py, f64>;
/// A log's person, item, category and instance in each row, and each person's weight.
type Columns<'py> = (
    PyReadonlyArray1<'py, u32>,
    PyReadonlyArray1<'py, u32>,
    PyReadonlyArray1<'py, i8>,
    PyReadonlyArray1<'py, u32>,
    PyReadonlyArray1<'py, f64>,
);

/// How questions were chosen.
#[pyclass(frozen, module = "learnspace._core")]
pub struct Selection(core::Selection);

#[pymethods]
impl Selection {
    #[staticmethod]
    fn fixed() -> Self {
        Self(core::Selection::Fixed)
    }

    /// From an assessment of `model`, saved with its instances.
    #[staticmethod]
    fn replay(model: &Model, text: &str) -> PyResult<Self> {
        let test = Assessment::from_json(model.0.clone(), text, None).raise()?;
        Ok(Self(core::Selection::Replay(test.plan().clone())))
    }
}

/// A model and the answers that it is checked against.
#[pyclass(frozen, module = "learnspace._core")]
pub struct Case(pub Box<dyn core::Case>);

impl Case {
    fn floats<'py>(
        &self,
        py: Python<'py>,
        run: Run,
        work: impl Fn(&dyn core::Case, &Control) -> learnspace::Result<Vec<f64>> + Sync,
    ) -> PyResult<Floats<'py>> {
        Ok(PyArray1::from_vec(py, run.job(py, |control| work(&*self.0, control))?))
    }
}

/// Rows of the people, the covariance, z and its p-value, which are NaN if there is no test.
fn associations(py: Python<'_>, tests: Vec<residuals::Association>) -> Floats<'_> {
    let row = |one: &residuals::Association| {
        let (z, p_value) = one.test.unwrap_or((f64::NAN, f64::NAN));
        [one.n, one.covariance, z, p_value]
    };
    PyArray1::from_iter(py, tests.iter().flat_map(row))
}

#[pymethods]
impl Case {
    #[new]
    fn new(
        py: Python<'_>,
        model: &Model,
        parts: Vec<(usize, PyRef<Responses>)>,
        run: Run,
    ) -> PyResult<Self> {
        let parts: Vec<_> = parts.iter().map(|part| (part.0, part.1.0.clone())).collect();
        Ok(Self(Box::new(run.job(py, |_| Snapshot::new(model.0.clone(), &parts))?)))
    }

    /// Each person's pattern, group by group.
    fn people<'py>(&self, py: Python<'py>) -> Array<'py, u32> {
        PyArray1::from_vec(py, self.0.people())
    }

    fn irregularity(&self, py: Python<'_>) -> PyResult<Option<&'static str>> {
        job(py, |_| Ok(self.0.irregularity()))
    }

    #[staticmethod]
    fn sums() -> Vec<&'static str> {
        predict::SUMS.to_vec()
    }

    fn sums_by_item<'py>(&self, py: Python<'py>, run: Run) -> PyResult<Floats<'py>> {
        self.floats(py, run, |case, control| case.by_item(predict::BINS, control))
    }

    fn sums_by_pattern<'py>(&self, py: Python<'py>, run: Run) -> PyResult<Floats<'py>> {
        self.floats(py, run, |case, control| case.by_pattern(control))
    }

    fn expected_scores<'py>(&self, py: Python<'py>, run: Run) -> PyResult<Floats<'py>> {
        self.floats(py, run, |case, control| case.expected_scores(control))
    }

    fn mean_scores<'py>(&self, py: Python<'py>, run: Run) -> PyResult<Floats<'py>> {
        self.floats(py, run, |case, _| Ok(case.mean_scores()))
    }

    fn log_likelihoods<'py>(&self, py: Python<'py>, run: Run) -> PyResult<Floats<'py>> {
        self.floats(py, run, |case, control| case.log_likelihoods(control))
    }

    fn person_fit<'py>(
        &self,
        py: Python<'py>,
        selection: Option<&Selection>,
        n: usize,
        seed: u64,
        run: Run,
    ) -> PyResult<Floats<'py>> {
        let selection = selection.map(|selection| &selection.0);
        self.floats(py, run, |case, control| case.person_fit(selection, (n, seed), control))
    }

    fn item_tests<'py>(&self, py: Python<'py>, run: Run) -> PyResult<Floats<'py>> {
        Ok(associations(py, run.job(py, |control| self.0.item_tests(control))?))
    }

    fn pair_tests<'py>(&self, py: Python<'py>, run: Run) -> PyResult<Floats<'py>> {
        Ok(associations(py, run.job(py, |control| self.0.pair_tests(control))?))
    }

    /// Rows of the answers, their observed and expected total, the statistic and its p-value.
    fn instance_tests<'py>(
        &self,
        py: Python<'py>,
        logs: Vec<Columns<'py>>,
        n_instances: usize,
        run: Run,
    ) -> PyResult<Floats<'py>> {
        let mut shown = Vec::new();
        for (person, item, category, instance, weights) in &logs {
            let (person, item, category) =
                (person.as_slice()?, item.as_slice()?, category.as_slice()?);
            let log = Log { n_people: weights.len(), person, item, category };
            shown.push(Shown { log, instance: instance.as_slice()?, weights: weights.as_slice()? });
        }
        let found = run.job(py, |control| self.0.instance_tests(&shown, n_instances, control))?;
        let row = |one: &instances::Instance| {
            let (statistic, p_value) = one.test.unwrap_or((f64::NAN, f64::NAN));
            [one.n, one.observed, one.expected, statistic, p_value]
        };
        Ok(PyArray1::from_iter(py, found.iter().flat_map(row)))
    }

    /// The same model with simulated answers.
    fn replicate(
        &self,
        py: Python<'_>,
        selection: &Selection,
        seed: u64,
        run: Run,
    ) -> PyResult<Self> {
        run.job(py, |control| self.0.replicate(&selection.0, seed, control)).map(Self)
    }

    /// The same answers under other values of the parameters.
    fn with_values(&self, py: Python<'_>, values: Vec<f64>, run: Run) -> PyResult<Self> {
        run.job(py, |control| self.0.with_values(values, control)).map(Self)
    }

    /// For each draw, the statistics of the answers and then those of a replicate.
    fn discrepancies<'py>(
        &self,
        py: Python<'py>,
        draws: PyReadonlyArray2<f64>,
        statistics: &str,
        selection: &Selection,
        seed: u64,
        run: Run,
    ) -> PyResult<Floats<'py>> {
        let draws: Vec<_> = draws.as_slice()?.chunks(draws.shape()[1].max(1)).collect();
        let statistics: Vec<_> = parse(statistics)?;
        let found = run.job(py, |control| {
            discrepancy::check(&*self.0, &draws, (&statistics, &selection.0), seed, control)
        })?;
        Ok(PyArray1::from_iter(py, found.into_iter().flatten().flatten()))
    }
}

/// The same patterns, for people with other `weights`.
#[pyfunction]
pub fn reweighted(data: &Responses, weights: PyReadonlyArray1<f64>) -> PyResult<Responses> {
    if weights.len() != data.0.people().len() {
        return Err(DataError::new_err("expected a weight for each person"));
    }
    let mut sums = vec![0.0; data.0.n_patterns()];
    data.0.people().iter().zip(weights.as_slice()?).for_each(|(&at, w)| sums[at as usize] += w);
    Ok(Responses(Arc::new(data.0.reweighted(sums))))
}

/// Each person's weight in each of `n` folds.
#[pyfunction]
pub fn deal<'py>(py: Python<'py>, weights: Vec<f64>, n: usize, seed: u64) -> PyResult<Floats<'py>> {
    let dealt = job(py, |_| learnspace::estimate::deal(&weights, n, &mut random(seed, 0)))?;
    Ok(PyArray1::from_vec(py, dealt))
}

/// The number of answers, by weight.
#[pyfunction]
pub fn n_answers(py: Python<'_>, data: &Responses) -> PyResult<f64> {
    job(py, |_| Ok(core::n_answers(&data.0).iter().zip(data.0.weights()).map(|(n, w)| n * w).sum()))
}
