//! The kernels of the sparse ops.
//!
//! A [`Csr`](tensor_core::op::Csr) has checked its offsets and columns, and core the operands' shapes against it, so
//! no index is checked again here.

mod lanes;
mod merge;
mod sddmm;
mod spans;
mod spgemm;
mod spmm;
mod spmv;

use tensor_core::op::SparseOp;
use tensor_core::{DType, Error, Result, Tensor};

use self::lanes::Number;
use crate::layout::View;
use crate::runtime::Machine;

/// Narrower floats reach the `f32` kernels through core's casts.
pub(crate) fn handles(op: &SparseOp, dtype: DType) -> bool {
    matches!(op, SparseOp::SpMM(_) | SparseOp::Sddmm(_) | SparseOp::SpGemm(_) | SparseOp::Merge { .. })
        && matches!(dtype, DType::F32 | DType::F64 | DType::I32 | DType::I64)
}

/// # Safety
/// The tensors must fit `op`, which this module [`handles`] for their type, and `out` must be a row-major output.
pub(crate) unsafe fn apply(machine: &Machine, op: &SparseOp, a: &Tensor, b: &Tensor, out: &mut Tensor) -> Result<()> {
    // SpMM reads its values with any stride, so that summing rows needs no vector of ones.
    let a = if matches!(op, SparseOp::SpMM(_)) { a.clone() } else { with_dense_rows(a)? };
    let b = with_dense_rows(b)?;
    let (a, b, out) = (View::input(&a)?, View::input(&b)?, View::output(out)?);
    // SAFETY: each arm takes the views as their own type.
    unsafe {
        match out.dtype {
            DType::F32 => run::<f32>(machine, op, a, b, out),
            DType::F64 => run::<f64>(machine, op, a, b, out),
            DType::I32 => run::<i32>(machine, op, a, b, out),
            _ => run::<i64>(machine, op, a, b, out),
        }
    }
}

/// # Safety
/// The views must be valid, of `T`, and fit `op`. `out` must be row-major, and the last axis of `b` contiguous, or all
/// of it if it is one column. So must that of `a`, except for SpMM.
unsafe fn run<T: Number>(machine: &Machine, op: &SparseOp, a: View, b: View, out: View) -> Result<()> {
    let (a, b, n, out) = (Rows::<T>::of(a), Rows::of(b), b.shape[b.rank() - 1], Rows::of(out));
    // SAFETY: core's rule for each op gives its operands the rows that its kernel needs, and those are contiguous.
    unsafe {
        match op {
            SparseOp::SpMM(csr) => spmm::multiply(machine, csr, a, b, n, out)?,
            SparseOp::Sddmm(csr) => sddmm::sample(machine, csr, a, b, n, out)?,
            SparseOp::SpGemm(matrices) => spgemm::multiply(machine, matrices, a, b, out)?,
            SparseOp::Merge { sides, subtract } => merge::merge(machine, sides, *subtract, [a, b], n, out),
            _ => return Err(Error::Unsupported(format!("the CPU has no kernel for {op:?}"))),
        }
    }
    Ok(())
}

/// The tensor with a stride of 1 along its last axis, or along its first if it is a single column.
fn with_dense_rows(tensor: &Tensor) -> Result<Tensor> {
    let last = tensor.rank() - 1;
    if tensor.shape()[last] > 1 && tensor.layout().strides()[last] == 1 {
        Ok(tensor.clone())
    } else {
        tensor.contiguous()
    }
}

/// The rows of a matrix, or the elements of a vector.
#[derive(Clone, Copy)]
struct Rows<T> {
    first: *mut T,
    stride: isize,
}

// SAFETY: tasks read inputs, and write disjoint parts of outputs.
unsafe impl<T> Sync for Rows<T> {}

impl<T> Rows<T> {
    fn of(view: View) -> Self {
        Self { first: view.ptr.cast(), stride: view.strides[0] }
    }

    #[inline(always)]
    fn at(&self, row: usize) -> *mut T {
        self.first.wrapping_offset(row as isize * self.stride)
    }

    /// The same rows from a column on.
    #[inline(always)]
    fn skip(&self, columns: usize) -> Self {
        Self { first: self.first.wrapping_add(columns), stride: self.stride }
    }
}
