//! The odds of a hypothesis on some variables' levels.

use super::{Exact, Hypothesis, Level};
use crate::engine::Want;
use crate::numeric::lanes::log_add;
use crate::{Result, error::fail};

/// A hypothesis as cases to suppose: first itself, then the ways in which it first fails.
pub(super) struct Cases {
    pub variables: Vec<usize>,
    pub cases: Vec<Vec<u16>>,
    pub prior_log_odds: f64,
}

impl Cases {
    pub fn new(hypothesis: &Hypothesis, start: &Exact) -> Result<Self> {
        let design = start.model.design();
        let (mut variables, mut cases) = (Vec::new(), vec![Vec::new()]);
        for (name, level) in hypothesis {
            let variable = design.variable_names.position(name)?;
            let levels = &design.variables[variable].levels;
            let level = match *level {
                Level::Name(ref level) => levels.position(level)?,
                Level::Position(level) if level < levels.len() => level,
                Level::Position(level) => fail!(
                    Model,
                    "{name:?} has {} levels, counted from 0, so it cannot be at level {level}",
                    levels.len()
                ),
            };
            let failures: Vec<_> = (0..levels.len())
                .filter(|&other| other != level)
                .map(|other| [&cases[0][..], &[other as u16]].concat())
                .collect();
            cases.extend(failures);
            cases[0].push(level as u16);
            variables.push(variable);
        }
        let mut found = Self { variables, cases, prior_log_odds: 0.0 };
        found.prior_log_odds = found.log_odds(start);
        if !found.prior_log_odds.is_finite() {
            fail!(
                Model,
                "the hypothesis {} is certain or impossible before any answer, so no test can \
                 weigh it",
                serde_json::json!(hypothesis)
            );
        }
        Ok(found)
    }

    pub fn log_odds(&self, belief: &Exact) -> f64 {
        let mut logs = [f64::NEG_INFINITY; 2];
        belief.suppose(&self.variables, &self.cases, Want::EVIDENCE, |case, log, _| {
            logs[case.min(1)] = log_add(logs[case.min(1)], log)
        });
        logs[0] - logs[1]
    }
}
