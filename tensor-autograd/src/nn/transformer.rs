//! A layer of a transformer.

use tensor_core::Result;

use super::{Activation, Dropout, LayerNorm, Linear, MultiheadAttention};
use crate::module;
use crate::prelude::*;

/// PyTorch's `TransformerEncoderLayer` with `batch_first`: self-attention and then two dense layers, each part with a
/// residual connection and a norm. With `self_attn.causal` it is a layer of a language model.
#[derive(Debug)]
#[non_exhaustive]
pub struct TransformerLayer {
    /// The attention.
    pub self_attn: MultiheadAttention,
    /// The dense layer that widens.
    pub linear1: Linear,
    /// The dense layer that narrows again.
    pub linear2: Linear,
    /// The attention's norm.
    pub norm1: LayerNorm,
    /// The dense layers' norm.
    pub norm2: LayerNorm,
    /// Between the dense layers; ReLU at first.
    pub activation: Activation,
    /// Whether each norm comes before its part, and not after the residual sum; false at first.
    pub norm_first: bool,
    dropout: Dropout,
}
module!(TransformerLayer { self_attn, linear1, linear2, norm1, norm2, dropout });

impl TransformerLayer {
    /// A layer of `size` features, with `hidden` between its dense layers, and a dropout of 0.1.
    pub fn new(size: usize, heads: usize, hidden: usize) -> Result<Self> {
        let layer = Self {
            self_attn: MultiheadAttention::new(size, heads)?,
            linear1: Linear::new(size, hidden)?,
            linear2: Linear::new(hidden, size)?,
            norm1: LayerNorm::new(&[size])?,
            norm2: LayerNorm::new(&[size])?,
            activation: Activation::Relu,
            norm_first: false,
            dropout: Dropout::new(0.0)?,
        };
        layer.with_dropout(0.1)
    }

    /// The layer with this probability for all its dropout, that of the attention's weights too.
    pub fn with_dropout(mut self, probability: f64) -> Result<Self> {
        self.dropout = Dropout::new(probability)?;
        self.self_attn.dropout = self.dropout.clone();
        Ok(self)
    }

    /// Applies the layer to `[batch, length, size]`, with a mask as for [`MultiheadAttention::attend`].
    pub fn run(&self, x: &Var, mask: Option<&Var>) -> Result<Var> {
        let x = self.residual(x, &self.norm1, &|x| self.self_attn.attend_to_self(x, mask))?;
        self.residual(&x, &self.norm2, &|x| {
            self.linear2.forward(&self.dropout.forward(&self.activation.forward(&self.linear1.forward(x)?)?)?)
        })
    }

    fn residual(&self, x: &Var, norm: &LayerNorm, part: &dyn Fn(&Var) -> Result<Var>) -> Result<Var> {
        if self.norm_first {
            return x.add(self.dropout.forward(&part(&norm.forward(x)?)?));
        }
        norm.forward(&x.add(self.dropout.forward(&part(x)?))?)
    }
}

impl Layer for TransformerLayer {
    fn forward(&self, x: &Var) -> Result<Var> {
        self.run(x, None)
    }
}
