//! Computes an epilogue's small operands, such as the product of two quantisation scales, inside the epilogue.
//!
//! Core keeps a map apart if its reader would repeat it for many elements. On a GPU, repeating one multiplication costs
//! less than a dispatch.

use tensor_core::backend::Parts;
use tensor_core::op::{Binary, Fused, Instr, Op, Program};
use tensor_core::prelude::*;
use tensor_core::{Result, Uses};

use super::{append, if_native};
use crate::adapter::Abilities;

/// The program of `expr`, if it is one sum or product that a run would have to compute.
fn cheap_program(expr: &Expr) -> Option<&Program> {
    let Op::Map(program) = expr.op() else { return None };
    let mut work = program.instrs().iter().filter(|instr| !matches!(instr, Instr::Input(_) | Instr::Const(..)));
    let is_cheap = matches!((work.next(), work.next()), (Some(Instr::Binary(Binary::Add | Binary::Mul, ..)), None));
    (is_cheap && !expr.is_constant()).then_some(program)
}

pub(super) fn inline(expr: &Expr, uses: &Uses, abilities: &Abilities) -> Result<Option<Expr>> {
    let Parts { prologue: None, core, operands: factors, epilogue: Some((epilogue, operands)), precision, .. } =
        expr.op().parts(expr.inputs())?
    else {
        return Ok(None);
    };
    let inner = |operand| cheap_program(operand).filter(|_| uses.is_single(operand));
    if operands.iter().all(|operand| inner(operand).is_none()) {
        return Ok(None);
    }
    // Input 0 of an epilogue is the product.
    let mut inputs: Vec<&Expr> = factors.iter().collect();
    let mut firsts = Vec::new();
    for operand in operands {
        firsts.push(1 + inputs.len() - factors.len());
        inputs.extend(if inner(operand).is_some() { operand.inputs() } else { std::slice::from_ref(operand) });
    }
    let mut program = Program::default();
    append(&mut program, epilogue, &mut |program, index| {
        let Some(at) = index.checked_sub(1) else { return program.push(Instr::Input(0)) };
        match inner(&operands[at]) {
            Some(source) => append(program, source, &mut |program, own| program.push(Instr::Input(firsts[at] + own))),
            None => program.push(Instr::Input(firsts[at])),
        }
    });
    let op =
        Fused::new(core.clone(), factors.len()).then(program, inputs.len() - factors.len()).precision(precision).into();
    if_native(op, &inputs, abilities)
}
