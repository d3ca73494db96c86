//! Shape arithmetic: ops on small integer tensors, done on [`Dim`]s while a graph is built.

use crate::op::{Binary, Instr, Op, Program, Reduction, Unary, View};
use crate::prelude::*;
use crate::{Constant, Dim, Dims, TensorType};

/// The most elements that are followed symbolically: the pads of a tensor of rank 16.
const MAX_ELEMENTS: usize = 32;

/// The most elements of a computed tensor that may be read as sizes.
pub(super) const MAX_MEASURED: usize = 1 << 16;

/// Deeper expressions are computed or measured instead, which bounds every recursion over them.
pub(super) const MAX_DEPTH: u32 = 48;

/// The shape, if a tensor of this type can be an [`Op::Values`].
fn small_shape(ty: &TensorType) -> Option<crate::op::Axes> {
    let is_small = matches!(ty.dtype, DType::I64 | DType::I32 | DType::Bool)
        && Dim::product(&ty.shape).size().is_ok_and(|count| count <= MAX_ELEMENTS);
    is_small.then(|| ty.shape.iter().map(|size| size.size().ok()).collect())?
}

fn values(ty: &TensorType, values: Dims) -> Option<Expr> {
    let op = Op::Values { dtype: ty.dtype, shape: small_shape(ty)?, values };
    Some(Expr::leaf(op, ty.clone().into()))
}

fn known_values(tensor: &Tensor) -> Option<Expr> {
    values(&tensor.into(), tensor.to_scalars().ok()?.into_iter().map(|value| value.to_i64().into()).collect())
}

/// A small integer constant as an [`Op::Values`].
pub(super) fn small_constant(constant: &Constant) -> Option<Expr> {
    small_shape(constant.ty())?;
    // A tensor on a device stays there, and decides where a lazy expression runs.
    known_values(&constant.load().ok().filter(|tensor| tensor.device().is_host())?)
}

fn elements(expr: &Expr) -> Option<&Dims> {
    match expr.op() {
        Op::Values { values, .. } => Some(values),
        _ => None,
    }
}

/// The result of `op`, which has type `ty`, if it is small and all the inputs are [`Op::Values`].
pub(super) fn fold(op: &Op, inputs: &[&Expr], ty: &TensorType) -> Option<Expr> {
    let lists: Vec<&Dims> = inputs.iter().map(|input| elements(input)).collect::<Option<_>>()?;
    let shape = small_shape(ty)?;
    if matches!(op, Op::Values { .. }) || !op.symbolic_dims().is_empty() {
        return None;
    }
    let is_known = |list: &Dims| list.iter().all(|value| value.known().is_some());
    if lists.iter().all(|list| is_known(list)) {
        let tensors: Vec<Tensor> = inputs.iter().map(|input| input.value().ok()).collect::<Option<_>>()?;
        return known_values(&Tensor::apply(op.clone(), &tensors.iter().collect::<Vec<_>>()).ok()?);
    }

    // To see where elements go, the op runs on tensors that hold their positions in this table.
    let table: Vec<&Dim> = lists.iter().copied().flatten().collect();
    let mut next = 0;
    let mut positions = Vec::new();
    for (input, list) in inputs.iter().zip(&lists) {
        let end = next + list.len() as i64;
        positions.push(Tensor::arange(next, end, 1).ok()?.reshape(input.dims().ok()?).ok()?);
        next = end;
    }
    let look_up = |positions: Tensor| -> Option<Dims> {
        Some(positions.to_vec::<i64>().ok()?.into_iter().map(|at| table[at as usize].clone()).collect())
    };
    let result: Dims = match op {
        Op::View(View::Bitcast(_)) => return None,
        Op::View(_) | Op::Concat { .. } | Op::Pad(_) => {
            look_up(Tensor::apply(op.clone(), &positions.iter().collect::<Vec<_>>()).ok()?)?
        }
        Op::Gather { .. } | Op::Scatter { combine: None, .. } => {
            positions[1] = inputs[1].value().ok()?;
            look_up(Tensor::apply(op.clone(), &positions.iter().collect::<Vec<_>>()).ok()?)?
        }
        Op::Reduce { op, .. } if shape.iter().all(|&size| size == 1) => {
            let combine = |a: Dim, b: &Dim| match op {
                Reduction::Sum => a + b,
                Reduction::Product => a * b,
                Reduction::Min => a.min(b),
                Reduction::Max => a.max(b),
            };
            smallvec::smallvec![table[1..].iter().copied().fold(table[0].clone(), combine)]
        }
        Op::Map(program) => {
            let spread = positions.iter().map(|own| look_up(own.broadcast_to(&shape).ok()?));
            let columns: Vec<Dims> = spread.collect::<Option<_>>()?;
            let dtypes: Vec<DType> = inputs.iter().map(|input| input.element_type().ok()).collect::<Option<_>>()?;
            let types = program.types(&dtypes).ok()?;
            (0..columns[0].len())
                .map(|at| run(program, &types, |input| columns[input][at].clone()))
                .collect::<Option<_>>()?
        }
        _ => return None,
    };
    values(ty, Some(result).filter(|result| result.iter().all(|value| value.depth() <= MAX_DEPTH))?)
}

/// Runs a program on symbolic integers. Sizes are taken to fit an `i32` where a model casts them to one.
fn run(program: &Program, types: &[DType], input: impl Fn(usize) -> Dim) -> Option<Dim> {
    let mut registers: Vec<Dim> = Vec::new();
    for (&instr, &dtype) in program.instrs().iter().zip(types) {
        if !matches!(dtype, DType::I64 | DType::I32 | DType::Bool) {
            return None;
        }
        let is_bool = dtype == DType::Bool;
        registers.push(match instr {
            Instr::Input(index) => input(index),
            Instr::Const(_, value) => value.to_i64().into(),
            Instr::Cast(_, a) if is_bool => -registers[a].is_equal(0) + 1,
            Instr::Cast(_, a) => registers[a].clone(),
            Instr::Select(condition, a, b) => registers[condition].select(&registers[a], &registers[b]),
            Instr::Unary(Unary::Not, a) if is_bool => -&registers[a] + 1,
            Instr::Unary(Unary::Neg, a) => -&registers[a],
            Instr::Unary(Unary::Abs, a) => registers[a].max(-&registers[a]),
            Instr::Binary(op, a, b) => binary(op, &registers[a], &registers[b], is_bool)?,
            Instr::Unary(..) | Instr::Previous(_) => return None,
        });
    }
    registers.pop()
}

fn binary(op: Binary, a: &Dim, b: &Dim, is_bool: bool) -> Option<Dim> {
    let truncated = || (b.range().0 >= 0).then(|| a.max(0).div_floor(b) - (-a).max(0).div_floor(b));
    Some(match op {
        Binary::Add => a + b,
        Binary::Sub => a - b,
        Binary::Mul => a * b,
        Binary::Div => truncated()?,
        Binary::Rem if b.range().0 > 0 => a - truncated()? * b,
        Binary::Mod if b.range().0 > 0 => a - a.div_floor(b) * b,
        Binary::Min => a.min(b),
        Binary::Max => a.max(b),
        Binary::And if is_bool => a.min(b),
        Binary::Or if is_bool => a.max(b),
        Binary::Eq => a.is_equal(b),
        Binary::Ne => -a.is_equal(b) + 1,
        Binary::Lt => a.is_less(b),
        Binary::Le => -b.is_less(a) + 1,
        _ => return None,
    })
}
