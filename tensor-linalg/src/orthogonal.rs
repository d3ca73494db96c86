//! The routines that work by rotations and reflections: QR, singular values and eigenvalues.

use faer::diag::Diag;
use faer::dyn_stack::{MemBuffer, MemStack};
use faer::linalg::evd::{self, ComputeEigenvectors};
use faer::linalg::svd::{self, ComputeSvdVectors};
use faer::{Mat, MatMut, MatRef, Par, Scale};
use tensor_core::internal::{bail, ensure};
use tensor_core::{Error, Result};

use crate::batch::Real;
use crate::routine::{Routine, Vectors};

/// Writes the parts of a result one after another.
struct Parts<'a, T>(&'a mut [T]);

impl<'a, T: Real> Parts<'a, T> {
    /// The place of the next part, which is all zeros.
    fn next(&mut self, rows: usize, columns: usize) -> MatMut<'a, T> {
        let (part, rest) = std::mem::take(&mut self.0).split_at_mut(rows * columns);
        self.0 = rest;
        MatMut::from_column_major_slice_mut(part, rows, columns)
    }

    fn push(&mut self, part: MatRef<T>) {
        self.next(part.nrows(), part.ncols()).copy_from(part);
    }
}

fn diverged(_: impl Sized) -> Error {
    Error::Argument("the decomposition did not converge".into())
}

/// `a`, scaled so that its largest element is near 1 and no square overflows or vanishes, and the power of 2 that scales
/// it back. An iteration would never end on an infinity or a NaN.
fn normalised<T: Real>(mut a: Mat<T>) -> Result<(Mat<T>, T)> {
    ensure!(a.is_all_finite(), Argument, "the matrix has an element that is infinite or NaN");
    let largest: f64 = a.norm_max().into();
    let exponent = largest.log2().floor().clamp(-T::MAX_EXPONENT, T::MAX_EXPONENT);
    a *= Scale(T::of((-exponent).exp2()));
    Ok((a, T::of(exponent.exp2())))
}

/// A singular value decomposition, `u diag(s) v'`. Without vectors, `u` and `v` have no columns.
pub(crate) struct Svd<T> {
    pub u: Mat<T>,
    pub s: Diag<T>,
    pub v: Mat<T>,
}

impl<T: Real> Svd<T> {
    pub fn new(a: MatRef<T>, vectors: Vectors) -> Result<Self> {
        let ((rows, columns), (a, scale)) = (a.shape(), normalised(a.to_owned())?);
        let (shorter, has_vectors) = (rows.min(columns), vectors != Vectors::None);
        let (wanted, lefts, rights) = match vectors {
            Vectors::None => (ComputeSvdVectors::No, 0, 0),
            Vectors::Thin => (ComputeSvdVectors::Thin, shorter, shorter),
            Vectors::Full => (ComputeSvdVectors::Full, rows, columns),
        };
        let (mut u, mut s, mut v) = (Mat::zeros(rows, lefts), Diag::zeros(shorter), Mat::zeros(columns, rights));
        let mut scratch =
            MemBuffer::new(svd::svd_scratch::<T>(rows, columns, wanted, wanted, Par::Seq, Default::default()));
        let (left, right, stack) =
            (has_vectors.then(|| u.as_mut()), has_vectors.then(|| v.as_mut()), MemStack::new(&mut scratch));
        svd::svd(a.as_ref(), s.as_mut(), left, right, Par::Seq, stack, Default::default()).map_err(diverged)?;
        s.column_vector_mut().iter_mut().for_each(|value| *value *= scale);
        Ok(Self { u, s, v })
    }
}

fn singular<T: Real>(a: MatRef<T>, vectors: Vectors, mut parts: Parts<T>) -> Result<()> {
    let Svd { u, s, v } = Svd::new(a, vectors)?;
    [s.column_vector().as_mat(), u.as_ref(), v.as_ref()].into_iter().for_each(|part| parts.push(part));
    Ok(())
}

fn eigen<T: Real>(a: MatRef<T>, vectors: Vectors, mut parts: Parts<T>) -> Result<()> {
    let (size, has_vectors) = (a.nrows(), vectors != Vectors::None);
    let mut lower = Mat::zeros(size, size);
    lower.copy_from_triangular_lower(a);
    let (lower, scale) = normalised(lower)?;
    let wanted = if has_vectors { ComputeEigenvectors::Yes } else { ComputeEigenvectors::No };
    let mut scratch = MemBuffer::new(evd::self_adjoint_evd_scratch::<T>(size, wanted, Par::Seq, Default::default()));
    let (mut values, vectors) = (parts.next(size, 1).col_mut(0), has_vectors.then(|| parts.next(size, size)));
    let (diagonal, stack) = (values.as_mut().as_diagonal_mut(), MemStack::new(&mut scratch));
    evd::self_adjoint_evd(lower.as_ref(), diagonal, vectors, Par::Seq, stack, Default::default()).map_err(diverged)?;
    values.iter_mut().for_each(|value| *value *= scale);
    Ok(())
}

fn qr<T: Real>(a: MatRef<T>, vectors: Vectors, mut parts: Parts<T>) -> Result<()> {
    let (a, scale) = normalised(a.to_owned())?;
    let found = a.qr();
    let q = if vectors == Vectors::Full { found.compute_Q() } else { found.compute_thin_Q() };
    parts.push(q.as_ref());
    let r = found.thin_R() * Scale(scale);
    parts.next(q.ncols(), a.ncols()).subrows_mut(0, r.nrows()).copy_from(r);
    Ok(())
}

/// The pseudo-inverse of `a`, times `b` if there is one.
fn least_squares<T: Real>(a: MatRef<T>, b: Option<MatRef<T>>, cutoff: f64, mut parts: Parts<T>) -> Result<()> {
    let Svd { u, s, v } = Svd::new(a, Vectors::Thin)?;
    let rank = s.column_vector().iter().take_while(|&&value| value > T::of(cutoff) * s[0]).count();
    let (left, right) =
        (u.subcols(0, rank).transpose(), Mat::from_fn(v.nrows(), rank, |row, column| v[(row, column)] / s[column]));
    let x = match b {
        Some(b) => right * (left * b),
        None => right * left,
    };
    parts.push(x.as_ref());
    Ok(())
}

/// See `batch::Kernel`.
pub(crate) fn compute<T: Real>(routine: Routine, a: MatRef<T>, b: MatRef<T>, result: &mut [T]) -> Result<()> {
    let mut parts = Parts(result);
    match routine {
        // Of a matrix with no elements, only a whole basis for its other side has any that are not 0.
        Routine::Qr(_) | Routine::Svd(_) if a.nrows() == 0 || a.ncols() == 0 => {
            let size = a.nrows() + a.ncols();
            parts.push(Mat::identity(size, size).as_ref());
            Ok(())
        }
        _ if a.nrows() == 0 || a.ncols() == 0 => Ok(()),
        Routine::Qr(vectors) => qr(a, vectors, parts),
        Routine::Svd(vectors) => singular(a, vectors, parts),
        Routine::Eigh(vectors) => eigen(a, vectors, parts),
        Routine::LeastSquares(cutoff) => least_squares(a, Some(b), cutoff, parts),
        Routine::PseudoInverse(cutoff) => least_squares(a, None, cutoff, parts),
        _ => bail!(Unsupported, "{routine:?} is no orthogonal factorisation"),
    }
}
