//! Choosing among overlapping boxes.

use tensor_core::prelude::*;
use tensor_core::{Dim, TensorType};

use crate::error::bail;
use crate::ops::{Entry, op};
use crate::{Node, Result};

pub(in crate::ops) const OPERATORS: &[Entry] = &[op("NonMaxSuppression", 10, non_max_suppression)];

/// The low and the high end along each of two axes.
struct Extent([[f32; 2]; 2]);

impl Extent {
    fn new(numbers: &[f32], is_centred: bool) -> Self {
        Self([0, 1].map(|axis| match (numbers[axis], numbers[axis + 2]) {
            (centre, size) if is_centred => [centre - size / 2.0, centre + size / 2.0],
            (a, b) => [a.min(b), a.max(b)],
        }))
    }

    fn area(&self) -> f32 {
        self.0.iter().map(|[low, high]| (high - low).max(0.0)).product()
    }

    /// Whether the intersection over the union is above `limit`.
    fn overlaps(&self, other: &Self, limit: f32) -> bool {
        let meet = |axis: usize| [self.0[axis][0].max(other.0[axis][0]), self.0[axis][1].min(other.0[axis][1])];
        let shared = Self([meet(0), meet(1)]).area();
        shared > 0.0 && shared / (self.area() + other.area() - shared) > limit
    }
}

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
            let boxes: Vec<Extent> =
                boxes.to_vec()?.chunks(4).map(|numbers| Extent::new(numbers, is_centred)).collect();
            let mut selected = Vec::new();
            for (row, scores) in scores.to_vec::<f32>()?.chunks(count.max(1)).enumerate() {
                let (image, class) = (row / classes, row % classes);
                let mut order: Vec<usize> =
                    (0..count).filter(|&at| floor.is_none_or(|floor| scores[at] > floor)).collect();
                order.sort_by(|&a, &b| scores[b].total_cmp(&scores[a]));
                let mut kept: Vec<&Extent> = Vec::new();
                for at in order {
                    tensor_core::limits::check()?;
                    let candidate = &boxes[image * count + at];
                    if kept.len() < most
                        && !kept.iter().any(|better| better.overlaps(candidate, overlap.unwrap_or(0.0)))
                    {
                        kept.push(candidate);
                        selected.extend([image, class, at].map(|index| index as i64));
                    }
                }
            }
            Tensor::from_slice(&selected, &[selected.len() / 3, 3])
        },
    )
}
