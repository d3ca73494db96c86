//! The steps of an LSTM with 8-bit weights, each of which quantises the hidden state anew.

use tensor_core::backend::RecurrentInputs;
use tensor_core::op::{Cell, Op, Recurrent};
use tensor_core::prelude::*;

use crate::Result;
use crate::ops::control::{always, build_loop};
use crate::ops::quant::products::{Quantised, multiply_dynamically};

/// What [`Op::Recurrent`] would give on `inputs`, with `weights` in place of their own.
pub(super) fn steps(layer: &Recurrent, inputs: &[Expr], weights: Quantised) -> Result<Vec<Expr>> {
    let RecurrentInputs { projected, extra, is_real, states, .. } = layer.inputs(inputs)?;
    let (count, shape) = (projected.dim(0)?, states[0].dims()?);
    let or_unused = |input: Option<&Expr>| input.cloned().unwrap_or_else(always);
    let fixed = [[projected.clone(), or_unused(extra), or_unused(is_real)], weights].concat();
    let results = build_loop(&Expr::from_dim(&count, DType::I64)?, &always(), states, &fixed, |turn| {
        let [projected, peepholes, are_real, weights @ ..]: [Expr; 6] =
            std::array::from_fn(|at| turn.fixed[at].clone());
        let (time, hidden, old) = (turn.iteration.to_dims()?.swap_remove(0), &turn.carried[0], &turn.carried[1]);
        let sums =
            multiply_dynamically(hidden, weights)?.add(projected.narrow(0, &time, 1)?.squeeze(0))?.chunk(1, 4)?;
        let activate = |function: usize, x: &Expr| Expr::apply(Op::Map(layer.activations[function].clone()), &[x]);
        let gate = |index: usize, cell: &Expr| match extra {
            Some(_) => activate(0, &sums[index].add(cell * &peepholes.chunk(0, 3)?[index])?),
            None => activate(0, &sums[index]),
        };
        let ([input, output, forget, candidate], is_coupled) =
            ([0, 1, 2, 3], matches!(layer.cell, Cell::Lstm { is_coupled: true, .. }));
        let admitted = gate(input, old)?;
        let kept = if is_coupled { 1 - &admitted } else { gate(forget, old)? };
        let cell = kept * old + admitted * activate(1, &sums[candidate])?;
        let shown = gate(output, &cell)? * activate(2, &cell)?;
        if is_real.is_none() {
            return Ok(vec![always(), shown.clone(), cell, shown]);
        }
        let is_real = are_real.narrow(0, &time, 1)?.squeeze(0)?;
        Ok(vec![always(), is_real.where_(&shown, hidden)?, is_real.where_(cell, old)?, is_real.where_(shown, 0)?])
    })?;
    let series = results[2].reshape([&count].into_iter().chain(&shape))?;
    Ok(vec![series, results[0].reshape(&shape)?, results[1].reshape(&shape)?])
}
