//! One person's evidence and posterior.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::answers::Answer;
use crate::engine::{Factors, Inference, Posterior, Want};
use crate::model::blim::{DONT_KNOW_MASTERED, DONT_KNOW_UNMASTERED};
use crate::model::{Model, Output, Spec, State};
use crate::{Error, Result, error::fail};

/// What a learner did with a question.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Response {
    /// Nothing, which is no evidence.
    Skipped,
    /// They said that they do not know.
    DontKnow,
    /// They answered in this category: 0 is wrong and 1 is right, unless the item has more.
    #[serde(untagged)]
    Category(usize),
}

impl std::fmt::Display for Response {
    fn fmt(&self, to: &mut std::fmt::Formatter) -> std::fmt::Result {
        match self {
            Self::Skipped => write!(to, "skipped"),
            Self::DontKnow => write!(to, "don't know"),
            Self::Category(category) => write!(to, "{category}"),
        }
    }
}

/// Evidence on a model's probes, and the marginals that follow from it.
#[derive(Clone)]
pub struct Belief {
    pub(super) model: Arc<Model>,
    group: usize,
    /// Symbol 1 of each probe holds all its evidence.
    factors: Factors,
    /// The probes with evidence, in order.
    answers: Vec<Answer>,
    pub(super) posterior: Posterior,
}

impl Belief {
    /// The prior of a group.
    pub fn new(model: Arc<Model>, group: usize) -> Result<Self> {
        let probes = model.design().engine.probes();
        let factors = Factors::new(probes, std::iter::repeat_n(2, probes.count()));
        let mut belief =
            Self { model, group, factors, answers: Vec::new(), posterior: Posterior::default() };
        belief.update()?;
        Ok(belief)
    }

    /// The posterior given a likelihood for each level of some named variables or items. Hard
    /// evidence is a likelihood with one positive entry.
    pub fn given(model: Arc<Model>, group: usize, evidence: &[(String, Vec<f64>)]) -> Result<Self> {
        let (mut belief, design) = (Self::new(model.clone(), group)?, model.design());
        for (name, likelihood) in evidence {
            let (probe, levels, rows): (_, _, Vec<f64>) = match design.variable_names.find(name) {
                Some(variable) => (
                    design.variables[variable].probe,
                    design.levels(variable).len(),
                    likelihood.clone(),
                ),
                None => {
                    let item = design.item_names.position(name)?;
                    (
                        item,
                        design.items[item].categories,
                        model
                            .table(item)
                            .map(|row| row.iter().zip(likelihood).map(|(p, l)| p * l).sum())
                            .collect(),
                    )
                }
            };
            if likelihood.len() != levels
                || likelihood.iter().any(|p| !(0.0..f64::INFINITY).contains(p))
            {
                fail!(
                    Data,
                    "the evidence on {name:?} must be a likelihood, 0 or more, for each of its \
                     levels; got {likelihood:?}"
                );
            }
            belief.set(probe, |class| rows[class].ln());
        }
        if belief.update().is_ok() {
            return Ok(belief);
        }
        // Name the first finding that the ones before it rule out.
        let (last, before) = evidence.split_last().expect("the prior alone is possible");
        Self::given(model, group, before)?;
        let given = crate::error::some_names(before.iter().map(|finding| &finding.0));
        fail!(
            Data,
            "the evidence on {:?} has probability zero{}{given}",
            last.0,
            if before.is_empty() { "" } else { ", given that on " }
        )
    }

    /// Replaces the evidence on a probe by a log-likelihood for each class.
    fn set(&mut self, probe: usize, log_likelihood: impl Fn(usize) -> f64) {
        let answer = Answer { item: probe as u32, symbol: 1 };
        self.factors.set(answer, log_likelihood);
        if let Err(place) = self.answers.binary_search(&answer) {
            self.answers.insert(place, answer);
        }
    }

    /// Replaces the evidence on an item by that of some responses.
    pub(super) fn set_responses(&mut self, item: usize, responses: impl Iterator<Item = Response>) {
        let model = self.model.clone();
        let design = model.design();
        let (mut tally, mut unsure) = (vec![0; design.items[item].categories], 0.0);
        for response in responses {
            match response {
                Response::Category(category) => tally[category] += 1,
                Response::DontKnow if matches!(&design.spec, Spec::Blim(blim) if blim.dont_know) => {
                    tally[2] += 1
                }
                Response::DontKnow => unsure += 1.0,
                Response::Skipped => {}
            }
        }
        // A model that was fitted without "don't know" takes the default rates at its weakest and
        // strongest class, and a straight line between.
        let log_unsure = |class: usize| {
            let success = || model.table(item).map(|row| row[design.items[item].right]);
            let (low, high) = (success().fold(1.0, f64::min), success().fold(0.0, f64::max));
            let height = if high > low {
                (success().nth(class).unwrap_or(low) - low) / (high - low)
            } else {
                0.0
            };
            (DONT_KNOW_UNMASTERED + height * (DONT_KNOW_MASTERED - DONT_KNOW_UNMASTERED)).ln()
        };
        self.set(item, |class| {
            design.log_likelihood(model.cells(), item, class, &tally)
                + if unsure > 0.0 { unsure * log_unsure(class) } else { 0.0 }
        });
    }

    /// Computes the marginals, unless the evidence has probability zero.
    pub(super) fn update(&mut self) -> Result<()> {
        let Self { model, group, factors, answers, posterior } = self;
        let found = model.inference(*group).one(answers, factors, Want::MARGINALS);
        *posterior = found.ok_or_else(|| {
            Error::Data("this evidence has probability zero under the model".into())
        })?;
        Ok(())
    }

    /// The probability of each class of each probe.
    pub fn marginals(&self) -> &[f64] {
        &self.posterior.marginals
    }

    /// A weighted sum of marginals, such as [`Model::mastery`].
    pub fn expect(&self, output: &Output) -> f64 {
        output.iter().map(|&(place, weight)| weight * self.marginals()[place]).sum::<f64>().min(1.0)
    }

    /// The probabilities of every variable and item by name, for a belief [`Self::given`] `evidence`.
    pub fn of_nodes(&self, evidence: &[(String, Vec<f64>)]) -> Vec<(String, Vec<f64>)> {
        let design = self.model.design();
        let variables = design
            .variable_names
            .iter()
            .enumerate()
            .map(|(at, name)| (name.clone(), self.marginals()[design.levels(at)].to_vec()));
        let item = |(item, name): (usize, &String)| {
            let mut probabilities = vec![0.0; design.items[item].categories];
            let finding = evidence.iter().find(|finding| finding.0 == *name);
            for (row, &share) in self
                .model
                .table(item)
                .zip(&self.marginals()[design.engine.probes().classes(item)])
                .filter(|pair| *pair.1 > 0.0)
            {
                let row: Vec<_> = row
                    .iter()
                    .enumerate()
                    .map(|(at, p)| p * finding.map_or(1.0, |finding| finding.1[at]))
                    .collect();
                crate::add_scaled(&mut probabilities, share / row.iter().sum::<f64>(), &row);
            }
            (name.clone(), probabilities)
        };
        let leaves = design
            .item_names
            .iter()
            .enumerate()
            .filter(|(_, name)| design.variable_names.find(name).is_none());
        variables.chain(leaves.map(item)).collect()
    }

    /// The mastery of each reported variable.
    pub fn mastery(&self) -> Vec<f64> {
        self.model
            .design()
            .reported()
            .map(|variable| self.expect(&self.model.mastery(variable)))
            .collect()
    }

    fn infer(&self, want: Want) -> Posterior {
        self.model
            .inference(self.group)
            .one(&self.answers, &self.factors, want)
            .unwrap_or_else(|| self.posterior.clone())
    }

    /// The entropy of the hidden state, in bits.
    pub fn entropy(&self) -> f64 {
        self.infer(Want { entropy: true, ..Want::MARGINALS }).entropy / std::f64::consts::LN_2
    }

    /// The most likely state.
    pub fn state(&self) -> State {
        let best = self.infer(Want { best: true, ..Want::EVIDENCE }).best;
        self.model.state(
            (&self.answers, &self.factors, self.group),
            &Posterior { best, ..self.posterior.clone() },
        )
    }

    /// The least, over the reported variables, of the probability of the most likely level.
    pub(super) fn least_decided(&self) -> f64 {
        let design = self.model.design();
        design
            .reported()
            .map(|at| self.marginals()[design.levels(at)].iter().copied().fold(0.0, f64::max))
            .fold(1.0, f64::min)
    }

    /// Hands `visit` each possible case's number, its log-probability and the marginals given it.
    pub(super) fn suppose(
        &self,
        variables: &[usize],
        cases: &[Vec<u16>],
        want: Want,
        mut visit: impl FnMut(usize, f64, &[f64]),
    ) {
        self.model.suppose(
            (&self.answers, &self.factors, self.group),
            variables,
            cases,
            want,
            |case, log, posterior| {
                visit(case, log - self.posterior.log_evidence, &posterior.marginals);
            },
        );
    }
}
