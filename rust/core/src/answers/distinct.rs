//! Finds the distinct rows in parallel.
//!
//! One large hash table would miss the cache on every row. So each chunk of rows is first sorted
//! into buckets by hash, and each bucket then gets a small table of its own. Chunks and buckets
//! depend on the data alone, so the result is the same for any number of threads.

use rayon::prelude::*;
use xxhash_rust::xxh3::xxh3_64;

use super::rows::Rows;
use crate::parallel;

const CHUNK: usize = 1 << 16;
const ROWS_PER_BUCKET: usize = 1 << 13;

pub(super) struct Distinct {
    /// The first row of each kind.
    pub firsts: Vec<u32>,
    pub weights: Vec<f64>,
    /// The kind of each row.
    pub ids: Vec<u32>,
}

impl Distinct {
    /// The same kinds, numbered by their first rows.
    pub fn in_row_order(mut self) -> Self {
        let mut firsts = self.firsts.clone();
        firsts.par_sort_unstable();
        let (mut numbers, mut weights) = (vec![0; firsts.len()], Vec::with_capacity(firsts.len()));
        for (&row, number) in firsts.iter().zip(0..) {
            let id = self.ids[row as usize] as usize;
            numbers[id] = number;
            weights.push(self.weights[id]);
        }
        self.ids.par_iter_mut().for_each(|id| *id = numbers[*id as usize]);
        Self { firsts, weights, ids: self.ids }
    }
}

/// A chunk's rows in bucket order.
pub(super) struct Sorted {
    first: usize,
    hashes: Vec<u64>,
    rows: Vec<u16>,
    starts: Vec<usize>,
}

impl Sorted {
    /// The hash and the number of each row in a bucket.
    pub fn bucket(&self, bucket: usize) -> impl ExactSizeIterator<Item = (u64, usize)> {
        let span = self.starts[bucket]..self.starts[bucket + 1];
        let both = self.hashes[span.clone()].iter().zip(&self.rows[span]);
        both.map(|(&hash, &row)| (hash, self.first + usize::from(row)))
    }
}

/// One to one, so that for rows of one word equal hashes mean equal rows.
fn scramble(word: u64) -> u64 {
    let mixed = (word ^ word >> 31).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    (mixed ^ mixed >> 29).wrapping_mul(0xbf58_476d_1ce4_e5b9)
}

/// A bucket's rows share the top bits of their hashes, which a table would use as a filter.
pub(super) fn key(hash: u64) -> u64 {
    hash.rotate_left(32)
}

/// Each chunk of `rows`, sorted into `1 << bucket_bits` buckets.
pub(super) fn into_buckets(rows: &Rows, bucket_bits: u32) -> Vec<Sorted> {
    let (n, single) = (rows.len(), rows.single_words());
    let bucket_of = |hash: u64| (hash >> (64 - bucket_bits)) as usize;
    let sort = |chunk: usize| {
        let range = chunk * CHUNK..n.min((chunk + 1) * CHUNK);
        let hashes: Vec<u64> = match single {
            Some(words) => words[range].iter().copied().map(scramble).collect(),
            None => range.map(|row| xxh3_64(bytemuck::cast_slice(rows.get(row)))).collect(),
        };
        let mut sizes = vec![0; 1 << bucket_bits];
        hashes.iter().for_each(|&hash| sizes[bucket_of(hash)] += 1);
        let starts = crate::starts(sizes);
        let mut next = starts.clone();
        let mut sorted = Sorted {
            first: chunk * CHUNK,
            hashes: vec![0; hashes.len()],
            rows: vec![0; hashes.len()],
            starts,
        };
        for (row, &hash) in hashes.iter().enumerate() {
            let at = &mut next[bucket_of(hash)];
            (sorted.hashes[*at], sorted.rows[*at]) = (hash, row as u16);
            *at += 1;
        }
        sorted
    };
    parallel::map(0..n.div_ceil(CHUNK), sort)
}

pub(super) fn find(rows: &Rows, weights: Option<&[f64]>) -> Distinct {
    let (n, single) = (rows.len(), rows.single_words());
    let bucket_bits = (n / ROWS_PER_BUCKET).clamp(2, 1024).ilog2();
    let chunks = into_buckets(rows, bucket_bits);

    // Each bucket's own `Distinct`, and where each chunk's rows begin among its ids.
    let reduce = |table: &mut hashbrown::HashTable<(u64, u32)>, bucket: usize| {
        table.clear();
        let starts = crate::starts(chunks.iter().map(|chunk| chunk.bucket(bucket).len()));
        let ids = Vec::with_capacity(starts[chunks.len()]);
        let mut found = Distinct { firsts: Vec::new(), weights: Vec::new(), ids };
        for chunk in &chunks {
            for (hash, row) in chunk.bucket(bucket) {
                let same = |&(other, id): &(u64, u32)| {
                    other == hash
                        && (single.is_some()
                            || rows.get(found.firsts[id as usize] as usize) == rows.get(row))
                };
                let entry = table.entry(key(hash), same, |entry| key(entry.0));
                let id = entry.or_insert((hash, found.firsts.len() as u32)).get().1;
                if id as usize == found.firsts.len() {
                    found.firsts.push(row as u32);
                    found.weights.push(0.0);
                }
                found.weights[id as usize] += weights.map_or(1.0, |weights| weights[row]);
                found.ids.push(id);
            }
        }
        (found, starts)
    };
    let buckets: Vec<_> =
        (0..1 << bucket_bits).into_par_iter().map_init(Default::default, reduce).collect();

    let offsets = crate::starts(buckets.iter().map(|(found, _)| found.firsts.len()));
    let mut ids = vec![0; n];
    parallel::map(ids.chunks_mut(CHUNK).zip(chunks).enumerate(), |(index, (ids, chunk))| {
        for (bucket, (found, starts)) in buckets.iter().enumerate() {
            let rows = &chunk.rows[chunk.starts[bucket]..chunk.starts[bucket + 1]];
            for (&row, &id) in rows.iter().zip(&found.ids[starts[index]..]) {
                ids[usize::from(row)] = offsets[bucket] as u32 + id;
            }
        }
    });
    let (firsts, weights): (Vec<_>, Vec<_>) =
        buckets.into_iter().map(|(b, _)| (b.firsts, b.weights)).unzip();
    Distinct { firsts: firsts.concat(), weights: weights.concat(), ids }
}
