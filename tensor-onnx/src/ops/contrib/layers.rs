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
    op("BiasAdd", 1, |node| biased(node)?.add(node.input(2)?)),
    op("BiasGelu", 1, |node| biased(node)?.gelu()),
    op("BiasSoftmax", 1, bias_softmax),
    op("FastGelu", 1, |node| biased(node)?.gelu_tanh()),
    op("FusedConv", 1, fused_conv),
    op("FusedGemm", 1, |node| activate_product(node, gemm(node)?)),
    op("FusedMatMul", 1, fused_matmul),
    op("FusedMatMulActivation", 1, |node| activate_product(node, fused_matmul(node)?)),
    op("Gelu", 1, |node| node.input(0)?.gelu()),
    op("GemmFastGelu", 1, matmul_gelu),
    op("QuickGelu", 1, quick_gelu),
    op("TransposeMatMul", 1, fused_matmul),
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

fn matmul_gelu(node: &Node) -> Result<Expr> {
    let y = node.input(0)?.matmul(node.input(1)?)?;
    node.optional(2).map_or_else(|| Ok(y.clone()), |bias| y.add(bias))?.gelu_tanh()
}

/// As Softmax was before opset 13, over all the axes from `axis` on.
fn bias_softmax(node: &Node) -> Result<Expr> {
    let sum = biased(node)?;
    let axis = sum.axis(node.attr_or("axis", 1)?)?;
    sum.flatten(axis, -1)?.softmax(axis)?.reshape(sum.dims()?)
}

/// Applies the function that the attribute `activation` names, with its first two parameters.
fn activate(node: &Node, x: Expr, [alpha, beta]: [Option<f64>; 2]) -> Result<Expr> {
    match node.attr_or("activation", String::new())?.as_str() {
        "" => Ok(x),
        "Clip" => x.clamp(alpha.unwrap_or(f64::NEG_INFINITY), beta.unwrap_or(f64::INFINITY)),
        "Softmax" => x.softmax(node.attr_or("activation_axis", -1i64)?),
        name => Activation::named(name, &mut alpha.into_iter(), &mut beta.into_iter())?.apply(&x),
    }
}

pub(super) fn activate_conv(node: &Node, x: Expr) -> Result<Expr> {
    let parameters: Vec<f64> = node.attr_or("activation_params", Vec::new())?;
    activate(node, x, [0, 1].map(|index| parameters.get(index).copied()))
}

fn activate_product(node: &Node, x: Expr) -> Result<Expr> {
    // Selu calls its second parameter gamma.
    let second = node.optional_attr("activation_beta")?.or(node.optional_attr("activation_gamma")?);
    activate(node, x, [node.optional_attr("activation_alpha")?, second])
}

fn fused_conv(node: &Node) -> Result<Expr> {
    let (x, weights) = (node.input(0)?, node.input(1)?);
    let y = x.conv(weights, node.optional(2), &geometry(node, x, weights)?)?;
    activate_conv(node, node.optional(3).map_or_else(|| Ok(y.clone()), |residual| y.add(residual))?)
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
