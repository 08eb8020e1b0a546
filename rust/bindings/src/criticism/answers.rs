//! Checks of a model against answers. Results for patterns cross as an array for each group.

use std::sync::Arc;

use learnspace::assess::Assessment;
use learnspace::criticism::instances::{self, Shown};
use learnspace::criticism::{self as core, Part, discrepancy, predict, residuals};
use learnspace::responses::Log;
use learnspace::runtime::Control;
use numpy::{PyArray1, PyReadonlyArray1, PyReadonlyArray2, PyUntypedArrayMethods};
use pyo3::prelude::*;

use crate::model::{Array, Model};
use crate::responses::Responses;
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
pub struct Case {
    model: Arc<learnspace::model::Model>,
    parts: Vec<Part>,
}

impl Case {
    fn by_part<'py>(
        &self,
        py: Python<'py>,
        run: Run,
        work: impl Fn(&Part, &Control) -> learnspace::Result<Vec<f64>> + Sync,
    ) -> PyResult<Vec<Floats<'py>>> {
        let found: Vec<_> =
            run.job(py, |control| self.parts.iter().map(|part| work(part, control)).collect())?;
        Ok(found.into_iter().map(|values| PyArray1::from_vec(py, values)).collect())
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
        let (model, given) = (model.0.clone(), parts.iter().map(|part| (part.0, part.1.0.clone())));
        let given: Vec<_> = given.collect();
        let align = |(group, data): &Part| Ok((*group, model.design().align(data)?));
        let parts = run.job(py, |_| given.iter().map(align).collect())?;
        Ok(Self { model, parts })
    }

    /// Each group's responses on the model's items.
    fn parts(&self) -> Vec<Responses> {
        self.parts.iter().map(|part| Responses(part.1.clone())).collect()
    }

    fn irregularity(&self, py: Python<'_>) -> PyResult<Option<&'static str>> {
        job(py, |_| Ok(self.parts.iter().find_map(|part| part.1.irregularity())))
    }

    #[staticmethod]
    fn sums() -> Vec<&'static str> {
        predict::SUMS.to_vec()
    }

    fn sums_by_item<'py>(&self, py: Python<'py>, run: Run) -> PyResult<Floats<'py>> {
        let sums = |control: &_| predict::by_item(&self.model, &self.parts, predict::BINS, control);
        Ok(PyArray1::from_vec(py, run.job(py, sums)?))
    }

    fn sums_by_pattern<'py>(&self, py: Python<'py>, run: Run) -> PyResult<Vec<Floats<'py>>> {
        self.by_part(py, run, |part, control| predict::by_pattern(&self.model, part, control))
    }

    fn expected_scores<'py>(&self, py: Python<'py>, run: Run) -> PyResult<Vec<Floats<'py>>> {
        self.by_part(py, run, |part, control| predict::expected_scores(&self.model, part, control))
    }

    fn mean_scores<'py>(&self, py: Python<'py>, run: Run) -> PyResult<Vec<Floats<'py>>> {
        self.by_part(py, run, |part, control| {
            core::mean_scores(self.model.design(), &part.1, control)
        })
    }

    fn log_likelihoods<'py>(&self, py: Python<'py>, run: Run) -> PyResult<Vec<Floats<'py>>> {
        self.by_part(py, run, |part, control| core::log_likelihoods(&self.model, part, control))
    }

    fn person_fit<'py>(
        &self,
        py: Python<'py>,
        selection: &Selection,
        n: usize,
        seed: u64,
        run: Run,
    ) -> PyResult<Vec<Floats<'py>>> {
        self.by_part(py, run, |part, control| {
            core::person_fit(&self.model, part, &selection.0, (n, seed), control)
        })
    }

    fn item_tests<'py>(&self, py: Python<'py>, run: Run) -> PyResult<Floats<'py>> {
        let tests = run.job(py, |control| residuals::items(&self.model, &self.parts, control))?;
        Ok(associations(py, tests))
    }

    fn pair_tests<'py>(&self, py: Python<'py>, run: Run) -> PyResult<Floats<'py>> {
        let tests = run.job(py, |control| residuals::pairs(&self.model, &self.parts, control))?;
        Ok(associations(py, tests))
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
        let found = run.job(py, |control| {
            instances::check(&self.model, &self.parts, &shown, n_instances, control)
        })?;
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
        let parts = run.job(py, |control| {
            let again = |part| selection.0.replicate(&self.model, part, seed, control);
            self.parts.iter().map(again).collect()
        })?;
        Ok(Self { model: self.model.clone(), parts })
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
            let case = (&*self.model, &self.parts[..]);
            discrepancy::check(case, &draws, (&statistics, &selection.0), seed, control)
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

/// The number of answers, by weight.
#[pyfunction]
pub fn n_answers(py: Python<'_>, data: &Responses) -> PyResult<f64> {
    job(py, |_| Ok(core::n_answers(&data.0).iter().zip(data.0.weights()).map(|(n, w)| n * w).sum()))
}
