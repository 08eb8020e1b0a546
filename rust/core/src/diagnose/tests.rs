use std::sync::Arc;

use nuts_rs::CpuLogpFunc;

use super::sampler::Density;
use super::unconstrained::Unconstrained;
use crate::Names;
use crate::estimate::{Data, Objective};
use crate::model::blim::{Blim, PriorForm};
use crate::model::{Model, Spec};
use crate::parameters::Constraints;
use crate::runtime::Control;
use crate::structure::Structure;

#[test]
fn the_samplers_gradient_matches_differences() {
    let names = Names::new(["a", "b", "c"].map(String::from).to_vec()).unwrap();
    let structure = Arc::new(Structure::from_prerequisites(names, &[(0, 1)], false).unwrap());
    let constraints = Constraints {
        bounds: vec![(1, 0.05, 0.3)],
        ties: vec![vec![2, 4]],
        ..Constraints::default()
    };
    let control = &Control::default();
    let learning = |levels| PriorForm::SimpleLearning { levels };
    for prior in [PriorForm::Free, learning(1), learning(3)] {
        let model = Model::new(Spec::Blim(Blim::new(structure.clone(), prior))).unwrap();
        let answers = Arc::new(model.simulate_responses(50, 0, 1, control).unwrap());
        let data = &Data::new(model.design(), [(0, answers)]).unwrap();
        let reduced = model.design().space.constrain(&constraints).unwrap();
        let space = &reduced.space;
        let pseudo_counts = &space.weak_counts(&space.centre(), [0.0, 2.0]);
        let map = &Unconstrained::new(space, reduced.reduce(model.values()), |_| 0.7);
        let mut density =
            Density { objective: Objective { space, data, pseudo_counts, control }, map };
        let point: Vec<_> =
            map.origin().iter().zip(1..).map(|(x, at)| x + 0.05 * f64::from(at).sin()).collect();
        assert_eq!(point.len(), density.dim());
        let (mut gradient, mut unused) = (point.clone(), point.clone());
        density.logp(&point, &mut gradient).unwrap();
        for (axis, slope) in gradient.iter().enumerate() {
            let mut moved = |step: f64| {
                let mut there = point.clone();
                there[axis] += step;
                density.logp(&there, &mut unused).unwrap()
            };
            let difference = (moved(1e-6) - moved(-1e-6)) / 2e-6;
            assert!((slope - difference).abs() < 1e-4, "{prior:?} {axis}: {slope} {difference}");
        }
    }
}
