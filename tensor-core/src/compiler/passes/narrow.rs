//! Moves a slice up through the ops before it, so that what it discards is never computed. A classifier reads one
//! token of its last layer, and a language model often only the last.

use rustc_hash::FxHashMap;
use smallvec::smallvec;

use super::reapply;
use crate::key::Key;
use crate::op::{Op, View};
use crate::prelude::*;
use crate::{Dim, Graph, Result};

/// The part of a value that is read.
#[derive(Clone, PartialEq)]
struct Part {
    axis: usize,
    start: Dim,
    len: Dim,
}

pub(crate) fn run(graph: &Graph) -> Result<Graph> {
    // `None` is a value that is read whole, or in different parts.
    let mut demands: FxHashMap<Key, Option<Part>> = graph.outputs().iter().map(|output| (output.key(), None)).collect();
    // For each op that will compute only a part: that part, and the axis to cut each input on.
    let mut narrowed: FxHashMap<Key, (Part, Vec<Option<usize>>)> = FxHashMap::default();
    for expr in graph.ops().iter().rev().filter(|expr| !expr.is_constant()) {
        let demand = demands.get(&expr.key()).cloned().flatten();
        let plan = demand.and_then(|part| input_axes(expr, &part).map(|axes| (part, axes)));
        for (index, input) in graph.needs(&expr.node).iter().enumerate() {
            let part = match &plan {
                Some((part, axes)) => axes.get(index).copied().flatten().map(|axis| Part { axis, ..part.clone() }),
                None => as_slice(expr).filter(|_| index == 0),
            };
            demands
                .entry(input.key())
                .and_modify(|known| drop(known.take_if(|known| Some(&*known) != part.as_ref())))
                .or_insert(part);
        }
        narrowed.extend(plan.map(|plan| (expr.key(), plan)));
    }
    if narrowed.is_empty() {
        return Ok(graph.clone());
    }

    let mut parts: FxHashMap<Key, Expr> = FxHashMap::default();
    graph.rewrite_nodes(&mut |old, outputs, _| {
        let [expr] = outputs else { return Ok(None) };
        if let Some((part, axes)) = narrowed.get(&old.key) {
            let cut = |((input, old), axis): ((&Expr, &Expr), &Option<usize>)| match (axis, parts.get(&old.key())) {
                (None, _) => Ok(input.clone()),
                (Some(_), Some(done)) => Ok(done.clone()),
                (Some(axis), None) => input.narrow(*axis, &part.start, &part.len),
            };
            let inputs = expr.inputs().iter().zip(&old.inputs).zip(axes).map(cut).collect::<Result<Vec<_>>>()?;
            let result = match expr.op() {
                Op::View(View::Reshape(shape)) => {
                    let sizes =
                        shape.iter().enumerate().map(|(axis, size)| if axis == part.axis { &part.len } else { size });
                    inputs[0].reshape_axes(0..inputs[0].ndim()?, sizes)?
                }
                _ => reapply(expr, &inputs)?,
            };
            parts.insert(old.key, result);
        } else if as_slice(expr).is_some() {
            return Ok(parts.get(&old.inputs[0].key()).map(|done| smallvec![done.clone()]));
        }
        Ok(None)
    })
}

/// A slice whose bounds need no value to be read first.
fn as_slice(expr: &Expr) -> Option<Part> {
    let (View::Slice { axis, start, len, step }, _) = expr.as_view()? else { return None };
    (*step == 1 && expr.node.measured.is_empty()).then(|| Part { axis: *axis, start: start.clone(), len: len.clone() })
}

/// For each input, the axis that becomes the part's axis, element for element. `None` if the op mixes along it.
fn input_axes(expr: &Expr, part: &Part) -> Option<Vec<Option<usize>>> {
    let (shape, inputs, axis) = (expr.shape(), expr.inputs(), part.axis);
    let aligned = |input: &Expr| match (axis + input.shape().len()).checked_sub(shape.len()) {
        Some(own) if input.shape()[own] == shape[axis] => Some(Some(own)),
        Some(own) if input.shape()[own] != 1 => None,
        _ => Some(None),
    };
    if shape[axis] == 1 {
        return None;
    }
    match expr.op() {
        Op::Map(_) => {
            inputs.iter().map(aligned).collect::<Option<Vec<_>>>().filter(|axes| axes.iter().any(Option::is_some))
        }
        Op::Norm(norm) if axis + norm.axes < shape.len() => inputs.iter().map(aligned).collect(),
        Op::MatMul if axis + 2 == shape.len() => Some(vec![Some(inputs[0].shape().len() - 2), None]),
        Op::IntMatMul if axis + 2 == shape.len() => {
            Some(vec![Some(inputs[0].shape().len() - 2), None, aligned(&inputs[2])?, None])
        }
        Op::BlockMatMul(_) | Op::TableMatMul { .. } if axis + 1 < shape.len() => {
            Some((0..inputs.len()).map(|input| (input == 0).then_some(axis)).collect())
        }
        op @ (Op::Attention(attention) | Op::AttentionWith(attention, _)) if axis == 2 => {
            // Which keys a query sees may depend on how far it is from the last query.
            let has_places =
                attention.causal || matches!(op, Op::AttentionWith(_, scoring) if scoring.window.is_some());
            (!has_places || &part.start + &part.len == shape[axis]).then_some(())?;
            [Some(Some(2)), Some(None), Some(None)].into_iter().chain(inputs[3..].iter().map(aligned)).collect()
        }
        Op::View(View::Permute(axes)) => Some(vec![Some(axes[axis])]),
        Op::View(View::Reshape(_)) if inputs[0].shape().get(..=axis) == Some(&shape[..=axis]) => Some(vec![Some(axis)]),
        _ => None,
    }
}
