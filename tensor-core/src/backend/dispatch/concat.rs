//! Concatenation as copying maps, and the caches that grow in place.

use super::{check_single, is_within_reach, write};
use crate::backend::memory::Memory;
use crate::error::bail;
use crate::op::{Op, Program};
use crate::ops::Inputs;
use crate::{DType, Layout, Result, Tensor};

/// A cache that has to move gets half as much room again, plus this many entries. Moves then cost a constant
/// time for each entry.
const HEADROOM: usize = 16;

/// Applies an [`Op::Concat`]. If nothing else sees `first` and its buffer has room, the rest is written behind
/// it. With `reserve`, a new buffer gets such room.
pub(crate) fn concat(
    op: &Op,
    mut first: Tensor,
    rest: &[&Tensor],
    reserve: bool,
    memory: &mut Memory,
) -> Result<Tensor> {
    let &Op::Concat { axis } = op else { bail!(Argument, "{} is not a concatenation", op.name()) };
    let parts: Inputs<Tensor> = [&first].into_iter().chain(rest.iter().copied()).collect();
    let (dtype, shape) = check_single(op, &parts)?;
    if dtype == DType::String {
        return crate::ops::only(op, crate::host::with_strings(op, &parts)?);
    }
    let largest = parts.iter().max_by_key(|part| part.len()).filter(|_| !reserve);
    let order = largest.map(|part| part.layout.order());
    drop(parts);

    let start = first.shape()[axis];
    let grown = Layout { shape: shape.clone(), ..first.layout.clone() };
    let has_room = reserve
        && is_within_reach(&first, &memory.device)
        && first.is_exclusive()
        && !first.is_empty()
        && grown.strides[axis] > 0
        && grown.is_injective()
        && grown.extent().end.saturating_mul(dtype.size()) <= first.buffer.capacity();
    if has_room {
        return append(Tensor { layout: grown, device: memory.device.clone(), ..first }, axis, start, rest);
    }
    let mut room = shape.clone();
    if reserve {
        room[axis] += room[axis] / 2 + HEADROOM;
    }
    let mut joined = memory.allocate(dtype, &room, order.as_deref())?;
    joined.layout.shape = shape;
    append(append(joined, axis, 0, &[&first])?, axis, start, rest)
}

fn append(mut joined: Tensor, axis: usize, mut start: usize, parts: &[&Tensor]) -> Result<Tensor> {
    let copy = Op::Map(Program::copy());
    for part in parts {
        let mut region = joined.layout.sliced(axis, start, part.shape()[axis], 1);
        write(&copy, &[part], &mut joined, &mut region)?;
        start += part.shape()[axis];
    }
    Ok(joined)
}
