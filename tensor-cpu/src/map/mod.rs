//! Scalar programs over broadcast operands, run by a vector interpreter. This file lays a map out as matrices.

mod compile;
mod epilogue;
mod floats;
mod functions;
mod idioms;
mod interpret;
mod loops;
pub(crate) mod single;

use std::ops::Range;

use smallvec::SmallVec;
use tensor_core::op::Instr;

pub(crate) use self::compile::Code;
pub(crate) use self::epilogue::{Bound, Epilogue, Lining};
pub(crate) use self::floats::Floats;
pub(crate) use self::functions::{read_scalar, write_scalar};
pub(crate) use self::interpret::Operand;
use self::interpret::TILE;
use crate::copy;
use crate::layout::{Space, Strides, View};
use crate::runtime::Machine;
use crate::simd::LINE;

/// Rows shorter than this leave most lanes idle, so they are copied together.
const MIN_ROW: usize = 8;
/// With fewer rows than this, and more than so many columns, threads share out the columns.
const FEW_ROWS: usize = 64;
const UNIT_COLS: usize = 4 * TILE;

/// What `len` elements of this cost weigh in the choice of threads. It is half their time, because much of a small map's
/// gain from another core is lost in moving its operands there.
#[inline]
fn cycles(len: usize, cost: usize) -> usize {
    len.saturating_mul(cost) / 16
}

/// How a map walks its operands: as a batch of matrices, which are cut into units of work along their rows or columns.
pub(crate) struct Walk {
    matrices: Space,
    rows: usize,
    cols: usize,
    row_strides: Strides,
    col_strides: Strides,
    /// Whether some operand is contiguous down the columns, and so is read in squares.
    is_across: bool,
}

impl Walk {
    /// For operands with the shapes and strides of `views`. The last is the output, to which the others broadcast.
    pub fn new(views: &[View]) -> Self {
        let out = &views[views.len() - 1];
        let mut matrices = Space::new(views.len());
        for axis in out.order() {
            matrices.push(out.shape[axis], |operand| views[operand].stride(axis, out.rank()));
        }
        let (cols, col_strides) = matrices.pop();
        let strided = (0..views.len()).find(|&operand| col_strides[operand].abs() > 1);
        let across =
            strided.and_then(|operand| (0..matrices.rank()).rfind(|&axis| matrices.stride(axis, operand) == 1));
        // Each matrix costs some set-up, so the rows are the innermost axis that fills a tile, or else the longest.
        let longest = || (0..matrices.rank()).max_by_key(|&axis| (matrices.size(axis) * cols).min(TILE));
        let (rows, row_strides) = match across.or_else(longest) {
            Some(axis) => matrices.remove(axis),
            None => matrices.pop(),
        };
        Self { matrices, rows, cols, row_strides, col_strides, is_across: across.is_some() }
    }

    /// Runs `code` at each position of the output.
    ///
    /// # Safety
    /// As for [`run`], and the views must be shaped and strided as those that the walk was made for.
    pub unsafe fn run(&self, machine: &Machine, code: &Code, views: &[View]) {
        let Self { rows, cols, .. } = *self;
        let matrices = self.matrices.len();
        if matrices * rows * cols == 0 {
            return;
        }
        if let Some(operand) = code.copied_operand().filter(|_| matrices * rows > 1) {
            // SAFETY: a plain copy has the output's type.
            return unsafe { copy::tensor(machine, views[operand], views[views.len() - 1]) };
        }
        let run = |matrix: usize, rows: Range<usize>, cols: Range<usize>| {
            let mut operands = SmallVec::<[Operand; 8]>::new();
            for (operand, view) in views.iter().enumerate() {
                let (row_stride, col_stride) = (self.row_strides[operand], self.col_strides[operand]);
                let within = rows.start as isize * row_stride + cols.start as isize * col_stride;
                operands.push(Operand {
                    ptr: view.at(self.matrices.offset(matrix, operand) + within),
                    row_stride,
                    col_stride,
                });
            }
            // SAFETY: the matrices are parts of the views, and each is run once.
            unsafe { code.run(machine.isa, &operands, rows.len(), cols.len()) }
        };
        let cycles = cycles(matrices * rows * cols, code.cost + views.len());
        if machine.threads_for(cycles) == 1 {
            return (0..matrices).for_each(|matrix| run(matrix, 0..rows, 0..cols));
        }
        let by_cols = cols > UNIT_COLS && rows < FEW_ROWS;
        let (unit, end) = if by_cols { (TILE, cols) } else { (if self.is_across { LINE } else { 1 }, rows) };
        let units = end.div_ceil(unit);
        machine.parallel_ranges(matrices * units, cycles, &|mut range| {
            while !range.is_empty() {
                let (matrix, first) = (range.start / units, range.start % units);
                let count = range.len().min(units - first);
                let cut = first * unit..end.min((first + count) * unit);
                if by_cols {
                    run(matrix, 0..rows, cut)
                } else {
                    run(matrix, cut, 0..cols)
                }
                range.start += count;
            }
        });
    }
}

/// Runs `code` at each position of the last view, its output, to which the others broadcast.
///
/// # Safety
/// The views must be valid and of the types that `code` was compiled for, and the inputs must broadcast to the output.
/// The output may overlap an input only by being the very same view, with the same element size.
pub(crate) unsafe fn run(machine: &Machine, code: &Code, views: &[View]) {
    // SAFETY: the walk is made for these very views.
    unsafe { Walk::new(views).run(machine, code, views) }
}

/// Copies `from`, cast to the type of `to`.
///
/// # Safety
/// The views must be valid, and not overlap. `from` must broadcast to `to`, and be of its type, which a map
/// [handles](Code::handles), or of one that can be cast to it.
pub(crate) unsafe fn convert(machine: &Machine, from: View, to: View) {
    // SAFETY: the code is compiled for just these two types, and `from` broadcasts to `to`.
    unsafe { run(machine, &Code::new(&[Instr::Input(0)], |_| from.dtype, 1, to.dtype, None), &[from, to]) }
}
