//! Posteriors of single people on a circuit. Each lane has cells of its own, so the overall levels
//! of one person take one pass.

use std::sync::{Arc, OnceLock};

use super::Tree;
use super::circuit::Term;
use crate::engine::inference::{Block, Kernel, Sink, drive};
use crate::engine::{Components, Posterior, Prior};
use crate::numeric::lanes::{Lanes, Scratch, Single, raw, raw_mut};
use crate::runtime::{Random, draw};

pub(super) struct Given {
    tree: Arc<Tree>,
    components: Vec<Component>,
    /// The probe and the class of each of the first leaves.
    owners: Vec<(u32, u16)>,
}

struct Component {
    cells: Vec<f64>,
    log_cells: Vec<f64>,
    log_normaliser: f64,
    /// The share of each term in its sum without answers, for sampling.
    prior: OnceLock<Vec<f64>>,
}

impl Given {
    pub fn new(tree: Arc<Tree>, prior: Prior) -> Self {
        let classes = |probe: usize| {
            (0..tree.probes.classes(probe).len()).map(move |class| (probe as u32, class as u16))
        };
        let component = |cells: &[f64]| Component {
            log_normaliser: tree.log_normaliser(cells),
            log_cells: cells.iter().map(|cell| cell.max(f64::MIN_POSITIVE).ln()).collect(),
            cells: cells.to_vec(),
            prior: OnceLock::new(),
        };
        Self {
            components: (0..prior.components).map(|at| component(prior.cells(at))).collect(),
            owners: (0..tree.probes.count()).flat_map(classes).collect(),
            tree,
        }
    }

    /// Writes the classes of the state that `choose` leads to, and hands its cells to `cell`.
    fn descend(
        &self,
        choose: impl FnMut(&[Term], usize) -> usize,
        classes: &mut [u16],
        mut cell: impl FnMut(u32),
    ) {
        self.tree.circuit.descend(choose, |leaf| match self.owners.get(leaf) {
            Some(&(probe, class)) => classes[probe as usize] = class,
            None => cell((leaf - self.owners.len()) as u32),
        });
    }
}

impl Kernel for Given {
    #[inline(always)]
    fn run<L: Lanes>(
        &self,
        lanes: L,
        block: Block,
        scratch: &mut Scratch,
        out: &mut [Posterior],
    ) -> u32 {
        let (tree, want, n_classes) = (&*self.tree, block.want, self.owners.len());
        let n_shares = if want.cells || want.entropy { tree.n_leaves() } else { n_classes };
        let (shares, values) =
            scratch.get::<L::V>(n_shares + tree.circuit.n_values()).split_at_mut(n_shares);
        block.load(lanes, &tree.probes, values);
        let component = |lane: usize| &self.components[block.components[lane]];
        tree.load_cells(lanes, &component(0).cells, values);
        for lane in (1..out.len()).filter(|&lane| block.components[lane] != block.components[0]) {
            for (value, &cell) in values[n_classes..].iter_mut().zip(&component(lane).cells) {
                raw_mut(value)[lane] = cell;
            }
        }

        let mut sound = u32::MAX;
        if want.best {
            let (largest, log_scale) = tree.circuit.forward::<L, true>(lanes, values);
            for (lane, Posterior { best, .. }) in out.iter_mut().enumerate() {
                sound &= !(u32::from(!lanes.is_sound(&largest, lane)) << lane);
                let product = |term: &Term| {
                    let [a, b] = term.map(|input| raw(&values[input as usize])[lane]);
                    if L::LOGS { a + b } else { a * b }
                };
                best.classes.resize(tree.probes.count(), 0);
                best.cells.clear();
                self.descend(
                    |terms, _| crate::arg_max(terms.iter().map(product)),
                    &mut best.classes,
                    |cell| best.cells.push(cell),
                );
                best.log_probability = raw(&log_scale)[lane] + lanes.ln(&largest, lane);
            }
        }
        let (total, log_scale) = tree.circuit.forward::<L, false>(lanes, values);
        let mut check = lanes.splat(0.0);
        if want.marginals {
            check = tree.circuit.backward(lanes, values, lanes.div(lanes.of(1.0), total), shares);
        }
        for (lane, posterior) in out.iter_mut().enumerate() {
            if !lanes.is_sound(&total, lane) || !raw(&check)[lane].is_finite() {
                sound &= !(1 << lane);
                continue;
            }
            let log_total = raw(&log_scale)[lane] + lanes.ln(&total, lane);
            let Component { log_normaliser, log_cells, .. } = component(lane);
            posterior.log_evidence = log_total - log_normaliser;
            posterior.best.log_probability -= log_total;
            if want.marginals {
                posterior.marginals.clear();
                posterior
                    .marginals
                    .extend(shares[..n_classes].iter().map(|share| lanes.value(share, lane)));
                posterior.cells.clear();
                posterior
                    .cells
                    .extend(shares[n_classes..].iter().map(|share| lanes.value(share, lane)));
            }
            if want.entropy {
                let surprise = log_normaliser - crate::dot(&posterior.cells, log_cells);
                posterior.entropy = block.entropy(lane, &tree.probes, posterior, surprise);
            }
        }
        sound & (u32::MAX >> (32 - out.len()))
    }
}

impl Components for Given {
    fn infer(&self, all: Block, sink: Sink) {
        drive::<_, 1>(self, self.tree.arch, all, sink);
    }

    fn sample(&self, component: usize, random: &mut Random, classes: &mut [u16]) {
        let Component { cells, prior, .. } = &self.components[component];
        let shares = prior.get_or_init(|| {
            let mut logs = vec![0.0; self.tree.circuit.n_values()];
            self.tree.without_answers(Single::<true>, cells, &mut logs);
            self.tree.circuit.term_shares(&logs)
        });
        let choose =
            |terms: &[Term], first| draw(shares[first..][..terms.len()].iter().copied(), random);
        self.descend(choose, classes, drop);
    }
}
