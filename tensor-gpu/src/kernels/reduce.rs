//! Reductions, with a formula before and another after.

use tensor_core::op::{Axes, Reduction};
use tensor_core::{DType, Result};

use super::team::Team;
use crate::runtime::{Context, Shape, View};
use crate::shader::{Access, Formula, Lanes, Launch, template};

/// Threads enough to hide the latency of a large GPU's memory.
const BUSY_THREADS: usize = 32 << 10;

/// A thread that would take more steps than this is worth a second pass, if the GPU has room for more threads.
const FEW_STEPS: usize = 128;

/// The most steps of one thread, which also bounds the rounding error of a sum.
const MAX_STEPS: usize = 4096;

/// Combines `term`, over `shape`, along the axes on which `out` has one element, and stores what `finish` makes of that.
pub(super) fn reduce(
    context: &Context,
    op: Reduction,
    shape: &[usize],
    term: &Formula,
    finish: &Formula,
    out: &View,
) -> Result<()> {
    let term = term.viewed(|operand| operand.broadcast(shape));
    let dtype = term.result()?.accumulator();
    let lead = term.operands.iter().max_by_key(|operand| operand.footprint()).unwrap_or(out);
    let is_reduced = |axis: usize| out.shape[axis] != shape[axis];
    let (along, across): (Axes, Axes) = lead.order().into_iter().partition(|&axis| is_reduced(axis));
    let (rows, len) = (out.len(), along.iter().map(|&axis| shape[axis]).product::<usize>());

    let is_packed = Team::is_packed(lead, is_reduced);
    let team = if is_packed || rows < 32 { Team::new(rows, len, is_packed) } else { Team { members: 1 } };
    let steps = len.div_ceil(team.members);
    // Along packed rows a thread takes four elements at a time.
    let turns = if is_packed && len.is_multiple_of(4) { steps / 4 } else { steps };
    let room = if turns > FEW_STEPS { (BUSY_THREADS / (rows * team.members)).min(steps / 16) } else { 1 };
    let share = len.div_ceil(room.max(steps.div_ceil(MAX_STEPS)).max(1)).next_multiple_of(4 * team.members);
    let parts = len.div_ceil(share.max(1)).max(1);

    let whole = out.unsqueezed(0);
    let partial = (parts > 1).then(|| {
        let order: Axes = [0].into_iter().chain(along.iter().chain(&across).map(|axis| axis + 1)).collect();
        View::scratch(context, dtype, &[&[parts], &out.shape[..]].concat(), Some(&order))
    });
    let (partial, finish) = (partial.transpose()?, finish.viewed(|operand| operand.unsqueezed(0)));

    let mut launch = Launch::new(context, template!("reduce"), &[&[parts], shape].concat());
    let part = launch.space("part", [0]);
    let [outer, inner] =
        [("outer", across), ("inner", along)].map(|(name, axes)| launch.space(name, axes.iter().map(|axis| axis + 1)));
    let lanes = Lanes::four_if(launch.access(&lead.unsqueezed(0), &[outer, inner]) == Access::Vector);
    launch.formula("term", &term.viewed(|operand| operand.unsqueezed(0)), &[outer, inner], lanes)?;
    let last = if parts > 1 { &Formula::identity(dtype) } else { &finish };
    launch.write(partial.as_ref().unwrap_or(&whole), &[part, outer], Lanes::One)?.formula(
        "finish",
        last,
        &[outer],
        Lanes::One,
    )?;
    launch.alias("T", dtype).function("combine", op.binary(), dtype).constant("identity", dtype, op.identity(dtype));
    launch.define("QUADS", lanes == Lanes::Four).define("FLOAT_SUM", (op, dtype) == (Reduction::Sum, DType::F32));
    team.run(context, launch.parameter("share", share), parts * rows, share)?;

    let Some(partial) = partial else { return Ok(()) };
    let shape: Shape = partial.shape.clone();
    reduce(context, op, &shape, &Formula::copy(&partial), &finish, &whole)
}
