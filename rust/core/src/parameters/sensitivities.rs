//! How each cell answers to the parameters.

use std::ops::Range;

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

/// The sensitivities of several runs of cells that are laid out alike, place by place.
pub struct SideBySide {
    n_runs: usize,
    /// Where each place's parameters start.
    starts: Vec<usize>,
    parameters: Vec<usize>,
    /// For each of those, the slope in each run.
    slopes: Vec<f64>,
}

impl SideBySide {
    /// Adds the gradient of the `counts` that a place has in each run to `score`, times `weight`.
    #[inline(always)]
    pub fn add(&self, place: usize, counts: &[f64], weight: f64, score: &mut [f64]) {
        let terms = self.starts[place]..self.starts[place + 1];
        let slopes = self.slopes[terms.start * counts.len()..].chunks_exact(counts.len());
        for (&parameter, slopes) in self.parameters[terms].iter().zip(slopes) {
            score[parameter] += weight * crate::dot(slopes, counts);
        }
    }

    /// The same for several `places`, whose `counts` follow each other.
    pub fn add_all(&self, places: &[usize], counts: &[f64], score: &mut [f64]) {
        /// The sums are unrolled for the levels that a curriculum has by default.
        const USUAL: usize = 7;
        if self.n_runs == USUAL {
            for (&place, counts) in places.iter().zip(counts.as_chunks::<USUAL>().0) {
                self.add(place, counts, 1.0, score);
            }
        } else {
            for (&place, counts) in places.iter().zip(counts.chunks_exact(self.n_runs)) {
                self.add(place, counts, 1.0, score);
            }
        }
    }
}

impl Sensitivities {
    /// Whether the `cells` have about as many terms as their `n_runs` runs would side by side, as
    /// where each is a point on one curve.
    pub fn are_alike(&self, cells: Range<usize>, n_runs: usize) -> bool {
        let (n_places, terms) =
            (cells.len() / n_runs, &self.terms[self.starts[cells.start]..self.starts[cells.end]]);
        let parameters: hashbrown::HashSet<_> = terms.iter().map(|term| term.0).collect();
        parameters.len() * n_places * n_runs <= 4 * terms.len()
    }

    /// Those of the `cells`, taken as `n_runs` runs of one length.
    pub fn side_by_side(&self, cells: Range<usize>, n_runs: usize) -> SideBySide {
        let (mut starts, mut parameters, mut slopes) = (vec![0], Vec::new(), Vec::new());
        let length = cells.len() / n_runs;
        for place in 0..length {
            let first = parameters.len();
            for run in 0..n_runs {
                for &(parameter, slope) in self.of(cells.start + run * length + place) {
                    let known = parameters[first..].iter().position(|&own| own == parameter);
                    let term = known.map_or(parameters.len(), |at| first + at);
                    parameters.extend(known.is_none().then_some(parameter));
                    slopes.resize(parameters.len() * n_runs, 0.0);
                    slopes[term * n_runs + run] += slope;
                }
            }
            starts.push(parameters.len());
        }
        SideBySide { n_runs, starts, parameters, slopes }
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
