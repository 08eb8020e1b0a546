//! A course's parameters: blocks of effects, each with one kind, one spread and a list of owners.

use std::ops::Range;

use super::Spec;
use crate::engine::switches::{Layout, effect, recent, switch};
use crate::numeric::grid::POINTS;

/// Whose the effects of a block are.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum Owners {
    /// One value for the whole course.
    Course,
    Skills,
    Items,
    Links,
    Covariates,
    /// Each topic on each hidden strand.
    Loadings,
    Cases,
    Retries,
    ItemSteps,
    SkillSteps,
    Named(&'static [&'static str]),
}

impl Owners {
    fn count(self, spec: &Spec) -> usize {
        match self {
            Self::Course => 1,
            Self::Skills => spec.skills.len(),
            Self::Items => spec.items.len(),
            Self::Links => spec.soft.len(),
            Self::Covariates => spec.covariates.len(),
            Self::Loadings => spec.skills.len() * POINTS,
            Self::Cases => recent::N_CELLS,
            Self::Retries => spec.steps.retries.len(),
            Self::ItemSteps => spec.steps.items.len(),
            Self::SkillSteps => spec.steps.skills.len(),
            Self::Named(names) => names.len(),
        }
    }

    /// Each owner's name, and what tells it from others of that name.
    pub fn names(self, spec: &Spec) -> Vec<(String, Option<String>)> {
        let plain = |names: &[String]| names.iter().map(|name| (name.clone(), None)).collect();
        let after =
            |(own, before): &(String, String)| (own.clone(), Some(format!("after {before}")));
        let skill = |topic: u32| spec.skills[topic as usize].clone();
        match self {
            Self::Course => vec![(String::new(), None)],
            Self::Skills => plain(&spec.skills),
            Self::Items => plain(&spec.items),
            Self::Links => {
                spec.soft.iter().map(|link| (skill(link.1), Some(skill(link.0)))).collect()
            }
            Self::Covariates => {
                spec.covariates.iter().map(|own| (own.name.clone(), own.level.clone())).collect()
            }
            Self::Loadings => (0..self.count(spec))
                .map(|at| {
                    (spec.skills[at / POINTS].clone(), Some(format!("strand {}", at % POINTS + 1)))
                })
                .collect(),
            Self::Cases => plain(&recent::case_names()),
            Self::Retries => {
                let named = |(item, tries): &(String, u32)| {
                    (item.clone(), Some(format!("try {}", tries + 1)))
                };
                spec.steps.retries.iter().map(named).collect()
            }
            Self::ItemSteps => spec.steps.items.iter().map(after).collect(),
            Self::SkillSteps => spec.steps.skills.iter().map(after).collect(),
            Self::Named(names) => names.iter().map(|&name| (name.into(), None)).collect(),
        }
    }
}

/// Parameters of one kind.
#[derive(Debug, Clone)]
pub(super) struct Block {
    pub kind: String,
    pub owners: Owners,
    /// Where they are among the values.
    pub places: Range<usize>,
    /// Their value before any data.
    pub centre: f64,
    /// The spread that is expected of them.
    pub spread: f64,
    /// The first cell that they are added to, and the distance to the next owner's.
    cell: usize,
    stride: usize,
    /// Whether they are also taken from the next cell, as an ease is from a slip.
    is_ease: bool,
}

impl Block {
    /// Adds this block's part of `values` to the cells.
    pub fn add_to(&self, cells: &mut [f32], values: &[f32]) {
        for (owner, &value) in values[self.places.clone()].iter().enumerate() {
            let cell = self.cell + owner * self.stride;
            cells[cell] += value;
            if self.is_ease {
                cells[cell + 1] -= value;
            }
        }
    }

    /// Writes this block's part of the gradient, from that in the cells.
    pub fn take_from(&self, by_cells: &[f32], by_values: &mut [f32]) {
        for (owner, by_value) in by_values[self.places.clone()].iter_mut().enumerate() {
            let cell = self.cell + owner * self.stride;
            *by_value = by_cells[cell] - if self.is_ease { by_cells[cell + 1] } else { 0.0 };
        }
    }
}

/// A part of an effect: its name, its place, and whether it means anything in one sitting.
type Part = (&'static str, usize, bool);

const EASE: Part = ("ease", effect::GUESS, true);
const GUESS: Part = ("guess", effect::GUESS, true);
const SLIP: Part = ("slip", effect::SLIP, true);
const LEVEL: Part = ("level", effect::LEVEL, true);
const LEARN: Part = ("learn", effect::LEARN, false);
const START: Part = ("start", switch::START, true);
const START_LEVEL: Part = ("start_level", switch::LEVEL, true);
const FADE: Part = ("fade", switch::FADE, false);
const LAST: Part = ("last", switch::LAST, false);

struct Builder<'a> {
    spec: &'a Spec,
    blocks: Vec<Block>,
}

impl Builder<'_> {
    fn push(
        &mut self,
        kind: String,
        owners: Owners,
        (cell, stride): (usize, usize),
        centre: f64,
        spread: f64,
    ) {
        let first = self.blocks.last().map_or(0, |last| last.places.end);
        let (places, is_ease) = (first..first + owners.count(self.spec), kind.ends_with(EASE.0));
        if !places.is_empty() {
            self.blocks.push(Block { kind, owners, places, centre, spread, cell, stride, is_ease });
        }
    }

    /// One cell for each owner.
    fn cells(&mut self, kind: &str, owners: Owners, cell: usize, centre: f64, spread: f64) {
        self.push(kind.into(), owners, (cell, 1), centre, spread);
    }

    /// A part of one effect for the whole course.
    fn centre(&mut self, at: usize, (name, part, is_static): Part, centre: f64, spread: f64) {
        if is_static || self.spec.learning {
            self.cells(name, Owners::Course, 4 * at + part, centre, spread);
        }
    }

    /// Some parts of an effect for each owner, with their spreads.
    fn effects(&mut self, prefix: &str, owners: Owners, at: usize, parts: &[(Part, f64)]) {
        for &((name, part, is_static), spread) in parts {
            if is_static || self.spec.learning {
                self.push(format!("{prefix}_{name}"), owners, (4 * at + part, 4), 0.0, spread);
            }
        }
    }
}

/// The parameters of a course in which a topic needs `n_needed` switches on average.
pub(super) fn blocks(spec: &Spec, layout: &Layout, n_needed: f64) -> Vec<Block> {
    use Owners::{Cases, Course, Covariates, Items, Links, Loadings, Named, Skills};
    let mut all = Builder { spec, blocks: Vec::new() };
    // A typical topic starts at even odds, however many ancestors it has.
    let on = 0.5f64.powf(1.0 / n_needed);
    all.centre(layout.switch_centre, START, (on / (1.0 - on)).ln(), 1.5);
    all.centre(layout.switch_centre, START_LEVEL, 1.0, 1.0);
    all.centre(layout.switch_centre, FADE, -3.0, 1.5);
    all.centre(layout.switch_centre, LAST, -1.0, 1.0);
    all.centre(layout.centre, GUESS, -0.8, 1.0);
    all.centre(layout.centre, SLIP, -2.4, 1.0);
    all.centre(layout.centre, LEVEL, 0.3, 0.5);
    all.centre(layout.centre, LEARN, -2.0, 1.0);
    all.cells("master_level", Course, layout.master_level, 0.0, 0.5);
    let of_switches = [(START, 1.0), (START_LEVEL, 0.3), (FADE, 0.5), (LAST, 0.5)];
    all.effects("skill", Skills, layout.switch_skill, &of_switches);
    let of_skills = [(EASE, 0.5), (GUESS, 0.4), (SLIP, 0.4), (LEVEL, 0.15), (LEARN, 0.6)];
    all.effects("skill", Skills, layout.skill, &of_skills);
    let of_items = [(EASE, 0.8), (GUESS, 0.6), (SLIP, 0.6), (LEVEL, 0.3), (LEARN, 0.5)];
    all.effects("item", Items, layout.item, &of_items);
    if !spec.soft.is_empty() {
        all.cells("links", Course, layout.link_centre, 1.0, 1.5);
    }
    all.cells("link", Links, layout.link, 0.0, 1.0);
    all.cells("covariate", Covariates, layout.covariate, 0.0, 0.5);
    all.cells("loading", Loadings, layout.loading, 0.0, 0.12);
    all.push("akin_ease".into(), Course, (4 * (layout.trace + 8), 4), 1.0, 0.01);
    all.effects("skill_trace", Skills, layout.skill_trace, &[(EASE, 0.1)]);
    let of_traces = [(EASE, 0.3), (SLIP, 0.2), (LEVEL, 0.1), (LEARN, 0.2)];
    if spec.domain.iter().any(Option::is_some) {
        all.cells("domain", Course, layout.domain, 1.0, 1.0);
    }
    if spec.grade.is_some() || spec.taught.iter().any(Option::is_some) {
        const SIDES: Owners = Named(&["a grade past the topic", "a grade before the topic"]);
        all.cells("grade_start", SIDES, layout.start_grade, 0.8, 1.0);
        all.effects("grade", SIDES, layout.grade, &[(GUESS, 0.25), (SLIP, 0.25), (LEARN, 0.25)]);
    }
    if !spec.learning {
        all.effects("trace", Named(&recent::TRACES[7..8]), layout.trace + 7, &of_traces);
        return all.blocks;
    }
    all.effects("trace", Named(&recent::TRACES[..8]), layout.trace, &of_traces);
    all.cells("learn_level", Course, layout.learn_level, 0.3, 0.5);
    all.cells("blocked", Course, layout.blocked, 0.5, 1.0);
    all.cells("drift", Course, layout.drift, -3.0, 1.5);
    all.effects("test", Course, layout.test, &[(GUESS, 0.3), (SLIP, 0.3)]);
    let of_cases = [(EASE, 0.2), (GUESS, 0.15), (SLIP, 0.15), (LEVEL, 0.07), (LEARN, 0.2)];
    all.effects("recent", Cases, layout.recent, &of_cases);
    for (name, at) in
        ["skill_first", "skill_after_wrong", "skill_after_right"].iter().zip(layout.skill_after)
    {
        all.effects(name, Skills, at, &[(EASE, 0.2), (LEARN, 0.3)]);
    }
    let (retries, items) = (spec.steps.retries.len(), spec.steps.items.len());
    all.effects("retry", Owners::Retries, layout.step, &[(EASE, 0.6), (LEVEL, 0.1)]);
    all.effects("item_step", Owners::ItemSteps, layout.step + retries, &[(EASE, 0.35)]);
    all.effects("item_step_trace", Owners::ItemSteps, layout.step_trace + retries, &[(EASE, 0.35)]);
    all.effects("skill_step", Owners::SkillSteps, layout.step + retries + items, &[(EASE, 0.3)]);
    all.blocks
}
