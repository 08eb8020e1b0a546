//! Finding and repairing structures.
//!
//! - [`score_tests`] weighs the evidence for changes to a fitted model, without refitting it.
//! - [`item_tree`] finds prerequisites in answers alone.
//! - [`Query`] finds them by asking an expert.

mod iita;
mod query;
mod scores;
mod significance;

use std::ops::Range;

pub use iita::{ItemTree, Variant, item_tree};
pub use query::Query;
pub use scores::{Part, Score};
pub use significance::{Change, score_tests, screen};

use crate::{Result, parallel};

/// Sums of `len` numbers that `add` builds up over blocks of `n` patterns. The blocks are dealt
/// to a fixed number of strips, so the rounding does not depend on the threads.
fn sum_blocks(
    n: usize,
    len: usize,
    add: impl Fn(Range<usize>, &mut [f64]) -> Result<()> + Sync,
) -> Result<Vec<f64>> {
    const BLOCK: usize = 128;
    const ROOM: usize = 1 << 25;
    let strips = n.div_ceil(BLOCK).min(ROOM / len.max(1)).clamp(1, 32);
    let strip = |strip: usize| {
        let mut sums = vec![0.0; len];
        for start in (strip * BLOCK..n).step_by(strips * BLOCK) {
            add(start..n.min(start + BLOCK), &mut sums)?;
        }
        Ok(sums)
    };
    let mut total = vec![0.0; len];
    for sums in parallel::try_map(0..strips, strip)? {
        crate::add_scaled(&mut total, 1.0, &sums);
    }
    Ok(total)
}
