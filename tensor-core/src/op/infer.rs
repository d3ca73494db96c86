//! The shape and type rule of each op.
//!
//! The same rules run on symbolic shapes when a graph is built, where they reject only what is sure to fail,
//! and on real shapes before each kernel, which may therefore trust its operands.

use smallvec::{SmallVec, smallvec};

use super::{Attention, BlockFormat, Conv, Op, Pool, PoolKind, Stage, Sweep, View};
use crate::error::{bail, ensure};
use crate::{DType, Dim, Dims, Result, TensorType};

pub(crate) type Types = SmallVec<[TensorType; 1]>;

/// The most that a stride, dilation, padding or pooling window may be, so that index arithmetic cannot overflow.
const MAX_GEOMETRY: i64 = i32::MAX as i64;

/// The types of the outputs of `op`.
pub(crate) fn infer(op: &Op, inputs: &[TensorType]) -> Result<Types> {
    Ok(smallvec![single(op, inputs)?])
}

fn single(op: &Op, inputs: &[TensorType]) -> Result<TensorType> {
    let output = rule(op, inputs)?;
    crate::limits::check_op(op, inputs, &output)?;
    Ok(output)
}

fn rule(op: &Op, inputs: &[TensorType]) -> Result<TensorType> {
    let typed = |dtype, shape| Ok(TensorType { dtype, shape });
    match (op, inputs) {
        (Op::Values { dtype, shape, values }, []) => {
            let shape: Dims = shape.iter().map(Dim::from).collect();
            ensure!(Dim::product(&shape) == Dim::from(values.len()), Shape, "{values:?} do not fill {shape:?}");
            ensure!(dtype.is_integer() || *dtype == DType::Bool, DType, "sizes cannot be held as {dtype}");
            typed(*dtype, shape)
        }
        (Op::Iota(len), []) => typed(DType::I64, sizes(std::slice::from_ref(len))?),
        (Op::Identity, [x]) => Ok(x.clone()),
        (Op::View(change), [x]) => view(change, x),
        (Op::Map(program), _) => {
            let dtypes: SmallVec<[DType; 16]> = inputs.iter().map(|input| input.dtype).collect();
            typed(program.result(&dtypes)?, broadcast_all(inputs)?)
        }
        (Op::Reduce { op, axes }, [x]) => {
            op.binary().result(x.dtype, x.dtype)?;
            ensure!(axes.is_sorted_by(|a, b| a < b), Shape, "the axes {axes:?} repeat or are out of order");
            axes.iter().try_fold(x.clone(), |x, &axis| resized(x, axis, 1))
        }
        (Op::MatMul, [a, b]) => {
            super::Binary::Mul.result(a.dtype, b.dtype).map_err(|error| error.at("MatMul"))?;
            typed(a.dtype, matmul(&a.shape, &b.shape)?)
        }
        (Op::Gather { axis }, [data, indices]) => {
            check_indices(data, indices, *axis)?;
            typed(data.dtype, broadcast(&resized(data.clone(), *axis, 1)?.shape, &indices.shape)?)
        }
        (Op::Scatter { axis, combine }, [data, indices, updates]) => {
            check_indices(data, indices, *axis)?;
            same_dtype(op, [data, updates])?;
            combine.map(|op| op.binary().result(data.dtype, data.dtype)).transpose()?;
            let fits = agree_except(&data.shape, &updates.shape, *axis) && fills(&indices.shape, &updates.shape);
            ensure!(fits, Shape, "cannot scatter {updates} at {indices} along axis {axis} of {data}");
            Ok(data.clone())
        }
        (Op::Concat { axis }, [first, rest @ ..]) => {
            check_axis(first, *axis)?;
            same_dtype(op, inputs)?;
            let mut shape = first.shape.clone();
            for next in rest {
                let fits = agree_except(&shape, &next.shape, *axis);
                ensure!(fits, Shape, "cannot join {:?} and {:?} along axis {axis}", first.shape, next.shape);
                for (index, (size, other)) in shape.iter_mut().zip(&next.shape).enumerate() {
                    *size = if index == *axis { &*size + other } else { better(size, other) };
                }
            }
            typed(first.dtype, shape)
        }
        (Op::Conv(conv), [x, w]) => typed(float(op, inputs)?, convolution(conv, &x.shape, &w.shape, false)?),
        (Op::ConvTranspose(conv), [x, w]) => typed(float(op, inputs)?, convolution(conv, &x.shape, &w.shape, true)?),
        (Op::Pool(pool), [x]) => {
            if pool.kind != PoolKind::Max || !x.dtype.is_integer() {
                float(op, inputs)?;
            }
            typed(x.dtype, pooling(pool, &x.shape)?)
        }
        (Op::Softmax { axis, .. }, [x]) => {
            check_axis(x, *axis)?;
            typed(float(op, inputs)?, x.shape.clone())
        }
        (Op::Norm(norm), [x, affine @ ..]) if affine.len() <= 2 => {
            ensure!(norm.axes <= x.shape.len(), Shape, "cannot normalise the last {} axes of {x}", norm.axes);
            for factor in affine {
                ensure!(fills(&factor.shape, &x.shape), Shape, "the scale or bias {factor} does not fit {x}");
            }
            typed(float(op, inputs)?, x.shape.clone())
        }
        (Op::Attention(Attention { .. }), [q, k, v, mask @ ..]) if mask.len() <= 1 => {
            typed(float(op, inputs)?, attention(q, k, v, mask.first())?)
        }
        (Op::ArgReduce { axis, .. }, [x]) => {
            check_ordered(op, x, *axis)?;
            ensure!(x.shape[*axis] != 0, Shape, "axis {axis} of {x} is empty, so it has no extreme");
            typed(DType::I64, resized(x.clone(), *axis, 1)?.shape)
        }
        (Op::ArgSort { axis, .. }, [x]) => {
            check_ordered(op, x, *axis).and_then(|()| typed(DType::I64, x.shape.clone()))
        }
        (Op::CumSum { axis }, [x]) => {
            check_axis(x, *axis)?;
            typed(super::Binary::Add.result(x.dtype, x.dtype)?, x.shape.clone())
        }
        (Op::Quantize, [x, scale, zero]) => {
            float(op, [x, scale])?;
            ensure!(zero.dtype.is_integer(), DType, "cannot quantise to {}", zero.dtype);
            typed(zero.dtype, broadcast_all(inputs)?)
        }
        (Op::Dequantize, [q, scale, zero]) => {
            ensure!(same_dtype(op, [q, zero])?.is_integer(), DType, "cannot dequantise {}", q.dtype);
            typed(float(op, [scale])?, broadcast_all(inputs)?)
        }
        (Op::IntMatMul, [a, b, a_zero, b_zero]) => {
            let shape = matmul(&a.shape, &b.shape)?;
            for (x, zero, inner) in [(a, a_zero, a.shape.len() - 1), (b, b_zero, b.shape.len() - 2)] {
                check_bytes(op, x, zero)?;
                let fits = fills(&zero.shape, &resized(x.clone(), inner, 1)?.shape);
                ensure!(fits, Shape, "the zero point {zero} does not fit {x}");
            }
            typed(DType::I32, shape)
        }
        (Op::IntConv(conv), [x, w, x_zero, w_zero]) => {
            check_bytes(op, x, x_zero)?;
            check_bytes(op, w, w_zero)?;
            let shape = convolution(conv, &x.shape, &w.shape, false)?;
            let fits = !Dim::product(&x_zero.shape).differs_from(&1.into()) && fills(&w_zero.shape, &w.shape[..1]);
            ensure!(fits, Shape, "the zero points {x_zero} and {w_zero} do not fit {x} and {w}");
            typed(DType::I32, shape)
        }
        (Op::BlockMatMul(format), [a, codes, per_block @ ..]) if (1..=2).contains(&per_block.len()) => {
            typed(float(op, [a].into_iter().chain(per_block))?, block_matmul(format, a, codes, per_block)?)
        }
        (Op::ConvWeightsGrad { conv, size }, [x, grad]) => {
            ensure!(x.shape.len() > 2 && grad.shape.len() > 2, Shape, "{x} and {grad} are not those of a convolution");
            let weights: Dims =
                [grad.shape[1].clone(), x.shape[1].div_floor(conv.groups)].into_iter().chain(size.clone()).collect();
            check_gradient(grad, &convolution(conv, &x.shape, &weights, false)?)?;
            typed(float(op, inputs)?, weights)
        }
        (Op::PoolGrad(pool), [x, grad]) => {
            check_gradient(grad, &pooling(pool, &x.shape)?)?;
            typed(float(op, inputs)?, x.shape.clone())
        }
        (Op::NormGrad(norm), [x, grad, scale @ ..]) if scale.len() <= 1 => {
            check_gradient(grad, &x.shape)?;
            float(op, inputs)?;
            single(&Op::Norm(*norm), &[std::slice::from_ref(x), scale].concat())
        }
        (Op::Sparse(op), [a, b]) => op.infer(a, b),
        (Op::Fused(stages), _) => fused(stages, inputs),
        _ => bail!(Argument, "{} cannot be applied to {} inputs", op.name(), inputs.len()),
    }
}

fn view(change: &View, x: &TensorType) -> Result<TensorType> {
    let old = &x.shape;
    let shape = match change {
        View::Reshape(shape) => {
            let fits = !Dim::product(old).differs_from(&Dim::product(shape));
            ensure!(fits, Shape, "cannot reshape {old:?} to {shape:?}: the element counts differ");
            sizes(shape)?
        }
        View::Permute(axes) => {
            let fits = axes.len() == old.len() && (0..old.len()).all(|axis| axes.contains(&axis));
            ensure!(fits, Shape, "{axes:?} is not a permutation of the axes of {old:?}");
            axes.iter().map(|&axis| old[axis].clone()).collect()
        }
        View::Slice { axis, start, len, step } => {
            check_axis(x, *axis)?;
            ensure!(*step != 0, Argument, "the step of a slice cannot be 0");
            let outside = |index: &Dim| index.range().1 < 0 || (&old[*axis] - index).range().1 <= 0;
            let overruns = len.range().0 > 0 && (outside(start) || outside(&((len - 1) * step + start)));
            ensure!(!overruns, Index, "cannot take {len} elements from {start} by {step} on axis {axis} of {old:?}");
            sizes(&resized(x.clone(), *axis, len)?.shape)?
        }
        View::Broadcast(shape) => {
            ensure!(fills(old, shape), Shape, "cannot broadcast {old:?} to {shape:?}");
            sizes(shape)?
        }
        View::Window { axis, size, step, dilation } => {
            check_axis(x, *axis)?;
            let count = windows(&Sweep { dilation: *dilation, ..Sweep::new(*step, 0) }, &old[*axis], size)?;
            resized(x.clone(), *axis, count)?.shape.into_iter().chain([size.clone()]).collect()
        }
        View::Bitcast(dtype) => {
            let (from, to) = (x.dtype.size(), dtype.size());
            ensure!(from != 0 && to != 0, DType, "cannot reinterpret {} as {dtype}", x.dtype);
            let mut shape = old.clone();
            if from != to {
                let Some(last) = shape.last_mut().filter(|last| (&**last * from).known().unwrap_or(0) % to as i64 == 0)
                else {
                    bail!(Shape, "the last axis of {x} is not a whole number of {dtype}");
                };
                *last = (&*last * from).div_floor(to);
            }
            return Ok(TensorType { dtype: *dtype, shape });
        }
    };
    Ok(TensorType { dtype: x.dtype, shape })
}

/// The shape that two shapes broadcast to.
pub(crate) fn broadcast(a: &[Dim], b: &[Dim]) -> Result<Dims> {
    let (long, short) = if a.len() >= b.len() { (a, b) } else { (b, a) };
    let mut shape = Dims::from(long);
    for (size, other) in shape.iter_mut().rev().zip(short.iter().rev()) {
        match size.broadcast(other) {
            Some(both) => *size = both,
            None => bail!(Shape, "cannot broadcast {a:?} with {b:?}: sizes {size} and {other} differ"),
        }
    }
    Ok(shape)
}

fn broadcast_all(inputs: &[TensorType]) -> Result<Dims> {
    inputs.iter().try_fold(Dims::new(), |shape, input| broadcast(&shape, &input.shape))
}

/// Whether `shape` may broadcast to exactly `target`.
fn fills(shape: &[Dim], target: &[Dim]) -> bool {
    let fits = |(size, wanted): (&Dim, &Dim)| !(size.differs_from(&1.into()) && size.differs_from(wanted));
    shape.len() <= target.len() && shape.iter().rev().zip(target.iter().rev()).all(fits)
}

pub(super) fn agree(a: &[Dim], b: &[Dim]) -> bool {
    agree_except(a, b, usize::MAX)
}

fn agree_except(a: &[Dim], b: &[Dim], axis: usize) -> bool {
    a.len() == b.len() && a.iter().zip(b).enumerate().all(|(index, (a, b))| index == axis || !a.differs_from(b))
}

/// The more useful of two sizes that must be equal.
fn better(a: &Dim, b: &Dim) -> Dim {
    if b.known().is_some() { b.clone() } else { a.clone() }
}

fn sizes(shape: &[Dim]) -> Result<Dims> {
    ensure!(shape.iter().all(|size| size.range().1 >= 0), Shape, "the shape {shape:?} has a negative size");
    Ok(shape.into())
}

fn resized(mut x: TensorType, axis: usize, size: impl Into<Dim>) -> Result<TensorType> {
    check_axis(&x, axis)?;
    x.shape[axis] = size.into();
    Ok(x)
}

fn check_axis(x: &TensorType, axis: usize) -> Result<()> {
    ensure!(axis < x.shape.len(), Shape, "axis {axis} is out of range for {x}");
    Ok(())
}

fn check_gradient(grad: &TensorType, output: &[Dim]) -> Result<()> {
    ensure!(agree(&grad.shape, output), Shape, "the gradient {grad} does not fit an output of shape {output:?}");
    Ok(())
}

fn check_ordered(op: &Op, x: &TensorType, axis: usize) -> Result<()> {
    ensure!(x.dtype.is_real() || x.dtype == DType::String, DType, "{} is not defined for {}", op.name(), x.dtype);
    check_axis(x, axis)
}

fn check_indices(data: &TensorType, indices: &TensorType, axis: usize) -> Result<()> {
    let dtype = indices.dtype;
    ensure!(matches!(dtype, DType::I64 | DType::I32), DType, "indices must be i64 or i32, but are {dtype}");
    ensure!(data.shape.len() == indices.shape.len(), Shape, "the indices {indices} differ in rank from {data}");
    check_axis(data, axis)
}

fn check_bytes(op: &Op, x: &TensorType, zero: &TensorType) -> Result<()> {
    let dtype = same_dtype(op, [x, zero])?;
    ensure!(matches!(dtype, DType::U8 | DType::I8), DType, "{} needs u8 or i8, but got {dtype}", op.name());
    Ok(())
}

fn same_dtype<'a>(op: &Op, inputs: impl IntoIterator<Item = &'a TensorType>) -> Result<DType> {
    let mut dtypes = inputs.into_iter().map(|input| input.dtype);
    let first = dtypes.next().unwrap_or(DType::F32);
    match dtypes.find(|&dtype| dtype != first) {
        Some(other) => bail!(DType, "{} needs operands of one type, but got {first} and {other}", op.name()),
        None => Ok(first),
    }
}

fn float<'a>(op: &Op, inputs: impl IntoIterator<Item = &'a TensorType>) -> Result<DType> {
    let dtype = same_dtype(op, inputs)?;
    ensure!(dtype.is_float(), DType, "{} needs floats, but got {dtype}", op.name());
    Ok(dtype)
}

fn matmul(a: &[Dim], b: &[Dim]) -> Result<Dims> {
    let ([a_batch @ .., m, a_inner], [b_batch @ .., b_inner, n]) = (a, b) else {
        bail!(Shape, "cannot multiply {a:?} by {b:?}: both need at least two axes");
    };
    let fits = !a_inner.differs_from(b_inner);
    ensure!(fits, Shape, "cannot multiply {a:?} by {b:?}: inner sizes {a_inner} and {b_inner} differ");
    let Ok(mut shape) = broadcast(a_batch, b_batch) else {
        bail!(Shape, "cannot multiply {a:?} by {b:?}: the leading axes do not broadcast");
    };
    shape.extend([m.clone(), n.clone()]);
    Ok(shape)
}

fn check_sweep(sweep: &Sweep, size: &Dim, least_padding: i64) -> Result<()> {
    let within = |dim: &Dim, low: i64| dim.range().1 >= low && dim.range().0 <= MAX_GEOMETRY;
    let Sweep { stride, dilation, pad_before, pad_after } = sweep;
    let fits = [&stride.into(), &dilation.into(), size].iter().all(|dim| within(dim, 1));
    ensure!(fits, Argument, "size {size}, stride {stride} and dilation {dilation} must be from 1 to {MAX_GEOMETRY}");
    let fits = within(pad_before, least_padding) && within(pad_after, least_padding);
    ensure!(fits, Argument, "padding {pad_before} and {pad_after} must be from {least_padding} to {MAX_GEOMETRY}");
    Ok(())
}

fn windows(sweep: &Sweep, len: &Dim, size: &Dim) -> Result<Dim> {
    check_sweep(sweep, size, 0)?;
    let count = sweep.count(len, size);
    ensure!(count.range().1 >= 0, Shape, "a window that spans {} does not fit an axis of {len}", sweep.span(size));
    Ok(count)
}

fn convolution(conv: &Conv, x: &[Dim], w: &[Dim], transposed: bool) -> Result<Dims> {
    let (rank, groups) = (conv.axes.len() + 2, conv.groups);
    let fits = x.len() == rank && w.len() == rank && rank > 2;
    ensure!(fits, Shape, "a {}-D convolution needs rank {rank}, but got input {x:?} and weights {w:?}", rank - 2);
    let (channels, outputs) = if transposed { (w[0].clone(), &w[1] * groups) } else { (&w[1] * groups, w[0].clone()) };
    let fits = groups > 0 && !x[1].differs_from(&channels) && w[0].size().unwrap_or(0).is_multiple_of(groups);
    ensure!(fits, Shape, "the channels of input {x:?} do not fit weights {w:?} in {groups} groups");
    let mut shape: Dims = smallvec![x[0].clone(), outputs];
    for ((sweep, len), size) in conv.axes.iter().zip(&x[2..]).zip(&w[2..]) {
        shape.push(if transposed {
            check_sweep(sweep, size, -MAX_GEOMETRY)?;
            (len - 1) * sweep.stride + sweep.span(size) - &sweep.pad_before - &sweep.pad_after
        } else {
            windows(sweep, len, size)?
        });
    }
    sizes(&shape)
}

fn pooling(pool: &Pool, x: &[Dim]) -> Result<Dims> {
    let rank = pool.axes.len() + 2;
    ensure!(x.len() == rank && rank > 2, Shape, "{}-D pooling needs rank {rank}, but got {x:?}", rank - 2);
    let mut shape = Dims::from(&x[..2]);
    for (axis, len) in pool.axes.iter().zip(&x[2..]) {
        let (low, high) = axis.overhang.range();
        ensure!(high >= 0 && low <= MAX_GEOMETRY, Argument, "the overhang {} is out of range", axis.overhang);
        shape.push(windows(&axis.sweep, &(len + &axis.overhang), &axis.size.into())?);
    }
    Ok(shape)
}

fn attention(q: &TensorType, k: &TensorType, v: &TensorType, mask: Option<&TensorType>) -> Result<Dims> {
    let ([batch, heads, queries, depth], [k_batch, k_heads, keys, k_depth], [.., width]) =
        (q.shape.as_slice(), k.shape.as_slice(), v.shape.as_slice())
    else {
        bail!(Shape, "attention needs [batch, heads, length, depth], but got {q}, {k} and {v}");
    };
    let grouped =
        heads.known().zip(k_heads.known()).is_none_or(|(all, shared)| all.checked_rem(shared).unwrap_or(all) == 0);
    let fits = grouped && !batch.differs_from(k_batch) && !depth.differs_from(k_depth);
    ensure!(fits && agree_except(&k.shape, &v.shape, 3), Shape, "queries {q}, keys {k} and values {v} do not fit");
    let scores = [batch, heads, queries, keys].map(Dim::clone);
    if let Some(mask) = mask {
        let fits = mask.shape.len() == 4 && fills(&mask.shape, &scores);
        ensure!(fits, Shape, "the mask {mask} does not fit scores of shape {scores:?}");
    }
    Ok([batch, heads, queries, width].into_iter().cloned().collect())
}

fn block_matmul(format: &BlockFormat, a: &TensorType, codes: &TensorType, per_block: &[TensorType]) -> Result<Dims> {
    let BlockFormat { bits, block, .. } = *format;
    let fits =
        matches!(bits, 2 | 4 | 8) && (1..=MAX_GEOMETRY as usize).contains(&block) && block.is_multiple_of(8 / bits);
    ensure!(fits, Argument, "blocks of {block} codes of {bits} bits are not supported");
    ensure!(codes.dtype == DType::U8, DType, "packed weights must be u8, but are {}", codes.dtype);
    let ([rows @ .., inner], [columns, ..]) = (a.shape.as_slice(), codes.shape.as_slice()) else {
        bail!(Shape, "cannot multiply {a} by packed weights {codes}");
    };
    let expected = [columns.clone(), inner.div_ceil(block), (block / (8 / bits)).into()];
    ensure!(agree(&codes.shape, &expected), Shape, "{a} needs packed weights {expected:?}, but got {codes}");
    for table in per_block {
        ensure!(agree(&table.shape, &expected[..2]), Shape, "the scales or zeros {table} do not fit {codes}");
    }
    Ok(rows.iter().chain([columns]).cloned().collect())
}

fn fused(stages: &[Stage], mut inputs: &[TensorType]) -> Result<TensorType> {
    let mut result: Option<TensorType> = None;
    for stage in stages {
        let Some((own, rest)) = inputs.split_at_checked(stage.operands) else {
            bail!(Argument, "the fused stage {} lacks inputs", stage.op.name());
        };
        inputs = rest;
        result = Some(match result {
            None => single(&stage.op, own)?,
            Some(before) => {
                let operands: SmallVec<[TensorType; 4]> = [&before].into_iter().chain(own).cloned().collect();
                let after = single(&stage.op, &operands)?;
                let fits = !matches!(stage.op, Op::Map(_)) || agree(&before.shape, &after.shape);
                ensure!(fits, Shape, "a fused map cannot change {before} to {after}");
                after
            }
        });
    }
    result.ok_or_else(|| crate::Error::Argument("a fused op needs a stage".into()))
}
