//! Learning over time: hidden Markov models of a learner who changes between answers.
//!
//! [`skills`] traces each skill by itself, with two states. [`joint`] follows one joint state out
//! of a list, which serves dynamic networks and knowledge structures. Both read an ordered log, and
//! both are fitted by the optimiser in [`crate::estimate`].

mod forecast;
pub mod joint;
pub mod skills;

pub use forecast::{Forecaster, Forecasts};

use crate::estimate::EStep;
use crate::model::blim::INFORMATIVE_GAP;
use crate::parameters::{Chance, Label, Space};
use crate::runtime::{Control, Random};
use crate::{Error, Result};

/// Adds the cells `1 - chance` and `chance`, and returns the first.
fn add_pair(space: &mut Space, chance: Chance) -> usize {
    let first = space.allocate(2);
    space.multiply(first, !chance);
    space.multiply(first + 1, chance);
    first
}

/// Adds a slip and a guess, and their cells: wrong and right without mastery, then with it.
fn add_errors(space: &mut Space, owner: &str) -> usize {
    let slip = space.rate(Label::new("slip", owner), (0.02, 0.3));
    let guess = space.rate(Label::new("guess", owner), (0.02, 0.45));
    space.order(guess, !slip, INFORMATIVE_GAP);
    let first = add_pair(space, guess);
    add_pair(space, !slip);
    first
}

/// The parameters that no answer in `data` bears on.
fn idle(space: &Space, data: &dyn EStep, control: &Control) -> Result<Vec<usize>> {
    let centre = space.centre();
    let exposure = space.exposure(&centre, &data.expect(&space.cells(&centre), control)?.1);
    let is_idle = |&at: &usize| exposure[at] == 0.0 && !space.parameters()[at].is_fixed();
    Ok((0..exposure.len()).filter(is_idle).collect())
}

/// Replaces the weights of distinct sequences by a multinomial draw with the same total.
fn redraw(weights: Vec<&mut f64>, random: &mut Random) {
    let old: Vec<_> = weights.iter().map(|weight| **weight).collect();
    let drawn =
        crate::estimate::multinomial(old.iter().sum::<f64>().round().max(1.0) as u64, &old, random);
    weights.into_iter().zip(drawn).for_each(|(weight, drawn)| *weight = drawn);
}

/// Adds up log-likelihoods and counts in the order given, so that threads cannot change the sum.
fn total(parts: Vec<(f64, Vec<f64>)>, n_cells: usize) -> (f64, Vec<f64>) {
    let (mut log_likelihood, mut counts) = (0.0, vec![0.0; n_cells]);
    for (own, own_counts) in parts {
        log_likelihood += own;
        crate::add_scaled(&mut counts, 1.0, &own_counts);
    }
    (log_likelihood, counts)
}

fn nothing_to_fit() -> Error {
    Error::Data("there is nothing to fit: nobody with a positive weight gave an answer".into())
}

fn impossible_answer() -> Error {
    Error::Data(
        "this answer has probability zero under the model: a rate of exactly 0 or 1 rules it out"
            .into(),
    )
}
