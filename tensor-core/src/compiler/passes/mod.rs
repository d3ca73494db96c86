//! The graph rewrites, one to a file.

pub(crate) mod as_written;
pub(crate) mod epilogues;
pub(crate) mod fuse_maps;
pub(crate) mod keep_f32;
pub(crate) mod lower;
pub(crate) mod narrow;
mod pattern;
pub(crate) mod recognise;
pub(crate) mod reorder;
pub(crate) mod simplify;
pub(crate) mod tables;

use crate::backend::{Backend, has_kernel};
use crate::op::Op;
use crate::{Expr, Result};

/// Whether `backend` has a kernel for `op` on such inputs.
fn is_native<'a>(backend: &dyn Backend, op: &Op, inputs: impl IntoIterator<Item = &'a Expr>) -> Result<bool> {
    let types = inputs.into_iter().map(|input| input.ty().as_tensor()).collect::<Result<Vec<_>>>()?;
    has_kernel(backend, op, types)
}

/// The op of `expr` on other inputs.
fn reapply(expr: &Expr, inputs: &[Expr]) -> Result<Expr> {
    crate::ops::Ops::apply(expr.op().clone(), &inputs.iter().collect::<Vec<_>>())
}
