//! What a learner should practise and review, and why a belief is what it is.
//!
//! A topic's *worth* is what an attempt at it adds to the mastery that will be left after
//! [`HORIZON`] days, in the best run of a few attempts. So a fresh switch that would fade is worth
//! making last, and a topic that is not ready or already known is worth little. That is raised for
//! the topics that it would open up, and lowered by a run of failures.

use super::{CourseLearner, seconds};
use crate::engine::switches::{Asked, Follower, View};
use crate::model::course::Course;
use crate::{Result, error::fail};

/// The days for which what is learned should last.
const HORIZON: f32 = 30.0;
/// The longest run of attempts that is looked ahead.
const LOOK_AHEAD: usize = 4;
/// A topic that is opened up counts as this much of one that is learned.
const OPENING: f32 = 0.1;
/// So many failures in a row halve a topic's worth.
const PATIENCE: f32 = 4.0;
/// From this mastery on, a topic is no longer to be learned.
const KNOWN: f64 = 0.8;
/// A topic is due when it has lost this share of its mastery, or half of what can fade.
const DUE_LOSS: f64 = 0.1;
const DAY: f64 = 86_400.0;

/// A topic that is not yet known.
pub struct ToLearn {
    /// Its position.
    pub skill: usize,
    /// The chance that it is mastered.
    pub mastery: f64,
    /// The chance that its prerequisites are.
    pub ready: f64,
}

/// A topic that was learned and can fade.
pub struct ToReview {
    /// Its position.
    pub skill: usize,
    /// The chance that it is mastered.
    pub mastery: f64,
    /// When to review it, in seconds since 1970, if the learner and the course know of time.
    pub due: Option<f64>,
}

/// What one answer did to the belief in a topic.
pub struct Influence<'a> {
    /// The question.
    pub item: &'a str,
    /// Whether it was right.
    pub right: bool,
    /// When it was given, in seconds since 1970.
    pub time: Option<f64>,
    /// The mastery after it, less that before it.
    pub change: f64,
    /// The mastery after it.
    pub mastery: f64,
}

fn worths(course: &Course, belief: &dyn Follower, view: &View, time: u32) -> Vec<f32> {
    let (design, n) = (&course.design, view.mastery.len());
    let mut opened = vec![0.0; n];
    for (topic, hard) in design.links.hard[..n].iter().enumerate().filter(|pair| !pair.1.is_empty())
    {
        let waiting = 1.0 - view.mean(view.ready[topic]) as f32;
        hard.iter().for_each(|&before| opened[before] += waiting / hard.len() as f32);
    }
    let item = design.spec.items.len() as u32;
    let asked: Vec<_> =
        design.needs[..n].iter().map(|needs| Asked { item, needs, time, practice: true }).collect();
    let gains = belief.gains(course.engine(), view, &asked, (HORIZON, LOOK_AHEAD));
    let worth = |(topic, gain): (usize, f32)| {
        let run = belief.on_topic(topic);
        let failures = run.rights.trailing_zeros().min(run.attempts) as f32;
        gain * (1.0 + OPENING * opened[topic]) / (1.0 + (failures / PATIENCE).powi(2))
    };
    gains.into_iter().enumerate().map(worth).collect()
}

impl CourseLearner {
    /// The topics of `goal` and their hard ancestors, or all topics if there is no goal.
    fn towards(&self, goal: &[usize]) -> Result<Vec<bool>> {
        let (links, n) = (&self.course.design.links, self.course.spec().skills.len());
        if goal.iter().any(|&topic| topic >= n) {
            fail!(Model, "a goal must be among the course's {n} topics");
        }
        let mut is_on_the_way = vec![goal.is_empty(); n];
        goal.iter().for_each(|&topic| is_on_the_way[topic] = true);
        for &topic in links.order.iter().rev() {
            if is_on_the_way[topic] {
                links.hard[topic].iter().for_each(|&before| is_on_the_way[before] = true);
            }
        }
        Ok(is_on_the_way)
    }

    /// The topics that are not yet known, the most worthwhile first. With a `goal`, only those on
    /// the way there, and each after its prerequisites.
    pub fn to_learn(&self, goal: &[usize], at: Option<f64>) -> Result<Vec<ToLearn>> {
        let (is_on_the_way, links) = (self.towards(goal)?, &self.course.design.links);
        self.as_of(at, |belief, time| {
            let view = self.course.view(belief, time);
            let (mut worths, mastery) = (worths(&self.course, belief, &view, time), view.means());
            let is_open = |&topic: &usize| is_on_the_way[topic] && mastery[topic] < KNOWN;
            let mut topics: Vec<_> = links.order.iter().copied().filter(is_open).collect();
            // A prerequisite comes as early as anything that needs it, and the sort keeps ties.
            for &topic in topics.iter().rev().filter(|_| !goal.is_empty()) {
                links.hard[topic]
                    .iter()
                    .for_each(|&before| worths[before] = worths[before].max(worths[topic]));
            }
            topics.sort_by(|&one, &other| worths[other].total_cmp(&worths[one]));
            let row = |skill| ToLearn {
                skill,
                mastery: mastery[skill],
                ready: view.mean(view.ready[skill]),
            };
            topics.into_iter().map(row).collect()
        })
    }

    /// The topics that were probably mastered when last practised and can fade, the soonest first.
    pub fn to_review(&self, at: Option<f64>) -> Result<Vec<ToReview>> {
        let (curriculum, tables) = self.course.engine();
        self.as_of(at, |belief, time| {
            // What was fresh then is found from the last time at which anything was seen.
            let seen = time.min(seconds(self.last_time()));
            let (then, mastery) =
                (self.course.view(belief, seen), self.course.view(belief, time).means());
            let mut rows = Vec::new();
            for (skill, switch) in then.switches.iter().enumerate() {
                let (last, rate) =
                    (belief.on_topic(skill).time, f64::from(tables.fade[skill]) / DAY);
                let since =
                    if curriculum.timed { f64::from(seen.saturating_sub(last)) } else { 0.0 };
                let lasting = then.mean(then.mastery[skill] * (1.0 - switch.fresh));
                let fresh =
                    then.mean(then.mastery[skill] * switch.fresh) * (rate * since).min(10.0).exp();
                let fresh = fresh.min(1.0 - lasting);
                if fresh > 0.0 && lasting + fresh > 0.5 {
                    let lost = (DUE_LOSS * (lasting + fresh) / fresh).min(0.5);
                    rows.push((f64::from(last) - (-lost).ln_1p() / rate, skill));
                }
            }
            rows.sort_by(|one, other| one.0.total_cmp(&other.0));
            let began = self.began.filter(|_| curriculum.timed);
            let row = |(due, skill): (f64, usize)| {
                let due = began.map(|began| began as f64 / 1e3 + due.min(u32::MAX.into()));
                ToReview { skill, mastery: mastery[skill], due }
            };
            rows.into_iter().map(row).collect()
        })
    }

    /// The question to practise: on the topic of most worth, among its questions that were put
    /// least often, the one that best tells masters from others.
    pub fn next_item(&self, goal: &[usize], at: Option<f64>) -> Result<usize> {
        let (course, is_on_the_way) = (&*self.course, self.towards(goal)?);
        let questions = &course.design.topic_items;
        let found = self.as_of(at, |belief, time| {
            let view = course.view(belief, time);
            let worths = worths(course, belief, &view, time);
            let topics = (0..worths.len())
                .filter(|&topic| is_on_the_way[topic] && !questions[topic].is_empty());
            let own =
                &questions[topics.min_by(|&one, &other| worths[other].total_cmp(&worths[one]))?];
            let fewest = own.iter().map(|&item| belief.on_item(item).attempts).min()?;
            let fresh: Vec<_> = own
                .iter()
                .copied()
                .filter(|&item| belief.on_item(item).attempts == fewest)
                .collect();
            let asked: Vec<_> = fresh.iter().map(|&item| course.asked(item, time, true)).collect();
            Some(fresh[crate::arg_max(belief.information(course.engine(), &view, &asked))])
        })?;
        let Some(item) = found else {
            fail!(Model, "the course has no question on these topics; give it items=, or fit it")
        };
        Ok(item)
    }

    /// What each answer did to the belief in a topic when it came, the largest change first.
    pub fn explain(&self, skill: usize) -> Result<Vec<Influence<'_>>> {
        self.towards(&[skill])?;
        let (course, mut belief, mut found) = (&*self.course, self.replayed(0), Vec::new());
        let (item, needs) = (course.spec().items.len() as u32, &course.design.needs[skill]);
        for answer in &self.answers {
            let asked = Asked { item, needs, time: seconds(answer.time), practice: true };
            let before = f64::from(belief.forecast(course.engine(), asked).mastery);
            self.take(&mut *belief, answer);
            let mastery = f64::from(belief.forecast(course.engine(), asked).mastery);
            found.push(Influence {
                item: &self.questions[answer.question as usize].name,
                right: answer.right,
                time: self.began.map(|began| (began + answer.time) as f64 / 1e3),
                change: mastery - before,
                mastery,
            });
        }
        found.retain(|influence| influence.change != 0.0);
        found.sort_by(|one, other| other.change.abs().total_cmp(&one.change.abs()));
        Ok(found)
    }
}
