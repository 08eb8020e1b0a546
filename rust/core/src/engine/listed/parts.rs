//! Terms of several factors, for states that share little.
//!
//! Halves of such states have about a row for each state, and building and reading those waits on
//! the second-level cache. Parts are small enough to stay in the first:
//! `P(R) = Σ_l first[l] Σ_{p in l} v[p] Π_j part_j[r_j(p)]`. The products over `j` are kept for the
//! way back, which reads them in order and adds each term to a row of every part.

use std::ops::Range;

use super::plan::{Grouped, Plan, Terms, Visit};
use super::projection::Projections;
use super::tables::{Group, Tables};
use crate::engine::Probes;
use crate::numeric::lanes::{Lanes, at};

/// The projections by their row of the first part.
#[derive(Debug)]
pub(super) struct Parts {
    by_first: Grouped,
    /// The rows of each other part.
    others: Vec<Range<usize>>,
}

/// Calls `work` with a number of parts that the compiler knows, if it is a usual one.
macro_rules! unrolled {
    ($n:expr, |$known:ident| $work:expr) => {
        match $n {
            3 => {
                let $known = 3;
                $work
            }
            4 => {
                let $known = 4;
                $work
            }
            5 => {
                let $known = 5;
                $work
            }
            $known => $work,
        }
    };
}

impl Plan<Parts> {
    pub fn in_parts(projections: &Projections, probes: &Probes) -> Self {
        let tables = |groups, one| Tables::in_parts(groups, one, projections.len);
        Self::with(projections, probes, tables, |parts: &[Group]| Parts {
            by_first: Grouped::new(&parts[0], &parts[1..]),
            others: parts[1..].iter().map(Group::rows).collect(),
        })
    }

    #[inline(always)]
    fn total_of<L: Lanes>(
        &self,
        n_others: usize,
        lanes: L,
        rows: &[L::V],
        weights: &[f64],
        kept: &mut [L::V],
    ) -> L::V {
        let Grouped { groups, others, sources } = &self.terms.by_first;
        assert!(rows.len() >= self.n_rows());
        let (products, inner) = kept.split_at_mut(sources.len());
        let (mut total, mut start) = (lanes.of(0.0), 0);
        for (&(row, end), inner) in groups.iter().zip(inner) {
            let (own, mut sum) = (start..end as usize, lanes.of(0.0));
            let factors = others[start * n_others..].chunks_exact(n_others);
            for ((kept, &weight), factors) in
                products[own.clone()].iter_mut().zip(&weights[own]).zip(factors)
            {
                // SAFETY: the factors are rows, whose number is checked above.
                let mut product = unsafe { at(rows, factors[0]) };
                for &factor in &factors[1..] {
                    // SAFETY: as above.
                    product = lanes.mul(product, unsafe { at(rows, factor) });
                }
                (*kept, sum) = (product, lanes.mul_add(lanes.splat(weight), product, sum));
            }
            (*inner, total) = (sum, lanes.mul_add(rows[row as usize], sum, total));
            start = end as usize;
        }
        total
    }

    #[inline(always)]
    fn count_of<L: Lanes>(
        &self,
        n_others: usize,
        lanes: L,
        rows: &mut [L::V],
        (weights, kept): (&[f64], &[L::V]),
        seed: L::V,
        visit: &mut impl Visit<L>,
    ) {
        let Grouped { groups, others, sources } = &self.terms.by_first;
        assert!(rows.len() >= self.n_rows());
        let ((products, inner), mut start) = (kept.split_at(sources.len()), 0);
        for (&(row, end), &inner) in groups.iter().zip(inner) {
            let (own, first) = (start..end as usize, lanes.mul(rows[row as usize], seed));
            let factors = others[start * n_others..].chunks_exact(n_others);
            let terms = products[own.clone()].iter().zip(&weights[own]).zip(factors);
            for (turn, ((&product, &weight), factors)) in terms.enumerate() {
                visit.visit(lanes, start + turn, first, product);
                let count = lanes.mul(lanes.mul(first, lanes.splat(weight)), product);
                for &factor in factors {
                    // SAFETY: the factors are rows, whose number is checked above.
                    let sum = unsafe { rows.get_unchecked_mut(factor as usize) };
                    *sum = lanes.add(*sum, count);
                }
            }
            rows[row as usize] = lanes.mul(first, inner);
            start = end as usize;
        }
    }
}

impl Terms for Parts {
    fn orders(&self) -> [&Grouped; 2] {
        [&self.by_first; 2]
    }

    fn n_kept(&self) -> usize {
        self.by_first.sources.len() + self.by_first.groups.len()
    }

    #[inline(always)]
    fn total<L: Lanes>(
        plan: &Plan<Self>,
        lanes: L,
        rows: &[L::V],
        weights: &[f64],
        kept: &mut [L::V],
    ) -> L::V {
        unrolled!(plan.terms.others.len(), |n| plan.total_of(n, lanes, rows, weights, kept))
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
        for part in &plan.terms.others {
            rows[part.clone()].fill(lanes.of(0.0));
        }
        unrolled!(plan.terms.others.len(), |n| {
            plan.count_of(n, lanes, rows, (weights, kept), seed, visit)
        });
        plan.count_leaves(lanes, rows);
    }
}
