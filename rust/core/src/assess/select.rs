//! The scores of the selection rules. None is negative, so a cost can divide them.

use rand::RngExt;

use super::gain::predict;
use super::{Assessment, Hypothesis, Select, Utility};
use crate::engine::Want;
use crate::runtime::random;
use crate::structure::sets;
use crate::{Result, add_scaled, surprise};

impl Assessment {
    /// The expected information gain of every item, in bits.
    pub fn information_gain(&self) -> Result<Vec<f64>> {
        self.gains(&(0..self.asked.len()).collect::<Vec<_>>())
    }

    pub(super) fn gains(&self, items: &[usize]) -> Result<Vec<f64>> {
        match &self.plan.gain {
            Some(on_targets) => Ok(on_targets.of(self.exact(), items)),
            None => self.belief.information_gain(items),
        }
    }

    /// For each of `items`, `P(variable = level, answer = category)` by level and then category.
    fn joints(&self, variable: usize, items: &[usize]) -> Vec<Vec<Vec<f64>>> {
        let (model, design) = (&*self.exact().model, self.exact().model.design());
        let levels = design.levels(variable);
        if items == [design.variables[variable].probe] {
            let row = |(row, p): (&[f64], &f64)| row.iter().map(|chance| chance * p).collect();
            return vec![
                model.table(items[0]).zip(&self.exact().marginals()[levels]).map(row).collect(),
            ];
        }
        let mut joints: Vec<_> = items
            .iter()
            .map(|&item| vec![vec![0.0; design.items[item].categories]; levels.len()])
            .collect();
        let cases: Vec<_> = (0..levels.len() as u16).map(|level| vec![level]).collect();
        self.exact().suppose(&[variable], &cases, Want::MARGINALS, |level, log, given| {
            for (joint, &item) in joints.iter_mut().zip(items) {
                joint[level]
                    .iter_mut()
                    .zip(predict(model, item, given))
                    .for_each(|(cell, chance)| *cell = log.exp() * chance);
            }
        });
        joints
    }

    /// The expected fall in a `loss`, which takes a target's probabilities times any constant.
    fn falls(&self, items: &[usize], loss: impl Fn(&[f64]) -> f64) -> Vec<f64> {
        let (mut falls, mut column) = (vec![0.0; items.len()], Vec::new());
        for &target in &self.plan.targets {
            let before =
                loss(&self.exact().marginals()[self.exact().model.design().levels(target)]);
            for (fall, joint) in falls.iter_mut().zip(self.joints(target, items)) {
                let after = |category: usize| {
                    column.clear();
                    column.extend(joint.iter().map(|row| row[category]));
                    loss(&column)
                };
                *fall += (before - (0..joint[0].len()).map(after).sum::<f64>()).max(0.0);
            }
        }
        falls
    }

    fn utilities(&self, items: &[usize], kind: Utility, sum: bool) -> Vec<f64> {
        let design = self.exact().model.design();
        let mut users = vec![Vec::new(); design.variables.len()];
        for (place, &item) in items.iter().enumerate() {
            let skills = design.items[item].parents.iter();
            skills
                .filter(|&&at| design.variables[at].reported)
                .for_each(|&at| users[at].push(place));
        }
        let mut scores = vec![0.0; items.len()];
        for (skill, places) in users.iter().enumerate().filter(|(_, places)| !places.is_empty()) {
            for (&place, joint) in places
                .iter()
                .zip(self.joints(skill, &places.iter().map(|&at| items[at]).collect::<Vec<_>>()))
            {
                // A master is at the highest level.
                let (right, (masters, others)) = (
                    design.items[items[place]].right,
                    joint.split_last().expect("there are levels"),
                );
                let (hit, master) = (masters[right], masters.iter().sum::<f64>());
                let (lucky, other) = (
                    others.iter().map(|row| row[right]).sum::<f64>(),
                    others.iter().flatten().sum::<f64>(),
                );
                let gap = |a: f64, of_a: f64, b: f64, of_b: f64| {
                    if of_a > 0.0 && of_b > 0.0 { (a / of_a - b / of_b).abs() } else { 0.0 }
                };
                let utility = match kind {
                    Utility::SuccessGap => gap(hit, master, lucky, other),
                    Utility::PredictiveGap => {
                        gap(hit, hit + lucky, master - hit, master - hit + other - lucky)
                    }
                    Utility::Agreement => hit + other - lucky,
                };
                scores[place] =
                    if sum { scores[place] + utility } else { utility.max(scores[place]) };
            }
        }
        scores
    }

    fn weights_of_evidence(&self, items: &[usize], hypothesis: &Hypothesis) -> Vec<f64> {
        let (belief, cases) = (self.exact(), &self.plan.hypotheses[hypothesis]);
        let mut sides = [0, 1].map(|_| (0.0, vec![0.0; belief.marginals().len()]));
        belief.suppose(&cases.variables, &cases.cases, Want::MARGINALS, |case, log, given| {
            let (mass, marginals) = &mut sides[case.min(1)];
            *mass += log.exp();
            add_scaled(marginals, log.exp(), given);
        });
        let [(mass, holds), (other_mass, fails)] = &sides;
        let term = |(p, q): (f64, f64)| {
            if p > 0.0 && *other_mass > 0.0 {
                p / mass * (p / mass / (q / other_mass)).log2()
            } else {
                0.0
            }
        };
        let weight = |&item: &usize| {
            let [holds, fails] = [holds, fails].map(|side| predict(&belief.model, item, side));
            holds.zip(fails).map(term).sum::<f64>().max(0.0)
        };
        items.iter().map(weight).collect()
    }

    /// The scores of some items under this test's rule.
    pub fn scores(&self, items: &[usize]) -> Result<Vec<f64>> {
        let (plan, belief) = (&*self.plan, &*self.belief);
        let asked = || self.history.iter().filter_map(|entry| entry.item);
        let best_skill = |rates: Vec<f64>| {
            let best = |skills: Vec<usize>| skills.iter().map(|&at| rates[at]).fold(0.0, f64::max);
            items.iter().map(|&item| best(belief.skills_of(item))).collect()
        };
        Ok(match plan.settings.select {
            Select::InformationGain { .. } | Select::Custom => self.gains(items)?,
            Select::WeightOfEvidence(ref hypothesis) => self.weights_of_evidence(items, hypothesis),
            Select::PosteriorVariance { .. } => self.falls(items, |p| {
                let moment = |power| {
                    p.iter()
                        .enumerate()
                        .map(|(level, share)| {
                            share * (level as f64 / (p.len() - 1) as f64).powi(power)
                        })
                        .sum::<f64>()
                };
                if moment(0) > 0.0 { moment(2) - moment(1).powi(2) / moment(0) } else { 0.0 }
            }),
            Select::ClassificationError { .. } => {
                self.falls(items, |p| p.iter().sum::<f64>() - p.iter().copied().fold(0.0, f64::max))
            }
            Select::Utility { kind, sum } => self.utilities(items, kind, sum),
            Select::MostUncertain => best_skill(belief.summarise(&|levels| {
                levels.iter().map(|&p| surprise(p) * std::f64::consts::LOG2_E).sum()
            })),
            Select::RoundRobin => {
                let mut turns = vec![0.0; belief.skills().len()];
                asked().flat_map(|item| belief.skills_of(item)).for_each(|at| turns[at] += 1.0);
                best_skill(turns.into_iter().map(|turns| 1.0 / (1.0 + turns)).collect())
            }
            Select::LeastSimilar => {
                let jaccard = |one: &[u64], other: &[u64]| {
                    let (both, apart) = (
                        (sets::size(one) + sets::size(other)) as f64,
                        sets::distance(one, other) as f64,
                    );
                    (both - apart) / (both + apart)
                };
                let overlap = |item: usize| {
                    let shared = |other: usize| jaccard(&plan.content[item], &plan.content[other]);
                    asked().map(shared).sum::<f64>()
                };
                items.iter().map(|&item| 1.0 / (1.0 + overlap(item))).collect()
            }
            Select::Random => {
                let random = &mut random(self.seed, 2 * self.length() as u64 + 2);
                items.iter().map(|_| random.random()).collect()
            }
        })
    }
}
