//! The backend's own changes to a graph, which all save dispatches.

mod factors;
mod prologues;
mod twins;

use tensor_core::backend::Operand;
use tensor_core::internal::InstrExt;
use tensor_core::op::{Instr, Op, Program, Reg};
use tensor_core::prelude::*;
use tensor_core::{Dim, Graph, Result};

use crate::adapter::Abilities;
use crate::kernels::{self, product};

pub(crate) fn rewrite(graph: &Graph, abilities: &Abilities) -> Result<Graph> {
    // Each counts the readers that the one before has left.
    [factors::inline, twins::join, prologues::absorb]
        .into_iter()
        .try_fold(graph.clone(), |graph, rule| graph.rewrite(|expr, uses| rule(expr, uses, abilities)))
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

/// `op` on `inputs`, if there is a kernel for that.
fn if_native(op: Op, inputs: &[&Expr], abilities: &Abilities) -> Result<Option<Expr>> {
    let types = inputs.iter().map(|input| input.ty().as_tensor().map(Operand::from)).collect::<Result<Vec<_>>>()?;
    kernels::has_kernel(abilities, &op, &types).then(|| Expr::apply(op, inputs)).transpose()
}

/// Whether `expr` is a product with constant weights that may take about as long as its launch, as in decoding.
fn may_be_brief(expr: &Expr) -> bool {
    let (inputs, Ok(shape)) = (expr.inputs(), expr.dims()) else { return false };
    let is_product = match expr.op().core() {
        Op::MatMul => inputs[1].ndim().is_ok_and(|rank| rank == 2),
        core => matches!(core, Op::BlockMatMul(_)),
    };
    let ([rows @ .., cols], true) = (&shape[..], is_product) else { return false };
    let weights = inputs[0].dim(-1).and_then(|depth| (depth * cols).size());
    !expr.is_constant()
        && inputs[1].is_constant()
        && weights.is_ok_and(|count| count <= product::FEW_WEIGHTS)
        && Dim::product(rows).size().ok().is_none_or(|rows| rows <= product::FEW_ROWS)
}
