//! Running sums and products.

use tensor_core::internal::DimExt;
use tensor_core::op::{Binary, Loop, Op};
use tensor_core::prelude::*;
use tensor_core::{Dim, Graph, Scalar, TensorType};

use super::{Entry, op};
use crate::{Node, Result};

pub(super) const OPERATORS: &[Entry] = &[
    op("CumProd", 26, |node| {
        directed(node, 1, |x, axis| running(node, x, axis, |a, b| Binary::Mul.eval(a, b), |a, b| a.mul(b)))
    }),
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

/// Each element combined with all those before it along `axis`, in 64 bits. `join` is `combine` for whole tensors.
fn running(node: &Node, x: &Expr, axis: usize, combine: fn(Scalar, Scalar) -> Scalar, join: Join) -> Result<Expr> {
    let dtype = x.element_type()?;
    let rows = x.move_axis(axis, -1)?.cast(if dtype.is_float() { DType::F64 } else { dtype })?;
    let compute = move |[rows]: [Tensor; 1]| {
        let mut values = rows.to_scalars()?;
        for row in values.chunks_mut(rows.shape()[rows.rank() - 1].max(1)) {
            for index in 1..row.len() {
                row[index] = combine(row[index - 1], row[index]);
            }
        }
        Tensor::from_scalars(values, rows.dtype(), rows.shape())
    };
    let result = node.host_or([&rows], rows.tensor_type()?, compute, move |[rows]| doubling(rows, join).map(Some))?;
    result.cast(dtype)?.move_axis(-1, axis)
}

type Join = fn(&Expr, &Expr) -> Result<Expr>;

/// A loop that joins each element to the one 1, 2, 4 and so on before it along the last axis.
fn doubling(rows: &Expr, join: Join) -> Result<Expr> {
    let [turn, proceed] = [DType::I64, DType::Bool].map(|dtype| Expr::input(TensorType::new(dtype, [0; 0])));
    let (partial, len) = (Expr::input(rows.ty().loosened()), rows.dim(-1)?);
    let earlier = partial.indices_along(-1)?.sub(turn.scalar_like(1)?.shl(&turn))?;
    let joined = earlier.lt(0)?.where_(&partial, join(&partial.gather(-1, &earlier.maximum(0)?)?, &partial))?;
    let body = Graph::new(vec![turn, proceed.clone(), partial], vec![proceed, joined])?;
    let turns = (0..31).fold(Dim::from(0), |turns, power| turns + Dim::from(1i64 << power).is_less(&len));
    let inputs = [Expr::from_dim(turns, DType::I64)?, Tensor::scalar(true).into(), rows.clone()];
    Expr::repeat_while(Loop { body, carried: 1 }, &inputs)?[0].reshape_axes(0..rows.ndim()?, rows.dims()?)
}

fn log_cum_sum_exp(node: &Node) -> Result<Expr> {
    let x = node.input(0)?;
    let combine = |a: Scalar, b: Scalar| {
        let (a, b) = (a.to_f64(), b.to_f64());
        // Equal infinities would make a NaN of their difference.
        let gap = if a == b { 0.0 } else { (a - b).abs() };
        Scalar::Float(a.max(b) + (-gap).exp().ln_1p())
    };
    let join: Join = |a, b| a.eq(b)?.where_(0, a.sub(b)?.abs())?.neg()?.exp()?.log1p()?.add(a.maximum(b));
    running(node, x, x.axis(node.attr_or("axis", 0)?)?, combine, join)
}
