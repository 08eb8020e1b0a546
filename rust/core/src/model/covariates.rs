//! Covariates: numbers about a person that shift their prior.
//!
//! Each has an `effect` for one of its standard deviations. On a trait that moves the mean. On a
//! BLIM's overall levels it is added to the log-odds of each level, times the level's place from -2
//! to 2. The prior among the cells is that of a person whose covariates are at their centres.
//!
//! Every person thus has a prior of their own, while the optimiser knows only cells and counts. So
//! each parameter of such a prior has a *carrier*: two cells whose log-odds are a small multiple of
//! it. A pass reads the parameter there, and writes back the two counts that have the gradient and
//! the information which it found, as the working responses of a generalised linear model do.

use std::collections::BTreeMap;
use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::{Design, Model, Spec, impossible};
use crate::answers::{Answer, Responses};
use crate::engine::{Counts, Factors, Inference, Mixture, Posterior, Prior, Want};
use crate::parameters::{Curve, Label, Normal, Space};
use crate::runtime::Control;
use crate::{Error, Result, add_scaled, dot, error::fail, parallel};

/// A carrier's log-odds for each unit of its parameter. So near even odds, it is all but quadratic.
const CARRIED: f64 = 0.05;

/// A covariate, and how it is standardised.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Covariate {
    /// Its name.
    pub name: String,
    /// The value at which it has no effect.
    pub centre: f64,
    /// The difference that an effect is of.
    pub unit: f64,
}

/// A parameter's position, and the first cell of its carrier.
#[derive(Debug, Clone, Copy)]
struct Carrier(usize, usize);

impl Carrier {
    fn read(self, cells: &[f64]) -> f64 {
        (cells[self.1 + 1] / cells[self.1]).ln() / CARRIED
    }

    fn count(
        self,
        cells: &[f64],
        [gradient, information]: [f64; 2],
        visit: &mut impl FnMut(usize, f64),
    ) {
        let (pull, weight) = (gradient / CARRIED, information / (CARRIED * CARRIED));
        visit(self.1, weight / cells[self.1 + 1] - pull);
        visit(self.1 + 1, weight / cells[self.1] + pull);
    }
}

/// Some correlated traits in one group.
#[derive(Debug, Clone)]
struct Population {
    /// Its place in the group's prior.
    cells: Range<usize>,
    normal: Normal,
    arguments: Vec<Carrier>,
    /// By trait and covariate.
    effects: Vec<Vec<Carrier>>,
}

/// What the covariates of a design act on.
#[derive(Debug, Clone, Default)]
pub struct Shifts {
    /// The populations of each group.
    populations: Vec<Vec<Population>>,
    /// The effects on the overall levels.
    on_levels: Vec<Carrier>,
    /// The positions of all effects.
    pub effects: Vec<usize>,
}

fn shift(effects: &[Carrier], cells: &[f64], standard: &[f64]) -> f64 {
    effects.iter().zip(standard).map(|(effect, value)| effect.read(cells) * value).sum()
}

/// The place of each of `n` overall levels.
fn places(n: usize) -> impl Iterator<Item = f64> {
    (0..n).map(move |level| 4.0 * level as f64 / (n - 1) as f64 - 2.0)
}

/// Moves the `weights` of the overall levels up by `shift`.
fn tilt(weights: &mut [f64], shift: f64) {
    for (place, weight) in places(weights.len()).zip(weights.iter_mut()) {
        *weight *= (place * shift.clamp(-100.0, 100.0)).exp();
    }
    let total: f64 = weights.iter().sum();
    weights.iter_mut().for_each(|weight| *weight /= total);
}

impl Population {
    /// The arguments for one person.
    fn own(&self, cells: &[f64], standard: &[f64]) -> Vec<f64> {
        let mut own: Vec<_> = self.arguments.iter().map(|argument| argument.read(cells)).collect();
        for (at, effects) in self.effects.iter().enumerate() {
            own[2 * at] += shift(effects, cells, standard);
        }
        own
    }
}

impl Design {
    /// The covariates, if there are any.
    pub fn covariates(&self) -> &[Covariate] {
        match &self.spec {
            Spec::Blim(blim) => &blim.covariates,
            Spec::Network(network) => &network.covariates,
        }
    }

    /// Adds the covariates' effects, after all other parameters.
    pub(super) fn with_shifts(mut self) -> Result<Self> {
        let covariates = self.covariates().to_vec();
        if covariates.is_empty() {
            return Ok(self);
        }
        let is_odd = |own: &&Covariate| !(own.centre.is_finite() && own.unit.is_normal());
        if let Some(odd) = covariates.iter().find(is_odd) {
            fail!(Data, "the covariate {:?} must differ between people", odd.name);
        }
        let normals = self.space.normals();
        if normals.is_empty() && self.components == 1 {
            fail!(
                Model,
                "covariates shift a trait or an overall level, and this model has neither; use \
                 skills=\"higher_order\" or SimpleLearning(levels=7), or leave the covariates out"
            );
        }
        let mut carriers = BTreeMap::new();
        let mut carry = |space: &mut Space, at: usize| -> Carrier {
            *carriers.entry(at).or_insert_with(|| {
                let cell = space.allocate(2);
                space.curve(Curve::logit(cell, at, vec![(at, CARRIED - 1.0)]));
                Carrier(at, cell)
            })
        };
        let mut known = BTreeMap::<String, Vec<usize>>::new();
        let mut effects_on = |space: &mut Space, owner: &str| -> Vec<usize> {
            let add =
                |own: &Covariate| space.effect(Label::new(&format!("effect({})", own.name), owner));
            known
                .entry(owner.into())
                .or_insert_with(|| covariates.iter().map(add).collect())
                .clone()
        };
        let (space, shifts) = (&mut self.space, &mut self.shifts);
        shifts.populations = vec![Vec::new(); self.priors.len()];
        for (cells, normal, arguments) in normals {
            let group = self.priors.partition_point(|prior| prior.end <= cells.start);
            let mut effects = Vec::new();
            for at in 0..normal.0.len() {
                let owner = space.parameters()[arguments[2 * at]].label.owner.clone();
                let own = effects_on(space, &owner);
                effects.push(own.into_iter().map(|at| carry(space, at)).collect::<Vec<_>>());
            }
            let arguments = arguments.into_iter().map(|at| carry(space, at)).collect();
            let first = self.priors[group].start;
            let cells = cells.start - first..cells.end - first;
            shifts.populations[group].push(Population { cells, normal, arguments, effects });
        }
        if self.components > 1 {
            let own = effects_on(space, "");
            shifts.on_levels = own.into_iter().map(|at| carry(space, at)).collect();
        }
        shifts.effects = (self.initial.len()..space.parameters().len()).collect();
        self.initial.resize(space.parameters().len(), 0.0);
        if !self.pseudo_counts.is_empty() {
            self.pseudo_counts.resize(space.n_cells(), 0.0);
        }
        Ok(self)
    }

    /// Whether the people of `data` have priors of their own. If not, they are at the centres.
    pub(crate) fn is_shifted(&self, data: &Responses) -> bool {
        !self.shifts.effects.is_empty() && !data.covariate_names().is_empty()
    }

    fn standard(&self, covariates: &[f64]) -> Vec<f64> {
        let pairs = self.covariates().iter().zip(covariates);
        pairs.map(|(own, value)| ((value - own.centre) / own.unit).clamp(-1e6, 1e6)).collect()
    }

    /// The prior of a person in `group` with these `covariates`, and inference under it.
    pub(crate) fn personal(
        &self,
        cells: &[f64],
        group: usize,
        covariates: &[f64],
    ) -> (Vec<f64>, Mixture) {
        let (mut values, standard) =
            (cells[self.priors[group].clone()].to_vec(), self.standard(covariates));
        for population in &self.shifts.populations[group] {
            let chances = population.normal.probabilities(&population.own(cells, &standard));
            values[population.cells.clone()].copy_from_slice(&chances);
        }
        if self.components > 1 {
            tilt(&mut values[..self.components], shift(&self.shifts.on_levels, cells, &standard));
        }
        let mixture =
            Mixture::new(&self.engine, Prior { values: &values, components: self.components });
        (values, mixture)
    }

    /// Hands `visit` the counts of the carriers for one person with `covariates`. Returns their
    /// posterior with what is left to count, unless their answers are impossible.
    pub(crate) fn count_shifts(
        &self,
        (cells, factors): (&[f64], &Factors),
        (group, answers, covariates): (usize, &[Answer], &[f64]),
        mut visit: impl FnMut(usize, f64),
    ) -> Option<Posterior> {
        let standard = self.standard(covariates);
        let (prior, mixture) = self.personal(cells, group, covariates);
        let mut posterior = mixture.one(answers, factors, Want::COUNTS)?;
        // All carriers move at once, so each must move less than it would alone.
        let caution = 1.0 + standard.len() as f64 / 2.0;
        let slope = |slopes: &[f64], prior: &[f64], posterior: &[f64]| {
            let information: f64 =
                prior.iter().zip(slopes).map(|(p, slope)| p * slope * slope).sum();
            (dot(posterior, slopes), caution * information)
        };
        for population in &self.shifts.populations[group] {
            let (own, span) = (population.own(cells, &standard), population.cells.clone());
            let chances = &prior[span.clone()];
            for (at, argument) in population.arguments.iter().enumerate() {
                let slopes =
                    population.normal.log_slopes(&own, chances, |of| f64::from(u8::from(of == at)));
                let (gradient, information) =
                    slope(&slopes, chances, &posterior.cells[span.clone()]);
                let information = information * population.effects.len() as f64;
                argument.count(cells, [gradient, information], &mut visit);
                let effects = population.effects.get(at / 2).filter(|_| at % 2 == 0);
                for (effect, value) in effects.into_iter().flatten().zip(&standard) {
                    effect.count(
                        cells,
                        [gradient * value, information * value * value],
                        &mut visit,
                    );
                }
            }
            posterior.cells[span].fill(0.0);
        }
        if self.components > 1 {
            let n = self.components;
            let (own, usual) = (&prior[..n], &cells[self.priors[group].start..][..n]);
            let mean: f64 = places(n).zip(own).map(|(place, p)| place * p).sum();
            let slopes: Vec<_> = places(n).map(|place| place - mean).collect();
            let (gradient, information) = slope(&slopes, own, &posterior.cells[..n]);
            for (effect, value) in self.shifts.on_levels.iter().zip(&standard) {
                effect.count(cells, [gradient * value, information * value * value], &mut visit);
            }
            // The weights' gradient is that of the posterior less the person's prior. Any multiple
            // of the weights themselves may be added, and this one leaves no count negative.
            let multiple =
                own.iter().zip(usual).map(|(own, usual)| own / usual).fold(1.0, f64::max);
            for (level, count) in posterior.cells[..n].iter_mut().enumerate() {
                *count += (multiple * usual[level] - own[level]).max(0.0);
            }
        }
        Some(posterior)
    }

    /// The E-step for one group of people with covariates. Adds to `counts`, and returns the
    /// log-likelihood.
    pub(crate) fn expect_shifted(
        &self,
        cells: &[f64],
        (data, group): (&Responses, usize),
        counts: &mut [f64],
        control: &Control,
    ) -> Result<f64> {
        let (factors, patterns) = (self.factors(cells, data), data.weighted_patterns());
        let count = |patterns: &[u32]| -> Result<(f64, Vec<f64>)> {
            let (mut rest, mut counts) = (Counts::default(), vec![0.0; cells.len()]);
            for pattern in patterns.iter().map(|&at| at as usize) {
                control.check()?;
                let (weight, answers) = (data.weights()[pattern], data.answers(pattern));
                let person = (group, &answers[..], data.covariates(pattern));
                let add = |cell: usize, count: f64| counts[cell] += weight * count;
                let found = self.count_shifts((cells, &factors.0), person, add);
                let posterior = found.ok_or_else(|| impossible(data, pattern))?;
                rest.add_person(weight, &answers, &posterior, self.engine.probes(), &factors.0);
            }
            Ok((self.gather(&rest, group, data, &factors, &mut counts), counts))
        };
        let mut log_likelihood = 0.0;
        let size = patterns.len().div_ceil(8).max(64);
        for (own, part) in parallel::try_map(patterns.chunks(size), count)? {
            log_likelihood += own;
            add_scaled(counts, 1.0, &part);
        }
        Ok(log_likelihood)
    }
}

impl Model {
    /// This model with these covariates in the place of any that it has. New ones have no effect.
    pub fn with_covariates(&self, covariates: Vec<Covariate>) -> Result<Self> {
        let mut spec = self.design.spec.clone();
        match &mut spec {
            Spec::Blim(blim) => blim.covariates = covariates,
            Spec::Network(network) => network.covariates = covariates,
        }
        let (design, named) =
            (Design::new(spec)?, self.design.space.named(&self.values, self.design.groups()));
        let values = design.space.adopt(&design.initial, design.groups(), &[&named]);
        Self::with_values(design, values)
    }

    /// This model with its centres moved to a person's `covariates`, which are in its own order.
    pub(crate) fn shifted(&self, covariates: &[f64]) -> Result<Self> {
        let (design, mut values) = (&self.design, self.values.clone());
        let (standard, parameters) = (design.standard(covariates), design.space.parameters());
        for population in design.shifts.populations.iter().flatten() {
            for (at, effects) in population.effects.iter().enumerate() {
                let mean = population.arguments[2 * at].0;
                let (low, high) = parameters[mean].bounds;
                values[mean] =
                    (self.values[mean] + shift(effects, &self.cells, &standard)).clamp(low, high);
            }
        }
        if !design.shifts.on_levels.is_empty() {
            for shares in design.space.free_shares() {
                tilt(&mut values[shares], shift(&design.shifts.on_levels, &self.cells, &standard));
            }
        }
        Self::with_values(design.clone(), values)
    }

    /// The model of a learner with these `covariates`. It has this model's fingerprint, so that a
    /// stored test opens under this one.
    pub fn given(&self, covariates: &BTreeMap<String, f64>) -> Result<Self> {
        let known = self.design.covariates();
        let names = crate::error::some_names(known.iter().map(|own| &own.name));
        if let Some(odd) = covariates.keys().find(|&name| known.iter().all(|own| own.name != *name))
        {
            let names = if known.is_empty() { "no covariates" } else { names.as_str() };
            fail!(Model, "covariates has {odd:?}, but this model has {names}");
        }
        let value = |own: &Covariate| {
            let value = covariates.get(&own.name).copied().filter(|value| value.is_finite());
            value.ok_or_else(|| {
                Error::Model(format!("covariates needs a number for each of {names}"))
            })
        };
        let model = self.shifted(&known.iter().map(value).collect::<Result<Vec<_>>>()?)?;
        model.fingerprint.get_or_init(|| self.fingerprint().into());
        Ok(model)
    }
}
