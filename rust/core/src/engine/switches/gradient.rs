//! The filter run backwards, for the gradient of the log-likelihood in the cells.
//!
//! Each step here undoes one of [`Filter::observe`], in reverse order. A name that begins with
//! `by` is the derivative of the objective by that quantity, and for odds by their logarithm.
//! The bounds that the filter keeps are ignored, because nothing depends on a number that far out.

use pulp::Simd;

use super::filter::Filter;
use super::filter::{SLOPES, Terms, grade_gaps, kept_on_strands};
use super::recent::{GAIN_OVERALL, KEPT_ON_TOPIC, KEPT_OVERALL, Run, gain_on_topic};
use super::tables::add_effect;
use super::{
    Asked, Curriculum, Effect, Needs, Outlook, Profile, Row, Switch, Tables, levels, switch,
};
use crate::numeric::grid::Grid;

/// A longer history is cut into pieces of this many answers, which bounds the tape. The belief
/// goes on from one piece to the next, but the gradient does not go back.
const WINDOW: usize = 2048;
/// The success that masters are held to, on average over the answers.
const MASTERS_SUCCESS: f32 = 0.9;

/// Left free, a fit takes mastery for any second regime. So mastery alone must forecast the answers
/// too, through these two chances, and the log-likelihood of that is added with this weight.
pub(crate) struct Anchor {
    pub guess: f32,
    pub success: f32,
    pub weight: f32,
}

pub(crate) const ANCHOR: Anchor = Anchor { guess: 0.2, success: 0.95, weight: 0.025 };

/// How a switch was brought up to date.
#[derive(Debug, Clone, Copy)]
pub(super) enum Change {
    Start,
    /// The share `lost = 1 - e^-decay` of fresh switches went off.
    Fade {
        decay: f32,
        lost: f32,
    },
}

/// One answer, as things stood before it.
pub(super) struct Step<S: Simd> {
    pub terms: Terms<S>,
    pub outlook: Outlook<S>,
    pub weights: Grid<S>,
    pub strands: Grid<S>,
    pub ready: Grid<S>,
    pub mastery: Grid<S>,
    /// The chance of the answer that was given.
    pub evidence: f32,
    pub surprise: f32,
    pub first_change: usize,
}

/// One of an answer's own topics, as it stood before the practice.
#[derive(Clone, Copy)]
struct Own {
    run: Run,
    trace: f32,
    domain_gain: f32,
}

/// Stacks of what the way back needs.
pub(super) struct Tape<S: Simd> {
    pub steps: Vec<Step<S>>,
    /// The lifted odds of each switch that was read, and the `rest` by which it was updated.
    pub needed: Vec<(Grid<S>, Grid<S>)>,
    pub changes: Vec<(u32, Change)>,
    /// Switches before they faded or were practised.
    switches: Vec<Switch<S>>,
    topics: Vec<Own>,
}

impl<S: Simd> Tape<S> {
    #[inline(always)]
    pub fn push_change(&mut self, topic: u32, change: Change, before: Switch<S>) {
        self.changes.push((topic, change));
        if let Change::Fade { .. } = change {
            self.switches.push(before);
        }
    }

    #[inline(always)]
    pub fn push_topic(&mut self, switch: Switch<S>, run: Run, trace: f32, domain_gain: f32) {
        self.switches.push(switch);
        self.topics.push(Own { run, trace, domain_gain });
    }
}

/// Sums over answers, by the weights of their learners.
#[derive(Debug, Clone, Copy, Default, serde::Serialize, serde::Deserialize)]
pub struct Totals {
    /// The log-likelihood.
    pub log_likelihood: f64,
    /// The chances of mastery.
    pub masters: f64,
    /// By how much the success of masters exceeds what they are held to, times those chances.
    pub margin: f64,
}

impl std::ops::AddAssign for Totals {
    fn add_assign(&mut self, other: Self) {
        self.log_likelihood += other.log_likelihood;
        self.masters += other.masters;
        self.margin += other.margin;
    }
}

/// The derivatives by a question's chances and by the answer's surprise, as they are collected.
struct ByAnswer<S: Simd> {
    without: Grid<S>,
    with: Grid<S>,
    likelihood: Grid<S>,
    mastery: Grid<S>,
    ready: Grid<S>,
    learn: Grid<S>,
    surprise: f32,
}

/// Working memory for the gradients of many learners, and their sum.
pub(super) struct Backward<S: Simd> {
    /// The gradient so far.
    pub by_cells: Vec<f32>,
    pub totals: Totals,
    filter: Filter<S>,
    tape: Tape<S>,
    by_switches: Vec<Switch<S>>,
    by_topic_traces: Vec<Effect>,
    by_shifts: Vec<Grid<S>>,
    by_weights: Grid<S>,
    by_strands: Grid<S>,
    by_traces: Effect,
    /// For each switch that an answer needs, the derivatives through its update: by the logarithm
    /// of its `rest`, and by its strength.
    by_updates: Vec<(Grid<S>, Grid<S>)>,
    /// For each layer of those, the derivative by the logarithm of what a switch in it leaves.
    by_layers: Vec<Grid<S>>,
}

#[inline(always)]
fn product([a, b, c, d]: Effect, [e, f, g, h]: Effect) -> Effect {
    [a * e, b * f, c * g, d * h]
}

#[inline(always)]
fn dot(one: Effect, other: Effect) -> f32 {
    let [a, b, c, d] = product(one, other);
    (a + c) + (b + d)
}

impl<S: Simd> Backward<S> {
    pub fn new(curriculum: &Curriculum) -> Self {
        let topics = curriculum.layout.n_topics + 1;
        Self {
            by_cells: vec![0.0; curriculum.layout.n_cells],
            totals: Totals::default(),
            filter: Filter::new(curriculum),
            tape: Tape {
                steps: Vec::new(),
                needed: Vec::new(),
                changes: Vec::new(),
                switches: Vec::new(),
                topics: Vec::new(),
            },
            by_switches: vec![Switch::ZERO; topics],
            by_topic_traces: vec![[0.0; 4]; topics],
            by_shifts: vec![Grid::ZERO; curriculum.n_domains + 1],
            by_weights: Grid::ZERO,
            by_strands: Grid::ZERO,
            by_traces: [0.0; 4],
            by_updates: Vec::new(),
            by_layers: Vec::new(),
        }
    }

    /// Adds the gradient of one learner's log-likelihood, with that of the [`Anchor`]. `pressure` is
    /// the multiplier of the masters' margin, which acts on their slips alone.
    #[inline(always)]
    pub fn add_learner(
        &mut self,
        model @ (curriculum, tables): (&Curriculum, &Tables),
        (profile, weight): (&Profile, f32),
        pressure: f32,
        rows: &[Row],
        needs: &[Needs],
    ) {
        self.filter.reset(curriculum, tables, profile);
        let prior = self.filter.weights;
        for (piece, rows) in rows.chunks(WINDOW).enumerate() {
            for row in rows {
                let (asked, right) = (row.asked(needs), row.answer > 0);
                self.filter.observe(model, asked, right, Some(&mut self.tape));
            }
            let steps = std::mem::take(&mut self.tape.steps);
            // Sixteen chances of 1e-5 or more cannot underflow, and share one logarithm.
            let log = |steps: &[Step<S>]| {
                steps.iter().map(|step| f64::from(step.evidence)).product::<f64>().ln()
            };
            self.totals.log_likelihood +=
                f64::from(weight) * steps.chunks(16).map(log).sum::<f64>();
            for (row, step) in rows.iter().zip(&steps).rev() {
                let (asked, right) = (row.asked(needs), row.answer > 0);
                self.undo(model, (asked, right), step, weight, weight * pressure);
            }
            self.tape.steps = steps;
            self.tape.steps.clear();
            if piece == 0 {
                let by_mean =
                    self.by_weights.dot(prior * (levels::<S>() - prior.dot(levels::<S>())));
                for &(at, x) in &profile.covariates {
                    self.by_cells[curriculum.layout.covariate + at as usize] += by_mean * x;
                }
            }
            for &topic in &self.filter.touched_topics {
                self.by_switches[topic as usize] = Switch::ZERO;
                self.by_topic_traces[topic as usize] = [0.0; 4];
                self.by_shifts[curriculum.domain[topic as usize] as usize] = Grid::ZERO;
            }
            (self.by_weights, self.by_strands, self.by_traces) = (Grid::ZERO, Grid::ZERO, [0.0; 4]);
        }
    }

    #[inline(always)]
    fn add(&mut self, at: usize, factor: f32, by_effect: Effect) {
        add_effect(&mut self.by_cells.as_chunks_mut().0[at], factor, by_effect);
    }

    #[inline(always)]
    fn add_to_switch(&mut self, curriculum: &Curriculum, topic: usize, part: usize, by: f32) {
        self.by_cells[4 * curriculum.layout.switch_centre + part] += by;
        self.by_cells[4 * (curriculum.layout.switch_skill + topic) + part] += by;
    }

    #[inline(always)]
    fn undo(
        &mut self,
        model @ (curriculum, tables): (&Curriculum, &Tables),
        (asked, right): (Asked, bool),
        step: &Step<S>,
        weight: f32,
        pressure: f32,
    ) {
        let Step { outlook, weights, mastery, evidence, .. } = *step;
        let (without, with) = outlook.of_answer(right);
        let likelihood = without + (with - without) * mastery;
        let posterior = weights * likelihood * (1.0 / evidence);
        let mut by = ByAnswer {
            surprise: dot(self.by_traces, GAIN_OVERALL) + self.by_strands.dot(step.terms.loading),
            without: Grid::ZERO,
            with: Grid::ZERO,
            likelihood: Grid::ZERO,
            mastery: Grid::ZERO,
            ready: Grid::ZERO,
            learn: Grid::ZERO,
        };
        let by_loading = self.by_strands * step.surprise;
        self.by_strands = self.by_strands * kept_on_strands(curriculum);
        self.by_traces = product(self.by_traces, KEPT_OVERALL);
        if curriculum.learning && asked.practice {
            let moved = self.by_weights.diffusion();
            self.by_cells[curriculum.layout.drift] +=
                moved.dot(posterior) * tables.drift * (1.0 - tables.drift);
            self.by_weights += moved * tables.drift;
        }
        self.undo_practice(model, asked, step, (with, likelihood), &mut by);

        let sign = if right { 1.0 } else { -1.0 };
        let by_evidence = (weight - self.by_weights.dot(posterior)) / evidence - sign * by.surprise;
        let by_joint = self.by_weights * (1.0 / evidence) + by_evidence;
        let margin = (1.0 - MASTERS_SUCCESS) - outlook.slip;
        self.totals.masters += f64::from(weight * weights.dot(mastery));
        self.totals.margin += f64::from(weight * weights.dot(mastery * margin));
        let Anchor { guess: low, success: high, weight: pull } = ANCHOR;
        let plain = low + (high - low) * weights.dot(mastery);
        let by_plain = weight * pull * (high - low) / if right { plain } else { plain - 1.0 };
        self.by_weights = by_joint * likelihood + mastery * by_plain;
        by.likelihood += by_joint * weights;
        by.without += by.likelihood * (1.0 - mastery);
        by.with += by.likelihood * mastery;
        by.mastery += by.likelihood * (with - without) + weights * by_plain;
        self.undo_evidence(model, asked, step, (without, with), &mut by);

        let by_slip = by.with * -sign - weights * mastery * pressure;
        let logit = |by: Grid<S>, chance: Grid<S>| by * chance * (1.0 - chance);
        let by_logits = [
            logit(by.without * sign, outlook.guess),
            logit(by_slip, outlook.slip),
            logit(by.learn, outlook.learn),
        ];
        self.undo_effects(model, asked, step, by_logits, by_loading);
        while self.tape.changes.len() > step.first_change
            && let Some((topic, change)) = self.tape.changes.pop()
        {
            self.undo_change(curriculum, topic as usize, change);
        }
    }

    /// What an answer did to its own topics: their traces, their learning and their domains.
    #[inline(always)]
    fn undo_practice(
        &mut self,
        (curriculum, tables): (&Curriculum, &Tables),
        asked: Asked,
        step: &Step<S>,
        (with, likelihood): (Grid<S>, Grid<S>),
        by: &mut ByAnswer<S>,
    ) {
        let first = self.tape.topics.len() - asked.needs.n_own;
        for (place, need) in asked.needs.own().iter().enumerate().rev() {
            let (topic, own) = (need.topic as usize, self.tape.topics[first + place]);
            let before = self.tape.switches.pop().expect("each own topic is on the tape");
            let by_traces = &mut self.by_topic_traces[topic];
            by.surprise += dot(*by_traces, gain_on_topic(own.run.attempts));
            *by_traces = product(*by_traces, KEPT_ON_TOPIC);

            if curriculum.learning && asked.practice {
                let (last, after) = (tables.last[topic], self.by_switches[topic]);
                let unblocked = 1.0 - tables.blocked * (1.0 - step.ready);
                let learn = step.outlook.learn * unblocked;
                let (over_on, fresh) =
                    (1.0 / (before.odds + learn), before.practised(learn, last).fresh);
                let (was_on, still_fresh) = (before.odds * over_on, before.fresh * (1.0 - last));
                self.by_switches[topic] = Switch {
                    odds: was_on * (after.odds + after.fresh * (still_fresh - fresh)),
                    fresh: after.fresh * was_on * (1.0 - last),
                };
                let by_last = -after.fresh.dot(was_on * still_fresh) * last;
                self.add_to_switch(curriculum, topic, switch::LAST, by_last);
                let by_learn = after.odds * (over_on + 1.0 / (1.0 - learn))
                    + after.fresh * (1.0 - fresh) * over_on;
                let by_ready = by_learn * step.outlook.learn * tables.blocked;
                by.learn += by_learn * unblocked;
                by.ready += by_ready;
                self.by_cells[curriculum.layout.blocked] -=
                    by_ready.dot(1.0 - step.ready) * (1.0 - tables.blocked);
            }

            if own.domain_gain > 0.0 {
                let by_shift = self.by_shifts[curriculum.domain[topic] as usize] * own.domain_gain;
                let ratio = with / likelihood;
                self.by_cells[curriculum.layout.domain] +=
                    by_shift.dot(step.mastery * (ratio - 1.0));
                let by_news = by_shift * tables.cells[curriculum.layout.domain];
                let by_with = by_news * step.mastery / likelihood;
                by.mastery += by_news * (ratio - 1.0);
                by.with += by_with;
                by.likelihood += 0.0 - by_with * ratio;
            }
        }
    }

    /// What an answer did to the odds of its switches, and how those made its mastery.
    #[inline(always)]
    fn undo_evidence(
        &mut self,
        (curriculum, tables): (&Curriculum, &Tables),
        asked: Asked,
        step: &Step<S>,
        (without, with): (Grid<S>, Grid<S>),
        by: &mut ByAnswer<S>,
    ) {
        let needs = &asked.needs.all;
        let first = self.tape.needed.len() - needs.len();
        self.by_updates.clear();
        self.by_layers.clear();
        self.by_layers.resize(needs[needs.len() - 1].layer as usize + 1, Grid::ZERO);
        for (place, need) in needs.iter().enumerate() {
            let (rest, spared) = (self.tape.needed[first + place].1, 1.0 - tables.strength(need));
            let (gap, by_odds) =
                ((with - without) * rest, self.by_switches[need.topic as usize].odds);
            let (by_on, against_off) =
                (by_odds / (without + gap), by_odds / (without + gap * spared));
            let by_gap = by_on - against_off * spared;
            by.without += by_on - against_off - by_gap * rest;
            by.with += by_gap * rest;
            self.by_layers[need.layer as usize] += by_gap * gap;
            self.by_updates.push((by_gap * gap, against_off * gap));
        }
        // A switch is in the `rest` of its own layer and of all that follow, in `ready` and in mastery.
        let mut later = by.mastery * step.mastery + by.ready * step.ready;
        for by_layer in self.by_layers.iter_mut().rev() {
            later += *by_layer;
            *by_layer = later;
        }
        self.by_layers[0] = later - by.ready * step.ready;
        for (place, need) in needs.iter().enumerate() {
            let (topic, strength) = (need.topic as usize, tables.strength(need));
            let (odds, (by_rest, by_strength)) =
                (self.tape.needed[first + place].0, self.by_updates[place]);
            let by_off =
                (self.by_layers[need.layer as usize] - by_rest) / (odds + (1.0 - strength));
            let by_odds = by_off * odds * strength / (odds + 1.0);
            self.by_switches[topic].odds += by_odds;
            self.by_shifts[curriculum.domain[topic] as usize] += by_odds;
            if need.links[0] > 0 {
                let by_log_strength = (by_strength - by_off).sum() * strength;
                for &link in need.links.iter().take_while(|&&link| link > 0) {
                    let by_logit = by_log_strength * (1.0 - tables.strengths[link as usize]);
                    self.by_cells[curriculum.layout.link_centre] += by_logit;
                    self.by_cells[curriculum.layout.link + link as usize - 1] += by_logit;
                }
            }
        }
        self.tape.needed.truncate(first);
    }

    /// The sums of effects, from the derivatives by the logits of guess, slip and learning.
    #[inline(always)]
    fn undo_effects(
        &mut self,
        (curriculum, tables): (&Curriculum, &Tables),
        asked: Asked,
        step: &Step<S>,
        [by_guess, by_slip, by_learn]: [Grid<S>; 3],
        mut by_loading: Grid<S>,
    ) {
        let (layout, terms) = (&curriculum.layout, &step.terms);
        let by_masters_level = -by_slip.dot(levels::<S>());
        let by_sum = [
            by_guess.sum(),
            by_slip.sum(),
            by_guess.dot(levels::<S>()) + by_masters_level,
            by_learn.sum(),
        ];
        self.by_cells[layout.master_level] += by_masters_level;
        self.by_cells[layout.learn_level] += by_learn.dot(levels::<S>());
        let by_effects = self.by_cells.as_chunks_mut().0;
        for &at in &terms.plain {
            add_effect(&mut by_effects[at as usize], 1.0, by_sum);
        }
        let mut by_numbers = [0.0; SLOPES];
        for (slope, &(at, x)) in terms.slopes.iter().enumerate() {
            add_effect(&mut by_effects[at as usize], x, by_sum);
            by_numbers[slope] = dot(tables.effect(at as usize), by_sum);
        }
        let [by_overall, by_on_topic, [by_akin, by_last, ..]] = by_numbers.as_chunks::<4>().0
        else {
            unreachable!("there are twelve slopes")
        };
        add_effect(&mut self.by_traces, 1.0, *by_overall);
        self.by_traces[0] += by_last;
        self.by_strands += terms.loading * *by_akin;
        by_loading += step.strands * *by_akin;

        let share = 1.0 / asked.needs.n_own as f32;
        for need in asked.needs.own().iter().rev() {
            let topic = need.topic as usize;
            let own = self.tape.topics.pop().expect("each own topic is on the tape");
            self.add(layout.skill + topic, share, by_sum);
            self.add(layout.skill_after[own.run.last()] + topic, share, by_sum);
            self.add(layout.skill_trace + topic, share * own.trace, by_sum);
            let mut by_traces = *by_on_topic;
            by_traces[3] += dot(tables.effect(layout.skill_trace + topic), by_sum);
            add_effect(&mut self.by_topic_traces[topic], share, by_traces);
            let total = &mut self.by_cells[layout.loading..].as_chunks_mut().0[topic];
            *total = (Grid::new(*total) + by_loading * share).0;
        }
    }

    /// The start of a switch, or its fading.
    #[inline(always)]
    fn undo_change(&mut self, curriculum: &Curriculum, topic: usize, change: Change) {
        let after = self.by_switches[topic];
        let Change::Fade { decay, lost } = change else {
            let by_start = after.odds.sum();
            self.add_to_switch(curriculum, topic, switch::START, by_start);
            self.add_to_switch(curriculum, topic, switch::LEVEL, after.odds.dot(levels::<S>()));
            let gaps = grade_gaps(self.filter.grade, curriculum.taught[topic]);
            self.by_cells[curriculum.layout.start_grade] += by_start * gaps[0];
            self.by_cells[curriculum.layout.start_grade + 1] += by_start * gaps[1];
            return;
        };
        let before = self.tape.switches.pop().expect("a faded switch is on the tape");
        let gone = before.fresh * lost;
        let (over_kept, over_off) = (1.0 / (1.0 - gone), 1.0 / (1.0 + before.odds * gone));
        let by_gone = after.fresh * (before.fresh - 1.0) * over_kept * over_kept
            - after.odds * (over_kept + before.odds * over_off);
        self.by_switches[topic] =
            Switch { odds: after.odds * over_off, fresh: by_gone * lost + after.fresh * over_kept };
        let by_fade = by_gone.dot(before.fresh) * (1.0 - lost) * decay;
        self.add_to_switch(curriculum, topic, switch::FADE, by_fade);
    }
}
