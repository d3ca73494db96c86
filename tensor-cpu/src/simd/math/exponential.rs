//! Exponentials and logarithms.

use std::f32::consts::{FRAC_1_SQRT_2, LOG2_E, LOG10_E};

use super::{ROUNDER, polynomial};
use crate::simd::{Batch, Vector};

/// [`ROUNDER`], with the exponent bias added to the bits that it leaves.
const BIASED_ROUNDER: f32 = ROUNDER + 127.0;
/// ln 2 in two parts, the first short enough for exact multiples.
const LN_2: [f32; 2] = [355.0 / 512.0, -2.121_944_4e-4];
/// The base-10 logarithm of 2, likewise.
const LOG10_2: [f32; 2] = [77.0 / 256.0, 2.487_456_7e-4];

/// `(rest, power)`, where `x = rest + power * ln 2` for an integer power, and `|rest| <= ln 2 / 2`.
#[inline(always)]
fn reduce<V: Vector, const N: usize>(x: Batch<V, N>) -> (Batch<V, N>, Batch<V, N>) {
    let power = x.mul_add(Batch::splat(LOG2_E), Batch::splat(ROUNDER)) - Batch::splat(ROUNDER);
    (power.mul_add(Batch::splat(-LN_2[1]), power.mul_add(Batch::splat(-LN_2[0]), x)), power)
}

/// Splits e^x into a factor near 1 and an integer power of two.
#[inline(always)]
fn split_exp<V: Vector, const N: usize>(x: Batch<V, N>) -> (Batch<V, N>, Batch<V, N>) {
    let (rest, power) = reduce(x);
    (polynomial(rest, [1.0, 1.0, 4.999_999_4e-1, 1.666_652_1e-1, 4.166_827_7e-2, 8.368_687e-3, 1.381_982_4e-3]), power)
}

/// 2^n for an integer n in -126..=127, and 0 for -127.
#[inline(always)]
fn power_of_two<V: Vector, const N: usize>(n: Batch<V, N>) -> Batch<V, N> {
    (n + Batch::splat(BIASED_ROUNDER)).shift_into_exponent()
}

#[inline(always)]
pub(crate) fn exp<V: Vector, const N: usize>(x: Batch<V, N>) -> Batch<V, N> {
    let (factor, power) = split_exp(Batch::splat(89.0).min(Batch::splat(-104.0).max(x)));
    // Scaling in two halves reaches both infinity and the subnormal numbers.
    let half = power.mul_add(Batch::splat(0.5), Batch::splat(ROUNDER)) - Batch::splat(ROUNDER);
    factor * power_of_two(half) * power_of_two(power - half)
}

/// e^x for x <= 0, giving 0 where the result would be far into the subnormal numbers.
#[inline(always)]
pub(crate) fn exp_nonpositive<V: Vector, const N: usize>(x: Batch<V, N>) -> Batch<V, N> {
    let (factor, power) = split_exp(Batch::splat(-88.0).max(x));
    factor * power_of_two(power)
}

/// 2^x for x <= 0 to within 2 units in the last place, giving 0 below -126.5.
#[inline(always)]
pub(crate) fn exp2_nonpositive<V: Vector, const N: usize>(x: Batch<V, N>) -> Batch<V, N> {
    let x = Batch::splat(-127.0).max(x);
    let biased = x + Batch::splat(BIASED_ROUNDER);
    let rest = x - (biased - Batch::splat(BIASED_ROUNDER));
    // |rest| <= 1/2
    #[allow(clippy::approx_constant)]
    let factor = polynomial(rest, [1.0, 6.931_47e-1, 2.402_224_7e-1, 5.550_711_2e-2, 9.671_294e-3, 1.326_940_6e-3]);
    factor * biased.shift_into_exponent()
}

/// `[e, f, tail]`, where `x = 2^e (1 + f)` and `log(1 + f) = f + f^2 tail`.
#[inline(always)]
fn log_parts<V: Vector, const N: usize>(x: Batch<V, N>) -> [Batch<V, N>; 3] {
    let (one, two_23) = (Batch::splat(1.0), Batch::splat(8_388_608.0));
    let subnormal = x.lt(Batch::splat(f32::MIN_POSITIVE));
    let normal = Batch::select(subnormal, x * two_23, x);
    let exponent = normal.shift_out_of_exponent().xor(two_23) - two_23;
    let exponent = exponent - Batch::select(subnormal, Batch::splat(149.0), Batch::splat(126.0));
    let mantissa = normal.and(Batch::splat(f32::from_bits(0x007f_ffff))).xor(Batch::splat(0.5));
    let low = mantissa.lt(Batch::splat(FRAC_1_SQRT_2));
    let exponent = Batch::select(low, exponent - one, exponent);
    let f = Batch::select(low, mantissa + mantissa, mantissa) - one;
    // 1 + f lies between the square roots of 1/2 and 2.
    let tail = polynomial(
        f,
        [
            -0.5,
            0.333_333_16,
            -0.250_008_1,
            0.200_023_01,
            -0.166_245_58,
            0.141_809_48,
            -0.131_285_04,
            0.128_829_42,
            -7.861_663_4e-2,
        ],
    );
    [exponent, f, tail]
}

#[inline(always)]
pub(crate) fn log<V: Vector, const N: usize>(x: Batch<V, N>) -> Batch<V, N> {
    let [exponent, f, tail] = log_parts(x);
    let sum = exponent.mul_add(Batch::splat(LN_2[0]), (f * f).mul_add(tail, exponent * Batch::splat(LN_2[1])) + f);
    with_log_limits(x, sum)
}

#[inline(always)]
pub(crate) fn log2<V: Vector, const N: usize>(x: Batch<V, N>) -> Batch<V, N> {
    let [exponent, f, tail] = log_parts(x);
    with_log_limits(x, (f * f).mul_add(tail, f).mul_add(Batch::splat(LOG2_E), exponent))
}

#[inline(always)]
pub(crate) fn log10<V: Vector, const N: usize>(x: Batch<V, N>) -> Batch<V, N> {
    let [exponent, f, tail] = log_parts(x);
    let rest = (f * f).mul_add(tail, f).mul_add(Batch::splat(LOG10_E), exponent * Batch::splat(LOG10_2[1]));
    with_log_limits(x, exponent.mul_add(Batch::splat(LOG10_2[0]), rest))
}

/// `sum` where `x` is finite and above 0, and elsewhere what every logarithm gives.
#[inline(always)]
fn with_log_limits<V: Vector, const N: usize>(x: Batch<V, N>, sum: Batch<V, N>) -> Batch<V, N> {
    let sum = Batch::select(x.lt(Batch::splat(f32::INFINITY)), sum, x);
    let sum = Batch::select(x.lt(Batch::zero()), Batch::splat(f32::NAN), sum);
    Batch::select(x.eq(Batch::zero()), Batch::splat(f32::NEG_INFINITY), sum)
}

/// Half of e^x - 1, for x from -86 to 89. The half stays finite throughout.
#[inline(always)]
pub(super) fn half_expm1<V: Vector, const N: usize>(x: Batch<V, N>) -> Batch<V, N> {
    let (rest, power) = reduce(x);
    let tail = polynomial(rest, [0.499_999_97, 0.166_665_43, 4.166_72e-2, 8.366_52e-3, 1.388_251_9e-3]);
    // e^x - 1 = 2^power (e^rest - 1) + (2^power - 1)
    let half_scale = (power + Batch::splat(BIASED_ROUNDER - 1.0)).shift_into_exponent();
    (rest * rest).mul_add(tail, rest).mul_add(half_scale, half_scale - Batch::splat(0.5))
}

#[inline(always)]
pub(crate) fn expm1<V: Vector, const N: usize>(x: Batch<V, N>) -> Batch<V, N> {
    // Below -18 the result rounds to -1.
    let half = half_expm1(Batch::splat(89.0).min(Batch::splat(-18.0).max(x)));
    Batch::select(x.abs().lt(Batch::splat(1e-10)), x, half + half)
}

#[inline(always)]
pub(crate) fn log1p<V: Vector, const N: usize>(x: Batch<V, N>) -> Batch<V, N> {
    let one = Batch::splat(1.0);
    let sum = x + one;
    // What rounding took from the sum, times the logarithm's slope there.
    let lost = (x - (sum - one)) / sum;
    let [exponent, f, tail] = log_parts(sum);
    let small = (f * f).mul_add(tail, exponent.mul_add(Batch::splat(LN_2[1]), lost));
    Batch::select(sum.eq(one), x, with_log_limits(sum, exponent.mul_add(Batch::splat(LN_2[0]), small + f)))
}
