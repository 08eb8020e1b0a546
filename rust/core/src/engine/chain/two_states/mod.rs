//! A chain of two states, with one learner in each SIMD lane.

pub mod kernel;
pub mod part;
pub mod path;
#[cfg(test)]
mod tests;

use crate::answers::sequences::{Event, Log, entry};

/// A change of state and then an answer, as positions among one skill's cells.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Step {
    /// The first of four cells: from unmastered to either state, then from mastered.
    pub moves: u32,
    /// The chance of the answer without mastery. That with mastery is two cells on.
    pub shows: u32,
}

impl Step {
    /// Constant cells that change nothing, with which every skill's cells begin.
    pub const NONE: Self = Self { moves: 0, shows: 4 };
    pub const CONSTANTS: usize = 8;

    #[inline(always)]
    pub fn tables(self, cells: &[f64]) -> ([f64; 4], [f64; 2]) {
        let (moves, shows) =
            (&cells[self.moves as usize..][..4], &cells[self.shows as usize..][..3]);
        ([moves[0], moves[1], moves[2], moves[3]], [shows[0], shows[2]])
    }
}

/// Where one skill's cells lie: the constants, a pair for each group, four cells for each kind of
/// resource, and four for each problem.
#[derive(Clone, Copy)]
pub(crate) struct Layout {
    pub groups: usize,
    pub resources: usize,
    pub problems: usize,
}

impl Layout {
    pub fn initial(group: usize) -> usize {
        Step::CONSTANTS + 2 * group
    }

    pub fn moves(self, resource: usize) -> u32 {
        (Self::initial(self.groups) + 4 * resource) as u32
    }

    pub fn shows(self, problem: usize, answer: i8) -> u32 {
        let table = self.moves(self.resources + problem);
        if answer < 0 { Step::NONE.shows } else { table + answer as u32 }
    }

    /// The chances of a wrong and a right answer to a problem, under a belief.
    #[inline]
    pub fn chances(self, cells: &[f64], problem: usize, [no, yes]: [f64; 2]) -> [f64; 2] {
        let table = &cells[self.shows(problem, 0) as usize..][..4];
        [0, 1].map(|answer| (no * table[answer] + yes * table[answer + 2]).min(1.0))
    }

    /// The steps of one learner's rows on one skill.
    pub fn steps(self, log: &Log, events: &[Event]) -> impl Iterator<Item = Step> {
        let mut next = Step::NONE.moves;
        events.iter().map(move |&Event { row, .. }| Step {
            moves: std::mem::replace(&mut next, self.moves(entry(log.resource, row))),
            shows: self.shows(entry(log.item, row), log.answer[row as usize]),
        })
    }
}
