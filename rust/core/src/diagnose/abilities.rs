//! What people's answers say of their traits and skills: moments, and plausible values.

use super::states::{Branch, Holder};
use super::{CHUNK, Evidence, Part, rows_over};
use crate::engine::Want;
use crate::model::{Model, Scale};
use crate::runtime::{Control, Random, draw, random};
use crate::{Result, error::fail, parallel};

/// The most numbers among the plausible values of one call.
const MAX_DRAWN: usize = 1 << 30;
/// A drawn trait is even within cells, of which so many make a standard deviation.
const RESOLUTION: f64 = 4.0;

/// For each pattern, the posterior mean and standard deviation of each of some `traits`.
pub fn abilities(
    model: &Model,
    part: &Part,
    traits: &[usize],
    control: &Control,
) -> Result<Vec<f64>> {
    let scales: Option<Vec<_>> = traits.iter().map(|&at| model.scale(at, part.0)).collect();
    let Some(scales) = scales.filter(|scales| !scales.is_empty()) else {
        fail!(Model, "abilities need one or more traits");
    };
    let (evidence, width) = (Evidence::new(model, part), 2 * traits.len());
    rows_over(&part.1, width, control, |patterns, rows| {
        evidence.posteriors(patterns, |at, _, posterior| {
            let row = rows[at * width..].as_chunks_mut().0;
            for ((out, scale), &variable) in row.iter_mut().zip(&scales).zip(traits) {
                *out = scale.moments(&posterior.marginals[model.design().levels(variable)]).into();
            }
        })
    })
}

/// Draws `variables` together from the posteriors of some patterns, each as often as it has slots.
/// `keep` gets the slot, the variable's place and its value: a level, or a point on its scale.
/// Returns the states that were drawn, if they are `wanted`.
pub(super) fn draw_posteriors(
    (model, (group, data), holder): (&Model, &Part, &Holder),
    (patterns, slots): (&[u32], impl Fn(usize) -> Vec<usize>),
    (variables, wanted): (&[(usize, Option<Scale>)], bool),
    random: &mut Random,
    mut keep: impl FnMut(usize, usize, f64),
) -> Result<Vec<Branch<Vec<usize>>>> {
    let mut branches = Vec::new();
    let start = |at: usize, answers: &[_], posterior: &crate::engine::Posterior| {
        let (answers, marginals) = (answers.to_vec(), posterior.marginals.clone());
        branches.push(Branch { answers, marginals, load: slots(at) });
    };
    model.for_each_posterior((data, *group), patterns, &holder.factors, Want::MARGINALS, start)?;
    for (place, (variable, scale)) in variables.iter().enumerate() {
        let is_last = place + 1 == variables.len();
        let split = |chances: &[f64], slots: Vec<usize>| {
            let density = scale.as_ref().map(|scale| (scale, scale.density(chances, RESOLUTION)));
            let mut by_level: Vec<(usize, Vec<usize>)> = Vec::new();
            for slot in slots {
                let (level, value) = if let Some((scale, density)) = &density {
                    let value = density.draw(random);
                    (scale.level(value), value)
                } else {
                    let level = draw(chances.iter().copied(), random);
                    (level, level as f64)
                };
                keep(slot, place, value);
                if is_last && !wanted {
                    continue;
                }
                match by_level.iter_mut().find(|(other, _)| *other == level) {
                    Some((_, slots)) => slots.push(slot),
                    None => by_level.push((level, vec![slot])),
                }
            }
            by_level
        };
        branches = holder.hold(branches, (*variable, is_last), split);
    }
    Ok(branches)
}

/// For each person, `n` draws of some `variables` from their joint posterior.
pub fn plausible_values(
    model: &Model,
    part: &Part,
    variables: &[usize],
    (n, seed): (usize, u64),
    control: &Control,
) -> Result<Vec<f64>> {
    let (group, people) = (part.0, part.1.people());
    let width = n.saturating_mul(variables.len());
    if width == 0 || width.saturating_mul(people.len()) > MAX_DRAWN {
        fail!(TooLarge, "n = {n} draws a person must make from 1 to {MAX_DRAWN} values in all");
    }
    let holder = Holder::new(model, group, Some(&part.1));
    let variables: Vec<_> = variables.iter().map(|&at| (at, model.scale(at, group))).collect();
    let mut values = vec![0.0; people.len() * width];
    let together = (16 * CHUNK / n).clamp(1, CHUNK);
    let chunks = people.chunks(together).zip(values.chunks_mut(together * width));
    parallel::try_each(chunks.enumerate(), |(index, (patterns, values))| {
        control.step()?;
        let random = &mut random(seed, (group as u64) << 40 | index as u64);
        let slots = |person: usize| (person * n..(person + 1) * n).collect();
        let keep = |slot, place, value| values[slot * variables.len() + place] = value;
        draw_posteriors(
            (model, part, &holder),
            (patterns, slots),
            (&variables, false),
            random,
            keep,
        )
        .map(drop)
    })?;
    Ok(values)
}
