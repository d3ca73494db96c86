//! How large a model is, and how much arithmetic one run takes.

use std::collections::{BTreeMap, HashMap, HashSet};

use tensor_core::op::Op;
use tensor_core::{Dim, Expr};

use super::infer::{Facts, Trust, analyse};
use super::simplify::constant_value;
use super::walk::{self, standard_op};
use crate::data::dtype_of;
use crate::proto::NodeProto;
use crate::{ModelFile, ValueType};

/// The totals of a model, subgraphs included.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Cost {
    /// The elements of its initialisers. Codes that share a byte count one each.
    pub parameters: u64,
    /// The bytes that those and its Constant nodes take.
    pub bytes: u64,
    /// The number of nodes of each operator, whose name starts with its domain if that is not the default one.
    pub operators: BTreeMap<String, usize>,
    /// Twice the multiply-adds of its matrix products, convolutions and attention.
    pub flops: u64,
    /// Whether `flops` is only a lower bound, since some size, branch or trip count depends on the inputs.
    pub is_lower_bound: bool,
}

/// Counts a model's parameters, operators and arithmetic. Give named sizes their values first, with
/// [`fix_sizes`](super::fix_sizes).
pub fn cost(file: &ModelFile) -> Cost {
    let mut cost = Cost::default();
    let Some(graph) = &file.outline().graph else { return cost };
    let nodes = walk::all_nodes(&graph.node);
    for node in &nodes {
        let name = if standard_op(node).is_empty() {
            format!("{}.{}", node.domain(), node.op_type())
        } else {
            node.op_type().into()
        };
        *cost.operators.entry(name).or_default() += 1;
    }
    let graphs = nodes.iter().flat_map(|node| walk::subgraphs(node)).chain([graph]);
    let stored = graphs.flat_map(|graph| {
        graph.initializer.iter().chain(graph.sparse_initializer.iter().flat_map(|sparse| &sparse.values))
    });
    let packed: HashMap<&str, u64> = nodes.iter().flat_map(|node| codes_per_byte(node)).collect();
    let constants: Vec<_> = nodes.iter().filter_map(|node| constant_value(node)).collect();
    for (tensor, is_parameter) in
        stored.map(|tensor| (tensor, true)).chain(constants.iter().map(|tensor| (tensor, false)))
    {
        let count = tensor.dims.iter().fold(1u64, |count, &size| count.saturating_mul(size.try_into().unwrap_or(0)));
        let bits = dtype_of(tensor.data_type().into()).map_or(0, |dtype| dtype.bits() as u64);
        let each = packed.get(tensor.name()).filter(|_| bits == 8).map_or(1, |&each| each);
        cost.parameters = cost.parameters.saturating_add(if is_parameter { count.saturating_mul(each) } else { 0 });
        cost.bytes = cost.bytes.saturating_add(count.saturating_mul(bits).div_ceil(8));
    }
    // The facts of a call's body are not kept, so the calls are made part of the graph.
    let mut flat = file.clone();
    cost.is_lower_bound = super::inline_functions(&mut flat).is_err();
    cost.flops = in_graph(&analyse(&flat, Trust::Inputs).facts, &mut cost.is_lower_bound);
    cost
}

/// The weights of a node that are packed into bytes, and how many are in each.
fn codes_per_byte(node: &NodeProto) -> impl Iterator<Item = (&str, u64)> {
    let (inputs, attribute): (&[usize], _) = match node.op_type() {
        "MatMulNBits" | "MatMulBnb4" => (&[1], "bits"),
        "GatherBlockQuantized" => (&[0], "bits"),
        "QMoE" => (&[2, 5, 8], "expert_weight_bits"),
        _ => (&[], ""),
    };
    let bits = walk::int_or(node, attribute, 4).clamp(1, 8) as u64;
    inputs.iter().map(move |&index| (walk::input(node, index), 8 / bits))
}

fn in_graph(facts: &Facts, is_lower_bound: &mut bool) -> u64 {
    let is_opaque = |ty: &ValueType| matches!(ty, ValueType::Unknown | ValueType::Tensor { shape: None, .. });
    *is_lower_bound |= !facts.inner.is_empty() || facts.values.values().any(|fact| is_opaque(&fact.ty));
    in_exprs(facts.values.values().map(|fact| &fact.expr).collect(), is_lower_bound)
}

fn in_exprs(mut pending: Vec<&Expr>, is_lower_bound: &mut bool) -> u64 {
    let (mut seen, mut total) = (HashSet::new(), 0u64);
    while let Some(expr) = pending.pop() {
        // All the outputs of a loop lead to the same body.
        let body = if let Op::Loop(repeat) = expr.op() { Some(&repeat.body) } else { None };
        if expr.is_constant() || !seen.insert(body.map_or(expr.id(), |body| body.inputs()[0].id())) {
            continue;
        }
        pending.extend(expr.inputs());
        let flops = match body {
            Some(body) => {
                let trips = expr.inputs()[0]
                    .value()
                    .and_then(|trips| trips.item::<i64>())
                    .ok()
                    .filter(|&trips| trips < i64::MAX);
                let each = in_exprs(body.outputs().iter().collect(), is_lower_bound);
                trips.map(|trips| each.saturating_mul(trips.max(0) as u64))
            }
            None => multiply_adds(expr).and_then(|count| count.known()).map(|count| 2 * count.max(0) as u64),
        };
        *is_lower_bound |= flops.is_none();
        total = total.saturating_add(flops.unwrap_or(0));
    }
    total
}

fn multiply_adds(expr: &Expr) -> Option<Dim> {
    fn shape(expr: &Expr) -> Option<&[Dim]> {
        Some(&expr.ty().as_tensor().ok()?.shape)
    }
    let operand = |index: usize| shape(expr.inputs().get(index)?);
    Some(match expr.op() {
        Op::MatMul | Op::IntMatMul | Op::BlockMatMul(_) | Op::TableMatMul { .. } => {
            Dim::product(shape(expr)?) * operand(0)?.last()?
        }
        Op::Conv(_) | Op::IntConv(_) => Dim::product(shape(expr)?) * Dim::product(operand(1)?.get(1..)?),
        Op::ConvTranspose(_) => Dim::product(operand(0)?) * Dim::product(operand(1)?.get(1..)?),
        Op::Attention(_) => (Dim::product(operand(0)?) + Dim::product(shape(expr)?)) * operand(1)?.get(2)?,
        _ => 0.into(),
    })
}
