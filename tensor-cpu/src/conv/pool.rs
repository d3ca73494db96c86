//! Maximum and mean pooling of channels-last images.

use super::Windows;
use crate::gemm::Rows;
use crate::runtime::{Machine, Scratch, Shared};
use crate::simd::{Vector, dispatch};

/// Pointers in the table of a block of pixels, at most, unless one window needs more.
const TABLE_LEN: usize = 1024;

/// Writes each window's maximum or, given the divisor for each output pixel, its mean.
///
/// # Safety
/// The images must be valid with `channels` contiguous channels, and `to` must have room for every output pixel.
pub(crate) unsafe fn pool(
    machine: &Machine,
    windows: &Windows,
    channels: usize,
    divisor: Option<&(dyn Fn(usize) -> usize + Sync)>,
    to: *mut f32,
) {
    let (taps, count) = (windows.taps(), windows.pixels());
    let padding = Scratch::filled(channels, if divisor.is_some() { 0.0 } else { f32::NEG_INFINITY });
    let (block, to) = ((TABLE_LEN / taps).max(1), Shared::new(to));
    machine.parallel_ranges(count, count.saturating_mul(taps * channels.div_ceil(4)), &|pixels| {
        let table = Scratch::new(block * taps);
        for first in pixels.clone().step_by(block) {
            let pixels = first..pixels.end.min(first + block);
            let rows = Rows::new(table.ptr(), pixels.len(), taps, channels);
            // SAFETY: the table holds a block, and each task writes its own pixels.
            unsafe {
                windows.locate(pixels.clone(), 0, padding.ptr(), table.ptr());
                dispatch!(machine.isa, V => for pixel in pixels {
                    let to = to.get().add(pixel * channels);
                    match divisor {
                        Some(divisor) => window::<V, false>(&rows, pixel - first, divisor(pixel) as f32, to),
                        None => window::<V, true>(&rows, pixel - first, 1.0, to),
                    }
                })
            }
        }
    });
}

#[inline(always)]
unsafe fn window<V: Vector, const MAX: bool>(rows: &Rows, row: usize, divisor: f32, to: *mut f32) {
    let mut channel = 0;
    // SAFETY: each group of vectors ends within the channels.
    unsafe {
        while channel + 4 * V::LANES <= rows.len {
            vectors::<V, MAX, 4>(rows, row, channel, V::LANES, divisor, to);
            channel += 4 * V::LANES;
        }
        while channel < rows.len {
            vectors::<V, MAX, 1>(rows, row, channel, rows.len - channel, divisor, to);
            channel += V::LANES;
        }
    }
}

#[inline(always)]
unsafe fn vectors<V: Vector, const MAX: bool, const N: usize>(
    rows: &Rows,
    row: usize,
    channel: usize,
    lanes: usize,
    divisor: f32,
    to: *mut f32,
) {
    let mut totals = [V::splat(if MAX { f32::NEG_INFINITY } else { 0.0 }); N];
    // SAFETY: the caller keeps the vectors within the channels.
    unsafe {
        for tap in 0..rows.segments {
            let from = (*rows.table.add(tap * rows.table_stride + row)).add(channel);
            for (j, total) in totals.iter_mut().enumerate() {
                let x = V::load_upto(from.add(j * V::LANES), lanes);
                *total = if MAX { x.max_or_nan(*total) } else { *total + x };
            }
        }
        for (j, total) in totals.into_iter().enumerate() {
            if MAX { total } else { total / V::splat(divisor) }.store_upto(to.add(channel + j * V::LANES), lanes);
        }
    }
}
