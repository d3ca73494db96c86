//! Convolution in which each channel has a filter of its own.

use crate::gemm::{Rows, Target};
use crate::simd::{Isa, Vector, dispatch};

/// Pixels that share each load of the weights.
const PIXELS: usize = 4;

/// Convolves `rows.count` pixels of `rows.len` channels, with one segment per tap.
///
/// # Safety
/// `weights` must hold a row of channels for each tap, `pitch` apart and padded to whole vectors. The rows and the
/// target must be valid.
pub(crate) unsafe fn convolve(isa: Isa, rows: &Rows, weights: *const f32, pitch: usize, target: &Target) {
    // SAFETY: the caller's contract.
    unsafe {
        dispatch!(isa, V => {
            let grouped = rows.count / PIXELS * PIXELS;
            for first in (0..grouped).step_by(PIXELS) {
                pixels::<V, PIXELS>(rows, first, weights, pitch, target);
            }
            for first in grouped..rows.count {
                pixels::<V, 1>(rows, first, weights, pitch, target);
            }
        })
    }
}

#[inline(always)]
unsafe fn pixels<V: Vector, const M: usize>(
    rows: &Rows,
    first: usize,
    weights: *const f32,
    pitch: usize,
    target: &Target,
) {
    let mut channel = 0;
    // SAFETY: each tile ends within the channels.
    unsafe {
        while channel + 2 * V::LANES <= rows.len {
            tile::<V, M, 2>(rows, first, channel, V::LANES, weights, pitch, target);
            channel += 2 * V::LANES;
        }
        while channel < rows.len {
            tile::<V, M, 1>(rows, first, channel, rows.len - channel, weights, pitch, target);
            channel += V::LANES;
        }
    }
}

#[inline(always)]
#[allow(clippy::needless_range_loop)]
unsafe fn tile<V: Vector, const M: usize, const N: usize>(
    rows: &Rows,
    first: usize,
    channel: usize,
    tail: usize,
    weights: *const f32,
    pitch: usize,
    target: &Target,
) {
    let mut sums = [[V::zero(); N]; M];
    // SAFETY: the caller keeps the tile within the pixels and channels.
    unsafe {
        for tap in 0..rows.segments {
            let inputs = *rows.table.add(tap * rows.table_stride + first).cast::<[*const f32; M]>();
            for j in 0..N {
                let at = channel + j * V::LANES;
                let weight = V::load(weights.add(tap * pitch + at));
                for i in 0..M {
                    sums[i][j] = V::load_upto(inputs[i].add(at), tail).mul_add(weight, sums[i][j]);
                }
            }
        }
        target.store(first, channel, tail, sums);
    }
}
