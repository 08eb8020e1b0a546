//! Learners drawn from a course, and a course with a log as the checks see it.

use std::sync::Arc;

use rand::RngExt;
use rayon::prelude::*;

use super::{Course, Log, Sequences};
use crate::Result;
use crate::answers::sequences;
use crate::engine::switches::{Asked, Follower, follower};
use crate::model::tracing::{Forecaster, Forecasts};
use crate::numeric::column::Column;
use crate::numeric::grid::POINTS;
use crate::runtime::{Control, Random, draw, random};

#[derive(Clone, Copy, PartialEq)]
enum Position {
    Off,
    /// On, and last seen so at this tick.
    Fresh(u32),
    Lasting,
}

/// One learner's true level and switches. A switch is drawn when it is first needed.
struct Truth {
    level: usize,
    switches: hashbrown::HashMap<u32, Position>,
    random: Random,
}

impl Truth {
    fn happens(&mut self, chance: f32) -> bool {
        self.random.random::<f32>() < chance
    }

    /// Whether the answer is right and its topics are mastered. The learning follows.
    fn answer(
        &mut self,
        course: &Course,
        belief: &dyn Follower,
        asked: Asked,
        tick: u32,
    ) -> (bool, bool) {
        let (engine @ (curriculum, tables), level) = (course.engine(), self.level);
        let (mut is_ready, mut is_mastered) = (true, true);
        for (place, need) in asked.needs.all.iter().enumerate() {
            let topic = need.topic as usize;
            let position = match self.switches.get(&need.topic).copied() {
                None => {
                    let odds = belief.switch(engine, topic, asked.time).odds.0[level];
                    if self.happens(odds / (1.0 + odds)) {
                        Position::Lasting
                    } else {
                        Position::Off
                    }
                }
                Some(Position::Fresh(since)) => {
                    let kept = (-tables.decay(topic, tick - since)).exp();
                    if self.happens(kept) { Position::Fresh(tick) } else { Position::Off }
                }
                Some(position) => position,
            };
            self.switches.insert(need.topic, position);
            if position == Position::Off && self.happens(tables.strength(need)) {
                (is_mastered, is_ready) = (false, is_ready && place < asked.needs.n_own);
            }
        }
        let outlook = belief.outlook(engine, asked);
        let right = self.happens(if is_mastered {
            1.0 - outlook.slip.0[level]
        } else {
            outlook.guess.0[level]
        });
        if curriculum.learning && asked.practice {
            let learn = outlook.learn.0[level] * if is_ready { 1.0 } else { 1.0 - tables.blocked };
            for need in asked.needs.own() {
                let before = self.switches[&need.topic];
                let position = match before {
                    Position::Off if self.happens(learn) => Position::Fresh(tick),
                    Position::Fresh(_) if self.happens(tables.last[need.topic as usize]) => {
                        Position::Lasting
                    }
                    position => position,
                };
                self.switches.insert(need.topic, position);
            }
            if self.happens(tables.drift) {
                self.level = if self.happens(0.5) {
                    level.saturating_sub(1)
                } else {
                    (level + 1).min(POINTS - 1)
                };
            }
        }
        (right, is_mastered)
    }
}

impl Course {
    /// New answers to the questions of a log, and whether each one's topics were mastered.
    pub fn simulate(
        &self,
        log: &Sequences,
        seed: u64,
        control: &Control,
    ) -> Result<(Vec<i8>, Vec<bool>)> {
        let (engine, drawn) = (self.engine(), Column::zeros(log.rows.len()));
        log.people.par_iter().enumerate().try_for_each_init(
            || follower(engine.0),
            |belief, (stream, person)| {
                belief.reset(engine, &person.profile);
                let mut random = random(seed, stream as u64);
                let level = draw(belief.weights().0.into_iter().map(f64::from), &mut random);
                let mut truth = Truth { level, switches: hashbrown::HashMap::new(), random };
                for (before, at) in
                    (0..).zip(person.rows.clone().filter(|&at| log.rows[at].answer >= 0))
                {
                    let asked = log.rows[at].asked(&log.needs);
                    let (right, is_mastered) =
                        truth.answer(self, &**belief, asked, engine.0.tick(asked.time, before));
                    belief.observe(engine, asked, right);
                    drawn.set(
                        log.places[at] as usize,
                        f64::from(2 * u8::from(is_mastered) + u8::from(right)),
                    );
                }
                control.check()
            },
        )?;
        Ok(drawn.finish().into_iter().map(|code| (code as i8 % 2, code >= 2.0)).unzip())
    }
}

/// A course with the columns of one log that only it reads. The checks take topics for items.
#[derive(Clone)]
pub struct WithLog {
    course: Arc<Course>,
    columns: Arc<Columns>,
}

struct Columns {
    person: Vec<u32>,
    skill_sets: Vec<Vec<u32>>,
    time: Vec<f64>,
    practice: Vec<bool>,
    grade: Vec<f64>,
    covariates: Vec<(Vec<u32>, Vec<f64>)>,
}

/// A column at some places, or all of it if there are none.
fn gathered<T: Copy>(column: &[T], places: &[u32]) -> Vec<T> {
    match places {
        [] => column.to_vec(),
        _ => places.iter().filter_map(|&at| column.get(at as usize).copied()).collect(),
    }
}

impl WithLog {
    /// Keeps the columns of `log`.
    pub fn new(course: Arc<Course>, log: &Log) -> Self {
        let columns = Columns {
            person: log.common.person.to_vec(),
            skill_sets: log.skill_sets.to_vec(),
            time: log.time.to_vec(),
            practice: log.practice.to_vec(),
            grade: log.grade.to_vec(),
            covariates: log.covariates.iter().map(|own| (own.0.to_vec(), own.1.to_vec())).collect(),
        };
        Self { course, columns: Arc::new(columns) }
    }

    fn sequences(&self, common: &sequences::Log) -> Result<Sequences> {
        let (own, rows) = (&*self.columns, common.origin);
        let mut people = vec![0; if rows.is_empty() { 0 } else { common.weights.len() }];
        for (&person, &row) in common.person.iter().zip(rows) {
            people[person as usize] = own.person[row as usize];
        }
        let covariates: Vec<_> = own
            .covariates
            .iter()
            .map(|own| (gathered(&own.0, &people), gathered(&own.1, &people)))
            .collect();
        let log = Log {
            common: *common,
            skill_sets: &own.skill_sets,
            time: &gathered(&own.time, rows),
            practice: &gathered(&own.practice, rows),
            grade: &gathered(&own.grade, rows),
            covariates: covariates.iter().map(|own| (&own.0[..], &own.1[..])).collect(),
        };
        Sequences::new(&self.course, &log)
    }
}

impl Forecaster for WithLog {
    fn forecasts(&self, log: &sequences::Log, control: &Control) -> Result<Forecasts> {
        let [_, chance] = self.course.predict(&self.sequences(log)?, control)?;
        Ok(Forecasts {
            categories: vec![2; self.course.spec().skills.len()],
            items: log.skill.iter().map(|&set| self.columns.skill_sets[set as usize][0]).collect(),
            chances: chance.into_iter().flat_map(|right| [1.0 - right, right]).collect(),
            width: 2,
        })
    }

    fn answers(&self, log: &sequences::Log, seed: u64) -> Result<Vec<i8>> {
        Ok(self.course.simulate(&self.sequences(log)?, seed, &Control::default())?.0)
    }

    fn at(&self, values: Vec<f64>) -> Result<Arc<dyn Forecaster>> {
        Ok(Arc::new(Self { course: Arc::new(self.course.with_values(values)?), ..self.clone() }))
    }
}
