//! The stopping rules.

use super::{Assessment, Stop};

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
            Self::Questions => "question_limit",
            Self::Pass => "pass",
            Self::Fail => "fail",
            Self::PoolEmpty => "pool_empty",
        }
    }
}

impl Assessment {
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
            Stop::Questions(n) => (self.history.len() >= n).then_some(Reason::Questions),
            _ if owed => None,
            // No state is likelier than any one of its levels, which mostly saves the search.
            Stop::Probability(p) => (belief.least_decided() >= p
                && belief.state().probability >= p)
                .then_some(Reason::Probability),
            Stop::Entropy(bits) => (belief.entropy() <= bits).then_some(Reason::Entropy),
            Stop::Decided(p) => (belief.least_decided() >= p).then_some(Reason::Decided),
            Stop::Gain(bits) => (best_gain()? < bits).then_some(Reason::Gain),
            Stop::Sprt { ref hypothesis, false_pass, false_fail } => {
                let cases = &self.plan.hypotheses[hypothesis];
                match cases.log_odds(belief) - cases.prior_log_odds {
                    ratio if ratio >= ((1.0 - false_fail) / false_pass).ln() => Some(Reason::Pass),
                    ratio if ratio <= (false_fail / (1.0 - false_pass)).ln() => Some(Reason::Fail),
                    _ => None,
                }
            }
        }
    }
}
