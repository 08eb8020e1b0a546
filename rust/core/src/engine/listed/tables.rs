//! Which products of factors the states share.
//!
//! Groups of probes are merged in pairs, the smallest joint projection first, until two halves are
//! left. For a chain of `n` items that takes `n log n` products. So where states are nested, one
//! half is what they lack and the other what they master, and each row extends an earlier one.

use std::ops::Range;

use hashbrown::HashMap;

use crate::runtime::checkpoint;

/// A table is rescaled once it multiplies this many factors that were not.
const RESCALE_AFTER: usize = 40;
/// Rows visited in one round of the search for pairs. Past it, only neighbours are tried.
const SEARCH_BUDGET: usize = 8_000_000;

/// The numbers of probes for which states may be taken as nested. Fewer gain nothing, and with more
/// the products would need rescaling.
const NESTED: Range<usize> = 16..400;

/// The most rows of a part, and the fewest projections for each row of the first.
const PART_ROWS: usize = 64;
const SHORTEST_RUN: usize = 7;

/// Probes that share a table.
pub(super) struct Group {
    /// The table's rows are `start..start + size`.
    pub start: usize,
    pub size: usize,
    /// Each projection's row, counted from `start`.
    pub ids: Vec<u32>,
    unscaled: usize,
}

impl Group {
    pub fn new(start: usize, size: usize, ids: Vec<u32>) -> Self {
        Self { start, size, ids, unscaled: 1 }
    }

    pub fn rows(&self) -> Range<usize> {
        self.start..self.start + self.size
    }
}

/// Numbers the distinct pairs of two groups' rows, calling `visit` with each projection's number.
fn joint(
    a: &Group,
    b: &Group,
    slots: &mut Vec<u32>,
    mut visit: impl FnMut(u32, (u32, u32)),
) -> usize {
    checkpoint();
    let pairs = a.ids.iter().copied().zip(b.ids.iter().copied());
    let mut count = 0;
    let mut number = |slot: &mut u32, pair| {
        count += u32::from(*slot == 0);
        *slot = if *slot == 0 { count } else { *slot };
        visit(*slot - 1, pair);
    };
    if a.size * b.size <= 16 * a.ids.len() {
        slots.clear();
        slots.resize(a.size * b.size, 0);
        pairs.for_each(|pair| number(&mut slots[pair.0 as usize * b.size + pair.1 as usize], pair));
    } else {
        let mut slots = HashMap::with_capacity(a.ids.len());
        pairs.for_each(|pair| number(slots.entry(pair).or_default(), pair));
    }
    count as usize
}

/// The number of probes and the most rows of each part, from each probe's number of `classes`.
///
/// Each row of the first part has a run of several projections. The other parts are as few as the
/// first-level cache allows, and then as small as can be.
pub(super) fn part_sizes(classes: &[usize], n_projections: usize) -> Vec<(usize, usize)> {
    let filled = |most_rows: usize| {
        let (mut parts, mut room) = (Vec::new(), (n_projections / SHORTEST_RUN).min(4 * PART_ROWS));
        let (mut n_probes, mut rows) = (0, 1);
        for &classes in classes {
            if rows * classes > room && n_probes > 0 {
                parts.push((n_probes, rows));
                (n_probes, rows, room) = (0, 1, most_rows);
            }
            (n_probes, rows) = (n_probes + 1, rows * classes);
        }
        parts.push((n_probes, rows));
        parts
    };
    [PART_ROWS / 2, PART_ROWS].map(filled).into_iter().min_by_key(Vec::len).expect("there are two")
}

/// The rows that follow the leaves and the row of ones.
#[derive(Default)]
pub(super) struct Tables {
    /// The factors of each, which are earlier rows.
    pub products: Vec<(u32, u32)>,
    pub rescaled: Vec<Range<usize>>,
    /// Each projection is the product of a row of each of these.
    pub last: Vec<Group>,
}

impl Tables {
    /// Two last tables, from a group for each probe. `one` is the row of ones.
    pub fn in_halves(mut probes: Vec<Group>, one: usize, n_projections: usize) -> Self {
        // Probes that are mastered about equally often tend to be related.
        probes.sort_by_cached_key(|group| group.ids.iter().map(|&id| u64::from(id)).sum::<u64>());
        Self::nested(&probes, one, n_projections).unwrap_or_else(|| {
            let mut tables = Self::default();
            tables.last = tables.merge(probes, 2, one);
            tables.last.resize_with(2, || Group::new(one, 1, vec![0; n_projections]));
            // The left half is the smaller, which makes the inner loops long.
            tables.last.sort_by_key(|group| group.size);
            tables
        })
    }

    /// Small last tables, each of some neighbouring probes.
    pub fn in_parts(probes: Vec<Group>, one: usize, n_projections: usize) -> Self {
        let classes: Vec<_> = probes.iter().map(|probe| probe.size).collect();
        let (mut tables, mut probes) = (Self::default(), probes.into_iter());
        for (n_probes, _) in part_sizes(&classes, n_projections) {
            let part = tables.merge(probes.by_ref().take(n_probes).collect(), 1, one);
            tables.last.extend(part);
        }
        tables
    }

    /// Nothing unless it takes fewer products than any merging would.
    fn nested(probes: &[Group], one: usize, n_projections: usize) -> Option<Self> {
        let most = 4 * probes.len();
        if !NESTED.contains(&probes.len()) || n_projections > most {
            return None;
        }
        let (mut products, mut halves) = (Vec::new(), Vec::new());
        let (rising, falling): (Vec<_>, Vec<_>) =
            (probes.iter().collect(), probes.iter().rev().collect());
        for (is_lacked, order) in [(true, rising), (false, falling)] {
            let (first, start) = (products.len(), one + 1 + products.len());
            let (mut ids, mut known) = (vec![0; n_projections], HashMap::new());
            products.push((one as u32, one as u32));
            for probe in order {
                let both = ids.iter_mut().zip(&probe.ids);
                for (id, class) in both.filter(|(_, class)| (**class == 0) == is_lacked) {
                    let factors = (start as u32 + *id, probe.start as u32 + class);
                    *id = *known.entry(factors).or_insert_with(|| {
                        products.push(factors);
                        (products.len() - 1 - first) as u32
                    });
                }
                if products.len() > most {
                    return None;
                }
            }
            halves.push(Group::new(start, products.len() - first, ids));
        }
        Some(Self { products, rescaled: Vec::new(), last: halves })
    }

    /// Merges `groups` in pairs until at most `n_left` remain.
    fn merge(&mut self, mut groups: Vec<Group>, n_left: usize, one: usize) -> Vec<Group> {
        let n_projections = groups.first().map_or(0, |group| group.ids.len());
        let reach = (SEARCH_BUDGET / n_projections.max(2000) / groups.len().max(1)).max(2);

        let (Self { products, rescaled, .. }, mut slots) = (self, Vec::new());
        // For each group, the sizes of its joints with the next few, or 0 until they are needed.
        let mut sizes = vec![vec![0; reach.min(groups.len())]; groups.len()];
        while groups.len() > n_left {
            let mut best = (usize::MAX, 0, 0);
            for (i, (a, sizes)) in groups.iter().zip(&mut sizes).enumerate() {
                for ((j, b), size) in groups.iter().enumerate().skip(i + 1).zip(sizes) {
                    if a.size.max(b.size) < best.0 {
                        if *size == 0 {
                            *size = joint(a, b, &mut slots, |_, _| ());
                        }
                        best = best.min((*size, i, j));
                    }
                }
            }
            sizes.remove(best.2);
            sizes[best.1].fill(0);
            for (i, sizes) in sizes[..best.2].iter_mut().enumerate() {
                if let Some(size) = best.1.checked_sub(i + 1).and_then(|at| sizes.get_mut(at)) {
                    *size = 0;
                }
                if best.2 - i <= sizes.len() {
                    sizes.remove(best.2 - i - 1);
                    sizes.push(0);
                }
            }
            let (size, b) = (best.0, groups.remove(best.2));
            let (a, first) = (&groups[best.1], products.len());
            let mut ids = Vec::with_capacity(n_projections);
            joint(a, &b, &mut slots, |id, (of_a, of_b)| {
                if first + id as usize == products.len() {
                    products.push((a.start as u32 + of_a, b.start as u32 + of_b));
                }
                ids.push(id);
            });
            let (start, mut unscaled) = (one + 1 + first, a.unscaled + b.unscaled);
            if unscaled >= RESCALE_AFTER {
                rescaled.push(start..start + size);
                unscaled = 0;
            }
            groups[best.1] = Group { start, size, ids, unscaled };
        }
        groups
    }
}
