//! Kernels that walk along lanes: reductions, running sums and sorting. Floats accumulate in `f64`.

use std::cmp::Ordering;

use super::{Cells, CellsMut, lane_starts, step};
use crate::op::{Binary, Reduction};
use crate::{DType, Layout, Result, Scalar, Tensor};

/// Combines two elements, keeping a float's extra precision.
fn combine(op: Binary, a: Scalar, b: Scalar, dtype: DType) -> Scalar {
    let result = op.eval(a, b);
    if dtype.is_float() { result } else { result.cast(dtype) }
}

pub(super) fn reduce(op: Reduction, axes: &[usize], x: &Tensor, out: &mut CellsMut) -> Result<()> {
    let (cells, dtype) = (Cells::of(x)?, x.dtype());
    let others: Vec<usize> = (0..x.rank()).filter(|axis| !axes.contains(axis)).collect();
    let lane = lane_starts(x.layout(), &others);
    for (offset, position) in lane_starts(x.layout(), axes).positions().zip(out.layout.positions()) {
        let elements = Layout { offset, ..lane.clone() }.positions().map(|at| cells.scalar(at));
        out.set(position, elements.fold(op.identity(dtype), |total, next| combine(op.binary(), total, next, dtype)));
    }
    Ok(())
}

/// Replaces each lane along `axis` by what `transform` makes of it.
fn map_lanes(
    axis: usize,
    x: &Tensor,
    out: &mut CellsMut,
    transform: impl Fn(Vec<Scalar>) -> Vec<Scalar>,
) -> Result<()> {
    let cells = Cells::of(x)?;
    for (from, to) in lane_starts(x.layout(), &[axis]).positions().zip(lane_starts(out.layout, &[axis]).positions()) {
        let lane = (0..x.shape()[axis]).map(|index| cells.scalar(step(x.layout(), axis, from, index))).collect();
        for (index, value) in transform(lane).into_iter().enumerate() {
            out.set(step(out.layout, axis, to, index), value);
        }
    }
    Ok(())
}

pub(super) fn cumsum(axis: usize, x: &Tensor, out: &mut CellsMut) -> Result<()> {
    map_lanes(axis, x, out, |mut lane| {
        for index in 1..lane.len() {
            lane[index] = combine(Binary::Add, lane[index - 1], lane[index], x.dtype());
        }
        lane
    })
}

pub(super) fn argsort(axis: usize, descending: bool, x: &Tensor, out: &mut CellsMut) -> Result<()> {
    let compare = |a: Scalar, b: Scalar| -> Ordering {
        a.partial_cmp(&b).unwrap_or_else(|| a.to_f64().is_nan().cmp(&b.to_f64().is_nan()))
    };
    map_lanes(axis, x, out, |lane| {
        let mut order: Vec<usize> = (0..lane.len()).collect();
        order.sort_by(|&a, &b| if descending { compare(lane[b], lane[a]) } else { compare(lane[a], lane[b]) });
        order.into_iter().map(Scalar::from).collect()
    })
}
