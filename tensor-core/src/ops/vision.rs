//! Reading images at any positions, pooling their regions, and choosing among boxes.

use super::sampling::{Sampling, grid_sample};
use super::{Elementwise, Ops};
use crate::op::hosted::call;
use crate::routines::boxes::Nms;
use crate::routines::regions::{self, RoiAlign};
use crate::{DType, Result};

/// What detectors and warps need. A *box* is `[left, top, right, bottom]`, in pixels.
pub trait Vision: Ops {
    /// Reads images of `[n, c, height, width]` at the points of `grid`, `[n, rows, columns, 2]`, to give
    /// `[n, c, rows, columns]`. A point is `(x, y)`, each from -1 to 1 across the image. Other ranks work alike.
    fn grid_sample(&self, grid: &Self, how: Sampling) -> Result<Self> {
        grid_sample(self, grid, how)
    }

    /// Non-maximum suppression of `[n, 4]` boxes with `[n]` scores: the `i64` indices of those that stay, the best
    /// first. A box goes if its intersection over its union with a better one that stays is above `overlap`. With
    /// `[n]` integer `classes`, only boxes of one class count against each other.
    ///
    /// ```
    /// use tensor_core::prelude::*;
    ///
    /// let boxes = Tensor::from_vec(vec![0f32, 0., 10., 10., 1., 1., 11., 11., 20., 20., 30., 30.], &[3, 4])?;
    /// let scores = Tensor::vector([0.8f32, 0.9, 0.5]);
    /// assert_eq!(boxes.nms(&scores, None, 0.5)?.to_vec::<i64>()?, [1, 2]);
    /// # Ok::<(), tensor_core::Error>(())
    /// ```
    fn nms(&self, scores: &Self, classes: Option<&Self>, overlap: f64) -> Result<Self> {
        let classes = classes.map_or_else(|| scores.cast(DType::I64)?.full_like(0), |given| Ok(given.clone()))?;
        call(Nms { overlap: overlap as f32 }, &[self, scores, &classes])
    }

    /// Pools `[k, 4]` boxes of images of `[n, c, height, width]` to `[k, c, rows, columns]`. The `[k]` integers of
    /// `images` say which image each box is in. Only the images have a gradient.
    fn roi_align(&self, boxes: &Self, images: &Self, how: RoiAlign) -> Result<Self> {
        regions::roi_align(self, boxes, images, how)
    }
}

impl<T: Ops> Vision for T {}
