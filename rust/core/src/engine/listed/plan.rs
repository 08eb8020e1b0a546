//! How to sum over the states for a block of people, one in each lane.
//!
//! The plain sum is `P(R) = Σ_p v[p] Π_q factor_q[class_q(p)]` over projections `p`. Instead,
//! [`Tables`] of products `t[o] = t[a] * t[b]` leave each term with a few factors, one from each of
//! the last tables. Those are two [`Halves`](super::halves::Halves), or several small
//! [`Parts`](super::parts::Parts) where halves would have about as many rows as there are terms.
//!
//! The reverse pass carries expected counts rather than derivatives. A row's count is then the sum
//! of the counts of the rows made from it, so it needs no products and can overwrite the tables.
//! It is also blind to any rescaling of a table.

use std::ops::Range;

use super::projection::Projections;
use super::tables::{Group, Tables};
use crate::engine::Probes;
use crate::numeric::lanes::{Lanes, TINY, at};

/// Projections grouped by their row of one table.
#[derive(Debug, Default)]
pub(super) struct Grouped {
    /// A row of this table, and the end of its projections.
    pub groups: Vec<(u32, u32)>,
    /// For each projection in this order, its row of each other table.
    pub others: Vec<u32>,
    /// For each projection in this order, its place in the [`Projections`].
    pub sources: Vec<u32>,
}

impl Grouped {
    pub fn new(own: &Group, others: &[Group]) -> Self {
        let mut members = vec![Vec::new(); own.size];
        own.ids.iter().zip(0..).for_each(|(&id, source)| members[id as usize].push(source));
        // Runs of equal length keep the inner loop's exit predictable.
        let mut order: Vec<_> = (0..own.size).collect();
        order.sort_by_key(|&id| members[id].len());
        let mut grouped = Self::default();
        for id in order {
            grouped.sources.extend(&members[id]);
            grouped.groups.push(((own.start + id) as u32, grouped.sources.len() as u32));
        }
        let rows =
            |&at: &u32| others.iter().map(move |own| own.start as u32 + own.ids[at as usize]);
        grouped.others = grouped.sources.iter().flat_map(rows).collect();
        grouped
    }

    /// Puts values of the projections in this order.
    pub fn arrange(&self, values: &[f64]) -> Vec<f64> {
        self.sources.iter().map(|&source| values[source as usize]).collect()
    }
}

/// The tables' rows: first each class of each probe, then ones, the merged rows, and zeros.
#[derive(Debug)]
pub(super) struct Plan<T> {
    /// Each probe in use and its rows.
    pub leaves: Vec<(usize, Range<usize>)>,
    /// The row of ones, which stands in for a half without probes.
    pub one: usize,
    /// The factors of each merged row.
    pub products: Vec<(u32, u32)>,
    rescaled: Vec<Range<usize>>,
    /// The steps of the reverse pass: a row, and those whose sum it becomes.
    sums: Vec<u32>,
    /// Runs of those steps: how many rows each adds, and where the run ends.
    runs: Vec<(usize, usize)>,
    /// Where the reverse pass leaves each leaf's count. A row with one use shares that use's count.
    pub counted: Vec<u32>,
    /// How the terms are made of rows.
    pub terms: T,
}

impl<T> Plan<T> {
    /// `tables` gets a group for each probe and the row of ones, and `terms` the last tables.
    pub fn with(
        projections: &Projections,
        probes: &Probes,
        tables: impl FnOnce(Vec<Group>, usize) -> Tables,
        terms: impl FnOnce(&[Group]) -> T,
    ) -> Self {
        let (mut leaves, mut groups, mut one) = (Vec::new(), Vec::new(), 0);
        for (probe, column) in &projections.columns {
            let size = probes.classes(*probe).len();
            leaves.push((*probe, one..one + size));
            groups.push(Group::new(one, size, column.iter().map(|&class| class.into()).collect()));
            one += size;
        }
        let Tables { products, rescaled, last } = tables(groups, one);

        let mut users_of = vec![Vec::new(); one + 1 + products.len()];
        for (index, &(a, b)) in products.iter().enumerate() {
            [a, b].iter().for_each(|&row| users_of[row as usize].push((one + 1 + index) as u32));
        }
        let zero = users_of.len() as u32;
        let (mut steps, mut counted): (_, Vec<_>) = (Vec::new(), (0..zero).collect());
        let mut depths = vec![0; users_of.len()];
        for (row, users) in users_of.iter_mut().enumerate().rev() {
            // A row of a last table starts with the count of its own projections.
            if last.iter().any(|table| table.rows().contains(&row)) {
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
        Self { leaves, one, products, rescaled, sums, runs, counted, terms: terms(&last) }
    }

    /// The rows of all tables.
    pub fn n_rows(&self) -> usize {
        self.one + 1 + self.products.len() + 1
    }

    /// The least total that can be trusted. Without rescaling, a term that underflowed stays small.
    pub fn least_total(&self) -> f64 {
        if self.rescaled.is_empty() { 1e-270 } else { TINY }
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

    /// Given the counts of the rows that terms are made of, puts each leaf's in its `counted` row.
    #[inline(always)]
    pub fn count_leaves<L: Lanes>(&self, lanes: L, rows: &mut [L::V]) {
        assert!(rows.len() >= self.n_rows());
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

/// A way to make each projection's term from rows of the last tables.
pub(super) trait Terms: Sized {
    /// The order of the projections in [`Self::total`], and in [`Self::count`].
    fn orders(&self) -> [&Grouped; 2];

    /// The vectors that are kept between the two.
    fn n_kept(&self) -> usize;

    /// The sum over all projections, with their `weights`.
    fn total<L: Lanes>(
        plan: &Plan<Self>,
        lanes: L,
        rows: &[L::V],
        weights: &[f64],
        kept: &mut [L::V],
    ) -> L::V;

    /// Puts each leaf's expected count in its `counted` row, given a `seed`: frequency over total.
    /// `visit` receives each projection's place in the order and two factors whose product is the
    /// derivative for its weight.
    fn count<L: Lanes>(
        plan: &Plan<Self>,
        lanes: L,
        rows: &mut [L::V],
        weights_and_kept: (&[f64], &[L::V]),
        seed: L::V,
        visit: &mut impl Visit<L>,
    );
}

/// What [`Terms::count`] does for each projection. A closure could not be forced inline.
pub(super) trait Visit<L: Lanes> {
    fn visit(&mut self, lanes: L, projection: usize, a: L::V, b: L::V);
}

impl<L: Lanes> Visit<L> for () {
    #[inline(always)]
    fn visit(&mut self, _: L, _: usize, _: L::V, _: L::V) {}
}
