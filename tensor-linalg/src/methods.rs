//! The methods that users call.

use tensor_core::internal::{bail, ensure};
use tensor_core::prelude::*;
use tensor_core::{Dim, Result};

use crate::routine::{Routine, Vectors};

/// A measure of a matrix, for [`Linalg::matrix_norm`].
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub enum MatrixNorm {
    /// The root of the sum of the elements' squares.
    Frobenius,
    /// The sum of the singular values.
    Nuclear,
    /// The largest sum of magnitudes in a column for 1, or in a row for infinity, and the largest singular value for 2.
    /// Their negatives give the smallest instead.
    Order(f64),
}

/// The only part of a routine's result.
fn only<T: Ops>(routine: Routine, inputs: &[&T]) -> Result<T> {
    routine.apply(inputs).map(|[part]| part)
}

/// A part that is one row, or one number, without the axes that make it a matrix.
fn without<T: Ops>(part: T, axes: &[i32]) -> Result<T> {
    Ok(part.squeeze(axes)?.clone())
}

/// Runs a routine that takes a right-hand side: a vector, or matrices whose batch broadcasts with that of `a`.
fn with_right_side<T: Ops>(routine: Routine, a: &T, b: &T) -> Result<T> {
    let (shape, sides) = (a.dims()?, b.dims()?);
    match (&shape[..], &sides[..]) {
        ([.., _, _], [_]) => without(with_right_side(routine, a, &b.unsqueeze(1)?)?, &[-1]),
        // One matrix is factored once, for the columns of the whole batch.
        ([_, _], [batch @ .., _, columns]) if !batch.is_empty() => {
            let side_by_side = b.move_axis(-2, 0)?.reshape_axes(1..sides.len(), [Dim::product(batch) * columns])?;
            only(routine, &[a, &side_by_side])?.reshape_axes(1..2, batch.iter().chain([columns]))?.move_axis(0, -2)
        }
        ([own @ .., _, _], [theirs @ .., _, _]) => {
            let spread = |x: &T, batch: &[Dim]| x.expand(batch.iter().cloned().chain([1.into(), 1.into()]));
            only(routine, &[&spread(a, theirs)?, &spread(b, own)?])
        }
        _ => bail!(Shape, "expected matrices and a vector or matrices, but got {shape:?} and {sides:?}"),
    }
}

/// The share of the largest singular value up to which one counts as 0. By default it is what rounding could have left.
fn cutoff<T: Ops>(a: &T, given: Option<f64>) -> Result<f64> {
    if let Some(share) = given {
        ensure!(share >= 0.0, Argument, "rtol must be 0 or more, but is {share}");
        return Ok(share);
    }
    let epsilon = if a.element_type()? == DType::F64 { f64::EPSILON } else { f32::EPSILON.into() };
    Ok(Dim::max(&a.dim(-2)?, a.dim(-1)?).size()? as f64 * epsilon)
}

/// Linear algebra on the last two axes of floats. Any axes before them are a batch, and results have the input's type.
///
/// A method with `rtol` takes singular values up to that share of the largest for 0. The default is the longer side times
/// the machine epsilon, so a graph whose sides are symbolic must give it.
pub trait Linalg: Ops {
    /// The `x` for which `self.matmul(x)` is `b`, which is a vector or matrices. A singular matrix is an error.
    fn solve(&self, b: &Self) -> Result<Self> {
        with_right_side(Routine::Solve, self, b)
    }

    /// The `x` for which `self.matmul(x)` is nearest to `b`, and the shortest if there are several.
    fn lstsq(&self, b: &Self, rtol: Option<f64>) -> Result<Self> {
        with_right_side(Routine::LeastSquares(cutoff(self, rtol)?), self, b)
    }

    /// The inverse. A singular matrix is an error.
    fn inv(&self) -> Result<Self> {
        only(Routine::Inverse, &[self])
    }

    /// The Moore-Penrose pseudo-inverse.
    fn pinv(&self, rtol: Option<f64>) -> Result<Self> {
        only(Routine::PseudoInverse(cutoff(self, rtol)?), &[self])
    }

    /// The determinant.
    fn det(&self) -> Result<Self> {
        without(only(Routine::Determinant, &[self])?, &[-2, -1])
    }

    /// The determinant's sign, and the logarithm of its magnitude, which does not overflow.
    fn slogdet(&self) -> Result<(Self, Self)> {
        let [sign, logarithm] = Routine::LogDeterminant.apply(&[self])?;
        Ok((without(sign, &[-2, -1])?, without(logarithm, &[-2, -1])?))
    }

    /// The lower triangle whose product with its transpose is this positive definite matrix, of which only the lower
    /// triangle is read. The gradient is symmetric.
    fn cholesky(&self) -> Result<Self> {
        only(Routine::Cholesky, &[self])
    }

    /// `(q, r)`: orthonormal columns and an upper triangle, whose product is this matrix. `q` has as many columns as the
    /// shorter side. If `complete` it is square instead, and there is no gradient.
    fn qr(&self, complete: bool) -> Result<(Self, Self)> {
        Routine::Qr(if complete { Vectors::Full } else { Vectors::Thin }).apply(&[self]).map(Into::into)
    }

    /// `(u, s, vt)`, such that this matrix is `u` times the diagonal of `s` times `vt`. The singular values `s` descend, and
    /// each has a column of `u` and a row of `vt`. If `full` those are square instead, and there is no gradient.
    fn svd(&self, full: bool) -> Result<(Self, Self, Self)> {
        let [s, u, v] = Routine::Svd(if full { Vectors::Full } else { Vectors::Thin }).apply(&[self])?;
        Ok((u, without(s, &[-2])?, v.t()?.clone()))
    }

    /// The singular values alone.
    fn svdvals(&self) -> Result<Self> {
        without(only(Routine::Svd(Vectors::None), &[self])?, &[-2])
    }

    /// The eigenvalues of a symmetric matrix, ascending, and their eigenvectors as columns. Only the lower triangle is
    /// read. The gradient is symmetric.
    fn eigh(&self) -> Result<(Self, Self)> {
        let [values, vectors] = Routine::Eigh(Vectors::Full).apply(&[self])?;
        Ok((without(values, &[-2])?, vectors))
    }

    /// The eigenvalues of [`Linalg::eigh`] alone.
    fn eigvalsh(&self) -> Result<Self> {
        without(only(Routine::Eigh(Vectors::None), &[self])?, &[-2])
    }

    /// How many singular values are not 0, as `i64`.
    fn matrix_rank(&self, rtol: Option<f64>) -> Result<Self> {
        let values = self.svdvals()?;
        values.gt(values.max(-1, true)?.mul(cutoff(self, rtol)?))?.sum(-1, false)
    }

    /// The product of so many copies of a square matrix, or of its inverse if `power` is negative.
    fn matrix_power(&self, power: i64) -> Result<Self> {
        ensure!(
            !self.dim(-2)?.differs_from(&self.dim(-1)?),
            Shape,
            "the matrices of {:?} are not square",
            self.dims()?
        );
        let base = if power < 0 { self.inv()? } else { self.clone() };
        let Some(highest) = power.unsigned_abs().checked_ilog2() else {
            let is_diagonal = self.indices_along(-2)?.eq(self.indices_along(-1))?;
            return is_diagonal.where_(self.full_like(1), self.scalar_like(0));
        };
        // From the highest bit down, squaring doubles the power so far, and one more factor adds 1.
        (0..highest).rev().try_fold(base.clone(), |product, bit| {
            let square = product.matmul(&product)?;
            if power.unsigned_abs() >> bit & 1 == 1 { square.matmul(&base) } else { Ok(square) }
        })
    }

    /// A norm of each matrix.
    fn matrix_norm(&self, norm: MatrixNorm) -> Result<Self> {
        let order = match norm {
            MatrixNorm::Frobenius => return self.norm(2.0, [-2, -1], false),
            MatrixNorm::Nuclear => return self.svdvals()?.sum(-1, false),
            MatrixNorm::Order(order) => order,
        };
        let sizes = match order.abs() {
            1.0 => self.norm(1.0, -2, false)?,
            2.0 => self.svdvals()?,
            f64::INFINITY => self.norm(1.0, self.axis(-2)? + 1, false)?,
            _ => bail!(Argument, "the order of a matrix norm is 1, 2, infinity or their negatives, but got {order}"),
        };
        sizes.norm(f64::INFINITY.copysign(order), -1, false)
    }
}

impl<T: Ops> Linalg for T {}
