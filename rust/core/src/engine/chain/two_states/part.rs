//! One thread's share of a skill's distinct sequences.
//!
//! Beginnings that many sequences have in common are walked once, as a trie. What is left of each
//! sequence is its tail. Tails are sorted by length and run side by side in SIMD lanes.

use pulp::{Simd, WithSimd};
use rayon::prelude::*;

use super::kernel::{Gathered, Masked, Masks, advance, retreat, sweep, tally, weigh};
use super::{Layout, Step};
use crate::Result;
use crate::answers::sequences::{Event, Log, entry};
use crate::engine::chain::impossible;
use crate::numeric::lanes::{ARCH, Lanes, Scratch, Single, Wide, raw, raw_mut};

/// A part takes sequences until it has this many steps.
const PART_STEPS: usize = 1 << 17;
/// The tails in one batch, which is as many as a mask has bits.
const WIDTH: usize = 16;
/// A node of the trie costs about as much as a step in this many lanes.
const SHARED: usize = 6;
/// The trie does not rescale, so it stays shallow.
const MAX_DEPTH: usize = 16;

/// One learner's steps on one skill, or those of several who are alike.
#[derive(Clone, Copy)]
struct Sequence<'a> {
    group: usize,
    steps: &'a [Step],
    weight: f64,
    /// One of its rows, for messages.
    row: u32,
}

#[derive(Clone)]
struct Tail {
    group: usize,
    /// The whole sequence, among the part's steps.
    span: std::ops::Range<usize>,
    /// The node that it leaves the trie at, and that node's depth.
    node: usize,
    depth: usize,
    weight: f64,
    row: u32,
}

#[derive(Clone)]
pub(crate) struct Part {
    steps: Vec<Step>,
    n_groups: usize,
    /// A parent and a step for each node after the roots, of which each group has one.
    nodes: Vec<(usize, Step)>,
    tails: Vec<Tail>,
    /// With one problem and one kind of resource: their first cell, and all batches' masks.
    plain: Option<(usize, Vec<Masks>)>,
}

/// The distinct sequences among some rows of one skill, cut into shares.
pub(crate) fn parts(layout: Layout, log: &Log, rows: &[u32]) -> Vec<Part> {
    let (mut steps, mut spans) = (Vec::with_capacity(rows.len()), Vec::new());
    for own in log.events(rows.iter().copied()).chunk_by(Event::same_person) {
        let start = steps.len();
        steps.extend(layout.steps(log, own));
        // What follows the last answer says nothing.
        let last = steps[start..].iter().rposition(|step| step.shows != Step::NONE.shows);
        spans.extend(last.map(|last| (own[0], start..start + last + 1)));
    }
    let sequence = |(event, span): (Event, _)| Sequence {
        group: entry(log.group, event.person),
        steps: &steps[span],
        weight: log.weights[event.person as usize],
        row: event.row,
    };
    let mut sequences: Vec<_> =
        spans.into_iter().map(sequence).filter(|own| own.weight > 0.0).collect();
    sequences.par_sort_by_key(|own| (own.group, own.steps));
    sequences.dedup_by(|next, kept| {
        let same = (next.group, next.steps) == (kept.group, kept.steps);
        kept.weight += if same { next.weight } else { 0.0 };
        same
    });
    let (mut cuts, mut size) = (vec![0], 0);
    for (at, own) in sequences.iter().enumerate() {
        size += own.steps.len();
        // Long sequences stay together until they fill the lanes.
        if (size >= PART_STEPS && at + 1 - cuts[cuts.len() - 1] >= 16) || at + 1 == sequences.len()
        {
            cuts.push(at + 1);
            size = 0;
        }
    }
    cuts.par_windows(2).map(|cut| Part::new(layout, &sequences[cut[0]..cut[1]])).collect()
}

impl Part {
    /// From distinct sequences, sorted by group and steps.
    fn new(layout: Layout, sequences: &[Sequence]) -> Self {
        let mut part = Self {
            steps: Vec::with_capacity(sequences.iter().map(|own| own.steps.len()).sum()),
            n_groups: layout.groups,
            nodes: Vec::new(),
            tails: Vec::with_capacity(sequences.len()),
            plain: None,
        };
        for alike in sequences.chunk_by(|a, b| a.group == b.group) {
            part.branch(alike, alike[0].group, 0);
        }
        part.tails.sort_by_key(|tail| std::cmp::Reverse(tail.span.len() - tail.depth));
        if layout.resources == 1 && layout.problems == 1 {
            part.plain = Some((layout.moves(0) as usize, part.masks(layout)));
        }
        part
    }

    fn branch(&mut self, sequences: &[Sequence], node: usize, depth: usize) {
        for alike in sequences.chunk_by(|a, b| a.steps.get(depth) == b.steps.get(depth)) {
            if alike.len() >= SHARED && depth < MAX_DEPTH {
                self.nodes.push((node, alike[0].steps[depth]));
                self.branch(alike, self.n_groups + self.nodes.len() - 1, depth + 1);
                continue;
            }
            for &Sequence { group, steps, weight, row } in alike {
                let span = self.steps.len()..self.steps.len() + steps.len();
                self.steps.extend(steps);
                self.tails.push(Tail { group, span, node, depth, weight, row });
            }
        }
    }

    fn rest(&self, tail: &Tail) -> &[Step] {
        &self.steps[tail.span.start + tail.depth..tail.span.end]
    }

    fn masks(&self, layout: Layout) -> Vec<Masks> {
        let (mut masks, wrong, right) = (Vec::new(), layout.shows(0, 0), layout.shows(0, 1));
        for batch in self.tails.chunks(WIDTH) {
            let first = masks.len();
            masks.resize(first + self.rest(&batch[0]).len(), [0; 3]);
            for (lane, tail) in batch.iter().enumerate() {
                for (masks, step) in masks[first..].iter_mut().zip(self.rest(tail)) {
                    masks[0] |= u16::from(step.moves != Step::NONE.moves) << lane;
                    masks[1] |= u16::from(step.shows == wrong) << lane;
                    masks[2] |= u16::from(step.shows == right) << lane;
                }
            }
        }
        masks
    }

    pub fn weights(&mut self) -> impl Iterator<Item = &mut f64> {
        self.tails.iter_mut().map(|tail| &mut tail.weight)
    }

    /// Roughly the cycles of a pass.
    pub fn cost(&self) -> f64 {
        let lengths = self.tails.chunks(WIDTH).map(|batch| 8 + self.rest(&batch[0]).len());
        let each = if self.plain.is_some() { 50 } else { 300 };
        (lengths.sum::<usize>() * each + 20 * self.nodes.len()) as f64
    }

    /// The log-likelihood and the expected counts, given the skill's cells.
    pub fn expect(&self, cells: &[f64]) -> Result<(f64, Vec<f64>)> {
        let fast = match self.tails.len() {
            // Lanes that are nearly all empty would only take memory.
            1 | 2 => self.one_by_one(Single::<false>, cells).ok(),
            _ => ARCH.dispatch(Pass { part: self, cells }),
        };
        let (log_likelihood, mut counts) =
            fast.map_or_else(|| self.one_by_one(Single::<true>, cells), Ok)?;
        counts[..Step::CONSTANTS].fill(0.0);
        Ok((log_likelihood, counts))
    }

    /// One whole sequence at a time. In logarithms, nothing can underflow.
    pub fn one_by_one<L: Lanes<V = f64>>(
        &self,
        lanes: L,
        cells: &[f64],
    ) -> Result<(f64, Vec<f64>)> {
        let cells: Vec<_> = cells.iter().map(|&cell| lanes.of(cell)).collect();
        let (mut sum, mut counts, mut scratch) = (0.0, vec![0.0; cells.len()], Scratch::new());
        for tail in self.tails.iter().filter(|tail| tail.weight > 0.0) {
            let (steps, first) = (&self.steps[tail.span.clone()], Layout::initial(tail.group));
            let mut source = Gathered { sequences: &[steps], cells: &cells, counts: &mut counts };
            let start = ([cells[first], cells[first + 1]], lanes.of(tail.weight));
            let (own, back) = sweep(lanes, &mut source, start, scratch.get(steps.len()))
                .ok_or_else(|| impossible(tail.row))?;
            for (count, there) in counts[first..].iter_mut().zip(weigh(lanes, start.0, back)) {
                *count += lanes.value(&there, 0);
            }
            sum += own;
        }
        Ok((sum, counts))
    }
}

#[derive(Clone, Copy)]
struct Pass<'a> {
    part: &'a Part,
    cells: &'a [f64],
}

impl WithSimd for Pass<'_> {
    type Output = Option<(f64, Vec<f64>)>;

    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) -> Self::Output {
        let (Self { part, cells }, one) = (self, Single::<false>);
        let root = |group| [cells[Layout::initial(group)], cells[Layout::initial(group) + 1]];
        let mut states: Vec<_> = (0..part.n_groups).map(root).collect();
        for &(parent, step) in &part.nodes {
            let (moves, shows) = step.tables(cells);
            states.push(weigh(one, advance(one, states[parent], moves), shows));
        }
        let (mut backs, mut counts) = (vec![[0.0; 2]; states.len()], vec![0.0; cells.len()]);
        let sum = self.tails(simd, &states, &mut backs, &mut counts)?;
        for (at, &(parent, step)) in part.nodes.iter().enumerate().rev() {
            let (back, moved) =
                retreat(one, states[parent], step.tables(cells), backs[part.n_groups + at]);
            tally(&mut counts, step, moved);
            crate::add_scaled(&mut backs[parent], 1.0, &back);
        }
        for group in 0..part.n_groups {
            let there = weigh(one, states[group], backs[group]);
            counts[Layout::initial(group)..][..2].copy_from_slice(&there);
        }
        Some((sum, counts))
    }
}

impl Pass<'_> {
    /// Runs every tail from the state of its node, and adds its `b` to that node's.
    #[inline(always)]
    fn tails<S: Simd>(
        &self,
        simd: S,
        states: &[[f64; 2]],
        backs: &mut [[f64; 2]],
        counts: &mut [f64],
    ) -> Option<f64> {
        let (Self { part, cells }, lanes, n) = (*self, Wide::<S, 2>(simd), Wide::<S, 2>::N);
        let mut scratch = Scratch::new();
        let memory = scratch.get(part.rest(&part.tails[0]).len() * 3).as_chunks_mut::<3>().0;
        let (first, all_masks) = part.plain.as_ref().map_or((0, &[][..]), |own| (own.0, &own.1));
        let mut masked = Masked::<S> {
            masks: all_masks,
            shift: 0,
            cells: std::array::from_fn(|at| cells[first + at]),
            counts: [simd.splat_f64s(0.0); 8],
        };
        let (mut sum, mut used) = (0.0, 0);
        for batch in part.tails.chunks(WIDTH) {
            for (at, tails) in batch.chunks(n).enumerate() {
                let mut start = ([lanes.of(0.5); 2], lanes.of(0.0));
                for (lane, tail) in tails.iter().enumerate() {
                    raw_mut(&mut start.0[0])[lane] = states[tail.node][0];
                    raw_mut(&mut start.0[1])[lane] = states[tail.node][1];
                    raw_mut(&mut start.1)[lane] = tail.weight;
                }
                let memory = &mut memory[..part.rest(&tails[0]).len()];
                let (own, back) = if part.plain.is_some() {
                    (masked.masks, masked.shift) = (&all_masks[used..], at * n);
                    sweep(lanes, &mut masked, start, memory)?
                } else {
                    let sequences: [_; WIDTH] = std::array::from_fn(|lane| {
                        tails.get(lane).map_or(&[][..], |tail| part.rest(tail))
                    });
                    let mut source = Gathered { sequences: &sequences, cells, counts };
                    sweep(lanes, &mut source, start, memory)?
                };
                for (lane, tail) in tails.iter().enumerate() {
                    backs[tail.node][0] += raw(&back[0])[lane];
                    backs[tail.node][1] += raw(&back[1])[lane];
                }
                sum += own;
            }
            used += part.rest(&batch[0]).len();
        }
        for (count, found) in counts[first..].iter_mut().zip(&masked.counts) {
            *count += raw(found).iter().sum::<f64>();
        }
        Some(sum)
    }
}
