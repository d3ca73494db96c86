//! Running one op on real tensors: checking it, finding its kernel and making room for its outputs.
//! Eager calls and plans both come through here.

mod concat;
mod eager;
mod few;
mod view;

use std::mem::replace;
use std::sync::Arc;

use smallvec::{SmallVec, smallvec};

pub(crate) use concat::concat;
pub(crate) use eager::{common_device, eager, eager_into, eager_single, generate, map_into, scatter_into};
pub(crate) use few::map_few;
pub(crate) use view::view;

use super::memory::Memory;
use super::{Device, Kernel, Operand};
use crate::error::ensure;
use crate::host::{self, HostKernel};
use crate::op::infer::infer;
use crate::op::{Axes, Op, Program};
use crate::ops::{Inputs, Outputs};
use crate::tensor::layout::{Shape, copied, element_count};
use crate::{DType, Dim, Layout, Result, Tensor, TensorType};

/// The element type and shape of one output.
type Output = (DType, Shape);

/// Checks `op` against its inputs, and says what it gives.
fn check(op: &Op, inputs: &[&Tensor]) -> Result<Outputs<Output>> {
    let types: SmallVec<[TensorType; 8]> = inputs.iter().map(|&input| input.into()).collect();
    let concrete = |ty: &TensorType| {
        let shape = ty.shape.iter().map(Dim::size).collect::<Result<Shape>>()?;
        element_count(&shape).map(|_| (ty.dtype, shape))
    };
    infer(op, &types)?.iter().map(concrete).collect()
}

/// As [`check`] for an op with one output, with short cuts for the usual maps, reductions and products.
#[inline]
fn check_single(op: &Op, inputs: &[&Tensor]) -> Result<Output> {
    if let Op::Map(program) = op
        && let Some(widest) = widest(inputs)
    {
        return Ok((map_dtype(program, inputs)?, copied(widest.shape())));
    }
    if let (Op::Reduce { op, axes }, [x]) = (op, inputs)
        && let [axis] = axes[..]
        && axis < x.rank()
    {
        op.binary().result(x.dtype, x.dtype)?;
        let mut shape = copied(x.shape());
        shape[axis] = 1;
        return Ok((x.dtype, shape));
    }
    if let (Op::MatMul, [a, b]) = (op, inputs)
        && let (DType::F32, DType::F32, &[rows, inner], &[depth, cols]) = (a.dtype, b.dtype, a.shape(), b.shape())
        && inner == depth
        && !crate::limits::are_enforced()
    {
        element_count(&[rows, cols])?;
        return Ok((DType::F32, copied(&[rows, cols])));
    }
    Ok(check(op, inputs)?.swap_remove(0))
}

/// The first input that all the others broadcast to.
#[inline]
fn widest<'a>(inputs: &[&'a Tensor]) -> Option<&'a Tensor> {
    inputs.iter().copied().find(|widest| inputs.iter().all(|input| fills(input.shape(), widest.shape())))
}

#[inline]
fn map_dtype(program: &Program, inputs: &[&Tensor]) -> Result<DType> {
    match inputs {
        [a] => program.result(&[a.dtype]),
        [a, b] => program.result(&[a.dtype, b.dtype]),
        _ => program.result(&inputs.iter().map(|input| input.dtype()).collect::<SmallVec<[DType; 16]>>()),
    }
}

/// Whether `shape` broadcasts to exactly `target`.
#[inline]
fn fills(shape: &[usize], target: &[usize]) -> bool {
    let Some(extra) = target.len().checked_sub(shape.len()) else { return false };
    shape.iter().zip(&target[extra..]).all(|(a, b)| a == b || *a == 1)
}

/// The device's own kernel for `op`.
#[inline]
fn find_kernel(device: &Device, op: &Op, inputs: &[&Tensor]) -> Result<Option<Arc<dyn Kernel>>> {
    let backend = device.backend();
    match *inputs {
        [a] => backend.kernel(op, &[a.into()]),
        [a, b] => backend.kernel(op, &[a.into(), b.into()]),
        _ => backend.kernel(op, &inputs.iter().map(|&input| input.into()).collect::<SmallVec<[Operand; 4]>>()),
    }
}

/// The order of the first input that fills `shape`, so that a map keeps, say, channels-last.
#[inline]
fn inherited_order(inputs: &[&Tensor], shape: &[usize]) -> Option<Axes> {
    let is_whole = |input: &&&Tensor| {
        input.shape().iter().eq(shape)
            && input.layout.strides.iter().zip(shape).all(|(&stride, &size)| stride != 0 || size == 1)
    };
    inputs.iter().find(is_whole).filter(|input| !input.layout.is_contiguous()).map(|input| input.layout.order())
}

#[inline]
fn output_order(op: &Op, kernel: &dyn Kernel, inputs: &[&Tensor], shape: &[usize]) -> Result<Option<Axes>> {
    let Some(order) = kernel.order(op, inputs, shape) else {
        return Ok(matches!(op, Op::Map(_)).then(|| inherited_order(inputs, shape)).flatten());
    };
    let is_permutation = order.len() == shape.len() && (0..shape.len()).all(|axis| order.contains(&axis));
    ensure!(is_permutation, Device, "the kernel of {} orders the axes of {shape:?} as {order:?}", op.name());
    Ok(Some(order))
}

/// Runs `op`, which has one output and is not a scatter, with `kernel`.
#[inline]
pub(crate) fn launch_single(op: &Op, kernel: &dyn Kernel, inputs: &[&Tensor], memory: &mut Memory) -> Result<Tensor> {
    let (dtype, shape) = check_single(op, inputs)?;
    let mut output = memory.allocate(dtype, &shape, output_order(op, kernel, inputs, &shape)?.as_deref())?;
    if !output.is_empty() {
        kernel.run(op, inputs, std::slice::from_mut(&mut output))?;
    }
    Ok(output)
}

/// Runs `op` with `kernel`.
pub(crate) fn launch(op: &Op, kernel: &dyn Kernel, inputs: &[&Tensor], memory: &mut Memory) -> Result<Outputs<Tensor>> {
    if has_strings(inputs) {
        return host::with_strings(op, inputs);
    }
    if let (Op::Scatter { .. }, &[data, indices, updates]) = (op, inputs) {
        return Ok(smallvec![scatter(op, kernel, data.clone(), [indices, updates], memory)?]);
    }
    let mut outputs = Outputs::new();
    for (dtype, shape) in check(op, inputs)? {
        outputs.push(memory.allocate(dtype, &shape, output_order(op, kernel, inputs, &shape)?.as_deref())?);
    }
    if !outputs.iter().all(Tensor::is_empty) {
        kernel.run(op, inputs, &mut outputs)?;
    }
    Ok(outputs)
}

/// Scatters into `data` itself if nothing else sees it, and else into a copy.
pub(crate) fn scatter(
    op: &Op,
    kernel: &dyn Kernel,
    mut data: Tensor,
    [indices, updates]: [&Tensor; 2],
    memory: &mut Memory,
) -> Result<Tensor> {
    check(op, &[&data, indices, updates])?;
    if updates.is_empty() {
        return Ok(data);
    }
    ensure!(!data.is_empty(), Index, "cannot scatter into the empty shape {:?}", data.shape());
    if !(data.is_exclusive() && data.layout == Layout::contiguous(data.shape())) {
        data = copy(&data, memory)?;
    }
    let placeholder = updates.with_layout(Layout::contiguous(&[]).broadcast(data.shape()));
    kernel.run(op, &[&placeholder, indices, updates], std::slice::from_mut(&mut data))?;
    Ok(data)
}

#[inline]
fn has_strings(inputs: &[&Tensor]) -> bool {
    inputs.iter().any(|input| input.dtype() == DType::String)
}

/// A row-major copy.
pub(crate) fn copy(source: &Tensor, memory: &mut Memory) -> Result<Tensor> {
    if source.dtype() == DType::String {
        return Tensor::from_strings(source.to_strings()?, source.shape());
    }
    let mut copy = memory.allocate(source.dtype(), source.shape(), None)?;
    let mut layout = copy.layout.clone();
    write(&Op::Map(Program::copy()), &[source], &mut copy, &mut layout)?;
    Ok(copy)
}

/// Runs a checked map into the part `region` of `target`, which is exclusive.
fn write(op: &Op, inputs: &[&Tensor], target: &mut Tensor, region: &mut Layout) -> Result<()> {
    if region.is_empty() {
        return Ok(());
    }
    let device = target.device.clone();
    let uploaded = upload(inputs, &device)?;
    let uploaded: Option<Inputs<Tensor>> = uploaded.as_ref().map(|tensors| tensors.iter().collect());
    let inputs = uploaded.as_deref().unwrap_or(inputs);
    let kernel = find_kernel(&device, op, inputs)?;
    if kernel.is_none() && target.buffer.is_foreign() {
        device.backend().fell_back(op);
        return write_through_host(op, inputs, target, region);
    }
    // A faulty kernel may put another tensor in the place of its output, which neither layout would fit. So the region
    // is empty until the output is known to be the same.
    let whole = replace(&mut target.layout, replace(region, Layout::contiguous(&[0])));
    let before = (target.dtype, target.buffer.capacity());
    let result = kernel.as_deref().unwrap_or(&HostKernel).run(op, inputs, std::slice::from_mut(target));
    ensure!(before == (target.dtype, target.buffer.capacity()), Device, "a kernel of {device:?} replaced its output");
    *region = replace(&mut target.layout, whole);
    result
}

/// The slow way to write to a device that lacks the kernel: the whole buffer goes to the host and back.
fn write_through_host(op: &Op, inputs: &[&Tensor], target: &mut Tensor, region: &mut Layout) -> Result<()> {
    let inputs = inputs.iter().map(|input| input.to(&Device::host())).collect::<Result<Vec<_>>>()?;
    let all = Layout::contiguous(&[target.buffer.capacity() / target.dtype.size()]);
    let mut mirror = target.with_layout(all).to(&Device::host())?;
    write(op, &inputs.iter().collect::<Vec<_>>(), &mut mirror, region)?;
    target.buffer = mirror.to(&target.device)?.buffer;
    Ok(())
}

/// The inputs in the memory of `device`, or `None` if they are there already.
#[inline]
pub(crate) fn upload(inputs: &[&Tensor], device: &Device) -> Result<Option<Vec<Tensor>>> {
    if inputs.iter().all(|input| is_within_reach(input, device)) {
        return Ok(None);
    }
    inputs.iter().map(|input| input.to(device)).collect::<Result<_>>().map(Some)
}

/// Whether the kernels of `device` can use `tensor` as it is.
#[inline]
pub(crate) fn is_within_reach(tensor: &Tensor, device: &Device) -> bool {
    tensor.device == *device || (!tensor.buffer.is_foreign() && device.backend().uses_host_memory())
}
