//! The engine of a course: a level for the learner, and a switch for each topic.
//!
//! The level lies on a [`Grid`], with a point in each SIMD lane. A topic is mastered when its own
//! switch and those of its ancestors are on. For each level, the belief holds the odds of each
//! switch given that its ancestors' are on, and takes those to be independent. An answer has the
//! chance `u` without mastery and `v` with it, and multiplies the odds of each switch that it needs
//! by `(u + (v - u) rest) / u`. Here `rest` is the chance that the other needed switches are on,
//! of those that lie as deep in the curriculum or deeper. For one sitting on a forest that is exact,
//! and otherwise it is assumed-density filtering. With marginal odds in place of conditional ones,
//! a wrong answer hardly lowers a topic with many ancestors. Time and practice act on each switch
//! alone, so no joint state is ever listed.
//!
//! The logits of `u`, `v` and of learning are sums of [`Effect`]s: of the topic, of the item and
//! of the learner's [`recent`] past. [`filter`] runs forwards and [`gradient`] backwards.

mod dispatch;
mod filter;
pub(crate) mod gradient;
mod prospects;
pub(crate) mod recent;
mod tables;

pub(crate) use dispatch::{Accumulator, Follower, View, accumulator, follower};
pub(crate) use filter::{Forecast, Outlook, Switch};
pub use gradient::Totals;
pub(crate) use tables::{Effect, Layout, Tables, effect, switch};

use crate::numeric::grid::{Grid, POINTS};

/// The most soft links on a path along which a topic still needs another.
pub(crate) const SOFT_DEPTH: usize = 2;

/// Fading goes by whole hours, so that within a sitting there is none to apply.
const TICK_SECONDS: u32 = 3600;
/// Rates are for a day, and in a log without times as many answers stand for one.
pub(crate) const TICKS_A_DAY: f32 = 24.0;

/// The level at each point of the grid, in standard deviations.
#[inline(always)]
pub(crate) fn levels<S: pulp::Simd>() -> Grid<S> {
    const LEVELS: [f32; POINTS] =
        [-3.0, -2.6, -2.2, -1.8, -1.4, -1.0, -0.6, -0.2, 0.2, 0.6, 1.0, 1.4, 1.8, 2.2, 2.6, 3.0];
    Grid::new(LEVELS)
}

/// A switch that a question needs.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) struct Need {
    pub topic: u32,
    /// Needs of one depth share a layer. The question's own topics are the first.
    pub layer: u32,
    /// The soft links that lead to it, counted from 1 and followed by zeros. The product of their
    /// strengths is the share of mastery that is lost if the switch is off.
    pub links: [u32; SOFT_DEPTH],
}

/// What a question on some topics needs: first those topics, then their ancestors, deepest first.
#[derive(Debug, Clone)]
pub(crate) struct Needs {
    pub all: Vec<Need>,
    pub n_own: usize,
}

impl Needs {
    #[inline(always)]
    pub fn own(&self) -> &[Need] {
        &self.all[..self.n_own]
    }
}

/// What the engine knows of a curriculum beside its parameters.
#[derive(Debug, Clone)]
pub(crate) struct Curriculum {
    pub layout: Layout,
    /// Each topic's domain, counted from 1, or 0 for none.
    pub domain: Vec<u32>,
    pub n_domains: usize,
    /// The steps that have effects, with their places among those.
    pub steps: hashbrown::HashMap<recent::Step, u32>,
    /// The grade in which each topic is taught.
    pub taught: Vec<f32>,
    /// Whether anything is learned or forgotten.
    pub learning: bool,
    /// Whether fading goes by the time, or else by the number of answers.
    pub timed: bool,
}

impl Curriculum {
    /// The clock by which switches fade, `time` seconds and `n_answers` after the first answer.
    #[inline(always)]
    pub fn tick(&self, time: u32, n_answers: u32) -> u32 {
        if self.timed { time / TICK_SECONDS } else { n_answers }
    }
}

/// What is known of a learner before any answer.
#[derive(Debug, Clone, Default, PartialEq)]
pub(crate) struct Profile {
    pub grade: f32,
    /// The position and the standardised value of each covariate that is not zero.
    pub covariates: Vec<(u32, f32)>,
}

/// A question that is put at some time.
#[derive(Clone, Copy)]
pub(crate) struct Asked<'a> {
    pub item: u32,
    pub needs: &'a Needs,
    /// The seconds since the learner's first answer.
    pub time: u32,
    /// Whether the learner can learn from it.
    pub practice: bool,
}

/// An answer as a log holds it.
#[derive(Debug, Clone, Copy, Default)]
#[repr(C)]
pub(crate) struct Row {
    pub item: u32,
    /// The place of its [`Needs`] in a list.
    pub needs: u32,
    pub time: u32,
    /// 1 for right, 0 for wrong, and -1 for none.
    pub answer: i16,
    pub practice: u16,
}

// SAFETY: the fields are integers, and their 16 bytes leave no padding.
unsafe impl bytemuck::Zeroable for Row {}
// SAFETY: as above.
unsafe impl bytemuck::Pod for Row {}

impl Row {
    #[inline(always)]
    pub fn asked<'a>(&self, needs: &'a [Needs]) -> Asked<'a> {
        let Self { item, time, practice, .. } = *self;
        Asked { item, needs: &needs[self.needs as usize], time, practice: practice > 0 }
    }
}
