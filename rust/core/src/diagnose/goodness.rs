//! The parametric bootstrap of G², whose chi-squared distribution fails in sparse tables.

use std::sync::Arc;

use rand::RngExt;
use statrs::distribution::{ChiSquared, ContinuousCDF, Normal};

use crate::estimate::{Data, EStep, Options, Problem};
use crate::model::Model;
use crate::runtime::{Control, random};
use crate::{Error, Result};

/// The chance that a chi-squared variable with `df` degrees of freedom is above `statistic`.
pub fn chi_squared_tail(statistic: f64, df: f64) -> Option<f64> {
    ChiSquared::new(df)
        .ok()
        .filter(|_| !statistic.is_nan())
        .map(|distribution| distribution.sf(statistic))
}

/// The noncentrality at which a chi-squared variable with `df` degrees of freedom is above
/// `statistic` with the given `chance`, or 0 if it is so more often even there.
pub fn noncentrality(statistic: f64, df: f64, chance: f64) -> f64 {
    // Sankaran's (1963) power of the variable is normal to about three digits at 1 degree of freedom.
    let tail = |shift: f64| {
        let (mean, half_variance) = (df + shift, df + 2.0 * shift);
        let power = 1.0 - 2.0 * mean * (df + 3.0 * shift) / (3.0 * half_variance.powi(2));
        let (spread, skew) = (half_variance / mean.powi(2), (power - 1.0) * (1.0 - 3.0 * power));
        let centre = 1.0 + power * spread * (power - 1.0 - (1.0 - power / 2.0) * skew * spread);
        let sd = power * (2.0 * spread).sqrt() * (1.0 + skew * spread / 2.0);
        Normal::standard().sf(((statistic / mean).powf(power) - centre) / sd)
    };
    let (mut low, mut high) = (0.0, 4.0 * statistic + 100.0);
    for _ in 0..60 {
        let middle = (low + high) / 2.0;
        if tail(middle) < chance { low = middle } else { high = middle }
    }
    low
}

/// G² of `n` refits of `problem` to data like `data`, simulated from the fitted `model`.
pub fn simulated_deviances(
    model: &Model,
    problem: &Problem,
    data: &Data,
    options: &Options,
    n: usize,
    control: &Control,
) -> Result<Vec<f64>> {
    let saturated = |data: &Data| {
        data.saturated()
            .map_err(|reason| Error::Data(format!("G² is not defined, because {reason}")))
    };
    saturated(data)?;
    let simulate = |replicate| {
        let seed = random(options.seed, replicate).random();
        let part = |(group, data): (usize, &Arc<crate::answers::Responses>)| {
            Ok((
                group,
                Arc::new(model.simulate_responses(
                    data.total_weight().round() as usize,
                    group,
                    seed,
                    control,
                )?),
            ))
        };
        let data = Data::new(model.design(), data.parts().map(part).collect::<Result<Vec<_>>>()?)?;
        let best = saturated(&data)?;
        Ok((Box::new(data) as Box<dyn EStep>, best))
    };
    problem.refit(
        (model.values(), options),
        n,
        simulate,
        |best, _, log_likelihood| 2.0 * (best - log_likelihood),
        control,
    )
}
