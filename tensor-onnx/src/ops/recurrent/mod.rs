//! Recurrent layers. Each direction is one product for the inputs of all steps, and then core's [`Op::Recurrent`].

mod quantised;

use std::sync::Arc;

use tensor_core::op::{Cell, Op, Program, Recurrent};
use tensor_core::prelude::*;
use tensor_core::{Dim, TensorType};

use super::named_activation::Activation;
use super::quant::products::{Quantised, multiply_dynamically};
use super::{Entry, multi};
use crate::error::{bail, ensure};
use crate::{Node, Result};

pub(super) const OPERATORS: &[Entry] = &[multi("GRU", 1, gru), multi("LSTM", 1, lstm), multi("RNN", 1, rnn)];

pub(super) const CONTRIB: &[Entry] = &[multi("DynamicQuantizeLSTM", 1, lstm)];

// The inputs. All but `X` and `LENGTHS` have an axis of directions.
const X: usize = 0;
const INPUT_WEIGHTS: usize = 1;
const RECURRENCE_WEIGHTS: usize = 2;
const BIASES: usize = 3;
const LENGTHS: usize = 4;
const FIRST_STATES: usize = 5;
const PEEPHOLES: usize = 7;
/// A quantised layer has a scale and a zero point for each of its two matrices from here on.
const SCALES: usize = 8;

/// Whether the layer has 8-bit weights, which lie transposed.
fn is_quantised(node: &Node) -> bool {
    node.op_type() == "DynamicQuantizeLSTM"
}

fn rnn(node: &Node) -> Result<Vec<Expr>> {
    layer(node, Cell::Rnn, &["Tanh"])
}

fn gru(node: &Node) -> Result<Vec<Expr>> {
    layer(node, Cell::Gru { resets_product: node.attr_or("linear_before_reset", false)? }, &["Sigmoid", "Tanh"])
}

fn lstm(node: &Node) -> Result<Vec<Expr>> {
    let (has_peepholes, is_coupled) = (node.optional(PEEPHOLES).is_some(), node.attr_or("input_forget", false)?);
    layer(node, Cell::Lstm { has_peepholes, is_coupled }, &["Sigmoid", "Tanh", "Tanh"])
}

/// The functions of all directions, in order. One direction's are `defaults` unless the node names others.
fn activations(node: &Node, defaults: &[&str], directions: usize) -> Result<Vec<Program>> {
    /// The place among an LSTM's functions of the one that takes the cell, which is not clipped.
    const OF_CELL: usize = 2;
    let needed = defaults.len() * directions;
    let names: Vec<String> =
        node.attr_or("activations", defaults.repeat(directions).into_iter().map(String::from).collect())?;
    ensure!(names.len() >= needed, Argument, "expected {needed} activations, but got {names:?}");
    let mut alphas = node.attr_or("activation_alpha", Vec::new())?.into_iter();
    let mut betas = node.attr_or("activation_beta", Vec::new())?.into_iter();
    let clip: Option<f64> = node.optional_attr("clip")?;
    let stand_in = Expr::input(TensorType::new(node.input(X)?.element_type()?.accumulator(), [0; 0]));
    let program = |(index, name): (usize, &String)| {
        let activation = Activation::named(name, &mut alphas, &mut betas)?;
        let function = Expr::fuse([&stand_in], |[x]| match clip.filter(|_| index % defaults.len() != OF_CELL) {
            Some(limit) => activation.apply(&x.clamp(-limit, limit)?),
            None => activation.apply(&x),
        })?;
        let Op::Map(program) = function.op() else { bail!(Unsupported, "{name} is not a function of one element") };
        Ok(program.clone())
    };
    names.iter().enumerate().map(program).collect()
}

fn layer(node: &Node, cell: Cell, default_activations: &[&str]) -> Result<Vec<Expr>> {
    let choices: [(_, &[bool]); 3] = [("forward", &[false]), ("reverse", &[true]), ("bidirectional", &[false, true])];
    let backward = node.choice("direction", &choices)?;
    let (x, weights, recurrence) = (node.input(X)?, node.input(INPUT_WEIGHTS)?, node.input(RECURRENCE_WEIGHTS)?);
    let recurrence = &if is_quantised(node) { recurrence.t()? } else { recurrence.clone() };
    let size =
        node.optional_attr::<usize>("hidden_size")?.map_or_else(|| recurrence.dim(-1), |size| Ok(size.into()))?;
    let expected = [backward.len().into(), &size * cell.gates(), size.clone()];
    let fits = (x.ndim()?, weights.ndim()?, recurrence.ndim()?) == (3, 3, 3)
        && recurrence.dims()?.iter().zip(&expected).all(|(size, expected)| !size.differs_from(expected));
    let (x_type, w, r) = (x.ty(), weights.ty(), recurrence.ty());
    ensure!(fits, Shape, "expected X and W of rank 3 and R of {expected:?}, but got {x_type}, {w} and {r}");

    let is_batch_first = node.attr_or("layout", false)?;
    let series = x.cast(x.element_type()?.accumulator())?.transpose(0, usize::from(is_batch_first))?;
    let activations = activations(node, default_activations, backward.len())?;
    let mut runs = Vec::new();
    for (index, (&is_backward, activations)) in
        backward.iter().zip(activations.chunks(default_activations.len())).enumerate()
    {
        let direction = Direction { node, cell, index, is_backward, is_batch_first, x: &series, size: &size };
        runs.push(direction.run(activations)?);
    }
    let output = |index: usize| {
        let stacked = Expr::stack(&runs.iter().map(|run| &run[index]).collect::<Vec<_>>(), -3)?;
        if is_batch_first { stacked.move_axis(-2, 0)? } else { stacked }.cast(x.element_type()?)
    };
    (0..=cell.states()).map(output).collect()
}

/// One direction of a layer.
struct Direction<'a> {
    node: &'a Node<'a>,
    cell: Cell,
    index: usize,
    is_backward: bool,
    is_batch_first: bool,
    /// `[steps, batch, features]`, in the type that the layer computes in.
    x: &'a Expr,
    size: &'a Dim,
}

impl Direction<'_> {
    /// This direction's part of an input whose directions lie along `axis`.
    fn part(&self, input: &Expr, axis: usize) -> Result<Expr> {
        input.select(axis, self.index)?.cast(self.x.element_type()?)
    }

    /// As [`Direction::part`], of an input that is zeros of `shape` if it is left out.
    fn part_or_zeros(&self, input: usize, axis: usize, shape: &[&Dim]) -> Result<Expr> {
        match self.node.optional(input) {
            Some(input) => self.part(input, axis),
            None => self.x.scalar_like(0)?.broadcast_to(shape.iter().copied()),
        }
    }

    /// This direction's part of one of the two matrices of a quantised layer.
    fn quantised(&self, matrix: usize) -> Result<Quantised> {
        let scale = SCALES + 2 * (matrix - INPUT_WEIGHTS);
        let part = |input: usize| self.node.input(input)?.select(0, self.index);
        Ok([part(matrix)?, part(scale)?, part(scale + 1)?])
    }

    /// A series in the order that this direction takes its steps, or back.
    fn ordered(&self, series: Expr) -> Result<Expr> {
        if self.is_backward { series.flip(0) } else { Ok(series) }
    }

    /// What is added to the input's product, and the cell's extra input if it has one.
    fn bias_and_extra(&self) -> Result<(Expr, Option<Expr>)> {
        let size = self.size;
        let halves = self.part_or_zeros(BIASES, 0, &[&(size * (2 * self.cell.gates()))])?.chunk(0, 2)?;
        let (of_input, of_state) = (&halves[0], &halves[1]);
        Ok(match self.cell {
            // The reset gate scales the last third of the state's bias, so that cannot be added beforehand.
            Cell::Gru { resets_product: true } => (
                of_input + of_state.narrow(0, 0, size * 2)?.pad([(0, size)], 0),
                Some(of_state.narrow(0, size * 2, size)?),
            ),
            Cell::Lstm { has_peepholes: true, .. } => {
                (of_input + of_state, Some(self.part(self.node.input(PEEPHOLES)?, 0)?))
            }
            _ => (of_input + of_state, None),
        })
    }

    /// The hidden states of all steps, then the last states.
    fn run(&self, activations: &[Program]) -> Result<Vec<Expr>> {
        let matrix = |input: usize| self.part(self.node.input(input)?, 0)?.t();
        let (bias, extra) = self.bias_and_extra()?;
        let projected = match is_quantised(self.node) {
            true => multiply_dynamically(self.x, self.quantised(INPUT_WEIGHTS)?)?,
            false => self.x.matmul(&matrix(INPUT_WEIGHTS)?)?,
        };
        let projected = self.ordered(projected.add(bias)?)?;
        let lengths = self.node.optional(LENGTHS).map(|lengths| lengths.cast(DType::I64)?.unsqueeze(1)).transpose()?;
        let (steps, batch) = (self.x.dim(0)?, self.x.dim(1)?);

        let mut inputs = Vec::from_iter([projected, matrix(RECURRENCE_WEIGHTS)?].into_iter().chain(extra));
        if let Some(lengths) = &lengths {
            let is_real = self.x.indices_along(0)?.lt(lengths)?.broadcast_to([&steps, &batch, &1.into()])?;
            inputs.push(self.ordered(is_real)?);
        }
        for state in 0..self.cell.states() {
            let first = self.part_or_zeros(FIRST_STATES + state, self.is_batch_first.into(), &[&batch, self.size])?;
            inputs.push(first.broadcast_to([&batch, self.size])?);
        }
        let layer = Recurrent { cell: self.cell, activations: activations.to_vec(), has_lengths: lengths.is_some() };
        let mut outputs = match is_quantised(self.node) {
            true => quantised::steps(&layer, &inputs, self.quantised(RECURRENCE_WEIGHTS)?)?,
            false => Expr::apply_many(Op::Recurrent(Arc::new(layer)), &inputs.iter().collect::<Vec<_>>())?.into_vec(),
        };

        outputs[0] = self.ordered(outputs[0].clone())?;
        // An empty sequence ends on zeros, not on its first states.
        if let Some(lengths) = &lengths {
            for state in &mut outputs[1..] {
                *state = lengths.gt(0)?.where_(&*state, 0)?;
            }
        }
        Ok(outputs)
    }
}
