//! Views: new shapes and strides over the same buffer.

use super::write::copy_to_region;
use super::{check_single, copy, innermost};
use crate::backend::memory::Memory;
use crate::error::bail;
use crate::op::{Op, View};
use crate::ops::Elementwise;
use crate::{DType, Layout, Result, Tensor};

/// Applies an [`Op::View`], copying only where strides cannot express it. A copy is row-major, unless it can have
/// neighbouring elements `along` some axis.
pub(crate) fn view(op: &Op, x: &Tensor, along: Option<usize>, memory: &mut Memory) -> Result<Tensor> {
    if let Some(layout) = view_layout(op, x)? {
        return Ok(x.with_layout(layout));
    }
    let (dtype, shape) = check_single(op, &[x])?;
    if let Op::View(View::Bitcast(_)) = op {
        return bitcast(x, dtype, &shape, memory);
    }
    // The result is seen in the shape of `x` while it is written.
    if let Some(order) = along.filter(|_| dtype != DType::String).map(|axis| innermost(axis, shape.len()))
        && let Some(mut region) = Layout::dense(&shape, Some(&order)).reshaped(x.shape())
    {
        let mut result = memory.allocate(dtype, &shape, Some(&order))?;
        copy_to_region(x, &mut result, &mut region, memory)?;
        return Ok(result);
    }
    Ok(Tensor { layout: Layout::contiguous(&shape), ..copy(x, memory)? })
}

/// Checks an [`Op::View`], and gives the layout that is all there is to it, unless it needs a copy or changes the type.
pub(crate) fn view_layout(op: &Op, x: &Tensor) -> Result<Option<Layout>> {
    let Op::View(change) = op else { bail!(Argument, "{} is not a view", op.name()) };
    let ((dtype, shape), old) = (check_single(op, &[x])?, x.layout());
    Ok(match change {
        View::Reshape(_) => old.reshaped(&shape),
        View::Permute(axes) => Some(old.permuted(axes)),
        View::Slice { axis, start, step, .. } => {
            Some(old.sliced(*axis, start.get()? as usize, shape[*axis], step.get()? as isize))
        }
        View::Broadcast(_) => {
            // It takes no memory, but a kernel that reads it may copy it.
            crate::limits::check_copy(dtype, &shape)?;
            Some(old.broadcast(&shape))
        }
        View::Window { axis, step, dilation, .. } => {
            let mut strides = old.strides.clone();
            strides.push(old.strides[*axis].wrapping_mul(*dilation as isize));
            strides[*axis] = old.strides[*axis].wrapping_mul(*step as isize);
            Some(Layout { shape, strides, offset: old.offset })
        }
        View::Bitcast(_) => None,
    })
}

fn bitcast(x: &Tensor, dtype: DType, shape: &[usize], memory: &mut Memory) -> Result<Tensor> {
    if dtype == DType::Bool && x.dtype != dtype {
        // Kernels take a bool's byte to be 0 or 1.
        return bitcast(x, DType::U8, shape, memory)?.ne(0);
    }
    if dtype.size() == x.dtype.size() {
        return Ok(Tensor { dtype, ..x.clone() });
    }
    let start = x.layout.offset * x.dtype.size();
    let is_aligned = x.buffer.bytes().is_none_or(|bytes| bytes.as_ptr().addr().is_multiple_of(dtype.size()));
    Ok(if x.layout.is_contiguous() && is_aligned && start.is_multiple_of(dtype.size()) {
        Tensor { dtype, ..x.with_layout(Layout { offset: start / dtype.size(), ..Layout::contiguous(shape) }) }
    } else {
        Tensor { dtype, layout: Layout::contiguous(shape), ..copy(x, memory)? }
    })
}
