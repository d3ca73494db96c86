//! Copying a strided matrix into rows.

use super::Vector;

/// A matrix in memory, with strides in elements.
///
/// It is *valid* at `rows` x `cols` if, for as long as it is used, each of those positions leads through the strides to
/// an element that nothing else writes.
#[derive(Clone, Copy)]
pub(crate) struct Strided<T = f32> {
    pub ptr: *const T,
    pub row_stride: isize,
    pub col_stride: isize,
}

impl<T> Strided<T> {
    /// Contiguous rows that start `pitch` elements apart.
    #[inline(always)]
    pub fn rows(ptr: *const T, pitch: usize) -> Self {
        Self { ptr, row_stride: pitch as isize, col_stride: 1 }
    }

    /// The matrix that starts at this row and column.
    #[inline(always)]
    pub fn at(self, row: usize, col: usize) -> Self {
        Self { ptr: self.ptr.wrapping_offset(row as isize * self.row_stride + col as isize * self.col_stride), ..self }
    }

    /// The same strides over elements of another type, which they then count.
    #[inline(always)]
    pub fn cast<U>(self) -> Strided<U> {
        Strided { ptr: self.ptr.cast(), row_stride: self.row_stride, col_stride: self.col_stride }
    }

    #[inline(always)]
    pub fn transposed(self) -> Self {
        Self { ptr: self.ptr, row_stride: self.col_stride, col_stride: self.row_stride }
    }
}

/// Copies `rows` x `cols` elements into rows that are `to_stride` apart.
///
/// # Safety
/// `from` must be valid at that size, and `to` must have room for the rows. The two may overlap only by being the very
/// same matrix.
#[inline(always)]
pub(crate) unsafe fn copy_matrix<V: Vector, T: Copy>(
    from: Strided<T>,
    rows: usize,
    cols: usize,
    to: *mut T,
    to_stride: isize,
) {
    // SAFETY: every access is to an element of one of the two matrices; 4-byte elements move as bits.
    unsafe {
        let (mut done_rows, mut done_cols) = (0, 0);
        if size_of::<T>() == 4 && from.col_stride == 1 {
            for row in 0..rows {
                let (from, to) = (from.at(row, 0).ptr, to.offset(row as isize * to_stride));
                for col in (0..cols).step_by(V::LANES) {
                    V::load_upto(from.add(col).cast(), cols - col).store_upto(to.add(col).cast(), cols - col);
                }
            }
            return;
        } else if size_of::<T>() == 4 && from.row_stride == 1 {
            (done_rows, done_cols) = (rows / 8 * 8, cols / 8 * 8);
            for col in (0..done_cols).step_by(8) {
                for row in (0..done_rows).step_by(8) {
                    let to = to.offset(row as isize * to_stride).add(col);
                    V::transpose_8x8(from.at(row, col).ptr.cast(), from.col_stride, to.cast(), to_stride);
                }
            }
        }
        for row in if done_cols == cols { done_rows } else { 0 }..rows {
            for col in if row < done_rows { done_cols } else { 0 }..cols {
                *to.offset(row as isize * to_stride).add(col) = *from.at(row, col).ptr;
            }
        }
    }
}
