//! Sliding windows over channels-last images, as tables of pointers to the pixels under each tap.

use std::ops::Range;

use smallvec::SmallVec;
use tensor_core::op::Sweep;

use crate::layout::View;

/// One spatial axis. Tap `t` of output `o` lies at input `start + o * stride + t * dilation`.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Axis {
    pub input: usize,
    pub output: usize,
    pub taps: usize,
    pub start: isize,
    pub stride: usize,
    pub dilation: isize,
    /// The distance in memory between input pixels.
    pub pitch: isize,
}

impl Axis {
    /// Where a tap of an output lies in the input, unless that is padding.
    #[inline(always)]
    pub fn source(&self, output: usize, tap: usize) -> Option<usize> {
        let at = self.start + (output * self.stride) as isize + tap as isize * self.dilation;
        ((at as usize) < self.input).then_some(at as usize)
    }

    /// How many inputs lie from the first tap of some outputs to their last. There must be some of both.
    pub fn reach(&self, outputs: usize) -> usize {
        (outputs - 1) * self.stride + (self.taps - 1) * self.dilation.unsigned_abs() + 1
    }

    /// The taps that lie within the input, for a window whose first tap is at `first`. The dilation must be positive.
    #[inline(always)]
    fn taps_within(&self, first: isize) -> Range<usize> {
        let taps_before = |end: isize| match ((end - first).max(0) as usize, self.dilation as usize) {
            (distance, 1) => distance.min(self.taps),
            (distance, dilation) => distance.div_ceil(dilation).min(self.taps),
        };
        taps_before(0)..taps_before(self.input as isize)
    }

    /// Where the first tap of an output that is not padding lies in the input, and how many such taps it has.
    #[inline(always)]
    pub fn inside(&self, output: usize) -> (usize, usize) {
        let first = self.start + (output * self.stride) as isize;
        let taps = self.taps_within(first);
        ((first + taps.start as isize * self.dilation) as usize, taps.len())
    }

    /// The same windows, less the taps at either end that are padding in them all. There must be some output.
    pub fn trimmed(self) -> Self {
        let last = self.start + ((self.output - 1) * self.stride) as isize;
        let used = self.taps_within(last).start..self.taps_within(self.start).end;
        Self { taps: used.len(), start: self.start + used.start as isize * self.dilation, ..self }
    }
}

/// A batch of images, and the windows over them. Output pixels and taps are both counted in row-major order.
///
/// They are *valid* for some channels if each input pixel of each image leads through the pitches to that many
/// elements, which nothing writes meanwhile.
#[derive(Clone)]
pub(crate) struct Windows<T = f32> {
    pub ptr: *const T,
    pub images: usize,
    pub image_pitch: isize,
    /// The distance in memory between channels: 1, except on the way into [`Filter::convolve`](super::Filter).
    pub channel_pitch: isize,
    /// At least one.
    pub axes: SmallVec<[Axis; 3]>,
}

// SAFETY: the images are only read.
unsafe impl<T> Sync for Windows<T> {}
// SAFETY: the windows own nothing behind their pointer, which is followed only in `unsafe` blocks.
unsafe impl<T> Send for Windows<T> {}

impl Windows {
    /// The windows of these sizes and sweeps over `x` that give an output of `shape`.
    pub fn over<'a>(x: View, axes: impl Iterator<Item = (usize, &'a Sweep)>, shape: &[usize]) -> Self {
        let axis = |(index, (taps, sweep)): (usize, (usize, &Sweep))| Axis {
            input: x.shape[index + 2],
            output: shape[index + 2],
            taps,
            // Core has worked the padding out by the time there are views.
            start: -sweep.pad_before.known().unwrap_or(0) as isize,
            stride: sweep.stride,
            dilation: sweep.dilation as isize,
            pitch: x.strides[index + 2],
        };
        let axes = axes.enumerate().map(axis).collect();
        Self { ptr: x.floats(), images: x.shape[0], image_pitch: x.strides[0], channel_pitch: x.strides[1], axes }
    }
}

impl<T> Windows<T> {
    /// The same windows over elements of another type, which the pitches then count.
    pub fn cast<U>(self) -> Windows<U> {
        let Self { ptr, images, image_pitch, channel_pitch, axes } = self;
        Windows { ptr: ptr.cast(), images, image_pitch, channel_pitch, axes }
    }

    /// Points the windows at images whose strides are these, in the order batch, channel, spatial axes.
    pub fn read_from(&mut self, ptr: *const T, strides: &[isize]) {
        (self.ptr, self.image_pitch, self.channel_pitch) = (ptr, strides[0], strides[1]);
        self.axes.iter_mut().zip(&strides[2..]).for_each(|(axis, &pitch)| axis.pitch = pitch);
    }

    pub fn taps(&self) -> usize {
        self.axes.iter().map(|axis| axis.taps).product()
    }

    pub fn pixels(&self) -> usize {
        self.images * self.axes.iter().map(|axis| axis.output).product::<usize>()
    }

    pub fn last(&self) -> &Axis {
        &self.axes[self.axes.len() - 1]
    }

    /// Fills a table for [`Rows::new`](crate::gemm::Rows::new): for each tap, a pointer to `channel` of the input
    /// under it for each of the output `pixels`, or else to `padding`.
    ///
    /// # Safety
    /// The table must have room for `taps() * pixels.len()` pointers.
    pub unsafe fn locate(&self, pixels: Range<usize>, channel: usize, padding: *const T, table: *mut *const T) {
        let (last, outer) = (self.last(), &self.axes[..self.axes.len() - 1]);
        let outer_taps: usize = outer.iter().map(|axis| axis.taps).product();
        let (mut line, mut x) = (pixels.start / last.output, pixels.start % last.output);
        let mut done = 0;
        while done < pixels.len() {
            let run = (last.output - x).min(pixels.len() - done);
            for outer_tap in 0..outer_taps {
                let (mut offset, mut inside, mut line, mut tap) = (channel as isize, true, line, outer_tap);
                for axis in outer.iter().rev() {
                    match axis.source(line % axis.output, tap % axis.taps) {
                        Some(at) => offset += at as isize * axis.pitch,
                        None => inside = false,
                    }
                    (line, tap) = (line / axis.output, tap / axis.taps);
                }
                let first = self.ptr.wrapping_offset(offset + line as isize * self.image_pitch);
                let width = if inside { last.input } else { 0 };
                for tap in 0..last.taps {
                    let mut at = last.start + (x * last.stride) as isize + tap as isize * last.dilation;
                    let mut pixel = first.wrapping_offset(at.wrapping_mul(last.pitch));
                    let row = (outer_tap * last.taps + tap) * pixels.len() + done;
                    for index in row..row + run {
                        // SAFETY: the index is below `taps() * pixels.len()`.
                        unsafe { table.add(index).write(if (at as usize) < width { pixel } else { padding }) };
                        at += last.stride as isize;
                        pixel = pixel.wrapping_offset((last.stride as isize).wrapping_mul(last.pitch));
                    }
                }
            }
            (line, x, done) = (line + 1, 0, done + run);
        }
    }
}
