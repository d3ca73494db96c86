//! The cases of the ops that have decompositions.

use super::primitives::{NUMBERS, with_epilogue};
use super::{Case, Draw, Family};
use crate::DType::{self, *};
use crate::op::{Attention, BlockFormat, Conv, Norm, Op, Pool, PoolAxis, PoolKind, Scoring, Sweep};
use crate::ops::Ops;
use crate::{Dim, Result, Scalar, Tensor};

pub(super) const FAMILIES: &[Family] = &[
    ("conv", 20, conv),
    ("conv_transpose", 10, conv_transpose),
    ("conv_weights_grad", 8, conv_weights_grad),
    ("pool", 12, pool),
    ("pool_grad", 8, pool_grad),
    ("softmax", 12, softmax),
    ("norm", 12, norm),
    ("norm_grad", 6, norm_grad),
    ("attention", 14, attention),
    ("attention_grad", 11, attention_grad),
    ("attention_with", 12, attention_with),
    ("arg_reduce", 6, arg_reduce),
    ("quantize", 4, quantize),
    ("dequantize", 4, dequantize),
    ("int_matmul", 6, int_matmul),
    ("int_conv", 6, int_conv),
    ("block_matmul", 9, block_matmul),
    ("table_matmul", 4, table_matmul),
];

fn sweep(draw: &mut Draw, most_padding: usize) -> Sweep {
    let [pad_before, pad_after] = [(); 2].map(|()| Dim::from(draw.below(most_padding + 1)));
    Sweep { stride: draw.pick(&[1, 1, 2, 3]), dilation: draw.pick(&[1, 1, 1, 2]), pad_before, pad_after }
}

/// A dense, depthwise or grouped convolution, and the shapes of its input and weights.
fn convolution(draw: &mut Draw, index: usize) -> (Conv, Vec<usize>, Vec<usize>) {
    let (groups, inputs, outputs) = match index % 4 {
        1 => (draw.positive(12), 1, 1),
        2 => (2, draw.positive(5), draw.positive(5)),
        _ => (1, draw.positive(8), draw.positive(12)),
    };
    let spatial = draw.pick(&[1, 2, 2, 2, 3]);
    let conv = Conv { axes: (0..spatial).map(|_| sweep(draw, 4 - spatial.max(2))).collect(), groups };
    let (mut x, mut w) = (vec![draw.size(2), groups * inputs], vec![groups * outputs, inputs]);
    for axis in &conv.axes {
        let size = draw.positive(if spatial == 3 { 2 } else { 3 });
        x.push((size - 1) * axis.dilation + draw.positive([30, 5, 2][spatial - 1]));
        w.push(size);
    }
    (conv, x, w)
}

fn conv(draw: &mut Draw, index: usize) -> Result<Case> {
    let (dtype, (conv, x, w)) = (Draw::float(index / 2 + index), convolution(draw, index));
    let case = Case::new(Op::Conv(conv), [draw.tensor(&x, dtype)?, draw.tensor(&w, dtype)?])?;
    with_epilogue(draw, case)
}

/// Random values in the shape of the result of `op`.
fn gradient(draw: &mut Draw, op: Op, inputs: &[&Tensor]) -> Result<Tensor> {
    draw.tensor(Tensor::apply(op, inputs)?.shape(), inputs[0].dtype())
}

fn conv_transpose(draw: &mut Draw, index: usize) -> Result<Case> {
    let (dtype, (mut conv, mut x, w)) = (Draw::float(index), convolution(draw, index));
    x[1] = w[0];
    for (axis, len) in conv.axes.iter_mut().zip(&mut x[2..]) {
        *len = len.div_ceil(axis.stride) + 1;
        (axis.pad_before, axis.pad_after) = (draw.below(2).into(), (draw.below(3) as i64 - 1).into());
    }
    let case = Case::new(Op::ConvTranspose(conv), [draw.tensor(&x, dtype)?, draw.tensor(&w, dtype)?])?;
    with_epilogue(draw, case)
}

fn conv_weights_grad(draw: &mut Draw, index: usize) -> Result<Case> {
    let (conv, x, w) = convolution(draw, index);
    let x = draw.tensor(&x, F32)?;
    let grad = gradient(draw, Op::Conv(conv.clone()), &[&x, &Tensor::zeros(&w, F32)?])?;
    Case::new(Op::ConvWeightsGrad { conv, size: w[2..].iter().map(Dim::from).collect() }, [x, grad])
}

/// Pooling in which every window holds some of the input, and the shape of that input.
fn pooling(draw: &mut Draw, index: usize) -> (Pool, Vec<usize>) {
    let kind = if index.is_multiple_of(2) { PoolKind::Max } else { PoolKind::Mean { count_padding: draw.one_in(2) } };
    let (spatial, mut shape) = (draw.pick(&[1, 2, 2, 3]), vec![draw.size(2), draw.positive(8)]);
    let axes = (0..spatial).map(|_| {
        let size = draw.positive(if spatial == 3 { 2 } else { 3 });
        let sweep = sweep(draw, size / 2);
        shape.push((size - 1) * sweep.dilation + 1 + draw.positive([20, 5, 2][spatial - 1]));
        PoolAxis { size, sweep, overhang: usize::from(size == 3 && draw.one_in(2)).into() }
    });
    (Pool { kind, axes: axes.collect() }, shape)
}

fn pool(draw: &mut Draw, index: usize) -> Result<Case> {
    let (pool, shape) = pooling(draw, index);
    let dtype = [(8, U8), (10, I8)].into_iter().find(|&(at, _)| at == index).map_or(Draw::float(index), |(_, t)| t);
    Case::new(Op::Pool(pool), [draw.tensor(&shape, dtype)?])
}

fn pool_grad(draw: &mut Draw, index: usize) -> Result<Case> {
    let (pool, shape) = pooling(draw, index);
    let x = draw.tensor_of(&shape, F32, |draw| Scalar::Int(draw.below(5) as i64))?;
    let grad = gradient(draw, Op::Pool(pool.clone()), &[&x])?;
    Case::new(Op::PoolGrad(pool), [x, grad])
}

fn softmax(draw: &mut Draw, index: usize) -> Result<Case> {
    let shape = if index == 0 { vec![1_500] } else { draw.shape(100) };
    let x = draw.tensor_of(&shape, Draw::float(index), |draw| match draw.below(200) {
        ..10 => Scalar::Float(f64::NEG_INFINITY),
        value => Scalar::Float(value as f64 / 16.0 + 100.0),
    })?;
    Case::new(Op::Softmax { axis: draw.below(shape.len()), log: index % 3 == 1 }, [x])
}

fn normalisation(draw: &mut Draw, dtype: DType, factors: usize) -> Result<(Norm, Vec<Tensor>)> {
    let mut shape = draw.shape(5);
    *shape.last_mut().expect("a drawn shape has axes") = 3 + draw.positive(130).next_multiple_of(2) - draw.below(4);
    let norm = Norm { centre: !draw.one_in(3), axes: 1 + draw.below(shape.len().min(2)), epsilon: 1e-2 };
    let mut inputs = vec![draw.tensor(&shape, dtype)?];
    for _ in 0..factors {
        let own = if draw.one_in(3) { draw.thinned(&shape) } else { shape[shape.len() - norm.axes..].to_vec() };
        inputs.push(draw.tensor(&own, dtype)?);
    }
    Ok((norm, inputs))
}

fn norm(draw: &mut Draw, index: usize) -> Result<Case> {
    let (norm, inputs) = normalisation(draw, Draw::float(index), index % 3)?;
    Case::new(Op::Norm(norm), inputs)
}

fn norm_grad(draw: &mut Draw, index: usize) -> Result<Case> {
    let (norm, mut inputs) = normalisation(draw, F32, index % 2)?;
    inputs.insert(1, draw.tensor(inputs[0].shape(), F32)?);
    Case::new(Op::NormGrad(norm), inputs)
}

fn attention(draw: &mut Draw, index: usize) -> Result<Case> {
    let dtype = Draw::float(index);
    let (batch, shared, group) = (draw.positive(2), draw.positive(2), draw.positive(2));
    let (queries, keys) = match index % 3 {
        0 => (1, draw.size(300)),
        1 => (draw.size(6), draw.size(80)),
        _ => (30 + draw.positive(8), 60 + draw.positive(8)),
    };
    let (batch, [depth, width]) = (if queries > 30 { 1 } else { batch }, [(); 2].map(|()| draw.pick(&[4, 8, 8, 12])));
    let (depth, width) = [(5, 3), (36, 68)].get(index.wrapping_sub(9)).copied().unwrap_or((depth, width));
    let mut inputs = vec![
        draw.tensor(&[batch, shared * group, queries, depth], dtype)?,
        draw.tensor(&[batch, shared, keys, depth], dtype)?,
        draw.tensor(&[batch, shared, keys, width], dtype)?,
    ];
    if draw.one_in(2) {
        let shape = draw.thinned(&[batch, shared * group, queries, keys]);
        let values = [0.0, 0.0, -1.5, f64::NEG_INFINITY].map(Scalar::Float);
        inputs.push(draw.tensor_of(&shape, dtype, |draw| draw.pick(&values))?);
    }
    Case::new(Op::Attention(Attention { scale: 0.7, causal: draw.one_in(2), zero_masked_rows: draw.one_in(2) }), inputs)
}

fn attention_grad(draw: &mut Draw, index: usize) -> Result<Case> {
    let Case { op: Op::Attention(own), mut inputs, .. } = attention(draw, index)? else {
        unreachable!("those cases are all plain attention")
    };
    let scoring = Scoring { has_mask: inputs.len() > 3, has_is_seen: draw.one_in(3), ..Scoring::default() };
    let [output, scores] =
        [&inputs[2].shape()[3], &inputs[1].shape()[2]].map(|&last| [&inputs[0].shape()[..3], &[last]].concat());
    inputs.insert(3, draw.tensor(&output, inputs[0].dtype())?);
    if scoring.has_is_seen {
        let shape = draw.thinned(&scores);
        inputs.push(draw.tensor(&shape, Bool)?);
    }
    // How far the NaN of a row with no keys spreads is left to the kernel.
    Case::new(Op::AttentionGrad(Attention { zero_masked_rows: true, ..own }, scoring), inputs)
}

/// Attention with each extra in turn, and then with all, for one query and for many.
fn attention_with(draw: &mut Draw, index: usize) -> Result<Case> {
    let Case { op: Op::Attention(own), mut inputs, .. } = attention(draw, [0, 2][index % 2])? else {
        unreachable!("those cases are all plain attention")
    };
    let has = |extra: usize| [extra, 5].contains(&(index / 2));
    let scoring = Scoring {
        soft_cap: has(0).then_some(0.8),
        has_mask: inputs.len() > 3,
        has_is_seen: has(1),
        has_sinks: has(2),
        has_lengths: has(3),
        window: has(4).then(|| 1 + draw.below(9)),
    };
    let scores = [&inputs[0].shape()[..3], &inputs[1].shape()[2..3]].concat();
    if scoring.has_is_seen {
        let shape = draw.thinned(&scores);
        inputs.push(draw.tensor(&shape, Bool)?);
    }
    if scoring.has_sinks {
        inputs.push(draw.tensor(&scores[1..2], F32)?);
    }
    if scoring.has_lengths {
        inputs.push(draw.tensor_of(&scores[..1], I64, |draw| Scalar::Int(1 + draw.below(scores[3] + 1) as i64))?);
    }
    Case::new(Op::AttentionWith(own, scoring), inputs)
}

fn arg_reduce(draw: &mut Draw, index: usize) -> Result<Case> {
    let (dtype, mut shape) = (NUMBERS[index], draw.shape(90));
    let (axis, edges) = (draw.below(shape.len()), draw.edges(dtype)?.to_scalars()?);
    shape[axis] = shape[axis].max(1);
    let x = draw.tensor_of(&shape, dtype, |draw| draw.pick(&edges))?;
    Case::new(Op::ArgReduce { axis, max: draw.one_in(2), last: draw.one_in(2) }, [x])
}

/// Scales that make every other multiple of 1/2 a tie, and zero points, both of which broadcast to `shape`.
fn quantisation(draw: &mut Draw, shape: &[usize], dtype: DType) -> Result<[Tensor; 2]> {
    let own = draw.thinned(shape);
    let scale = draw.tensor_of(&own, F32, |draw| Scalar::Float(draw.pick(&[1.0, 3.0, 0.25, 7.0])))?;
    Ok([scale, draw.tensor(&own, dtype)?])
}

fn quantize(draw: &mut Draw, index: usize) -> Result<Case> {
    let shape = draw.shape(60);
    let x = draw.tensor_of(&shape, F32, |draw| Scalar::Float(draw.below(600) as f64 / 2.0 - 150.0))?;
    let [scale, zero] = quantisation(draw, &shape, [U8, I8, I4, U16][index])?;
    Case::new(Op::Quantize, [x, scale, zero])
}

fn dequantize(draw: &mut Draw, index: usize) -> Result<Case> {
    let (dtype, shape) = ([U8, I8, U4, I32][index], draw.shape(60));
    let [scale, zero] = quantisation(draw, &shape, dtype)?;
    Case::new(Op::Dequantize, [draw.bits(&shape, dtype)?, scale, zero])
}

fn int_matmul(draw: &mut Draw, index: usize) -> Result<Case> {
    let [m, k, n] = [if index.is_multiple_of(3) { 1 } else { draw.size(30) }, draw.size(50), draw.size(30)];
    let ([left, right], batch) = ([(); 2].map(|()| draw.pick(&[U8, I8])), draw.positive(2));
    let (rows, columns) = (draw.thinned(&[m, 1]), draw.thinned(&[n]));
    let (a, b) = (draw.bits(&[batch, m, k], left)?, draw.bits(&[k, n], right)?);
    let case = Case::new(Op::IntMatMul, [a, b, draw.bits(&rows, left)?, draw.bits(&columns, right)?])?;
    with_epilogue(draw, case)
}

fn int_conv(draw: &mut Draw, index: usize) -> Result<Case> {
    let ((conv, x, w), [left, right]) = (convolution(draw, index), [(); 2].map(|()| draw.pick(&[U8, I8])));
    let zeros = draw.thinned(&w[..1]);
    let inputs = [draw.bits(&x, left)?, draw.bits(&w, right)?, draw.bits(&[], left)?, draw.bits(&zeros, right)?];
    let case = Case::new(Op::IntConv(conv), inputs)?;
    with_epilogue(draw, case)
}

fn table_matmul(draw: &mut Draw, index: usize) -> Result<Case> {
    let (block, rows) = (draw.pick(&[16, 64]), if index == 0 { 1 } else { draw.size(20) });
    let (depth, cols) = (draw.positive(100), draw.positive(30));
    let blocks = depth.div_ceil(block);
    let (a, codes) = (draw.tensor(&[rows, depth], F32)?, draw.bits(&[cols, blocks, block / 2], U8)?);
    let inputs = [a, codes, draw.tensor(&[cols, blocks], F32)?, draw.tensor(&[16], F32)?];
    let case = Case::new(Op::TableMatMul { block }, inputs)?;
    with_epilogue(draw, case)
}

fn block_matmul(draw: &mut Draw, index: usize) -> Result<Case> {
    let format = BlockFormat { bits: [4, 8, 2][index / 3], block: draw.pick(&[16, 32]), int8_activations: false };
    let [m, k, n] = [if index.is_multiple_of(3) { 1 } else { draw.size(20) }, draw.positive(100), draw.positive(30)];
    let blocks = k.div_ceil(format.block);
    let codes = draw.bits(&[n, blocks, format.block * format.bits / 8], U8)?;
    let mut inputs = vec![draw.tensor(&[1, m, k], F32)?, codes, draw.tensor(&[n, blocks], F32)?];
    if draw.one_in(2) {
        inputs.push(draw.tensor_of(&[n, blocks], F32, |draw| Scalar::Int(draw.below(1 << format.bits) as i64))?);
    }
    let case = Case::new(Op::BlockMatMul(format), inputs)?;
    with_epilogue(draw, case)
}
