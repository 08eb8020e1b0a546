//! Estimates of a BLIM from the states nearest to each person's answers.

use std::sync::Arc;

use super::EStep;
use crate::model::{Design, Spec};
use crate::runtime::{Control, Random};
use crate::{Result, error::fail};

/// The minimum discrepancy methods of Heller and Wickelmaier (2013), in which a person can only be
/// in one of the states nearest to their answers.
///
/// That is the limit of an ordinary E-step as every slip and guess is made ever less likely, so
/// both engines provide it.
pub struct Discrepancy {
    data: Arc<dyn EStep>,
    /// The cells of slips and guesses.
    errors: Vec<usize>,
    /// Whether the nearest states are weighed by their likelihood (MDML) or alike (MD).
    weighed: bool,
}

impl Discrepancy {
    /// The logarithm of the factor on each error, far below any ratio of likelihoods that matters.
    const PENALTY: f64 = -100.0;

    /// For a BLIM's `data`.
    pub fn new(design: &Design, data: Arc<dyn EStep>, weighed: bool) -> Result<Self> {
        if !matches!(&design.spec, Spec::Blim(blim) if !blim.dont_know) {
            fail!(
                Model,
                "the methods \"md\" and \"mdml\" are for a Blim of right and wrong answers"
            );
        }
        Ok(Self {
            data,
            errors: design.items.iter().flat_map(|item| [item.table + 1, item.table + 2]).collect(),
            weighed,
        })
    }
}

impl EStep for Discrepancy {
    fn expect(&self, cells: &[f64], control: &Control) -> Result<(f64, Vec<f64>)> {
        let mut penalised = if self.weighed { cells.to_vec() } else { vec![1.0; cells.len()] };
        self.errors.iter().for_each(|&cell| penalised[cell] *= Self::PENALTY.exp());
        let (log_likelihood, counts) = self.data.expect(&penalised, control)?;
        let objective = match self.weighed {
            true => {
                log_likelihood
                    - Self::PENALTY * self.errors.iter().map(|&cell| counts[cell]).sum::<f64>()
            }
            false => crate::parameters::complete_log_likelihood(&counts, cells),
        };
        Ok((objective, counts))
    }

    fn cost(&self) -> f64 {
        self.data.cost()
    }

    fn size(&self) -> f64 {
        self.data.size()
    }

    fn n_people(&self) -> f64 {
        self.data.n_people()
    }

    fn resample(&self, random: &mut Random) -> Result<Box<dyn EStep>> {
        Ok(Box::new(Self {
            data: self.data.resample(random)?.into(),
            errors: self.errors.clone(),
            weighed: self.weighed,
        }))
    }
}
