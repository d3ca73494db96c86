//! Element-wise formulas that run as one pass.

use smallvec::smallvec;

use super::{AxisList, Elementwise, Ops};
use crate::compiler::passes::fuse_maps;
use crate::error::bail;
use crate::op::{Fused, Instr, Op, Program, Reduction};
use crate::{DType, Expr, Result, Tensor, TensorType};

/// The program that `formula` describes. It gets one stand-in, of rank 0, for each of `loads`.
fn program(loads: &[(DType, Instr)], formula: impl FnOnce(&[Expr]) -> Expr) -> Result<Program> {
    let stand_ins: Vec<Expr> = loads.iter().map(|&(dtype, _)| Expr::input(TensorType::new(dtype, [0; 0]))).collect();
    let result = formula(&stand_ins);
    let load = |leaf: &Expr| match stand_ins.iter().position(|stand_in| stand_in.is(leaf)) {
        Some(index) => Ok(loads[index].1),
        None => bail!(
            Argument,
            "a formula may use only its operands, numbers and element-wise methods, but has {}",
            leaf.op().name()
        ),
    };
    let Some((program, leaves)) = fuse_maps::whole_tree(result.checked()?) else {
        if matches!(result.op(), Op::Map(_)) {
            bail!(Argument, "the formula has too many steps or operands for one pass");
        }
        return Ok([load(&result)?].into_iter().collect());
    };
    program
        .instrs()
        .iter()
        .map(|&instr| if let Instr::Input(index) = instr { load(&leaves[index]) } else { Ok(instr) })
        .collect()
}

fn loads<T: Ops>(operands: &[&T]) -> Result<Vec<(DType, Instr)>> {
    operands.iter().enumerate().map(|(index, operand)| Ok((operand.element_type()?, Instr::Input(index)))).collect()
}

fn map<T: Ops, const N: usize, R: Into<Expr>>(
    operands: &[&T; N],
    formula: impl FnOnce([Expr; N]) -> R,
) -> Result<Program> {
    program(&loads(operands)?, |all| formula(std::array::from_fn(|index| all[index].clone())).into())
}

/// Applies a formula of up to seven operands at each position, with no temporaries. On a recorded value it is also
/// differentiated as one op.
///
/// ```
/// use tensor_core::prelude::*;
///
/// let (a, b) = (Tensor::vector([1.0f32, 2.0]), Tensor::vector([9.0f32, 16.0]));
/// let c = Tensor::fuse([&a, &b], |[a, b]| a * 10.0 + b.sqrt())?;
/// assert_eq!(c.to_vec::<f32>()?, [13.0, 24.0]);
/// # Ok::<(), tensor_core::Error>(())
/// ```
pub trait Fusing: Ops {
    /// The formula of the broadcast operands.
    fn fuse<const N: usize, R: Into<Expr>>(operands: [&Self; N], formula: impl FnOnce([Expr; N]) -> R) -> Result<Self> {
        Self::apply(Op::Map(map(&operands, formula)?), &operands)
    }

    /// The sum of the formula over `axes`, which stay with size 1. That of integers or bools has 64 bits.
    fn fuse_sum<const N: usize, R: Into<Expr>>(
        operands: [&Self; N],
        axes: impl AxisList,
        formula: impl FnOnce([Expr; N]) -> R,
    ) -> Result<Self> {
        let rank = operands.iter().try_fold(0, |rank, operand| operand.ndim().map(|own| own.max(rank)))?;
        let mut axes = axes.resolve_all(rank)?;
        axes.sort_unstable();
        let formula = |operands| {
            let term: Expr = formula(operands).into();
            term.cast(term.element_type()?.total())
        };
        let sum = Fused::new(Op::Reduce { op: Reduction::Sum, axes }, 1).after(map(&operands, formula)?, N);
        Self::apply(sum.into(), &operands)
    }
}

impl<T: Ops> Fusing for T {}

impl Tensor {
    /// Replaces each element, in place, by a formula of its old value and of operands that broadcast to this tensor.
    pub fn update<const N: usize, R: Into<Expr>>(
        &mut self,
        operands: [&Self; N],
        formula: impl FnOnce(Expr, [Expr; N]) -> R,
    ) -> Result<()> {
        let mut loads = loads(&operands)?;
        loads.push((self.dtype(), Instr::Previous(self.dtype())));
        let program =
            program(&loads, |all| formula(all[N].clone(), std::array::from_fn(|index| all[index].clone())).into())?;
        // An operand that the formula does not read would still cost a backend something.
        let mut used: super::Inputs<Self> = smallvec![];
        let compact = program.instrs().iter().map(|&instr| match instr {
            Instr::Input(index) => {
                used.push(operands[index]);
                Instr::Input(used.len() - 1)
            }
            other => other,
        });
        self.map_assign(compact.collect(), &used)
    }
}
