//! Rows of symbols, stored so that equal rows are equal words.

use std::ops::Range;

use rayon::prelude::*;

use crate::numeric::grid::with_best;

/// What a person did on an item that they answered.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Answer {
    /// The item's position.
    pub item: u32,
    /// The number of the person's tally among the item's. Never 0.
    pub symbol: u32,
}

impl Answer {
    pub(super) fn word(self) -> u64 {
        u64::from(self.item) << 32 | u64::from(self.symbol)
    }
}

#[derive(Debug, Clone, serde::Serialize, serde::Deserialize)]
pub(super) struct Rows {
    words: Vec<u64>,
    layout: Layout,
}

#[derive(Debug, Clone, serde::Serialize, serde::Deserialize)]
enum Layout {
    /// `1 << shift` bits for every item, in `width` words a row.
    Packed { shift: u32, width: usize },
    /// A word for every answer, in item order. Row `r` is `ends[r]..ends[r + 1]`.
    Sparse { ends: Vec<usize> },
}

/// Rows in a piece of parallel work: few enough to stay in the first-level cache.
const CHUNK: usize = 2048;

impl Rows {
    pub fn sparse(words: Vec<u64>, ends: Vec<usize>) -> Self {
        Self { words, layout: Layout::Sparse { ends } }
    }

    /// The bits of a symbol and the words of a row, for items with so many `categories`.
    fn packing(categories: &[usize]) -> (usize, usize) {
        let largest = categories.iter().copied().max().unwrap_or(1);
        let bits = (largest.ilog2() as usize + 1).next_power_of_two();
        (bits, (categories.len() * bits).div_ceil(64))
    }

    /// The rows with these `words`, as they are packed for items with so many `categories`.
    pub fn of_words(words: Vec<u64>, categories: &[usize]) -> Self {
        let (bits, width) = Self::packing(categories);
        Self { words, layout: Layout::Packed { shift: bits.ilog2(), width } }
    }

    /// Packs columns of categories. Fails with the item and row of one that is out of range.
    pub fn pack(columns: &[&[i8]], categories: &[usize]) -> Result<Self, (usize, usize)> {
        let (_, width) = Self::packing(categories);
        let mut words = vec![0; columns[0].len() * width];
        let pack = |(chunk, words): (usize, &mut [u64])| {
            with_best(
                #[inline(always)]
                || Self::pack_chunk(columns, categories, chunk * CHUNK, words),
            )
        };
        match words.par_chunks_mut(CHUNK * width).enumerate().find_map_first(pack) {
            Some(place) => Err(place),
            None => Ok(Self::of_words(words, categories)),
        }
    }

    /// Fills the `words` of some rows from the `first` on, or finds a category that is out of range.
    #[inline(always)]
    fn pack_chunk(
        columns: &[&[i8]],
        categories: &[usize],
        first: usize,
        words: &mut [u64],
    ) -> Option<(usize, usize)> {
        let (bits, width) = Self::packing(categories);
        let (symbol, n) = (|category: i8| category.wrapping_add(1) as u8, words.len() / width);
        // Columns are joined a byte at a time, which vectorises, and then woven into words.
        for word in 0..width {
            let mut bytes = [[0u8; CHUNK]; 8];
            for (item, column) in columns.iter().enumerate().skip(word * 64 / bits).take(64 / bits)
            {
                let (column, bit) = (&column[first..first + n], item * bits % 64);
                let mut highest = 0;
                for (byte, &category) in bytes[bit / 8].iter_mut().zip(column) {
                    *byte |= symbol(category) << (bit % 8);
                    highest = highest.max(symbol(category));
                }
                if usize::from(highest) > categories[item] {
                    let row =
                        column.iter().position(|&c| usize::from(symbol(c)) > categories[item]);
                    return row.map(|row| (item, first + row));
                }
            }
            let mut woven = [0u64; CHUNK];
            for (row, woven) in woven.iter_mut().enumerate() {
                *woven = u64::from_le_bytes(std::array::from_fn(|byte| bytes[byte][row]));
            }
            words.chunks_exact_mut(width).zip(&woven).for_each(|(row, &own)| row[word] = own);
        }
        None
    }

    pub fn len(&self) -> usize {
        match &self.layout {
            Layout::Packed { width, .. } => self.words.len() / width,
            Layout::Sparse { ends } => ends.len() - 1,
        }
    }

    #[inline]
    pub fn get(&self, row: usize) -> &[u64] {
        &self.words[self.span(row)]
    }

    #[inline]
    fn span(&self, row: usize) -> Range<usize> {
        match &self.layout {
            Layout::Packed { width, .. } => row * width..(row + 1) * width,
            Layout::Sparse { ends } => ends[row]..ends[row + 1],
        }
    }

    /// As [`Self::take`] for rising `rows`, in place.
    pub fn keep(&mut self, rows: &[u32]) {
        let starts = crate::starts(rows.iter().map(|&row| self.span(row as usize).len()));
        for (&row, &start) in rows.iter().zip(&starts) {
            let span = self.span(row as usize);
            self.words.copy_within(span, start);
        }
        self.words.truncate(starts[rows.len()]);
        self.words.shrink_to_fit();
        if let Layout::Sparse { ends } = &mut self.layout {
            *ends = starts;
        }
    }

    /// Every row's word, if each has just one.
    pub fn single_words(&self) -> Option<&[u64]> {
        matches!(self.layout, Layout::Packed { width: 1, .. }).then_some(&self.words)
    }

    pub fn take(&self, rows: &[u32]) -> Self {
        let get = |&row: &u32| self.get(row as usize);
        let words = match self.single_words() {
            Some(words) => {
                rows.par_iter().with_min_len(CHUNK).map(|&row| words[row as usize]).collect()
            }
            None => rows.par_iter().with_min_len(CHUNK).flat_map_iter(get).copied().collect(),
        };
        match self.layout {
            Layout::Packed { .. } => Self { words, layout: self.layout.clone() },
            Layout::Sparse { .. } => {
                Self::sparse(words, crate::starts(rows.iter().map(|row| get(row).len())))
            }
        }
    }

    /// The rows of all `parts` in turn, if there are any and they are laid out alike.
    pub fn concat(parts: &[&Self]) -> Option<Self> {
        let packing = |rows: &Self| match rows.layout {
            Layout::Packed { shift, width } => Some((shift, width)),
            Layout::Sparse { .. } => None,
        };
        let first = parts.first()?;
        if parts.iter().any(|part| packing(part) != packing(first)) {
            return None;
        }
        let words = parts.iter().map(|part| &part.words[..]).collect::<Vec<_>>().concat();
        if packing(first).is_some() {
            return Some(Self { words, layout: first.layout.clone() });
        }
        let sizes = parts.iter().flat_map(|part| (0..part.len()).map(|row| part.get(row).len()));
        Some(Self::sparse(words, crate::starts(sizes)))
    }

    /// The rows with each item moved to its target among `n_items`, or dropped.
    pub fn renumber(&self, targets: &[Option<usize>], n_items: usize) -> Self {
        let for_each_moved = |row, visit: &mut dyn FnMut(Answer)| {
            self.for_each(row, |Answer { item, symbol }| {
                if let Some(target) = targets[item as usize] {
                    visit(Answer { item: target as u32, symbol });
                }
            });
        };
        if let Layout::Packed { shift, .. } = self.layout {
            let width = (n_items << shift).div_ceil(64).max(1);
            let mut words = vec![0; self.len() * width];
            words.par_chunks_mut(width).with_min_len(CHUNK).enumerate().for_each(|(row, words)| {
                for_each_moved(row, &mut |Answer { item, symbol }| {
                    let bit = (item as usize) << shift;
                    words[bit / 64] |= u64::from(symbol) << (bit % 64);
                });
            });
            return Self { words, layout: Layout::Packed { shift, width } };
        }
        let (mut words, mut ends) = (Vec::with_capacity(self.words.len()), vec![0]);
        for row in 0..self.len() {
            for_each_moved(row, &mut |answer| words.push(answer.word()));
            words[ends[row]..].sort_unstable();
            ends.push(words.len());
        }
        Self::sparse(words, ends)
    }

    #[inline]
    pub fn for_each(&self, row: usize, mut visit: impl FnMut(Answer)) {
        let Layout::Packed { shift, .. } = self.layout else {
            let answer = |&word: &u64| Answer { item: (word >> 32) as u32, symbol: word as u32 };
            return self.get(row).iter().map(answer).for_each(visit);
        };
        let bits = 1 << shift;
        for (index, mut word) in self.get(row).iter().copied().enumerate() {
            let mut item = (index * 64) as u32 >> shift;
            while word != 0 {
                let symbol = word as u32 & ((1 << bits) - 1);
                if symbol != 0 {
                    visit(Answer { item, symbol });
                }
                word >>= bits;
                item += 1;
            }
        }
    }

    #[inline(always)]
    pub fn symbol(&self, row: usize, item: usize) -> usize {
        if let Layout::Packed { shift, width } = self.layout {
            let bit = item << shift;
            return (self.words[row * width + bit / 64] >> (bit % 64)) as usize
                & ((1 << (1 << shift)) - 1);
        }
        let words = self.get(row);
        let found = words.binary_search_by_key(&item, |word| (word >> 32) as usize);
        found.map_or(0, |at| words[at] as u32 as usize)
    }
}
