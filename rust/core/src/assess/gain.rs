//! Expected information gain, from marginals alone.
//!
//! The gain is the mutual information `H(X) - H(X | T)` of an answer `X` and the targets `T`. If
//! the targets decide an item's class, `H(X | T)` is the mean entropy of its table's rows. If not,
//! only the targets that border on the item's other parents matter, and their joint levels are
//! supposed one by one.

use super::Exact;
use crate::engine::Want;
use crate::model::Model;
use crate::{Partition, Result, dot, error::fail, surprise};

/// The most joint levels that one item's gain may have to suppose.
const MAX_CASES: usize = 1 << 14;

/// Items whose answers depend on the targets through the same few of them.
struct Border {
    variables: Vec<usize>,
    cases: Vec<Vec<u16>>,
}

/// The information that each item's answer would give on some target variables.
pub(super) struct Gain {
    /// The entropy of the answer in each class of each item.
    row_entropies: Vec<f64>,
    borders: Vec<Border>,
    border_of: Vec<Option<usize>>,
}

/// The probability of each category of the next answer to `item`.
#[inline]
pub(super) fn predict<'a>(
    model: &'a Model,
    item: usize,
    marginals: &'a [f64],
) -> impl Iterator<Item = f64> + 'a {
    let design = model.design();
    let (classes, n) =
        (&marginals[design.engine.probes().classes(item)], design.items[item].categories);
    let table = &model.cells()[design.items[item].table..];
    (0..n).map(move |category| {
        classes.iter().enumerate().map(|(class, p)| p * table[class * n + category]).sum()
    })
}

impl Gain {
    pub fn new(model: &Model, targets: &[usize]) -> Result<Self> {
        let design = model.design();
        let rows = (0..design.items.len()).flat_map(|item| model.table(item));
        let row_entropies = rows.map(|row| row.iter().copied().map(surprise).sum()).collect();
        let mut gain =
            Self { row_entropies, borders: Vec::new(), border_of: vec![None; design.items.len()] };
        let mut is_target = vec![false; design.variables.len()];
        targets.iter().for_each(|&at| is_target[at] = true);
        let scopes = || design.links.iter().chain(design.items.iter().map(|item| &item.parents));
        let other = |scope: &[usize]| scope.iter().copied().find(|&at| !is_target[at]);
        let mut regions = Partition::new(is_target.len());
        for (scope, first) in scopes().filter_map(|scope| Some((scope, other(scope)?))) {
            scope.iter().filter(|&&at| !is_target[at]).for_each(|&at| regions.join(first, at));
        }
        let mut known = hashbrown::HashMap::new();
        for (item, first) in design
            .items
            .iter()
            .enumerate()
            .filter_map(|(at, item)| Some((at, other(&item.parents)?)))
        {
            let region = regions.find(first);
            if !known.contains_key(&region) {
                let touching = scopes()
                    .filter(|scope| other(scope).is_some_and(|at| regions.find(at) == region));
                let mut variables: Vec<_> =
                    touching.flatten().copied().filter(|&at| is_target[at]).collect();
                variables.sort_unstable();
                variables.dedup();
                let mut cases = vec![Vec::new()];
                for n in variables.iter().map(|&at| design.levels(at).len() as u16) {
                    if cases.len() * usize::from(n) > MAX_CASES {
                        fail!(
                            TooLarge,
                            "the gain of {:?} needs every joint level of {} target variables, which is over the limit of {MAX_CASES}. \
                             Give InformationGain fewer targets or all variables, or select by PosteriorVariance with a stop= that has no Gain",
                            design.item_names[item],
                            variables.len()
                        );
                    }
                    cases = cases
                        .iter()
                        .flat_map(|case| (0..n).map(move |level| [case, &[level][..]].concat()))
                        .collect();
                }
                known.insert(region, gain.borders.len());
                gain.borders.push(Border { variables, cases });
            }
            gain.border_of[item] = Some(known[&region]);
        }
        Ok(gain)
    }

    /// The gain of each of some items, in bits.
    pub fn of(&self, belief: &Exact, items: &[usize]) -> Vec<f64> {
        let (model, marginals) = (&*belief.model, belief.marginals());
        let entropy = |item: usize, marginals: &[f64]| {
            predict(model, item, marginals).map(surprise).sum::<f64>()
        };
        let probes = model.design().engine.probes();
        let direct = |&item: &usize| match self.border_of[item] {
            None => {
                entropy(item, marginals)
                    - dot(
                        &marginals[probes.classes(item)],
                        &self.row_entropies[probes.classes(item)],
                    )
            }
            Some(_) => entropy(item, marginals),
        };
        let mut gains: Vec<_> = items.iter().map(direct).collect();
        for (at, Border { variables, cases }) in self.borders.iter().enumerate() {
            let own: Vec<_> = (0..items.len())
                .filter(|&place| self.border_of[items[place]] == Some(at))
                .collect();
            if !own.is_empty() {
                belief.suppose(variables, cases, Want::MARGINALS, |_, log, given| {
                    own.iter().for_each(|&place| {
                        gains[place] -= log.exp() * entropy(items[place], given)
                    });
                });
            }
        }
        gains.iter_mut().for_each(|gain| *gain = (*gain * std::f64::consts::LOG2_E).max(0.0));
        gains
    }
}
