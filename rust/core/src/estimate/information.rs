//! A guess at the curvature from the products of people's scores (Berndt, Hall, Hall and Hausman,
//! 1974).
//!
//! A [`Chart`] knows only what complete data would say. In a sparse log of a curriculum, hundreds
//! of directions keep a tiny part of that, and L-BFGS would need a pass to learn each. The products
//! give them all at once, for the price of about one pass.

use faer::linalg::matmul::matmul;
use faer::linalg::solvers::{Llt, Solve};
use faer::{Accum, Mat, MatMut, MatRef, Par, Side};
use rayon::prelude::*;

use super::scores::{Order, Rows, Scores};
use super::{Objective, Point};
use crate::numeric::grid::with_best;
use crate::parameters::{Chart, Sensitivities};
use crate::{Result, parallel};

/// The most parameters for which a matrix is held.
pub const MAX_PRODUCTS: usize = 6000;

/// The sum of the products of scores with themselves, in single precision.
pub struct Products {
    sums: Mat<f32>,
    order: Order,
    /// Whether the first people have settled the order.
    is_arranged: bool,
    /// About how many patterns should stand for all.
    pub(super) sample: usize,
}

/// The patterns that are enough for a guess at the curvature among `n` parameters.
pub(super) fn enough(n: usize) -> usize {
    2000 + 20 * n
}

impl Products {
    /// Well above the rounding of the sums, in a chart where complete data would give 1.
    pub(super) const NOISE: f64 = 1e-5;

    fn zeros(n: usize, sample: usize) -> Self {
        Self { sums: Mat::zeros(n, n), order: Order::new(n, |_| true), is_arranged: false, sample }
    }

    /// The number of parameters.
    fn size(&self) -> usize {
        self.sums.nrows()
    }

    /// Adds the scores of some `patterns`, which `write` hands over a few at a time.
    pub(super) fn add(
        &mut self,
        patterns: &[u32],
        write: impl Fn(&[u32], &mut Scores) -> Result<()> + Sync,
    ) -> Result<()> {
        const FEW: usize = 32;
        const BATCH: usize = 1024;
        let scores_of = |few: &[u32], order: &Order| {
            let mut scores = Scores::new(order);
            write(few, &mut scores).map(|()| scores.rows)
        };
        if !self.is_arranged && !patterns.is_empty() {
            let spread = patterns.iter().copied().step_by(patterns.len().div_ceil(4 * FEW));
            let first = scores_of(&spread.collect::<Vec<_>>(), &self.order)?;
            (self.order, self.is_arranged) = (Order::of(self.size(), &first.sparse), true);
        }
        let (n_frequent, mut all) = (self.order.frequent.len(), Rows::default());
        let n_rare = self.size() - n_frequent;
        for batch in patterns.chunks(BATCH) {
            let parts = parallel::try_map(batch.chunks(FEW), |few| scores_of(few, &self.order))?;
            all.dense.clear();
            all.sparse.clear();
            for part in parts {
                all.dense.extend(part.dense);
                all.sparse.extend(part.sparse);
            }
            let dense = MatRef::from_column_major_slice(&all.dense, n_frequent, all.sparse.len());
            let (left, right) = self.sums.as_mut().split_at_col_mut(n_rare);
            add_sparse(left, &all.sparse, dense);
            add_dense(right.get_mut(n_rare.., ..), dense);
        }
        Ok(())
    }

    fn get(&self, row: usize, column: usize) -> f64 {
        let (row, column) = (self.order.places[row], self.order.places[column]);
        self.sums[(row.max(column), row.min(column))].into()
    }
}

/// Adds the products of `scores`, which has a column a person, to the lower triangle of `sums`.
fn add_dense(mut sums: MatMut<f32>, scores: MatRef<f32>) {
    const STRIP: usize = 96;
    let (n, mut strips) = (scores.nrows(), Vec::new());
    for first in (0..n).step_by(STRIP) {
        let strip;
        (strip, sums) = sums.split_at_col_mut(STRIP.min(n - first));
        strips.push((first, strip.subrows_mut(first, n - first)));
    }
    parallel::map(strips, |(first, strip)| {
        let (below, own) = (scores.get(first.., ..), scores.subrows(first, strip.ncols()));
        matmul(strip, Accum::Add, below, own.transpose(), 1.0, Par::Seq);
    });
}

/// The same for the first `columns`, from each person's scores that are not zero there, in order.
fn add_sparse(columns: MatMut<f32>, sparse: &[Vec<(u32, f32)>], dense: MatRef<f32>) {
    let mut bearing = vec![Vec::new(); columns.ncols()];
    for (person, own) in sparse.iter().enumerate() {
        (0..own.len()).for_each(|at| bearing[own[at].0 as usize].push((person, &own[at..])));
    }
    let columns: Vec<_> = columns.col_iter_mut().collect();
    columns.into_par_iter().zip(&bearing).with_min_len(16).for_each(|(column, people)| {
        let column = column.try_as_col_major_mut().expect("a column is contiguous").as_slice_mut();
        let (upper, lower) = column.split_at_mut(bearing.len());
        with_best(
            #[inline(always)]
            || {
                for &(person, scores) in people {
                    let own = scores[0].1;
                    scores.iter().for_each(|&(row, other)| upper[row as usize] += own * other);
                    let others = dense.col(person).try_as_col_major().expect("so is this");
                    for (sum, other) in lower.iter_mut().zip(others.as_slice()) {
                        *sum += own * other;
                    }
                }
            },
        );
    });
}

impl Objective<'_> {
    /// Whether products of scores would save more passes than they cost.
    pub(super) fn affords_products(&self) -> bool {
        /// A step from products does the work of about six without, and most serve for several.
        const PASSES: f64 = 7.0;
        let n = self.space.parameters().len();
        let is_cheap = |(n_patterns, each): (usize, f64)| {
            let (people, n) = (n_patterns.min(enough(n)) as f64, n as f64);
            people * (each + n * n / 40.0) + n * n * (30.0 + n / 15.0) < PASSES * self.data.cost()
        };
        n <= MAX_PRODUCTS && self.data.cost_of_scores().is_some_and(is_cheap)
    }

    /// The products at `point`, from a `sample` of about so many patterns.
    pub(super) fn products(&self, point: &Point, sample: usize) -> Result<Products> {
        let sensitivities = self.space.sensitivities(&point.values);
        let mut products = Products::zeros(point.values.len(), sample);
        let cells = self.space.cells(&point.values);
        self.data.add_scores(&cells, &sensitivities, &mut products, self.control)?;
        products.add_observed(self.pseudo_counts, &sensitivities);
        Ok(products)
    }
}

impl Products {
    /// Adds people who were seen in one cell each.
    fn add_observed(&mut self, counts: &[f64], sensitivities: &Sensitivities) {
        for (cell, count) in counts.iter().enumerate().filter(|(_, count)| **count > 0.0) {
            for &(row, one) in sensitivities.of(cell) {
                for &(column, other) in sensitivities.of(cell) {
                    self.sums[(self.order.places[row], self.order.places[column])] +=
                        (count * one * other) as f32;
                }
            }
        }
    }

    /// The sums in the coordinates of `chart`, row after row.
    pub(super) fn in_chart(&self, chart: &Chart) -> Vec<f64> {
        /// Rows are gathered this many at a time, so that each cache line is read once.
        const STRIP: usize = 16;
        let (n, m, pull) = (self.size(), chart.origin.len(), chart.pull());
        let mut matrix = vec![0.0; m * m];
        let half = parallel::map(0..n, |column| {
            pull(&(0..n).map(|row| self.get(row, column)).collect::<Vec<_>>())
        });
        parallel::map(matrix.chunks_mut(STRIP * m.max(1)).enumerate(), |(strip, out)| {
            let mut rows = vec![vec![0.0; n]; out.len() / m];
            for (at, column) in half.iter().enumerate() {
                rows.iter_mut().zip(&column[strip * STRIP..]).for_each(|(row, &own)| row[at] = own);
            }
            out.chunks_mut(m).zip(&rows).for_each(|(out, row)| out.copy_from_slice(&pull(row)));
        });
        matrix
    }

    /// The curvature at the origin of `chart`. A step of one span along any coordinate is taken to
    /// cost `damping` more (Levenberg, 1944), and more still where the step from `gradient` would
    /// go further than that. Any `stiffness` is added to each coordinate's own.
    pub(super) fn curvature(
        &self,
        chart: &Chart,
        gradient: &[f64],
        damping: f64,
        stiffness: &[f64],
    ) -> Option<Curvature> {
        const ROUNDS: i32 = 3;
        let (mut matrix, m) = (self.in_chart(chart), chart.origin.len());
        for (at, (bend, span)) in chart.bends.iter().zip(&chart.spans).enumerate() {
            matrix[at * m + at] += bend + damping / (span * span) + Self::NOISE;
        }
        stiffness.iter().enumerate().for_each(|(at, own)| matrix[at * m + at] += own);
        let mut round = 0;
        loop {
            let factors = MatRef::from_column_major_slice(&matrix, m, m).llt(Side::Lower).ok()?;
            let (curvature, mut step) = (Curvature(factors), gradient.to_vec());
            curvature.solve(&mut step);
            let mut is_near = true;
            for (at, (step, span)) in step.iter().zip(&chart.spans).enumerate() {
                if step.abs() > *span {
                    matrix[at * m + at] += 4f64.powi(round) * damping * step.abs() / span.powi(3);
                    is_near = false;
                }
            }
            if is_near || round == ROUNDS {
                return Some(curvature);
            }
            round += 1;
        }
    }
}

/// A positive definite guess at how fast the gradient falls.
pub(super) struct Curvature(Llt<f64>);

impl Curvature {
    /// Turns a gradient into Newton's step.
    pub fn solve(&self, gradient: &mut [f64]) {
        let n = gradient.len();
        self.0.solve_in_place(MatMut::from_column_major_slice_mut(gradient, n, 1));
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use super::*;
    use crate::Names;
    use crate::estimate::{Data, EStep};
    use crate::model::blim::{Blim, PriorForm};
    use crate::model::{Model, Spec};
    use crate::runtime::{Control, random};
    use crate::structure::Structure;

    #[test]
    fn sparse_and_dense_scores_sum_to_their_products() {
        let (n, people): (usize, Vec<u32>) = (150, (0..1100).collect());
        // Every third parameter bears on everyone, and the others on few.
        let score = |person: u32, at: usize| {
            let mixed = (person as usize * 31 + at * at * 7) % 23;
            if at.is_multiple_of(3) || mixed == 4 { mixed as f64 / 8.0 - 1.0 } else { 0.0 }
        };
        let mut products = Products::zeros(n, usize::MAX);
        let write = |people: &[u32], scores: &mut Scores| {
            for &person in people {
                scores.add(1.0, |own| (0..n).for_each(|at| own[at] = score(person, at)));
            }
            Ok(())
        };
        products.add(&people, write).unwrap();
        assert_eq!(products.order.frequent.len(), 50);
        for (row, column) in (0..n * n).map(|at| (at / n, at % n)) {
            let terms = people.iter().map(|&person| score(person, row) * score(person, column));
            assert_eq!(products.get(row, column), terms.sum::<f64>());
        }
    }

    #[test]
    fn products_match_the_gradients_of_single_patterns() {
        let items = Names::new((0..5).map(|at| at.to_string()).collect()).unwrap();
        let links = [(0, 1), (0, 2), (2, 3)];
        let structure = Arc::new(Structure::from_prerequisites(items, &links, false).unwrap());
        let control = &Control::default();
        for prior in [PriorForm::Free, PriorForm::SimpleLearning { levels: 3 }] {
            let model = Model::new(Spec::Blim(Blim::new(structure.clone(), prior))).unwrap();
            let (design, space) = (model.design(), &model.design().space);
            let responses = model.simulate_responses(300, 0, 1, control).unwrap();
            let bind = |weights| Data::new(design, [(0, Arc::new(responses.reweighted(weights)))]);
            let data = &bind(responses.weights().to_vec()).unwrap();
            let objective = Objective { space, data, pseudo_counts: &[], control };
            let point = objective.evaluate(space.draw(true, &mut random(1, 0))).unwrap();
            let chart = Chart::new(space, &point.values, &point.counts);
            let n = chart.origin.len();
            let mut expected = vec![0.0; n * n];
            for (pattern, weight) in responses.weights().iter().enumerate() {
                let alone = (0..responses.n_patterns()).map(|at| f64::from(at == pattern));
                let cells = space.cells(&point.values);
                let (_, counts) = bind(alone.collect()).unwrap().expect(&cells, control).unwrap();
                let score = chart.gradient(&chart.origin, &point.values, &counts);
                for (row, one) in expected.chunks_mut(n).zip(&score) {
                    crate::add_scaled(row, weight * one, &score);
                }
            }
            let found = objective.products(&point, usize::MAX).unwrap().in_chart(&chart);
            assert!(found.iter().zip(expected).all(|(a, b)| (a - b).abs() < Products::NOISE));
        }
    }
}
