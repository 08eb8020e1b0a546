//! Which [effects](super::effects) each parameter is the sum of.
//!
//! On its [`Scale`], a parameter is its centre, plus effects that it shares with others, plus one
//! of its own. A model says which in a [`Pooling`], and `Problem::pooled` estimates them.

use std::hash::Hash;
use std::ops::Range;

use hashbrown::HashMap;

use super::{Label, Parameter, Role, Space};

/// How far the pooled centre of a kind is expected to lie from the library's default.
const CENTRE_SPREAD: f64 = 1.0;
/// The spread of an item's overall ease.
const EASE_SPREAD: f64 = 0.7;
/// The spread of a group's overall advantage.
const ADVANTAGE_SPREAD: f64 = 0.6;

/// The scale on which a parameter's effects add up.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Scale {
    /// The logit of its place between two bounds.
    Logit(f64, f64),
    /// Its logarithm.
    Log,
    /// Itself.
    Linear,
}

impl Scale {
    /// The scale that keeps `parameter` off the values that would make something impossible.
    pub fn of(parameter: &Parameter) -> Self {
        match (parameter.role, parameter.bounds) {
            (Role::Share, _) => Self::Log,
            (Role::Rate, _) => Self::Logit(0.0, 1.0),
            _ if parameter.is_fixed() => Self::Linear,
            (_, (low, high)) if high - low <= 2.0 => Self::Logit(low, high),
            (_, (low, _)) if low > 0.0 => Self::Log,
            _ => Self::Linear,
        }
    }

    /// The sum of effects that gives `value`.
    pub fn sum(self, value: f64) -> f64 {
        const LEAST: f64 = 1e-30;
        match self {
            Self::Logit(low, high) => ((value - low).max(LEAST) / (high - value).max(LEAST)).ln(),
            Self::Log => value.max(LEAST).ln(),
            Self::Linear => value,
        }
    }

    /// The value that a `sum` of effects gives.
    pub fn value(self, sum: f64) -> f64 {
        match self {
            Self::Logit(low, high) => low + (high - low) / (1.0 + (-sum).exp()),
            Self::Log => sum.min(100.0).exp(),
            Self::Linear => sum,
        }
    }

    /// How fast the value changes with the sum.
    pub fn speed(self, value: f64) -> f64 {
        match self {
            Self::Logit(low, high) => (value - low) * (high - value) / (high - low),
            Self::Log => value,
            Self::Linear => 1.0,
        }
    }
}

/// `value` on its parameter's scale. A certainty, such as maximum likelihood leaves, becomes a
/// chance of about 99%, since no finite effect could move it.
fn centre(parameter: &Parameter, value: f64) -> f64 {
    const CERTAIN: f64 = 15.0;
    const LIKELY: f64 = 4.6;
    let scale = Scale::of(parameter);
    let usual = if scale == Scale::Log { scale.sum(parameter.typical.1) } else { 0.0 };
    let distance = scale.sum(value) - usual;
    let is_certain = distance.abs() > if scale == Scale::Linear { 2.0 * CERTAIN } else { CERTAIN };
    usual + if is_certain { LIKELY.copysign(distance) } else { distance }
}

/// What `parameter` would be with effect zero, given its `values` under some other names. Shares
/// must be normalised afterwards.
pub fn typical(parameter: &Parameter, values: impl IntoIterator<Item = f64>) -> f64 {
    let add = |(sum, n), value| (sum + centre(parameter, value), n + 1.0);
    let (sum, n): (f64, f64) = values.into_iter().fold((0.0, 0.0), add);
    Scale::of(parameter).value(sum / n.max(1.0))
}

/// One shared effect's part in one parameter.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Term {
    pub parameter: usize,
    pub family: usize,
    pub name: usize,
    pub weight: f64,
}

/// What is known of one parameter before its effects are.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Member {
    pub scale: Scale,
    pub centre: f64,
    /// The family of its own effect.
    pub family: Option<usize>,
    /// Whether it takes its shared effects even without data.
    pub is_pooled: bool,
    /// Whether the model itself holds it.
    pub is_fixed: bool,
}

/// The effects of a space's parameters.
#[derive(Debug, Clone)]
pub struct Pooling {
    pub(crate) members: Vec<Member>,
    pub(crate) terms: Vec<Term>,
    /// Each family's expected spread. That of the first is not estimated.
    pub(crate) spreads: Vec<f64>,
    pub(crate) distributions: Vec<Range<usize>>,
    /// Whether, on thin data, the estimate can explain each answer by a state of its own choosing.
    /// Its counts then lead to a poor mode, and the search begins where the fit did.
    pub(crate) overfits: bool,
}

/// Numbers things in the order of their first appearance.
fn number<K: Hash + Eq>(seen: &mut HashMap<K, usize>, key: K) -> usize {
    let next = seen.len();
    *seen.entry(key).or_insert(next)
}

/// The spreads expected of a kind of parameter between owners, and between groups.
fn expected_spreads(kind: &str, role: Role, is_grouped: bool) -> Option<[f64; 2]> {
    Some(match (kind, role) {
        // These describe the one population, so there is nothing to pool them with.
        ("effect" | "mean" | "sd" | "correlation", _) if !is_grouped => return None,
        (_, Role::Share) => [1.5, 0.5],
        ("guess" | "slip" | "success" | "reach", Role::Rate) => [0.4, 0.3],
        ("intercept" | "learn_logit" | "learn" | "mean", _) => [1.0, 0.4],
        ("sd" | "spread", _) => [0.5, 0.2],
        _ => [0.6, 0.3],
    })
}

/// Whether a kind of parameter rises (1) or falls (-1) as things get easier.
fn direction(kind: &str) -> Option<f64> {
    match kind {
        "guess" | "success" | "reach" | "learn" | "learn_logit" | "initial" => Some(1.0),
        "slip" => Some(-1.0),
        _ => None,
    }
}

impl Pooling {
    /// The family of the pooled centres.
    pub(crate) const CENTRES: usize = 0;

    /// No effects yet, around the values that a fit starts from.
    pub fn new(space: &Space, start: &[f64]) -> Self {
        let member = |(parameter, &value): (&Parameter, &f64)| Member {
            scale: Scale::of(parameter),
            centre: centre(parameter, value),
            family: None,
            is_pooled: false,
            is_fixed: parameter.is_fixed(),
        };
        Self {
            members: space.parameters().iter().zip(start).map(member).collect(),
            terms: Vec::new(),
            spreads: vec![CENTRE_SPREAD],
            distributions: space.free_shares().collect(),
            overfits: false,
        }
    }

    /// A new family, whose spread is `expected` before any data.
    pub fn family(&mut self, expected: f64) -> usize {
        self.spreads.push(expected);
        self.spreads.len() - 1
    }

    /// Adds `weight` times the effect `name` of `family` to a parameter.
    pub fn share(&mut self, parameter: usize, family: usize, name: usize, weight: f64) {
        self.terms.push(Term { parameter, family, name, weight });
    }

    /// Puts a parameter's own effect in `family`. Without that it has no prior.
    pub fn own(&mut self, parameter: usize, family: usize) {
        self.members[parameter].family = Some(family);
    }

    /// Says that nobody chose a parameter's starting value. Those with one `name` have a common
    /// centre, which is estimated. Any other parameter that has no data keeps its value.
    pub fn pool(&mut self, parameter: usize, name: usize) {
        self.members[parameter].is_pooled = true;
        self.share(parameter, Self::CENTRES, name, 1.0);
    }

    /// The effects that labels imply: kinds, then owners, then groups. An item's rates share its
    /// ease, and a group's share its advantage. `is_default` tells the parameters whose `start`
    /// nobody chose, and `is_item` those of items.
    pub fn by_label(
        space: &Space,
        start: &[f64],
        is_default: impl Fn(usize) -> bool,
        is_item: impl Fn(&Label) -> bool,
    ) -> Self {
        let mut pooling = Self::new(space, start);
        let (mut families, mut names) = (HashMap::new(), HashMap::new());
        // Shares of one distribution may have one label, and are told apart by their place.
        let mut places = vec![0; start.len()];
        for shares in space.free_shares() {
            shares.enumerate().for_each(|(place, at)| places[at] = place);
        }
        for (at, Parameter { label, role, .. }) in space.parameters().iter().enumerate() {
            let (kind, owner) = (&*label.kind, &*label.owner);
            let stem = kind.split('(').next().unwrap_or(kind);
            let expected = expected_spreads(stem, *role, label.group.is_some());
            let Some([of_owners, of_groups]) = expected else { continue };
            let (is_default, is_item) = (is_default(at), is_item(label));
            // Distances from chosen values are not distances from a pooled centre.
            let mut family = |pooling: &mut Self, level, stem, expected| {
                let key = (level, stem, is_default, is_item);
                *families.entry(key).or_insert_with(|| pooling.family(expected))
            };
            if is_default {
                pooling.pool(at, number(&mut names, (kind, "", usize::from(is_item))));
            }
            if let Some(sign) = direction(stem).filter(|_| is_item && *role == Role::Rate) {
                let eases = family(&mut pooling, "ease", "", EASE_SPREAD);
                pooling.share(at, eases, number(&mut names, ("", owner, 0)), sign);
            }
            let owners = family(&mut pooling, "owner", stem, of_owners);
            let Some(group) = label.group else {
                pooling.own(at, owners);
                continue;
            };
            pooling.share(at, owners, number(&mut names, (kind, owner, places[at])), 1.0);
            if let Some(sign) = direction(stem) {
                let advantages = family(&mut pooling, "advantage", "", ADVANTAGE_SPREAD);
                pooling.share(at, advantages, group, sign);
            }
            let groups = family(&mut pooling, "group", stem, of_groups);
            pooling.own(at, groups);
        }
        pooling
    }
}

impl Space {
    /// For each parameter on its scale, the derivative of the log-likelihood and the information
    /// that complete data would hold.
    pub(crate) fn slopes_on(
        &self,
        scales: impl Iterator<Item = Scale>,
        values: &[f64],
        counts: &[f64],
    ) -> Vec<(f64, f64)> {
        let slopes = self.slopes(values, counts);
        let convert = |(at, scale): (usize, Scale)| {
            let speed = scale.speed(values[at]);
            (slopes.gradient[at] * speed, slopes.information[at] * speed * speed)
        };
        scales.enumerate().map(convert).collect()
    }
}
