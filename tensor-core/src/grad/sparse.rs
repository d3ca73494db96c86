//! Gradients of SpMM and SDDMM, which are those two ops again.

use super::Call;
use crate::Result;
use crate::op::{Csr, Op, SparseOp};
use crate::ops::Ops;

fn multiply<T: Ops>(csr: Csr, values: &T, x: &T) -> Result<T> {
    T::apply(Op::Sparse(SparseOp::SpMM(csr)), &[values, x])
}

fn multiply_transposed<T: Ops>(csr: &Csr, values: &T, x: &T) -> Result<T> {
    let (transposed, values) = csr.transpose(values)?;
    multiply(transposed, &values, x)
}

pub(super) fn spmm<T: Ops>(call: &Call<T>, csr: &Csr, side: usize) -> Result<T> {
    match side {
        0 => T::apply(Op::Sparse(SparseOp::Sddmm(csr.clone())), &[call.grad, call.input(1)?]),
        _ => multiply_transposed(csr, call.input(0)?, call.grad),
    }
}

pub(super) fn sddmm<T: Ops>(call: &Call<T>, csr: &Csr, side: usize) -> Result<T> {
    match side {
        0 => multiply(csr.clone(), call.grad, call.input(1)?),
        _ => multiply_transposed(csr, call.grad, call.input(0)?),
    }
}
