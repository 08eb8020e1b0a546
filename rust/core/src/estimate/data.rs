//! Responses bound to a model's engine.

use std::sync::Arc;

use rand::RngExt;
use rand::seq::SliceRandom;
use rand_distr::Binomial;

use super::{EStep, Products, Setup};
use crate::answers::Responses;
use crate::engine::{Bound, Impossible, Inference, Mixture, Want, expect};
use crate::model::{Design, Model, Spec, impossible};
use crate::parameters::Sensitivities;
use crate::runtime::{Control, Random};
use crate::{Result, error::fail};

/// The responses of each group, ready for passes.
pub struct Data {
    design: Arc<Design>,
    parts: Vec<(usize, Arc<Responses>, Box<dyn Bound>)>,
}

impl Data {
    /// From some groups' positions and responses. Items are matched by name.
    pub fn new(
        design: &Arc<Design>,
        parts: impl IntoIterator<Item = (usize, Arc<Responses>)>,
    ) -> Result<Self> {
        let bind = |(group, data): (usize, Arc<Responses>)| {
            if group >= design.priors.len() {
                fail!(Model, "there is no group {group} among {}", design.priors.len());
            }
            let data = design.align(&data)?;
            Ok((group, data.clone(), design.engine.clone().bind(data, design.components)))
        };
        Ok(Self {
            design: design.clone(),
            parts: parts.into_iter().map(bind).collect::<Result<_>>()?,
        })
    }

    /// Each group's position and its responses, on the model's items.
    pub fn parts(&self) -> impl Iterator<Item = (usize, &Arc<Responses>)> {
        self.parts.iter().map(|(group, data, _)| (*group, data))
    }

    /// Whether anyone answered each item.
    pub fn answered(&self) -> Vec<bool> {
        let mut answered = vec![false; self.design.items.len()];
        for (_, data) in self.parts() {
            answered.iter_mut().zip(data.answered_items()).for_each(|(any, here)| *any |= here);
        }
        answered
    }

    /// The groups that nobody is in.
    pub fn absent(&self) -> Vec<usize> {
        let mut is_present = vec![false; self.design.priors.len()];
        self.parts().for_each(|(group, data)| is_present[group] |= data.total_weight() > 0.0);
        (0..is_present.len()).filter(|&group| !is_present[group]).collect()
    }

    /// The log-likelihood of the model that gives each pattern its observed frequency. Else why
    /// the answers are no contingency table.
    pub fn saturated(&self) -> std::result::Result<f64, &'static str> {
        self.parts().try_fold(0.0, |sum, (_, data)| {
            if self.design.is_shifted(data) {
                return Err("covariates give each person a prior of their own");
            }
            let total = data.total_weight();
            data.irregularity().map_or_else(
                || {
                    Ok(sum
                        - total
                            * data
                                .weights()
                                .iter()
                                .map(|weight| crate::surprise(weight / total))
                                .sum::<f64>())
                },
                Err,
            )
        })
    }
}

impl Model {
    /// The parameters that no answer bears on, given whether anyone `answered` each item,
    /// and the groups that are `absent`.
    pub fn idle(&self, answered: &[bool], absent: &[usize]) -> Result<Vec<usize>> {
        let design = self.design();
        if !answered.contains(&true) {
            fail!(
                Data,
                "there is nothing to fit: nobody with a positive weight answered any of the \
                 model's items"
            );
        }
        // An item's table is told apart from the prior by the cells that a parameter reaches.
        let mut counts = vec![1.0; design.space.n_cells()];
        (0..answered.len())
            .filter(|&item| !answered[item])
            .for_each(|item| counts[design.table(item)].fill(0.0));
        absent.iter().for_each(|&group| counts[design.priors[group].clone()].fill(0.0));
        let exposure = design.space.exposure(self.values(), &counts);
        let unreached = if let Spec::Blim(blim) = &design.spec {
            blim.unreached(answered)?
        } else {
            Vec::new()
        };
        let is_idle = |&at: &usize| {
            let item = || design.item_names.find(&design.space.parameters()[at].label.owner);
            exposure[at] == 0.0
                || (unreached.contains(&true) && item().is_some_and(|item| unreached[item]))
        };
        Ok((0..exposure.len()).filter(is_idle).collect())
    }

    /// This model's part of a problem.
    pub fn setup<'a>(&'a self, idle: &'a [usize]) -> Setup<'a> {
        Setup {
            space: &self.design().space,
            start: self.values(),
            pseudo_counts: &self.design().pseudo_counts,
            idle,
        }
    }
}

impl EStep for Data {
    fn expect(&self, cells: &[f64], control: &Control) -> Result<(f64, Vec<f64>)> {
        let (design, mut counts, mut log_likelihood) = (&self.design, vec![0.0; cells.len()], 0.0);
        for (group, data, bound) in &self.parts {
            if design.is_shifted(data) {
                log_likelihood +=
                    design.expect_shifted(cells, (data, *group), &mut counts, control)?;
                continue;
            }
            let factors = design.factors(cells, data);
            let found = expect(
                &design.engine,
                &**bound,
                data,
                design.prior(cells, *group),
                &factors.0,
                control,
            );
            let found = found.map_err(|Impossible(pattern)| impossible(data, pattern))?;
            log_likelihood += design.gather(&found, *group, data, &factors, &mut counts);
        }
        control.check()?;
        Ok((log_likelihood, counts))
    }

    fn cost(&self) -> f64 {
        let Design { engine, components, .. } = &*self.design;
        let cost = |(_, data, bound): &(usize, Arc<Responses>, Box<dyn Bound>)| {
            let alone = (data.n_patterns() * components) as f64 * engine.cost();
            if self.design.is_shifted(data) { alone } else { bound.cost(*components) }
        };
        self.parts.iter().map(cost).sum()
    }

    fn n_people(&self) -> f64 {
        self.parts().map(|(_, data)| data.total_weight()).sum()
    }

    fn resample(&self, random: &mut Random) -> Result<Box<dyn EStep>> {
        let redraw = |(group, data): (usize, &Arc<Responses>)| {
            (
                group,
                Arc::new(data.reweighted(multinomial(
                    data.total_weight().round().max(1.0) as u64,
                    data.weights(),
                    random,
                ))),
            )
        };
        Ok(Box::new(Self::new(&self.design, self.parts().map(redraw))?))
    }

    fn cost_of_scores(&self) -> Option<(usize, f64)> {
        let Design { engine, components, .. } = &*self.design;
        let (mut n_patterns, mut cycles) = (0, 0.0);
        for (_, data, bound) in &self.parts {
            let n = data.weights().iter().filter(|&&weight| weight > 0.0).count();
            let (share, each) = bound.cost_of_each();
            n_patterns += n;
            cycles +=
                n as f64 * (share * each + (1.0 - share) * *components as f64 * engine.cost());
        }
        Some((n_patterns, cycles / n_patterns.max(1) as f64))
    }

    fn add_scores(
        &self,
        cells: &[f64],
        sensitivities: &Sensitivities,
        products: &mut Products,
        control: &Control,
    ) -> Result<()> {
        let (design, n) = (&*self.design, products.size());
        let n_patterns: usize = self.parts().map(|part| part.1.n_patterns()).sum();
        for &(group, ref data, ref bound) in &self.parts {
            let share = data.n_patterns() as f64 / n_patterns as f64;
            let (patterns, step) = sample(data.weights(), share * products.sample as f64);
            let (factors, _) = design.factors(cells, data);
            let (prior, first_cell) = (design.prior(cells, group), design.priors[group].start);
            let mixture = Mixture::new(&design.engine, prior);
            products.add(&patterns, |patterns, scores| {
                let roots: Vec<_> = patterns
                    .iter()
                    .map(|&at| data.weights()[at as usize].max(step).sqrt())
                    .collect();
                let mut add = |at: usize, cell: usize, count: f64| {
                    sensitivities.add(cell, roots[at] * count, &mut scores[at * n..]);
                };
                if design.is_shifted(data) {
                    for (at, &pattern) in patterns.iter().enumerate() {
                        let person = (&**data, group, pattern as usize);
                        design.count_person((cells, &factors), person, |cell, count| {
                            add(at, cell, count)
                        });
                    }
                    return control.check();
                }
                let others = bound.each(patterns, (prior, &factors), &mut |at, own| {
                    own.prior.iter().for_each(|&(cell, count)| add(at, first_cell + cell, count));
                    for (answer, classes) in &own.answers {
                        design.for_each_count(data, *answer, classes, |cell, count| {
                            add(at, cell, count)
                        });
                    }
                });
                let answers: Vec<_> =
                    others.iter().map(|&at| data.answers(patterns[at] as usize)).collect();
                let people: Vec<_> = answers.iter().map(Vec::as_slice).collect();
                mixture.infer(&people, &factors, Want::COUNTS, &mut |turn, posterior| {
                    let Some(posterior) = posterior else { return };
                    let add = |cell, count| add(others[turn], cell, count);
                    design.count_posterior((data, group), people[turn], posterior, add);
                });
                control.check()
            })?;
        }
        Ok(())
    }
}

/// A systematic sample of at most about `n` patterns, in proportion to their `weights`, and the
/// weight that each stands for unless its own is larger.
fn sample(weights: &[f64], n: f64) -> (Vec<u32>, f64) {
    // A heavy pattern fills one place only, which leaves a shorter step for the others.
    let mut step = f64::INFINITY;
    for _ in 0..30 {
        let (light, places) = weights.iter().fold((0.0, n), |(light, places), &weight| {
            if weight < step { (light + weight, places) } else { (light, places - 1.0) }
        });
        match light / places.max(1.0) {
            shorter if shorter > 0.0 && shorter < 0.95 * step => step = shorter,
            last => {
                step = last.min(step);
                break;
            }
        }
    }
    let mut owed = step / 2.0;
    let is_drawn = |&at: &u32| {
        let weight = weights[at as usize];
        owed += weight.min(step);
        let is_drawn = weight > 0.0 && owed >= step;
        owed -= if is_drawn { step } else { 0.0 };
        is_drawn
    };
    ((0..weights.len() as u32).filter(is_drawn).collect(), step)
}

/// For each of `weights`, its part in each of `n` random folds. A weight that stands for several
/// people is shared out. If none does, the folds are of even size.
pub fn deal(weights: &[f64], n: usize, random: &mut Random) -> Result<Vec<f64>> {
    if n == 0 {
        fail!(Model, "people cannot be dealt into 0 folds");
    }
    let mut dealt = vec![0.0; weights.len() * n];
    if weights.iter().all(|&weight| weight <= 1.0) {
        let mut people: Vec<_> = (0..weights.len()).filter(|&at| weights[at] > 0.0).collect();
        people.shuffle(random);
        people.iter().enumerate().for_each(|(turn, &at)| dealt[at * n + turn % n] = weights[at]);
        return Ok(dealt);
    }
    for (own, &weight) in dealt.chunks_mut(n).zip(weights) {
        own.copy_from_slice(&multinomial(weight as u64, &vec![1.0; n], random));
        own[random.random_range(0..n)] += weight.fract();
    }
    Ok(dealt)
}

/// The frequencies of `n` draws in proportion to `weights`.
pub(crate) fn multinomial(n: u64, weights: &[f64], random: &mut Random) -> Vec<f64> {
    let mut mass: f64 = weights.iter().sum();
    let mut left = n;
    let draw = |&weight: &f64| {
        let chance = if weight > 0.0 { weight / mass.max(weight) } else { 0.0 };
        let drawn = Binomial::new(left, chance).map_or(0, |binomial| random.sample(binomial));
        (left, mass) = (left - drawn, mass - weight);
        drawn as f64
    };
    weights.iter().map(draw).collect()
}

#[cfg(test)]
#[test]
fn a_sample_stands_for_all_the_weight() {
    let weights: Vec<_> = (0..1000).map(|at| [0.0, 1.0, 2.5, 90.0][at % 4]).collect();
    let (drawn, step) = sample(&weights, 400.0);
    let total: f64 = drawn.iter().map(|&at| weights[at as usize].max(step)).sum();
    assert!(
        (380..=400).contains(&drawn.len()) && (total - weights.iter().sum::<f64>()).abs() <= step
    );
    assert_eq!(sample(&weights, 1000.0).0.len(), 750);
}
