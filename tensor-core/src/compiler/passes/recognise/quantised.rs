//! Ops between a dequantisation and a quantisation, done on the integers themselves.

use super::native;
use crate::backend::Backend;
use crate::compiler::passes::reapply;
use crate::op::{Op, PoolKind, View};
use crate::prelude::*;

/// The operands of an [`Op::Dequantize`].
#[derive(Clone)]
struct Quantised {
    codes: Expr,
    scale: Expr,
    zero: Expr,
}

impl Quantised {
    /// Looks through a transposition, which is applied to the parts instead.
    fn of(expr: &Expr) -> Option<Self> {
        match (expr.op(), expr.inputs()) {
            (Op::Dequantize, [codes, scale, zero]) if codes.shape() == expr.shape() => {
                Some(Self { codes: codes.clone(), scale: scale.clone(), zero: zero.clone() })
            }
            (Op::View(View::Permute(axes)), [source]) if matches!(source.op(), Op::Dequantize) => {
                let Self { codes, scale, zero } = Self::of(source)?;
                let permuted = |x: Expr| x.along(axes.len() - x.shape().len(), axes.len()).ok()?.permute(axes).ok();
                Some(Self { codes: permuted(codes)?, scale: permuted(scale)?, zero: permuted(zero)? })
            }
            _ => None,
        }
    }

    /// Whether scale and zero vary along no axis but the one that is `from_end` before the last.
    fn varies_only(&self, from_end: Option<usize>) -> bool {
        let sizes = [&self.scale, &self.zero].into_iter().flat_map(|part| part.shape().iter().rev().enumerate());
        sizes.into_iter().all(|(position, size)| *size == 1 || Some(position) == from_end)
    }

    fn dequantize(&self, codes: &Expr) -> Option<Expr> {
        Expr::apply(Op::Dequantize, &[codes, &scalar(&self.scale)?, &scalar(&self.zero)?]).ok()
    }
}

fn scalar(expr: &Expr) -> Option<Expr> {
    expr.reshape([0usize; 0]).ok()
}

pub(super) fn recognise(expr: &Expr, backend: &dyn Backend) -> Option<Expr> {
    let x = Quantised::of(expr.inputs().first()?)?;
    if !x.varies_only(None) {
        return None;
    }
    match (expr.op(), expr.inputs()) {
        (Op::MatMul, [_, w]) => {
            let w = Quantised::of(w).filter(|w| w.varies_only(Some(0)))?;
            let sums = native(backend, Op::IntMatMul, &[&x.codes, &w.codes, &x.zero, &w.zero])?;
            rescale(&sums, &x.scale, &w.scale)
        }
        (Op::Conv(conv), [_, w]) => {
            let rank = w.shape().len();
            let w = Quantised::of(w).filter(|w| w.varies_only(Some(rank - 1)))?;
            let inputs = [&x.codes, &w.codes, &x.zero, &w.zero.reshape([-1]).ok()?];
            let sums = native(backend, Op::IntConv(conv.clone()), &inputs)?;
            rescale(&sums, &scalar(&x.scale)?, &w.scale.reshape([-1]).ok()?.along(0, rank - 1).ok()?)
        }
        // What only picks or moves elements can do so before they are widened.
        (Op::Pool(pool), _) if pool.kind == PoolKind::Max && is_positive(&x.scale) => {
            x.dequantize(&native(backend, expr.op().clone(), &[&x.codes])?)
        }
        (Op::Gather { .. }, [_, indices]) => x.dequantize(&reapply(expr, &[x.codes.clone(), indices.clone()]).ok()?),
        (Op::Quantize, [_, scale, zero]) => {
            let is_same = |a: &Expr, b: &Expr| a.as_number().is_some_and(|number| Some(number) == b.as_number());
            let is_round_trip = is_same(scale, &x.scale)
                && is_same(zero, &x.zero)
                && is_positive(scale)
                && scale.element_type().is_ok_and(|dtype| dtype == DType::F32)
                && zero.element_type().is_ok_and(|dtype| dtype.bits() <= 16)
                && x.codes.ty() == expr.ty();
            is_round_trip.then_some(x.codes)
        }
        _ => None,
    }
}

fn is_positive(scale: &Expr) -> bool {
    scale.as_number().is_some_and(|scale| scale.to_f64() > 0.0 && (scale.to_f64() as f32).is_normal())
}

fn rescale(sums: &Expr, x_scale: &Expr, w_scale: &Expr) -> Option<Expr> {
    let dtype = x_scale.element_type().ok()?;
    let wide = dtype.accumulator();
    let scale = x_scale.cast(wide).ok()?.mul(w_scale.cast(wide));
    sums.cast(wide).ok()?.mul(scale).ok()?.cast(dtype).ok()
}
