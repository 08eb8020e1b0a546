use rand::RngExt;

use super::*;
use crate::numeric::lanes::Single;
use crate::runtime::{Control, random};

#[test]
fn trie_and_lanes_match_whole_sequences_in_logarithms() {
    let names = |n: usize| Names::new((0..n).map(|at| at.to_string()).collect()).unwrap();
    for (seed, kinds, people) in [(0, 1, 1), (1, 1, 17), (2, 1, 900), (3, 2, 33), (4, 2, 900)] {
        let mut random = random(seed, 0);
        let model = Model::new(Spec {
            skills: names(1),
            forgetting: seed % 2 == 0,
            by_problem: true,
            problems: vec![names(kinds)],
            resource: None,
            resources: names(kinds),
            groups: names(2),
            start: vec![[0.5; 5]],
        })
        .unwrap();
        let model = model.with_values(model.space().draw(false, &mut random)).unwrap();
        let mut column = |n: usize, below: usize| -> Vec<u32> {
            (0..n).map(|_| random.random_range(0..below as u32)).collect()
        };
        let n = 14 * people;
        let answer: Vec<_> = column(n, 9).iter().map(|&at| (at.min(4) as i8 + 1) / 2 - 1).collect();
        let log = Log {
            person: &column(n, people),
            order: &[],
            origin: &[],
            answer: &answer,
            item: &column(n, kinds),
            skill: &[],
            resource: &column(n, kinds),
            group: &column(people, 2),
            weights: &(0..people).map(|at| 0.5 + (at % 3) as f64).collect::<Vec<_>>(),
        };
        let data = Data::new(&model, &log, &Control::default()).unwrap();
        let part = &data.skills[0].1[0];
        let (fast, slow) = (
            part.expect(&model.cells).unwrap(),
            part.one_by_one(Single::<true>, &model.cells).unwrap(),
        );
        assert!((fast.0 - slow.0).abs() < 1e-8);
        for (fast, slow) in fast.1.iter().zip(&slow.1).skip(Step::CONSTANTS) {
            assert!((fast - slow).abs() < 1e-8, "{fast} against {slow} with seed {seed}");
        }
    }
}
