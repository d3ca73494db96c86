//! Keeps a huge value, an infinity or a NaN within the windows that hold it.
//!
//! The transforms mix all the pixels of a tile, and rely on cancellation to take each out of the outputs whose windows
//! lack it. That leaves a rounding error in proportion to the largest pixel, which swamps an output that is far smaller.
//! So a tile whose *energy*, its sum of squares, dwarfs that of any of its windows is computed again directly.
//!
//! Both energies are estimated from a few vectors. Every pixel of a tile goes into one of its four corner points, so
//! those stand for the tile. A few pixels, the *probes*, are so chosen that each window holds one.

use std::ops::Range;

use smallvec::SmallVec;

use super::Winograd;
use super::tile::{Inputs, Method, Outputs, Run, origin};
use crate::conv::Axis;
use crate::gemm::{Right, Rows, multiply_block};
use crate::runtime::{Machine, Scratch, refuse};
use crate::simd::{Isa, Vector, dispatch};

/// How many times the energy of its weakest probe a tile's corners may have. Noise of one size gives about 300, and
/// at this limit a value is about 1,000 times a whole pixel, and moves the other outputs by some 1e-5 of their size.
const MAX_RATIO: f32 = (1 << 20) as f32;

/// The most outputs along one side of a tile.
const MAX_OUTPUTS: usize = 4;

/// The offsets along `axis` of a few pixels such that the window of each output of a tile, which has `outputs` from
/// `first` on, holds one. `None` stands for a window that is all padding.
#[inline(always)]
fn probes(axis: &Axis, first: usize, outputs: usize) -> SmallVec<[Option<isize>; MAX_OUTPUTS]> {
    let (mut probes, mut output) = (SmallVec::new(), 0);
    while output < outputs && first + output * (axis.dilation as usize) < axis.output {
        // The last pixel of this window also lies in those of the outputs up to its own place.
        let last = (output..output + axis.taps).rev().find_map(|place| Some((place, axis.source(first, place)?)));
        probes.push(last.map(|(_, source)| source as isize * axis.pitch));
        output = last.map_or(output, |(place, _)| place) + 1;
    }
    // A lone probe might be the outlier itself, whose rounding would still swamp an output that weighs it lightly.
    if probes.len() == 1 && axis.taps > 1 {
        let earliest = (0..axis.taps).find_map(|place| axis.source(first, place));
        probes.push(earliest.map(|source| source as isize * axis.pitch));
    }
    probes
}

/// Adds the squares of `len` values to the lanes of `sums`.
///
/// # Safety
/// `values` must have `len` elements.
#[inline(always)]
unsafe fn add_squares<V: Vector>(values: *const f32, len: usize, mut sums: V) -> V {
    for at in (0..len).step_by(V::LANES) {
        // SAFETY: the load stops at `len`.
        let x = unsafe { V::load_upto(values.add(at), len - at) };
        sums = x.mul_add(x, sums);
    }
    sums
}

/// Writes, for each tile of a run, whether it has to be computed directly.
///
/// # Safety
/// The run and its inputs must be valid, the run transformed from them by `method`, and `flags` have room for its
/// tiles.
pub(super) unsafe fn find(isa: Isa, method: &Method, run: &Run, from: &Inputs, flags: *mut bool) {
    let [height, width] = method.points;
    let corners = [0, width - 1, (height - 1) * width, height * width - 1];
    let corners = &corners[..if height == 1 { 2 } else { 4 }];
    let lines = probes(&run.axes[0], run.top, method.outputs[0]);
    // A pixel of zeros says nothing of the image's scale, so it counts as one of ones.
    let blank = run.channels as f32;
    // SAFETY: the corners are points of the tile, and the probes pixels of the image.
    dispatch!(isa, V => for (tile, (points, left)) in run.each(method.outputs[1]).enumerate() { unsafe {
        let mut energy = V::zero();
        for corner in corners {
            energy = add_squares(points.add(corner * run.plane), run.channels, energy);
        }
        let (energy, mut weakest) = (energy.sum(), f32::INFINITY);
        for column in probes(&run.axes[1], left, method.outputs[1]) {
            for line in &lines {
                let own = match line.zip(column) {
                    Some((line, column)) => add_squares(from.image.offset(line + column), run.channels, V::zero()).sum(),
                    None => 0.0,
                };
                weakest = weakest.min(if own > 0.0 { own } else { blank });
            }
        }
        flags.add(tile).write(!energy.is_finite() || energy > MAX_RATIO * weakest);
    }});
}

/// Computes the output channels `cols` of one tile of a run by the definition, over what was stored there.
///
/// # Safety
/// The run must have this tile. `from` must be valid for the run with the filters' input channels, and `to` with their
/// output channels. `cols` must be a block of the filters' outputs.
#[cold]
pub(super) unsafe fn recompute(
    machine: &Machine,
    filters: &Winograd,
    run: &Run,
    tile: usize,
    from: &Inputs,
    to: &Outputs,
    cols: Range<usize>,
) {
    let (Winograd { method, inputs: channels, .. }, [down, across]) = (filters, run.axes);
    let ([height, width], [line_step, step]) = (method.points, run.axes.map(|axis| axis.dilation as usize));
    let left = origin(run.tiles.start + tile, method.outputs[1], step);
    let count = across.output.saturating_sub(left).div_ceil(step).min(method.outputs[1]);

    let originals = filters.originals.get(machine).unwrap_or_else(|error| refuse(error)).matrix(0);
    let pixels = Scratch::<f32>::new(height * width * channels);
    let pixel = |y: usize, x: usize| pixels.ptr().wrapping_add((y * width + x) * channels);
    for (y, x) in (0..height * width).map(|index| (index / width, index % width)) {
        let place = down.source(run.top, y).zip(across.source(left, x));
        // SAFETY: the place is inside the image, and the scratch holds the tile.
        unsafe {
            let inside =
                |(y, x): (usize, usize)| from.image.offset(y as isize * down.pitch + x as isize * across.pitch);
            pixel(y, x).copy_from_nonoverlapping(place.map_or(from.zeros, inside), *channels);
        }
    }
    if let Some(slope) = from.slope {
        // SAFETY: all of the tile has been written.
        let values = unsafe { std::slice::from_raw_parts_mut(pixels.ptr(), height * width * channels) };
        values.iter_mut().filter(|value| **value < 0.0).for_each(|value| *value *= slope);
    }

    for line in 0..if count > 0 { to.lines } else { 0 } {
        let taps = (0..down.taps * across.taps).map(|tap| (line + tap / across.taps, tap % across.taps));
        let under = taps.flat_map(|(y, x)| (0..count).map(move |output| pixel(y, x + output).cast_const()));
        let table: SmallVec<[*const f32; 9 * MAX_OUTPUTS]> = under.collect();
        let rows = Rows::new(table.as_ptr(), count, down.taps * across.taps, *channels);
        let target = to.target.at(line * line_step * across.output + left, 0).step_by(step);
        // SAFETY: the originals have a segment for each tap, and only the tile's outputs inside the image are stored.
        unsafe { multiply_block(machine.isa, &rows, Right::Packed(originals), cols.clone(), &target) };
    }
}
