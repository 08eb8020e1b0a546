//! Questions about a model's variables, and draws of its parameters.

use learnspace::diagnose::sampler;
use learnspace::diagnose::{self as core, Node};
use numpy::PyArray1;
use pyo3::prelude::*;

use crate::estimate::Problem;
use crate::model::{Array, Model};
use crate::runtime::{Run, job, parse};

/// Each of the two is a name, and whether it stands for an answer.
#[pyfunction]
pub fn mutual_information(
    py: Python<'_>,
    model: &Model,
    group: Option<&str>,
    first: (String, bool),
    second: (String, bool),
) -> PyResult<f64> {
    let design = model.0.design();
    let node = |(name, is_answer): &(String, bool)| match is_answer {
        true => design.item_names.position(name).map(Node::Answer),
        false => design.variable_names.position(name).map(Node::Variable),
    };
    job(py, |_| {
        Ok(core::mutual_information(&model.0, design.group(group)?, node(&first)?, node(&second)?))
    })
}

/// The values, log-likelihood, divergence and number of steps of each draw.
type Draws<'py> = (Array<'py, f64>, Array<'py, f64>, Array<'py, bool>, Array<'py, u64>);

/// The chains start around `values`.
#[pyfunction]
pub fn sample_posterior<'py>(
    py: Python<'py>,
    problem: &Problem,
    values: Vec<f64>,
    options: &str,
    run: Run,
) -> PyResult<Draws<'py>> {
    let (options, parts) = (parse(options)?, problem.0.independent_parts());
    let problems: Vec<_> = parts.iter().map(|(own, places)| (*own, &places[..])).collect();
    let draws = run.job(py, |control| sampler::sample(&problems, &values, &options, control))?;
    Ok((
        PyArray1::from_iter(py, draws.iter().flat_map(|draw| &draw.values).copied()),
        PyArray1::from_iter(py, draws.iter().map(|draw| draw.log_likelihood)),
        PyArray1::from_iter(py, draws.iter().map(|draw| draw.diverging)),
        PyArray1::from_iter(py, draws.iter().map(|draw| draw.n_steps)),
    ))
}
