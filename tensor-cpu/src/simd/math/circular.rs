//! The trigonometric functions and their inverses.

use std::f32::consts::{self, FRAC_1_PI, FRAC_PI_2};

use super::{ROUNDER, polynomial};
use crate::simd::{Batch, Vector};

/// Pi in four parts, the first three of ten bits each.
const PI: [f32; 4] = [3.140_625, 9.679_794_3e-4, -3.259_629e-7, 1.215_420_1e-10];
/// Up to here, multiples of the parts of [`PI`] are exact.
const TRIGONOMETRIC_LIMIT: f32 = 8192.0;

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

#[inline(always)]
pub(crate) fn tan<V: Vector, const N: usize>(x: Batch<V, N>) -> Batch<V, N> {
    sin(x) / cos(x)
}

/// For `size` from 0 to 1: whether it is up to 1/2, and then its arcsine, or else half its arccosine.
#[inline(always)]
fn folded_asin<V: Vector, const N: usize>(size: Batch<V, N>) -> (Batch<V::Mask, N>, Batch<V, N>) {
    let (half, is_small) = (Batch::splat(0.5), size.lt(Batch::splat(0.5)));
    // acos x = 2 asin sqrt((1 - x) / 2)
    let square = Batch::select(is_small, size * size, size.mul_add(Batch::splat(-0.5), half));
    let sine = Batch::select(is_small, size, square.sqrt());
    let tail = polynomial(square, [0.166_667_54, 7.495_242e-2, 4.547_709_6e-2, 2.414_761e-2, 4.221_854_7e-2]);
    (is_small, (tail * square).mul_add(sine, sine))
}

#[inline(always)]
pub(crate) fn asin<V: Vector, const N: usize>(x: Batch<V, N>) -> Batch<V, N> {
    let (is_small, angle) = folded_asin(x.abs());
    Batch::select(is_small, angle, angle.mul_add(Batch::splat(-2.0), Batch::splat(FRAC_PI_2))).xor(x.sign_bit())
}

#[inline(always)]
pub(crate) fn acos<V: Vector, const N: usize>(x: Batch<V, N>) -> Batch<V, N> {
    let (is_small, angle) = folded_asin(x.abs());
    let signed = angle.xor(x.sign_bit());
    let start = Batch::select(x.lt(Batch::zero()), Batch::splat(consts::PI), Batch::zero());
    Batch::select(is_small, Batch::splat(FRAC_PI_2) - signed, signed.mul_add(Batch::splat(2.0), start))
}

/// The angle of a point whose coordinates are not negative, given the smaller over the larger.
#[inline(always)]
fn first_quadrant<V: Vector, const N: usize>(ratio: Batch<V, N>, is_steep: Batch<V::Mask, N>) -> Batch<V, N> {
    let square = ratio * ratio;
    let tail = polynomial(
        square,
        [
            -0.333_331_53,
            0.199_937_73,
            -0.142_110_53,
            0.106_659_93,
            -7.552_189e-2,
            4.321_156_4e-2,
            -1.636_774_5e-2,
            2.920_646e-3,
        ],
    );
    let angle = (tail * square).mul_add(ratio, ratio);
    Batch::select(is_steep, Batch::splat(FRAC_PI_2) - angle, angle)
}

#[inline(always)]
pub(crate) fn atan<V: Vector, const N: usize>(x: Batch<V, N>) -> Batch<V, N> {
    let (one, size) = (Batch::splat(1.0), x.abs());
    first_quadrant(Batch::select(one.lt(size), one / size, size), one.lt(size)).xor(x.sign_bit())
}

#[inline(always)]
pub(crate) fn atan2<V: Vector, const N: usize>(y: Batch<V, N>, x: Batch<V, N>) -> Batch<V, N> {
    let (one, rise, run) = (Batch::splat(1.0), y.abs(), x.abs());
    let is_steep = run.lt(rise);
    let ratio = Batch::select(is_steep, run, rise) / Batch::select(is_steep, rise, run);
    // Two zeros lie along the axis, and two infinities on the diagonal.
    let tie = Batch::select(run.eq(Batch::zero()), Batch::zero(), one);
    let angle = first_quadrant(Batch::select(run.eq(rise), tie, ratio), is_steep);
    let is_left = one.xor(x.sign_bit()).lt(Batch::zero());
    Batch::select(is_left, Batch::splat(consts::PI) - angle, angle).xor(y.sign_bit())
}
