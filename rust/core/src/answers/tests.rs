use std::collections::HashSet;

use rand::RngExt;

use super::*;
use crate::runtime::random;
use crate::structure::tests::names;

fn tally(data: &Responses, person: usize, item: usize) -> &[u32] {
    &data.tallies(item)[data.symbol(data.people()[person] as usize, item)]
}

#[test]
fn patterns_are_the_distinct_rows() {
    for (n_items, n_people, categories) in
        [(3, 150_000, 2), (32, 500, 2), (33, 500, 2), (65, 300, 5), (4, 3000, 40), (2, 0, 2)]
    {
        let random = &mut random(n_items as u64, 0);
        let mut column =
            || (0..n_people).map(|_| random.random_range(-1..categories as i8)).collect();
        let mut columns: Vec<Vec<i8>> = (0..n_items).map(|_| column()).collect();
        columns.iter_mut().for_each(|column| column.extend_from_within(..n_people / 2));
        let columns: Vec<_> = columns.iter().map(Vec::as_slice).collect();
        let weights: Vec<_> = (0..columns[0].len()).map(|row| (row % 3) as f64).collect();
        let data = Responses::from_columns(
            names(n_items),
            &vec![categories; n_items],
            &columns,
            Some(&weights),
        )
        .unwrap();
        let mut totals = vec![0.0; data.n_patterns()];
        let mut distinct = HashSet::new();
        for (row, &pattern) in data.people().iter().enumerate() {
            let mut found = vec![-1; n_items];
            data.for_each_answer(pattern as usize, |a| found[a.item as usize] = a.symbol as i8 - 1);
            assert!(found.iter().eq(columns.iter().map(|column| &column[row])));
            totals[pattern as usize] += weights[row];
            distinct.insert(found);
        }
        assert_eq!((distinct.len(), &totals[..]), (data.n_patterns(), data.weights()));
    }
}

#[test]
fn a_log_tallies_repeats_and_survives_selection() {
    let random = &mut random(1, 0);
    let person: Vec<_> = (0..900).map(|_| random.random_range(0..200)).collect();
    let item: Vec<_> = (0..900).map(|_| random.random_range(0..3)).collect();
    let category: Vec<_> = (0..900).map(|_| random.random_range(-1..2)).collect();
    let log = Log { n_people: 200, person: &person, item: &item, category: &category };
    let data = Responses::from_log(names(3), &[2; 3], log, None).unwrap();
    let mut expected = [[[0; 2]; 3]; 200];
    for row in (0..900).filter(|&row| category[row] >= 0) {
        expected[person[row] as usize][item[row] as usize][category[row] as usize] += 1;
    }
    let others = Names::new(["q2", "new", "q0"].map(String::from).to_vec()).unwrap();
    let selected = data.select(&others, &[2; 3]);
    for (person, expected) in expected.iter().enumerate() {
        assert_eq!([0, 1, 2].map(|item| tally(&data, person, item)), *expected);
        assert_eq!(
            [0, 1, 2].map(|item| tally(&selected, person, item)),
            [expected[2], [0, 0], expected[0]]
        );
    }
    assert_eq!(selected.total_weight(), 200.0);
}

#[test]
fn merged_batches_equal_the_whole() {
    let random = &mut random(2, 0);
    let mut column = || (0..500).map(|_| random.random_range(-1..2)).collect::<Vec<i8>>();
    let columns = [column(), column(), column()];
    let batch = |rows: std::ops::Range<usize>, categories| {
        let columns = columns.each_ref().map(|column| &column[rows.clone()]);
        Responses::from_columns(names(3), &[categories; 3], &columns, None).unwrap()
    };
    let table = |data: &Responses| -> std::collections::BTreeMap<_, _> {
        (0..data.n_patterns()).map(|at| (data.answers(at), data.weights()[at])).collect()
    };
    let merged = Responses::merge(&[&batch(0..7, 2), &batch(7..7, 2), &batch(7..500, 2)]).unwrap();
    assert_eq!(table(&merged), table(&batch(0..500, 2)));
    assert!(merged.people().is_empty());
    assert!(Responses::merge(&[&batch(0..7, 2), &batch(7..9, 3)]).is_err());
    assert!(Responses::merge(&[]).is_err());
}

#[test]
fn a_census_of_batches_equals_the_whole() {
    let table = |data: &Responses| -> std::collections::BTreeMap<_, _> {
        (0..data.n_patterns()).map(|at| (data.answers(at), data.weights()[at])).collect()
    };
    for (n_items, n_people) in [(5, 80_000), (32, 300), (33, 300), (70, 300)] {
        let random = &mut random(n_items as u64, 3);
        let mut column = || (0..n_people).map(|_| random.random_range(-1..2)).collect::<Vec<i8>>();
        let columns: Vec<_> = (0..n_items).map(|_| column().repeat(2)).collect();
        let weights: Vec<_> = (0..2 * n_people).map(|row| (row % 7) as f64).collect();
        let batch = |rows: std::ops::Range<usize>| -> Vec<_> {
            columns.iter().map(|column| &column[rows.clone()]).collect()
        };
        let (all, categories) = (0..2 * n_people, vec![2; n_items]);
        let mut census = Census::new(names(n_items), categories.clone());
        for rows in [0..7, 7..7, 7..all.end] {
            census.add(&batch(rows.clone()), Some(&weights[rows])).unwrap();
        }
        let whole =
            Responses::from_columns(names(n_items), &categories, &batch(all), Some(&weights));
        let (found, whole) = (census.take(), whole.unwrap());
        assert_eq!((found.n_patterns(), table(&found)), (whole.n_patterns(), table(&whole)));
    }
}
