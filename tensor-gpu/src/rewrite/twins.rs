//! Joins the two brief products of a gated layer, such as `silu(x A) * (x B)`, into one with the columns of both.
//!
//! Their epilogues become a map of its two halves, which the next product may take as its prologue.

use tensor_core::backend::Parts;
use tensor_core::op::{Instr, Op, Program};
use tensor_core::prelude::*;
use tensor_core::{Result, Uses};

use super::{append, if_native, may_be_brief};
use crate::adapter::Abilities;

/// The axis along which the two products' constants can be joined, if they are alike but for those.
fn column_axis(a: &Parts<Expr>, b: &Parts<Expr>) -> Option<usize> {
    let are_alike = |(a, b): (&Expr, &Expr)| a.is_constant() && b.is_constant() && a.ty() == b.ty();
    let axis = match (a.core, b.core) {
        (Op::MatMul, Op::MatMul) => 1,
        (Op::BlockMatMul(ours), Op::BlockMatMul(theirs)) if ours == theirs => 0,
        _ => return None,
    };
    let fits = a.operands.len() == b.operands.len() && a.operands[0].is(&b.operands[0]);
    (fits && a.operands.iter().zip(b.operands).skip(1).all(are_alike)).then_some(axis)
}

pub(super) fn join(expr: &Expr, uses: &Uses, abilities: &Abilities) -> Result<Option<Expr>> {
    let own = expr.op().parts(expr.inputs())?;
    let Some((epilogue, others)) = own.epilogue.filter(|_| may_be_brief(expr)) else { return Ok(None) };
    let as_twin = |(place, other): (usize, _)| {
        let parts = Expr::op(other).parts(other.inputs()).ok().filter(|_| uses.is_single(other))?;
        Some((place, column_axis(&own, &parts)?, parts))
    };
    let Some((place, axis, twin)) = others.iter().enumerate().find_map(as_twin) else { return Ok(None) };

    let constants = own.operands.iter().zip(twin.operands).skip(1).map(|(a, b)| Expr::concat(&[a, b], axis));
    let constants = constants.collect::<Result<Vec<_>>>()?;
    let both = Expr::apply(own.core.clone(), &Vec::from_iter(own.operands[..1].iter().chain(&constants)))?;
    let cols = both.dim(-1)?.div_floor(2);
    let halves = [both.narrow(-1, 0, &cols)?, both.narrow(-1, &cols, &cols)?];

    // The twin's half takes its place among the inputs, and the other inputs of its epilogue come last.
    let copy = Program::copy();
    let (twin_epilogue, twin_others) = twin.epilogue.unwrap_or((&copy, &[]));
    let mut inputs = Vec::from_iter([&halves[0]].into_iter().chain(others).chain(twin_others));
    inputs[1 + place] = &halves[1];
    let mut program = Program::default();
    append(&mut program, epilogue, &mut |program, index| {
        if index != 1 + place {
            return program.push(Instr::Input(index));
        }
        append(program, twin_epilogue, &mut |program, own| {
            program.push(Instr::Input(if own == 0 { index } else { others.len() + own }))
        })
    });
    if_native(Op::Map(program), &inputs, abilities)
}
