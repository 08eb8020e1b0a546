//! How each cell answers to the parameters.

use super::{Chance, Space};

/// For each cell, the parameters that it depends on and the derivatives of its logarithm.
pub struct Sensitivities {
    starts: Vec<usize>,
    terms: Vec<(usize, f64)>,
}

impl Sensitivities {
    /// The terms of one cell.
    pub fn of(&self, cell: usize) -> &[(usize, f64)] {
        &self.terms[self.starts[cell]..self.starts[cell + 1]]
    }

    /// Adds the gradient of `count` observations of `cell` to `score`.
    #[inline]
    pub fn add(&self, cell: usize, count: f64, score: &mut [f64]) {
        self.of(cell).iter().for_each(|&(parameter, slope)| score[parameter] += count * slope);
    }
}

impl Space {
    /// The sensitivities to the parameters that are not fixed. A share moves by itself here.
    pub fn sensitivities(&self, values: &[f64]) -> Sensitivities {
        let mut terms = Vec::new();
        for row in &self.distributions {
            for &first in &row.rows {
                let shares = (first..).zip(row.shares.clone());
                terms.extend(shares.map(|(cell, share)| (cell, share, 1.0 / values[share])));
            }
        }
        for &(cell, chance @ Chance { rate, complement }) in &self.products {
            terms.push((cell, rate, if complement { -1.0 } else { 1.0 } / chance.of(values)));
        }
        for (curve, arguments) in self.curves.iter().zip(&self.uses().arguments) {
            let own = curve.own(values);
            for &by in arguments {
                curve.evaluate(&own, by, |cell, p, d_p| terms.push((cell, by, d_p / p)));
            }
        }
        terms.retain(|term| !self.parameters[term.1].is_fixed() && term.2.is_finite());
        terms.sort_by_key(|term| term.0);
        let mut sizes = vec![0; self.n_cells()];
        terms.iter().for_each(|term| sizes[term.0] += 1);
        Sensitivities {
            starts: crate::starts(sizes),
            terms: terms.into_iter().map(|(_, parameter, slope)| (parameter, slope)).collect(),
        }
    }
}
