//! Exact products and convolutions of bytes with zero points.

use super::conv::{convolve, output_shape};
use super::{Composite, one};
use crate::error::ensure;
use crate::op::Conv;
use crate::op::infer::{Types, typed};
use crate::op::shapes::*;
use crate::ops::Outputs;
use crate::prelude::*;
use crate::{Dim, Result, TensorType};

/// [`Op::IntMatMul`](crate::op::Op::IntMatMul).
pub(crate) struct IntMatMul;

/// [`Op::IntConv`](crate::op::Op::IntConv).
pub(crate) struct IntConv<'a>(pub &'a Conv);

impl Composite for IntMatMul {
    fn infer(&self, inputs: &[TensorType]) -> Result<Types> {
        let [a, b, a_zero, b_zero] = exactly("IntMatMul", inputs)?;
        let shape = matmul(&a.shape, &b.shape)?;
        for (x, zero, inner) in [(a, a_zero, a.shape.len() - 1), (b, b_zero, b.shape.len() - 2)] {
            check_bytes("IntMatMul", x, zero)?;
            let fits = fills(&zero.shape, &resized(x.clone(), inner, 1)?.shape);
            ensure!(fits, Shape, "the zero point {zero} does not fit {x}");
        }
        typed(DType::I32, shape)
    }

    fn decompose<T: Ops>(&self, inputs: &[&T]) -> Result<Outputs<T>> {
        let &[a, b, a_zero, b_zero] = exactly("IntMatMul", inputs)?;
        one(centred(a, a_zero)?.matmul(&centred(b, b_zero)?))
    }
}

impl Composite for IntConv<'_> {
    fn infer(&self, inputs: &[TensorType]) -> Result<Types> {
        let [x, w, x_zero, w_zero] = exactly("IntConv", inputs)?;
        check_bytes("IntConv", x, x_zero)?;
        check_bytes("IntConv", w, w_zero)?;
        let shape = output_shape(self.0, &x.shape, &w.shape, false)?;
        let fits = !Dim::product(&x_zero.shape).differs_from(&1.into()) && fills(&w_zero.shape, &w.shape[..1]);
        ensure!(fits, Shape, "the zero points {x_zero} and {w_zero} do not fit {x} and {w}");
        typed(DType::I32, shape)
    }

    fn decompose<T: Ops>(&self, inputs: &[&T]) -> Result<Outputs<T>> {
        let &[x, w, x_zero, w_zero] = exactly("IntConv", inputs)?;
        one(convolve(self.0, &centred(x, &x_zero.reshape([1])?)?, &centred(w, &w_zero.along(0, w.ndim()?)?)?))
    }
}

fn check_bytes(name: &str, x: &TensorType, zero: &TensorType) -> Result<()> {
    let dtype = same_dtype(name, [x, zero])?;
    ensure!(matches!(dtype, DType::U8 | DType::I8), DType, "{name} needs u8 or i8, but got {dtype}");
    Ok(())
}

fn centred<T: Ops>(x: &T, zero: &T) -> Result<T> {
    x.cast(DType::I32)?.sub(zero.cast(DType::I32))
}
