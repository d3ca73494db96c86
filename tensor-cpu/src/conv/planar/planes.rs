//! The input under a box of outputs, as a padded plane for each channel.
//!
//! A line is kept as one run for each remainder modulo the stride, so that a tap of neighbouring outputs is contiguous.

use std::ops::Range;

use tensor_core::DType;
use tensor_core::op::Axes;

use crate::conv::Windows;
use crate::copy;
use crate::layout::{Strides, View};
use crate::runtime::{Machine, Scratch};
use crate::simd::LINE;

pub(super) struct Planes<'a> {
    windows: &'a Windows,
    /// The inputs along each axis, but for the last, where it is the length of a run.
    extents: Axes,
    /// Of a channel, and then along each axis, where the last is that within a run.
    strides: Strides,
    memory: Scratch,
    len: usize,
    /// Along each axis, the positions of the last box that were not padding.
    filled: Vec<Range<usize>>,
}

impl<'a> Planes<'a> {
    /// For boxes of at most `shape`.
    pub fn new(windows: &'a Windows, shape: &[usize], channels: usize, lanes: usize) -> Self {
        let mut extents: Axes = windows.axes.iter().zip(shape).map(|(axis, &count)| axis.reach(count)).collect();
        let (last, stride) = (extents.len() - 1, windows.last().stride);
        extents[last] = extents[last].div_ceil(stride);
        let (mut strides, mut len) = (Strides::from_elem(1, last + 2), extents[last] * stride);
        for axis in (0..last).rev() {
            (strides[axis + 1], len) = (len as isize, len.saturating_mul(extents[axis]));
        }
        // An odd number of cache lines, so that the channels of a pixel fall in different sets.
        let pitch = (len.div_ceil(LINE) | 1).saturating_mul(LINE);
        strides[0] = pitch as isize;
        // A box that is narrower than a vector reads a whole one.
        let len = pitch.saturating_mul(channels).saturating_add(lanes);
        Self { windows, extents, strides, memory: Scratch::new(len), len, filled: Vec::new() }
    }

    pub fn channel(&self, index: usize) -> *const f32 {
        self.memory.ptr().wrapping_add(index * self.strides[0] as usize)
    }

    /// The distance between the windows of neighbouring outputs along an outer axis.
    pub fn step(&self, axis: usize) -> usize {
        self.windows.axes[axis].stride * self.strides[axis + 1] as usize
    }

    /// For each of so many channels and each tap, its offset from the start of a window.
    pub fn offsets(&self, channels: usize) -> Vec<usize> {
        let mut offsets: Vec<usize> = (0..channels).map(|channel| channel * self.strides[0] as usize).collect();
        for (index, axis) in self.windows.axes.iter().enumerate() {
            let offset_of = |tap: usize| match (tap * axis.dilation as usize, index + 1 == self.extents.len()) {
                (at, true) => at % axis.stride * self.extents[index] + at / axis.stride,
                (at, false) => at * self.strides[index + 1] as usize,
            };
            offsets = offsets.iter().flat_map(|outer| (0..axis.taps).map(move |tap| outer + offset_of(tap))).collect();
        }
        offsets
    }

    /// Copies the input under the box that starts at `corner`.
    ///
    /// # Safety
    /// The windows must be valid for these channels of this image, which are no more than the planes were made for.
    pub unsafe fn fill(&mut self, machine: &Machine, image: usize, channels: Range<usize>, corner: &[usize]) {
        let (windows, last) = (self.windows, self.extents.len() - 1);
        let stride = windows.last().stride;
        let start = |index: usize| windows.axes[index].start + (corner[index] * windows.axes[index].stride) as isize;
        let inside = |index: usize| {
            let extent = self.extents[index] * if index == last { stride } else { 1 };
            let position = |input: isize| (input - start(index)).clamp(0, extent as isize) as usize;
            position(0)..position(windows.axes[index].input as isize)
        };
        if !self.filled.iter().cloned().eq((0..=last).map(inside)) {
            self.filled = (0..=last).map(inside).collect();
            // SAFETY: the memory holds `len` elements.
            unsafe { self.memory.ptr().write_bytes(0, self.len) };
        }

        let mut shape: Axes = [channels.len()].into_iter().chain(self.filled.iter().map(Range::len)).collect();
        let pitches = windows.axes.iter().map(|axis| axis.pitch);
        let mut pitches: Strides = [windows.channel_pitch].into_iter().chain(pitches).collect();
        let (mut from, mut to) = (image as isize * windows.image_pitch + channels.start as isize * pitches[0], 0);
        for (index, filled) in self.filled[..last].iter().enumerate() {
            from += (start(index) + filled.start as isize) * pitches[index + 1];
            to += filled.start * self.strides[index + 1] as usize;
        }
        pitches[last + 1] *= stride as isize;
        for first in self.filled[last].clone().take(stride) {
            shape[last + 1] = (self.filled[last].end - first).div_ceil(stride);
            let from = windows.ptr.wrapping_offset(from + (start(last) + first as isize) * windows.last().pitch);
            let to = self.memory.ptr().wrapping_add(to + first % stride * self.extents[last] + first / stride);
            let view = |ptr: *const f32, strides| View {
                ptr: ptr.cast_mut().cast(),
                dtype: DType::F32,
                shape: &shape,
                strides,
            };
            // SAFETY: the positions are inside both the image and the planes.
            unsafe { copy::tensor(&machine.serial(), view(from, &pitches), view(to, &self.strides)) };
        }
    }
}
