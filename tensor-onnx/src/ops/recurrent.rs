//! Recurrent layers: one product for the inputs of all steps, then a loop that multiplies by the recurrence weights.

use tensor_core::Dim;
use tensor_core::prelude::*;

use super::control::{always, build_loop};
use super::named_activation::Activation;
use super::{Entry, multi};
use crate::error::ensure;
use crate::{Node, Result};

pub(super) const OPERATORS: &[Entry] = &[
    multi("GRU", 1, |node| layer(node, &GRU)),
    multi("LSTM", 1, |node| layer(node, &LSTM)),
    multi("RNN", 1, |node| layer(node, &RNN)),
];

/// What sets one kind of layer apart.
struct Cell {
    gates: usize,
    states: usize,
    activations: &'static [&'static str],
    /// The next states, the hidden one first.
    advance: fn(&Node, &Step) -> Result<Vec<Expr>>,
}

const RNN: Cell = Cell { gates: 1, states: 1, activations: &["Tanh"], advance: rnn };
const GRU: Cell = Cell { gates: 3, states: 1, activations: &["Sigmoid", "Tanh"], advance: gru };
const LSTM: Cell = Cell { gates: 4, states: 2, activations: &["Sigmoid", "Tanh", "Tanh"], advance: lstm };

/// What a cell sees in one step of one direction.
struct Step<'a> {
    /// `[batch, gates * size]`: the input's share of each gate, with the biases.
    projected: Expr,
    /// `[size, gates * size]`.
    weights: &'a Expr,
    /// An LSTM's peepholes, or the recurrence bias of a GRU that resets after its product.
    extra: Option<&'a Expr>,
    states: &'a [Expr],
    activations: &'a [Activation],
    clip: Option<f64>,
}

impl Step<'_> {
    fn activate(&self, function: usize, x: Expr) -> Result<Expr> {
        self.activations[function].apply(&self.clip.map_or_else(|| Ok(x.clone()), |limit| x.clamp(-limit, limit))?)
    }

    /// `count` gates' worth of the last axis, from gate `first`.
    fn gates(&self, x: &Expr, first: usize, count: usize) -> Result<Expr> {
        let size = self.weights.dim(0)?;
        x.narrow(-1, &size * first, size * count)
    }
}

fn rnn(_: &Node, step: &Step) -> Result<Vec<Expr>> {
    Ok(vec![step.activate(0, step.states[0].matmul(step.weights)? + &step.projected)?])
}

fn gru(_: &Node, step: &Step) -> Result<Vec<Expr>> {
    let hidden = &step.states[0];
    let product = |x: &Expr, first, count| x.matmul(&step.gates(step.weights, first, count)?);
    let recurrent = product(hidden, 0, if step.extra.is_some() { 3 } else { 2 })?;
    let gate = |index| step.activate(0, step.gates(&recurrent, index, 1)? + step.gates(&step.projected, index, 1));
    let (update, reset) = (gate(0)?, gate(1)?);
    let recalled = match step.extra {
        Some(bias) => (step.gates(&recurrent, 2, 1)? + bias) * reset,
        None => product(&(reset * hidden), 2, 1)?,
    };
    let candidate = step.activate(1, recalled + step.gates(&step.projected, 2, 1))?;
    Ok(vec![(1 - &update) * candidate + update * hidden])
}

fn lstm(node: &Node, step: &Step) -> Result<Vec<Expr>> {
    let (sums, old) = (step.states[0].matmul(step.weights)? + &step.projected, &step.states[1]);
    // The gates are in the order input, output, forget, cell.
    let gate = |index, cell: &Expr| {
        let sum = step.gates(&sums, index, 1)?;
        step.activate(
            0,
            step.extra.map_or_else(|| sum.clone(), |peepholes| &sum + cell * step.gates(peepholes, index, 1)),
        )
    };
    let input = gate(0, old)?;
    let forget = if node.attr_or("input_forget", false)? { 1 - &input } else { gate(2, old)? };
    let cell = forget * old + input * step.activate(1, step.gates(&sums, 3, 1)?);
    Ok(vec![gate(1, &cell)? * step.activations[2].apply(&cell), cell])
}

/// The functions of all directions, in order.
fn activations(node: &Node, cell: &Cell, directions: usize) -> Result<Vec<Activation>> {
    let defaults = cell.activations.repeat(directions).into_iter().map(String::from).collect();
    let (names, needed) = (node.attr_or::<Vec<String>>("activations", defaults)?, cell.activations.len() * directions);
    ensure!(names.len() >= needed, Argument, "expected {needed} activations, but got {names:?}");
    let mut alphas = node.attr_or("activation_alpha", Vec::new())?.into_iter();
    let mut betas = node.attr_or("activation_beta", Vec::new())?.into_iter();
    names.iter().map(|name| Activation::named(name, &mut alphas, &mut betas)).collect()
}

fn layer(node: &Node, cell: &Cell) -> Result<Vec<Expr>> {
    let choices: [(_, &[bool]); 3] = [("forward", &[false]), ("reverse", &[true]), ("bidirectional", &[false, true])];
    let backward = node.choice("direction", &choices)?;
    let (weights, recurrence) = (node.input(1)?, node.input(2)?);
    let size =
        node.optional_attr::<usize>("hidden_size")?.map_or_else(|| recurrence.dim(-1), |size| Ok(size.into()))?;
    let expected = [backward.len().into(), &size * cell.gates, size];
    let fits = (node.input(0)?.ndim()?, weights.ndim()?, recurrence.ndim()?) == (3, 3, 3)
        && recurrence.dims()?.iter().zip(&expected).all(|(size, expected)| !size.differs_from(expected));
    let (x, w, r) = (node.input(0)?.ty(), weights.ty(), recurrence.ty());
    ensure!(fits, Shape, "expected X and W of rank 3 and R of {expected:?}, but got {x}, {w} and {r}");

    let activations = activations(node, cell, backward.len())?;
    let runs = backward.iter().zip(activations.chunks(cell.activations.len())).enumerate();
    let runs = runs.map(|(index, (&backward, activations))| direction(node, cell, index, backward, activations));
    let runs: Vec<Vec<Expr>> = runs.collect::<Result<_>>()?;
    let is_batch_first = node.attr_or("layout", false)?;
    let output = |index: usize| {
        let stacked = Expr::stack(&runs.iter().map(|run| &run[index]).collect::<Vec<_>>(), -3)?;
        if is_batch_first { stacked.move_axis(-2, 0)? } else { stacked }.cast(node.input(0)?.element_type()?)
    };
    (0..=cell.states).map(output).collect()
}

/// The hidden states of all steps, then the last states.
fn direction(node: &Node, cell: &Cell, index: usize, backward: bool, activations: &[Activation]) -> Result<Vec<Expr>> {
    let (wide, batch_first) = (node.input(0)?.element_type()?.accumulator(), node.attr_or("layout", false)?);
    let own = |input: usize, axis: usize| node.optional(input).map(|x| x.select(axis, index)?.cast(wide)).transpose();
    let x = node.input(0)?.cast(wide)?.transpose(0, usize::from(batch_first))?;
    let matrix = |input: usize| node.input(input)?.select(0, index)?.cast(wide)?.t();
    let (weights, mut extra) = (matrix(2)?, own(7, 0)?);
    let (length, batch, size) = (x.dim(0)?, x.dim(1)?, weights.dim(0)?);

    let zeros = |shape: &[&Dim]| x.scalar_like(0)?.broadcast_to(shape.iter().copied());
    let biases = own(3, 0)?.map_or_else(|| zeros(&[&(&size * (2 * cell.gates))]), Ok)?.chunk(0, 2)?;
    let mut recurrence_bias = biases[1].clone();
    if node.attr_or("linear_before_reset", false)? {
        extra = Some(recurrence_bias.narrow(0, &size * 2, &size)?);
        recurrence_bias = recurrence_bias.narrow(0, 0, &size * 2)?.pad([(0, &size)], 0)?;
    }
    let in_order = |series: Expr| if backward { series.flip(0) } else { Ok(series) };
    let projected = in_order(x.matmul(&matrix(1)?)?.add(&biases[0] + recurrence_bias)?)?;
    let lengths = node.optional(4).map(|lengths| lengths.cast(DType::I64)?.unsqueeze(1)).transpose()?;
    let is_real = lengths.as_ref().map(|lengths| in_order(x.indices_along(0)?.lt(lengths)?)).transpose()?;
    let first = |state| own(5 + state, batch_first.into())?.map_or_else(|| zeros(&[&batch, &size]), Ok);
    let first: Vec<Expr> = (0..cell.states).map(first).collect::<Result<_>>()?;

    let clip = node.optional_attr("clip")?;
    let fixed: Vec<Expr> = [projected, weights].into_iter().chain(is_real.clone()).chain(extra.clone()).collect();
    let mut results = build_loop(&Expr::from_dim(&length, DType::I64)?, &always(), &first, &fixed, |turn| {
        let time = turn.iteration.to_dims()?.swap_remove(0);
        let now = |series: &Expr| series.narrow(0, &time, 1)?.squeeze(0);
        let (weights, extra) = (&turn.fixed[1], extra.as_ref().and(turn.fixed.last()));
        let step = Step { projected: now(&turn.fixed[0])?, weights, extra, states: turn.carried, activations, clip };
        let mut states = (cell.advance)(node, &step)?;
        let mut output = states[0].clone();
        // Past the end of its sequence, a batch entry keeps its state and gives zeros.
        if is_real.is_some() {
            let is_real = now(&turn.fixed[2])?;
            output = is_real.where_(output, 0)?;
            states =
                states.iter().zip(turn.carried).map(|(new, old)| is_real.where_(new, old)).collect::<Result<_>>()?;
        }
        Ok([always()].into_iter().chain(states).chain([output]).collect())
    })?;

    let series = in_order(results.swap_remove(cell.states).reshape([&length, &batch, &size])?);
    let last = |state: Expr| {
        let state = state.reshape([&batch, &size])?;
        lengths.as_ref().map_or_else(|| Ok(state.clone()), |lengths| lengths.gt(0)?.where_(&state, 0))
    };
    [series].into_iter().chain(results.into_iter().map(last)).collect()
}
