//! Choosing among overlapping boxes.

use tensor_core::internal::{Suppression, for_each, threads_for};
use tensor_core::prelude::*;
use tensor_core::{Dim, TensorType};

use crate::error::bail;
use crate::ops::{Entry, op};
use crate::{Node, Result};

pub(in crate::ops) const OPERATORS: &[Entry] = &[op("NonMaxSuppression", 10, non_max_suppression)];

fn non_max_suppression(node: &Node) -> Result<Expr> {
    let is_centred = node.attr_or("center_point_box", false)?;
    let input = |index: usize, dtype: DType| match node.optional(index) {
        Some(given) => given.cast(dtype),
        None => Tensor::zeros(&[0], dtype).map(Expr::from),
    };
    let float = |index| input(index, DType::F32);
    let inputs = [&float(0)?, &float(1)?, &input(2, DType::I64)?, &float(3)?, &float(4)?];
    node.host(
        inputs,
        TensorType::new(DType::I64, [Dim::unknown(), 3.into()]),
        move |[boxes, scores, most, overlap, floor]| {
            let (classes, count) = match (boxes.shape(), scores.shape()) {
                (&[batch, count, 4], &[images, classes, scored]) if (batch, count) == (images, scored) => {
                    (classes, count)
                }
                (boxes, scores) => bail!(Shape, "boxes of {boxes:?} and scores of {scores:?} do not fit"),
            };
            let most =
                most.to_vec::<i64>()?.first().map_or(0, |&most| usize::try_from(most.max(0)).unwrap_or(usize::MAX));
            let (overlap, floor) = (overlap.to_vec::<f32>()?.first().copied(), floor.to_vec::<f32>()?.first().copied());
            let rule = Suppression { is_centred, most, overlap: overlap.unwrap_or(0.0), floor };
            let (boxes, scores) = (boxes.contiguous()?, scores.contiguous()?);
            let (numbers, rows) = (boxes.as_slice::<f32>()?, scores.as_slice::<f32>()?.chunks(count.max(1)));
            // A class's work can grow as the square of its boxes, and only the caller's thread sees a deadline.
            let is_bounded = count.saturating_mul(most.min(count)) < 1 << 30;
            let threads = if is_bounded { threads_for(scores.device(), scores.len() / 4) } else { 1 };
            let select = |(row, scores): (usize, _)| rule.select(&numbers[row / classes * count * 4..], scores);
            let kept = for_each(scores.device(), threads, rows.enumerate(), select)?;
            let triples = |(row, kept): (usize, Vec<usize>)| {
                kept.into_iter().flat_map(move |at| [row / classes, row % classes, at])
            };
            let selected: Vec<i64> = kept.into_iter().enumerate().flat_map(triples).map(|index| index as i64).collect();
            Tensor::from_slice(&selected, &[selected.len() / 3, 3])
        },
    )
}
