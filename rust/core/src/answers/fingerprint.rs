//! Numbers that tell one set of answers from another.
//!
//! Each item's name and category has a random key. A pattern's keys are added and scrambled into
//! two numbers from 0 to 1, and those are summed by weight. So the order of people and of items
//! does not matter, nor does wide or long form, and the fingerprints of parts add up to the whole's.

use super::Responses;
use crate::Names;

/// One step of the generator SplitMix64.
fn scramble(word: u64) -> u64 {
    let word = word.wrapping_add(0x9e37_79b9_7f4a_7c15);
    let word = (word ^ (word >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    let word = (word ^ (word >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
    word ^ (word >> 31)
}

/// The sum of the keys of the answers in a tally.
fn key_of(item: &str, tally: &[u32]) -> u64 {
    let name = item.bytes().fold(0, |key, byte| scramble(key ^ u64::from(byte)));
    let key = |(category, &times): (usize, &u32)| {
        scramble(scramble(name) ^ category as u64).wrapping_mul(times.into())
    };
    tally.iter().enumerate().map(key).fold(0, u64::wrapping_add)
}

impl Responses {
    /// The fingerprint of the answers to `items`. A person without any adds nothing.
    pub fn fingerprint(&self, items: &Names) -> [f64; 2] {
        let keys_of = |(name, tallies): (&String, &Vec<Vec<u32>>)| -> Vec<u64> {
            let counts = items.find(name).is_some();
            tallies.iter().map(|tally| if counts { key_of(name, tally) } else { 0 }).collect()
        };
        let keys: Vec<_> = self.items.iter().zip(&self.tallies).map(keys_of).collect();
        let mut sums = [0.0; 2];
        for (pattern, weight) in self.weights.iter().enumerate() {
            let mut key = 0u64;
            self.for_each_answer(pattern, |answer| {
                key = key.wrapping_add(keys[answer.item as usize][answer.symbol as usize]);
            });
            if key != 0 {
                let halves = [scramble(key) as u32, (scramble(key) >> 32) as u32];
                for (sum, half) in sums.iter_mut().zip(halves) {
                    *sum += weight * f64::from(half) / f64::from(u32::MAX);
                }
            }
        }
        sums
    }
}
