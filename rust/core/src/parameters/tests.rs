use super::*;
use crate::runtime::random;

const CELLS: usize = 182;

/// A distribution, a diamond of ordered rates, and curves with every link.
fn mixed_space() -> Space {
    let mut space = Space::default();
    space.allocate(CELLS);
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
    let mut add = |space: &mut Space, curve: &dyn Fn(usize) -> Curve| {
        let curve = curve(first);
        first = curve.cells().end;
        space.curve(curve);
    };
    let coefficient = |space: &mut Space, low: f64| {
        space.coefficient(Label::new("c", ""), (low, 1.0), false, (low * 0.9 + 0.05, 0.9))
    };
    use Link::*;
    let mut shared = 0;
    for link in [Logit, Guessing, PartialCredit, NoisyAnd, NoisyOr, Additive] {
        let [base, a, b] = [0.0, -1.0, -1.0].map(|low| coefficient(&mut space, low));
        let others: Vec<_> =
            link.is_logistic().then(|| coefficient(&mut space, 0.01)).into_iter().collect();
        let features: Arc<[f64]> = [0.0, 1.0, 1.0, 0.5, 1.0, 1.0].into();
        let prior =
            (link == Guessing).then_some(LogitPrior { cell: CELLS - 1, mean: -1.5, spread: 0.01 });
        let arguments = (base, &[a, b][..], &others[..]);
        add(&mut space, &|at| {
            Curve::regression(at, link, arguments, features.clone()).with_prior(prior)
        });
        shared = a;
    }
    let base = coefficient(&mut space, -1.0);
    let line: Arc<[f64]> = (0..50).map(|at| f64::from(at) / 5.0 - 4.0).collect();
    add(&mut space, &|at| Curve::regression(at, Logit, (base, &[shared], &[]), line.clone()));
    let lows = [-1.0, 0.5, -1.0, 0.5, -1.0, 0.5, -0.9, -0.9, -0.9];
    let arguments = lows.map(|low| coefficient(&mut space, low));
    let grids = Normal(vec![vec![-1.0, 0.0, 1.5]; 3].into());
    add(&mut space, &|at| Curve::normal(at, grids.clone(), arguments.to_vec()));
    assert_eq!(first, CELLS - 1);
    space.constrain(&Constraints::default()).unwrap().space
}

#[test]
fn gradients_match_differences_and_updates_improve() {
    let space = mixed_space();
    for seed in 0..200 {
        let random = &mut random(seed, 0);
        let counts: Vec<f64> = (0..CELLS).map(|_| random.random_range(0.1..30.0)).collect();
        let score = |values: &[f64]| complete_log_likelihood(&counts, &space.cells(values));
        let values = space.draw(false, random);
        assert!(
            (space.cells(&values)[..CELLS - 1].iter().sum::<f64>() - 74.0).abs() < 1e-11,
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
