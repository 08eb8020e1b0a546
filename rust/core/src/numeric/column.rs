//! A column of results that is filled in out of order.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use rayon::prelude::*;

/// Numbers that many threads fill in, each at positions of its own.
pub(crate) struct Column(Vec<AtomicU64>);

impl Column {
    pub fn zeros(n: usize) -> Self {
        Self((0..n).into_par_iter().map(|_| AtomicU64::new(0)).collect())
    }

    pub fn set(&self, at: usize, value: f64) {
        self.0[at].store(value.to_bits(), Relaxed);
    }

    pub fn finish(self) -> Vec<f64> {
        self.0.into_iter().map(|bits| f64::from_bits(bits.into_inner())).collect()
    }
}
