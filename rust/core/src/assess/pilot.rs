//! Pilot items: mixed into a test at random places, logged, and not scored.
//!
//! They have a random stream of their own and count towards no limit, so the scored questions are
//! those of a test without them.

use rand::RngExt;
use rand::seq::{IndexedRandom, SliceRandom};

use super::{Assessment, Question};
use crate::runtime::random;

const STREAM: u64 = u64::MAX;

impl Assessment {
    /// The pilot question that is due, if one is. When the rest `is_over`, all that remain are.
    pub(super) fn pilot_question(&self, is_over: bool) -> Option<Question> {
        let settings = &self.plan.settings;
        if settings.pilot.is_empty() {
            return None;
        }
        let length = self.plan.usual_length();
        let n = settings.n_pilot.unwrap_or(length.div_ceil(2).max(1)).min(settings.pilot.len());

        // Each comes after so many scored questions, and never first.
        let random = &mut random(self.seed, STREAM);
        let mut places: Vec<_> = (0..n).map(|_| random.random_range(1..length.max(2))).collect();
        places.sort_unstable();
        let place = *places.get(self.history.len() - self.length())?;
        if place > self.length() && !is_over {
            return None;
        }
        let mut items: Vec<_> = settings.pilot.iter().collect();
        items.shuffle(random);
        let is_fresh = |item: &&String| self.history.iter().all(|old| old.question.item != **item);
        let item = items.into_iter().find(is_fresh)?;
        let instance = self.plan.instances(item).and_then(|all| all.choose(random)).cloned();
        Some(Question { item: item.clone(), instance })
    }
}
