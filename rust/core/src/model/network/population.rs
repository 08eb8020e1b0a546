//! The parameters of traits: a mean and a spread in each group, and correlations that all share.

use super::builder::{Builder, Site};
use super::{Node, Term};
use crate::parameters::{Curve, Normal};
use crate::{Result, error::fail};

const MEANS: (f64, f64) = (-12.0, 12.0);
const SDS: (f64, f64) = (0.1, 6.0);
const CORRELATIONS: (f64, f64) = (-0.99, 0.99);

impl Builder {
    /// Notes that a logistic curve has a `slope` on `term`.
    pub fn depend(&mut self, term: &Term, slope: usize, intercept: usize) {
        match term {
            Term::Variable(name) => {
                self.scales
                    .get_mut(name)
                    .into_iter()
                    .for_each(|scale| scale.lines.push((slope, intercept)));
            }
            _ => self.depend_rigidly(term),
        }
    }

    /// Notes that `term` is used in a way that would not follow a change of a trait's scale.
    pub fn depend_rigidly(&mut self, term: &Term) {
        let mut names = Vec::new();
        term.variables(&mut names);
        for name in names {
            self.scales.get_mut(name).into_iter().for_each(|scale| scale.is_rigid = true);
        }
    }

    /// Makes the cells of the traits at `sites` a normal distribution, from the first one's on.
    pub fn add_normal(&mut self, mut sites: Vec<Site>) -> Result<()> {
        let nodes: Vec<&Node> = sites.iter().map(|site| site.node).collect();
        let Some(grids) = nodes.iter().map(|node| node.scores.clone()).collect() else {
            fail!(Model, "the nodes of a normal distribution need scores");
        };
        let (mut arguments, mut correlations) = (Vec::new(), Vec::new());
        for (at, site) in sites.iter_mut().enumerate() {
            let mean =
                self.coefficient(site, None, "mean".into(), (MEANS, false, (-0.25, 0.25)))?;
            let sd = self.coefficient(site, None, "sd".into(), (SDS, false, (0.75, 1.25)))?;
            arguments.extend([mean, sd]);
            let scale = self.scales.entry(nodes[at].name.clone()).or_default();
            scale.means.push(mean);
            scale.sds.push(sd);
            let (share, group) = (format!("\0{}", nodes[at].name), site.group.take());
            for (earlier, other) in nodes[..at].iter().enumerate() {
                let given: Vec<_> =
                    nodes[..earlier].iter().map(|node| node.name.as_str()).collect();
                let kind = match given.is_empty() {
                    true => format!("correlation({})", other.name),
                    false => format!("correlation({} | {})", other.name, given.join(", ")),
                };
                let limits = (CORRELATIONS, false, (-0.5, 0.5));
                correlations.push(self.coefficient(site, Some(&share), kind, limits)?);
            }
            site.group = group;
            site.check_kinds()?;
        }
        arguments.extend(correlations);
        self.space.curve(Curve::normal(sites[0].first, Normal(grids), arguments));
        Ok(())
    }
}
