//! One learner of a course, from the first day to the last.
//!
//! A [`CourseLearner`] holds answers by name and in the order of time. The belief follows from
//! those under whichever course it is given, so a learner outlives every refit and revision.

mod advice;
mod sitting;
mod stored;

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

pub use advice::{Influence, ToLearn, ToReview};

use crate::engine::switches::{Asked, Follower, Needs, Profile, follower};
use crate::model::course::Course;
use crate::{Result, error::fail};

/// The most answers of one learner.
const MAX_ANSWERS: usize = 1 << 24;
/// Times are within this many milliseconds of 1970.
const MAX_TIME: i64 = 1 << 52;

/// A covariate's value.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(untagged)]
pub enum Value {
    /// A number.
    Number(f64),
    /// A level, such as a class.
    Text(String),
}

/// What is known of a learner apart from their answers.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct About {
    /// Their grade at the first answer.
    pub grade: Option<f64>,
    /// Their covariates and their group, by the names of the columns.
    pub covariates: BTreeMap<String, Value>,
}

/// A question, and what it is under the learner's present course.
#[derive(Debug, Clone)]
struct Question {
    name: String,
    /// Its topics when it was answered, which stand in if the bank drops it.
    skills: Arc<[String]>,
    item: u32,
    needs: Source,
}

#[derive(Debug, Clone)]
enum Source {
    /// A place among the course's own.
    Course(u32),
    Own(Needs),
    /// The course has none of its topics any longer.
    Gone,
}

impl Question {
    fn new(course: &Course, name: String, mut skills: Arc<[String]>) -> Result<Self> {
        let (design, spec) = (&course.design, course.spec());
        let found = spec.items.find(&name);
        let item = found.unwrap_or(spec.items.len()) as u32;
        if let Some(at) = found.filter(|_| spec.has_bank || skills.is_empty()) {
            let banked = || spec.item_skills[at].iter().map(|&topic| &spec.skills[topic as usize]);
            if !banked().eq(&*skills) {
                skills = banked().cloned().collect();
            }
            return Ok(Self { name, skills, item, needs: Source::Course(design.item_needs[at]) });
        }
        if skills.is_empty() && spec.skills.find(&name).is_some() {
            skills = [name.clone()].into();
        }
        let known = skills.iter().filter_map(|skill| Some(spec.skills.find(skill)? as u32));
        let needs = match known.collect::<Vec<_>>()[..] {
            [] if skills.is_empty() => Source::Course(spec.skills.len() as u32),
            [] => Source::Gone,
            [topic] => Source::Course(topic),
            ref topics => Source::Own(design.links.needs([topics])?.remove(0)),
        };
        Ok(Self { name, skills, item, needs })
    }

    fn asked<'a>(&'a self, course: &'a Course, time: u32, practice: bool) -> Option<Asked<'a>> {
        let needs = match &self.needs {
            Source::Course(at) => &course.design.needs[*at as usize],
            Source::Own(needs) => needs,
            Source::Gone => return None,
        };
        Some(Asked { item: self.item, needs, time, practice })
    }
}

#[derive(Debug, Clone, Copy)]
struct Answer {
    question: u32,
    /// Milliseconds after the first answer.
    time: i64,
    right: bool,
    practice: bool,
    /// 48 bits of the hash of its key, or 0 for none.
    key: u64,
}

/// An answer as it arrives.
#[derive(Debug, Clone, Copy)]
pub struct Attempt<'a> {
    /// The question.
    pub item: &'a str,
    /// Its topics, if the bank may not know them.
    pub skills: &'a [String],
    /// Whether it was right.
    pub right: bool,
    /// Its time in seconds since 1970. By default that of the last answer.
    pub at: Option<f64>,
    /// Whether the learner could learn from it.
    pub practice: bool,
    /// What tells a second delivery of this answer from another answer.
    pub key: Option<&'a str>,
}

/// A learner's answers, and what a course makes of them.
pub struct CourseLearner {
    course: Arc<Course>,
    about: About,
    profile: Profile,
    questions: Vec<Question>,
    answers: Vec<Answer>,
    /// The time of the first answer in milliseconds since 1970, once any answer had a time.
    began: Option<i64>,
    belief: Box<dyn Follower>,
}

fn milliseconds(seconds: f64) -> Result<i64> {
    match (seconds * 1e3).round() {
        time if time.abs() < MAX_TIME as f64 => Ok(time as i64),
        _ => fail!(Data, "at is {seconds} seconds from 1970, which is no time of a learner"),
    }
}

fn seconds(milliseconds: i64) -> u32 {
    (milliseconds / 1000).clamp(0, u32::MAX.into()) as u32
}

impl CourseLearner {
    /// A learner without answers. Covariates that the course does not know have no effect.
    pub fn new(course: Arc<Course>, about: About) -> Self {
        let values =
            course.spec().covariates.iter().zip(0..).filter_map(|(covariate, at)| {
                match (about.covariates.get(&covariate.name)?, &covariate.level) {
                    (Value::Number(value), None) => Some((at, *value)),
                    (Value::Text(text), Some(level)) if text == level => Some((at, 1.0)),
                    _ => None,
                }
            });
        let (profile, mut belief) =
            (course.profile(about.grade, values), follower(course.engine().0));
        belief.reset(course.engine(), &profile);
        Self {
            course,
            about,
            profile,
            questions: Vec::new(),
            answers: Vec::new(),
            began: None,
            belief,
        }
    }

    /// The number of answers.
    pub fn n_answers(&self) -> usize {
        self.answers.len()
    }

    fn last_time(&self) -> i64 {
        self.answers.last().map_or(0, |last| last.time)
    }

    fn take(&self, belief: &mut dyn Follower, answer: &Answer) {
        let question = &self.questions[answer.question as usize];
        if let Some(asked) = question.asked(&self.course, seconds(answer.time), answer.practice) {
            belief.observe(self.course.engine(), asked, answer.right);
        }
    }

    /// The belief after the first `n` answers.
    fn replayed(&self, n: usize) -> Box<dyn Follower> {
        let mut belief = follower(self.course.engine().0);
        belief.reset(self.course.engine(), &self.profile);
        self.answers[..n].iter().for_each(|answer| self.take(&mut *belief, answer));
        belief
    }

    /// Takes an answer at its place in time, unless its key was seen before.
    pub fn record(&mut self, attempt: Attempt) -> Result<()> {
        let hash = |key: &str| (xxhash_rust::xxh3::xxh3_64(key.as_bytes()) >> 16).max(1);
        let (key, at) = (attempt.key.map_or(0, hash), attempt.at.map(milliseconds).transpose()?);
        if key != 0 && self.answers.iter().any(|answer| answer.key == key) {
            return Ok(());
        }
        if self.answers.len() == MAX_ANSWERS {
            fail!(TooLarge, "a learner holds at most {MAX_ANSWERS} answers");
        }
        let new = Question::new(&self.course, attempt.item.into(), attempt.skills.into())?;
        let is_same = |old: &Question| {
            old.item == new.item && old.name == new.name && old.skills == new.skills
        };
        let question = self.questions.iter().rposition(is_same).unwrap_or(self.questions.len());
        if question == self.questions.len() {
            self.questions.push(new);
        }
        let mut time = at.map_or(self.last_time(), |at| at - *self.began.get_or_insert(at));
        let place = self.answers.partition_point(|answer| answer.time <= time);
        if time < 0 {
            self.answers.iter_mut().for_each(|answer| answer.time -= time);
            (self.began, time) = (at, 0);
        }
        let Attempt { right, practice, .. } = attempt;
        let answer = Answer { question: question as u32, time, right, practice, key };
        self.answers.insert(place, answer);
        if place + 1 < self.answers.len() {
            self.belief = self.replayed(self.answers.len());
        } else if let Some(asked) =
            self.questions[question].asked(&self.course, seconds(time), practice)
        {
            self.belief.observe(self.course.engine(), asked, right);
        }
        Ok(())
    }

    /// Calls `read` with the belief from the answers until `at`, and the seconds since the first.
    fn as_of<T>(&self, at: Option<f64>, read: impl FnOnce(&dyn Follower, u32) -> T) -> Result<T> {
        let at = at.map(milliseconds).transpose()?;
        let time = at.zip(self.began).map_or(self.last_time(), |(at, began)| at - began);
        Ok(match self.answers.partition_point(|answer| answer.time <= time) {
            n if n == self.answers.len() => read(&*self.belief, seconds(time)),
            n => read(&*self.replayed(n), seconds(time)),
        })
    }

    /// The chance of a right answer in practice.
    pub fn chance(&self, item: &str, skills: &[String], at: Option<f64>) -> Result<f64> {
        let (course, mut question) =
            (&*self.course, Question::new(&self.course, item.into(), skills.into())?);
        if let Source::Gone = question.needs {
            question.needs = Source::Course(course.spec().skills.len() as u32);
        }
        self.as_of(at, |belief, time| {
            let asked = question.asked(course, time, true).expect("it has a topic");
            belief.forecast(course.engine(), asked).chance.into()
        })
    }

    /// Each topic's mastery.
    pub fn mastery(&self, at: Option<f64>) -> Result<Vec<f64>> {
        self.as_of(at, |belief, time| self.course.view(belief, time).means())
    }
}
