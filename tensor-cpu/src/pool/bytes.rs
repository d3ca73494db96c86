//! Maximum pooling of channels-last bytes.

use crate::conv::Windows;
use crate::runtime::{Machine, Scratch, Shared};
use crate::simd::dispatch;

/// Pointers in the table of a block of pixels, at most, unless one window needs more.
const TABLE_LEN: usize = 1024;

/// Writes each window's maximum, of bytes that are `signed` or not.
///
/// # Safety
/// The [`Windows`] must be valid for `channels`, which are contiguous, and `to` must have room for those at every
/// output pixel.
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
    let (block, to) = ((TABLE_LEN / taps.max(1)).max(1), Shared::new(to));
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
