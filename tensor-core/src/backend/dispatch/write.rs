//! Maps into a tensor that exists already, and the copies that are made of them.

use std::mem::replace;

use super::{find_kernel, innermost, upload};
use crate::backend::memory::Memory;
use crate::error::ensure;
use crate::host::HostKernel;
use crate::op::{Op, Program};
use crate::ops::Inputs;
use crate::{DType, Device, Layout, Result, Tensor};

/// A row-major copy.
pub(crate) fn copy(source: &Tensor, memory: &mut Memory) -> Result<Tensor> {
    if source.dtype() == DType::String {
        return Tensor::from_strings(source.to_strings()?, source.shape());
    }
    let mut copy = memory.allocate(source.dtype(), source.shape(), None)?;
    copy_into(source, &mut copy, memory)?;
    Ok(copy)
}

/// A copy whose elements are neighbours along `axis`. Other axes that are broadcast stay so.
pub(crate) fn copy_along(source: &Tensor, axis: usize, memory: &mut Memory) -> Result<Tensor> {
    let mut distinct = source.layout.clone();
    for other in (0..source.rank()).filter(|&other| other != axis && source.layout.strides[other] == 0) {
        distinct.shape[other] = distinct.shape[other].min(1);
    }
    let mut copy = memory.allocate(source.dtype(), distinct.shape(), Some(&innermost(axis, source.rank())))?;
    copy_into(&source.with_layout(distinct), &mut copy, memory)?;
    copy.layout = copy.layout.broadcast(source.shape());
    Ok(copy)
}

/// Copies `source` over `target`, which has its type and shape and may be written to.
fn copy_into(source: &Tensor, target: &mut Tensor, memory: &mut Memory) -> Result<()> {
    let mut whole = target.layout.clone();
    copy_to_region(source, target, &mut whole, memory)
}

/// As [`copy_into`], for the part `region` of the target's buffer.
pub(super) fn copy_to_region(
    source: &Tensor,
    target: &mut Tensor,
    region: &mut Layout,
    memory: &mut Memory,
) -> Result<()> {
    memory.copies += usize::from(!region.is_empty());
    write(&Op::Map(Program::copy()), &[source], target, region)
}

/// Runs a checked map into the part `region` of the buffer of `target`, which may be written to.
pub(super) fn write(op: &Op, inputs: &[&Tensor], target: &mut Tensor, region: &mut Layout) -> Result<()> {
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
    // is empty until the output is known to have the same room.
    let room = |tensor: &Tensor| (tensor.dtype, tensor.buffer.capacity());
    let (before, own) = (room(target), replace(region, Layout::contiguous(&[0])));
    let whole = replace(&mut target.layout, own.clone());
    let result = kernel.as_deref().unwrap_or(&HostKernel).run(op, inputs, std::slice::from_mut(target));
    ensure!(room(target) == before, Device, "the kernel of {} replaced its output", op.name());
    (target.layout, *region) = (whole, own);
    result
}

/// The slow way to write to a device that lacks the kernel: the whole buffer goes to the host and back.
fn write_through_host(op: &Op, inputs: &[&Tensor], target: &mut Tensor, region: &mut Layout) -> Result<()> {
    let inputs = inputs.iter().map(|input| input.to(&Device::UNPLACED)).collect::<Result<Vec<_>>>()?;
    let all = Layout::contiguous(&[target.buffer.capacity() / target.dtype.size()]);
    let mut mirror = target.with_layout(all).to(&Device::UNPLACED)?;
    write(op, &inputs.iter().collect::<Vec<_>>(), &mut mirror, region)?;
    target.buffer = mirror.to(&target.device)?.buffer;
    Ok(())
}
