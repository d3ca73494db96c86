//! A map's program, rewritten for values that are carried in `f32`.

use tensor_core::Result;
use tensor_core::internal::InstrExt;
use tensor_core::op::{Binary, Instr, Op, Program, Reg, Unary};

use super::carried::{Carried, is_half};
use crate::prelude::*;

/// A register of the new program, and the type that it holds.
type Held = (Reg, DType);

/// Applies a map. Gives the result and its type in the graph.
pub(super) fn apply(original: &Program, inputs: &[&Carried]) -> Result<(Var, DType)> {
    let declared = original.types(&inputs.iter().map(|input| input.dtype).collect::<Vec<_>>())?;
    let mut program = Program::default();
    let mut held: Vec<Held> = Vec::new();
    for (&instr, &dtype) in original.instrs().iter().zip(&declared) {
        let is_widened = |reg: Reg| held[reg].1 != declared[reg];
        let result = match instr {
            Instr::Input(index) => (program.push(instr), inputs[index].value.element_type()?),
            Instr::Const(_, value) if is_half(dtype) => (program.push(Instr::Const(DType::F32, value)), DType::F32),
            // Codes stay codes, and keep their gradient, when they change to another integer type.
            Instr::Cast(_, a)
                if is_half(dtype) || (dtype.is_integer() && declared[a].is_integer() && is_widened(a)) =>
            {
                in_f32(&mut program, held[a])
            }
            Instr::Cast(_, a) => (program.push(Instr::Cast(dtype, held[a].0)), dtype),
            _ if !instr.operands().any(is_widened) => (program.push(instr.renamed(|reg| held[reg].0)), dtype),
            _ => {
                let widen = |reg: Reg| match held[reg] {
                    (condition, DType::Bool) => condition,
                    number => in_f32(&mut program, number).0,
                };
                let renamed = instr.renamed(widen);
                let mut result = program.push(renamed);
                if dtype.is_integer() && matches!(instr, Instr::Binary(Binary::Div, ..)) {
                    result = program.push(Instr::Unary(Unary::Trunc, result));
                }
                (result, if dtype == DType::Bool { dtype } else { DType::F32 })
            }
        };
        // An 8-bit float has been rounded as the graph asks, and goes on in `f32` like a 16-bit one.
        let is_narrow = result.1 != result.1.accumulator();
        held.push(if is_narrow { in_f32(&mut program, result) } else { result });
    }
    // The last instruction gives the result, but a cast that is no longer needed has left none.
    let (result, dtype) = held[held.len() - 1];
    if result + 1 != program.instrs().len() {
        program.push(Instr::Cast(dtype, result));
    }
    let operands: Vec<&Var> = inputs.iter().map(|input| &input.value).collect();
    Ok((Var::apply(Op::Map(program), &operands)?, declared[declared.len() - 1]))
}

fn in_f32(program: &mut Program, (reg, dtype): Held) -> Held {
    (if dtype == DType::F32 { reg } else { program.push(Instr::Cast(DType::F32, reg)) }, DType::F32)
}
