use rand::RngExt;

use super::*;
use crate::Names;
use crate::answers::sequences;
use crate::engine::switches::gradient::ANCHOR;
use crate::runtime::{Control, random};

fn names(n: usize) -> Names {
    Names::new((0..n).map(|at| at.to_string()).collect()).unwrap()
}

/// A course with every kind of part.
fn spec(learning: bool, timed: bool) -> Spec {
    Spec {
        skills: names(5),
        hard: vec![(0, 1), (1, 2)],
        soft: vec![(2, 3), (3, 4), (0, 4)],
        items: names(6),
        item_skills: vec![vec![0], vec![1], vec![2], vec![3], vec![4], vec![1, 3]],
        has_bank: true,
        taught: vec![Some(1.0), Some(2.0), Some(3.0), None, Some(4.0)],
        domain: ["x", "x", "y", "y", "x"].map(|name| Some(name.into())).into(),
        grade: Some(2.5),
        columns: vec!["x".into()],
        covariates: vec![Covariate { name: "x".into(), level: None, centre: 0.0, scale: 1.0 }],
        steps: Steps::default(),
        learning,
        timed: Some(timed),
    }
}

/// What a fit maximises, from the forecasts alone.
fn objective(course: &Course, log: &Log) -> f64 {
    let sequences = Sequences::new(course, log).unwrap();
    let [mastery, chance] = course.predict(&sequences, &Control::default()).unwrap();
    let [low, high, pull] = [ANCHOR.guess, ANCHOR.success, ANCHOR.weight].map(f64::from);
    let term = |row: usize| {
        let log_of = |right: f64| if log.common.answer[row] > 0 { right } else { 1.0 - right }.ln();
        let weight = log.common.weights[log.common.person[row] as usize];
        weight * (log_of(chance[row]) + pull * log_of(low + (high - low) * mastery[row]))
    };
    (0..chance.len()).map(term).sum()
}

#[test]
fn the_gradient_equals_finite_differences() {
    const ROWS: u32 = 60;
    const TOGETHER: usize = 6;
    for (seed, (learning, timed)) in (0..).zip([(true, true), (true, false)]) {
        let (course, random) = (Course::new(spec(learning, timed)).unwrap(), &mut random(seed, 0));
        let person: Vec<_> = (0..ROWS).map(|row| row / 20).collect();
        let item: Vec<u32> = (0..ROWS).map(|_| random.random_range(0..6)).collect();
        let answer: Vec<i8> = (0..ROWS).map(|_| random.random_range(0..2)).collect();
        let common = sequences::Log {
            person: &person,
            order: &[],
            answer: &answer,
            item: &item,
            skill: &item,
            resource: &[],
            group: &[],
            weights: &[1.0, 2.0, 4.0],
            origin: &[],
        };
        let log = Log {
            common,
            skill_sets: &course.spec().item_skills,
            time: &(0..ROWS).map(|row| f64::from(row / 3) * 4e5).collect::<Vec<_>>(),
            practice: &(0..ROWS).map(|row| row % 20 > 3).collect::<Vec<_>>(),
            grade: &person.iter().map(|&person| 1.5 + f64::from(person)).collect::<Vec<_>>(),
            covariates: vec![(&[0; 3], &[-1.0, 0.3, 0.8])],
        };
        let share = Share::new(&course, &Sequences::new(&course, &log).unwrap(), &[]);
        let course = course.with_steps(share.count_steps(1e3).unwrap(), 1e3).unwrap();
        let values: Vec<_> = course
            .values
            .iter()
            .map(|&value| value as f32 + random.random_range(-0.15..0.15))
            .collect();
        let (shares, design) = ([&share], &course.design);
        let mut local = Local::new(&course, &shares);
        let mut gradient = vec![0.0; values.len()];
        let by_cells = local.gradient((0, 1), design.cells(&values), 0.0).unwrap().0;
        design.blocks.iter().for_each(|block| block.take_from(by_cells, &mut gradient));
        // A few parameters move at once, each at a speed of its own so that faults cannot cancel.
        for (turn, labels) in course.labels().chunks(TOGETHER).enumerate() {
            let (first, step) = (turn * TOGETHER, 4e-3);
            let speeds: Vec<f32> = labels.iter().map(|_| random.random_range(0.5..1.0)).collect();
            let [low, high] = [-step, step].map(|step| {
                let mut moved = values.clone();
                moved[first..]
                    .iter_mut()
                    .zip(&speeds)
                    .for_each(|(own, speed)| *own += step * speed);
                let moved = course.with_values(moved.into_iter().map(f64::from).collect());
                objective(&moved.unwrap(), &log)
            });
            let slope = ((high - low) / f64::from(2.0 * step)) as f32;
            let found: f32 = gradient[first..].iter().zip(&speeds).map(|(a, b)| a * b).sum();
            assert!(
                (slope - found).abs() < 3e-3 + 3e-3 * slope.abs(),
                "{labels:?}: {slope} {found}"
            );
        }
    }
}
