//! The shape and type rule of each op. A composite's is in its own file.
//!
//! The same rules run on symbolic shapes when a graph is built, where they reject only what is sure to fail,
//! and on real shapes before each kernel, which may therefore trust its operands.

use smallvec::{SmallVec, smallvec};

use super::shapes::*;
use super::{Binary, Op, Program, Sweep, View};
use crate::composite::match_op;
use crate::error::{bail, ensure};
use crate::{DType, Dim, Dims, Result, TensorType};

pub(crate) type Types = SmallVec<[TensorType; 1]>;

/// The types of the outputs of `op`.
#[inline]
pub(crate) fn infer(op: &Op, inputs: &[TensorType]) -> Result<Types> {
    let outputs = rule(op, inputs)?;
    crate::limits::check_op(op, inputs, &outputs)?;
    Ok(outputs)
}

/// The outputs of an op that has one.
#[inline]
pub(crate) fn typed(dtype: DType, shape: Dims) -> Result<Types> {
    Ok(smallvec![TensorType { dtype, shape }])
}

fn rule(op: &Op, inputs: &[TensorType]) -> Result<Types> {
    match_op!(op, composite => composite.infer(inputs),
        Op::Values { dtype, shape, values } => {
            let ([], shape) = (exactly("Values", inputs)?, shape.iter().map(Dim::from).collect::<Dims>());
            ensure!(Dim::product(&shape) == Dim::from(values.len()), Shape, "{values:?} do not fill {shape:?}");
            ensure!(dtype.is_integer() || *dtype == DType::Bool, DType, "sizes cannot be held as {dtype}");
            typed(*dtype, shape)
        }
        Op::Iota(len) => exactly("Iota", inputs).and_then(|[]| typed(DType::I64, sizes(std::slice::from_ref(len))?)),
        Op::Identity => exactly("Identity", inputs).map(|[x]| smallvec![x.clone()]),
        Op::View(change) => exactly("a view", inputs).and_then(|[x]| Ok(smallvec![view(change, x)?])),
        Op::Map(program) => Ok(smallvec![map(program, inputs)?]),
        Op::Reduce { op, axes } => {
            let [x] = exactly("Reduce", inputs)?;
            op.binary().result(x.dtype, x.dtype)?;
            ensure!(axes.is_sorted_by(|a, b| a < b), Shape, "the axes {axes:?} repeat or are out of order");
            let mut shape = x.shape.clone();
            for &axis in axes {
                check_axis(x, axis)?;
                shape[axis] = 1.into();
            }
            typed(x.dtype, shape)
        }
        Op::MatMul => {
            let [a, b] = exactly("MatMul", inputs)?;
            Binary::Mul.result(a.dtype, b.dtype).map_err(|error| error.at("MatMul"))?;
            typed(a.dtype, matmul(&a.shape, &b.shape)?)
        }
        Op::Gather { axis } => {
            let [data, indices] = exactly("Gather", inputs)?;
            check_indices(data, indices, *axis)?;
            typed(data.dtype, broadcast(&resized(data.clone(), *axis, 1)?.shape, &indices.shape)?)
        }
        Op::Scatter { axis, combine } => {
            let [data, indices, updates] = exactly("Scatter", inputs)?;
            check_indices(data, indices, *axis)?;
            same_dtype("Scatter", [data, updates])?;
            combine.map(|op| op.binary().result(data.dtype, data.dtype)).transpose()?;
            let fits = agree_except(&data.shape, &updates.shape, *axis) && fills(&indices.shape, &updates.shape);
            ensure!(fits, Shape, "cannot scatter {updates} at {indices} along axis {axis} of {data}");
            Ok(smallvec![data.clone()])
        }
        Op::Concat { axis } => concat(*axis, inputs),
        Op::ArgSort { axis, .. } => {
            let [x] = exactly("ArgSort", inputs)?;
            check_ordered("ArgSort", x, *axis)?;
            typed(DType::I64, x.shape.clone())
        }
        Op::CumSum { axis } => {
            let [x] = exactly("CumSum", inputs)?;
            check_axis(x, *axis)?;
            typed(Binary::Add.result(x.dtype, x.dtype)?, x.shape.clone())
        }
        // Their types are given when they are made.
        Op::Input | Op::Constant(_) | Op::Invalid(_) | Op::If(_) | Op::Loop(_) | Op::Custom(_) | Op::Deferred(_) => {
            bail!(Argument, "{} cannot be applied to {} inputs", op.name(), inputs.len())
        }
    )
}

fn concat(axis: usize, inputs: &[TensorType]) -> Result<Types> {
    let ([first], rest) = at_least("Concat", inputs, usize::MAX)?;
    check_axis(first, axis)?;
    same_dtype("Concat", inputs)?;
    let mut shape = first.shape.clone();
    for next in rest {
        let fits = agree_except(&shape, &next.shape, axis);
        ensure!(fits, Shape, "cannot join {:?} and {:?} along axis {axis}", first.shape, next.shape);
        for (index, (size, other)) in shape.iter_mut().zip(&next.shape).enumerate() {
            *size = if index == axis { &*size + other } else { better(size, other) };
        }
    }
    typed(first.dtype, shape)
}

pub(crate) fn map(program: &Program, inputs: &[TensorType]) -> Result<TensorType> {
    ensure!(!program.reads_previous(), Argument, "only a map that runs in place can read its output");
    let mut dtypes = SmallVec::<[DType; 16]>::new();
    inputs.iter().for_each(|input| dtypes.push(input.dtype));
    Ok(TensorType { dtype: program.result(&dtypes)?, shape: broadcast_all(inputs)? })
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
