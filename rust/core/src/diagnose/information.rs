//! The mutual information between two variables of a model.

use crate::answers::Answer;
use crate::engine::{Factors, Inference, Want};
use crate::model::Model;
use crate::{add_scaled, surprise};

/// Something about a learner that has a distribution.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Node {
    /// A variable of the hidden state.
    Variable(usize),
    /// An answer to an item.
    Answer(usize),
}

impl Node {
    /// Its probe, and its distribution in each of the probe's classes.
    fn table(self, model: &Model) -> (usize, Vec<Vec<f64>>) {
        match self {
            Self::Answer(item) => (item, model.table(item).map(<[f64]>::to_vec).collect()),
            Self::Variable(variable) => {
                let n = model.design().levels(variable).len();
                let certain = |class| (0..n).map(|level| f64::from(level == class)).collect();
                (model.design().variables[variable].probe, (0..n).map(certain).collect())
            }
        }
    }
}

/// In bits, under a group's prior. The same item twice stands for two answers to it.
pub fn mutual_information(model: &Model, group: usize, first: Node, second: Node) -> f64 {
    let ((probe, table), (other, other_table)) = (first.table(model), second.table(model));
    let probes = model.design().engine.probes();
    let mut factors = Factors::new(probes, vec![2; probes.count()]);
    let entropy = |chances: &[f64]| chances.iter().copied().map(surprise).sum::<f64>();
    let (mut overall, mut remaining) = (vec![0.0; other_table[0].len()], 0.0);
    let column = |value| table.iter().map(|row: &Vec<f64>| row[value]).collect::<Vec<f64>>();
    for likelihoods in (0..table[0].len()).map(column) {
        let finding = Answer { item: probe as u32, symbol: 1 };
        let constant = factors.set(finding, |class| likelihoods[class].ln());
        if let Some(given) = model.inference(group).one(&[finding], &factors, Want::MARGINALS) {
            let (chance, mut chances) =
                ((given.log_evidence + constant).exp(), vec![0.0; overall.len()]);
            for (row, &p) in other_table.iter().zip(&given.marginals[probes.classes(other)]) {
                add_scaled(&mut chances, p, row);
            }
            add_scaled(&mut overall, chance, &chances);
            remaining += chance * entropy(&chances);
        }
    }
    (entropy(&overall) - remaining).max(0.0) / std::f64::consts::LN_2
}
