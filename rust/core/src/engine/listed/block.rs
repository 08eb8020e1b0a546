//! The end of a trie's branch: its patterns go through a [`Plan`] in blocks of 32.

use pulp::{Simd, WithSimd};

use super::halves::Halves;
use super::parts::Parts;
use super::plan::{Plan, Terms, Visit};
use crate::answers::{Answer, Responses};
use crate::engine::{Counts, Factors};
use crate::numeric::lanes::{CacheLine, Lanes, Scratch, Vectors, Wide, at, raw, raw_mut};

pub(super) const LANES: usize = 32;

/// Patterns in the order of their lanes.
#[derive(Debug)]
pub(super) struct Blocks {
    patterns: Vec<u32>,
    /// Their frequencies, and zeros to fill the last block.
    weights: Vec<f64>,
    /// For each block and each of the plan's items, a bit for each lane with symbol 1 and for each
    /// with symbol 2. Those are wrong and right, which is most of all data.
    masks: Vec<[u32; 2]>,
    /// The other symbols in the order of their blocks: the block, the place of the item in the
    /// plan, the symbol, and a bit for each lane with it.
    others: Vec<[u32; 4]>,
}

impl Blocks {
    pub fn new(patterns: &[u32], items: &[usize], data: &Responses) -> Self {
        let mut weights: Vec<_> = patterns.iter().map(|&at| data.weights()[at as usize]).collect();
        weights.resize(patterns.len().next_multiple_of(LANES), 0.0);
        let mut masks = Vec::with_capacity(weights.len() / LANES * items.len());
        let (mut others, mut by_symbol) = (Vec::new(), vec![0; 3]);
        for (block, patterns) in (0..).zip(patterns.chunks(LANES)) {
            for (leaf, &item) in (0..).zip(items) {
                by_symbol.resize(by_symbol.len().max(data.tallies(item).len()), 0);
                let first = others.len();
                for (lane, &pattern) in patterns.iter().enumerate() {
                    let symbol = data.symbol(pattern as usize, item);
                    if symbol > 2 && by_symbol[symbol] == 0 {
                        others.push([block, leaf, symbol as u32, 0]);
                    }
                    by_symbol[symbol] |= 1 << lane;
                }
                masks.push([1, 2].map(|symbol| std::mem::take(&mut by_symbol[symbol])));
                for [.., symbol, mask] in &mut others[first..] {
                    *mask = std::mem::take(&mut by_symbol[*symbol as usize]);
                }
            }
        }
        Self { patterns: patterns.to_vec(), weights, masks, others }
    }
}

/// A vector of counts for each of the factors, which is summed over its lanes only at the end.
#[derive(Default)]
pub(super) struct LaneCounts {
    values: Vec<CacheLine>,
    lanes: usize,
}

impl LaneCounts {
    #[inline(always)]
    fn get<V: bytemuck::Pod>(&mut self, len: usize) -> &mut [V] {
        self.lanes = size_of::<V>() / 8;
        self.values.resize((len * self.lanes).div_ceil(8), bytemuck::Zeroable::zeroed());
        &mut bytemuck::cast_slice_mut(&mut self.values)[..len]
    }

    pub fn add_to(&self, counts: &mut [f64]) {
        let vectors = bytemuck::cast_slice::<_, f64>(&self.values).chunks_exact(self.lanes.max(1));
        counts
            .iter_mut()
            .zip(vectors)
            .for_each(|(count, lanes)| *count += lanes.iter().sum::<f64>());
    }
}

/// A plan with either kind of terms.
pub(super) enum AnyPlan {
    Halves(Plan<Halves>),
    Parts(Plan<Parts>),
}

/// One E-step over some [`Blocks`].
pub(super) struct Job<'a> {
    pub blocks: &'a Blocks,
    pub plan: &'a AnyPlan,
    pub factors: &'a Factors,
    /// Each projection's prior mass times the factors that the trie has used.
    pub mass: &'a [f64],
    /// Receives the derivative of the log-likelihood for each `mass`.
    pub derivatives: &'a mut [f64],
    pub counts: &'a mut Counts,
    pub lane_counts: &'a mut LaneCounts,
    pub scratch: &'a mut Scratch,
}

/// Adds to a vector for each projection, which is summed over its lanes after the last block.
struct Derivatives<'a, T>(&'a mut [T]);

impl<S: Simd, const R: usize> Visit<Wide<S, R>> for Derivatives<'_, S::f64s> {
    #[inline(always)]
    fn visit(
        &mut self,
        Wide(simd): Wide<S, R>,
        projection: usize,
        a: Vectors<S::f64s, R>,
        b: Vectors<S::f64s, R>,
    ) {
        let total = &mut self.0[projection];
        for at in 0..R {
            *total = simd.mul_add_e_f64s(a.0[at], b.0[at], *total);
        }
    }
}

impl WithSimd for Job<'_> {
    type Output = ();

    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) {
        match self.plan {
            AnyPlan::Halves(plan) if plan.is_large() => self.run::<S, 1, _>(simd, plan),
            AnyPlan::Halves(plan) => self.run::<S, 4, _>(simd, plan),
            AnyPlan::Parts(plan) => self.run::<S, 2, _>(simd, plan),
        }
    }
}

/// For each of the plan's items, where its factors for wrong and for right begin.
///
/// The unchecked loops rely on what this asserts: from either place, there is a factor for each
/// of the item's classes.
fn places<T>(plan: &Plan<T>, factors: &Factors) -> Vec<[u32; 2]> {
    assert!(u32::try_from(factors.len()).is_ok());
    let of_item = |(item, classes): &(usize, std::ops::Range<usize>)| {
        // An item with one category has no symbol 2, and an empty mask for it.
        let row = |symbol| factors.row(Answer { item: *item as u32, symbol });
        [row(1), row(if row(2).end <= factors.len() { 2 } else { 1 })].map(|row| {
            assert!(row.len() == classes.len() && row.end <= factors.len());
            row.start as u32
        })
    };
    plan.leaves.iter().map(of_item).collect()
}

impl Job<'_> {
    #[inline(always)]
    fn run<S: Simd, const R: usize, T: Terms>(self, simd: S, plan: &Plan<T>) {
        let Self { blocks, factors, mass, derivatives, counts, lane_counts, scratch, .. } = self;
        let (lanes, width) = (Wide::<S, R>(simd), R * S::F64_LANES);
        let (n, n_inner) = (mass.len(), plan.terms.n_kept());
        let [there, back] = plan.terms.orders();
        let memory = scratch
            .get::<S::f64s>(R * (plan.n_rows() + n_inner) + n + (2 * n).div_ceil(S::F64_LANES));
        let (tables, rest) = memory.split_at_mut(R * (plan.n_rows() + n_inner));
        let (rows, inner) =
            bytemuck::cast_slice_mut::<_, Vectors<S::f64s, R>>(tables).split_at_mut(plan.n_rows());
        let (by_lane, arranged) = rest.split_at_mut(n);
        let (left, right) = bytemuck::cast_slice_mut::<_, f64>(arranged)[..2 * n].split_at_mut(n);
        for at in 0..n {
            (left[at], right[at]) =
                (mass[there.sources[at] as usize], mass[back.sources[at] as usize]);
        }
        by_lane.fill(simd.splat_f64s(0.0));
        let lane_counts = lane_counts.get::<S::f64s>(factors.len());
        let places = places(plan, factors);
        assert!(factors.values.len() == lane_counts.len());
        assert!(plan.counted.iter().all(|&row| (row as usize) < rows.len()));
        let (mut log_likelihood, least) = (simd.splat_f64s(0.0), plan.least_total());

        for (part, frequencies) in blocks.weights.chunks_exact(width).enumerate() {
            let (block, shift) = (part * width / LANES, part * width % LANES);
            if part * width >= blocks.patterns.len() {
                break;
            }
            let masks = &blocks.masks[block * plan.leaves.len()..][..plan.leaves.len()];
            let others = &blocks.others
                [blocks.others.partition_point(|other| (other[0] as usize) < block)..];
            let others = &others[..others.partition_point(|other| other[0] as usize == block)];

            for (((_, classes), &[wrong, right]), &[if_wrong, if_right]) in
                plan.leaves.iter().zip(masks).zip(&places)
            {
                for (class, row) in (0..).zip(&mut rows[classes.clone()]) {
                    // SAFETY: `places` asserted that there is a factor for each class.
                    let (if_wrong, if_right) = unsafe {
                        (
                            at(&factors.values, if_wrong + class),
                            at(&factors.values, if_right + class),
                        )
                    };
                    let value =
                        lanes.select(wrong >> shift, lanes.splat(if_wrong), lanes.splat(1.0));
                    *row = lanes.select(right >> shift, lanes.splat(if_right), value);
                }
            }
            for &[_, leaf, symbol, mask] in others {
                let (item, classes) = &plan.leaves[leaf as usize];
                let row = factors.row(Answer { item: *item as u32, symbol });
                for (row, &factor) in rows[classes.clone()].iter_mut().zip(&factors.values[row]) {
                    *row = lanes.select(mask >> shift, lanes.splat(factor), *row);
                }
            }
            let log_scale = plan.multiply(lanes, rows);
            let total = T::total(plan, lanes, rows, left, inner);

            let mut frequencies: Vectors<S::f64s, R> =
                bytemuck::pod_read_unaligned(bytemuck::cast_slice(frequencies));
            if raw(&total).iter().fold(false, |any, &total| any | (total <= least)) {
                for (lane, frequency) in raw_mut(&mut frequencies).iter_mut().enumerate() {
                    if raw(&total)[lane] <= least && std::mem::take(frequency) > 0.0 {
                        counts.underflowed.push(blocks.patterns[part * width + lane]);
                    }
                }
            }
            let total = lanes.max(total, lanes.splat(least));
            lanes.accumulate(
                lanes.mul(frequencies, lanes.add(lanes.logarithms(total), log_scale)),
                &mut log_likelihood,
            );
            T::count(
                plan,
                lanes,
                rows,
                (right, inner),
                lanes.div(frequencies, total),
                &mut Derivatives(by_lane),
            );

            for (((_, classes), &[wrong, right]), &[if_wrong, if_right]) in
                plan.leaves.iter().zip(masks).zip(&places)
            {
                for (class, &row) in (0..).zip(&plan.counted[classes.clone()]) {
                    // SAFETY: as asserted before the loop, `counted` holds rows, and there is a
                    // count for each of the factors.
                    unsafe {
                        let count = at(rows, row);
                        lanes.accumulate_where(
                            wrong >> shift,
                            count,
                            lane_counts.get_unchecked_mut((if_wrong + class) as usize),
                        );
                        lanes.accumulate_where(
                            right >> shift,
                            count,
                            lane_counts.get_unchecked_mut((if_right + class) as usize),
                        );
                    }
                }
            }
            for &[_, leaf, symbol, mask] in others {
                let (item, classes) = &plan.leaves[leaf as usize];
                let totals = &mut lane_counts[factors.row(Answer { item: *item as u32, symbol })];
                for (&row, total) in plan.counted[classes.clone()].iter().zip(totals) {
                    lanes.accumulate_where(mask >> shift, rows[row as usize], total);
                }
            }
        }
        counts.log_likelihood += simd.reduce_sum_f64s(log_likelihood);
        for (&source, &sum) in back.sources.iter().zip(&*by_lane) {
            derivatives[source as usize] = simd.reduce_sum_f64s(sum);
        }
    }
}
