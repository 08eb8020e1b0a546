//! Responses. Answers cross as `int8` categories, with -1 for none.

use std::sync::Arc;

use learnspace::Names;
use learnspace::answers::{self as core, Log};
use numpy::{PyArray1, PyReadonlyArray1};
use pyo3::prelude::*;

use crate::runtime::{DataError, Raise, Run};

fn slices<'a>(columns: &'a [PyReadonlyArray1<i8>]) -> PyResult<Vec<&'a [i8]>> {
    columns.iter().map(|column| Ok(column.as_slice()?)).collect()
}

fn slice<'a>(weights: &'a Option<PyReadonlyArray1<f64>>) -> PyResult<Option<&'a [f64]>> {
    weights.as_ref().map(|weights| Ok(weights.as_slice()?)).transpose()
}

#[pyclass(frozen, module = "learnspace._core")]
pub struct Responses(pub Arc<core::Responses>);

#[pymethods]
impl Responses {
    #[new]
    fn new(bytes: &[u8]) -> PyResult<Self> {
        postcard::from_bytes(bytes)
            .map(Self)
            .map_err(|error| DataError::new_err(format!("damaged pickle of responses: {error}")))
    }

    fn __getnewargs__(&self) -> (Vec<u8>,) {
        (postcard::to_stdvec(&self.0).expect("vectors have known lengths"),)
    }

    #[staticmethod]
    fn from_columns(
        py: Python<'_>,
        items: Vec<String>,
        categories: Vec<usize>,
        columns: Vec<PyReadonlyArray1<i8>>,
        weights: Option<PyReadonlyArray1<f64>>,
        run: Run,
    ) -> PyResult<Self> {
        let (columns, weights) = (slices(&columns)?, slice(&weights)?);
        run.job(py, |_| {
            Ok(Self(Arc::new(core::Responses::from_columns(
                Names::new(items)?,
                &categories,
                &columns,
                weights,
            )?)))
        })
    }

    #[staticmethod]
    fn from_log(
        py: Python<'_>,
        items: Vec<String>,
        categories: Vec<usize>,
        log: (usize, PyReadonlyArray1<u32>, PyReadonlyArray1<u32>, PyReadonlyArray1<i8>),
        weights: Option<PyReadonlyArray1<f64>>,
        run: Run,
    ) -> PyResult<Self> {
        let log = Log {
            n_people: log.0,
            person: log.1.as_slice()?,
            item: log.2.as_slice()?,
            category: log.3.as_slice()?,
        };
        let weights = slice(&weights)?;
        run.job(py, |_| {
            Ok(Self(Arc::new(core::Responses::from_log(
                Names::new(items)?,
                &categories,
                log,
                weights,
            )?)))
        })
    }

    #[staticmethod]
    fn merge(py: Python<'_>, parts: Vec<PyRef<Self>>, run: Run) -> PyResult<Self> {
        let parts: Vec<_> = parts.iter().map(|part| &*part.0).collect();
        run.job(py, |_| Ok(Self(Arc::new(core::Responses::merge(&parts)?))))
    }

    fn with_weights(&self, py: Python<'_>, weights: PyReadonlyArray1<f64>) -> PyResult<Self> {
        let weights = weights.as_slice()?;
        let weighted = py.detach(|| self.0.with_person_weights(weights));
        weighted.map(|own| Self(Arc::new(own))).map_err(|e| DataError::new_err(e.to_string()))
    }

    fn with_covariates(
        &self,
        py: Python<'_>,
        names: Vec<String>,
        values: PyReadonlyArray1<f64>,
        weights: Option<PyReadonlyArray1<f64>>,
        run: Run,
    ) -> PyResult<Self> {
        let values = values.as_slice()?.to_vec();
        let weights = slice(&weights)?;
        run.job(py, |_| {
            Ok(Self(Arc::new(self.0.with_covariates(Names::new(names)?, values, weights)?)))
        })
    }

    fn columns<'py>(&self, py: Python<'py>, run: Run) -> PyResult<Vec<Bound<'py, PyArray1<i8>>>> {
        let columns = run.job(py, |_| self.0.columns())?;
        Ok(columns.into_iter().map(|column| PyArray1::from_vec(py, column)).collect())
    }

    fn fingerprint(&self, py: Python<'_>, items: Vec<String>, run: Run) -> PyResult<[f64; 2]> {
        run.job(py, |_| Ok(self.0.fingerprint(&Names::new(items)?)))
    }

    fn n_patterns(&self) -> usize {
        self.0.n_patterns()
    }

    fn total_weight(&self) -> f64 {
        self.0.total_weight()
    }

    fn people<'py>(&self, py: Python<'py>) -> Bound<'py, PyArray1<u32>> {
        PyArray1::from_slice(py, self.0.people())
    }
}

/// The patterns of a table that comes in batches.
#[pyclass(module = "learnspace._core")]
pub struct Census(core::Census);

#[pymethods]
impl Census {
    #[new]
    fn new(items: Vec<String>, categories: Vec<usize>) -> PyResult<Self> {
        Ok(Self(core::Census::new(Names::new(items).raise()?, categories)))
    }

    fn add(
        &mut self,
        py: Python<'_>,
        columns: Vec<PyReadonlyArray1<i8>>,
        weights: Option<PyReadonlyArray1<f64>>,
        run: Run,
    ) -> PyResult<()> {
        let (columns, weights) = (slices(&columns)?, slice(&weights)?);
        run.job(py, |_| self.0.add(&columns, weights))
    }

    fn take(&mut self, py: Python<'_>) -> Responses {
        Responses(Arc::new(py.detach(|| self.0.take())))
    }
}

/// A hash of bytes that come in pieces, wherever the cuts are.
#[pyclass(module = "learnspace._core")]
pub struct Checksum(Box<xxhash_rust::xxh3::Xxh3Default>);

#[pymethods]
impl Checksum {
    #[new]
    fn new() -> Self {
        Self(Box::default())
    }

    fn add(&mut self, bytes: PyReadonlyArray1<u8>) -> PyResult<()> {
        self.0.update(bytes.as_slice()?);
        Ok(())
    }

    fn value(&self) -> u64 {
        self.0.digest()
    }
}
