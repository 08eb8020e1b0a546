//! One learner's mastery of one skill, step by step.

use super::kernel::{advance, retreat, weigh};
use super::{Layout, Step};
use crate::engine::chain::FLOOR;
use crate::numeric::lanes::Lanes;

/// Scales a pair to sum to 1, unless one of the two is too small to be trusted.
pub fn normalised<L: Lanes<V = f64>>(lanes: L, [no, yes]: [f64; 2]) -> Option<[f64; 2]> {
    let sum = lanes.add(no, yes);
    let sound = if L::LOGS { lanes.is_sound(&sum, 0) } else { no.min(yes) > FLOOR };
    sound.then(|| [lanes.div(no, sum), lanes.div(yes, sum)])
}

/// Mastery before each step's answer and after the last, and at each answer given them all.
#[derive(Default)]
pub struct Path {
    pub before: Vec<[f64; 2]>,
    pub last: f64,
    pub smoothed: Vec<f64>,
}

impl Path {
    /// `cells` are in the lanes' representation. Returns nothing if that falls short.
    pub fn follow<L: Lanes<V = f64>>(
        &mut self,
        lanes: L,
        cells: &[f64],
        (group, steps): (usize, &[Step]),
        smooth: bool,
    ) -> Option<()> {
        let mut state = [cells[Layout::initial(group)], cells[Layout::initial(group) + 1]];
        self.before.clear();
        for step in steps {
            let (moves, shows) = step.tables(cells);
            state = advance(lanes, state, moves);
            self.before.push(state);
            state = normalised(lanes, weigh(lanes, state, shows))?;
        }
        self.last = lanes.value(&state[1], 0);
        self.smoothed.resize(if smooth { steps.len() } else { 0 }, 0.0);
        let mut back = [lanes.of(1.0); 2];
        for (at, smoothed) in self.smoothed.iter_mut().enumerate().rev() {
            let (before, tables) = (self.before[at], steps[at].tables(cells));
            let there = normalised(lanes, weigh(lanes, weigh(lanes, before, tables.1), back))?;
            *smoothed = lanes.value(&there[1], 0);
            back = normalised(lanes, retreat(lanes, before, tables, back).0)?;
        }
        if L::LOGS {
            self.before.iter_mut().flatten().for_each(|value| *value = value.exp());
        }
        Some(())
    }
}
