//! The matrix product as three loops. Floats accumulate in `f64`, and integers wrap.

use super::{Cells, CellsMut, lane_starts, step};
use crate::{Layout, Result, Scalar, Tensor};

pub(super) fn matmul(a: &Tensor, b: &Tensor, out: &mut CellsMut) -> Result<()> {
    let rank = out.layout.shape().len();
    let batch = &out.layout.shape()[..rank - 2];
    let spread = |x: &Tensor| x.layout().broadcast(&[batch, &x.shape()[x.rank() - 2..]].concat());
    let (a_layout, b_layout) = (spread(a), spread(b));
    let (a_cells, b_cells) = (Cells::of(a)?, Cells::of(b)?);
    let starts = |layout: &Layout| lane_starts(layout, &[rank - 2, rank - 1]).positions();
    // The lanes of one matrix that run along `inner`.
    let lanes = |cells: Cells, layout: &Layout, start: usize, outer: usize, inner: usize| -> Vec<Vec<Scalar>> {
        let lane = |i: usize| {
            let first = step(layout, outer, start, i);
            (0..layout.shape()[inner]).map(|k| cells.scalar(step(layout, inner, first, k))).collect()
        };
        (0..layout.shape()[outer]).map(lane).collect()
    };
    let mut positions = out.layout.positions();
    for (a_start, b_start) in starts(&a_layout).zip(starts(&b_layout)) {
        let columns = lanes(b_cells, &b_layout, b_start, rank - 1, rank - 2);
        for row in lanes(a_cells, &a_layout, a_start, rank - 2, rank - 1) {
            for (column, position) in columns.iter().zip(&mut positions) {
                let pairs = row.iter().zip(column);
                let sum = if a.dtype().is_float() {
                    Scalar::Float(pairs.fold(0.0, |sum, (x, y)| sum + x.to_f64() * y.to_f64()))
                } else {
                    Scalar::Int(pairs.fold(0, |sum, (x, y)| x.to_i64().wrapping_mul(y.to_i64()).wrapping_add(sum)))
                };
                out.set(position, sum);
            }
        }
    }
    Ok(())
}
