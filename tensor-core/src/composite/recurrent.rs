//! One direction of a recurrent layer, once its inputs have been multiplied by their weights.

use super::Composite;
use crate::error::{bail, ensure};
use crate::op::infer::{Types, map};
use crate::op::shapes::{agree, float};
use crate::op::{Loop, Op, Program};
use crate::ops::Outputs;
use crate::prelude::*;
use crate::{Dim, Graph, Result, TensorType};

/// The parameters of [`Op::Recurrent`]. The equations and the order of the gates are ONNX's.
#[derive(Clone, Debug, Hash)]
pub struct Recurrent {
    /// The kind of layer.
    pub cell: Cell,
    /// The cell's functions, each of one float. See [`Cell`] for their order.
    pub activations: Vec<Program>,
    /// Whether the op takes [`RecurrentInputs::is_real`].
    pub has_lengths: bool,
}

/// A kind of recurrent layer.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Cell {
    /// One gate, and its function.
    Rnn,
    /// Update, reset and candidate gates. The functions are that of the first two, and the candidate's.
    Gru {
        /// Whether the reset gate scales the state's product, plus a bias of `[size]`, rather than the state.
        resets_product: bool,
    },
    /// Input, output, forget and candidate gates, and a second state, the cell. The functions are that of the first three
    /// gates, the candidate's and the cell's.
    Lstm {
        /// Whether the first three gates also see the cell, through weights of `[3 * size]`.
        has_peepholes: bool,
        /// Whether the forget gate is one less the input gate.
        is_coupled: bool,
    },
}

impl Cell {
    /// The number of gates.
    pub fn gates(self) -> usize {
        match self {
            Self::Rnn => 1,
            Self::Gru { .. } => 3,
            Self::Lstm { .. } => 4,
        }
    }

    /// The number of states.
    pub fn states(self) -> usize {
        if let Self::Lstm { .. } = self { 2 } else { 1 }
    }

    fn activations(self) -> usize {
        match self {
            Self::Rnn => 1,
            Self::Gru { .. } => 2,
            Self::Lstm { .. } => 3,
        }
    }

    /// How many states' worth its extra input holds, or 0 if it has none.
    fn extras(self) -> usize {
        match self {
            Self::Gru { resets_product: true } => 1,
            Self::Lstm { has_peepholes: true, .. } => 3,
            Self::Rnn | Self::Gru { .. } | Self::Lstm { .. } => 0,
        }
    }
}

/// The inputs of [`Op::Recurrent`] in their order, or anything that there is one of for each.
#[derive(Debug)]
pub struct RecurrentInputs<'a, T> {
    /// `[steps, batch, gates * size]`: the input's share of each gate, with the biases.
    pub projected: &'a T,
    /// `[size, gates * size]`: what the hidden state is multiplied by.
    pub weights: &'a T,
    /// An LSTM's peepholes or a GRU's bias, if its [`Cell`] says so.
    pub extra: Option<&'a T>,
    /// `[steps, batch, 1]` bools. Where it is false, a sequence keeps its states and gives zeros.
    pub is_real: Option<&'a T>,
    /// `[batch, size]` each: the first states, the hidden one first.
    pub states: &'a [T],
}

impl Recurrent {
    /// Names the op's inputs.
    pub fn inputs<'a, T>(&self, inputs: &'a [T]) -> Result<RecurrentInputs<'a, T>> {
        let (extras, lengths) = (usize::from(self.cell.extras() > 0), usize::from(self.has_lengths));
        if inputs.len() != 2 + extras + lengths + self.cell.states() {
            bail!(Argument, "{:?} cannot be applied to {} inputs", self.cell, inputs.len());
        }
        let (extra, rest) = inputs[2..].split_at(extras);
        let (is_real, states) = rest.split_at(lengths);
        Ok(RecurrentInputs {
            projected: &inputs[0],
            weights: &inputs[1],
            extra: extra.first(),
            is_real: is_real.first(),
            states,
        })
    }

    /// One turn of the loop over the steps. It takes the states, and then the op's other inputs.
    fn turn(&self, types: &[TensorType]) -> Result<Graph> {
        let [counter, proceed] = [DType::I64, DType::Bool].map(|dtype| Expr::input(TensorType::new(dtype, [0; 0])));
        let inputs: Vec<Expr> = types.iter().map(|ty| Expr::input(crate::Type::from(ty.clone()).loosened())).collect();
        let RecurrentInputs { projected, weights, extra, is_real, states } = self.inputs(&inputs)?;

        let time = counter.to_dims()?.swap_remove(0);
        let now = |series: &Expr| series.narrow(0, &time, 1)?.squeeze(0);
        let mut next = Step { layer: self, projected: now(projected)?, weights, extra, states }.advance()?;
        let mut output = next[0].clone();
        if let Some(is_real) = is_real.map(now).transpose()? {
            output = is_real.where_(output, 0)?;
            next = next.iter().zip(states).map(|(new, old)| is_real.where_(new, old)).collect::<Result<_>>()?;
        }
        let fixed = &inputs[..inputs.len() - states.len()];
        let always = Expr::from(Tensor::scalar(true));
        Graph::new([&[counter, proceed], states, fixed].concat(), [vec![always], next, vec![output]].concat())
    }
}

impl Composite for Recurrent {
    fn infer(&self, inputs: &[TensorType]) -> Result<Types> {
        let RecurrentInputs { projected, weights, extra, is_real, states } = self.inputs(inputs)?;
        let ([steps, batch, width], [size, _]) = (projected.shape.as_slice(), weights.shape.as_slice()) else {
            bail!(Shape, "a recurrent layer needs a series and a matrix, but got {projected} and {weights}");
        };
        let has_shape =
            |x: &TensorType, shape: &[&Dim]| agree(&x.shape, &shape.iter().copied().cloned().collect::<crate::Dims>());
        let all_gates = size * self.cell.gates();
        let fits = !width.differs_from(&all_gates)
            && has_shape(weights, &[size, &all_gates])
            && extra.is_none_or(|extra| has_shape(extra, &[&(size * self.cell.extras())]))
            && is_real
                .is_none_or(|is_real| is_real.dtype == DType::Bool && has_shape(is_real, &[steps, batch, &1.into()]))
            && states.iter().all(|state| has_shape(state, &[batch, size]));
        ensure!(fits, Shape, "the inputs of {:?} do not fit each other: {inputs:?}", self.cell);

        let dtype = float("a recurrent layer", [projected, weights].into_iter().chain(extra).chain(states))?;
        let keeps_type = |function: &Program| map(function, &states[..1]).is_ok_and(|result| result.dtype == dtype);
        let fits = self.activations.len() == self.cell.activations() && self.activations.iter().all(keeps_type);
        ensure!(fits, Argument, "{:?} needs {} functions of {dtype}", self.cell, self.cell.activations());
        let last = states.iter().map(|_| TensorType::new(dtype, [batch, size]));
        Ok([TensorType::new(dtype, [steps, batch, size])].into_iter().chain(last).collect())
    }

    fn decompose<T: Ops>(&self, inputs: &[&T]) -> Result<Outputs<T>> {
        let RecurrentInputs { projected, weights, states, .. } = self.inputs(inputs)?;
        let (steps, batch, size) = (projected.dim(0)?, projected.dim(1)?, weights.dim(0)?);
        if steps == 0 {
            let series = projected.scalar_like(0)?.broadcast_to([&steps, &batch, &size])?;
            return Ok([series].into_iter().chain(states.iter().copied().cloned()).collect());
        }
        let types = inputs.iter().map(|input| input.tensor_type()).collect::<Result<Vec<_>>>()?;
        let counters = [&T::from_dim(&steps, DType::I64)?, &T::lift(Tensor::scalar(true))];
        let operands = [&counters, states, &inputs[..inputs.len() - states.len()]].concat();
        let mut results = T::apply_loop(Loop { body: self.turn(&types)?, carried: states.len() }, &operands)?;
        // A loop gives what it carried before what it stacked, and forgets the names of their sizes.
        let series = results.remove(states.len()).reshape_axes(0..3, [&steps, &batch, &size]);
        [series].into_iter().chain(results.iter().map(|state| state.reshape_axes(0..2, [&batch, &size]))).collect()
    }
}

/// What a cell sees in one step.
struct Step<'a> {
    layer: &'a Recurrent,
    /// `[batch, gates * size]`.
    projected: Expr,
    weights: &'a Expr,
    extra: Option<&'a Expr>,
    states: &'a [Expr],
}

impl Step<'_> {
    /// The next states.
    fn advance(&self) -> Result<Vec<Expr>> {
        match self.layer.cell {
            Cell::Rnn => Ok(vec![self.activate(0, self.states[0].matmul(self.weights)? + &self.projected)?]),
            Cell::Gru { .. } => self.gru(),
            Cell::Lstm { is_coupled, .. } => self.lstm(is_coupled),
        }
    }

    fn activate(&self, function: usize, x: Expr) -> Result<Expr> {
        Expr::apply(Op::Map(self.layer.activations[function].clone()), &[&x])
    }

    /// `count` gates' worth of the last axis, from gate `first`.
    fn gates(&self, x: &Expr, first: usize, count: usize) -> Result<Expr> {
        let size = self.weights.dim(0)?;
        x.narrow(-1, &size * first, size * count)
    }

    fn gru(&self) -> Result<Vec<Expr>> {
        let ([update, reset, candidate], hidden) = ([0, 1, 2], &self.states[0]);
        let product = |x: &Expr, first, count| x.matmul(&self.gates(self.weights, first, count)?);
        let recurrent = product(hidden, update, if self.extra.is_some() { 3 } else { 2 })?;
        let gate = |index| self.activate(0, self.gates(&recurrent, index, 1)? + self.gates(&self.projected, index, 1));
        let recalled = match self.extra {
            Some(bias) => (self.gates(&recurrent, candidate, 1)? + bias) * gate(reset)?,
            None => product(&(gate(reset)? * hidden), candidate, 1)?,
        };
        let (kept, fresh) = (gate(update)?, self.activate(1, recalled + self.gates(&self.projected, candidate, 1))?);
        Ok(vec![(1 - &kept) * fresh + kept * hidden])
    }

    fn lstm(&self, is_coupled: bool) -> Result<Vec<Expr>> {
        let [input, output, forget, candidate] = [0, 1, 2, 3];
        let (sums, old) = (self.states[0].matmul(self.weights)? + &self.projected, &self.states[1]);
        let gate = |index, cell: &Expr| {
            let sum = self.gates(&sums, index, 1)?;
            let seen =
                self.extra.map_or_else(|| sum.clone(), |peepholes| &sum + cell * self.gates(peepholes, index, 1));
            self.activate(0, seen)
        };
        let admitted = gate(input, old)?;
        let kept = if is_coupled { 1 - &admitted } else { gate(forget, old)? };
        let cell = kept * old + admitted * self.activate(1, self.gates(&sums, candidate, 1)?);
        Ok(vec![gate(output, &cell)? * self.activate(2, cell.clone()), cell])
    }
}
