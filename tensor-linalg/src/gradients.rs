//! The gradients of the routines. Each is written with tensors' methods, so it can be differentiated again.
//!
//! In the comments `'` is a transpose, and `dx` is the gradient of `x`.

use tensor_core::Result;
use tensor_core::prelude::*;

use crate::Linalg;
use crate::routine::{Routine, Vectors};

/// The gradients of the inputs, given the packed output and its gradient. A whole basis has none: its extra vectors are
/// not unique.
pub(crate) fn of(routine: Routine, inputs: &[&Expr], output: &Expr, grad: &Expr) -> Result<Vec<Expr>> {
    let a = inputs[0];
    let only = |packed| routine.unpack(inputs, packed).map(|[part]| part);
    let of_a = match routine {
        Routine::Solve => {
            let of_b = a.t()?.solve(&only(grad)?)?;
            return Ok(vec![of_b.matmul(&only(output)?.t()?)?.neg()?, of_b]);
        }
        Routine::LeastSquares(cutoff) => {
            let (inverse, x, of_x) = (a.pinv(Some(cutoff))?, only(output)?, only(grad)?);
            let of_b = inverse.t()?.matmul(&of_x)?;
            let off_range = inputs[1].sub(a.matmul(&x))?.matmul(&inverse.matmul(&of_b)?.t()?)?;
            return Ok(vec![least_squares(a, &inverse, &x, &of_x)?.add(off_range)?, of_b]);
        }
        Routine::PseudoInverse(_) => {
            // It is the solution for an identity matrix, whose residual `1 - a x` is applied rather than made.
            let (x, of_x) = (only(output)?, only(grad)?);
            let pulled = of_x.t()?.matmul(&x.matmul(&x.t()?)?)?;
            least_squares(a, &x, &x, &of_x)?.add(pulled.sub(a.matmul(&x.matmul(&pulled)?)))?
        }
        Routine::Inverse => {
            let transposed = only(output)?.t()?;
            transposed.matmul(&only(grad)?)?.matmul(&transposed)?.neg()?
        }
        Routine::Determinant => Routine::Cofactors.apply(&[a]).and_then(|[cofactors]| cofactors.mul(only(grad)))?,
        Routine::LogDeterminant => {
            let [_, of_logarithm] = routine.unpack(inputs, grad)?;
            a.inv()?.t()?.mul(of_logarithm)?
        }
        Routine::Cofactors => {
            // They are `det(a) inv(a)'`, and each factor gives a term.
            let (cofactors, grad, transposed) = (only(output)?, only(grad)?, a.inv()?.t()?);
            let through_inverse = cofactors.matmul(&grad.t()?)?.matmul(&transposed)?;
            cofactors.mul(grad)?.sum([-2, -1], true)?.mul(transposed)?.sub(through_inverse)?
        }
        Routine::Cholesky => cholesky(&only(output)?, &only(grad)?)?,
        Routine::Qr(Vectors::Full) | Routine::Svd(Vectors::Full) => return Ok(Vec::new()),
        Routine::Qr(_) => qr(a, routine.unpack(inputs, output)?, routine.unpack(inputs, grad)?)?,
        Routine::Svd(Vectors::None) => {
            let (u, _, vt) = a.svd(false)?;
            u.mul(only(grad))?.matmul(&vt)?
        }
        Routine::Svd(_) => svd(routine.unpack(inputs, output)?, routine.unpack(inputs, grad)?)?,
        Routine::Eigh(Vectors::None) => {
            let (_, vectors) = a.eigh()?;
            vectors.mul(only(grad))?.matmul(&vectors.t()?)?
        }
        Routine::Eigh(_) => eigh(routine.unpack(inputs, output)?, routine.unpack(inputs, grad)?)?,
    };
    Ok(vec![of_a])
}

/// The terms of `da` for `x = inverse b` that do not come from the residual: `inverse' (x (dx - inverse a dx)' - dx x')`.
fn least_squares(a: &Expr, inverse: &Expr, x: &Expr, of_x: &Expr) -> Result<Expr> {
    let unseen = of_x.sub(inverse.matmul(a)?.matmul(of_x))?;
    inverse.t()?.matmul(&x.matmul(&unseen.t()?)?.sub(of_x.matmul(&x.t()?))?)
}

/// The symmetric matrix that has the lower triangle of `x`.
fn mirrored(x: &Expr) -> Result<Expr> {
    x.tril(0)?.add(x.tril(-1)?.t())
}

/// `x / y`, but 0 wherever `x` is. So equal or zero values spoil no gradient unless their vectors have one.
fn ratio(x: &Expr, y: &Expr) -> Result<Expr> {
    x.div(x.eq(0)?.and(y.eq(0))?.where_(1, y))
}

/// How far each pair of orthonormal `vectors` turns into each other: `v' dv - dv' v`, over the gap between the `values`.
fn turning(vectors: &Expr, grad: &Expr, values: &Expr) -> Result<Expr> {
    let overlaps = vectors.t()?.matmul(grad)?;
    ratio(&overlaps.sub(overlaps.t())?, &values.sub(values.t())?)
}

/// `da = inv(l)' mirrored(l' dl) inv(l) / 2`, which is symmetric, as PyTorch's is.
fn cholesky(factor: &Expr, grad: &Expr) -> Result<Expr> {
    let upper = factor.t()?;
    upper.solve(&upper.solve(&mirrored(&upper.matmul(grad)?)?)?.t()?)?.mul(0.5)
}

/// The first columns of `a`, as many as `q` has, decide `q`. Any others are only turned by it.
fn qr(a: &Expr, [q, r]: [Expr; 2], [of_q, of_r]: [Expr; 2]) -> Result<Expr> {
    let size = q.dim(-1)?;
    let split =
        |x: &Expr| Ok::<_, tensor_core::Error>([x.narrow(-1, 0, &size)?, x.narrow(-1, &size, x.dim(-1)? - &size)?]);
    let ([_, rest], [triangle, _], [of_triangle, of_turned]) = (split(a)?, split(&r)?, split(&of_r)?);
    let of_q = of_q.add(rest.matmul(&of_turned.t()?))?;
    let middle = mirrored(&triangle.matmul(&of_triangle.t()?)?.sub(of_q.t()?.matmul(&q))?)?;
    let of_first = triangle.solve(&of_q.add(q.matmul(&middle))?.t()?)?.t()?;
    Expr::concat(&[of_first, q.matmul(&of_turned)?], -1)
}

/// `da = v (diag(dw) + turning / 2) v'`. The values are a row.
fn eigh([values, vectors]: [Expr; 2], [of_values, of_vectors]: [Expr; 2]) -> Result<Expr> {
    let middle = turning(&vectors, &of_vectors, &values)?.mul(0.5)?.add(of_values.squeeze(-2)?.diag_embed(0))?;
    vectors.matmul(&middle)?.matmul(&vectors.t()?)
}

/// The vectors turn within their span, as in [`eigh`] of `a' a`, and those of the longer side also out of it.
fn svd([s, u, v]: [Expr; 3], [of_s, of_u, of_v]: [Expr; 3]) -> Result<Expr> {
    let squares = s.square()?;
    let within = turning(&u, &of_u, &squares)?.mul(&s)?.add(turning(&v, &of_v, &squares)?.mul(s.t()))?;
    let middle = within.add(of_s.squeeze(-2)?.diag_embed(0))?;
    let leaving = |vectors: &Expr, grad: &Expr| ratio(&grad.sub(vectors.matmul(&vectors.t()?.matmul(grad)?))?, &s);
    u.matmul(&middle)?.add(leaving(&u, &of_u))?.matmul(&v.t()?)?.add(u.matmul(&leaving(&v, &of_v)?.t()?))
}
