//! Transcendental functions on batches of vectors, each within a few units in the last place.
//!
//! Coefficients are weighted minimax fits over the stated intervals, lowest power first.

use std::f32::consts::{FRAC_1_PI, FRAC_1_SQRT_2, LOG2_E, LOG10_E};

use super::{Batch, Vector};

/// Adding 1.5 * 2^23 rounds a small number to an integer, and leaves that integer in the low bits of the sum.
pub(crate) const ROUNDER: f32 = 12_582_912.0;
/// The same, with the exponent bias added to those bits.
const BIASED_ROUNDER: f32 = ROUNDER + 127.0;
/// ln 2 in two parts, the first short enough for exact multiples.
const LN_2: [f32; 2] = [355.0 / 512.0, -2.121_944_4e-4];
/// The base-10 logarithm of 2, likewise.
const LOG10_2: [f32; 2] = [77.0 / 256.0, 2.487_456_7e-4];
/// Pi in four parts, the first three of ten bits each.
const PI: [f32; 4] = [3.140_625, 9.679_794_3e-4, -3.259_629e-7, 1.215_420_1e-10];
/// Up to here, multiples of the parts of [`PI`] are exact.
const TRIGONOMETRIC_LIMIT: f32 = 8192.0;

#[inline(always)]
fn polynomial<V: Vector, const N: usize, const TERMS: usize>(
    x: Batch<V, N>,
    coefficients: [f32; TERMS],
) -> Batch<V, N> {
    let mut sum = Batch::splat(coefficients[TERMS - 1]);
    for power in (0..TERMS - 1).rev() {
        sum = sum.mul_add(x, Batch::splat(coefficients[power]));
    }
    sum
}

/// Splits e^x into a factor near 1 and an integer power of two.
#[inline(always)]
fn split_exp<V: Vector, const N: usize>(x: Batch<V, N>) -> (Batch<V, N>, Batch<V, N>) {
    let power = x.mul_add(Batch::splat(LOG2_E), Batch::splat(ROUNDER)) - Batch::splat(ROUNDER);
    let rest = power.mul_add(Batch::splat(-LN_2[1]), power.mul_add(Batch::splat(-LN_2[0]), x));
    // |rest| <= ln 2 / 2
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

#[inline(always)]
pub(crate) fn tanh<V: Vector, const N: usize>(x: Batch<V, N>) -> Batch<V, N> {
    let (one, size, square) = (Batch::splat(1.0), x.abs(), x * x);
    let tail = polynomial(square, [-0.333_332_84, 0.133_314_86, -5.374_317_2e-2, 2.064_970_9e-2, -5.716_203e-3]);
    let near = (tail * square).mul_add(size, size);
    let decay = exp_nonpositive(size * Batch::splat(-2.0));
    Batch::select(size.lt(Batch::splat(0.625)), near, (one - decay) / (one + decay)).xor(x.sign_bit())
}

#[inline(always)]
pub(crate) fn erf<V: Vector, const N: usize>(x: Batch<V, N>) -> Batch<V, N> {
    let size = Batch::splat(4.0).min(x.abs());
    let tail = polynomial(
        size * size,
        [0.128_379_15, -0.376_125_04, 0.112_819_076, -2.676_947e-2, 4.996_757_5e-3, -6.006_176_7e-4],
    );
    // log2 erfc on 0.875..4, beyond which erf rounds to 1.
    let log_erfc = polynomial(
        size,
        [-5.474_571e-4, -1.625_652_3, -0.921_614_9, -0.147_616_86, 3.081_047_7e-2, -4.038_395_4e-3, 2.427_310_1e-4],
    );
    let far = Batch::splat(1.0) - exp2_nonpositive(log_erfc);
    Batch::select(size.lt(Batch::splat(0.875)), tail.mul_add(size, size), far).xor(x.sign_bit())
}

#[inline(always)]
pub(crate) fn sigmoid<V: Vector, const N: usize>(x: Batch<V, N>) -> Batch<V, N> {
    let (one, decay) = (Batch::splat(1.0), exp_nonpositive(Batch::zero() - x.abs()));
    Batch::select(x.lt(Batch::zero()), decay, one) / (one + decay)
}

#[inline(always)]
pub(crate) fn silu<V: Vector, const N: usize>(x: Batch<V, N>) -> Batch<V, N> {
    x * sigmoid(x)
}

/// x times the normal distribution function of x. Below -1 the error is bounded absolutely, by about 1e-7.
#[inline(always)]
pub(crate) fn gelu<V: Vector, const N: usize>(x: Batch<V, N>) -> Batch<V, N> {
    let size = x.abs();
    // log2 of the upper tail of the distribution on 0..6. The polynomial keeps falling after that, to -infinity.
    let log_tail = polynomial(
        size,
        [
            -1.0,
            -1.151_109_1,
            -0.459_168_7,
            -5.262_894_6e-2,
            7.270_148e-3,
            -3.046_149e-4,
            -1.134_496_56e-4,
            2.346_734_8e-5,
            -1.462_332_2e-6,
        ],
    );
    let tail = exp2_nonpositive(log_tail);
    x * Batch::select(x.lt(Batch::zero()), tail, Batch::splat(1.0) - tail)
}

/// The tanh approximation of GELU, by way of (1 + tanh u) / 2 = sigmoid 2u.
#[inline(always)]
pub(crate) fn gelu_tanh<V: Vector, const N: usize>(x: Batch<V, N>) -> Batch<V, N> {
    const TWICE_SQRT_2_OVER_PI: f32 = 1.595_769_2;
    x * sigmoid(x * polynomial(x * x, [TWICE_SQRT_2_OVER_PI, TWICE_SQRT_2_OVER_PI * 0.044_715]))
}

#[inline(always)]
pub(crate) fn sin<V: Vector, const N: usize>(x: Batch<V, N>) -> Batch<V, N> {
    let size = x.abs();
    let turns = size.mul_add(Batch::splat(FRAC_1_PI), Batch::splat(ROUNDER)) - Batch::splat(ROUNDER);
    x.zip(
        shifted_sine(size, turns, turns).xor(x.sign_bit()),
        #[inline(always)]
        |x, result| patch_large(x, result, f32::sin),
    )
}

#[inline(always)]
pub(crate) fn cos<V: Vector, const N: usize>(x: Batch<V, N>) -> Batch<V, N> {
    let turns = (x.mul_add(Batch::splat(FRAC_1_PI), Batch::splat(0.5)) + Batch::splat(ROUNDER)) - Batch::splat(ROUNDER);
    x.zip(
        shifted_sine(x, turns - Batch::splat(0.5), turns),
        #[inline(always)]
        |x, result| patch_large(x, result, f32::cos),
    )
}

/// sin(x - shift * pi), negated where the integer `parity` is odd. The difference must be within about pi / 2 of 0.
#[inline(always)]
fn shifted_sine<V: Vector, const N: usize>(x: Batch<V, N>, shift: Batch<V, N>, parity: Batch<V, N>) -> Batch<V, N> {
    let mut rest = x;
    for part in PI {
        rest = shift.mul_add(Batch::splat(-part), rest);
    }
    let square = rest * rest;
    let tail = polynomial(square, [-0.166_666_58, 8.333_03e-3, -1.980_684_2e-4, 2.599_466_1e-6]);
    // Multiplying by 256 and shifting by 23 more takes the lowest bit to the sign.
    let sign = parity.mul_add(Batch::splat(256.0), Batch::splat(ROUNDER)).shift_into_exponent().sign_bit();
    (tail * square).mul_add(rest, rest).xor(sign)
}

/// Replaces the lanes of `result` where `x` is beyond [`TRIGONOMETRIC_LIMIT`] by `exact` of `x`.
#[inline(always)]
fn patch_large<V: Vector>(x: V, result: V, exact: fn(f32) -> f32) -> V {
    let large = V::splat(TRIGONOMETRIC_LIMIT).lt(x.abs());
    if !V::any(large) {
        return result;
    }
    // SAFETY: no vector is longer than the array.
    V::select(large, unsafe { V::load(x.to_array().map(exact).as_ptr()) }, result)
}
