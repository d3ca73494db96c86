//! Transcendental functions on batches of vectors, each within a few units in the last place.
//!
//! Coefficients are weighted minimax fits over the stated intervals, lowest power first.

mod activations;
mod circular;
mod exponential;
mod hyperbolic;
mod power;

pub(crate) use self::activations::*;
pub(crate) use self::circular::*;
pub(crate) use self::exponential::*;
pub(crate) use self::hyperbolic::*;
pub(crate) use self::power::pow;
use super::{Batch, Vector};

/// Adding 1.5 * 2^23 rounds a small number to an integer, and leaves that integer in the low bits of the sum.
pub(crate) const ROUNDER: f32 = 12_582_912.0;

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
