//! What a model expects of names that it has few answers from, or none.

use hashbrown::HashMap;

use super::{Design, Model, Spec};
use crate::parameters::pooling::{Pooling, typical};
use crate::parameters::{Label, Space};
use crate::{Names, Result};

/// A parameter's kind and owner, and its rank among those of its group that have the same two.
type Key<'a> = (&'a str, &'a str, usize);

fn keys(space: &Space) -> Vec<(Key<'_>, Option<usize>)> {
    let mut ranks = HashMap::new();
    let labels = space.parameters().iter().map(|parameter| &parameter.label);
    labels
        .map(|label| {
            let rank = ranks.entry((&label.kind, &label.owner, label.group)).or_insert(0);
            *rank += 1;
            ((&*label.kind, &*label.owner, *rank), label.group)
        })
        .collect()
}

/// The `values` of a `space` that has further groups, with those of the `old` one carried over.
pub(super) fn carried(old: (&Space, &[f64]), space: &Space, mut values: Vec<f64>) -> Vec<f64> {
    let mut known = HashMap::<Key, Vec<(Option<usize>, f64)>>::new();
    for ((key, group), &value) in keys(old.0).into_iter().zip(old.1) {
        known.entry(key).or_default().push((group, value));
    }
    let mut is_new = vec![false; values.len()];
    for (at, (key, group)) in keys(space).into_iter().enumerate() {
        let parameter = &space.parameters()[at];
        let Some(others) = known.get(&key).filter(|_| !parameter.is_fixed()) else { continue };
        values[at] = match (&others[..], group.and_then(|group| others.get(group))) {
            (&[(_, value)], _) | (_, Some(&(_, value))) => value,
            _ => {
                is_new[at] = true;
                let mean = typical(parameter, others.iter().map(|other| other.1));
                mean.clamp(parameter.bounds.0, parameter.bounds.1)
            }
        };
    }
    for shares in space.free_shares().filter(|shares| is_new[shares.start]) {
        let total: f64 = values[shares.clone()].iter().sum();
        values[shares].iter_mut().for_each(|share| *share /= total);
    }
    values
}

impl Model {
    /// The effects of a fit that starts from this model.
    pub fn pooling(&self) -> Pooling {
        let (design, values) = (self.design(), self.values());
        let (space, centre) = (&design.space, design.space.centre());
        let is_blim = matches!(design.spec, Spec::Blim(_));
        let is_default = |at: usize| {
            let default = super::blim::default(&space.parameters()[at].label.kind);
            let default = default.filter(|_| is_blim).unwrap_or(centre[at]);
            (values[at] - default).abs() <= 1e-9 * default.abs()
        };
        let is_item = |label: &Label| {
            design.item_names.find(&label.owner).is_some() && !label.kind.starts_with("learn")
        };
        Pooling::by_label(space, values, is_default, is_item)
    }

    /// This model with further groups, each with effect zero: the mean of those that it has.
    pub fn with_groups(&self, names: &[String]) -> Result<Self> {
        let (old, mut spec) = (self.design(), self.design().spec.clone());
        let groups = match &mut spec {
            Spec::Blim(blim) => &mut blim.groups,
            Spec::Network(network) => &mut network.groups,
        };
        *groups = Names::new(groups.iter().chain(names).cloned().collect())?;
        let design = Design::new(spec)?;
        let values = carried((&old.space, self.values()), &design.space, design.initial.clone());
        Self::with_values(design, values)
    }
}
