//! The loops that copy matrices: one for each pattern of strides that has a quicker way than an element at a time.

use super::transpose::{SIDE, transpose};
use crate::layout::by_size;
use crate::simd::{Isa, Strided, dispatch};

/// A run of more bytes than this is left to `memmove`.
const LONG_RUN: usize = 1024;
/// The elements that the loops below read before they write any, which the compiler turns into shuffles.
const CHUNK: usize = 8;

/// `counts[0]` x `counts[1]` pairs of matrices, whose starts lie at these steps. Strides and steps count elements.
///
/// It is *valid* if each of those matrices is, at `rows` x `cols`, and a source overlaps a destination only by being the
/// very same matrix.
#[derive(Clone, Copy)]
pub(super) struct Stack<T = u8> {
    pub from: Strided<T>,
    pub to: Strided<T>,
    pub rows: usize,
    pub cols: usize,
    pub counts: [usize; 2],
    pub from_steps: [isize; 2],
    pub to_steps: [isize; 2],
}

impl Stack {
    /// # Safety
    /// The stack must be valid for elements of `size` bytes: 1, 2, 4 or 8.
    pub unsafe fn copy(mut self, isa: Isa, size: usize) {
        if self.to.col_stride != 1 && self.to.row_stride == 1 || self.cols == 1 {
            (self.from, self.to) = (self.from.transposed(), self.to.transposed());
            (self.rows, self.cols) = (self.cols, self.rows);
        }
        let Self { from, to, rows, cols, counts, from_steps, to_steps } = self;
        // SAFETY: each loop is given only the strides that it asks for, and a type of the elements' size.
        unsafe {
            if (from.col_stride, to.col_stride) == (1, 1) {
                let in_bytes = |stride: isize| stride * size as isize;
                let [from, to] = [from, to].map(|side| Strided { row_stride: in_bytes(side.row_stride), ..side });
                let [from_steps, to_steps] = [from_steps, to_steps].map(|steps| steps.map(in_bytes));
                return Self { from, to, rows, cols: cols * size, counts, from_steps, to_steps }.runs(isa);
            }
            by_size!(size, T => {
                let stack = Stack::<T> { from: from.cast(), to: to.cast(), rows, cols, counts, from_steps, to_steps };
                // Only floats' size is common enough to be worth its code for each instruction set.
                if const { size_of::<T>() == 4 } { stack.shuffle(isa) } else { stack.plain(isa) }
            })
        }
    }

    /// # Safety
    /// The stack must be valid, with contiguous rows on both sides.
    unsafe fn runs(&self, isa: Isa) {
        let len = self.cols;
        // SAFETY: every row has `len` bytes.
        dispatch!(isa, V => self.each_row(#[inline(always)] |from, to| unsafe { run(from, to, len) }))
    }
}

impl<T: Copy> Stack<T> {
    #[inline(always)]
    fn each_matrix(&self, copy: impl Fn(Strided<T>, Strided<T>)) {
        let Self { from, to, counts, from_steps, to_steps, .. } = *self;
        for outer in 0..counts[0] as isize {
            for inner in 0..counts[1] as isize {
                let moved = |side: Strided<T>, steps: [isize; 2]| Strided {
                    ptr: side.ptr.wrapping_offset(outer * steps[0] + inner * steps[1]),
                    ..side
                };
                copy(moved(from, from_steps), moved(to, to_steps));
            }
        }
    }

    #[inline(always)]
    fn each_row(&self, copy: impl Fn(*const T, *mut T)) {
        let rows = self.rows;
        self.each_matrix(
            #[inline(always)]
            |from, to| {
                for row in 0..rows {
                    copy(from.at(row, 0).ptr, to.at(row, 0).ptr.cast_mut());
                }
            },
        );
    }

    /// Weaves a few rows into one, or picks every few elements, and leaves any other pattern to [`Stack::plain`].
    ///
    /// # Safety
    /// The stack must be valid.
    #[inline(always)]
    unsafe fn shuffle(&self, isa: Isa) {
        let Self { from, to, rows, cols, .. } = *self;
        let weaves = from.row_stride == 1 && to.row_stride == cols as isize && rows >= CHUNK;
        // SAFETY: the guards are what each loop needs.
        unsafe {
            match (cols, from.col_stride) {
                _ if to.col_stride != 1 => self.plain(isa),
                (2, 0) if weaves => dispatch!(isa, V => self.weave::<2>(0)),
                (2, stride) if weaves => dispatch!(isa, V => self.weave::<2>(stride)),
                (3, stride) if weaves => dispatch!(isa, V => self.weave::<3>(stride)),
                (4, stride) if weaves => dispatch!(isa, V => self.weave::<4>(stride)),
                (CHUNK.., -1) => dispatch!(isa, V => self.pick::<-1>()),
                (CHUNK.., 0) => dispatch!(isa, V => self.pick::<0>()),
                (CHUNK.., 2) => dispatch!(isa, V => self.pick::<2>()),
                (CHUNK.., 3) => dispatch!(isa, V => self.pick::<3>()),
                (CHUNK.., 4) => dispatch!(isa, V => self.pick::<4>()),
                _ => self.plain(isa),
            }
        }
    }

    /// # Safety
    /// The stack must be valid, with `COLS` columns and at least [`CHUNK`] rows. The source's columns must be contiguous
    /// and `col_stride` apart,
    /// and the destination dense.
    #[inline(always)]
    #[allow(clippy::needless_range_loop)]
    unsafe fn weave<const COLS: usize>(&self, col_stride: isize) {
        let rows = self.rows;
        self.each_matrix(
            #[inline(always)]
            |from, to| {
                for row in (0..rows).step_by(CHUNK) {
                    // The last chunk may overlap the one before it.
                    let row = row.min(rows - CHUNK);
                    // SAFETY: the chunk ends within the rows.
                    unsafe {
                        let column = |col: usize| from.ptr.offset(col as isize * col_stride).add(row);
                        let mut woven = [[*from.ptr; COLS]; CHUNK];
                        for col in 0..COLS {
                            for i in 0..CHUNK {
                                woven[i][col] = *column(col).add(i);
                            }
                        }
                        to.ptr.cast_mut().add(row * COLS).cast::<[[T; COLS]; CHUNK]>().write(woven);
                    }
                    // This keeps the compiler from vectorising across chunks, which it would do with gathers.
                    std::hint::black_box(());
                }
            },
        );
    }

    /// # Safety
    /// The stack must be valid, with column strides of `STRIDE` and 1.
    #[inline(always)]
    unsafe fn pick<const STRIDE: isize>(&self) {
        let cols = self.cols as isize;
        self.each_row(
            #[inline(always)]
            |from, to| {
                // SAFETY: each row has `cols` elements, which is at least one.
                unsafe {
                    let first = *from;
                    for col in 0..cols {
                        to.offset(col).write(if STRIDE == 0 { first } else { *from.offset(col * STRIDE) });
                    }
                }
            },
        );
    }

    /// # Safety
    /// The stack must be valid.
    #[inline(never)]
    unsafe fn plain(&self, isa: Isa) {
        let Self { from, to, rows, cols, .. } = *self;
        // SAFETY: the guards are what each loop needs, and the last two stay within the rows and the columns.
        unsafe {
            if (from.row_stride, to.col_stride) == (1, 1) && from.col_stride != 0 && rows.min(cols) >= SIDE {
                self.each_matrix(|from, to| transpose(isa, from, to, rows, cols));
            } else if (from.col_stride, to.col_stride) == (0, 1) && cols >= CHUNK {
                self.pick::<0>();
            } else if cols < CHUNK && rows > cols {
                /// The rows that are copied a column at a time, and stay in L1 meanwhile.
                const ROWS: usize = 128;
                self.each_matrix(|from, to| {
                    for first in (0..rows).step_by(ROWS) {
                        for col in 0..cols {
                            let (from, to) = (from.at(first, col).transposed(), to.at(first, col).transposed());
                            strided_row(from, to, ROWS.min(rows - first));
                        }
                    }
                });
            } else {
                self.each_matrix(|from, to| {
                    (0..rows).for_each(|row| strided_row(from.at(row, 0), to.at(row, 0), cols))
                });
            }
        }
    }
}

/// # Safety
/// Both matrices must be valid at one row of `len`.
#[inline(always)]
unsafe fn strided_row<T: Copy>(from: Strided<T>, to: Strided<T>, len: usize) {
    for col in 0..len {
        // SAFETY: the column is within the row. A volatile write keeps the compiler from making variants of the loop.
        unsafe { to.at(0, col).ptr.cast_mut().write_volatile(*from.at(0, col).ptr) };
    }
}

/// Copies `len` bytes. A short run takes less time than a call of `memmove` would.
///
/// # Safety
/// Both runs must have `len` bytes. They may overlap only by being the very same.
#[inline(always)]
pub(crate) unsafe fn run(from: *const u8, to: *mut u8, len: usize) {
    /// # Safety
    /// Both runs must have `N` bytes from `at` on.
    #[inline(always)]
    unsafe fn piece<const N: usize>(from: *const u8, to: *mut u8, at: usize) {
        // SAFETY: arrays of bytes need no alignment.
        unsafe { to.add(at).cast::<[u8; N]>().write(*from.add(at).cast()) }
    }
    // SAFETY: each piece ends within `len`. The last may overlap the one before.
    unsafe {
        match len {
            LONG_RUN.. => to.copy_from(from, len),
            32.. => {
                let mut at = 0;
                while at + 32 < len {
                    piece::<32>(from, to, at);
                    at += 32;
                    // This keeps the compiler from calling `memmove`.
                    std::hint::black_box(());
                }
                piece::<32>(from, to, len - 32);
            }
            16.. => [0, len - 16].into_iter().for_each(|at| piece::<16>(from, to, at)),
            8.. => [0, len - 8].into_iter().for_each(|at| piece::<8>(from, to, at)),
            4.. => [0, len - 4].into_iter().for_each(|at| piece::<4>(from, to, at)),
            1.. => [0, len / 2, len - 1].into_iter().for_each(|at| piece::<1>(from, to, at)),
            0 => {}
        }
    }
}
