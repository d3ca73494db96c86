//! Running sums and products.

use tensor_core::Dim;
use tensor_core::internal::Running;
use tensor_core::op::Op;
use tensor_core::prelude::*;

use super::{Entry, op};
use crate::error::ensure;
use crate::{Node, Result};

pub(super) const OPERATORS: &[Entry] = &[
    op("CumProd", 26, |node| directed(node, 1, |x, axis| Running::PRODUCT.along(x, axis))),
    op("CumSum", 11, |node| directed(node, 0, |x, axis| Expr::apply(Op::CumSum { axis }, &[x]))),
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

fn log_cum_sum_exp(node: &Node) -> Result<Expr> {
    let x = node.input(0)?;
    ensure!(x.element_type()?.is_float(), DType, "expected floats, but got {}", x.ty());
    Running::LOG_SUM_EXP.along(x, x.axis(node.attr_or("axis", 0)?)?)
}
