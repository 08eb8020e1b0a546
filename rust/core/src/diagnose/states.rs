//! Whole hidden states from any engine, by holding one variable after another at a level.
//!
//! Following every possible level lists the states. Following one at random draws from a posterior.

use crate::answers::{Answer, Responses};
use crate::engine::{Factors, Inference, Posterior, Want};
use crate::model::{Design, Model};
use crate::runtime::Control;
use crate::{Result, add_scaled, error::fail};

/// Some evidence with its posterior, and whatever the caller follows along it.
pub(super) struct Branch<T> {
    pub answers: Vec<Answer>,
    pub marginals: Vec<f64>,
    pub load: T,
}

/// A model under which variables can be held at a level.
pub(super) struct Holder<'a> {
    model: &'a Model,
    group: usize,
    /// The answers' factors, and then a symbol for each class of a variable's probe.
    pub factors: Factors,
    /// For each probe, the first of the latter.
    first_held: Vec<usize>,
}

impl<'a> Holder<'a> {
    pub fn new(model: &'a Model, group: usize, data: Option<&Responses>) -> Self {
        let (design, probes) = (model.design(), model.design().engine.probes());
        let mut first_held = vec![1; probes.count()];
        if let Some(data) = data {
            (0..design.items.len()).for_each(|item| first_held[item] = data.tallies(item).len());
        }
        let mut symbols = first_held.clone();
        for variable in &design.variables {
            symbols[variable.probe] += probes.classes(variable.probe).len();
        }
        let mut holder = Self { model, group, factors: Factors::new(probes, symbols), first_held };
        for (answer, tally) in data.into_iter().flat_map(Design::symbols) {
            let item = answer.item as usize;
            let log_likelihood = |class| design.log_likelihood(model.cells(), item, class, tally);
            holder.factors.set(answer, log_likelihood);
        }
        for variable in 0..design.variables.len() {
            for level in 0..design.levels(variable).len() {
                let only = |class| if class == level { 0.0 } else { f64::NEG_INFINITY };
                holder.factors.set(holder.held(variable, level), only);
            }
        }
        holder
    }

    /// The finding that a variable is at a level.
    pub fn held(&self, variable: usize, level: usize) -> Answer {
        let probe = self.model.design().variables[variable].probe;
        Answer { item: probe as u32, symbol: (self.first_held[probe] + level) as u32 }
    }

    /// Hands `visit` the place and the posterior of each of `cases` that is possible.
    pub fn infer<'c>(
        &self,
        cases: impl Iterator<Item = &'c [Answer]>,
        want: Want,
        mut visit: impl FnMut(usize, &Posterior),
    ) {
        let cases: Vec<_> = cases.collect();
        self.model.inference(self.group).infer(&cases, &self.factors, want, &mut |at, found| {
            found.inspect(|posterior| visit(at, posterior));
        });
    }

    /// The branches that follow from holding `variable`. `split` gets a branch's probabilities of
    /// its levels, and shares the load out among those to follow. The new branches' marginals are
    /// brought up to date unless this is the `last` step.
    pub fn hold<T>(
        &self,
        branches: Vec<Branch<T>>,
        (variable, last): (usize, bool),
        mut split: impl FnMut(&[f64], T) -> Vec<(usize, T)>,
    ) -> Vec<Branch<T>> {
        let levels = self.model.design().levels(variable);
        let (mut settled, mut open) = (Vec::new(), Vec::new());
        for Branch { answers, mut marginals, load } in branches {
            let chances = marginals[levels.clone()].to_vec();
            let is_certain = chances.iter().filter(|&&chance| chance > 0.0).count() == 1;
            for (level, load) in split(&chances, load) {
                // At one level, the variable's own answers are a constant factor.
                let held = self.held(variable, level);
                let others = answers.iter().copied().filter(|answer| answer.item != held.item);
                let mut answers = Vec::with_capacity(answers.len() + 1);
                answers.extend(others.chain([held]));
                if is_certain {
                    settled.push(Branch {
                        answers,
                        marginals: std::mem::take(&mut marginals),
                        load,
                    });
                } else {
                    open.push(Branch { answers, marginals: Vec::new(), load });
                }
            }
        }
        if !last {
            let mut found = vec![Vec::new(); open.len()];
            let cases = open.iter().map(|branch| &branch.answers[..]);
            self.infer(cases, Want::MARGINALS, |at, posterior| {
                found[at].clone_from(&posterior.marginals);
            });
            open.iter_mut().zip(found).for_each(|(branch, found)| branch.marginals = found);
            open.retain(|branch| !branch.marginals.is_empty());
        }
        settled.append(&mut open);
        settled
    }
}

/// The class of each probe, from the posterior given a whole state.
pub(super) fn classes_of(design: &Design, posterior: &Posterior) -> Vec<usize> {
    let probes = design.engine.probes();
    let class = |probe| crate::arg_max(posterior.marginals[probes.classes(probe)].iter().copied());
    (0..probes.count()).map(class).collect()
}

/// The states that are possible under a group's prior.
pub(super) struct States {
    /// Their probabilities.
    pub prior: Vec<f64>,
    /// For each probe, each state's class.
    pub classes: Vec<Vec<u16>>,
    /// For each state, the cells of the model's prior that it uses, and how surely.
    pub cells: Vec<Vec<(usize, f64)>>,
}

impl States {
    /// Lists them, or returns nothing if there are more than `limit`.
    pub fn up_to(
        limit: usize,
        model: &Model,
        group: usize,
        control: &Control,
    ) -> Result<Option<Self>> {
        const MAX_MARGINALS: usize = 1 << 26;
        let (design, holder) = (model.design(), Holder::new(model, group, None));
        let limit = limit.min(MAX_MARGINALS / design.engine.probes().n_classes());
        let mut branches = Vec::new();
        holder.infer([&[][..]].into_iter(), Want::MARGINALS, |_, prior| {
            branches.push(Branch { answers: vec![], marginals: prior.marginals.clone(), load: () });
        });
        for variable in 0..design.variables.len() {
            control.check()?;
            let possible = |chances: &[f64], ()| -> Vec<_> {
                (0..chances.len()).filter(|&at| chances[at] > 0.0).map(|at| (at, ())).collect()
            };
            let n_possible = |branch: &Branch<()>| {
                possible(&branch.marginals[design.levels(variable)], ()).len()
            };
            if branches.iter().map(n_possible).sum::<usize>() > limit {
                return Ok(None);
            }
            let last = variable + 1 == design.variables.len();
            branches = holder.hold(branches, (variable, last), possible);
        }
        let classes = vec![Vec::new(); design.engine.probes().count()];
        let mut states = Self { prior: Vec::new(), classes, cells: Vec::new() };
        holder.infer(branches.iter().map(|at| &at.answers[..]), Want::COUNTS, |_, posterior| {
            states.prior.push(posterior.log_evidence.exp());
            for (column, class) in states.classes.iter_mut().zip(classes_of(design, posterior)) {
                column.push(class as u16);
            }
            let cells = design.priors[group].clone().zip(posterior.cells.iter().copied());
            states.cells.push(cells.filter(|cell| cell.1 > 0.0).collect());
        });
        Ok(Some(states))
    }

    /// Lists them for a `purpose` that can afford `limit`.
    pub fn for_purpose(
        purpose: &str,
        limit: usize,
        model: &Model,
        group: usize,
        control: &Control,
    ) -> Result<Self> {
        match Self::up_to(limit, model, group, control)? {
            Some(states) => Ok(states),
            None => fail!(
                TooLarge,
                "{purpose} sums over a list of the hidden states, which at this number of items \
                 may hold {limit}, and this model has more. check_items and check_pairs need no list"
            ),
        }
    }

    /// The number of states.
    pub fn len(&self) -> usize {
        self.prior.len()
    }

    /// For each state, what `of_class` says of its class under a probe.
    pub fn column(&self, probe: usize, of_class: impl Fn(usize) -> f64) -> Vec<f64> {
        self.classes[probe].iter().map(|&class| of_class(class.into())).collect()
    }

    /// For each category of an item, its chance in each state.
    pub fn chances(&self, model: &Model, item: usize) -> Vec<Vec<f64>> {
        let rows: Vec<_> = model.table(item).collect();
        let of_category = |category| self.column(item, |class| rows[class][category]);
        (0..model.design().items[item].categories).map(of_category).collect()
    }

    /// For each of `n_kinds` of pattern, the expected people in each state. `kinds` hands its
    /// visitor each kind that a pattern is of, and how many times.
    pub fn expected_people(
        &self,
        model: &Model,
        data: &Responses,
        (n_kinds, kinds): (usize, impl Fn(usize, &mut dyn FnMut(usize, f64)) + Sync),
        control: &Control,
    ) -> Result<Vec<f64>> {
        let factors = model.design().factors(model.cells(), data).0;
        let of_item = |item: usize| -> Vec<_> {
            let logs = |symbol| factors.logs(Answer { item: item as u32, symbol: symbol as u32 });
            let of_symbol = |symbol| self.column(item, |class| logs(symbol)[class]);
            (0..data.tallies(item).len()).map(of_symbol).collect()
        };
        let logs: Vec<_> = (0..data.items().len()).map(of_item).collect();
        let log_prior: Vec<_> = self.prior.iter().map(|p| p.ln()).collect();
        let add = |patterns: &[u32], sums: &mut [f64]| {
            for pattern in patterns.iter().map(|&at| at as usize) {
                let mut joint = log_prior.clone();
                data.for_each_answer(pattern, |Answer { item, symbol }| {
                    add_scaled(&mut joint, 1.0, &logs[item as usize][symbol as usize]);
                });
                let highest = joint.iter().copied().fold(f64::NEG_INFINITY, f64::max);
                if !highest.is_finite() {
                    return Err(crate::model::impossible(data, pattern));
                }
                joint.iter_mut().for_each(|log| *log = (*log - highest).exp());
                let weight = data.weights()[pattern] / joint.iter().sum::<f64>();
                kinds(pattern, &mut |kind, times| {
                    add_scaled(&mut sums[kind * self.len()..], weight * times, &joint);
                });
            }
            Ok(())
        };
        super::sum_over(&data.weighted_patterns(), n_kinds * self.len(), control, add)
    }
}
