//! Concatenation as copying maps, and the caches that grow in place. Each function takes parts that have been checked,
//! and the `shape` that they join to.

use std::sync::Arc;

use super::is_within_reach;
use super::write::copy_to_region;
use crate::backend::memory::Memory;
use crate::{Layout, Result, Tensor};

/// A cache that has to move gets half as much room again, plus this many entries. Moves then cost a constant
/// time for each entry.
const HEADROOM: usize = 16;

/// Joins the parts in a new buffer, laid out like the largest of them.
pub(crate) fn concat(axis: usize, parts: &[&Tensor], shape: &[usize], memory: &mut Memory) -> Result<Tensor> {
    let order = parts.iter().max_by_key(|part| part.len()).map(|part| part.layout.order());
    let mut joined = memory.allocate(parts[0].dtype, shape, order.as_deref())?;
    fill_region(&mut joined, axis, 0, parts, memory)?;
    Ok(joined)
}

/// Joins `rest` to `first`, an input of the graph.
///
/// If `first` is the only view of what an earlier call gave, the caller has handed it back: it is a cache. Then the rest
/// is written behind it or, if there is no room, the result gets room to grow.
pub(crate) fn extend(
    axis: usize,
    mut first: Tensor,
    rest: &[&Tensor],
    shape: &[usize],
    memory: &mut Memory,
) -> Result<Tensor> {
    let is_cache = first.buffer.is_extension && first.is_exclusive() && is_within_reach(&first, &memory.device);
    let (dtype, start) = (first.dtype, first.shape()[axis]);
    let grown = Layout { shape: shape.into(), ..first.layout.clone() };
    let has_room = is_cache
        && !first.is_empty()
        && grown.strides[axis] > 0
        && grown.is_injective()
        && grown.extent().end.saturating_mul(dtype.size()) <= first.buffer.capacity();
    let mut joined = if has_room {
        Tensor { layout: grown, device: memory.device.clone(), ..first }
    } else {
        let mut room = grown.shape.clone();
        if is_cache {
            room[axis] = room[axis].saturating_add(room[axis] / 2 + HEADROOM);
        }
        let mut joined = memory.allocate(dtype, &room, None)?;
        joined.layout.shape = grown.shape;
        fill_region(&mut joined, axis, 0, &[&first], memory)?;
        memory.recycle(first);
        joined
    };
    fill_region(&mut joined, axis, start, rest, memory)?;
    if let Some(buffer) = Arc::get_mut(&mut joined.buffer) {
        buffer.is_extension = true;
    }
    Ok(joined)
}

/// Copies the parts into `joined`, one after another along `axis` from `start`, but for those that were computed there.
pub(crate) fn fill_region(
    joined: &mut Tensor,
    axis: usize,
    mut start: usize,
    parts: &[&Tensor],
    memory: &mut Memory,
) -> Result<()> {
    for part in parts {
        let mut region = joined.layout.sliced(axis, start, part.shape()[axis], 1);
        let is_there =
            part.shares_memory(joined) && part.layout.offset == region.offset && part.layout.is_like(&region);
        if !is_there {
            copy_to_region(part, joined, &mut region, memory)?;
        }
        start += part.shape()[axis];
    }
    Ok(())
}
