//! Effects: the one way to borrow strength.
//!
//! A probability is the logistic of a sum of effects. Those of one *family* are normal around
//! their centres with one spread, so a name without data keeps its centre, and a name that was
//! never seen has effect zero. Spreads are estimated by empirical Bayes under a diagonal Laplace
//! approximation, with the fixed point of MacKay (1992).

use std::ops::Range;

/// A family's first spread counts as this many well-determined effects, which steadies small ones.
const PRIOR_EFFECTS: f64 = 4.0;

/// Effects with one spread.
#[derive(Debug, Clone)]
pub struct Family {
    /// Where they are among the values.
    pub places: Range<usize>,
    /// Their standard deviation around their centres.
    pub spread: f64,
    /// The spread that is expected before any data, or `None` if `spread` is not estimated.
    pub expected: Option<f64>,
}

/// A normal prior on values on the logit scale.
#[derive(Debug, Clone, Default)]
pub struct Effects {
    /// Each value's mean.
    pub centres: Vec<f64>,
    /// The families, which do not overlap.
    pub families: Vec<Family>,
}

impl Effects {
    /// One over each value's variance, and 0 for a value in no family.
    pub fn precisions(&self) -> Vec<f64> {
        let mut precisions = vec![0.0; self.centres.len()];
        for family in &self.families {
            precisions[family.places.clone()].fill(family.spread.powi(-2));
        }
        precisions
    }

    /// Moves the spreads towards those under which the data are likeliest. `values` are near the
    /// posterior's mode, and `information` is the curvature of the log-likelihood along each.
    pub fn estimate_spreads(&mut self, values: &[f64], information: &[f64]) {
        for family in &mut self.families {
            let Some(expected) = family.expected else { continue };
            let precision = family.spread.powi(-2);
            let (mut squares, mut determined) = (PRIOR_EFFECTS * expected.powi(2), PRIOR_EFFECTS);
            for at in family.places.clone() {
                squares += (values[at] - self.centres[at]).powi(2);
                determined += information[at] / (information[at] + precision);
            }
            family.spread = (squares / determined).sqrt();
        }
    }
}
