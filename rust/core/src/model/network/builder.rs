//! Makes the parameters of all nodes, and gives nodes that share them the same ones.
//!
//! What the nodes say of a parameter is collected first and settled at the end, so that their
//! order does not matter.

use std::collections::BTreeMap;
use std::ops::Range;

use hashbrown::HashMap;

use super::{Form, Node, Rows};
use crate::parameters::{Label, LogitPrior, Scale, Space, consensus};
use crate::{Result, error::fail};

/// A parameter that a node needs.
pub(super) struct Wanted {
    pub kind: String,
    /// Its value in an expert's table.
    pub given: Option<f64>,
    /// Its value if no node gives one, and if that is not the middle of its typical range.
    pub default: Option<f64>,
}

/// What one node says of a parameter.
#[derive(Clone, Copy)]
struct Claim {
    value: Option<f64>,
    fixed: bool,
}

/// A coefficient's bounds, whether it rises with knowledge, and its typical range.
type Limits = ((f64, f64), bool, (f64, f64));

/// One node being built for one group.
pub(super) struct Site<'a> {
    pub node: &'a Node,
    pub rows: &'a Rows,
    /// Whether the prior allows each row, or nothing if it allows all.
    pub possible: &'a [bool],
    pub group: Option<usize>,
    /// The table's first cell.
    pub first: usize,
    /// The kinds of parameter met so far.
    pub kinds: Vec<String>,
}

impl Site<'_> {
    pub fn cell(&self, row: usize, level: usize) -> usize {
        self.first + row * self.node.levels.len() + level
    }

    pub fn is_possible(&self, row: usize) -> bool {
        self.possible.get(row).copied().unwrap_or(true)
    }

    /// The possible row whose probabilities a row without parameters shows: the highest below it.
    pub fn stand_in(&self, row: usize) -> usize {
        let below = self.rows.below(row, |lower| self.is_possible(lower)).into_iter();
        below.chain(0..).find(|&row| self.is_possible(row)).unwrap_or(0)
    }

    fn claim(&self, wanted: &Wanted) -> Claim {
        let anchored = self.node.anchor && self.group.is_none_or(|group| group == 0);
        Claim {
            value: self.node.values.get(&wanted.kind).copied().or(wanted.given),
            fixed: anchored
                || self.node.fixed.iter().any(|kind| kind == "*" || *kind == wanted.kind),
        }
    }

    /// Refuses values for, and the fixing of, a parameter that the node does not have.
    pub fn check_kinds(&self) -> Result<()> {
        let mut named = self.node.values.keys().chain(&self.node.fixed);
        if let Some(kind) = named.find(|&kind| kind != "*" && !self.kinds.contains(kind)) {
            let kinds = crate::error::some_names(&self.kinds);
            fail!(Model, "{:?} has no parameter {kind:?}; it has {kinds}", self.node.name);
        }
        Ok(())
    }
}

#[derive(Default)]
pub(super) struct Builder {
    pub space: Space,
    /// Each parameter's default, and the claims on it.
    claims: Vec<(f64, Vec<Claim>)>,
    /// By sharing name, group and slot: a parameter or a distribution, and its first position.
    shared: HashMap<(String, Option<usize>, usize), (usize, usize)>,
    /// The shared parameters that each node has named already.
    named: hashbrown::HashSet<(usize, String)>,
    pub shapes: HashMap<String, (Form, usize, usize, usize, bool)>,
    /// The traits, by name.
    pub scales: BTreeMap<String, Scale>,
    /// Tables, and how many observations each row of an expert's values is worth.
    pub weights: Vec<(Range<usize>, f64)>,
    /// The cells of each [`LogitPrior`].
    pub prior_cells: Vec<usize>,
}

/// The parameters of a network.
pub(super) struct Built {
    pub space: Space,
    pub initial: Vec<f64>,
    pub pseudo_counts: Vec<f64>,
    /// Whether any but the first node of a shared parameter made a difference.
    pub pooled: bool,
}

impl Builder {
    /// The `wanted` parameters, which `make` adds unless a node that shares them under `name`
    /// already has. Returns what `make` does.
    fn parameters(
        &mut self,
        site: &mut Site,
        name: Option<&String>,
        wanted: Vec<(Wanted, Claim)>,
        make: impl FnOnce(&mut Space, Vec<Label>) -> usize,
    ) -> Result<usize> {
        let key = name.map(|name| (name.clone(), site.group, site.kinds.len()));
        let label =
            |wanted: &Wanted| Label::new(&wanted.kind, &site.node.name).in_group(site.group);
        let found = key.as_ref().and_then(|key| self.shared.get(key)).copied();
        let (made, first) = found.unwrap_or_else(|| {
            let labels = wanted.iter().map(|own| label(&own.0)).collect();
            (make(&mut self.space, labels), self.claims.len())
        });
        for (at, (wanted, claim)) in (first..).zip(&wanted) {
            let crate::parameters::Parameter { typical, bounds: (low, high), .. } =
                self.space.parameters()[at];
            if let Some(value) = claim.value.filter(|value| !(low..=high).contains(value)) {
                fail!(
                    Model,
                    "{} is {value}; expected a number from {low} to {high}",
                    label(wanted)
                );
            }
            let is_new = key.is_none() || self.named.insert((at, site.node.name.clone()));
            if found.is_none() {
                self.claims
                    .push((wanted.default.unwrap_or(typical.0.midpoint(typical.1)), vec![*claim]));
            } else if is_new {
                self.space.alias(at, label(wanted));
                self.claims[at].1.push(*claim);
            }
        }
        site.kinds.extend(wanted.into_iter().map(|own| own.0.kind));
        self.shared.extend(key.map(|key| (key, (made, first))));
        Ok(made)
    }

    /// Parameters of one row of a table. A row that cannot occur has none, unless an expert gave
    /// its values, which then stay as they are.
    pub fn of_row(
        &mut self,
        site: &mut Site,
        row: usize,
        wanted: Vec<Wanted>,
        make: impl FnOnce(&mut Space, Vec<Label>) -> usize,
    ) -> Result<Option<usize>> {
        let mut claims: Vec<_> = wanted.iter().map(|wanted| site.claim(wanted)).collect();
        if !site.is_possible(row) {
            self.space.rule_out(site.cell(row, 0)..site.cell(row + 1, 0));
            if claims.iter().all(|claim| claim.value.is_none()) {
                site.kinds.extend(wanted.into_iter().map(|wanted| wanted.kind));
                return Ok(None);
            }
            claims.iter_mut().for_each(|claim| claim.fixed = true);
        }
        let (share, wanted) = (site.node.share.as_ref(), wanted.into_iter().zip(claims).collect());
        self.parameters(site, share, wanted, make).map(Some)
    }

    /// A coefficient, which is shared under the name `share`.
    pub fn coefficient(
        &mut self,
        site: &mut Site,
        share: Option<&String>,
        kind: String,
        (bounds, rising, typical): Limits,
    ) -> Result<usize> {
        let wanted = Wanted { kind, given: None, default: None };
        let claim = site.claim(&wanted);
        self.parameters(site, share, vec![(wanted, claim)], |space, mut labels| {
            space.coefficient(labels.remove(0), bounds, rising, typical)
        })
    }

    /// Makes the `n` cells from `first` on a distribution whose shares have one name.
    pub fn add_profiles(&mut self, label: Label, first: usize, n: usize) {
        let profiles = self.space.distribution(std::iter::repeat_n(label, n));
        self.space.fill(first, profiles);
        self.claims.extend(std::iter::repeat_n((1.0 / n as f64, Vec::new()), n));
    }

    /// Settles the claims on each parameter: all of them if they are to `pool`, and else the first.
    /// A fixed value holds against starting values, and those give their mean.
    pub fn finish(self, pool: bool) -> Result<Built> {
        let Self { mut space, claims, scales, weights, prior_cells, .. } = self;
        let (mut initial, mut pooled) = (Vec::new(), false);
        for (at, (default, claims)) in claims.into_iter().enumerate() {
            let first = claims
                .first()
                .map_or((default, false), |own| (own.value.unwrap_or(default), own.fixed));
            let (mut value, mut fixed) = first;
            if pool && claims.len() > 1 {
                let held: Vec<_> =
                    claims.iter().filter_map(|own| own.value.filter(|_| own.fixed)).collect();
                if let Some(other) = held.iter().find(|&&other| other != held[0]) {
                    let label = &space.parameters()[at].label;
                    fail!(
                        Model,
                        "{label} is shared by nodes that fix it at both {} and {other}",
                        held[0]
                    );
                }
                let given: Vec<_> = claims.iter().filter_map(|own| own.value).collect();
                let start = if given.is_empty() { default } else { consensus(given) };
                (value, fixed) =
                    (held.first().copied().unwrap_or(start), claims.iter().any(|own| own.fixed));
                pooled |= (value, fixed) != first;
            }
            initial.push(value);
            if fixed {
                space.fix(at, value);
            }
        }
        scales.into_values().for_each(|scale| space.scale(scale));
        let mut pseudo_counts = Vec::new();
        if !weights.is_empty() || !prior_cells.is_empty() {
            let (cells, estimated) = (space.cells(&initial), space.estimated_cells());
            pseudo_counts.resize(cells.len(), 0.0);
            for (span, weight) in weights {
                span.for_each(|cell| pseudo_counts[cell] = weight * cells[cell] * estimated[cell]);
            }
            prior_cells.into_iter().for_each(|cell| pseudo_counts[cell] = LogitPrior::WEIGHT);
        }
        Ok(Built { space, initial, pseudo_counts, pooled })
    }
}
