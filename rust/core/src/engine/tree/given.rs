//! Posteriors of single people on a circuit.

use std::sync::{Arc, OnceLock};

use pulp::Simd;

use super::Tree;
use super::circuit::Term;
use crate::engine::inference::{Block, Kernel, Sink, drive};
use crate::engine::lanes::{Lanes, Scratch, Single, Wide, raw};
use crate::engine::{Factors, Inference, Posterior, Want};
use crate::responses::Answer;
use crate::runtime::{Random, draw};

pub(super) struct Given {
    tree: Arc<Tree>,
    cells: Vec<f64>,
    log_cells: Vec<f64>,
    log_normaliser: f64,
    /// The probe and the class of each of the first leaves.
    owners: Vec<(u32, u16)>,
    /// The logarithm of every value without answers, for sampling.
    prior: OnceLock<Vec<f64>>,
}

impl Given {
    pub fn new(tree: Arc<Tree>, cells: &[f64]) -> Self {
        let classes = |probe: usize| {
            (0..tree.probes.classes(probe).len()).map(move |class| (probe as u32, class as u16))
        };
        Self {
            owners: (0..tree.probes.count()).flat_map(classes).collect(),
            log_normaliser: tree.log_normaliser(cells),
            log_cells: cells.iter().map(|cell| cell.max(f64::MIN_POSITIVE).ln()).collect(),
            cells: cells.to_vec(),
            prior: OnceLock::new(),
            tree,
        }
    }

    /// Writes the classes of the state that `choose` leads to, and hands its cells to `cell`.
    fn descend(
        &self,
        choose: impl FnMut(&[Term]) -> usize,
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
    type Wide<S: Simd> = Wide<S, 1>;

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
        tree.load_cells(lanes, &self.cells, values);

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
                    |terms| crate::arg_max(terms.iter().map(product)),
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
            posterior.log_evidence = log_total - self.log_normaliser;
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
                let surprise = self.log_normaliser - crate::dot(&posterior.cells, &self.log_cells);
                posterior.entropy = block.entropy(lane, &tree.probes, posterior, surprise);
            }
        }
        sound & (u32::MAX >> (32 - out.len()))
    }
}

impl Inference for Given {
    fn infer(&self, people: &[&[Answer]], factors: &Factors, want: Want, sink: Sink) {
        drive(self, self.tree.arch, Block { people, factors, want }, sink);
    }

    fn sample(&self, random: &mut Random, classes: &mut [u16]) {
        let logs = self.prior.get_or_init(|| {
            let mut logs = vec![0.0; self.tree.circuit.n_values()];
            self.tree.without_answers(Single::<true>, &self.cells, &mut logs);
            logs
        });
        let log = |&[a, b]: &Term| logs[a as usize] + logs[b as usize];
        let choose = |terms: &[Term]| {
            let largest = terms.iter().map(log).fold(f64::NEG_INFINITY, f64::max);
            draw(terms.iter().map(|term| (log(term) - largest).exp()), random)
        };
        self.descend(choose, classes, drop);
    }
}
