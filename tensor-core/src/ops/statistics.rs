//! Order statistics, running products, differences and closeness.

use super::{Axis, AxisList, Elementwise, Indexing, Ops, Reductions, Views};
use crate::error::ensure;
use crate::op::Axes;
use crate::routines::running::Running;
use crate::{DType, Dim, Result, Tensor};

/// The elements at `indices`, which keep `axis`, and those indices.
fn picked<T: Ops>(x: &T, indices: T, axis: usize, keep: bool) -> Result<(T, T)> {
    let values = x.gather(axis, &indices)?;
    if keep { Ok((values, indices)) } else { Ok((values.squeezed(&[axis])?, indices.squeezed(&[axis])?)) }
}

/// `[.., shares]`: the quantiles along the last axis of `rows`.
fn quantiles<T: Ops>(rows: &T, shares: &[f64]) -> Result<T> {
    let (sorted, _) = rows.sort(-1, false)?;
    let last = T::from_dim(rows.dim(-1)? - 1, DType::F64)?;
    let positions = T::lift(Tensor::vector(shares)).mul(last)?;
    let at = |whole: T| sorted.index_select(-1, &whole.cast(DType::I64)?);
    let (below, above) = (at(positions.floor()?)?, at(positions.ceil()?)?);
    let fraction = positions.sub(positions.floor())?.cast(rows.element_type()?)?;
    // Mixing would round a value that both share, and make NaN of an infinity times 0.
    let is_exact = fraction.eq(0)?.or(below.eq(&above))?;
    let mixed = is_exact.where_(&below, below.mul(fraction.rsub(1))?.add(above.mul(&fraction)))?;
    let largest = sorted.narrow(-1, rows.dim(-1)? - 1, 1)?;
    largest.is_nan()?.where_(&largest, mixed)
}

/// More ways to sum up a tensor. With `keep`, the reduced axes stay with size 1.
pub trait Statistics: Ops {
    /// The largest element along an axis, and the `i64` index at which it first occurs.
    fn max_with_indices(&self, axis: impl Axis, keep: bool) -> Result<(Self, Self)> {
        picked(self, self.argmax(axis, true)?, self.axis(axis)?, keep)
    }

    /// The smallest element along an axis, and the `i64` index at which it first occurs.
    fn min_with_indices(&self, axis: impl Axis, keep: bool) -> Result<(Self, Self)> {
        picked(self, self.argmin(axis, true)?, self.axis(axis)?, keep)
    }

    /// The middle one of some floats, or the mean of the middle two; NaN if any is.
    fn median(&self, axes: impl AxisList, keep: bool) -> Result<Self> {
        self.quantile(&[0.5], axes, keep)?.squeezed(&[0])
    }

    /// For each of `shares`, from 0 to 1, the value that so many of some floats lie below; NaN if any is. Between
    /// elements it interpolates linearly. A new first axis counts the shares.
    fn quantile(&self, shares: &[f64], axes: impl AxisList, keep: bool) -> Result<Self> {
        let (ty, axes) = (self.tensor_type()?, axes.resolve_all(self.ndim()?)?);
        ensure!(ty.dtype.is_float(), DType, "a median or a quantile needs floats, but got {ty}: cast it first");
        let are_shares = shares.iter().all(|share| (0.0..=1.0).contains(share));
        ensure!(are_shares, Argument, "quantiles lie from 0 to 1, but got {shares:?}");
        let count = Dim::product(axes.iter().map(|&axis| &ty.shape[axis]));
        ensure!(count != 0, Shape, "the axes {axes:?} of {ty} have no elements, and so no quantile");
        let rank = ty.shape.len();
        let others: Axes = (0..rank).filter(|axis| !axes.contains(axis)).collect();
        let rows = self.permute([&others[..], &axes].concat())?.reshape_axes(others.len()..rank, [count])?;
        let result = quantiles(&rows.cast(ty.dtype.accumulator())?, shares)?.cast(ty.dtype)?.move_axis(-1, 0)?;
        let kept = (0..rank).map(|axis| if axes.contains(&axis) { 1.into() } else { ty.shape[axis].clone() });
        if keep { result.reshape_axes(1..1 + others.len(), kept) } else { Ok(result) }
    }

    /// Running products along an axis. Those of integers or bools have 64 bits; see [`DType::total`].
    fn cumprod(&self, axis: impl Axis) -> Result<Self> {
        Running::PRODUCT.along(&self.cast(self.element_type()?.total())?, self.axis(axis)?)
    }

    /// Each element less the one before it along an axis. For bools, whether the two differ.
    fn diff(&self, axis: impl Axis) -> Result<Self> {
        let (later, earlier) = (self.slice(axis, 1, i64::MAX, 1)?, self.slice(axis, 0, -1, 1)?);
        if self.element_type()? == DType::Bool { later.ne(earlier) } else { later.sub(earlier) }
    }

    /// How many elements are not zero, as `i64`.
    fn count_nonzero(&self, axes: impl AxisList, keep: bool) -> Result<Self> {
        self.cast(DType::Bool)?.cast(DType::I64)?.sum(axes, keep)
    }

    /// Whether `|self - other| <= atol + rtol * |other|`. An infinity is close only to itself, and NaN to nothing.
    /// NumPy's tolerances are 1e-5 and 1e-8.
    fn isclose(&self, other: &Self, rtol: f64, atol: f64) -> Result<Self> {
        ensure!(rtol >= 0.0 && atol >= 0.0, Argument, "tolerances cannot be negative, but are {rtol} and {atol}");
        let (dtype, is_equal) = (self.element_type()?, self.eq(other)?);
        let wide = if dtype.is_float() { dtype.accumulator() } else { DType::F64 };
        let (x, other) = (self.cast(wide)?, other.cast(wide)?);
        let is_near = x.sub(&other)?.abs()?.le(other.abs()?.mul(rtol)?.add(atol))?;
        is_near.and(other.is_finite())?.or(is_equal)
    }

    /// Whether [`Statistics::isclose`] holds everywhere. A graph that is being built cannot tell.
    fn allclose(&self, other: &Self, rtol: f64, atol: f64) -> Result<bool> {
        Ok(self.isclose(other, rtol, atol)?.all(.., false)?.to_dims()?[0].get()? != 0)
    }
}

impl<T: Ops> Statistics for T {}
