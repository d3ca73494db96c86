//! The largest or the smallest elements along an axis.

use smallvec::smallvec;

use super::Composite;
use crate::error::ensure;
use crate::grad::{Call, InputGradients, Value, zeros};
use crate::op::infer::Types;
use crate::op::shapes::{check_ordered, exactly, resized, sizes};
use crate::ops::Outputs;
use crate::prelude::*;
use crate::{Dim, Result, TensorType};

/// The parameters of [`Op::TopK`](crate::op::Op::TopK).
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct TopK {
    /// The axis to choose along.
    pub axis: usize,
    /// How many elements to take.
    pub count: Dim,
    /// Whether to take the largest rather than the smallest.
    pub largest: bool,
}

impl Composite for TopK {
    fn infer(&self, inputs: &[TensorType]) -> Result<Types> {
        let (Self { axis, count, .. }, [x]) = (self, exactly("TopK", inputs)?);
        check_ordered("TopK", x, *axis)?;
        let size = &x.shape[*axis];
        ensure!((size - count).range().1 >= 0, Argument, "cannot take the top {count} of {size} elements");
        let shape = sizes(&resized(x.clone(), *axis, count)?.shape)?;
        Ok(smallvec![TensorType { dtype: x.dtype, shape: shape.clone() }, TensorType { dtype: DType::I64, shape }])
    }

    fn decompose<T: Ops>(&self, inputs: &[&T]) -> Result<Outputs<T>> {
        let indices = inputs[0].argsort(self.axis, self.largest)?.narrow(self.axis, 0, &self.count)?;
        Ok(smallvec![inputs[0].gather(self.axis, &indices)?, indices])
    }

    fn gradient<T: Ops>(&self, call: &Call<T>) -> Result<InputGradients<T>> {
        call.each(|_| zeros(call.grad, call.shape(0))?.scatter_add(self.axis, call.output(1)?, call.grad))
    }

    fn gradient_reads(&self, value: Value, _: &[bool]) -> bool {
        value == Value::Output(1)
    }
}
