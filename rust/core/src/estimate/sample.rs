//! Some patterns that stand for all.
//!
//! In a log of adaptive tests, some items have a handful of answers. A sample that missed those
//! people would know nothing of the items. So whoever gave a rare answer is more likely drawn.

use rayon::prelude::*;

use crate::answers::Responses;

/// At most about `n` patterns, and for every pattern the people that it stands for if it is drawn.
pub(super) fn sample(data: &Responses, n: f64) -> (Vec<u32>, Vec<f64>) {
    if n >= data.n_patterns() as f64 {
        return (data.weighted_patterns(), data.weights().to_vec());
    }
    let sizes = leverages(data);
    let (drawn, step) = systematic(&sizes, n);
    let weights = data.weights().iter().zip(sizes);
    (drawn, weights.map(|(weight, size)| weight * (step / size).max(1.0)).collect())
}

/// Roughly how much each pattern says that no other does: its share of each answer that it gives.
fn leverages(data: &Responses) -> Vec<f64> {
    let mut given: Vec<_> =
        (0..data.items().len()).map(|item| vec![0.0; data.tallies(item).len()]).collect();
    for (pattern, weight) in data.weights().iter().enumerate() {
        data.for_each_answer(pattern, |own| {
            given[own.item as usize][own.symbol as usize] += weight
        });
    }
    let leverage = |(pattern, weight): (usize, &f64)| {
        let mut sum = 0.0;
        data.for_each_answer(pattern, |own| {
            sum += weight / given[own.item as usize][own.symbol as usize].max(f64::MIN_POSITIVE)
        });
        sum
    };
    data.weights().par_iter().enumerate().with_min_len(1024).map(leverage).collect()
}

/// A systematic sample of at most about `n` patterns, in proportion to their `weights`, and the
/// weight that each stands for unless its own is larger.
fn systematic(weights: &[f64], n: f64) -> (Vec<u32>, f64) {
    // A heavy pattern fills one place only, which leaves a shorter step for the others.
    let mut step = f64::INFINITY;
    for _ in 0..30 {
        let (light, places) = weights.iter().fold((0.0, n), |(light, places), &weight| {
            if weight < step { (light + weight, places) } else { (light, places - 1.0) }
        });
        match light / places.max(1.0) {
            shorter if shorter > 0.0 && shorter < 0.95 * step => step = shorter,
            last => {
                step = last.min(step);
                break;
            }
        }
    }
    let mut owed = step / 2.0;
    let is_drawn = |&at: &u32| {
        let weight = weights[at as usize];
        owed += weight.min(step);
        let is_drawn = weight > 0.0 && owed >= step;
        owed -= if is_drawn { step } else { 0.0 };
        is_drawn
    };
    ((0..weights.len() as u32).filter(is_drawn).collect(), step)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::structure::tests::names;

    #[test]
    fn a_systematic_sample_stands_for_all_the_weight() {
        let weights: Vec<_> = (0..1000).map(|at| [0.0, 1.0, 2.5, 90.0][at % 4]).collect();
        let (drawn, step) = systematic(&weights, 400.0);
        let total: f64 = drawn.iter().map(|&at| weights[at as usize].max(step)).sum();
        assert!((380..=400).contains(&drawn.len()));
        assert!((total - weights.iter().sum::<f64>()).abs() <= step);
        assert_eq!(systematic(&weights, 1000.0).0.len(), 750);
    }

    #[test]
    fn a_sample_keeps_those_who_gave_a_rare_answer() {
        // Everyone has a pattern of their own on twelve items, and only three answer one more.
        let cell = |item: usize, person: usize| match item {
            12 if !person.is_multiple_of(1500) => -1,
            _ => (person >> item & 1) as i8,
        };
        let columns: Vec<Vec<_>> =
            (0..13).map(|item| (0..4096).map(|person| cell(item, person)).collect()).collect();
        let columns: Vec<_> = columns.iter().map(Vec::as_slice).collect();
        let data = Responses::from_columns(names(13), &[2; 13], &columns, None).unwrap();
        let (drawn, weights) = sample(&data, 200.0);
        for pattern in [0, 1500, 3000].map(|person| data.people()[person]) {
            assert!(drawn.contains(&pattern) && weights[pattern as usize] == 1.0);
        }
        let total: f64 = drawn.iter().map(|&at| weights[at as usize]).sum();
        assert!(drawn.len() <= 201 && (total - 4096.0).abs() < 50.0, "{total}");
    }
}
