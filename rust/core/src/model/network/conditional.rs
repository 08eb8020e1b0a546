//! The parameters of a node's table, for each form.

use super::builder::{Builder, Site, Wanted};
use super::{Form, Node, Term};
use crate::model::blim::INFORMATIVE_GAP;
use crate::parameters::{Chance, Curve, Label, Link, LogitPrior, Space};
use crate::{Result, error::fail};

impl Builder {
    /// Makes the cells of one node's table.
    pub fn add(&mut self, mut site: Site) -> Result<()> {
        let (node, rows) = (site.node, site.rows);
        let (name, levels) = (&node.name, node.levels.len());
        if let Some(table) = &node.table {
            if node.form != Form::Table
                || table.len() != rows.len()
                || table.iter().any(|row| row.len() != levels)
            {
                fail!(
                    Model,
                    "the table of {name:?} must have {} rows, one for each combination of its \
                     parents, of {levels} probabilities",
                    rows.len()
                );
            }
            for (at, row) in table.iter().enumerate() {
                let sum: f64 = row.iter().sum();
                if row.iter().any(|p| !(0.0..=1.0).contains(p)) || (sum - 1.0).abs() > 1e-6 {
                    fail!(
                        Model,
                        "row {at} of the table of {name:?} is {row:?}, which sums to {sum}; \
                         expected probabilities that sum to 1"
                    );
                }
            }
        }
        let shape = (node.form, rows.len(), levels, node.terms.len(), node.ordered);
        if let Some(share) = &node.share
            && *self.shapes.entry(share.clone()).or_insert(shape) != shape
        {
            fail!(
                Model,
                "{name:?} shares the parameters {share:?} with a node whose table has another shape"
            );
        }
        let site = &mut site;
        match node.form {
            Form::Table if node.ordered && !node.terms.is_empty() => self.add_rates(site)?,
            Form::Table => self.add_distributions(site)?,
            Form::Curve(link) => self.add_curves(site, link)?,
            Form::Gate => {
                for (row, level) in
                    (0..rows.len()).flat_map(|row| (0..levels).map(move |level| (row, level)))
                {
                    // A tie goes up, whichever way its last digits fell.
                    let reached = (rows.unit(row, 0) * (levels - 1) as f64 + 1e-9).round() as usize;
                    self.space.set(site.cell(row, level), f64::from(u8::from(level == reached)));
                }
            }
            Form::Joint => {}
        }
        if !matches!(node.form, Form::Curve(link) if link.is_logistic()) {
            node.terms.iter().for_each(|term| self.depend_rigidly(term));
        }
        site.check_kinds()
    }

    fn add_distributions(&mut self, site: &mut Site) -> Result<()> {
        let (node, n) = (site.node, site.node.levels.len());
        let mut distributions = Vec::new();
        for (row, name) in site.rows.names().iter().enumerate() {
            let wanted = |(at, level): (usize, &String)| Wanted {
                kind: if name.is_empty() {
                    format!("p({level})")
                } else {
                    format!("p({level}|{name})")
                },
                given: node
                    .table
                    .as_ref()
                    .map(|table| table[row][at] / table[row].iter().sum::<f64>()),
                // Rows that start alike would stay alike, so each leans toward another level.
                default: Some(match name.is_empty() {
                    true => 1.0 / n as f64,
                    false => 0.6 / n as f64 + 0.4 * f64::from(u8::from(at == row % n)),
                }),
            };
            let wanted = node.levels.iter().enumerate().map(wanted).collect();
            let make =
                |space: &mut Space, labels: Vec<Label>| space.distribution(labels.into_iter());
            distributions.push(self.of_row(site, row, wanted, make)?);
        }
        for (row, own) in distributions.iter().enumerate() {
            let distribution = own.or_else(|| distributions[site.stand_in(row)]);
            self.space
                .fill(site.cell(row, 0), distribution.expect("possible rows have parameters"));
        }
        Ok(())
    }

    /// A rate for each row and level: the chance of reaching it from the level below. If those
    /// never fall as a term rises, neither does the chance of reaching any level.
    fn add_rates(&mut self, site: &mut Site) -> Result<()> {
        let (node, rows, levels) = (site.node, site.rows, site.node.levels.len());
        let gate_like = levels == 2 && rows.len() == 2 && rows.ordered == [true];
        let mut chances = Vec::new();
        for (row, name) in rows.names().iter().enumerate() {
            let height = (0..node.terms.len()).map(|term| rows.unit(row, term)).sum::<f64>()
                / node.terms.len() as f64;
            for level in 1..levels {
                let (kind, complement) = match (gate_like, row) {
                    (true, 0) => ("guess".into(), false),
                    (true, _) => ("slip".into(), true),
                    _ if levels == 2 => (format!("success({name})"), false),
                    _ => (format!("reach({}|{name})", node.levels[level]), false),
                };
                let given = node.table.as_ref().map(|table| {
                    let from = |level: usize| table[row][level..].iter().sum::<f64>();
                    let part = if complement { table[row][0] } else { from(level) };
                    if part > 0.0 { part / from(level - 1) } else { 0.0 }
                });
                let middle = if complement { 0.2 } else { 0.2 + 0.6 * height };
                let make = |space: &mut Space, mut labels: Vec<Label>| {
                    space.rate(labels.remove(0), (middle - 0.18, middle + 0.18)).rate
                };
                let rate =
                    self.of_row(site, row, vec![Wanted { kind, given, default: None }], make)?;
                chances.push(rate.map(|rate| Chance { rate, complement }));
            }
        }
        let chance_of = |row: usize, level: usize| {
            let own = |row: usize| chances[row * (levels - 1) + level - 1];
            own(row).or_else(|| own(site.stand_in(row))).expect("possible rows have parameters")
        };
        let gap = if gate_like { INFORMATIVE_GAP } else { 0.0 };
        for row in 0..rows.len() {
            let below = rows.below(row, |lower| site.is_possible(lower) && site.is_possible(row));
            for level in 1..levels {
                let chance = chance_of(row, level);
                self.space.multiply(site.cell(row, level - 1), !chance);
                (level..levels)
                    .for_each(|reached| self.space.multiply(site.cell(row, reached), chance));
                below
                    .iter()
                    .for_each(|&lower| self.space.order(chance_of(lower, level), chance, gap));
            }
        }
        Ok(())
    }

    fn add_curves(&mut self, site: &mut Site, link: Link) -> Result<()> {
        let (node, rows) = (site.node, site.rows);
        let Node { name, levels, terms, share, .. } = node;
        if !node.ordered || (levels.len() > 2 && !matches!(link, Link::Logit | Link::PartialCredit))
        {
            fail!(
                Model,
                "{name:?} needs two ordered levels for this rule; only the logistic rules without \
                 a guess take more"
            );
        }
        let n_terms = terms.len() as f64;
        let slope = |term: usize| {
            let width = (rows.ranges[term].1 - rows.ranges[term].0).clamp(1.0, 3.0);
            3.0 / width / n_terms.sqrt()
        };
        let mut slopes = Vec::new();
        for (at, term) in terms.iter().enumerate() {
            let (kind, reach, middle) = match link {
                _ if link.is_logistic() => ("slope", 30.0, slope(at)),
                Link::Additive => ("share", 1.0, 0.75 / (n_terms - 0.75 * at as f64)),
                _ => ("strength", 1.0, 1.0 - 0.25f64.powf(1.0 / n_terms)),
            };
            let kind = if terms.len() == 1 { kind.into() } else { format!("{kind}({term})") };
            let (share, typical) =
                (node.share_slopes.as_ref().or(share.as_ref()), (0.7 * middle, 1.3 * middle));
            slopes.push(self.coefficient(site, share, kind, ((-reach, reach), true, typical))?);
        }
        // The middle of a trait is 0, wherever its grid ends.
        let middle = |at: usize| match &terms[at] {
            Term::Variable(name) if self.scales.contains_key(name) => 0.0,
            _ => slope(at) * (rows.ranges[at].0 + rows.ranges[at].1) / 2.0,
        };
        let centred = 0.5 * (levels.len() - 2) as f64 - (0..slopes.len()).map(middle).sum::<f64>();
        let mut add = |kind: String, bounds, typical| {
            self.coefficient(site, share.as_ref(), kind, (bounds, false, typical))
        };
        let base = match link {
            _ if link.is_logistic() => {
                let typical = ((centred - 1.0).max(-59.0), (centred + 1.0).min(59.0));
                add("intercept".into(), (-60.0, 60.0), typical)?
            }
            Link::NoisyAnd => add("ceiling".into(), (0.0, 1.0), (0.7, 0.98))?,
            _ => add("guess".into(), (0.0, 1.0), (0.02, 0.3))?,
        };
        let others = if link == Link::Guessing {
            let usual = node.guess_prior.map_or(0.2, |(mean, _)| 1.0 / (1.0 + (-mean).exp()));
            let reach = usual.min(1.0 - usual) / 2.0;
            vec![add("guess".into(), (0.0, 1.0), (usual - reach, usual + reach))?]
        } else {
            let bounds = (if link == Link::PartialCredit { -30.0 } else { 1e-9 }, 30.0);
            let step = |level: &String| add(format!("step({level})"), bounds, (0.5, 1.5));
            levels[2..].iter().map(step).collect::<Result<_>>()?
        };
        let features = if link.is_logistic() {
            terms.iter().zip(&slopes).for_each(|(term, &slope)| self.depend(term, slope, base));
            rows.features.clone()
        } else {
            (0..rows.features.len())
                .map(|at| rows.unit(at / terms.len(), at % terms.len()))
                .collect()
        };
        let prior = node.guess_prior.filter(|_| link == Link::Guessing);
        let prior =
            prior.map(|(mean, spread)| LogitPrior { cell: self.space.allocate(1), mean, spread });
        self.prior_cells.extend(prior.map(|prior| prior.cell));
        let curve = Curve::regression(site.cell(0, 0), link, (base, &slopes, &others), features);
        self.space.curve(curve.with_prior(prior));
        Ok(())
    }
}
