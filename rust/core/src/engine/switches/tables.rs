//! The engine's cells: sums of parameters on the logit scale, in one flat vector.

use super::{Curriculum, Need, TICKS_A_DAY, recent};
use crate::numeric::grid::{Grid, POINTS, exp, logistic};

/// Some fresh switches are always left, so that their share stays defined.
const MAX_DECAY: f32 = 10.0;

/// Four cells that are added together, in the order of [`effect`] or of [`switch`].
pub(crate) type Effect = [f32; 4];

/// The parts of an [`Effect`] on an answer.
pub(crate) mod effect {
    pub const GUESS: usize = 0;
    pub const SLIP: usize = 1;
    /// How much a standard deviation of the level helps.
    pub const LEVEL: usize = 2;
    pub const LEARN: usize = 3;
}

/// The parts of an [`Effect`] on a switch.
pub(crate) mod switch {
    pub const START: usize = 0;
    /// What a standard deviation of the level adds at the start.
    pub const LEVEL: usize = 1;
    /// The logarithm of the rate at which a fresh switch goes off.
    pub const FADE: usize = 2;
    /// The chance that practice makes a fresh switch last.
    pub const LAST: usize = 3;
}

/// Where things are among the cells. The fields up to `switch_skill` count in [`Effect`]s, and the
/// rest in single cells. Skills and items each end with a spare one, for any that was never seen.
#[derive(Debug, Clone)]
pub(crate) struct Layout {
    pub n_topics: usize,
    pub n_items: usize,
    pub n_links: usize,
    /// Stays zero, and stands where an effect does not apply.
    pub nothing: usize,
    pub centre: usize,
    /// Of an answer that is not practice.
    pub test: usize,
    /// For each grade by which the learner is past the topic, and then for each before it.
    pub grade: usize,
    /// Of the learner's surprising answers: overall, on this topic, and on topics akin to it.
    pub trace: usize,
    pub recent: usize,
    pub skill: usize,
    /// By topic, for the first attempt, after a wrong one and after a right one.
    pub skill_after: [usize; 3],
    /// By topic, times the surprise of the answers on it.
    pub skill_trace: usize,
    pub item: usize,
    /// By [`recent::Step`].
    pub step: usize,
    /// By the step to an item, times the surprise of the answer before.
    pub step_trace: usize,
    pub switch_centre: usize,
    pub switch_skill: usize,
    /// On the start, for a grade past the topic and for one before it.
    pub start_grade: usize,
    /// How much more the level helps masters than others.
    pub master_level: usize,
    pub learn_level: usize,
    /// The share of learning that is lost without the prerequisites.
    pub blocked: usize,
    /// The chance that the level moves to a neighbouring point after practice.
    pub drift: usize,
    /// How far an answer on a new topic moves the others of its domain.
    pub domain: usize,
    /// On the strength of every soft link, and then of each.
    pub link_centre: usize,
    pub link: usize,
    pub covariate: usize,
    /// For each topic, its loading on each of [`POINTS`] hidden strands.
    pub loading: usize,
    pub n_cells: usize,
}

impl Layout {
    pub fn new(
        n_topics: usize,
        n_items: usize,
        n_steps: usize,
        n_links: usize,
        n_covariates: usize,
    ) -> Self {
        let (topics, items) = (n_topics + 1, n_items + 1);
        let end = std::cell::Cell::new(0);
        let cells = |n: usize| end.replace(end.get() + n);
        let effects = |n: usize| cells(4 * n) / 4;
        Self {
            n_topics,
            n_items,
            n_links,
            nothing: effects(1),
            centre: effects(1),
            test: effects(1),
            grade: effects(2),
            trace: effects(recent::TRACES.len()),
            recent: effects(recent::N_CELLS),
            skill: effects(topics),
            skill_after: [effects(topics), effects(topics), effects(topics)],
            skill_trace: effects(topics),
            item: effects(items),
            step: effects(n_steps),
            step_trace: effects(n_steps),
            switch_centre: effects(1),
            switch_skill: effects(topics),
            start_grade: cells(2),
            master_level: cells(1),
            learn_level: cells(1),
            blocked: cells(1),
            drift: cells(1),
            domain: cells(1),
            link_centre: cells(1),
            link: cells(n_links),
            covariate: cells(n_covariates),
            loading: cells(topics * POINTS),
            n_cells: end.get(),
        }
    }
}

/// Cells, with what follows from them alone.
#[derive(Debug, Clone)]
pub(crate) struct Tables {
    pub cells: Vec<f32>,
    /// 1, and then each soft link's strength.
    pub(super) strengths: Vec<f32>,
    /// Each topic's rate of fading.
    pub fade: Vec<f32>,
    /// Each topic's chance that practice makes a fresh switch last.
    pub last: Vec<f32>,
    pub blocked: f32,
    pub drift: f32,
}

impl Tables {
    pub fn new(Curriculum { layout, .. }: &Curriculum, cells: Vec<f32>) -> Self {
        let of_switches = |part: usize| {
            let centre = cells[4 * layout.switch_centre + part];
            let own = &cells.as_chunks::<4>().0[layout.switch_skill..][..=layout.n_topics];
            own.iter().map(move |own| centre + own[part])
        };
        let links = cells[layout.link..][..layout.n_links]
            .iter()
            .map(|&logit| logistic(cells[layout.link_centre] + logit));
        Self {
            strengths: std::iter::once(1.0).chain(links).collect(),
            fade: of_switches(switch::FADE).map(exp).collect(),
            last: of_switches(switch::LAST).map(logistic).collect(),
            blocked: logistic(cells[layout.blocked]),
            drift: logistic(cells[layout.drift]),
            cells,
        }
    }

    #[inline(always)]
    pub(super) fn effect(&self, at: usize) -> Effect {
        self.cells.as_chunks().0[at]
    }

    #[inline(always)]
    pub(super) fn loading<S: pulp::Simd>(&self, layout: &Layout, topic: usize) -> Grid<S> {
        Grid::new(self.cells[layout.loading..].as_chunks().0[topic])
    }

    /// Minus the logarithm of the share of a topic's fresh switches that outlast some ticks.
    #[inline(always)]
    pub fn decay(&self, topic: usize, ticks: u32) -> f32 {
        (self.fade[topic] * ticks as f32 / TICKS_A_DAY).min(MAX_DECAY)
    }

    /// The share of mastery that is lost without this switch.
    #[inline(always)]
    pub fn strength(&self, need: &Need) -> f32 {
        if need.links[0] == 0 {
            return 1.0;
        }
        need.links.iter().map(|&link| self.strengths[link as usize]).product()
    }
}

/// `sum += factor * effect`.
#[inline(always)]
pub(super) fn add_effect(sum: &mut Effect, factor: f32, effect: Effect) {
    let ([a, b, c, d], [e, f, g, h]) = (*sum, effect);
    *sum = [a + factor * e, b + factor * f, c + factor * g, d + factor * h];
}
