//! Posteriors for whole frames of people.

use rayon::prelude::*;

use super::{Model, impossible};
use crate::answers::{Answer, Responses};
use crate::engine::{Factors, Inference, Posterior, Want};
use crate::runtime::{Control, ensure_room};
use crate::{Result, parallel};

/// A weighted sum of marginals: their places, and their weights.
pub type Output = Vec<(usize, f64)>;

/// A report on each pattern of some responses.
#[derive(Debug, Clone, Default)]
pub struct Scores {
    /// The levels of the reported state, pattern after pattern.
    pub levels: Vec<u8>,
    /// That state's probability.
    pub probability: Vec<f64>,
    /// The entropy of the hidden state, in bits.
    pub entropy: Vec<f64>,
}

/// Patterns in a piece of parallel work.
const CHUNK: usize = 64;

impl Model {
    /// A variable's expected level, from 0 to 1. For two levels, the probability of the higher.
    pub fn mastery(&self, variable: usize) -> Output {
        let levels = self.design.levels(variable);
        let highest = (levels.len() - 1) as f64;
        levels.enumerate().skip(1).map(|(level, place)| (place, level as f64 / highest)).collect()
    }

    /// The probability that the next answer to `item` is of the given category.
    pub fn chance(&self, item: usize, category: usize) -> Output {
        self.design
            .engine
            .probes()
            .classes(item)
            .zip(self.table(item).map(|row| row[category]))
            .collect()
    }

    /// Hands `visit` the place, the answers and the posterior of each of some patterns.
    pub(crate) fn for_each_posterior(
        &self,
        (data, group): (&Responses, usize),
        patterns: &[u32],
        factors: &Factors,
        want: Want,
        mut visit: impl FnMut(usize, &[Answer], &Posterior),
    ) -> Result<()> {
        let (mut answers, mut ends) = (Vec::new(), vec![0]);
        for &pattern in patterns {
            data.for_each_answer(pattern as usize, |answer| answers.push(answer));
            ends.push(answers.len());
        }
        let people: Vec<_> = ends.windows(2).map(|ends| &answers[ends[0]..ends[1]]).collect();
        let mut failed = None;
        let mut sink = |at: usize, posterior: Option<&Posterior>| match posterior {
            Some(posterior) => visit(at, people[at], posterior),
            None => failed = failed.or(Some(patterns[at])),
        };
        if self.design.is_shifted(data) {
            for (at, &pattern) in patterns.iter().enumerate() {
                let own =
                    self.design.personal(&self.cells, group, data.covariates(pattern as usize)).1;
                own.infer(&people[at..=at], factors, want, &mut |_, posterior| sink(at, posterior));
            }
        } else {
            self.inference(group).infer(&people, factors, want, &mut sink);
        }
        failed.map_or(Ok(()), |pattern| Err(impossible(data, pattern as usize)))
    }

    /// Writes the `outputs` of each person of aligned `data` into a row of `out`.
    pub fn expectations(
        &self,
        data: &Responses,
        group: usize,
        outputs: &[Output],
        out: &mut [f64],
        control: &Control,
    ) -> Result<()> {
        let (factors, n) = (self.design.factors(&self.cells, data).0, outputs.len().max(1));
        let terms: Vec<_> = outputs
            .iter()
            .enumerate()
            .flat_map(|(at, output)| output.iter().map(move |&(place, weight)| (at, place, weight)))
            .collect();
        let compute = |patterns: &[u32], out: &mut [f64]| {
            let chunk = |(patterns, out): (_, &mut [f64])| {
                control.step()?;
                out.fill(0.0);
                self.for_each_posterior(
                    (data, group),
                    patterns,
                    &factors,
                    Want::MARGINALS,
                    |at, _, posterior| {
                        let row = &mut out[at * n..][..n];
                        terms.iter().for_each(|&(at, place, weight)| {
                            row[at] += weight * posterior.marginals[place]
                        });
                        row.iter_mut().for_each(|value| *value = value.min(1.0));
                    },
                )
            };
            parallel::try_each(patterns.chunks(CHUNK).zip(out.chunks_mut(CHUNK * n)), chunk)
        };
        // Unless many people share patterns, a second matrix would cost more than it saves.
        if 3 * data.n_patterns() > 2 * data.people().len() {
            return compute(data.people(), out);
        }
        ensure_room(&[data.n_patterns(), n, size_of::<f64>()], || "these posteriors".into())?;
        let mut distinct = vec![0.0; data.n_patterns() * n];
        compute(&(0..data.n_patterns() as u32).collect::<Vec<_>>(), &mut distinct)?;
        out.par_chunks_mut(n)
            .zip(data.people())
            .for_each(|(row, &at)| row.copy_from_slice(&distinct[at as usize * n..][..n]));
        Ok(())
    }

    /// The state to report and the entropy for each pattern of aligned `data`.
    pub fn score(&self, data: &Responses, group: usize, control: &Control) -> Result<Scores> {
        let (factors, n) =
            (self.design.factors(&self.cells, data).0, self.design.reported().count());
        let patterns: Vec<_> = (0..data.n_patterns() as u32).collect();
        ensure_room(&[patterns.len(), n], || format!("{} states of {n} skills", patterns.len()))?;
        let zeros = vec![0.0; patterns.len()];
        let mut scores = Scores {
            levels: vec![0; patterns.len() * n],
            probability: zeros.clone(),
            entropy: zeros,
        };
        let Scores { levels, probability, entropy } = &mut scores;
        let chunks = patterns.chunks(CHUNK).zip(levels.chunks_mut(CHUNK * n));
        let numbers = probability.chunks_mut(CHUNK).zip(entropy.chunks_mut(CHUNK));
        parallel::try_each(chunks.zip(numbers), |((patterns, levels), (probability, entropy))| {
            control.step()?;
            let want = Want { entropy: true, ..Want::MARGINALS };
            let mut found = vec![(Vec::new(), Posterior::default()); patterns.len()];
            self.for_each_posterior(
                (data, group),
                patterns,
                &factors,
                want,
                |at, answers, own| {
                    entropy[at] = own.entropy / std::f64::consts::LN_2;
                    let (log_evidence, marginals) = (own.log_evidence, own.marginals.clone());
                    let posterior = Posterior { log_evidence, marginals, ..Posterior::default() };
                    found[at] = (answers.to_vec(), posterior);
                },
            )?;
            let people: Vec<_> = found.iter().map(|(answers, own)| (&answers[..], own)).collect();
            let mut states = Vec::new();
            if self.design.is_shifted(data) {
                for (at, &pattern) in patterns.iter().enumerate() {
                    let own = self.shifted(data.covariates(pattern as usize))?;
                    states.extend(own.states((&factors, group), &people[at..=at]));
                }
            } else {
                states = self.states((&factors, group), &people);
            }
            for (at, state) in states.into_iter().enumerate() {
                probability[at] = state.probability;
                let row = levels[at * n..].iter_mut();
                row.zip(state.levels).for_each(|(out, level)| *out = level as u8);
            }
            Ok(())
        })?;
        Ok(scores)
    }
}
