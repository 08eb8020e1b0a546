//! A learner of a course in an adaptive test, in which nothing is learned and no time passes.

use std::sync::Arc;

use super::{CourseLearner, seconds};
use crate::assess::{Ability, Belief, Response, Testable};
use crate::engine::switches::{Asked, Follower, levels};
use crate::model::State;
use crate::model::course::Course;
use crate::numeric::grid::Grid;
use crate::{Names, Result, error::fail};

struct Sitting {
    course: Arc<Course>,
    belief: Box<dyn Follower>,
    time: u32,
}

impl CourseLearner {
    /// The start of a test over the bank, just after the last answer.
    pub fn sitting(&self) -> Result<Box<dyn Testable>> {
        if self.course.spec().items.is_empty() {
            fail!(Model, "this course has no questions yet; give it items=, or fit it");
        }
        let (course, belief) = (self.course.clone(), self.belief.copy());
        Ok(Box::new(Sitting { course, belief, time: seconds(self.last_time()) }))
    }
}

impl Sitting {
    fn asked(&self, item: usize) -> Asked<'_> {
        self.course.asked(item, self.time, false)
    }
}

impl Belief for Sitting {
    fn observe(&mut self, answers: &[(usize, Response)]) -> Result<()> {
        for &(item, response) in answers.iter().filter(|answer| answer.1 != Response::Skipped) {
            let asked = self.course.asked(item, self.time, false);
            self.belief.observe(self.course.engine(), asked, response == Response::Category(1));
        }
        Ok(())
    }

    fn mastery(&self) -> Vec<f64> {
        self.course.view(&*self.belief, self.time).means()
    }

    fn chances(&self, item: usize) -> Vec<f64> {
        let right = f64::from(self.belief.forecast(self.course.engine(), self.asked(item)).chance);
        vec![1.0 - right, right]
    }
}

impl Testable for Sitting {
    fn copy(&self) -> Box<dyn Testable> {
        Box::new(Self { course: self.course.clone(), belief: self.belief.copy(), time: self.time })
    }

    fn fingerprint(&self) -> &str {
        self.course.fingerprint()
    }

    fn items(&self) -> &Names {
        &self.course.spec().items
    }

    fn skills(&self) -> Vec<&str> {
        self.course.spec().skills.iter().map(String::as_str).collect()
    }

    fn skills_of(&self, item: usize) -> Vec<usize> {
        self.course.spec().item_skills[item].iter().map(|&topic| topic as usize).collect()
    }

    fn information_gain(&self, items: &[usize]) -> Result<Vec<f64>> {
        let asked: Vec<_> = items.iter().map(|&item| self.asked(item)).collect();
        let view = self.course.view(&*self.belief, self.time);
        Ok(self.belief.information(self.course.engine(), &view, &asked))
    }

    fn state(&self) -> State {
        let (view, links) = (self.course.view(&*self.belief, self.time), &self.course.design.links);
        let (mut levels, mut log_chances) = (vec![0; view.mastery.len()], [0.0; 16]);
        for &topic in &links.order {
            if links.hard[topic].iter().all(|&before| levels[before] == 1) {
                let (odds, is_known) =
                    (view.switches[topic].odds, view.mean(view.mastery[topic]) > 0.5);
                levels[topic] = u16::from(is_known);
                let chance = if is_known { odds } else { Grid::ONE } / (odds + 1.0);
                log_chances
                    .iter_mut()
                    .zip(chance.0)
                    .for_each(|(log, chance)| *log += f64::from(chance).ln());
            }
        }
        let joint = view
            .weights
            .0
            .iter()
            .zip(log_chances)
            .map(|(&weight, log)| f64::from(weight) * log.exp());
        State { levels, probability: joint.sum::<f64>().min(1.0) }
    }

    fn fringes(&self, levels: &[u16]) -> [Vec<usize>; 2] {
        let (hard, topics) = (&self.course.design.links.hard, 0..levels.len());
        let mut is_needed = vec![false; levels.len()];
        for topic in topics.clone().filter(|&topic| levels[topic] == 1) {
            hard[topic].iter().for_each(|&before| is_needed[before] = true);
        }
        let is_ready = |topic: usize| hard[topic].iter().all(|&before| levels[before] == 1);
        [
            topics.clone().filter(|&topic| levels[topic] == 1 && !is_needed[topic]).collect(),
            topics.filter(|&topic| levels[topic] == 0 && is_ready(topic)).collect(),
        ]
    }

    fn abilities(&self) -> Vec<Ability> {
        let weights = self.belief.weights();
        let mean = weights.dot(levels());
        let variance = weights.dot((levels() - mean) * (levels() - mean));
        vec![Ability { name: "level".into(), mean: mean.into(), se: variance.sqrt().into() }]
    }
}
