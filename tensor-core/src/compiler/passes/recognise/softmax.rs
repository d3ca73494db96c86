//! Softmax and its logarithm, written with the maximum subtracted first.

use super::native;
use crate::Uses;
use crate::backend::Backend;
use crate::op::{Binary, Op, Reduction, Unary};
use crate::prelude::*;

pub(super) fn recognise(expr: &Expr, uses: &Uses, backend: &dyn Backend) -> Option<Expr> {
    if let Some((powers, total)) = operands(expr, Binary::Div) {
        let (x, axis) = normalised(powers.as_unary(Unary::Exp)?, total).filter(|_| uses.is_single(total))?;
        return native(backend, Op::Softmax { axis, log: false }, &[x]);
    }
    // The composite keeps logarithms near 0 that the written form rounds away, so it is put in on any backend.
    let (shifted, log_total) = operands(expr, Binary::Sub)?;
    let (x, axis) = normalised(shifted, log_total.as_unary(Unary::Log)?)?;
    x.log_softmax(axis).ok()
}

fn operands(expr: &Expr, op: Binary) -> Option<(&Expr, &Expr)> {
    let [a, b] = expr.as_binary(op)?;
    a.tensor().zip(b.tensor())
}

/// The input and the axis of a reduction along one axis.
fn reduced(expr: &Expr, wanted: Reduction) -> Option<(&Expr, usize)> {
    let (Op::Reduce { op, axes }, [x]) = (expr.op(), expr.inputs()) else { return None };
    (*op == wanted && axes.len() == 1).then(|| (x, axes[0]))
}

/// `x` and the axis, if `shifted` is `x - max(x)` and `total` is `sum(exp(shifted))`.
fn normalised<'a>(shifted: &'a Expr, total: &Expr) -> Option<(&'a Expr, usize)> {
    let (x, peak) = operands(shifted, Binary::Sub)?;
    let ((searched, axis), (powers, summed)) = (reduced(peak, Reduction::Max)?, reduced(total, Reduction::Sum)?);
    (searched.is(x) && axis == summed && powers.as_unary(Unary::Exp)?.is(shifted)).then_some((x, axis))
}
