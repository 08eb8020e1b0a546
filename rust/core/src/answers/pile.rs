//! The distinct patterns of a table that comes in batches, without a record of who gave each.
//!
//! As in [`super::distinct`], rows are sorted into buckets by hash. Here each bucket keeps its
//! table from batch to batch, so nothing is merged afterwards.

use hashbrown::HashTable;
use rayon::prelude::*;

use super::distinct::{Sorted, key};
use super::rows::Rows;
use super::{Covariates, Responses, packed, single_tallies};
use crate::{Names, Result};

const BUCKET_BITS: u32 = 6;

/// Answers so far.
pub struct Pile {
    items: Names,
    categories: Vec<usize>,
    buckets: Vec<Bucket>,
}

#[derive(Default)]
struct Bucket {
    /// Each pattern's hash and weight, and where its words begin.
    table: HashTable<(u64, f64, usize)>,
    words: Vec<u64>,
}

impl Pile {
    /// Nobody yet. Each item has so many `categories`.
    pub fn new(items: Names, categories: Vec<usize>) -> Self {
        let buckets = (0..1 << BUCKET_BITS).map(|_| Bucket::default()).collect();
        Self { items, categories, buckets }
    }

    /// Adds people as [`Responses::from_columns`] takes them.
    pub fn add(&mut self, columns: &[&[i8]], weights: Option<&[f64]>) -> Result<()> {
        let rows = packed(&self.items, &self.categories, columns, weights)?;
        let (chunks, is_single) =
            (Sorted::chunks(&rows, BUCKET_BITS), rows.single_words().is_some());
        self.buckets.par_iter_mut().enumerate().for_each(|(at, Bucket { table, words })| {
            for (hash, row) in chunks.iter().flat_map(|chunk| chunk.bucket(at)) {
                let is_same = |&(other, _, start): &(u64, f64, usize)| {
                    other == hash && (is_single || words[start..].starts_with(rows.get(row)))
                };
                let weight = weights.map_or(1.0, |weights| weights[row]);
                if let Some(entry) = table.find_mut(key(hash), is_same) {
                    entry.1 += weight;
                } else {
                    table.insert_unique(key(hash), (hash, weight, words.len()), |entry| {
                        key(entry.0)
                    });
                    words.extend_from_slice(rows.get(row));
                }
            }
        });
        Ok(())
    }

    /// The patterns with their frequencies.
    pub fn responses(&self) -> Responses {
        let weights_of = |bucket: &Bucket| {
            let width = bucket.words.len() / bucket.table.len().max(1);
            let mut weights = vec![0.0; bucket.table.len()];
            bucket.table.iter().for_each(|&(_, weight, start)| weights[start / width] = weight);
            weights
        };
        let words: Vec<_> = self.buckets.iter().map(|bucket| &bucket.words[..]).collect();
        Responses {
            items: self.items.clone(),
            tallies: self.categories.iter().map(|&n| single_tallies(n)).collect(),
            patterns: Rows::of_words(words.concat(), &self.categories),
            weights: self.buckets.par_iter().flat_map_iter(weights_of).collect(),
            people: Vec::new(),
            covariates: Covariates::default(),
        }
    }
}
