//! Losses for classification.

use tensor_core::prelude::*;

use crate::error::ensure;
use crate::ops::cast::in_float;
use crate::ops::{Entry, multi, op};
use crate::{Node, Result};

pub(in crate::ops) const OPERATORS: &[Entry] = &[
    op("NegativeLogLikelihoodLoss", 12, |node| in_float(node.input(0)?, |x| negative_log_likelihood(node, x))),
    multi("SoftmaxCrossEntropyLoss", 12, cross_entropy),
];

fn cross_entropy(node: &Node) -> Result<Vec<Expr>> {
    let dtype = node.input(0)?.element_type()?;
    let log_probabilities = node.input(0)?.cast(dtype.accumulator())?.log_softmax(1)?;
    Ok(vec![negative_log_likelihood(node, &log_probabilities)?.cast(dtype)?, log_probabilities.cast(dtype)?])
}

fn negative_log_likelihood(node: &Node, log_probabilities: &Expr) -> Result<Expr> {
    let (targets, dtype) = (node.input(1)?.cast(DType::I64)?, log_probabilities.element_type()?);
    let fits = targets.ndim()? + 1 == log_probabilities.ndim()?;
    ensure!(fits, Shape, "the targets {} do not fit {}", targets.ty(), log_probabilities.ty());
    let counts = match node.optional_attr::<i64>("ignore_index")? {
        Some(ignored) => targets.ne(ignored)?,
        None => Expr::from(Tensor::scalar(true)).broadcast_to(targets.dims()?)?,
    };
    let classes = counts.where_(&targets, 0)?;
    let weights = match node.optional(2) {
        Some(weights) => counts.where_(weights.cast(dtype)?.index_select(0, &classes), 0)?,
        None => counts.cast(dtype)?,
    };
    let losses = counts.where_(-log_probabilities.gather(1, &classes.unsqueeze(1)?)?.squeeze(1)? * &weights, 0)?;
    let total = losses.sum(.., false)?;
    node.choice("reduction", &[("mean", total.div(weights.sum(.., false))?), ("sum", total), ("none", losses)])
}
