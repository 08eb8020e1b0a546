//! Both engines against sums over the full joint distribution, in logarithms.

use rand::RngExt;

use super::*;
use crate::answers::{Answer, Log};
use crate::numeric::lanes::{instruction_sets, log_add};
use crate::runtime::{Random, random, with_threads};
use crate::structure::tests::names;

/// A state's classes and cells.
type State = (Vec<u16>, Vec<u32>);

struct Case {
    states: Vec<State>,
    probes: Probes,
    prior: Vec<f64>,
    components: usize,
    data: Arc<Responses>,
    factors: Factors,
}

fn close(a: f64, b: f64) -> bool {
    (a - b).abs() <= 1e-9 * (1.0 + a.abs())
}

fn all_close(a: &[f64], b: &[f64]) -> bool {
    a.len() == b.len() && a.iter().zip(b).all(|(&a, &b)| close(a, b))
}

impl Case {
    /// Random answers, some missing and some repeated, and random factors down to `smallest`.
    fn new(
        states: Vec<State>,
        probes: Probes,
        priors: Vec<Vec<f64>>,
        n_people: usize,
        smallest: f64,
        random: &mut Random,
    ) -> Self {
        let n = probes.count();
        let (mut person, mut item, mut category) = (Vec::new(), Vec::new(), Vec::new());
        let (missing, repeated) = [(0.0, 0.0), (0.3, 0.0), (0.5, 0.1)][random.random_range(0..3)];
        for (who, what) in
            (0..n_people as u32).flat_map(|who| (0..n as u32).map(move |what| (who, what)))
        {
            let times = if random.random_bool(missing) {
                0
            } else {
                1 + usize::from(random.random_bool(repeated))
            };
            for _ in 0..times {
                person.push(who);
                item.push(what);
                category.push(random.random_range(0..2));
            }
        }
        let weights: Vec<_> = (0..n_people).map(|_| f64::from(random.random_range(0..4))).collect();
        let log = Log { n_people, person: &person, item: &item, category: &category };
        let data = Responses::from_log(names(n), &vec![2; n], log, Some(&weights)).unwrap();
        let mut factors = Factors::new(&probes, (0..n).map(|item| data.tallies(item).len()));
        for item in 0..n {
            for symbol in 1..data.tallies(item).len() as u32 {
                let logs: Vec<_> =
                    probes.classes(item).map(|_| random.random_range(smallest.ln()..0.0)).collect();
                factors.set(Answer { item: item as u32, symbol }, |class| logs[class]);
            }
        }
        let components = priors.len();
        let prior = [vec![simplex(components, random)], priors].concat().concat();
        Self { states, probes, prior, components, data: Arc::new(data), factors }
    }

    fn prior(&self) -> Prior<'_> {
        Prior { values: &self.prior, components: self.components }
    }

    /// The posterior by its definition, and each state's log-probability.
    fn naive(&self, answers: &[Answer]) -> (Posterior, Vec<f64>) {
        let joint = |component: usize, (classes, cells): &State| {
            let prior = cells.iter().map(|&cell| self.prior().cells(component)[cell as usize].ln());
            let factor = |&a: &Answer| {
                self.factors.logs[self.factors.row(a)][usize::from(classes[a.item as usize])]
            };
            self.prior[component].ln()
                + prior.sum::<f64>()
                + answers.iter().map(factor).sum::<f64>()
        };
        let all = || {
            (0..self.components)
                .flat_map(|at| self.states.iter().enumerate().map(move |state| (at, state)))
        };
        let log_evidence =
            all().map(|(at, (_, state))| joint(at, state)).fold(f64::NEG_INFINITY, log_add);
        let (marginals, cells) = (vec![0.0; self.probes.n_classes()], vec![0.0; self.prior.len()]);
        let mut posterior = Posterior { log_evidence, marginals, cells, ..Default::default() };
        let mut logs = vec![f64::NEG_INFINITY; self.states.len()];
        for (at, (index, state)) in all() {
            let log = joint(at, state) - log_evidence;
            logs[index] = log_add(logs[index], log);
            posterior.entropy += crate::surprise(log.exp());
            posterior.cells[at] += log.exp();
            state.1.iter().for_each(|&cell| {
                posterior.cells[self.prior().span(at).start + cell as usize] += log.exp()
            });
            for (probe, &class) in state.0.iter().enumerate() {
                posterior.marginals[self.probes.classes(probe).start + usize::from(class)] +=
                    log.exp();
            }
        }
        (posterior, logs)
    }

    fn check(&self, engines: &[Arc<dyn Engine>]) {
        let patterns: Vec<_> =
            (0..self.data.n_patterns()).map(|at| self.data.answers(at)).collect();
        let naive: Vec<_> = patterns.iter().map(|answers| self.naive(answers)).collect();
        let mut expected = Counts::zeros(self.prior.len(), &self.factors);
        for ((answers, (posterior, _)), &weight) in
            patterns.iter().zip(&naive).zip(self.data.weights())
        {
            expected.add_person(weight, answers, posterior, &self.probes, &self.factors);
        }
        for engine in engines {
            let pass = || {
                let bound = engine.clone().bind(self.data.clone(), self.components, None);
                expect(
                    engine,
                    &*bound,
                    &self.data,
                    self.prior(),
                    &self.factors,
                    &Control::default(),
                )
                .unwrap()
            };
            let (mut counts, other) =
                (with_threads(Some(1), pass).unwrap(), with_threads(Some(3), pass).unwrap());
            assert!(
                counts.log_likelihood == other.log_likelihood
                    && counts.prior == other.prior
                    && counts.factors == other.factors
            );
            for item in 0..self.probes.count() as u32 {
                counts.factors[self.factors.row(Answer { item, symbol: 0 })].fill(0.0);
            }
            assert!(
                close(counts.log_likelihood, expected.log_likelihood),
                "{} {}",
                counts.log_likelihood,
                expected.log_likelihood
            );
            assert!(
                all_close(&counts.prior, &expected.prior)
                    && all_close(&counts.factors, &expected.factors)
            );

            let mixture = Mixture::new(engine, self.prior());
            for n in [2, 40] {
                let people: Vec<_> = patterns.iter().take(n).map(Vec::as_slice).collect();
                mixture.infer(
                    &people,
                    &self.factors,
                    Want { cells: true, ..Want::REPORT },
                    &mut |at, found| {
                        let (found, (expected, logs)) = (found.unwrap(), &naive[at]);
                        assert!(close(found.log_evidence, expected.log_evidence));
                        assert!((found.entropy - expected.entropy).abs() < 1e-8);
                        assert!(
                            all_close(&found.marginals, &expected.marginals)
                                && all_close(&found.cells, &expected.cells)
                        );
                        let mut alike = self
                            .states
                            .iter()
                            .zip(logs)
                            .filter(|(state, _)| state.0 == found.best.classes);
                        assert!(alike.any(|(_, &log)| close(log, found.best.log_probability)));
                        assert!(
                            self.components > 1
                                || close(
                                    logs[crate::arg_max(logs.iter().copied())],
                                    found.best.log_probability
                                )
                        );
                    },
                );
            }
        }
    }
}

fn simplex(n: usize, random: &mut Random) -> Vec<f64> {
    let values: Vec<f64> = (0..n).map(|_| random.random_range(0.01..1.0)).collect();
    values.iter().map(|value| value / values.iter().sum::<f64>()).collect()
}

#[test]
fn listed_engine_matches_the_full_matrix() {
    let shapes = [
        (1, 2, 9),
        (2, 3, 40),
        (9, 60, 1500),
        (14, 300, 800),
        (20, 900, 150),
        (25, 900, 70),
        (30, 900, 70),
        (45, 700, 70),
        (63, 20, 150),
        (64, 20, 150),
        (65, 20, 150),
        (500, 12, 100),
    ];
    let nested = [(16, 17, 150), (90, 40, 150)];
    for (seed, (n_items, n_states, n_people)) in shapes.into_iter().chain(nested).enumerate() {
        for smallest in [0.05, 1e-12] {
            let random = &mut random(seed as u64, u64::from(smallest < 0.01));
            let sizes: Vec<u16> =
                (0..n_items).map(|_| if random.random_bool(0.8) { 2 } else { 3 }).collect();
            let state = |at: u32| {
                let class = |(item, &size): (usize, &u16)| match seed >= shapes.len() {
                    true => u16::from(item * n_states < at as usize * n_items) * (size - 1),
                    false => random.random_range(0..size),
                };
                (sizes.iter().enumerate().map(class).collect(), vec![at])
            };
            let states: Vec<State> = (0..n_states as u32).map(state).collect();
            let probes = Probes::new(sizes.iter().map(|&size| size.into()));
            let engine = |(_, arch)| {
                let classes = (0..n_items)
                    .map(|item| states.iter().map(|state| state.0[item]).collect())
                    .collect();
                let mut engine = Listed::new(
                    probes.clone(),
                    classes,
                    n_states,
                    states.iter().map(|state| state.1.clone()),
                );
                engine.arch = arch;
                Arc::new(engine) as Arc<dyn Engine>
            };
            let engines: Vec<_> = instruction_sets().into_iter().map(engine).collect();
            let priors = (0..1 + seed % 2).map(|_| simplex(n_states, random)).collect();
            Case::new(states, probes, priors, n_people, smallest, random).check(&engines);
        }
    }
}

/// A network whose tables have zeros. If `chain`, each variable is 1 only if the one before is.
fn random_network(
    n: usize,
    chain: bool,
    components: usize,
    random: &mut Random,
) -> (Graph, Vec<Vec<f64>>) {
    let sizes = (0..n).map(|_| if chain { 2 } else { random.random_range(2..4) }).collect();
    let (mut graph, mut priors) =
        (Graph { sizes, ..Graph::default() }, vec![Vec::new(); components]);
    for variable in 0..n {
        let is_parent =
            |&other: &usize| if chain { other + 1 == variable } else { random.random_bool(0.35) };
        let scope: Vec<_> = (0..variable).filter(is_parent).chain([variable]).collect();
        let (size, mut entries) = (graph.sizes[variable], Vec::new());
        for row in 0..scope.iter().map(|&at| graph.sizes[at]).product::<usize>() / size {
            if if chain { row == 0 && variable > 0 } else { random.random_bool(0.3) } {
                entries.extend(
                    (0..size).map(|value| if value == 0 { Entry::One } else { Entry::Zero }),
                );
            } else {
                entries.extend((0..size).map(|value| Entry::Cell((graph.n_cells + value) as u32)));
                graph.n_cells += size;
                priors.iter_mut().for_each(|cells| cells.extend(simplex(size, random)));
            }
        }
        graph.factors.push(Factor { scope, entries });
        graph.probes.push(Probe { scope: vec![variable], classes: (0..size as u16).collect() });
    }
    if chain {
        graph.implies = (0..n).map(|variable| crate::structure::sets::of(n, 0..variable)).collect();
    } else if n > 1 {
        let classes = (0..graph.sizes[0] * graph.sizes[n - 1]).map(|row| row as u16 % 3).collect();
        graph.probes.push(Probe { scope: vec![n - 1, 0], classes });
    }
    (graph, priors)
}

fn all_states(graph: &Graph) -> Vec<State> {
    let row = |scope: &[usize], values: &[usize]| {
        scope.iter().fold(0, |row, &at| row * graph.sizes[at] + values[at])
    };
    let mut partial = vec![(Vec::new(), Vec::new())];
    for (factor, &size) in graph.factors.iter().zip(&graph.sizes) {
        let grow = |((values, cells), value): (&(Vec<usize>, Vec<u32>), usize)| {
            let values = [values, &[value][..]].concat();
            match factor.entries[row(&factor.scope, &values)] {
                Entry::Zero => None,
                Entry::One => Some((values, cells.clone())),
                Entry::Cell(cell) => Some((values, [cells, &[cell][..]].concat())),
            }
        };
        partial = partial
            .iter()
            .flat_map(|state| (0..size).map(move |value| (state, value)))
            .filter_map(grow)
            .collect();
    }
    let classes = |values: &[usize]| {
        graph.probes.iter().map(|probe| probe.classes[row(&probe.scope, values)]).collect()
    };
    partial.into_iter().map(|(values, cells)| (classes(&values), cells)).collect()
}

#[test]
fn both_engines_match_the_full_joint_of_a_network() {
    for seed in 0..44 {
        let random = &mut random(seed, 0);
        let (chain, smallest) = (seed >= 40, if seed % 4 < 2 { 0.05 } else { 1e-40 });
        let n = if chain { 150 } else { random.random_range(1..8) };
        let (graph, priors) = random_network(n, chain, 1 + seed as usize % 2 * 2, random);
        let (states, order) = (all_states(&graph), Elimination::search(&graph));
        let mut engines: Vec<Arc<dyn Engine>> = vec![Arc::new(graph.list())];
        assert_eq!(
            [0, 1].map(|less| graph.count_up_to(states.len() - less)),
            [Some(states.len()), None]
        );
        for (_, arch) in instruction_sets() {
            let mut tree = Tree::new(&graph, &order).unwrap();
            assert_eq!(tree.count(), states.len().into());
            tree.arch = arch;
            engines.push(Arc::new(tree));
        }
        Case::new(states, graph.layout(), priors, 45, smallest, random).check(&engines);
    }
}

#[test]
fn samples_follow_the_prior() {
    let random = &mut random(5, 0);
    let (graph, priors) = random_network(6, false, 2, random);
    let case = Case::new(all_states(&graph), graph.layout(), priors, 1, 0.5, random);
    let tree = Tree::new(&graph, &Elimination::search(&graph)).unwrap();
    for engine in [Arc::new(tree) as Arc<dyn Engine>, Arc::new(graph.list())] {
        let (mixture, mut classes) =
            (Mixture::new(&engine, case.prior()), vec![0; case.probes.count()]);
        let mut shares = vec![0.0; case.probes.n_classes()];
        for _ in 0..20_000 {
            mixture.sample(random, &mut classes);
            classes.iter().enumerate().for_each(|(probe, &c)| {
                shares[case.probes.classes(probe).start + usize::from(c)] += 5e-5
            });
        }
        assert!(
            shares
                .iter()
                .zip(case.naive(&[]).0.marginals)
                .all(|(share, p)| (share - p).abs() < 0.015)
        );
    }
}
