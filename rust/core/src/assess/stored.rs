//! A test in progress as JSON. `docs/formats.md` describes it.
//!
//! It names its items, instances and answers, so it can go on under another model.

use std::borrow::Cow;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{
    Assessment, Entry, Exact, Next, Plan, Pool, Question, Response, Select, Settings, Testable,
};
use crate::model::Model;
use crate::model::store::{check_header, checksum};
use crate::{Error, Result, error::fail};

const FORMAT: &str = "learnspace assessment";
const VERSION: u64 = 2;

/// A stored question. Version 1 counts the positions of its item and its instance.
#[derive(Serialize, Deserialize)]
#[serde(untagged)]
enum Reference {
    Named(Question),
    Counted(usize, Option<usize>),
}

#[derive(Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Notes {
    /// The answer's name, unless that is the number of its category.
    #[serde(skip_serializing_if = "Option::is_none")]
    level: Option<String>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    unscored: bool,
}

impl Notes {
    fn is_empty(&self) -> bool {
        *self == Self::default()
    }
}

#[derive(Serialize, Deserialize)]
struct Row(Reference, Response, #[serde(default, skip_serializing_if = "Notes::is_empty")] Notes);

/// A stored test that was read, and not yet given a belief to start from.
#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Stored<'a> {
    format: Cow<'a, str>,
    version: u64,
    model: Cow<'a, str>,
    /// As text, because many JSON readers round integers above 2^53.
    seed: String,
    settings: Cow<'a, Settings>,
    /// The checksum of the instances, if they were left out of the settings.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    instances: Option<String>,
    history: Vec<Row>,
    pending: Option<Reference>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    withdrawn: Option<Question>,
}

fn damaged(cause: impl std::fmt::Display) -> Error {
    Error::Data(format!("cannot open this as a stored assessment: {cause}"))
}

impl Reference {
    fn question(&self, plan: &Plan) -> Result<Question> {
        let (item, instance) = match *self {
            Self::Named(ref question) => return Ok(question.clone()),
            Self::Counted(item, instance) => (item, instance),
        };
        let absent = || damaged(format!("it has no item {item} with instance {instance:?}"));
        let item = plan.start().items().get(item).ok_or_else(absent)?.clone();
        let key = |at: usize| plan.instances(&item).and_then(|all| all.get(at)).ok_or_else(absent);
        Ok(Question { instance: instance.map(key).transpose()?.cloned(), item })
    }
}

/// The category of `item` that an answer under another model stands for.
fn category_now(belief: &dyn Testable, item: usize, was: usize, level: &str) -> Option<usize> {
    let names: Vec<_> = (0..=belief.top(item)).map(|at| belief.answer_name(item, at)).collect();
    // A number is a position among levels that are not numbers themselves.
    let is_position = level == was.to_string() && names[0].parse::<f64>().is_err();
    let named = names.iter().position(|name| name == level);
    named.or((is_position && was < names.len()).then_some(was))
}

impl Stored<'_> {
    /// Checks the format and the version.
    pub fn read(text: &[u8]) -> Result<Self> {
        let text = str::from_utf8(text).map_err(damaged)?.trim_start_matches('\u{feff}');
        check_header(text, FORMAT, VERSION).map_err(damaged)?;
        serde_json::from_str(text).map_err(damaged)
    }

    /// The settings, which say whose belief the test starts from.
    pub fn settings(&self) -> &Settings {
        &self.settings
    }

    /// The settings with their instances.
    fn complete_settings(&self, instances: Option<Pool>, migrate: bool) -> Result<Settings> {
        let mut settings = self.settings().clone();
        let given = instances.as_ref().map(checksum);
        let own = || given.as_ref().and(settings.instances.as_ref()).map(checksum);
        let expected = self.instances.clone().or_else(own);
        let is_revised = migrate && self.version > 1 && given.is_some() && expected.is_some();
        if given != expected && !is_revised {
            fail!(Model, "this test must be resumed with just the instances that it began with");
        }
        settings.instances = instances.or(settings.instances);
        Ok(settings)
    }

    /// Resumes the test from `start`. Its answers take one update together.
    ///
    /// To `migrate` is to accept another model or other instances. An answer that such a model
    /// cannot use stays in the history and is not scored.
    pub fn resume(
        &self,
        start: Box<dyn Testable>,
        instances: Option<Pool>,
        migrate: bool,
    ) -> Result<Assessment> {
        let is_moved = self.model != start.fingerprint();
        if is_moved && (!migrate || self.version == 1) {
            fail!(
                Model,
                "this test began with another model: its fingerprint is {}, and this model's is \
                 {}. {}",
                self.model,
                start.fingerprint(),
                match self.version {
                    1 => "It names no items, so open it under its own model and store it again",
                    _ => "Pass migrate=True to go on under this one",
                }
            );
        }
        let mut settings = self.complete_settings(instances, migrate)?;
        // In version 1, a gain on the skills that was too large stood for the gain on everything.
        if let Some(exact) = start.exact().filter(|_| self.version == 1)
            && !matches!(settings.select, Select::InformationGain { .. })
            && exact.information_gain(&[]).is_err()
        {
            settings.gain_targets = Some(exact.model.design().variable_names.to_vec());
        }
        let plan = Arc::new(Plan::prepare(start, settings)?);
        let mut test = Assessment::new(plan, self.seed.parse().map_err(damaged)?);
        for row in &self.history {
            test.restore(row, is_moved)?;
        }
        match test.observe_anew() {
            Err(_) if is_moved => test.observe_the_possible(),
            outcome => outcome?,
        }
        test.withdrawn.clone_from(&self.withdrawn);
        if let Some(pending) = &self.pending {
            let question = pending.question(&test.plan)?;
            if test.earlier(&question).is_some() {
                return Err(damaged(format!("its pending {:?} has an answer", question.item)));
            }
            match test.check(&question) {
                Ok(()) => test.next = Some(Next::Ask(question)),
                Err(_) if migrate => test.withdrawn = Some(question),
                Err(error) => return Err(damaged(error)),
            }
        }
        Ok(test)
    }
}

impl Assessment {
    /// Puts a stored answer into the history, without observing it.
    fn restore(&mut self, Row(reference, response, notes): &Row, is_moved: bool) -> Result<()> {
        let mut entry = self.entry(reference.question(&self.plan)?, *response);
        if self.earlier(&entry.question).is_some() {
            return Err(damaged(format!("a question on {:?} occurs twice", entry.question.item)));
        }
        match (entry.item, *response) {
            (Some(item), Response::Category(was)) if is_moved => {
                let level = notes.level.clone().unwrap_or_else(|| was.to_string());
                match category_now(self.belief(), item, was, &level) {
                    Some(category) => entry.response = Response::Category(category),
                    None => entry.is_scored = false,
                }
            }
            _ if is_moved => {}
            _ if notes.unscored => entry.is_scored = false,
            (None, _) => return Err(damaged(format!("it has no item {:?}", entry.question.item))),
            _ => self.check_response(&entry)?,
        }
        entry.level = notes.level.clone().filter(|_| !entry.is_scored);
        self.push(entry);
        Ok(())
    }

    /// Observes the answers one by one, and stops scoring those that the earlier ones rule out.
    fn observe_the_possible(&mut self) {
        for at in 0..self.history.len() {
            let Entry { item: Some(item), response, is_scored: true, .. } = self.history[at] else {
                continue;
            };
            if self.belief.observe(&[(item, response)]).is_err() {
                self.history[at].level = self.level_of(&self.history[at]);
                self.history[at].is_scored = false;
            }
        }
    }

    /// An answer's name, unless that is the number of its category.
    fn level_of(&self, entry: &Entry) -> Option<String> {
        match (entry.item, entry.response) {
            (Some(item), Response::Category(at)) if entry.is_scored => {
                Some(self.belief.answer_name(item, at)).filter(|name| *name != at.to_string())
            }
            _ => entry.level.clone(),
        }
    }

    /// All that [`Stored::resume`] needs beside the model and, unless `with_instances`, those.
    pub fn to_json(&self, with_instances: bool) -> String {
        let mut settings = Cow::Borrowed(&self.plan.settings);
        let instances = if with_instances { None } else { settings.to_mut().instances.take() };
        let row = |entry: &Entry| {
            let notes = Notes { level: self.level_of(entry), unscored: !entry.is_scored };
            Row(Reference::Named(entry.question.clone()), entry.response, notes)
        };
        let stored = Stored {
            format: FORMAT.into(),
            version: VERSION,
            model: self.belief.fingerprint().into(),
            seed: self.seed.to_string(),
            settings,
            instances: instances.as_ref().map(checksum),
            history: self.history.iter().map(row).collect(),
            pending: self.pending().cloned().map(Reference::Named),
            withdrawn: self.withdrawn.clone(),
        };
        serde_json::to_string(&stored).expect("settings have text keys")
    }

    /// Resumes a test on the static model that it began with.
    pub fn from_json(model: Arc<Model>, text: &str, instances: Option<Pool>) -> Result<Self> {
        let stored = Stored::read(text.as_bytes())?;
        stored.resume(Box::new(Exact::of(model, stored.settings())?), instances, false)
    }
}
