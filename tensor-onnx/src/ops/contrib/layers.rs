//! Activations, alone or fused with a bias, a product or a convolution.

use tensor_core::prelude::*;

use crate::error::ensure;
use crate::ops::cast::in_float;
use crate::ops::conv::geometry;
use crate::ops::matmul::gemm;
use crate::ops::named_activation::Activation;
use crate::ops::{Entry, op};
use crate::{Node, Result};

pub(in crate::ops) const CONTRIB: &[Entry] = &[
    op("BiasGelu", 1, |node| biased(node)?.gelu()),
    op("FastGelu", 1, |node| biased(node)?.gelu_tanh()),
    op("FusedConv", 1, fused_conv),
    op("FusedGemm", 1, fused_gemm),
    op("FusedMatMul", 1, fused_matmul),
    op("Gelu", 1, |node| node.input(0)?.gelu()),
    op("QuickGelu", 1, quick_gelu),
];

fn biased(node: &Node) -> Result<Expr> {
    let x = node.input(0)?;
    node.optional(1).map_or_else(|| Ok(x.clone()), |bias| x.add(bias))
}

fn quick_gelu(node: &Node) -> Result<Expr> {
    match node.attr_or("alpha", 1.702f32)? {
        1.0 => node.input(0)?.silu(),
        alpha => in_float(node.input(0)?, |x| x.mul((x * alpha).sigmoid())),
    }
}

/// Applies the function that the attribute `activation` names.
fn activate(node: &Node, x: Expr, parameters: &[f64]) -> Result<Expr> {
    match (node.attr_or("activation", String::new())?.as_str(), parameters) {
        ("", _) => Ok(x),
        ("Clip", &[low, high]) => x.clamp(low, high),
        ("HardSwish", _) => x.mul((&x * (1.0 / 6.0) + 0.5).relu()?.minimum(1)),
        (name, parameters) => {
            Activation::named(name, &mut parameters.iter().copied().take(1), &mut parameters.iter().copied().skip(1))?
                .apply(&x)
        }
    }
}

fn fused_conv(node: &Node) -> Result<Expr> {
    let (x, weights) = (node.input(0)?, node.input(1)?);
    let y = x.conv(weights, node.optional(2), &geometry(node, x, weights)?)?;
    let y = node.optional(3).map_or_else(|| Ok(y.clone()), |residual| y.add(residual))?;
    activate(node, y, &node.attr_or("activation_params", Vec::new())?)
}

fn fused_gemm(node: &Node) -> Result<Expr> {
    let parameters = [node.optional_attr("activation_alpha")?, node.optional_attr("activation_beta")?];
    activate(node, gemm(node)?, &parameters.into_iter().map_while(|value| value).collect::<Vec<_>>())
}

fn fused_matmul(node: &Node) -> Result<Expr> {
    let operand = |index: usize, swaps: &str, swaps_batch: &str| {
        let mut x = node.input(index)?.clone();
        if node.attr_or(swaps_batch, false)? {
            ensure!(x.ndim()? >= 3, Shape, "{swaps_batch} needs three axes or more, but got {}", x.ty());
            x = x.move_axis(0, -2)?;
        }
        if node.attr_or(swaps, false)? && x.ndim()? > 1 { x.t() } else { Ok(x) }
    };
    operand(0, "transA", "transBatchA")?.matmul(&operand(1, "transB", "transBatchB")?)?.mul(node.attr_or("alpha", 1.0)?)
}
