//! Maximum and mean pooling of `f32`, a line of outputs at a time.
//!
//! The input lines under a line's windows are first combined into one, and then the pixels along that. So a window costs
//! its height plus its width, and not their product. Padding is never read.

use smallvec::SmallVec;
use tensor_core::op::{Pool, PoolKind};

use super::counted_along;
use crate::conv::{Axis, Windows};
use crate::copy;
use crate::runtime::{Machine, Scratch, Shared};
use crate::simd::{Isa, MAX_LANES, Strided, Vector, dispatch};

/// With one channel, results are computed at every position and then picked, up to this stride.
const MAX_PICKED_STRIDE: usize = 4;

/// Images whose pixels are runs of `channels`. Those of planar images have one, and each plane is an image.
pub(super) struct Pooling<'a> {
    pub pool: &'a Pool,
    /// As the op has them.
    pub windows: &'a Windows,
    pub channels: usize,
    /// The distance between output pixels.
    pub pitch: usize,
}

/// What is the same for every line.
struct Line {
    /// With no taps that only ever meet padding.
    axis: Axis,
    /// If its windows are taken a vector of positions at a time: the padding that they reach before and after the input.
    margins: Option<[usize; 2]>,
    /// For a mean, what each pixel's divisor gets from this axis.
    counts: Scratch,
}

impl Pooling<'_> {
    /// # Safety
    /// The [`Windows`] must be valid for the channels, which are contiguous, and `to` must have room for those at every
    /// output pixel.
    pub unsafe fn run(&self, machine: &Machine, to: *mut f32) {
        let (last, is_max) = (self.windows.axes.len() - 1, self.pool.kind == PoolKind::Max);
        let axis = self.windows.last().trimmed();
        let end = axis.start + ((axis.output - 1) * axis.stride) as isize + (axis.taps as isize - 1) * axis.dilation;
        let margins = [-axis.start, end + 1 - axis.input as isize].map(|margin| margin.max(0) as usize);
        let slides = self.channels == 1 && axis.stride <= MAX_PICKED_STRIDE && axis.taps > 0 && axis.output >= 4;
        let is_narrow = margins.iter().all(|&margin| margin <= axis.input + MAX_LANES);
        let counts = Scratch::<f32>::new(if is_max { 0 } else { axis.output });
        for x in 0..if is_max { 0 } else { axis.output } {
            // SAFETY: the scratch has a count for each pixel of a line.
            unsafe { counts.ptr().add(x).write(counted_along(self.pool, self.windows, last, x) as f32) };
        }
        let line = Line { axis, margins: (slides && is_narrow).then_some(margins), counts };

        let (lines, shared) = (self.windows.pixels() / axis.output, Shared::new((&line, to)));
        let taps: usize = self.windows.axes.iter().map(|axis| axis.taps.min(axis.input)).sum();
        let cycles = (lines * axis.input.max(axis.output)).saturating_mul(taps * self.channels) / 4;
        machine.parallel_ranges(lines, cycles, &|some| {
            let (line, to) = shared.get();
            // SAFETY: each task writes its own lines.
            dispatch!(machine.isa, V => unsafe {
                if is_max { self.lines::<V, true>(machine.isa, line, some, to) } else { self.lines::<V, false>(machine.isa, line, some, to) }
            })
        });
    }

    /// Lists the input lines under a line of outputs, and gives what those axes contribute to its divisors.
    fn sources(&self, mut line: usize, sources: &mut SmallVec<[*const f32; 16]>) -> usize {
        let mut count = 1;
        sources.clear();
        sources.push(self.windows.ptr);
        for (index, axis) in self.windows.axes.iter().enumerate().rev().skip(1) {
            let (at, earlier) = (line % axis.output, sources.len());
            let (first, taps) = axis.inside(at);
            for tap in 0..taps as isize {
                let offset = (first as isize + tap * axis.dilation) * axis.pitch;
                (0..earlier).for_each(|source| sources.push(sources[source].wrapping_offset(offset)));
            }
            sources.drain(..earlier);
            count *=
                if self.pool.kind == PoolKind::Max { 1 } else { counted_along(self.pool, self.windows, index, at) };
            line /= axis.output;
        }
        sources
            .iter_mut()
            .for_each(|source| *source = source.wrapping_offset(line as isize * self.windows.image_pitch));
        count
    }

    /// # Safety
    /// As for [`Pooling::run`]. No other call may be given any of these lines.
    #[inline(always)]
    unsafe fn lines<V: Vector, const MAX: bool>(
        &self,
        isa: Isa,
        line: &Line,
        some: std::ops::Range<usize>,
        to: *mut f32,
    ) {
        let (&Line { axis, margins, ref counts }, channels) = (line, self.channels);
        let [before, after] = margins.unwrap_or_default();
        let padded =
            Scratch::filled((before + axis.input + after) * channels, if MAX { f32::NEG_INFINITY } else { 0.0 });
        let positions = margins.map_or(0, |_| (axis.output - 1) * axis.stride + 1);
        let (joined, slid, mut sources) = (padded.ptr().wrapping_add(before), Scratch::new(positions), SmallVec::new());
        let (runs, run) =
            if axis.pitch == channels as isize { (1, axis.input * channels) } else { (axis.input, channels) };
        for index in some {
            let count = self.sources(index, &mut sources) as f32;
            let sources = &sources[..];
            // SAFETY: the sources are input lines, the taps stay within the padded line, and the outputs are this line's.
            unsafe {
                for x in 0..runs {
                    let offset = x as isize * axis.pitch;
                    combine::<V, MAX>(
                        sources.len(),
                        |tap| sources[tap].wrapping_offset(offset),
                        run,
                        None,
                        joined.add(x * run),
                    );
                }
                let to = to.add(index * axis.output * self.pitch);
                if margins.is_none() {
                    for x in 0..axis.output {
                        let ((first, taps), step) = (axis.inside(x), axis.dilation as usize);
                        let divisor = (!MAX).then(|| count * *counts.ptr().add(x));
                        let tap = |tap| joined.add((first + tap * step) * channels).cast_const();
                        combine::<V, MAX>(taps, tap, channels, divisor, to.add(x * self.pitch));
                    }
                    continue;
                }
                let tap = |tap| joined.offset(axis.start + tap as isize * axis.dilation).cast_const();
                combine::<V, MAX>(axis.taps, tap, positions, None, if axis.stride == 1 { to } else { slid.ptr() });
                if axis.stride > 1 {
                    let picked = Strided { ptr: slid.ptr(), row_stride: 0, col_stride: axis.stride as isize };
                    copy::matrix(isa, size_of::<f32>(), picked.cast(), Strided::rows(to, 0).cast(), 1, axis.output);
                }
                for x in (0..if MAX { 0 } else { axis.output }).step_by(V::LANES) {
                    let lanes = axis.output - x;
                    let divisors = V::load_upto(counts.ptr().add(x), lanes) * V::splat(count);
                    (V::load_upto(to.add(x), lanes) / divisors).store_upto(to.add(x), lanes);
                }
            }
        }
    }
}

/// Writes the maximum or the sum of `count` runs of `len` elements, perhaps divided.
///
/// # Safety
/// Each run must have `len` elements, and `to` room for as many, elsewhere.
#[inline(always)]
#[allow(clippy::needless_range_loop)]
unsafe fn combine<V: Vector, const MAX: bool>(
    count: usize,
    run: impl Fn(usize) -> *const f32,
    len: usize,
    divisor: Option<f32>,
    to: *mut f32,
) {
    /// Enough independent totals to cover the latency of each step.
    const VECTORS: usize = 4;
    macro_rules! vectors {
        ($vectors:expr, $at:expr, $lanes:expr) => {
            // SAFETY: the vectors, each with so many lanes in use, end within `len`.
            unsafe {
                let mut totals = [V::splat(if MAX { f32::NEG_INFINITY } else { 0.0 }); $vectors];
                for index in 0..count {
                    let from = run(index).add($at);
                    for j in 0..$vectors {
                        let x = V::load_upto(from.add(j * V::LANES), $lanes);
                        totals[j] = if MAX { x.max_or_nan(totals[j]) } else { totals[j] + x };
                    }
                }
                for j in 0..$vectors {
                    let result = if let Some(divisor) = divisor { totals[j] / V::splat(divisor) } else { totals[j] };
                    result.store_upto(to.add($at + j * V::LANES), $lanes);
                }
            }
        };
    }
    if len >= VECTORS * V::LANES {
        for at in (0..len).step_by(VECTORS * V::LANES) {
            // The last group may overlap the one before it.
            let at = at.min(len - VECTORS * V::LANES);
            vectors!(VECTORS, at, V::LANES);
        }
    } else {
        for at in (0..len).step_by(V::LANES) {
            vectors!(1, at, len - at);
        }
    }
}
