//! `softmax(q k^T * scale + mask) v`, however the scale is spread and the mask is applied.

use super::native;
use crate::backend::Backend;
use crate::op::{Attention, Binary, Instr, Op, Scoring, Unary, View};
use crate::prelude::*;
use crate::{Dim, Result, Uses};

/// Models add a padding mask, a causal mask and a position bias at most.
const MAX_MASKS: usize = 3;

pub(super) fn recognise(expr: &Expr, uses: &Uses, backend: &dyn Backend) -> Option<Expr> {
    let (Op::MatMul, [weights, v]) = (expr.op(), expr.inputs()) else { return None };
    let rank = expr.shape().len();
    if let Some((is_zeroed, inner)) = zeroed_rows(weights).filter(|_| uses.is_single(weights)) {
        return is_zeroed.where_(0, recognise(&inner.matmul(v).ok()?, uses, backend)?).ok();
    }
    let guarded = without_nan_guard(weights);
    let softmax = guarded.unwrap_or(weights);
    let (&Op::Softmax { axis, log: false }, [scores]) = (softmax.op(), softmax.inputs()) else { return None };
    if !(3..=4).contains(&rank) || axis + 1 != scores.shape().len() || !uses.is_single(weights) {
        return None;
    }
    let Scores { product, factor, masks, seen } = take_apart(scores, 0)?;
    let [(q, q_factor), (k, k_factor)] = [0, 1].map(|side| product.inputs()[side].unscaled());
    let attention =
        Attention { scale: factor * q_factor * k_factor, causal: false, zero_masked_rows: guarded.is_some() };
    if [q, k, v].iter().any(|operand| operand.shape().len() != rank) || !attention.scale.is_normal() {
        return None;
    }

    let mask = masks.into_iter().filter(|mask| !is_zero(mask)).map(Ok).reduce(|sum, mask| sum?.add(mask));
    let is_seen = seen.into_iter().filter(|seen| !is_all(seen, true)).map(Ok).reduce(|both, seen| both?.and(seen));
    let scoring = Scoring { has_mask: mask.is_some(), has_is_seen: is_seen.is_some(), ..Scoring::default() };
    let build = || -> Result<Vec<Expr>> {
        let mut operands = vec![q.clone(), k.t()?, v.clone()];
        operands.extend(mask.transpose()?.into_iter().chain(is_seen.transpose()?));
        // The products broadcast their leading axes. The op does not, except for keys shared by heads.
        let leading = &expr.shape()[..rank - 2];
        for operand in &mut operands[..3] {
            *operand = operand.broadcast_to(leading.iter().chain(&operand.shape()[rank - 2..]))?;
        }
        if let Some((k, v)) = shared_heads(&operands[1]).zip(shared_heads(&operands[2]))
            && k.shape()[..2] == v.shape()[..2]
        {
            (operands[1], operands[2]) = (k, v);
        }
        operands.iter().map(|operand| operand.along(4usize.saturating_sub(operand.ndim()?), 4)).collect()
    };
    // A mask may only broadcast to the scores here, where the addition would also let the scores grow to it.
    let rows = |x: &Expr| x.shape()[x.shape().len() - 2..].to_vec();
    if rows(product).iter().zip(rows(scores)).any(|(own, masked)| *own == 1 && masked != 1) {
        return None;
    }
    let operands = build().ok()?;
    let mut operands: Vec<&Expr> = operands.iter().collect();
    let extended = Op::AttentionWith(attention, scoring);
    let op = if scoring.has_is_seen { extended.clone() } else { Op::Attention(attention) };
    let mut result = native(backend, op, &operands)?;
    if let Some((k, v)) = before_widening(operands[1]).zip(before_widening(operands[2])) {
        (operands[1], operands[2]) = (k, v);
        result = native(backend, extended, &operands).unwrap_or(result);
    }
    result.reshape_axes(0..4, &result.shape()[4 - rank..]).ok()
}

/// The `rows` and `x` of `where(rows, 0, x)`, where a row is zeroed whole or not at all.
fn zeroed_rows(expr: &Expr) -> Option<(&Expr, &Expr)> {
    let [rows, zero, x] = expr.as_select()?;
    let (rows, x) = (rows.tensor()?, x.tensor().filter(|x| matches!(x.op(), Op::Softmax { .. }))?);
    (zero.number()? == 0.0 && rows.shape().last().is_none_or(|size| *size == 1)).then_some((rows, x))
}

/// The `x` of `where(is_nan(x), 0, x)`.
fn without_nan_guard(expr: &Expr) -> Option<&Expr> {
    let [condition, zero, x] = expr.as_select()?;
    let x = x.tensor()?;
    (zero.number()? == 0.0 && condition.tensor()?.as_unary(Unary::IsNan)?.is(x)).then_some(x)
}

/// `product * factor + masks`, and `-inf` wherever one of `seen` is false.
struct Scores<'a> {
    product: &'a Expr,
    factor: f64,
    masks: Vec<Expr>,
    seen: Vec<Expr>,
}

fn take_apart(scores: &Expr, depth: usize) -> Option<Scores<'_>> {
    let (inner, factor) = scores.unscaled();
    if matches!(inner.op(), Op::MatMul) {
        return Some(Scores { product: inner, factor, masks: Vec::new(), seen: Vec::new() });
    }
    if depth == MAX_MASKS {
        return None;
    }
    // Filling with -inf is not the same as adding it: it also hides a score that is NaN.
    if let Some([condition, yes, no]) = scores.as_select() {
        let (rest, fill) = yes.tensor().zip(no.number()).or(no.tensor().zip(yes.number()))?;
        let condition = condition.tensor().filter(|_| fill == f64::NEG_INFINITY)?;
        let mut parts = take_apart(rest, depth + 1)?;
        parts.seen.push(if yes.tensor().is_some() { condition.clone() } else { condition.not().ok()? });
        return Some(parts);
    }
    scores.as_commuted(Binary::Add).find_map(|(rest, mask)| {
        let mut parts = take_apart(rest, depth + 1)?;
        parts.masks.push(mask.clone());
        Some(parts)
    })
}

/// Whether `expr` is a small constant that is `wanted` throughout, as a bool.
fn is_all(mut expr: &Expr, wanted: bool) -> bool {
    while let Some((View::Broadcast(_), source)) = expr.as_view() {
        expr = source;
    }
    let check = |x: Tensor| if wanted { x.all(.., false)?.item() } else { x.any(.., false)?.not()?.item::<bool>() };
    let is_small = Dim::product(expr.shape()).known().is_some_and(|count| count <= 1 << 16);
    is_small && expr.value().and_then(check).unwrap_or(false)
}

/// Whether a mask is sure to hide nothing: exporters make one from a constant that is true everywhere.
fn is_zero(mask: &Expr) -> bool {
    match mask.as_select() {
        Some([condition, yes, _]) => yes.number() == Some(0.0) && condition.tensor().is_some_and(|c| is_all(c, true)),
        None => is_all(mask, false),
    }
}

/// `expr` without two transposes that undo each other, which is how keys come.
fn untransposed(expr: &Expr) -> &Expr {
    let Some((View::Permute(outer), inner)) = expr.as_view() else { return expr };
    match inner.as_view() {
        Some((View::Permute(first), source)) if outer.iter().map(|&axis| first[axis]).eq(0..outer.len()) => source,
        _ => expr,
    }
}

/// The 16-bit keys or values that were cast to `f32`.
fn before_widening(expr: &Expr) -> Option<&Expr> {
    let expr = untransposed(expr);
    let (Op::Map(program), [stored]) = (expr.op(), expr.inputs()) else { return None };
    let is_cast = matches!(program.instrs(), [Instr::Input(0), Instr::Cast(DType::F32, 0)]);
    (is_cast && matches!(stored.element_type(), Ok(DType::F16 | DType::BF16))).then_some(stored)
}

/// The keys or values before each head was repeated for a run of query heads.
fn shared_heads(expr: &Expr) -> Option<Expr> {
    let expr = untransposed(expr);
    let (View::Reshape(_), repeated) = expr.as_view()? else { return None };
    let (View::Broadcast(wide), source) = repeated.as_view()? else { return None };
    let ([batch, heads, one, length, depth], [own_batch, _, own_length, own_depth]) = (source.shape(), expr.shape())
    else {
        return None;
    };
    let is_repeat = *one == 1
        && [batch, heads, length, depth] == [&wide[0], &wide[1], &wide[3], &wide[4]]
        && [batch, length, depth] == [own_batch, own_length, own_depth];
    let unsqueezed = match source.as_view() {
        Some((View::Reshape(_), inner)) if inner.shape().iter().eq([batch, heads, length, depth]) => {
            Some(inner.clone())
        }
        _ => source.squeeze(2).ok(),
    };
    unsqueezed.filter(|_| is_repeat)
}
