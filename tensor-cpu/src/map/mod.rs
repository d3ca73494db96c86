//! Scalar programs over broadcast operands, run by a vector interpreter. This file lays a map out as matrices.

mod compile;
mod epilogue;
mod functions;
mod idioms;
mod interpret;
pub(crate) mod single;

use smallvec::SmallVec;
use tensor_core::op::Instr;

pub(crate) use self::compile::Code;
pub(crate) use self::epilogue::{Bound, Epilogue};
pub(crate) use self::functions::{by_size, read_scalar, write_scalar};
pub(crate) use self::interpret::Operand;
use self::interpret::TILE;
use crate::layout::{Space, View};
use crate::runtime::Machine;

/// Rows shorter than this leave most lanes idle, so the loop runs down the columns instead.
const MIN_ROW: usize = 6;
/// The columns in a unit of work, when rows are too few to share out.
const UNIT_COLS: usize = 4 * TILE;

/// What `len` elements of this cost weigh in the choice of threads. It is half their time, because much of a small map's
/// gain from another core is lost in moving its operands there.
#[inline]
fn cycles(len: usize, cost: usize) -> usize {
    len.saturating_mul(cost) / 16
}

/// Runs `code` at each position of the last view, its output, to which the others broadcast.
///
/// # Safety
/// The views must be valid and of the types compiled for, and the output must overlap neither itself nor an input.
pub(crate) unsafe fn run(machine: &Machine, code: &Code, views: &[View]) {
    let out = &views[views.len() - 1];
    let len = out.len();
    let cycles = cycles(len, code.cost + views.len());
    if len == 0 {
        return;
    }
    let mut space = Space::new(views.len());
    for axis in out.order() {
        space.push(out.shape[axis], |operand| views[operand].stride(axis, out.rank()));
    }
    let (mut cols, mut col_strides) = space.pop();
    // An operand that is contiguous along some other axis is read in squares that include that axis.
    let strided = (0..views.len()).find(|&operand| col_strides[operand].abs() > 1);
    let across = strided.and_then(|operand| (0..space.rank()).rfind(|&axis| space.stride(axis, operand) == 1));
    let (mut rows, mut row_strides) = across.map(|axis| space.remove(axis)).unwrap_or_else(|| space.pop());
    if cols < MIN_ROW && rows > 4 * cols {
        (rows, cols) = (cols, rows);
        std::mem::swap(&mut row_strides, &mut col_strides);
    }

    let run = |matrix: usize, row: usize, rows: usize, col: usize, cols: usize| {
        let operands = views.iter().zip(&row_strides).zip(&col_strides).enumerate();
        let operands: SmallVec<[Operand; 8]> = operands
            .map(|(operand, ((view, &row_stride), &col_stride))| {
                let offset = space.offset(matrix, operand) + row as isize * row_stride + col as isize * col_stride;
                Operand { ptr: view.at(offset), row_stride, col_stride }
            })
            .collect();
        // SAFETY: the matrices are parts of the views, and each is run once.
        unsafe { code.run(machine.isa, &operands, rows, cols) }
    };
    let matrices = space.len();
    if machine.threads_for(cycles) == 1 {
        return (0..matrices).for_each(|matrix| run(matrix, 0, rows, 0, cols));
    }
    let by_cols = cols > UNIT_COLS && rows < 64;
    let (unit, end) = if by_cols { (TILE, cols) } else { (if across.is_some() { 16 } else { 1 }, rows) };
    let units = end.div_ceil(unit);
    machine.parallel_ranges(matrices * units, cycles, &|mut range| {
        while !range.is_empty() {
            let (matrix, first) = (range.start / units, range.start % units);
            let count = range.len().min(units - first);
            let (start, len) = (first * unit, (count * unit).min(end - first * unit));
            if by_cols {
                run(matrix, 0, rows, start, len)
            } else {
                run(matrix, start, len, 0, cols)
            }
            range.start += count;
        }
    });
}

/// Copies `from`, cast to the type of `to`.
///
/// # Safety
/// As for [`run`].
pub(crate) unsafe fn convert(machine: &Machine, from: View, to: View) {
    // SAFETY: the caller's contract.
    unsafe { run(machine, &Code::new(&[Instr::Input(0)], |_| from.dtype, 1, to.dtype, None), &[from, to]) }
}
