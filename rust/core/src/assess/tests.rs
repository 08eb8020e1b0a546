//! The adaptive test on a BLIM against sums over its states.

use super::*;
use crate::model::blim::{Blim, PriorForm, count_states};
use crate::model::{Design, Model, Spec};
use crate::structure::sets;
use crate::structure::tests::random_clauses;
use crate::surprise;

fn entropy(weights: &[f64]) -> f64 {
    let total: f64 = weights.iter().sum();
    weights.iter().map(|weight| surprise(weight / total)).sum::<f64>() * std::f64::consts::LOG2_E
}

#[test]
fn gain_is_the_expected_fall_in_entropy_on_either_engine() {
    let mut engines = std::collections::BTreeSet::new();
    for seed in 0..90 {
        let random = &mut random(seed, 0);
        let n = random.random_range(2..15);
        let structure = Arc::new(random_clauses(n, 1 + seed as usize % 2 * 2, false, random));
        let states = structure.states().unwrap().clone();
        assert_eq!(count_states(&structure).unwrap(), states.len().into());
        let form = [PriorForm::Uniform, PriorForm::Free, PriorForm::SimpleLearning { levels: 1 }]
            [seed as usize % 3];
        let blim = Blim::new(structure, form);
        let design = Design::new(Spec::Blim(blim.clone())).unwrap();
        engines.insert(design.cost.engine);
        let model =
            Arc::new(Model::with_values(design.clone(), design.space.draw(false, random)).unwrap());
        let mut weights = blim.state_probabilities(&model, 0).unwrap();
        let after = |weights: &[f64], item: usize, category: usize| -> Vec<f64> {
            let chance =
                |state| model.table(item).nth(sets::has(state, item).into()).unwrap()[category];
            weights
                .iter()
                .zip(states.iter())
                .map(|(weight, state)| weight * chance(state))
                .collect()
        };
        let mut test =
            Assessment::new(Plan::new(model.clone(), Settings::default()).unwrap(), seed);
        while let Next::Ask(question) = test.next_step() {
            let total: f64 = weights.iter().sum();
            for (item, gain) in test.information_gain().unwrap().into_iter().enumerate() {
                let expected = [0, 1]
                    .map(|category| after(&weights, item, category))
                    .map(|next| next.iter().sum::<f64>() / total * entropy(&next));
                assert!((gain - (entropy(&weights) - expected[0] - expected[1])).abs() < 1e-10);
            }
            let exact = test.belief().exact().unwrap();
            assert!((exact.entropy() - entropy(&weights)).abs() < 1e-10);
            let highest = weights.iter().copied().fold(0.0, f64::max) / total;
            assert!((exact.most_likely_state().probability - highest).abs() < 1e-10);

            let (mastery, reported) = (exact.mastery(), exact.state());
            let errors = |state: &[u64]| -> f64 {
                let error = |at| if sets::has(state, at) { 1.0 - mastery[at] } else { mastery[at] };
                (0..n).map(error).sum()
            };
            let held = sets::of(n, (0..n).filter(|&at| reported.levels[at] == 1));
            assert!(states.iter().all(|state| errors(state) > errors(&held) - 1e-10));
            let weight = weights[states.position(&held).unwrap()];
            assert!((reported.probability - weight / total).abs() < 1e-10);

            let category = random.random_range(0..2);
            weights = after(&weights, exact.items().find(&question.item).unwrap(), category);
            test = Assessment::from_json(model.clone(), &test.to_json(true), None).unwrap();
            test.record(question, Response::Category(category)).unwrap();
        }
    }
    assert_eq!(engines.len(), 2);
}
