//! Terms of two factors: `P(R) = Σ_l left[l] Σ_{p in l} v[p] right[r(p)]`, which is one
//! multiply-add a projection.

use super::plan::{Grouped, Plan, Terms, Visit};
use super::projection::Projections;
use super::tables::{Group, Tables};
use crate::engine::Probes;
use crate::numeric::lanes::{Lanes, at};

/// The projections by their row of either half.
#[derive(Debug)]
pub(super) struct Halves {
    pub left: Grouped,
    pub right: Grouped,
}

impl Plan<Halves> {
    pub fn in_halves(projections: &Projections, probes: &Probes) -> Self {
        let tables = |groups, one| Tables::in_halves(groups, one, projections.len);
        Self::with(projections, probes, tables, |halves: &[Group]| Halves {
            left: Grouped::new(&halves[0], &halves[1..]),
            right: Grouped::new(&halves[1], &halves[..1]),
        })
    }

    /// The products and sums of a pass there and back. Each product is in two sums, less one a row.
    pub fn n_operations(&self) -> usize {
        2 * (self.terms.left.others.len() + self.products.len())
    }

    /// Whether the tables would spill out of the cache with four vectors of people in each row, so
    /// that one is quicker.
    pub fn is_large(&self) -> bool {
        self.n_rows() > 2500
    }

    /// The sum over all projections, or its largest term. `weights` are arranged for the left
    /// half, and `inner` receives the inner sum of each of its groups.
    #[inline(always)]
    pub fn fold<L: Lanes, const BEST: bool>(
        &self,
        lanes: L,
        rows: &[L::V],
        weights: &[f64],
        inner: &mut [L::V],
    ) -> L::V {
        assert!(rows.len() >= self.n_rows() && weights.len() == self.terms.left.others.len());
        let (mut total, mut start) = (lanes.of(0.0), 0);
        for (&(row, end), inner) in self.terms.left.groups.iter().zip(inner) {
            let (mut sum, mut odd) = (lanes.of(0.0), lanes.of(0.0));
            // SAFETY: the plan's indices are rows and projections, whose numbers are checked above.
            unsafe {
                // Two sums, because one would wait for each addition.
                while start + 1 < end {
                    sum = lanes.fold::<BEST>(
                        lanes.splat(at(weights, start)),
                        at(rows, at(&self.terms.left.others, start)),
                        sum,
                    );
                    odd = lanes.fold::<BEST>(
                        lanes.splat(at(weights, start + 1)),
                        at(rows, at(&self.terms.left.others, start + 1)),
                        odd,
                    );
                    start += 2;
                }
                if start < end {
                    sum = lanes.fold::<BEST>(
                        lanes.splat(at(weights, start)),
                        at(rows, at(&self.terms.left.others, start)),
                        sum,
                    );
                    start += 1;
                }
                *inner = if BEST { lanes.max(sum, odd) } else { lanes.add(sum, odd) };
                total = lanes.fold::<BEST>(at(rows, row), *inner, total);
            }
        }
        total
    }
}

impl Terms for Halves {
    fn orders(&self) -> [&Grouped; 2] {
        [&self.left, &self.right]
    }

    fn n_kept(&self) -> usize {
        self.left.groups.len()
    }

    #[inline(always)]
    fn total<L: Lanes>(
        plan: &Plan<Self>,
        lanes: L,
        rows: &[L::V],
        weights: &[f64],
        kept: &mut [L::V],
    ) -> L::V {
        plan.fold::<L, false>(lanes, rows, weights, kept)
    }

    #[inline(always)]
    fn count<L: Lanes>(
        plan: &Plan<Self>,
        lanes: L,
        rows: &mut [L::V],
        (weights, kept): (&[f64], &[L::V]),
        seed: L::V,
        visit: &mut impl Visit<L>,
    ) {
        assert!(rows.len() >= plan.n_rows() && weights.len() == plan.terms.right.others.len());
        for &(row, _) in &plan.terms.left.groups {
            rows[row as usize] = lanes.mul(rows[row as usize], seed);
        }
        let mut start = 0;
        for &(row, end) in &plan.terms.right.groups {
            // Without probes both halves are the row of ones, which the seed has just overwritten.
            let own = if row as usize == plan.one && plan.leaves.is_empty() {
                lanes.of(1.0)
            } else {
                rows[row as usize]
            };
            let mut sum = lanes.of(0.0);
            for projection in start..end {
                // SAFETY: the plan's indices are rows and projections, whose numbers are checked above.
                let (weight, other) = unsafe {
                    (at(weights, projection), at(rows, at(&plan.terms.right.others, projection)))
                };
                sum = lanes.mul_add(lanes.splat(weight), other, sum);
                visit.visit(lanes, projection as usize, own, other);
            }
            rows[row as usize] = lanes.mul(own, sum);
            start = end;
        }
        for (&(row, _), &inner) in plan.terms.left.groups.iter().zip(kept) {
            rows[row as usize] = lanes.mul(rows[row as usize], inner);
        }
        plan.count_leaves(lanes, rows);
    }
}
