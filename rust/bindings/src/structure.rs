//! Structures. Items and states cross as positions.

use std::sync::Arc;

use learnspace::Names;
use learnspace::model::blim::count_states;
use learnspace::structure::{self as core, sets};
use num_bigint::BigUint;
use numpy::{PyArray1, PyReadonlyArray2};
use pyo3::prelude::*;

use crate::runtime::{Raise, job, parse, print};

type Sets = Vec<Vec<usize>>;

fn members<'a>(all: impl Iterator<Item = &'a [u64]>) -> Sets {
    all.map(|set| sets::members(set).collect()).collect()
}

#[pyclass(frozen, module = "learnspace._core")]
pub struct Structure(pub Arc<core::Structure>);

impl Structure {
    fn build(
        py: Python<'_>,
        items: Vec<String>,
        make: impl FnOnce(Names) -> learnspace::Result<core::Structure> + Send,
    ) -> PyResult<Self> {
        Ok(Self(Arc::new(py.detach(|| make(Names::new(items)?)).raise()?)))
    }

    fn set(&self, items: Vec<usize>) -> Vec<u64> {
        sets::of(self.0.items().len(), items)
    }
}

#[pymethods]
impl Structure {
    #[new]
    fn new(text: &str) -> PyResult<Self> {
        parse(text).map(Self)
    }

    fn __getnewargs__(&self) -> (String,) {
        (print(&self.0),)
    }

    #[staticmethod]
    fn from_prerequisites(
        py: Python<'_>,
        items: Vec<String>,
        pairs: Vec<(usize, usize)>,
        together: bool,
    ) -> PyResult<Self> {
        Self::build(py, items, |items| core::Structure::from_prerequisites(items, &pairs, together))
    }

    #[staticmethod]
    fn from_states(
        py: Python<'_>,
        items: Vec<String>,
        states: PyReadonlyArray2<bool>,
    ) -> PyResult<Self> {
        let states = states.as_array();
        let held = |row: numpy::ndarray::ArrayView1<bool>| {
            (0..row.len()).filter(|&item| row[item]).collect()
        };
        Self::build(py, items, |items| {
            core::Structure::from_states(items, states.rows().into_iter().map(held))
        })
    }

    #[staticmethod]
    fn from_base(py: Python<'_>, items: Vec<String>, base: Sets) -> PyResult<Self> {
        Self::build(py, items, |items| core::Structure::from_base(items, &base))
    }

    #[staticmethod]
    fn from_clauses(py: Python<'_>, items: Vec<String>, clauses: Vec<Sets>) -> PyResult<Self> {
        Self::build(py, items, |items| core::Structure::from_clauses(items, clauses))
    }

    #[staticmethod]
    fn from_skills(
        py: Python<'_>,
        items: Vec<String>,
        competencies: Vec<Sets>,
        skills: &Self,
    ) -> PyResult<Self> {
        Self::build(py, items, |items| {
            core::Structure::from_skills(items, &competencies, &skills.0)
        })
    }

    fn items(&self) -> Vec<String> {
        self.0.items().to_vec()
    }

    fn clauses(&self) -> Option<Vec<Sets>> {
        self.0.clauses().map(|clauses| clauses.by_item().to_vec())
    }

    fn count(&self, py: Python<'_>) -> PyResult<BigUint> {
        py.detach(|| count_states(&self.0)).raise()
    }

    fn count_up_to(&self, py: Python<'_>, limit: usize) -> Option<usize> {
        py.detach(|| self.0.count_up_to(limit))
    }

    fn states<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyArray1<bool>>> {
        let n = self.0.items().len();
        let cells = py.detach(|| {
            let states = self.0.states()?;
            let mut cells = Vec::with_capacity(states.len() * n);
            states.iter().for_each(|state| cells.extend((0..n).map(|item| sets::has(state, item))));
            Ok(cells)
        });
        Ok(PyArray1::from_vec(py, cells.raise()?))
    }

    fn position(&self, state: Vec<usize>) -> PyResult<Option<usize>> {
        Ok(self.0.states().raise()?.position(&self.set(state)))
    }

    fn contains(&self, state: Vec<usize>) -> bool {
        self.0.contains(&self.set(state))
    }

    fn fringes(&self, state: Vec<usize>) -> (Vec<usize>, Vec<usize>) {
        self.0.fringes(&self.set(state))
    }

    fn is_knowledge_space(&self, py: Python<'_>) -> PyResult<bool> {
        job(py, |_| self.0.is_knowledge_space())
    }

    fn is_well_graded(&self, py: Python<'_>) -> PyResult<bool> {
        job(py, |_| self.0.is_well_graded())
    }

    fn atoms(&self, py: Python<'_>) -> PyResult<Vec<Sets>> {
        job(py, |_| {
            Ok(self
                .0
                .atoms()?
                .iter()
                .map(|atoms| members(atoms.iter().map(Vec::as_slice)))
                .collect())
        })
    }

    fn base(&self, py: Python<'_>) -> PyResult<Sets> {
        job(py, |_| Ok(members(self.0.base()?.iter())))
    }

    fn necessary(&self, py: Python<'_>) -> PyResult<Sets> {
        job(py, |_| Ok(members(self.0.necessary()?.iter().map(Vec::as_slice))))
    }

    fn direct_prerequisites(&self, py: Python<'_>) -> PyResult<Vec<(usize, usize)>> {
        job(py, |_| self.0.direct_prerequisites())
    }

    fn graded_items(&self, py: Python<'_>) -> PyResult<(Vec<usize>, Vec<usize>)> {
        job(py, |_| self.0.graded_items())
    }

    fn project(&self, py: Python<'_>, kept: Vec<usize>) -> PyResult<Self> {
        job(py, |_| Ok(Self(Arc::new(self.0.project(&kept)?))))
    }

    fn distance(&self, py: Python<'_>, other: &Self) -> PyResult<(usize, usize, f64, f64)> {
        let distance = job(py, |_| self.0.distance(&other.0))?;
        Ok((
            distance.symmetric_difference,
            distance.hausdorff,
            distance.mean_to_other,
            distance.mean_from_other,
        ))
    }

    fn learning_paths(&self) -> LearningPaths {
        LearningPaths(core::LearningPaths::new(self.0.clone()))
    }
}

#[pyclass(module = "learnspace._core")]
pub struct LearningPaths(core::LearningPaths);

#[pymethods]
impl LearningPaths {
    fn __iter__(this: PyRef<'_, Self>) -> PyRef<'_, Self> {
        this
    }

    fn __next__(&mut self) -> Option<Vec<usize>> {
        self.0.next()
    }
}
