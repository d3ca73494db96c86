//! 8-bit convolution in which each channel has a filter of its own. The loops are left to the compiler to vectorise.

use super::super::tiles::{Output, blocking};
use super::conv::{Image, OVERRUN};
use crate::product::{Block, Blocking, MicroKernel, Size, drive};
use crate::runtime::{Machine, Scratch};
use crate::simd::{Isa, MAX_LANES, dispatch};

pub(crate) struct Depthwise {
    /// For each tap, the weight of each channel.
    weights: Vec<i8>,
    channels: usize,
}

impl Depthwise {
    pub(super) fn new(taps: usize, channels: usize, weight: impl Fn(usize, usize) -> i8) -> Self {
        Self { weights: (0..taps * channels).map(|at| weight(at / channels, at % channels)).collect(), channels }
    }

    /// # Safety
    /// The image must be valid for this filter's channels, and have its taps. The output must be valid, with a row of
    /// those channels for each pixel.
    pub(super) unsafe fn convolve(
        &self,
        machine: &Machine,
        image: &Image,
        weight_zero: &dyn Fn(usize) -> i8,
        output: &Output,
    ) {
        let (channels, len) = (self.channels, self.weights.len());
        let centred = Scratch::<i16>::new(len);
        // SAFETY: the scratch holds `len` elements, which are all written before the slice is made.
        let centred = unsafe {
            for channel in 0..channels {
                let zero = i16::from(weight_zero(channel));
                (channel..len)
                    .step_by(channels)
                    .for_each(|at| centred.ptr().add(at).write(i16::from(self.weights[at]) - zero));
            }
            std::slice::from_raw_parts(centred.ptr(), len)
        };
        // SAFETY: the image and the output are valid, and the weights have just been written.
        unsafe { drive(machine, &Convolution { isa: machine.isa, image, weights: centred, channels, output }) }
    }
}

/// An image on its way to the output, which has a row for each pixel and a column for each channel.
struct Convolution<'a> {
    isa: Isa,
    image: &'a Image<'a>,
    /// For each tap, the weight of each channel less its zero point.
    weights: &'a [i16],
    channels: usize,
    output: &'a Output<'a>,
}

impl MicroKernel for Convolution<'_> {
    fn size(&self) -> Size {
        /// Roughly, for the code that the compiler makes.
        const PRODUCTS_PER_CYCLE: usize = 4;
        let rows = self.image.windows.pixels();
        Size {
            matrices: 1,
            rows,
            cols: self.channels,
            cycles: rows.saturating_mul(self.weights.len()) / PRODUCTS_PER_CYCLE,
        }
    }

    fn blocking(&self) -> Blocking {
        // One panel holds all the channels, so a block has whole pixels.
        blocking(1, self.channels.next_multiple_of(MAX_LANES), self.channels, self.weights.len())
    }

    unsafe fn compute(&self, Block { rows, cols, .. }: Block) {
        let (&Self { isa, image, weights, channels, output }, len) = (self, self.weights.len());
        let under = Scratch::<u8>::new(rows.len() * len + OVERRUN);
        // SAFETY: the scratch holds the rows, and the target has a row of `channels` for each.
        unsafe {
            image.gather(rows.clone(), 0..channels, under.ptr(), len);
            output.fill(rows.clone(), 0, cols, channels.next_multiple_of(MAX_LANES), &|_, target| {
                dispatch!(isa, V => for row in 0..rows.len() {
                    let sums = target.at(row, 0).ptr.cast::<i32>();
                    sums.write_bytes(0, channels);
                    let bytes = std::slice::from_raw_parts(under.ptr().add(row * len), len);
                    accumulate(std::slice::from_raw_parts_mut(sums, channels), bytes, image.zero, weights, output.takes_floats);
                });
                if output.takes_floats {
                    target.finish_in_place(isa, rows.len(), channels);
                }
            });
        }
    }
}

#[inline(always)]
fn accumulate(sums: &mut [i32], bytes: &[u8], zero: u8, weights: &[i16], floats: bool) {
    for (bytes, weights) in bytes.chunks_exact(sums.len()).zip(weights.chunks_exact(sums.len())) {
        for ((sum, &byte), &weight) in sums.iter_mut().zip(bytes).zip(weights) {
            *sum = sum.wrapping_add(i32::from(i16::from(byte) - i16::from(zero)) * i32::from(weight));
        }
    }
    if floats {
        sums.iter_mut().for_each(|sum| *sum = (*sum as f32).to_bits() as i32);
    }
}
