//! Settings checked against a belief, and the constraints on which items may come next.

use std::collections::BTreeMap;
use std::sync::Arc;

use hashbrown::HashSet;
use rand::RngExt;

use super::gain::Gain;
use super::hypothesis::Cases;
use super::settings::USUAL_LENGTH;
use super::{Assessment, Exact, Hypothesis, Instance, Quota, Select, Settings, Stop, Testable};
use crate::error::{fail, some_names};
use crate::model::{Model, Spec};
use crate::runtime::random;
use crate::structure::sets;
use crate::{Error, Names, Result};

/// A belief to start from, with settings. Many tests, on many threads, can share one.
pub struct Plan {
    pub(super) settings: Settings,
    start: Box<dyn Testable>,
    /// The variables whose loss the selection rule lowers.
    pub(super) targets: Vec<usize>,
    /// The gain on named targets. Without those, the belief gives the gain on its skills.
    pub(super) gain: Option<Gain>,
    pub(super) hypotheses: BTreeMap<Hypothesis, Cases>,
    pub(super) costs: Vec<f64>,
    /// For [`Select::LeastSimilar`], the variables that each item draws on.
    pub(super) content: Vec<Vec<u64>>,
    /// How many questions each item has.
    supply: Vec<u32>,
    /// The items of each quota.
    areas: Vec<Vec<u64>>,
    pilot: Names,
}

impl Settings {
    /// Checks what needs no model.
    fn check(&self) -> Result<()> {
        for (name, instances) in self.instances.iter().flatten() {
            let mut seen = HashSet::new();
            if let Some(twice) = instances.iter().find(|&instance| !seen.insert(instance)) {
                fail!(Model, "item {name:?} lists the instance {} twice", serde_json::json!(twice));
            }
        }
        if let Some((name, cost)) = self.costs.iter().find(|(_, x)| !(**x > 0.0 && x.is_finite())) {
            fail!(Model, "the cost of {name:?} is {cost}; expected a positive number");
        }
        if let Some((name, share)) = self.exposure.iter().find(|(_, x)| !(0.0..=1.0).contains(*x)) {
            fail!(Model, "the exposure of {name:?} is {share}; expected a share from 0 to 1");
        }
        if self.among_best == 0 || self.budget.is_some_and(|budget| !(0.0..).contains(&budget)) {
            fail!(Model, "among_best must be at least 1, and a budget cannot be negative");
        }
        if let Some(n) = self.n_pilot.filter(|&n| n > self.pilot.len()) {
            fail!(Model, "n_pilot is {n}, but there are {} pilot items", self.pilot.len());
        }
        self.stop.parts().into_iter().try_for_each(Stop::check)
    }

    /// The variables that the selection rule names.
    fn targets(&self) -> Option<&Vec<String>> {
        match &self.select {
            Select::InformationGain { targets }
            | Select::PosteriorVariance { targets }
            | Select::ClassificationError { targets } => targets.as_ref(),
            _ => None,
        }
    }
}

/// The joint posterior of `belief`, or the error that `what` needs one.
pub fn joint<'a>(belief: &'a dyn Testable, what: &str) -> Result<&'a Exact> {
    belief.exact().ok_or_else(|| {
        Error::Model(format!(
            "{what} needs the joint posterior of a Blim or a Network, which this model lacks"
        ))
    })
}

/// The positions of those of the named variables that the model has.
fn variables(model: &Model, named: &[String]) -> Result<Vec<usize>> {
    let all = &model.design().variable_names;
    let found: Vec<_> = Names::new(named.to_vec())?.iter().filter_map(|at| all.find(at)).collect();
    if found.is_empty() {
        fail!(Model, "a selection rule needs at least one target that the model has");
    }
    Ok(found)
}

/// What each item draws on. In a BLIM that includes its prerequisites.
fn content(belief: &dyn Testable) -> Result<Vec<Vec<u64>>> {
    let Some(exact) = belief.exact() else {
        let (items, n) = (0..belief.items().len(), belief.skills().len());
        return Ok(items.map(|item| sets::of(n, belief.skills_of(item))).collect());
    };
    let design = exact.model.design();
    let parents = design.items.iter().map(|item| item.parents.iter().copied());
    let mut content: Vec<_> = parents.map(|own| sets::of(design.variables.len(), own)).collect();
    if let Spec::Blim(blim) = &design.spec {
        let below = blim.structure.necessary()?;
        content.iter_mut().zip(below).for_each(|(own, below)| sets::unite(own, &below));
    }
    Ok(content)
}

impl Plan {
    /// A plan for a new learner under a static model.
    pub fn new(model: Arc<Model>, settings: Settings) -> Result<Arc<Self>> {
        Self::over(Box::new(Exact::of(model, &settings)?), settings)
    }

    /// A plan that starts from any belief. Checks every name and number in `settings`.
    pub fn over(start: Box<dyn Testable>, settings: Settings) -> Result<Arc<Self>> {
        let plan = Self::prepare(start, settings)?;
        plan.check_names()?;
        plan.check_quotas()?;
        Ok(Arc::new(plan))
    }

    /// Passes over names that the model lacks, as a test must that began under another model.
    pub(super) fn prepare(start: Box<dyn Testable>, settings: Settings) -> Result<Self> {
        settings.check()?;
        let (items, n) = (start.items(), start.items().len());
        let (mut supply, mut costs) =
            (vec![u32::from(settings.instances.is_none()); n], vec![1.0; n]);
        for (name, instances) in settings.instances.iter().flatten() {
            items.find(name).inspect(|&item| supply[item] = instances.len() as u32);
        }
        for name in settings.exclude.iter().chain(&settings.pilot) {
            items.find(name).inspect(|&item| supply[item] = 0);
        }
        for (name, &cost) in &settings.costs {
            items.find(name).inspect(|&item| costs[item] = cost);
        }
        let area = |quota: &Quota| sets::of(n, quota.items.iter().filter_map(|at| items.find(at)));
        let mut plan = Self {
            areas: settings.quotas.iter().map(area).collect(),
            pilot: Names::new(settings.pilot.clone())?,
            targets: Vec::new(),
            gain: None,
            hypotheses: BTreeMap::new(),
            content: Vec::new(),
            settings,
            start,
            costs,
            supply,
        };
        plan.prepare_selection()?;
        plan.prepare_stopping()?;
        Ok(plan)
    }

    fn prepare_selection(&mut self) -> Result<()> {
        let (start, settings) = (&*self.start, &self.settings);
        let exact = || joint(start, "this selection rule");
        let mut gain_targets = settings.gain_targets.as_ref();
        match &settings.select {
            Select::InformationGain { targets: None } => drop(start.information_gain(&[])?),
            Select::InformationGain { targets } => gain_targets = targets.as_ref(),
            Select::PosteriorVariance { targets } | Select::ClassificationError { targets } => {
                let model = &exact()?.model;
                self.targets = match targets {
                    Some(named) => variables(model, named)?,
                    None => model.design().reported().collect(),
                };
            }
            Select::WeightOfEvidence(hypothesis) => {
                self.hypotheses.insert(hypothesis.clone(), Cases::new(hypothesis, exact()?)?);
            }
            Select::Utility { .. } => _ = exact()?,
            Select::LeastSimilar => self.content = content(start)?,
            Select::MostUncertain | Select::RoundRobin | Select::Random | Select::Custom => {}
        }
        if let Some(named) = gain_targets {
            let model = &joint(start, "information gain on targets")?.model;
            self.gain = Some(Gain::new(model, &variables(model, named)?)?);
        }
        Ok(())
    }

    fn prepare_stopping(&mut self) -> Result<()> {
        let start = &*self.start;
        for rule in self.settings.stop.parts() {
            match rule {
                Stop::Entropy(_) => _ = joint(start, "stop.Entropy")?,
                Stop::Gain(_) if self.gain.is_none() => drop(start.information_gain(&[])?),
                Stop::StandardError(_) if start.abilities().is_empty() => {
                    fail!(Model, "stop.StandardError needs a trait, and this model has none")
                }
                Stop::Sprt { hypothesis, .. } => {
                    let cases = Cases::new(hypothesis, joint(start, "stop.Sprt")?)?;
                    self.hypotheses.insert(hypothesis.clone(), cases);
                }
                _ => {}
            }
        }
        Ok(())
    }

    fn check_names(&self) -> Result<()> {
        let Settings { instances, exclude, costs, exposure, quotas, .. } = &self.settings;
        if let Some(name) = exclude.iter().find(|name| self.is_pilot(name)) {
            fail!(Model, "{name:?} is both a pilot item and excluded");
        }
        let with_instances = instances.iter().flatten().map(|(name, _)| name);
        let named = (with_instances.filter(|name| !self.is_pilot(name)))
            .chain(exclude.iter().chain(costs.keys()).chain(exposure.keys()))
            .chain(quotas.iter().flat_map(|quota| &quota.items));
        for name in named {
            self.start.items().position(name)?;
        }
        if let Some((exact, targets)) = self.start.exact().zip(self.settings.targets()) {
            for name in targets {
                exact.model.design().variable_names.position(name)?;
            }
        }
        Ok(())
    }

    fn check_quotas(&self) -> Result<()> {
        for (quota, area) in self.settings.quotas.iter().zip(&self.areas) {
            let supply: usize = sets::members(area).map(|item| self.supply[item] as usize).sum();
            let most = supply.min(self.settings.stop.limit()).min(quota.most.unwrap_or(usize::MAX));
            if quota.least > most {
                fail!(
                    Model,
                    "the quota on {} needs {} questions, which its own limit, the pool or the \
                     question limit rules out",
                    some_names(&quota.items),
                    quota.least
                );
            }
        }
        Ok(())
    }

    /// The belief before any answer.
    pub fn start(&self) -> &dyn Testable {
        &*self.start
    }

    /// The settings.
    pub fn settings(&self) -> &Settings {
        &self.settings
    }

    /// This plan for a learner of another group, if its model has groups.
    pub fn for_group(self: &Arc<Self>, group: &str) -> Result<Arc<Self>> {
        match self.start.exact().filter(|_| self.settings.group.is_some()) {
            Some(exact) => {
                let settings = Settings { group: Some(group.into()), ..self.settings.clone() };
                Self::new(exact.origin.clone(), settings)
            }
            None => Ok(self.clone()),
        }
    }

    /// An item's instances, if the test has instances.
    pub fn instances(&self, item: &str) -> Option<&[Instance]> {
        Some(self.settings.instances.as_ref()?.get(item).map_or(&[], Vec::as_slice))
    }

    /// Whether answers to an item are logged and not scored.
    pub fn is_pilot(&self, item: &str) -> bool {
        self.pilot.find(item).is_some()
    }

    /// The most questions that a test can put, or the usual number if it has no question limit.
    pub(super) fn usual_length(&self) -> usize {
        let limit = Some(self.settings.stop.limit()).filter(|&limit| limit < usize::MAX);
        limit.unwrap_or(USUAL_LENGTH).min(self.supply.iter().map(|&n| n as usize).sum())
    }
}

impl Assessment {
    /// The items that may come next, and whether a quota still needs one of them.
    pub fn candidates(&self) -> (Vec<usize>, bool) {
        let (plan, settings) = (&*self.plan, &self.plan.settings);
        let mut left = plan.supply.clone();
        for entry in self.history.iter().filter(|entry| entry.is_from_pool) {
            entry.item.inspect(|&item| left[item] = left[item].saturating_sub(1));
        }
        if !settings.exposure.is_empty() {
            let random = &mut random(self.seed, 0);
            let closed = settings.exposure.iter().filter(|(_, share)| !random.random_bool(**share));
            closed
                .filter_map(|(name, _)| plan.start.items().find(name))
                .for_each(|at| left[at] = 0);
        }
        if let Some(budget) = settings.budget {
            let put = self.history.iter().map(|entry| &entry.question.item);
            let cost = |item: &String| settings.costs.get(item).unwrap_or(&1.0);
            let spent: f64 = put.filter(|item| !plan.is_pilot(item)).map(cost).sum();
            (0..left.len())
                .filter(|&item| spent + plan.costs[item] > budget * (1.0 + 1e-12))
                .for_each(|item| left[item] = 0);
        }
        let used =
            |area: &[u64]| sets::members(area).map(|item| self.asked[item] as usize).sum::<usize>();
        let quotas = || settings.quotas.iter().zip(&plan.areas);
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
