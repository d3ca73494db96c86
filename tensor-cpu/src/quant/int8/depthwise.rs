//! 8-bit convolution in which each channel has a filter of its own, by the kernel for `f32`. Sums of a few hundred
//! products of bytes are whole numbers below 2^24, so that is exact.

use smallvec::SmallVec;
use tensor_core::DType;
use tensor_core::op::{Binary, Conv, Instr};

use super::super::tiles::{Output, ROWS};
use crate::conv::depthwise::{Filters, Sweeper};
use crate::conv::{Axis, Windows};
use crate::copy;
use crate::layout::{Strides, View, innermost};
use crate::map::{self, Code};
use crate::product::Target;
use crate::runtime::{Machine, Scratch, Shared, saved};
use crate::simd::{MAX_LANES, dispatch};

/// The most taps whose sums are exact.
pub(super) const MAX_TAPS: usize = (1 << f32::MANTISSA_DIGITS) / (255 * 255);
/// The inputs that are widened at a time, so that they are read from L2: 128 KiB.
const BAND: usize = if cfg!(test) { 300 } else { 32 << 10 };

pub(crate) struct Depthwise {
    /// For each tap, the weight of each channel.
    weights: Vec<i8>,
    channels: usize,
}
saved!(struct Depthwise { weights, channels });

impl Depthwise {
    pub(super) fn new(taps: usize, channels: usize, weight: impl Fn(usize, usize) -> i8) -> Self {
        Self { weights: (0..taps * channels).map(|at| weight(at / channels, at % channels)).collect(), channels }
    }

    /// # Safety
    /// The views and `shape` must fit `conv`, and the filter have been made from `w`. `x` and `x_zero` must be valid, and
    /// the output valid and of that shape.
    pub(super) unsafe fn convolve(
        &self,
        machine: &Machine,
        conv: &Conv,
        [x, w, x_zero]: [View; 3],
        weight_zero: &dyn Fn(usize) -> i8,
        shape: &[usize],
        output: &Output,
    ) {
        let (channels, pitch) = (self.channels, self.channels.next_multiple_of(MAX_LANES));
        let whole = Windows::over(x, w.shape[2..].iter().copied().zip(&conv.axes), shape);
        let (centred, zeros) =
            (Scratch::filled(whole.taps() * pitch, 0.0), Vec::from_iter((0..channels).map(weight_zero)));
        for (tap, weights) in self.weights.chunks_exact(channels).enumerate() {
            for (channel, (&weight, &zero)) in weights.iter().zip(&zeros).enumerate() {
                // SAFETY: the scratch has a padded row for each tap.
                unsafe { centred.ptr().add(tap * pitch + channel).write(f32::from(weight) - f32::from(zero)) };
            }
        }
        let filters = Filters { ptr: centred.ptr(), channels };
        // This is a dequantisation by a scale of 1, which maps do in one loop.
        // SAFETY: the zero point is one valid byte.
        let (zero, one) = (unsafe { map::read_scalar(x_zero.ptr, x.dtype) }.cast(DType::F32), 1f32.into());
        let centre = [
            Instr::Input(0),
            Instr::Cast(DType::F32, 0),
            Instr::Const(DType::F32, zero),
            Instr::Binary(Binary::Sub, 1, 2),
        ];
        let scale = [Instr::Const(DType::F32, one), Instr::Binary(Binary::Mul, 3, 4)];
        let widen = Code::new(&[&centre[..], &scale].concat(), |_| x.dtype, 1, DType::F32, None);

        // A band is some outputs along the first spatial axis. It is several windows long, since bands overlap by one.
        let (axis, slab) = (whole.axes[0], x.shape[3..].iter().product::<usize>() * channels);
        let height =
            (BAND / (slab * axis.stride).max(1)).max(2 * axis.taps).min(axis.output.div_ceil(machine.threads())).max(1);
        let (bands, slab_pixels) = (axis.output.div_ceil(height), shape[3..].iter().product::<usize>());
        let (cycles, whole) = (whole.pixels().saturating_mul(self.weights.len()) / 4, Shared::new(&whole));
        machine.parallel_for(x.shape[0] * bands, cycles, &|task| {
            let (image, first) = (task / bands, task % bands * height);
            let (count, start) = (height.min(axis.output - first), axis.start + (first * axis.stride) as isize);
            let [top, end] = [start, start + axis.reach(count) as isize].map(|line| line.clamp(0, axis.input as isize));
            let mut band_shape = SmallVec::<[usize; 5]>::from_slice(x.shape);
            (band_shape[0], band_shape[2]) = (1, (end - top) as usize);
            let (mut strides, mut len) = (Strides::from_elem(0, x.rank()), 1);
            for &axis in innermost(1, x.rank()).iter().rev() {
                (strides[axis], len) = (len as isize, len * band_shape[axis]);
            }
            let memory = Scratch::<f32>::new(len);
            let band = View { ptr: memory.ptr().cast(), dtype: DType::F32, shape: &band_shape, strides: &strides };
            let ptr = x.ptr.wrapping_offset(image as isize * x.strides[0] + top * x.strides[2]);

            let mut windows = Windows { images: 1, ..whole.get().clone() };
            windows.axes[0] = Axis { input: band_shape[2], output: count, start: start - top, ..axis };
            windows.read_from(memory.ptr(), &strides);
            let first_row = (image * axis.output + first) * slab_pixels;
            // SAFETY: the band is a part of `x`, the windows lie over its copy, and each task writes its own pixels.
            unsafe {
                let (mut bytes, turned) = (View { ptr, shape: &band_shape, ..x }, Scratch::<u8>::new(len));
                if !x.is_unit(1) {
                    let channels_last = View { ptr: turned.ptr(), dtype: x.dtype, ..band };
                    copy::tensor(&machine.serial(), std::mem::replace(&mut bytes, channels_last), channels_last);
                }
                map::run(&machine.serial(), &widen, &[bytes, band]);
                let sweeper = Sweeper::new(machine.isa, &windows, filters);
                for pixels in sweeper.runs(0..windows.pixels(), ROWS) {
                    output.fill(
                        first_row + pixels.start..first_row + pixels.end,
                        0,
                        0..channels,
                        pitch,
                        &|_, target| {
                            if output.takes_floats {
                                return sweeper.compute(pixels.clone(), target);
                            }
                            sweeper.compute(pixels.clone(), &Target::plain(target.ptr, target.stride));
                            dispatch!(machine.isa, V => for row in 0..pixels.len() {
                                for sum in std::slice::from_raw_parts_mut(target.at(row, 0).ptr, channels) {
                                    *sum = f32::from_bits(sum.to_int_unchecked::<i32>() as u32);
                                }
                            });
                        },
                    );
                }
            }
        });
    }
}
