//! Maps, and the copies that other kernels make with them.

use tensor_core::op::{Instr, Program};
use tensor_core::{DType, Result};

use crate::runtime::{Context, View};
use crate::shader::{Access, Formula, Lanes, Launch, Template, Transfer, fits, template};

pub(crate) const THREADS: usize = 128;

pub(crate) const TEMPLATE: &Template = template!("map");

/// Whether a program only picks among its inputs, and so suits every type.
pub(super) fn only_moves(program: &Program) -> bool {
    program.instrs().iter().all(|instr| matches!(instr, Instr::Input(_) | Instr::Select(..)))
}

/// The elements as plain bits, which any adapter can move and none will round.
pub(super) fn as_bits(view: &View) -> View {
    view.retyped(match view.dtype.size() {
        _ if view.dtype == DType::Bool => DType::Bool,
        1 => DType::U8,
        2 => DType::U16,
        4 => DType::U32,
        8 => DType::U64,
        _ => view.dtype,
    })
}

/// Runs `program` at each position of `out`, which `inputs` broadcast to.
pub(crate) fn map(context: &Context, program: &Program, inputs: &[View], out: &View) -> Result<()> {
    let operands = inputs.iter().map(|input| input.broadcast(&out.shape)).collect();
    let formula = Formula { program: program.clone(), own: None, operands };
    if only_moves(program) {
        apply(context, &formula.viewed(as_bits), &as_bits(out))
    } else {
        apply(context, &formula, out)
    }
}

fn apply(context: &Context, formula: &Formula, out: &View) -> Result<()> {
    if out.len() == 0 {
        return Ok(());
    }
    if let ([Instr::Input(0)], [source]) = (formula.program.instrs(), &formula.operands[..])
        && Transfer::record(context, source, out)?
    {
        return Ok(());
    }
    let views = || formula.operands.iter().chain([out]);
    if !fits(context, views()) {
        let span = |&axis: &usize| views().map(|view| view.strides[axis].unsigned_abs() * (out.shape[axis] - 1)).max();
        if let Some(axis) = (0..out.rank()).filter(|&axis| out.shape[axis] > 1).max_by_key(span) {
            let half = out.shape[axis] / 2;
            return [(0, half), (half, out.shape[axis] - half)].into_iter().try_for_each(|(start, len)| {
                apply(context, &formula.viewed(|view| view.narrow(axis, start, len)), &out.narrow(axis, start, len))
            });
        }
    }
    let mut launch = Launch::new(context, TEMPLATE, &out.shape);
    let all = &[launch.space("all", out.order())];
    let lanes = Lanes::four_if(launch.access(out, all) == Access::Vector);
    launch.write(out, all, lanes)?.formula("formula", formula, all, lanes)?.define("LANES", lanes.count());
    launch.define("QUADS", lanes == Lanes::Four);
    // The formula's index is the position in a dense output, and it must not read what other threads are writing.
    let is_pure = !formula.program.reads_previous();
    let is_known = is_pure && out.dtype.size() == 4 && out.merged_stride(out.order().into_iter()) == Some(1);
    launch.run_map(out.len() / lanes.count(), out, if is_known { out.extent() } else { 0..0 })
}

/// Copies `source`, which broadcasts, to `target`, with a cast if their types differ.
pub(crate) fn copy(context: &Context, source: &View, target: &View) -> Result<()> {
    let cast = (source.dtype != target.dtype).then_some(Instr::Cast(target.dtype, 0));
    map(context, &[Instr::Input(0)].into_iter().chain(cast).collect(), std::slice::from_ref(source), target)
}

/// A copy as `dtype` with no gaps, whose axes lie in `order`, or else row-major.
pub(crate) fn dense_copy(context: &Context, source: &View, dtype: DType, order: Option<&[usize]>) -> Result<View> {
    let target = View::scratch(context, dtype, &source.shape, order)?;
    copy(context, source, &target).map(|()| target)
}
