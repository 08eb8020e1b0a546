//! Problems that share no parameter, fitted side by side and reported as one.
//!
//! The best of several starts is chosen for each block, and each stops when it has converged. One
//! joint search would need all blocks to be lucky in the same start.

use rayon::prelude::*;

use crate::Result;
use crate::estimate::{Optimum, Options, Problem, Status};
use crate::runtime::Control;

/// The starts of a costly block whose first ones disagree. One that can afford these is cheap.
const THOROUGH: usize = 12;
/// The most first starts. A cheap block with doubts gets twice as many.
const MOST: usize = 30;
/// Default starts may take this many cycles for each pass, and there are at least two.
const BUDGET: f64 = 1e5;

/// One independent problem, and the positions of its parameters and cells in the whole.
pub(crate) struct Block {
    pub problem: Problem,
    pub parameters: Vec<usize>,
    pub cells: Vec<usize>,
    pub cost: f64,
}

impl Block {
    fn maximise(&self, options: &Options, control: &Control) -> Result<Optimum> {
        if options.starts.is_some() || !options.accelerate {
            return self.problem.maximise(options, control);
        }
        let search = |starts| {
            self.problem.maximise(&Options { starts: Some(starts), ..options.clone() }, control)
        };
        let starts = ((BUDGET / self.cost) as usize).clamp(2, MOST);
        let found = search(starts)?;
        // Where answers say little, as on a bound, the likelihood tends to have several peaks.
        let is_plain = found.agreed == starts && !found.status.contains(&Status::Uninformative);
        let is_inside = !found.status.contains(&Status::Boundary);
        match starts {
            THOROUGH.. if !(is_plain && is_inside) => search(2 * MOST),
            _ if !is_plain => search(THOROUGH),
            _ => Ok(found),
        }
    }
}

/// Blocks that together hold every parameter once. The methods are those of a [`Problem`].
pub struct Blocks(pub(crate) Vec<Block>);

/// Puts each block's values at its positions.
fn merge<'a, T: Copy>(parts: impl Iterator<Item = (&'a Vec<usize>, Vec<T>)>) -> Vec<T> {
    let mut placed: Vec<_> = parts.flat_map(|(places, values)| places.iter().zip(values)).collect();
    placed.sort_by_key(|(place, _)| **place);
    placed.into_iter().map(|(_, value)| value).collect()
}

impl Blocks {
    /// Runs `work` on every block and its own part of `values`.
    fn each<T: Send>(
        &self,
        values: &[f64],
        work: impl Fn(&Block, &[f64]) -> Result<T> + Sync,
    ) -> Result<Vec<T>> {
        let run = |block: &Block| {
            let own = block.parameters.iter().filter_map(|&at| values.get(at).copied());
            work(block, &own.collect::<Vec<_>>())
        };
        let found: Vec<_> = self.0.par_iter().with_max_len(1).map(run).collect();
        found.into_iter().collect()
    }

    fn by_parameter<T: Copy>(&self, parts: impl IntoIterator<Item = Vec<T>>) -> Vec<T> {
        merge(self.0.iter().map(|block| &block.parameters).zip(parts))
    }

    /// Each problem, and the positions of its parameters in the whole.
    pub fn problems(&self) -> impl Iterator<Item = (&Problem, &[usize])> {
        self.0.iter().map(|block| (&block.problem, &block.parameters[..]))
    }

    /// The number of free parameters.
    pub fn dimension(&self) -> usize {
        self.0.iter().map(|block| block.problem.reduced().space.dimension()).sum()
    }

    /// The number of people, by weight.
    pub fn n_people(&self) -> f64 {
        self.0.first().map_or(0.0, |block| block.problem.n_people())
    }

    /// Each block's own maximum. Traces are summed, and so are the starts that all blocks made.
    pub fn maximise(&self, options: &Options, control: &Control) -> Result<Optimum> {
        let found = self.each(&[], |block, _| block.maximise(options, control))?;
        let n_passes = found.iter().map(|own| own.trace.len()).max().unwrap_or(0);
        let n_starts = found.iter().map(|own| own.starts.len()).min().unwrap_or(0);
        let after = |pass: usize| {
            found.iter().map(|own| own.trace[pass.min(own.trace.len() - 1)]).sum::<f64>()
        };
        let cells = self.0.iter().map(|block| &block.cells);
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

    /// The maximum near `values` under weak priors.
    pub fn predictive(&self, values: &[f64], control: &Control) -> Result<Vec<f64>> {
        let found = self.each(values, |block, own| block.problem.predictive(own, control))?;
        Ok(self.by_parameter(found))
    }

    /// Each parameter's status and standard error.
    pub fn standard_errors(
        &self,
        values: &[f64],
        information: Option<crate::estimate::Information>,
        control: &Control,
    ) -> Result<Vec<(Status, Option<f64>)>> {
        let found = self
            .each(values, |block, own| block.problem.standard_errors(own, information, control))?;
        Ok(self.by_parameter(found))
    }

    /// The estimates from `n` resamples.
    pub fn bootstrap(
        &self,
        values: &[f64],
        options: &Options,
        n: usize,
        control: &Control,
    ) -> Result<Vec<Vec<f64>>> {
        let found =
            self.each(values, |block, own| block.problem.bootstrap(own, options, n, control))?;
        Ok((0..n).map(|at| self.by_parameter(found.iter().map(|own| own[at].clone()))).collect())
    }
}
