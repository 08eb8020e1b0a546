//! How much more alike a person's repeated answers to an item are than their state explains.
//!
//! Someone who misreads an item gets it wrong again and again. Under independent answers that is
//! strong evidence against mastery, so it leaves no residual, or one that blames the item's
//! neighbours. Here each person has chances of their own in each class of each item, from a Dirichlet
//! distribution around the model's. Its *dispersion* is the inverse of its concentration, and 0 gives
//! back the model. A single answer has the same probability at any dispersion.

use super::{Evidence, Part, sum_over};
use crate::model::{Design, Model};
use crate::runtime::Control;
use crate::{Result, add_scaled};

/// The least dispersion above 0. The others that are tried rise from it by a constant factor.
pub(super) const LEAST: f64 = 0.02;
const FACTOR: f64 = 1.5;
const TRIED: usize = 15;
/// The gain in expected log-likelihood below which a dispersion stays at 0.
const MARGIN: f64 = 2.0;
const EM_STEPS: usize = 8;

/// The log-likelihood of a tally, as draws from Pólya's urn.
fn log_likelihood(chances: &[f64], dispersion: f64, tally: &[u32]) -> f64 {
    let rising = |from: f64, n: u32| -> f64 {
        (0..n).map(|drawn| (from + dispersion * f64::from(drawn)).ln()).sum()
    };
    let own: f64 = chances.iter().zip(tally).map(|(&chance, &n)| rising(chance, n)).sum();
    own - rising(1.0, tally.iter().sum())
}

impl Evidence<'_> {
    /// The same under a dispersion for each class of each item, laid out as the marginals.
    pub(super) fn dispersed(mut self, dispersions: &[f64]) -> Self {
        for (answer, tally) in Design::symbols(self.data) {
            let own = &dispersions[self.classes(answer.item)];
            if own.iter().any(|&dispersion| dispersion > 0.0) {
                let rows: Vec<_> = self.model.table(answer.item as usize).collect();
                self.factors.set(answer, |class| log_likelihood(rows[class], own[class], tally));
            }
        }
        self.dispersions = dispersions.to_vec();
        self
    }

    /// For each class and each dispersion `tried`, the expected log-likelihood of repeated answers.
    fn profiles(&self, tried: &[f64; TRIED], control: &Control) -> Result<Vec<f64>> {
        let (data, factors) = (self.data, &self.factors);
        let counts =
            sum_over(&data.weighted_patterns(), factors.len(), control, |patterns, sums| {
                self.posteriors(patterns, |at, answers, posterior| {
                    for &answer in answers {
                        let own = &posterior.marginals[self.classes(answer.item)];
                        let weight = data.weights()[patterns[at] as usize];
                        add_scaled(&mut sums[factors.row(answer)], weight, own);
                    }
                })
            })?;
        let mut profiles = vec![0.0; self.moments.len() * TRIED];
        for (answer, tally) in Design::symbols(data).filter(|own| own.1.iter().sum::<u32>() > 1) {
            control.check()?;
            let classes = self.classes(answer.item).zip(self.model.table(answer.item as usize));
            for ((class, chances), &count) in classes.zip(&counts[factors.row(answer)]) {
                if count > 0.0 {
                    let logs = tried.map(|dispersion| log_likelihood(chances, dispersion, tally));
                    add_scaled(&mut profiles[class * TRIED..], count, &logs);
                }
            }
        }
        Ok(profiles)
    }
}

/// The dispersion in each class of each item, by EM over a grid, with the model held as it is.
pub(super) fn estimate(model: &Model, parts: &[Part], control: &Control) -> Result<Vec<f64>> {
    let tried: [_; TRIED] =
        std::array::from_fn(|at| if at == 0 { 0.0 } else { LEAST * FACTOR.powi(at as i32 - 1) });
    let n_classes = (0..model.design().items.len()).map(|item| model.table(item).len()).sum();
    let mut dispersions = vec![0.0; n_classes];
    for _ in 0..EM_STEPS {
        let mut profiles = vec![0.0; n_classes * TRIED];
        for part in parts.iter().filter(|part| part.1.has_repeats()) {
            let evidence = Evidence::new(model, part).dispersed(&dispersions);
            add_scaled(&mut profiles, 1.0, &evidence.profiles(&tried, control)?);
        }
        let best = |profile: &[f64]| {
            let at = crate::arg_max(profile.iter().copied());
            if profile[at] > profile[0] + MARGIN { tried[at] } else { 0.0 }
        };
        let next: Vec<_> = profiles.chunks(TRIED).map(best).collect();
        if next == dispersions {
            break;
        }
        dispersions = next;
    }
    Ok(dispersions)
}
