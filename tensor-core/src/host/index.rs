//! Gather and scatter.

use super::{Cells, CellsMut, lane_starts, step};
use crate::error::ensure;
use crate::op::Reduction;
use crate::{Layout, Result, Tensor};

/// For each element of `shape`, the position in `data` that its index picks along `axis`.
fn targets(
    axis: usize,
    data: &Layout,
    indices: &Tensor,
    shape: &[usize],
) -> Result<impl Iterator<Item = Result<usize>>> {
    let (cells, size) = (Cells::of(indices)?, data.shape()[axis] as i64);
    let starts = lane_starts(data, &[axis]).broadcast(shape).positions();
    Ok(starts.zip(indices.layout().broadcast(shape).positions()).map(move |(start, at)| {
        let index = cells.scalar(at).to_i64();
        ensure!((-size..size).contains(&index), Index, "index {index} is out of range for axis {axis} of size {size}");
        Ok(step(data, axis, start, index.rem_euclid(size) as usize))
    }))
}

pub(super) fn gather(axis: usize, data: &Tensor, indices: &Tensor, out: &mut CellsMut) -> Result<()> {
    let (cells, layout) = (Cells::of(data)?, out.layout);
    for (source, position) in targets(axis, data.layout(), indices, layout.shape())?.zip(layout.positions()) {
        out.set_bits(position, cells.bits(source?));
    }
    Ok(())
}

pub(super) fn scatter(
    axis: usize,
    combine: Option<Reduction>,
    indices: &Tensor,
    updates: &Tensor,
    out: &mut CellsMut,
) -> Result<()> {
    let (cells, layout) = (Cells::of(updates)?, out.layout);
    for (target, source) in targets(axis, layout, indices, updates.shape())?.zip(updates.layout().positions()) {
        let target = target?;
        match combine {
            Some(op) => out.set(target, op.binary().eval(out.read().scalar(target), cells.scalar(source))),
            None => out.set_bits(target, cells.bits(source)),
        }
    }
    Ok(())
}
