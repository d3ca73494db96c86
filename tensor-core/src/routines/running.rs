//! Combining each element with all those before it along an axis.

use crate::op::hosted::{HostFunction, call};
use crate::op::{Loop, Op};
use crate::prelude::*;
use crate::{Dim, Graph, Result, TensorType};

type Join = fn(&Expr, &Expr) -> Result<Expr>;
/// The gradient of some rows, given them, their totals and the gradient of those.
type Gradient = fn(&Expr, &Expr, &Expr) -> Result<Expr>;

/// A running total along the last axis, of `f64` or, for a product, of `i64`.
#[derive(Clone, Copy)]
pub struct Running {
    name: &'static str,
    /// Replaces each element of a row by its total.
    accumulate: fn(&mut [f64]),
    /// Combines two tensors of totals.
    join: Join,
    gradient: Option<Gradient>,
}

fn accumulate<T: Copy>(row: &mut [T], combine: impl Fn(T, T) -> T) {
    (1..row.len()).for_each(|index| row[index] = combine(row[index - 1], row[index]));
}

impl Running {
    /// Running products.
    pub const PRODUCT: Self = Self {
        name: "CumProd",
        accumulate: |row| accumulate(row, |a, b| a * b),
        join: |a, b| a.mul(b),
        gradient: Some(product_gradient),
    };

    /// Running `log(sum(exp(x)))`, of floats.
    pub const LOG_SUM_EXP: Self = Self {
        name: "LogCumSumExp",
        // Equal infinities would make a NaN of their difference.
        accumulate: |row| accumulate(row, |a, b| a.max(b) + if a == b { 1.0 } else { (-(a - b).abs()).exp() }.ln_1p()),
        join: |a, b| a.logaddexp(b),
        gradient: None,
    };

    /// The totals along an axis, in the type of `x`. They are worked out in 64 bits.
    pub fn along<T: Ops>(self, x: &T, axis: usize) -> Result<T> {
        let dtype = x.element_type()?;
        let rows = x.move_axis(axis, -1)?.cast(if dtype.is_float() { DType::F64 } else { DType::I64 })?;
        call(self, &[&rows])?.cast(dtype)?.move_axis(-1, axis)
    }
}

impl HostFunction for Running {
    fn name(&self) -> &str {
        self.name
    }

    fn infer(&self, inputs: &[TensorType]) -> Result<Vec<TensorType>> {
        Ok(inputs.to_vec())
    }

    fn compute(&self, inputs: &[Tensor]) -> Result<Vec<Tensor>> {
        let (mut totals, len) = (inputs[0].clone(), inputs[0].dim(-1)?.size()?.max(1));
        if totals.dtype() == DType::F64 {
            totals.as_mut_slice()?.chunks_mut(len).for_each(self.accumulate);
        } else {
            totals.as_mut_slice()?.chunks_mut(len).for_each(|row| accumulate(row, i64::wrapping_mul));
        }
        Ok(vec![totals])
    }

    fn compose(&self, inputs: &[Expr]) -> Result<Option<Expr>> {
        doubling(&inputs[0], self.join).map(Some)
    }

    fn gradients(&self, inputs: &[Expr], totals: &Expr, grad: &Expr) -> Result<Vec<Expr>> {
        self.gradient.iter().map(|gradient| gradient(&inputs[0], totals, grad)).collect()
    }
}

/// An element is a factor of its own product and of every later one. Dividing it out fails for the first zero of a row,
/// whose products are made again without it. What follows that zero changes no product.
fn product_gradient(x: &Expr, products: &Expr, grad: &Expr) -> Result<Expr> {
    let axis = x.axis(-1)?;
    let from_here_on = |terms: Expr| Expr::apply(Op::CumSum { axis }, &[&terms.flip(axis)?])?.flip(axis);
    let is_zero = x.eq(0)?;
    let is_first_zero = is_zero.cumsum(axis)?.eq(1)?.and(&is_zero)?;
    let without_it = call(Running::PRODUCT, &[&is_first_zero.where_(1, x)?])?;
    let divided = from_here_on(grad.mul(products)?)?.div(is_zero.where_(1, x))?;
    is_first_zero.where_(from_here_on(grad.mul(without_it)?), divided)
}

/// A loop that joins each element to the one 1, 2, 4 and so on before it along the last axis.
fn doubling(rows: &Expr, join: Join) -> Result<Expr> {
    let [turn, proceed] = [DType::I64, DType::Bool].map(|dtype| Expr::input(TensorType::new(dtype, [0; 0])));
    let (partial, len) = (Expr::input(rows.ty().loosened()), rows.dim(-1)?);
    let earlier = partial.indices_along(-1)?.sub(turn.scalar_like(1)?.shl(&turn))?;
    let joined = earlier.lt(0)?.where_(&partial, join(&partial.gather(-1, &earlier.maximum(0)?)?, &partial))?;
    let body = Graph::new(vec![turn, proceed.clone(), partial], vec![proceed, joined])?;
    let turns = (0..31).fold(Dim::from(0), |turns, power| turns + Dim::from(1i64 << power).is_less(&len));
    let inputs = [Expr::from_dim(turns, DType::I64)?, Tensor::scalar(true).into(), rows.clone()];
    Expr::repeat_while(Loop { body, carried: 1 }, &inputs)?[0].reshape_axes(0..rows.ndim()?, rows.dims()?)
}
