//! The stopping rules.

use super::{Assessment, Stop};
use crate::{Result, error::fail};

/// Why a test ended.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Reason {
    /// One state is likely enough.
    Probability,
    /// The entropy is low enough.
    Entropy,
    /// Every variable is decided.
    Decided,
    /// No question would gain enough.
    Gain,
    /// Every trait is measured closely enough.
    StandardError,
    /// The question limit was reached.
    Questions,
    /// The hypothesis was accepted.
    Pass,
    /// The hypothesis was rejected.
    Fail,
    /// No question is left within the constraints.
    PoolEmpty,
}

impl Reason {
    /// Its name in reports.
    pub fn name(self) -> &'static str {
        match self {
            Self::Probability => "probability",
            Self::Entropy => "entropy",
            Self::Decided => "decided",
            Self::Gain => "gain",
            Self::StandardError => "standard_error",
            Self::Questions => "question_limit",
            Self::Pass => "pass",
            Self::Fail => "fail",
            Self::PoolEmpty => "pool_empty",
        }
    }
}

impl Stop {
    /// The rules that this one combines.
    pub(super) fn parts(&self) -> Vec<&Self> {
        match self {
            Self::Any(rules) | Self::All(rules) => rules.iter().flat_map(Self::parts).collect(),
            rule => vec![rule],
        }
    }

    /// Checks the threshold of one of the parts.
    pub(super) fn check(&self) -> Result<()> {
        match self {
            Self::Probability(p) | Self::Decided(p) if !(0.0..=1.0).contains(p) => {
                fail!(Model, "a stopping probability must be from 0 to 1, got {p}")
            }
            Self::Entropy(bits) | Self::Gain(bits) if !(0.0..).contains(bits) => {
                fail!(Model, "a number of bits cannot be {bits}")
            }
            Self::StandardError(se) if !(0.0..).contains(se) => {
                fail!(Model, "a standard error cannot be {se}")
            }
            Self::Sprt { false_pass, false_fail, .. }
                if !(*false_pass > 0.0 && *false_fail > 0.0 && false_pass + false_fail < 1.0) =>
            {
                fail!(
                    Model,
                    "the error rates must be positive and sum to less than 1, got {false_pass} \
                     and {false_fail}"
                )
            }
            _ => Ok(()),
        }
    }

    /// The number of questions at which it is sure to stop.
    pub(super) fn limit(&self) -> usize {
        match self {
            Self::Questions(n) => *n,
            Self::Any(rules) => rules.iter().map(Self::limit).min().unwrap_or(usize::MAX),
            Self::All(rules) => rules.iter().map(Self::limit).max().unwrap_or(usize::MAX),
            _ => usize::MAX,
        }
    }
}

impl Assessment {
    /// The least, over the skills, of the probability of the most likely level.
    fn least_decided(&self) -> f64 {
        let highest = |levels: &[f64]| levels.iter().copied().fold(0.0, f64::max);
        self.belief.summarise(&highest).into_iter().fold(1.0, f64::min)
    }

    /// While questions are `owed` to a quota, only a question limit stops the test.
    pub(super) fn should_stop(
        &self,
        rule: &Stop,
        owed: bool,
        best_gain: &dyn Fn() -> Option<f64>,
    ) -> Option<Reason> {
        let (belief, check) = (&self.belief, |rule| self.should_stop(rule, owed, best_gain));
        match *rule {
            Stop::Any(ref rules) => rules.iter().find_map(check),
            Stop::All(ref rules) => rules
                .iter()
                .map(check)
                .collect::<Option<Vec<_>>>()?
                .into_iter()
                .min_by_key(|&reason| reason == Reason::Questions),
            Stop::Questions(n) => (self.length() >= n).then_some(Reason::Questions),
            _ if owed => None,
            // No state is likelier than any one of its levels, which mostly saves the search.
            Stop::Probability(p) => (self.least_decided() >= p && belief.state().probability >= p)
                .then_some(Reason::Probability),
            Stop::Entropy(bits) => (self.exact().entropy() <= bits).then_some(Reason::Entropy),
            Stop::Decided(p) => (self.least_decided() >= p).then_some(Reason::Decided),
            Stop::Gain(bits) => (best_gain()? < bits).then_some(Reason::Gain),
            Stop::StandardError(most) => {
                let is_close = belief.abilities().iter().all(|ability| ability.se <= most);
                is_close.then_some(Reason::StandardError)
            }
            Stop::Sprt { ref hypothesis, false_pass, false_fail } => {
                let cases = &self.plan.hypotheses[hypothesis];
                match cases.log_odds(self.exact()) - cases.prior_log_odds {
                    ratio if ratio >= ((1.0 - false_fail) / false_pass).ln() => Some(Reason::Pass),
                    ratio if ratio <= (false_fail / (1.0 - false_pass)).ln() => Some(Reason::Fail),
                    _ => None,
                }
            }
        }
    }
}
