//! The sum of a map, whose values never leave the cache.

use smallvec::SmallVec;
use tensor_core::op::Axes;

use crate::layout::{Space, View};
use crate::map::{Code, Operand};
use crate::rows::sum;
use crate::runtime::{Machine, Scratch, Shared, part};
use crate::simd::{Vector, dispatch};

/// The values that are computed at a time: 16 KiB.
const TILE: usize = 4096;
/// The most parts that the work is cut into. It does not depend on the threads, so neither does the order of the sums.
const PARTS: usize = 32;

/// # Safety
/// The views must be valid. The inputs must be of the types that `code`, which gives `f32`, was compiled for. `out`
/// must be dense, have elements, and have the shape of their broadcast with each of `axes` as 1.
pub(crate) unsafe fn sum_of_map(machine: &Machine, code: &Code, axes: &[usize], inputs: &[View], out: View) {
    let (rank, count) = (out.rank(), inputs.len());
    let size = |axis: usize| {
        let sizes = inputs.iter().filter_map(|input| Some(input.shape[(axis + input.rank()).checked_sub(rank)?]));
        sizes.fold(1, |size, own| if own == 1 { size } else { own })
    };
    let order: Axes = inputs.iter().find(|input| input.rank() == rank).map_or_else(Axes::new, View::order);
    let mut space = Space::new(count + 1);
    for axis in order {
        let summed = if axes.contains(&axis) { 0 } else { out.strides[axis] };
        space.push(size(axis), |operand| inputs.get(operand).map_or(summed, |input| input.stride(axis, rank)));
    }
    let ((cols, col_strides), (rows, row_strides)) = (space.pop(), space.pop());
    let (tile_cols, len) = (cols.clamp(1, TILE), out.len());
    let tile_rows = (TILE / tile_cols).min(rows).max(1);
    let (across, down) = (cols.div_ceil(tile_cols), rows.div_ceil(tile_rows));
    let (tiles, values) = (space.len() * down * across, space.len() * rows * cols);
    // Each part sums into a copy of the output, so there are no more than leave that a small share of the work.
    let parts = PARTS.min(tiles).min(values / len / 8).max(1);
    let partials = Scratch::filled(parts * len, 0.0);
    let shared = Shared::new(partials.ptr());
    machine.parallel_for(parts, values, &|index| {
        let tile = Scratch::<f32>::new(TILE);
        for number in part(tiles, parts, index) {
            let (outer, row, col) = (number / across / down, number / across % down * tile_rows, number % across * tile_cols);
            let (rows, cols) = (tile_rows.min(rows - row), tile_cols.min(cols - col));
            let offset = |operand| space.offset(outer, operand) + row as isize * row_strides[operand] + col as isize * col_strides[operand];
            let read = |(operand, input): (usize, &View)| Operand {
                ptr: input.at(offset(operand)),
                row_stride: row_strides[operand],
                col_stride: col_strides[operand],
            };
            let written = Operand { ptr: tile.ptr().cast(), row_stride: cols as isize, col_stride: 1 };
            let operands: SmallVec<[Operand; 8]> = inputs.iter().enumerate().map(read).chain([written]).collect();
            // SAFETY: the tile lies within the inputs, and its sums within this part's copy of the output.
            unsafe {
                code.run(machine.isa, &operands, rows, cols);
                let to = shared.get().add(index * len).offset(offset(count));
                dispatch!(machine.isa, V => add::<V>(tile.ptr(), [rows, cols], to, [row_strides[count], col_strides[count]]));
            }
        }
    });
    // SAFETY: the output is dense, with `len` elements, as is each part.
    unsafe {
        out.floats().write_bytes(0, len);
        dispatch!(machine.isa, V => add::<V>(partials.ptr(), [parts, len], out.floats(), [0, 1]));
    }
}

/// Adds each element of a dense matrix to its place under these strides.
///
/// # Safety
/// `from` must have `rows * cols` elements, and the strides must lead from `to` to a sum for each, elsewhere.
#[inline(always)]
unsafe fn add<V: Vector>(
    from: *const f32,
    [rows, cols]: [usize; 2],
    to: *mut f32,
    [row_stride, col_stride]: [isize; 2],
) {
    // SAFETY: the loops stay within `rows` and `cols`, and vectors are used on `to` only where its columns are
    // contiguous.
    unsafe {
        if (row_stride, col_stride) == (0, 1) {
            for col in (0..cols).step_by(V::LANES) {
                let mut total = V::zero();
                for row in 0..rows {
                    total = total + V::load_upto(from.add(row * cols + col), cols - col);
                }
                (total + V::load_upto(to.add(col), cols - col)).store_upto(to.add(col), cols - col);
            }
            return;
        }
        for row in 0..rows {
            let (from, to) = (from.add(row * cols), to.offset(row as isize * row_stride));
            if col_stride == 0 {
                *to += sum::<V>(
                    from,
                    cols,
                    #[inline(always)]
                    |x| x,
                );
            } else {
                (0..cols).for_each(|col| *to.offset(col as isize * col_stride) += *from.add(col));
            }
        }
    }
}
