//! Finds composites that a model spells out in simpler ops. Each is put in only if the backend has a kernel for it.

mod activations;
mod attention;
mod norm;
mod quantised;
mod softmax;

use crate::backend::Backend;
use crate::{Graph, Result};

pub(crate) fn run(graph: &Graph, backend: &dyn Backend) -> Result<Graph> {
    graph.rewrite(|expr, uses| {
        if expr.is_constant() {
            return Ok(None);
        }
        // A pattern whose shapes turn out not to fit its composite is simply not that composite.
        Ok(activations::recognise(expr)
            .or_else(|| norm::recognise(expr, uses, backend))
            .or_else(|| softmax::recognise(expr, uses, backend))
            .or_else(|| attention::recognise(expr, uses, backend))
            .or_else(|| quantised::recognise(expr, backend)))
    })
}

/// Applies `op`, if it fits its inputs and `backend` has a kernel for it.
fn native(backend: &dyn Backend, op: crate::op::Op, inputs: &[&crate::Expr]) -> Option<crate::Expr> {
    let expr: crate::Expr = crate::ops::Ops::apply(op, inputs).ok()?;
    super::is_native(backend, expr.op(), expr.inputs()).ok()?.then_some(expr)
}
