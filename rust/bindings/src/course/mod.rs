//! Courses.

mod fit;
mod learner;

use std::sync::Arc;

use learnspace::model::course as core;
use numpy::{PyArray1, PyReadonlyArray1, PyReadwriteArray2};
use pyo3::prelude::*;
use pyo3::pybacked::PyBackedBytes;

use crate::model::Array;
use crate::runtime::{Raise, Run, job, parse, print};

/// A log's columns, read from the attributes of the same names.
#[derive(FromPyObject)]
struct Columns<'py> {
    common: crate::tracing::Columns<'py>,
    skill_sets: Vec<Vec<u32>>,
    time: PyReadonlyArray1<'py, f64>,
    practice: PyReadonlyArray1<'py, bool>,
    grade: PyReadonlyArray1<'py, f64>,
    covariates: Vec<(PyReadonlyArray1<'py, u32>, PyReadonlyArray1<'py, f64>)>,
}

impl Columns<'_> {
    fn log(&self) -> PyResult<core::Log<'_>> {
        let covariates = self
            .covariates
            .iter()
            .map(|(places, values)| Ok((places.as_slice()?, values.as_slice()?)));
        Ok(core::Log {
            common: self.common.log()?,
            skill_sets: &self.skill_sets,
            time: self.time.as_slice()?,
            practice: self.practice.as_slice()?,
            grade: self.grade.as_slice()?,
            covariates: covariates.collect::<PyResult<_>>()?,
        })
    }
}

#[pyclass(frozen, module = "learnspace._core")]
pub struct Course(Arc<core::Course>);

impl From<core::Course> for Course {
    fn from(course: core::Course) -> Self {
        Self(Arc::new(course))
    }
}

#[pymethods]
impl Course {
    #[new]
    fn new(py: Python<'_>, spec: &str) -> PyResult<Self> {
        let spec = parse(spec)?;
        job(py, |_| core::Course::new(spec).map(Self::from))
    }

    #[staticmethod]
    fn open(py: Python<'_>, saved: &crate::model::Saved) -> PyResult<Self> {
        job(py, |_| core::Course::open(&saved.0).map(Self::from))
    }

    fn to_json(&self, py: Python<'_>) -> String {
        py.detach(|| self.0.to_json())
    }

    fn revised(&self, py: Python<'_>, spec: &str) -> PyResult<Self> {
        let spec = parse(spec)?;
        job(py, |_| self.0.revised(spec).map(Self::from))
    }

    fn with_steps(
        &self,
        py: Python<'_>,
        counted: Vec<PyBackedBytes>,
        n_answers: f64,
    ) -> PyResult<Self> {
        job(py, |_| {
            let shares =
                counted.iter().map(|bytes| postcard::from_bytes::<Vec<(core::Step, f64)>>(bytes));
            let unreadable =
                |_| learnspace::Error::Model("every machine needs the same release".into());
            let counted = shares.collect::<Result<Vec<_>, _>>().map_err(unreadable)?.concat();
            self.0.with_steps(counted, n_answers).map(Self::from)
        })
    }

    fn with_values(&self, values: PyReadonlyArray1<f64>) -> PyResult<Self> {
        self.0.with_values(values.as_array().to_vec()).map(Self::from).raise()
    }

    fn values<'py>(&self, py: Python<'py>) -> Array<'py, f64> {
        PyArray1::from_slice(py, self.0.values())
    }

    fn labels(&self) -> (Vec<String>, Vec<String>, Vec<Option<String>>) {
        self.0.labels().into_iter().collect()
    }

    fn spec(&self) -> String {
        print(self.0.spec())
    }

    /// Each row's answer, and whether its topics were mastered.
    fn simulate<'py>(
        &self,
        py: Python<'py>,
        log: Columns,
        seed: u64,
    ) -> PyResult<(Array<'py, i8>, Array<'py, bool>)> {
        let log = log.log()?;
        let (answers, mastered) = job(py, |control| {
            self.0.simulate(&core::Sequences::new(&self.0, &log)?, seed, control)
        })?;
        Ok((PyArray1::from_vec(py, answers), PyArray1::from_vec(py, mastered)))
    }

    /// This course and a log, for the checks.
    fn case(&self, py: Python<'_>, log: Columns, run: Run) -> PyResult<crate::diagnose::Case> {
        let log = log.log()?;
        let history = run.job(py, |control| {
            let forecaster = Arc::new(core::WithLog::new(self.0.clone(), &log));
            learnspace::diagnose::History::new(forecaster, &log.common, false, control)
        })?;
        Ok(crate::diagnose::Case(Box::new(history)))
    }

    /// Each row's mastery and chance.
    fn predict<'py>(
        &self,
        py: Python<'py>,
        log: Columns,
        run: Run,
    ) -> PyResult<[Array<'py, f64>; 2]> {
        let log = log.log()?;
        let found =
            run.job(py, |control| self.0.predict(&core::Sequences::new(&self.0, &log)?, control))?;
        Ok(found.map(|column| PyArray1::from_vec(py, column)))
    }

    fn mastery(
        &self,
        py: Python<'_>,
        log: Columns,
        at: Option<f64>,
        mut found: PyReadwriteArray2<f64>,
        run: Run,
    ) -> PyResult<()> {
        let (log, n) = (log.log()?, found.as_array().ncols());
        let found = found.as_slice_mut()?;
        run.job(py, |control| {
            self.0.mastery(&core::Sequences::new(&self.0, &log)?, at, (found, n), control)
        })
    }
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_class::<Course>()?;
    module.add_class::<learner::CourseLearner>()?;
    module.add_class::<fit::CourseShare>()?;
    module.add_function(wrap_pyfunction!(fit::course_gradient, module)?)?;
    module.add_function(wrap_pyfunction!(fit::fit_course, module)?)
}
