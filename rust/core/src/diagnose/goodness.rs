//! The parametric bootstrap of G², whose chi-squared distribution fails in sparse tables.

use std::sync::Arc;

use rand::RngExt;
use statrs::distribution::{ChiSquared, ContinuousCDF};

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
