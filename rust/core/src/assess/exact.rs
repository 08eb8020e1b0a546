//! One person's evidence and exact posterior under a static model.

use std::sync::{Arc, OnceLock};

use super::gain::{Gain, predict};
use super::{Ability, Belief, Response, Settings, Testable, log_dont_know};
use crate::answers::Answer;
use crate::engine::{Factors, Inference, Posterior, Want};
use crate::model::{Model, Output, Spec, State};
use crate::{Error, Names, Result, error::fail};

/// What every copy of a belief shares.
struct Skills {
    /// The reported variables, in rising order.
    variables: Vec<usize>,
    gain: OnceLock<Result<Gain>>,
}

/// Evidence on a model's probes, and the marginals that follow from it.
#[derive(Clone)]
pub struct Exact {
    pub(super) model: Arc<Model>,
    /// The model before it was given this learner's group and covariates.
    pub(super) origin: Arc<Model>,
    /// The items whose first category is the right one.
    best_first: Arc<[usize]>,
    group: usize,
    skills: Arc<Skills>,
    responses: Vec<(usize, Response)>,
    /// Symbol 1 of each probe holds all its evidence.
    factors: Factors,
    /// The probes with evidence, in order.
    answers: Vec<Answer>,
    posterior: Posterior,
}

impl Exact {
    /// The prior of a group.
    pub fn new(model: Arc<Model>, group: usize) -> Result<Self> {
        let probes = model.design().engine.probes();
        let variables = model.design().reported().collect();
        let mut belief = Self {
            factors: Factors::new(probes, std::iter::repeat_n(2, probes.count())),
            skills: Arc::new(Skills { variables, gain: OnceLock::new() }),
            origin: model.clone(),
            best_first: Arc::default(),
            model,
            group,
            responses: Vec::new(),
            answers: Vec::new(),
            posterior: Posterior::default(),
        };
        belief.update()?;
        Ok(belief)
    }

    /// The prior of the learner whom `settings` describe. An unseen group has effect zero.
    pub fn of(origin: Arc<Model>, settings: &Settings) -> Result<Self> {
        if settings.learner.is_some() {
            fail!(Model, "this test began from a learner, which a Blim or a Network cannot open");
        }
        let (mut model, groups) = (origin.clone(), origin.design().groups());
        if !groups.is_empty() && settings.group.iter().any(|name| groups.find(name).is_none()) {
            model = Arc::new(model.with_groups(settings.group.as_slice())?);
        }
        if !settings.covariates.is_empty() || !model.design().covariates().is_empty() {
            model = Arc::new(model.given(&settings.covariates)?);
        }
        let group = model.design().group(settings.group.as_deref())?;
        Ok(Self { origin, ..Self::new(model, group)? })
    }

    /// Says, before any answer, which items list their right answer first.
    pub fn with_best_first(self, items: Vec<usize>) -> Self {
        Self { best_first: items.into(), ..self }
    }

    /// The model.
    pub fn model(&self) -> &Arc<Model> {
        &self.model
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

    /// Replaces the evidence on an item by that of its responses.
    fn weigh(&mut self, item: usize) {
        let model = self.model.clone();
        let design = model.design();
        let (mut tally, mut unsure) = (vec![0; design.items[item].categories], 0.0);
        for &(_, response) in self.responses.iter().filter(|answer| answer.0 == item) {
            match response {
                Response::Category(category) => tally[category] += 1,
                Response::DontKnow if matches!(&design.spec, Spec::Blim(blim) if blim.dont_know) => {
                    tally[2] += 1
                }
                Response::DontKnow => unsure += 1.0,
                Response::Skipped => {}
            }
        }
        let right = if self.best_first.contains(&item) { 0 } else { design.items[item].right };
        let log_unsure = |class: usize| {
            let success = || model.table(item).map(|row| row[right]);
            let (low, high) = (success().fold(1.0, f64::min), success().fold(0.0, f64::max));
            let height = if high > low {
                (success().nth(class).unwrap_or(low) - low) / (high - low)
            } else {
                0.0
            };
            log_dont_know(height)
        };
        self.set(item, |class| {
            design.log_likelihood(model.cells(), item, class, &tally)
                + if unsure > 0.0 { unsure * log_unsure(class) } else { 0.0 }
        });
    }

    /// Computes the marginals, unless the evidence has probability zero.
    fn update(&mut self) -> Result<()> {
        let Self { model, group, factors, answers, posterior, .. } = self;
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

    /// The single most probable state.
    pub fn most_likely_state(&self) -> State {
        let best = self.infer(Want { best: true, ..Want::EVIDENCE }).best;
        let posterior = Posterior { best, ..self.posterior.clone() };
        self.model.most_likely_state((&self.factors, self.group), (&self.answers, &posterior))
    }

    /// Hands `visit` each possible case's number, its log-probability and the marginals given it.
    pub(super) fn suppose(
        &self,
        variables: &[usize],
        cases: &[Vec<u16>],
        want: Want,
        mut visit: impl FnMut(usize, f64, &[f64]),
    ) {
        let cases: Vec<_> = cases.iter().map(|levels| (&self.answers[..], &levels[..])).collect();
        let evidence = (&self.factors, self.group);
        self.model.suppose(evidence, variables, &cases, want, |case, log, posterior| {
            visit(case, log - self.posterior.log_evidence, &posterior.marginals);
        });
    }

    fn weigh_items_of(&mut self, answers: &[(usize, Response)]) {
        let items: std::collections::BTreeSet<_> = answers.iter().map(|answer| answer.0).collect();
        items.into_iter().for_each(|item| self.weigh(item));
    }
}

impl Belief for Exact {
    fn observe(&mut self, answers: &[(usize, Response)]) -> Result<()> {
        for &(item, response) in answers {
            let is_beyond = || matches!(response, Response::Category(at) if at > self.top(item));
            if item >= self.items().len() || is_beyond() {
                fail!(Data, "this model has no item {item} with an answer {response}");
            }
        }
        let before = self.responses.len();
        self.responses.extend(answers);
        self.weigh_items_of(answers);
        self.update().inspect_err(|_| {
            self.responses.truncate(before);
            self.weigh_items_of(answers);
        })
    }

    fn mastery(&self) -> Vec<f64> {
        self.skills.variables.iter().map(|&at| self.expect(&self.model.mastery(at))).collect()
    }

    fn chances(&self, item: usize) -> Vec<f64> {
        predict(&self.model, item, self.marginals()).collect()
    }
}

impl Testable for Exact {
    fn copy(&self) -> Box<dyn Testable> {
        Box::new(self.clone())
    }

    fn fingerprint(&self) -> &str {
        self.origin.fingerprint()
    }

    fn items(&self) -> &Names {
        &self.model.design().item_names
    }

    fn skills(&self) -> Vec<&str> {
        let names = &self.model.design().variable_names;
        self.skills.variables.iter().map(|&at| names[at].as_str()).collect()
    }

    fn skills_of(&self, item: usize) -> Vec<usize> {
        let parents = &self.model.design().items[item].parents;
        parents.iter().filter_map(|at| self.skills.variables.binary_search(at).ok()).collect()
    }

    fn information_gain(&self, items: &[usize]) -> Result<Vec<f64>> {
        let gain = self.skills.gain.get_or_init(|| Gain::new(&self.model, &self.skills.variables));
        Ok(gain.as_ref().map_err(Error::clone)?.of(self, items))
    }

    fn state(&self) -> State {
        let person = (&self.answers[..], &self.posterior);
        self.model.states((&self.factors, self.group), &[person]).swap_remove(0)
    }

    fn fringes(&self, levels: &[u16]) -> [Vec<usize>; 2] {
        self.model.fringes(levels)
    }

    fn top(&self, item: usize) -> usize {
        self.model.design().items[item].right
    }

    fn answer_name(&self, item: usize, category: usize) -> String {
        let Spec::Network(network) = &self.model.design().spec else { return category.to_string() };
        let node = network.nodes.iter().find(|node| node.name == self.items()[item]);
        node.expect("every item is a node").levels[category].clone()
    }

    fn level_name(&self, skill: usize, level: usize) -> String {
        self.model.design().variables[self.skills.variables[skill]].levels[level].clone()
    }

    fn summarise(&self, summary: &dyn Fn(&[f64]) -> f64) -> Vec<f64> {
        let of = |&at: &usize| summary(&self.marginals()[self.model.design().levels(at)]);
        self.skills.variables.iter().map(of).collect()
    }

    fn abilities(&self) -> Vec<Ability> {
        let design = self.model.design();
        let ability = |&at: &usize| {
            let scale = self.model.scale(at, self.group)?;
            let (mean, se) = scale.moments(&self.marginals()[design.levels(at)]);
            Some(Ability { name: design.variable_names[at].clone(), mean, se })
        };
        self.skills.variables.iter().filter_map(ability).collect()
    }

    fn exact(&self) -> Option<&Exact> {
        Some(self)
    }
}
