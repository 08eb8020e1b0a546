//! A course: topics with prerequisites, a bank of questions, and learners who learn and forget.
//!
//! A [`Spec`] compiles to the engine of [`crate::engine::switches`] and to blocks of effects. It is
//! fitted by maximising the chance of each answer given those before it, on batches of learners.

mod blocks;
mod fit;
mod forecast;
mod sequences;
mod simulate;
mod spec;
mod steps;
#[cfg(test)]
mod tests;

use std::borrow::Cow;
use std::sync::{Arc, OnceLock};

use blocks::Block;
pub use fit::{Fitted, Local, Source};
pub use sequences::{Log, Sequences, Share};
pub use simulate::WithLog;
use spec::Links;
pub use spec::{Covariate, Spec};
pub use steps::Steps;

pub use crate::engine::switches::Totals;
pub use crate::engine::switches::recent::Step;
use crate::engine::switches::{Asked, Curriculum, Needs, Profile, Tables};
use crate::model::store::{self, Saved};
use crate::{Result, error::fail};

/// All of a course that does not depend on its values.
#[derive(Debug)]
pub(crate) struct Design {
    pub spec: Spec,
    pub curriculum: Curriculum,
    pub links: Links,
    /// What each topic needs, then the spare one, then each set of topics in the bank.
    pub needs: Vec<Needs>,
    /// Each item's place among `needs`.
    pub item_needs: Vec<u32>,
    /// The items on each topic.
    pub topic_items: Vec<Vec<usize>>,
    blocks: Vec<Block>,
}

impl Design {
    fn new(mut spec: Spec) -> Result<Self> {
        spec.check()?;
        let (links, curriculum, n) = (Links::new(&spec)?, spec.curriculum(), spec.skills.len());
        let singles: Vec<_> = (0..=n as u32).collect();
        let (mut sets, mut places) =
            (singles.chunks(1).collect::<Vec<_>>(), std::collections::BTreeMap::new());
        let mut item_needs = Vec::with_capacity(spec.items.len());
        for topics in &spec.item_skills {
            item_needs.push(match topics[..] {
                [topic] => topic,
                _ => *places.entry(topics).or_insert_with(|| {
                    sets.push(topics);
                    sets.len() as u32 - 1
                }),
            });
        }
        let (needs, mut topic_items) = (links.needs(sets)?, vec![Vec::new(); n]);
        for (item, topics) in spec.item_skills.iter().enumerate() {
            topics.iter().for_each(|&topic| topic_items[topic as usize].push(item));
        }
        let n_needed = needs[..=n].iter().map(|needs| needs.all.len()).sum::<usize>();
        let blocks = blocks::blocks(&spec, &curriculum.layout, n_needed as f64 / (n + 1) as f64);
        Ok(Self { curriculum, links, needs, item_needs, topic_items, blocks, spec })
    }

    /// Each value's kind.
    fn kinds(&self) -> impl Iterator<Item = &str> {
        self.blocks.iter().flat_map(|block| block.places.clone().map(|_| &block.kind[..]))
    }

    fn centres(&self) -> Vec<f64> {
        self.blocks.iter().flat_map(|block| block.places.clone().map(|_| block.centre)).collect()
    }

    fn cells(&self, values: &[f32]) -> Vec<f32> {
        let mut cells = vec![0.0; self.curriculum.layout.n_cells];
        self.blocks.iter().for_each(|block| block.add_to(&mut cells, values));
        cells
    }
}

/// A spec under the name of its kind, as it is saved.
#[derive(serde::Serialize, serde::Deserialize)]
#[serde(rename_all = "snake_case")]
enum Kind<'a> {
    Course(Cow<'a, Spec>),
}

/// A parameter's kind, its owner, and what tells it from others of that owner.
pub type Label = (String, String, Option<String>);

/// A course with values for its parameters.
#[derive(Debug)]
pub struct Course {
    pub(crate) design: Arc<Design>,
    values: Vec<f64>,
    tables: Tables,
    fingerprint: OnceLock<String>,
}

impl Course {
    /// The course before any data.
    pub fn new(spec: Spec) -> Result<Self> {
        let design = Design::new(spec)?;
        let centres = design.centres();
        Self::of(Arc::new(design), centres)
    }

    fn of(design: Arc<Design>, values: Vec<f64>) -> Result<Self> {
        let n = design.blocks.last().map_or(0, |last| last.places.end);
        if values.len() != n || !values.iter().all(|value| value.abs() <= 100.0) {
            fail!(Model, "this course needs {n} values from -100 to 100");
        }
        let narrowed: Vec<_> = values.iter().map(|&value| value as f32).collect();
        let tables = Tables::new(&design.curriculum, design.cells(&narrowed));
        Ok(Self { design, values, tables, fingerprint: OnceLock::new() })
    }

    /// The same course at other values.
    pub fn with_values(&self, values: Vec<f64>) -> Result<Self> {
        Self::of(self.design.clone(), values)
    }

    /// Another course, with every value of this one that has the same kind and owner.
    pub fn revised(&self, spec: Spec) -> Result<Self> {
        let design = Design::new(spec)?;
        let mut values = design.centres();
        for old in &self.design.blocks {
            let own = &self.values[old.places.clone()];
            let Some(new) = design.blocks.iter().find(|new| new.kind == old.kind) else { continue };
            if own.iter().all(|&value| value == old.centre) {
                continue;
            }
            let known: hashbrown::HashMap<_, _> =
                old.owners.names(self.spec()).into_iter().zip(own).collect();
            for (value, name) in
                values[new.places.clone()].iter_mut().zip(new.owners.names(&design.spec))
            {
                *value = *known.get(&name).copied().unwrap_or(value);
            }
        }
        Self::of(Arc::new(design), values)
    }

    /// What its author and its first log said of it.
    pub fn spec(&self) -> &Spec {
        &self.design.spec
    }

    /// The parameters, on the logit scale.
    pub fn values(&self) -> &[f64] {
        &self.values
    }

    /// The parameters' labels.
    pub fn labels(&self) -> Vec<Label> {
        let of_block = |block: &Block| {
            let names = block.owners.names(self.spec()).into_iter();
            names.map(|(owner, detail)| (block.kind.clone(), owner, detail)).collect::<Vec<_>>()
        };
        self.design.blocks.iter().flat_map(of_block).collect()
    }

    #[inline(always)]
    pub(crate) fn engine(&self) -> (&Curriculum, &Tables) {
        (&self.design.curriculum, &self.tables)
    }

    /// An item of the bank, at a time.
    pub(crate) fn asked(&self, item: usize, time: u32, practice: bool) -> Asked<'_> {
        let needs = &self.design.needs[self.design.item_needs[item] as usize];
        Asked { item: item as u32, needs, time, practice }
    }

    /// The saved form, exact to the bit.
    pub fn to_json(&self) -> String {
        let kinds = self.design.kinds().zip(self.values.iter().copied());
        store::write_kinds(&Kind::Course(Cow::Borrowed(self.spec())), kinds)
    }

    /// Opens a saved course.
    pub fn open(saved: &Saved) -> Result<Self> {
        let Kind::Course(spec) = saved.spec()?;
        let design = Design::new(spec.into_owned())?;
        let values = saved.values_of(design.kinds())?;
        Self::of(Arc::new(design), values)
    }

    /// A checksum that tells this course from any other.
    pub fn fingerprint(&self) -> &str {
        self.fingerprint.get_or_init(|| store::checksum(&(self.spec(), &self.values)))
    }

    /// A learner with this grade, and these values of the covariates at some positions.
    pub(crate) fn profile(
        &self,
        grade: Option<f64>,
        values: impl Iterator<Item = (u32, f64)>,
    ) -> Profile {
        let spec = self.spec();
        let standardised = values.filter_map(|(at, value)| {
            let Covariate { centre, scale, .. } = spec.covariates.get(at as usize)?;
            value.is_finite().then_some((at, ((value - centre) / scale) as f32))
        });
        let grade = grade.unwrap_or_else(|| spec.usual_grade()) as f32;
        Profile { grade, covariates: standardised.collect() }
    }
}
