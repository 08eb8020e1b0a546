//! The model for new people: the posterior's mode when each parameter is a sum of effects.
//!
//! The search starts from the maximum-likelihood estimate. It first climbs on that estimate's
//! expected counts, which takes no pass and is all that plentiful data need. Then L-BFGS, with the
//! complete-data curvature as its first guess, takes turns with the estimation of the spreads.
//!
//! A sum may break a bound or an order. Its parameter then takes the nearest allowed value, and the
//! likelihood is continued from there as a parabola, so that the search meets no wall.

use super::memory::Memory;
use super::sums::{Evidence, Sums};
use super::{Objective, Problem};
use crate::parameters::pooling::{Member, Pooling, Scale};
use crate::parameters::{Role, complete_log_likelihood};
use crate::runtime::Control;
use crate::{Result, add_scaled, dot};

/// The cycles that all passes may take, and the least and most passes whatever they cost.
const BUDGET: f64 = 1e9;
const PASSES: (f64, f64) = (2.0, 60.0);
/// The most steps on the estimate's counts, and between two estimates of the spreads.
const STEPS: usize = 8;
/// A gain of this many nats for each well-determined parameter is not worth having.
const TOLERANCE: f64 = 0.004;
/// The share of the complete-data information that answers retain, until it is measured.
const RETAINED: f64 = 0.5;
/// No step moves a parameter further on its scale.
const STRIDE: f64 = 2.0;

/// Effects, and what the data say there.
struct Position {
    effects: Vec<f64>,
    /// The log-likelihood, continued beyond the constraints.
    height: f64,
    evidence: Evidence,
}

/// Where the likelihood comes from.
#[derive(Clone, Copy)]
enum Source<'a> {
    Counts(&'a [f64]),
    Passes,
}

struct Search<'a> {
    objective: Objective<'a>,
    pooling: Pooling,
    sums: Sums,
    /// For each parameter of the reduced space, the original one that stands for it.
    originals: Vec<usize>,
    /// The same parameters' expected observations, and 0 for those that are held.
    exposure: Vec<f64>,
    /// The passes that are left.
    passes: usize,
    tol: f64,
}

impl Search<'_> {
    fn scales(&self) -> impl Iterator<Item = Scale> {
        self.originals.iter().map(|&at| self.pooling.members[at].scale)
    }

    /// The original parameters at `sums`, before any constraint but that shares sum to 1.
    fn unconstrained(&self, sums: &[f64]) -> Vec<f64> {
        let members = self.pooling.members.iter().zip(sums);
        let mut values: Vec<_> = members.map(|(member, &sum)| member.scale.value(sum)).collect();
        for shares in &self.pooling.distributions {
            let total: f64 = values[shares.clone()].iter().sum();
            values[shares.clone()].iter_mut().for_each(|share| *share /= total);
        }
        values
    }

    /// The nearest allowed values in the reduced space. Rates that are out of order meet between.
    fn allowed(&self, sums: &[f64]) -> Vec<f64> {
        let (space, all) = (self.objective.space, self.unconstrained(sums));
        let held = self.originals.iter().zip(space.parameters());
        let mut values: Vec<_> =
            held.map(|(&at, own)| all[at].clamp(own.bounds.0, own.bounds.1)).collect();
        for (lower, higher) in space.ordered_chances() {
            let excess = lower.of(&values) - higher.of(&values);
            if excess > 0.0 {
                let weights = [lower, higher].map(|chance| self.exposure[chance.rate] + 1.0);
                let fall = excess * weights[1] / (weights[0] + weights[1]);
                values[lower.rate] += if lower.complement { fall } else { -fall };
            }
        }
        space.settle(&mut values);
        values
    }

    /// The evidence at `sums` from the `counts` at `values`, and the rise from there to here.
    fn evidence(&self, sums: &[f64], values: &[f64], counts: &[f64]) -> (Evidence, f64) {
        let slopes = self.objective.space.slopes_on(self.scales(), values, counts);
        let mut evidence =
            Evidence { gradient: vec![0.0; sums.len()], information: vec![0.0; sums.len()] };
        let mut rise = 0.0;
        for (place, (gradient, information)) in slopes.into_iter().enumerate() {
            if self.exposure[place] > 0.0 {
                let at = self.originals[place];
                // Far out on a logistic curve, the information alone would ask for a leap.
                let information = information.max(gradient.abs() / STRIDE);
                let beyond = sums[at] - self.pooling.members[at].scale.sum(values[place]);
                evidence.gradient[at] = gradient - information * beyond;
                evidence.information[at] = information;
                rise += beyond * (gradient - information * beyond / 2.0);
            }
        }
        (evidence, rise)
    }

    fn visit(&mut self, effects: Vec<f64>, source: Source) -> Result<Position> {
        let sums = self.sums.of(&effects);
        let values = self.allowed(&sums);
        let (height, (evidence, rise)) = match source {
            Source::Counts(counts) => {
                self.objective.control.check()?;
                let cells = self.objective.space.cells(&values);
                (complete_log_likelihood(counts, &cells), self.evidence(&sums, &values, counts))
            }
            Source::Passes => {
                self.passes = self.passes.saturating_sub(1);
                let point = self.objective.evaluate(values)?;
                (point.objective, self.evidence(&sums, &point.values, &point.counts))
            }
        };
        Ok(Position { effects, height: height + rise, evidence })
    }

    /// The estimate with what it holds certain made merely likely, as by half an observation.
    fn softened(&self, mut values: Vec<f64>, counts: &[f64]) -> Vec<f64> {
        let space = self.objective.space;
        let slopes = space.slopes_on(self.scales(), &values, counts);
        for (place, parameter) in space.parameters().iter().enumerate() {
            let Member { scale, centre, .. } = self.pooling.members[self.originals[place]];
            let (value, exposure) = (&mut values[place], self.exposure[place]);
            if scale != Scale::Linear {
                let added =
                    if parameter.role == Role::Share { 0.5 / parameter.typical.1 } else { 1.0 };
                *value += (scale.value(centre) - *value) * added / (exposure + added);
            } else if slopes[place].1 < 0.25 {
                let reach = exposure.ln_1p();
                *value = value.clamp(centre - reach, centre + reach);
            }
        }
        space.settle(&mut values);
        values
    }

    /// The share of each parameter's information that is taken to be retained. A mode gathers people
    /// into some of the states that they might be in, so with few people for each share, the
    /// effects look larger than they are. Counting all the information offsets that.
    fn assumed(&self) -> Vec<f64> {
        const FEW_PEOPLE: f64 = 2.0;
        let mut shares = vec![RETAINED; self.sums.own.len()];
        for row in self.objective.space.free_shares() {
            if self.exposure[row.start] < FEW_PEOPLE * row.len() as f64 {
                row.for_each(|place| shares[self.originals[place]] = 1.0);
            }
        }
        shares
    }

    /// Effects that sum to `values`, with spreads and a tolerance to suit them.
    fn begin(&mut self, values: &[f64], counts: &[f64]) -> Vec<f64> {
        let zeros = vec![0.0; self.sums.precisions.len()];
        let (mut evidence, _) = self.evidence(&self.sums.of(&zeros), values, counts);
        for (at, share) in self.assumed().into_iter().enumerate() {
            evidence.gradient[at] *= share;
            evidence.information[at] *= share;
        }
        self.sums.estimate_spreads(&zeros, &evidence);
        let mut effects = self.sums.mode(&zeros, &evidence);
        let (sums, mut determined) = (self.sums.of(&effects), 0.0);
        for (place, &at) in self.originals.iter().enumerate() {
            let (own, information) = (self.sums.own[at], evidence.information[at]);
            let missing = self.pooling.members[at].scale.sum(values[place]) - sums[at];
            // Where the answers say little, the mode is nearer the truth than the estimate is.
            if information > 0.0 {
                effects[own] += missing - missing.clamp(-1.0, 1.0);
            }
            determined += information / (information + self.sums.precisions[own]);
        }
        self.tol = TOLERANCE * f64::max(determined, 0.1);
        effects
    }

    /// Takes a few steps, and tells whether nothing more is to be gained.
    fn climb(&mut self, here: &mut Position, source: Source) -> Result<bool> {
        let mut memory = Memory::new(here.effects.len());
        let mut gradient = self.sums.gradient(&here.effects, &here.evidence.gradient);
        for _ in 0..STEPS {
            let first_guess = |step: &mut [f64]| self.sums.solve(&here.evidence.information, step);
            let mut step = memory.direction_from(&gradient, first_guess);
            let promised = dot(&gradient, &step);
            if promised < self.tol {
                return Ok(true);
            }
            for at in 0..self.sums.own.len() {
                let shift = self.sums.shift(at, &step);
                if here.evidence.information[at] > 0.0 {
                    step[self.sums.own[at]] -= shift - shift.clamp(-STRIDE, STRIDE);
                }
            }
            let (before, mut tries) = (here.height + self.sums.log_prior(&here.effects), 0);
            *here = loop {
                if tries == 3 || (self.passes == 0 && matches!(source, Source::Passes)) {
                    return Ok(true);
                }
                let mut effects = here.effects.clone();
                add_scaled(&mut effects, 1.0, &step);
                let there = self.visit(effects, source)?;
                if there.height + self.sums.log_prior(&there.effects) >= before {
                    break there;
                }
                step.iter_mut().for_each(|step| *step *= 0.3);
                tries += 1;
            };
            let next = self.sums.gradient(&here.effects, &here.evidence.gradient);
            add_scaled(&mut gradient, -1.0, &next);
            memory.remember(step, std::mem::replace(&mut gradient, next));
        }
        Ok(false)
    }

    /// The share of each parameter's information that the answers retain, as one pass shows it for
    /// each family. The own effects serve as a direction that no order of the items changes.
    fn retained(&mut self, here: &Position) -> Result<Vec<f64>> {
        const NUDGE: f64 = 0.02;
        let mut effects = here.effects.clone();
        self.sums.own.iter().for_each(|&own| effects[own] *= 1.0 - NUDGE);
        let there = self.visit(effects, Source::Passes)?;
        let mut falls = vec![(RETAINED * 1e-9, 1e-9); self.pooling.spreads.len()];
        let family = |member: &Member| member.family.unwrap_or(Pooling::CENTRES);
        for (at, member) in self.pooling.members.iter().enumerate() {
            let (moved, information) =
                (NUDGE * here.effects[self.sums.own[at]], here.evidence.information[at]);
            let weight = moved / (information + self.sums.precisions[self.sums.own[at]]);
            let (found, complete) = &mut falls[family(member)];
            *found += weight * (there.evidence.gradient[at] - here.evidence.gradient[at]);
            *complete += weight * information * moved;
        }
        let share = |(found, complete): (f64, f64)| (found / complete).clamp(0.1, 1.0);
        let measured = self.pooling.members.iter().map(|member| share(falls[family(member)]));
        let pairs = measured.zip(self.assumed());
        Ok(pairs
            .map(|(measured, assumed)| if assumed < 1.0 { measured } else { assumed })
            .collect())
    }

    fn run(&mut self, estimate: &[f64], counts: &[f64]) -> Result<Vec<f64>> {
        let effects = self.begin(&self.softened(estimate.to_vec(), counts), counts);
        let mut here = self.visit(effects, Source::Counts(counts))?;
        self.climb(&mut here, Source::Counts(counts))?;
        let best = complete_log_likelihood(counts, &self.objective.space.cells(estimate));
        if best - here.height < self.tol {
            return Ok(here.effects);
        }
        here = self.visit(here.effects, Source::Passes)?;
        let is_hurried = self.passes < STEPS;
        let retained = if is_hurried { self.assumed() } else { self.retained(&here)? };
        let mut is_settled = false;
        while self.passes > 0 {
            let mut observed = here.evidence.clone();
            observed.information.iter_mut().zip(&retained).for_each(|(all, share)| *all *= share);
            if !self.sums.estimate_spreads(&here.effects, &observed) && is_settled {
                break;
            }
            let before = self.passes;
            is_settled = self.climb(&mut here, Source::Passes)?;
            self.passes = self.passes.min(before - 1);
        }
        Ok(here.effects)
    }
}

/// Whether most of the parameters that have any observations have few.
fn is_thin(exposure: &[f64]) -> bool {
    const FEW: f64 = 30.0;
    let observed = exposure.iter().filter(|&&own| own > 0.0);
    2 * observed.clone().filter(|&&own| own < FEW).count() > observed.count()
}

impl Problem {
    /// The posterior's mode under `pooling`, from the estimate's `values` and expected `counts`.
    pub fn pooled(
        &self,
        pooling: &Pooling,
        values: &[f64],
        counts: &[f64],
        control: &Control,
    ) -> Result<Vec<f64>> {
        let (space, places) = (&self.reduced.space, &self.reduced.places);
        if (pooling.members.len(), values.len(), counts.len())
            != (places.len(), places.len(), space.n_cells())
        {
            crate::error::fail!(Model, "these estimates are those of another model");
        }
        let mut estimate = self.reduced.reduce(values);
        space.settle(&mut estimate);
        let passes = (BUDGET / self.data.cost()).clamp(PASSES.0, PASSES.1) as usize;
        let mut counts = counts.to_vec();
        if pooling.overfits && passes >= 2 * STEPS && is_thin(&space.exposure(&estimate, &counts)) {
            estimate.clone_from(&self.start);
            space.settle(&mut estimate);
            counts = self.objective(control).evaluate(estimate.clone())?.counts;
            estimate = space.update(&estimate, &counts);
        }
        let mut exposure = space.exposure(&estimate, &counts);
        for (exposure, parameter) in exposure.iter_mut().zip(space.parameters()) {
            *exposure = if parameter.is_fixed() { 0.0 } else { *exposure };
        }
        let (mut originals, mut sizes) = (vec![0; estimate.len()], vec![0; estimate.len()]);
        for (at, &place) in places.iter().enumerate() {
            (originals[place], sizes[place]) = (at, sizes[place] + 1);
        }
        // Tied parameters belong to no one item, so they have a wide prior and nothing else.
        let mut pooling = pooling.clone();
        pooling.terms.retain(|term| sizes[places[term.parameter]] == 1);
        for (member, &place) in pooling.members.iter_mut().zip(places) {
            if sizes[place] > 1 {
                member.family = Some(Pooling::CENTRES);
                member.centre = member.scale.sum(self.start[place]).clamp(-10.0, 10.0);
            }
        }
        let mut search = Search {
            objective: self.objective(control),
            sums: Sums::new(&pooling),
            pooling,
            originals,
            exposure,
            passes,
            tol: 0.0,
        };
        let effects = search.run(&estimate, &counts)?;
        let sums = search.sums.of(&effects);
        let mut found = self.reduced.expand(&search.allowed(&sums));
        // Without data, a parameter has its shared effects, unless somebody chose its value.
        let forecasts = search.unconstrained(&sums);
        let mut follows: Vec<_> =
            search.pooling.members.iter().map(|own| own.is_pooled && !own.is_fixed).collect();
        for shares in &search.pooling.distributions {
            let all = follows[shares.clone()].iter().all(|&follows| follows);
            follows[shares.clone()].fill(all);
        }
        let unseen = (0..places.len()).filter(|&at| {
            search.exposure[places[at]] == 0.0 && !space.parameters()[places[at]].is_fixed()
        });
        for at in unseen.filter(|&at| !follows[at]) {
            found[at] = self.start[places[at]];
        }
        for &at in self.idle.iter().filter(|&&at| follows[at]) {
            found[at] = forecasts[at];
        }
        Ok(found)
    }
}
