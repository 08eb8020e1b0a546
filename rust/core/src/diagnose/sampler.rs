//! Draws from the posterior of the parameters, by the No-U-Turn sampler of `nuts-rs`.
//!
//! The hidden states are summed out, and one pass gives the density and its gradient. A rate or a
//! coefficient has a flat prior within its constraints, times two observations at its typical value.
//! A distribution has a symmetric Dirichlet prior. The fit's own pseudo-counts are added.

use std::collections::HashMap;

use nuts_rs::{
    Chain as _, CpuLogpFunc, CpuMath, CpuMathError, DiagNutsSettings, HasDims, LogpError, Settings,
};
use rand::RngExt;

use super::unconstrained::Unconstrained;
use crate::estimate::{EStep, Objective, Problem};
use crate::parameters::Reduced;
use crate::runtime::{Control, Random, random};
use crate::{Error, Result, add_scaled, error::fail, parallel};

/// The most numbers in all draws together.
const MAX_VALUES: usize = 1 << 28;
/// By default a Dirichlet prior weighs as much as this many people, unless that would give a share
/// more than one or less than [`LEAST_CONCENTRATION`].
const PRIOR_PEOPLE: f64 = 32.0;
const LEAST_CONCENTRATION: f64 = 0.1;

/// How to sample.
#[derive(Debug, Clone, serde::Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Options {
    /// The draws to keep from each chain.
    pub draws: usize,
    /// The draws before those, which adapt the sampler.
    pub tune: usize,
    /// The number of chains.
    pub chains: usize,
    /// The acceptance rate that the step size is adapted to.
    pub target_accept: f64,
    /// The parameter of the Dirichlet priors, if not chosen by the number of shares.
    pub concentration: Option<f64>,
    /// Whether to leave the answers out, and so draw from the prior.
    pub prior: bool,
    /// Seeds the chains.
    pub seed: u64,
}

/// One kept draw.
#[derive(Debug, Clone)]
pub struct Draw {
    /// The model's parameters.
    pub values: Vec<f64>,
    /// Their log-likelihood.
    pub log_likelihood: f64,
    /// Whether the trajectory diverged.
    pub diverging: bool,
    /// Its number of leapfrog steps.
    pub n_steps: u64,
}

/// No data at all, under which the posterior is the prior.
struct Nobody;

impl EStep for Nobody {
    fn expect(&self, cells: &[f64], _: &Control) -> Result<(f64, Vec<f64>)> {
        Ok((0.0, vec![0.0; cells.len()]))
    }

    fn cost(&self) -> f64 {
        0.0
    }

    fn n_people(&self) -> f64 {
        0.0
    }

    fn resample(&self, _: &mut Random) -> Result<Box<dyn EStep>> {
        Ok(Box::new(Self))
    }
}

#[derive(Clone, Copy)]
pub(super) struct Density<'a> {
    pub objective: Objective<'a>,
    pub map: &'a Unconstrained<'a>,
}

impl LogpError for Error {
    /// Far out on a trajectory, some answers can have probability zero.
    fn is_recoverable(&self) -> bool {
        matches!(self, Self::Data(_))
    }
}

impl HasDims for Density<'_> {
    fn dim_sizes(&self) -> HashMap<String, u64> {
        HashMap::from([("unconstrained_parameter".into(), self.dim() as u64)])
    }
}

impl CpuLogpFunc for Density<'_> {
    type LogpError = Error;
    type FlowParameters = ();
    type ExpandedVector = Vec<f64>;

    fn dim(&self) -> usize {
        self.objective.space.dimension()
    }

    fn logp(&mut self, position: &[f64], gradient: &mut [f64]) -> Result<f64> {
        if !position.iter().all(|coordinate| coordinate.is_finite()) {
            fail!(Data, "the trajectory left the finite numbers");
        }
        let point = self.objective.evaluate(self.map.values(position))?;
        Ok(point.objective + self.map.density(position, &point.values, &point.counts, gradient))
    }

    fn expand_vector<R: rand::Rng + ?Sized>(
        &mut self,
        _: &mut R,
        position: &[f64],
    ) -> std::result::Result<Vec<f64>, CpuMathError> {
        Ok(position.to_vec())
    }
}

fn chain(density: Density, reduced: &Reduced, options: &Options, index: u64) -> Result<Vec<Draw>> {
    let failed = |cause: String| match density.objective.control.check() {
        Ok(()) => Error::Model(format!("the sampler failed: {cause}")),
        Err(interrupted) => interrupted,
    };
    let mut settings = DiagNutsSettings { num_tune: options.tune as u64, ..Default::default() };
    settings.adapt_options.step_size_settings.target_accept = options.target_accept;
    let (random, map) = (&mut random(options.seed, index), density.map);
    let scatter = |(at, scale): (f64, f64)| at + scale * random.random_range(-0.5..0.5);
    let first: Vec<_> = map.origin().into_iter().zip(map.scatter()).map(scatter).collect();
    let sampler = settings.new_chain(index, CpuMath::new(density), random);
    let mut sampler = sampler.map_err(|error| failed(format!("{error:#}")))?;
    sampler.set_position(&first).map_err(|error| failed(format!("{error:#}")))?;
    let mut draws = Vec::with_capacity(options.draws);
    for step in 0..options.tune + options.draws {
        let (position, progress) = sampler.draw().map_err(|error| failed(format!("{error:#}")))?;
        if step >= options.tune {
            let point = density.objective.evaluate(map.values(&position))?;
            draws.push(Draw {
                values: reduced.expand(&point.values),
                log_likelihood: point.log_likelihood,
                diverging: progress.diverging,
                n_steps: progress.num_steps,
            });
        }
    }
    Ok(draws)
}

/// The draws of each chain in turn, for `problems` that share no parameter. Each comes with the
/// positions of its parameters among `values`, around which the chains start.
pub fn sample(
    problems: &[(&Problem, &[usize])],
    values: &[f64],
    options: &Options,
    control: &Control,
) -> Result<Vec<Draw>> {
    let &Options { draws, tune, chains, .. } = options;
    let fits = |(problem, places): &(&Problem, &[usize])| {
        places.len() == problem.reduced().places.len() && places.iter().all(|&at| at < values.len())
    };
    if !problems.iter().all(fits) {
        fail!(Model, "these {} values are not those of the fitted model", values.len());
    }
    if problems.iter().all(|(problem, _)| problem.reduced().space.dimension() == 0) {
        fail!(Model, "every parameter is fixed, so there is nothing to draw");
    }
    if draws.max(tune).saturating_mul(chains).saturating_mul(values.len()) > MAX_VALUES {
        fail!(
            TooLarge,
            "{chains} chains of {} draws of {} parameters pass the limit of {MAX_VALUES} values",
            draws.max(tune),
            values.len()
        );
    }
    if !(options.target_accept > 0.0 && options.target_accept < 1.0) {
        fail!(Model, "target_accept must be between 0 and 1, got {}", options.target_accept);
    }
    if let Some(given) = options.concentration.filter(|given| !(0.01..=1e9).contains(given)) {
        fail!(Model, "concentration must be from 0.01 to 1e9, got {given}");
    }
    let block = |(index, &(problem, places)): (usize, &(&Problem, &[usize]))| {
        let own: Vec<_> = places.iter().map(|&at| values[at]).collect();
        sample_one(problem, &own, (options, (index * chains) as u64), control)
    };
    let found = parallel::try_map(problems.iter().enumerate(), block)?;
    let empty = Draw { values: values.to_vec(), log_likelihood: 0.0, diverging: false, n_steps: 0 };
    let mut all = vec![empty; chains * draws];
    for ((_, places), own) in problems.iter().zip(found) {
        for (whole, part) in all.iter_mut().zip(own) {
            places.iter().zip(part.values).for_each(|(&at, value)| whole.values[at] = value);
            whole.log_likelihood += part.log_likelihood;
            whole.diverging |= part.diverging;
            whole.n_steps += part.n_steps;
        }
    }
    Ok(all)
}

/// The draws of one problem, whose chains take the random streams from `stream` on.
fn sample_one(
    problem: &Problem,
    values: &[f64],
    (options, stream): (&Options, u64),
    control: &Control,
) -> Result<Vec<Draw>> {
    let (reduced, fitted) = (problem.reduced(), problem.objective(control));
    let (space, data) = (&reduced.space, if options.prior { &Nobody } else { fitted.data });
    let mut pseudo_counts = space.weak_counts(&space.centre(), [0.0, 2.0]);
    add_scaled(&mut pseudo_counts, 1.0, fitted.pseudo_counts);
    let objective = Objective { data, pseudo_counts: &pseudo_counts, ..fitted };
    if space.dimension() == 0 {
        let log_likelihood = objective.evaluate(reduced.reduce(values))?.log_likelihood;
        let draw = Draw { values: values.to_vec(), log_likelihood, diverging: false, n_steps: 0 };
        return Ok(vec![draw; options.chains * options.draws]);
    }
    let map = Unconstrained::new(space, reduced.reduce(values), |n| {
        options.concentration.unwrap_or((PRIOR_PEOPLE / n as f64).clamp(LEAST_CONCENTRATION, 1.0))
    });
    let (density, streams) =
        (Density { objective, map: &map }, stream..stream + options.chains as u64);
    let all = parallel::try_map(streams, |at| chain(density, reduced, options, at))?;
    Ok(all.into_iter().flatten().collect())
}
