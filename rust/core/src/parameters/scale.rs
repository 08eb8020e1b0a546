//! The origin and the unit of a trait.
//!
//! Answers cannot tell them, so something must be held. *Anchors* do that if the user fixes any: an
//! intercept or a mean sets the origin, and a slope or a standard deviation the unit. Otherwise one
//! group's mean and one group's standard deviation are held. The data choose those groups, and
//! their order does not.

use hashbrown::HashSet;

use super::{Constraints, Label, Normal, Space};

/// A group of fewer people says too little to set the scale, unless no group is much larger.
const FEW_PEOPLE: f64 = 20.0;
/// Among groups as small as classes, which is the least able is mostly chance.
const MANY_PEOPLE: f64 = 50.0;

/// The parameters that change with the origin and the unit of one trait.
#[derive(Debug, Clone, Default)]
pub struct Scale {
    /// Each group's mean.
    pub means: Vec<usize>,
    /// Each group's standard deviation.
    pub sds: Vec<usize>,
    /// The slopes on covariates.
    pub effects: Vec<usize>,
    /// The slope and the intercept of each logistic curve on the trait.
    pub lines: Vec<(usize, usize)>,
    /// Whether anything but those curves depends on the trait's values.
    pub is_rigid: bool,
}

impl Scale {
    pub(super) fn renumber(&mut self, new: &[usize]) {
        let lines = self.lines.iter_mut().flat_map(|(slope, intercept)| [slope, intercept]);
        let all = lines.chain(&mut self.means).chain(&mut self.sds).chain(&mut self.effects);
        all.for_each(|at| *at = new[*at]);
    }

    /// The groups that are large enough to set the scale, the largest first.
    fn large_groups(&self, sizes: &[f64]) -> Vec<usize> {
        let size = |group: usize| sizes.get(group).copied().unwrap_or(1.0);
        let mut groups: Vec<_> = (0..self.means.len()).collect();
        groups.sort_by(|&a, &b| size(b).total_cmp(&size(a)));
        let least = FEW_PEOPLE.min(size(groups[0]) / 2.0);
        groups.retain(|&group| size(group) >= least);
        groups
    }

    /// The mean of the least able group of many people, or else that of everyone.
    fn origin(&self, values: &[f64], sizes: &[f64]) -> f64 {
        let groups = self
            .means
            .iter()
            .map(|&at| values[at])
            .zip(sizes.iter().chain(std::iter::repeat(&1.0)));
        let lowest = groups.clone().filter(|group| *group.1 >= MANY_PEOPLE).map(|group| group.0);
        lowest.reduce(f64::min).unwrap_or_else(|| {
            let (sum, n) =
                groups.fold((0.0, 0.0), |(sum, n), (mean, size)| (sum + mean * size, n + size));
            sum / n
        })
    }

    /// Whether curves set the origin, and whether they set the unit, given what is `fixed` where.
    fn anchored(&self, fixed: impl Fn(usize) -> Option<f64>) -> [bool; 2] {
        let sloped = || self.lines.iter().filter(|line| fixed(line.0) != Some(0.0));
        [sloped().any(|line| fixed(line.1).is_some()), sloped().any(|line| fixed(line.0).is_some())]
    }

    /// The same for anything that is fixed.
    fn is_set(&self, fixed: impl Fn(usize) -> Option<f64>) -> [bool; 2] {
        let [origin, unit] = self.anchored(&fixed);
        let any = |among: &[usize]| among.iter().any(|&at| fixed(at).is_some());
        [origin || any(&self.means), unit || any(&self.sds)]
    }

    /// Rewrites `values` for the trait `(θ - origin) / unit`.
    fn rewrite(&self, values: &mut [f64], origin: f64, unit: f64) {
        let old = values.to_vec();
        for &(slope, intercept) in &self.lines {
            (values[slope], values[intercept]) =
                (old[slope] * unit, old[intercept] + old[slope] * origin);
        }
        self.means.iter().for_each(|&at| values[at] = (old[at] - origin) / unit);
        self.sds.iter().chain(&self.effects).for_each(|&at| values[at] = old[at] / unit);
    }
}

impl Space {
    /// Adds a trait.
    pub fn scale(&mut self, scale: Scale) {
        self.scales.push(scale);
    }

    /// Adds a slope on a covariate, which follows the scale of the trait that owns it, if one does.
    pub fn effect(&mut self, label: Label) -> usize {
        let owns = |scale: &Scale| self.parameters[scale.means[0]].label.owner == label.owner;
        let scale = self.scales.iter().position(owns);
        let at = self.coefficient(label, (-10.0, 10.0), false, (-0.25, 0.25));
        scale.into_iter().for_each(|scale| self.scales[scale].effects.push(at));
        self.uses.take();
        at
    }

    /// Each normal distribution's cells, grid and arguments.
    pub fn normals(&self) -> Vec<(std::ops::Range<usize>, Normal, Vec<usize>)> {
        let normal = |curve: &super::Curve| {
            Some((curve.cells(), curve.as_normal()?.clone(), curve.arguments().to_vec()))
        };
        self.curves.iter().filter_map(normal).collect()
    }

    /// Whether it is an item response model whose likelihood has, in practice, a single maximum.
    pub fn has_one_maximum(&self) -> bool {
        let is_curved = |parameter: &super::Parameter| parameter.role == super::Role::Coefficient;
        !self.scales.is_empty()
            && self.scales.iter().all(|scale| !scale.is_rigid)
            && self.parameters.iter().all(is_curved)
            && self.curves.iter().all(super::Curve::is_simple)
    }

    /// The value at which each parameter is fixed, by the model or by `constraints`.
    fn fixed_values(&self, constraints: &Constraints) -> Vec<Option<f64>> {
        let own = self.parameters.iter().map(|p| p.is_fixed().then_some(p.bounds.0));
        let mut fixed: Vec<_> = own.collect();
        for &(at, low, _) in constraints.bounds.iter().filter(|bound| bound.1 == bound.2) {
            fixed.get_mut(at).into_iter().for_each(|fixed| *fixed = Some(low));
        }
        for tie in
            constraints.ties.iter().filter(|tie| tie.iter().all(|&at| at < self.parameters.len()))
        {
            let value = tie.iter().find_map(|&at| fixed[at]);
            tie.iter().for_each(|&at| fixed[at] = value);
        }
        fixed
    }

    /// Adds to `constraints` what the traits' scales still need: the mean nearest to 0 and the
    /// standard deviation nearest to 1 stay at their `values`. Parameters that are `idle` set nothing.
    pub fn hold_scales(&self, constraints: &mut Constraints, values: &[f64], idle: &[usize]) {
        if self.scales.is_empty() {
            return;
        }
        let mut fixed = self.fixed_values(constraints);
        idle.iter().for_each(|&at| fixed[at] = None);
        let idle: HashSet<_> = idle.iter().copied().collect();
        let misfits: [fn(f64) -> f64; 2] = [f64::abs, |sd| sd.ln().abs()];
        for scale in &self.scales {
            let (groups, is_set) =
                (scale.large_groups(&constraints.sizes), scale.is_set(|at| fixed[at]));
            for (part, among) in [&scale.means, &scale.sds].into_iter().enumerate() {
                let misfit = |&at: &usize| misfits[part](values[at]);
                let held = groups.iter().map(|&group| among[group]).filter(|at| !idle.contains(at));
                if let Some(at) = held.min_by(|a, b| misfit(a).total_cmp(&misfit(b)))
                    && !is_set[part]
                {
                    let limits = constraints.bounds.iter().filter(|bound| bound.0 == at);
                    let value =
                        limits.fold(values[at], |value, bound| value.max(bound.1).min(bound.2));
                    constraints.bounds.push((at, value, value));
                }
            }
        }
    }

    /// `values` rewritten so that, where `constraints` leave that open, the origin
    /// is 0 and the groups' variances average 1. If a group is absent, its old values keep their
    /// meaning only on the old scale, so that stays.
    pub fn standardise(&self, values: &[f64], constraints: &Constraints) -> Vec<f64> {
        let (fixed, mut values) = (self.fixed_values(constraints), values.to_vec());
        let has_all = !constraints.sizes.contains(&0.0);
        for scale in self.scales.iter().filter(|scale| has_all && !scale.is_rigid) {
            let groups = scale.large_groups(&constraints.sizes);
            let [has_origin, has_unit] = scale.is_set(|at| fixed[at]);
            let variances = groups.iter().map(|&group| values[scale.sds[group]].powi(2));
            let origin = if has_origin { 0.0 } else { scale.origin(&values, &constraints.sizes) };
            let unit =
                if has_unit { 1.0 } else { (variances.sum::<f64>() / groups.len() as f64).sqrt() };
            scale.rewrite(&mut values, origin, unit);
        }
        self.clamp(&mut values);
        values
    }

    /// For each trait that only logistic curves depend on: its name, and the mean and the whole
    /// spread of each large group.
    pub fn extents(
        &self,
        values: &[f64],
        sizes: &[f64],
    ) -> impl Iterator<Item = (&str, Vec<(f64, f64)>)> {
        self.scales.iter().filter(|scale| !scale.is_rigid).map(|scale| {
            let explained: f64 = scale.effects.iter().map(|&at| values[at].powi(2)).sum();
            let extent = |group: usize| {
                (values[scale.means[group]], values[scale.sds[group]].hypot(explained.sqrt()))
            };
            let name = &*self.parameters[scale.means[0]].label.owner;
            (name, scale.large_groups(sizes).into_iter().map(extent).collect())
        })
    }

    fn clamp(&self, values: &mut [f64]) {
        for (value, parameter) in values.iter_mut().zip(&self.parameters) {
            *value = value.clamp(parameter.bounds.0, parameter.bounds.1);
        }
    }

    /// Whether any parameters are those of a trait.
    pub fn has_traits(&self) -> bool {
        !self.scales.is_empty()
    }

    /// The M-step's `values` carried further by parameter expansion (Liu, Rubin and Wu, 1998), or
    /// `None` if there is no trait to which that applies.
    ///
    /// EM is slowest in moving all items together against the group that holds the scale. So that
    /// group's mean and spread are estimated too, and all is rewritten to put them back.
    pub fn expand(&self, values: &[f64], counts: &[f64]) -> Option<Vec<f64>> {
        let (uses, mut expanded) = (self.uses(), None);
        let is_counted =
            |&curve: &usize| counts[self.curves[curve].cells()].iter().any(|&n| n > 0.0);
        let fixed = |at: usize| {
            let is_held = self.parameters[at].is_fixed() && uses.curves[at].iter().any(is_counted);
            is_held.then_some(values[at])
        };
        for scale in self.scales.iter().filter(|scale| !scale.is_rigid) {
            let sole = |among: &[usize], bounds: (f64, f64)| {
                let mut held = among.iter().copied().filter(|&at| fixed(at).is_some());
                let at = held.next().filter(|&at| held.all(|other| other == at))?;
                let found = self.score_block((&[at], &[bounds]), &uses.curves[at], values, counts);
                Some((values[at], found[0]))
            };
            if scale.anchored(fixed) == [false; 2]
                && let Some((mean, free_mean)) = sole(&scale.means, (-20.0, 20.0))
                && let Some((sd, free_sd)) = sole(&scale.sds, (0.05, 20.0))
            {
                let unit = free_sd / sd;
                let expanded = expanded.get_or_insert_with(|| values.to_vec());
                scale.rewrite(expanded, free_mean - unit * mean, unit);
                self.clamp(expanded);
            }
        }
        expanded
    }
}
