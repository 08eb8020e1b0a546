//! A test in progress as JSON. `docs/formats.md` describes it.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{Assessment, Instance, Next, Plan, Question, Response, Settings};
use crate::model::Model;
use crate::model::store::check_header;
use crate::{Error, Result, error::fail};

const FORMAT: &str = "learnspace assessment";
const VERSION: u64 = 1;

type Pool = BTreeMap<String, Vec<Instance>>;

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Stored<'a> {
    format: Cow<'a, str>,
    version: u64,
    model: Cow<'a, str>,
    /// As text, because many JSON readers round integers above 2^53.
    seed: String,
    settings: Cow<'a, Settings>,
    /// The checksum of the instances, if they were left out of the settings.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    instances: Option<String>,
    history: Cow<'a, [(Question, Response)]>,
    pending: Option<Question>,
}

impl Assessment {
    /// All that [`Self::from_json`] needs beside the model and, unless `with_instances`, those.
    pub fn to_json(&self, with_instances: bool) -> String {
        let mut settings = Cow::Borrowed(&self.plan.settings);
        let instances = if with_instances { None } else { settings.to_mut().instances.take() };
        let stored = Stored {
            format: FORMAT.into(),
            version: VERSION,
            model: self.plan.model.fingerprint().into(),
            seed: self.seed.to_string(),
            settings,
            instances: instances.as_ref().map(crate::model::store::checksum),
            history: Cow::Borrowed(&self.history),
            pending: self.pending(),
        };
        serde_json::to_string(&stored).expect("settings have text keys")
    }

    /// Resumes a test on the model that it began with. Its answers take one update together.
    pub fn from_json(model: Arc<Model>, text: &str, instances: Option<Pool>) -> Result<Self> {
        let damaged = |cause: &dyn std::fmt::Display| {
            Error::Data(format!("cannot open this as a stored assessment: {cause}"))
        };
        check_header(text, FORMAT, VERSION).map_err(|cause| damaged(&cause))?;
        let stored: Stored = serde_json::from_str(text).map_err(|cause| damaged(&cause))?;
        if stored.model != model.fingerprint() {
            fail!(
                Model,
                "this test began with another model: its fingerprint is {}, and this model's is {}",
                stored.model,
                model.fingerprint()
            );
        }
        let mut settings = stored.settings.into_owned();
        let expected = stored.instances.or_else(|| {
            instances.as_ref().and(settings.instances.as_ref()).map(crate::model::store::checksum)
        });
        if expected != instances.as_ref().map(crate::model::store::checksum) {
            fail!(Model, "this test must be resumed with just the instances that it began with");
        }
        settings.instances = instances.or(settings.instances);
        let mut test = Self::new(
            Plan::new(model, settings)?,
            stored.seed.parse().map_err(|cause| damaged(&cause))?,
        );
        test.history = stored.history.into_owned();
        let pending = stored.pending.map(|question| (question, Response::Skipped));
        test.history
            .iter()
            .chain(&pending)
            .try_for_each(|&(question, response)| test.plan.check(question, response))?;
        let items: std::collections::BTreeSet<_> =
            test.history.iter().map(|entry| entry.0.item).collect();
        items.into_iter().for_each(|item| test.weigh(item));
        test.belief.update()?;
        test.next = stored.pending.map(Next::Ask);
        Ok(test)
    }
}
