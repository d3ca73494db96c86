//! Mixtures of experts, with float or quantised weights.
//!
//! Tokens are sorted by the experts that they chose. Each expert is a branch with constant weights of its own, so it is
//! read and packed when a token first chooses it, and costs nothing in a run where none does.

use std::ops::Range;

use tensor_core::Dim;
use tensor_core::op::{BlockFormat, Op};
use tensor_core::prelude::*;

use super::state::only_defaults;
use crate::error::{bail, ensure};
use crate::ops::control::build_branch;
use crate::ops::quant::blocked::unpack;
use crate::ops::{Entry, op};
use crate::{Node, Result};

pub(in crate::ops) const CONTRIB: &[Entry] = &[op("MoE", 1, mixture), op("QMoE", 1, mixture)];

/// An expert's matrices, in the order of the node's inputs: the first layer, the second, and any linear half of the first.
const UP: usize = 0;
const DOWN: usize = 1;
const LINEAR: usize = 2;

/// Inputs that only the quantised form has.
const FIRST_ZEROS: usize = 11;
const ROUTER_WEIGHTS: usize = 14;

/// The most experts in a layer. Each adds its ops to the graph.
const MAX_EXPERTS: usize = 4096;

fn is_quantised(node: &Node) -> bool {
    node.op_type() == "QMoE"
}

fn mixture(node: &Node) -> Result<Expr> {
    only_defaults(node, &[("use_sparse_mixer", 0)])?;
    let kind = node.attr_or("quant_type", "int".to_owned())?;
    ensure!(kind == "int", Unsupported, "{kind} experts are for CUDA: export the model for the CPU");
    ensure!(node.attr_or("weights_prepacked", 0)? != 1, Unsupported, "the weights are packed for CUDA");
    let (given, experts) = (node.input(0)?, node.input(2)?.dim(0)?.size()?);
    ensure!(
        (1..=MAX_EXPERTS).contains(&experts),
        Unsupported,
        "there must be 1 to {MAX_EXPERTS} experts, not {experts}"
    );
    let x = given.flatten(0, -2)?.cast(given.element_type()?.accumulator())?;
    let (choices, shares) = route(node, &x, experts)?;

    // Expert `e` has the sorted slots from `edges[e]` up to `edges[e + 1]`.
    let slots = choices.argsort(0, false)?;
    let counts = choices.scalar_like(0)?.broadcast_to([experts])?.index_add(0, &choices, &choices.full_like(1)?)?;
    let tokens = slots.div_trunc(node.attr_or("k", 1i64)?)?;
    let values = [x.full_like(0)?, x, tokens, shares.index_select(0, &slots)?, counts.cumsum(0)?.pad([(1, 0)], 0)?];
    let weights = (0..node.input_count()).map(|index| node.optional(index).filter(|_| index >= 2).cloned());
    let values = Vec::from_iter(values.into_iter().chain(weights.map(|input| input.unwrap_or_else(unused))));
    visit(node, 0..experts, &values)?.reshape(given.dims()?)?.cast(given.element_type()?)
}

fn unused() -> Expr {
    Tensor::scalar(false).into()
}

/// The experts that each token chooses, and their shares of its result, each as one list.
fn route(node: &Node, x: &Expr, experts: usize) -> Result<(Expr, Expr)> {
    let per_expert = |input: &Expr| input.cast(x.element_type()?)?.reshape([x.dim(0)?, experts.into()]);
    let (scores, count) = (per_expert(node.input(1)?)?, node.attr_or("k", 1usize)?);
    ensure!((1..=experts).contains(&count), Argument, "k must be from 1 to {experts}, but is {count}");
    let (best, choices) = scores.topk(count, 1, true)?;
    // ONNX Runtime's CPU kernel for quantised experts always normalises, so files that leave it unsaid rely on that.
    let by_default = is_quantised(node) && node.optional(ROUTER_WEIGHTS).is_none();
    let normalises = node.attr_or("normalize_routing_weights", by_default)?;
    let shares = match node.optional(ROUTER_WEIGHTS) {
        Some(weights) => {
            let chosen = per_expert(weights)?.gather(1, &choices)?;
            let total = chosen.sum(1, true)?;
            if normalises { total.eq(0)?.where_(0, &chosen / &total)? } else { chosen }
        }
        None if normalises => best.softmax(1)?,
        None => scores.softmax(1)?.gather(1, &choices)?,
    };
    Ok((choices.flatten(0, 1)?, shares.flatten(0, 1)?))
}

/// Adds the results of some experts to the sum so far. Halving the range passes over many idle ones with one test.
///
/// The values are the sum, the tokens' features, each sorted slot's token and share, the edges, and the node's inputs.
fn visit(node: &Node, experts: Range<usize>, values: &[Expr]) -> Result<Expr> {
    let edge = |values: &[Expr], at: usize| values[4].narrow(0, at, 1);
    let is_chosen = edge(values, experts.start)?.lt(edge(values, experts.end))?.reshape([0; 0])?;
    let add_results = |values: &[Expr]| {
        let ([sum, x, tokens, shares, edges], inputs) = (std::array::from_fn(|at| &values[at]), &values[5..]);
        if experts.len() > 1 {
            let middle = experts.start.midpoint(experts.end);
            let sum = visit(node, experts.start..middle, values)?;
            return Ok(vec![visit(node, middle..experts.end, &[&[sum], &values[1..]].concat())?]);
        }
        let range = edges.narrow(0, experts.start, 2)?.to_dims()?;
        let own = |list: &Expr| list.narrow(0, &range[0], &range[1] - &range[0]);
        let y = Expert { node, inputs, number: experts.start }.apply(&x.index_select(0, &own(tokens)?)?)?;
        Ok(vec![sum.index_add(0, &own(tokens)?, &y.mul(own(shares)?.unsqueeze(1))?)?])
    };
    let sum = build_branch(&is_chosen, values, add_results, |values| Ok(vec![values[0].clone()]))?;
    sum[0].reshape_axes(0..2, values[0].dims()?)
}

struct Expert<'a> {
    node: &'a Node<'a>,
    /// The node's inputs, as this branch sees them.
    inputs: &'a [Expr],
    number: usize,
}

impl Expert<'_> {
    /// This expert's part of an input.
    fn part(&self, input: usize) -> Result<Option<Expr>> {
        self.node.optional(input).map(|_| self.inputs[input].select(0, self.number)).transpose()
    }

    /// One of the matrices and its bias, applied to `x`, if the node has it.
    fn layer(&self, layer: usize, x: &Expr) -> Result<Option<Expr>> {
        let inputs = if is_quantised(self.node) { 3 } else { 2 };
        let (first, dtype) = (2 + layer * inputs, x.element_type()?);
        let Some(weights) = self.part(first)? else { return Ok(None) };
        let y = match (is_quantised(self.node), self.part(first + 1)?) {
            (true, Some(scales)) => self.multiply_codes(layer, x, &weights, &scales.cast(dtype)?)?,
            (true, None) => bail!(Argument, "input {} is required", first + 1),
            (false, _) => x.cast(weights.element_type()?)?.matmul(&weights.t()?)?.cast(dtype)?,
        };
        self.part(first + inputs - 1)?.map_or_else(|| Ok(y.clone()), |bias| y.add(bias.cast(dtype))).map(Some)
    }

    fn multiply_codes(&self, layer: usize, x: &Expr, codes: &Expr, scales: &Expr) -> Result<Expr> {
        let (node, columns) = (self.node, codes.dim(0)?);
        let bits =
            node.attr_or(&format!("fc{}_expert_weight_bits", layer + 1), node.attr_or("expert_weight_bits", 4)?)?;
        ensure!(matches!(bits, 2 | 4 | 8), Unsupported, "experts must have 2, 4 or 8 bits, not {bits}");
        // With one scale for each column, the whole column is a block.
        let by_blocks = scales.ndim()? == 2;
        let scales = scales.reshape([&columns, &(-1).into()])?;
        let (blocks, depth) = (scales.dim(1)?, codes.dim(1)? * (8 / bits));
        let block = depth.div_floor(blocks.max(1)).size()?;
        let zeros = self.part(FIRST_ZEROS + layer)?.map(|zeros| {
            let zeros = unpack(&zeros, bits)?.narrow(-1, 0, if by_blocks { &blocks } else { &columns })?;
            zeros.reshape([&columns, &blocks])?.cast(x.element_type()?)
        });
        let (x, codes) = (x.reshape_axes(1..2, [depth])?, codes.reshape([columns, blocks, Dim::from(-1)])?);
        let format = BlockFormat { bits, block, int8_activations: node.attr_or("accuracy_level", 0)? == 4 };
        Expr::apply(
            Op::BlockMatMul(format),
            &Vec::from_iter([&x, &codes, &scales].into_iter().chain(&zeros.transpose()?)),
        )
    }

    fn apply(&self, x: &Expr) -> Result<Expr> {
        let required = |layer: usize, x: &Expr| {
            self.layer(layer, x)?.ok_or_else(|| crate::Error::Argument("an expert needs two matrices".into()))
        };
        let (node, up) = (self.node, required(UP, x)?);
        let name = node.attr_or("activation_type", "relu".to_owned())?;
        let (gate, linear) = match (self.layer(LINEAR, x)?, node.attr_or("swiglu_fusion", 0)?) {
            (None, 2) if name.ends_with("glu") => (up.chunk(1, 2)?.swap_remove(0), up.chunk(1, 2)?.pop()),
            (None, _) if name.ends_with("glu") => (up.slice(1, 0, i64::MAX, 2)?, Some(up.slice(1, 1, i64::MAX, 2)?)),
            (linear, _) => (up, linear),
        };
        let activated = match (name.as_str(), &linear) {
            ("swiglu", Some(linear)) => return required(DOWN, &swiglu(node, &gate, linear)?),
            ("relu", _) => gate.relu()?,
            ("relu2", _) => gate.relu()?.square()?,
            ("gelu" | "geglu", _) => gate.gelu_tanh()?,
            ("silu", _) => gate.silu()?,
            ("identity", _) => gate,
            _ => bail!(Argument, "{name:?} is not an activation of experts"),
        };
        required(DOWN, &linear.map_or_else(|| Ok(activated.clone()), |linear| activated.mul(linear))?)
    }
}

fn swiglu(node: &Node, gate: &Expr, linear: &Expr) -> Result<Expr> {
    let (limit, alpha) = (node.attr_or("swiglu_limit", f64::INFINITY)?, node.attr_or("activation_alpha", 1.0)?);
    let swish = |gate: &Expr| gate.mul((gate * alpha).sigmoid());
    let limits_last = node.attr_or("swiglu_limit_after_activation", false)?;
    let gate = if limits_last { swish(gate)?.minimum(limit)? } else { swish(&gate.minimum(limit)?)? };
    gate.mul(linear.clamp(-limit, limit)? + node.attr_or("activation_beta", 0.0)?)
}
