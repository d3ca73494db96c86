//! Branches and loops. Core runs closed graphs, so what a subgraph captures becomes its inputs.

use std::collections::HashMap;
use std::sync::Arc;

use tensor_core::internal::TypeExt;
use tensor_core::op::Loop;
use tensor_core::prelude::*;
use tensor_core::{Dim, Graph, TensorType, Type};

use super::{Entry, multi};
use crate::data::zero;
use crate::error::{bail, ensure};
use crate::ir::GraphDef;
use crate::{Error, Node, Result, ValueInfo, ValueType};

pub(super) const OPERATORS: &[Entry] = &[multi("If", 1, branch), multi("Loop", 1, repeat)];

/// Values from around a subgraph, as it sees them.
struct Closure {
    /// The values that are not constants.
    outside: Vec<Expr>,
    /// The subgraph's input for each of those.
    inputs: Vec<Expr>,
    /// For every value, its input or the constant itself.
    inside: Vec<Expr>,
}

impl Closure {
    fn over(values: &[Expr]) -> Result<Self> {
        let mut closure = Self { outside: Vec::new(), inputs: Vec::new(), inside: Vec::new() };
        // Sizes that are equal outside stay equal inside.
        #[expect(clippy::mutable_key_type, reason = "a size hashes by a key that never changes")]
        let mut symbols: HashMap<Dim, Dim> = HashMap::new();
        let mut inner_size = |size: &Dim| match size.known() {
            Some(_) => size.clone(),
            None => symbols.entry(size.clone()).or_insert_with(|| Dim::symbol("?")).clone(),
        };
        for value in values {
            if value.is_constant() {
                closure.inside.push(value.clone());
                continue;
            }
            let input = Expr::input(match typed(value)? {
                Type::Tensor(ty) => TensorType::new(ty.dtype, ty.shape.iter().map(&mut inner_size)).into(),
                other => other.loosened(),
            });
            closure.outside.push(value.clone());
            closure.inputs.push(input.clone());
            closure.inside.push(input);
        }
        Ok(closure)
    }
}

/// A value's type. Waiting for an unknown one lets the whole subgraph be compiled for it.
fn typed(value: &Expr) -> Result<&Type> {
    ensure!(*value.ty() != Type::Unknown, Unresolved, "the type of an operand");
    Ok(value.ty())
}

fn scalar(value: &Expr) -> Result<Expr> {
    // Core checks a condition of unknown type when it reads it.
    if *value.ty() == Type::Unknown { Ok(value.clone()) } else { value.reshape([0; 0]) }
}

fn branch(node: &Node) -> Result<Vec<Expr>> {
    let condition = node.input(0)?.reshape([0; 0])?;
    let branches: [Arc<GraphDef>; 2] = [node.attr("then_branch")?, node.attr("else_branch")?];
    if condition.is_constant() {
        return node.call(&branches[usize::from(!condition.value()?.item::<bool>()?)], &[], node.captured());
    }
    let closure = Closure::over(node.captured())?;
    // A branch that cannot run on inputs of these shapes is an error only in a run that takes it.
    let failing = |error: Error, like: &[Expr]| {
        let types = like.iter().map(|output| output.ty().loosened()).collect();
        node.host_values(&[], types, move |_| Err(error.clone()))
    };
    let (yes, no) = match branches.map(|branch| node.call(&branch, &[], &closure.inside)) {
        [Ok(yes), Ok(no)] => (yes, no),
        [Err(error), _] | [_, Err(error)] if matches!(error.root(), Error::Limit(_)) => return Err(error),
        [Ok(yes), Err(error)] => (yes.clone(), failing(error, &yes)?),
        [Err(error), Ok(no)] => (failing(error, &no)?, no),
        [Err(error), Err(_)] => return Err(error),
    };
    condition.branch(Graph::new(closure.inputs.clone(), yes)?, Graph::new(closure.inputs, no)?, &closure.outside)
}

/// Runs `yes` on `values` if `condition` holds, and else `no`.
pub(super) fn build_branch(
    condition: &Expr,
    values: &[Expr],
    yes: impl FnOnce(&[Expr]) -> Result<Vec<Expr>>,
    no: impl FnOnce(&[Expr]) -> Result<Vec<Expr>>,
) -> Result<Vec<Expr>> {
    if condition.is_constant() {
        return if condition.value()?.item()? { yes(values) } else { no(values) };
    }
    let closure = Closure::over(values)?;
    let graph = |outputs| Graph::new(closure.inputs.clone(), outputs);
    condition.branch(graph(yes(&closure.inside)?)?, graph(no(&closure.inside)?)?, &closure.outside)
}

/// What the body of a loop starts from.
pub(super) struct Turn<'a> {
    pub iteration: &'a Expr,
    pub proceed: &'a Expr,
    pub carried: &'a [Expr],
    pub fixed: &'a [Expr],
}

/// Whether two types agree in all but their unknown sizes.
fn alike(a: &Type, b: &Type) -> bool {
    match (a, b) {
        (Type::Tensor(a), Type::Tensor(b)) => {
            a.dtype == b.dtype && a.shape.iter().map(Dim::known).eq(b.shape.iter().map(Dim::known))
        }
        (Type::Sequence(a), Type::Sequence(b)) | (Type::Optional(a), Type::Optional(b)) => alike(a, b),
        _ => a == b,
    }
}

/// A loop whose `body` gives whether to go on, the carried values and the scanned ones. It gives the last two.
pub(super) fn build_loop(
    trips: &Expr,
    proceed: &Expr,
    carried: &[Expr],
    fixed: &[Expr],
    body: impl Fn(&Turn) -> Result<Vec<Expr>>,
) -> Result<Vec<Expr>> {
    build_declared_loop(trips, proceed, carried, fixed, &[], body)
}

/// As [`build_loop`]. `declared` ends on what the model says of the scanned values, which is all that is known of their
/// shapes after no turn.
pub(super) fn build_declared_loop(
    trips: &Expr,
    proceed: &Expr,
    carried: &[Expr],
    fixed: &[Expr],
    declared: &[ValueInfo],
    body: impl Fn(&Turn) -> Result<Vec<Expr>>,
) -> Result<Vec<Expr>> {
    let closure = Closure::over(fixed)?;
    let mut types: Vec<Type> = carried.iter().map(|value| Ok(typed(value)?.loosened())).collect::<Result<_>>()?;
    // Each round widens the type of a carried value that the body changes, until none does.
    loop {
        let counters = [DType::I64, DType::Bool].map(|dtype| Type::from(TensorType::new(dtype, [0; 0])));
        let inputs: Vec<Expr> = counters.into_iter().chain(types.iter().cloned()).map(Expr::input).collect();
        let mut outputs =
            body(&Turn { iteration: &inputs[0], proceed: &inputs[1], carried: &inputs[2..], fixed: &closure.inside })?;
        let Some(updated) = outputs.get(1..=carried.len()) else {
            bail!(Argument, "the body gives {} outputs, too few to carry {} values", outputs.len(), carried.len());
        };
        let widened: Vec<Type> = types.iter().zip(updated).map(|(ty, value)| ty.join(value.ty())).collect();
        if types.iter().zip(&widened).all(|(a, b)| alike(a, b)) {
            outputs[0] = scalar(&outputs[0])?;
            let body = Graph::new([inputs, closure.inputs].concat(), outputs)?;
            let operands = [&[trips.reshape([0; 0])?, proceed.reshape([0; 0])?], carried, &closure.outside].concat();
            return run_or_skip(Loop { body, carried: carried.len() }, &operands, declared);
        }
        types = widened;
    }
}

/// The element type and the sizes of a scanned value that no turn has made, if its declaration or its lowering tell.
/// A size that neither knows is 0.
fn unseen_item(lowered: &Type, declared: Option<&ValueInfo>) -> Option<(DType, Vec<usize>)> {
    let stated = declared.and_then(ValueInfo::shape);
    let Type::Tensor(ty) = lowered else {
        return Some((declared?.dtype()?, stated?.iter().map(|size| size.fixed().unwrap_or(0)).collect()));
    };
    let stated = stated.filter(|stated| stated.len() == ty.shape.len());
    let size = |axis: usize| ty.shape[axis].size().ok().or_else(|| stated?[axis].fixed()).unwrap_or(0);
    Some((ty.dtype, (0..ty.shape.len()).map(size).collect()))
}

/// Applies a loop. If the declarations add to what core knows of the scanned values, a branch serves a run of no turns.
fn run_or_skip(repeated: Loop, operands: &[Expr], declared: &[ValueInfo]) -> Result<Vec<Expr>> {
    let (carried, scanned) = (repeated.carried, &repeated.body.outputs()[1 + repeated.carried..]);
    let declared = &declared[declared.len().saturating_sub(scanned.len())..];
    let items = |declared: &[ValueInfo]| -> Option<Vec<_>> {
        scanned.iter().enumerate().map(|(index, item)| unseen_item(item.ty(), declared.get(index))).collect()
    };
    let Some(items) = items(declared).filter(|informed| Some(informed) != items(&[]).as_ref()) else {
        return Expr::repeat_while(repeated, operands);
    };
    let skip = |operands: &[Expr]| {
        let no_items =
            |(dtype, sizes): &(DType, Vec<usize>)| Expr::from(zero(*dtype)?).broadcast_to([&[0], &sizes[..]].concat());
        operands[2..][..carried].iter().cloned().map(Ok).chain(items.iter().map(no_items)).collect()
    };
    let runs = operands[0].gt(0)?.and(&operands[1])?;
    build_branch(&runs, operands, |operands| Expr::repeat_while(repeated, operands), skip)
}

pub(super) fn always() -> Expr {
    Tensor::scalar(true).into()
}

fn repeat(node: &Node) -> Result<Vec<Expr>> {
    let body: Arc<GraphDef> = node.attr("body")?;
    let trips = node.optional(0).cloned().unwrap_or_else(|| Tensor::scalar(i64::MAX).into());
    let proceed = node.optional(1).cloned().unwrap_or_else(always);
    // Some bodies declare the iteration number and the condition as vectors of one.
    let as_declared = |index: usize, value: &Expr| match body.inputs.get(index).map(|input| &input.ty) {
        Some(ValueType::Tensor { shape: Some(shape), .. }) => value.along(0, shape.len()),
        _ => Ok(value.clone()),
    };
    build_declared_loop(&trips, &proceed, &node.inputs_from(2)?, node.captured(), &body.outputs, |turn| {
        let inputs = [&[as_declared(0, turn.iteration)?, as_declared(1, turn.proceed)?], turn.carried].concat();
        let mut outputs = node.call(&body, &inputs, turn.fixed)?;
        // A counted loop with no condition ignores its body's.
        if let (Some(_), None, Some(condition)) = (node.optional(0), node.optional(1), outputs.first_mut()) {
            *condition = always();
        }
        Ok(outputs)
    })
}
