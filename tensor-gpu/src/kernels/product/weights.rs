//! The layout and the precision in which products read their right operand.

use std::sync::Arc;

use tensor_core::backend::Operand;
use tensor_core::op::{Axes, Op};
use tensor_core::{DType, Result};

use crate::kernels::map::dense_copy;
use crate::kernels::{Fusion, classify};
use crate::runtime::{Context, View};

/// The order of the axes that the kernel of `op` reads best, unless any will do. Floats are read four columns at a time,
/// and bytes four along the depth.
fn best_order(op: &Op, rank: usize, is_depthwise: bool) -> Option<Axes> {
    match op {
        Op::IntConv(_) if !is_depthwise => Some([0].into_iter().chain(2..rank).chain([1]).collect()),
        Op::Conv(_) | Op::IntConv(_) => Some((2..rank).chain([1, 0]).collect()),
        Op::ConvTranspose(_) => Some((2..rank).chain([0, 1]).collect()),
        Op::IntMatMul => Some((0..rank - 2).chain([rank - 1, rank - 2]).collect()),
        _ => None,
    }
}

/// A convolution's weights in their best order, copied if they are not so already.
pub(super) fn arranged(context: &Context, op: &Op, w: &View) -> Result<View> {
    match best_order(op, w.rank(), w.shape[1] == 1) {
        Some(order) if w.merged_stride(order.iter().copied()) != Some(1) => {
            dense_copy(context, w, w.dtype, Some(&order))
        }
        _ => Ok(w.clone()),
    }
}

/// The right operand of a product and its place among the inputs, if it is a constant that is better kept in another
/// order, or as `f16`.
pub(crate) fn pack(context: &Context, op: &Op, operands: &[Operand]) -> Result<Option<(usize, Arc<View>)>> {
    let (op, place) = match classify(op, operands) {
        Some(Fusion::Product { source: Some((_, inputs)), core, .. }) => (core, inputs.len()),
        _ => (op.core(), 1),
    };
    let Some(weights @ Operand { constant: Some(constant), .. }) = operands.get(place) else { return Ok(None) };
    let order = best_order(op, weights.rank(), weights.size(1) == Some(1));
    let is_halved = context.options.f16 && weights.dtype == DType::F32 && (order.is_some() || matches!(op, Op::MatMul));
    if order.is_none() && !is_halved {
        return Ok(None);
    }
    let packed = constant.packed((&order, is_halved), |tensor| {
        let dtype = if is_halved { DType::F16 } else { tensor.dtype() };
        dense_copy(
            context,
            &View::upload(context, tensor)?,
            dtype,
            Some(&order.clone().unwrap_or_else(|| tensor.layout().order())),
        )
    });
    Ok(Some((place, packed?)))
}
