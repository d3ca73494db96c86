//! Runs compiled steps over matrices, a cache-sized tile at a time.

use smallvec::SmallVec;

use super::compile::{Action, Code};
use super::functions::{Call, Span, by_size};
use crate::runtime::Scratch;
use crate::simd::{Isa, Strided, copy_matrix, dispatch};

/// The elements in a tile. At 4 KiB a value, the few that are live stay in L1, and a step's overhead is under a tenth.
pub(super) const TILE: usize = 1024;
/// The side of a square tile, for operands whose rows are not contiguous.
const SQUARE: usize = 32;

/// An operand of a program: a matrix whose strides count its own elements.
///
/// It is *valid* at a size if it would be as a [`Strided`] matrix of those elements.
pub(crate) type Operand = Strided<u8>;

#[inline(always)]
fn corner(operand: &Operand, size: usize, row: usize, col: usize) -> Operand {
    let offset = row as isize * operand.row_stride + col as isize * operand.col_stride;
    Strided { ptr: operand.ptr.wrapping_offset(offset * size as isize), ..*operand }
}

/// Copies elements of `size` bytes into rows that are `to_stride` elements apart.
///
/// # Safety
/// `size` must be 1, 2, 4 or 8, `from` valid at `rows` x `cols`, and `to` have room for the rows. The two may overlap
/// only by being the very same matrix.
pub(super) unsafe fn gather(
    isa: Isa,
    from: Operand,
    size: usize,
    rows: usize,
    cols: usize,
    to: *mut u8,
    to_stride: isize,
) {
    let Strided { ptr, row_stride, col_stride } = from;
    // SAFETY: each branch moves just those `rows` x `cols` elements, as a type of their size.
    unsafe {
        if col_stride == 0 {
            by_size!(size, T => for row in 0..rows as isize {
                let (value, to) = (*ptr.cast::<T>().offset(row * row_stride), to.cast::<T>().offset(row * to_stride));
                (0..cols).for_each(|col| to.add(col).write(value));
            })
        } else if col_stride == 1 && (size != 4 || cols > 256) {
            for row in 0..rows {
                to.offset(row as isize * to_stride * size as isize)
                    .copy_from(corner(&from, size, row, 0).ptr, cols * size);
            }
        } else if size == 4 {
            let from = Strided { ptr: ptr.cast::<f32>(), row_stride, col_stride };
            dispatch!(isa, V => copy_matrix::<V, f32>(from, rows, cols, to.cast(), to_stride));
        } else {
            by_size!(size, T => {
                let from = Strided { ptr: ptr.cast::<T>(), row_stride, col_stride };
                dispatch!(Isa::Baseline, V => copy_matrix::<V, T>(from, rows, cols, to.cast(), to_stride))
            })
        }
    }
}

impl Code {
    /// Runs the program at each position of `rows` x `cols`, of which there must be some.
    ///
    /// # Safety
    /// There must be an [`Operand`] for each input and then the output, valid at that size and of the type compiled
    /// for. The output may overlap an input only by being the very same matrix, with the same element size.
    pub unsafe fn run(&self, isa: Isa, operands: &[Operand], rows: usize, cols: usize) {
        let (out, out_size) = (&operands[operands.len() - 1], usize::from(self.sizes[operands.len() - 1]));
        let across = rows > 1 && operands.iter().any(|operand| operand.row_stride == 1 && operand.col_stride.abs() > 1);
        let copied = self.copied_operand().filter(|_| out.col_stride == 1);
        if let (Some(from), false) = (copied, across) {
            // SAFETY: a plain copy has the output's type, and the output's rows are contiguous.
            return unsafe { gather(isa, operands[from], out_size, rows, cols, out.ptr.cast_mut(), out.row_stride) };
        }
        let tile_cols = cols.min(if across { (TILE / rows.min(SQUARE)) & !7 } else { TILE });
        let tile_rows = if rows == 1 { 1 } else { rows.min(TILE / tile_cols) };
        // An odd number of cache lines, so that slots fall in different sets.
        let slot_bytes = ((tile_rows * tile_cols).div_ceil(8) | 1) * 64;
        let slots = Scratch::<u8>::new(self.slots * slot_bytes);
        let mut values: SmallVec<[Span; 16]> =
            SmallVec::from_elem(Span { ptr: slots.ptr(), stride: 0 }, self.steps.len());
        let values = &mut values[..];

        let (mut row, mut col) = (0, 0);
        while row < rows {
            let (height, width, first) = (tile_rows.min(rows - row), tile_cols.min(cols - col), row == 0 && col == 0);
            let to = corner(out, out_size, row, col);
            let direct = Span { ptr: to.ptr.cast_mut(), stride: to.row_stride * out_size as isize };
            // SAFETY: a slot holds a tile of the widest type, and the first tile is the largest.
            unsafe {
                if let Some(from) = copied {
                    gather(
                        isa,
                        corner(&operands[from], out_size, row, col),
                        out_size,
                        height,
                        width,
                        direct.ptr,
                        to.row_stride,
                    );
                } else {
                    let mut stored = false;
                    for (index, step) in self.steps.iter().enumerate() {
                        let size = step.dtype.size();
                        let slot =
                            Span { ptr: slots.ptr().add(step.slot * slot_bytes), stride: (width * size) as isize };
                        values[index] = match &step.action {
                            &Action::Constant(bits) => {
                                if first {
                                    by_size!(size, T => for col in 0..width {
                                        slot.row::<T>(0).add(col).write(bits as T);
                                    });
                                }
                                Span { stride: 0, ..slot }
                            }
                            &Action::Load(operand) => {
                                let from = corner(&operands[operand], size, row, col);
                                if from.col_stride == 1 || cols == 1 {
                                    let span =
                                        Span { ptr: from.ptr.cast_mut(), stride: from.row_stride * size as isize };
                                    if from.row_stride.unsigned_abs() > cols {
                                        span.prefetch(height..(2 * height).min(rows - row), width * size);
                                    }
                                    span
                                } else if from.row_stride == 0 {
                                    if first || (from.col_stride != 0 && tile_cols < cols) {
                                        gather(isa, from, size, 1, width, slot.ptr, 0);
                                    }
                                    Span { stride: 0, ..slot }
                                } else {
                                    gather(isa, from, size, height, width, slot.ptr, width as isize);
                                    slot
                                }
                            }
                            Action::Apply(function, signature, from) => {
                                stored = index == self.result
                                    && index + 1 == self.steps.len()
                                    && (to.col_stride == 1 || cols == 1);
                                let to = if stored { direct } else { slot };
                                function(&Call {
                                    isa,
                                    rows: height,
                                    cols: width,
                                    from: from.map(|value| values[value]),
                                    to,
                                    signature,
                                });
                                to
                            }
                        };
                    }
                    if !stored {
                        let result = values[self.result];
                        by_size!(out_size, T => scatter::<T>(result, height, width, direct, to.col_stride));
                    }
                }
            }
            (row, col) = if col + width < cols { (row, col + width) } else { (row + height, 0) };
        }
    }
}

/// Copies a tile to rows whose elements are `col_stride` apart.
///
/// # Safety
/// `from` must have `rows` x `cols` elements of `T`, and `to` room for them at that stride.
unsafe fn scatter<T: Copy>(from: Span, rows: usize, cols: usize, to: Span, col_stride: isize) {
    for row in 0..rows {
        let (from, to) = (from.row::<T>(row), to.row::<T>(row));
        // SAFETY: both branches stop at `cols`, and the first allows for overlap.
        unsafe {
            if col_stride == 1 {
                to.copy_from(from, cols);
            } else {
                (0..cols).for_each(|col| to.offset(col as isize * col_stride).write(*from.add(col)));
            }
        }
    }
}
