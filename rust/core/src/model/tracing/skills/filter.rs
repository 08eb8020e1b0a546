//! Mastery row by row: predicted, smoothed, live and simulated.

use rayon::prelude::*;

use super::kernel::{advance, retreat, weigh};
use super::{Layout, Model, Step};
use crate::answers::sequences::{Event, Log, entry};
use crate::engine::chain::{FLOOR, impossible};
use crate::model::tracing::{Forecaster, Forecasts, impossible_answer};
use crate::numeric::column::Column;
use crate::numeric::lanes::{Lanes, Single};
use crate::runtime::{Control, draw, random};
use crate::{Result, error::fail};

/// One row of a log, by positions in the model.
#[derive(Debug, Clone, Copy)]
pub struct Attempt {
    /// The skill.
    pub skill: usize,
    /// The problem, among those of the skill.
    pub problem: usize,
    /// The kind of resource.
    pub resource: usize,
    /// The learner's group.
    pub group: usize,
    /// 1 for right, 0 for wrong, and negative for none.
    pub answer: i8,
}

impl Attempt {
    pub(super) fn of(log: &Log, row: u32) -> Self {
        Self {
            skill: entry(log.skill, row),
            problem: entry(log.item, row),
            resource: entry(log.resource, row),
            group: entry(log.group, log.person[row as usize]),
            answer: log.answer[row as usize],
        }
    }
}

/// A number for each row of a log, in its order.
pub struct Predictions {
    /// Mastery before the row's answer.
    pub mastery: Vec<f64>,
    /// The chance of a right answer, before it is seen.
    pub chance: Vec<f64>,
    /// Mastery at the row's answer given all the learner's answers. Empty unless asked for.
    pub smoothed: Vec<f64>,
}

/// Scales a pair to sum to 1, unless one of the two is too small to be trusted.
fn normalised<L: Lanes<V = f64>>(lanes: L, [no, yes]: [f64; 2]) -> Option<[f64; 2]> {
    let sum = lanes.add(no, yes);
    let sound = if L::LOGS { lanes.is_sound(&sum, 0) } else { no.min(yes) > FLOOR };
    sound.then(|| [lanes.div(no, sum), lanes.div(yes, sum)])
}

/// Mastery before each step's answer and after the last, and at each answer given them all.
#[derive(Default)]
struct Path {
    before: Vec<[f64; 2]>,
    last: f64,
    smoothed: Vec<f64>,
}

impl Path {
    /// `cells` are in the lanes' representation. Returns nothing if that falls short.
    fn follow<L: Lanes<V = f64>>(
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

impl Model {
    /// Shows each learner's path on each skill to `visit`.
    fn walk(
        &self,
        log: &Log,
        smooth: bool,
        control: &Control,
        visit: impl Fn(usize, &[Event], &Path) + Sync,
    ) -> Result<()> {
        let spec = self.spec();
        spec.check(log)?;
        let skill = |(skill, rows): (usize, Vec<u32>)| {
            let (cells, events) = (self.cells(skill), log.events(rows.into_iter()));
            let logs: Vec<_> = cells.iter().map(|cell| cell.ln()).collect();
            let follow = |(path, steps): &mut (Path, Vec<Step>), own: &[Event]| {
                control.check()?;
                steps.clear();
                steps.extend(spec.steps(log, own.iter().map(|event| event.row)));
                let sequence = (entry(log.group, own[0].person), &steps[..]);
                path.follow(Single::<false>, cells, sequence, smooth)
                    .or_else(|| path.follow(Single::<true>, &logs, sequence, smooth))
                    .ok_or_else(|| impossible(own[0].row))?;
                visit(skill, own, path);
                Ok(())
            };
            let people = events.par_chunk_by(Event::same_person);
            people.map_init(Default::default, follow).find_map_first(Result::err)
        };
        let rows = log.rows_by_skill(spec.skills.len());
        rows.into_par_iter().enumerate().find_map_first(skill).map_or(Ok(()), Err)
    }

    fn chance(&self, skill: usize, problem: usize, [no, yes]: [f64; 2]) -> f64 {
        let right = &self.cells(skill)[self.spec().shows(problem, 1) as usize..];
        (no * right[0] + yes * right[2]).min(1.0)
    }

    /// What was known before each row's answer.
    pub fn predict(&self, log: &Log, smooth: bool, control: &Control) -> Result<Predictions> {
        let n = log.person.len();
        let [mastery, chance, smoothed] = [n, n, if smooth { n } else { 0 }].map(Column::zeros);
        self.walk(log, smooth, control, |skill, events, path| {
            for (event, &before) in events.iter().zip(&path.before) {
                mastery.set(event.row as usize, before[1].min(1.0));
                chance.set(
                    event.row as usize,
                    self.chance(skill, entry(log.item, event.row), before),
                );
            }
            for (event, &value) in events.iter().zip(&path.smoothed) {
                smoothed.set(event.row as usize, value);
            }
        })?;
        Ok(Predictions {
            mastery: mastery.finish(),
            chance: chance.finish(),
            smoothed: smoothed.finish(),
        })
    }

    /// People by skills: mastery at the next attempt.
    pub fn mastery(&self, log: &Log, control: &Control) -> Result<Vec<f64>> {
        let (spec, n) = (self.spec(), self.spec().skills.len());
        if log.weights.len().saturating_mul(n) > 1 << 29 {
            fail!(
                TooLarge,
                "{} people by {n} skills would pass 4 GB; use predict",
                log.weights.len()
            );
        }
        spec.check(log)?;
        let found = Column::zeros(log.weights.len() * n);
        for person in 0..log.weights.len() {
            let cell = Layout::initial(entry(log.group, person as u32)) + 1;
            (0..n).for_each(|skill| found.set(person * n + skill, self.cells(skill)[cell]));
        }
        self.walk(log, false, control, |skill, events, path| {
            let last = events[events.len() - 1];
            let step = Step { moves: spec.moves(entry(log.resource, last.row)), ..Step::NONE };
            let moves = step.tables(self.cells(skill)).0;
            let next = advance(Single::<false>, [1.0 - path.last, path.last], moves);
            found.set(last.person as usize * n + skill, next[1]);
        })?;
        Ok(found.finish())
    }

    /// The logarithms of a live belief: `state`, or the initial one if there is none yet.
    fn belief(&self, attempt: Attempt, state: Option<[f64; 2]>) -> Result<[f64; 2]> {
        if !self.spec().holds(attempt) {
            fail!(Model, "{attempt:?} names something that the model lacks");
        }
        let initial = &self.cells(attempt.skill)[Layout::initial(attempt.group)..];
        Ok(state.unwrap_or_else(|| [initial[0].ln(), initial[1].ln()]))
    }

    /// Mastery and the chance of a right answer, under a live belief.
    pub fn expect(&self, attempt: Attempt, state: Option<[f64; 2]>) -> Result<(f64, f64)> {
        let state = self.belief(attempt, state)?.map(f64::exp);
        Ok((state[1].min(1.0), self.chance(attempt.skill, attempt.problem, state)))
    }

    /// A live belief after one more attempt and the learning that follows it.
    pub fn update(&self, attempt: Attempt, state: Option<[f64; 2]>) -> Result<[f64; 2]> {
        let (lanes, spec, state) = (Single::<true>, self.spec(), self.belief(attempt, state)?);
        let step = Step {
            moves: spec.moves(attempt.resource),
            shows: spec.shows(attempt.problem, attempt.answer),
        };
        let (moves, shows) = step.tables(self.cells(attempt.skill));
        let seen = weigh(lanes, state, shows.map(f64::ln));
        normalised(lanes, advance(lanes, seen, moves.map(f64::ln))).ok_or_else(impossible_answer)
    }

    /// An answer for each row of `log`, and the true mastery behind it.
    pub fn simulate(&self, log: &Log, seed: u64) -> Result<(Vec<i8>, Vec<u32>)> {
        let (spec, n) = (self.spec(), log.person.len());
        spec.check(log)?;
        let (mut answers, mut states) = (vec![0; n], vec![0; n]);
        for (skill, rows) in log.rows_by_skill(spec.skills.len()).into_iter().enumerate() {
            let (cells, mut random) = (self.cells(skill), random(seed, skill as u64));
            let mut pick = |first: usize| draw(cells[first..][..2].iter().copied(), &mut random);
            for own in log.events(rows.into_iter()).chunk_by(Event::same_person) {
                let mut state = pick(Layout::initial(entry(log.group, own[0].person)));
                for &Event { row, .. } in own {
                    let answer = pick(spec.shows(entry(log.item, row), 0) as usize + 2 * state);
                    (answers[row as usize], states[row as usize]) = (answer as i8, state as u32);
                    state = pick(spec.moves(entry(log.resource, row)) as usize + 2 * state);
                }
            }
        }
        Ok((answers, states))
    }
}

impl Forecaster for Model {
    fn forecasts(&self, log: &Log, control: &Control) -> Result<Forecasts> {
        let (spec, chances) = (self.spec(), Column::zeros(2 * log.person.len()));
        self.walk(log, false, control, |skill, events, path| {
            for (event, [no, yes]) in events.iter().zip(&path.before) {
                let table =
                    &self.cells(skill)[spec.shows(entry(log.item, event.row), 0) as usize..];
                for answer in 0..2 {
                    let chance = no * table[answer] + yes * table[answer + 2];
                    chances.set(2 * event.row as usize + answer, chance);
                }
            }
        })?;
        let (categories, items) = (vec![2; spec.skills.len()], log.skill.to_vec());
        Ok(Forecasts { categories, items, chances: chances.finish(), width: 2 })
    }

    fn answers(&self, log: &Log, seed: u64) -> Result<Vec<i8>> {
        Ok(self.simulate(log, seed)?.0)
    }

    fn at(&self, values: Vec<f64>) -> Result<std::sync::Arc<dyn Forecaster>> {
        Ok(std::sync::Arc::new(self.with_values(values)?))
    }
}
