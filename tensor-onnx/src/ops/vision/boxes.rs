//! Choosing among overlapping boxes.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use tensor_core::prelude::*;
use tensor_core::{Dim, TensorType};

use crate::error::bail;
use crate::ops::{Entry, op, parallel};
use crate::{Node, Result};

pub(in crate::ops) const OPERATORS: &[Entry] = &[op("NonMaxSuppression", 10, non_max_suppression)];

/// The boxes that one test of overlap, or the scores that one test of the floor, takes together, with no branch.
const GROUP: usize = 16;

/// The low and the high end along each of two axes, and the area.
type Extent = [f32; 5];

fn extent(numbers: &[f32], is_centred: bool) -> Extent {
    let [[top, bottom], [left, right]] = [0, 1].map(|axis| match (numbers[axis], numbers[axis + 2]) {
        (centre, size) if is_centred => [centre - size / 2.0, centre + size / 2.0],
        (a, b) => [a.min(b), a.max(b)],
    });
    [top, bottom, left, right, (bottom - top).max(0.0) * (right - left).max(0.0)]
}

/// The boxes that have been kept, in groups that hold each part of an [`Extent`] together. An empty box overlaps nothing.
#[derive(Default)]
struct Kept {
    groups: Vec<[[f32; GROUP]; 5]>,
    indices: Vec<usize>,
}

impl Kept {
    fn push(&mut self, index: usize, extent: Extent) {
        let count = self.indices.len();
        self.groups.resize(count / GROUP + 1, Default::default());
        self.groups[count / GROUP].iter_mut().zip(extent).for_each(|(part, value)| part[count % GROUP] = value);
        self.indices.push(index);
    }

    /// Whether the intersection over the union with any of them is above `limit`.
    fn overlaps(&self, [top, bottom, left, right, area]: Extent, limit: f32) -> bool {
        let (larger, smaller) =
            (|a: f32, b: f32| if a > b { a } else { b }, |a: f32, b: f32| if a < b { a } else { b });
        self.groups.iter().any(|[tops, bottoms, lefts, rights, areas]| {
            (0..GROUP).fold(false, |any, at| {
                let height = larger(smaller(bottoms[at], bottom) - larger(tops[at], top), 0.0);
                let shared = height * larger(smaller(rights[at], right) - larger(lefts[at], left), 0.0);
                any | (shared > 0.0) & (shared / (areas[at] + area - shared) > limit)
            })
        })
    }
}

struct Rule {
    is_centred: bool,
    most: usize,
    overlap: f32,
    floor: Option<f32>,
}

impl Rule {
    /// The boxes that one class keeps, the best first.
    fn select(&self, boxes: &[f32], scores: &[f32]) -> Result<Vec<usize>> {
        let passes = |score: f32| self.floor.is_none_or(|floor| score > floor);
        let mut candidates = Vec::new();
        for (group, first) in scores.chunks(GROUP).zip((0..).step_by(GROUP)) {
            if self.floor.is_none_or(|floor| group.iter().fold(false, |any, &score| any | (score > floor))) {
                let passing = group.iter().zip(first..).filter(|&(&score, _)| passes(score));
                candidates.extend(passing.map(|(&score, at): (_, usize)| (ordered(score), Reverse(at))));
            }
        }
        let (mut candidates, mut kept) = (BinaryHeap::from(candidates), Kept::default());
        while let Some((_, Reverse(at))) = candidates.pop().filter(|_| kept.indices.len() < self.most) {
            tensor_core::limits::check()?;
            let candidate = extent(&boxes[4 * at..], self.is_centred);
            if !kept.overlaps(candidate, self.overlap) {
                kept.push(at, candidate);
            }
        }
        Ok(kept.indices)
    }
}

/// An integer that orders as `f32::total_cmp` does.
fn ordered(score: f32) -> i32 {
    let bits = score.to_bits() as i32;
    if bits < 0 { bits ^ i32::MAX } else { bits }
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
            let rule = Rule { is_centred, most, overlap: overlap.unwrap_or(0.0), floor };
            let (boxes, scores) = (boxes.contiguous()?, scores.contiguous()?);
            let (numbers, rows) = (boxes.as_slice::<f32>()?, scores.as_slice::<f32>()?.chunks(count.max(1)));
            // A class's work can grow as the square of its boxes, and only the caller's thread sees a deadline.
            let is_bounded = count.saturating_mul(most.min(count)) < 1 << 30;
            let threads = if is_bounded { parallel::threads_for(scores.device(), scores.len() / 4) } else { 1 };
            let select = |(row, scores): (usize, _)| rule.select(&numbers[row / classes * count * 4..], scores);
            let kept = parallel::for_each(scores.device(), threads, rows.enumerate(), select)?;
            let triples = |(row, kept): (usize, Vec<usize>)| {
                kept.into_iter().flat_map(move |at| [row / classes, row % classes, at])
            };
            let selected: Vec<i64> = kept.into_iter().enumerate().flat_map(triples).map(|index| index as i64).collect();
            Tensor::from_slice(&selected, &[selected.len() / 3, 3])
        },
    )
}
