//! From a model's own values to a maximum that is worth the name.
//!
//! A climb alone would stay on a saddle or a plateau, so the start is first moved off those. A grid
//! of overall levels has a local maximum for each way of lying across the population, so other
//! grids are tried where a climb is cheap.
//!
//! Fitting a quarter of the people first was tried, and saved no passes over all of them.

use super::{Climb, Limits, Objective, Point};
use crate::parameters::Space;
use crate::{Result, parallel};

/// A logit beyond this has no gradient to speak of, and starts at `LIKELY` instead.
const CERTAIN: f64 = 15.0;
const LIKELY: f64 = 4.6;
/// How far values that tell no levels apart are moved towards typical ones.
const NUDGE: f64 = 0.3;
/// If the first climb took more cycles than this, other grids are not tried.
const DEAR: f64 = 1e10;
/// Another grid is given up if it gains less than this many nats in its first few passes, and is
/// still behind. The answers then hardly tell grids apart.
const PROMISING: f64 = 10.0;
const TRIAL_PASSES: usize = 6;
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
    /// there, and only a `thorough` one tries other grids.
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
        let freed = unstuck(self.space, start.clone());
        let is_moved = freed != start;
        let mut best = self.climb(freed, limits)?;
        // A maximum can lie on a plateau too, and a refit must not lose it.
        if is_moved {
            let unmoved = self.climb(start, Limits { max_iter: 0, ..limits })?.point;
            if unmoved.objective > best.point.objective + limits.tol {
                best = self.climb(unmoved.values, limits)?;
            }
        }
        let spent = best.trace.len() as f64 * self.data.cost();
        if !(thorough && best.converged) || spent > DEAR {
            return Ok(best);
        }
        let rough = Limits { tol: limits.tol.max(0.1), ..limits };
        let to_beat = best.point.objective + rough.tol;
        let attempt = |start| -> Result<Point> {
            let trial = self.climb(start, Limits { max_iter: TRIAL_PASSES, ..rough })?;
            if trial.point.objective < to_beat.min(trial.trace[0] + PROMISING) {
                return Ok(trial.point);
            }
            Ok(self.climb(trial.point.values, rough)?.point)
        };
        let starts: Vec<_> = GRIDS
            .iter()
            .filter_map(|&grid| regridded(self.space, &best.point.values, grid))
            .collect();
        let others = parallel::try_map(starts, attempt)?;
        match others.into_iter().max_by(|a, b| a.objective.total_cmp(&b.objective)) {
            Some(point) if point.objective > to_beat => self.climb(point.values, limits),
            _ => Ok(best),
        }
    }
}
