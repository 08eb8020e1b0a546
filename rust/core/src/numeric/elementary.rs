//! The exponential and the logarithm without calls or branches, so that loops over them vectorise.

use super::lanes::{Lanes, Single};

/// `e^x` for `x` up to 709, to a few units in the last place. Below -708 it is 0.
///
/// With `x = n ln 2 + r` and `|r| < 0.35`, the series of `e^r` is short, and `2^n` is an exponent.
#[inline(always)]
pub(crate) fn exp(x: f64) -> f64 {
    const LEAST: f64 = -708.0;
    /// Adding this rounds to a whole number, which lands in the lowest bits.
    const ROUND: f64 = (3u64 << 51) as f64;
    /// `ln 2` in two parts, of which the first has an exact product with any `n`.
    const LN_2: [f64; 2] = [0.693_147_180_369_123_8, 1.908_214_929_270_587_7e-10];
    const SERIES: [f64; 14] = {
        let (mut terms, mut power) = ([1.0; 14], 1);
        while power < 14 {
            terms[power] = terms[power - 1] / power as f64;
            power += 1;
        }
        terms
    };
    let bounded = if x > LEAST { x } else { LEAST };
    let rounded = bounded * std::f64::consts::LOG2_E + ROUND;
    let rest = bounded - (rounded - ROUND) * LN_2[0] - (rounded - ROUND) * LN_2[1];
    let (square, mut even, mut odd) = (rest * rest, SERIES[12], SERIES[13]);
    for power in [10, 8, 6, 4, 2, 0] {
        (even, odd) = (even * square + SERIES[power], odd * square + SERIES[power + 1]);
    }
    let power_of_two = f64::from_bits(rounded.to_bits().wrapping_add(1023) << 52);
    if x > LEAST { (even + odd * rest) * power_of_two } else { 0.0 }
}

/// The logarithm of a positive normal number.
#[inline(always)]
pub(crate) fn ln(x: f64) -> f64 {
    Single::<false>.logarithms(x)
}

#[cfg(test)]
#[test]
fn both_match_the_standard_library() {
    for x in (-7070..7000).map(|tenths| f64::from(tenths) * 0.100_01) {
        assert!((exp(x) / x.exp() - 1.0).abs() < 1e-15, "{x}");
        assert!((ln(x.exp()) - x).abs() < 1e-15 * (1.0 + x.abs()), "{x}");
    }
    assert_eq!([exp(0.0), exp(f64::NEG_INFINITY)], [1.0, 0.0]);
}
