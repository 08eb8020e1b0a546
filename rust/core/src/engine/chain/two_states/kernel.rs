//! The forward and backward pass over two states, with one learner in each lane.
//!
//! ```text
//! forward:   a[t + 1] = (a[t] M[t]) * e[t]
//! backward:  b[t]     = M[t] (e[t] * b[t + 1]),   from b = weight / P(answers)
//! counts:    a[t][i] M[t][i, j] e[t][j] b[t + 1][j] for the move from i to j
//! ```
//!
//! The belief is rescaled every few steps, not in each. A long run of right answers would still
//! let "not mastered" underflow, although a longer run of wrong ones could bring it back. So each
//! state is kept above a floor, and `b` tells whether that floor mattered.

use pulp::Simd;

use super::Step;
use crate::engine::chain::{FLOOR, NEGLIGIBLE};
use crate::numeric::lanes::{Lanes, Vectors, Wide, raw, raw_mut};

const PERIOD: usize = 8;

/// The belief after a change of state.
#[inline(always)]
pub(crate) fn advance<L: Lanes>(lanes: L, [no, yes]: [L::V; 2], m: [L::V; 4]) -> [L::V; 2] {
    [lanes.mul_add(no, m[0], lanes.mul(yes, m[2])), lanes.mul_add(no, m[1], lanes.mul(yes, m[3]))]
}

/// Each state's value times its factor.
#[inline(always)]
pub(crate) fn weigh<L: Lanes>(lanes: L, [no, yes]: [L::V; 2], by: [L::V; 2]) -> [L::V; 2] {
    [lanes.mul(no, by[0]), lanes.mul(yes, by[1])]
}

/// One step backward: `b` before it, and the counts of its four moves.
#[inline(always)]
pub(crate) fn retreat<L: Lanes>(
    lanes: L,
    before: [L::V; 2],
    (m, shows): ([L::V; 4], [L::V; 2]),
    back: [L::V; 2],
) -> ([L::V; 2], [L::V; 4]) {
    let seen = weigh(lanes, back, shows);
    let ([stay, learn], [forget, keep]) =
        (weigh(lanes, seen, [m[0], m[1]]), weigh(lanes, seen, [m[2], m[3]]));
    let ([a, b], [c, d]) =
        (weigh(lanes, [stay, learn], [before[0]; 2]), weigh(lanes, [forget, keep], [before[1]; 2]));
    ([lanes.add(stay, learn), lanes.add(forget, keep)], [a, b, c, d])
}

/// Adds the counts of one step's moves, and so of its answer.
#[inline(always)]
pub(crate) fn tally(counts: &mut [f64], step: Step, moved: [f64; 4]) {
    crate::add_scaled(&mut counts[step.moves as usize..][..4], 1.0, &moved);
    counts[step.shows as usize] += moved[0] + moved[2];
    counts[step.shows as usize + 2] += moved[1] + moved[3];
}

/// Where the lanes' tables come from, and where their counts go.
pub(crate) trait Source<L: Lanes> {
    fn tables(&self, lanes: L, time: usize) -> ([L::V; 4], [L::V; 2]);
    fn tally(&mut self, lanes: L, time: usize, moved: [L::V; 4]);
}

/// Runs as many steps as `memory` has places. Returns the weighted log-likelihood and `b` at the
/// start, or nothing if a lane cannot be trusted.
#[inline(always)]
pub(crate) fn sweep<L: Lanes>(
    lanes: L,
    source: &mut impl Source<L>,
    (mut state, weight): ([L::V; 2], L::V),
    memory: &mut [[L::V; 3]],
) -> Option<(f64, [L::V; 2])> {
    let (mut log_scale, floor) = (lanes.splat(0.0), lanes.of(if L::LOGS { 0.0 } else { FLOOR }));
    for (time, kept) in memory.iter_mut().enumerate() {
        if time % PERIOD == 0 {
            kept[2] = lanes.rescale(lanes.add(state[0], state[1]), &mut log_scale);
            let scaled = weigh(lanes, state, [kept[2]; 2]);
            state = [lanes.max(scaled[0], floor), lanes.max(scaled[1], floor)];
        }
        [kept[0], kept[1]] = state;
        let (moves, shows) = source.tables(lanes, time);
        state = weigh(lanes, advance(lanes, state, moves), shows);
    }
    let total = lanes.add(state[0], state[1]);
    if !(0..L::N).all(|lane| lanes.is_sound(&total, lane)) {
        return None;
    }
    let (mut back, mut largest) = ([lanes.div(weight, total); 2], lanes.of(0.0));
    for (time, kept) in memory.iter().enumerate().rev() {
        let moved;
        (back, moved) = retreat(lanes, [kept[0], kept[1]], source.tables(lanes, time), back);
        source.tally(lanes, time, moved);
        if time % PERIOD == 0 {
            largest = lanes.max(largest, lanes.add(back[0], back[1]));
            back = weigh(lanes, back, [kept[2]; 2]);
        }
    }
    let logs = if L::LOGS { total } else { lanes.add(lanes.logarithms(total), log_scale) };
    let mut sum = 0.0;
    for lane in 0..L::N {
        let weight = lanes.value(&weight, lane);
        if !L::LOGS && raw(&largest)[lane] * FLOOR > NEGLIGIBLE * weight {
            return None;
        }
        sum += weight * raw(&logs)[lane];
    }
    Some((sum, back))
}

/// Any steps. Each lane looks up its own cells.
pub(crate) struct Gathered<'a> {
    pub sequences: &'a [&'a [Step]],
    /// In the lanes' representation.
    pub cells: &'a [f64],
    pub counts: &'a mut [f64],
}

impl<L: Lanes> Source<L> for Gathered<'_> {
    #[inline(always)]
    fn tables(&self, lanes: L, time: usize) -> ([L::V; 4], [L::V; 2]) {
        let (mut moves, mut shows) = ([lanes.splat(0.0); 4], [lanes.splat(0.0); 2]);
        for (lane, steps) in self.sequences[..L::N].iter().enumerate() {
            let own = steps.get(time).unwrap_or(&Step::NONE).tables(self.cells);
            moves.iter_mut().zip(own.0).for_each(|(all, own)| raw_mut(all)[lane] = own);
            shows.iter_mut().zip(own.1).for_each(|(all, own)| raw_mut(all)[lane] = own);
        }
        (moves, shows)
    }

    #[inline(always)]
    fn tally(&mut self, lanes: L, time: usize, moved: [L::V; 4]) {
        for (lane, steps) in self.sequences[..L::N].iter().enumerate() {
            if let Some(&step) = steps.get(time) {
                tally(self.counts, step, std::array::from_fn(|at| lanes.value(&moved[at], lane)));
            }
        }
    }
}

/// For one time, a bit for each lane that may change state, that is wrong, and that is right.
pub(crate) type Masks = [u16; 3];

/// Steps with one table of moves and one of answers, which masks switch on and off.
pub(crate) struct Masked<'a, S: Simd> {
    pub masks: &'a [Masks],
    /// The bit of the first lane.
    pub shift: usize,
    /// The cells of the moves, and then of the answers.
    pub cells: [f64; 8],
    pub counts: [S::f64s; 8],
}

impl<S: Simd> Masked<'_, S> {
    #[inline(always)]
    fn bits(&self, time: usize) -> [u32; 3] {
        let [moves, wrong, right] = self.masks[time];
        [
            u32::from(moves) >> self.shift,
            u32::from(wrong) >> self.shift,
            u32::from(right) >> self.shift,
        ]
    }
}

type Pair<S> = Vectors<<S as Simd>::f64s, 2>;

impl<S: Simd> Source<Wide<S, 2>> for Masked<'_, S> {
    #[inline(always)]
    fn tables(&self, lanes: Wide<S, 2>, time: usize) -> ([Pair<S>; 4], [Pair<S>; 2]) {
        let ([moves, wrong, right], one, zero) = (self.bits(time), lanes.of(1.0), lanes.of(0.0));
        let (mut m, mut shows) = ([one, zero, zero, one], [one; 2]);
        for (m, &cell) in m.iter_mut().zip(&self.cells) {
            *m = lanes.select(moves, lanes.of(cell), *m);
        }
        for (state, shows) in shows.iter_mut().enumerate() {
            *shows = lanes.select(wrong, lanes.of(self.cells[4 + 2 * state]), *shows);
            *shows = lanes.select(right, lanes.of(self.cells[5 + 2 * state]), *shows);
        }
        (m, shows)
    }

    #[inline(always)]
    fn tally(&mut self, lanes: Wide<S, 2>, time: usize, moved: [Pair<S>; 4]) {
        let ([moves, wrong, right], zero) = (self.bits(time), lanes.of(0.0));
        for (count, &moved) in self.counts.iter_mut().zip(&moved) {
            lanes.accumulate(lanes.select(moves, moved, zero), count);
        }
        for state in 0..2 {
            let there = lanes.add(moved[state], moved[2 + state]);
            lanes.accumulate(lanes.select(wrong, there, zero), &mut self.counts[4 + 2 * state]);
            lanes.accumulate(lanes.select(right, there, zero), &mut self.counts[5 + 2 * state]);
        }
    }
}
