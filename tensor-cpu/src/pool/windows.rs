//! Maximum and mean pooling of channels-last images.

use crate::conv::Windows;
use crate::gemm::Rows;
use crate::runtime::{Machine, Scratch, Shared};
use crate::simd::{Vector, dispatch};

/// Pointers in the table of a block of pixels, at most, unless one window needs more.
const TABLE_LEN: usize = 1024;

/// Writes each window's maximum or, given the divisor for each output pixel, its mean.
///
/// # Safety
/// The [`Windows`] must be valid for `channels`, which are contiguous, and `to` must have room for those at every
/// output pixel, `pitch` apart.
pub(super) unsafe fn pool(
    machine: &Machine,
    windows: &Windows,
    channels: usize,
    divisor: Option<&(dyn Fn(usize) -> usize + Sync)>,
    to: *mut f32,
    pitch: usize,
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
                    let to = to.get().add(pixel * pitch);
                    match divisor {
                        Some(divisor) => window::<V, false>(&rows, pixel - first, divisor(pixel) as f32, to),
                        None => window::<V, true>(&rows, pixel - first, 1.0, to),
                    }
                })
            }
        }
    });
}

/// Pools one row of a table, whose segments are the taps.
///
/// # Safety
/// The rows must be valid with no offset, and have this row. `to` must have room for `rows.len` elements.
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

/// # Safety
/// As for [`window`], and the `N` vectors from `channel` on, each with `lanes` in use, must end within `rows.len`.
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
    // SAFETY: the table has this row for each tap, and every access stops after `lanes`.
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

/// Writes each window's maximum, of bytes that are `signed` or not.
///
/// # Safety
/// As for [`pool`], with a pitch of `channels`.
pub(super) unsafe fn max_pool_bytes(
    machine: &Machine,
    windows: &Windows<u8>,
    channels: usize,
    signed: bool,
    to: *mut u8,
) {
    // Flipping the top bit orders signed bytes as unsigned ones.
    let (taps, count, flip) = (windows.taps(), windows.pixels(), if signed { 0x80 } else { 0 });
    let padding = Scratch::filled(channels, flip);
    let (block, to) = ((TABLE_LEN / taps).max(1), Shared::new(to));
    machine.parallel_ranges(count, count.saturating_mul(taps * channels.div_ceil(16)), &|pixels| {
        let table = Scratch::new(block * taps);
        for first in pixels.clone().step_by(block) {
            let count = block.min(pixels.end - first);
            // SAFETY: the table holds a block, each task writes its own pixels, and the loops stop at `channels`.
            unsafe {
                windows.locate(first..first + count, 0, padding.ptr(), table.ptr());
                dispatch!(machine.isa, V => for pixel in 0..count {
                    let (inputs, to) = (table.ptr().add(pixel), to.get().add((first + pixel) * channels));
                    let whole = channels / 32 * 32;
                    for at in (0..whole).step_by(32) {
                        max_bytes::<32>(inputs, count, taps, at, flip, to);
                    }
                    (whole..channels).for_each(|at| max_bytes::<1>(inputs, count, taps, at, flip, to));
                })
            }
        }
    });
}

/// # Safety
/// `inputs` must have `taps` pointers, `stride` apart. Each of those, and `to`, must have `N` bytes from `at` on.
#[inline(always)]
unsafe fn max_bytes<const N: usize>(
    inputs: *const *const u8,
    stride: usize,
    taps: usize,
    at: usize,
    flip: u8,
    to: *mut u8,
) {
    let mut peaks = [0; N];
    // SAFETY: `tap` is below `taps`, and only the `N` bytes from `at` on are touched.
    unsafe {
        for tap in 0..taps {
            let bytes = (*inputs.add(tap * stride)).add(at);
            peaks.iter_mut().enumerate().for_each(|(i, peak)| *peak = (*bytes.add(i) ^ flip).max(*peak));
        }
        peaks.iter_mut().for_each(|peak| *peak ^= flip);
        to.add(at).cast::<[u8; N]>().write(peaks);
    }
}
