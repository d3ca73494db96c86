//! Views: new shapes and strides over the same buffer.

use super::{check_single, copy};
use crate::backend::memory::Memory;
use crate::error::bail;
use crate::op::{Op, View};
use crate::tensor::layout::Shape;
use crate::{DType, Dim, Layout, Result, Tensor};

/// Applies an [`Op::View`], copying only where strides cannot express it.
pub(crate) fn view(op: &Op, x: &Tensor, memory: &mut Memory) -> Result<Tensor> {
    let Op::View(change) = op else { bail!(Argument, "{} is not a view", op.name()) };
    if let View::Permute(axes) = change
        && axes.len() == x.rank()
        && (0..x.rank()).all(|axis| axes.contains(&axis))
    {
        return Ok(x.with_layout(x.layout.permuted(axes)));
    }
    let (dtype, shape) = match plainly_valid(change, x.shape()) {
        Some(shape) => (x.dtype, shape),
        None => check_single(op, &[x])?,
    };
    let old = x.layout();
    let layout = match change {
        View::Reshape(_) => match old.reshaped(&shape) {
            Some(layout) => layout,
            None => return Ok(Tensor { layout: Layout::contiguous(&shape), ..copy(x, memory)? }),
        },
        View::Permute(axes) => old.permuted(axes),
        View::Slice { axis, start, step, .. } => {
            old.sliced(*axis, start.get()? as usize, shape[*axis], step.get()? as isize)
        }
        View::Broadcast(_) => {
            // It takes no memory, but a kernel that reads it may copy it.
            crate::limits::check_copy(dtype, &shape)?;
            old.broadcast(&shape)
        }
        View::Window { axis, step, dilation, .. } => {
            let mut strides = old.strides.clone();
            strides.push(old.strides[*axis].wrapping_mul(*dilation as isize));
            strides[*axis] = old.strides[*axis].wrapping_mul(*step as isize);
            Layout { shape, strides, offset: old.offset }
        }
        View::Bitcast(_) => return bitcast(x, dtype, &shape, memory),
    };
    Ok(x.with_layout(layout))
}

/// The new shape in the usual cases, found several times quicker than by the full rule.
#[inline]
fn plainly_valid(change: &View, old: &[usize]) -> Option<Shape> {
    let size = |dim: &Dim| usize::try_from(dim.known()?).ok();
    let mut shape = Shape::new();
    match change {
        View::Reshape(sizes) => {
            let mut count = 1usize;
            for dim in sizes {
                let size = size(dim)?;
                count = count.checked_mul(size)?;
                shape.push(size);
            }
            (count > 0 && count == old.iter().product::<usize>()).then_some(shape)
        }
        View::Slice { axis, start, len, step }
            if *step == 1 && size(start)?.checked_add(size(len)?)? <= *old.get(*axis)? =>
        {
            shape.extend_from_slice(old);
            shape[*axis] = size(len)?;
            Some(shape)
        }
        _ => None,
    }
}

fn bitcast(x: &Tensor, dtype: DType, shape: &[usize], memory: &mut Memory) -> Result<Tensor> {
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
