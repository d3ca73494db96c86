//! Local rewrites that bring equal computations to one form: numbers move into the maps that use them, and
//! chains of views collapse.

use super::reapply;
use crate::op::shapes::broadcast;
use crate::op::{Axes, Binary, Conv, Instr, Op, Pad, Program, View};
use crate::prelude::*;
use crate::{Constant, Dim, Dims, Graph, Result, Uses};

pub(crate) fn run(graph: &Graph) -> Result<Graph> {
    graph.rewrite(|expr, uses| match expr.op() {
        Op::Map(program) => map(expr, program),
        Op::View(View::Reshape(shape)) => reshape(&expr.inputs()[0], shape, uses).map(Some),
        Op::View(View::Permute(axes)) => permute(&expr.inputs()[0], axes).map(Some),
        Op::Gather { axis } if !expr.is_constant() => gather_in_place(expr, *axis),
        Op::Conv(conv) => absorb_padding(expr, conv),
        _ => Ok(None),
    })
}

/// Drops broadcasts that the map does anyway, and puts single numbers into its program.
fn map(expr: &Expr, program: &Program) -> Result<Option<Expr>> {
    let mut operands: Vec<Option<&Expr>> = expr.inputs().iter().map(Some).collect();
    let mut numbers = vec![None; operands.len()];
    let keeps_shape = |operands: &[Option<&Expr>]| {
        let shape =
            operands.iter().flatten().try_fold(Dims::new(), |shape, operand| broadcast(&shape, operand.shape()));
        operands.iter().any(Option::is_some) && shape.is_ok_and(|shape| shape.as_slice() == expr.shape())
    };
    for (index, input) in expr.inputs().iter().enumerate() {
        let source = match input.as_view() {
            Some((View::Broadcast(_), source)) => source,
            _ => input,
        };
        numbers[index] = source.as_number();
        let smaller = numbers[index].map(|_| None).into_iter().chain([Some(source), Some(input)]);
        for candidate in smaller {
            operands[index] = candidate;
            if keeps_shape(&operands) {
                break;
            }
        }
    }

    let (mut inputs, mut instrs) = (Vec::<Expr>::new(), Vec::new());
    for &instr in program.instrs() {
        let Instr::Input(index) = instr else {
            instrs.push(instr);
            continue;
        };
        instrs.push(match (operands[index], numbers[index]) {
            (None, Some(number)) => Instr::Const(expr.inputs()[index].element_type()?, number),
            (operand, _) => {
                inputs.push(operand.unwrap_or(&expr.inputs()[index]).clone());
                Instr::Input(inputs.len() - 1)
            }
        });
    }
    if inputs.len() != operands.iter().flatten().count() {
        return Ok(None);
    }
    let is = |instr: Instr, number: f64| matches!(instr, Instr::Const(_, value) if value.to_f64() == number);
    Ok(Some(match (instrs.as_slice(), inputs.as_slice()) {
        (&[Instr::Input(_), by, Instr::Binary(Binary::Mul | Binary::Div | Binary::Pow, 0, 1)], [x]) if is(by, 1.0) => {
            x.clone()
        }
        (&[Instr::Input(_), by, Instr::Binary(Binary::Pow, 0, 1)], [x]) if is(by, 2.0) => x.square()?,
        (&[Instr::Input(_), by, Instr::Binary(Binary::Pow, 0, 1)], [x]) if is(by, 3.0) => x.square()?.mul(x)?,
        _ => Expr::apply(Op::Map(instrs.into_iter().collect()), &inputs.iter().collect::<Vec<_>>())?,
    }))
}

/// Has a convolution add the zeros that were put around its images.
fn absorb_padding(expr: &Expr, conv: &Conv) -> Result<Option<Expr>> {
    let [padded, weights] = expr.inputs() else { return Ok(None) };
    let (Op::Pad(Pad { amounts, mode: None }), [x, fill]) = (padded.op(), padded.inputs()) else { return Ok(None) };
    let (outer, spatial) = amounts.split_at(2);
    let is_small = |amount: &Dim| amount.known().is_some_and(|amount| amount <= i64::from(u16::MAX));
    let is_zero = fill.as_number().is_some_and(|fill| fill.to_f64() == 0.0);
    if !is_zero || outer.iter().flatten().any(|amount| *amount != 0) || !spatial.iter().flatten().all(is_small) {
        return Ok(None);
    }
    let mut conv = conv.clone();
    for (sweep, [before, after]) in conv.axes.iter_mut().zip(spatial) {
        (sweep.pad_before, sweep.pad_after) = (&sweep.pad_before + before, &sweep.pad_after + after);
    }
    Ok(Expr::apply(Op::Conv(conv), &[x, weights]).ok())
}

fn permute(x: &Expr, axes: &[usize]) -> Result<Expr> {
    match x.as_view() {
        Some((View::Permute(first), source)) => source.permute(axes.iter().map(|&axis| first[axis]).collect::<Axes>()),
        _ => x.permute(axes),
    }
}

fn reshape(x: &Expr, shape: &Dims, uses: &Uses) -> Result<Expr> {
    let plain = |x: &Expr| match x.as_view() {
        Some((View::Reshape(_), source)) => source.reshape_axes(0..source.ndim()?, shape),
        _ => x.reshape_axes(0..x.ndim()?, shape),
    };
    // Exporters merge the leading axes, transpose the last two, and split the leading axes again.
    if let Some((View::Permute(axes), merged)) = x.as_view()
        && let Some((View::Reshape(_), source)) = merged.as_view()
        && let (Some(kept @ 1..), Some(leading)) = (axes.len().checked_sub(2), source.shape().len().checked_sub(2))
        && axes.iter().copied().eq((0..kept).chain([kept + 1, kept]))
        && source.shape()[leading..] == merged.shape()[kept..]
    {
        let swapped: Axes = (0..leading).chain([leading + 1, leading]).collect();
        return plain(&permute(source, &swapped)?);
    }
    // A Gemm between two reshapes is a product of the tensor that was flattened for it.
    if shape.len() > x.shape().len()
        && shape.last() == x.shape().last()
        && let Some(product) = reshape_rows(x, shape, uses, 0)?
    {
        return Ok(product);
    }
    plain(x)
}

/// `x`, a matrix product and perhaps its bias, with the reshape to `shape` applied to its left operand instead.
fn reshape_rows(x: &Expr, shape: &Dims, uses: &Uses, depth: usize) -> Result<Option<Expr>> {
    /// A Gemm has a scale and a bias.
    const MAX_MAPS: usize = 2;
    if !uses.is_single(x) || x.is_constant() {
        return Ok(None);
    }
    match (x.op(), x.inputs()) {
        (Op::MatMul, [a, b]) if b.shape().len() == 2 => {
            let mut rows = shape.clone();
            rows[shape.len() - 1] = a.dim(-1)?;
            let source =
                a.as_view().filter(|(view, _)| matches!(view, View::Reshape(_))).map_or(a, |(_, source)| source);
            source.reshape_axes(0..source.ndim()?, rows)?.matmul(b).map(Some)
        }
        (Op::Map(_), [first, rest @ ..])
            if depth < MAX_MAPS && first.shape() == x.shape() && rest.iter().all(|other| other.shape().len() <= 1) =>
        {
            let Some(first) = reshape_rows(first, shape, uses, depth + 1)? else { return Ok(None) };
            reapply(x, &[&[first], rest].concat()).map(Some)
        }
        _ => Ok(None),
    }
}

/// Picks rows of a misaligned table as bytes, so that the table is neither copied nor read as a whole.
fn gather_in_place(expr: &Expr, axis: usize) -> Result<Option<Expr>> {
    let [table, indices] = expr.inputs() else { return Ok(None) };
    let Op::Constant(constant) = table.op() else { return Ok(None) };
    let last = table.ndim()? - 1;
    let Some(bytes) = constant.misaligned_bytes().filter(|_| axis < last && indices.shape()[last] == 1) else {
        return Ok(None);
    };
    let dtype = table.element_type()?;
    let mut shape = table.shape().iter().map(crate::Dim::size).collect::<Result<Vec<_>>>()?;
    shape[last] *= dtype.size();
    Expr::from(Constant::from_shared(bytes.clone(), DType::U8, &shape)?).gather(axis, indices)?.bitcast(dtype).map(Some)
}
