//! Parts of a problem that share no parameter, fitted side by side and reported as one.
//!
//! The best of several starts is chosen for each block, and each stops when it has converged. One
//! joint search would need all blocks to be lucky in the same start.

use std::sync::Arc;

use super::starts::Effort;
use super::{EStep, Information, Optimum, Options, Problem, Status};
use crate::runtime::{Control, Random};
use crate::{Result, parallel};

/// Data on runs of cells that follow one another: each run's length, and its E-step.
#[derive(Clone)]
pub struct Joined(pub Vec<(usize, Arc<dyn EStep>)>);

impl EStep for Joined {
    fn expect(&self, cells: &[f64], control: &Control) -> Result<(f64, Vec<f64>)> {
        if let [(_, only)] = &self.0[..] {
            return only.expect(cells, control);
        }
        let starts = crate::starts(self.0.iter().map(|part| part.0));
        let pass = |((n, data), &start): (&(usize, Arc<dyn EStep>), &usize)| {
            data.expect(&cells[start..][..*n], control)
        };
        let (mut log_likelihood, mut counts) = (0.0, Vec::with_capacity(cells.len()));
        for own in parallel::map(self.0.iter().zip(&starts), pass) {
            let (own, own_counts) = own?;
            log_likelihood += own;
            counts.extend(own_counts);
        }
        Ok((log_likelihood, counts))
    }

    fn cost(&self) -> f64 {
        self.0.iter().map(|part| part.1.cost()).sum()
    }

    fn n_people(&self) -> f64 {
        self.0.first().map_or(0.0, |part| part.1.n_people())
    }

    fn resample(&self, random: &mut Random) -> Result<Box<dyn EStep>> {
        let drawn = self.0.iter().map(|(n, data)| Ok((*n, data.resample(random)?.into())));
        Ok(Box::new(Self(drawn.collect::<Result<_>>()?)))
    }
}

/// One independent problem, and the positions of its parameters and cells in the whole.
pub(super) struct Block {
    pub problem: Problem,
    pub parameters: Vec<usize>,
    pub cells: Vec<usize>,
}

/// Puts each block's values at its positions.
fn merge<'a, T: Copy>(parts: impl Iterator<Item = (&'a Vec<usize>, Vec<T>)>) -> Vec<T> {
    let mut placed: Vec<_> = parts.flat_map(|(places, values)| places.iter().zip(values)).collect();
    placed.sort_by_key(|(place, _)| **place);
    placed.into_iter().map(|(_, value)| value).collect()
}

impl Problem {
    /// This problem, to be solved by `blocks` that together hold every parameter once.
    pub(super) fn split(self, blocks: Vec<Block>) -> Self {
        Self { blocks, ..self }
    }

    /// The problems that share no parameter, each with the positions of its parameters.
    pub fn independent_parts(&self) -> Vec<(&Self, Vec<usize>)> {
        if self.blocks.is_empty() {
            return vec![(self, (0..self.reduced.places.len()).collect())];
        }
        self.blocks.iter().map(|block| (&block.problem, block.parameters.clone())).collect()
    }

    /// Runs `work` on every block and its own part of `values`.
    fn each_block<T: Send>(
        &self,
        values: &[f64],
        work: impl Fn(&Self, &[f64]) -> Result<T> + Sync,
    ) -> Result<Vec<T>> {
        let run = |block: &Block| {
            let own = block.parameters.iter().filter_map(|&at| values.get(at).copied());
            work(&block.problem, &own.collect::<Vec<_>>())
        };
        parallel::try_map(&self.blocks, run)
    }

    fn by_parameter<T: Copy>(&self, parts: impl IntoIterator<Item = Vec<T>>) -> Vec<T> {
        merge(self.blocks.iter().map(|block| &block.parameters).zip(parts))
    }

    /// Each block's own maximum. Traces are summed, and so are the starts that all blocks made.
    pub(super) fn maximise_by_block(
        &self,
        options: &Options,
        control: &Control,
    ) -> Result<Optimum> {
        let found = self.each_block(&[], |own, _| own.search(options, Effort::BLOCK, control))?;
        let n_passes = found.iter().map(|own| own.trace.len()).max().unwrap_or(0);
        let n_starts = found.iter().map(|own| own.starts.len()).min().unwrap_or(0);
        let after = |pass: usize| {
            found.iter().map(|own| own.trace[pass.min(own.trace.len() - 1)]).sum::<f64>()
        };
        let cells = self.blocks.iter().map(|block| &block.cells);
        Ok(Optimum {
            values: self.by_parameter(found.iter().map(|own| own.values.clone())),
            status: self.by_parameter(found.iter().map(|own| own.status.clone())),
            counts: merge(cells.zip(found.iter().map(|own| own.counts.clone()))),
            log_likelihood: found.iter().map(|own| own.log_likelihood).sum(),
            converged: found.iter().all(|own| own.converged),
            trace: (0..n_passes).map(after).collect(),
            starts: (0..n_starts).map(|at| found.iter().map(|own| own.starts[at]).sum()).collect(),
            agreed: found.iter().map(|own| own.agreed).fold(n_starts, usize::min),
        })
    }

    pub(super) fn standard_errors_by_block(
        &self,
        values: &[f64],
        information: Option<Information>,
        control: &Control,
    ) -> Result<Vec<(Status, Option<f64>)>> {
        let errors = |own: &Self, values: &[f64]| own.standard_errors(values, information, control);
        Ok(self.by_parameter(self.each_block(values, errors)?))
    }

    pub(super) fn bootstrap_by_block(
        &self,
        values: &[f64],
        options: &Options,
        n: usize,
        control: &Control,
    ) -> Result<Vec<Vec<f64>>> {
        let found =
            self.each_block(values, |own, values| own.bootstrap(values, options, n, control))?;
        Ok((0..n).map(|at| self.by_parameter(found.iter().map(|own| own[at].clone()))).collect())
    }
}
