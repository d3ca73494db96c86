//! The backend's own changes to a graph: ops that are worth running as one, or in another form.

use tensor_core::backend::Operand;
use tensor_core::op::{Conv, Fused, Op, Precision, Sweep};
use tensor_core::prelude::*;
use tensor_core::{Graph, Result, Uses};

use super::classify::classify;
use super::product::usage;
use crate::conv::{FEW_CHANNELS, RawFilter, winograd};
use crate::layout::View;
use crate::runtime::Machine;

pub(super) fn run(graph: &Graph, machine: &Machine) -> Result<Graph> {
    let graph = graph.rewrite(|expr, _| join_phases(expr).transpose())?;
    let chained = graph.rewrite(|expr, uses| join_chain(expr, uses).transpose())?;
    chained.rewrite(|expr, uses| fold_map(expr, uses).or_else(|| fold_leaky_relu(expr, machine)).transpose())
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

/// Makes a map the prologue of the pointwise convolution that alone reads it.
fn fold_map(expr: &Expr, uses: &Uses) -> Option<Result<Expr>> {
    let ([layer], [mapped, weights, ..]) = (<[Fused; 1]>::try_from(layers(expr)?).ok()?, expr.inputs()) else {
        return None;
    };
    let Op::Map(program) = mapped.op() else { return None };
    // Layers with few channels have a method of their own, which reads planar images as they are.
    let w = operand(weights)?;
    let is_wide = w.rank() == 4 && w.size(0)?.min(w.size(1)?) >= FEW_CHANNELS;
    (is_wide && uses.is_single(mapped)).then_some(())?;
    if_native(layer.after(program.clone(), mapped.inputs().len()).into(), mapped.inputs(), &expr.inputs()[1..])
}

/// Makes a leaky ReLU the prologue of a 1-D convolution that reads it, as in a vocoder's residual blocks.
///
/// The activation's input is needed again as a residual, so it cannot be an epilogue, and on its own it costs a pass
/// over memory. Winograd's input transform can apply it almost for free.
fn fold_leaky_relu(expr: &Expr, machine: &Machine) -> Option<Result<Expr>> {
    let [layer] = <[Fused; 1]>::try_from(layers(expr)?).ok()?;
    let (Op::Conv(conv), [activated, weights, ..]) = (&layer.core, expr.inputs()) else { return None };
    let (Op::Map(program), [x]) = (activated.op(), activated.inputs()) else { return None };
    let (images, w) = (operand(x).filter(|_| x.ty() == activated.ty())?, operand(weights)?);

    let shape = (0..w.rank()).map(|axis| w.size(axis)).collect::<Option<Vec<_>>>()?;
    let outline = View { ptr: std::ptr::null_mut(), dtype: w.dtype, shape: &shape, strides: &vec![0; shape.len()] };
    winograd::choose(
        &machine.with_bf16(machine.is_bf16 && layer.precision == Precision::Any),
        &RawFilter::new(conv, outline, false),
        usage(&layer.core, conv, layer.precision, &images, &w),
    )?;
    if_native(layer.after(program.clone(), 1).into(), activated.inputs(), &expr.inputs()[1..])
}

/// Runs a transposed convolution to a few channels as an ordinary one, with those channels for each phase of the stride,
/// and weaves the phases together afterwards. On its own, each phase would leave most lanes idle.
fn join_phases(expr: &Expr) -> Option<Result<Expr>> {
    let parts = expr.op().parts(expr.inputs()).ok().filter(|parts| parts.prologue.is_none() && !expr.is_constant())?;
    let (Op::ConvTranspose(conv @ Conv { groups: 1, .. }), [x, w]) = (parts.core, parts.operands) else { return None };
    let shape =
        w.dims().ok()?.iter().map(|size| size.size().ok().filter(|&size| size > 0)).collect::<Option<Vec<_>>>()?;
    let divides = |(sweep, size): (&Sweep, &usize)| sweep.dilation == 1 && size.is_multiple_of(sweep.stride);
    let suits = w.is_constant() && shape[1] < FEW_CHANNELS && conv.axes.iter().zip(&shape[2..]).all(divides);
    (suits && parts.precision == Precision::Any).then(|| {
        let (spatial, strides) = (conv.axes.len(), Vec::from_iter(conv.axes.iter().map(|sweep| sweep.stride)));
        // Tap `j * stride + phase` takes input `i` to output `(i + j) * stride + phase`.
        let taps = Vec::from_iter(shape[2..].iter().zip(&strides).map(|(size, stride)| size / stride));
        let split = taps.iter().zip(&strides).flat_map(|(&taps, &stride)| [taps, stride]);
        let (tap_axes, phase_axes) = ((0..spatial).map(|axis| 2 + 2 * axis), (0..spatial).map(|axis| 3 + 2 * axis));
        let order = Vec::from_iter([1].into_iter().chain(phase_axes).chain([0]).chain(tap_axes.clone()));
        let flipped = w.reshape_axes(2..2 + spatial, split)?.flip(Vec::from_iter(tap_axes))?;
        let axes = taps.iter().map(|taps| Sweep::new(1, taps - 1)).collect();
        let phases =
            Expr::apply(Op::Conv(Conv { axes, groups: 1 }), &[x, &flipped.permute(order)?.flatten(0, spatial)?])?;

        let channels = [shape[1]].into_iter().chain(strides);
        let woven = (0..spatial).flat_map(|axis| [2 + spatial + axis, 2 + axis]);
        let woven = phases.reshape_axes(1..2, channels)?.permute(Vec::from_iter([0, 1].into_iter().chain(woven)))?;
        let sizes = Vec::from_iter(woven.dims()?[2..].chunks(2).map(|pair| &pair[0] * &pair[1]));
        let cuts = conv.axes.iter().map(|sweep| (-&sweep.pad_before, -&sweep.pad_after));
        let y = woven.reshape_axes(2..2 + 2 * spatial, sizes)?.pad(cuts, 0)?.reshape(expr.dims()?)?;
        let Some((program, others)) = parts.epilogue else { return Ok(y) };
        Expr::apply(Op::Map(program.clone()), &Vec::from_iter([&y].into_iter().chain(others)))
    })
}
