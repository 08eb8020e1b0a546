//! What a test designer chooses. Items and variables are named, so settings can be stored.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

/// The question limit of the default stopping rule.
pub(super) const USUAL_LENGTH: usize = 30;

/// One of an item's interchangeable questions.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(untagged)]
pub enum Instance {
    /// Its text, or a textual key.
    Text(String),
    /// A numeric key.
    Number(i64),
}

/// A level of a variable.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(untagged)]
pub enum Level {
    /// By its name.
    Name(String),
    /// By its position, from 0.
    Position(usize),
}

/// That each of some variables is at the given level.
pub type Hypothesis = BTreeMap<String, Level>;

/// Each item's instances.
pub type Pool = BTreeMap<String, Vec<Instance>>;

/// How a cheap rule rates an item for one of its skills, under the current posterior.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Utility {
    /// `P(right | master) - P(right | non-master)`.
    SuccessGap,
    /// `P(master | right) - P(master | not right)`.
    PredictiveGap,
    /// Sensitivity and specificity, weighted by how likely mastery is:
    /// `P(right, master) + P(not right, non-master)`.
    Agreement,
}

/// How the next item is chosen: the highest score wins. Without `targets`, rules aim at the
/// reported variables.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
pub enum Select {
    /// The mutual information between the answer and the targets together.
    InformationGain {
        /// The variables to learn about.
        targets: Option<Vec<String>>,
    },
    /// The expected weight of evidence for a hypothesis, if it holds (Good and Card, 1971).
    WeightOfEvidence(Hypothesis),
    /// The expected fall in the sum of the targets' variances.
    PosteriorVariance {
        /// The variables to learn about.
        targets: Option<Vec<String>>,
    },
    /// The expected fall in the number of targets whose most likely level is wrong.
    ClassificationError {
        /// The variables to learn about.
        targets: Option<Vec<String>>,
    },
    /// A utility over the item's skills.
    Utility {
        /// How one skill is rated.
        kind: Utility,
        /// Whether the ratings are summed, or else the largest is taken.
        sum: bool,
    },
    /// The entropy of the item's most uncertain skill.
    MostUncertain,
    /// Favours the skill that has had the fewest questions.
    RoundRobin,
    /// Favours items whose skills overlap least with those of the questions so far.
    LeastSimilar,
    /// Any item.
    Random,
    /// The caller gives the scores.
    Custom,
}

/// When a test ends.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
pub enum Stop {
    /// The reported state has at least this probability.
    Probability(f64),
    /// The entropy is at most this many bits.
    Entropy(f64),
    /// Every reported variable has a level of at least this probability.
    Decided(f64),
    /// No question left would gain this many bits.
    Gain(f64),
    /// Every trait's posterior standard deviation is at most this.
    StandardError(f64),
    /// This many questions were put, without the pilot ones.
    Questions(usize),
    /// Wald's sequential probability ratio test of a hypothesis.
    Sprt {
        /// What passing means.
        hypothesis: Hypothesis,
        /// The chance of passing a learner for whom it does not hold.
        false_pass: f64,
        /// The chance of failing one for whom it does.
        false_fail: f64,
    },
    /// Any of these.
    Any(Vec<Stop>),
    /// All of these.
    All(Vec<Stop>),
}

/// Limits on the number of questions from a content area.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Quota {
    /// The area's items.
    pub items: Vec<String>,
    /// The test goes on until it has put this many, unless it meets a question limit first.
    pub least: usize,
    /// It puts no more than this many.
    pub most: Option<usize>,
}

/// All but the model and the seed.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Settings {
    /// Each item's instances. An item without any is not asked. Without this, each is asked once.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub instances: Option<Pool>,
    /// How the next item is chosen.
    pub select: Select,
    /// When the test ends.
    pub stop: Stop,
    /// The variables that [`Stop::Gain`] weighs, if not those of the selection rule.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub gain_targets: Option<Vec<String>>,
    /// The learner's group.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub group: Option<String>,
    /// What else is known of the learner beforehand.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub covariates: BTreeMap<String, f64>,
    /// The stored learner whose belief the test starts from. Only its model can read this.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub learner: Option<String>,
    /// Items that are mixed in and not scored. The model need not have them.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub pilot: Vec<String>,
    /// How many of those one test puts.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub n_pilot: Option<usize>,
    /// Items that are never asked.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub exclude: Vec<String>,
    /// Content quotas.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub quotas: Vec<Quota>,
    /// The item is drawn from this many with the highest scores.
    pub among_best: usize,
    /// The share of tests in which an item may be asked at all, if not all.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub exposure: BTreeMap<String, f64>,
    /// An item's cost or time, if not 1. Scores are divided by it.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub costs: BTreeMap<String, f64>,
    /// The most that a test's questions may cost together.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub budget: Option<f64>,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            instances: None,
            select: Select::InformationGain { targets: None },
            stop: Stop::Any(vec![
                Stop::Questions(USUAL_LENGTH),
                Stop::Probability(0.9),
                Stop::Gain(0.01),
            ]),
            gain_targets: None,
            group: None,
            covariates: BTreeMap::new(),
            learner: None,
            pilot: Vec::new(),
            n_pilot: None,
            exclude: Vec::new(),
            quotas: Vec::new(),
            among_best: 1,
            exposure: BTreeMap::new(),
            costs: BTreeMap::new(),
            budget: None,
        }
    }
}
