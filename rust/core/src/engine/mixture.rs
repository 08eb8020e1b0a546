//! A prior that mixes several products of cells, as a hidden overall level does.
//!
//! Marginals are weighted sums and stay exact. The most likely state and the entropy of the state
//! do not factorise. So the state reported is the most probable of the components' best states,
//! with its exact probability, and the entropy is that of state and component together.

use std::sync::Arc;

use super::inference::Sink;
use super::{Best, Block, Components, Engine, Factors, Inference, Posterior, Probes, Want};
use crate::answers::Answer;
use crate::numeric::lanes::log_add;
use crate::runtime::{Random, draw};

/// The weights of the components, followed by the cells of each.
#[derive(Debug, Clone, Copy)]
pub struct Prior<'a> {
    /// The weights and the cells.
    pub values: &'a [f64],
    /// The number of weights.
    pub components: usize,
}

impl<'a> Prior<'a> {
    /// Where a component's cells stand among the values.
    pub fn span(&self, component: usize) -> std::ops::Range<usize> {
        let n = self.values.len() / self.components - 1;
        let start = self.components + component * n;
        start..start + n
    }

    /// A component's cells.
    pub fn cells(&self, component: usize) -> &'a [f64] {
        &self.values[self.span(component)]
    }
}

/// Inference under a whole [`Prior`]. [`Posterior::cells`] is laid out as the prior's values.
pub struct Mixture {
    components: Box<dyn Components>,
    n_components: usize,
    logs: Vec<f64>,
    probes: Probes,
}

impl Mixture {
    /// Prepares each component.
    pub fn new(engine: &Arc<dyn Engine>, prior: Prior) -> Self {
        Self {
            components: engine.clone().given(prior),
            n_components: prior.components,
            logs: prior.values.iter().map(|value| value.ln()).collect(),
            probes: engine.probes().clone(),
        }
    }

    fn logs(&self) -> Prior<'_> {
        Prior { values: &self.logs, components: self.n_components }
    }

    /// Inference under the only component, whose weight comes before its cells.
    fn infer_whole(&self, all: Block, sink: Sink) {
        let mut whole = Posterior::default();
        self.components.infer(all, &mut |person, part| {
            let Some(part) = part else { return sink(person, None) };
            (whole.log_evidence, whole.entropy) = (part.log_evidence, part.entropy);
            whole.marginals.clone_from(&part.marginals);
            whole.best.clone_from(&part.best);
            whole.cells.clear();
            whole.cells.push(1.0);
            whole.cells.extend(&part.cells);
            sink(person, Some(&whole));
        });
    }

    fn combine(&self, parts: &[Option<Posterior>], want: Want) -> Option<Posterior> {
        let parts = || parts.iter().enumerate().filter_map(|(at, part)| Some((at, part.as_ref()?)));
        let joint = |at: usize, part: &Posterior| self.logs[at] + part.log_evidence;
        let log_evidence = parts()
            .map(|(at, part)| joint(at, part))
            .reduce(log_add)
            .filter(|log| log.is_finite())?;
        let zeros = |wanted: bool, len| vec![0.0; if wanted { len } else { 0 }];
        let mut all = Posterior {
            log_evidence,
            marginals: zeros(want.marginals, self.probes.n_classes()),
            cells: zeros(want.cells, self.logs.len()),
            best: Best { log_probability: f64::NEG_INFINITY, ..Best::default() },
            entropy: 0.0,
        };
        for (at, part) in parts().filter(|&(at, _)| self.logs[at].is_finite()) {
            let log_weight = joint(at, part) - log_evidence;
            let weight = log_weight.exp();
            crate::add_scaled(&mut all.marginals, weight, &part.marginals);
            all.entropy += weight * (part.entropy - log_weight);
            if want.cells {
                all.cells[at] = weight;
                crate::add_scaled(&mut all.cells[self.logs().span(at)], weight, &part.cells);
            }
            if want.best {
                let log_prior = |component: usize| {
                    let cells = self.logs().cells(component);
                    self.logs[component]
                        + part.best.cells.iter().map(|&cell| cells[cell as usize]).sum::<f64>()
                };
                let mixed = (0..self.n_components).map(log_prior).fold(f64::NEG_INFINITY, log_add);
                let log_probability =
                    part.best.log_probability + log_weight + mixed - log_prior(at);
                if log_probability > all.best.log_probability {
                    all.best = Best { log_probability, ..part.best.clone() };
                }
            }
        }
        Some(all)
    }
}

impl Inference for Mixture {
    fn infer(&self, people: &[&[Answer]], factors: &Factors, want: Want, sink: Sink) {
        if self.n_components == 1 {
            let all = Block { people, components: &vec![0; people.len()], factors, want };
            return if want.cells {
                self.infer_whole(all, sink)
            } else {
                self.components.infer(all, sink)
            };
        }
        const TOGETHER: usize = 32;
        let mut parts = vec![vec![None; self.n_components]; TOGETHER.min(people.len())];
        for (index, chunk) in people.chunks(TOGETHER).enumerate() {
            let n = chunk.len();
            let (people, components) = (
                &chunk.repeat(self.n_components),
                &(0..n * self.n_components).map(|at| at / n).collect::<Vec<_>>(),
            );
            self.components.infer(Block { people, components, factors, want }, &mut |at, part| {
                parts[at % n][at / n] = part.cloned()
            });
            for (person, parts) in parts[..n].iter().enumerate() {
                sink(index * TOGETHER + person, self.combine(parts, want).as_ref());
            }
        }
    }

    fn sample(&self, random: &mut Random, classes: &mut [u16]) {
        let weights = self.logs[..self.n_components].iter().map(|log| log.exp());
        self.components.sample(draw(weights, random), random, classes);
    }
}
