//! The error function, and the activations of neural networks.

use super::{exp_nonpositive, exp2_nonpositive, polynomial};
use crate::simd::{Batch, Vector};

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
