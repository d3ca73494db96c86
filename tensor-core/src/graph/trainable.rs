//! How a model file hands a graph over for training.

use crate::{Graph, Tensor};

/// A model on its way from `tensor_onnx::Model::trainable` to `tensor_autograd::nn::GraphModule`: a graph whose weights
/// are inputs rather than constants.
#[derive(Clone, Debug)]
pub struct TrainableGraph(TrainableParts);

#[doc(hidden)]
impl From<TrainableParts> for TrainableGraph {
    fn from(parts: TrainableParts) -> Self {
        Self(parts)
    }
}

#[doc(hidden)]
impl From<TrainableGraph> for TrainableParts {
    fn from(graph: TrainableGraph) -> Self {
        graph.0
    }
}

/// What a [`TrainableGraph`] holds.
#[derive(Clone, Debug)]
pub struct TrainableParts {
    /// It takes the data first, and then one input for each weight. After the model's outputs, it gives the next
    /// value of each weight that is a running statistic.
    pub graph: Graph,
    /// The same without dropout, batch statistics or those last outputs, if that makes a difference.
    pub evaluation: Option<Graph>,
    /// The weights, in the order of their inputs.
    pub weights: Vec<Weight>,
}

/// One weight of a [`TrainableGraph`].
#[derive(Clone, Debug)]
pub struct Weight {
    /// Its name in the model.
    pub name: String,
    /// Its first value.
    pub value: Tensor,
    /// Whether it is to be trained rather than frozen.
    pub is_trained: bool,
    /// Whether it is a running statistic, which each forward pass in training replaces.
    pub is_statistic: bool,
}
