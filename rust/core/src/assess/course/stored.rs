//! A learner of a course as JSON, which names things and depends on no course.
//! `docs/formats.md` describes it.

use std::borrow::Cow;
use std::fmt::Write;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{About, Answer, CourseLearner, MAX_ANSWERS, MAX_TIME, Question};
use crate::model::course::Course;
use crate::model::store::check_header;
use crate::{Error, Result};

const FORMAT: &str = "learnspace course learner";
const VERSION: u64 = 1;
/// An answer's mark, by `2 * practice + right`.
const MARKS: [u8; 4] = *b"wrWR";
const KEY_DIGITS: usize = 12;

/// Some topics, how the names of their questions all begin, and how each goes on.
type Questions<'a> = (Cow<'a, [String]>, Cow<'a, str>, Vec<Cow<'a, str>>);

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Stored<'a> {
    format: Cow<'a, str>,
    version: u64,
    about: Cow<'a, About>,
    questions: Vec<Questions<'a>>,
    began: Option<i64>,
    /// The milliseconds in a unit of `pauses`.
    unit: u32,
    /// For each answer, its place among all the questions and the time since the one before.
    asked: Vec<u32>,
    pauses: Vec<u64>,
    marks: String,
    /// For each answer, its key's hash or a dash.
    keys: String,
}

/// The bytes with which all of some sorted names begin.
fn shared_start(first: &str, last: &str) -> usize {
    first.floor_char_boundary(
        first.bytes().zip(last.bytes()).take_while(|(one, other)| one == other).count(),
    )
}

impl CourseLearner {
    /// The learner's evidence.
    pub fn to_json(&self) -> String {
        let mut sorted: Vec<_> = self.questions.iter().zip(0..).collect();
        sorted.sort_unstable_by_key(|(question, _)| (&question.skills, &question.name));
        let mut places = vec![0; sorted.len()];
        sorted.iter().zip(0..).for_each(|((_, old), new)| places[*old] = new);
        let questions = sorted.chunk_by(|one, other| one.0.skills == other.0.skills).map(|alike| {
            let (first, last) = (alike[0].0, alike[alike.len() - 1].0);
            let shared = shared_start(&first.name, &last.name);
            let ends = alike.iter().map(|(question, _)| question.name[shared..].into());
            (first.skills[..].into(), first.name[..shared].into(), ends.collect())
        });
        let unit = if self.answers.iter().all(|answer| answer.time % 1000 == 0) { 1000 } else { 1 };
        let (mut before, mut keys) = (0, String::new());
        let pause = |answer: &Answer| {
            (answer.time - std::mem::replace(&mut before, answer.time)) as u64 / u64::from(unit)
        };
        let mark = |answer: &Answer| {
            char::from(MARKS[2 * usize::from(answer.practice) + usize::from(answer.right)])
        };
        for answer in &self.answers {
            match answer.key {
                0 => keys.push('-'),
                key => write!(keys, "{key:0KEY_DIGITS$x}").expect("a string takes any text"),
            }
        }
        let stored = Stored {
            format: FORMAT.into(),
            version: VERSION,
            about: Cow::Borrowed(&self.about),
            questions: questions.collect(),
            began: self.began,
            unit,
            asked: self.answers.iter().map(|answer| places[answer.question as usize]).collect(),
            pauses: self.answers.iter().map(pause).collect(),
            marks: self.answers.iter().map(mark).collect(),
            keys,
        };
        serde_json::to_string(&stored).expect("the keys are text")
    }

    /// Opens a learner under any course.
    pub fn from_json(course: Arc<Course>, text: &str) -> Result<Self> {
        let damaged = |cause: String| {
            Error::Model(format!("cannot open this as a learner of a course: {cause}"))
        };
        let stored = match serde_json::from_str::<Stored>(text) {
            Ok(stored) if stored.format == FORMAT && stored.version == VERSION => stored,
            other => {
                check_header(text, FORMAT, VERSION).map_err(damaged)?;
                return Err(damaged(
                    other.err().map_or_else(String::new, |error| error.to_string()),
                ));
            }
        };
        let mut learner = Self::new(course, stored.about.as_ref().clone());
        learner.questions.reserve(stored.questions.iter().map(|(_, _, ends)| ends.len()).sum());
        for (skills, start, ends) in &stored.questions {
            let skills = Arc::<[String]>::from(&skills[..]);
            for end in ends {
                let name = [start.as_ref(), end].concat();
                learner.questions.push(Question::new(&learner.course, name, skills.clone())?);
            }
        }
        let unfit = || damaged("its answers do not fit each other".into());
        learner.answers = stored.answers(learner.questions.len()).ok_or_else(unfit)?;
        learner.began = stored.began;
        learner.belief = learner.replayed(learner.answers.len());
        Ok(learner)
    }
}

impl Stored<'_> {
    fn answers(&self, n_questions: usize) -> Option<Vec<Answer>> {
        let n = self.asked.len();
        let is_timely = self.began.is_none_or(|began| began.unsigned_abs() < MAX_TIME as u64);
        if [self.pauses.len(), self.marks.len()] != [n; 2] || n > MAX_ANSWERS || !is_timely {
            return None;
        }
        let (mut answers, mut time, mut keys) = (Vec::with_capacity(n), 0u64, &self.keys[..]);
        for ((&question, &pause), mark) in
            self.asked.iter().zip(&self.pauses).zip(self.marks.bytes())
        {
            time = pause.checked_mul(self.unit.into())?.checked_add(time)?;
            let mut key = 0;
            if let Some(rest) = keys.strip_prefix('-') {
                keys = rest;
            } else {
                let (digits, rest) = keys.split_at_checked(KEY_DIGITS)?;
                (key, keys) = (u64::from_str_radix(digits, 16).ok()?, rest);
            }
            let mark = MARKS.iter().position(|&own| own == mark)?;
            if question as usize >= n_questions || time > 2 * MAX_TIME as u64 {
                return None;
            }
            answers.push(Answer {
                question,
                time: time as i64,
                right: mark % 2 == 1,
                practice: mark >= 2,
                key,
            });
        }
        keys.is_empty().then_some(answers)
    }
}
