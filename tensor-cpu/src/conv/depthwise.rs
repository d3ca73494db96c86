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
pub(crate) struct Filters {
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
    let (channels, count) = (filters.channels, windows.pixels());
    let cycles = count.saturating_mul((windows.taps() + OVERHEAD) * channels.div_ceil(CHANNELS_PER_CYCLE));
    machine.parallel_ranges(count, cycles, &|pixels| {
        let sweeper = Sweeper::new(machine.isa, windows, filters);
        for pixels in sweeper.runs(pixels, BLOCK) {
            let row = (lines.first_row)(pixels.start / lines.len) + pixels.start % lines.len * lines.step;
            let region = Region { row, rows: pixels.len(), step: lines.step, cols: 0..channels };
            // SAFETY: each task writes its own pixels.
            sink.fill(region, |target| unsafe { sweeper.compute(pixels, target) });
        }
    });
}

/// One thread's means to compute runs of pixels.
pub(crate) struct Sweeper<'a> {
    isa: Isa,
    windows: &'a Windows,
    filters: Filters,
    /// A kernel whose taps slide along a line, and windows that give it each input of a line once.
    sliding: Option<(Kernel, Windows)>,
    zeros: Scratch,
    table: Scratch<*const f32>,
}

impl<'a> Sweeper<'a> {
    pub fn new(isa: Isa, windows: &'a Windows, filters: Filters) -> Self {
        let last = *windows.last();
        let kernel: Option<Kernel> = match (last.taps, last.stride) {
            _ if last.dilation != 1 || last.output < PIXELS => None,
            (3, 1) => Some(kernel!(3, 1, PIXELS)),
            (3, 2) => Some(kernel!(3, 2, PIXELS)),
            (5, 1) => Some(kernel!(5, 1, PIXELS)),
            (5, 2) => Some(kernel!(5, 2, PIXELS)),
            (7, 1) => Some(kernel!(7, 1, PIXELS)),
            _ => None,
        };
        let sliding = kernel.map(|kernel| {
            let mut inputs = windows.clone();
            inputs.axes[windows.axes.len() - 1] = Axis { output: last.reach(last.output), taps: 1, stride: 1, ..last };
            (kernel, inputs)
        });
        let (zeros, table) = (Scratch::filled(filters.channels, 0.0), Scratch::new(BLOCK * windows.taps().max(1)));
        Self { isa, windows, filters, sliding, zeros, table }
    }

    /// Cuts some pixels into runs that each lie in one line, and have at most `most`.
    pub fn runs(&self, mut pixels: Range<usize>, most: usize) -> impl Iterator<Item = Range<usize>> + use<> {
        let width = self.windows.last().output;
        std::iter::from_fn(move || {
            let run = pixels.start..pixels.start + most.min(BLOCK).min(pixels.len()).min(width - pixels.start % width);
            pixels.start = run.end;
            (!run.is_empty()).then_some(run)
        })
    }

    /// Computes one of those runs.
    ///
    /// # Safety
    /// The windows must be valid for the filters' channels, which are contiguous, and the filters valid for the windows.
    /// The target must be valid for the pixels and those channels.
    pub unsafe fn compute(&self, pixels: Range<usize>, target: &Target) {
        let (&Self { isa, windows, filters, .. }, last) = (self, self.windows.last());
        let (zeros, table, run) = (self.zeros.ptr(), self.table.ptr(), pixels.len());
        let [tiled, single]: [Kernel; 2] = [kernel!(1, 1, PIXELS), kernel!(1, 1, 1)];
        // SAFETY: the table holds a block.
        unsafe {
            if let Some((kernel, inputs)) = self.sliding.as_ref().filter(|_| run >= PIXELS) {
                let (line, x, span) = (pixels.start / last.output, pixels.start % last.output, last.reach(run));
                let first = line * inputs.last().output + x * last.stride;
                inputs.locate(first..first + span, 0, zeros, table);
                kernel(isa, &Rows::new(table, span, inputs.taps(), filters.channels), run, filters, target);
            } else {
                windows.locate(pixels, 0, zeros, table);
                let kernel = if run >= PIXELS { tiled } else { single };
                kernel(isa, &Rows::new(table, run, windows.taps(), filters.channels), run, filters, target);
            }
        }
    }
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
