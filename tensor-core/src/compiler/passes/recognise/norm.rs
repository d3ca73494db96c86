//! Layer and RMS normalisation, and then the scale and bias that follow one.

use super::native;
use crate::backend::Backend;
use crate::op::{Binary, Norm, Op, Reduction, Unary};
use crate::prelude::*;
use crate::{DType, Dim, Uses};

pub(super) fn recognise(expr: &Expr, uses: &Uses, backend: &dyn Backend) -> Option<Expr> {
    normalisation(expr, backend).or_else(|| affine(expr, uses, backend))
}

/// The `x` whose mean over so many trailing axes this is.
fn mean(expr: &Expr) -> Option<(&Expr, usize)> {
    // A mean of 16-bit floats is taken in `f32`.
    if let Some((widened, axes)) = expr.as_cast().and_then(mean) {
        let x = widened.as_cast()?;
        let [narrow, wide, result] = [x, widened, expr].map(|value| value.ty().as_tensor().ok().map(|ty| ty.dtype));
        return (narrow == result && narrow?.is_float() && wide? == DType::F32).then_some((x, axes));
    }
    let (sum, factor) = expr.unscaled();
    let (Op::Reduce { op: Reduction::Sum, axes }, [x]) = (sum.op(), sum.inputs()) else { return None };
    let first = x.shape().len() - axes.len();
    let count = Dim::product(&x.shape()[first..]).known()?;
    let is_mean = axes.first() == Some(&first) && (factor * count as f64 - 1.0).abs() < 1e-12;
    is_mean.then_some((x, axes.len()))
}

/// `x / sqrt(mean(x * x) + epsilon)`, where `x` may have had its mean subtracted.
fn normalisation(expr: &Expr, backend: &dyn Backend) -> Option<Expr> {
    let quotient = expr.as_binary(Binary::Div).and_then(|[a, b]| a.tensor().zip(b.tensor()));
    let (x, root) = quotient.or_else(|| {
        expr.as_commuted(Binary::Mul).find_map(|(x, inverse)| {
            let [one, root] = inverse.as_binary(Binary::Div)?;
            (one.number()? == 1.0).then_some((x, root.tensor()?))
        })
    })?;
    let (variance, epsilon) = root.as_unary(Unary::Sqrt)?.as_with_number(Binary::Add)?;
    let (squares, axes) = mean(variance)?;
    squares.as_commuted(Binary::Mul).find(|(a, b)| a.is(x) && b.is(x))?;
    let uncentred = x.as_binary(Binary::Sub).and_then(|[source, centre]| {
        let (source, (averaged, own_axes)) = (source.tensor()?, mean(centre.tensor()?)?);
        (averaged.is(source) && own_axes == axes).then_some(source)
    });
    native(backend, Op::Norm(Norm { centre: uncentred.is_some(), axes, epsilon }), &[uncentred.unwrap_or(x)])
}

fn affine(expr: &Expr, uses: &Uses, backend: &dyn Backend) -> Option<Expr> {
    let scaled = expr.as_commuted(Binary::Mul).map(|pair| (pair, 1));
    scaled.chain(expr.as_commuted(Binary::Add).map(|pair| (pair, 2))).find_map(|((normed, factor), position)| {
        let Op::Norm(norm) = normed.op() else { return None };
        let fits = normed.inputs().len() == position
            && uses.is_single(normed)
            && factor.shape() == &normed.shape()[normed.shape().len() - norm.axes..];
        fits.then(|| native(backend, normed.op().clone(), &normed.inputs().iter().chain([factor]).collect::<Vec<_>>()))?
    })
}
