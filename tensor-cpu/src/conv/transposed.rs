//! Transposed convolution as one ordinary convolution per phase.
//!
//! Input `i` and tap `t` meet at output `i * stride + t * dilation - padding`. The outputs with one remainder modulo
//! the stride, a *phase*, all use the same evenly spaced taps, so no multiplication by an inserted zero is ever made.

use smallvec::SmallVec;
use tensor_core::Result;

use super::direct::{Direct, Lines};
use super::{Axis, RawFilter, Taps, Windows};
use crate::product::Sink;
use crate::runtime::{Machine, saved};

/// Filters split into the sets of taps that phases use.
pub(crate) struct Transposed {
    /// A set for each choice of first tap on each axis, in row-major order, and last a set of no taps.
    sets: SmallVec<[Direct; 5]>,
    /// Of the output.
    pub channels: usize,
}
saved!(struct Transposed { sets, channels });

/// The distance between the taps of a phase.
fn tap_step(stride: usize, dilation: usize) -> usize {
    let (mut a, mut b) = (stride, dilation);
    while b != 0 {
        (a, b) = (b, a % b);
    }
    stride / a
}

impl Transposed {
    /// # Safety
    /// The weights must be [valid](RawFilter).
    pub unsafe fn new(machine: &Machine, weights: &RawFilter, keep: bool) -> Result<Self> {
        let choices = |taps: &Taps| tap_step(taps.stride, taps.dilation).min(taps.count);
        let count: usize = weights.taps.iter().map(choices).product();
        let set = |mut index: usize| {
            let mut set = weights.clone();
            if index == count {
                set.taps[0].count = 0;
            } else {
                for taps in set.taps.iter_mut().rev() {
                    let (first, step) = (index % choices(taps), tap_step(taps.stride, taps.dilation));
                    index /= choices(taps);
                    set.ptr = set.ptr.wrapping_offset(first as isize * taps.pitch * set.float.bytes() as isize);
                    (taps.count, taps.pitch) =
                        ((taps.count - first).div_ceil(step), taps.pitch.wrapping_mul(step as isize));
                }
            }
            // SAFETY: the set is part of the weights.
            unsafe { Direct::new(machine, &set, keep) }
        };
        Ok(Self { sets: (0..=count).map(set).collect::<Result<_>>()?, channels: weights.groups * weights.outputs })
    }

    /// Each axis of `whole` gives the sizes, stride and dilation of the transposed convolution, and `start` is minus
    /// its padding.
    ///
    /// # Safety
    /// As for [`Filter::convolve`](super::Filter::convolve), with a sink that is not staged.
    pub unsafe fn convolve(&self, machine: &Machine, whole: &Windows, sink: &Sink) {
        let phases = |axis: &Axis| axis.stride.min(axis.output);
        for mut phase in 0..whole.axes.iter().map(phases).product() {
            let mut windows = whole.clone();
            let mut remainders: SmallVec<[usize; 3]> = SmallVec::from_elem(0, whole.axes.len());
            let (mut set, mut sets, mut has_taps) = (0, 1, true);
            for (axis, remainder) in windows.axes.iter_mut().zip(&mut remainders).rev() {
                (*remainder, phase) = (phase % phases(axis), phase / phases(axis));
                let (stride, step) = (axis.stride as isize, tap_step(axis.stride, axis.dilation as usize));
                let reach = |tap: usize| *remainder as isize - axis.start - tap as isize * axis.dilation;
                let first = (0..step.min(axis.taps)).find(|&tap| reach(tap) % stride == 0);
                has_taps &= first.is_some();
                let first = first.unwrap_or(0);
                (set, sets) = (set + first * sets, sets * step.min(axis.taps));
                *axis = Axis {
                    output: (axis.output - *remainder).div_ceil(axis.stride),
                    taps: (axis.taps - first).div_ceil(step),
                    start: reach(first) / stride,
                    stride: 1,
                    dilation: -(axis.dilation * step as isize / stride),
                    ..*axis
                };
            }
            if !has_taps {
                (set, windows.axes[0].taps) = (sets, 0);
            }
            let first_row = |line: usize| {
                let (mut row, mut scale, mut pixel) = (0, 1, line * windows.last().output);
                for ((axis, whole), remainder) in windows.axes.iter().zip(&whole.axes).zip(&remainders).rev() {
                    row += (pixel % axis.output * whole.stride + remainder) * scale;
                    (scale, pixel) = (scale * whole.output, pixel / axis.output);
                }
                row + pixel * scale
            };
            let unstrided = whole.axes.iter().all(|axis| axis.stride == 1);
            let len = if unstrided { windows.pixels() } else { windows.last().output };
            let lines = Lines { len, step: whole.last().stride, first_row: &first_row };
            // SAFETY: the windows lie over the same images, with the taps of this set. The phases cover each output
            // once.
            unsafe { self.sets[set].convolve(machine, &windows, &lines, sink) };
        }
    }
}
