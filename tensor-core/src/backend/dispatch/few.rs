//! One function of a few `f32` values, where describing the op and finding its kernel would be most of the work.

use std::sync::Arc;

use super::fills;
use crate::op::Instr;
use crate::ops::Argument;
use crate::{DType, Layout, Tensor};

/// The most elements. Past it the usual route's 0.1 µs no longer shows.
const FEW: usize = 1024;

/// The most elements of an operand that is first laid out like the result, on the stack.
const SPREAD: usize = 64;

#[inline(always)]
fn floats(x: &Tensor) -> Option<&[f32]> {
    let bytes = x.buffer.bytes().filter(|_| x.dtype == DType::F32)?;
    bytemuck::try_cast_slice(&bytes[..bytes.len() / 4 * 4]).ok()
}

/// Writes `x`, broadcast to rows of `cols`, over `out`.
#[inline]
fn spread(x: &Tensor, cols: usize, out: &mut [f32]) -> Option<()> {
    let step = |size: usize, stride: isize| if size == 1 { 0 } else { stride };
    let (down, across) = match (x.shape(), x.layout.strides()) {
        ([], _) => (0, 0),
        (&[size], &[stride]) => (0, step(size, stride)),
        (&[rows, size], &[down, across]) => (step(rows, down), step(size, across)),
        _ => return None,
    };
    let values = floats(x)?;
    for (row, line) in out.chunks_exact_mut(cols).enumerate() {
        for (col, value) in line.iter_mut().enumerate() {
            *value = values[x.layout.offset.wrapping_add_signed(row as isize * down + col as isize * across)];
        }
    }
    Some(())
}

/// `instr` of `x` in register 0 and `other` in register 1. `None` leaves it to the usual route.
#[inline]
pub(crate) fn map_few(instr: Instr, x: &Tensor, other: Option<&Argument<Tensor>>) -> Option<Tensor> {
    let (len, shape) = (x.len(), x.shape());
    if !(1..=FEW).contains(&len) || x.device == crate::Device::host() || !x.layout.is_contiguous() {
        return None;
    }
    let first = floats(x)?.get(x.layout.offset..)?.get(..len)?;
    let mut room;
    let second = match other {
        None => first,
        Some(Argument::Scalar(value)) => {
            room = [value.cast(DType::F32).to_f64() as f32; SPREAD];
            room.get(..len)?
        }
        Some(other) => {
            let y = other.tensor().filter(|y| y.device == x.device && fills(y.shape(), shape))?;
            if y.len() == len && y.layout.is_contiguous() {
                floats(y)?.get(y.layout.offset..)?.get(..len)?
            } else {
                room = [0.0; SPREAD];
                spread(y, *shape.last()?, room.get_mut(..len).filter(|_| shape.len() <= 2 || y.rank() <= 1)?)?;
                &room[..len]
            }
        }
    };
    let mut buffer = x.device.allocate(4 * len).ok()?;
    let out = bytemuck::try_cast_slice_mut(buffer.bytes_mut()?.get_mut(..4 * len)?).ok()?;
    x.device.backend().map_few(instr, [first, second], out).then(|| Tensor {
        buffer: Arc::new(buffer),
        layout: Layout::contiguous(shape),
        dtype: DType::F32,
        device: x.device.clone(),
        is_new_view: false.into(),
    })
}
