//! Batched 8-bit matrix products.

use tensor_core::{DType, Result};

use super::super::lanes::Unit;
use super::super::tiles::Output;
use super::pack::{Packed, Source};
use super::{Product, activation_flip, activation_zero, are_all_zero, weight_zero};
use crate::layout::{Space, View};
use crate::runtime::Machine;

/// # Safety
/// `b` must be valid, of bytes, and have at least two axes.
pub(in crate::quant) unsafe fn pack(machine: &Machine, unit: Unit, b: View, keep: bool) -> Result<Packed> {
    let rank = b.rank();
    let mut batch = Space::new(1);
    (0..rank - 2).for_each(|axis| batch.push(b.shape[axis], |_| b.strides[axis]));
    let source = Source {
        ptr: b.ptr,
        unsigned: b.dtype == DType::U8,
        matrices: batch.len(),
        segments: 1,
        len: b.shape[rank - 2],
        cols: b.shape[rank - 1],
        row_stride: b.strides[rank - 2],
        col_stride: b.strides[rank - 1],
        offset: &|matrix, _| batch.offset(matrix, 0),
    };
    // SAFETY: the source's sizes, strides and offsets are those of the view.
    unsafe { Packed::new(machine, unit, &source, keep) }
}

/// # Safety
/// The views and `shape` must fit an 8-bit matrix product, and `packed` have been made from `b` for `unit`. The views
/// must be valid but for `b`, and the output valid and of that shape.
pub(in crate::quant) unsafe fn multiply(
    machine: &Machine,
    unit: Unit,
    [a, b, a_zeros, b_zeros]: [View; 4],
    packed: &Packed,
    shape: &[usize],
    output: &Output,
) {
    let (rank, depth) = (shape.len(), packed.depth);
    // Trailing batch axes along which `b` is the same are more rows of one product.
    let b_size = |axis: usize| (axis + b.rank()).checked_sub(rank).map_or(1, |own| b.shape[own]);
    let batch_rank = (0..rank - 2).rfind(|&axis| b_size(axis) != 1).map_or(0, |axis| axis + 1);
    let (mut batch, mut lines) = (Space::new(4), Space::new(2));
    for (axis, &size) in shape[..rank - 1].iter().enumerate() {
        let matrices =
            if b_size(axis) == 1 { 0 } else { (axis + 1..batch_rank).map(b_size).product::<usize>() as isize };
        let strides = [a.stride(axis, rank), a_zeros.stride(axis, rank), matrices, b_zeros.stride(axis, rank)];
        if axis < batch_rank { &mut batch } else { &mut lines }.push(size, |operand| strides[operand]);
    }
    let (flip, step) = (activation_flip(&a), a.stride(rank - 1, rank));
    let row_stride = a.stride(rank - 2, rank);
    let is_direct = flip == 0 && step == 1 && depth == packed.padded_depth && lines.continues(0, row_stride);
    // SAFETY: the offsets that the functions use are those of the views, and the buffer holds the rows asked for.
    unsafe {
        let col_zero = |matrix, col| {
            weight_zero(&b_zeros, batch.offset(matrix, 3) + col as isize * b_zeros.stride(rank - 1, rank))
        };
        let product = Product {
            matrices: batch.len(),
            rows: lines.len(),
            cols: shape[rank - 1],
            packed,
            left: &|matrix, rows, buffer, stride| {
                let start = |row| a.at(batch.offset(matrix, 0) + lines.offset(row, 0));
                if is_direct {
                    return (start(rows.start), row_stride);
                }
                for (index, row) in rows.enumerate() {
                    let (from, to) = (start(row), buffer.add(index * stride));
                    (0..depth).for_each(|at| to.add(at).write(*from.offset(at as isize * step) ^ flip));
                    to.add(depth).write_bytes(0, stride - depth);
                }
                (buffer, stride as isize)
            },
            right: &|matrix| batch.offset(matrix, 2) as usize,
            row_zero: &|matrix, row| activation_zero(&a_zeros, batch.offset(matrix, 1) + lines.offset(row, 1)),
            col_zero: if are_all_zero(&b_zeros) { None } else { Some(&col_zero) },
            origin: &|matrix| (matrix * lines.len(), 0),
        };
        product.run(machine, unit, output);
    }
}
