//! The index of the largest or the smallest element.

use super::{Composite, one};
use crate::error::ensure;
use crate::op::infer::{Types, typed};
use crate::op::shapes::*;
use crate::ops::Outputs;
use crate::prelude::*;
use crate::{Result, TensorType};

/// [`Op::ArgReduce`](crate::op::Op::ArgReduce).
pub(crate) struct ArgReduce {
    pub axis: usize,
    pub max: bool,
    pub last: bool,
}

impl Composite for ArgReduce {
    fn infer(&self, inputs: &[TensorType]) -> Result<Types> {
        let (axis, [x]) = (self.axis, exactly("ArgReduce", inputs)?);
        check_ordered("ArgReduce", x, axis)?;
        ensure!(x.shape[axis] != 0, Shape, "axis {axis} of {x} is empty, so it has no extreme");
        typed(DType::I64, resized(x.clone(), axis, 1)?.shape)
    }

    fn decompose<T: Ops>(&self, inputs: &[&T]) -> Result<Outputs<T>> {
        let (&Self { axis, max, last }, x) = (self, inputs[0]);
        let mut is_extreme = x.eq(if max { x.max(axis, true) } else { x.min(axis, true) })?;
        if x.element_type()?.is_float() {
            is_extreme = is_extreme.or(x.is_nan())?;
        }
        let indices = x.indices_along(axis)?;
        one(if last {
            is_extreme.where_(indices, -1)?.max(axis, true)
        } else {
            is_extreme.where_(indices, T::from_dim(x.dim(axis)?, DType::I64))?.min(axis, true)
        })
    }
}
