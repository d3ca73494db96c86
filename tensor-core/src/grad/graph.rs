//! Reverse-mode differentiation of expressions.

use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHashSet};

use super::Rule;
use crate::error::{bail, ensure};
use crate::graph::node::{Node, labelled};
use crate::graph::{apply_control, post_order};
use crate::key::Key;
use crate::op::Op;
use crate::ops::Outputs;
use crate::prelude::*;
use crate::{Result, Type};

/// The gradients with respect to `variables` of the sum of `output * seed` over the pairs in `outputs`.
///
/// The variables count as independent, even if one was computed from another. A branch or loop is followed only if
/// it is known now which way it goes. A gradient passes straight through a quantisation that is dequantised at once.
///
/// ```
/// use tensor_core::{grad::gradients, prelude::*};
///
/// let x = Tensor::vector([1.0f32, 2.0]).lazy();
/// let y = x.square()?.sum(0, false)?;
/// let dx = gradients(&[(y.clone(), y.full_like(1)?)], &[x])?;
/// assert_eq!(dx[0].eval()?.to_vec::<f32>()?, [2.0, 4.0]);
/// # Ok::<(), tensor_core::Error>(())
/// ```
pub fn gradients(outputs: &[(Expr, Expr)], variables: &[Expr]) -> Result<Vec<Expr>> {
    let independent: FxHashSet<Key> = variables.iter().map(Expr::key).collect();
    let roots: Vec<Expr> = outputs
        .iter()
        .map(|(output, _)| output.clone())
        .filter(|output| !independent.contains(&output.key()))
        .collect();
    let order = post_order(&roots, |node| {
        node.inputs.iter().filter(|input| !independent.contains(&input.key())).cloned().collect()
    });
    let mut varies = independent.clone();
    // The integers that come of quantising a value that varies.
    let mut codes: FxHashSet<Key> = FxHashSet::default();
    for node in order.iter() {
        let reads = |values: &FxHashSet<Key>| node.inputs.iter().any(|input| values.contains(&input.key()));
        let (reads_varying, reads_codes) = (reads(&varies), reads(&codes));
        let gives_codes = match node.op {
            Op::Quantize => reads_varying,
            Op::ArgReduce { .. } | Op::ArgSort { .. } => false,
            _ => reads_codes,
        };
        if gives_codes {
            let is_integer = |output: &&Expr| output.element_type().is_ok_and(DType::is_integer);
            codes.extend(node.outputs().iter().filter(is_integer).map(Expr::key));
        }
        if reads_varying || reads_codes {
            let can_vary = |output: &&Expr| !matches!(output.ty(), Type::Tensor(ty) if !ty.dtype.is_float());
            varies.extend(node.outputs().iter().filter(can_vary).map(Expr::key));
        }
    }

    let mut totals: FxHashMap<Key, Expr> = FxHashMap::default();
    let add = |totals: &mut FxHashMap<Key, Expr>, of: &Expr, part: Expr| {
        let total = match totals.remove(&of.key()) {
            Some(total) => total.add(part)?,
            None => part,
        };
        totals.insert(of.key(), total);
        Ok::<_, crate::Error>(())
    };
    for (output, seed) in outputs {
        ensure!(output.element_type()?.is_float(), DType, "cannot differentiate a {}", output.ty());
        add(&mut totals, output, seed.broadcast_to(output.dims()?)?)?;
    }
    for node in order.iter().rev() {
        let wanted: Vec<bool> = node.inputs.iter().map(|input| varies.contains(&input.key())).collect();
        let seeds = node.outputs().into_iter().filter(|output| !independent.contains(&output.key()));
        let seeds: Vec<(Expr, Expr)> =
            seeds.filter_map(|output| Some((output.clone(), totals.remove(&output.key())?))).collect();
        if seeds.is_empty() {
            continue;
        }
        if node.inputs.iter().any(|input| codes.contains(&input.key())) {
            for (input, part) in straight_through(node, &seeds[0].1).map_err(|error| node.blame(error))? {
                if varies.contains(&input.key()) {
                    add(&mut totals, input, part)?;
                }
            }
        }
        if !wanted.contains(&true) {
            continue;
        }
        let parts =
            labelled(node.label.clone(), || through(node, &seeds, &wanted)).map_err(|error| node.blame(error))?;
        for (input, part) in node.inputs.iter().zip(parts) {
            part.map(|part| add(&mut totals, input, part)).transpose()?;
        }
    }
    variables
        .iter()
        .map(|variable| totals.get(&variable.key()).map_or_else(|| variable.full_like(0), |total| Ok(total.clone())))
        .collect()
}

/// The value and the scale whose codes `node` dequantises, each with its gradient: as if the quotient had not been rounded,
/// and 0 where it saturated.
fn straight_through<'a>(node: &'a Node, grad: &Expr) -> Result<[(&'a Expr, Expr); 2]> {
    let (Op::Dequantize, Op::Quantize, [x, scale, zero]) = (&node.op, node.inputs[0].op(), node.inputs[0].inputs())
    else {
        bail!(Unsupported, "{} of quantised values has a gradient only in a `GraphModule`", node.op.name());
    };
    let (wide, (low, high)) = (x.element_type()?.accumulator(), zero.element_type()?.limits());
    let code = x.div(scale)?.round()?.cast(wide)?.add(zero.cast(wide))?;
    let slope = node.inputs[1].cast(wide)?.div(scale.cast(wide))?;
    let part = code.ge(low)?.and(code.le(high))?.where_(grad.cast(wide)?.mul(slope), 0)?;
    let of_scale = part.mul(x.div(scale)?.cast(wide))?.neg()?;
    let fitted = |part: Expr, to: &Expr| super::unbroadcast(&part.cast(to.element_type()?)?, &to.dims()?);
    Ok([(x, fitted(part, x)?), (scale, fitted(of_scale, scale)?)])
}

/// The gradients of one node's inputs.
fn through(node: &Arc<Node>, seeds: &[(Expr, Expr)], wanted: &[bool]) -> Result<Vec<Option<Expr>>> {
    let operands: Vec<&Expr> = node.inputs.iter().collect();
    let parts = match &node.op {
        Op::Custom(custom) if custom.as_function().is_some() => None,
        Op::Custom(_) | Op::Deferred(_) => bail!(Unsupported, "{} has no gradient rule", node.op.name()),
        Op::If(_) | Op::Loop(_) => Some(apply_control(&node.op, &operands)?),
        op => Rule::in_parts(op, &operands)?.map(Outputs::into_vec),
    };
    let Some(parts) = parts else {
        let types = node.inputs.iter().map(Expr::tensor_type).collect::<Result<Vec<_>>>()?;
        let [inputs, outputs] =
            [&node.inputs[..], &node.outputs()].map(|all| Vec::from_iter(all.iter().cloned().map(Some)));
        return Ok(Rule::new(&node.op, types, wanted)?.apply(&inputs, &outputs, &seeds[0].1)?.into_vec());
    };
    let seeds: Vec<_> = seeds.iter().map(|(output, seed)| (parts[output.index].clone(), seed.clone())).collect();
    let is_first = |index: &usize| wanted[*index] && !operands[..*index].iter().any(|other| other.is(operands[*index]));
    let variables: Vec<Expr> = (0..wanted.len()).filter(is_first).map(|index| operands[index].clone()).collect();
    let mut found = gradients(&seeds, &variables)?.into_iter();
    Ok((0..wanted.len()).map(|index| is_first(&index).then(|| found.next())?).collect())
}
