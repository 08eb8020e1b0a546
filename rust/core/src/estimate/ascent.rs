//! From a model's own values to a maximum that is worth the name.
//!
//! A climb alone would stay on a saddle or a plateau, and would spend dear passes on ground that a
//! sample of the people covers as well. So the start is first moved off those, and a large problem
//! is first fitted to a quarter of its people. A grid of overall levels has a local maximum for each
//! way of lying across the population, so other grids are tried where passes are cheap.

use rayon::prelude::*;

use super::{Climb, Limits, Objective};
use crate::Result;
use crate::parameters::Space;

/// A logit beyond this has no gradient to speak of, and starts at `LIKELY` instead.
const CERTAIN: f64 = 15.0;
const LIKELY: f64 = 4.6;
/// How far values that tell no levels apart are moved towards typical ones.
const NUDGE: f64 = 0.3;
/// The cycles of a pass above which a sample goes first, and other grids are not tried.
const DEAR: f64 = 6e8;
/// A sample has one in this many people, and at least this many for each parameter.
const THINNING: usize = 4;
/// The other grids: each one's stretch, and its shift in steps.
const GRIDS: [(f64, f64); 3] = [(1.5, 0.0), (1.2, 0.5), (0.8, 0.0)];

/// `values` with nothing certain, and no table that is the same whatever is known.
fn unstuck(space: &Space, mut values: Vec<f64>) -> Vec<f64> {
    let (parameters, centre) = (space.parameters(), space.centre());
    let mut is_flat = vec![false; values.len()];
    for (lower, higher) in space.ordered_chances() {
        if higher.of(&values) - lower.of(&values) < 1e-4 {
            (is_flat[lower.rate], is_flat[higher.rate]) = (true, true);
        }
    }
    for (at, parameter) in parameters.iter().enumerate().filter(|(_, own)| !own.is_fixed()) {
        let value = &mut values[at];
        if is_flat[at] || (parameter.rising && *value == 0.0) {
            *value += NUDGE * (centre[at] - *value);
        } else if !parameter.rising && parameter.bounds.0 < 0.0 && value.abs() > CERTAIN {
            *value = LIKELY.copysign(*value).clamp(parameter.bounds.0, parameter.bounds.1);
        }
    }
    // Rows of one table that start alike would stay alike, so each leans towards another level.
    let rows: Vec<_> = space.free_shares().collect();
    let table = |row: &std::ops::Range<usize>| {
        let label = &parameters[row.start].label;
        (&label.owner, label.group, row.len())
    };
    for rows in rows.chunk_by(|a, b| table(a) == table(b)) {
        if rows.len() > 1 && rows.iter().all(|row| values[row.clone()] == values[rows[0].clone()]) {
            for (rank, row) in rows.iter().enumerate() {
                values[row.clone()].iter_mut().for_each(|share| *share *= 1.0 - NUDGE);
                values[row.start + rank * (row.len() - 1) / (rows.len() - 1)] += NUDGE;
            }
        }
    }
    values
}

/// `values` with each free grid of overall levels stretched and shifted, and its people moved to
/// the nearest new levels. `None` if there is no such grid.
fn regridded(space: &Space, values: &[f64], (stretch, shift): (f64, f64)) -> Option<Vec<f64>> {
    const EVEN_PART: f64 = 0.1;
    let (parameters, mut moved) = (space.parameters(), None);
    for levels in space.free_shares().filter(|row| &*parameters[row.start].label.kind == "level") {
        let group = parameters[levels.start].label.group;
        let free = |kind: &'static str| {
            (0..values.len()).filter(move |&at| {
                let own = &parameters[at];
                &*own.label.kind == kind && own.label.group == group && !own.is_fixed()
            })
        };
        let Some(spread) = free("spread").next() else { continue };
        let moved = moved.get_or_insert_with(|| values.to_vec());
        let (n, last) = (levels.len(), (levels.len() - 1) as f64);
        moved[spread] *= stretch;
        free("learn_logit").for_each(|at| moved[at] += shift * 4.0 * values[spread] / last);
        let weights = &mut moved[levels.clone()];
        weights.fill(EVEN_PART / n as f64);
        for (level, weight) in values[levels].iter().enumerate() {
            let place =
                (last / 2.0 + (level as f64 - last / 2.0 - shift) / stretch).clamp(0.0, last);
            let weight = (1.0 - EVEN_PART) * weight;
            weights[place.floor() as usize] += weight * (1.0 - place.fract());
            weights[place.ceil() as usize] += weight * place.fract();
        }
    }
    moved
}

impl Objective<'_> {
    /// The climb from a model's own values. One that is asked for just a few steps takes them from
    /// there, and only a `thorough` one goes by way of others.
    pub(super) fn first_climb(
        &self,
        start: Vec<f64>,
        limits: Limits,
        thorough: bool,
    ) -> Result<Climb> {
        const FEW_STEPS: usize = 100;
        if !limits.accelerate || limits.max_iter <= FEW_STEPS {
            return self.climb(start, limits);
        }
        let start = unstuck(self.space, start);
        if thorough { self.ascend(start, limits) } else { self.climb(start, limits) }
    }

    /// The best climb from `start`, by way of a sample or of other grids.
    fn ascend(&self, start: Vec<f64>, limits: Limits) -> Result<Climb> {
        if self.data.cost() > DEAR {
            return self.climb(self.after_sample(start, limits)?, limits);
        }
        let mut best = self.climb(start, limits)?;
        let rough = Limits { tol: limits.tol.max(0.1), ..limits };
        let starts: Vec<_> = GRIDS
            .iter()
            .filter(|_| best.converged)
            .filter_map(|&grid| regridded(self.space, &best.point.values, grid))
            .collect();
        let others: Result<Vec<_>> =
            starts.into_par_iter().map(|start| self.climb(start, rough)).collect();
        let highest = others?.into_iter().map(|other| other.point);
        if let Some(point) = highest.max_by(|a, b| a.objective.total_cmp(&b.objective))
            && point.objective > best.point.objective + rough.tol
        {
            best = self.climb(point.values, limits)?;
        }
        Ok(best)
    }

    /// Roughly the maximum for a sample of the people, or `start` if they are too few.
    fn after_sample(&self, start: Vec<f64>, limits: Limits) -> Result<Vec<f64>> {
        let n = self.space.dimension() as f64;
        let Some(sample) = self.data.thinned(THINNING, THINNING as f64 * n)? else {
            return Ok(start);
        };
        // A sample would put zeros where all the people would not, and those are slow to leave.
        let mut pseudo_counts = self.space.cells(&start);
        let units = self.space.unit_counts();
        pseudo_counts.iter_mut().zip(units).for_each(|(count, unit)| *count *= 2.0 * unit);
        crate::add_scaled(&mut pseudo_counts, 1.0 / THINNING as f64, self.pseudo_counts);
        // The sample's own maximum is about `n` nats from that of all the people.
        let rough = Limits { tol: limits.tol.max(n / 50.0), ..limits };
        let objective = Objective { data: &*sample, pseudo_counts: &pseudo_counts, ..*self };
        Ok(objective.ascend(start, rough)?.point.values)
    }
}
