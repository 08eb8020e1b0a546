//! One learner's belief, answer by answer.

use pulp::{Scalar, Simd};

use super::gradient::{Change, Step, Tape};
use super::recent::{ASPECTS, GAIN_OVERALL, KEPT_ON_TOPIC, KEPT_OVERALL, Past, Run, gain_on_topic};
use super::tables::add_effect;
use super::{Asked, Curriculum, Effect, Needs, Profile, Tables, effect, levels, switch};
use crate::numeric::grid::{Grid, exp};

/// Odds stay within this factor of even, so that later answers can still turn a switch.
const MAX_ODDS: f32 = 1e9;
/// The logit of an answer stays within this of zero, so that no answer is impossible.
const MAX_LOGIT: f32 = 10.0;
/// Weights and products stay above this, clear of the slow subnormal numbers.
const FLOOR: f32 = 1e-15;
/// A gap of more grades than this counts as this many.
const MAX_GRADE_GAP: f32 = 6.0;
/// After this many new topics of a domain, one more moves it half as far as the first did.
const DOMAIN_HALVING: f32 = 6.0;
/// The effects that are multiplied by a number: the traces, the step's trace and two for grades.
pub(super) const SLOPES: usize = 12;

/// A topic's switch at each level.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Switch<S: Simd = Scalar> {
    /// The odds that it is on, before those of its domain.
    pub odds: Grid<S>,
    /// The chance that it is fresh and so can fade, if it is on. Answers do not change this.
    pub fresh: Grid<S>,
}

impl<S: Simd> Switch<S> {
    pub const ZERO: Self = Self { odds: Grid::ZERO, fresh: Grid::ZERO };

    /// After the share `lost` of fresh switches has gone off.
    #[inline(always)]
    pub fn faded(self, lost: f32) -> Self {
        let gone = self.fresh * lost;
        let odds = self.odds * (1.0 - gone) / (1.0 + self.odds * gone);
        Self { odds, fresh: (self.fresh - gone) / (1.0 - gone) }
    }

    /// After practice that turns it on with the chance `learn`, and makes it `last` if it is fresh.
    #[inline(always)]
    pub fn practised(self, learn: Grid<S>, last: f32) -> Self {
        let on = self.odds + learn;
        let fresh = (self.odds * self.fresh * (1.0 - last) + learn) / on;
        Self { odds: on / (1.0 - learn), fresh }
    }
}

#[derive(Debug, Clone, Copy, Default)]
struct Topic {
    /// The tick to which its switch is up to date, if that was ever set.
    tick: Option<u32>,
    is_practised: bool,
    run: Run,
    traces: Effect,
}

#[derive(Debug, Clone, Copy)]
struct Domain<S: Simd> {
    /// The logarithm of `lift`.
    shift: Grid<S>,
    /// What the odds of its switches are multiplied by.
    lift: Grid<S>,
    new_topics: f32,
}

impl<S: Simd> Domain<S> {
    const NEW: Self = Self { shift: Grid::ZERO, lift: Grid::ONE, new_topics: 0.0 };
}

/// What is expected of an answer.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct Forecast {
    /// The chance that all the question's topics are mastered.
    pub mastery: f32,
    /// The chance of a right answer.
    pub chance: f32,
}

/// The chances of a question at each level.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Outlook<S: Simd = Scalar> {
    pub guess: Grid<S>,
    pub slip: Grid<S>,
    /// Of learning from it, with the prerequisites known.
    pub learn: Grid<S>,
}

impl<S: Simd> Outlook<S> {
    /// The chance of a right answer, given that of mastery.
    #[inline(always)]
    pub fn right(&self, mastery: Grid<S>) -> Grid<S> {
        self.guess + (1.0 - self.slip - self.guess) * mastery
    }

    /// The chance of this answer without mastery, and with it.
    #[inline(always)]
    pub(super) fn of_answer(&self, right: bool) -> (Grid<S>, Grid<S>) {
        if right { (self.guess, 1.0 - self.slip) } else { (1.0 - self.guess, self.slip) }
    }
}

/// The effects on one answer, apart from those that go by topic.
#[derive(Debug, Clone, Copy)]
pub(super) struct Terms<S: Simd> {
    /// Those that count once.
    pub plain: [u32; ASPECTS + 5],
    /// Those that are multiplied by a number, in the order of [`super::recent::TRACES`] at first.
    pub slopes: [(u32, f32); SLOPES],
    /// The mean of the topics' loadings.
    pub loading: Grid<S>,
}

/// What a switch with these `odds` leaves of mastery, if the share `strength` depends on it.
#[inline(always)]
pub(super) fn left_by<S: Simd>(odds: Grid<S>, strength: f32) -> Grid<S> {
    (odds + (1.0 - strength)) / (odds + 1.0)
}

#[inline(always)]
fn chance_of<S: Simd>(logit: Grid<S>) -> Grid<S> {
    1.0 / (1.0 + (0.0 - logit).clamp(-MAX_LOGIT, MAX_LOGIT).exp())
}

/// The grades by which a learner is past a topic, and those by which they are before it.
#[inline(always)]
pub(super) fn grade_gaps(grade: f32, taught: f32) -> [f32; 2] {
    let gap = (grade - taught).clamp(-MAX_GRADE_GAP, MAX_GRADE_GAP);
    [gap.max(0.0), gap.min(0.0)]
}

/// What is believed of one learner.
#[derive(Debug, Clone)]
pub(super) struct Filter<S: Simd> {
    /// The probability of each level.
    pub weights: Grid<S>,
    pub(super) grade: f32,
    switches: Vec<Switch<S>>,
    topics: Vec<Topic>,
    items: Vec<Run>,
    domains: Vec<Domain<S>>,
    past: Past,
    traces: Effect,
    /// The surprises so far, on each hidden strand.
    strands: Grid<S>,
    /// The topics and items that are no longer as new.
    pub(super) touched_topics: Vec<u32>,
    touched_items: Vec<u32>,
    /// The lifted odds of each switch that the current answer needs, and what it leaves of mastery.
    needed: Vec<(Grid<S>, Grid<S>)>,
    /// For each layer of those, the chance that it and all before it are met.
    through: Vec<Grid<S>>,
}

impl<S: Simd> Filter<S> {
    /// A belief that must be [`Self::reset`] before use.
    pub fn new(curriculum: &Curriculum) -> Self {
        let (topics, items) = (curriculum.layout.n_topics + 1, curriculum.layout.n_items + 1);
        Self {
            weights: Grid::ZERO,
            grade: 0.0,
            switches: vec![Switch::ZERO; topics],
            topics: vec![Topic::default(); topics],
            items: vec![Run::default(); items],
            domains: vec![Domain::NEW; curriculum.n_domains + 1],
            past: Past::default(),
            traces: [0.0; 4],
            strands: Grid::ZERO,
            touched_topics: Vec::new(),
            touched_items: Vec::new(),
            needed: Vec::new(),
            through: Vec::new(),
        }
    }

    /// Begins a new learner, in time that goes by what the last one touched.
    #[inline(always)]
    pub fn reset(&mut self, curriculum: &Curriculum, tables: &Tables, profile: &Profile) {
        for topic in self.touched_topics.drain(..) {
            self.topics[topic as usize] = Topic::default();
            self.domains[curriculum.domain[topic as usize] as usize] = Domain::NEW;
        }
        for item in self.touched_items.drain(..) {
            self.items[item as usize] = Run::default();
        }
        let slopes = &tables.cells[curriculum.layout.covariate..];
        let mean: f32 = profile.covariates.iter().map(|&(at, x)| slopes[at as usize] * x).sum();
        let density = (levels::<S>() * (mean.clamp(-10.0, 10.0) - levels::<S>() * 0.5)).exp();
        self.weights = (density / density.sum()).at_least(FLOOR);
        (self.grade, self.past) = (profile.grade, Past::default());
        (self.traces, self.strands) = ([0.0; 4], Grid::ZERO);
    }

    /// The learner's answers on a topic.
    pub fn on_topic(&self, topic: usize) -> &Run {
        &self.topics[topic].run
    }

    /// The learner's answers to an item.
    pub fn on_item(&self, item: usize) -> &Run {
        &self.items[item]
    }

    /// The tick of the clock by which switches fade.
    #[inline(always)]
    pub fn tick(&self, curriculum: &Curriculum, time: u32) -> u32 {
        curriculum.tick(time, self.past.overall.attempts)
    }

    /// A switch at `tick`, and the change that brings it there from what is held.
    #[inline(always)]
    fn brought_to(
        &self,
        (curriculum, tables): (&Curriculum, &Tables),
        topic: usize,
        tick: u32,
    ) -> (Switch<S>, Option<Change>) {
        let (layout, held) = (&curriculum.layout, &self.topics[topic]);
        match held.tick {
            None => {
                let mut sum = tables.effect(layout.switch_centre);
                add_effect(&mut sum, 1.0, tables.effect(layout.switch_skill + topic));
                let [past, before] = grade_gaps(self.grade, curriculum.taught[topic]);
                let by_grade = past * tables.cells[layout.start_grade]
                    + before * tables.cells[layout.start_grade + 1];
                let logit = levels::<S>() * sum[switch::LEVEL] + (sum[switch::START] + by_grade);
                let odds = logit.exp().clamp(1.0 / MAX_ODDS, MAX_ODDS);
                (Switch { odds, fresh: Grid::ZERO }, Some(Change::Start))
            }
            Some(since) if held.is_practised && since < tick => {
                let decay = tables.decay(topic, tick - since);
                let lost = 1.0 - exp(-decay);
                (self.switches[topic].faded(lost), Some(Change::Fade { decay, lost }))
            }
            Some(_) => (self.switches[topic], None),
        }
    }

    /// A topic's switch at `tick`, with the odds of its domain.
    #[inline(always)]
    pub fn switch(&self, model: (&Curriculum, &Tables), topic: usize, tick: u32) -> Switch<S> {
        let Switch { odds, fresh } = self.brought_to(model, topic, tick).0;
        Switch { odds: odds * self.domains[model.0.domain[topic] as usize].lift, fresh }
    }

    /// The run that stands for those of a question's topics: the one with the fewest attempts.
    #[inline(always)]
    fn least_practised(&self, needs: &Needs) -> &Run {
        let mut least = self.on_topic(needs.all[0].topic as usize);
        for need in &needs.own()[1..] {
            let run = self.on_topic(need.topic as usize);
            least = if run.attempts < least.attempts { run } else { least };
        }
        least
    }

    /// Sums the effects on an answer.
    #[inline(always)]
    fn sum_effects(
        &self,
        curriculum: &Curriculum,
        tables: &Tables,
        asked: Asked,
    ) -> (Terms<S>, Outlook<S>) {
        let (layout, item) = (&curriculum.layout, asked.item as usize);
        let share = 1.0 / asked.needs.n_own as f32;
        let (mut sum, mut traces, mut loading, mut taught) = ([0.0; 4], [0.0; 4], Grid::ZERO, 0.0);
        for need in asked.needs.own() {
            let (topic, held) = (need.topic as usize, &self.topics[need.topic as usize]);
            add_effect(&mut sum, share, tables.effect(layout.skill + topic));
            add_effect(&mut sum, share, tables.effect(layout.skill_after[held.run.last()] + topic));
            add_effect(&mut sum, share * held.traces[3], tables.effect(layout.skill_trace + topic));
            add_effect(&mut traces, share, held.traces);
            loading += tables.loading(layout, topic) * share;
            taught += share * curriculum.taught[topic];
        }

        let mut plain = [layout.nothing as u32; ASPECTS + 5];
        (plain[ASPECTS], plain[ASPECTS + 1]) = (layout.centre as u32, (layout.item + item) as u32);
        let mut step_trace = layout.nothing as u32;
        if curriculum.learning {
            let topic = asked.needs.all[0].topic;
            let time = if curriculum.timed { asked.time } else { 0 };
            let runs = (&self.items[item], self.least_practised(asked.needs));
            let cases = self.past.cases((asked.item, runs.0), (topic, runs.1), time);
            for aspect in 0..ASPECTS {
                plain[aspect] = (layout.recent + cases[aspect]) as u32;
            }
            let [to_item, to_topic] = self.past.steps(asked.item, topic);
            if let Some(&step) = to_item.and_then(|step| curriculum.steps.get(&step)) {
                plain[ASPECTS + 2] = layout.step as u32 + step;
                step_trace = layout.step_trace as u32 + step;
            }
            if let Some(&step) = to_topic.and_then(|step| curriculum.steps.get(&step)) {
                plain[ASPECTS + 4] = layout.step as u32 + step;
            }
            if !asked.practice {
                plain[ASPECTS + 3] = layout.test as u32;
            }
        }

        let mut slopes = [(0, 0.0); SLOPES];
        for at in 0..4 {
            slopes[at] = ((layout.trace + at) as u32, self.traces[at]);
            slopes[4 + at] = ((layout.trace + 4 + at) as u32, traces[at]);
        }
        let gaps = grade_gaps(self.grade, taught);
        slopes[8] = (layout.trace as u32 + 8, loading.dot(self.strands));
        slopes[9] = (step_trace, self.traces[0]);
        (slopes[10], slopes[11]) =
            ((layout.grade as u32, gaps[0]), (layout.grade as u32 + 1, gaps[1]));

        let mut sloped = [0.0; 4];
        for &at in &plain {
            add_effect(&mut sum, 1.0, tables.effect(at as usize));
        }
        for &(at, x) in &slopes {
            add_effect(&mut sloped, x, tables.effect(at as usize));
        }
        add_effect(&mut sum, 1.0, sloped);
        let of_masters = sum[effect::LEVEL] + tables.cells[layout.master_level];
        let outlook = Outlook {
            guess: chance_of(sum[effect::GUESS] + levels::<S>() * sum[effect::LEVEL]),
            slip: chance_of(sum[effect::SLIP] - levels::<S>() * of_masters),
            learn: chance_of(sum[effect::LEARN] + levels::<S>() * tables.cells[layout.learn_level]),
        };
        (Terms { plain, slopes, loading }, outlook)
    }

    /// The chances of a question at each level.
    #[inline(always)]
    pub fn outlook(
        &self,
        (curriculum, tables): (&Curriculum, &Tables),
        asked: Asked,
    ) -> Outlook<S> {
        self.sum_effects(curriculum, tables, asked).1
    }

    /// The chance at each level that `needs` are met, given the `odds` of each topic's switch.
    #[inline(always)]
    pub(super) fn met(
        tables: &Tables,
        needs: &[super::Need],
        odds: impl Fn(usize) -> Grid<S>,
    ) -> Grid<S> {
        let mut met = Grid::ONE;
        for need in needs {
            met = (met * left_by(odds(need.topic as usize), tables.strength(need))).at_least(FLOOR);
        }
        met
    }

    #[inline(always)]
    fn expected(&self, mastery: Grid<S>, outlook: &Outlook<S>) -> Forecast {
        let chance = self.weights.dot(outlook.right(mastery));
        Forecast { mastery: self.weights.dot(mastery).min(1.0), chance }
    }

    /// What is expected of an answer, which changes nothing.
    #[inline(always)]
    pub fn forecast(&self, model: (&Curriculum, &Tables), asked: Asked) -> Forecast {
        let tick = self.tick(model.0, asked.time);
        let (mut mastery, (own, ancestors)) =
            (Grid::ONE, asked.needs.all.split_at(asked.needs.n_own));
        for needs in [own, ancestors] {
            let met = Self::met(
                model.1,
                needs,
                #[inline(always)]
                |topic| self.switch(model, topic, tick).odds,
            );
            mastery = mastery * met;
        }
        self.expected(mastery, &self.outlook(model, asked))
    }

    /// Brings the switches of a question up to date. Returns the chances at each level that its
    /// prerequisites are known, and that it is mastered.
    #[inline(always)]
    fn read_switches(
        &mut self,
        model: (&Curriculum, &Tables),
        asked: Asked,
        mut tape: Option<&mut Tape<S>>,
    ) -> (Grid<S>, Grid<S>) {
        let tick = self.tick(model.0, asked.time);
        let (mut own, mut ready) = (Grid::ONE, Grid::ONE);
        self.needed.clear();
        self.through
            .resize(asked.needs.all.last().map_or(0, |last| last.layer as usize + 1), Grid::ONE);
        for (place, need) in asked.needs.all.iter().enumerate() {
            let topic = need.topic as usize;
            if let (switch, Some(change)) = self.brought_to(model, topic, tick) {
                if let Some(tape) = &mut tape {
                    tape.push_change(need.topic, change, self.switches[topic]);
                }
                if self.topics[topic].tick.is_none() {
                    self.touched_topics.push(need.topic);
                }
                self.switches[topic] = switch;
            }
            self.topics[topic].tick = Some(tick);
            let odds =
                self.switches[topic].odds * self.domains[model.0.domain[topic] as usize].lift;
            let left = left_by(odds, model.1.strength(need));
            self.needed.push((odds, left));
            if place < asked.needs.n_own {
                own = (own * left).at_least(FLOOR);
            } else {
                ready = (ready * left).at_least(FLOOR);
            }
            self.through[need.layer as usize] = own * ready;
        }
        (ready, own * ready)
    }

    /// Takes an answer and the learning that follows it, and leaves on `tape` what the way back
    /// needs. Returns what was expected of the answer.
    #[inline(always)]
    pub(super) fn observe(
        &mut self,
        model @ (curriculum, tables): (&Curriculum, &Tables),
        asked: Asked,
        right: bool,
        mut tape: Option<&mut Tape<S>>,
    ) -> Forecast {
        let first_change = tape.as_ref().map_or(0, |tape| tape.changes.len());
        let (ready, mastery) = self.read_switches(model, asked, tape.as_deref_mut());
        let (terms, outlook) = self.sum_effects(curriculum, tables, asked);
        let forecast = self.expected(mastery, &outlook);
        let (without, with) = outlook.of_answer(right);
        let likelihood = without + (with - without) * mastery;
        let surprise = f32::from(u8::from(right)) - forecast.chance;
        let evidence = self.weights.dot(likelihood);
        if let Some(tape) = &mut tape {
            let Self { weights, strands, .. } = *self;
            tape.steps.push(Step {
                terms,
                outlook,
                weights,
                strands,
                ready,
                mastery,
                evidence,
                surprise,
                first_change,
            });
        }

        for (place, need) in asked.needs.all.iter().enumerate() {
            let (lifted, left) = self.needed[place];
            let rest = (self.through[need.layer as usize] / left).clamp(0.0, 1.0);
            if let Some(tape) = &mut tape {
                tape.needed.push((lifted, rest));
            }
            let (gap, strength) = ((with - without) * rest, tables.strength(need));
            let odds = &mut self.switches[need.topic as usize].odds;
            let ratio = (without + gap) / (without + gap * (1.0 - strength));
            *odds = (*odds * ratio).clamp(1.0 / MAX_ODDS, MAX_ODDS);
        }
        self.weights = (self.weights * likelihood * (1.0 / evidence)).at_least(FLOOR);

        let (learns, time) =
            (curriculum.learning && asked.practice, asked.time * u32::from(curriculum.timed));
        for need in asked.needs.own() {
            let topic = need.topic as usize;
            let (held, domain) = (&mut self.topics[topic], curriculum.domain[topic] as usize);
            let mut domain_gain = 0.0;
            if domain > 0 && !held.is_practised {
                let domain = &mut self.domains[domain];
                domain_gain = DOMAIN_HALVING / (DOMAIN_HALVING + domain.new_topics);
                let news = mastery * (with / likelihood - 1.0);
                domain.shift += news * (domain_gain * tables.cells[curriculum.layout.domain]);
                domain.lift = domain.shift.clamp(-MAX_LOGIT, MAX_LOGIT).exp();
                domain.new_topics += 1.0;
            }
            if let Some(tape) = &mut tape {
                tape.push_topic(self.switches[topic], held.run, held.traces[3], domain_gain);
            }
            if learns {
                let learn = outlook.learn * (1.0 - tables.blocked * (1.0 - ready));
                self.switches[topic] = self.switches[topic].practised(learn, tables.last[topic]);
                held.is_practised = true;
            }
            let gain = gain_on_topic(held.run.attempts);
            for at in 0..4 {
                held.traces[at] = KEPT_ON_TOPIC[at] * held.traces[at] + gain[at] * surprise;
            }
            held.run.push(right, time);
        }

        if learns {
            self.weights += self.weights.diffusion() * tables.drift;
        }
        for at in 0..4 {
            self.traces[at] = KEPT_OVERALL[at] * self.traces[at] + GAIN_OVERALL[at] * surprise;
        }
        self.strands = self.strands * kept_on_strands(curriculum) + terms.loading * surprise;
        // The spare item stands for many, so it is never a repeat.
        let is_spare = asked.item as usize == curriculum.layout.n_items;
        if !is_spare {
            if self.items[asked.item as usize].attempts == 0 {
                self.touched_items.push(asked.item);
            }
            self.items[asked.item as usize].push(right, time);
        }
        self.past.push(
            if is_spare { u32::MAX } else { asked.item },
            asked.needs.all[0].topic,
            right,
            time,
        );
        forecast
    }
}

/// How much of the surprises on the hidden strands is kept at an answer.
#[inline(always)]
pub(super) fn kept_on_strands(curriculum: &Curriculum) -> f32 {
    if curriculum.learning { 0.995 } else { 1.0 }
}
