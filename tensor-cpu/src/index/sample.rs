//! Weighted sums of the pixels of `f32` images, at places that differ from image to image.

use crate::layout::View;
use crate::map::Floats;
use crate::runtime::{Machine, Scratch};
use crate::simd::{MAX_LANES, Vector, dispatch};

/// The taps that are read from their tables at a time.
const CHUNK: usize = 1024;

/// Whether there are enough channels to take a vector of them at a time. Both tensors are then channels-last.
pub(crate) fn is_by_pixel(channels: usize) -> bool {
    channels >= MAX_LANES / 4
}

/// # Safety
/// The views must be valid and fit the op, with floats of `f32`. `out` must have contiguous channels if it
/// [`is_by_pixel`].
pub(crate) unsafe fn sample(machine: &Machine, [x, indices, weights]: [View; 3], out: View) {
    let ([channels, len], [taps, places]) = ([x.shape[1], x.shape[2]], [indices.shape[1], indices.shape[2]]);
    let by_pixel = is_by_pixel(channels);
    // SAFETY: the input is one of the valid views.
    let x = unsafe { Floats::input(machine, x, !by_pixel || x.is_unit(1), || [0, 2, 1].into_iter().collect()) };
    let (x, width) = (x.view(), (CHUNK / taps.max(1)).max(1));
    let chunks = places.div_ceil(width);
    let cycles = (out.len() / channels).saturating_mul(taps * (4 + channels / 4));
    machine.parallel_ranges(out.shape[0] * chunks, cycles, &|some| {
        // For each place of a chunk, the first channel of each of its taps, and the weight.
        let memory = (Scratch::<(*const f32, f32)>::new(width * taps), Scratch::filled(channels, 0.0));
        let (table, zeros, pixel_pitch) = (memory.0.ptr(), memory.1.ptr().cast_const(), x.strides[2]);
        for chunk in some {
            let (image, first) = ((chunk / chunks) as isize, (chunk % chunks * width) as isize);
            let count = width.min(places - first as usize);
            // SAFETY: the tables have these taps, indices are clamped to the image, and each task writes its own places.
            dispatch!(machine.isa, V => unsafe {
                let pixels = x.floats().wrapping_offset(image * x.strides[0]).cast_const();
                for tap in 0..taps {
                    let start = |view: &View| view.at(image * view.strides[0] + tap as isize * view.strides[1] + first * view.strides[2]);
                    let (index, weight) = (start(&indices).cast::<i64>(), start(&weights).cast::<f32>());
                    let (index_step, weight_step) = (indices.strides[2], weights.strides[2]);
                    for place in 0..count {
                        let index = (*index.offset(place as isize * index_step)).min(len as i64 - 1).max(0);
                        let weight = *weight.offset(place as isize * weight_step);
                        let pixel = pixels.wrapping_offset(index as isize * pixel_pitch);
                        table.add(place * taps + tap).write((std::hint::select_unpredictable(weight == 0.0, zeros, pixel), weight));
                    }
                }
                let (to, to_step) = (out.floats().offset(image * out.strides[0] + first * out.strides[2]), out.strides[2]);
                let taps_of = |place: usize| std::slice::from_raw_parts(table.add(place * taps), taps);
                if by_pixel {
                    for place in 0..count {
                        for channel in (0..channels).step_by(V::LANES) {
                            let mut sum = V::zero();
                            for &(pixel, weight) in taps_of(place) {
                                sum = V::load_upto(pixel.add(channel), channels - channel).mul_add(V::splat(weight), sum);
                            }
                            sum.store_upto(to.offset(place as isize * to_step).add(channel), channels - channel);
                        }
                    }
                } else {
                    for channel in 0..channels as isize {
                        let (offset, to) = (channel * x.strides[1], to.offset(channel * out.strides[1]));
                        for place in 0..count {
                            let term = |&(pixel, weight): &(*const f32, f32)| {
                                *pixel.offset(std::hint::select_unpredictable(pixel == zeros, 0, offset)) * weight
                            };
                            to.offset(place as isize * to_step).write(taps_of(place).iter().fold(0.0, |sum, tap| sum + term(tap)));
                        }
                    }
                }
            })
        }
    });
}
