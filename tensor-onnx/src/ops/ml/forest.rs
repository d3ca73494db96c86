//! Decision trees, and walking them on the host.

use tensor_core::TensorType;
use tensor_core::prelude::*;

use crate::error::{bail, ensure};
use crate::{Node, Result};

#[derive(Clone)]
pub(super) enum Test {
    AtMost,
    Below,
    AtLeast,
    Above,
    Equal,
    Unequal,
    /// Whether the feature is among these values.
    Member(Box<[f64]>),
}

pub(super) enum Place {
    Split {
        feature: usize,
        test: Test,
        threshold: f64,
        /// Whether NaN passes the test.
        missing_passes: bool,
        /// The next place if the test fails, and if it passes.
        next: [usize; 2],
    },
    /// Targets, each with its weight.
    Leaf(Vec<(usize, f64)>),
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Aggregate {
    Mean,
    Sum,
    Min,
    Max,
}

pub(super) struct Forest {
    pub places: Vec<Place>,
    pub roots: Vec<usize>,
    pub targets: usize,
}

impl Forest {
    /// `[rows, targets]` in `f64`: the aggregate of the leaves that each row of `x` reaches, or 0 if it has none.
    pub fn scores(self, node: &Node, x: &Expr, aggregate: Aggregate) -> Result<Expr> {
        let features = self.check()?;
        node.host([x], TensorType::new(DType::F64, [x.dim(0)?, self.targets.into()]), move |[x]| {
            let (rows, width) = (x.shape()[0], x.shape()[1]);
            ensure!(width >= features, Shape, "the trees read {features} features, but a row has {width}");
            let (x, mut y) = (x.to_vec::<f64>()?, Tensor::zeros(&[rows, self.targets], DType::F64)?);
            let unset = if matches!(aggregate, Aggregate::Min | Aggregate::Max) { f64::NAN } else { 0.0 };
            let count = if aggregate == Aggregate::Mean { self.roots.len() as f64 } else { 1.0 };
            for (row, scores) in y.raw_mut::<f64>()?.0.chunks_mut(self.targets).take(rows).enumerate() {
                scores.fill(unset);
                tensor_core::limits::check()?;
                for &root in &self.roots {
                    for &(target, weight) in self.leaf(root, &x[row * width..])? {
                        scores[target] = match aggregate {
                            Aggregate::Mean | Aggregate::Sum => scores[target] + weight,
                            Aggregate::Min => scores[target].min(weight),
                            Aggregate::Max => scores[target].max(weight),
                        };
                    }
                }
                scores.iter_mut().for_each(|score| *score = if score.is_nan() { 0.0 } else { *score / count });
            }
            Ok(y)
        })
    }

    /// Checks every index, and gives the number of features that the trees read.
    fn check(&self) -> Result<usize> {
        ensure!(self.targets > 0, Argument, "the trees have no target");
        let (mut features, mut links) = (0, self.roots.clone());
        for place in &self.places {
            match place {
                Place::Split { feature, next, .. } => {
                    features = feature.saturating_add(1).max(features);
                    links.extend(next);
                }
                Place::Leaf(weights) => {
                    if let Some((target, _)) = weights.iter().find(|(target, _)| *target >= self.targets) {
                        bail!(Argument, "a leaf is for target {target} of {}", self.targets);
                    }
                }
            }
        }
        ensure!(
            links.iter().all(|&link| link < self.places.len()),
            Argument,
            "a tree leads to a node that is not there"
        );
        Ok(features)
    }

    fn leaf(&self, mut at: usize, row: &[f64]) -> Result<&[(usize, f64)]> {
        for _ in 0..self.places.len() {
            match &self.places[at] {
                Place::Leaf(weights) => return Ok(weights),
                Place::Split { feature, test, threshold, missing_passes, next } => {
                    let value = &row[*feature];
                    let passes = match test {
                        Test::AtMost => value <= threshold,
                        Test::Below => value < threshold,
                        Test::AtLeast => value >= threshold,
                        Test::Above => value > threshold,
                        Test::Equal => value == threshold,
                        Test::Unequal => value != threshold,
                        Test::Member(values) => values.contains(value),
                    };
                    at = next[usize::from(passes || *missing_passes && value.is_nan())];
                }
            }
        }
        bail!(Argument, "a tree has a cycle")
    }
}
