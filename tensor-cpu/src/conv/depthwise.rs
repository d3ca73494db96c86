//! Convolution in which each channel has a filter of its own.

#![allow(clippy::needless_range_loop)]

use std::ops::Range;

use super::direct::Lines;
use super::{Axis, Windows};
use crate::gemm::Rows;
use crate::product::{Region, Sink, Target};
use crate::runtime::{Machine, Scratch};
use crate::simd::{Isa, MAX_LANES, Vector, dispatch};

/// Pixels that share each load of the weights.
const PIXELS: usize = 4;
/// The most pixels in a block, whose table of pointers stays small beside L1.
const BLOCK: usize = 128;
/// The channels of one tap that a core does in a cycle, roughly: two AVX2 vectors.
const CHANNELS_PER_CYCLE: usize = 16;
/// Finishing and storing a pixel is taken to cost as much as this many more taps.
const OVERHEAD: usize = 2;

/// A row of weights for each tap, each padded to [`MAX_LANES`].
///
/// They are *valid* for some windows if there is such a row for each of their taps.
#[derive(Clone, Copy)]
pub(super) struct Filters {
    pub ptr: *const f32,
    pub channels: usize,
}

// SAFETY: the weights are only read.
unsafe impl Sync for Filters {}

/// Computes `pixels` from a table of inputs. It needs what [`line`] does.
type Kernel = unsafe fn(Isa, &Rows, usize, Filters, &Target);

macro_rules! kernel {
    ($taps:literal, $stride:literal, $pixels:expr) => {
        // SAFETY: a `Kernel` is called only with what `line` needs for the taps, stride and pixels that it was made
        // with.
        |isa, rows, pixels, filters, target| dispatch!(isa, V => unsafe {
            line::<V, $taps, $stride, $pixels>(rows, pixels, filters, target)
        })
    };
}

/// # Safety
/// The windows must be valid for the filters' channels, which are contiguous, and the filters valid for the windows.
/// The sink must be valid for those channels at the [`Lines`].
pub(super) unsafe fn convolve(machine: &Machine, windows: &Windows, filters: Filters, lines: &Lines, sink: &Sink) {
    let (channels, last, count) = (filters.channels, *windows.last(), windows.pixels());
    let sliding: Option<Kernel> = match (last.taps, last.stride) {
        _ if last.dilation != 1 || last.output < PIXELS => None,
        (3, 1) => Some(kernel!(3, 1, PIXELS)),
        (3, 2) => Some(kernel!(3, 2, PIXELS)),
        (5, 1) => Some(kernel!(5, 1, PIXELS)),
        _ => None,
    };
    let [tiled, single]: [Kernel; 2] = [kernel!(1, 1, PIXELS), kernel!(1, 1, 1)];
    // A sliding kernel wants each input of a line once, rather than once for each tap.
    let mut inputs = windows.clone();
    let width = (last.output - 1) * last.stride + last.taps;
    inputs.axes[windows.axes.len() - 1] = Axis { output: width, taps: 1, stride: 1, ..last };

    let zeros = Scratch::filled(channels, 0.0);
    let cycles = count.saturating_mul((windows.taps() + OVERHEAD) * channels.div_ceil(CHANNELS_PER_CYCLE));
    machine.parallel_ranges(count, cycles, &|mut pixels: Range<usize>| {
        let table = Scratch::new(BLOCK * windows.taps().max(1));
        while !pixels.is_empty() {
            let (line, x) = (pixels.start / last.output, pixels.start % last.output);
            let run = BLOCK.min(pixels.len()).min(last.output - x);
            let row = (lines.first_row)(pixels.start / lines.len) + pixels.start % lines.len * lines.step;
            let target = sink.target.at(row, 0).step_by(lines.step);
            // SAFETY: the table holds a block, and each task writes its own pixels.
            unsafe {
                if let Some(kernel) = sliding.filter(|_| run >= PIXELS) {
                    let (first, span) = (line * width + x * last.stride, (run - 1) * last.stride + last.taps);
                    inputs.locate(first..first + span, 0, zeros.ptr(), table.ptr());
                    kernel(machine.isa, &Rows::new(table.ptr(), span, inputs.taps(), channels), run, filters, &target);
                } else {
                    windows.locate(pixels.start..pixels.start + run, 0, zeros.ptr(), table.ptr());
                    let kernel = if run >= PIXELS { tiled } else { single };
                    kernel(machine.isa, &Rows::new(table.ptr(), run, windows.taps(), channels), run, filters, &target);
                }
            }
            sink.stored(Region { row, rows: run, step: lines.step, cols: 0..channels });
            pixels.start += run;
        }
    });
}

/// Computes at least `M` pixels. Each segment of the table is a line of inputs, along which `TAPS` taps slide by
/// `STRIDE` for each pixel.
///
/// # Safety
/// `pixels` must be at least `M`. The rows must be valid, `(pixels - 1) * STRIDE + TAPS` or more, and as long as the
/// filters' channels. The filters must have `TAPS` taps for each segment, and the target be valid for the pixels and
/// channels.
#[inline(always)]
unsafe fn line<V: Vector, const TAPS: usize, const STRIDE: usize, const M: usize>(
    rows: &Rows,
    pixels: usize,
    filters: Filters,
    target: &Target,
) {
    for first in (0..pixels).step_by(M) {
        // The last tile may overlap the one before it.
        let (first, mut channel) = (first.min(pixels - M), 0);
        // SAFETY: each tile ends within the pixels and the channels.
        unsafe {
            while channel + 2 * V::LANES <= rows.len {
                target.store(
                    first,
                    channel,
                    V::LANES,
                    tile::<V, TAPS, STRIDE, M, 2>(rows, first, channel, V::LANES, filters),
                );
                channel += 2 * V::LANES;
            }
            while channel < rows.len {
                let lanes = rows.len - channel;
                target.store(
                    first,
                    channel,
                    lanes,
                    tile::<V, TAPS, STRIDE, M, 1>(rows, first, channel, lanes, filters),
                );
                channel += V::LANES;
            }
        }
    }
}

/// The sums of `M` pixels from `first`, for `N` vectors from `channel` that each have `lanes` in use.
///
/// # Safety
/// The rows and the filters must be as [`line`] needs them, and have those pixels and channels.
#[inline(always)]
unsafe fn tile<V: Vector, const TAPS: usize, const STRIDE: usize, const M: usize, const N: usize>(
    rows: &Rows,
    first: usize,
    channel: usize,
    lanes: usize,
    filters: Filters,
) -> [[V; N]; M] {
    let (mut sums, pitch) = ([[V::zero(); N]; M], filters.channels.next_multiple_of(MAX_LANES));
    // SAFETY: the last input read is that of the last pixel's last tap. Inputs stop at `lanes`, and weights are padded.
    unsafe {
        for segment in 0..rows.segments {
            let inputs = rows.table.add(segment * rows.table_stride + first * STRIDE);
            for j in 0..N {
                let at = channel + j * V::LANES;
                for tap in 0..TAPS {
                    let weight = V::load(filters.ptr.add((segment * TAPS + tap) * pitch + at));
                    for i in 0..M {
                        // The compiler loads an input once for all the taps that meet it.
                        let input = V::load_upto((*inputs.add(i * STRIDE + tap)).add(at), lanes);
                        sums[i][j] = input.mul_add(weight, sums[i][j]);
                    }
                }
            }
        }
    }
    sums
}
