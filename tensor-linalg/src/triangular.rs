//! The routines that factor a square matrix into triangles: LU with row swaps, and Cholesky.

use faer::dyn_stack::{MemBuffer, MemStack};
use faer::linalg::cholesky::llt;
use faer::linalg::lu::partial_pivoting as lu;
use faer::linalg::triangular_solve;
use faer::perm::PermRef;
use faer::{Mat, MatMut, MatRef, Par};
use tensor_core::Result;
use tensor_core::internal::{bail, ensure};

use crate::batch::Real;
use crate::orthogonal::Svd;
use crate::routine::{Routine, Vectors};
use crate::small;

/// A matrix with its rows reordered, as the product of a lower triangle whose diagonal is 1 and an upper one.
struct Lu<T> {
    /// Both, column by column.
    triangles: Vec<T>,
    size: usize,
    /// Where each row came from, and then where each went.
    order: Vec<usize>,
    swaps: usize,
}

impl<T: Real> Lu<T> {
    fn new(a: MatRef<T>) -> Self {
        let size = a.nrows();
        let (mut triangles, mut order) = (vec![T::of(0.0); size * size], vec![0usize; 2 * size]);
        let (mut matrix, (from, to)) =
            (MatMut::from_column_major_slice_mut(&mut triangles, size, size), order.split_at_mut(size));
        matrix.copy_from(a);
        let swaps = if size <= small::MAX_SIZE {
            small::factor(&mut triangles, from, to)
        } else {
            let scratch = lu::factor::lu_in_place_scratch::<usize, T>(size, size, Par::Seq, Default::default());
            let mut scratch = MemBuffer::new(scratch);
            let stack = MemStack::new(&mut scratch);
            lu::factor::lu_in_place(matrix, from, to, Par::Seq, stack, Default::default()).0.transposition_count
        };
        Self { triangles, size, order, swaps }
    }

    fn triangles(&self) -> MatRef<'_, T> {
        MatRef::from_column_major_slice(&self.triangles, self.size, self.size)
    }

    fn pivots(&self) -> impl Iterator<Item = f64> {
        self.triangles.iter().step_by(self.size + 1).map(|&pivot| pivot.into())
    }

    /// The pivots after one of 0 mean nothing, since it was divided by.
    fn is_singular(&self) -> bool {
        self.pivots().any(|pivot| pivot == 0.0)
    }

    fn sign_of_swaps(&self) -> f64 {
        if self.swaps.is_multiple_of(2) { 1.0 } else { -1.0 }
    }

    fn determinant(&self) -> f64 {
        if self.is_singular() { 0.0 } else { self.sign_of_swaps() * self.pivots().product::<f64>() }
    }

    fn log_determinant(&self) -> [f64; 2] {
        if self.is_singular() {
            return [0.0, f64::NEG_INFINITY];
        }
        let sign = self.sign_of_swaps() * self.pivots().map(f64::signum).product::<f64>();
        [sign, self.pivots().fold(0.0, |sum, pivot| sum + pivot.abs().ln())]
    }

    fn permutation(&self) -> Result<PermRef<'_, usize>> {
        ensure!(!self.is_singular(), Argument, "the matrix is singular: `lstsq` and `pinv` take such matrices");
        let (from, to) = self.order.split_at(self.size);
        Ok(PermRef::new_checked(from, to, self.size))
    }

    /// Writes the solution for `b` to `x`, column by column.
    fn solve(&self, b: MatRef<T>, x: &mut [T]) -> Result<()> {
        let mut matrix = MatMut::from_column_major_slice_mut(x, self.size, b.ncols());
        faer::perm::permute_rows(matrix.as_mut(), b, self.permutation()?);
        if self.size <= small::MAX_SIZE && b.ncols() <= small::MAX_COLUMNS {
            x.chunks_mut(self.size).for_each(|column| small::substitute(&self.triangles, column));
        } else {
            triangular_solve::solve_unit_lower_triangular_in_place(self.triangles(), matrix.as_mut(), Par::Seq);
            triangular_solve::solve_upper_triangular_in_place(self.triangles(), matrix, Par::Seq);
        }
        Ok(())
    }

    fn invert(&self, inverse: MatMut<T>) -> Result<()> {
        let (triangles, rows) = (self.triangles(), self.permutation()?);
        let mut scratch = MemBuffer::new(lu::inverse::inverse_scratch::<usize, T>(self.size, Par::Seq));
        lu::inverse::inverse(inverse, triangles, triangles, rows, Par::Seq, MemStack::new(&mut scratch));
        Ok(())
    }
}

/// Fills the lower triangle of `factor`, which is all zeros.
fn cholesky<T: Real>(a: MatRef<T>, mut factor: MatMut<T>) -> Result<()> {
    factor.copy_from_triangular_lower(a);
    let mut scratch =
        MemBuffer::new(llt::factor::cholesky_in_place_scratch::<T>(a.nrows(), Par::Seq, Default::default()));
    let stack = MemStack::new(&mut scratch);
    match llt::factor::cholesky_in_place(factor.as_mut(), Default::default(), Par::Seq, stack, Default::default()) {
        Ok(_) => {}
        Err(llt::factor::LltError::NonPositivePivot { index }) => {
            bail!(Argument, "the matrix is not positive definite: its first {} rows and columns are not", index + 1)
        }
    }
    // The factorisation may leave anything above the diagonal.
    for column in 1..a.ncols() {
        factor.as_mut().get_mut(..column, column).fill(T::of(0.0));
    }
    Ok(())
}

fn cofactors<T: Real>(a: MatRef<T>, result: &mut [T]) -> Result<()> {
    let (lu, size) = (Lu::new(a), a.nrows());
    let (mut cofactors, determinant) = (MatMut::from_column_major_slice_mut(result, size, size), lu.determinant());
    if !lu.is_singular() {
        lu.invert(cofactors.transpose_mut())?;
        result.iter_mut().for_each(|element| *element = T::of(determinant * Into::<f64>::into(*element)));
        return Ok(());
    }
    // With no inverse, `a = u s v'` gives them: those of `s` are the products of all its values but one.
    let Svd { u, s, v } = Svd::new(a, Vectors::Thin)?;
    let sign = T::of(Lu::<T>::new(u.as_ref()).determinant() * Lu::<T>::new(v.as_ref()).determinant());
    let without = |at: usize| (0..size).filter(|&other| other != at).fold(sign, |product, other| product * s[other]);
    let products = Vec::from_iter((0..size).map(without));
    cofactors.copy_from(Mat::from_fn(size, size, |row, column| u[(row, column)] * products[column]) * v.transpose());
    Ok(())
}

/// See `batch::Kernel`.
pub(crate) fn compute<T: Real>(routine: Routine, a: MatRef<T>, b: MatRef<T>, result: &mut [T]) -> Result<()> {
    let matrix = |result| MatMut::from_column_major_slice_mut(result, a.nrows(), a.ncols());
    match routine {
        Routine::Solve => Lu::new(a).solve(b, result)?,
        Routine::Inverse => Lu::new(a).invert(matrix(result))?,
        Routine::Determinant => result[0] = T::of(Lu::new(a).determinant()),
        Routine::LogDeterminant => result.copy_from_slice(&Lu::new(a).log_determinant().map(T::of)),
        Routine::Cofactors => cofactors(a, result)?,
        Routine::Cholesky => cholesky(a, matrix(result))?,
        _ => bail!(Unsupported, "{routine:?} is no triangular factorisation"),
    }
    Ok(())
}
