//! Changes of shape that copy nothing.

use super::{Axis, AxisList, Ops};
use crate::error::{bail, ensure};
use crate::op::{Axes, Op, View};
use crate::{DType, Dim, Dims, Result};

fn view<T: Ops>(x: &T, change: View) -> Result<T> {
    T::apply(Op::View(change), &[x]).map(T::marked_as_view)
}

/// [`Views::reshape_axes`], compiled once for all the ways to give sizes.
fn resize_axes<T: Ops>(x: &T, axes: std::ops::Range<usize>, mut sizes: Dims) -> Result<T> {
    let old = x.dims()?;
    let Some(part) = old.get(axes.clone()) else { bail!(Shape, "the axes {axes:?} are out of range for {old:?}") };
    if sizes.iter().any(|size| *size == -1) {
        sizes = complete(part, sizes)?;
    }
    let shape: Dims = old[..axes.start].iter().chain(&sizes).chain(&old[axes.end..]).cloned().collect();
    if shape == old { whole(x) } else { view(x, View::Reshape(shape)) }
}

/// The view that changes nothing, and so needs no op.
fn whole<T: Ops>(x: &T) -> Result<T> {
    Ok(x.clone().marked_as_view())
}

/// Replaces a size of -1 in `shape` by what makes it hold as many elements as `old`.
fn complete(old: &[Dim], mut shape: Dims) -> Result<Dims> {
    if let Some(open) = shape.iter().position(|size| *size == -1) {
        let others = || shape[..open].iter().chain(&shape[open + 1..]);
        let is_solvable = others().all(|size| size.range().1 > 0);
        ensure!(is_solvable, Shape, "cannot reshape {old:?} to {shape:?}: the size of -1 is ambiguous");
        // Cancelling equal sizes first keeps the quotient exact when they are sums.
        let (mut remaining, mut divisor) = (Dims::from(old), Dim::from(1));
        for size in others() {
            match remaining.iter().position(|candidate| candidate == size) {
                Some(index) => drop(remaining.swap_remove(index)),
                None => divisor = divisor * size,
            }
        }
        let total = Dim::product(&remaining);
        let size = total.div_floor(&divisor);
        let is_whole = !(&size * &divisor).differs_from(&total);
        ensure!(is_whole, Shape, "cannot reshape {old:?} to {shape:?}: {total} is not a multiple of {divisor}");
        shape[open] = size;
    } else if shape.iter().any(|size| size.range().0 < 0) {
        // Any size that comes from data may turn out to be the -1.
        let sizes: Dims = shape.iter().map(|size| size.max(-size)).collect();
        let missing = Dim::product(old).div_floor(Dim::product(&sizes));
        for size in shape.iter_mut().filter(|size| size.known().is_none()) {
            *size = &*size + size.is_equal(-1) * (&missing + 1);
        }
    }
    Ok(shape)
}

/// Reshaping, transposing, slicing and broadcasting.
pub trait Views: Ops {
    /// The same elements in another shape, in which one size may be -1. It copies only if strides cannot
    /// express the result.
    fn reshape(&self, shape: impl IntoIterator<Item: Into<Dim>>) -> Result<Self> {
        let old = self.dims()?;
        let shape = complete(&old, shape.into_iter().map(Into::into).collect())?;
        if shape == old { whole(self) } else { view(self, View::Reshape(shape)) }
    }

    /// Replaces the axes in `axes` by ones of the given sizes, which hold as many elements.
    fn reshape_axes(&self, axes: std::ops::Range<usize>, sizes: impl IntoIterator<Item: Into<Dim>>) -> Result<Self> {
        resize_axes(self, axes, sizes.into_iter().map(Into::into).collect())
    }

    /// Merges the axes from `first` to `last`, both included.
    fn flatten(&self, first: impl Axis, last: impl Axis) -> Result<Self> {
        if self.ndim()? == 0 {
            return self.unsqueeze(0);
        }
        self.reshape_axes(self.axis(first)?..self.axis(last)? + 1, [-1])
    }

    /// Drops axes of size 1.
    fn squeeze(&self, axes: impl AxisList) -> Result<Self> {
        let old = self.dims()?;
        let axes = axes.resolve_all(old.len())?;
        if let Some(axis) = axes.iter().find(|&&axis| old[axis].differs_from(&1.into())) {
            bail!(Shape, "cannot squeeze axis {axis} of {old:?}: its size is not 1");
        }
        let kept = old.iter().enumerate().filter(|(axis, _)| !axes.contains(axis));
        view(self, View::Reshape(kept.map(|(_, size)| size.clone()).collect()))
    }

    /// Inserts an axis of size 1, which has position `axis` in the result.
    fn unsqueeze(&self, axis: impl Axis) -> Result<Self> {
        let axis = axis.resolve(self.ndim()? + 1)?;
        self.reshape_axes(axis..axis, [1])
    }

    /// Adds axes of size 1 until there are `rank`, such that the present ones start at `axis`.
    fn along(&self, axis: usize, rank: usize) -> Result<Self> {
        let own = self.ndim()?;
        ensure!(axis + own <= rank, Shape, "{own} axes starting at {axis} do not fit rank {rank}");
        let ones = |count| std::iter::repeat_n(Dim::from(1), count);
        self.reshape_axes(0..own, ones(axis).chain(self.dims()?).chain(ones(rank - axis - own)))
    }

    /// Reorders the axes: axis `i` of the result is axis `axes[i]` of this.
    fn permute(&self, axes: impl AxisList) -> Result<Self> {
        let rank = self.ndim()?;
        let axes = axes.resolve_all(rank)?;
        if axes.iter().copied().eq(0..rank) { whole(self) } else { view(self, View::Permute(axes)) }
    }

    /// Swaps two axes.
    fn transpose(&self, a: impl Axis, b: impl Axis) -> Result<Self> {
        let (a, b, mut axes) = (self.axis(a)?, self.axis(b)?, (0..self.ndim()?).collect::<Axes>());
        axes.swap(a, b);
        if a == b { whole(self) } else { view(self, View::Permute(axes)) }
    }

    /// Swaps the last two axes.
    fn t(&self) -> Result<Self> {
        self.transpose(-2, -1)
    }

    /// Moves one axis to another position, keeping the order of the others.
    fn move_axis(&self, from: impl Axis, to: impl Axis) -> Result<Self> {
        let mut axes: Axes = (0..self.ndim()?).collect();
        let moved = axes.remove(self.axis(from)?);
        axes.insert(self.axis(to)?, moved);
        self.permute(axes)
    }

    /// `len` elements of an axis, from `start`. They must all exist.
    fn narrow(&self, axis: impl Axis, start: impl Into<Dim>, len: impl Into<Dim>) -> Result<Self> {
        let (axis, start, len) = (self.axis(axis)?, start.into(), len.into());
        if start == 0 && len == self.dim(axis)? {
            return whole(self);
        }
        view(self, View::Slice { axis, start, len, step: 1.into() })
    }

    /// Python's `start:end:step` along an axis: negative bounds count from the end, and those out of range are
    /// clamped. `i64::MAX` and `i64::MIN` leave an end open.
    fn slice(&self, axis: impl Axis, start: impl Into<Dim>, end: impl Into<Dim>, step: impl Into<Dim>) -> Result<Self> {
        let (axis, step) = (self.axis(axis)?, step.into());
        let size = self.dim(axis)?;
        let backward = step.is_less(0);
        let bound = |index: Dim| (&index + index.is_less(0) * &size).clamp(-&backward, &size - &backward);
        let (start, end) = (bound(start.into()), bound(end.into()));
        if step == 1 {
            return self.narrow(axis, &start, (end - &start).max(0));
        }
        let len = (-(&start - end).div_floor(&step)).max(0);
        view(self, View::Slice { axis, start, len, step })
    }

    /// One index of an axis, which is dropped. A negative index counts from the end.
    fn select(&self, axis: impl Axis, index: impl Into<Dim>) -> Result<Self> {
        let (axis, index) = (self.axis(axis)?, index.into());
        let size = self.dim(axis)?;
        let start = &index + index.is_less(0) * &size;
        let is_outside = start.range().1 < 0 || (&size - &start).range().1 <= 0;
        ensure!(!is_outside, Index, "index {index} is out of range for axis {axis} of size {size}");
        self.narrow(axis, start, 1)?.squeeze(axis)
    }

    /// Reverses the order of elements along axes.
    fn flip(&self, axes: impl AxisList) -> Result<Self> {
        axes.resolve_all(self.ndim()?)?.into_iter().try_fold(self.clone(), |x, axis| {
            let len = x.dim(axis)?;
            view(&x, View::Slice { axis, start: &len - 1, len, step: (-1).into() })
        })
    }

    /// Repeats axes of size 1, and adds leading axes, to fill `shape`.
    fn broadcast_to(&self, shape: impl IntoIterator<Item: Into<Dim>>) -> Result<Self> {
        let shape: Dims = shape.into_iter().map(Into::into).collect();
        if shape == self.dims()? { whole(self) } else { view(self, View::Broadcast(shape)) }
    }

    /// Broadcasts against `shape`, whose sizes of 1 leave this tensor's as they are.
    fn expand(&self, shape: impl IntoIterator<Item: Into<Dim>>) -> Result<Self> {
        let shape: Dims = shape.into_iter().map(Into::into).collect();
        self.broadcast_to(crate::op::shapes::broadcast(&self.dims()?, &shape)?)
    }

    /// Windows of `size` elements `dilation` apart, one every `step`. The axis then counts the windows, and a
    /// new last axis runs within each.
    fn unfold(&self, axis: impl Axis, size: impl Into<Dim>, step: usize, dilation: usize) -> Result<Self> {
        view(self, View::Window { axis: self.axis(axis)?, size: size.into(), step, dilation })
    }

    /// The same bytes as another type. If its size differs, the last axis grows or shrinks to match.
    fn bitcast(&self, dtype: DType) -> Result<Self> {
        if self.element_type()? == dtype { whole(self) } else { view(self, View::Bitcast(dtype)) }
    }

    /// Cuts an axis into parts of the given sizes, which must add up to it.
    fn split(&self, axis: impl Axis, sizes: impl IntoIterator<Item: Into<Dim>>) -> Result<Vec<Self>> {
        let sizes: Dims = sizes.into_iter().map(Into::into).collect();
        let (total, size) = (sizes.iter().fold(Dim::from(0), |sum, part| sum + part), self.dim(axis)?);
        ensure!(!total.differs_from(&size), Shape, "the parts {sizes:?} do not add up to an axis of size {size}");
        let mut start = Dim::from(0);
        let part = |len: &Dim| {
            let end = &start + len;
            self.narrow(axis, std::mem::replace(&mut start, end), len)
        };
        sizes.iter().map(part).collect()
    }

    /// Each slice along an axis, without that axis.
    fn unstack(&self, axis: impl Axis) -> Result<Vec<Self>> {
        (0..self.dim(axis)?.size()?).map(|index| self.select(axis, index)).collect()
    }

    /// Cuts an axis into `count` parts of equal size, or as near as can be with the last ones shorter.
    fn chunk(&self, axis: impl Axis, count: usize) -> Result<Vec<Self>> {
        ensure!(count > 0, Argument, "cannot cut a tensor into 0 parts");
        let size = self.dim(axis)?;
        let each = size.div_ceil(count);
        let edge = |part: usize| if part == count { size.clone() } else { (&each * part).min(&size) };
        (0..count).map(|part| self.narrow(axis, edge(part), edge(part + 1) - edge(part))).collect()
    }
}

impl<T: Ops> Views for T {}
