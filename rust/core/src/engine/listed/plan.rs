//! How to sum over the states for a block of people, one in each lane.
//!
//! The plain sum is `P(R) = Σ_p v[p] Π_q factor_q[class_q(p)]` over projections `p`. Instead,
//! [`Tables`] of products `t[o] = t[a] * t[b]` split each term into two halves, and then
//! `P(R) = Σ_l left[l] Σ_{p in l} v[p] right[r(p)]`, which is one multiply-add a projection.
//!
//! The reverse pass carries expected counts rather than derivatives. A row's count is then the sum
//! of the counts of the rows made from it, so it needs no products and can overwrite the tables.
//! It is also blind to any rescaling of a table.

use std::ops::Range;

use super::projection::Projections;
use super::tables::{Group, Tables};
use crate::engine::Probes;
use crate::numeric::lanes::{Lanes, TINY, at};

/// Projections grouped by their row of one half.
#[derive(Debug, Default)]
pub(super) struct Grouped {
    /// A row of this half, and the end of its projections.
    pub groups: Vec<(u32, u32)>,
    /// For each projection in this order, its row of the other half.
    pub others: Vec<u32>,
    /// For each projection in this order, its place in the [`Projections`].
    pub sources: Vec<u32>,
}

impl Grouped {
    fn new(own: &Group, other: &Group) -> Self {
        let mut members = vec![Vec::new(); own.size];
        own.ids
            .iter()
            .enumerate()
            .for_each(|(source, &id)| members[id as usize].push(source as u32));
        // Runs of equal length keep the inner loop's exit predictable.
        let mut order: Vec<_> = (0..own.size).collect();
        order.sort_by_key(|&id| members[id].len());
        let mut grouped = Self::default();
        for id in order {
            grouped.sources.extend(&members[id]);
            grouped.groups.push(((own.start + id) as u32, grouped.sources.len() as u32));
        }
        grouped.others =
            grouped.sources.iter().map(|&at| other.start as u32 + other.ids[at as usize]).collect();
        grouped
    }

    /// Puts values of the projections in this order.
    pub fn arrange(&self, values: &[f64]) -> Vec<f64> {
        self.sources.iter().map(|&source| values[source as usize]).collect()
    }
}

/// The tables' rows: first each class of each probe, then ones, the merged rows, and zeros.
#[derive(Debug)]
pub(super) struct Plan {
    /// Each probe in use and its rows.
    pub leaves: Vec<(usize, Range<usize>)>,
    /// The row of ones, which stands in for a half without probes.
    one: usize,
    /// The factors of each merged row.
    products: Vec<(u32, u32)>,
    rescaled: Vec<Range<usize>>,
    /// The steps of the reverse pass: a row, and those whose sum it becomes.
    sums: Vec<u32>,
    /// Runs of those steps: how many rows each adds, and where the run ends.
    runs: Vec<(usize, usize)>,
    /// Where the reverse pass leaves each leaf's count. A row with one use shares that use's count.
    pub counted: Vec<u32>,
    pub left: Grouped,
    pub right: Grouped,
}

impl Plan {
    pub fn new(projections: &Projections, probes: &Probes) -> Self {
        let (mut leaves, mut groups, mut one) = (Vec::new(), Vec::new(), 0);
        for (probe, column) in &projections.columns {
            let size = probes.classes(*probe).len();
            leaves.push((*probe, one..one + size));
            groups.push(Group::new(one, size, column.iter().map(|&class| class.into()).collect()));
            one += size;
        }
        let Tables { products, rescaled, halves } = Tables::new(groups, one, projections.len);

        let mut users_of = vec![Vec::new(); one + 1 + products.len()];
        for (index, &(a, b)) in products.iter().enumerate() {
            [a, b].iter().for_each(|&row| users_of[row as usize].push((one + 1 + index) as u32));
        }
        let zero = users_of.len() as u32;
        let (mut steps, mut counted): (_, Vec<_>) = (Vec::new(), (0..zero).collect());
        let mut depths = vec![0; users_of.len()];
        for (row, users) in users_of.iter_mut().enumerate().rev() {
            // A row of a half starts with the count of its own projections.
            if halves.iter().any(|half| (half.start..half.start + half.size).contains(&row)) {
                users.push(row as u32);
            }
            depths[row] = users.iter().map(|&user| depths[user as usize]).max().unwrap_or(0);
            match users[..] {
                [] => counted[row] = zero,
                [only] => counted[row] = counted[only as usize],
                _ => {
                    depths[row] += 1;
                    steps.push((depths[row], users.len(), row));
                }
            }
        }
        // Runs of equal length keep the inner loop's exit predictable.
        steps.sort_unstable();
        let (mut sums, mut runs) = (Vec::new(), Vec::new());
        for run in steps.chunk_by(|a, b| a.1 == b.1) {
            for &(.., row) in run {
                sums.push(row as u32);
                sums.extend(users_of[row].iter().map(|&user| counted[user as usize]));
            }
            runs.push((run[0].1, sums.len()));
        }
        counted.truncate(one);
        let (left, right) =
            (Grouped::new(&halves[0], &halves[1]), Grouped::new(&halves[1], &halves[0]));
        Self { leaves, one, products, rescaled, sums, runs, counted, left, right }
    }

    /// The rows of all tables.
    pub fn n_rows(&self) -> usize {
        self.one + 1 + self.products.len() + 1
    }

    /// The products and sums of a pass there and back. Each product is in two sums, less one a row.
    pub fn n_operations(&self) -> usize {
        2 * (self.left.others.len() + self.products.len())
    }

    /// The least total that can be trusted. Without rescaling, a term that underflowed stays small.
    pub fn least_total(&self) -> f64 {
        if self.rescaled.is_empty() { 1e-270 } else { TINY }
    }

    /// Whether the tables would spill out of the cache with four vectors of people in each row, so
    /// that one is quicker.
    pub fn is_large(&self) -> bool {
        self.n_rows() > 2500
    }

    /// Fills the tables from the leaves' rows. Returns the logarithm of what was divided out.
    #[inline(always)]
    pub fn multiply<L: Lanes>(&self, lanes: L, rows: &mut [L::V]) -> L::V {
        let mut log_scale = lanes.splat(0.0);
        let (zero, rows) = rows[..self.n_rows()].split_last_mut().expect("there are rows");
        (*zero, rows[self.one]) = (lanes.of(0.0), lanes.of(1.0));
        let mut done = self.one + 1;
        for table in self.rescaled.iter().cloned().chain(std::iter::once(rows.len()..rows.len())) {
            for (row, &(a, b)) in (done..table.end).zip(&self.products[done - self.one - 1..]) {
                // SAFETY: the factors of a row are earlier rows.
                rows[row] = unsafe { lanes.mul(at(rows, a), at(rows, b)) };
            }
            done = table.end;
            if !table.is_empty() {
                let mut largest = lanes.of(0.0);
                for &row in &rows[table.clone()] {
                    largest = lanes.max(largest, row);
                }
                let inverse = lanes.rescale(largest, &mut log_scale);
                for row in &mut rows[table] {
                    *row = lanes.mul(*row, inverse);
                }
            }
        }
        log_scale
    }

    /// The sum over all projections, or its largest term. `weights` are arranged for the left
    /// half, and `inner` receives the inner sum of each of its groups.
    #[inline(always)]
    pub fn total<L: Lanes, const BEST: bool>(
        &self,
        lanes: L,
        rows: &[L::V],
        weights: &[f64],
        inner: &mut [L::V],
    ) -> L::V {
        assert!(rows.len() >= self.n_rows() && weights.len() == self.left.others.len());
        let (mut total, mut start) = (lanes.of(0.0), 0);
        for (&(row, end), inner) in self.left.groups.iter().zip(inner) {
            let (mut sum, mut odd) = (lanes.of(0.0), lanes.of(0.0));
            // SAFETY: the plan's indices are rows and projections, whose numbers are checked above.
            unsafe {
                // Two sums, because one would wait for each addition.
                while start + 1 < end {
                    sum = lanes.fold::<BEST>(
                        lanes.splat(at(weights, start)),
                        at(rows, at(&self.left.others, start)),
                        sum,
                    );
                    odd = lanes.fold::<BEST>(
                        lanes.splat(at(weights, start + 1)),
                        at(rows, at(&self.left.others, start + 1)),
                        odd,
                    );
                    start += 2;
                }
                if start < end {
                    sum = lanes.fold::<BEST>(
                        lanes.splat(at(weights, start)),
                        at(rows, at(&self.left.others, start)),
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

    /// Puts each leaf's expected count in its `counted` row, given a `seed`: frequency over total.
    /// `weights` are arranged for the right half. `visit` receives each projection's place in that
    /// order and two factors whose product is the derivative for its weight.
    #[inline(always)]
    pub fn count<L: Lanes>(
        &self,
        lanes: L,
        rows: &mut [L::V],
        weights: &[f64],
        inner: &[L::V],
        seed: L::V,
        visit: &mut impl Visit<L>,
    ) {
        assert!(rows.len() >= self.n_rows() && weights.len() == self.right.others.len());
        for &(row, _) in &self.left.groups {
            rows[row as usize] = lanes.mul(rows[row as usize], seed);
        }
        let mut start = 0;
        for &(row, end) in &self.right.groups {
            // Without probes both halves are the row of ones, which the seed has just overwritten.
            let own = if row as usize == self.one && self.leaves.is_empty() {
                lanes.of(1.0)
            } else {
                rows[row as usize]
            };
            let mut sum = lanes.of(0.0);
            for projection in start..end {
                // SAFETY: the plan's indices are rows and projections, whose numbers are checked above.
                let (weight, other) = unsafe {
                    (at(weights, projection), at(rows, at(&self.right.others, projection)))
                };
                sum = lanes.mul_add(lanes.splat(weight), other, sum);
                visit.visit(lanes, projection as usize, own, other);
            }
            rows[row as usize] = lanes.mul(own, sum);
            start = end;
        }
        for (&(row, _), &inner) in self.left.groups.iter().zip(inner) {
            rows[row as usize] = lanes.mul(rows[row as usize], inner);
        }
        let mut start = 0;
        for &(n, end) in &self.runs {
            let steps = &self.sums[std::mem::replace(&mut start, end)..end];
            // SAFETY: the steps hold rows.
            unsafe {
                match n {
                    2 => add_rows(lanes, steps, 2, rows),
                    3 => add_rows(lanes, steps, 3, rows),
                    n => add_rows(lanes, steps, n, rows),
                }
            }
        }
    }
}

/// For each step, writes into its first row the sum of the `n` that follow.
///
/// # Safety
/// The steps are within `rows`.
#[inline(always)]
unsafe fn add_rows<L: Lanes>(lanes: L, steps: &[u32], n: usize, rows: &mut [L::V]) {
    for step in steps.chunks_exact(n + 1) {
        // SAFETY: the caller's promise.
        unsafe {
            let mut sum = at(rows, step[1]);
            for &row in &step[2..] {
                sum = lanes.add(sum, at(rows, row));
            }
            *rows.get_unchecked_mut(step[0] as usize) = sum;
        }
    }
}

/// What [`Plan::count`] does for each projection. A closure could not be forced inline.
pub(super) trait Visit<L: Lanes> {
    fn visit(&mut self, lanes: L, projection: usize, a: L::V, b: L::V);
}

impl<L: Lanes> Visit<L> for () {
    #[inline(always)]
    fn visit(&mut self, _: L, _: usize, _: L::V, _: L::V) {}
}
