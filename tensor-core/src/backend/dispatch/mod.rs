//! Running one op on real tensors: checking it, finding its kernel and making room for its outputs.
//! Eager calls and plans both come through here.

mod concat;
mod eager;
mod few;
mod launch;
mod view;
mod write;

use std::sync::Arc;

use smallvec::SmallVec;

pub(crate) use concat::{concat, extend, fill_region};
pub(crate) use eager::{common_device, eager, eager_into, eager_single, generate, map_into, scatter_into};
pub(crate) use few::map_few;
pub(crate) use launch::{Outline, innermost, outlines, run, scatter};
pub(crate) use view::{view, view_layout};
pub(crate) use write::{copy, copy_along};

use super::{Device, Kernel, Operand};
use crate::op::Op;
use crate::op::infer::infer;
use crate::ops::Outputs;
use crate::tensor::layout::{Shape, element_count};
use crate::{DType, Result, Tensor, TensorType};

/// Checks `op` against its inputs, and gives the element type and the shape of each output.
pub(crate) fn check(op: &Op, inputs: &[&Tensor]) -> Result<Outputs<(DType, Shape)>> {
    let mut types = SmallVec::<[TensorType; 4]>::new();
    inputs.iter().for_each(|&input| types.push(input.into()));
    let mut outputs = Outputs::new();
    for ty in &infer(op, &types)? {
        let mut shape = Shape::new();
        for size in &ty.shape {
            shape.push(size.size()?);
        }
        element_count(&shape)?;
        outputs.push((ty.dtype, shape));
    }
    Ok(outputs)
}

/// As [`check`], for an op that has one output.
pub(crate) fn check_single(op: &Op, inputs: &[&Tensor]) -> Result<(DType, Shape)> {
    crate::ops::only(op, check(op, inputs)?)
}

/// Whether `shape` broadcasts to exactly `target`.
#[inline]
fn fills(shape: &[usize], target: &[usize]) -> bool {
    let Some(extra) = target.len().checked_sub(shape.len()) else { return false };
    shape.iter().zip(&target[extra..]).all(|(a, b)| a == b || *a == 1)
}

/// The device's own kernel for `op`, which has been checked.
#[inline]
fn find_kernel(device: &Device, op: &Op, inputs: &[&Tensor]) -> Result<Option<Arc<dyn Kernel>>> {
    let mut operands = SmallVec::<[Operand; 4]>::new();
    inputs.iter().for_each(|&input| operands.push(input.into()));
    device.backend().kernel(op, &operands)
}

#[inline]
fn has_strings(inputs: &[&Tensor]) -> bool {
    inputs.iter().any(|input| input.dtype() == DType::String)
}

/// The inputs in the memory of `device`, or `None` if they are there already.
#[inline]
fn upload(inputs: &[&Tensor], device: &Device) -> Result<Option<Vec<Tensor>>> {
    if inputs.iter().all(|input| is_within_reach(input, device)) {
        return Ok(None);
    }
    inputs.iter().map(|input| input.to(device)).collect::<Result<_>>().map(Some)
}

/// Whether the kernels of `device` can use `tensor` as it is.
#[inline]
fn is_within_reach(tensor: &Tensor, device: &Device) -> bool {
    tensor.device == *device || (!tensor.buffer.is_foreign() && device.backend().uses_host_memory())
}
