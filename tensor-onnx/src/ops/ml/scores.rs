//! From a model's raw `[rows, classes]` scores to its outputs.

use std::f64::consts::{PI, SQRT_2};

use tensor_core::prelude::*;

use super::attributes::one_of;
use crate::{Node, Result};

/// Scores nearer to 0 than this count as absent.
const ZERO_SCORE: f64 = 1e-7;

/// The constant of Winitzki's formula for the inverse error function, which is good to 0.2%. Other runtimes use it,
/// and exact values would disagree with theirs.
const WINITZKI: f64 = 0.147;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Transform {
    None,
    Softmax,
    Logistic,
    SoftmaxZero,
    Probit,
}

impl Transform {
    /// In the order of their numbers in `TreeEnsemble`.
    pub const ALL: [(&str, Self); 5] = [
        ("NONE", Self::None),
        ("SOFTMAX", Self::Softmax),
        ("LOGISTIC", Self::Logistic),
        ("SOFTMAX_ZERO", Self::SoftmaxZero),
        ("PROBIT", Self::Probit),
    ];

    pub fn of(node: &Node) -> Result<Self> {
        node.choice("post_transform", &Self::ALL)
    }

    pub fn apply(self, scores: &Expr) -> Result<Expr> {
        match self {
            Self::None => Ok(scores.clone()),
            Self::Softmax => scores.softmax(1),
            Self::Logistic => scores.sigmoid(),
            Self::SoftmaxZero => {
                let is_present = scores.abs()?.gt(ZERO_SCORE)?;
                is_present.where_(is_present.where_(scores, f64::NEG_INFINITY)?.softmax(1), 0)
            }
            Self::Probit => {
                let x = scores * 2 - 1;
                let log = ((1 - &x) * (1 + &x)).log()?;
                let centre = &log / 2 + 2.0 / (PI * WINITZKI);
                ((centre.square()? - log / WINITZKI).sqrt()? - centre).sqrt()?.mul(x.sign()? * SQRT_2)
            }
        }
    }
}

pub(super) fn class_labels(node: &Node) -> Result<Tensor> {
    one_of(node, &["classlabels_strings", "classlabels_ints", "classlabels_int64s"])
}

/// The two columns for a binary classifier's one margin.
pub(super) fn both_sides(margin: &Expr) -> Result<Expr> {
    Expr::concat(&[&margin.neg()?, margin], 1)
}

/// A classifier's outputs: the label that `ranking` puts first in each row, and the transformed scores.
pub(super) fn classified(node: &Node, ranking: &Expr, scores: &Expr) -> Result<Vec<Expr>> {
    let labels = Expr::from(class_labels(node)?).index_select(0, &ranking.argmax(1, false)?)?;
    Ok(vec![labels, Transform::of(node)?.apply(scores)?.cast(DType::F32)?])
}
