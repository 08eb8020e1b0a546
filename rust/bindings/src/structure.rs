//! Structures. Items and states cross as positions.

use std::sync::Arc;
use std::task::Poll;

use learnspace::model::blim::count_states;
use learnspace::runtime::ensure_room;
use learnspace::structure::{self as core, sets};
use learnspace::{Error, Names};
use num_bigint::BigUint;
use numpy::{PyArray1, PyReadonlyArray2};
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyList};

use crate::runtime::{Raise, job, parse, print, serial_job};

type Sets = Vec<Vec<usize>>;

/// The members of each set, if there is room for them as Python's integers.
fn members<'a>(all: impl Iterator<Item = &'a [u64]> + Clone) -> learnspace::Result<Sets> {
    const MOST: usize = 1 << 27;
    const BYTES_EACH: usize = 64;
    let total: usize = all.clone().flatten().map(|word| word.count_ones() as usize).sum();
    if total > MOST {
        let cause = format!("these sets have {total} members in all, and the limit is {MOST}");
        return Err(Error::TooLarge(cause));
    }
    ensure_room(&[total, BYTES_EACH], || format!("sets with {total} members in all"))?;
    Ok(all.map(|set| sets::members(set).collect()).collect())
}

#[pyclass(frozen, module = "learnspace._core")]
pub struct Structure(pub Arc<core::Structure>);

impl Structure {
    fn build(
        py: Python<'_>,
        items: Vec<String>,
        make: impl FnOnce(Names) -> learnspace::Result<core::Structure> + Send,
    ) -> PyResult<Self> {
        serial_job(py, items.len(), |_| Ok(Self(Arc::new(make(Names::new(items)?)?))))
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
        // Many rows of few items take as long as the states of more items would.
        let size = items.len().max(states.nrows().max(1).ilog2() as usize + 1);
        serial_job(py, size, |_| {
            let states =
                states.rows().into_iter().map(|row| (0..row.len()).filter(move |&item| row[item]));
            Ok(Self(Arc::new(core::Structure::from_states(Names::new(items)?, states)?)))
        })
    }

    /// The rows of a matrix with a column for each name in `places`, which all names must be among.
    #[staticmethod]
    fn rows_of<'py>(
        states: &Bound<'py, PyList>,
        places: &Bound<'py, PyDict>,
        n_items: usize,
    ) -> PyResult<Bound<'py, PyArray1<bool>>> {
        let (py, size) = (states.py(), [states.len(), n_items]);
        ensure_room(&size, || format!("{} states of {n_items} items", size[0])).raise()?;
        let mut cells = vec![false; size[0] * n_items];
        for (state, row) in states.iter().zip(cells.chunks_mut(n_items.max(1))) {
            py.check_signals()?;
            for name in state.try_iter()? {
                row[places.as_any().get_item(name?)?.extract::<usize>()?] = true;
            }
        }
        Ok(PyArray1::from_vec(py, cells))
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
        serial_job(py, skills.0.items().len(), |_| {
            let structure =
                core::Structure::from_skills(Names::new(items)?, &competencies, &skills.0);
            Ok(Self(Arc::new(structure?)))
        })
    }

    fn items(&self) -> Vec<String> {
        self.0.items().to_vec()
    }

    fn clauses(&self) -> Option<Vec<Sets>> {
        self.0.clauses().map(|clauses| clauses.by_item().to_vec())
    }

    fn count(&self, py: Python<'_>) -> PyResult<BigUint> {
        job(py, |_| count_states(&self.0))
    }

    fn count_up_to(&self, py: Python<'_>, limit: usize) -> PyResult<Option<usize>> {
        serial_job(py, self.0.items().len(), |_| Ok(self.0.count_up_to(limit)))
    }

    fn states<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyArray1<bool>>> {
        let n = self.0.items().len();
        let cells = serial_job(py, n, |control| {
            let states = self.0.states()?;
            ensure_room(&[states.len(), n], || format!("{} states of {n} items", states.len()))?;
            let mut cells = Vec::with_capacity(states.len() * n);
            for state in states.iter() {
                control.check()?;
                cells.extend((0..n).map(|item| sets::has(state, item)));
            }
            Ok(cells)
        });
        Ok(PyArray1::from_vec(py, cells?))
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

    /// The atoms of each of some items.
    fn atoms(&self, py: Python<'_>, items: Vec<usize>) -> PyResult<Vec<Sets>> {
        job(py, |_| {
            let atoms = self.0.atoms()?;
            let wanted = items.iter().map(|&item| &atoms[item]);
            let mut listed = members(wanted.clone().flatten().map(Vec::as_slice))?.into_iter();
            Ok(wanted.map(|own| listed.by_ref().take(own.len()).collect()).collect())
        })
    }

    fn base(&self, py: Python<'_>) -> PyResult<Sets> {
        job(py, |_| members(self.0.base()?.iter()))
    }

    fn necessary(&self, py: Python<'_>) -> PyResult<Sets> {
        serial_job(py, self.0.items().len(), |_| {
            members(self.0.necessary()?.iter().map(Vec::as_slice))
        })
    }

    fn direct_prerequisites(&self, py: Python<'_>) -> PyResult<Vec<(usize, usize)>> {
        serial_job(py, self.0.items().len(), |_| self.0.direct_prerequisites())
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

    fn __next__(&mut self, py: Python<'_>) -> PyResult<Option<Vec<usize>>> {
        const STEPS: usize = 256;
        let mut found = self.0.search(STEPS);
        loop {
            if let Poll::Ready(path) = found {
                return Ok(path);
            }
            py.check_signals()?;
            found = py.detach(|| self.0.search(STEPS));
        }
    }
}
