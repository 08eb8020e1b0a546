//! States of the reported variables: the one to report, the most likely one, and their fringes.

use super::{Model, Spec};
use crate::answers::Answer;
use crate::engine::{Factors, Inference, Mixture, Posterior, Prior, Want};
use crate::structure::sets;

/// Levels of the reported variables.
#[derive(Debug, Clone, PartialEq)]
pub struct State {
    /// A level for each reported variable.
    pub levels: Vec<u16>,
    /// The posterior probability of these levels together.
    pub probability: f64,
}

/// The factors of some people's answers, and their group.
type Evidence<'a> = (&'a Factors, usize);
/// Someone's answers, and their posterior with its marginals.
type Person<'a> = (&'a [Answer], &'a Posterior);

fn held(levels: &[u16]) -> Vec<u64> {
    sets::of(levels.len(), (0..levels.len()).filter(|&at| levels[at] > 0))
}

impl super::Design {
    /// The points of a variable that is a trait.
    pub fn grid(&self, variable: usize) -> Option<&[f64]> {
        self.variables[variable].grid.as_deref()
    }
}

impl Model {
    /// Hands `visit` the number, the log-probability and the posterior of each possible case.
    ///
    /// A case is someone's answers with levels of the `variables`, of which it may leave out the
    /// last ones.
    pub(crate) fn suppose(
        &self,
        (factors, group): Evidence,
        variables: &[usize],
        cases: &[(&[Answer], &[u16])],
        want: Want,
        mut visit: impl FnMut(usize, f64, &Posterior),
    ) {
        // A probe keeps its symbols. After them comes one for each level, which clamps it there.
        let (probes, design) = (self.design.engine.probes(), &self.design);
        let mut first_clamp = vec![1; probes.count()];
        for answer in cases.iter().flat_map(|case| case.0) {
            let first = &mut first_clamp[answer.item as usize];
            *first = (answer.symbol + 1).max(*first);
        }
        let mut rank = vec![usize::MAX; probes.count()];
        for (place, &at) in variables.iter().enumerate() {
            rank[design.variables[at].probe] = place;
        }
        let n_clamps =
            |probe: usize| if rank[probe] == usize::MAX { 0 } else { probes.classes(probe).len() };
        let symbols =
            (0..probes.count()).map(|probe| first_clamp[probe] as usize + n_clamps(probe));
        let mut extended = Factors::new(probes, symbols);
        let clamp = |probe: usize, level: usize| Answer {
            item: probe as u32,
            symbol: first_clamp[probe] + level as u32,
        };
        let always_clamped = cases.iter().map(|case| case.1.len()).min().unwrap_or(0);
        for probe in 0..probes.count() {
            for symbol in (1..first_clamp[probe]).filter(|_| rank[probe] >= always_clamped) {
                let answer = Answer { item: probe as u32, symbol };
                extended.set(answer, |class| factors.logs(answer)[class]);
            }
            for level in 0..n_clamps(probe) {
                let only = |class| if class == level { 0.0 } else { f64::NEG_INFINITY };
                extended.set(clamp(probe, level), only);
            }
        }

        let clamped = |&(answers, levels): &(&[Answer], &[u16])| -> Vec<_> {
            let probes = variables.iter().map(|&at| design.variables[at].probe);
            let clamps = probes.zip(levels).map(|(probe, &level)| clamp(probe, level.into()));
            let others = answers.iter().filter(|answer| rank[answer.item as usize] >= levels.len());
            clamps.chain(others.copied()).collect()
        };
        let people: Vec<_> = cases.iter().map(clamped).collect();
        let people: Vec<_> = people.iter().map(Vec::as_slice).collect();
        self.inference(group).infer(&people, &extended, want, &mut |case, posterior| {
            let (answers, levels) = cases[case];
            let replaced = |&answer: &Answer| {
                Some(factors.logs(answer)[usize::from(*levels.get(rank[answer.item as usize])?)])
            };
            let log_replaced: f64 = answers.iter().filter_map(replaced).sum();
            posterior.inspect(|given| visit(case, given.log_evidence + log_replaced, given));
        });
    }

    /// The logarithm of the posterior probability of each of some people's levels.
    fn log_probabilities(&self, evidence: Evidence, states: &[(Person, &[u16])]) -> Vec<f64> {
        let reported: Vec<_> = self.design.reported().collect();
        if let [only] = reported[..] {
            let first = self.design.levels(only).start;
            let share = |(person, levels): &(Person, &[u16])| {
                person.1.marginals[first + usize::from(levels[0])].ln()
            };
            return states.iter().map(share).collect();
        }
        let mut logs = vec![f64::NEG_INFINITY; states.len()];
        let cases: Vec<_> = states.iter().map(|&(person, levels)| (person.0, levels)).collect();
        self.suppose(evidence, &reported, &cases, Want::EVIDENCE, |at, log, _| {
            let ((_, posterior), _) = states[at];
            logs[at] = (log - posterior.log_evidence).min(0.0);
        });
        logs
    }

    /// Each reported variable's most likely level.
    fn modes(&self, posterior: &Posterior) -> Vec<u16> {
        let shares = |at| posterior.marginals[self.design.levels(at)].iter().copied();
        self.design.reported().map(|at| crate::arg_max(shares(at)) as u16).collect()
    }

    fn reported_levels(&self, classes: &[u16]) -> Vec<u16> {
        self.design.reported().map(|at| classes[self.design.variables[at].probe]).collect()
    }

    /// For each posterior, the possible levels with the largest sum of marginals.
    ///
    /// They are the most likely state under a prior that weighs all possible states alike, if the
    /// log-likelihood of each level is its marginal.
    fn nearest_possible(&self, group: usize, posteriors: &[&Posterior]) -> Vec<Vec<u16>> {
        let (design, probes) = (&self.design, self.design.engine.probes());
        let prior = design.prior(self.cells(), group);
        let occurs = |cell: usize| (0..prior.components).any(|at| prior.cells(at)[cell] > 0.0);
        let cells = (0..design.engine.n_cells()).map(|cell| f64::from(u8::from(occurs(cell))));
        let values: Vec<_> = std::iter::once(1.0).chain(cells).collect();
        let alike = Mixture::new(&design.engine, Prior { values: &values, components: 1 });

        let mut weights = vec![0.0; probes.count()];
        design.reported().for_each(|at| weights[design.variables[at].probe] = 1.0);
        let symbols = std::iter::repeat_n(posteriors.len() + 1, probes.count());
        let mut factors = Factors::new(probes, symbols);
        let mut people = vec![Vec::new(); posteriors.len()];
        for (at, posterior) in posteriors.iter().enumerate() {
            for (probe, weight) in weights.iter().enumerate() {
                let answer = Answer { item: probe as u32, symbol: at as u32 + 1 };
                let shares = &posterior.marginals[probes.classes(probe)];
                factors.set(answer, |class| {
                    if shares[class] > 0.0 { weight * shares[class] } else { f64::NEG_INFINITY }
                });
                people[at].push(answer);
            }
        }
        let people: Vec<_> = people.iter().map(Vec::as_slice).collect();
        let mut found: Vec<_> = posteriors.iter().map(|posterior| self.modes(posterior)).collect();
        alike.infer(&people, &factors, Want { best: true, ..Want::EVIDENCE }, &mut |at, given| {
            given.inspect(|given| found[at] = self.reported_levels(&given.best.classes));
        });
        found
    }

    /// For each person, the possible state with the fewest expected errors.
    ///
    /// That is each variable's most likely level, unless those cannot occur together.
    pub(crate) fn states(&self, evidence: Evidence, people: &[Person]) -> Vec<State> {
        let mut levels: Vec<_> = people.iter().map(|person| self.modes(person.1)).collect();
        let mut logs = vec![f64::NEG_INFINITY; people.len()];
        let weigh = |some: &[usize], levels: &[Vec<u16>], logs: &mut [f64]| {
            let states: Vec<_> = some.iter().map(|&at| (people[at], &levels[at][..])).collect();
            let found = self.log_probabilities(evidence, &states);
            some.iter().zip(found).for_each(|(&at, log)| logs[at] = log);
        };
        // An engine finds a state impossible only after a slow pass in logarithms.
        let may_occur = |&at: &usize| match &self.design.spec {
            Spec::Blim(blim) => blim.structure.contains(&held(&levels[at])),
            Spec::Network(_) => true,
        };
        weigh(&(0..people.len()).filter(may_occur).collect::<Vec<_>>(), &levels, &mut logs);

        let ruled_out: Vec<_> = (0..people.len()).filter(|&at| !logs[at].is_finite()).collect();
        if !ruled_out.is_empty() {
            let posteriors: Vec<_> = ruled_out.iter().map(|&at| people[at].1).collect();
            let nearest = self.nearest_possible(evidence.1, &posteriors);
            ruled_out.iter().zip(nearest).for_each(|(&at, own)| levels[at] = own);
            weigh(&ruled_out, &levels, &mut logs);
        }
        let state = |(levels, log): (_, f64)| State { levels, probability: log.exp() };
        levels.into_iter().zip(logs).map(state).collect()
    }

    /// The most likely state of a person whose posterior has a best state.
    ///
    /// Where some variables are not reported, the best levels of the others do not factorise. The
    /// candidates are then their levels in the best state of all variables, and each one's most
    /// likely level. That finds the best whenever its probability is above one half.
    pub(crate) fn most_likely_state(&self, evidence: Evidence, person: Person) -> State {
        let best = &person.1.best;
        let levels = self.reported_levels(&best.classes);
        if self.design.variables.iter().all(|variable| variable.reported) {
            return State { levels, probability: best.log_probability.exp().min(1.0) };
        }
        let candidates = [&levels[..], &self.modes(person.1)];
        let logs = self.log_probabilities(evidence, &candidates.map(|levels| (person, levels)));
        let best = crate::arg_max(logs.iter().copied());
        State { levels: candidates[best].to_vec(), probability: logs[best].exp() }
    }

    /// The skills that could be one level lower than `levels` while the others stay, and those that
    /// could be one higher, as positions among the reported variables.
    ///
    /// Nobody learns a trait or a misconception, so neither is on a fringe.
    pub fn fringes(&self, levels: &[u16]) -> [Vec<usize>; 2] {
        let design = &self.design;
        if let Spec::Blim(blim) = &design.spec {
            return blim.structure.fringes(&held(levels)).into();
        }
        let reported: Vec<_> = design.reported().collect();
        let is_learned = |&at: &usize| {
            let is_misconception =
                design.variables[reported[at]].levels[..] == ["absent", "present"];
            !is_misconception && design.grid(reported[at]).is_none()
        };
        let none = Factors::new(design.engine.probes(), []);
        [-1, 1].map(|step| {
            let moved = |at: usize| {
                let level = levels[at]
                    .checked_add_signed(step)
                    .filter(|&level| usize::from(level) < design.levels(reported[at]).len())?;
                Some((at, [&levels[..at], &[level], &levels[at + 1..]].concat()))
            };
            let moves: Vec<_> = (0..levels.len()).filter(is_learned).filter_map(moved).collect();
            let cases: Vec<_> = moves.iter().map(|(_, levels)| (&[][..], &levels[..])).collect();
            let mut possible = Vec::new();
            self.suppose((&none, 0), &reported, &cases, Want::EVIDENCE, |case, _, _| {
                possible.push(moves[case].0)
            });
            possible
        })
    }
}
