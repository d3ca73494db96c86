//! Maximum and mean pooling of `f32`, a line of outputs at a time.
//!
//! The input lines under a line's windows are first combined into one, and then the pixels along that. So a window costs
//! its height plus its width, and not their product. Padding is never read.

use std::ops::Range;

use tensor_core::op::{Pool, PoolKind};

use super::counted_along;
use crate::conv::{Axis, Windows};
use crate::copy;
use crate::runtime::{Machine, Scratch, Shared};
use crate::simd::{Isa, MAX_LANES, Strided, Vector, dispatch};

/// With one channel, results are computed at every position and then picked, up to this stride.
const MAX_PICKED_STRIDE: usize = 4;
/// The elements of the combined lines that are made at a time: 8 KiB.
const BATCH: usize = 2048;

/// Images whose pixels are runs of `channels`. Those of planar images have one, and each plane is an image.
pub(super) struct Pooling<'a> {
    pub pool: &'a Pool,
    /// As the op has them.
    pub windows: &'a Windows,
    pub channels: usize,
    /// The distance between output pixels.
    pub pitch: usize,
}

/// What every image of a call shares.
struct Geometry {
    /// The last axis, with no taps that only ever meet padding.
    axis: Axis,
    /// If its windows are taken a vector of positions at a time: the padding that they reach before and after the input.
    margins: Option<[usize; 2]>,
    /// For a mean, what each pixel's divisor gets from that axis.
    counts: Vec<f32>,
    /// For each line of an image's output: its part of `sources`, and what its divisors get from the other axes.
    lines: Vec<(Range<usize>, f32)>,
    /// The offsets of input lines within an image.
    sources: Vec<isize>,
}

impl Pooling<'_> {
    /// # Safety
    /// The [`Windows`] must be valid for the channels, which are contiguous, and `to` must have room for those at every
    /// output pixel.
    pub unsafe fn run(&self, machine: &Machine, to: *mut f32) {
        let (geometry, to) = (self.geometry(), Shared::new(to));
        let (axis, lines) = (geometry.axis, self.windows.images * geometry.lines.len());
        let taps = geometry.sources.len() / geometry.lines.len() + axis.taps;
        let cycles = (lines * axis.input.max(axis.output)).saturating_mul(taps * self.channels) / 4;
        machine.parallel_ranges(lines, cycles, &|some| {
            // SAFETY: each task writes its own lines.
            dispatch!(machine.isa, V => unsafe {
                match self.pool.kind {
                    PoolKind::Max => self.lines::<V, true>(machine.isa, &geometry, some, to.get()),
                    PoolKind::Mean { .. } => self.lines::<V, false>(machine.isa, &geometry, some, to.get()),
                }
            })
        });
    }

    fn geometry(&self) -> Geometry {
        let (axis, last) = (self.windows.last().trimmed(), self.windows.axes.len() - 1);
        let end = axis.start + ((axis.output - 1) * axis.stride) as isize + (axis.taps as isize - 1) * axis.dilation;
        let margins = [-axis.start, end + 1 - axis.input as isize].map(|margin| margin.max(0) as usize);
        let slides = self.channels == 1 && axis.stride <= MAX_PICKED_STRIDE && axis.taps > 0;
        let is_narrow = margins.iter().all(|&margin| margin <= axis.input + MAX_LANES);
        let counted = |index: usize, at: usize| counted_along(self.pool, self.windows, index, at) as f32;

        let (mut lines, mut sources) = (vec![(0..1, 1.0)], vec![0]);
        for (index, axis) in self.windows.axes[..last].iter().enumerate() {
            let (outer_lines, outer_sources) = (std::mem::take(&mut lines), std::mem::take(&mut sources));
            for ((outer, count), at) in outer_lines.iter().flat_map(|line| (0..axis.output).map(move |at| (line, at))) {
                let ((first, taps), start) = (axis.inside(at), sources.len());
                let own = (0..taps as isize).map(|tap| (first as isize + tap * axis.dilation) * axis.pitch);
                sources.extend(
                    outer_sources[outer.clone()].iter().flat_map(|outer| own.clone().map(move |own| outer + own)),
                );
                lines.push((start..sources.len(), count * counted(index, at)));
            }
        }
        let counts = (0..axis.output).map(|x| counted(last, x)).collect();
        Geometry { axis, margins: (slides && is_narrow).then_some(margins), counts, lines, sources }
    }

    /// # Safety
    /// As for [`Pooling::run`]. No other call may be given any of these lines.
    #[inline(always)]
    unsafe fn lines<V: Vector, const MAX: bool>(
        &self,
        isa: Isa,
        geometry: &Geometry,
        some: Range<usize>,
        to: *mut f32,
    ) {
        let (&Geometry { axis, margins, ref counts, .. }, channels) = (geometry, self.channels);
        let [before, after] = margins.unwrap_or_default();
        let pitch = (before + axis.input + after) * channels;
        let batch = (BATCH / pitch.max(1)).clamp(1, some.len());
        let padded = Scratch::filled(batch * pitch, if MAX { f32::NEG_INFINITY } else { 0.0 });
        let (joined, slid) = (padded.ptr().wrapping_add(before), Scratch::new(margins.map_or(0, |_| batch * pitch)));
        let picked = Scratch::new(margins.map_or(0, |_| batch * axis.output));
        let (runs, run) =
            if axis.pitch == channels as isize { (1, axis.input * channels) } else { (axis.input, channels) };
        let (per_image, line_pitch) = (geometry.lines.len(), axis.output * self.pitch);

        for first in some.clone().step_by(batch) {
            let (rows, mut image, mut line) = (batch.min(some.end - first), first / per_image, first % per_image);
            let outer_counts = geometry.lines[line..].iter().chain(geometry.lines.iter().cycle()).map(|line| line.1);
            // SAFETY: the sources are input lines, the taps stay within the padded lines, and the outputs are this batch's.
            unsafe {
                for row in 0..rows {
                    let sources = &geometry.sources[geometry.lines[line].0.clone()];
                    for x in 0..runs {
                        let from = self
                            .windows
                            .ptr
                            .wrapping_offset(image as isize * self.windows.image_pitch + x as isize * axis.pitch);
                        let to = joined.add(row * pitch + x * run);
                        combine::<V, MAX>(sources.len(), |tap| from.wrapping_offset(sources[tap]), run, None, to);
                    }
                    (image, line) = if line + 1 == per_image { (image + 1, 0) } else { (image, line + 1) };
                }
                let to = to.add(first * line_pitch);
                if margins.is_none() {
                    for (row, count) in (0..rows).zip(outer_counts) {
                        for (x, own) in counts.iter().enumerate() {
                            let ((first, taps), step) = (axis.inside(x), axis.dilation as usize);
                            let tap = |tap| joined.add(row * pitch + (first + tap * step) * channels).cast_const();
                            let to = to.add(row * line_pitch + x * self.pitch);
                            combine::<V, MAX>(taps, tap, channels, (!MAX).then(|| count * own), to);
                        }
                    }
                    continue;
                }
                // The batch is taken as one long line. What is computed between its lines is not picked.
                let tap = |tap| joined.offset(axis.start + tap as isize * axis.dilation).cast_const();
                let positions = (rows - 1) * pitch + (axis.output - 1) * axis.stride + 1;
                combine::<V, MAX>(axis.taps, tap, positions, None, slid.ptr());
                let mut sums =
                    Strided { ptr: slid.ptr(), row_stride: pitch as isize, col_stride: axis.stride as isize };
                if MAX || axis.stride > 1 {
                    let dense = Strided::rows(if MAX { to } else { picked.ptr() }, line_pitch);
                    copy::matrix(isa, size_of::<f32>(), sums.cast(), dense.cast(), rows, axis.output);
                    sums = dense;
                }
                for (row, count) in (0..if MAX { 0 } else { rows }).zip(outer_counts) {
                    for x in (0..axis.output).step_by(V::LANES) {
                        let (x, lanes) = (x.min(axis.output.saturating_sub(V::LANES)), axis.output);
                        let divisors = V::load_upto(counts.as_ptr().add(x), lanes) * V::splat(count);
                        (V::load_upto(sums.at(row, 0).ptr.add(x), lanes) / divisors)
                            .store_upto(to.add(row * line_pitch + x), lanes);
                    }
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
                for j in 0..if count > 0 { $vectors } else { 0 } {
                    totals[j] = V::load_upto(run(0).add($at + j * V::LANES), $lanes);
                }
                for index in 1..count {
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
    let grouped = len - len % (VECTORS * V::LANES);
    for at in (0..grouped).step_by(VECTORS * V::LANES) {
        vectors!(VECTORS, at, V::LANES);
    }
    for at in (grouped..len).step_by(V::LANES) {
        // The last vector overlaps the one before it, if there is one.
        let at = at.min(len.saturating_sub(V::LANES));
        vectors!(1, at, len - at);
    }
}
