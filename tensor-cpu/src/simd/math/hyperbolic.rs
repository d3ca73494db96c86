//! The hyperbolic functions and their inverses, through `e^x - 1` and `log(1 + x)`, which keep small results accurate.

use std::f32::consts::LN_2;

use super::exponential::half_expm1;
use super::log1p;
use crate::simd::{Batch, Vector};

/// From here on, 1 is lost beside the square of a number.
const LARGE: f32 = 1e4;

#[inline(always)]
pub(crate) fn tanh<V: Vector, const N: usize>(x: Batch<V, N>) -> Batch<V, N> {
    // Beyond 10 the result rounds to 1.
    let size = Batch::splat(10.0).min(x.abs());
    let half = half_expm1(size + size);
    (half / (half + Batch::splat(1.0))).xor(x.sign_bit())
}

/// Half of e^|x| - 1, which is infinite only where that is.
#[inline(always)]
fn half_growth<V: Vector, const N: usize>(x: Batch<V, N>) -> Batch<V, N> {
    // Just before it overflows, the half is larger than `half_expm1` reaches, so a factor of e^2 is taken out.
    const E_SQUARED: f32 = 7.389_056;
    let size = Batch::splat(90.0).min(x.abs());
    let is_huge = Batch::splat(88.0).lt(size);
    let half = half_expm1(Batch::select(is_huge, size - Batch::splat(2.0), size));
    Batch::select(is_huge, half * Batch::splat(E_SQUARED), half)
}

#[inline(always)]
pub(crate) fn sinh<V: Vector, const N: usize>(x: Batch<V, N>) -> Batch<V, N> {
    let (half, growth) = (Batch::splat(0.5), half_growth(x));
    // The ratio tends to 1, which also stands in for infinity over itself.
    let ratio = (growth / (growth + half)).min(Batch::splat(1.0));
    ratio.mul_add(half, growth).xor(x.sign_bit())
}

#[inline(always)]
pub(crate) fn cosh<V: Vector, const N: usize>(x: Batch<V, N>) -> Batch<V, N> {
    let half_power = half_growth(x) + Batch::splat(0.5);
    half_power + Batch::splat(0.25) / half_power
}

/// `log(1 + excess)`, or the `log(2 size)` that it tends to where the excess could overflow.
#[inline(always)]
fn area<V: Vector, const N: usize>(size: Batch<V, N>, excess: Batch<V, N>) -> Batch<V, N> {
    let is_large = Batch::splat(LARGE).lt(size);
    log1p(Batch::select(is_large, size - Batch::splat(1.0), excess))
        + Batch::select(is_large, Batch::splat(LN_2), Batch::zero())
}

#[inline(always)]
pub(crate) fn asinh<V: Vector, const N: usize>(x: Batch<V, N>) -> Batch<V, N> {
    let (one, size, square) = (Batch::splat(1.0), x.abs(), x * x);
    area(size, size + square / (one + (one + square).sqrt())).xor(x.sign_bit())
}

#[inline(always)]
pub(crate) fn acosh<V: Vector, const N: usize>(x: Batch<V, N>) -> Batch<V, N> {
    let above = x - Batch::splat(1.0);
    let result = area(x, above + above.mul_add(above, above + above).sqrt());
    Batch::select(above.lt(Batch::zero()), Batch::splat(f32::NAN), result)
}

#[inline(always)]
pub(crate) fn atanh<V: Vector, const N: usize>(x: Batch<V, N>) -> Batch<V, N> {
    let size = x.abs();
    (log1p((size + size) / (Batch::splat(1.0) - size)) * Batch::splat(0.5)).xor(x.sign_bit())
}
