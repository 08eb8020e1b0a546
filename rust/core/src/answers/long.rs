//! From a log with a row an answer to sparse patterns.

use hashbrown::HashMap;
use rayon::prelude::*;

use super::rows::Rows;
use super::{Answer, Covariates, Responses, check_shape, distinct, single_tallies};
use crate::{Names, Result, error::fail};

/// Columns with a row an answer. People and items are numbered from 0.
#[derive(Debug, Clone, Copy)]
pub struct Log<'a> {
    /// The number of people, some of whom may have no row.
    pub n_people: usize,
    /// Who answered.
    pub person: &'a [u32],
    /// What they answered.
    pub item: &'a [u32],
    /// The category of the answer, or -1 for none.
    pub category: &'a [i8],
}

impl Responses {
    /// From a log, in which a person may answer an item many times or never.
    pub fn from_log(
        items: Names,
        categories: &[usize],
        log: Log,
        weights: Option<&[f64]>,
    ) -> Result<Self> {
        check_shape(&items, categories, log.n_people, weights)?;
        if log.item.len() != log.person.len() || log.category.len() != log.person.len() {
            fail!(Data, "the columns of a log must be of one length");
        }
        let rows = || {
            (0..log.person.len())
                .map(|row| (log.person[row] as usize, log.item[row], log.category[row]))
        };
        let mut sizes = vec![0; log.n_people];
        for (row, (person, item, category)) in rows().enumerate() {
            let known =
                categories.get(item as usize).is_some_and(|&n| (-1..n as i8).contains(&category));
            if person >= log.n_people || !known {
                fail!(
                    Data,
                    "row {row}: person {person}, item {item} or category {category} is out of range"
                );
            }
            sizes[person] += usize::from(category >= 0);
        }
        let mut ends = crate::starts(sizes);
        let mut words = vec![0; ends[log.n_people]];
        let mut next = ends.clone();
        for (person, item, category) in rows().filter(|row| row.2 >= 0) {
            words[next[person]] = Answer { item, symbol: category as u32 + 1 }.word();
            next[person] += 1;
        }
        let mut rest = words.as_mut_slice();
        let people: Vec<_> =
            ends.windows(2).filter_map(|row| rest.split_off_mut(..row[1] - row[0])).collect();
        people.into_par_iter().for_each(|answers| answers.sort_unstable());

        // Each run of answers to one item becomes one word, written over the start of the buffer.
        let mut tallies: Vec<_> = categories.iter().map(|&n| single_tallies(n)).collect();
        let mut symbols: Vec<HashMap<Vec<u32>, u32>> = vec![HashMap::new(); items.len()];
        let (mut read, mut written, mut tally) = (0, 0, Vec::new());
        for end in &mut ends[1..] {
            while read < *end {
                let (mut word, item) = (words[read], (words[read] >> 32) as usize);
                let run = words[read..*end]
                    .iter()
                    .take_while(|other| (*other >> 32) as usize == item)
                    .count();
                if run > 1 {
                    tally.clear();
                    tally.resize(categories[item], 0);
                    words[read..read + run]
                        .iter()
                        .for_each(|&word| tally[word as u32 as usize - 1] += 1);
                    let symbol = *symbols[item].entry_ref(tally.as_slice()).or_insert_with(|| {
                        tallies[item].push(tally.clone());
                        tallies[item].len() as u32 - 1
                    });
                    word = Answer { item: item as u32, symbol }.word();
                }
                words[written] = word;
                (read, written) = (read + run, written + 1);
            }
            *end = written;
        }
        words.truncate(written);

        // Nearly all of a log's patterns are distinct, so a copy of them would double the memory.
        let mut patterns = Rows::sparse(words, ends);
        let found = distinct::find(&patterns, weights).in_row_order();
        patterns.keep(&found.firsts);
        let (weights, people, covariates) = (found.weights, found.ids, Covariates::default());
        Ok(Self { items, tallies, patterns, weights, people, covariates })
    }
}
