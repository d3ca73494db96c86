//! Gradients, layers, losses and optimisers.

use std::cell::{RefCell, RefMut};
use std::collections::BTreeMap;
use std::rc::Rc;

use js_sys::{Array, Function, Promise};
use tensor_autograd::loss::{Combine, Loss};
use tensor_autograd::optim::{Adam, Optimizer, Schedule, Sgd};
use tensor_autograd::prelude::*;
use tensor_autograd::{Backward, Gradients, Leaf, LeafMut, nn};
use tensor_core::Result;
use wasm_bindgen::prelude::*;

use crate::arguments::{Arguments, unknown};
use crate::dense::convolution;
use crate::handles::{Dense, handle, moved, promise};
use crate::{Thrown, backend};

/// The gradients of one backward pass.
#[wasm_bindgen]
pub struct Grads(Gradients);

#[wasm_bindgen]
impl Grads {
    /// Differentiates `output`.
    #[wasm_bindgen(constructor)]
    pub fn new(output: &Dense, retain: bool, differentiable: bool) -> Thrown<Self> {
        let options = if retain { Backward::default().retain() } else { Backward::default() };
        Ok(Self(output.var().backward_with(if differentiable { options.differentiable() } else { options })?))
    }

    /// The gradient of a parameter, if it has one.
    pub fn get(&self, parameter: &Dense) -> JsValue {
        self.0.var(&parameter.var()).map_or(JsValue::UNDEFINED, handle)
    }

    /// Limits each element.
    #[wasm_bindgen(js_name = clipValue)]
    pub fn clip_value(&mut self, limit: f64) -> Thrown<()> {
        Ok(self.0.clip_value(limit)?)
    }
}

/// Calls `body` without recording.
#[wasm_bindgen(js_name = noGrad)]
pub fn no_grad(body: &Function) -> Result<JsValue, JsValue> {
    tensor_autograd::no_grad(|| body.call0(&JsValue::UNDEFINED))
}

/// A loss, of a prediction and a target.
#[wasm_bindgen]
pub fn loss(name: &str, values: Vec<JsValue>) -> Thrown<JsValue> {
    Arguments::with(name, values, |args| {
        let (x, target): (Var, Var) = (args.take("the prediction")?, args.take("the target")?);
        let ways = [("mean", Combine::Mean), ("sum", Combine::Sum), ("none", Combine::None)];
        let mut loss = Loss::new().combine(args.choice("the reduction", &ways)?);
        if let Some(weights) = args.take::<Option<Var>>("the weights")? {
            loss = loss.weights(weights);
        }
        if let Some(index) = args.take("ignoreIndex")? {
            loss = loss.ignore_index(index);
        }
        Ok(handle(match name {
            "mse" => loss.mse(&x, target),
            "l1" => loss.l1(&x, target),
            "bce" => loss.bce(&x, target),
            "bceWithLogits" => loss.bce_with_logits(&x, target),
            "nll" => loss.nll(&x, target),
            "crossEntropy" => loss.cross_entropy(&x, target),
            _ => unknown(),
        }?))
    })
}

/// One of autograd's layers.
#[wasm_bindgen]
pub struct Block(Rc<RefCell<dyn Layer>>);

fn block(mut layer: impl Layer + 'static) -> Result<Block> {
    layer.move_to(&backend::device("wasm")?)?;
    Ok(Block(Rc::new(RefCell::new(layer))))
}

#[wasm_bindgen]
impl Block {
    /// The layer called `name`, on the wasm backend.
    #[wasm_bindgen(constructor)]
    pub fn new(name: &str, values: Vec<JsValue>) -> Thrown<Self> {
        Arguments::with(name, values, |args| match name {
            "Linear" => {
                let layer = nn::Linear::new(args.take("inputs")?, args.take("outputs")?)?;
                block(if args.take("bias")? { layer } else { layer.without_bias() })
            }
            "Conv" | "ConvTranspose" => {
                let (inputs, outputs) = (args.take("inputs")?, args.take("outputs")?);
                let window: Vec<usize> = args.take("the window")?;
                let conv = convolution(window.len(), args)?;
                let layer = nn::Convolution::with_window(inputs, outputs, &window, conv, name != "Conv")?;
                block(if args.take("bias")? { layer } else { layer.without_bias() })
            }
            "Embedding" => block(nn::Embedding::new(args.take("the count")?, args.take("the size")?)?),
            "LayerNorm" => block(nn::LayerNorm::new(&args.shape()?)?),
            "RmsNorm" => block(nn::RmsNorm::new(&args.shape()?)?),
            "BatchNorm" => block(nn::BatchNorm::new(args.take("channels")?)?),
            "Dropout" => block(nn::Dropout::new(args.take("the probability")?)?),
            "Lstm" => {
                let (inputs, hidden) = (args.take("inputs")?, args.take("hidden")?);
                block(nn::Lstm::new(inputs, hidden, args.take("layers")?, args.take("bidirectional")?)?)
            }
            "SelfAttention" => {
                let mut layer = nn::MultiheadAttention::new(args.take("the size")?, args.take("heads")?)?;
                layer.causal = args.take("causal")?;
                block(layer)
            }
            _ => unknown(),
        })
    }

    /// Applies the layer.
    pub fn forward(&self, x: &Dense) -> Thrown<JsValue> {
        Ok(handle(self.0.borrow().forward(&x.var())?))
    }
}

/// The layers and parameters that JavaScript found in a module of its own, by name. Each is there once.
#[wasm_bindgen]
#[derive(Clone, Default)]
pub struct Members(Vec<(String, Rc<RefCell<dyn Module>>)>);

struct Borrowed<'a>(Vec<(&'a str, RefMut<'a, dyn Module + 'static>)>);

impl Module for Borrowed<'_> {
    fn visit<'a>(&'a self, prefix: &str, visit: &mut dyn FnMut(&str, Leaf<'a>)) {
        self.0.iter().for_each(|(name, member)| member.visit(&Leaf::join(prefix, name), visit));
    }

    fn visit_mut<'a>(&'a mut self, prefix: &str, visit: &mut dyn FnMut(&str, LeafMut<'a>)) {
        self.0.iter_mut().for_each(|(name, member)| member.visit_mut(&Leaf::join(prefix, name), visit));
    }
}

fn entry(name: &str, value: impl Into<Var>) -> Array {
    Array::of2(&name.into(), &handle(value))
}

impl Members {
    fn module(&self) -> Borrowed<'_> {
        Borrowed(self.0.iter().map(|(name, member)| (name.as_str(), member.borrow_mut())).collect())
    }
}

#[wasm_bindgen]
impl Members {
    /// None yet.
    #[wasm_bindgen(constructor)]
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds a layer.
    #[wasm_bindgen(js_name = addLayer)]
    pub fn add_layer(&mut self, name: String, layer: &Block) {
        self.0.push((name, layer.0.clone()));
    }

    /// Adds a tensor.
    #[wasm_bindgen(js_name = addTensor)]
    pub fn add_tensor(&mut self, name: String, tensor: &Dense) {
        self.0.push((name, tensor.0.clone()));
    }

    /// Switches dropout and batch statistics on or off.
    pub fn train(&self, is_training: bool) {
        if is_training { self.module().train() } else { self.module().eval() }
    }

    /// `[name, tensor]` for each parameter that is trained.
    pub fn parameters(&self) -> Vec<Array> {
        let module = self.module();
        let trained = module.parameters().into_iter().filter(|(_, parameter)| parameter.requires_grad());
        trained.map(|(name, parameter)| entry(&name, parameter)).collect()
    }

    /// `[name, tensor]` for each parameter and buffer.
    pub fn state(&self) -> Thrown<Vec<Array>> {
        Ok(self.module().state_dict()?.iter().map(|(name, tensor)| entry(name, tensor)).collect())
    }

    /// Sets them all, from a list of names and a list of tensors.
    pub fn load(&self, values: Vec<JsValue>) -> Thrown<()> {
        Arguments::with("loadStateDict", values, |args| {
            let (names, tensors): (Vec<String>, Vec<Var>) = (args.take("the names")?, args.take("the state")?);
            let state = names.into_iter().zip(tensors).map(|(name, var)| Ok((name, var.tensor()?.clone())));
            self.module().load_state_dict(&state.collect::<Result<_>>()?)
        })
    }

    /// Moves them all to a backend.
    pub fn to(&self, name: &str) -> Thrown<Promise> {
        let (members, device, state) = (self.clone(), backend::device(name)?, self.module().state_dict()?);
        Ok(promise(async move {
            let mut arrived = BTreeMap::new();
            for (name, tensor) in state {
                arrived.insert(name, moved(tensor, &device).await?);
            }
            members.module().visit_mut("", &mut |name, leaf| {
                let old = match leaf {
                    LeafMut::Parameter(parameter) => parameter.tensor_mut().ok(),
                    LeafMut::Buffer(tensor) => Some(tensor),
                    _ => None,
                };
                old.into_iter().zip(arrived.get(name)).for_each(|(old, new)| *old = new.clone());
            });
            Ok(JsValue::UNDEFINED)
        }))
    }
}

/// An optimiser.
#[wasm_bindgen]
pub struct Stepper(Optimizer);

#[wasm_bindgen]
impl Stepper {
    /// The method called `name`.
    #[wasm_bindgen(constructor)]
    pub fn new(name: &str, values: Vec<JsValue>) -> Thrown<Self> {
        Arguments::with(name, values, |args| {
            let (rate, decay) = (args.take("the rate")?, args.take("weightDecay")?);
            if name == "Sgd" {
                let (sgd, momentum) = (Sgd::new(rate).weight_decay(decay), args.take("the momentum")?);
                let sgd = if args.take("nesterov")? { sgd.nesterov(momentum) } else { sgd.momentum(momentum) };
                return Ok(Self(Optimizer::new(sgd)));
            }
            let adam = if name == "AdamW" { Adam::adamw(rate) } else { Adam::new(rate) }.weight_decay(decay);
            let adam = adam.betas(args.take("a beta")?, args.take("a beta")?).epsilon(args.take("epsilon")?);
            Ok(Self(Optimizer::new(adam)))
        })
    }

    /// Takes a step, with the learning rate times `factor`.
    pub fn step(&mut self, members: &Members, gradients: &Grads, factor: f64) -> Thrown<()> {
        self.0.set_schedule(Schedule::Linear { from: factor, to: factor, steps: 0 });
        Ok(self.0.step(&mut members.module(), &gradients.0)?)
    }
}
