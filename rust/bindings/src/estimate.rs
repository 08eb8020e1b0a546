//! Fitting.

use std::sync::Arc;

use learnspace::estimate::{self as core, Discrepancy, EStep, Options};
use learnspace::parameters::Constraints;
use learnspace::parameters::pooling::Pooling;
use numpy::{PyArray1, PyArray2, PyReadonlyArray1};
use pyo3::prelude::*;
use pyo3::types::PyDict;

use crate::answers::Responses;
use crate::model::{Array, Model};
use crate::runtime::{Run, job, parse};

/// Responses bound to a model's engine.
#[pyclass(frozen, module = "learnspace._core")]
pub struct Data(pub Arc<core::Data>);

#[pymethods]
impl Data {
    #[new]
    fn new(
        py: Python<'_>,
        model: &Model,
        parts: Vec<(usize, PyRef<Responses>)>,
        run: Run,
    ) -> PyResult<Self> {
        let parts: Vec<_> = parts.iter().map(|(group, data)| (*group, data.0.clone())).collect();
        run.job(py, |_| Ok(Self(Arc::new(core::Data::new(model.0.design(), parts)?))))
    }

    /// Those who answered any of the `items`, under a model with the same groups.
    fn rebound(
        &self,
        py: Python<'_>,
        model: &Model,
        items: Vec<String>,
        run: Run,
    ) -> PyResult<Self> {
        run.job(py, |_| Ok(Self(Arc::new(self.0.rebound(model.0.design(), &items)?))))
    }

    /// A problem with further counts: those that the `usual` model expects of so many `answers` and
    /// `learners`.
    fn anchored(
        &self,
        py: Python<'_>,
        model: &Model,
        constraints: &str,
        usual: &Model,
        answers: f64,
        learners: f64,
    ) -> PyResult<Problem> {
        let mut pseudo_counts = usual.0.expected_counts(answers, learners);
        pseudo_counts.resize(model.0.cells().len(), 0.0);
        let aim =
            Aim { method: "ml", constraints, smoothing: 0.0, pseudo_counts: Some(pseudo_counts) };
        self.aiming(py, model, aim)
    }

    /// One pass under `model`, which must have the design that the data were bound to.
    fn expect<'py>(
        &self,
        py: Python<'py>,
        model: &Model,
        run: Run,
    ) -> PyResult<(f64, Array<'py, f64>)> {
        let (log_likelihood, counts) =
            run.job(py, |control| self.0.expect(model.0.cells(), control))?;
        Ok((log_likelihood, PyArray1::from_vec(py, counts)))
    }

    /// The saturated log-likelihood, or why there is none.
    fn saturated(&self, py: Python<'_>) -> PyResult<(Option<f64>, Option<&'static str>)> {
        job(py, |_| Ok(self.0.saturated())).map(|found| (found.ok(), found.err()))
    }

    fn has_repeats(&self) -> bool {
        self.0.parts().any(|(_, data)| data.has_repeats())
    }

    fn problem(
        &self,
        py: Python<'_>,
        model: &Model,
        method: &str,
        constraints: &str,
        smoothing: f64,
    ) -> PyResult<Problem> {
        self.aiming(py, model, Aim { method, constraints, smoothing, pseudo_counts: None })
    }
}

impl Data {
    fn aiming(&self, py: Python<'_>, model: &Model, aim: Aim) -> PyResult<Problem> {
        Problem::new(py, model, self.0.clone(), || (self.0.answered(), self.0.absent()), aim)
    }
}

/// What a fit maximises.
pub struct Aim<'a> {
    pub method: &'a str,
    pub constraints: &'a str,
    pub smoothing: f64,
    /// Counts in the place of the model's own.
    pub pseudo_counts: Option<Vec<f64>>,
}

/// What to fit and to what, with the effects of the predictive model, which are made on request.
#[pyclass(frozen, module = "learnspace._core")]
pub struct Problem(pub core::Problem, pub Box<dyn Fn() -> Pooling + Send + Sync>);

impl Problem {
    /// `seen` tells whether anyone answered each item and which groups are absent. It is called
    /// without the GIL.
    pub fn new(
        py: Python<'_>,
        model: &Model,
        mut data: Arc<dyn EStep>,
        seen: impl FnOnce() -> (Vec<bool>, Vec<usize>) + Send,
        Aim { method, constraints, smoothing, pseudo_counts }: Aim,
    ) -> PyResult<Self> {
        let (model, constraints): (_, Constraints) = (&model.0, parse(constraints)?);
        job(py, move |_| {
            if method != "ml" {
                data = Arc::new(Discrepancy::new(model.design(), data, method == "mdml")?);
            }
            let ((answered, absent), start) = (seen(), model.clone());
            let idle = model.idle(&answered, &absent)?;
            let mut setup = model.setup(&idle);
            setup.pseudo_counts = pseudo_counts.as_deref().unwrap_or(setup.pseudo_counts);
            let problem = core::Problem::new(setup, data, &constraints, smoothing)?;
            Ok(Self(problem, Box::new(move || start.pooling())))
        })
    }
}

#[pymethods]
impl Problem {
    fn dimension(&self) -> usize {
        self.0.reduced().space.dimension()
    }

    fn n_people(&self) -> f64 {
        self.0.n_people()
    }

    fn maximise<'py>(
        &self,
        py: Python<'py>,
        options: &str,
        run: Run,
    ) -> PyResult<Bound<'py, PyDict>> {
        let options: Options = parse(options)?;
        let (optimum, found) =
            (run.job(py, |control| self.0.maximise(&options, control))?, PyDict::new(py));
        found.set_item("values", PyArray1::from_vec(py, optimum.values))?;
        found.set_item("log_likelihood", optimum.log_likelihood)?;
        found.set_item("converged", optimum.converged)?;
        found.set_item("trace", PyArray1::from_vec(py, optimum.trace))?;
        found.set_item("starts", PyArray1::from_vec(py, optimum.starts))?;
        found.set_item("agreed", optimum.agreed)?;
        found.set_item("counts", PyArray1::from_vec(py, optimum.counts))?;
        found.set_item(
            "status",
            PyArray1::from_iter(py, optimum.status.into_iter().map(|status| status as u8)),
        )?;
        Ok(found)
    }

    /// The names of the codes in `status`.
    #[staticmethod]
    fn statuses() -> Vec<String> {
        core::Status::ALL.iter().map(|status| status.name()).collect()
    }

    fn predictive<'py>(
        &self,
        py: Python<'py>,
        values: PyReadonlyArray1<f64>,
        counts: PyReadonlyArray1<f64>,
        run: Run,
    ) -> PyResult<Array<'py, f64>> {
        let (values, counts) = (values.as_slice()?, counts.as_slice()?);
        let found = run.job(py, |control| self.0.pooled(&self.1(), values, counts, control))?;
        Ok(PyArray1::from_vec(py, found))
    }

    /// Each parameter's status, and a row for each independent error of all the estimates.
    fn covariance<'py>(
        &self,
        py: Python<'py>,
        values: PyReadonlyArray1<f64>,
        information: &str,
        squared: Option<&Data>,
        run: Run,
    ) -> PyResult<(Vec<String>, Bound<'py, PyArray2<f64>>)> {
        let (values, information) = (values.as_slice()?, parse(information)?);
        let squared = squared.map(|data| &*data.0 as &dyn EStep);
        let found =
            run.job(py, |control| self.0.covariance(values, information, squared, control))?;
        let status = found.status.iter().map(|status| status.name()).collect();
        Ok((status, PyArray2::from_vec2(py, &found.errors)?))
    }

    fn standard_errors(
        &self,
        py: Python<'_>,
        values: PyReadonlyArray1<f64>,
        information: &str,
        run: Run,
    ) -> PyResult<(Vec<String>, Vec<Option<f64>>)> {
        let (values, information) = (values.as_slice()?, parse(information)?);
        Ok(run
            .job(py, |control| self.0.standard_errors(values, information, control))?
            .into_iter()
            .map(|(status, se)| (status.name(), se))
            .unzip())
    }

    fn bootstrap<'py>(
        &self,
        py: Python<'py>,
        values: PyReadonlyArray1<f64>,
        options: &str,
        n: usize,
        run: Run,
    ) -> PyResult<Bound<'py, PyArray2<f64>>> {
        let (values, options) = (values.as_slice()?, parse(options)?);
        Ok(PyArray2::from_vec2(
            py,
            &run.job(py, |control| self.0.bootstrap(values, &options, n, control))?,
        )?)
    }
}
