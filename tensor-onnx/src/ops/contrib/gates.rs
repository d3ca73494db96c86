//! Values that are scaled by a gate, and the gates of linear attention.

use tensor_core::Dim;
use tensor_core::prelude::*;

use crate::ops::cast::in_float;
use crate::ops::{Entry, multi, op};
use crate::{Node, Result};

pub(in crate::ops) const CONTRIB: &[Entry] = &[
    op("BiasSplitGelu", 1, split_gelu),
    op("GatedAdd", 1, gated_add),
    op("GatedRMSNorm", 1, gated_norm),
    multi("LinearAttentionGate", 1, attention_gates),
];

fn split_gelu(node: &Node) -> Result<Expr> {
    let halves = node.input(0)?.add(node.input(1)?)?.chunk(-1, 2)?;
    halves[0].mul(halves[1].gelu())
}

fn gated_add(node: &Node) -> Result<Expr> {
    let gate = node.input(2)?;
    let gate = node.optional(3).map_or_else(|| Ok(gate.clone()), |weights| gate.matmul(weights)?.sigmoid())?;
    node.input(0)?.add(node.input(1)?.mul(gate))
}

/// Each run of as many features as the scale has is normalised apart.
fn gated_norm(node: &Node) -> Result<Expr> {
    let is_silu = node.choice("activation", &[("silu", true), ("swish", true), ("sigmoid", false)])?;
    in_float(node.input(0)?, |x| {
        let (scale, gate) = (node.input(1)?.cast(x.element_type()?)?, node.input(2)?.cast(x.element_type()?)?);
        let (last, size) = (x.axis(-1)?, scale.dim(0)?);
        let runs = |x: &Expr| x.reshape_axes(last..last + 1, [&Dim::from(-1), &size]);
        let normed = runs(x)?.rms_norm(1, Some(&scale), node.attr_or("epsilon", 1e-5f32.into())?)?;
        normed.reshape_axes(last..last + 2, [x.dim(last)?])?.mul(if is_silu { gate.silu() } else { gate.sigmoid() })
    })
}

fn attention_gates(node: &Node) -> Result<Vec<Expr>> {
    let decay = in_float(node.input(0)?, |a| a.add(node.input(1)?)?.softplus()?.mul(node.input(2)?));
    [decay].into_iter().chain(node.optional(3).map(|b| in_float(b, Expr::sigmoid))).collect()
}
