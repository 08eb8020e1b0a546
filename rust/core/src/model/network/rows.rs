//! The rows of a node's table, one for each distinct value of its terms.

use std::sync::Arc;

use super::term::{Grid, Term, range};
use super::{Form, Node};
use crate::engine::MAX_CLASSES;
use crate::{Result, error::fail};

/// The parents' joint levels, sorted into the rows of a node's table.
pub(super) struct Rows {
    /// The row of each joint level.
    pub classes: Vec<u16>,
    /// Each row's value of each term. Rows are in rising order, the last term fastest.
    values: Vec<Vec<f64>>,
    /// Each term's least and greatest value.
    pub ranges: Vec<(f64, f64)>,
    pub ordered: Vec<bool>,
    /// The values, row after row.
    pub features: Arc<[f64]>,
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
        let (mut classes, mut values) = (vec![0; order.len()], Vec::<Vec<f64>>::new());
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
        let ordered = node.terms.iter().map(is_ordered).collect();
        Ok(Self { classes, features: values.concat().into(), values, ranges, ordered })
    }

    pub fn len(&self) -> usize {
        self.values.len()
    }

    /// A row's value of a term, from 0 to 1.
    pub fn unit(&self, row: usize, term: usize) -> f64 {
        let (low, high) = self.ranges[term];
        if high > low { (self.values[row][term] - low) / (high - low) } else { 0.0 }
    }

    /// The `possible` rows just below `row`: no higher in any term, with none in between.
    pub fn below(&self, row: usize, possible: impl Fn(usize) -> bool) -> Vec<usize> {
        let within = |lower: usize, higher: usize| {
            let pairs = self.values[lower].iter().zip(&self.values[higher]);
            pairs
                .zip(&self.ordered)
                .all(|((lower, higher), &ordered)| lower == higher || (ordered && lower < higher))
        };
        let mut below: Vec<usize> = Vec::new();
        for lower in (0..row).rev().filter(|&lower| possible(lower) && within(lower, row)) {
            if !below.iter().any(|&between| within(lower, between)) {
                below.push(lower);
            }
        }
        below
    }

    /// For each row, the rank of its value of each term, as in `0,1`.
    pub fn names(&self) -> Vec<String> {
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
