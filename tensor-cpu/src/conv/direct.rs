//! Convolution as a product of windows and filters, with no copy of the windows made.

use tensor_core::Result;

use super::{Axis, RawFilter, Windows, depthwise};
use crate::gemm::{Packed, Place, Product, Right, THIN};
use crate::product::Sink;
use crate::runtime::{Machine, Scratch, Shared, Storage, saved};
use crate::simd::{MAX_LANES, Strided};

/// With fewer channels than this, a tap is too short a segment, and those along a line are joined.
pub(crate) const FEW_CHANNELS: usize = 8;

/// Filters laid out for direct convolution.
pub(crate) struct Direct {
    groups: usize,
    inputs: usize,
    outputs: usize,
    form: Form,
}
saved!(struct Direct { groups, inputs, outputs, form });

enum Form {
    /// A matrix for each group, with a row for each tap and input.
    Panels(Packed),
    /// For a few outputs: each one's taps and inputs in a row.
    Vectors(Storage),
    /// A row of channels for each tap, padded to [`MAX_LANES`].
    Depthwise(Storage),
}
saved!(enum Form { 0: Panels(packed), 1: Vectors(storage), 2: Depthwise(storage) });

/// The output pixels of one convolution, within its sink: runs of `len` rows that are `step` apart.
///
/// `first_row` gives each run's first row. The runs must cover the pixels exactly, and share no row.
pub(super) struct Lines<'a> {
    pub len: usize,
    pub step: usize,
    pub first_row: &'a (dyn Fn(usize) -> usize + Sync),
}

impl Direct {
    /// # Safety
    /// The weights must be [valid](RawFilter).
    pub unsafe fn new(machine: &Machine, weights: &RawFilter, keep: bool) -> Result<Self> {
        let &RawFilter { groups, inputs, outputs, .. } = weights;
        let taps = weights.tap_count();
        // SAFETY: each index is within the weights' sizes and the storage's.
        let form = unsafe {
            if inputs == 1 && outputs == 1 {
                let pitch = groups.next_multiple_of(MAX_LANES);
                let storage = Storage::new::<f32>(machine, taps.saturating_mul(pitch), keep)?;
                for tap in 0..taps {
                    let offset = weights.tap_offset(tap);
                    for group in 0..pitch {
                        let weight = if group < groups { weights.get(group, 0, 0, offset) } else { 0.0 };
                        storage.ptr::<f32>().add(tap * pitch + group).write(weight);
                    }
                }
                Form::Depthwise(storage)
            } else if outputs <= THIN && inputs >= FEW_CHANNELS {
                let storage = Storage::new::<f32>(machine, groups * outputs * taps * inputs, keep)?;
                for row in 0..groups * outputs * taps {
                    let (filter, offset) = (row / taps, weights.tap_offset(row % taps));
                    for input in 0..inputs {
                        let weight = weights.get(filter / outputs, filter % outputs, input, offset);
                        storage.ptr::<f32>().add(row * inputs + input).write(weight);
                    }
                }
                Form::Vectors(storage)
            } else {
                Form::Panels(weights.as_matrices(|source| Packed::narrowed(machine, source, keep))?)
            }
        };
        Ok(Self { groups, inputs, outputs, form })
    }

    /// Whether this convolution reads images with any channel pitch.
    pub fn takes_any_layout(&self, last: &Axis) -> bool {
        self.groups == 1
            && (1..FEW_CHANNELS).contains(&self.inputs)
            && matches!(self.form, Form::Panels(_))
            && last.dilation == 1
            && last.stride <= last.taps
    }

    /// # Safety
    /// The windows must have these filters' taps, and be valid for their input channels. Those must be contiguous
    /// unless it [takes any layout](Direct::takes_any_layout). The sink must be valid for the output channels at the
    /// [`Lines`].
    pub(super) unsafe fn convolve(&self, machine: &Machine, windows: &Windows, lines: &Lines, sink: &Sink) {
        // SAFETY: only `join_taps` meets channels that are not contiguous. Each of its taps has a line of the old taps'
        // channels, and its copy outlives the product.
        unsafe {
            if let Form::Depthwise(weights) = &self.form {
                depthwise::convolve(
                    machine,
                    windows,
                    depthwise::Filters { ptr: weights.ptr(), channels: self.groups },
                    lines,
                    sink,
                )
            } else if self.takes_any_layout(windows.last()) {
                let (joined, _copy) = join_taps(machine, windows, self.inputs);
                self.multiply(machine, &joined, self.inputs * windows.last().taps, lines, sink)
            } else {
                self.multiply(machine, windows, self.inputs, lines, sink)
            }
        }
    }

    /// # Safety
    /// As for [`Direct::convolve`], but each tap must have `len` contiguous elements for each group, and the taps times
    /// `len` must be the filters' depth.
    unsafe fn multiply(&self, machine: &Machine, windows: &Windows, len: usize, lines: &Lines, sink: &Sink) {
        let (count, segments) = (windows.pixels() / lines.len, windows.taps());
        let zeros = Scratch::filled(len, 0.0);
        let product = Product {
            batch: self.groups * count,
            rows: lines.len,
            cols: self.outputs,
            segments,
            len,
            left: &|matrix, rows, table| {
                let first = matrix % count * lines.len;
                // SAFETY: the product gives a table for these rows and segments.
                unsafe {
                    windows.locate(
                        first + rows.start..first + rows.end,
                        matrix / count * self.inputs,
                        zeros.ptr(),
                        table,
                    )
                }
            },
            zeros: Shared::new(zeros.ptr()),
            right: &|matrix| match &self.form {
                Form::Panels(packed) => Right::Packed(packed.matrix(matrix / count)),
                Form::Vectors(storage) | Form::Depthwise(storage) => {
                    let all = Strided { ptr: storage.ptr(), row_stride: 1, col_stride: (segments * len) as isize };
                    Right::Strided(all.at(0, matrix / count * self.outputs))
                }
            },
            place: &|matrix| Place {
                row: (lines.first_row)(matrix % count),
                step: lines.step,
                col: matrix / count * self.outputs,
            },
        };
        // SAFETY: each segment is `len` elements of an image or of `zeros`, and each group and run of lines has its own
        // place.
        unsafe { product.run(machine, sink) }
    }
}

/// Copies the images to channels-last lines that include their padding, so that the taps along a line are one run of
/// memory. Gives windows over the copy that have one tap on the last axis, and the copy.
///
/// # Safety
/// The windows must be valid for `channels`, and have pixels.
unsafe fn join_taps(machine: &Machine, windows: &Windows, channels: usize) -> (Windows, Scratch) {
    let (last, outer) = (*windows.last(), &windows.axes[..windows.axes.len() - 1]);
    let width = (last.output - 1) * last.stride + last.taps;
    let lines = windows.images * outer.iter().map(|axis| axis.input).product::<usize>();
    let copy = Scratch::<f32>::new(lines * width * channels);
    let bound = |x: isize| (x - last.start).clamp(0, width as isize) as usize;
    let (inside, to) = (bound(0)..bound(last.input as isize), Shared::new(copy.ptr()));
    machine.parallel_ranges(lines, lines * width * channels, &|lines| {
        for line in lines {
            let (mut offset, mut rest) = (last.start * last.pitch, line);
            for axis in outer.iter().rev() {
                (offset, rest) = (offset + (rest % axis.input) as isize * axis.pitch, rest / axis.input);
            }
            offset += rest as isize * windows.image_pitch;
            // SAFETY: each task fills its own lines, and reads only pixels inside the image.
            unsafe {
                let to = to.get().add(line * width * channels);
                to.write_bytes(0, inside.start * channels);
                to.add(inside.end * channels).write_bytes(0, (width - inside.end) * channels);
                for channel in 0..channels {
                    let from = windows.ptr.wrapping_offset(offset + channel as isize * windows.channel_pitch);
                    for x in inside.clone() {
                        *to.add(x * channels + channel) = *from.wrapping_offset(x as isize * last.pitch);
                    }
                }
            }
        }
    });
    let mut joined = Windows { ptr: copy.ptr(), channel_pitch: 1, ..windows.clone() };
    joined.axes[outer.len()] = Axis { input: width, taps: 1, start: 0, ..last };
    joined.image_pitch = channels as isize;
    for axis in joined.axes.iter_mut().rev() {
        axis.pitch = joined.image_pitch;
        joined.image_pitch *= axis.input as isize;
    }
    (joined, copy)
}
