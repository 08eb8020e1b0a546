//! The listed engine where every probe tells all states apart, as on the grid of one trait.
//!
//! States then share no work, and a person's log-posterior is simply
//!
//! ```text
//! ln prior(state) + Σ over the person's answers of ln factor(answer, state)
//! ```
//!
//! So a pass is the product of a sparse matrix of people by answers with the table of factors, and
//! of its transpose with the posteriors. It takes time in proportion to the answers given, and
//! nothing underflows. Where most items are answered, a few at a time form a *bundle*, whose
//! combinations of answers are summed once for everyone.

use std::sync::Arc;

use super::Listed;
use crate::answers::{Answer, Responses};
use crate::engine::inference::{Block, Sink};
use crate::engine::{Bound, Components, Counts, Cycles, Factors, Posterior, Prior};
use crate::numeric::elementary::exp;
use crate::numeric::grid::with_arch;
use crate::runtime::{Control, Random, draw};
use crate::{add_scaled, arg_max, parallel};

/// The states whose sums are kept in registers together.
const WIDTH: usize = 24;
/// The most combinations of symbols in a bundle.
const COMBINATIONS: usize = 243;
const MAX_TASKS: usize = 16;

/// Some states' entries in one row of a table.
#[derive(Clone, Copy)]
#[repr(align(64))]
struct Strip([f64; WIDTH]);

impl Strip {
    const ZERO: Self = Self([0.0; WIDTH]);

    #[inline(always)]
    fn add(&mut self, other: &Self) {
        for at in 0..WIDTH {
            self.0[at] += other.0[at];
        }
    }
}

/// Lists of things, one after the other.
struct Lists<T> {
    all: Vec<T>,
    starts: Vec<usize>,
}

impl<T> Lists<T> {
    fn new() -> Self {
        Self { all: Vec::new(), starts: vec![0] }
    }

    /// Ends the current list.
    fn close(&mut self) {
        self.starts.push(self.all.len());
    }

    fn len(&self) -> usize {
        self.starts.len() - 1
    }

    #[inline(always)]
    fn get(&self, at: usize) -> &[T] {
        &self.all[self.starts[at]..self.starts[at + 1]]
    }
}

pub(super) struct Flat {
    engine: Arc<Listed>,
    /// The answers behind each row of the table.
    rows: Lists<Answer>,
    /// The rows of each pattern that has weight.
    people: Lists<u32>,
    patterns: Vec<u32>,
    weights: Vec<f64>,
}

/// For each item, where the combinations of its bundle start and what its symbol counts for among
/// them; and the combinations of all bundles.
fn bundles(data: &Responses, patterns: &[u32]) -> (Vec<(usize, usize)>, usize) {
    let sample = &patterns[..patterns.len().min(256)];
    let n_answers: usize = sample.iter().map(|&at| data.answers(at as usize).len()).sum();
    let is_dense = 4 * n_answers > sample.len() * data.items().len();
    let most = if is_dense { COMBINATIONS.min(patterns.len() / 4) } else { 0 };
    let (mut places, mut start, mut size) = (Vec::new(), 0, 1);
    for item in 0..data.items().len() {
        let symbols = data.tallies(item).len();
        if size * symbols > most {
            (start, size) = (start + size, 1);
        }
        places.push((start, size));
        size *= symbols;
    }
    (places, start + size)
}

impl Flat {
    pub fn new(engine: Arc<Listed>, data: &Responses) -> Self {
        let patterns = data.weighted_patterns();
        let (places, n_combinations) = bundles(data, &patterns);
        let (mut rows, mut people) = (Lists::<Answer>::new(), Lists::<u32>::new());
        let (mut known, mut answers) = (vec![u32::MAX; n_combinations], Vec::<Answer>::new());
        let place = |answer: &Answer| places[answer.item as usize];
        for &pattern in &patterns {
            answers.clear();
            data.for_each_answer(pattern as usize, |answer| answers.push(answer));
            for bundle in answers.chunk_by(|a, b| place(a).0 == place(b).0) {
                let code: usize = bundle.iter().map(|own| place(own).1 * own.symbol as usize).sum();
                let row = &mut known[place(&bundle[0]).0 + code];
                if *row == u32::MAX {
                    *row = rows.len() as u32;
                    rows.all.extend_from_slice(bundle);
                    rows.close();
                }
                people.all.push(*row);
            }
            people.close();
        }
        let weights = patterns.iter().map(|&at| data.weights()[at as usize]).collect();
        Self { engine, rows, people, patterns, weights }
    }

    /// Adds the posteriors of some people to `sums`, which has a row like each of `table`. The
    /// last row of that is the prior, which everyone has.
    #[inline(always)]
    fn count(&self, people: std::ops::Range<usize>, table: &[Strip], sums: &mut [Strip]) -> Counts {
        let strips = table.len() / (self.rows.len() + 1);
        let (prior, mut counts) = (table.len() - strips, Counts::default());
        let mut posterior = vec![Strip::ZERO; strips];
        for person in people {
            let (rows, mut largest) = (self.people.get(person), [f64::NEG_INFINITY; 8]);
            for (at, out) in posterior.iter_mut().enumerate() {
                let mut sum = table[prior + at];
                for &row in rows {
                    sum.add(&table[row as usize * strips + at]);
                }
                for part in sum.0.as_chunks::<8>().0 {
                    for lane in 0..8 {
                        largest[lane] =
                            if part[lane] > largest[lane] { part[lane] } else { largest[lane] };
                    }
                }
                *out = sum;
            }
            let largest =
                largest.into_iter().fold(f64::NEG_INFINITY, |a, b| if b > a { b } else { a });
            if largest == f64::NEG_INFINITY {
                counts.underflowed.push(self.patterns[person]);
                continue;
            }
            let mut totals = [0.0; 8];
            for strip in &mut posterior {
                for entry in &mut strip.0 {
                    // What is this rare changes no sum, and could become a slow subnormal number.
                    let log = *entry - largest;
                    *entry = exp(if log > -600.0 { log } else { f64::NEG_INFINITY });
                }
                for part in strip.0.as_chunks::<8>().0 {
                    for lane in 0..8 {
                        totals[lane] += part[lane];
                    }
                }
            }
            let total: f64 = totals.iter().sum();
            counts.log_likelihood += self.weights[person] * (largest + total.ln());
            let share = self.weights[person] / total;
            for (at, mut strip) in posterior.iter().copied().enumerate() {
                for chance in &mut strip.0 {
                    *chance *= share;
                }
                sums[prior + at].add(&strip);
                for &row in rows {
                    sums[row as usize * strips + at].add(&strip);
                }
            }
        }
        counts
    }
}

impl Bound for Flat {
    fn pass(&self, prior: Prior, factors: &Factors, control: &Control) -> Counts {
        assert_eq!(
            prior.components, 1,
            "only a BLIM has overall levels, and its list is never flat"
        );
        let (engine, n_rows) = (&*self.engine, self.rows.len());
        let strips = engine.states.len.div_ceil(WIDTH);
        let chances = engine.probabilities(prior.cells(0));
        let mut table = vec![Strip::ZERO; (n_rows + 1) * strips];
        for (row, out) in table.chunks_mut(strips).enumerate().take(n_rows) {
            for &answer in self.rows.get(row) {
                for (strip, logs) in out.iter_mut().zip(factors.logs(answer).chunks(WIDTH)) {
                    add_scaled(&mut strip.0, 1.0, logs);
                }
            }
        }
        let last = table[n_rows * strips..].iter_mut().flat_map(|strip| &mut strip.0);
        for (state, log) in last.enumerate() {
            *log = chances.get(state).map_or(f64::NEG_INFINITY, |chance| chance.ln());
        }

        // Each task has a table of sums, which must be small beside its work.
        let n_tasks = (self.people.all.len() / (24 * n_rows + 8000)).clamp(1, MAX_TASKS);
        let task = |at: usize| {
            let people = at * self.people.len() / n_tasks..(at + 1) * self.people.len() / n_tasks;
            let people = if control.check().is_ok() { people } else { 0..0 };
            let mut sums = vec![Strip::ZERO; table.len()];
            let counts = with_arch(
                engine.arch,
                #[inline(always)]
                || self.count(people.clone(), &table, &mut sums),
            );
            (counts, sums)
        };
        let parts = parallel::map(0..n_tasks, task);

        let mut counts = Counts::zeros(prior.values.len(), factors);
        for (part, sums) in parts {
            counts.absorb(part);
            for (row, sums) in sums.chunks(strips).enumerate().take(n_rows) {
                for &answer in self.rows.get(row) {
                    for (out, strip) in
                        counts.factors[factors.row(answer)].chunks_mut(WIDTH).zip(sums)
                    {
                        add_scaled(out, 1.0, &strip.0);
                    }
                }
            }
            let states =
                sums[n_rows * strips..].iter().flat_map(|strip| strip.0).take(chances.len());
            counts.prior[0] += states.clone().sum::<f64>();
            engine.spread(states, &mut counts.prior[prior.span(0)]);
        }
        counts
    }

    fn cycles(&self) -> Cycles {
        let (people, rows) = (self.people.all.len() + 8 * self.people.len(), self.rows.all.len());
        Cycles::of_pass((self.engine.states.len * (people + 8 * rows)) as f64 / 2.0)
    }
}

/// The probabilities of the states under one component.
pub(super) struct Chances(pub Arc<Listed>, pub Vec<f64>);

impl Components for Chances {
    fn infer(&self, all: Block, sink: Sink) {
        let (Self(engine, prior), want) = (self, all.want);
        let logs: Vec<_> = prior.iter().map(|chance| chance.ln()).collect();
        let (mut posterior, mut chances) = (Posterior::default(), Vec::new());
        for (person, answers) in all.people.iter().enumerate() {
            chances.clone_from(&logs);
            for &answer in *answers {
                add_scaled(&mut chances, 1.0, all.factors.logs(answer));
            }
            let best = arg_max(chances.iter().copied());
            let largest = chances[best];
            if largest == f64::NEG_INFINITY {
                sink(person, None);
                continue;
            }
            chances.iter_mut().for_each(|chance| *chance = exp(*chance - largest));
            let total: f64 = chances.iter().sum();
            chances.iter_mut().for_each(|chance| *chance /= total);
            posterior.log_evidence = largest + total.ln();
            if want.marginals {
                posterior.marginals.clear();
                for _ in 0..engine.probes.count() {
                    posterior.marginals.extend_from_slice(&chances);
                }
            }
            if want.cells {
                posterior.cells = vec![0.0; engine.n_cells];
                engine.spread(chances.iter().copied(), &mut posterior.cells);
            }
            if want.entropy {
                posterior.entropy = chances.iter().map(|&chance| crate::surprise(chance)).sum();
            }
            if want.best {
                posterior.best.classes = vec![best as u16; engine.probes.count()];
                posterior.best.cells = engine.cells_of(best).to_vec();
                posterior.best.log_probability = -total.ln();
            }
            sink(person, Some(&posterior));
        }
    }

    fn sample(&self, _component: usize, random: &mut Random, classes: &mut [u16]) {
        classes.fill(draw(self.1.iter().copied(), random) as u16);
    }
}
