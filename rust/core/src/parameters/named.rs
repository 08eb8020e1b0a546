//! Parameters by name.
//!
//! A name is a kind, an owner and a group. A parameter that several owners share has a name for
//! each. One name may stand for a whole distribution, as `state` does.

use std::sync::{Arc, OnceLock};

use hashbrown::HashMap;

use super::{Label, Space};
use crate::Names;

/// A kind, an owner and a group's name.
type Key<'a> = (&'a str, &'a str, Option<&'a str>);

/// A model's values under their names, apart from the model.
#[derive(Debug, Clone)]
pub struct Named {
    /// Each name, and the position of its parameter.
    names: Vec<(Label, usize)>,
    values: Vec<f64>,
    groups: Names,
    by_owner: OnceLock<HashMap<Arc<str>, Vec<usize>>>,
}

impl Named {
    /// Each name, and the position of its parameter.
    pub fn names(&self) -> &[(Label, usize)] {
        &self.names
    }

    /// The values, by position.
    pub fn values(&self) -> &[f64] {
        &self.values
    }

    fn group(&self, label: &Label) -> Option<&str> {
        label.group.and_then(|group| self.groups.get(group)).map(String::as_str)
    }

    /// The positions of one kind, rising, for one owner and one group or for all.
    pub fn positions(&self, kind: &str, owner: Option<&str>, group: Option<&str>) -> Vec<usize> {
        let index = || {
            let mut index = HashMap::<_, Vec<_>>::new();
            for (at, (label, _)) in self.names.iter().enumerate() {
                index.entry(label.owner.clone()).or_default().push(at);
            }
            index
        };
        let matching = |at: usize| {
            let (label, position) = &self.names[at];
            let is_match = &*label.kind == kind && (group.is_none() || self.group(label) == group);
            is_match.then_some(*position)
        };
        let mut found: Vec<_> = match owner {
            Some(owner) => {
                let own = self.by_owner.get_or_init(index).get(owner);
                own.into_iter().flatten().copied().filter_map(matching).collect()
            }
            None => (0..self.names.len()).filter_map(matching).collect(),
        };
        found.sort_unstable();
        found.dedup();
        found
    }

    /// The same values, with the owners that `new` knows under other names.
    pub fn renamed<'a>(&self, new: impl Fn(&str) -> Option<&'a str>) -> Self {
        let mut renamed = Self { by_owner: OnceLock::new(), ..self.clone() };
        for (label, _) in &mut renamed.names {
            label.owner = new(&label.owner).map_or_else(|| label.owner.clone(), Arc::from);
        }
        renamed
    }

    fn keyed(&self) -> HashMap<Key<'_>, Vec<usize>> {
        let mut keyed = HashMap::<_, Vec<_>>::new();
        for (label, position) in &self.names {
            let key = (label.stored_kind(), &*label.owner, self.group(label));
            keyed.entry(key).or_default().push(*position);
        }
        keyed
    }
}

impl Space {
    /// Gives a parameter one more name.
    pub fn alias(&mut self, parameter: usize, label: Label) {
        self.aliases.push((label, parameter));
    }

    /// Calls one kind of parameter of one owner by another word, except in the saved form.
    pub fn rename(&mut self, owner: &str, kind: &str, new: &str) {
        let own = self.parameters.iter_mut().map(|parameter| &mut parameter.label);
        for label in own.chain(self.aliases.iter_mut().map(|alias| &mut alias.0)) {
            if &*label.owner == owner && &*label.kind == kind {
                label.stored_as = Some(std::mem::replace(&mut label.kind, new.into()));
            }
        }
    }

    /// `values` under their names, in a model with these `groups`.
    pub fn named(&self, values: &[f64], groups: &Names) -> Named {
        let own = self.parameters.iter().map(|parameter| parameter.label.clone()).zip(0..);
        Named {
            names: own.chain(self.aliases.iter().cloned()).collect(),
            values: values.to_vec(),
            groups: groups.clone(),
            by_owner: OnceLock::new(),
        }
    }

    /// `values`, with each that is not fixed replaced by what `sources` hold under its names. A
    /// value without a group serves every group. Several values for one parameter give their mean.
    pub fn adopt(&self, values: &[f64], groups: &Names, sources: &[&Named]) -> Vec<f64> {
        let (ours, mut offers) = (self.named(values, groups), Vec::new());
        let keyed = ours.keyed();
        for source in sources {
            let theirs = source.keyed();
            for (&(kind, owner, group), positions) in &keyed {
                let found = [group, None].into_iter().find_map(|of| theirs.get(&(kind, owner, of)));
                if let Some(found) = found.filter(|found| found.len() == positions.len()) {
                    let offered = found.iter().map(|&at| source.values[at]);
                    offers.extend(positions.iter().copied().zip(offered));
                }
            }
        }
        offers.retain(|offer| !self.parameters[offer.0].is_fixed());
        offers.sort_by_key(|offer| offer.0);
        let mut values = values.to_vec();
        for offers in offers.chunk_by(|a, b| a.0 == b.0) {
            values[offers[0].0] = consensus(offers.iter().map(|offer| offer.1).collect());
        }
        values
    }
}

/// The mean of some values, which is the same in any order, and exact if they are equal.
pub(crate) fn consensus(mut values: Vec<f64>) -> f64 {
    values.sort_by(f64::total_cmp);
    values.iter().zip(1..).fold(0.0, |mean, (value, n)| mean + (value - mean) / f64::from(n))
}
