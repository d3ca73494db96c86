//! Window functions and the mel filter bank.

use tensor_core::internal::{BLACKMAN, HANN, cosine_sum, triangles};
use tensor_core::prelude::*;

use crate::ops::{Entry, op};
use crate::{Node, Result};

pub(in crate::ops) const OPERATORS: &[Entry] = &[
    op("BlackmanWindow", 17, |node| window(node, BLACKMAN)),
    op("HammingWindow", 17, |node| window(node, &[25.0 / 46.0, -21.0 / 46.0])).until(28),
    op("HammingWindow", 29, |node| window(node, &[node.attr_or("alpha", 0.54)?, -node.attr_or("beta", 0.46)?])),
    op("HannWindow", 17, |node| window(node, HANN)),
    op("MelWeightMatrix", 17, mel_weights),
];

/// The mel scale is the logarithm of `1 + hertz / MEL_CORNER`.
const MEL_CORNER: f64 = 700.0;

/// The sum of harmonics with these amplitudes, over one period.
fn window(node: &Node, amplitudes: &[f64]) -> Result<Expr> {
    let len = node.dim(0)?;
    let period = if node.attr_or("periodic", true)? { len.clone() } else { &len - 1 };
    cosine_sum::<Expr>(len, period, amplitudes)?.cast(node.attr_or("output_datatype", DType::F32)?)
}

fn mel_weights(node: &Node) -> Result<Expr> {
    let number = |index: usize| node.input(index)?.reshape([0; 0])?.cast(DType::F64);
    let (filters, bins) = (node.dim(0)?, node.dim(1)?.div_floor(2) + 1);
    let (low, high) = ((number(3)? / MEL_CORNER).log1p()?, (number(4)? / MEL_CORNER).log1p()?);
    let mels = Expr::iota(&filters + 2)?.cast(DType::F64)? * ((high - &low) / (number(0)? + 2)) + low;
    let edges = (mels.expm1()? * MEL_CORNER * (number(1)? + 1) / number(2)).floor()?;
    triangles(&Expr::iota(bins)?.cast(DType::F64)?, &edges)?.cast(node.attr_or("output_datatype", DType::F32)?)
}
