//! Activation functions.

use tensor_core::op::Unary;
use tensor_core::prelude::*;

use super::cast::in_float;
use super::{Entry, op};
use crate::{Node, Result};

pub(super) const OPERATORS: &[Entry] = &[
    op("Celu", 12, celu),
    op("Elu", 1, elu),
    op("GeGLU", 29, |node| gated(node, gelu)),
    op("Gelu", 20, |node| gelu(node, node.input(0)?)),
    op("HardSigmoid", 1, hard_sigmoid),
    op("HardSwish", 14, |node| in_float(node.input(0)?, |x| x.mul((x * (1.0 / 6.0) + 0.5).relu()?.minimum(1)))),
    op("Hardmax", 1, |node| over_classes(node, hardmax)),
    op("LeakyRelu", 1, |node| in_float(node.input(0)?, |x| x.leaky_relu(node.attr_or("alpha", 0.01f32)?))),
    op("LogSoftmax", 1, |node| over_classes(node, |x, axis| x.log_softmax(axis))),
    op("Mish", 18, |node| in_float(node.input(0)?, |x| x.mul(x.softplus()?.tanh()))),
    op("PRelu", 1, prelu),
    op("Relu", 1, |node| node.input(0)?.relu()),
    op("Selu", 1, selu),
    op("Shrink", 9, shrink),
    op("Sigmoid", 1, |node| node.input(0)?.sigmoid()),
    op("Softmax", 1, |node| over_classes(node, |x, axis| x.softmax(axis))),
    op("Softplus", 1, |node| in_float(node.input(0)?, Expr::softplus)),
    op("Softsign", 1, |node| in_float(node.input(0)?, |x| x.div(x.abs()? + 1))),
    op("SwiGLU", 28, |node| gated(node, swish)),
    op("Swish", 24, |node| in_float(node.input(0)?, |x| swish(node, x))),
    op("Tanh", 1, |node| node.input(0)?.tanh()),
    op("ThresholdedRelu", 1, thresholded_relu),
];

fn celu(node: &Node) -> Result<Expr> {
    let alpha = node.attr_or("alpha", 1.0)?;
    in_float(node.input(0)?, |x| x.relu()?.add(((x / alpha).expm1()? * alpha).minimum(0)))
}

fn elu(node: &Node) -> Result<Expr> {
    let alpha = node.attr_or("alpha", 1.0)?;
    in_float(node.input(0)?, |x| x.lt(0)?.where_(x.minimum(0)?.expm1()? * alpha, x))
}

fn selu(node: &Node) -> Result<Expr> {
    let (alpha, gamma) = if node.opset() < 6 { (1.6732, 1.0507) } else { (1.673_263_2f32, 1.050_701f32) };
    let (alpha, gamma) = (node.attr_or("alpha", alpha)?, node.attr_or("gamma", gamma)?);
    in_float(node.input(0)?, |x| x.lt(0)?.where_(x.minimum(0)?.expm1()? * alpha, x)?.mul(gamma))
}

fn gelu(node: &Node, x: &Expr) -> Result<Expr> {
    x.unary(node.choice("approximate", &[("none", Unary::Gelu), ("tanh", Unary::GeluTanh)])?)
}

fn swish(node: &Node, x: &Expr) -> Result<Expr> {
    match node.attr_or("alpha", 1.0)? {
        1.0 => x.silu(),
        alpha => x.mul((x * alpha).sigmoid()),
    }
}

fn gated(node: &Node, activation: fn(&Node, &Expr) -> Result<Expr>) -> Result<Expr> {
    in_float(node.input(0)?, |gate| activation(node, gate)?.mul(node.input(1)?.cast(gate.element_type()?)))
}

fn hard_sigmoid(node: &Node) -> Result<Expr> {
    let alpha = node.attr_or("alpha", 0.2)?;
    let beta = node.attr_or("beta", 0.5)?;
    in_float(node.input(0)?, |x| (x * alpha + beta).relu()?.minimum(1))
}

fn prelu(node: &Node) -> Result<Expr> {
    let (x, slope) = (node.input(0)?, node.input(1)?);
    // Before broadcasting came with opset 7, a vector held one slope for each channel.
    let is_per_channel = node.opset() < 7 && slope.ndim()? == 1 && x.ndim()? > 1;
    x.leaky_relu(if is_per_channel { slope.along(1, x.ndim()?)? } else { slope.clone() })
}

fn shrink(node: &Node) -> Result<Expr> {
    let (bias, limit) = (node.attr_or("bias", 0.0)?, node.attr_or("lambd", 0.5)?);
    in_float(node.input(0)?, |x| x.lt(-limit)?.where_(x + bias, x.gt(limit)?.where_(x - bias, 0)))
}

fn thresholded_relu(node: &Node) -> Result<Expr> {
    let alpha = node.attr_or("alpha", 1.0)?;
    in_float(node.input(0)?, |x| x.gt(alpha)?.where_(x, 0))
}

fn hardmax(x: &Expr, axis: usize) -> Result<Expr> {
    // One more element, which cannot win, gives even an empty axis a largest.
    let more = i64::from(x.dim(axis)?.known().is_none_or(|len| len == 0));
    let padded = x.move_axis(axis, -1)?.pad([(0, more)], f64::NEG_INFINITY)?.move_axis(-1, axis)?;
    padded.argmax(axis, true)?.eq(x.indices_along(axis))?.cast(x.element_type()?)
}

/// Applies `function` along `axis`. Before opset 13, that stands for all the axes from it on, taken together.
fn over_classes(node: &Node, function: fn(&Expr, usize) -> Result<Expr>) -> Result<Expr> {
    let x = node.input(0)?;
    if node.opset() >= 13 {
        return function(x, x.axis(node.attr_or("axis", -1)?)?);
    }
    let axis = x.axis(node.attr_or("axis", if x.ndim()? > 1 { 1 } else { 0 })?)?;
    function(&x.flatten(axis, -1)?, axis)?.reshape_axes(axis..axis + 1, &x.dims()?[axis..])
}
