//! Pooling regions of interest to a fixed size.

use tensor_core::internal::{Bins, Pooling};
use tensor_core::ops::RoiAlign;
use tensor_core::prelude::*;

use crate::error::bail;
use crate::ops::{Entry, op};
use crate::{Node, Result};

pub(in crate::ops) const OPERATORS: &[Entry] = &[op("MaxRoiPool", 1, max_roi_pool), op("RoiAlign", 10, roi_align)];

fn scaled(node: &Node, rows: usize, columns: usize) -> Result<RoiAlign> {
    Ok(RoiAlign::new(rows, columns).scale(node.attr_or("spatial_scale", 1.0)?))
}

fn roi_align(node: &Node) -> Result<Expr> {
    let samples = usize::try_from(node.attr_or("sampling_ratio", 0i64)?.max(0)).unwrap_or(usize::MAX);
    let shifts = [("half_pixel", true), ("output_half_pixel", false)];
    let is_aligned = node.opset() >= 16 && node.choice("coordinate_transformation_mode", &shifts)?;
    let how = scaled(node, node.attr_or("output_height", 1)?, node.attr_or("output_width", 1)?)?;
    let bins = node.choice("mode", &[("avg", Bins::Mean), ("max", Bins::Max)])?;
    Pooling(how.samples(samples).aligned(is_aligned), bins).apply(node.input(0)?, node.input(1)?, node.input(2)?)
}

fn max_roi_pool(node: &Node) -> Result<Expr> {
    let (regions, counts) = (node.input(1)?, node.attr::<Vec<usize>>("pooled_shape")?);
    let &[rows, columns] = counts.as_slice() else {
        bail!(Argument, "pooled_shape must have 2 entries, but is {counts:?}")
    };
    let (boxes, images) = (regions.narrow(1, 1, 4)?, regions.select(1, 0)?.cast(DType::I64)?);
    Pooling(scaled(node, rows, columns)?, Bins::MaxOfPixels).apply(node.input(0)?, &boxes, &images)
}
