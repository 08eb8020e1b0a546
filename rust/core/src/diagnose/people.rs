//! What can be said of each pattern of answers as a whole.

use std::collections::BTreeMap;

use rand::RngExt;
use rayon::prelude::*;

use super::replicate::{Selection, answer, questions, replay};
use super::{Part, rows_over};
use crate::answers::Responses;
use crate::engine::Want;
use crate::model::Model;
use crate::runtime::{Control, random};
use crate::{Result, error::fail, parallel};

/// The most simulated people that one person is compared with.
const MAX_PEERS: usize = 1_000_000;
/// Log-likelihoods that differ by no more than this differ by rounding alone.
pub(super) const TIE: f64 = 1e-12;

/// The number of answers in each pattern.
pub fn n_answers(data: &Responses) -> Vec<f64> {
    (0..data.n_patterns()).into_par_iter().map(|at| questions(data, at).len() as f64).collect()
}

pub(super) fn check_peers(n: usize) -> Result<()> {
    if !(1..=MAX_PEERS).contains(&n) {
        fail!(Model, "n must be from 1 to {MAX_PEERS}, got {n}");
    }
    Ok(())
}

/// The p-value of someone whose likelihood `as_low` of `n` simulated people do not exceed.
pub(super) fn p_value(as_low: usize, n: usize) -> f64 {
    (1 + as_low) as f64 / (1 + n) as f64
}

/// The log-likelihood of each pattern.
pub fn log_likelihoods(model: &Model, (group, data): &Part, control: &Control) -> Result<Vec<f64>> {
    let (factors, constants) = model.design().factors(model.cells(), data);
    let starts = crate::starts((0..data.items().len()).map(|item| data.tallies(item).len() - 1));
    rows_over(data, 1, control, |patterns, rows| {
        let part = (&**data, *group);
        model.for_each_posterior(part, patterns, &factors, Want::EVIDENCE, |at, answers, found| {
            let places = answers.iter().map(|a| starts[a.item as usize] + a.symbol as usize - 1);
            rows[at] = found.log_evidence + places.map(|place| constants[place]).sum::<f64>();
        })
    })
}

fn per_answer(model: &Model, part: &Part, control: &Control) -> Result<Vec<f64>> {
    let both = log_likelihoods(model, part, control)?.into_iter().zip(n_answers(&part.1));
    Ok(both.map(|(log_likelihood, n)| log_likelihood / n.max(1.0)).collect())
}

/// For each pattern, the Monte Carlo p-value of its log-likelihood an answer, among `n` simulated
/// people who got the same questions or took the same adaptive test.
pub fn person_fit(
    model: &Model,
    part: &Part,
    selection: &Selection,
    (n, seed): (usize, u64),
    control: &Control,
) -> Result<Vec<f64>> {
    check_peers(n)?;
    let (observed, source) = (per_answer(model, part, control)?, (model, part.0));
    let mut forms = BTreeMap::<_, Vec<_>>::new();
    for pattern in 0..observed.len() {
        let form = match selection {
            Selection::Fixed => questions(&part.1, pattern),
            Selection::Replay(_) => Vec::new(),
        };
        forms.entry(form).or_default().push(pattern);
    }
    let rank = |(index, (form, patterns)): (usize, (Vec<u32>, Vec<usize>))| {
        let seed = random(seed, index as u64).random();
        let peers = match selection {
            Selection::Fixed => answer(source, &[(form, n)], seed, control)?,
            Selection::Replay(plan) => replay(source, plan, (n, seed), control)?,
        };
        let values = per_answer(model, &peers, control)?;
        let mut values: Vec<_> = peers.1.people().iter().map(|&at| values[at as usize]).collect();
        values.sort_unstable_by(f64::total_cmp);
        let place = |pattern: usize| {
            let as_low = values.partition_point(|&value| value <= observed[pattern] + TIE);
            (pattern, p_value(as_low, n))
        };
        Ok(patterns.into_iter().map(place).collect::<Vec<_>>())
    };
    let ranked = parallel::try_map(forms.into_iter().enumerate(), rank)?;
    let mut p_values = vec![1.0; observed.len()];
    for (pattern, p_value) in ranked.concat() {
        p_values[pattern] = p_value;
    }
    Ok(p_values)
}
