//! Products for mixtures of experts.

use tensor_core::prelude::*;

use crate::error::ensure;
use crate::ops::control::{always, build_loop};
use crate::ops::{Entry, op};
use crate::{Node, Result};

pub(in crate::ops) const OPERATORS: &[Entry] = &[op("GroupedMatMul", 29, grouped_matmul)];

/// One product for each expert, over just the tokens that chose it. No weights are copied.
fn grouped_matmul(node: &Node) -> Result<Expr> {
    let (x, weights, choices) = (node.input(0)?, node.input(1)?, node.input(2)?.cast(DType::I64)?);
    let fits = (x.ndim()?, weights.ndim()?, choices.ndim()?) == (2, 3, 2) && !x.dim(0)?.differs_from(&choices.dim(0)?);
    ensure!(fits, Shape, "tokens {}, weights {} and indices {} do not fit", x.ty(), weights.ty(), choices.ty());
    let weights = if node.attr_or("transB", false)? { weights.t()? } else { weights.clone() };
    let (experts, flat) = (weights.dim(0)?, choices.flatten(0, 1)?);
    let slots = flat.argsort(0, false)?;
    let tokens = slots.div_trunc(Expr::from_dim(choices.dim(1)?.max(1), DType::I64))?;
    // Expert `g` has the sorted slots from `edges[g]` up to `edges[g + 1]`.
    let counts = flat.scalar_like(0)?.broadcast_to([&experts])?.index_add(0, &flat, &flat.full_like(1)?)?;
    let edges = counts.cumsum(0)?.pad([(1, 0)], 0)?;

    let shape = [choices.dim(0)?, choices.dim(1)?, weights.dim(2)?];
    let empty = x.scalar_like(0)?.broadcast_to([flat.dim(0)?, weights.dim(2)?])?;
    let fixed = [x.clone(), weights, slots, tokens, edges];
    let filled = build_loop(&Expr::from_dim(experts, DType::I64)?, &always(), &[empty], &fixed, |turn| {
        let [x, weights, slots, tokens, edges] = std::array::from_fn(|index| &turn.fixed[index]);
        let expert = turn.iteration.to_dims()?.swap_remove(0);
        let range = edges.narrow(0, &expert, 2)?.to_dims()?;
        let own = |list: &Expr| list.narrow(0, &range[0], &range[1] - &range[0]);
        let y = x.index_select(0, &own(tokens)?)?.matmul(&weights.select(0, expert)?)?;
        Ok(vec![always(), turn.carried[0].scatter(0, &own(slots)?.unsqueeze(1)?, &y)?])
    })?;
    let y = filled[0].reshape(shape)?;
    node.optional(3).map_or_else(|| Ok(y.clone()), |bias| y.add(bias.index_select(0, &choices)))
}
