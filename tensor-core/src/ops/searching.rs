//! Finding elements by their values.

use super::checks::with_classes;
use super::{Axis, Elementwise, Indexing, Ops, Reductions, Views};
use crate::error::ensure;
use crate::op::hosted::{call, call_many};
use crate::op::shapes::exactly;
use crate::routines::nonzero::NonZero;
use crate::routines::order::{Groups, Places};
use crate::{DType, Dim, Result};

/// What [`Searching::unique`] finds. All but the values are `i64`.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Unique<T> {
    /// The distinct elements or slices, in ascending order.
    pub values: T,
    /// Where each of them first occurs.
    pub indices: T,
    /// For each element or slice of the input, which of them it is.
    pub inverse: T,
    /// How often each occurs.
    pub counts: T,
}

/// Masks, sets and counts. They run on the host, and in a graph a size that depends on the data is symbolic.
///
/// ```
/// use tensor_core::prelude::*;
///
/// let labels = Tensor::vector([3, 0, 3, 1]);
/// assert_eq!(labels.eq(3)?.nonzero()?.to_vec::<i64>()?, [0, 2]);
/// assert_eq!(labels.unique()?.counts.to_vec::<i64>()?, [1, 1, 2]);
/// assert_eq!(labels.bincount(None, 0)?.to_vec::<i64>()?, [1, 1, 0, 2]);
/// # Ok::<(), tensor_core::Error>(())
/// ```
pub trait Searching: Ops {
    /// The `i64` coordinates of the elements that are not zero, in row-major order, as `[rank, count]`: a row for each
    /// axis, as in NumPy.
    fn nonzero(&self) -> Result<Self> {
        call(NonZero, &[&self.cast(DType::Bool)?])
    }

    /// The distinct elements. All NaNs count as one, as in NumPy. `inverse` has this tensor's shape, and `indices` count
    /// in row-major order.
    fn unique(&self) -> Result<Unique<Self>> {
        let found = self.flatten(0, -1)?.unique_along(0)?;
        Ok(Unique { inverse: found.inverse.reshape_axes(0..1, self.dims()?)?.clone(), ..found })
    }

    /// The distinct slices along an axis, such as rows, in the order of a dictionary.
    fn unique_along(&self, axis: impl Axis) -> Result<Unique<Self>> {
        let outputs = call_many(Groups, &[&self.move_axis(axis, 0)?])?;
        let [indices, inverse, counts] = exactly("Unique", &outputs)?.clone();
        Ok(Unique { values: self.index_select(axis, &indices)?, indices, inverse, counts })
    }

    /// The `i64` place at which to insert each of `values` so that this tensor's last axis stays in ascending order:
    /// before equal elements, or after them if `right`. Unless this is a vector, each row has its own row of values.
    fn searchsorted(&self, values: &Self, right: bool) -> Result<Self> {
        call(Places { is_right: right }, &[self, values])
    }

    /// Whether each element equals any of `others`.
    fn isin(&self, others: &Self) -> Result<Self> {
        let (sorted, _) = others.flatten(0, -1)?.sort(0, false)?;
        // The search takes NaNs for equal.
        sorted.searchsorted(self, false)?.lt(sorted.searchsorted(self, true))?.and(self.eq(self))
    }

    /// How often each of 0, 1, 2 and so on occurs in this vector of integers, as `i64`, or else the sum of the `weights`
    /// beside it. The result reaches to the largest integer, and has at least `min_len` elements.
    fn bincount(&self, weights: Option<&Self>, min_len: usize) -> Result<Self> {
        let ty = self.tensor_type()?;
        ensure!(ty.dtype.is_integer(), DType, "bincount needs integers, but got {ty}");
        ensure!(ty.shape.len() == 1, Shape, "bincount needs a vector, but got {ty}");
        let bins = self.cast(DType::I64)?;
        let terms = weights.map_or_else(|| bins.full_like(1), |given| given.cast(given.element_type()?.total()))?;
        let fits = crate::op::shapes::agree(&terms.dims()?, &ty.shape);
        ensure!(fits, Shape, "the weights {:?} do not fit {ty}", terms.dims()?);
        let largest = bins.max(0, false)?.clamp(-1, i64::MAX - 1)?.to_dims()?.swap_remove(0);
        let len = Dim::max(&(largest + 1), min_len);
        let zeros = terms.scalar_like(0)?.broadcast_to([&len])?;
        with_classes(&bins, len, "bin", |bins| zeros.index_add(0, bins, &terms))
    }
}

impl<T: Ops> Searching for T {}
