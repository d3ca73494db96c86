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
        if size_of::<T>() == 4 && from.col_stride == 1 {
            for row in 0..rows {
                let (from, to) = (from.at(row, 0).ptr, to.offset(row as isize * to_stride));
                for col in (0..cols).step_by(V::LANES) {
                    V::load_upto(from.add(col).cast(), cols - col).store_upto(to.add(col).cast(), cols - col);
                }
            }
            return;
        } else if size_of::<T>() == 4 && from.row_stride == 1 && rows.min(cols) >= 8 {
            // A last block overlaps the one before it rather than pass the edge, and copies some elements again.
            for col in (0..cols).step_by(8) {
                for row in (0..rows).step_by(8) {
                    let (row, col) = (row.min(rows - 8), col.min(cols - 8));
                    let to = to.offset(row as isize * to_stride).add(col);
                    V::transpose_8x8(from.at(row, col).ptr.cast(), from.col_stride, to.cast(), to_stride);
                }
            }
            return;
        }
        for row in 0..rows {
            for col in 0..cols {
                *to.offset(row as isize * to_stride).add(col) = *from.at(row, col).ptr;
            }
        }
    }
}

/// Writes the transpose of an 8 x 8 block of elements of 1 or 2 bytes.
///
/// # Safety
/// Each pointer must have 8 rows of 8 elements, its stride apart, and the two blocks must not overlap.
#[cfg(target_arch = "x86_64")]
#[inline(always)]
pub(crate) unsafe fn transpose_narrow<T>(from: *const T, from_stride: isize, to: *mut T, to_stride: isize) {
    use std::arch::x86_64::*;
    let (from, to) =
        (|row: isize| from.wrapping_offset(row * from_stride), |row: isize| to.wrapping_offset(row * to_stride));
    // Weaving each row of the first half with its fellow in the second, three times over, transposes them.
    // SAFETY: SSE2 is part of x86-64, and each access is to one row.
    unsafe {
        if size_of::<T>() == 1 {
            let row = |row: isize| _mm_loadu_si64(from(row).cast());
            let weave = |[a, b, c, d]: [__m128i; 4]| {
                [_mm_unpacklo_epi8(a, c), _mm_unpackhi_epi8(a, c), _mm_unpacklo_epi8(b, d), _mm_unpackhi_epi8(b, d)]
            };
            let once = |first: isize| _mm_unpacklo_epi8(row(first), row(first + 4));
            for (pair, row) in weave(weave([once(0), once(1), once(2), once(3)])).into_iter().zip([0, 2, 4, 6]) {
                _mm_storeu_si64(to(row).cast(), pair);
                _mm_storeu_si64(to(row + 1).cast(), _mm_unpackhi_epi64(pair, pair));
            }
        } else {
            let mut rows = [_mm_setzero_si128(); 8];
            for (row, index) in rows.iter_mut().zip(0..) {
                *row = _mm_loadu_si128(from(index).cast());
            }
            for _ in 0..3 {
                let old = rows;
                for index in 0..4 {
                    rows[2 * index] = _mm_unpacklo_epi16(old[index], old[index + 4]);
                    rows[2 * index + 1] = _mm_unpackhi_epi16(old[index], old[index + 4]);
                }
            }
            for (row, index) in rows.into_iter().zip(0..) {
                _mm_storeu_si128(to(index).cast(), row);
            }
        }
    }
}
