//! Resizing along one axis, by any filter: each new element is a weighted sum of a few old ones.

use super::{Composite, one};
use crate::error::ensure;
use crate::op::infer::{Types, typed};
use crate::op::shapes::*;
use crate::ops::Outputs;
use crate::prelude::*;
use crate::{Result, TensorType};

/// Up to this many taps, which covers cubic filters, each is gathered on its own, so that the weighted sum fuses
/// into one pass.
const MAX_UNROLLED_TAPS: usize = 4;

/// [`Op::Resample`](crate::op::Op::Resample).
pub(crate) struct Resample {
    pub axis: usize,
}

impl Composite for Resample {
    fn infer(&self, inputs: &[TensorType]) -> Result<Types> {
        let [x, indices, weights] = exactly("Resample", inputs)?;
        check_axis(x, self.axis)?;
        let fits = indices.dtype == DType::I64 && indices.shape.len() == 2 && agree(&indices.shape, &weights.shape);
        ensure!(
            fits,
            Shape,
            "the taps must be matrices of one shape, of i64 and of floats, but are {indices} and {weights}"
        );
        let has_source = x.shape[self.axis] != 0 || indices.shape.iter().any(|size| size.range().0 <= 0);
        ensure!(has_source, Shape, "cannot resize the empty axis {} of {x}", self.axis);
        let is_picture = (x.dtype, weights.dtype) == (DType::U8, DType::F32);
        let dtype = if is_picture { DType::F32 } else { float("Resample", [x, weights])? };
        typed(dtype, resized(x.clone(), self.axis, &indices.shape[0])?.shape)
    }

    fn decompose<T: Ops>(&self, inputs: &[&T]) -> Result<Outputs<T>> {
        let (axis, &[x, indices, weights]) = (self.axis, exactly("Resample", inputs)?);
        let x = x.cast(weights.element_type()?)?;
        let (rank, indices) = (x.ndim()?, indices.clamp(0, T::from_dim(x.dim(axis)? - 1, DType::I64))?);
        let Ok(count @ 1..=MAX_UNROLLED_TAPS) = indices.dim(1)?.size() else {
            return one(x.index_select(axis, &indices)?.mul(weights.along(axis, rank + 1))?.sum(axis + 1, false));
        };
        let term =
            |tap: usize| x.index_select(axis, &indices.select(1, tap)?)?.mul(weights.select(1, tap)?.along(axis, rank));
        one((1..count).try_fold(term(0)?, |sum, tap| sum.add(term(tap))))
    }
}
