//! One instruction on small, plainly laid out tensors: the usual eager call, which compiling would take longer than.

use tensor_core::op::Instr;
use tensor_core::{DType, Result, Tensor};

use super::functions::{Call, Signature, Span, by_size, choose};
use super::interpret::{Operand, gather};
use crate::layout::View;
use crate::runtime::{Machine, Scratch};

/// The most elements of an operand that is first copied into rows: 16 KiB of `f32`, which stays in L1.
const MAX_COPIED: usize = 4096;

/// An input as a matrix with the rows and columns of the row-major `shape`, if it is one.
#[inline(always)]
fn as_matrix(input: &Tensor, shape: &[usize], cols: usize) -> Result<Option<Operand>> {
    let view = View::input(input)?;
    let (row_stride, col_stride) = match view.shape {
        _ if shape.len() <= 2 || view.rank() <= 1 => (view.stride(0, 2), view.stride(1, 2)),
        own if own == shape && input.layout().is_contiguous() => (cols as isize, 1),
        _ => return Ok(None),
    };
    Ok(Some(Operand { ptr: view.ptr, row_stride, col_stride }))
}

/// Runs a program that loads up to two operands and applies one function, and says whether it could.
///
/// # Safety
/// The program must have been checked against the tensors.
#[inline]
pub(crate) unsafe fn try_run(
    machine: &Machine,
    instrs: &[Instr],
    inputs: &[&Tensor],
    out: &mut Tensor,
) -> Result<bool> {
    let (loads, instr) = match instrs {
        [_, last @ Instr::Unary(_, 0)] => (&instrs[..1], *last),
        [_, _, last @ Instr::Binary(op, 0, 1)] if *op != tensor_core::op::Binary::Pow => (&instrs[..2], *last),
        _ => return Ok(false),
    };
    let Instr::Input(first) = loads[0] else { return Ok(false) };
    let (operand, len) = (inputs[first].dtype(), out.len());
    let signature = &Signature { instr, operand, result: out.dtype() };
    let (function, cost) = choose(signature);
    let is_small = machine.threads_for(super::cycles(len, cost + loads.len() + 3)) == 1;
    if !is_small || matches!(operand, DType::F16 | DType::BF16) || !out.layout().is_contiguous() {
        return Ok(false);
    }
    let out = View::output(out)?;
    let (size, mut cols) = (operand.size(), out.shape.last().copied().unwrap_or(1));
    let mut rows = len / cols;
    let (mut from, mut copies) = ([Span { ptr: out.ptr, stride: 0 }; 3], [None, None]);
    for ((load, span), copy) in loads.iter().zip(&mut from).zip(&mut copies) {
        // SAFETY: each copy holds the rows that are written to it, and an input is valid at the output's size.
        unsafe {
            match *load {
                Instr::Const(_, value) if cols <= MAX_COPIED => {
                    let (row, bits) = (copy.insert(Scratch::<u8>::new(cols * size)).ptr(), value.to_bits(operand));
                    by_size!(size, T => std::slice::from_raw_parts_mut(row.cast::<T>(), cols).fill(bits as T));
                    span.ptr = row;
                }
                Instr::Input(index) => match as_matrix(inputs[index], out.shape, cols)? {
                    Some(matrix) if matrix.col_stride == 1 || cols == 1 => {
                        *span = Span { ptr: matrix.ptr.cast_mut(), stride: matrix.row_stride * size as isize }
                    }
                    Some(matrix) if len <= MAX_COPIED => {
                        let ptr = copy.insert(Scratch::<u8>::new(len * size)).ptr();
                        gather(machine.isa, matrix, size, rows, cols, ptr, cols as isize);
                        *span = Span { ptr, stride: (cols * size) as isize };
                    }
                    _ => return Ok(false),
                },
                _ => return Ok(false),
            }
        }
    }
    let to = Span { ptr: out.ptr, stride: (cols * out.dtype.size()) as isize };
    if from[..loads.len()].iter().all(|span| span.stride == (cols * size) as isize) {
        (rows, cols) = (1, len);
    } else if cols < super::MIN_ROW && rows > 4 * super::MIN_ROW {
        return Ok(false);
    }
    // SAFETY: every span has these rows and columns.
    unsafe { function(&Call { isa: machine.isa, rows, cols, from, to, signature }) };
    Ok(true)
}
