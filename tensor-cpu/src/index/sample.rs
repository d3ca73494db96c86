//! Weighted sums of the pixels of `f32` images, at places that differ from image to image.

use std::hint::select_unpredictable;

use crate::layout::View;
use crate::map::Floats;
use crate::runtime::{Machine, Scratch};
use crate::simd::{MAX_LANES, Strided, Vector, dispatch};

/// The taps in a unit of work.
const CHUNK: usize = 1024;

/// Whether there are enough channels to take a vector of them at a time. Both tensors are then channels-last.
pub(crate) fn is_by_pixel(channels: usize) -> bool {
    channels >= MAX_LANES / 4
}

/// # Safety
/// The views must be valid and fit the op, with floats of `f32`. `out` must be dense: channels-last if it
/// [`is_by_pixel`], and else row-major.
pub(crate) unsafe fn sample(machine: &Machine, [x, indices, weights]: [View; 3], out: View) {
    let (channels, taps, places) = (x.shape[1], indices.shape[1], indices.shape[2]);
    let by_pixel = is_by_pixel(channels);
    // SAFETY: the input is one of the valid views.
    let x = unsafe { Floats::input(machine, x, !by_pixel || x.is_unit(1), || [0, 2, 1].into_iter().collect()) };
    let (x, width) = (x.view(), (CHUNK / taps.max(1)).max(1));
    let (chunks, last_pixel) = (places.div_ceil(width), x.shape[2] as i64 - 1);
    let cycles = (out.len() / channels).saturating_mul(taps * (4 + channels / 4));
    machine.parallel_ranges(out.shape[0] * chunks, cycles, &|some| {
        for chunk in some {
            let (image, first) = (chunk / chunks, chunk % chunks * width);
            let [x, indices, weights, out] =
                [(x, 0), (indices, first), (weights, first), (out, first)].map(|(view, first)| {
                    let offset = image as isize * view.strides[0] + first as isize * view.strides[2];
                    let ptr = view.ptr.wrapping_offset(offset * view.dtype.size() as isize).cast_const();
                    Strided { ptr, row_stride: view.strides[1], col_stride: view.strides[2] }
                });
            let (pixels, to) = (x.cast(), out.cast());
            let chunk =
                Chunk { pixels, last_pixel, channels, indices: indices.cast(), weights: weights.cast(), taps, to };
            // SAFETY: these are the views' parts for some places of one image, which no other task has.
            unsafe {
                let places = width.min(places - first);
                if by_pixel {
                    dispatch!(machine.isa, V => chunk.by_pixel::<V>(places))
                } else {
                    chunk.by_channel(places)
                }
            }
        }
    });
}

/// Some places of one image. The matrices have a column for each pixel or place, and a row for each channel or tap.
#[derive(Clone, Copy)]
struct Chunk {
    pixels: Strided,
    last_pixel: i64,
    channels: usize,
    indices: Strided<i64>,
    weights: Strided,
    taps: usize,
    to: Strided,
}

impl Chunk {
    /// The pixel and the weight of a tap.
    ///
    /// # Safety
    /// The tables must have that tap of that place.
    #[inline(always)]
    unsafe fn tap(&self, tap: usize, place: usize) -> (usize, f32) {
        // SAFETY: both reads are of that tap.
        unsafe {
            ((*self.indices.at(tap, place).ptr).min(self.last_pixel).max(0) as usize, *self.weights.at(tap, place).ptr)
        }
    }

    /// # Safety
    /// The matrices must be valid, with so many places. The channels of the pixels and of the results must be contiguous.
    #[inline(always)]
    unsafe fn by_pixel<V: Vector>(self, places: usize) {
        let (terms, zeros) = (Scratch::filled(self.taps, (self.pixels.ptr, 0.0)), Scratch::filled(self.channels, 0.0));
        // SAFETY: the scratch has a term for each tap, and accesses stop at the last channel.
        unsafe {
            let terms = std::slice::from_raw_parts_mut(terms.ptr(), self.taps);
            for place in 0..places {
                for (tap, term) in terms.iter_mut().enumerate() {
                    let (pixel, weight) = self.tap(tap, place);
                    *term = (
                        select_unpredictable(weight == 0.0, zeros.ptr().cast_const(), self.pixels.at(0, pixel).ptr),
                        weight,
                    );
                }
                for channel in (0..self.channels).step_by(V::LANES) {
                    let (mut sum, lanes) = (V::zero(), self.channels - channel);
                    for &(pixel, weight) in &*terms {
                        sum = V::load_upto(pixel.add(channel), lanes).mul_add(V::splat(weight), sum);
                    }
                    sum.store_upto(self.to.at(0, place).ptr.cast_mut().add(channel), lanes);
                }
            }
        }
    }

    /// # Safety
    /// The matrices must be valid, with so many places. The results of a channel must be contiguous.
    unsafe fn by_channel(self, places: usize) {
        for channel in 0..self.channels {
            // SAFETY: the results are those of this channel, and a tap's pixel is within the image.
            unsafe {
                let (pixels, to) = (self.pixels.at(channel, 0), self.to.at(channel, 0).ptr.cast_mut());
                to.write_bytes(0, places);
                for tap in 0..self.taps {
                    for place in 0..places {
                        let (pixel, weight) = self.tap(tap, place);
                        let bits = select_unpredictable(weight == 0.0, 0, (*pixels.at(0, pixel).ptr).to_bits());
                        *to.add(place) += f32::from_bits(bits) * weight;
                    }
                }
            }
        }
    }
}
