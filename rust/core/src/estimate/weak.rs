//! The model for new people: the maximum under weak priors, which put no zero anywhere.
//!
//! With many people for each state, one pseudo-count a state and two a rate change little. With
//! few, the right numbers depend on how evenly people spread over the states and how alike the
//! items are, so cross-validation chooses them.

use rayon::prelude::*;

use super::{EStep, Limits, Objective, Options, Problem};
use crate::runtime::{Control, random};
use crate::{Result, add_scaled};

/// The pseudo-counts for a share and for a rate that are tried, in turn. A maximum follows the
/// data more closely than a posterior mean does, so even a flat Dirichlet population needs more
/// than 1 a share.
const STRENGTHS: [&[f64]; 2] = [&[3.0, 1.0, 0.3, 0.1, 0.03, 0.01, 0.001], &[20.0, 6.0, 2.0]];
/// A weaker prior must predict the held-out people better by this many nats.
const MARGIN: f64 = 2.0;
const FOLDS: usize = 5;
/// With this many people for each share, nothing is tried.
const PLENTY: f64 = 20.0;
/// The cycles that one climb may take.
const BUDGET: f64 = 2e10;

impl Problem {
    fn under_priors(
        &self,
        data: &dyn EStep,
        start: &[f64],
        strength: [f64; 2],
        tol: f64,
        control: &Control,
    ) -> Result<Vec<f64>> {
        let space = &self.reduced.space;
        let mut pseudo_counts = space.weak_counts(&space.pooled(start), strength);
        add_scaled(&mut pseudo_counts, 1.0, &self.pseudo_counts);
        let objective =
            Objective { data, pseudo_counts: &pseudo_counts, ..self.objective(control) };
        let max_iter = (BUDGET / data.cost()).clamp(10.0, 500.0) as usize;
        Ok(objective
            .climb(start.to_vec(), Limits { accelerate: true, max_iter, tol })?
            .point
            .values)
    }

    /// The maximum near `values` under weak priors.
    pub fn predictive(&self, values: &[f64], control: &Control) -> Result<Vec<f64>> {
        let (space, mut start) = (&self.reduced.space, self.reduced.reduce(values));
        let per_share = self.data.n_people() / space.largest_distribution() as f64;
        let mut strength = [(4.0 * per_share).min(1.0), 2.0];
        let is_worth_it = per_share < PLENTY && self.data.cost() * 500.0 < BUDGET;
        let folds =
            if is_worth_it { self.data.folds(FOLDS, &mut random(0, 0))? } else { Vec::new() };
        if !folds.is_empty() {
            // An estimate from so few people is a poor guide even to which maximum is the best.
            start = space.with_even_shares(space.pooled(&start));
            let score = |strength| -> Result<f64> {
                let held_out = |[others, own]: &[Box<dyn EStep>; 2]| {
                    let fitted = self.under_priors(&**others, &start, strength, 0.1, control)?;
                    Ok(own.expect(&space.cells(&fitted), control)?.0)
                };
                Ok(folds.par_iter().map(held_out).collect::<Result<Vec<_>>>()?.iter().sum())
            };
            strength = STRENGTHS.map(|all| all[0]);
            let mut best = score(strength)?;
            for (part, all) in STRENGTHS.iter().enumerate() {
                for &weaker in &all[1..] {
                    let mut tried = strength;
                    tried[part] = weaker;
                    match score(tried)? {
                        score if score > best + MARGIN => (strength, best) = (tried, score),
                        _ => break,
                    }
                }
            }
        }
        let tol = self.limits(&Options::default())?.tol.max(1e-3);
        Ok(self.reduced.expand(&self.under_priors(&*self.data, &start, strength, tol, control)?))
    }
}
