//! Gradients, layers and optimisers.

use std::collections::BTreeMap;

use js_sys::{Array, Function, Promise};
use tensor_autograd::optim::{Optimizer, Schedule};
use tensor_autograd::prelude::*;
use tensor_autograd::{Backward, Gradients, LeafMut};
use tensor_bindings::library::{self, Shared};
use tensor_bindings::lock;
use tensor_core::Result;
use wasm_bindgen::prelude::*;

use crate::handles::{Dense, handle, moved, promise};
use crate::operations::call;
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

/// One of autograd's layers.
#[wasm_bindgen]
pub struct Block(Shared<dyn Layer + Send>);

#[wasm_bindgen]
impl Block {
    /// The layer called `name`, on the wasm backend.
    #[wasm_bindgen(constructor)]
    pub fn new(name: &str, values: Vec<JsValue>) -> Thrown<Self> {
        call(name, values, |args| library::layer(name, &backend::device("wasm")?, args).map(Self))
    }

    /// Applies the layer.
    pub fn forward(&self, x: &Dense) -> Thrown<JsValue> {
        Ok(handle(lock(&self.0).forward(&x.var())?))
    }
}

/// The layers and parameters that JavaScript found in a module of its own, by name.
#[wasm_bindgen]
#[derive(Clone, Default)]
pub struct Members(library::Members);

fn entry(name: &str, value: impl Into<Var>) -> Array {
    Array::of2(&name.into(), &handle(value))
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
        self.0.add(name, layer.0.clone());
    }

    /// Adds a tensor.
    #[wasm_bindgen(js_name = addTensor)]
    pub fn add_tensor(&mut self, name: String, tensor: &Dense) {
        self.0.add(name, tensor.0.clone());
    }

    /// Switches dropout and batch statistics on or off.
    pub fn train(&self, is_training: bool) {
        if is_training { self.0.module().train() } else { self.0.module().eval() }
    }

    /// `[name, tensor]` for each parameter that is trained.
    pub fn parameters(&self) -> Vec<Array> {
        let module = self.0.module();
        let trained = module.parameters().into_iter().filter(|(_, parameter)| parameter.requires_grad());
        trained.map(|(name, parameter)| entry(&name, parameter)).collect()
    }

    /// `[name, tensor]` for each parameter and buffer.
    pub fn state(&self) -> Thrown<Vec<Array>> {
        Ok(self.0.module().state_dict()?.iter().map(|(name, tensor)| entry(name, tensor)).collect())
    }

    /// Sets them all, from a list of names and a list of tensors.
    pub fn load(&self, values: Vec<JsValue>) -> Thrown<()> {
        call("loadStateDict", values, |args| {
            let (names, tensors): (Vec<String>, Vec<Var>) = (args.take("the names")?, args.take("the state")?);
            let state = names.into_iter().zip(tensors).map(|(name, var)| Ok((name, var.tensor()?.clone())));
            self.0.module().load_state_dict(&state.collect::<Result<_>>()?)
        })
    }

    /// Moves them all to a backend.
    pub fn to(&self, name: &str) -> Thrown<Promise> {
        let (members, device, state) = (self.clone(), backend::device(name)?, self.0.module().state_dict()?);
        Ok(promise(async move {
            let mut arrived = BTreeMap::new();
            for (name, tensor) in state {
                arrived.insert(name, moved(tensor, &device).await?);
            }
            members.0.module().visit_mut("", &mut |name, leaf| {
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
        call(name, values, |args| Ok(Self(Optimizer::new(library::method(name, args)?))))
    }

    /// Takes a step, with the learning rate times `factor`.
    pub fn step(&mut self, members: &Members, gradients: &Grads, factor: f64) -> Thrown<()> {
        self.0.set_schedule(Schedule::Linear { from: factor, to: factor, steps: 0 });
        Ok(self.0.step(&mut members.0.module(), &gradients.0)?)
    }
}
