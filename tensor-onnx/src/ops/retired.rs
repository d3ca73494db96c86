//! Experimental operators that ONNX retired with opset 10, which published models have and ONNX Runtime still runs.

use tensor_core::Dim;
use tensor_core::prelude::*;

use super::named_activation::Activation;
use super::{Entry, op, slice};
use crate::error::{bail, ensure};
use crate::{Node, Result};

pub(super) const OPERATORS: &[Entry] = &[
    op("Affine", 1, activation),
    op("Crop", 1, crop),
    op("DynamicSlice", 1, slice::slice),
    op("ImageScaler", 1, image_scaler),
    op("MeanVarianceNormalization", 1, mean_variance_norm).until(8),
    op("ParametricSoftplus", 1, activation),
    op("Scale", 1, |node| node.input(0)?.mul(node.attr_or("scale", 1.0)?)),
    op("ScaledTanh", 1, activation),
    // These were never ONNX's. ONNX Runtime saves them where a model moves between devices.
    op("MemcpyFromHost", 1, |node| node.input(0).cloned()),
    op("MemcpyToHost", 1, |node| node.input(0).cloned()),
];

fn activation(node: &Node) -> Result<Expr> {
    let (alpha, beta) = (node.optional_attr("alpha")?, node.optional_attr("beta")?);
    Activation::named(node.op_type(), &mut alpha.into_iter(), &mut beta.into_iter())?.apply(node.input(0)?)
}

fn image_scaler(node: &Node) -> Result<Expr> {
    let (x, bias) = (node.input(0)?, node.attr_or("bias", vec![0f32])?);
    ensure!(x.ndim()? == 4, Shape, "expected [batch, channels, height, width], but got {}", x.ty());
    let bias = Expr::from(Tensor::vector(bias)).cast(x.element_type()?)?.broadcast_to([x.dim(1)?])?;
    x.mul(node.attr_or("scale", 1.0)?)?.add(bias.along(1, 4))
}

fn crop(node: &Node) -> Result<Expr> {
    let (x, border) = (node.input(0)?, node.attr::<Vec<usize>>("border")?);
    let [left, top, right, bottom] = border[..] else {
        bail!(Argument, "border must have 4 entries, but is {border:?}")
    };
    let (height, width): (Dim, Dim) = match node.attr_or("scale", Vec::<usize>::new())?[..] {
        [] => (x.dim(2)? - top - bottom, x.dim(3)? - left - right),
        [height, width] => (height.into(), width.into()),
        ref scale => bail!(Argument, "scale must have 2 entries, but is {scale:?}"),
    };
    x.narrow(2, top, height)?.narrow(3, left, width)
}

fn mean_variance_norm(node: &Node) -> Result<Expr> {
    let x = node.input(0)?;
    let axes = Vec::from_iter((0..x.ndim()?).filter(|&axis| axis != 1));
    let axes = if node.attr_or("across_channels", false)? { (0..x.ndim()?).collect() } else { axes };
    let centred = x.sub(x.mean(&axes, true))?;
    if node.attr_or("normalize_variance", true)? { centred.div(x.std(&axes, 0, true)? + 1e-9) } else { Ok(centred) }
}
