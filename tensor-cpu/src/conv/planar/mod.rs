//! Convolution with vectors of neighbouring pixels, for layers with too few channels to fill vectors of those.
//!
//! The output is cut into *boxes*. The input under a box is copied from any layout into padded *planes*, one for each
//! channel, so that each tap of each input lies at a fixed offset from its output pixel.

mod cost;
mod planes;
mod tile;

use smallvec::SmallVec;
use tensor_core::op::Axes;
use tensor_core::{DType, Result};

pub(crate) use self::cost::Shape;
use self::planes::Planes;
use self::tile::{MAX_OUTPUTS, Slot, Sums};
use super::{RawFilter, Windows};
use crate::layout::{Strides, View};
use crate::map::Bound;
use crate::runtime::{Machine, Scratch, Storage, saved};
use crate::simd::LINE;

/// The most output pixels in a box. Those of a cache line of channels, 128 KiB, are finished together.
const BOX_PIXELS: usize = if cfg!(test) { 64 } else { 2048 };
/// The elements of a box's planes, roughly: 256 KiB, half of a small L2.
const BOX_INPUTS: usize = if cfg!(test) { 1000 } else { 64 << 10 };

/// Filters laid out for this method.
pub(crate) struct Planar {
    groups: usize,
    inputs: usize,
    outputs: usize,
    taps: usize,
    /// For each set of up to [`MAX_OUTPUTS`] outputs of a group: for each input and tap, their weights.
    weights: Storage,
}
saved!(struct Planar { groups, inputs, outputs, taps, weights });

impl Planar {
    /// # Safety
    /// The weights must be [valid](RawFilter).
    pub unsafe fn new(machine: &Machine, raw: &RawFilter, keep: bool) -> Result<Self> {
        let (&RawFilter { groups, inputs, outputs, .. }, taps) = (raw, raw.tap_count());
        let (depth, offsets) = (inputs * taps, Vec::from_iter((0..taps).map(|tap| raw.tap_offset(tap))));
        let weights = Storage::new::<f32>(machine, groups * outputs * depth, keep)?;
        for channel in 0..groups * outputs {
            let (group, output) = (channel / outputs, channel % outputs);
            let (within, set) = (output % MAX_OUTPUTS, MAX_OUTPUTS.min(outputs - output / MAX_OUTPUTS * MAX_OUTPUTS));
            let terms = (0..inputs).flat_map(|input| offsets.iter().map(move |&offset| (input, offset)));
            for (term, (input, offset)) in terms.enumerate() {
                let at = (channel - within) * depth + term * set + within;
                // SAFETY: the indices are within the weights' sizes and the storage's.
                unsafe { weights.ptr::<f32>().add(at).write(raw.get(group, output, input, offset)) };
            }
        }
        Ok(Self { groups, inputs, outputs, taps, weights })
    }

    /// The output's channels.
    pub fn channels(&self) -> usize {
        self.groups * self.outputs
    }

    /// The outputs along each spatial axis of a box, whose planes hold so many `channels`.
    fn box_shape(windows: &Windows, channels: usize, lanes: usize) -> Axes {
        /// A line is cut only down to this many pixels, so that memory is still read in long runs.
        const MIN_WIDTH: usize = if cfg!(test) { 16 } else { 128 };
        let (mut pixels, mut inputs, mut shape) = (BOX_PIXELS, BOX_INPUTS / channels, Axes::new());
        for (index, axis) in windows.axes.iter().enumerate().rev() {
            // Each outer axis is left room for a few windows, since the planes of neighbouring boxes overlap by one.
            let outer = windows.axes[..index].iter().map(|outer| outer.reach(outer.output.min(2 * outer.taps)));
            let room = inputs / outer.fold(1, usize::saturating_mul);
            let (least, unit) = if shape.is_empty() { (MIN_WIDTH, lanes) } else { (1, 1) };
            let most = (room.saturating_sub(axis.reach(1)) / axis.stride + 1).min(pixels).max(least);
            let count = axis.output.div_ceil(axis.output.div_ceil(most)).next_multiple_of(unit).min(axis.output);
            (pixels, inputs) = (pixels / count, inputs / axis.reach(count));
            shape.insert(0, count);
        }
        shape
    }

    /// # Safety
    /// The windows must have the weights' taps, strides and dilations, and be [valid](Windows) for their input channels at
    /// any pitch. `epilogue` must be valid and take `f32` products, and `out` be its output, with elements.
    pub unsafe fn convolve(&self, machine: &Machine, windows: &Windows, epilogue: &Bound, out: View) {
        // Channels-last images are read and written a cache line of channels at a time.
        let groups = LINE.div_ceil(self.inputs).min(self.groups);
        let shape = Self::box_shape(windows, groups * self.inputs, machine.isa.lanes());
        let boxes = windows.axes.iter().zip(&shape).map(|(axis, &count)| axis.output.div_ceil(count));
        let (boxes, group_sets) = (boxes.product::<usize>(), self.groups.div_ceil(groups));
        let cycles = out.len().saturating_mul(self.inputs * self.taps + LINE) / (2 * machine.isa.lanes());
        machine.parallel_ranges(windows.images * group_sets * boxes, cycles, &|tasks| {
            let planes = Planes::new(windows, &shape, groups * self.inputs, machine.isa.lanes());
            let mut work = Work::new(self, machine, planes, &shape, out);
            for task in tasks {
                let (mut rest, mut corner, mut size) = (task, Axes::new(), Axes::new());
                for (axis, &count) in windows.axes.iter().zip(&shape).rev() {
                    let boxes = axis.output.div_ceil(count);
                    corner.insert(0, rest % boxes * count);
                    size.insert(0, count.min(axis.output - corner[0]));
                    rest /= boxes;
                }
                let (image, first) = (rest / group_sets, rest % group_sets * groups);
                // SAFETY: the box lies in the output, and no other task has it for these groups.
                unsafe { work.run(image, first..self.groups.min(first + groups), &corner, &size, epilogue) };
            }
        });
    }
}

/// One thread's memory for the boxes that it computes.
struct Work<'a> {
    filters: &'a Planar,
    machine: &'a Machine,
    planes: Planes<'a>,
    /// From a pixel of a group's first plane, the offset of each input and tap.
    offsets: Vec<usize>,
    out: View<'a>,
    /// Sums go straight to an output of `f32` with contiguous lines, and else by way of this.
    stage: Option<Scratch>,
    /// Those of the sums.
    strides: Strides,
    /// The vectors of a box, and the box's size.
    slots: (Vec<Slot>, Axes),
}

impl<'a> Work<'a> {
    fn new(filters: &'a Planar, machine: &'a Machine, planes: Planes<'a>, shape: &[usize], out: View<'a>) -> Self {
        let (mut strides, mut stage) = (Strides::from_slice(out.strides), None);
        if out.dtype != DType::F32 || !out.is_unit(out.rank() - 1) {
            let mut len = 1;
            for (stride, count) in strides[2..].iter_mut().zip(shape).rev() {
                (*stride, len) = (len as isize, len * count);
            }
            // An odd number of cache lines, so that the channels of a pixel fall in different sets.
            let pitch = (len.div_ceil(LINE) | 1) * LINE;
            (strides[1], stage) = (pitch as isize, Some(Scratch::new((LINE + MAX_OUTPUTS) * pitch)));
        }
        let offsets = planes.offsets(filters.inputs);
        Self { filters, machine, planes, offsets, out, stage, strides, slots: Default::default() }
    }

    /// Lists the vectors of a box of this size, unless the last box had it too.
    fn list_slots(&mut self, size: &Axes) {
        let (Some((&width, outer)), true) = (size.split_last(), self.slots.1 != *size) else { return };
        let (lanes, mut slots) = (self.machine.isa.lanes(), Vec::new());
        for mut line in 0..outer.iter().product() {
            let (mut from, mut to) = (0, 0);
            for (axis, &count) in outer.iter().enumerate().rev() {
                from += line % count * self.planes.step(axis);
                to += (line % count) as isize * self.strides[2 + axis];
                line /= count;
            }
            // A line's last vector overlaps the one before it, if there is one.
            let starts = (0..width).step_by(lanes).map(|x| x.min(width.saturating_sub(lanes)));
            slots.extend(starts.map(|x| Slot { from: from + x, to: to + x as isize }));
        }
        self.slots = (slots, size.clone());
    }

    /// # Safety
    /// As for [`Planar::convolve`]. The box must lie in the output, and be no larger than the planes were made for.
    unsafe fn run(
        &mut self,
        image: usize,
        groups: std::ops::Range<usize>,
        corner: &Axes,
        size: &Axes,
        epilogue: &Bound,
    ) {
        let &Planar { inputs, outputs, ref weights, .. } = self.filters;
        self.list_slots(size);
        // SAFETY: the planes have room for these channels.
        unsafe { self.planes.fill(self.machine, image, groups.start * inputs..groups.end * inputs, corner) };

        let with = |image, channels, spatial: &Axes| -> SmallVec<[usize; 5]> {
            [image, channels].iter().chain(spatial).copied().collect()
        };
        let (mut channel, end) = (groups.start * outputs, groups.end * outputs);
        while channel < end {
            let (first, corner) = (channel, with(image, channel, corner));
            let in_output = corner.iter().zip(self.out.strides).map(|(&index, stride)| index as isize * stride).sum();
            let to: *mut f32 = self.stage.as_ref().map_or(self.out.at(in_output).cast(), Scratch::ptr);
            while channel < end.min(first + LINE) {
                let count = MAX_OUTPUTS.min(outputs - channel % outputs);
                let sums = Sums {
                    planes: self.planes.channel((channel / outputs - groups.start) * inputs),
                    offsets: &self.offsets,
                    weights: weights.ptr::<f32>().wrapping_add(channel * self.offsets.len()),
                    to: to.wrapping_offset((channel - first) as isize * self.strides[1]),
                    pitch: self.strides[1],
                    width: size[size.len() - 1],
                };
                // SAFETY: the slots lie within the planes and the box, and the weights are those of a set of `count`.
                unsafe { sums.compute(self.machine.isa, count, &self.slots.0) };
                channel += count;
            }
            let shape = with(1, channel - first, size);
            let sums = View { ptr: to.cast(), dtype: DType::F32, shape: &shape, strides: &self.strides };
            // SAFETY: the sums of these channels of the box have just been written.
            unsafe { epilogue.apply_to_box(self.machine, &corner, sums) };
        }
    }
}
