//! Tells the backend to compute convolutions by their definition, in a graph that is not to be optimised.

use super::is_native;
use crate::backend::Backend;
use crate::op::{Fused, Op, Precision};
use crate::ops::Ops;
use crate::{Expr, Graph, Result};

pub(crate) fn run(graph: &Graph, backend: &dyn Backend) -> Result<Graph> {
    graph.rewrite(|expr, _| {
        let (core @ Op::Conv(_), [x, w]) = (expr.op(), expr.inputs()) else { return Ok(None) };
        let op = Fused::new(core.clone(), 2).precision(Precision::Direct).into();
        is_native(backend, &op, [x, w])?.then(|| Expr::apply(op, &[x, w])).transpose()
    })
}
