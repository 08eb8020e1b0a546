use super::*;
use crate::runtime::random;

/// A distribution, a diamond of ordered rates, and curves with every link.
fn mixed_space() -> Space {
    let mut space = Space::default();
    space.allocate(40);
    let distribution = space.distribution((0..4).map(|_| Label::new("share", "")));
    space.fill(0, distribution);
    let rates = [0, 1, 2, 3].map(|_| space.rate(Label::new("rate", ""), (0.1, 0.9)));
    let rates = [rates[0], rates[1], rates[2], !rates[3]];
    for (at, &rate) in rates.iter().enumerate() {
        space.multiply(4 + 2 * at, !rate);
        space.multiply(5 + 2 * at, rate);
    }
    [(0, 1), (0, 2), (1, 3), (2, 3)]
        .into_iter()
        .for_each(|(a, b)| space.order(rates[a], rates[b], 0.0));
    let mut first = 12;
    for link in [Link::Logit, Link::NoisyAnd, Link::NoisyOr, Link::Additive] {
        let mut coefficient = |low| {
            space.coefficient(Label::new("c", ""), (low, 1.0), false, (low * 0.9 + 0.05, 0.9))
        };
        let (base, a, b) = (coefficient(0.0), coefficient(-1.0), coefficient(-1.0));
        let steps = if link == Link::Logit { vec![coefficient(0.01)] } else { Vec::new() };
        for (x, y) in [(0.0, 1.0), (1.0, 0.5), (1.0, 1.0)] {
            space.curve(Curve {
                first,
                link,
                base,
                terms: vec![(a, x), (b, y)],
                steps: steps.clone(),
            });
            first += 2 + steps.len();
        }
    }
    space.constrain(&Constraints::default()).unwrap().space
}

#[test]
fn gradients_match_differences_and_updates_improve() {
    let space = mixed_space();
    for seed in 0..200 {
        let random = &mut random(seed, 0);
        let counts: Vec<f64> = (0..40).map(|_| random.random_range(0.1..30.0)).collect();
        let score = |values: &[f64]| complete_log_likelihood(&counts, &space.cells(values));
        let values = space.draw(false, random);
        assert!(
            (space.cells(&values).iter().sum::<f64>() - 18.0).abs() < 1e-12,
            "every row sums to 1"
        );
        let chart = Chart::new(&space, &values, &counts);
        let gradient = chart.gradient(&chart.origin, &values, &counts);
        for (at, slope) in gradient.iter().enumerate() {
            let moved = |step: f64| {
                let mut point = chart.origin.clone();
                point[at] += step;
                score(&chart.values(&point).0)
            };
            assert!(
                ((moved(1e-6) - moved(-1e-6)) / 2e-6 - slope).abs() < 1e-4 * (1.0 + slope.abs()),
                "{seed} {at}"
            );
        }
        let updated = space.update(&values, &counts);
        assert!(score(&updated) >= score(&values) && !space.settle(&mut updated.clone()));
        // No allowed rates near the updated ones are better.
        for _ in 0..200 {
            let mut other = updated.clone();
            other[4..8].iter_mut().for_each(|rate| *rate += random.random_range(-0.01..0.01));
            space.settle(&mut other);
            assert!(score(&other) <= score(&updated) + 1e-9);
        }
    }
}
