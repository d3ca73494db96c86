//! The `Gradient` operator of the training domain.

use tensor_core::grad::gradients;
use tensor_core::op::Op;
use tensor_core::prelude::*;

use super::{Entry, multi};
use crate::error::ensure;
use crate::ir::{GRADIENT_BODY, GraphDef};
use crate::{Node, Result};

pub(super) const TRAINING: &[Entry] = &[multi("Gradient", 1, gradient)];

fn gradient(node: &Node) -> Result<Vec<Expr>> {
    let (count, _) = (node.attr::<Vec<String>>("xs")?.len(), node.attr::<String>("y")?);
    let given = node.inputs_from(0)?;
    ensure!(count <= given.len(), Argument, "xs names {count} values, but the node has {} inputs", given.len());
    // Each variable must be told apart from the others, even if they are given the same value.
    let mut inputs: Vec<Expr> = Vec::new();
    for input in &given {
        let mut marked = Expr::apply(Op::Identity, &[input])?;
        while marked.element_type()?.is_float() && inputs.iter().any(|earlier| earlier.is(&marked)) {
            marked = Expr::apply(Op::Identity, &[&marked])?;
        }
        inputs.push(marked);
    }
    let body: std::sync::Arc<GraphDef> = node.attr(GRADIENT_BODY)?;
    let y = node.call(&body, &inputs, node.captured())?.remove(0);
    gradients(&[(y.clone(), y.scalar_like(1)?)], &inputs[..count])
}
