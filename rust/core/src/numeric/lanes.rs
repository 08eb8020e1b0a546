//! The arithmetic that both engines are written in, with one person in each lane.
//!
//! A kernel is generic over [`Lanes`] and so exists once: for SIMD vectors of whatever width the
//! processor has, for a single person, and in logarithms for a person whose probability
//! underflows. Kernels and these methods are `inline(always)`, because only code inlined into
//! [`pulp::Arch::dispatch`] is compiled for the chosen instruction set.

use std::cell::Cell;
use std::sync::LazyLock;

use bytemuck::{Pod, Zeroable};
use pulp::{Arch, Simd};

/// The instruction sets that this processor has, by name, the best last.
pub(crate) fn instruction_sets() -> Vec<(&'static str, Arch)> {
    let mut sets = vec![("scalar", Arch::Scalar)];
    #[cfg(target_arch = "x86_64")]
    sets.extend(pulp::x86::V3::try_new().map(|simd| ("avx2", Arch::V3(simd))));
    sets.push(("best", Arch::new()));
    sets
}

/// The best instruction set, unless `LEARNSPACE_SIMD` names a lower one.
pub(crate) static ARCH: LazyLock<Arch> = LazyLock::new(|| {
    let wanted = std::env::var("LEARNSPACE_SIMD").unwrap_or_default();
    instruction_sets().into_iter().find(|set| set.0 == wanted).map_or_else(Arch::new, |set| set.1)
});

/// [`ARCH`], or a narrower set if `n` numbers still fit in its vectors. That saves cache.
pub(crate) fn arch_for(n: usize) -> Arch {
    match *ARCH {
        #[cfg(target_arch = "x86_64")]
        Arch::V4(simd) if n <= 4 => Arch::V3(*simd),
        arch => arch,
    }
}

/// A sum below this is done again in logarithms. The margin to the smallest float covers terms
/// that underflowed early and would have been scaled up later.
pub(crate) const TINY: f64 = 1e-100;

/// Non-negative numbers, `N` at a time.
pub(crate) trait Lanes: Copy {
    type V: Pod;
    const N: usize = size_of::<Self::V>() / 8;
    /// Whether values are held as their logarithms.
    const LOGS: bool = false;

    /// Every lane holds `raw`, which is already in this representation.
    fn splat(self, raw: f64) -> Self::V;
    fn mul(self, a: Self::V, b: Self::V) -> Self::V;
    fn add(self, a: Self::V, b: Self::V) -> Self::V;
    fn max(self, a: Self::V, b: Self::V) -> Self::V;
    fn div(self, a: Self::V, b: Self::V) -> Self::V;

    #[inline(always)]
    fn mul_add(self, a: Self::V, b: Self::V, c: Self::V) -> Self::V {
        self.add(self.mul(a, b), c)
    }

    /// Every lane holds the ordinary number `value`.
    #[inline(always)]
    fn of(self, value: f64) -> Self::V {
        self.splat(if Self::LOGS { value.ln() } else { value })
    }

    /// One lane as an ordinary number.
    #[inline(always)]
    fn value(self, v: &Self::V, lane: usize) -> f64 {
        if Self::LOGS { raw(v)[lane].exp() } else { raw(v)[lane] }
    }

    /// The logarithm of one lane.
    #[inline(always)]
    fn ln(self, v: &Self::V, lane: usize) -> f64 {
        if Self::LOGS { raw(v)[lane] } else { raw(v)[lane].ln() }
    }

    /// Whether a lane is far enough from zero to be trusted.
    #[inline(always)]
    fn is_sound(self, v: &Self::V, lane: usize) -> bool {
        raw(v)[lane] > if Self::LOGS { f64::NEG_INFINITY } else { TINY }
    }

    /// `a * b + c`, or the larger of `a * b` and `c` when looking for the best state.
    #[inline(always)]
    fn fold<const BEST: bool>(self, a: Self::V, b: Self::V, c: Self::V) -> Self::V {
        if BEST { self.max(self.mul(a, b), c) } else { self.mul_add(a, b, c) }
    }

    /// The factor that brings a table of the given `size` to 1, with the size's logarithm added
    /// to `log_scale`. A table that may have underflowed gets 0, so that its lane ends unsound.
    #[inline(always)]
    fn rescale(self, size: Self::V, log_scale: &mut Self::V) -> Self::V {
        if Self::LOGS {
            return self.of(1.0);
        }
        let floored = self.max(size, self.splat(TINY));
        *log_scale = self.add(*log_scale, self.logarithms(floored));
        let mut factor = self.div(self.splat(1.0), floored);
        for (factor, &size) in raw_mut(&mut factor).iter_mut().zip(raw(&size)) {
            *factor = if size > TINY { *factor } else { 0.0 };
        }
        factor
    }

    /// The logarithms of positive normal numbers, to a few units in the last place.
    ///
    /// With `x = 2^e m` and `m` near 1, `ln m = 2 atanh s` for `s = (m - 1) / (m + 1)`, and the
    /// series of `atanh` is short because `|s| < 0.172`. The library's `ln` is not vectorised and
    /// would take a quarter of a pass.
    #[inline(always)]
    fn logarithms(self, mut x: Self::V) -> Self::V {
        const SQRT_HALF: u64 = std::f64::consts::FRAC_1_SQRT_2.to_bits();
        const TWO_52: f64 = (1u64 << 52) as f64;
        let mut exponent = x;
        for (x, exponent) in raw_mut(&mut x).iter_mut().zip(raw_mut(&mut exponent)) {
            let shifted = x.to_bits().wrapping_add(1f64.to_bits() - SQRT_HALF);
            *exponent = f64::from_bits(shifted >> 52 | TWO_52.to_bits()) - (TWO_52 + 1023.0);
            *x = f64::from_bits((shifted & ((1 << 52) - 1)) + SQRT_HALF);
        }
        let s = self.div(self.add(x, self.splat(-1.0)), self.add(x, self.splat(1.0)));
        let (square, mut series) = (self.mul(s, s), self.splat(2.0 / 19.0));
        for odd in [17.0, 15.0, 13.0, 11.0, 9.0, 7.0, 5.0, 3.0, 1.0] {
            series = self.mul_add(series, square, self.splat(2.0 / odd));
        }
        self.mul_add(exponent, self.splat(std::f64::consts::LN_2), self.mul(s, series))
    }
}

#[inline(always)]
pub(crate) fn raw<V: Pod>(v: &V) -> &[f64] {
    bytemuck::cast_slice(std::slice::from_ref(v))
}

#[inline(always)]
pub(crate) fn raw_mut<V: Pod>(v: &mut V) -> &mut [f64] {
    bytemuck::cast_slice_mut(std::slice::from_mut(v))
}

/// One person, in ordinary numbers or in logarithms.
#[derive(Clone, Copy)]
pub(crate) struct Single<const LOGS: bool>;

impl<const LOGS: bool> Lanes for Single<LOGS> {
    type V = f64;
    const LOGS: bool = LOGS;

    #[inline(always)]
    fn splat(self, raw: f64) -> f64 {
        raw
    }
    #[inline(always)]
    fn mul(self, a: f64, b: f64) -> f64 {
        if LOGS { a + b } else { a * b }
    }
    #[inline(always)]
    fn add(self, a: f64, b: f64) -> f64 {
        if LOGS { log_add(a, b) } else { a + b }
    }
    #[inline(always)]
    fn max(self, a: f64, b: f64) -> f64 {
        if a > b { a } else { b }
    }
    #[inline(always)]
    fn div(self, a: f64, b: f64) -> f64 {
        if LOGS { a - b } else { a / b }
    }
}

/// `ln(exp(a) + exp(b))`.
pub(crate) fn log_add(a: f64, b: f64) -> f64 {
    let (low, high) = (a.min(b), a.max(b));
    // A term that is e^40 times smaller is lost in rounding.
    if low - high > -40.0 { high + (low - high).exp().ln_1p() } else { high }
}

/// `R` SIMD vectors of people. Several hide the latency of a multiplication, and share the cost
/// of loading an index.
#[derive(Clone, Copy)]
pub(crate) struct Wide<S, const R: usize>(pub S);

#[derive(Clone, Copy)]
#[repr(transparent)]
pub(crate) struct Vectors<T, const R: usize>(pub [T; R]);

// SAFETY: a transparent wrapper of an array of plain data is plain data.
unsafe impl<T: Pod, const R: usize> Zeroable for Vectors<T, R> {}
// SAFETY: as above.
unsafe impl<T: Pod, const R: usize> Pod for Vectors<T, R> {}

macro_rules! each_vector {
    ($name:ident, $operation:ident, $a:ident $(, $other:ident)*) => {
        #[inline(always)]
        fn $name(self, mut $a: Self::V $(, $other: Self::V)*) -> Self::V {
            for at in 0..R {
                $a.0[at] = self.0.$operation($a.0[at] $(, $other.0[at])*);
            }
            $a
        }
    };
}

impl<S: Simd, const R: usize> Lanes for Wide<S, R> {
    type V = Vectors<S::f64s, R>;

    #[inline(always)]
    fn splat(self, raw: f64) -> Self::V {
        Vectors([self.0.splat_f64s(raw); R])
    }
    each_vector!(mul, mul_f64s, a, b);
    each_vector!(add, add_f64s, a, b);
    each_vector!(max, max_f64s, a, b);
    each_vector!(div, div_f64s, a, b);
    each_vector!(mul_add, mul_add_e_f64s, a, b, c);
}

impl<S: Simd, const R: usize> Wide<S, R> {
    /// The mask of one vector's lanes, from a bit for each lane of all `R`.
    #[inline(always)]
    fn mask(self, bits: u32, vector: usize) -> S::m64s {
        const LANE_BITS: [u64; 8] = [1, 2, 4, 8, 16, 32, 64, 128];
        let (simd, bits) = (self.0, bits >> (vector * S::F64_LANES));
        if S::F64_LANES == 8 && size_of::<S::m64s>() == 1 {
            return bytemuck::checked::pod_read_unaligned(&[bits as u8]);
        }
        let lanes = bytemuck::pod_read_unaligned(bytemuck::cast_slice(&LANE_BITS[..S::F64_LANES]));
        simd.equal_u64s(simd.and_u64s(simd.splat_u64s(bits.into()), lanes), lanes)
    }

    /// Takes the lanes whose bit is set from `chosen`, and the rest from `other`.
    #[inline(always)]
    pub fn select(
        self,
        bits: u32,
        chosen: Vectors<S::f64s, R>,
        mut other: Vectors<S::f64s, R>,
    ) -> Vectors<S::f64s, R> {
        for at in 0..R {
            other.0[at] = self.0.select_f64s(self.mask(bits, at), chosen.0[at], other.0[at]);
        }
        other
    }

    /// Adds the lanes whose bit is set to `total`.
    #[inline(always)]
    pub fn accumulate_where(self, bits: u32, v: Vectors<S::f64s, R>, total: &mut S::f64s) {
        let mut sum = *total;
        for (at, &vector) in v.0.iter().enumerate() {
            sum = self.0.select_f64s(self.mask(bits, at), self.0.add_f64s(sum, vector), sum);
        }
        *total = sum;
    }

    /// Adds the `R` vectors to `total`.
    #[inline(always)]
    pub fn accumulate(self, v: Vectors<S::f64s, R>, total: &mut S::f64s) {
        let mut sum = v.0[0];
        for &vector in &v.0[1..] {
            sum = self.0.add_f64s(sum, vector);
        }
        *total = self.0.add_f64s(*total, sum);
    }
}

/// Reads without a bounds check, which would cost the inner loops 10 to 15%.
///
/// # Safety
/// `index` is below `values.len()`.
#[inline(always)]
pub(crate) unsafe fn at<T: Copy>(values: &[T], index: u32) -> T {
    debug_assert!((index as usize) < values.len());
    // SAFETY: the caller's promise.
    unsafe { *values.get_unchecked(index as usize) }
}

#[derive(Clone, Copy)]
#[repr(C, align(64))]
pub(crate) struct CacheLine([f64; 8]);

// SAFETY: eight floats fill the 64 bytes, so there is no padding.
unsafe impl Zeroable for CacheLine {}
// SAFETY: as above.
unsafe impl Pod for CacheLine {}

thread_local!(static SPARE: Cell<Vec<CacheLine>> = const { Cell::new(Vec::new()) });

/// Aligned working memory with arbitrary contents, which its thread keeps for the next call.
pub(crate) struct Scratch(Vec<CacheLine>);

impl Scratch {
    const KEPT_BYTES: usize = 32 << 20;

    /// Borrows the thread's memory at the first use.
    pub fn new() -> Self {
        Self(Vec::new())
    }

    #[inline(always)]
    pub fn get<V: Pod>(&mut self, len: usize) -> &mut [V] {
        let bytes = len * size_of::<V>();
        if self.0.is_empty() {
            self.0 = SPARE.take();
        }
        if self.0.len() * 64 < bytes.max(1) {
            self.0 = vec![CacheLine::zeroed(); bytes / 64 + 1];
        }
        bytemuck::cast_slice_mut(&mut bytemuck::cast_slice_mut::<_, u8>(&mut self.0)[..bytes])
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        if (1..=Self::KEPT_BYTES).contains(&(self.0.len() * 64)) {
            SPARE.set(std::mem::take(&mut self.0));
        }
    }
}
