//! Long short-term memory.

use tensor_core::{Error, Result};

use super::linear::linear;
use super::{default_bound, uniform};
use crate::Leaf;
use crate::module::visits;
use crate::prelude::*;

const NAMES: [&str; 4] = ["weight_ih", "weight_hh", "bias_ih", "bias_hh"];

/// PyTorch's `LSTM` with `batch_first`: inputs are `[batch, length, features]`.
#[derive(Debug)]
pub struct Lstm {
    /// For each layer and direction, the end of its parameters' names, and the parameters as in [`NAMES`].
    cells: Vec<(String, [Var; 4])>,
    directions: usize,
}

visits! {
    [] Lstm, |this, prefix, visit|
        for (suffix, parameters) in &this.cells {
            parameters.iter().zip(NAMES).for_each(|(own, name)| own.visit(&Leaf::join(prefix, format!("{name}{suffix}")), visit));
        },
        for (suffix, parameters) in &mut this.cells {
            parameters.iter_mut().zip(NAMES).for_each(|(own, name)| own.visit_mut(&Leaf::join(prefix, format!("{name}{suffix}")), visit));
        };
}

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
        if layers == 0 {
            return Err(Error::Argument("an LSTM needs at least one layer".into()));
        }
        let (directions, bound, gates) =
            (1 + usize::from(bidirectional), default_bound(hidden), hidden.saturating_mul(4));
        let mut cells = Vec::new();
        for layer in 0..layers {
            for direction in &["", "_reverse"][..directions] {
                let width = if layer == 0 { inputs } else { hidden * directions };
                let (weight, bias) =
                    (|width| uniform(&[gates, width], bound, &[1, 0]), || uniform(&[gates], bound, &[0]));
                cells.push((format!("_l{layer}{direction}"), [weight(width)?, weight(hidden)?, bias()?, bias()?]));
            }
        }
        Ok(Self { cells, directions })
    }

    /// The last layer's output at each step, and the final state. The first state is zero unless given.
    pub fn run(&self, x: &Var, state: Option<&LstmState>) -> Result<(Var, LstmState)> {
        let (mut x, mut hiddens, mut cells) = (x.clone(), Vec::new(), Vec::new());
        for layer in self.cells.chunks(self.directions) {
            let mut outputs = Vec::new();
            for (direction, (_, [input_weight, hidden_weight, input_bias, hidden_bias])) in layer.iter().enumerate() {
                let zeros = || x.scalar_like(0)?.broadcast_to([x.dim(0)?, hidden_weight.dim(1)?]);
                let (mut hidden, mut cell) = match state {
                    Some(state) => (state.hidden.select(0, hiddens.len())?, state.cell.select(0, cells.len())?),
                    None => (zeros()?, zeros()?),
                };
                let driven = linear(&x, input_weight, Some(&input_bias.add(hidden_bias)?))?;
                let mut steps = vec![hidden.clone(); x.dim(1)?.size()?];
                for turn in 0..steps.len() {
                    let step = if direction == 0 { turn } else { steps.len() - 1 - turn };
                    let gates = linear(&hidden, hidden_weight, Some(&driven.select(1, step)?))?.chunk(1, 4)?;
                    cell = Var::fuse([&gates[0], &gates[1], &gates[2], &cell], |[input, forget, new, cell]| {
                        cell.mul(forget.sigmoid())?.add(input.sigmoid()? * new.tanh())
                    })?;
                    hidden = Var::fuse([&gates[3], &cell], |[output, cell]| output.sigmoid()?.mul(cell.tanh()))?;
                    steps[step] = hidden.clone();
                }
                outputs.push(Var::stack(&steps, 1)?);
                hiddens.push(hidden);
                cells.push(cell);
            }
            x = Var::concat(&outputs, 2)?;
        }
        Ok((x, LstmState { hidden: Var::stack(&hiddens, 0)?, cell: Var::stack(&cells, 0)? }))
    }
}

impl Layer for Lstm {
    fn forward(&self, x: &Var) -> Result<Var> {
        Ok(self.run(x, None)?.0)
    }
}
