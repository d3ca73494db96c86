//! Layers, losses and optimisers.

use tensor_autograd::loss::{Combine, Loss};
use tensor_autograd::nn;
use tensor_autograd::optim::{Adam, Method, Sgd};
use tensor_autograd::prelude::*;
use tensor_core::Result;

use super::arguments::{Arguments, choose, unknown};
use super::dense::convolution;
use super::members::{Shared, shared};

/// A loss, of a prediction and a target.
pub fn loss(name: &str, args: &mut Arguments) -> Result<Var> {
    let (x, target): (Var, Var) = (args.take("the prediction")?, args.take("the target")?);
    let ways = [("mean", Combine::Mean), ("sum", Combine::Sum), ("none", Combine::None)];
    let mut loss = Loss::new().combine(choose("the reduction", &args.take::<String>("the reduction")?, &ways)?);
    if let Some(weights) = args.take::<Option<Var>>("the weights")? {
        loss = loss.weights(weights);
    }
    if let Some(index) = args.take("the index to ignore")? {
        loss = loss.ignore_index(index);
    }
    if let Some(smoothing) = args.take("the label smoothing")? {
        loss = loss.label_smoothing(smoothing);
    }
    match name {
        "mse" => loss.mse(&x, target),
        "l1" => loss.l1(&x, target),
        "bce" => loss.bce(&x, target),
        "bce_with_logits" => loss.bce_with_logits(&x, target),
        "nll" => loss.nll(&x, target),
        "cross_entropy" => loss.cross_entropy(&x, target),
        _ => unknown(),
    }
}

/// The layer called `name`, on `device`.
pub fn layer(name: &str, device: &Device, args: &mut Arguments) -> Result<Shared<dyn Layer + Send>> {
    let layer: Shared<dyn Layer + Send> = match name {
        "Linear" => {
            let layer = nn::Linear::new(args.take("inputs")?, args.take("outputs")?)?;
            shared(if args.take("bias")? { layer } else { layer.without_bias() })
        }
        "Conv" | "ConvTranspose" => {
            let (inputs, outputs) = (args.take("inputs")?, args.take("outputs")?);
            let window: Vec<usize> = args.take("the window")?;
            let geometry = [args.take("stride")?, args.take("padding")?, args.take("dilation")?, args.take("groups")?];
            let conv = convolution(window.len(), geometry);
            let layer = nn::Convolution::with_window(inputs, outputs, &window, conv, name != "Conv")?;
            shared(if args.take("bias")? { layer } else { layer.without_bias() })
        }
        "Embedding" => shared(nn::Embedding::new(args.take("the count")?, args.take("the size")?)?),
        "LayerNorm" => shared(nn::LayerNorm::new(&args.shape()?)?),
        "RmsNorm" => shared(nn::RmsNorm::new(&args.shape()?)?),
        "BatchNorm" => shared(nn::BatchNorm::new(args.take("channels")?)?),
        "Dropout" => shared(nn::Dropout::new(args.take("the probability")?)?),
        "Lstm" => {
            let (inputs, hidden) = (args.take("inputs")?, args.take("hidden")?);
            shared(nn::Lstm::new(inputs, hidden, args.take("layers")?, args.take("bidirectional")?)?)
        }
        "SelfAttention" => {
            let mut layer = nn::MultiheadAttention::new(args.take("the size")?, args.take("heads")?)?;
            layer.causal = args.take("causal")?;
            shared(layer)
        }
        // The npm package has no class for the rest, and so leaves their code out.
        _ if cfg!(target_family = "wasm") => return unknown(),
        "GroupNorm" => shared(nn::GroupNorm::new(args.take("groups")?, args.take("channels")?)?),
        "Gru" => {
            let (inputs, hidden) = (args.take("inputs")?, args.take("hidden")?);
            shared(nn::Gru::new(inputs, hidden, args.take("layers")?, args.take("bidirectional")?)?)
        }
        "TransformerLayer" => {
            let layer = nn::TransformerLayer::new(args.take("the size")?, args.take("heads")?, args.take("hidden")?)?;
            let mut layer = layer.with_dropout(args.take("the dropout")?)?;
            let activations =
                [("relu", nn::Activation::Relu), ("gelu", nn::Activation::Gelu), ("silu", nn::Activation::Silu)];
            layer.activation = choose("the activation", &args.take::<String>("the activation")?, &activations)?;
            (layer.norm_first, layer.self_attn.causal) = (args.take("norm_first")?, args.take("causal")?);
            shared(layer)
        }
        _ => return unknown(),
    };
    crate::lock(&layer).move_to(device)?;
    Ok(layer)
}

/// The optimiser's method called `name`.
pub fn method(name: &str, args: &mut Arguments) -> Result<Method> {
    let (rate, decay) = (args.take("the rate")?, args.take("the weight decay")?);
    if name == "Sgd" {
        let (sgd, momentum) = (Sgd::new(rate).weight_decay(decay), args.take("the momentum")?);
        return Ok(if args.take("nesterov")? { sgd.nesterov(momentum) } else { sgd.momentum(momentum) }.into());
    }
    let adam = if name == "AdamW" { Adam::adamw(rate) } else { Adam::new(rate) }.weight_decay(decay);
    Ok(adam.betas(args.take("a beta")?, args.take("a beta")?).epsilon(args.take("epsilon")?).into())
}
