//! A recurrent layer, with many steps to a dispatch.

use tensor_core::backend::{Operand, RecurrentInputs};
use tensor_core::op::{Cell, Recurrent};
use tensor_core::{DType, Result};

use super::has_program;
use crate::adapter::Abilities;
use crate::runtime::{Context, View};
use crate::shader::{Formula, Lanes, Launch, template};

/// The most units, which each have a thread. One workgroup reads all the weights at each step, so a larger layer is
/// quicker as its decomposition, whose products are spread over the device.
const MAX_UNITS: usize = 256;

/// The turns of one dispatch, which has as many steps as fit in them.
const MAX_TURNS: usize = 48 << 10;

pub(super) fn handles(abilities: &Abilities, layer: &Recurrent, operands: &[Operand]) -> bool {
    let is_computed = |function| has_program(abilities, function, [DType::F32].into_iter());
    operands[0].dtype == DType::F32
        && operands[1].size(0).is_some_and(|units| units <= MAX_UNITS)
        && operands.len() + 1 + layer.cell.states() <= abilities.bindings()
        && layer.activations.iter().all(is_computed)
}

/// `outputs` are the series, and then the last states.
pub(super) fn run(context: &Context, layer: &Recurrent, inputs: &[View], outputs: &[View]) -> Result<()> {
    let (inputs, [series, last @ ..]) = (layer.inputs(inputs)?, outputs) else { return Ok(()) };
    let (steps, most) = (series.shape[0], MAX_TURNS / turns_of_step(series));
    let mut states = inputs.states.to_vec();
    // With no steps, the states are still copied.
    for first in (0..steps.max(1)).step_by(most) {
        let now = |view: &View| view.narrow(0, first, most.min(steps - first));
        let between = |state: &View| View::scratch(context, state.dtype, &state.shape, None);
        let next =
            if first + most >= steps { last.to_vec() } else { last.iter().map(between).collect::<Result<_>>()? };
        let (projected, is_real) = (&now(inputs.projected), inputs.is_real.map(now));
        let some = RecurrentInputs { projected, is_real: is_real.as_ref(), states: &states, ..inputs };
        advance(context, layer, &some, &now(series), &next)?;
        states = next;
    }
    Ok(())
}

/// A step has up to two products.
fn turns_of_step(series: &View) -> usize {
    2 * (series.shape[2] + 2)
}

fn advance(
    context: &Context,
    layer: &Recurrent,
    inputs: &RecurrentInputs<View>,
    series: &View,
    last: &[View],
) -> Result<()> {
    let ([steps, batch, units], gates) = ([0, 1, 2].map(|axis| series.shape[axis]), layer.cell.gates());
    let shape = [steps, batch, units, gates * units];
    let mut launch = Launch::new(context, template!("recurrent"), &shape);
    let [step, entry, unit, col] =
        [("step", 0), ("entry", 1), ("unit", 2), ("col", 3)].map(|(name, axis)| launch.space(name, [axis]));
    launch.read("projected", &inputs.projected.placed(&shape, [0, 1, 3]), &[step, entry, col], Lanes::One)?;
    launch.read("weights", &inputs.weights.placed(&shape, [2, 3]), &[unit, col], Lanes::Four)?;
    if let Some(extra) = inputs.extra {
        launch.read("extra", &extra.placed(&shape, [3]), &[col], Lanes::One)?.define("EXTRA", true);
    }
    if let Some(is_real) = inputs.is_real {
        launch.read("real", &is_real.placed(&shape, [0, 1]), &[step, entry], Lanes::One)?.define("LENGTHS", true);
    }
    let names = [["hidden_in", "hidden_out"], ["cell_in", "cell_out"]];
    for ([read, written], (first, last)) in names.into_iter().zip(inputs.states.iter().zip(last)) {
        launch.read(read, &first.placed(&shape, [1, 2]), &[entry, unit], Lanes::One)?;
        launch.write_as(written, &last.placed(&shape, [1, 2]), &[entry, unit], Lanes::One)?;
    }
    launch.write(&series.placed(&shape, 0..3), &[step, entry, unit], Lanes::One)?;
    for (name, program) in ["first_function", "second_function", "third_function"].into_iter().zip(&layer.activations) {
        let function = Formula { program: program.clone(), ..Formula::identity(DType::F32) };
        launch.formula(name, &function, &[unit], Lanes::One)?;
    }
    match layer.cell {
        Cell::Rnn => launch.define("RNN", true),
        Cell::Gru { .. } => launch.define("GRU", true),
        Cell::Lstm { is_coupled, .. } => launch.define("LSTM", true).define("COUPLED", is_coupled),
    };
    // A candidate whose reset gate scales the state needs a product of its own.
    let first_gates = if layer.cell == (Cell::Gru { resets_product: false }) { 2 } else { gates };
    launch.define("GATES", gates).define("FIRST_GATES", first_gates);
    launch.run(batch, units.next_multiple_of(64), steps * turns_of_step(series))
}
