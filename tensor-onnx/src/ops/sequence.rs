//! Sequences of tensors.

use std::sync::Arc;

use tensor_core::internal::TypeExt;
use tensor_core::prelude::*;
use tensor_core::{Dim, Sequence, TensorType, Type, Value, limits};

use super::control::{always, build_loop};
use super::{Entry, multi, op};
use crate::error::{bail, ensure};
use crate::ir::GraphDef;
use crate::{Node, Result};

pub(super) const OPERATORS: &[Entry] = &[
    op("ConcatFromSequence", 11, concat),
    op("SequenceAt", 11, |node| at(node, node.input(0)?, node.input(1)?)),
    op("SequenceConstruct", 11, |node| construct(node, &node.inputs_from(0)?)),
    op("SequenceEmpty", 11, |node| construct(node, &[])),
    op("SequenceErase", 11, erase),
    op("SequenceInsert", 11, |node| insert(node, node.input(0)?, node.input(1)?, node.optional(2))),
    op("SequenceLength", 11, |node| length(node, node.input(0)?)),
    multi("SequenceMap", 17, map),
    op("SplitToSequence", 11, split),
];

fn sequence_of(item: Type) -> Type {
    Type::Sequence(Box::new(item))
}

fn item_type(sequence: &Expr) -> Result<Type> {
    match sequence.ty() {
        Type::Sequence(item) => Ok(item.loosened()),
        Type::Unknown => Ok(Type::Unknown),
        other => bail!(DType, "expected a sequence, but got {other}"),
    }
}

/// Takes the items of the first value.
fn items(values: &mut Vec<Value>) -> Result<Sequence> {
    match values.remove(0) {
        Value::Sequence(items) => Ok(items),
        other => bail!(DType, "expected a sequence, but got {}", other.ty()),
    }
}

/// Containers do not nest, so that a loop cannot make a value too deep to free or too large to copy.
fn check_item(item: &Type) -> Result<()> {
    ensure!(!matches!(item, Type::Sequence(_) | Type::Optional(_)), DType, "a sequence cannot hold {item}");
    Ok(())
}

/// A position among `len` items, which counts from the end if negative and is below `end`. The default is the last.
fn position(value: Option<&Value>, len: usize, end: usize) -> Result<usize> {
    let given = match value {
        Some(value) => value.as_tensor()?.cast(DType::I64)?.item::<i64>()?,
        None => end as i64 - 1,
    };
    let index = if given < 0 { given + len as i64 } else { given };
    ensure!((0..end as i64).contains(&index), Index, "position {given} is out of range for a sequence of {len}");
    Ok(index as usize)
}

fn construct(node: &Node, items: &[Expr]) -> Result<Expr> {
    items.iter().try_for_each(|item| check_item(item.ty()))?;
    let item = items.iter().map(|item| item.ty().loosened()).reduce(|a, b| a.join(&b));
    node.rearrange(items, sequence_of(item.unwrap_or(Type::Unknown)), |items| {
        items.iter().try_for_each(|item| check_item(&item.ty()))?;
        Ok(Value::Sequence(items.into()))
    })
}

fn length(node: &Node, sequence: &Expr) -> Result<Expr> {
    node.rearrange(std::slice::from_ref(sequence), TensorType::new(DType::I64, [0; 0]).into(), |mut values| {
        Ok(Tensor::scalar(items(&mut values)?.len() as i64).into())
    })
}

fn at(node: &Node, sequence: &Expr, index: &Expr) -> Result<Expr> {
    node.rearrange(&[sequence.clone(), index.clone()], item_type(sequence)?, |mut values| {
        let items = items(&mut values)?;
        Ok(items[position(values.first(), items.len(), items.len())?].clone())
    })
}

fn insert(node: &Node, sequence: &Expr, item: &Expr, index: Option<&Expr>) -> Result<Expr> {
    check_item(item.ty())?;
    let inputs: Vec<Expr> = [sequence, item].into_iter().chain(index).cloned().collect();
    node.rearrange(&inputs, sequence_of(item_type(sequence)?.join(item.ty())), |mut values| {
        let mut items = items(&mut values)?;
        let index = position(values.get(1), items.len(), items.len() + 1)?;
        check_item(&values[0].ty())?;
        items.insert(index, values.swap_remove(0));
        Ok(Value::Sequence(items))
    })
}

fn erase(node: &Node) -> Result<Expr> {
    let inputs: Vec<Expr> = [node.input(0)?].into_iter().chain(node.optional(1)).cloned().collect();
    node.rearrange(&inputs, sequence_of(item_type(&inputs[0])?), |mut values| {
        let mut items = items(&mut values)?;
        items.remove(position(values.first(), items.len(), items.len())?);
        Ok(Value::Sequence(items))
    })
}

fn concat(node: &Node) -> Result<Expr> {
    let (sequence, axis, stacks) = (node.input(0)?, node.attr::<i64>("axis")?, node.attr_or("new_axis", false)?);
    let ty = match item_type(sequence)? {
        Type::Tensor(item) => {
            let part = Expr::input(item);
            let part = if stacks { part.unsqueeze(axis)? } else { part };
            let mut ty = part.tensor_type()?;
            ty.shape[part.axis(axis)?] = Dim::unknown();
            ty.into()
        }
        _ => Type::Unknown,
    };
    node.rearrange(std::slice::from_ref(sequence), ty, move |mut values| {
        let items = items(&mut values)?;
        let parts: Vec<&Tensor> = items.iter().map(Value::as_tensor).collect::<Result<_>>()?;
        Ok(if stacks { Tensor::stack(&parts, axis)? } else { join(&parts, axis)? }.into())
    })
}

/// As in `Concat`, a part that adds nothing along the axis need not agree with the others.
fn join(parts: &[&Tensor], axis: i64) -> Result<Tensor> {
    let adds_nothing = |part: &Tensor| part.axis(axis).is_ok_and(|axis| part.shape()[axis] == 0);
    let filled: Vec<&Tensor> = parts.iter().copied().filter(|part| !adds_nothing(part)).collect();
    Tensor::concat(if filled.is_empty() { &parts[..parts.len().min(1)] } else { &filled }, axis)
}

/// The lengths of the parts of an axis of `size`, from a list of them or from one length for all but the last.
fn part_lengths(split: Option<&Value>, size: usize) -> Result<Vec<i64>> {
    let split = split.map_or(Ok(Tensor::scalar(1i64)), |split| split.as_tensor()?.cast(DType::I64))?;
    let check_count = |parts: usize| limits::check_room((parts as u64).saturating_mul(size_of::<Value>() as u64));
    if split.rank() > 0 {
        return check_count(split.len()).and_then(|()| split.to_vec());
    }
    let each = split.item::<i64>()?;
    ensure!(each > 0, Argument, "cannot split into parts of length {each}");
    let step = usize::try_from(each).unwrap_or(usize::MAX);
    check_count(size / step)?;
    Ok((0..size as i64).step_by(step).map(|start| each.min(size as i64 - start)).collect())
}

fn split(node: &Node) -> Result<Expr> {
    let x = node.input(0)?;
    let axis = x.axis(node.attr_or("axis", 0)?)?;
    let drops_axis = node.optional(1).is_none() && !node.attr_or("keepdims", true)?;
    let mut item = x.tensor_type()?;
    item.shape[axis] = if node.optional(1).is_some() { Dim::unknown() } else { 1.into() };
    if drops_axis {
        item.shape.remove(axis);
    }
    let inputs: Vec<Expr> = [x].into_iter().chain(node.optional(1)).cloned().collect();
    node.rearrange(&inputs, sequence_of(Type::from(item).loosened()), move |values| {
        let x = values[0].as_tensor()?;

        let parts = x.split(axis, part_lengths(values.get(1), x.shape()[axis])?)?;
        let item = |part: Tensor| Ok(if drops_axis { part.squeeze(axis)? } else { part }.into());
        Ok(Value::Sequence(parts.into_iter().map(item).collect::<Result<_>>()?))
    })
}

fn map(node: &Node) -> Result<Vec<Expr>> {
    let (body, inputs): (Arc<GraphDef>, _) = (node.attr("body")?, node.inputs_from(0)?);
    let results = vec![construct(node, &[])?; body.outputs.len()];
    build_loop(&length(node, node.input(0)?)?, &always(), &results, &[&inputs, node.captured()].concat(), |turn| {
        let (inputs, captured) = turn.fixed.split_at(inputs.len());
        let argument = |input: &Expr| match input.ty() {
            Type::Sequence(_) => at(node, input, turn.iteration),
            _ => Ok(input.clone()),
        };
        let outputs = node.call(&body, &inputs.iter().map(argument).collect::<Result<Vec<_>>>()?, captured)?;
        let grown = turn.carried.iter().zip(&outputs).map(|(result, output)| insert(node, result, output, None));
        [Ok(always())].into_iter().chain(grown).collect()
    })
}
