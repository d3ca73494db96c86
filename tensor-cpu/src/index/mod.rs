//! Gather and scatter.

use std::sync::OnceLock;

use tensor_core::op::Reduction;
use tensor_core::{DType, Error, Result};

use crate::layout::{Space, View};
use crate::map::{by_size, read_scalar, write_scalar};
use crate::runtime::Machine;

/// Rows of a dense tensor, and for each element the position that its index selects in another.
struct Lookup<'a> {
    indices: View<'a>,
    axis: usize,
    /// The size and stride of the axis that the indices select along.
    size: usize,
    stride: isize,
    /// Its operands are the tensor that is walked, the one that is indexed, and the indices.
    rows: Space,
    len: usize,
    steps: [isize; 3],
}

impl<'a> Lookup<'a> {
    fn new(walked: View, indexed: View, indices: View<'a>, axis: usize) -> Self {
        let (mut rows, rank) = (Space::new(3), walked.rank());
        for (other, &size) in walked.shape.iter().enumerate() {
            let fixed = if other == axis { 0 } else { indexed.stride(other, rank) };
            let strides = [walked.strides[other], fixed, indices.stride(other, rank)];
            rows.push(size, |operand| strides[operand]);
        }
        let (len, steps) = rows.pop();
        let (size, stride) = (indexed.shape[axis], indexed.strides[axis]);
        Self { indices, axis, size, stride, rows, len, steps: [steps[0], steps[1], steps[2]] }
    }

    /// The offset that the index at `at` selects, or that index if it is out of range.
    ///
    /// # Safety
    /// The indices must be a valid view of `i64` or `i32`, with an element at offset `at`.
    #[inline(always)]
    unsafe fn select(&self, at: isize) -> Result<isize, i64> {
        // SAFETY: `at` is the offset of an index, and each arm reads the indices' own type.
        let index = unsafe {
            match self.indices.dtype {
                DType::I64 => *self.indices.ptr.cast::<i64>().offset(at),
                _ => (*self.indices.ptr.cast::<i32>().offset(at)).into(),
            }
        };
        let position = if index < 0 { index + self.size as i64 } else { index };
        if (position as u64) < self.size as u64 { Ok(position as isize * self.stride) } else { Err(index) }
    }

    /// Calls `visit` with the offsets in the walked and the indexed tensor, and the length, of each run of a row that
    /// is contiguous in both.
    ///
    /// # Safety
    /// The indices must be valid, the lookup made from views that fit its op, and the row and the columns must exist.
    #[inline(always)]
    unsafe fn visit(
        &self,
        row: usize,
        cols: std::ops::Range<usize>,
        mut visit: impl FnMut(isize, isize, usize),
    ) -> Result<(), i64> {
        let [walked, indexed, index] =
            [0, 1, 2].map(|i| self.rows.offset(row, i) + cols.start as isize * self.steps[i]);
        // SAFETY: the offsets are within the views.
        unsafe {
            if self.steps == [1, 1, 0] {
                visit(walked, indexed + self.select(index)?, cols.len());
            } else {
                for col in 0..cols.len() as isize {
                    visit(
                        walked + col * self.steps[0],
                        indexed + col * self.steps[1] + self.select(index + col * self.steps[2])?,
                        1,
                    );
                }
            }
        }
        Ok(())
    }

    fn out_of_range(&self, index: i64) -> Error {
        Error::Index(format!("index {index} is out of range for axis {} of size {}", self.axis, self.size))
    }
}

/// # Safety
/// `from` must have `len` elements, and `to` room for as many, elsewhere.
#[inline(always)]
unsafe fn copy<T: Copy>(from: *const T, to: *mut T, len: usize) {
    // SAFETY: both branches move `len` elements between runs that do not overlap.
    unsafe { if len == 1 { to.write(*from) } else { to.copy_from_nonoverlapping(from, len) } }
}

/// # Safety
/// The views must be valid and fit the op, with elements of 1, 2, 4 or 8 bytes.
pub(crate) unsafe fn gather(machine: &Machine, axis: usize, data: View, indices: View, out: View) -> Result<()> {
    let lookup = Lookup::new(out, data, indices, axis);
    let (count, len, failure) = (out.len(), lookup.len, OnceLock::new());
    let cycles = if lookup.steps == [1, 1, 0] { count / 3 } else { count * 3 };
    machine.parallel_ranges(count, cycles, &|mut range| {
        by_size!(out.dtype.size(), T => while !range.is_empty() {
            let (row, col) = (range.start / len, range.start % len);
            let cols = col..len.min(col + range.len());
            range.start += cols.len();
            let (from, to) = (data.at(0).cast::<T>(), out.at(0).cast::<T>());
            // SAFETY: the lookup gives checked offsets, and each task writes its own elements.
            let outcome =
                unsafe { lookup.visit(row, cols, |at, source, len| copy(from.offset(source), to.offset(at), len)) };
            if let Err(index) = outcome {
                failure.get_or_init(|| index);
                return;
            }
        })
    });
    failure.into_inner().map_or(Ok(()), |index| Err(lookup.out_of_range(index)))
}

/// # Safety
/// As for [`gather`]. `out` holds the data already.
pub(crate) unsafe fn scatter(
    axis: usize,
    combine: Option<Reduction>,
    indices: View,
    updates: View,
    out: View,
) -> Result<()> {
    if updates.len() == 0 {
        return Ok(());
    }
    let (lookup, dtype) = (Lookup::new(updates, out, indices, axis), out.dtype);
    // SAFETY: the lookup gives checked offsets.
    let update_row = |row: usize| unsafe {
        match combine {
            None => by_size!(dtype.size(), T => lookup.visit(row, 0..lookup.len, |from, to, len| {
                copy(updates.ptr.cast::<T>().offset(from), out.ptr.cast::<T>().offset(to), len);
            })),
            Some(Reduction::Sum) if dtype == DType::F32 => lookup.visit(row, 0..lookup.len, |from, to, len| {
                let (from, to) = (updates.floats().offset(from), out.floats().offset(to));
                (0..len).for_each(|i| *to.add(i) += *from.add(i));
            }),
            Some(op) => lookup.visit(row, 0..lookup.len, |from, to, len| {
                for (from, to) in (0..len as isize).map(|i| (updates.at(from + i), out.at(to + i))) {
                    write_scalar(op.binary().eval(read_scalar(to, dtype), read_scalar(from, dtype)), to, dtype);
                }
            }),
        }
    };
    (0..lookup.rows.len()).try_for_each(update_row).map_err(|index| lookup.out_of_range(index))
}
