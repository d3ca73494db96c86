//! Batched matrix products of tensors.

use tensor_core::{DType, Result};

use super::{Float, Narrowing, Packed, Place, Product, Right, THIN, Unpacked, locate_rows, small};
use crate::layout::{Space, View, innermost};
use crate::map::Floats;
use crate::product::Sink;
use crate::runtime::{MAX_KEPT_BYTES, Machine, Shared};
use crate::simd::{MAX_LANES, Strided};

/// With fewer rows, a right operand that serves one call takes longer to round to `bf16` than the product saves.
const MIN_PAIRED_ROWS: usize = 24;

/// Whether a right operand of this size is better used as a few vectors than packed.
fn is_thin(depth: usize, cols: usize) -> bool {
    cols <= THIN && depth >= MAX_LANES
}

/// Whether to pack a right operand whole, and not anew for each block of rows.
fn is_worth_packing(rows: usize, depth: usize, cols: usize) -> bool {
    /// Memory that is too large for a thread to keep is cleared by the system each time, which costs about as much as packing
    /// the operand this many times.
    const FRESH_MEMORY: usize = 4;
    let is_kept = depth.saturating_mul(cols).saturating_mul(size_of::<f32>()) <= MAX_KEPT_BYTES;
    rows > Product::block_rows(depth) * if is_kept { 1 } else { FRESH_MEMORY }
}

/// Whether a constant right operand of this size is better used as it is.
pub(crate) fn stays_unpacked(depth: usize, cols: usize) -> bool {
    is_thin(depth, cols) || depth.max(cols) < MAX_LANES / 2
}

/// Packs each matrix of a right operand.
///
/// # Safety
/// The view must be valid, have at least two axes, and be of a type that [`Float::of`] accepts.
pub(crate) unsafe fn pack(machine: &Machine, b: View, keep: bool) -> Result<Packed> {
    let rank = b.rank();
    let mut batch = Space::new(1);
    (0..rank - 2).for_each(|axis| batch.push(b.shape[axis], |_| b.strides[axis]));
    let source = Unpacked {
        float: Float::of(b.dtype),
        matrices: batch.len(),
        segments: 1,
        len: b.shape[rank - 2],
        cols: b.shape[rank - 1],
        first: Strided { ptr: b.ptr, row_stride: b.strides[rank - 2], col_stride: b.strides[rank - 1] },
        offset: &|matrix, _| batch.offset(matrix, 0),
    };
    // SAFETY: the source's sizes, strides and offsets are those of the view.
    unsafe { Packed::narrowed(machine, &source, keep) }
}

/// Multiplies two small row-major matrices, which planning would take longer than, and says whether it could.
///
/// # Safety
/// The views must be valid and fit a matrix product or a convolution.
#[inline]
pub(crate) unsafe fn try_small(machine: &Machine, a: View, b: View, out: View) -> bool {
    /// The longest side. The whole of `b` then stays in L1 as it is.
    const SMALL: usize = 16;
    let (DType::F32, &[rows, depth], &[_, cols]) = (a.dtype, a.shape, b.shape) else { return false };
    let (a, b, to) = (a.matrix(0), b.matrix(0), out.floats());
    if rows.max(depth).max(cols) > SMALL || b.col_stride != 1 || out.strides != [cols as isize, 1] {
        return false;
    }
    // SAFETY: the matrices are the views, and `b` has contiguous rows.
    unsafe { small::multiply(machine.isa, [a, b, Strided::rows(to, cols)], [rows, depth, cols], (1, [0; 3])) };
    true
}

/// Writes `a * b`, of `shape`, to the sink in row-major order. If `b` is `packed`, only its shape is used.
///
/// # Safety
/// `a`, `b` and `shape` must fit a matrix product of floats, and the sink be valid for its results. `a` must be valid,
/// and so must `b` unless `packed` was made from it.
pub(crate) unsafe fn multiply(
    machine: &Machine,
    a: View,
    b: View,
    packed: Option<&Packed>,
    shape: &[usize],
    sink: &Sink,
) -> Result<()> {
    let (rank, b_rank) = (shape.len(), b.rank());
    let (depth, cols) = (b.shape[b_rank - 2], b.shape[b_rank - 1]);
    // SAFETY: the input is one of the valid views.
    let a = unsafe { Floats::input(machine, a, a.is_unit(a.rank() - 1), || (0..a.rank()).collect()) };
    let a = a.view();

    if packed.is_none() && small::suits(b, shape) {
        // SAFETY: `b` is valid when it is not packed, and both operands are now of `f32`, with contiguous rows in `b`.
        unsafe {
            let b = Floats::input(machine, b, b.is_unit(b_rank - 1), || (0..b_rank).collect());
            small::multiply_batch(machine, a, b.view(), shape, sink);
        }
        return Ok(());
    }

    // Trailing batch axes along which `b` is the same are more rows of one product.
    let b_size = |axis: usize| (axis + b_rank).checked_sub(rank).map_or(1, |own| b.shape[own]);
    let batch_rank = (0..rank - 2).rfind(|&axis| b_size(axis) != 1).map_or(0, |axis| axis + 1);
    let mut lines = Space::new(1);
    (batch_rank..rank - 1).for_each(|axis| lines.push(shape[axis], |_| a.stride(axis, rank)));
    let rows = lines.len();
    let (line, line_strides) = lines.pop();

    let thin = is_thin(depth, cols);
    let (converted, packed_now);
    let is_paired = rows >= MIN_PAIRED_ROWS && Narrowing::choose(machine, Float::F32, [depth, cols], false).is_some();
    let (b, packed) = if packed.is_some() {
        (b, packed)
    } else if is_paired || !thin && (is_worth_packing(rows, depth, cols) || (b.dtype != DType::F32 && rows > THIN)) {
        // SAFETY: `b` is valid when it is not packed.
        packed_now = unsafe { pack(machine, b, false) }?;
        (b, Some(&packed_now))
    } else {
        let inner = if thin || b.strides[b_rank - 2] == 1 { b_rank - 2 } else { b_rank - 1 };
        // SAFETY: the input is one of the valid views.
        converted = unsafe { Floats::input(machine, b, !thin || b.strides[inner] == 1, || innermost(inner, b_rank)) };
        (converted.view(), None)
    };

    // For a packed `b`, the second operand counts matrices.
    let mut batch = Space::new(2);
    for (axis, &size) in shape[..batch_rank].iter().enumerate() {
        let matrices =
            if b_size(axis) == 1 { 0 } else { (axis + 1..batch_rank).map(b_size).product::<usize>() as isize };
        let strides = [a.stride(axis, rank), if packed.is_some() { matrices } else { b.stride(axis, rank) }];
        batch.push(size, |operand| strides[operand]);
    }
    let product = Product {
        batch: batch.len(),
        rows,
        cols,
        segments: 1,
        len: depth,
        left: &|matrix, mut rows, mut table| {
            while !rows.is_empty() {
                let (index, at) = (rows.start / line, rows.start % line);
                let (first, run) = (a.at(batch.offset(matrix, 0) + lines.offset(index, 0)), rows.len().min(line - at));
                // SAFETY: the table has room for the rows asked for.
                unsafe { locate_rows(first.cast(), line_strides[0], at..at + run, table) };
                (rows.start, table) = (rows.start + run, table.wrapping_add(run));
            }
        },
        zeros: Shared::new(std::ptr::null()),
        right: &|matrix| match packed {
            Some(packed) => Right::Packed(packed.matrix(batch.offset(matrix, 1) as usize)),
            None => Right::Strided(b.matrix(batch.offset(matrix, 1))),
        },
        place: &|matrix| Place { row: matrix * rows, step: 1, col: 0 },
    };
    // SAFETY: the rows are those of `a`, now contiguous `f32`. The right matrices are `b`'s, packed or `f32`, and each
    // result has its own `rows` rows of the sink.
    unsafe { product.run(machine, sink) };
    Ok(())
}
