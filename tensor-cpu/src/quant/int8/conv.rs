//! 8-bit convolution, as a product whose rows are gathered from the image one tile at a time.

use std::ops::Range;

use smallvec::SmallVec;
use tensor_core::op::{Conv, Instr};
use tensor_core::{DType, Result};

use super::super::lanes::Unit;
use super::super::tiles::Output;
use super::depthwise::{Depthwise, MAX_TAPS};
use super::pack::{DEPTH_STEP, Packed, Source};
use super::{Product, activation_flip, activation_zero, are_all_zero, weight_zero};
use crate::conv::Windows;
use crate::layout::{Space, View, innermost};
use crate::map::{self, Code};
use crate::runtime::{Machine, Scratch, saved};

/// Short runs are copied as this many bytes, which a buffer of rows and a private image must have to spare.
pub(super) const OVERRUN: usize = 32;

/// A layer's weights, prepared.
pub(crate) enum Filter {
    Dense(Packed),
    Depthwise(Depthwise),
}
saved!(enum Filter { 0: Dense(packed), 1: Depthwise(depthwise) });

impl Filter {
    /// # Safety
    /// `w` must be valid, and fit `conv` as its 8-bit weights.
    pub(in crate::quant) unsafe fn new(
        machine: &Machine,
        unit: Unit,
        conv: &Conv,
        w: View,
        keep: bool,
    ) -> Result<Self> {
        let mut taps = Space::new(1);
        (2..w.rank()).for_each(|axis| taps.push(w.shape[axis], |_| w.strides[axis]));
        let cols = w.shape[0] / conv.groups;
        if cols == 1 && w.shape[1] == 1 && (1..=MAX_TAPS).contains(&taps.len()) {
            // SAFETY: the offsets are those of the view.
            let weight =
                |tap, channel: usize| unsafe { weight_zero(&w, taps.offset(tap, 0) + channel as isize * w.strides[0]) };
            return Ok(Self::Depthwise(Depthwise::new(taps.len(), conv.groups, weight)));
        }
        let source = Source {
            ptr: w.ptr,
            unsigned: w.dtype == DType::U8,
            matrices: conv.groups,
            segments: taps.len(),
            len: w.shape[1],
            cols,
            row_stride: w.strides[1],
            col_stride: w.strides[0],
            offset: &|group, tap| (group * cols) as isize * w.strides[0] + taps.offset(tap, 0),
        };
        // SAFETY: the source's sizes, strides and offsets are those of the view.
        unsafe { Packed::new(machine, unit, &source, keep) }.map(Self::Dense)
    }

    /// # Safety
    /// The views and `shape` must fit `conv`, and the filter have been made from `w` for `unit`. The views must be
    /// valid but for `w`, and the output valid and of that shape.
    pub(in crate::quant) unsafe fn convolve(
        &self,
        (machine, unit): (&Machine, Unit),
        conv: &Conv,
        [x, w, x_zero, w_zeros]: [View; 4],
        shape: &[usize],
        output: &Output,
    ) {
        let (channels, cols) = (w.shape[1], shape[1] / conv.groups);
        // SAFETY: the offset is that of one of the zero points.
        let col_zero = |group: usize, col: usize| unsafe {
            weight_zero(&w_zeros, (group * cols + col) as isize * w_zeros.stride(0, 1))
        };
        let packed = match self {
            Self::Dense(packed) => packed,
            Self::Depthwise(filter) => {
                // SAFETY: the views are those that the filter asks for.
                return unsafe { filter.convolve(machine, conv, [x, w, x_zero], &|at| col_zero(at, 0), shape, output) };
            }
        };
        let is_short = x.shape[1] < OVERRUN;
        // SAFETY: the input is one of the valid views.
        let copy = (x.dtype != DType::U8 || !x.is_unit(1) || is_short).then(|| unsafe { Unsigned::new(machine, x) });
        let x = copy.as_ref().map_or(x, |copy| View {
            ptr: copy.bytes.ptr(),
            dtype: DType::U8,
            strides: &copy.strides,
            ..x
        });
        let windows = Windows::over(x, w.shape[2..].iter().copied().zip(&conv.axes), shape);
        // SAFETY: the offsets that the functions use are those of the views, and a buffer holds the rows asked for.
        unsafe {
            let image = Image { windows: &windows, zero: activation_zero(&x_zero, 0), may_overrun: copy.is_some() };
            let spacing = image.spacing().filter(|_| channels == packed.padded_depth);
            let product = Product {
                matrices: conv.groups,
                rows: windows.pixels(),
                cols,
                packed,
                left: &|group, pixels, buffer, stride| match spacing {
                    Some(spacing) => (x.at(pixels.start as isize * spacing + (group * channels) as isize), spacing),
                    None => {
                        image.gather(pixels, group * channels..(group + 1) * channels, buffer, stride);
                        (buffer, stride as isize)
                    }
                },
                right: &|group| group,
                row_zero: &|_, _| image.zero,
                col_zero: if are_all_zero(&w_zeros) { None } else { Some(&col_zero) },
                origin: &|group| (0, group * cols),
            };
            product.run(machine, unit, output);
        }
    }
}

/// A channels-last copy of an image as unsigned bytes, with room to overrun.
struct Unsigned {
    bytes: Scratch<u8>,
    strides: SmallVec<[isize; 5]>,
}

impl Unsigned {
    /// # Safety
    /// The view must be valid, and of bytes.
    unsafe fn new(machine: &Machine, x: View) -> Self {
        let (mut strides, mut len) = (SmallVec::from_elem(0, x.rank()), 1);
        for &axis in innermost(1, x.rank()).iter().rev() {
            strides[axis] = len as isize;
            len *= x.shape[axis];
        }
        let bytes = Scratch::<u8>::new(len + OVERRUN);
        let flip = Instr::Const(DType::U8, activation_flip(&x).into());
        let instrs = [Instr::Input(0), flip, Instr::Binary(tensor_core::op::Binary::Xor, 0, 1)];
        let code = Code::new(&instrs[..if x.dtype == DType::U8 { 1 } else { 3 }], |_| DType::U8, 1, DType::U8, None);
        let x = View { dtype: DType::U8, ..x };
        // SAFETY: the scratch holds the copy, which has the shape of `x`, and the spare bytes.
        unsafe {
            bytes.ptr().add(len).write_bytes(0, OVERRUN);
            if len > 0 {
                map::run(machine, &code, &[x, View { ptr: bytes.ptr(), strides: &strides, ..x }]);
            }
        }
        Self { bytes, strides }
    }
}

/// Windows over channels-last unsigned bytes.
///
/// An image is *valid* for some channels if its [`Windows`] are, taken as bytes. If it may overrun, [`OVERRUN`] more
/// bytes follow the last pixel.
struct Image<'a> {
    windows: &'a Windows,
    /// The value of padding.
    zero: u8,
    may_overrun: bool,
}

impl Image<'_> {
    /// The distance between pixels, if each window is just its own pixel and they are evenly spaced.
    fn spacing(&self) -> Option<isize> {
        let spacing = self.windows.last().pitch;
        let mut expected = spacing;
        for axis in self.windows.axes.iter().rev() {
            let is_plain = axis.taps == 1 && axis.stride == 1 && axis.start == 0 && axis.output == axis.input;
            (is_plain && (axis.pitch == expected || axis.input == 1)).then_some(())?;
            expected *= axis.input as isize;
        }
        (self.windows.images == 1 || self.windows.image_pitch == expected).then_some(spacing)
    }

    /// Writes a row for each pixel: `channels` of the input under each tap in turn, then zeros.
    ///
    /// # Safety
    /// The image must be valid for the channels, and have the pixels. `stride` must be at least a row, and `to` have
    /// room for the rows and [`OVERRUN`] more bytes.
    unsafe fn gather(&self, pixels: Range<usize>, channels: Range<usize>, to: *mut u8, stride: usize) {
        let (last, outer) = (self.windows.last(), &self.windows.axes[..self.windows.axes.len() - 1]);
        let (len, outer_taps) = (channels.len(), outer.iter().map(|axis| axis.taps).product::<usize>());
        let is_joined = last.dilation == 1 && last.pitch == len as isize;
        // Where each row of taps starts, for the current line of pixels.
        let mut lines: SmallVec<[Option<*const u8>; 16]> = SmallVec::new();
        let (mut line, mut x) = (pixels.start / last.output, pixels.start % last.output);
        for index in 0..pixels.len() {
            if index == 0 || x == 0 {
                lines.clear();
                lines.extend((0..outer_taps).map(|mut tap| {
                    let (mut offset, mut line) = (channels.start as isize, line);
                    for axis in outer.iter().rev() {
                        offset += axis.source(line % axis.output, tap % axis.taps)? as isize * axis.pitch;
                        (line, tap) = (line / axis.output, tap / axis.taps);
                    }
                    Some(
                        self.windows
                            .ptr
                            .cast::<u8>()
                            .wrapping_offset(offset + line as isize * self.windows.image_pitch),
                    )
                }));
            }
            let whole = last.source(x, 0).filter(|_| is_joined && last.source(x, last.taps - 1).is_some());
            // SAFETY: reads stay in the image or its spare bytes, and writes in the row, the next one or theirs.
            unsafe {
                let mut to = to.add(index * stride);
                let mut copy = |from: Option<*const u8>, at: Option<usize>, len: usize| {
                    match from.zip(at).map(|(from, at)| from.offset(at as isize * last.pitch)) {
                        Some(from) if self.may_overrun && len <= OVERRUN => to.copy_from_nonoverlapping(from, OVERRUN),
                        Some(from) => to.copy_from_nonoverlapping(from, len),
                        None => to.write_bytes(self.zero, len),
                    }
                    to = to.add(len);
                };
                for &from in &lines {
                    match whole {
                        Some(_) => copy(from, whole, len * last.taps),
                        None => (0..last.taps).for_each(|tap| copy(from, last.source(x, tap), len)),
                    }
                }
                to.write_bytes(0, DEPTH_STEP);
            }
            (line, x) = if x + 1 == last.output { (line + 1, 0) } else { (line, x + 1) };
        }
    }
}
