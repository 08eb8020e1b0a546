//! A node's table: its rows, one for each distinct value of its terms, and their parameters.

use hashbrown::HashMap;

use super::term::{Grid, Term, range};
use super::{Form, Node};
use crate::engine::MAX_CLASSES;
use crate::model::blim::INFORMATIVE_GAP;
use crate::parameters::{Chance, Curve, Label, Link, Space};
use crate::{Result, error::fail};

/// The parents' joint levels, sorted into the rows of a node's table.
pub(super) struct Rows {
    /// The row of each joint level.
    pub classes: Vec<u16>,
    /// Each row's value of each term. Rows are in rising order, the last term fastest.
    values: Vec<Vec<f64>>,
    /// Each term's least and greatest value.
    ranges: Vec<(f64, f64)>,
    ordered: Vec<bool>,
}

impl Rows {
    pub fn new(node: &Node, grid: &Grid) -> Result<Self> {
        let columns =
            node.terms.iter().map(|term| term.values(grid, matches!(node.form, Form::Curve(_))));
        // Means that differ only in their rounding must fall in one row.
        let rounded = |column: Vec<f64>| {
            column
                .into_iter()
                .map(|value| (value * 2f64.powi(44)).round() / 2f64.powi(44) + 0.0)
                .collect()
        };
        let columns: Vec<Vec<f64>> =
            columns.map(|column| column.map(rounded)).collect::<Result<_>>()?;
        let row = |at: usize| columns.iter().map(move |column| column[at]);
        let mut order: Vec<_> = (0..grid.len()).collect();
        order.sort_by(|&a, &b| row(a).partial_cmp(row(b)).expect("scores are finite"));
        let (mut classes, mut values) = (vec![0; order.len()], Vec::new());
        for alike in order.chunk_by(|&a, &b| row(a).eq(row(b))) {
            alike.iter().for_each(|&at| classes[at] = values.len() as u16);
            values.push(row(alike[0]).collect());
            if values.len() > MAX_CLASSES {
                fail!(
                    TooLarge,
                    "the table of {:?} has more than {MAX_CLASSES} rows; give it fewer parents or \
                     combine them",
                    node.name
                );
            }
        }
        let is_ordered = |term: &Term| match term {
            Term::Variable(name) => grid.names.find(name).is_some_and(|at| grid.nodes[at].ordered),
            _ => true,
        };
        let ranges = columns.iter().map(|column| range(column)).collect();
        Ok(Self { classes, values, ranges, ordered: node.terms.iter().map(is_ordered).collect() })
    }

    pub fn len(&self) -> usize {
        self.values.len()
    }

    /// A row's value of a term, from 0 to 1.
    pub fn unit(&self, row: usize, term: usize) -> f64 {
        let (low, high) = self.ranges[term];
        if high > low { (self.values[row][term] - low) / (high - low) } else { 0.0 }
    }

    /// The rows just below `row`: no higher in any term, with none in between.
    fn below(&self, row: usize) -> Vec<usize> {
        let within = |lower: usize, higher: usize| {
            let pairs = self.values[lower].iter().zip(&self.values[higher]);
            pairs
                .zip(&self.ordered)
                .all(|((lower, higher), &ordered)| lower == higher || (ordered && lower < higher))
        };
        let mut below: Vec<usize> = Vec::new();
        for lower in (0..row).rev().filter(|&lower| within(lower, row)) {
            if !below.iter().any(|&between| within(lower, between)) {
                below.push(lower);
            }
        }
        below
    }

    /// For each row, the rank of its value of each term, as in `0,1`.
    fn names(&self) -> Vec<String> {
        let distinct = |term: usize| {
            let mut values: Vec<_> = self.values.iter().map(|row| row[term]).collect();
            values.sort_by(f64::total_cmp);
            values.dedup();
            values
        };
        let distinct: Vec<_> = (0..self.ranges.len()).map(distinct).collect();
        let rank = |(value, distinct): (&f64, &Vec<f64>)| {
            distinct.partition_point(|other| other < value).to_string()
        };
        self.values
            .iter()
            .map(|row| row.iter().zip(&distinct).map(rank).collect::<Vec<_>>().join(","))
            .collect()
    }
}

/// Builds the parameters of all nodes, and gives nodes that share them the same ones.
#[derive(Default)]
pub(super) struct Builder {
    pub space: Space,
    pub initial: Vec<f64>,
    /// By sharing name, group and slot: a parameter, or a distribution.
    shared: HashMap<(String, Option<usize>, usize), usize>,
    shapes: HashMap<String, (Form, usize, usize, usize, bool)>,
}

/// One node being built for one group.
struct Site<'a> {
    node: &'a Node,
    rows: &'a Rows,
    group: Option<usize>,
    first: usize,
    /// The kinds of parameter made so far.
    kinds: Vec<String>,
}

impl Site<'_> {
    fn cell(&self, row: usize, level: usize) -> usize {
        self.first + row * self.node.levels.len() + level
    }

    fn is_fixed(&self, kind: &str) -> bool {
        let anchored = self.node.anchor && self.group.is_none_or(|group| group == 0);
        anchored || self.node.fixed.iter().any(|fixed| fixed == "*" || fixed == kind)
    }
}

impl Builder {
    /// Parameters of the given kinds and values, which `make` adds unless a node that shares them
    /// under `name` already has. Returns what `make` does.
    fn parameters(
        &mut self,
        site: &mut Site,
        name: Option<&String>,
        wanted: Vec<(String, Option<f64>)>,
        make: impl FnOnce(&mut Space, Vec<Label>) -> usize,
    ) -> Result<usize> {
        let key = name.map(|name| (name.clone(), site.group, site.kinds.len()));
        site.kinds.extend(wanted.iter().map(|wanted| wanted.0.clone()));
        if let Some(&found) = key.as_ref().and_then(|key| self.shared.get(key)) {
            return Ok(found);
        }
        let labels = wanted
            .iter()
            .map(|(kind, _)| Label { group: site.group, ..Label::new(kind, &site.node.name) });
        let made = make(&mut self.space, labels.collect());
        for (kind, value) in wanted {
            let (at, node) = (self.initial.len(), site.node);
            let crate::parameters::Parameter { typical, bounds: (low, high), label, .. } =
                &self.space.parameters()[at];
            let value =
                node.values.get(&kind).copied().or(value).unwrap_or((typical.0 + typical.1) / 2.0);
            if !(*low..=*high).contains(&value) {
                fail!(Model, "{label} is {value}; expected a number from {low} to {high}");
            }
            self.initial.push(value);
            if site.is_fixed(&kind) {
                self.space.fix(at, value);
            }
        }
        self.shared.extend(key.map(|key| (key, made)));
        Ok(made)
    }

    /// Makes the cells from `first` on the table of `node`.
    pub fn add(
        &mut self,
        node: &Node,
        rows: &Rows,
        group: Option<usize>,
        first: usize,
    ) -> Result<()> {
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
        let site = &mut Site { node, rows, group, first, kinds: Vec::new() };
        match node.form {
            Form::Table if node.ordered && !node.terms.is_empty() => self.add_rates(site)?,
            Form::Table => self.add_distributions(site)?,
            Form::Curve(link) => self.add_curves(site, link)?,
            Form::Gate => {
                for (row, level) in
                    (0..rows.len()).flat_map(|row| (0..levels).map(move |level| (row, level)))
                {
                    let reached = (rows.unit(row, 0) * (levels - 1) as f64).round() as usize;
                    self.space.set(site.cell(row, level), f64::from(u8::from(level == reached)));
                }
            }
            Form::Joint => {}
        }
        let named = node.values.keys().chain(&node.fixed);
        if let Some(kind) =
            named.into_iter().find(|&kind| kind != "*" && !site.kinds.contains(kind))
        {
            fail!(
                Model,
                "{name:?} has no parameter {kind:?}; it has {}",
                crate::error::some_names(&site.kinds)
            );
        }
        Ok(())
    }

    fn add_distributions(&mut self, site: &mut Site) -> Result<()> {
        let node = site.node;
        for (row, name) in site.rows.names().iter().enumerate() {
            let given = |level: usize| {
                node.table.as_ref().map(|table| table[row][level] / table[row].iter().sum::<f64>())
            };
            let kind = |level: &String| {
                if name.is_empty() { format!("p({level})") } else { format!("p({level}|{name})") }
            };
            // Rows that start alike would stay alike, so each leans toward another level.
            let n = node.levels.len();
            let leaning = |level: usize| {
                if name.is_empty() {
                    1.0 / n as f64
                } else {
                    0.6 / n as f64 + 0.4 * f64::from(u8::from(level == row % n))
                }
            };
            let wanted = node
                .levels
                .iter()
                .enumerate()
                .map(|(at, level)| (kind(level), given(at).or(Some(leaning(at)))))
                .collect();
            let distribution =
                self.parameters(site, node.share.as_ref(), wanted, |space, labels| {
                    space.distribution(labels.into_iter())
                })?;
            self.space.fill(site.cell(row, 0), distribution);
        }
        Ok(())
    }

    /// A rate for each row and level: the chance of reaching it from the level below. If those
    /// never fall as a term rises, neither does the chance of reaching any level.
    fn add_rates(&mut self, site: &mut Site) -> Result<()> {
        let (node, rows) = (site.node, site.rows);
        let (levels, gate_like) = (
            node.levels.len(),
            node.levels.len() == 2 && rows.len() == 2 && rows.ordered == [true],
        );
        let mut chances: Vec<Chance> = Vec::new();
        for (row, name) in rows.names().iter().enumerate() {
            let height = (0..node.terms.len()).map(|term| rows.unit(row, term)).sum::<f64>()
                / node.terms.len() as f64;
            let below = rows.below(row);
            for level in 1..levels {
                let from = |level: usize| {
                    node.table.as_ref().map(|table| table[row][level..].iter().sum::<f64>())
                };
                let given = from(level)
                    .zip(from(level - 1))
                    .map(|(reached, tried)| if tried > 0.0 { reached / tried } else { 0.0 });
                let (kind, complement) = match (gate_like, row) {
                    (true, 0) => ("guess".into(), false),
                    (true, _) => ("slip".into(), true),
                    _ if levels == 2 => (format!("success({name})"), false),
                    _ => (format!("reach({}|{name})", node.levels[level]), false),
                };
                let middle = if complement { 0.2 } else { 0.2 + 0.6 * height };
                let given = given.map(|p| {
                    if complement {
                        from(0).map_or(0.0, |sum| {
                            node.table.as_ref().map_or(0.0, |table| table[row][0]) / sum
                        })
                    } else {
                        p
                    }
                });
                let make = |space: &mut Space, mut labels: Vec<Label>| {
                    space.rate(labels.remove(0), (middle - 0.18, middle + 0.18)).rate
                };
                let chance = Chance {
                    rate: self.parameters(site, node.share.as_ref(), vec![(kind, given)], make)?,
                    complement,
                };
                self.space.multiply(site.cell(row, level - 1), !chance);
                (level..levels)
                    .for_each(|reached| self.space.multiply(site.cell(row, reached), chance));
                for &lower in &below {
                    self.space.order(
                        chances[lower * (levels - 1) + level - 1],
                        chance,
                        if gate_like { INFORMATIVE_GAP } else { 0.0 },
                    );
                }
                chances.push(chance);
            }
        }
        Ok(())
    }

    fn add_curves(&mut self, site: &mut Site, link: Link) -> Result<()> {
        let (node, rows) = (site.node, site.rows);
        let (levels, n_terms) = (node.levels.len(), node.terms.len() as f64);
        if !node.ordered || (levels > 2 && link != Link::Logit) {
            fail!(
                Model,
                "{:?} needs two ordered levels for this rule; only the logistic rules take more",
                node.name
            );
        }
        let mut add = |site: &mut Site, kind: String, share, bounds, rising, typical| {
            let make = |space: &mut Space, mut labels: Vec<Label>| {
                space.coefficient(labels.remove(0), bounds, rising, typical)
            };
            self.parameters(site, share, vec![(kind, None)], make)
        };
        let slope = |term: usize| {
            let width = (rows.ranges[term].1 - rows.ranges[term].0).clamp(1.0, 3.0);
            3.0 / width / n_terms.sqrt()
        };
        let mut slopes = Vec::new();
        for (at, term) in node.terms.iter().enumerate() {
            let (kind, reach, middle) = match link {
                Link::Logit => ("slope", 30.0, slope(at)),
                Link::Additive => ("share", 1.0, 0.75 / (n_terms - 0.75 * at as f64)),
                _ => ("strength", 1.0, 1.0 - 0.25f64.powf(1.0 / n_terms)),
            };
            let kind = if node.terms.len() == 1 { kind.into() } else { format!("{kind}({term})") };
            let share = node.share_slopes.as_ref().or(node.share.as_ref());
            slopes.push(add(
                site,
                kind,
                share,
                (-reach, reach),
                true,
                (0.7 * middle, 1.3 * middle),
            )?);
        }
        let middle = |at: usize| slope(at) * (rows.ranges[at].0 + rows.ranges[at].1) / 2.0;
        let centred = 0.5 * (levels - 2) as f64 - (0..slopes.len()).map(middle).sum::<f64>();
        let (kind, bounds, typical) = match link {
            Link::Logit => (
                "intercept",
                (-60.0, 60.0),
                ((centred - 1.0).max(-59.0), (centred + 1.0).min(59.0)),
            ),
            Link::NoisyAnd => ("ceiling", (0.0, 1.0), (0.7, 0.98)),
            _ => ("guess", (0.0, 1.0), (0.02, 0.3)),
        };
        let base = add(site, kind.into(), node.share.as_ref(), bounds, false, typical)?;
        let step = |level: &String| {
            add(
                site,
                format!("step({level})"),
                node.share.as_ref(),
                (1e-9, 30.0),
                false,
                (0.5, 1.5),
            )
        };
        let steps: Vec<_> = node.levels[2..].iter().map(step).collect::<Result<_>>()?;
        for row in 0..rows.len() {
            let feature = |term: usize| {
                if link == Link::Logit { rows.values[row][term] } else { rows.unit(row, term) }
            };
            let terms =
                slopes.iter().enumerate().map(|(term, &slope)| (slope, feature(term))).collect();
            self.space.curve(Curve {
                first: site.cell(row, 0),
                link,
                base,
                terms,
                steps: steps.clone(),
            });
        }
        Ok(())
    }
}
