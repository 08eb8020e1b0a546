//! A person's own circuit against their posterior under the whole curriculum.

use std::sync::Arc;

use proptest::prelude::*;
use rand::RngExt;

use super::*;
use crate::answers::Log;
use crate::engine::{Inference, Want};
use crate::model::blim::{Blim, PriorForm};
use crate::model::{Model, Spec};
use crate::numeric::lanes::instruction_sets;
use crate::runtime::{Random, random};
use crate::structure::{Structure, sets, tests::names};

/// A model in which each topic needs up to two of the few before it, and what each needs in all.
fn curriculum(n: usize, levels: usize, random: &mut Random) -> (Model, Needs) {
    let (mut links, mut needs) = (Vec::new(), Vec::<Vec<u64>>::new());
    for topic in 0..n {
        let mut own = sets::of(n, [topic]);
        for _ in 0..random.random_range(0..3).min(topic) {
            let before = random.random_range(topic.saturating_sub(5)..topic);
            links.push((before, topic));
            sets::unite(&mut own, &needs[before]);
        }
        needs.push(own);
    }
    let structure = Arc::new(Structure::from_prerequisites(names(n), &links, false).unwrap());
    let blank = Model::new(Spec::Blim(Blim::new(structure, PriorForm::SimpleLearning { levels })));
    let design = blank.unwrap().design().clone();
    let values = design.space.draw(true, random);
    (Model::with_values(design, values).unwrap(), needs.into())
}

/// Twelve people, of whom the first answers nothing and the last nearly everything.
fn answers(n: usize, random: &mut Random) -> Responses {
    let (mut person, mut item, mut category) = (Vec::new(), Vec::new(), Vec::new());
    for who in 0..12 {
        for _ in 0..who * n / 5 {
            person.push(who as u32);
            item.push(random.random_range(0..n as u32));
            category.push(random.random_range(0..2));
        }
    }
    let weights: Vec<_> = (0..12).map(|_| random.random_range(0.5..3.0)).collect();
    let log = Log { n_people: 12, person: &person, item: &item, category: &category };
    Responses::from_log(names(n), &vec![2; n], log, Some(&weights)).unwrap()
}

/// What does not depend on the choice of complete data.
fn essentials(counts: &Counts, prior: Prior) -> Vec<f64> {
    let slopes = (0..prior.components).flat_map(|level| {
        let pairs = counts.prior[prior.span(level)].chunks(2).zip(prior.cells(level).chunks(2));
        pairs.map(|(counts, chances)| counts[1] * chances[0] - counts[0] * chances[1])
    });
    let others = counts.prior[..prior.components].iter().chain(&counts.factors).copied();
    slopes.chain(others).chain([counts.log_likelihood]).collect()
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 24,
        rng_seed: proptest::test_runner::RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn programs_match_the_whole_posterior(n in 1..100usize, levels in 1..11usize, seed: u64) {
        let random = &mut random(seed, 0);
        let ((model, needs), data) = (curriculum(n, levels, random), &answers(n, random));
        let (design, patterns) = (model.design(), data.weighted_patterns());
        let (prior, factors) = (design.prior(model.cells(), 0), &design.factors(model.cells(), data).0);
        let mut expected = Counts::default();
        for (pattern, &weight) in data.weights().iter().enumerate() {
            let answers = data.answers(pattern);
            let posterior = model.inference(0).one(&answers, factors, Want::COUNTS).unwrap();
            expected.add_person(weight, &answers, &posterior, design.engine.probes(), factors);
        }

        let mut other_needs = needs.to_vec();
        other_needs[n - 1] = sets::of(n, 0..n);
        let earlier = Pruned::new(&other_needs.into(), data, (levels, f64::INFINITY), None);
        let mut pruned = Pruned::new(&needs, data, (levels, f64::INFINITY), Some(&earlier));
        prop_assert_eq!(&pruned.patterns, &patterns);
        pruned.kept.truncate(patterns.len() / 2);
        let places: Vec<_> = (0..patterns.len()).collect();
        for (_, arch) in instruction_sets() {
            let task = Task { pruned: &pruned, data, prior, factors, arch };
            let together = task.sum(&places, &Control::default());
            let mut apart = Counts::zeros(prior.values.len(), factors);
            apart.log_likelihood = together.log_likelihood;
            task.each(&places, &mut |at, own| {
                let weight = data.weights()[at];
                crate::add_scaled(&mut apart.prior, weight, &own.weights);
                for (place, counts) in own.places.iter().zip(own.cells.chunks(levels)) {
                    for (level, count) in counts.iter().enumerate() {
                        apart.prior[prior.span(level).start + place] += weight * count;
                    }
                }
                for (answer, classes) in &own.answers {
                    crate::add_scaled(&mut apart.factors[factors.row(*answer)], weight, classes);
                }
            });
            for found in [together, apart] {
                for (found, expected) in essentials(&found, prior).iter().zip(essentials(&expected, prior)) {
                    prop_assert!((found - expected).abs() < 1e-9, "{found} {expected}");
                }
            }
        }
    }
}
