//! Responses bound to a model's engine.

use std::sync::Arc;

use rand::RngExt;
use rand::seq::SliceRandom;
use rand_distr::Binomial;

use super::sample::sample;
use super::{EStep, Products, Setup};
use crate::answers::Responses;
use crate::engine::{Bound, Cycles, Impossible, Inference, Mixture, Want, expect};
use crate::model::{Design, Gradients, Model, Spec, impossible};
use crate::parameters::Sensitivities;
use crate::runtime::{Control, Random};
use crate::{Result, error::fail};

/// The responses of each group, ready for passes.
pub struct Data {
    design: Arc<Design>,
    parts: Vec<Part>,
}

struct Part {
    group: usize,
    data: Arc<Responses>,
    /// Nothing if covariates give each person a prior of their own.
    bound: Option<Box<dyn Bound>>,
}

impl Part {
    fn new(
        design: &Design,
        group: usize,
        data: &Arc<Responses>,
        earlier: Option<&dyn Bound>,
    ) -> Result<Self> {
        if group >= design.priors.len() {
            fail!(Model, "there is no group {group} among {}", design.priors.len());
        }
        let aligned = design.align(data)?;
        let (earlier, data) = (earlier.filter(|_| Arc::ptr_eq(&aligned, data)), aligned);
        let bind = || design.engine.clone().bind(data.clone(), design.components, earlier);
        let bound = (!design.is_shifted(&data)).then(bind);
        Ok(Self { group, data, bound })
    }
}

impl Data {
    /// From some groups' positions and responses. Items are matched by name.
    pub fn new(
        design: &Arc<Design>,
        parts: impl IntoIterator<Item = (usize, Arc<Responses>)>,
    ) -> Result<Self> {
        let parts = parts.into_iter().map(|(group, data)| Part::new(design, group, &data, None));
        Ok(Self { design: design.clone(), parts: parts.collect::<Result<_>>()? })
    }

    /// Those who answered any of some `items`, under a `design` with the same groups. That is quick
    /// if few links differ.
    pub fn rebound(&self, design: &Arc<Design>, items: &[String]) -> Result<Self> {
        let mut is_wanted = vec![false; self.design.items.len()];
        for item in items {
            is_wanted[self.design.item_names.position(item)?] = true;
        }
        let anew = |Part { group, data, bound }: &Part| {
            let weight = |(pattern, &weight): (usize, &f64)| {
                let mut counts = false;
                data.for_each_answer(pattern, |answer| counts |= is_wanted[answer.item as usize]);
                if counts { weight } else { 0.0 }
            };
            let some = data.reweighted(data.weights().iter().enumerate().map(weight).collect());
            Part::new(design, *group, &Arc::new(some), bound.as_deref())
        };
        let parts = self.parts.iter().map(anew).collect::<Result<_>>()?;
        Ok(Self { design: design.clone(), parts })
    }

    /// Each group's position and its responses, on the model's items.
    pub fn parts(&self) -> impl Iterator<Item = (usize, &Arc<Responses>)> {
        self.parts.iter().map(|part| (part.group, &part.data))
    }

    /// The cycles of one person's posterior.
    fn cost_of_one(&self) -> f64 {
        self.design.components as f64 * self.design.engine.cost()
    }

    fn cycles(&self, part: &Part) -> Cycles {
        /// A person's own prior takes a few times as long as their posterior.
        const OWN_PRIOR: f64 = 4.0;
        match &part.bound {
            Some(bound) => bound.cycles(),
            None => {
                let plain = part.data.n_patterns() as f64 * self.cost_of_one();
                Cycles { pass: OWN_PRIOR * plain, ..Cycles::of_pass(plain) }
            }
        }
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

    /// The counts that this model expects of so many `answers` from each class of each item, and of
    /// so many `learners` for each row of a prior, who are shared among its components.
    pub fn expected_counts(&self, answers: f64, learners: f64) -> Vec<f64> {
        let (design, mut counts) = (self.design(), vec![0.0; self.cells().len()]);
        let tables = (0..design.items.len()).map(|item| (design.table(item), answers));
        let each = learners / design.components as f64;
        let priors = design.priors.iter().map(|own| (own.start + design.components..own.end, each));
        for (cells, people) in tables.chain(priors) {
            crate::add_scaled(&mut counts[cells.clone()], people, &self.cells()[cells]);
        }
        counts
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
        for Part { group, data, bound } in &self.parts {
            let Some(bound) = bound else {
                log_likelihood +=
                    design.expect_shifted(cells, (data, *group), &mut counts, control)?;
                continue;
            };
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
        self.parts.iter().map(|part| self.cycles(part).pass).sum()
    }

    fn size(&self) -> f64 {
        self.parts.iter().map(|part| self.cycles(part).plain).sum()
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
        let (mut n_patterns, mut cycles) = (0, 0.0);
        for part in &self.parts {
            let n = part.data.weights().iter().filter(|&&weight| weight > 0.0).count();
            let Cycles { each, n_taken, .. } = self.cycles(part);
            n_patterns += n;
            cycles += each + (n - n_taken) as f64 * self.cost_of_one();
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
        let design = &*self.design;
        let n_patterns: usize = self.parts().map(|part| part.1.n_patterns()).sum();
        for &Part { group, ref data, ref bound } in &self.parts {
            let share = data.n_patterns() as f64 / n_patterns as f64;
            let (patterns, weights) = sample(data, share * products.sample as f64);
            let (factors, _) = design.factors(cells, data);
            let prior = design.prior(cells, group);
            let mixture = Mixture::new(&design.engine, prior);
            let gradients = Gradients::new(design, (data, group), sensitivities);
            products.add(&patterns, |patterns, scores| {
                let root = |at: usize| weights[patterns[at] as usize].sqrt();
                let Some(bound) = bound else {
                    for (at, &pattern) in patterns.iter().enumerate() {
                        let answers = data.answers(pattern as usize);
                        let person = (group, &answers[..], data.covariates(pattern as usize));
                        scores.add(root(at), |score| {
                            let add = |cell, count| sensitivities.add(cell, count, score);
                            if let Some(rest) = design.count_shifts((cells, &factors), person, add)
                            {
                                gradients.add(&answers, &rest, score);
                            }
                        });
                    }
                    return control.check();
                };
                let others = bound.each(patterns, (prior, &factors), &mut |at, own| {
                    scores.add(root(at), |score| gradients.add_own(own, score));
                });
                let answers: Vec<_> =
                    others.iter().map(|&at| data.answers(patterns[at] as usize)).collect();
                let people: Vec<_> = answers.iter().map(Vec::as_slice).collect();
                mixture.infer(&people, &factors, Want::COUNTS, &mut |turn, posterior| {
                    let Some(posterior) = posterior else { return };
                    scores.add(root(others[turn]), |score| {
                        gradients.add(people[turn], posterior, score);
                    });
                });
                control.check()
            })?;
        }
        Ok(())
    }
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
