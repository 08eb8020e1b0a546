//! What an answer is expected to tell, and what practice is expected to teach.

use pulp::Simd;

use super::dispatch::{Engine, View};
use super::filter::Filter;
use super::{Asked, Outlook, Switch, TICKS_A_DAY};
use crate::numeric::grid::{Grid, exp};

#[inline(always)]
fn entropy<S: Simd>(chance: Grid<S>) -> Grid<S> {
    0.0 - chance * chance.ln() - (1.0 - chance) * (1.0 - chance).ln()
}

/// The mutual information in bits between an answer, and the level with the question's mastery.
#[inline(always)]
pub(super) fn information<S: Simd>(
    (_, tables): Engine,
    view: &View,
    asked: Asked,
    outlook: &Outlook,
) -> f64 {
    let mastery: Grid<S> = match asked.needs.own() {
        [only] => view.mastery[only.topic as usize].plain(),
        _ => Filter::met(tables, &asked.needs.all, |topic| view.switches[topic].odds.plain()),
    };
    let (weights, guess, slip) =
        (view.weights.plain::<S>(), outlook.guess.plain(), outlook.slip.plain());
    let right = f64::from(weights.dot(guess + (1.0 - slip - guess) * mastery));
    let noise = weights.dot(mastery * entropy(slip) + (1.0 - mastery) * entropy(guess));
    let nats = crate::surprise(right) + crate::surprise(1.0 - right) - f64::from(noise);
    nats.max(0.0) * std::f64::consts::LOG2_E
}

/// The chance that a switch is on, once only the share `kept` of fresh ones is left.
#[inline(always)]
fn left_on<S: Simd>(switch: Switch<S>, kept: f32) -> Grid<S> {
    switch.odds * (1.0 - switch.fresh * (1.0 - kept)) / (switch.odds + 1.0)
}

/// The mastery of a topic that each attempt adds to what is left after `days`, in the best run of
/// up to `attempts`. With its prerequisites, each is learned from with the chance `learn`.
#[inline(always)]
pub(super) fn gain<S: Simd>(
    (_, tables): Engine,
    view: &View,
    (topic, learn): (usize, Grid),
    (days, attempts): (f32, usize),
) -> f32 {
    let kept = exp(-tables.decay(topic, (days * TICKS_A_DAY) as u32));
    let Switch { odds, fresh } = view.switches[topic];
    let mut switch = Switch::<S> { odds: odds.plain(), fresh: fresh.plain() };
    let (ready, before) =
        (view.weights.plain::<S>() * view.ready[topic].plain(), left_on(switch, kept));
    let mut best = 0f32;
    for attempt in 1..=attempts {
        switch = switch.practised(learn.plain(), tables.last[topic]);
        best = best.max(ready.dot(left_on(switch, kept) - before) / attempt as f32);
    }
    best
}
