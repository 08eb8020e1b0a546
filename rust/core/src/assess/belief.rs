//! What is believed of one learner, whichever model holds the belief.

use serde::{Deserialize, Serialize};

use super::Exact;
use crate::model::State;
use crate::model::blim::{DONT_KNOW_MASTERED, DONT_KNOW_UNMASTERED};
use crate::{Names, Result};

/// What a learner did with a question.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Response {
    /// Nothing, which is no evidence.
    Skipped,
    /// They said that they do not know.
    DontKnow,
    /// They answered in this category: 0 is wrong and 1 is right, unless the item has more.
    #[serde(untagged)]
    Category(usize),
}

impl std::fmt::Display for Response {
    fn fmt(&self, to: &mut std::fmt::Formatter) -> std::fmt::Result {
        match self {
            Self::Skipped => write!(to, "skipped"),
            Self::DontKnow => write!(to, "don't know"),
            Self::Category(category) => write!(to, "{category}"),
        }
    }
}

/// The log-chance of "don't know" under a model that was fitted without it. `height` runs from 0
/// for those least likely to be right to 1 for those most likely.
pub fn log_dont_know(height: f64) -> f64 {
    (DONT_KNOW_UNMASTERED + height * (DONT_KNOW_MASTERED - DONT_KNOW_UNMASTERED)).ln()
}

/// What is believed of one learner.
pub trait Belief: Send + Sync {
    /// Takes responses to items as the evidence of one sitting, which teaches nothing.
    ///
    /// One by one or all at once, they give the same belief. An error changes nothing.
    fn observe(&mut self, answers: &[(usize, Response)]) -> Result<()>;

    /// Each skill's expected level, from 0 to 1.
    fn mastery(&self) -> Vec<f64>;

    /// The chance of each category of the next answer to `item`.
    fn chances(&self, item: usize) -> Vec<f64>;
}

/// Where a learner stands on a trait.
#[derive(Debug, Clone, PartialEq)]
pub struct Ability {
    /// The trait.
    pub name: String,
    /// The posterior mean.
    pub mean: f64,
    /// The posterior standard deviation.
    pub se: f64,
}

/// A belief that an adaptive test can start from. The defaults suit binary skills and items.
pub trait Testable: Belief {
    /// An independent copy.
    fn copy(&self) -> Box<dyn Testable>;

    /// What ties a stored test to the model.
    fn fingerprint(&self) -> &str;

    /// The items that can be asked.
    fn items(&self) -> &Names;

    /// The skills, in the order of [`Belief::mastery`].
    fn skills(&self) -> Vec<&str>;

    /// The positions of the skills that an item draws on.
    fn skills_of(&self, item: usize) -> Vec<usize>;

    /// What an answer to each of some items is expected to tell of the skills, in bits.
    fn information_gain(&self, items: &[usize]) -> Result<Vec<f64>>;

    /// The possible state with the fewest expected errors.
    fn state(&self) -> State;

    /// The skills that a learner at these levels learned last, and those they are ready to learn.
    fn fringes(&self, levels: &[u16]) -> [Vec<usize>; 2];

    /// The highest category of an answer to an item.
    fn top(&self, _item: usize) -> usize {
        1
    }

    /// The name of a category of answer to an item.
    fn answer_name(&self, _item: usize, category: usize) -> String {
        category.to_string()
    }

    /// The name of a level of a skill.
    fn level_name(&self, _skill: usize, level: usize) -> String {
        level.to_string()
    }

    /// A `summary` of the probabilities of each skill's levels.
    fn summarise(&self, summary: &dyn Fn(&[f64]) -> f64) -> Vec<f64> {
        self.mastery().into_iter().map(|mastery| summary(&[1.0 - mastery, mastery])).collect()
    }

    /// The learner's standing on each trait.
    fn abilities(&self) -> Vec<Ability> {
        Vec::new()
    }

    /// The whole joint posterior, if this belief has one. Rules that need it are refused otherwise.
    fn exact(&self) -> Option<&Exact> {
        None
    }
}
