//! The linear algebra of sums of effects.
//!
//! With `A` the weights of effects in parameters, `W` the information on each parameter and `P` the
//! effects' precisions, the posterior's curvature is `AᵀWA + P`. Own effects are eliminated from it
//! exactly, which leaves a small and well-conditioned system for conjugate gradients.

use std::ops::Range;

use crate::parameters::effects::{Effects, Family};
use crate::parameters::pooling::{Pooling, Term};
use crate::{add_scaled, dot};

/// The precision of an effect that has no prior.
const FLAT: f64 = 1e-6;
/// No spread falls below this share of what was expected, so that one name can still differ where
/// hundreds agree.
const LEAST_SPREAD: f64 = 1.0 / 3.0;

/// What the data say of each parameter near some effects, as a parabola on its scale.
#[derive(Clone)]
pub(super) struct Evidence {
    pub gradient: Vec<f64>,
    pub information: Vec<f64>,
}

/// A [`Pooling`] with its effects numbered, the shared ones first.
pub(super) struct Sums {
    centres: Vec<f64>,
    /// Each parameter's shared effects with their weights, from its start on.
    starts: Vec<usize>,
    terms: Vec<(usize, f64)>,
    n_shared: usize,
    /// Each parameter's own effect.
    pub own: Vec<usize>,
    effects: Effects,
    pub precisions: Vec<f64>,
}

impl Sums {
    pub fn new(pooling: &Pooling) -> Self {
        let n = pooling.members.len();
        let mut families = Vec::new();
        let mut add_family = |family: usize, places: Range<usize>| {
            let spread = pooling.spreads[family];
            let expected = (family != Pooling::CENTRES).then_some(spread);
            families.push(Family { places, spread, expected });
        };
        let mut declared = pooling.terms.clone();
        declared.sort_by_key(|term| (term.family, term.name));
        let (mut terms, mut next) = (Vec::with_capacity(declared.len()), 0);
        for family in declared.chunk_by(|a, b| a.family == b.family) {
            let first = next;
            for alike in family.chunk_by(|a, b| a.name == b.name) {
                let place = |&Term { parameter, weight, .. }: &Term| (parameter, next, weight);
                terms.extend(alike.iter().map(place));
                next += 1;
            }
            add_family(family[0].family, first..next);
        }
        // The shares of a distribution have a free effect in common, which makes them sum to 1.
        for shares in &pooling.distributions {
            terms.extend(shares.clone().map(|at| (at, next, 1.0)));
            next += 1;
        }
        let (n_shared, mut own) = (next, vec![0; n]);
        let mut order: Vec<_> = (0..n).map(|at| (pooling.members[at].family, at)).collect();
        order.sort_unstable();
        for members in order.chunk_by(|a, b| a.0 == b.0) {
            members.iter().zip(next..).for_each(|(&(_, at), place)| own[at] = place);
            if let Some(family) = members[0].0 {
                add_family(family, next..next + members.len());
            }
            next += members.len();
        }
        terms.sort_by_key(|term| term.0);
        let mut sizes = vec![0; n];
        terms.iter().for_each(|term| sizes[term.0] += 1);
        let mut sums = Self {
            centres: pooling.members.iter().map(|member| member.centre).collect(),
            starts: crate::starts(sizes),
            terms: terms.into_iter().map(|(_, effect, weight)| (effect, weight)).collect(),
            n_shared,
            own,
            effects: Effects { centres: vec![0.0; next], families },
            precisions: Vec::new(),
        };
        sums.refresh();
        sums
    }

    fn refresh(&mut self) {
        self.precisions = self.effects.precisions();
        self.precisions.iter_mut().for_each(|precision| *precision = precision.max(FLAT));
    }

    fn span(&self, parameter: usize) -> Range<usize> {
        self.starts[parameter]..self.starts[parameter + 1]
    }

    fn shared(&self, parameter: usize, effects: &[f64]) -> f64 {
        let terms = self.terms[self.span(parameter)].iter();
        terms.map(|&(effect, weight)| weight * effects[effect]).sum()
    }

    fn add_shared(&self, parameter: usize, amount: f64, effects: &mut [f64]) {
        for &(effect, weight) in &self.terms[self.span(parameter)] {
            effects[effect] += weight * amount;
        }
    }

    /// How far `effects` move a parameter from its centre.
    pub fn shift(&self, parameter: usize, effects: &[f64]) -> f64 {
        self.shared(parameter, effects) + effects[self.own[parameter]]
    }

    /// Each parameter on its scale.
    pub fn of(&self, effects: &[f64]) -> Vec<f64> {
        (0..self.own.len()).map(|at| self.centres[at] + self.shift(at, effects)).collect()
    }

    /// The logarithm of the prior, but for a constant.
    pub fn log_prior(&self, effects: &[f64]) -> f64 {
        let terms = effects.iter().zip(&self.precisions);
        -0.5 * terms.map(|(effect, precision)| precision * effect * effect).sum::<f64>()
    }

    /// The posterior's gradient, from the likelihood's for each parameter.
    pub fn gradient(&self, effects: &[f64], by_parameter: &[f64]) -> Vec<f64> {
        let pulls = effects.iter().zip(&self.precisions);
        let mut gradient: Vec<_> = pulls.map(|(effect, precision)| -precision * effect).collect();
        for (at, &slope) in by_parameter.iter().enumerate() {
            self.add_shared(at, slope, &mut gradient);
            gradient[self.own[at]] += slope;
        }
        gradient
    }

    /// Turns a gradient into Newton's step, given the `information` on each parameter.
    pub fn solve(&self, information: &[f64], gradient: &mut [f64]) {
        let own_precision = |at: usize| self.precisions[self.own[at]];
        let (mut residual, mut passed) = (gradient[..self.n_shared].to_vec(), Vec::new());
        for (at, &information) in information.iter().enumerate().filter(|pair| *pair.1 > 0.0) {
            let absorbed = information / (information + own_precision(at));
            self.add_shared(at, -absorbed * gradient[self.own[at]], &mut residual);
            passed.push((at, absorbed * own_precision(at)));
        }
        let step = self.solve_shared(&passed, residual);
        for (at, information) in information.iter().enumerate() {
            let own = &mut gradient[self.own[at]];
            *own =
                (*own - information * self.shared(at, &step)) / (information + own_precision(at));
        }
        gradient[..self.n_shared].copy_from_slice(&step);
    }

    /// Conjugate gradients, given the information that each parameter `passed` on to shared effects.
    fn solve_shared(&self, passed: &[(usize, f64)], mut residual: Vec<f64>) -> Vec<f64> {
        const MOST_STEPS: usize = 25;
        const ACCURACY: f64 = 1e-6;
        let precisions = &self.precisions[..self.n_shared];
        let mut diagonal = precisions.to_vec();
        for &(at, information) in passed {
            for &(effect, weight) in &self.terms[self.span(at)] {
                diagonal[effect] += information * weight * weight;
            }
        }
        let (mut step, mut direction) = (vec![0.0; self.n_shared], vec![0.0; self.n_shared]);
        let (mut first_size, mut last_size) = (0.0, f64::INFINITY);
        for _ in 0..MOST_STEPS {
            let mut scaled: Vec<_> = residual.iter().zip(&diagonal).map(|(a, b)| a / b).collect();
            let size = dot(&residual, &scaled);
            first_size = size.max(first_size);
            if size <= ACCURACY * first_size {
                break;
            }
            add_scaled(&mut scaled, size / last_size, &direction);
            (direction, last_size) = (scaled, size);
            let mut bent: Vec<_> = direction.iter().zip(precisions).map(|(a, b)| a * b).collect();
            for &(at, information) in passed {
                self.add_shared(at, information * self.shared(at, &direction), &mut bent);
            }
            let length = size / dot(&direction, &bent);
            add_scaled(&mut step, length, &direction);
            add_scaled(&mut residual, -length, &bent);
        }
        step
    }

    /// The information on each effect, with the others unknown. It is passed along as in Gaussian
    /// belief propagation, which is exact where effects are nested.
    fn information(&self, by_parameter: &[f64]) -> Vec<f64> {
        const SWEEPS: usize = 3;
        let mut totals = vec![0.0; self.precisions.len()];
        let (mut messages, mut doubts) = (vec![0.0; self.terms.len()], Vec::new());
        let informed = || by_parameter.iter().enumerate().filter(|pair| *pair.1 > 0.0);
        for (at, information) in informed() {
            let noise = 1.0 / information + 1.0 / self.precisions[self.own[at]];
            for term in self.span(at) {
                let (effect, weight) = self.terms[term];
                messages[term] = weight * weight / noise;
                totals[effect] += messages[term];
            }
        }
        for _ in 0..SWEEPS {
            let before = std::mem::replace(&mut totals, vec![0.0; self.precisions.len()]);
            for (at, information) in informed() {
                let doubt = |term: usize| {
                    let (effect, weight) = self.terms[term];
                    let elsewhere = (before[effect] - messages[term]).max(0.0);
                    weight * weight / (self.precisions[effect] + elsewhere)
                };
                doubts.clear();
                doubts.extend(self.span(at).map(doubt));
                let noise = 1.0 / information + doubts.iter().sum::<f64>();
                totals[self.own[at]] = 1.0 / noise;
                let noise = noise + 1.0 / self.precisions[self.own[at]];
                for (term, doubt) in self.span(at).zip(&doubts) {
                    let (effect, weight) = self.terms[term];
                    messages[term] = weight * weight / (noise - doubt);
                    totals[effect] += messages[term];
                }
            }
        }
        totals
    }

    /// The posterior's mode, if the `evidence` found at `effects` were exact.
    pub fn mode(&self, effects: &[f64], evidence: &Evidence) -> Vec<f64> {
        let mut mode = self.gradient(effects, &evidence.gradient);
        self.solve(&evidence.information, &mut mode);
        add_scaled(&mut mode, 1.0, effects);
        mode
    }

    /// Estimates the spreads from the `evidence` found at `effects`, and tells whether any changed
    /// enough to matter.
    pub fn estimate_spreads(&mut self, effects: &[f64], evidence: &Evidence) -> bool {
        const MOST_ROUNDS: usize = 4;
        let change = |now: &Effects, before: &[Family]| {
            let pairs = now.families.iter().zip(before);
            pairs.map(|(now, before)| (now.spread / before.spread).ln().abs()).fold(0.0, f64::max)
        };
        let first = self.effects.families.clone();
        for _ in 0..MOST_ROUNDS {
            let before = self.effects.families.clone();
            let (mode, information) =
                (self.mode(effects, evidence), self.information(&evidence.information));
            self.effects.estimate_spreads(&mode, &information);
            for family in &mut self.effects.families {
                family.spread = family.spread.max(LEAST_SPREAD * family.expected.unwrap_or(0.0));
            }
            self.refresh();
            if change(&self.effects, &before) < 0.05 {
                break;
            }
        }
        change(&self.effects, &first) > 0.15
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::parameters::{Label, Space};

    /// Six rates in two sets, each set with an effect that its first rate takes negatively.
    fn nested() -> Sums {
        let mut space = Space::default();
        (0..6).for_each(|at| _ = space.rate(Label::new("guess", &at.to_string()), (0.1, 0.3)));
        let mut pooling = Pooling::new(&space, &[0.2; 6]);
        let (sets, own) = (pooling.family(0.7), pooling.family(0.4));
        for at in 0..6 {
            pooling.share(at, sets, at / 3, if at % 3 == 0 { -1.0 } else { 1.0 });
            pooling.own(at, own);
        }
        Sums::new(&pooling)
    }

    #[test]
    fn steps_and_information_match_the_dense_curvature() {
        let (sums, information) = (nested(), [3.0, 0.0, 40.0, 0.5, 7.0, 1e4]);
        let n = sums.precisions.len();
        for effect in 0..n {
            let mut column: Vec<_> = (0..n).map(|at| f64::from(at == effect)).collect();
            sums.solve(&information, &mut column);
            let pulls: Vec<_> =
                (0..6).map(|at| -information[at] * sums.shift(at, &column)).collect();
            for (at, fall) in sums.gradient(&column, &pulls).iter().enumerate() {
                assert!((fall + f64::from(at == effect)).abs() < 1e-6);
            }
            let precision = sums.information(&information)[effect] + sums.precisions[effect];
            assert!((precision * column[effect] - 1.0).abs() < 1e-6);
        }
    }
}
