//! Scores, precision and indices of fit, for a model of one moment.

use std::sync::Arc;

use learnspace::diagnose::{self as core, Part};
use numpy::PyArray1;
use pyo3::prelude::*;

use crate::answers::Responses;
use crate::estimate::Problem;
use crate::model::{Array, Model};
use crate::runtime::Run;

/// An item's directions, the shares of its classes, and the slopes of its score in each.
type Item = (Vec<usize>, Vec<f64>, Vec<f64>);

/// A model with the answers of some groups. Rows for people come group after group.
#[pyclass(frozen, module = "learnspace._core")]
pub struct Statistics {
    model: Arc<learnspace::model::Model>,
    parts: Vec<Part>,
}

impl Statistics {
    fn positions(&self, variables: &[String]) -> learnspace::Result<Vec<usize>> {
        variables.iter().map(|name| self.model.design().variable_names.position(name)).collect()
    }
}

#[pymethods]
impl Statistics {
    #[new]
    fn new(
        py: Python<'_>,
        model: &Model,
        parts: Vec<(usize, PyRef<Responses>)>,
        run: Run,
    ) -> PyResult<Self> {
        let parts: Vec<_> = parts.iter().map(|(group, data)| (*group, data.0.clone())).collect();
        run.job(py, |_| {
            let align = |(group, data): &Part| Ok((*group, model.0.design().align(data)?));
            let parts = parts.iter().map(align).collect::<learnspace::Result<_>>()?;
            Ok(Self { model: model.0.clone(), parts })
        })
    }

    /// For each person, the mean and the standard deviation of each trait.
    fn abilities<'py>(
        &self,
        py: Python<'py>,
        traits: Vec<String>,
        run: Run,
    ) -> PyResult<Array<'py, f64>> {
        let found = run.job(py, |control| {
            let (traits, mut rows) = (self.positions(&traits)?, Vec::new());
            for part in &self.parts {
                let by_pattern = core::abilities(&self.model, part, &traits, control)?;
                let by_pattern: Vec<_> = by_pattern.chunks(2 * traits.len()).collect();
                part.1.people().iter().for_each(|&at| rows.extend(by_pattern[at as usize]));
            }
            Ok(rows)
        })?;
        Ok(PyArray1::from_vec(py, found))
    }

    fn plausible_values<'py>(
        &self,
        py: Python<'py>,
        variables: Vec<String>,
        n: usize,
        seed: u64,
        run: Run,
    ) -> PyResult<Array<'py, f64>> {
        let found = run.job(py, |control| {
            let variables = self.positions(&variables)?;
            // Parts may share a prior, and must not share their draws.
            let draw = |(part, offset): (&Part, u64)| {
                let draws = (n, seed.wrapping_add(offset << 48));
                core::plausible_values(&self.model, part, &variables, draws, control)
            };
            self.parts.iter().zip(0..).map(draw).collect::<learnspace::Result<Vec<_>>>()
        })?;
        Ok(PyArray1::from_vec(py, found.concat()))
    }

    fn classification(&self, py: Python<'_>, seed: u64, run: Run) -> PyResult<[Vec<f64>; 2]> {
        run.job(py, |control| core::classification(&self.model, &self.parts, seed, control))
    }

    fn profiles<'py>(
        &self,
        py: Python<'py>,
        run: Run,
    ) -> PyResult<Vec<(Array<'py, u16>, Array<'py, f64>)>> {
        let found: Vec<_> = run.job(py, |control| {
            self.parts.iter().map(|part| core::profiles(&self.model, part, control)).collect()
        })?;
        let arrays = |core::Profiles { levels, sums }| {
            (PyArray1::from_vec(py, levels), PyArray1::from_vec(py, sums))
        };
        Ok(found.into_iter().map(arrays).collect())
    }

    fn margin_fit(
        &self,
        py: Python<'_>,
        problem: &Problem,
        run: Run,
    ) -> PyResult<(f64, usize, f64)> {
        let found = run.job(py, |control| {
            core::margin_fit(&self.model, problem.0.reduced(), &self.parts, control)
        })?;
        Ok((found.statistic, found.df, found.srmsr))
    }

    fn score_fit(
        &self,
        py: Python<'_>,
        problem: &Problem,
        run: Run,
    ) -> PyResult<Vec<(f64, f64, f64)>> {
        let found = run.job(py, |control| {
            core::score_fit(&self.model, problem.0.reduced(), &self.parts, control)
        })?;
        Ok(found.iter().map(|item| (item.n, item.statistic, item.df)).collect())
    }

    #[allow(clippy::type_complexity)]
    fn group_scores<'py>(
        &self,
        py: Python<'py>,
        run: Run,
    ) -> PyResult<(Vec<Array<'py, f64>>, Vec<Vec<f64>>, Vec<Item>)> {
        let found = run.job(py, |control| core::group_scores(&self.model, &self.parts, control))?;
        let sums = found.sums.into_iter().map(|sums| PyArray1::from_vec(py, sums));
        let items = found.items.into_iter().map(|item| (item.directions, item.shares, item.slopes));
        Ok((sums.collect(), found.people, items.collect()))
    }
}

/// The people who answered each of a model's items.
#[pyfunction]
pub fn n_answering(
    py: Python<'_>,
    model: &Model,
    parts: Vec<PyRef<Responses>>,
    run: Run,
) -> PyResult<Vec<f64>> {
    let (design, parts): (_, Vec<_>) =
        (model.0.design(), parts.iter().map(|data| data.0.clone()).collect());
    run.job(py, |_| {
        let mut people = vec![0.0; design.items.len()];
        for data in &parts {
            let data = design.align(data)?;
            for (pattern, weight) in data.weights().iter().enumerate() {
                data.for_each_answer(pattern, |answer| people[answer.item as usize] += weight);
            }
        }
        Ok(people)
    })
}

#[pyfunction]
pub fn noncentrality(statistic: f64, df: f64, chance: f64) -> f64 {
    core::noncentrality(statistic, df, chance)
}
