//! Which family of kernels runs an op. This is the backend's one answer to that: the compiler, eager calls and the
//! backend's own rewrites all ask here. It rests on types and sizes alone, never on which operands are constants.

use std::sync::Arc;

use tensor_core::DType;
use tensor_core::backend::{Operand, Parts, chain_layers};
use tensor_core::op::{Axes, Conv, Fused, Instr, Op, Program, Recurrent, Reduction};

use super::pointwise;
use crate::conv::FEW_CHANNELS;
use crate::layout::is_float;
use crate::map::{Code, Epilogue};
use crate::{gemm, quant, recurrent, reduce, resize, select, sparse};

pub(super) enum Class<'a> {
    /// An op that needs no preparation.
    Plain,
    Map(&'a Program),
    /// A map that gives `f32`, and the axes that it is summed over.
    SumOfMap(&'a Program, &'a Axes),
    /// A matrix product or a convolution of floats.
    Product(Parts<'a, Operand<'a>>),
    /// A pointwise convolution of a map.
    Pointwise(Parts<'a, Operand<'a>>),
    /// A product with quantised weights, and the type of its sums.
    Quantised(Parts<'a, Operand<'a>>, DType),
    /// A depthwise convolution with those on either side of it.
    Chain(&'a [Fused]),
    Recurrent(&'a Arc<Recurrent>),
}

/// `operands` must fit `op`.
#[inline]
pub(super) fn classify<'a>(op: &'a Op, operands: &'a [Operand<'a>]) -> Option<Class<'a>> {
    let (parts, first) = (op.parts(operands).ok()?, operands.first().map_or(DType::F32, |operand| operand.dtype));
    let has_epilogue_code = || parts.epilogue.is_none_or(|(program, own)| has_code(program, own));
    match parts.core {
        Op::Map(program) => has_code(program, operands).then_some(Class::Map(program)),
        Op::Chain(layers) => is_chain(layers, operands).then_some(Class::Chain(layers)),
        Op::Conv(_) if pointwise::prologue(&parts).is_some_and(|(program, own)| has_code(program, own)) => {
            has_epilogue_code().then_some(Class::Pointwise(parts))
        }
        Op::MatMul | Op::Conv(_) | Op::ConvTranspose(_) if is_float(first) => {
            let takes_prologue = parts.prologue.is_none() || leaky_slope(&parts).is_some();
            (takes_prologue && has_epilogue_code()).then_some(Class::Product(parts))
        }
        Op::IntMatMul | Op::IntConv(_) | Op::BlockMatMul(_) | Op::TableMatMul { .. }
            if parts.prologue.is_none() && has_epilogue_code() =>
        {
            quant::result(parts.core, first).map(|sums| Class::Quantised(parts, sums))
        }
        Op::Reduce { op: Reduction::Sum, axes } if parts.prologue.is_some() && parts.epilogue.is_none() => {
            let (program, own) = parts.prologue?;
            let dtypes: smallvec::SmallVec<[DType; 8]> = own.iter().map(|operand| operand.dtype).collect();
            let gives_f32 = matches!(program.result(&dtypes), Ok(DType::F32));
            (gives_f32 && has_code(program, own)).then_some(Class::SumOfMap(program, axes))
        }
        Op::Recurrent(layer) => (first == DType::F32 && recurrent::handles(layer)).then_some(Class::Recurrent(layer)),
        // Attention is fused only to be given a precision.
        core @ (Op::Attention(_) | Op::AttentionWith(..)) if parts.prologue.or(parts.epilogue).is_none() => {
            is_plain(core, first, operands).then_some(Class::Plain)
        }
        _ => is_plain(op, first, operands).then_some(Class::Plain),
    }
}

/// Whether [`Plain`](super::plain::Plain) runs `op`, whose first operand has this type.
fn is_plain(op: &Op, first: DType, operands: &[Operand]) -> bool {
    match op {
        Op::Reduce { .. } => reduce::handles(first),
        Op::Gather { .. } | Op::Scatter { .. } => Code::handles(first),
        Op::MatMul => gemm::wide::handles(first),
        Op::ArgReduce { .. } | Op::ArgSort { .. } | Op::TopK(_) => select::is_ordered(first),
        Op::Pad(pad) => {
            let is_single = |fill: &Operand| (0..fill.rank()).all(|axis| fill.size(axis) == Some(1));
            Code::handles(first) && resize::handles_pad(pad) && operands.get(1).is_none_or(is_single)
        }
        Op::CumSum { .. } => reduce::running::sums(first),
        Op::Sparse(op) => sparse::handles(op, first),
        Op::Pool(_) => is_float(first) || matches!(first, DType::U8 | DType::I8),
        Op::Softmax { .. } | Op::Norm(_) => is_float(first),
        Op::Attention(_) | Op::AttentionWith(..) => operands.iter().take(3).all(|operand| is_float(operand.dtype)),
        Op::Resample { .. } => matches!(first, DType::F32 | DType::U8),
        Op::Sample | Op::ConvWeightsGrad { .. } | Op::PoolGrad(_) => first == DType::F32,
        Op::AttentionGrad(..) => first == DType::F32,
        Op::NormGrad(norm) => {
            let is_whole_row = |scale: &Operand| scale.rank() == 1 && scale.size(0).is_some_and(|size| size > 1);
            first == DType::F32 && norm.axes == 1 && operands.get(2).is_none_or(is_whole_row)
        }
        _ => false,
    }
}

/// Whether a program on these operands can be compiled.
#[inline]
fn has_code(program: &Program, operands: &[Operand]) -> bool {
    let is_handled = |instr: &Instr| !matches!(*instr, Instr::Previous(dtype) if !Code::handles(dtype));
    operands.iter().all(|operand| Code::handles(operand.dtype)) && program.instrs().iter().all(is_handled)
}

/// The slope, if these parts are a 1-D convolution of `f32` after a leaky ReLU that equals `max(x, slope * x)`.
pub(super) fn leaky_slope(parts: &Parts<Operand>) -> Option<f32> {
    let (Some((program, [x])), Op::Conv(conv)) = (parts.prologue, parts.core) else { return None };
    let is_of_floats = x.dtype == DType::F32 && matches!(program.result(&[DType::F32]), Ok(DType::F32));
    (conv.axes.len() == 1 && is_of_floats).then_some(())?;
    Epilogue::new(program.instrs(), &[DType::F32], DType::F32).as_leaky().filter(|&slope| 0.0 < slope && slope < 1.0)
}

/// What a layer of a chain is.
#[derive(Clone, Copy)]
enum Layer {
    Depthwise,
    Pointwise,
    /// A convolution of a few channels.
    Stem,
}

/// Whether these layers are 2-D convolutions of `f32` around a depthwise one.
fn is_chain(chain: &[Fused], operands: &[Operand]) -> bool {
    use Layer::{Depthwise, Pointwise, Stem};
    let Ok(layers) = chain_layers(chain, operands) else { return false };
    let kinds = layers.iter().enumerate().map(|(index, (layer, own))| {
        let (Op::Conv(conv), None, [weights, others @ ..]) = (&layer.core, &layer.prologue, own) else { return None };
        let has_epilogue_code = layer.epilogue.as_ref().is_none_or(|stage| has_code(&stage.program, others));
        // Only the last layer's output is ever whole, so an earlier epilogue cannot read anything by pixel.
        let fits_bands = index + 1 == layers.len() || others.iter().all(is_per_channel);
        layer_of(conv, weights).filter(|_| has_epilogue_code && fits_bands)
    });
    matches!(
        kinds.collect::<Option<Vec<_>>>().as_deref(),
        Some([Pointwise | Stem, Depthwise] | [Depthwise, Pointwise] | [Pointwise | Stem, Depthwise, Pointwise])
    )
}

fn layer_of(conv: &Conv, weights: &Operand) -> Option<Layer> {
    (weights.dtype == DType::F32 && weights.rank() == 4).then_some(())?;
    match [weights.size(0)?, weights.size(1)?, weights.size(2)?, weights.size(3)?] {
        [0, ..] | [_, 0, ..] => None,
        [outputs, 1, _, _] if outputs == conv.groups => Some(Layer::Depthwise),
        [_, _, 1, 1] if conv.groups == 1 => Some(Layer::Pointwise),
        [_, inputs, _, _] if conv.groups == 1 && inputs < FEW_CHANNELS => Some(Layer::Stem),
        _ => None,
    }
}

/// Whether an operand that broadcasts to images is the same at every pixel of every image.
fn is_per_channel(operand: &Operand) -> bool {
    let channel_axis = operand.rank().checked_sub(3);
    (0..operand.rank()).all(|axis| Some(axis) == channel_axis || operand.size(axis) == Some(1))
}
