//! Sixteen single-precision numbers, which fill one cache line and the widest SIMD register.
//!
//! A [`Grid`] has its instruction set in its type, so that formulas can be written with operators.
//! Left to vectorise plain arrays, the compiler made the filter of a course five times slower.

use std::marker::PhantomData;
use std::ops::{Add, AddAssign, Div, Mul, Sub};

use bytemuck::cast;
use pulp::{Arch, Scalar, Simd, WithSimd};

/// The numbers in a [`Grid`].
pub const POINTS: usize = 16;

/// pulp's own wrapper calls a closure through a shim, which is not inlined if it is large.
struct Work<F>(F);

impl<T, F: FnMut() -> T> WithSimd for Work<F> {
    type Output = T;
    #[inline(always)]
    fn with_simd<S: Simd>(mut self, _: S) -> T {
        self.0()
    }
}

/// Runs `work`, a closure marked `inline(always)`, with the instructions of `simd`.
#[inline(always)]
pub fn vectorised<S: Simd, T>(simd: S, work: impl FnMut() -> T) -> T {
    simd.vectorize(Work(work))
}

/// The same with the instructions of `arch`.
pub fn with_arch<T>(arch: Arch, work: impl FnMut() -> T) -> T {
    arch.dispatch(Work(work))
}

/// The same with the best instructions that there are.
pub fn with_best<T>(work: impl FnMut() -> T) -> T {
    with_arch(*super::lanes::ARCH, work)
}

/// One number for each point of a grid.
///
/// `S` must be [`Scalar`] or the type of a token that pulp handed out, as a generic parameter is.
#[derive(Debug, Clone, Copy)]
#[repr(C, align(64))]
pub struct Grid<S = Scalar>(pub [f32; POINTS], PhantomData<S>);

/// Adding this rounds to a whole number, which is then in the lowest bits.
const ROUNDER: f32 = 1.5 * (1 << 23) as f32;

/// `e^x` to two parts in a million, for `x` held between -80 and 80.
macro_rules! exponential {
    ($x:expr, $scale:expr) => {{
        let doublings = $x.clamp(-80.0, 80.0) * std::f32::consts::LOG2_E;
        let rounded = doublings + ROUNDER;
        let rest = (doublings - (rounded - ROUNDER)) * std::f32::consts::LN_2;
        let square = rest * rest;
        let tail = (1.0 / 24.0 + rest * (1.0 / 120.0)) + square * (1.0 / 720.0);
        $scale((1.0 + rest) + square * ((0.5 + rest * (1.0 / 6.0)) + square * tail), rounded)
    }};
}

/// [`Grid::exp`] of one number, which is quicker than the library's.
#[inline(always)]
pub fn exp(x: f32) -> f32 {
    let scaled = |x: f32, by: f32| f32::from_bits(x.to_bits().wrapping_add(by.to_bits() << 23));
    exponential!(x, scaled)
}

/// `1 / (1 + e^-x)`.
#[inline(always)]
pub fn logistic(x: f32) -> f32 {
    1.0 / (1.0 + exp(-x))
}

/// Defines an operation on two grids from one on two vectors.
macro_rules! by_vectors {
    ($name:ident, |$simd:ident, $a:ident, $b:ident| $vector:expr) => {
        #[inline(always)]
        fn $name(self, other: Self) -> Self {
            #[inline(always)]
            fn inlined<S: Simd>(mut grid: Grid<S>, other: Grid<S>) -> Grid<S> {
                let ($simd, mut at) = (Grid::<S>::simd(), 0);
                while at < POINTS / S::F32_LANES {
                    // SAFETY: a grid is a whole number of aligned vectors, and `at` is one of them.
                    unsafe {
                        let own = (&raw mut grid).cast::<S::f32s>().add(at);
                        let ($a, $b) = (*own, *(&raw const other).cast::<S::f32s>().add(at));
                        *own = $vector;
                    }
                    at += 1;
                }
                grid
            }
            // Sixteen copies of every formula would take minutes to compile.
            #[inline(never)]
            fn called<S: Simd>(grid: Grid<S>, other: Grid<S>) -> Grid<S> {
                inlined(grid, other)
            }
            if const { S::F32_LANES == 1 } { called(self, other) } else { inlined(self, other) }
        }
    };
}

impl<S: Simd> Grid<S> {
    pub const ZERO: Self = Self::new([0.0; POINTS]);
    pub const ONE: Self = Self::new([1.0; POINTS]);

    #[inline(always)]
    pub const fn new(values: [f32; POINTS]) -> Self {
        Self(values, PhantomData)
    }

    #[inline(always)]
    fn simd() -> S {
        const { assert!(size_of::<S>() == 0) };
        // SAFETY: a token has no bytes, and by the rule of this type the processor has `S`.
        unsafe { std::mem::zeroed() }
    }

    #[inline(always)]
    fn splat(x: f32) -> Self {
        let (mut grid, mut at) = (Self::ZERO, 0);
        while at < POINTS / S::F32_LANES {
            // SAFETY: as in `by_vectors`.
            unsafe { *(&raw mut grid).cast::<S::f32s>().add(at) = Self::simd().splat_f32s(x) };
            at += 1;
        }
        grid
    }

    /// The same numbers for other instructions.
    #[inline(always)]
    pub fn plain<T: Simd>(self) -> Grid<T> {
        Grid::new(self.0)
    }

    by_vectors!(larger, |simd, a, b| simd.max_f32s(a, b));
    by_vectors!(smaller, |simd, a, b| simd.min_f32s(a, b));
    by_vectors!(exponent, |simd, a, _b| {
        let bits = simd.wrapping_dyn_shr_u32s(cast(a), simd.splat_u32s(23));
        cast(simd.or_u32s(bits, simd.splat_u32s(ROUNDER.to_bits())))
    });
    by_vectors!(mantissa, |simd, a, _b| {
        let bits = simd.and_u32s(cast(a), simd.splat_u32s((1 << 23) - 1));
        cast(simd.or_u32s(bits, simd.splat_u32s(1f32.to_bits())))
    });
    by_vectors!(doubled_by, |simd, a, b| {
        cast(simd.add_u32s(cast(a), simd.wrapping_dyn_shl_u32s(cast(b), simd.splat_u32s(23))))
    });

    #[inline(always)]
    pub fn exp(self) -> Self {
        exponential!(self, Self::doubled_by)
    }

    /// The logarithms of positive normal numbers, by the series of `2 atanh((m - 1) / (m + 1))`.
    #[inline(always)]
    pub fn ln(self) -> Self {
        let (exponent, mantissa) = (self.exponent(self) - (ROUNDER + 127.0), self.mantissa(self));
        let ratio = (mantissa - 1.0) / (mantissa + 1.0);
        let (square, mut series) = (ratio * ratio, Self::splat(2.0 / 11.0));
        for odd in [9.0, 7.0, 5.0, 3.0, 1.0] {
            series = series * square + 2.0 / odd;
        }
        exponent * std::f32::consts::LN_2 + ratio * series
    }

    #[inline(always)]
    pub fn at_least(self, low: f32) -> Self {
        self.larger(Self::splat(low))
    }

    #[inline(always)]
    pub fn clamp(self, low: f32, high: f32) -> Self {
        self.at_least(low).smaller(Self::splat(high))
    }

    #[inline(always)]
    pub fn sum(self) -> f32 {
        let vectors: &[S::f32s] = bytemuck::cast_slice(&self.0);
        let mut sum = vectors[0];
        for &vector in &vectors[1..] {
            sum = Self::simd().add_f32s(sum, vector);
        }
        Self::simd().reduce_sum_f32s(sum)
    }

    #[inline(always)]
    pub fn dot(self, other: Self) -> f32 {
        (self * other).sum()
    }

    /// The mean of each point's two neighbours, less the point. An end is its own outer neighbour.
    #[inline(always)]
    pub fn diffusion(self) -> Self {
        let (mut below, mut above) = (self, self);
        below.0[1..].copy_from_slice(&self.0[..POINTS - 1]);
        above.0[..POINTS - 1].copy_from_slice(&self.0[1..]);
        (below + above) * 0.5 - self
    }
}

impl<S: Simd> Default for Grid<S> {
    #[inline(always)]
    fn default() -> Self {
        Self::ZERO
    }
}

macro_rules! operator {
    ($name:ident, $method:ident, $vector:ident) => {
        impl<S: Simd> $name for Grid<S> {
            type Output = Self;
            by_vectors!($method, |simd, a, b| simd.$vector(a, b));
        }
        impl<S: Simd> $name<f32> for Grid<S> {
            type Output = Self;
            #[inline(always)]
            fn $method(self, other: f32) -> Self {
                self.$method(Self::splat(other))
            }
        }
        impl<S: Simd> $name<Grid<S>> for f32 {
            type Output = Grid<S>;
            #[inline(always)]
            fn $method(self, other: Grid<S>) -> Grid<S> {
                Grid::<S>::splat(self).$method(other)
            }
        }
    };
}

operator!(Add, add, add_f32s);
operator!(Sub, sub, sub_f32s);
operator!(Mul, mul, mul_f32s);
operator!(Div, div, div_f32s);

impl<S: Simd> AddAssign for Grid<S> {
    #[inline(always)]
    fn add_assign(&mut self, other: Self) {
        *self = *self + other;
    }
}

#[cfg(test)]
mod tests {
    proptest::proptest! {
        #![proptest_config(proptest::test_runner::Config {
            rng_seed: proptest::test_runner::RngSeed::Fixed(0),
            ..Default::default()
        })]
        #[test]
        fn exp_and_ln_match_the_library(x in -20f32..20.0) {
            let grid: super::Grid = super::Grid::new([x; super::POINTS]);
            assert_eq!(grid.exp().0[0], super::exp(x));
            assert!((grid.exp().ln().0[0] - x).abs() < 1e-5);
            assert!((f64::from(super::exp(x)) / f64::from(x).exp() - 1.0).abs() < 2e-6);
        }
    }
}
