//! Combining elements along axes. With `keep`, the reduced axes stay with size 1.

use super::{Axis, AxisList, Elementwise, Fusing, Ops, Views};
use crate::error::ensure;
use crate::op::{Axes, Op, Reduction};
use crate::tensor::layout::copied;
use crate::{DType, Dim, Expr, Result};

/// Runs `combine` on `x` in the type that NumPy sums and multiplies it in.
#[inline]
fn total<T: Ops>(x: &T, combine: impl FnOnce(&T) -> Result<T>) -> Result<T> {
    let dtype = x.element_type()?;
    if dtype == dtype.total() { combine(x) } else { combine(&x.cast(dtype.total())?) }
}

/// Runs `reduce`, which keeps the axes, on the floats `x` in a type that is wide enough to sum in.
fn widened<T: Ops>(x: &T, axes: impl AxisList, keep: bool, reduce: impl FnOnce(&T, &Axes) -> Result<T>) -> Result<T> {
    let (dtype, axes) = (x.element_type()?, axes.resolve_all(x.ndim()?)?);
    ensure!(dtype.is_float(), DType, "a mean, a variance or a norm needs floats, but got {dtype}: cast it first");
    let result = reduce(&x.cast(dtype.accumulator())?, &axes)?.cast(dtype)?;
    if keep { Ok(result) } else { result.squeeze(axes) }
}

/// How many elements `axes` hold, less `correction`, in the type of `x`.
fn count<T: Ops>(x: &T, axes: &[usize], correction: usize) -> Result<T> {
    let shape = x.dims()?;
    let count = Dim::product(axes.iter().map(|&axis| &shape[axis]));
    T::from_dim(if correction == 0 { count } else { (count - correction).max(0) }, x.element_type()?)
}

/// `power` of `x`, but `at_zero` with no gradient where `x` is 0. The slope of a root is infinite there, and would make
/// the gradient of a norm NaN; PyTorch takes 0.
fn level_at_zero<T: Ops>(x: &T, at_zero: f64, power: impl FnOnce(Expr) -> Result<Expr>) -> Result<T> {
    T::fuse([x], |[x]| x.eq(0)?.where_(at_zero, power(x.eq(0)?.where_(1, &x)?)))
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
    /// Combines the elements along `axes` in their own type, so integers wrap. With no elements the result is
    /// [`Reduction::identity`].
    fn reduce(&self, op: Reduction, axes: impl AxisList, keep: bool) -> Result<Self> {
        let mut axes = axes.resolve_all(self.ndim()?)?;
        if axes.is_empty() {
            return Ok(self.clone());
        }
        axes.sort_unstable();
        let result = Self::apply(Op::Reduce { op, axes: copied(&axes) }, &[self])?;
        if keep { Ok(result) } else { result.squeezed(&axes) }
    }

    /// The sum. That of integers or bools has 64 bits; see [`DType::total`].
    fn sum(&self, axes: impl AxisList, keep: bool) -> Result<Self> {
        total(self, |x| x.reduce(Reduction::Sum, axes, keep))
    }

    /// The product. That of integers or bools has 64 bits; see [`DType::total`].
    fn prod(&self, axes: impl AxisList, keep: bool) -> Result<Self> {
        total(self, |x| x.reduce(Reduction::Product, axes, keep))
    }

    reductions! {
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

    /// The mean of floats.
    fn mean(&self, axes: impl AxisList, keep: bool) -> Result<Self> {
        widened(self, axes, keep, |x, axes| x.sum(axes, true)?.div(count(x, axes, 0)))
    }

    /// The variance, dividing by the count less `correction`: 0 as in NumPy, or 1 as in PyTorch.
    fn var(&self, axes: impl AxisList, correction: usize, keep: bool) -> Result<Self> {
        widened(self, axes, keep, |x, axes| {
            x.sub(x.mean(axes, true))?.square()?.sum(axes, true)?.div(count(x, axes, correction))
        })
    }

    /// The standard deviation; see [`Reductions::var`].
    fn std(&self, axes: impl AxisList, correction: usize, keep: bool) -> Result<Self> {
        widened(self, axes, keep, |x, axes| level_at_zero(&x.var(axes, correction, true)?, 0.0, |x| x.sqrt()))
    }

    /// The vector `p`-norm. `p` may be infinite, or 0 to count the elements that are not zero.
    fn norm(&self, p: f64, axes: impl AxisList, keep: bool) -> Result<Self> {
        widened(self, axes, keep, |x, axes| match p {
            0.0 => x.ne(0)?.cast(x.element_type()?)?.sum(axes, true),
            1.0 => x.abs()?.sum(axes, true),
            2.0 => level_at_zero(&x.square()?.sum(axes, true)?, 0.0, |x| x.sqrt()),
            f64::INFINITY => x.abs()?.max(axes, true)?.maximum(0),
            f64::NEG_INFINITY => x.abs()?.min(axes, true),
            _ => {
                let power = |x: &Self, p: f64| level_at_zero(x, 0f64.powf(p), |x| x.pow(p));
                power(&power(&x.abs()?, p)?.sum(axes, true)?, p.recip())
            }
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

    /// Running sums along an axis. Those of integers or bools have 64 bits; see [`DType::total`].
    fn cumsum(&self, axis: impl Axis) -> Result<Self> {
        total(self, |x| Self::apply(Op::CumSum { axis: x.axis(axis)? }, &[x]))
    }
}

impl<T: Ops> Reductions for T {}
