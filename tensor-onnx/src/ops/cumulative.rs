//! Running sums and products.

use tensor_core::op::Binary;
use tensor_core::prelude::*;
use tensor_core::{Dim, Scalar};

use super::{Entry, op};
use crate::{Node, Result};

pub(super) const OPERATORS: &[Entry] = &[
    op("CumProd", 26, |node| directed(node, 1, |x, axis| running(node, x, axis, |a, b| Binary::Mul.eval(a, b)))),
    op("CumSum", 11, |node| directed(node, 0, |x, axis| x.cumsum(axis))),
    op("LogCumSumExp", 29, log_cum_sum_exp),
];

/// Applies `accumulate` as the attributes `reverse` and `exclusive` ask.
fn directed(node: &Node, identity: i64, accumulate: impl Fn(&Expr, usize) -> Result<Expr>) -> Result<Expr> {
    let x = node.input(0)?;
    let (axis, is_reversed) = (x.axis(node.int(1)?)?, node.attr_or("reverse", false)?);
    let turned = |x: &Expr| if is_reversed { x.flip(axis) } else { Ok(x.clone()) };
    let mut terms = turned(x)?;
    if node.attr_or("exclusive", false)? {
        let mut padding = vec![(Dim::from(0), Dim::from(0)); x.ndim()?];
        padding[axis].0 = 1.into();
        terms = terms.pad(padding, identity)?.narrow(axis, 0, x.dim(axis)?)?;
    }
    turned(&accumulate(&terms, axis)?)
}

/// Each element combined with all those before it along `axis`, in 64 bits.
fn running(node: &Node, x: &Expr, axis: usize, combine: fn(Scalar, Scalar) -> Scalar) -> Result<Expr> {
    let rows = x.move_axis(axis, -1)?;
    let result = node.host([&rows], rows.tensor_type()?, move |[rows]| {
        let mut values = rows.to_scalars()?;
        for row in values.chunks_mut(rows.shape()[rows.rank() - 1].max(1)) {
            for index in 1..row.len() {
                row[index] = combine(row[index - 1], row[index]);
            }
        }
        Tensor::from_scalars(values, rows.dtype(), rows.shape())
    });
    result?.move_axis(-1, axis)
}

fn log_cum_sum_exp(node: &Node) -> Result<Expr> {
    let x = node.input(0)?;
    running(node, x, x.axis(node.attr_or("axis", 0)?)?, |a, b| {
        let (a, b) = (a.to_f64(), b.to_f64());
        // Equal infinities would make a NaN of their difference.
        let gap = if a == b { 0.0 } else { (a - b).abs() };
        Scalar::Float(a.max(b) + (-gap).exp().ln_1p())
    })
}
