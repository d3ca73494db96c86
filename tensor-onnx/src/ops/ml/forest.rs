//! Decision trees, as a model describes them.

use smallvec::SmallVec;
use tensor_core::TensorType;
use tensor_core::prelude::*;

use super::walk::Walker;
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
    Leaf(SmallVec<[(usize, f64); 1]>),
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
        let (features, targets) = (self.check()?, self.targets);
        let walker = Walker::new(self, aggregate)?;
        node.host([x], TensorType::new(DType::F64, [x.dim(0)?, targets.into()]), move |[x]| {
            let (rows, width) = (x.shape()[0], x.shape()[1]);
            ensure!(width >= features, Shape, "the trees read {features} features, but a row has {width}");
            let mut y = Tensor::zeros(&[rows, targets], DType::F64)?;
            walker.score(
                x.device(),
                x.contiguous()?.as_slice()?,
                width,
                &mut y.raw_mut::<f64>()?.0[..rows * targets],
            )?;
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
}
