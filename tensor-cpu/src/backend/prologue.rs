//! Folds a leaky ReLU into the 1-D convolutions that read it, as in a vocoder's residual blocks.
//!
//! The activation's input is needed again as a residual, so it cannot be an epilogue, and on its own it costs a pass
//! over memory. Winograd's input transform can apply it almost for free.

use tensor_core::backend::Operand;
use tensor_core::op::{Op, Program, Stage};
use tensor_core::prelude::*;
use tensor_core::{Graph, Result};

use super::product::usage;
use crate::layout::View;
use crate::map::Epilogue;
use crate::ops::window;
use crate::simd::Isa;

/// The slope, if this program of one `f32` is a leaky ReLU that equals `max(x, slope * x)`.
pub(super) fn slope(program: &Program) -> Option<f32> {
    (program.result(&[DType::F32]).ok()? == DType::F32).then_some(())?;
    Epilogue::new(program.instrs(), &[DType::F32], DType::F32).as_leaky().filter(|&slope| 0.0 < slope && slope < 1.0)
}

/// Whether these stages are a prologue and its convolution, with or without an epilogue.
pub(super) fn has_prologue(stages: &[Stage]) -> bool {
    matches!(stages, [Stage { op: Op::Map(_), operands: 1 }, Stage { op: Op::Conv(_), .. }, rest @ ..]
        if matches!(rest, [] | [Stage { op: Op::Map(_), .. }]))
}

fn fold(expr: &Expr, isa: Isa) -> Option<Result<Expr>> {
    let mut stages = super::chain::stages(expr)?;
    let (Op::Conv(conv), [activated, weights, ..]) = (&stages[0].op, expr.inputs()) else { return None };
    let (Op::Map(program), [x]) = (activated.op(), activated.inputs()) else { return None };
    let [x_type, w_type] = [x.tensor_type().ok()?, weights.tensor_type().ok()?];
    if conv.axes.len() != 1 || x_type != activated.tensor_type().ok()? || x.is_constant() || !weights.is_constant() {
        return None;
    }
    let shape = w_type.shape.iter().map(|size| size.size().ok()).collect::<Option<Vec<_>>>()?;
    let outline = View { ptr: std::ptr::null_mut(), dtype: w_type.dtype, shape: &shape, strides: &[0; 3] };
    let usage = usage(conv, false, &Operand::from(&x_type), &Operand::from(&w_type));
    if x_type.dtype != DType::F32 || !window::weights(conv, outline, false).suit_winograd(isa, usage) {
        return None;
    }
    slope(program)?;
    stages[0].operands -= 1;
    stages.insert(0, Stage { op: activated.op().clone(), operands: 1 });
    Some(Expr::apply(Op::Fused(stages.into()), &[x].into_iter().chain(&expr.inputs()[1..]).collect::<Vec<_>>()))
}

pub(super) fn rewrite(graph: &Graph, isa: Isa) -> Result<Graph> {
    graph.rewrite(|expr, _| fold(expr, isa).transpose())
}
