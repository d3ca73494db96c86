//! Exact products of 8-bit tensors with zero points. Both operands are first moved by 128 where needed, so that the
//! kernel always multiplies unsigned activations by signed weights.

pub(super) mod conv;
mod depthwise;
pub(super) mod matmul;
mod pack;
mod tile;

use std::ops::Range;

use tensor_core::DType;

use self::pack::DEPTH_STEP;
pub(super) use self::pack::Packed;
use self::tile::{Rows, tile_rows};
use super::lanes::{Unit, dispatch};
use super::tiles::{Output, ROWS, Work};
use crate::layout::View;
use crate::runtime::{Machine, Scratch};

/// Byte products in a core cycle, roughly, to weigh work by.
const PRODUCTS_PER_CYCLE: usize = 40;

/// What turns an activation of this type into an unsigned byte, by exclusive or.
fn activation_flip(view: &View) -> u8 {
    if view.dtype == DType::I8 { 0x80 } else { 0 }
}

/// The zero point at `offset`, as it applies to unsigned activations.
unsafe fn activation_zero(zeros: &View, offset: isize) -> u8 {
    // SAFETY: the caller's offset is in range.
    unsafe { *zeros.at(offset) ^ activation_flip(zeros) }
}

/// The zero point at `offset`, as it applies to signed weights.
unsafe fn weight_zero(zeros: &View, offset: isize) -> i8 {
    // SAFETY: the caller's offset is in range.
    (unsafe { *zeros.at(offset) } ^ activation_flip(zeros) ^ 0x80) as i8
}

/// Gives rows of a matrix as unsigned bytes, and their stride: either where they lie, or written to the buffer that it
/// is given with that stride.
type Left<'a> = dyn Fn(usize, Range<usize>, *mut u8, usize) -> (*const u8, isize) + Sync + 'a;

/// Some matrix products with packed weights. Every function takes the number of the product first.
struct Product<'a> {
    matrices: usize,
    rows: usize,
    cols: usize,
    packed: &'a Packed,
    left: &'a Left<'a>,
    /// The packed matrix to use.
    right: &'a (dyn Fn(usize) -> usize + Sync),
    row_zero: &'a (dyn Fn(usize, usize) -> u8 + Sync),
    /// `None` if all are zero.
    col_zero: Option<&'a (dyn Fn(usize, usize) -> i8 + Sync)>,
    /// The row and column of the output where the product starts.
    origin: &'a (dyn Fn(usize) -> (usize, usize) + Sync),
}

impl Product<'_> {
    /// # Safety
    /// The functions must give what they promise, and each product must lie in the output.
    unsafe fn run(&self, machine: &Machine, unit: Unit, output: &Output) {
        let Self { matrices, rows, cols, packed, .. } = *self;
        let (depth, stride) = (packed.depth, packed.depth.next_multiple_of(DEPTH_STEP));
        let row_step = tile_rows(unit.panel / unit.lanes, unit.narrow);
        let cycles = (matrices * rows * cols).saturating_mul(depth + PRODUCTS_PER_CYCLE) / PRODUCTS_PER_CYCLE;
        Work { matrices, rows, cols, row_step, panel: unit.panel, weight_bytes: depth * cols, cycles }.run(machine, &|matrix, rows, part| {
            let buffer = Scratch::<u8>::new(rows.len() * stride + conv::OVERRUN);
            let (ptr, stride) = (self.left)(matrix, rows.clone(), buffer.ptr(), stride);
            let (mut zeros, mut sums) = ([0; ROWS], [0; ROWS]);
            zeros.iter_mut().zip(rows.clone()).for_each(|(zero, row)| *zero = -i32::from((self.row_zero)(matrix, row)));

            let padded = part.start..part.end.next_multiple_of(unit.panel);
            let col_zeros = Scratch::<i32>::new(self.col_zero.map_or(0, |_| padded.len()));
            if let Some(col_zero) = self.col_zero {
                // SAFETY: the scratch holds the padded columns, and each row `depth` bytes.
                unsafe {
                    for (index, col) in padded.enumerate() {
                        col_zeros.ptr().add(index).write(col_zero(matrix, col.min(cols - 1)).into());
                    }
                    crate::simd::dispatch!(machine.isa, V => for row in 0..rows.len() {
                        let bytes = std::slice::from_raw_parts(ptr.offset(row as isize * stride), depth);
                        let total = bytes.iter().fold(0i32, |total, &byte| total.wrapping_add(byte.into()));
                        sums[row] = zeros[row].wrapping_mul(depth as i32).wrapping_add(total).wrapping_neg();
                    });
                }
            }
            let cross = self.col_zero.map(|_| (&sums[..], col_zeros.ptr().cast_const().wrapping_sub(part.start)));
            let left = Rows { ptr, stride, negated_zeros: &zeros[..rows.len()], cross };
            let (right, (first_row, first_col)) = ((self.right)(matrix), (self.origin)(matrix));
            // SAFETY: the caller's contract; `fill` gives a target of whole panels.
            unsafe {
                output.fill(first_row + rows.start..first_row + rows.end, first_col, part, unit.panel, &|cols, target| {
                    dispatch!(machine.isa, unit, L => tile::multiply::<L>(&left, packed, right, cols, target, output.takes_floats));
                });
            }
        });
    }
}

/// Whether every zero point of some weights is 0 once they are signed.
unsafe fn are_all_zero(zeros: &View) -> bool {
    let mut space = crate::layout::Space::new(1);
    zeros.shape.iter().zip(zeros.strides).for_each(|(&size, &stride)| space.push(size, |_| stride));
    let (line, strides) = space.pop();
    (0..space.len()).all(|index| {
        let start = space.offset(index, 0);
        // SAFETY: the offsets are those of the view.
        (0..line as isize).fold(0, |all, at| all | unsafe { weight_zero(zeros, start + at * strides[0]) }) == 0
    })
}
