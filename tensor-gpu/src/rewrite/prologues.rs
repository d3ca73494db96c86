//! Makes a map or a normalisation part of the brief product that reads it.

use tensor_core::op::{Fused, Op};
use tensor_core::prelude::*;
use tensor_core::{Result, Uses};

use super::{if_native, may_be_brief};
use crate::adapter::Abilities;

pub(super) fn absorb(expr: &Expr, uses: &Uses, abilities: &Abilities) -> Result<Option<Expr>> {
    let [left, rest @ ..] = expr.inputs() else { return Ok(None) };
    if !may_be_brief(expr) || !uses.is_single(left) {
        return Ok(None);
    }
    let product = match expr.op() {
        Op::Fused(fused) => Fused::clone(fused),
        core => Fused::new(core.clone(), expr.inputs().len()),
    };
    let op = match left.op() {
        Op::Map(program) => product.after(program.clone(), left.inputs().len()).into(),
        norm @ Op::Norm(_) => Op::Chain([Fused::new(norm.clone(), left.inputs().len()), product].into()),
        _ => return Ok(None),
    };
    if_native(op, &Vec::from_iter(left.inputs().iter().chain(rest)), abilities)
}
