//! Skills, problems, kinds of resource and groups as effects, and names whose effect is zero.

use hashbrown::HashMap;

use super::{Kind, KnowledgeTracing, Skills};
use crate::model::tracing::Design;
use crate::parameters::pooling::{Pooling, typical};

/// The expected spreads on the logit scale: of a skill's rate, of a problem's overall ease, of what
/// a group or kind of resource adds in every skill, and of what is left to each parameter.
const SKILL_SPREAD: f64 = 0.6;
const EASE_SPREAD: f64 = 0.7;
const ADVANTAGE_SPREAD: f64 = 0.6;
const OWN_SPREAD: f64 = 0.4;

impl Skills<'_> {
    /// Each rate is its skill's effect, plus those of the problem, resource or group it goes by.
    pub(in crate::model::tracing) fn pooling(self) -> Pooling {
        let (spec, values) = (self.spec, self.model.values());
        let mut pooling = Pooling::new(self.model.space(), values);
        pooling.overfits = Kind::ALL.into_iter().any(|kind| spec.varies(kind));
        let (eases, mut numbers) = (pooling.family(EASE_SPREAD), HashMap::new());
        for kind in Kind::ALL.into_iter().filter(|&kind| spec.has(kind)) {
            let skills = pooling.family(SKILL_SPREAD);
            let details = spec.varies(kind).then(|| {
                let shared = match kind {
                    Kind::Slip | Kind::Guess => eases,
                    _ => pooling.family(ADVANTAGE_SPREAD),
                };
                (shared, pooling.family(OWN_SPREAD))
            });
            for skill in 0..spec.skills.len() {
                for (rank, at) in self.positions(skill, kind).enumerate() {
                    if values[at] == kind.default() {
                        pooling.pool(at, kind as usize);
                    }
                    let Some((shared, own)) = details else {
                        pooling.own(at, skills);
                        continue;
                    };
                    pooling.share(at, skills, skill, 1.0);
                    pooling.own(at, own);
                    if let Some(name) = spec.details(skill, kind).get(rank) {
                        let next = numbers.len();
                        let name = *numbers.entry((shared, name)).or_insert(next);
                        pooling.share(
                            at,
                            shared,
                            name,
                            if kind == Kind::Slip { -1.0 } else { 1.0 },
                        );
                    }
                }
            }
        }
        pooling
    }

    /// The rate with effect zero, among `rates` of one kind.
    fn typical(self, kind: Kind, rates: Vec<f64>) -> f64 {
        if rates.iter().all(|&rate| rate == rates[0]) {
            return rates[0];
        }
        let first = self.positions(0, kind).next().expect("these rates are of that kind");
        typical(&self.model.space().parameters()[first], rates)
    }

    /// The values for a `new` spec: ours where we have the names, and else those of effect zero.
    pub(in crate::model::tracing) fn carried(
        self,
        new: &KnowledgeTracing,
        design: &Design,
    ) -> Vec<f64> {
        let (old, mut values) = (self.spec, design.initial.clone());
        let all = 0..old.skills.len();
        for kind in Kind::ALL.into_iter().filter(|&kind| !all.is_empty() && old.has(kind)) {
            let rates = |skill| self.positions(skill, kind).map(|at| self.model.values()[at]);
            let of_skills: Vec<_> =
                all.clone().map(|skill| self.typical(kind, rates(skill).collect())).collect();
            let rate = |skill, detail: Option<&String>| {
                let rank = detail.and_then(|name| old.details(skill, kind).find(name));
                let at = rank.and_then(|rank| self.positions(skill, kind).nth(rank));
                at.map_or(of_skills[skill], |at| self.model.values()[at])
            };
            let mut of_new_skills = HashMap::new();
            for (skill, name) in new.skills.iter().enumerate() {
                let (known, first) = (old.skills.find(name), design.parts[skill].parameters.start);
                for (rank, at) in new.positions(skill, kind, first).enumerate() {
                    let detail = new.details(skill, kind).get(rank);
                    values[at] = match known {
                        Some(known) => rate(known, detail),
                        None => {
                            // Groups and resources cross the skills, but problems lie within them.
                            let detail =
                                detail.filter(|_| !matches!(kind, Kind::Slip | Kind::Guess));
                            *of_new_skills.entry(detail).or_insert_with(|| {
                                self.typical(
                                    kind,
                                    all.clone().map(|other| rate(other, detail)).collect(),
                                )
                            })
                        }
                    };
                }
            }
        }
        values
    }
}
