//! Each person's derivative of the log-likelihood along some direction away from a model.
//!
//! Every [`Score`] is the derivative of a proper model of knowledge and answers. So its mean is
//! zero whichever rule chose the questions, which does not hold for a residual given the person's
//! other answers. All come from one posterior a person, and one more for each variable that a
//! [`Score::Lacking`] names.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::Deserialize;

use super::sum_blocks;
use crate::answers::{Answer, Responses};
use crate::engine::{Factors, Inference, Posterior, Want};
use crate::model::blim::PriorForm;
use crate::model::{Design, Model, Spec};
use crate::runtime::Control;
use crate::{Result, error::fail};

/// A group, and the answers of its people.
pub type Part = (usize, Arc<Responses>);

/// A direction in which a model could change.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Score {
    /// The log-odds of success on an item rise in one of its classes.
    Success(usize, usize),
    /// The same for an item and a class, among those at one level of a variable. That level must
    /// imply the class.
    SuccessAt(usize, usize, usize, usize),
    /// The log-odds of learning an item rise, under simple learning.
    Learn(usize),
    /// A variable's lowest level becomes more common.
    Lowest(usize),
    /// An overall level becomes more common.
    Level(usize),
    /// A `Success` or a `Learn` among those at the lowest level of a variable.
    Lacking(usize, Box<Score>),
}

impl Score {
    fn fits(&self, design: &Design) -> bool {
        let is_variable = |at: usize| at < design.variables.len();
        match *self {
            Self::Success(item, class) => {
                item < design.items.len() && class < design.engine.probes().classes(item).len()
            }
            Self::SuccessAt(item, class, variable, level) => {
                Self::Success(item, class).fits(design)
                    && is_variable(variable)
                    && level < design.levels(variable).len()
            }
            Self::Learn(item) => {
                item < design.items.len()
                    && matches!(&design.spec, Spec::Blim(blim)
                        if matches!(blim.prior, PriorForm::SimpleLearning { .. }))
            }
            Self::Lowest(variable) => is_variable(variable),
            Self::Level(level) => level < design.components,
            Self::Lacking(variable, ref inner) => {
                is_variable(variable)
                    && matches!(**inner, Self::Success(..) | Self::Learn(_))
                    && inner.fits(design)
            }
        }
    }

    fn needs_cells(&self) -> bool {
        match self {
            Self::Lacking(_, inner) => inner.needs_cells(),
            other => matches!(other, Self::Learn(_) | Self::Level(_)),
        }
    }
}

/// Computes scores for the people of one group.
struct Scorer<'a> {
    model: &'a Model,
    group: usize,
    data: &'a Responses,
    scores: &'a [Score],
    /// The places of the scores that need no second posterior, and of those for each variable.
    plain: Vec<usize>,
    lacking: BTreeMap<usize, Vec<usize>>,
    /// The answers' factors, and for each probe a last symbol that holds it in class 0.
    factors: Factors,
    clamps: Vec<Answer>,
    prior: Vec<f64>,
}

impl<'a> Scorer<'a> {
    fn new(model: &'a Model, group: usize, data: &'a Responses, scores: &'a [Score]) -> Self {
        let (design, probes) = (model.design(), model.design().engine.probes());
        let clamp = |probe: usize| Answer {
            item: probe as u32,
            symbol: if probe < design.items.len() { data.tallies(probe).len() as u32 } else { 1 },
        };
        let clamps: Vec<_> = (0..probes.count()).map(clamp).collect();
        let mut factors = Factors::new(probes, clamps.iter().map(|last| last.symbol as usize + 1));
        let given = design.factors(model.cells(), data).0;
        for (answer, _) in Design::symbols(data) {
            factors.set(answer, |class| given.logs(answer)[class]);
        }
        for &clamp in &clamps {
            factors.set(clamp, |class| if class == 0 { 0.0 } else { f64::NEG_INFINITY });
        }
        let (mut plain, mut lacking) = (Vec::new(), BTreeMap::<_, Vec<_>>::new());
        for (at, score) in scores.iter().enumerate() {
            match score {
                Score::Lacking(variable, _) => lacking.entry(*variable).or_default().push(at),
                _ => plain.push(at),
            }
        }
        let prior = model.inference(group).one(&[], &factors, Want::MARGINALS);
        let prior = prior.expect("no answers are never impossible").marginals;
        Self { model, group, data, scores, plain, lacking, factors, clamps, prior }
    }

    fn want(&self, places: &[usize]) -> Want {
        Want { cells: places.iter().any(|&at| self.scores[at].needs_cells()), ..Want::MARGINALS }
    }

    /// Right answers less those expected in a class, from each item's `[right, all]` answers.
    fn residual(&self, counts: &[[f64; 2]], item: usize, class: usize) -> f64 {
        let (own, [right, all]) = (&self.model.design().items[item], counts[item]);
        right - all * self.model.cells()[own.table + class * own.categories + own.right]
    }

    fn value(&self, score: &Score, counts: &[[f64; 2]], posterior: &Posterior) -> f64 {
        let (design, marginals) = (self.model.design(), &posterior.marginals);
        let prior = || design.prior(self.model.cells(), self.group);
        match *score {
            Score::Success(item, class) => {
                marginals[design.engine.probes().classes(item).start + class]
                    * self.residual(counts, item, class)
            }
            Score::SuccessAt(item, class, variable, level) => {
                marginals[design.levels(variable).start + level]
                    * self.residual(counts, item, class)
            }
            Score::Learn(item) => {
                let prior = prior();
                let in_level = |level| {
                    let at = prior.span(level).start + 2 * item;
                    posterior.cells[at + 1] * prior.values[at]
                        - posterior.cells[at] * prior.values[at + 1]
                };
                (0..prior.components).map(in_level).sum()
            }
            Score::Lowest(variable) => {
                let at = design.levels(variable).start;
                marginals[at] - self.prior[at]
            }
            Score::Level(level) => posterior.cells[level] - prior().values[level],
            Score::Lacking(_, ref inner) => self.value(inner, counts, posterior),
        }
    }

    /// A column for each score, with a row for each of the `patterns`.
    fn columns(&self, patterns: &[u32], control: &Control) -> Result<Vec<f64>> {
        let (design, n) = (self.model.design(), patterns.len());
        let mut columns = vec![0.0; self.scores.len() * n];
        let mut counts = vec![vec![[0.0; 2]; design.items.len()]; n];
        let visit = |row: usize, answers: &[Answer], posterior: &Posterior| {
            for answer in answers {
                let item = answer.item as usize;
                let tally = &self.data.tallies(item)[answer.symbol as usize];
                let right = tally.get(design.items[item].right).copied().unwrap_or(0);
                counts[row][item] = [right, tally.iter().sum()].map(f64::from);
            }
            for &at in &self.plain {
                columns[at * n + row] = self.value(&self.scores[at], &counts[row], posterior);
            }
            for (&variable, places) in &self.lacking {
                let chance = posterior.marginals[design.levels(variable).start];
                places.iter().for_each(|&at| columns[at * n + row] = chance);
            }
        };
        let (part, want) = ((self.data, self.group), self.want(&self.plain));
        self.model.for_each_posterior(part, patterns, &self.factors, want, visit)?;

        // So far a `Lacking` column holds the chance of its condition.
        for (&variable, places) in &self.lacking {
            control.check()?;
            let clamp = self.clamps[design.variables[variable].probe];
            let (rows, negligible): (Vec<_>, Vec<_>) =
                (0..n).partition(|&row| columns[places[0] * n + row] > 1e-9);
            let clamped = |&row: &usize| {
                let mut answers = self.data.answers(patterns[row] as usize);
                answers.retain(|answer| answer.item != clamp.item);
                answers.insert(answers.partition_point(|answer| answer.item < clamp.item), clamp);
                answers
            };
            let people: Vec<_> = rows.iter().map(clamped).collect();
            let people: Vec<_> = people.iter().map(Vec::as_slice).collect();
            let mut scale = |row: usize, posterior: Option<&Posterior>| {
                for &at in places {
                    let value = |posterior| self.value(&self.scores[at], &counts[row], posterior);
                    columns[at * n + row] *= posterior.map_or(0.0, value);
                }
            };
            negligible.into_iter().for_each(|row| scale(row, None));
            self.model.inference(self.group).infer(
                &people,
                &self.factors,
                self.want(places),
                &mut |at, posterior| scale(rows[at], posterior),
            );
        }
        Ok(columns)
    }
}

/// `len` sums over all people. `add` gets the weights of a block, and a column for each score.
pub(super) fn sum_scores(
    model: &Model,
    parts: &[Part],
    scores: &[Score],
    len: usize,
    control: &Control,
    add: impl Fn(&[f64], &[&[f64]], &mut [f64]) + Sync,
) -> Result<Vec<f64>> {
    if let Some(score) = scores.iter().find(|score| !score.fits(model.design())) {
        fail!(Model, "this model has no direction {score:?}");
    }
    let mut total = vec![0.0; len];
    for (group, data) in parts {
        let data = model.design().align(data)?;
        let (scorer, patterns) =
            (Scorer::new(model, *group, &data, scores), data.weighted_patterns());
        let sums = sum_blocks(patterns.len(), len, |block, sums| {
            control.step()?;
            let patterns = &patterns[block];
            let weights: Vec<_> = patterns.iter().map(|&at| data.weights()[at as usize]).collect();
            let columns = scorer.columns(patterns, control)?;
            add(&weights, &columns.chunks(patterns.len()).collect::<Vec<_>>(), sums);
            Ok(())
        })?;
        crate::add_scaled(&mut total, 1.0, &sums);
    }
    Ok(total)
}
