//! Posteriors for whole frames of people.

use rayon::prelude::*;

use super::{Model, impossible};
use crate::Result;
use crate::answers::{Answer, Responses};
use crate::engine::{Factors, Inference, Posterior, Want};
use crate::runtime::Control;

/// A weighted sum of marginals: their places, and their weights.
pub type Output = Vec<(usize, f64)>;

/// The most likely levels of the reported variables.
#[derive(Debug, Clone, PartialEq)]
pub struct State {
    /// A level for each reported variable.
    pub levels: Vec<u16>,
    /// The exact posterior probability of these levels together.
    pub probability: f64,
}

/// A report on each pattern of some responses.
#[derive(Debug, Clone, Default)]
pub struct Scores {
    /// The levels of the most likely state, pattern after pattern.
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
        self.inference(group).infer(&people, factors, want, &mut |at, posterior| match posterior {
            Some(posterior) => visit(at, people[at], posterior),
            None => failed = failed.or(Some(patterns[at])),
        });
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
            let chunks = patterns.par_chunks(CHUNK).zip(out.par_chunks_mut(CHUNK * n));
            chunks.map(chunk).find_first(Result::is_err).unwrap_or(Ok(()))
        };
        // Unless many people share patterns, a second matrix would cost more than it saves.
        if 3 * data.n_patterns() > 2 * data.people().len() {
            return compute(data.people(), out);
        }
        let mut distinct = vec![0.0; data.n_patterns() * n];
        compute(&(0..data.n_patterns() as u32).collect::<Vec<_>>(), &mut distinct)?;
        out.par_chunks_mut(n)
            .zip(data.people())
            .for_each(|(row, &at)| row.copy_from_slice(&distinct[at as usize * n..][..n]));
        Ok(())
    }

    /// The probability of given levels of some `variables`, and the posterior given them, for
    /// each of several `cases`, which may leave out the last variables.
    /// `answers` and `factors` are the evidence so far.
    pub(crate) fn suppose(
        &self,
        (answers, factors, group): (&[Answer], &Factors, usize),
        variables: &[usize],
        cases: &[Vec<u16>],
        want: Want,
        mut visit: impl FnMut(usize, f64, &Posterior),
    ) {
        // Symbol 1 of a probe is its evidence, and symbol `2 + level` that evidence at one level.
        let (probes, design) = (self.design.engine.probes(), &self.design);
        let mut symbols = vec![2; probes.count()];
        variables
            .iter()
            .for_each(|&at| symbols[design.variables[at].probe] += design.levels(at).len());
        let mut extended = Factors::new(probes, symbols.iter().copied());
        let mut evidence = Vec::new();
        for &answer in answers {
            extended.set(Answer { symbol: 1, ..answer }, |class| factors.logs(answer)[class]);
            evidence.extend(
                (symbols[answer.item as usize] == 2).then_some(Answer { symbol: 1, ..answer }),
            );
        }
        let clamp = |variable: usize, level: usize| Answer {
            item: design.variables[variable].probe as u32,
            symbol: 2 + level as u32,
        };
        for answer in variables
            .iter()
            .flat_map(|&at| (0..design.levels(at).len()).map(move |level| clamp(at, level)))
        {
            extended.set(answer, |class| {
                if class + 2 == answer.symbol as usize { 0.0 } else { f64::NEG_INFINITY }
            });
        }
        let unclamped = |n: usize| {
            let own = variables[n..]
                .iter()
                .map(|&at| Answer { item: design.variables[at].probe as u32, symbol: 1 });
            evidence.iter().copied().chain(own)
        };
        let people: Vec<Vec<_>> = cases
            .iter()
            .map(|levels| {
                variables
                    .iter()
                    .zip(levels)
                    .map(|(&at, &level)| clamp(at, level.into()))
                    .chain(unclamped(levels.len()))
                    .collect()
            })
            .collect();
        let people: Vec<_> = people.iter().map(Vec::as_slice).collect();
        self.inference(group).infer(&people, &extended, want, &mut |case, posterior| {
            let own = |clamped: &Answer| {
                extended.logs(Answer { symbol: 1, ..*clamped })[clamped.symbol as usize - 2]
            };
            let log_own: f64 = people[case][..cases[case].len()].iter().map(own).sum();
            posterior.inspect(|posterior| visit(case, posterior.log_evidence + log_own, posterior));
        });
    }

    /// The state to report, from a `posterior` with marginals and a best state.
    ///
    /// Where some variables are not reported, the best levels of the others do not factorise. The
    /// candidates are then their levels in the best state of all variables, and each one's most
    /// likely level. That finds the best whenever its probability is above one half.
    pub(crate) fn state(
        &self,
        evidence: (&[Answer], &Factors, usize),
        posterior: &Posterior,
    ) -> State {
        let design = &self.design;
        let levels = design
            .reported()
            .map(|at| posterior.best.classes[design.variables[at].probe])
            .collect();
        if design.variables.iter().all(|variable| variable.reported) {
            return State { levels, probability: posterior.best.log_probability.exp().min(1.0) };
        }
        let mode =
            |at| crate::arg_max(posterior.marginals[design.levels(at)].iter().copied()) as u16;
        let mut cases = vec![levels, design.reported().map(mode).collect()];
        cases.dedup();
        let mut probabilities = [0.0; 2];
        self.suppose(
            evidence,
            &design.reported().collect::<Vec<_>>(),
            &cases,
            Want::EVIDENCE,
            |case, log, _| {
                probabilities[case] = (log - posterior.log_evidence).exp().min(1.0);
            },
        );
        let best = crate::arg_max(probabilities);
        State { levels: cases.swap_remove(best), probability: probabilities[best] }
    }

    /// The reported variables that could be one level lower than `levels` while the others stay,
    /// and those that could be one higher.
    pub fn fringes(&self, levels: &[u16]) -> [Vec<usize>; 2] {
        let reported: Vec<_> = self.design.reported().collect();
        let none = Factors::new(self.design.engine.probes(), []);
        [-1, 1].map(|step| {
            let moved = |at: usize| {
                let level = levels[at]
                    .checked_add_signed(step)
                    .filter(|&level| usize::from(level) < self.design.levels(reported[at]).len())?;
                Some((reported[at], [&levels[..at], &[level], &levels[at + 1..]].concat()))
            };
            let (variables, cases): (Vec<_>, Vec<_>) = (0..levels.len()).filter_map(moved).unzip();
            let mut possible = Vec::new();
            self.suppose((&[], &none, 0), &reported, &cases, Want::EVIDENCE, |case, _, _| {
                possible.push(variables[case])
            });
            possible
        })
    }

    /// The most likely state and the entropy for each pattern of aligned `data`.
    pub fn score(&self, data: &Responses, group: usize, control: &Control) -> Result<Scores> {
        let (factors, n) =
            (self.design.factors(&self.cells, data).0, self.design.reported().count());
        let patterns: Vec<_> = (0..data.n_patterns() as u32).collect();
        let zeros = vec![0.0; patterns.len()];
        let mut scores = Scores {
            levels: vec![0; patterns.len() * n],
            probability: zeros.clone(),
            entropy: zeros,
        };
        let Scores { levels, probability, entropy } = &mut scores;
        let chunks = (
            patterns.par_chunks(CHUNK),
            levels.par_chunks_mut(CHUNK * n),
            probability.par_chunks_mut(CHUNK),
            entropy.par_chunks_mut(CHUNK),
        );
        let results = chunks.into_par_iter().map(|(patterns, levels, probability, entropy)| {
            control.step()?;
            self.for_each_posterior(
                (data, group),
                patterns,
                &factors,
                Want::REPORT,
                |at, answers, posterior| {
                    let state = self.state((answers, &factors, group), posterior);
                    levels[at * n..]
                        .iter_mut()
                        .zip(state.levels)
                        .for_each(|(out, level)| *out = level as u8);
                    (probability[at], entropy[at]) =
                        (state.probability, posterior.entropy / std::f64::consts::LN_2);
                },
            )
        });
        results.find_first(Result::is_err).unwrap_or(Ok(()))?;
        Ok(scores)
    }
}
