//! Choosing among overlapping boxes.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BinaryHeap};

use crate::error::ensure;
use crate::op::hosted::HostFunction;
use crate::op::shapes::{agree, exactly};
use crate::prelude::*;
use crate::{Dim, Result, TensorType};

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

/// Which boxes stay.
pub struct Suppression {
    /// Whether a box is a centre and a size, rather than two corners.
    pub is_centred: bool,
    /// How many stay at most.
    pub most: usize,
    /// The intersection over the union above which the worse box goes.
    pub overlap: f32,
    /// The score that a box must be above.
    pub floor: Option<f32>,
}

impl Suppression {
    /// The indices of the boxes that stay, the best first.
    pub fn select(&self, boxes: &[f32], scores: &[f32]) -> Result<Vec<usize>> {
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
            crate::limits::check()?;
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

/// `(boxes [n, 4], scores [n], classes [n])` give the indices of the boxes that stay, the best first.
pub(crate) struct Nms {
    pub overlap: f32,
}

impl HostFunction for Nms {
    fn name(&self) -> &str {
        "Nms"
    }

    fn infer(&self, inputs: &[TensorType]) -> Result<Vec<TensorType>> {
        let [boxes, scores, classes] = exactly("Nms", inputs)?;
        let fits = matches!(&scores.shape[..], [count] if agree(&boxes.shape, &[count.clone(), 4.into()]));
        ensure!(fits, Shape, "nms needs [n, 4] boxes and [n] scores, but got {boxes} and {scores}");
        ensure!(agree(&classes.shape, &scores.shape), Shape, "the classes {classes} do not fit the scores {scores}");
        ensure!(classes.dtype.is_integer(), DType, "the classes must be integers, but are {classes}");
        ensure!((0.0..=1.0).contains(&self.overlap), Argument, "an overlap is from 0 to 1, but got {}", self.overlap);
        Ok(vec![TensorType::new(DType::I64, [Dim::unknown()])])
    }

    fn compute(&self, inputs: &[Tensor]) -> Result<Vec<Tensor>> {
        let [boxes, scores, classes] = exactly("Nms", inputs)?;
        let (boxes, classes) = (boxes.cast(DType::F32)?.to_vec::<f32>()?, classes.cast(DType::I64)?.to_vec::<i64>()?);
        let (mut rivals, mut staying) = (BTreeMap::<i64, Kept>::new(), Vec::new());
        for index in scores.argsort(0, true)?.to_vec::<i64>()? {
            crate::limits::check()?;
            let at = index as usize;
            let (kept, candidate) = (rivals.entry(classes[at]).or_default(), extent(&boxes[4 * at..], false));
            if !kept.overlaps(candidate, self.overlap) {
                kept.push(at, candidate);
                staying.push(index);
            }
        }
        Ok(vec![Tensor::vector(staying)])
    }
}
