//! Settings checked against a model, and the constraints on which items may come next.

use std::collections::BTreeMap;
use std::sync::Arc;

use rand::RngExt;

use super::gain::Gain;
use super::{Assessment, Belief, Hypothesis, Instance, Question, Response, Select, Settings, Stop};
use crate::engine::Want;
use crate::model::{Design, Model, Spec};
use crate::numeric::lanes::log_add;
use crate::runtime::random;
use crate::structure::sets;
use crate::{Result, error::fail};

/// A hypothesis as cases to suppose: first itself, then the ways in which it first fails.
pub(super) struct Cases {
    pub variables: Vec<usize>,
    pub cases: Vec<Vec<u16>>,
    pub prior_log_odds: f64,
}

impl Cases {
    fn new(hypothesis: &Hypothesis, design: &Design, start: &Belief) -> Result<Self> {
        let (mut variables, mut cases) = (Vec::new(), vec![Vec::new()]);
        for (name, &level) in hypothesis {
            let variable = design.variable_names.position(name)?;
            let n = design.levels(variable).len();
            if level >= n {
                fail!(
                    Model,
                    "{name:?} has {n} levels, counted from 0, so it cannot be at level {level}"
                );
            }
            let failures: Vec<_> = (0..n)
                .filter(|&other| other != level)
                .map(|other| [&cases[0][..], &[other as u16]].concat())
                .collect();
            cases.extend(failures);
            cases[0].push(level as u16);
            variables.push(variable);
        }
        let mut found = Self { variables, cases, prior_log_odds: 0.0 };
        found.prior_log_odds = found.log_odds(start);
        if !found.prior_log_odds.is_finite() {
            fail!(
                Model,
                "the hypothesis {hypothesis:?} is certain or impossible before any answer, so no \
                 test can weigh it"
            );
        }
        Ok(found)
    }

    pub fn log_odds(&self, belief: &Belief) -> f64 {
        let mut logs = [f64::NEG_INFINITY; 2];
        belief.suppose(&self.variables, &self.cases, Want::EVIDENCE, |case, log, _| {
            logs[case.min(1)] = log_add(logs[case.min(1)], log)
        });
        logs[0] - logs[1]
    }
}

/// A model with settings. Many tests, on many threads, can share one.
pub struct Plan {
    pub(super) model: Arc<Model>,
    pub(super) settings: Settings,
    pub(super) start: Belief,
    pub(super) targets: Vec<usize>,
    pub(super) gain: Gain,
    pub(super) hypotheses: BTreeMap<Hypothesis, Cases>,
    pub(super) costs: Vec<f64>,
    /// For [`Select::LeastSimilar`], the variables that each item draws on.
    pub(super) content: Vec<Vec<u64>>,
    /// How many questions each item has.
    supply: Vec<u32>,
    exposure: Vec<(usize, f64)>,
    /// The items of each quota.
    areas: Vec<Vec<u64>>,
}

impl Stop {
    /// Checks the thresholds and collects the hypotheses.
    fn check<'a>(&'a self, hypotheses: &mut Vec<&'a Hypothesis>) -> Result<()> {
        match self {
            Self::Probability(p) | Self::Decided(p) if !(0.0..=1.0).contains(p) => {
                fail!(Model, "a stopping probability must be from 0 to 1, got {p}")
            }
            Self::Entropy(bits) | Self::Gain(bits) if !(0.0..).contains(bits) => {
                fail!(Model, "a number of bits cannot be {bits}")
            }
            Self::Sprt { false_pass, false_fail, .. }
                if !(*false_pass > 0.0 && *false_fail > 0.0 && false_pass + false_fail < 1.0) =>
            {
                fail!(
                    Model,
                    "the error rates must be positive and sum to less than 1, got {false_pass} \
                     and {false_fail}"
                )
            }
            Self::Sprt { hypothesis, .. } => hypotheses.push(hypothesis),
            Self::Any(rules) | Self::All(rules) => {
                rules.iter().try_for_each(|rule| rule.check(hypotheses))?
            }
            _ => {}
        }
        Ok(())
    }

    /// The number of questions at which it is sure to stop.
    fn limit(&self) -> usize {
        match self {
            Self::Questions(n) => *n,
            Self::Any(rules) => rules.iter().map(Self::limit).min().unwrap_or(usize::MAX),
            Self::All(rules) => rules.iter().map(Self::limit).max().unwrap_or(usize::MAX),
            _ => usize::MAX,
        }
    }
}

impl Plan {
    /// Checks every name and number in `settings`.
    pub fn new(model: Arc<Model>, settings: Settings) -> Result<Arc<Self>> {
        let design = model.design();
        let (names, n) = (&design.item_names, design.items.len());
        let start = Belief::new(model.clone(), design.group(settings.group.as_deref())?)?;
        let mut supply = vec![u32::from(settings.instances.is_none()); n];
        for (name, instances) in settings.instances.iter().flatten() {
            let mut seen = hashbrown::HashSet::new();
            if let Some(twice) = instances.iter().find(|&instance| !seen.insert(instance)) {
                fail!(Model, "item {name:?} lists the instance {} twice", serde_json::json!(twice));
            }
            supply[names.position(name)?] = instances.len() as u32;
        }
        for name in &settings.exclude {
            supply[names.position(name)?] = 0;
        }
        let mut costs = vec![1.0; n];
        for (name, &cost) in &settings.costs {
            if !(cost > 0.0 && cost.is_finite()) {
                fail!(Model, "the cost of {name:?} is {cost}; expected a positive number");
            }
            costs[names.position(name)?] = cost;
        }
        let share = |(name, &share): (&String, &f64)| match (0.0..=1.0).contains(&share) {
            true => Ok((names.position(name)?, share)),
            false => {
                fail!(Model, "the exposure of {name:?} is {share}; expected a share from 0 to 1")
            }
        };
        let exposure = settings.exposure.iter().map(share).collect::<Result<_>>()?;
        if settings.among_best == 0
            || settings.budget.is_some_and(|budget| !(0.0..).contains(&budget))
        {
            fail!(Model, "among_best must be at least 1, and a budget cannot be negative");
        }
        let area = |quota: &super::Quota| {
            let items = sets::of(
                n,
                quota.items.iter().map(|name| names.position(name)).collect::<Result<Vec<_>>>()?,
            );
            let most = sets::members(&items)
                .map(|item| supply[item] as usize)
                .sum::<usize>()
                .min(settings.stop.limit());
            if quota.least > most.min(quota.most.unwrap_or(usize::MAX)) {
                fail!(
                    Model,
                    "the quota on {} needs {} questions, which its own limit, the pool or the \
                     question limit rules out",
                    crate::error::some_names(&quota.items),
                    quota.least
                );
            }
            Ok(items)
        };
        let areas = settings.quotas.iter().map(area).collect::<Result<_>>()?;

        let (mut wanted, mut targets, mut content) =
            (Vec::new(), design.reported().collect(), Vec::new());
        settings.stop.check(&mut wanted)?;
        match &settings.select {
            Select::InformationGain { targets: Some(named) }
            | Select::PosteriorVariance { targets: Some(named) }
            | Select::ClassificationError { targets: Some(named) } => {
                let named = crate::Names::new(named.clone())?;
                targets = named
                    .iter()
                    .map(|name| design.variable_names.position(name))
                    .collect::<Result<Vec<_>>>()?;
                if targets.is_empty() {
                    fail!(Model, "a selection rule needs at least one target");
                }
            }
            Select::WeightOfEvidence(hypothesis) => wanted.push(hypothesis),
            Select::LeastSimilar => {
                content = design
                    .items
                    .iter()
                    .map(|item| sets::of(design.variables.len(), item.parents.iter().copied()))
                    .collect();
                if let Spec::Blim(blim) = &design.spec {
                    content
                        .iter_mut()
                        .zip(blim.structure.necessary()?)
                        .for_each(|(own, below)| sets::unite(own, &below));
                }
            }
            _ => {}
        }
        let cases = |hypothesis: &Hypothesis| {
            Ok((hypothesis.clone(), Cases::new(hypothesis, design, &start)?))
        };
        let hypotheses = wanted.into_iter().map(cases).collect::<Result<_>>()?;
        let gain = match settings.select {
            Select::InformationGain { .. } => Gain::new(&model, &targets)?,
            _ => Gain::new(&model, &design.reported().collect::<Vec<_>>())
                .or_else(|_| Gain::new(&model, &(0..design.variables.len()).collect::<Vec<_>>()))?,
        };
        Ok(Arc::new(Self {
            model,
            settings,
            start,
            targets,
            gain,
            hypotheses,
            costs,
            content,
            supply,
            exposure,
            areas,
        }))
    }

    /// The model.
    pub fn model(&self) -> &Arc<Model> {
        &self.model
    }

    /// The settings.
    pub fn settings(&self) -> &Settings {
        &self.settings
    }

    /// An item's instances, if the test has instances.
    pub fn instances(&self, item: usize) -> Option<&[Instance]> {
        let all = self.settings.instances.as_ref()?;
        Some(all.get(&self.model.design().item_names[item]).map_or(&[], Vec::as_slice))
    }

    pub(super) fn check(
        &self,
        Question { item, instance }: Question,
        response: Response,
    ) -> Result<()> {
        let design = self.model.design();
        if item >= design.items.len()
            || instance.is_some_and(|at| self.instances(item).is_none_or(|all| at >= all.len()))
        {
            fail!(Data, "this test has no item {item} with instance {instance:?}");
        }
        match response {
            Response::Category(category) if category > design.items[item].right => {
                fail!(
                    Data,
                    "an answer to {:?} must be from 0 to {}, got {category}",
                    design.item_names[item],
                    design.items[item].right
                )
            }
            _ => Ok(()),
        }
    }
}

impl Assessment {
    /// The items that may come next, and whether a quota still needs one of them.
    pub fn candidates(&self) -> (Vec<usize>, bool) {
        let plan = &*self.plan;
        let mut left = plan.supply.clone();
        for (question, _) in self
            .history
            .iter()
            .filter(|entry| entry.0.instance.is_some() == plan.settings.instances.is_some())
        {
            left[question.item] = left[question.item].saturating_sub(1);
        }
        if !plan.exposure.is_empty() {
            let random = &mut random(self.seed, 0);
            plan.exposure
                .iter()
                .filter(|(_, share)| !random.random_bool(*share))
                .for_each(|&(item, _)| left[item] = 0);
        }
        if let Some(budget) = plan.settings.budget {
            let spent: f64 = self.history.iter().map(|entry| plan.costs[entry.0.item]).sum();
            (0..left.len())
                .filter(|&item| spent + plan.costs[item] > budget * (1.0 + 1e-12))
                .for_each(|item| left[item] = 0);
        }
        let used =
            |area: &[u64]| sets::members(area).map(|item| self.asked[item] as usize).sum::<usize>();
        let quotas = || plan.settings.quotas.iter().zip(&plan.areas);
        for (_, area) in
            quotas().filter(|(quota, area)| quota.most.is_some_and(|most| used(area) >= most))
        {
            sets::members(area).for_each(|item| left[item] = 0);
        }
        // Minimums are served first, so that no question limit can cut one short.
        let short: Vec<_> = quotas()
            .filter(|(quota, area)| used(area) < quota.least)
            .map(|(_, area)| area)
            .collect();
        let open = (0..left.len()).filter(|&item| left[item] > 0);
        let owed: Vec<_> =
            open.clone().filter(|&item| short.iter().any(|area| sets::has(area, item))).collect();
        if owed.is_empty() { (open.collect(), false) } else { (owed, true) }
    }
}
