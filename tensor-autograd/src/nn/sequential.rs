//! Layers in a row, and the ones without parameters that go between them.

use tensor_core::Result;

use crate::module;
use crate::module::visits;
use crate::prelude::*;

/// Layers applied in turn, named by their positions.
#[derive(Default)]
pub struct Sequential(Vec<Box<dyn Layer + Send + Sync>>);

visits!([] Sequential, |this, prefix, visit| this.0.visit(prefix, visit), this.0.visit_mut(prefix, visit););

impl Sequential {
    /// No layers yet.
    pub fn new() -> Self {
        Self::default()
    }

    /// Appends a layer.
    pub fn then(mut self, layer: impl Layer + Send + Sync + 'static) -> Self {
        self.0.push(Box::new(layer));
        self
    }
}

impl std::fmt::Debug for Sequential {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "Sequential({} layers)", self.0.len())
    }
}

impl Layer for Sequential {
    fn forward(&self, x: &Var) -> Result<Var> {
        self.0.iter().try_fold(x.clone(), |x, layer| layer.forward(&x))
    }
}

/// The method of the same name, as a layer.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub enum Activation {
    /// `max(x, 0)`.
    Relu,
    /// With this slope below zero.
    LeakyRelu(f64),
    /// The exact GELU.
    Gelu,
    /// `x * sigmoid(x)`.
    Silu,
    /// The logistic function.
    Sigmoid,
    /// The hyperbolic tangent.
    Tanh,
    /// `log(1 + e^x)`.
    Softplus,
    /// Along this axis.
    Softmax(isize),
    /// Along this axis.
    LogSoftmax(isize),
    /// Merges all axes but the first.
    Flatten,
}
module!(Activation {});

impl Layer for Activation {
    fn forward(&self, x: &Var) -> Result<Var> {
        match *self {
            Self::Relu => x.relu(),
            Self::LeakyRelu(slope) => Var::fuse([x], |[x]| x.leaky_relu(slope)),
            Self::Gelu => x.gelu(),
            Self::Silu => x.silu(),
            Self::Sigmoid => x.sigmoid(),
            Self::Tanh => x.tanh(),
            Self::Softplus => Var::fuse([x], |[x]| x.softplus()),
            Self::Softmax(axis) => x.softmax(axis),
            Self::LogSoftmax(axis) => x.log_softmax(axis),
            Self::Flatten => x.flatten(1, -1),
        }
    }
}
