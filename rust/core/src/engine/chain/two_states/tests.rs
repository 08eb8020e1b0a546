use rand::RngExt;

use super::part::parts;
use super::{Layout, Step};
use crate::answers::sequences::Log;
use crate::numeric::lanes::Single;
use crate::runtime::random;

#[test]
fn trie_and_lanes_match_whole_sequences_in_logarithms() {
    for (seed, kinds, people) in [(0, 1, 1), (1, 1, 17), (2, 1, 900), (3, 2, 33), (4, 2, 900)] {
        let mut random = random(seed, 0);
        let layout = Layout { groups: 2, resources: kinds, problems: kinds };
        let mut cells = vec![1.0, 0.0, 0.0, 1.0, 1.0, 1.0, 1.0, 1.0];
        for _ in 0..2 + 4 * kinds {
            let chance: f64 = random.random_range(0.02..0.98);
            cells.extend([1.0 - chance, chance]);
        }
        if seed % 2 == 1 {
            let kept = layout.moves(0) as usize + 2;
            cells[kept..][..2].copy_from_slice(&[0.0, 1.0]);
        }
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
        let part = &parts(layout, &log, &(0..n as u32).collect::<Vec<_>>())[0];
        let fast = part.expect(&cells).unwrap();
        let slow = part.one_by_one(Single::<true>, &cells).unwrap();
        assert!((fast.0 - slow.0).abs() < 1e-8);
        for (fast, slow) in fast.1.iter().zip(&slow.1).skip(Step::CONSTANTS) {
            assert!((fast - slow).abs() < 1e-8, "{fast} against {slow} with seed {seed}");
        }
    }
}
