//! Folds a map into the product or convolution that feeds it, where the backend can run the two as one.

use super::is_native;
use crate::backend::Backend;
use crate::graph::node::labelled;
use crate::op::{Fused, Instr, Op};
use crate::ops::Ops;
use crate::{Expr, Graph, Result};

/// Whether `op` is a product that is computed tile by tile, so that a map can finish each tile while it is in cache.
pub(super) fn is_tiled(op: &Op) -> bool {
    matches!(
        op,
        Op::MatMul
            | Op::Conv(_)
            | Op::ConvTranspose(_)
            | Op::IntMatMul
            | Op::IntConv(_)
            | Op::BlockMatMul(_)
            | Op::TableMatMul { .. }
    )
}

pub(super) fn takes_epilogue(expr: &Expr) -> bool {
    is_tiled(expr.op()) && !expr.is_constant()
}

pub(crate) fn run(graph: &Graph, backend: &dyn Backend) -> Result<Graph> {
    graph.rewrite(|expr, uses| {
        let Op::Map(program) = expr.op() else { return Ok(None) };
        let is_base = |input: &Expr| takes_epilogue(input) && uses.is_single(input) && input.shape() == expr.shape();
        let Some(position) = expr.inputs().iter().position(is_base) else { return Ok(None) };
        let mut operands: Vec<&Expr> = expr.inputs().iter().collect();
        let base = operands.remove(position);
        let renumbered = program.instrs().iter().map(|&instr| match instr {
            Instr::Input(index) if index == position => Instr::Input(0),
            Instr::Input(index) if index < position => Instr::Input(index + 1),
            other => other,
        });
        let op = Fused::new(base.op().clone(), base.inputs().len()).then(renumbered.collect(), operands.len()).into();
        let inputs: Vec<&Expr> = base.inputs().iter().chain(operands).collect();
        if !is_native(backend, &op, inputs.iter().copied())? {
            return Ok(None);
        }
        labelled(base.node.label.clone(), || Expr::apply(op, &inputs)).map(Some)
    })
}
