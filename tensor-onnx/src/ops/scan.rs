//! `Scan`: a loop over the slices of tensors.

use std::sync::Arc;

use tensor_core::Dim;
use tensor_core::prelude::*;

use super::control::{always, build_declared_loop, build_loop};
use super::{Entry, multi};
use crate::data::zero;
use crate::error::{bail, ensure};
use crate::ir::GraphDef;
use crate::{Node, Result};

pub(super) const OPERATORS: &[Entry] = &[multi("Scan", 8, batched_scan).until(8), multi("Scan", 9, scan)];

/// The initial states and the tensors to scan.
fn operands(node: &Node, first: usize) -> Result<(Vec<Expr>, Vec<Expr>)> {
    let (mut states, count) = (node.inputs_from(first)?, node.attr::<usize>("num_scan_inputs")?);
    ensure!((1..=states.len()).contains(&count), Argument, "cannot scan {count} of {} inputs", states.len());
    let scanned = states.split_off(states.len() - count);
    Ok((states, scanned))
}

/// One entry of a list attribute whose default is all zeros.
fn entry(node: &Node, name: &str, index: usize) -> Result<i64> {
    match node.optional_attr::<Vec<i64>>(name)? {
        None => Ok(0),
        Some(list) if index < list.len() => Ok(list[index]),
        Some(list) => bail!(Argument, "{name} is {list:?}, and has no entry {index}"),
    }
}

fn directed(node: &Node, name: &str, index: usize, x: Expr) -> Result<Expr> {
    if entry(node, name, index)? == 0 { Ok(x) } else { x.flip(0) }
}

/// Runs the body on each slice along the first axis of `scanned`.
fn run_body(node: &Node, states: &[Expr], scanned: &[Expr], captured: &[Expr]) -> Result<Vec<Expr>> {
    let (body, len): (Arc<GraphDef>, _) = (node.attr("body")?, scanned[0].dim(0)?);
    // Reshaping checks, now or in the run, that all have the same length.
    let scanned: Vec<Expr> = scanned.iter().map(|x| x.reshape_axes(0..1, [&len])).collect::<Result<_>>()?;
    let (trips, fixed) = (Expr::from_dim(len, DType::I64)?, [&scanned, captured].concat());
    build_declared_loop(&trips, &always(), states, &fixed, &body.outputs, |turn| {
        let (scanned, captured) = turn.fixed.split_at(scanned.len());
        let inputs = [turn.carried.to_vec(), slices(scanned, turn.iteration)?].concat();
        Ok([vec![always()], node.call(&body, &inputs, captured)?].concat())
    })
}

fn slices(tensors: &[Expr], index: &Expr) -> Result<Vec<Expr>> {
    let index = &index.to_dims()?[0];
    tensors.iter().map(|x| x.narrow(0, index, 1)?.squeeze(0)).collect()
}

fn scan(node: &Node) -> Result<Vec<Expr>> {
    let (states, mut scanned) = operands(node, 0)?;
    for (index, x) in scanned.iter_mut().enumerate() {
        *x = directed(node, "scan_input_directions", index, x.move_axis(entry(node, "scan_input_axes", index)?, 0)?)?;
    }
    let mut outputs = run_body(node, &states, &scanned, node.captured())?;
    for (index, y) in outputs[states.len()..].iter_mut().enumerate() {
        *y = directed(node, "scan_output_directions", index, y.clone())?;
        match entry(node, "scan_output_axes", index)? {
            0 => {}
            axis => *y = y.move_axis(0, axis)?,
        }
    }
    Ok(outputs)
}

/// In opset 8 every operand has a batch axis in front, and each sequence of the batch has its own length.
fn batched_scan(node: &Node) -> Result<Vec<Expr>> {
    let (states, scanned) = operands(node, 1)?;
    let (batch, longest) = (scanned[0].dim(0)?, scanned[0].dim(1)?);
    let lengths =
        node.optional(0).cloned().map_or_else(|| Expr::from_dim(longest, DType::I64)?.broadcast_to([&batch]), Ok)?;
    let batched = [&[lengths], &states[..], &scanned].concat();
    build_loop(&Expr::from_dim(batch, DType::I64)?, &always(), &[], &[&batched, node.captured()].concat(), |turn| {
        let (batched, captured) = turn.fixed.split_at(batched.len());
        let mut row = slices(batched, turn.iteration)?;
        let len = row.remove(0).to_dims()?.swap_remove(0);
        let (states, scanned) = row.split_at_mut(states.len());
        let unused = scanned[0].dim(0)? - &len;
        for (index, x) in scanned.iter_mut().enumerate() {
            *x = directed(node, "directions", index, x.narrow(0, 0, &len)?)?;
        }
        let mut outputs = run_body(node, states, scanned, captured)?;
        for y in &mut outputs[states.len()..] {
            let mut padding = vec![(Dim::from(0), Dim::from(0)); y.ndim()?];
            padding[0].1 = unused.max(0);
            *y = y.pad(padding, Expr::from(zero(y.element_type()?)?))?;
        }
        Ok([vec![always()], outputs].concat())
    })
}
