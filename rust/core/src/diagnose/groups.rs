//! What tests of differences between groups start from: each group's gradient and information.

use faer::linalg::matmul::matmul;
use faer::{Accum, MatMut, MatRef, Par};

use super::directions::Directions;
use super::{Part, score, sum_over};
use crate::engine::Want;
use crate::model::{Gradients, Model};
use crate::runtime::Control;
use crate::{Result, add_scaled, error::fail};

/// The most directions, with those of the items counted once for each group.
const MAX_DIRECTIONS: usize = 5000;

/// How one item could differ between groups.
pub struct ItemDirections {
    /// The directions that change it and no other item.
    pub directions: Vec<usize>,
    /// The share of everyone in each of its classes.
    pub shares: Vec<f64>,
    /// For each class, the derivative of the expected score along each of those directions.
    pub slopes: Vec<f64>,
}

/// The gradients of some groups.
pub struct GroupScores {
    /// For each group, the sum over its people of each direction's score, and then of each product
    /// of two.
    pub sums: Vec<Vec<f64>>,
    /// For each group, the people who answered each item.
    pub people: Vec<Vec<f64>>,
    /// The items.
    pub items: Vec<ItemDirections>,
}

/// The scores of the people of each part, along every direction that is not stopped by a bound.
pub fn group_scores(model: &Model, parts: &[Part], control: &Control) -> Result<GroupScores> {
    let (design, probes) = (model.design(), model.design().engine.probes());
    let directions = Directions::inside(&design.space, model.values());
    let (n, n_items) = (directions.len(), design.items.len());
    let own = directions.changing_only((0..n_items).map(|item| design.table(item)));
    let size = n + parts.len().saturating_sub(1) * own.iter().map(Vec::len).sum::<usize>();
    if size > MAX_DIRECTIONS {
        fail!(
            TooLarge,
            "the items' parameters in {} groups come to {size}, which passes the limit of \
             {MAX_DIRECTIONS}; compare fewer groups or items at a time",
            parts.len()
        );
    }
    let (mut all_sums, mut people) = (Vec::new(), Vec::new());
    let mut in_class = vec![0.0; probes.n_classes()];
    for (group, data) in parts {
        let factors = design.factors(model.cells(), data).0;
        let gradients = Gradients::new(design, (data, *group), &directions.sensitivities);
        let add = |patterns: &[u32], sums: &mut [f64]| {
            let (sums, rest) = sums.split_at_mut(n);
            let (products, rest) = rest.split_at_mut(n * n);
            let (answered, in_class) = rest.split_at_mut(n_items);
            let (mut scores, mut slopes) = (Vec::new(), vec![0.0; directions.n_parameters]);
            let part = (&**data, *group);
            model.for_each_posterior(
                part,
                patterns,
                &factors,
                Want::COUNTS,
                |at, answers, found| {
                    let weight = data.weights()[patterns[at] as usize];
                    slopes.fill(0.0);
                    gradients.add(answers, found, &mut slopes);
                    answers.iter().for_each(|answer| answered[answer.item as usize] += weight);
                    add_scaled(in_class, weight, &found.marginals);
                    let first = scores.len();
                    scores.extend(directions.along(&slopes).map(|score| weight.sqrt() * score));
                    add_scaled(sums, weight.sqrt(), &scores[first..]);
                },
            )?;
            let scores = MatRef::from_column_major_slice(&scores, n, patterns.len());
            let products = MatMut::from_column_major_slice_mut(products, n, n);
            matmul(products, Accum::Add, scores, scores.transpose(), 1.0, Par::Seq);
            Ok(())
        };
        let len = n + n * n + n_items + in_class.len();
        let mut sums = sum_over(&data.weighted_patterns(), len, control, add)?;
        add_scaled(&mut in_class, 1.0, &sums.split_off(n + n * n + n_items));
        people.push(sums.split_off(n + n * n));
        all_sums.push(sums);
    }
    let everyone: f64 = parts.iter().map(|part| part.1.total_weight()).sum();
    let describe = |(item, own): (usize, Vec<usize>)| {
        let (mut slopes, mut cells) = (Vec::new(), design.table(item));
        for row in model.table(item) {
            let mut by_parameter = vec![0.0; directions.n_parameters];
            for ((category, chance), cell) in row.iter().enumerate().zip(&mut cells) {
                let part = chance * score(design.items[item].right, category);
                directions.sensitivities.add(cell, part, &mut by_parameter);
            }
            let along: Vec<_> = directions.along(&by_parameter).collect();
            slopes.extend(own.iter().map(|&at| along[at]));
        }
        let shares = in_class[probes.classes(item)].iter().map(|n| n / everyone).collect();
        ItemDirections { directions: own, shares, slopes }
    };
    let items = own.into_iter().enumerate().map(describe).collect();
    Ok(GroupScores { sums: all_sums, people, items })
}
