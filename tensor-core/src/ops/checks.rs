//! Refusing the calls whose result would differ from NumPy's or PyTorch's in silence.

use super::{Argument, Elementwise, Indexing, Ops, Reductions};
use crate::error::{bail, ensure};
use crate::op::Binary;
use crate::{DType, Dim, Error, Result, Scalar, Tensor};

/// Refuses arithmetic on integers that NumPy would do in floats.
#[inline]
pub(crate) fn check_arithmetic<T>(op: Binary, dtype: DType, other: &Argument<T>) -> Result<()> {
    match (op, other) {
        _ if !dtype.is_integer() => Ok(()),
        (Binary::Div, _) => bail!(
            DType,
            "dividing {dtype} would drop the fraction: cast to a float type first, or use `div_floor` or `div_trunc`"
        ),
        (Binary::Add | Binary::Sub | Binary::Mul | Binary::Pow, Argument::Scalar(Scalar::Float(value))) => {
            bail!(DType, "{value:?} is not a value of type {dtype}: cast the tensor first, or give an integer")
        }
        _ => Ok(()),
    }
}

/// Fails with `fault` unless every element of `condition` is true, and else gives an `i64` zero.
///
/// The test is a lookup, whose index every backend checks, so it needs no read-back and can be part of a graph. There it
/// runs only if the zero is used.
pub fn require<T: Ops>(condition: &T, fault: &str) -> Result<T> {
    let index = condition.all(.., false)?.where_(0, 1)?;
    T::lift(Tensor::vector([0i64])).index_select(0, &index).map_err(|error| match error {
        Error::Index(_) => Error::Argument(fault.into()),
        other => other,
    })
}

/// Gives `indices` to `look_up`, which gathers with them along an axis of size `count`, such that a negative one is an
/// error rather than counted from the end. `what` names one of them.
pub fn with_classes<T: Ops>(indices: &T, count: Dim, what: &str, look_up: impl FnOnce(&T) -> Result<T>) -> Result<T> {
    let dtype = indices.element_type()?;
    ensure!(dtype.is_integer(), DType, "a {what} must be an integer, but is {dtype}");
    let wide = if dtype == DType::I32 { dtype } else { DType::I64 };
    let (indices, past_any_axis) = (indices.cast(wide)?, wide.limits().1);
    let result = look_up(&indices.lt(0)?.where_(past_any_axis, &indices)?);
    if let (Err(Error::Index(_)), Some(values), Some(count)) = (&result, indices.as_eager(), count.known())
        && let Some(wrong) = values.to_scalars()?.into_iter().find(|index| !(0..count).contains(&index.to_i64()))
    {
        bail!(Index, "{what} {wrong} is out of range: it must be at least 0 and below {count}");
    }
    result
}
