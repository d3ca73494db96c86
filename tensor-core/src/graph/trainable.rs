//! How a model file hands a graph over for training.

use crate::{Graph, Tensor};

/// A model on its way from `tensor_onnx::Model::trainable` to `tensor_autograd::nn::GraphModule`: a graph whose weights
/// are inputs rather than constants.
#[derive(Clone, Debug)]
pub struct TrainableGraph {
    /// It takes the data first, and then one input for each weight. After the model's outputs, it gives the next
    /// value of each weight that is a running statistic.
    #[doc(hidden)]
    pub graph: Graph,
    /// The same without dropout, batch statistics or those last outputs, if that makes a difference.
    #[doc(hidden)]
    pub evaluation: Option<Graph>,
    /// The weights, in the order of their inputs.
    #[doc(hidden)]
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
