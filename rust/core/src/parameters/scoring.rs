//! The M-step on curves: Fisher scoring within the coefficients' bounds.
//!
//! The coefficients that belong to just the same curves move together, as a block. Blocks of one
//! curve do not depend on each other, and come first.

use rayon::prelude::*;

use super::Space;
use super::curve::Quadratic;

/// Curves in a piece of parallel work.
const CHUNK: usize = 256;
/// The most that one step changes a coefficient.
const LONGEST_STEP: f64 = 2.0;

/// Which coefficients belong to which curves.
#[derive(Debug, Clone, Default)]
pub(super) struct Uses {
    /// For each curve, its distinct arguments.
    pub arguments: Vec<Vec<usize>>,
    /// For each parameter, the curves that it is an argument of. Empty if there are no curves.
    pub curves: Vec<Vec<usize>>,
    /// The blocks of one curve, and those of several.
    blocks: [Vec<Vec<usize>>; 2],
}

/// The step within `room` that gains most on `quadratic`, by ascent along each axis in turn, and
/// its gain. That also copes with a matrix that is singular.
fn best_step(quadratic: &Quadratic, room: &[(f64, f64)]) -> (Vec<f64>, f64) {
    let n = room.len();
    let (mut step, mut gain) = (vec![0.0; n], 0.0);
    for _ in 0..100 {
        let before = gain;
        for (at, line) in
            quadratic.information.chunks(n).enumerate().filter(|(at, line)| line[*at] > 0.0)
        {
            let pull: f64 = line.iter().zip(&step).map(|(entry, step)| entry * step).sum();
            let slope = quadratic.gradient[at] - pull;
            let moved = (step[at] + slope / line[at]).clamp(room[at].0, room[at].1);
            let change = moved - std::mem::replace(&mut step[at], moved);
            gain += change * (slope - change * line[at] / 2.0);
        }
        if gain - before <= 1e-6 * gain {
            break;
        }
    }
    (step, gain)
}

impl Space {
    pub(super) fn uses(&self) -> &Uses {
        self.uses.get_or_init(|| {
            let n = if self.curves.is_empty() { 0 } else { self.parameters.len() };
            let mut uses = Uses { curves: vec![Vec::new(); n], ..Uses::default() };
            for (at, curve) in self.curves.iter().enumerate() {
                let mut arguments = curve.arguments().to_vec();
                arguments.sort_unstable();
                arguments.dedup();
                arguments.iter().for_each(|&argument| uses.curves[argument].push(at));
                uses.arguments.push(arguments);
            }
            let mut used: Vec<_> = (0..n).filter(|&at| !uses.curves[at].is_empty()).collect();
            used.sort_by_key(|&at| &uses.curves[at]);
            let mut blocks = [Vec::new(), Vec::new()];
            for block in used.chunk_by(|&a, &b| uses.curves[a] == uses.curves[b]) {
                blocks[usize::from(uses.curves[block[0]].len() > 1)].push(block.to_vec());
            }
            // One that all items share comes after theirs, wherever it stands among them.
            blocks[1].sort_by_key(|block: &Vec<usize>| uses.curves[block[0]].len());
            Uses { blocks, ..uses }
        })
    }

    /// For each curve, the quadratic in its distinct arguments, without the score.
    pub(super) fn quadratics(&self, values: &[f64], counts: &[f64]) -> Vec<Quadratic> {
        let expand = |(curve, arguments): (&super::Curve, &Vec<usize>)| {
            let mut quadratic = Quadratic::zeros(arguments.len());
            curve.expand((&curve.own(values), counts), (arguments, false), &mut quadratic);
            quadratic
        };
        self.curves.par_iter().zip(&self.uses().arguments).with_min_len(CHUNK).map(expand).collect()
    }

    /// Better values within `bounds` for a `block` of coefficients, which are in just these `curves`.
    pub(super) fn score_block(
        &self,
        (block, bounds): (&[usize], &[(f64, f64)]),
        curves: &[usize],
        values: &[f64],
        counts: &[f64],
    ) -> Vec<f64> {
        const STEPS: usize = 2;
        let expand = |trial: &[f64]| {
            let value = |&at: &usize| {
                block.iter().position(|&own| own == at).map_or(values[at], |place| trial[place])
            };
            let mut quadratic = Quadratic::zeros(block.len());
            for curve in curves.iter().map(|&at| &self.curves[at]) {
                let own: Vec<_> = curve.arguments().iter().map(value).collect();
                curve.expand((&own, counts), (block, true), &mut quadratic);
            }
            quadratic
        };
        let mut here: Vec<_> = block.iter().map(|&at| values[at]).collect();
        let mut quadratic = expand(&here);
        for _ in 0..STEPS {
            let room = |(value, (low, high)): (&f64, &(f64, f64))| {
                ((low - value).clamp(-LONGEST_STEP, 0.0), (high - value).clamp(0.0, LONGEST_STEP))
            };
            let room: Vec<_> = here.iter().zip(bounds).map(room).collect();
            let (step, gain) = best_step(&quadratic, &room);
            let along = |length: f64| -> Vec<f64> {
                let moved = here.iter().zip(&step).map(|(value, step)| value + length * step);
                moved.zip(bounds).map(|(value, bounds)| value.clamp(bounds.0, bounds.1)).collect()
            };
            // So small a gain cannot be told from rounding.
            if gain < 1e-14 * quadratic.score.abs() || gain <= 0.0 {
                return along(1.0);
            }
            let trials = (0..12).map(|thirds| along(3f64.powi(-thirds)));
            let mut trials = trials.map(|there| (expand(&there), there));
            let Some(found) = trials.find(|trial| trial.0.score >= quadratic.score) else { break };
            (quadratic, here) = found;
            if gain < 1e-3 {
                break;
            }
        }
        here
    }

    pub(super) fn update_curves(&self, values: &mut [f64], counts: &[f64]) {
        let uses = self.uses();
        let score = |block: &Vec<usize>, values: &[f64]| {
            let mut free = block.clone();
            free.retain(|&at| !self.parameters[at].is_fixed());
            let bounds: Vec<_> = free.iter().map(|&at| self.parameters[at].bounds).collect();
            let found = match free.first() {
                Some(&at) => self.score_block((&free, &bounds), &uses.curves[at], values, counts),
                None => Vec::new(),
            };
            free.into_iter().zip(found)
        };
        let [own, shared] = &uses.blocks;
        let found: Vec<_> =
            own.par_iter().with_min_len(CHUNK).map(|own| score(own, values)).collect();
        found.into_iter().flatten().for_each(|(at, value)| values[at] = value);
        for block in shared {
            score(block, values).for_each(|(at, value)| values[at] = value);
        }
    }
}
