//! What a fit says of the grids of its traits.

use super::Model;
use crate::parameters::Constraints;

/// What the grid of a trait must cover and resolve.
#[derive(Debug, Clone)]
pub struct Demand {
    /// The trait.
    pub name: String,
    /// The mean and the standard deviation of each group that is not tiny.
    pub groups: Vec<(f64, f64)>,
    /// The information in an average person's answers, where on the trait it is greatest.
    pub information: f64,
}

impl Model {
    /// The people in each group, from the `counts` of a pass.
    pub fn group_sizes(&self, counts: &[f64]) -> Vec<f64> {
        let size = |prior: &std::ops::Range<usize>| {
            counts.iter().skip(prior.start).take(self.design.components).sum()
        };
        self.design.priors.iter().map(size).collect()
    }

    /// The demands on each trait whose grid could be exchanged. `counts` are a fit's.
    pub fn demands(&self, constraints: &Constraints, counts: &[f64]) -> Vec<Demand> {
        let design = &*self.design;
        let n_people: f64 = self.group_sizes(counts).iter().sum();
        let demand = |(name, groups): (&str, _)| {
            let variable = design.variable_names.find(name)?;
            let grid = design.variables[variable].grid.as_ref()?;
            let mut sums = vec![0.0; grid.len() - 1];
            for item in (0..design.items.len()).filter(|&at| design.items[at].parents == [variable])
            {
                let share = counts.get(design.table(item))?.iter().sum::<f64>() / n_people;
                // Information is four times the squared speed of the roots of the chances.
                let rows = self.table(item).zip(self.table(item).skip(1));
                for ((sum, (one, next)), points) in sums.iter_mut().zip(rows).zip(grid.windows(2)) {
                    let overlap: f64 = one.iter().zip(next).map(|(p, q)| (p * q).sqrt()).sum();
                    *sum += share * 8.0 * (1.0 - overlap) / (points[1] - points[0]).powi(2);
                }
            }
            Some(Demand {
                name: name.into(),
                groups,
                information: sums.into_iter().fold(0.0, f64::max),
            })
        };
        design.space.extents(&self.values, &constraints.sizes).filter_map(demand).collect()
    }
}
