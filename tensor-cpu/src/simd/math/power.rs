//! A float to any power, as `2^(b log2 a)`. The exponent magnifies the logarithm's error, so both are taken in `f64`.
//! The code has no branches, and is left to the compiler to vectorise.

use std::f64::consts::{FRAC_1_SQRT_2, LN_2};

const MANTISSA_BITS: u32 = f64::MANTISSA_DIGITS - 1;
const BIAS: u64 = 1023;
/// Adding 1.5 * 2^52 rounds a small number to an integer, and leaves that integer in the low bits of the sum.
const ROUNDER: f64 = (3u64 << (MANTISSA_BITS - 1)) as f64;

#[inline(always)]
fn series<const TERMS: usize>(x: f64, coefficients: [f64; TERMS]) -> f64 {
    let mut sum = coefficients[TERMS - 1];
    for power in (0..TERMS - 1).rev() {
        sum = sum * x + coefficients[power];
    }
    sum
}

/// To 1 part in 10^10, for a normal number above 0.
#[inline(always)]
fn log2(x: f64) -> f64 {
    // x = 2^exponent * mantissa, with a mantissa between the square roots of 1/2 and 2.
    let biased = x.to_bits().wrapping_add(1f64.to_bits() - FRAC_1_SQRT_2.to_bits()) >> MANTISSA_BITS;
    let mantissa = f64::from_bits(x.to_bits().wrapping_sub(biased.wrapping_sub(BIAS) << MANTISSA_BITS));
    let exponent = f64::from_bits(ROUNDER.to_bits() | biased) - (ROUNDER + BIAS as f64);
    // ln m = 2 atanh((m - 1) / (m + 1))
    let ratio = (mantissa - 1.0) / (mantissa + 1.0);
    let atanh = ratio * series(ratio * ratio, [1.0, 1.0 / 3.0, 1.0 / 5.0, 1.0 / 7.0, 1.0 / 9.0, 1.0 / 11.0]);
    exponent + atanh * (2.0 / LN_2)
}

/// To 1 part in 10^8, for x within a few hundred of 0.
#[inline(always)]
fn exp2(x: f64) -> f64 {
    let rounded = x + (ROUNDER + BIAS as f64);
    let rest = (x - (rounded - (ROUNDER + BIAS as f64))) * LN_2;
    let factor = series(rest, [1.0, 1.0, 1.0 / 2.0, 1.0 / 6.0, 1.0 / 24.0, 1.0 / 120.0, 1.0 / 720.0, 1.0 / 5040.0]);
    factor * f64::from_bits(rounded.to_bits() << MANTISSA_BITS)
}

/// With C's answers for zeros, infinities, NaN and negative bases.
#[inline(always)]
pub(crate) fn pow(a: f32, b: f32) -> f32 {
    /// Past this exponent of two, every `f32` is 0 or infinite.
    const LIMIT: f64 = 200.0;
    let size = a.abs();
    let magnitude = exp2((f64::from(b) * log2(size.into())).clamp(-LIMIT, LIMIT)) as f32;

    let is_extreme = (size == 0.0) | (size == f32::INFINITY);
    let extreme = if (size > 1.0) == (b > 0.0) { f32::INFINITY } else { 0.0 };
    let magnitude = if is_extreme { extreme } else { magnitude };
    let magnitude = if size == 1.0 { 1.0 } else { magnitude };

    let is_whole = b.trunc() == b;
    let is_odd = is_whole & ((b * 0.5).trunc() != b * 0.5);
    let result = if is_odd { magnitude.copysign(a) } else { magnitude };
    let is_undefined = a.is_nan() | b.is_nan() | ((a < 0.0) & !is_extreme & !is_whole);
    let result = if is_undefined { f32::NAN } else { result };
    if (b == 0.0) | (a == 1.0) { 1.0 } else { result }
}
