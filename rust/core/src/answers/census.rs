//! Counts the patterns of a table that comes in batches.

use hashbrown::HashTable;
use rayon::prelude::*;

use super::distinct::{Sorted, into_buckets, key};
use super::rows::Rows;
use super::{Covariates, MAX_PEOPLE, Responses, packed, single_tallies};
use crate::{Names, Result, error::fail};

const BUCKET_BITS: u32 = 5;

/// The distinct patterns so far, with their frequencies and no record of who gave them.
pub struct Census {
    items: Names,
    categories: Vec<usize>,
    buckets: Vec<Bucket>,
}

#[derive(Default, Clone)]
struct Bucket {
    patterns: HashTable<Pattern>,
    /// The patterns' rows, in the order in which they came.
    words: Vec<u64>,
}

#[derive(Clone, Copy)]
struct Pattern {
    hash: u64,
    weight: f64,
    place: usize,
}

impl Bucket {
    /// Counts the `rows` that fall into this bucket, which has the given `number`.
    fn add(&mut self, number: usize, chunks: &[Sorted], rows: &Rows, weights: Option<&[f64]>) {
        let Self { patterns, words } = self;
        let hash_tells = rows.single_words().is_some();
        for chunk in chunks {
            for (hash, row) in chunk.bucket(number) {
                let is_same = |known: &Pattern| {
                    known.hash == hash
                        && (hash_tells || {
                            let own = rows.get(row);
                            words[known.place * own.len()..].starts_with(own)
                        })
                };
                let weight = weights.map_or(1.0, |weights| weights[row]);
                if let Some(known) = patterns.find_mut(key(hash), is_same) {
                    known.weight += weight;
                    continue;
                }
                let pattern = Pattern { hash, weight, place: patterns.len() };
                patterns.insert_unique(key(hash), pattern, |known| key(known.hash));
                words.extend(rows.get(row));
            }
        }
    }
}

impl Census {
    /// Nobody yet, on `items` with so many `categories`.
    pub fn new(items: Names, categories: Vec<usize>) -> Self {
        Self { items, categories, buckets: vec![Bucket::default(); 1 << BUCKET_BITS] }
    }

    /// Counts a batch, which is given as to [`Responses::from_columns`].
    pub fn add(&mut self, columns: &[&[i8]], weights: Option<&[f64]>) -> Result<()> {
        /// A batch of fewer rows is not worth handing to other threads.
        const MANY: usize = 1 << 12;
        let rows = packed(&self.items, &self.categories, columns, weights)?;
        let n_patterns: usize = self.buckets.iter().map(|bucket| bucket.patterns.len()).sum();
        if n_patterns + rows.len() > MAX_PEOPLE {
            fail!(TooLarge, "the patterns would be more than the limit of {MAX_PEOPLE}");
        }
        let chunks = into_buckets(&rows, BUCKET_BITS);
        let together = if rows.len() < MANY { self.buckets.len() } else { 1 };
        let buckets = self.buckets.par_iter_mut().enumerate().with_min_len(together);
        buckets.for_each(|(number, bucket)| bucket.add(number, &chunks, &rows, weights));
        Ok(())
    }

    /// Takes all that was counted.
    pub fn take(&mut self) -> Responses {
        let (mut words, mut weights) = (Vec::new(), Vec::new());
        for bucket in self.buckets.iter_mut().map(std::mem::take) {
            words.extend(bucket.words);
            let first = weights.len();
            weights.resize(first + bucket.patterns.len(), 0.0);
            bucket.patterns.iter().for_each(|own| weights[first + own.place] = own.weight);
        }
        Responses {
            items: self.items.clone(),
            tallies: self.categories.iter().map(|&n| single_tallies(n)).collect(),
            patterns: Rows::of_words(words, &self.categories),
            weights,
            people: Vec::new(),
            covariates: Covariates::default(),
        }
    }
}
