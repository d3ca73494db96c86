//! Products beyond `matmul`, and diagonals.

use super::{AxisList, Elementwise, Indexing, Joining, Layers, Ops, Reductions, Views, einsum};
use crate::error::ensure;
use crate::op::Axes;
use crate::op::shapes::agree;
use crate::{Dim, Dims, Result};

/// `x` as a matrix, with `inner` as its columns, and the sizes that its rows stand for.
fn as_matrix<T: Ops>(x: &T, inner: &[usize]) -> Result<(T, Dims)> {
    let (shape, rank) = (x.dims()?, x.ndim()?);
    let outer: Axes = (0..rank).filter(|axis| !inner.contains(axis)).collect();
    let sizes = |axes: &[usize]| Dims::from_iter(axes.iter().map(|&axis| shape[axis].clone()));
    let sides = [Dim::product(&sizes(&outer)), Dim::product(&sizes(inner))];
    Ok((x.permute([&outer[..], inner].concat())?.reshape_axes(0..rank, sides)?, sizes(&outer)))
}

/// The row and the column at which a diagonal starts.
fn corner(offset: i64) -> [i64; 2] {
    [offset.saturating_neg().max(0), offset.max(0)]
}

/// Contractions, and the diagonals of the last two axes. Diagonal 0 is the main one, and 1 lies above it.
pub trait Products: Ops {
    /// Einstein summation, with NumPy's equations. The operands are multiplied from left to right.
    ///
    /// ```
    /// use tensor_core::prelude::*;
    ///
    /// let x = Tensor::arange(0, 4, 1)?.reshape([2, 2])?;
    /// assert_eq!(Tensor::einsum("ij,kj->ik", &[&x, &x])?.to_vec::<i32>()?, [1, 3, 3, 13]);
    /// # Ok::<(), tensor_core::Error>(())
    /// ```
    fn einsum(equation: &str, operands: &[&Self]) -> Result<Self> {
        einsum::einsum(equation, operands)
    }

    /// The product of each element of this vector with each of another, as a matrix.
    fn outer(&self, other: &Self) -> Result<Self> {
        let (own, theirs) = (self.dims()?, other.dims()?);
        ensure!(own.len() == 1 && theirs.len() == 1, Shape, "outer needs two vectors, but got {own:?} and {theirs:?}");
        self.unsqueeze(1)?.mul(other)
    }

    /// The sum of products over pairs of axes, one of each tensor. This tensor's other axes come first in the result.
    fn tensordot(&self, other: &Self, axes: impl AxisList, other_axes: impl AxisList) -> Result<Self> {
        let (axes, other_axes) = (axes.resolve_all(self.ndim()?)?, other_axes.resolve_all(other.ndim()?)?);
        let sizes = |x: &Self, axes: &Axes| axes.iter().map(|&axis| x.dim(axis)).collect::<Result<Dims>>();
        let (own, theirs) = (sizes(self, &axes)?, sizes(other, &other_axes)?);
        ensure!(agree(&own, &theirs), Shape, "cannot pair axes of sizes {own:?} with axes of sizes {theirs:?}");
        let ((left, rows), (right, columns)) = (as_matrix(self, &axes)?, as_matrix(other, &other_axes)?);
        left.matmul(&right.t()?)?.reshape_axes(0..2, rows.into_iter().chain(columns))
    }

    /// The dot products of the vectors along the last axis. The other axes broadcast.
    fn vecdot(&self, other: &Self) -> Result<Self> {
        let (own, theirs) = (self.dim(-1)?, other.dim(-1)?);
        ensure!(!own.differs_from(&theirs), Shape, "vectors of {own} and of {theirs} elements have no dot product");
        Self::einsum("...i,...i->...", &[self, other])
    }

    /// The cross products of the vectors along the last axis, which has size 3. The other axes broadcast.
    fn cross(&self, other: &Self) -> Result<Self> {
        let (own, theirs) = (self.dim(-1)?, other.dim(-1)?);
        ensure!(own == 3 && theirs == 3, Shape, "a cross product needs vectors of 3, but got {own} and {theirs}");
        let term = |a: i64, b: i64| self.roll(-1, -a)?.mul(other.roll(-1, -b));
        term(1, 2)?.sub(term(2, 1))
    }

    /// A diagonal of each matrix, which takes the place of the last two axes.
    fn diagonal(&self, offset: i64) -> Result<Self> {
        let [row, column] = corner(offset);
        let part = self.slice(-2, row, i64::MAX, 1)?.slice(-1, column, i64::MAX, 1)?;
        let rows = part.narrow(-2, 0, part.dim(-2)?.min(part.dim(-1)?))?;
        rows.gather(-1, &rows.indices_along(-2)?)?.squeezed(&[self.ndim()? - 1])
    }

    /// The square matrices that have the vectors along the last axis as a diagonal, and zeros elsewhere.
    fn diag_embed(&self, offset: i64) -> Result<Self> {
        let [row, column] = corner(offset);
        let places = Self::iota(self.dim(-1)?)?.beside(self)?;
        let square = places.unsqueeze(1)?.eq(&places)?.where_(self.unsqueeze(-1), 0)?;
        square.pad([(row, column), (column, row)], 0)
    }

    /// NumPy's `diag`: [`Products::diag_embed`] of a vector, or [`Products::diagonal`] of a matrix.
    fn diag(&self, offset: i64) -> Result<Self> {
        let shape = self.dims()?;
        ensure!(matches!(shape.len(), 1 | 2), Shape, "diag needs a vector or a matrix, but got {shape:?}");
        if shape.len() == 1 { self.diag_embed(offset) } else { self.diagonal(offset) }
    }

    /// The sum of a diagonal of each matrix. That of integers or bools has 64 bits.
    fn trace(&self, offset: i64) -> Result<Self> {
        self.diagonal(offset)?.sum(-1, false)
    }
}

impl<T: Ops> Products for T {}
