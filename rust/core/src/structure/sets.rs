//! Sets of items as bits, and families of them in one allocation.

use std::hash::BuildHasher;

use hashbrown::{DefaultHashBuilder, HashTable};

use crate::runtime::checkpoint;

/// An empty set with room for `n_items`.
pub fn empty(n_items: usize) -> Vec<u64> {
    vec![0; n_items.div_ceil(64)]
}

/// The set of the given items.
pub fn of(n_items: usize, items: impl IntoIterator<Item = usize>) -> Vec<u64> {
    let mut set = empty(n_items);
    items.into_iter().for_each(|item| insert(&mut set, item));
    set
}

/// Whether `set` holds `item`.
#[inline]
pub fn has(set: &[u64], item: usize) -> bool {
    set[item / 64] >> (item % 64) & 1 == 1
}

#[inline]
pub(crate) fn insert(set: &mut [u64], item: usize) {
    set[item / 64] |= 1 << (item % 64);
}

#[inline]
pub(crate) fn toggle(set: &mut [u64], item: usize) {
    set[item / 64] ^= 1 << (item % 64);
}

pub(crate) fn unite(set: &mut [u64], other: &[u64]) {
    set.iter_mut().zip(other).for_each(|(word, other)| *word |= other);
}

#[inline]
pub(crate) fn is_subset(part: &[u64], whole: &[u64]) -> bool {
    part.iter().zip(whole).all(|(part, whole)| part & !whole == 0)
}

pub(crate) fn size(set: &[u64]) -> usize {
    set.iter().map(|word| word.count_ones() as usize).sum()
}

/// The number of items in just one of the two sets.
#[inline]
pub(crate) fn distance(one: &[u64], other: &[u64]) -> usize {
    one.iter().zip(other).map(|(one, other)| (one ^ other).count_ones() as usize).sum()
}

/// The items of `set` in rising order.
#[inline]
pub fn members(set: &[u64]) -> impl Iterator<Item = usize> + Clone + '_ {
    let (mut words, mut first, mut left) = (set.iter().enumerate(), 0, 0u64);
    std::iter::from_fn(move || {
        while left == 0 {
            let (index, &word) = words.next()?;
            (first, left) = (64 * index, word);
        }
        let item = first + left.trailing_zeros() as usize;
        left &= left - 1;
        Some(item)
    })
}

/// Keeps the sets that contain no other, once each, smallest first.
pub(crate) fn minimal<S: AsRef<[u64]>>(mut sets: Vec<S>) -> Vec<S> {
    sets.sort_by_cached_key(|set| size(set.as_ref()));
    let mut kept: Vec<S> = Vec::new();
    for set in sets {
        checkpoint();
        if !kept.iter().any(|smaller| is_subset(smaller.as_ref(), set.as_ref())) {
            kept.push(set);
        }
    }
    kept
}

/// Distinct sets of items, in the order in which they were added.
#[derive(Debug, Clone)]
pub struct Family {
    width: usize,
    words: Vec<u64>,
    index: std::sync::OnceLock<HashTable<u32>>,
    hasher: DefaultHashBuilder,
}

impl Family {
    /// A family without sets.
    pub fn new(n_items: usize) -> Self {
        Self::from_distinct(n_items, Vec::new())
    }

    pub(crate) fn from_distinct(n_items: usize, words: Vec<u64>) -> Self {
        let width = n_items.div_ceil(64).max(1);
        Self { width, words, index: Default::default(), hasher: Default::default() }
    }

    /// Adds `set` unless it is there, and gives its position.
    pub fn add(&mut self, set: &[u64]) -> usize {
        if let Some(position) = self.position(set) {
            return position;
        }
        let position = self.len();
        self.words.extend_from_slice(set);
        let Self { width, words, index, hasher } = self;
        let hash = |&at: &u32| hasher.hash_one(&words[at as usize * *width..][..*width]);
        let index = index.get_mut().expect("the lookup built the index");
        index.insert_unique(hasher.hash_one(set), position as u32, hash);
        position
    }

    /// Where `set` stands in the family.
    pub fn position(&self, set: &[u64]) -> Option<usize> {
        let index = self.index.get_or_init(|| {
            let hash = |&at: &u32| self.hasher.hash_one(self.get(at as usize));
            let mut index = HashTable::with_capacity(self.len());
            for at in 0..self.len() as u32 {
                checkpoint();
                index.insert_unique(hash(&at), at, hash);
            }
            index
        });
        index.find(self.hasher.hash_one(set), |&at| self.get(at as usize) == set).map(|&at| at as _)
    }

    /// The set at `position`.
    #[inline]
    pub fn get(&self, position: usize) -> &[u64] {
        &self.words[position * self.width..][..self.width]
    }

    /// The number of sets.
    pub fn len(&self) -> usize {
        self.words.len() / self.width
    }

    /// Whether there are no sets.
    pub fn is_empty(&self) -> bool {
        self.words.is_empty()
    }

    /// The sets in order.
    pub fn iter(&self) -> std::slice::ChunksExact<'_, u64> {
        self.words.chunks_exact(self.width)
    }
}
