//! Combining elements along axes. With `keep`, the reduced axes stay with size 1.

use super::{Axis, AxisList, Elementwise, Ops, Views};
use crate::error::ensure;
use crate::op::{Axes, Op, Reduction};
use crate::tensor::layout::copied;
use crate::{DType, Dim, Result};

/// Runs `reduce`, which keeps the axes, on `x` in a type that is wide enough to sum in.
fn widened<T: Ops>(x: &T, axes: impl AxisList, keep: bool, reduce: impl FnOnce(&T, &Axes) -> Result<T>) -> Result<T> {
    let (dtype, axes) = (x.element_type()?, axes.resolve_all(x.ndim()?)?);
    let result = reduce(&x.cast(dtype.accumulator())?, &axes)?.cast(dtype)?;
    if keep { Ok(result) } else { result.squeeze(axes) }
}

/// How many elements `axes` hold, less `correction`, in the type of `x`.
fn count<T: Ops>(x: &T, axes: &[usize], correction: usize) -> Result<T> {
    let shape = x.dims()?;
    let count = Dim::product(axes.iter().map(|&axis| &shape[axis]));
    T::from_dim(if correction == 0 { count } else { (count - correction).max(0) }, x.element_type()?)
}

fn arg_reduce<T: Ops>(x: &T, axis: impl Axis, max: bool, keep: bool) -> Result<T> {
    let indices = T::apply(Op::ArgReduce { axis: x.axis(axis)?, max, last: false }, &[x])?;
    if keep { Ok(indices) } else { indices.squeeze(x.axis(axis)?) }
}

macro_rules! reductions {
    ($($(#[$doc:meta])* $name:ident $op:ident;)*) => {$(
        $(#[$doc])*
        fn $name(&self, axes: impl AxisList, keep: bool) -> Result<Self> {
            self.reduce(Reduction::$op, axes, keep)
        }
    )*};
}

/// Sums, extremes, moments and norms over any axes; `..` stands for all of them.
///
/// ```
/// use tensor_core::prelude::*;
///
/// let x = Tensor::arange(0.0f32, 6.0, 1.0)?.reshape([2, 3])?;
/// assert_eq!(x.mean(-1, false)?.to_vec::<f32>()?, [1.0, 4.0]);
/// assert_eq!(x.sum(.., true)?.shape(), [1, 1]);
/// # Ok::<(), tensor_core::Error>(())
/// ```
pub trait Reductions: Ops {
    /// Combines the elements along `axes`. With no elements the result is [`Reduction::identity`].
    fn reduce(&self, op: Reduction, axes: impl AxisList, keep: bool) -> Result<Self> {
        let mut axes = axes.resolve_all(self.ndim()?)?;
        if axes.is_empty() {
            return Ok(self.clone());
        }
        axes.sort_unstable();
        let result = Self::apply(Op::Reduce { op, axes: copied(&axes) }, &[self])?;
        if keep { Ok(result) } else { result.squeezed(&axes) }
    }

    reductions! {
        /// The sum.
        sum Sum;
        /// The product.
        prod Product;
        /// The smallest element; NaN if any is.
        min Min;
        /// The largest element; NaN if any is.
        max Max;
    }

    /// Whether every element is other than zero.
    fn all(&self, axes: impl AxisList, keep: bool) -> Result<Self> {
        self.cast(DType::Bool)?.min(axes, keep)
    }

    /// Whether any element is other than zero.
    fn any(&self, axes: impl AxisList, keep: bool) -> Result<Self> {
        self.cast(DType::Bool)?.max(axes, keep)
    }

    /// The mean. That of integers is truncated to an integer.
    fn mean(&self, axes: impl AxisList, keep: bool) -> Result<Self> {
        widened(self, axes, keep, |x, axes| {
            let exact =
                if x.element_type()?.is_integer() && x.element_type()?.bits() < 64 { &x.cast(DType::I64)? } else { x };
            exact.sum(axes, true)?.div(count(exact, axes, 0))
        })
    }

    /// The variance, dividing by the count less `correction`: 0 as in NumPy, or 1 as in PyTorch.
    fn var(&self, axes: impl AxisList, correction: usize, keep: bool) -> Result<Self> {
        let dtype = self.element_type()?;
        ensure!(dtype.is_float(), DType, "the variance needs floats, but got {dtype}");
        widened(self, axes, keep, |x, axes| {
            x.sub(x.mean(axes, true))?.square()?.sum(axes, true)?.div(count(x, axes, correction))
        })
    }

    /// The standard deviation; see [`Reductions::var`].
    fn std(&self, axes: impl AxisList, correction: usize, keep: bool) -> Result<Self> {
        widened(self, axes, keep, |x, axes| x.var(axes, correction, true)?.sqrt())
    }

    /// The vector `p`-norm. `p` may be infinite, or 0 to count the elements that are not zero.
    fn norm(&self, p: f64, axes: impl AxisList, keep: bool) -> Result<Self> {
        widened(self, axes, keep, |x, axes| match p {
            0.0 => x.ne(0)?.cast(x.element_type()?)?.sum(axes, true),
            1.0 => x.abs()?.sum(axes, true),
            2.0 => x.square()?.sum(axes, true)?.sqrt(),
            f64::INFINITY => x.abs()?.max(axes, true)?.maximum(0),
            f64::NEG_INFINITY => x.abs()?.min(axes, true),
            _ => x.abs()?.pow(p)?.sum(axes, true)?.pow(p.recip()),
        })
    }

    /// `log(sum(exp(x)))`, without overflow.
    fn logsumexp(&self, axes: impl AxisList, keep: bool) -> Result<Self> {
        widened(self, axes, keep, |x, axes| {
            let peak = x.max(axes, true)?;
            let shift = peak.is_inf()?.where_(0, &peak)?;
            x.sub(&shift)?.exp()?.sum(axes, true)?.log()?.add(shift)
        })
    }

    /// The `i64` index of the first largest element.
    fn argmax(&self, axis: impl Axis, keep: bool) -> Result<Self> {
        arg_reduce(self, axis, true, keep)
    }

    /// The `i64` index of the first smallest element.
    fn argmin(&self, axis: impl Axis, keep: bool) -> Result<Self> {
        arg_reduce(self, axis, false, keep)
    }

    /// Running sums along an axis.
    fn cumsum(&self, axis: impl Axis) -> Result<Self> {
        Self::apply(Op::CumSum { axis: self.axis(axis)? }, &[self])
    }
}

impl<T: Ops> Reductions for T {}
