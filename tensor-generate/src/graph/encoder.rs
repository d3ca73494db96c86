//! Graphs that run once on a whole input: encoders, and embeddings in a file of their own.

use tensor_core::prelude::*;
use tensor_onnx::{Model, ModelFile, ValueInfo};

use super::{Values, fitted, ids, zeros};
use crate::{Options, Result};

/// What an encoder's input takes for `[sequences, length]` tokens, of which `mask` has 1 for those that are no padding.
pub fn token_input(input: &ValueInfo, tokens: &Tensor, mask: &Tensor) -> Result<Tensor> {
    match input.name.as_str() {
        name if name.ends_with("input_ids") => fitted(input, tokens.clone()),
        name if name.ends_with("attention_mask") => fitted(input, mask.clone()),
        "token_type_ids" => fitted(input, Tensor::zeros(tokens.shape(), DType::I64)?),
        "position_ids" => fitted(input, Tensor::iota(tokens.shape()[1])?.broadcast_to(tokens.shape())?),
        // The features of pictures or sounds, of which there are none.
        _ => zeros(input, |_| 0),
    }
}

#[derive(Debug)]
pub(crate) struct Encoder(Model);

impl Encoder {
    pub fn new(file: &ModelFile, device: &Device, options: &Options) -> Result<Self> {
        Model::new(file, device, &options.model).map(Self)
    }

    pub fn takes_tokens(&self) -> bool {
        self.0.inputs().iter().any(|input| input.name.ends_with("input_ids"))
    }

    pub fn gives(&self, name: &str) -> bool {
        self.0.outputs().iter().any(|output| output.name == name)
    }

    /// The outputs for sequences of one length.
    pub fn read(&self, tokens: &[u32], sequences: usize) -> Result<Values> {
        let tokens = ids(tokens, sequences)?;
        let mask = Tensor::ones(tokens.shape(), DType::I64)?;
        self.run(|input| token_input(input, &tokens, &mask))
    }

    /// The outputs of a graph with one input.
    #[cfg(feature = "speech")]
    pub fn read_features(&self, features: &Tensor) -> Result<Values> {
        self.run(|input| fitted(input, features.clone()))
    }

    fn run(&self, value: impl Fn(&ValueInfo) -> Result<Tensor>) -> Result<Values> {
        let inputs = self.0.inputs().iter().map(|input| Ok((&input.name, value(input)?)));
        let outputs = self.0.run(inputs.collect::<Result<Vec<_>>>()?)?;
        outputs.into_iter().map(|(name, value)| Ok((name, value.into_tensor()?))).collect()
    }
}
