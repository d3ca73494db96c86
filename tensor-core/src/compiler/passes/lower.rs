//! Replaces the ops that the backend has no kernel for.

use super::is_native;
use crate::backend::Backend;
use crate::composite::{decompose, in_f32};
use crate::op::{Binary, Instr, Op};
use crate::{Expr, Graph, Result};

/// Whether the backend computes on the types of all `inputs`.
fn has_arithmetic(backend: &dyn Backend, inputs: &[Expr]) -> bool {
    let doubling = Op::Map([Instr::Input(0), Instr::Binary(Binary::Add, 0, 0)].into());
    inputs.iter().all(|input| is_native(backend, &doubling, [input]).unwrap_or(false))
}

pub(crate) fn run(graph: &Graph, backend: &dyn Backend) -> Result<Graph> {
    let mut graph = graph.clone();
    // A decomposition may use other composites, but none leads back to itself.
    loop {
        let mut is_changed = false;
        graph = graph.rewrite_nodes(&mut |_, outputs, _| {
            let Some(expr) = outputs.first().filter(|expr| !expr.is_constant()) else { return Ok(None) };
            let (op, inputs) = (expr.op(), expr.inputs().iter().collect::<Vec<&Expr>>());
            let replaced = match op {
                Op::Custom(op) if !backend.uses_host_memory() && has_arithmetic(backend, expr.inputs()) => {
                    op.decompose(expr.inputs())?.map(Into::into)
                }
                _ if !op.takes_kernel() || is_native(backend, op, expr.inputs())? => None,
                _ => match in_f32(op, &inputs, backend)? {
                    None => decompose(op, &inputs)?,
                    widened => widened,
                },
            };
            is_changed |= replaced.is_some();
            Ok(replaced)
        })?;
        if !is_changed {
            return Ok(graph);
        }
    }
}
