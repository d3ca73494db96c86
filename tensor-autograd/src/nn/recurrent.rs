//! Recurrent layers: long short-term memory, and gated recurrent units.

use tensor_core::{Error, Result};

use super::linear::linear;
use super::{default_bound, uniform};
use crate::Leaf;
use crate::module::visits;
use crate::prelude::*;

const NAMES: [&str; 4] = ["weight_ih", "weight_hh", "bias_ih", "bias_hh"];

/// The next state, from a step of the projected inputs, the parameters and the state.
type Step = fn(&Var, &[Var; 4], &[Var]) -> Result<Vec<Var>>;

/// The parameters of some layers, each with one direction or two.
#[derive(Debug)]
struct Stack {
    /// For each layer and direction, the end of its parameters' names, and the parameters as in [`NAMES`].
    cells: Vec<(String, [Var; 4])>,
    directions: usize,
}

visits! {
    [] Stack, |this, prefix, visit|
        for (suffix, parameters) in &this.cells {
            parameters.iter().zip(NAMES).for_each(|(own, name)| own.visit(&Leaf::join(prefix, format!("{name}{suffix}")), visit));
        },
        for (suffix, parameters) in &mut this.cells {
            parameters.iter_mut().zip(NAMES).for_each(|(own, name)| own.visit_mut(&Leaf::join(prefix, format!("{name}{suffix}")), visit));
        };
    [] Lstm, |this, prefix, visit| this.0.visit(prefix, visit), this.0.visit_mut(prefix, visit);
    [] Gru, |this, prefix, visit| this.0.visit(prefix, visit), this.0.visit_mut(prefix, visit);
}

impl Stack {
    fn new(gates: usize, inputs: usize, hidden: usize, layers: usize, bidirectional: bool) -> Result<Self> {
        if layers == 0 {
            return Err(Error::Argument("a recurrent network needs at least one layer".into()));
        }
        let (directions, bound, rows) =
            (1 + usize::from(bidirectional), default_bound(hidden), hidden.saturating_mul(gates));
        let mut cells = Vec::new();
        for layer in 0..layers {
            for direction in &["", "_reverse"][..directions] {
                let width = if layer == 0 { inputs } else { hidden * directions };
                let (weight, bias) =
                    (|width| uniform(&[rows, width], bound, &[1, 0]), || uniform(&[rows], bound, &[0]));
                cells.push((format!("_l{layer}{direction}"), [weight(width)?, weight(hidden)?, bias()?, bias()?]));
            }
        }
        Ok(Self { cells, directions })
    }

    /// The last layer's output at each step, and the last of the state's `parts`, the first of which is the output.
    ///
    /// `input_bias` gives what is added to the projected inputs.
    fn run(
        &self,
        x: &Var,
        parts: &[Option<&Var>],
        input_bias: fn(&[Var; 4]) -> Result<Var>,
        step: Step,
    ) -> Result<(Var, Vec<Var>)> {
        let (mut x, mut last_states) = (x.clone(), Vec::<Vec<Var>>::new());
        for layer in self.cells.chunks(self.directions) {
            let mut outputs = Vec::new();
            for (direction, (_, parameters)) in layer.iter().enumerate() {
                let zeros = || x.scalar_like(0)?.broadcast_to([x.dim(0)?, parameters[1].dim(1)?]);
                let first = |part: &Option<&Var>| part.map_or_else(zeros, |given| given.select(0, last_states.len()));
                let mut state = parts.iter().map(first).collect::<Result<Vec<_>>>()?;
                let driven = linear(&x, &parameters[0], Some(&input_bias(parameters)?))?;
                let mut steps = vec![state[0].clone(); x.dim(1)?.size()?];
                for turn in 0..steps.len() {
                    let place = if direction == 0 { turn } else { steps.len() - 1 - turn };
                    state = step(&driven.select(1, place)?, parameters, &state)?;
                    steps[place] = state[0].clone();
                }
                outputs.push(Var::stack(&steps, 1)?);
                last_states.push(state);
            }
            x = Var::concat(&outputs, 2)?;
        }
        let stacked = |part: usize| Var::stack(&Vec::from_iter(last_states.iter().map(|state| &state[part])), 0);
        Ok((x, (0..parts.len()).map(stacked).collect::<Result<_>>()?))
    }
}

/// PyTorch's `LSTM` with `batch_first`: inputs are `[batch, length, features]`.
#[derive(Debug)]
pub struct Lstm(Stack);

/// The state of an [`Lstm`]. Each part is `[layers * directions, batch, hidden]`.
#[derive(Clone, Debug)]
pub struct LstmState {
    /// The output of the last step.
    pub hidden: Var,
    /// The memory cells.
    pub cell: Var,
}

impl Lstm {
    /// A stack of `layers`, each with `hidden` units in each direction.
    pub fn new(inputs: usize, hidden: usize, layers: usize, bidirectional: bool) -> Result<Self> {
        Stack::new(4, inputs, hidden, layers, bidirectional).map(Self)
    }

    /// The last layer's output at each step, and the final state. The first state is zero unless given.
    pub fn run(&self, x: &Var, state: Option<&LstmState>) -> Result<(Var, LstmState)> {
        let parts = [state.map(|state| &state.hidden), state.map(|state| &state.cell)];
        let (outputs, last) = self.0.run(x, &parts, |[.., of_input, of_hidden]| of_input.add(of_hidden), Self::step)?;
        Ok((outputs, LstmState { hidden: last[0].clone(), cell: last[1].clone() }))
    }

    fn step(driven: &Var, [_, weight, ..]: &[Var; 4], state: &[Var]) -> Result<Vec<Var>> {
        let gates = linear(&state[0], weight, Some(driven))?.chunk(1, 4)?;
        let cell = Var::fuse([&gates[0], &gates[1], &gates[2], &state[1]], |[input, forget, new, cell]| {
            cell.mul(forget.sigmoid())?.add(input.sigmoid()? * new.tanh())
        })?;
        Ok(vec![Var::fuse([&gates[3], &cell], |[output, cell]| output.sigmoid()?.mul(cell.tanh()))?, cell])
    }
}

impl Layer for Lstm {
    fn forward(&self, x: &Var) -> Result<Var> {
        Ok(self.run(x, None)?.0)
    }
}

/// PyTorch's `GRU` with `batch_first`: inputs are `[batch, length, features]`.
#[derive(Debug)]
pub struct Gru(Stack);

impl Gru {
    /// A stack of `layers`, each with `hidden` units in each direction.
    pub fn new(inputs: usize, hidden: usize, layers: usize, bidirectional: bool) -> Result<Self> {
        Stack::new(3, inputs, hidden, layers, bidirectional).map(Self)
    }

    /// The last layer's output at each step, and the final state, `[layers * directions, batch, hidden]`. The first state
    /// is zero unless given.
    pub fn run(&self, x: &Var, state: Option<&Var>) -> Result<(Var, Var)> {
        let (outputs, mut last) = self.0.run(x, &[state], |[.., of_input, _]| Ok(of_input.clone()), Self::step)?;
        Ok((outputs, last.swap_remove(0)))
    }

    fn step(driven: &Var, [_, weight, _, bias]: &[Var; 4], state: &[Var]) -> Result<Vec<Var>> {
        let (x, h) = (driven.chunk(1, 3)?, linear(&state[0], weight, Some(bias))?.chunk(1, 3)?);
        let new = Var::fuse([&x[0], &h[0], &x[2], &h[2]], |[reset_x, reset_h, new_x, new_h]| {
            (new_x + (reset_x + reset_h).sigmoid()? * new_h).tanh()
        })?;
        let hidden = Var::fuse([&x[1], &h[1], &new, &state[0]], |[keep_x, keep_h, new, old]| {
            new.add((keep_x + keep_h).sigmoid()? * (old - &new))
        })?;
        Ok(vec![hidden])
    }
}

impl Layer for Gru {
    fn forward(&self, x: &Var) -> Result<Var> {
        Ok(self.run(x, None)?.0)
    }
}
