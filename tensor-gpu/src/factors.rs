//! Computes an epilogue's small operands, such as the product of two quantisation scales, inside the epilogue.
//!
//! Core keeps a map apart if its reader would repeat it for many elements. On a GPU, repeating one multiplication costs
//! less than a dispatch.

use tensor_core::backend::{Operand, Parts};
use tensor_core::internal::InstrExt;
use tensor_core::op::{Binary, Fused, Instr, Op, Program, Reg};
use tensor_core::prelude::*;
use tensor_core::{Graph, Result, Uses};

use crate::adapter::Abilities;
use crate::kernels;

/// The program of `expr`, if it is one sum or product that a run would have to compute.
fn cheap_program(expr: &Expr) -> Option<&Program> {
    let Op::Map(program) = expr.op() else { return None };
    let mut work = program.instrs().iter().filter(|instr| !matches!(instr, Instr::Input(_) | Instr::Const(..)));
    let is_cheap = matches!((work.next(), work.next()), (Some(Instr::Binary(Binary::Add | Binary::Mul, ..)), None));
    (is_cheap && !expr.is_constant()).then_some(program)
}

/// Appends `source` to `program`, with `load` for each of its inputs, and gives the register of its result.
fn append(program: &mut Program, source: &Program, load: &mut dyn FnMut(&mut Program, usize) -> Reg) -> Reg {
    let mut registers = Vec::new();
    for &instr in source.instrs() {
        registers.push(match instr {
            Instr::Input(index) => load(program, index),
            other => program.push(other.renamed(|register| registers[register])),
        });
    }
    registers[registers.len() - 1]
}

fn inline(expr: &Expr, uses: &Uses, abilities: &Abilities) -> Result<Option<Expr>> {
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
    let types = inputs.iter().map(|input| input.ty().as_tensor().map(Operand::from)).collect::<Result<Vec<_>>>()?;
    kernels::has_kernel(abilities, &op, &types).then(|| Expr::apply(op, &inputs)).transpose()
}

pub(crate) fn rewrite(graph: &Graph, abilities: &Abilities) -> Result<Graph> {
    graph.rewrite(|expr, uses| inline(expr, uses, abilities))
}
