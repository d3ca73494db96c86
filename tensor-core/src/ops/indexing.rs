//! Picking and placing elements by index, and putting them in order.

use super::checks::with_classes;
use super::subscript::{self, Subscript, Write};
use super::{Arg, Axis, Elementwise, Ops, Views};
use crate::op::shapes::exactly;
use crate::op::{Op, Reduction, TopK};
use crate::{DType, Dim, Result};

/// Keeps the elements for which `keep(column - row, diagonal)` holds, and zeroes the others.
fn triangle<T: Ops>(x: &T, diagonal: Dim, keep: fn(&T, T) -> Result<T>) -> Result<T> {
    let offset = x.indices_along(-1)?.sub(x.indices_along(-2))?;
    keep(&offset, T::from_dim(diagonal, DType::I64)?)?.where_(x, 0)
}

/// Gather, scatter and sorting. Indices are `i64` or `i32`, and count from the end if negative.
pub trait Indexing: Ops {
    /// NumPy's `x[key]`, for a key that [`idx!`](crate::idx) writes. It is a view unless the key has a tensor.
    fn at(&self, key: impl AsRef<[Subscript<Self>]>) -> Result<Self> {
        subscript::read(self, key.as_ref())
    }

    /// A copy after NumPy's `x[key] = value`. Of repeated indices the last wins.
    /// [`Tensor::assign_at`](crate::Tensor::assign_at) writes in place.
    fn with_at(&self, key: impl AsRef<[Subscript<Self>]>, value: impl Arg<Self>) -> Result<Self> {
        Write::new(self, key.as_ref(), value.argument()?)?.applied_to(self)
    }

    /// NumPy's `take_along_axis`: `out[i, j] = self[i, indices[i, j]]` for axis 1. The other axes broadcast.
    fn gather(&self, axis: impl Axis, indices: &Self) -> Result<Self> {
        Self::apply(Op::Gather { axis: self.axis(axis)? }, &[self, indices])
    }

    /// NumPy's `take`: replaces `axis` by the axes of `indices`, each of which picks a whole slice.
    fn index_select(&self, axis: impl Axis, indices: &Self) -> Result<Self> {
        let (axis, shape) = (self.axis(axis)?, indices.dims()?);
        let flat = indices.reshape_axes(0..shape.len(), [Dim::product(&shape)])?;
        self.gather(axis, &flat.along(axis, self.ndim()?)?)?.reshape_axes(axis..axis + 1, shape)
    }

    /// A copy with `out[i, indices[i, j]] = updates[i, j]` for axis 1. Of repeated indices the last wins.
    fn scatter(&self, axis: impl Axis, indices: &Self, updates: &Self) -> Result<Self> {
        self.scatter_with(axis, indices, updates, None)
    }

    /// As [`Indexing::scatter`], but adds each update to what is there.
    fn scatter_add(&self, axis: impl Axis, indices: &Self, updates: &Self) -> Result<Self> {
        self.scatter_with(axis, indices, updates, Some(Reduction::Sum))
    }

    /// As [`Indexing::scatter`], combining each update with what is there. `indices` broadcasts to `updates`.
    fn scatter_with(
        &self,
        axis: impl Axis,
        indices: &Self,
        updates: &Self,
        combine: Option<Reduction>,
    ) -> Result<Self> {
        Self::apply(Op::Scatter { axis: self.axis(axis)?, combine }, &[self, indices, updates])
    }

    /// A copy with slice `i` of `updates` added to slice `indices[i]`.
    fn index_add(&self, axis: impl Axis, indices: &Self, updates: &Self) -> Result<Self> {
        self.scatter_add(axis, &indices.along(self.axis(axis)?, self.ndim()?)?, updates)
    }

    /// The reverse of [`Views::unfold`]: adds each window, which runs along the last axis, to its place on an axis
    /// of `len` zeros.
    fn fold(&self, axis: impl Axis, len: impl Into<Dim>, step: usize, dilation: usize) -> Result<Self> {
        let axis = axis.resolve(self.ndim()?.saturating_sub(1))?;
        let places =
            Self::iota(self.dim(axis)?)?.mul(step)?.unsqueeze(1)?.add(Self::iota(self.dim(-1)?)?.mul(dilation))?;
        let flat = self.move_axis(-1, axis + 1)?.flatten(axis, axis + 1)?;
        let mut shape = flat.dims()?;
        shape[axis] = len.into();
        self.scalar_like(0)?.broadcast_to(shape)?.index_add(axis, &places.flatten(0, 1)?, &flat)
    }

    /// Adds a last axis of `classes` bools, true at each element's value, which must be from 0 up to `classes`.
    fn one_hot(&self, classes: impl Into<Dim>) -> Result<Self> {
        let count = classes.into();
        let all = Self::iota(&count)?;
        // Looking each class up checks its range on any device, and in a graph.
        with_classes(self, count, "class", |classes| all.index_select(0, classes))?.unsqueeze(-1)?.eq(&all)
    }

    /// The `i64` indices that sort an axis. Equal elements keep their order, and NaN counts as largest.
    fn argsort(&self, axis: impl Axis, descending: bool) -> Result<Self> {
        Self::apply(Op::ArgSort { axis: self.axis(axis)?, descending }, &[self])
    }

    /// The elements sorted along an axis, and their old indices.
    fn sort(&self, axis: impl Axis, descending: bool) -> Result<(Self, Self)> {
        self.topk(self.dim(axis)?, axis, descending)
    }

    /// The `k` largest or smallest elements along an axis, in order, and their indices.
    fn topk(&self, k: impl Into<Dim>, axis: impl Axis, largest: bool) -> Result<(Self, Self)> {
        let top = TopK { axis: self.axis(axis)?, count: k.into(), largest };
        let outputs = Self::apply_many(Op::TopK(top), &[self])?;
        let [values, indices] = exactly("TopK", &outputs)?.clone();
        Ok((values, indices))
    }

    /// Zeroes what lies above a diagonal of the last two axes. Diagonal 0 is the main one.
    fn tril(&self, diagonal: impl Into<Dim>) -> Result<Self> {
        triangle(self, diagonal.into(), |offset, diagonal| offset.le(diagonal))
    }

    /// Zeroes what lies below a diagonal of the last two axes.
    fn triu(&self, diagonal: impl Into<Dim>) -> Result<Self> {
        triangle(self, diagonal.into(), |offset, diagonal| offset.ge(diagonal))
    }
}

impl<T: Ops> Indexing for T {}
