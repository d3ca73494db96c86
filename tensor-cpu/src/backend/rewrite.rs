//! The backend's own changes to a graph: ops that are worth running as one.

use tensor_core::backend::Operand;
use tensor_core::op::{Fused, Op};
use tensor_core::prelude::*;
use tensor_core::{Graph, Result, Uses};

use super::classify::classify;
use super::product::usage;
use crate::conv::{RawFilter, winograd};
use crate::layout::View;
use crate::simd::Isa;

pub(super) fn run(graph: &Graph, isa: Isa) -> Result<Graph> {
    let chained = graph.rewrite(|expr, uses| join_chain(expr, uses).transpose())?;
    chained.rewrite(|expr, _| fold_leaky_relu(expr, isa).transpose())
}

/// The layers of a chain, or a convolution as its one layer, if the weights are constant.
fn layers(expr: &Expr) -> Option<Vec<Fused>> {
    let layers = match (expr.op(), expr.op().core()) {
        (Op::Chain(layers), _) => layers.to_vec(),
        (Op::Fused(fused), Op::Conv(_)) if fused.prologue.is_none() => vec![Fused::clone(fused)],
        (conv @ Op::Conv(_), _) => vec![Fused::new(conv.clone(), 2)],
        _ => return None,
    };
    (expr.inputs()[1].is_constant() && !expr.is_constant()).then_some(layers)
}

fn operand(expr: &Expr) -> Option<Operand<'_>> {
    expr.ty().as_tensor().ok().map(Operand::from)
}

/// `op` on `x` and `others`, if the backend runs it.
fn if_native<'a>(op: Op, x: &'a [Expr], others: &'a [Expr]) -> Option<Result<Expr>> {
    let inputs: Vec<&Expr> = x.iter().chain(others).collect();
    let operands = inputs.iter().map(|input| operand(input)).collect::<Option<Vec<_>>>()?;
    classify(&op, &operands).is_some().then(|| Expr::apply(op, &inputs))
}

/// Joins a convolution to the one or the chain before it, whose output then never has to be whole in memory.
fn join_chain(expr: &Expr, uses: &Uses) -> Option<Result<Expr>> {
    let (later, source) = (layers(expr)?, expr.inputs().first()?);
    let earlier = layers(source).filter(|_| uses.is_single(source))?;
    if_native(Op::Chain(earlier.into_iter().chain(later).collect()), source.inputs(), &expr.inputs()[1..])
}

/// Makes a leaky ReLU the prologue of a 1-D convolution that reads it, as in a vocoder's residual blocks.
///
/// The activation's input is needed again as a residual, so it cannot be an epilogue, and on its own it costs a pass
/// over memory. Winograd's input transform can apply it almost for free.
fn fold_leaky_relu(expr: &Expr, isa: Isa) -> Option<Result<Expr>> {
    let [layer] = <[Fused; 1]>::try_from(layers(expr)?).ok()?;
    let (Op::Conv(conv), [activated, weights, ..]) = (&layer.core, expr.inputs()) else { return None };
    let (Op::Map(program), [x]) = (activated.op(), activated.inputs()) else { return None };
    let (images, w) = (operand(x).filter(|_| x.ty() == activated.ty())?, operand(weights)?);

    let shape = (0..w.rank()).map(|axis| w.size(axis)).collect::<Option<Vec<_>>>()?;
    let outline = View { ptr: std::ptr::null_mut(), dtype: w.dtype, shape: &shape, strides: &vec![0; shape.len()] };
    winograd::choose(
        isa,
        &RawFilter::new(conv, outline, false),
        usage(&layer.core, conv, layer.precision, &images, &w),
    )?;
    if_native(layer.after(program.clone(), 1).into(), activated.inputs(), &expr.inputs()[1..])
}
