//! The filter and its gradient behind traits, in the instruction set that is chosen at run time.

use pulp::{Simd, WithSimd};

use super::filter::Filter;
use super::gradient::Backward;
use super::prospects;
use super::recent::Run;
use super::{Asked, Curriculum, Forecast, Needs, Outlook, Profile, Row, Switch, Tables, Totals};
use crate::numeric::grid::{Grid, vectorised};
use crate::numeric::lanes::ARCH;

/// A curriculum with values for its cells.
pub(crate) type Engine<'a> = (&'a Curriculum, &'a Tables);

/// A belief about every topic at one time, by level.
pub(crate) struct View {
    /// The probability of each level.
    pub weights: Grid,
    pub switches: Vec<Switch>,
    /// The chance that each topic's prerequisites are known.
    pub ready: Vec<Grid>,
    pub mastery: Vec<Grid>,
}

impl View {
    /// The mean over the levels of a chance.
    pub fn mean(&self, chance: Grid) -> f64 {
        crate::dot(&self.weights.0.map(f64::from), &chance.0.map(f64::from)).min(1.0)
    }

    /// Each topic's mastery.
    pub fn means(&self) -> Vec<f64> {
        self.mastery.iter().map(|&mastery| self.mean(mastery)).collect()
    }
}

/// What is believed of one learner.
pub(crate) trait Follower: Send + Sync {
    fn copy(&self) -> Box<dyn Follower>;

    /// Begins a new learner.
    fn reset(&mut self, engine: Engine, profile: &Profile);

    /// Takes an answer and the learning that follows it. Returns what was expected of it.
    fn observe(&mut self, engine: Engine, asked: Asked, right: bool) -> Forecast;

    /// What is expected of an answer, which changes nothing.
    fn forecast(&self, engine: Engine, asked: Asked) -> Forecast;

    /// The chances of a question at each level.
    fn outlook(&self, engine: Engine, asked: Asked) -> Outlook;

    /// One topic's switch at a time.
    fn switch(&self, engine: Engine, topic: usize, time: u32) -> Switch;

    /// The belief at a time about the first topics, given what each `needs`.
    fn view(&self, engine: Engine, needs: &[Needs], time: u32) -> View;

    /// What each answer would tell of the level and of its topics' mastery, in bits.
    fn information(&self, engine: Engine, view: &View, asked: &[Asked]) -> Vec<f64>;

    /// For a question on each topic, the mastery that an attempt adds to what is left after some
    /// days, in the best run of up to so many attempts.
    fn gains(&self, engine: Engine, view: &View, asked: &[Asked], ahead: (f32, usize)) -> Vec<f32>;

    /// The probability of each level.
    fn weights(&self) -> Grid;

    /// The learner's answers on each topic, and to each item.
    fn on_topic(&self, topic: usize) -> Run;
    fn on_item(&self, item: usize) -> Run;
}

/// Sums the gradients of learners.
pub(crate) trait Accumulator: Send {
    /// Adds one learner with a weight.
    fn add(
        &mut self,
        engine: Engine,
        who: (&Profile, f32),
        pressure: f32,
        rows: &[Row],
        needs: &[Needs],
    );

    /// The gradient in the cells so far, and the totals.
    fn sums(&mut self) -> (&mut [f32], &mut Totals);
}

#[derive(Clone)]
struct In<S, T>(S, T);

macro_rules! run {
    ($simd:expr, $work:expr) => {
        vectorised(
            $simd,
            #[inline(always)]
            || $work,
        )
    };
}

impl<S: Simd> Switch<S> {
    #[inline(always)]
    fn plain(self) -> Switch {
        Switch { odds: self.odds.plain(), fresh: self.fresh.plain() }
    }
}

impl<S: Simd> Follower for In<S, Filter<S>> {
    fn copy(&self) -> Box<dyn Follower> {
        Box::new(self.clone())
    }

    fn reset(&mut self, (curriculum, tables): Engine, profile: &Profile) {
        run!(self.0, self.1.reset(curriculum, tables, profile));
    }

    fn observe(&mut self, engine: Engine, asked: Asked, right: bool) -> Forecast {
        run!(self.0, self.1.observe(engine, asked, right, None))
    }

    fn forecast(&self, engine: Engine, asked: Asked) -> Forecast {
        run!(self.0, self.1.forecast(engine, asked))
    }

    fn outlook(&self, engine: Engine, asked: Asked) -> Outlook {
        let Outlook { guess, slip, learn } = run!(self.0, self.1.outlook(engine, asked));
        Outlook { guess: guess.plain(), slip: slip.plain(), learn: learn.plain() }
    }

    fn switch(&self, engine: Engine, topic: usize, time: u32) -> Switch {
        run!(self.0, self.1.switch(engine, topic, self.1.tick(engine.0, time)).plain())
    }

    fn view(&self, engine: Engine, needs: &[Needs], time: u32) -> View {
        let switches: Vec<_> =
            (0..needs.len()).map(|topic| self.switch(engine, topic, time)).collect();
        let (mut ready, mut mastery) =
            (Vec::with_capacity(needs.len()), Vec::with_capacity(needs.len()));
        run!(
            self.0,
            for needs in needs {
                let odds = |topic: usize| switches[topic].odds.plain::<S>();
                let met = Filter::met(engine.1, &needs.all[needs.n_own..], odds);
                ready.push(met.plain());
                mastery.push((met * Filter::met(engine.1, needs.own(), odds)).plain());
            }
        );
        View { weights: self.weights(), switches, ready, mastery }
    }

    fn information(&self, engine: Engine, view: &View, asked: &[Asked]) -> Vec<f64> {
        let of_one = |&asked| {
            let outlook = self.outlook(engine, asked);
            run!(self.0, prospects::information::<S>(engine, view, asked, &outlook))
        };
        asked.iter().map(of_one).collect()
    }

    fn gains(&self, engine: Engine, view: &View, asked: &[Asked], ahead: (f32, usize)) -> Vec<f32> {
        let of_one = |(topic, &asked)| {
            let learn = self.outlook(engine, asked).learn;
            run!(self.0, prospects::gain::<S>(engine, view, (topic, learn), ahead))
        };
        asked.iter().enumerate().map(of_one).collect()
    }

    fn weights(&self) -> Grid {
        self.1.weights.plain()
    }

    fn on_topic(&self, topic: usize) -> Run {
        *self.1.on_topic(topic)
    }

    fn on_item(&self, item: usize) -> Run {
        *self.1.on_item(item)
    }
}

impl<S: Simd> Accumulator for In<S, Backward<S>> {
    fn add(
        &mut self,
        engine: Engine,
        who: (&Profile, f32),
        pressure: f32,
        rows: &[Row],
        needs: &[Needs],
    ) {
        run!(self.0, self.1.add_learner(engine, who, pressure, rows, needs));
    }

    fn sums(&mut self) -> (&mut [f32], &mut Totals) {
        (&mut self.1.by_cells, &mut self.1.totals)
    }
}

/// Defines a function that boxes a new `$state` for the best instruction set.
macro_rules! constructor {
    ($name:ident, $state:ident, $object:ident) => {
        pub(crate) fn $name(curriculum: &Curriculum) -> Box<dyn $object> {
            struct New<'a>(&'a Curriculum);
            impl WithSimd for New<'_> {
                type Output = Box<dyn $object>;
                fn with_simd<S: Simd>(self, simd: S) -> Self::Output {
                    Box::new(In(simd, $state::<S>::new(self.0)))
                }
            }
            ARCH.dispatch(New(curriculum))
        }
    };
}

constructor!(follower, Filter, Follower);
constructor!(accumulator, Backward, Accumulator);
