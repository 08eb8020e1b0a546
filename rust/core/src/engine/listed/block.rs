//! The end of a trie's branch: its patterns go through a [`Plan`] in blocks of 32.

use pulp::{Simd, WithSimd};

use super::plan::{Plan, Visit};
use crate::engine::lanes::{Lanes, Scratch, TINY, Vectors, Wide, raw, raw_mut};
use crate::engine::{Counts, Factors};
use crate::responses::{Answer, Responses};

pub(super) const LANES: usize = 32;

/// Patterns in the order of their lanes.
#[derive(Debug)]
pub(super) struct Blocks {
    patterns: Vec<u32>,
    /// Their frequencies, and zeros to fill the last block.
    weights: Vec<f64>,
    /// For each block and each of the plan's items, where its entries end.
    ends: Vec<u32>,
    /// A row of the [`Factors`], and a bit for each lane that gave that answer.
    entries: Vec<(u32, u32)>,
}

impl Blocks {
    pub fn new(patterns: &[u32], plan: &Plan, data: &Responses, layout: &Factors) -> Self {
        let mut weights: Vec<_> = patterns.iter().map(|&at| data.weights()[at as usize]).collect();
        weights.resize(patterns.len().next_multiple_of(LANES), 0.0);
        let (mut ends, mut entries, mut masks) = (Vec::new(), Vec::new(), Vec::new());
        for block in patterns.chunks(LANES) {
            for &(item, _) in &plan.leaves {
                masks.clear();
                masks.resize(data.tallies(item).len(), 0);
                for (lane, &pattern) in block.iter().enumerate() {
                    masks[data.symbol(pattern as usize, item)] |= 1 << lane;
                }
                for (symbol, &mask) in
                    masks.iter().enumerate().skip(1).filter(|entry| *entry.1 != 0)
                {
                    entries.push((
                        layout.row(Answer { item: item as u32, symbol: symbol as u32 }).start
                            as u32,
                        mask,
                    ));
                }
                ends.push(entries.len() as u32);
            }
        }
        Self { patterns: patterns.to_vec(), weights, ends, entries }
    }
}

/// One E-step over some [`Blocks`].
pub(super) struct Job<'a> {
    pub blocks: &'a Blocks,
    pub plan: &'a Plan,
    pub factors: &'a Factors,
    /// Each projection's prior mass times the factors that the trie has used.
    pub mass: &'a [f64],
    /// Receives the derivative of the log-likelihood for each `mass`.
    pub derivatives: &'a mut [f64],
    pub counts: &'a mut Counts,
    /// Counts for the factors, eight floats apart, that are not yet summed over the lanes.
    pub lane_counts: &'a mut [f64],
    pub scratch: &'a mut Scratch,
}

/// Adds to a vector for each projection, which is summed over its lanes after the last block.
struct Derivatives<'a, T>(&'a mut [T]);

impl<S: Simd> Visit<Wide<S, 4>> for Derivatives<'_, S::f64s> {
    #[inline(always)]
    fn visit(
        &mut self,
        Wide(simd): Wide<S, 4>,
        projection: usize,
        a: Vectors<S::f64s, 4>,
        b: Vectors<S::f64s, 4>,
    ) {
        let total = &mut self.0[projection];
        for at in 0..4 {
            *total = simd.mul_add_e_f64s(a.0[at], b.0[at], *total);
        }
    }
}

impl WithSimd for Job<'_> {
    type Output = ();

    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) {
        let Self { blocks, plan, factors, mass, derivatives, counts, lane_counts, scratch } = self;
        let (lanes, width) = (Wide::<S, 4>(simd), 4 * S::F64_LANES);
        let (n, n_inner) = (mass.len(), plan.left.groups.len());
        let memory = scratch
            .get::<S::f64s>(4 * (plan.n_rows() + n_inner) + n + (2 * n).div_ceil(S::F64_LANES));
        let (tables, rest) = memory.split_at_mut(4 * (plan.n_rows() + n_inner));
        let (rows, inner) =
            bytemuck::cast_slice_mut::<_, Vectors<S::f64s, 4>>(tables).split_at_mut(plan.n_rows());
        let (by_lane, arranged) = rest.split_at_mut(n);
        let (left, right) = bytemuck::cast_slice_mut::<_, f64>(arranged)[..2 * n].split_at_mut(n);
        for at in 0..n {
            (left[at], right[at]) =
                (mass[plan.left.sources[at] as usize], mass[plan.right.sources[at] as usize]);
        }
        by_lane.fill(simd.splat_f64s(0.0));
        let mut log_likelihood = simd.splat_f64s(0.0);

        for (part, frequencies) in blocks.weights.chunks_exact(width).enumerate() {
            let (block, shift) = (part * width / LANES, part * width % LANES);
            if part * width >= blocks.patterns.len() {
                break;
            }
            let first = block * plan.leaves.len();
            let ends = &blocks.ends[first..first + plan.leaves.len()];
            let first = first.checked_sub(1).map_or(0, |before| blocks.ends[before] as usize);

            let mut start = first;
            for ((_, classes), &end) in plan.leaves.iter().zip(ends) {
                for (class, row) in rows[classes.clone()].iter_mut().enumerate() {
                    let mut value = lanes.splat(1.0);
                    for &(at, mask) in &blocks.entries[start..end as usize] {
                        value = lanes.select(
                            mask >> shift,
                            lanes.splat(factors.values[at as usize + class]),
                            value,
                        );
                    }
                    *row = value;
                }
                start = end as usize;
            }
            let log_scale = plan.multiply(lanes, rows);
            let total = plan.total::<_, false>(lanes, rows, left, inner);

            let mut frequencies: Vectors<S::f64s, 4> =
                bytemuck::pod_read_unaligned(bytemuck::cast_slice(frequencies));
            if raw(&total).iter().fold(false, |any, &total| any | (total <= TINY)) {
                for (lane, frequency) in raw_mut(&mut frequencies).iter_mut().enumerate() {
                    if !lanes.is_sound(&total, lane) && std::mem::take(frequency) > 0.0 {
                        counts.underflowed.push(blocks.patterns[part * width + lane]);
                    }
                }
            }
            let total = lanes.max(total, lanes.splat(TINY));
            lanes.accumulate(
                lanes.mul(frequencies, lanes.add(lanes.logarithms(total), log_scale)),
                &mut log_likelihood,
            );
            plan.count(
                lanes,
                rows,
                right,
                inner,
                lanes.div(frequencies, total),
                &mut Derivatives(by_lane),
            );

            let mut start = first;
            for ((_, classes), &end) in plan.leaves.iter().zip(ends) {
                for (class, &row) in rows[classes.clone()].iter().enumerate() {
                    for &(at, mask) in &blocks.entries[start..end as usize] {
                        let total = &mut S::as_mut_simd_f64s(
                            &mut lane_counts[8 * (at as usize + class)..][..8],
                        )
                        .0[0];
                        lanes.accumulate(lanes.select(mask >> shift, row, lanes.splat(0.0)), total);
                    }
                }
                start = end as usize;
            }
        }
        counts.log_likelihood += simd.reduce_sum_f64s(log_likelihood);
        for (&source, &sum) in plan.right.sources.iter().zip(&*by_lane) {
            derivatives[source as usize] = simd.reduce_sum_f64s(sum);
        }
    }
}
