//! Linear models.

use tensor_core::prelude::*;

use super::attributes::{floats_or, one_of, rows};
use super::scores::{Transform, both_sides, class_labels, classified};
use crate::ops::{Entry, multi, op};
use crate::{Node, Result};

pub(in crate::ops) const ML: &[Entry] =
    &[multi("LinearClassifier", 1, classifier), op("LinearRegressor", 1, regressor)];

/// The input times `count` rows of coefficients.
pub(super) fn weighted(node: &Node, count: usize) -> Result<Expr> {
    let weights = one_of(node, &["coefficients"])?.reshape([count as i64, -1])?;
    rows(node, DType::F32)?.matmul(&Expr::from(weights).t()?)
}

fn regressor(node: &Node) -> Result<Expr> {
    Transform::of(node)?.apply(&weighted(node, node.attr_or("targets", 1)?)?.add(floats_or(node, "intercepts", 0.0))?)
}

fn classifier(node: &Node) -> Result<Vec<Expr>> {
    let count = match node.attr_or("intercepts", Vec::<f32>::new())?.len() {
        0 => one_of(node, &["coefficients"])?.len() / rows(node, DType::F32)?.dim(1)?.size()?.max(1),
        count => count,
    };
    let scores = weighted(node, count)?.add(floats_or(node, "intercepts", 0.0))?;
    let scores = if count == 1 && class_labels(node)?.len() == 2 { both_sides(&scores)? } else { scores };
    classified(node, &scores, &scores)
}
