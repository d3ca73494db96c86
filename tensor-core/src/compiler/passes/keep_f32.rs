//! Tells the backend not to round the operands of some products, which the caller has picked by their labels.

use std::collections::HashSet;
use std::sync::Arc;

use super::is_native;
use crate::backend::Backend;
use crate::op::{Fused, Op, Precision};
use crate::ops::Ops;
use crate::{Expr, Graph, Result};

pub(crate) fn run(graph: Graph, labels: &HashSet<Arc<str>>, backend: &dyn Backend) -> Result<Graph> {
    if labels.is_empty() || !backend.rounds_products() {
        return Ok(graph);
    }
    graph.rewrite(|expr, _| {
        let is_attention = matches!(expr.op(), Op::Attention(_) | Op::AttentionWith(..));
        let is_product = is_attention || super::epilogues::is_tiled(expr.op().core());
        if !is_product || expr.is_constant() || !expr.label().is_some_and(|label| labels.contains(label)) {
            return Ok(None);
        }
        let fused = match expr.op() {
            Op::Fused(fused) if fused.precision != Precision::Any => return Ok(None),
            Op::Fused(fused) => Fused::clone(fused),
            core => Fused::new(core.clone(), expr.inputs().len()),
        };
        let op = fused.precision(Precision::Full).into();
        let inputs = Vec::from_iter(expr.inputs());
        is_native(backend, &op, expr.inputs())?.then(|| Expr::apply(op, &inputs)).transpose()
    })
}
