//! One instruction on small, plainly laid out tensors: the usual eager call, which compiling would take longer than.

use tensor_core::op::{Binary, Instr};
use tensor_core::{DType, Result, Tensor};

use super::functions::choose;
use super::interpret::Operand;
use super::loops::{Call, Signature, Span};
use crate::copy;
use crate::layout::{View, by_size};
use crate::runtime::{Machine, Scratch};
use crate::simd::Isa;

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

/// Applies a function from `f32` to `f32` to operands as long as `out`, and says whether it could.
pub(crate) fn try_floats(isa: Isa, instr: Instr, operands: [&[f32]; 2], out: &mut [f32]) -> bool {
    const F32: DType = DType::F32;
    let (result, registers) = match instr {
        Instr::Unary(op, a) => (op.result(F32), [a, a]),
        Instr::Binary(op, a, b) if op != Binary::Pow => (op.result(F32, F32), [a, b]),
        _ => return false,
    };
    let [Some(a), Some(b)] = registers.map(|register| operands.get(register)?.get(..out.len())) else { return false };
    if !matches!(result, Ok(F32)) {
        return false;
    }
    let span = |ptr: *mut f32| Span { ptr: ptr.cast(), stride: 0 };
    let (signature, to) = (&Signature::new(instr, F32, F32), span(out.as_mut_ptr()));
    let from = [span(a.as_ptr().cast_mut()), span(b.as_ptr().cast_mut()), to];
    let Some((function, _)) = choose(signature) else { return false };
    // SAFETY: every span has these elements, and only `to` is written.
    unsafe { function(&Call { isa, rows: 1, cols: out.len(), from, to, signature }) };
    true
}

/// Runs a program that loads up to two operands and applies one function, and says whether it could.
///
/// # Safety
/// The tensors must fit the program, and `out` must have elements and be an output that core has handed over.
#[inline]
pub(crate) unsafe fn try_run(
    machine: &Machine,
    instrs: &[Instr],
    inputs: &[&Tensor],
    out: &mut Tensor,
) -> Result<bool> {
    let (loads, instr) = match instrs {
        [_, last @ Instr::Unary(_, 0)] => (&instrs[..1], *last),
        [_, _, last @ Instr::Binary(op, 0, 1)] if *op != Binary::Pow => (&instrs[..2], *last),
        _ => return Ok(false),
    };
    let Instr::Input(first) = loads[0] else { return Ok(false) };
    let (operand, len) = (inputs[first].dtype(), out.len());
    let signature = &Signature::new(instr, operand, out.dtype());
    let Some((function, cost)) = choose(signature) else { return Ok(false) };
    let is_small = machine.threads_for(super::cycles(len, cost + loads.len() + 3)) == 1;
    if !is_small || matches!(operand, DType::F16 | DType::BF16) || !out.layout().is_contiguous() {
        return Ok(false);
    }
    let out = View::output(out)?;
    // Operands that all lie as the output does are one long row.
    let is_flat = |load: &Instr| match *load {
        Instr::Input(index) => inputs[index].len() == len && inputs[index].layout().is_contiguous(),
        _ => false,
    };
    if let (true, Instr::Input(last)) = (loads.iter().all(is_flat), loads[loads.len() - 1]) {
        let span = |ptr| Span { ptr, stride: 0 };
        let from = [span(View::input(inputs[first])?.ptr), span(View::input(inputs[last])?.ptr), span(out.ptr)];
        // SAFETY: every span has these elements.
        unsafe { function(&Call { isa: machine.isa, rows: 1, cols: len, from, to: span(out.ptr), signature }) };
        return Ok(true);
    }
    let (size, cols) = (operand.size(), out.shape.last().copied().unwrap_or(1));
    let rows = len / cols;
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
                        copy::matrix(machine.isa, size, matrix, Operand::rows(ptr, cols), rows, cols);
                        *span = Span { ptr, stride: (cols * size) as isize };
                    }
                    _ => return Ok(false),
                },
                _ => return Ok(false),
            }
        }
    }
    let to = Span { ptr: out.ptr, stride: (cols * out.dtype.size()) as isize };
    if cols < super::MIN_ROW && rows > 4 * super::MIN_ROW {
        return Ok(false);
    }
    // SAFETY: every span has these rows and columns.
    unsafe { function(&Call { isa: machine.isa, rows, cols, from, to, signature }) };
    Ok(true)
}
