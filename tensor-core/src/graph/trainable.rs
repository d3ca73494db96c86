//! How a model file hands a graph over for training.

use crate::{Graph, Tensor};

/// A model on its way from `tensor_onnx::Model::trainable` to `tensor_autograd::nn::GraphModule`: a graph whose weights
/// are inputs rather than constants.
#[derive(Clone, Debug)]
pub struct TrainableGraph {
    /// It takes the data first, and then one input for each weight.
    #[doc(hidden)]
    pub graph: Graph,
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
}
