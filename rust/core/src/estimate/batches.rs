//! Steps on batches of learners, for effects that are too many for passes over all the data.
//!
//! This is Adam (Kingma and Ba, 2015) on the log-posterior, with a rate that falls to zero. The
//! mean square of the batches' gradients also estimates each effect's information, from which the
//! spreads of the [`Effects`] are estimated on the way.

use rand::seq::SliceRandom;

use crate::Result;
use crate::parameters::effects::Effects;
use crate::runtime::{Control, random};

/// The share of the steps over which the rate rises at first.
const WARM_UP: f32 = 0.04;
/// An effect's largest step, as a share of its reach.
const RATE: f32 = 0.2;
const MOMENTUM: f32 = 0.8;
/// The epochs over which the squares of gradients are averaged.
const MEMORY: f32 = 1.5;
/// The share of the epochs before which the effects say too little of their spreads.
const FIRST_SPREADS: f32 = 0.35;

/// Data in batches that depend on nothing but the data.
pub trait Batches {
    /// The number of batches.
    fn n_batches(&self) -> usize;

    /// Writes the gradient of one batch's log-likelihood at `values`.
    fn gradient(&mut self, batch: usize, values: &[f32], gradient: &mut [f32]) -> Result<()>;
}

/// Where the steps ended.
pub struct Ascent {
    /// The effects.
    pub values: Vec<f64>,
    /// The information that the data have on each, given the others.
    pub information: Vec<f64>,
}

fn widened(values: &[f32], factor: f32) -> Vec<f64> {
    values.iter().map(|&value| f64::from(value * factor)).collect()
}

fn narrowed(values: &[f64], factor: f64) -> Vec<f32> {
    values.iter().map(|&value| (value * factor) as f32).collect()
}

/// Climbs from the centres of `effects`, through all the batches in each of `epochs`. An effect's
/// steps are in proportion to its `reach`.
pub fn ascend(
    data: &mut dyn Batches,
    effects: &mut Effects,
    reach: &[f32],
    (epochs, seed): (usize, u64),
    control: &Control,
) -> Result<Ascent> {
    let (n_batches, centres) = (data.n_batches(), narrowed(&effects.centres, 1.0));
    let (mut values, n) = (centres.clone(), centres.len());
    let (mut gradient, mut mean, mut square) = (vec![0.0; n], vec![0f32; n], vec![0f32; n]);
    let memory = 1.0 - 1.0 / (MEMORY * n_batches as f32).max(20.0);
    let (mut order, random) = ((0..n_batches).collect::<Vec<_>>(), &mut random(seed, 0));
    let (steps, mut step) = ((epochs * n_batches) as f32, 0);
    let information =
        |square: &[f32], step| widened(square, n_batches as f32 / (1.0 - memory.powi(step)));
    for epoch in 0..epochs {
        control.step()?;
        if epoch as f32 >= FIRST_SPREADS * epochs as f32 {
            effects.estimate_spreads(&widened(&values, 1.0), &information(&square, step));
        }
        let precisions = narrowed(&effects.precisions(), 1.0 / n_batches as f64);
        order.shuffle(random);
        for &batch in &order {
            control.check()?;
            data.gradient(batch, &values, &mut gradient)?;
            step += 1;
            let done = step as f32 / (steps + 1.0);
            let rate = RATE * (done / WARM_UP).min(1.0 - done) / (1.0 - MOMENTUM.powi(step));
            let unbiased = 1.0 / (1.0 - memory.powi(step));
            let (values, mean, square) = (&mut values[..n], &mut mean[..n], &mut square[..n]);
            let (gradient, precisions, centres, reach) =
                (&gradient[..n], &precisions[..n], &centres[..n], &reach[..n]);
            crate::numeric::grid::with_best(
                #[inline(always)]
                || {
                    for at in 0..n {
                        let pull = precisions[at] * (centres[at] - values[at]);
                        mean[at] = MOMENTUM * mean[at] + (1.0 - MOMENTUM) * (gradient[at] + pull);
                        square[at] =
                            memory * square[at] + (1.0 - memory) * gradient[at] * gradient[at];
                        values[at] += rate * reach[at] * mean[at]
                            / (unbiased * square[at] + precisions[at]).sqrt();
                    }
                },
            );
        }
    }
    Ok(Ascent { values: widened(&values, 1.0), information: information(&square, step) })
}
