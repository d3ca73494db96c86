//! Reading images between their pixels: each result is a weighted sum of a few pixels of its own image.

use super::{Composite, one};
use crate::error::ensure;
use crate::op::infer::{Types, typed};
use crate::op::shapes::*;
use crate::ops::Outputs;
use crate::prelude::*;
use crate::{Result, TensorType};

/// [`Op::Sample`](crate::op::Op::Sample).
pub(crate) struct Sample;

impl Composite for Sample {
    fn infer(&self, inputs: &[TensorType]) -> Result<Types> {
        let [x, indices, weights] = exactly("Sample", inputs)?;
        let are_tables =
            indices.dtype == DType::I64 && indices.shape.len() == 3 && agree(&indices.shape, &weights.shape);
        let fits = are_tables && x.shape.len() == 3 && agree(&x.shape[..1], &indices.shape[..1]);
        ensure!(fits, Shape, "cannot sample {x} with the indices {indices} and the weights {weights}");
        let has_source = x.shape[2] != 0 || indices.shape.iter().any(|size| size.range().0 <= 0);
        ensure!(has_source, Shape, "{x} has no pixels to sample");
        typed(float("Sample", [x, weights])?, resized(x.clone(), 2, &indices.shape[2])?.shape)
    }

    fn decompose<T: Ops>(&self, inputs: &[&T]) -> Result<Outputs<T>> {
        let &[x, indices, weights] = exactly("Sample", inputs)?;
        let indices = indices.clamp(0, T::from_dim(x.dim(2)? - 1, DType::I64))?;
        let (pixels, weights) = (x.unsqueeze(2)?.gather(3, &indices.unsqueeze(1)?)?, weights.unsqueeze(1)?);
        one(weights.eq(0)?.where_(0, pixels.mul(&weights))?.sum(2, false))
    }
}
