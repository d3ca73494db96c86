//! The usual modules. Names, defaults and initialisation are PyTorch's, and parameters are `f32` on the host until
//! [`Module::move_to`](crate::Module::move_to). A `Vec` is a module list, and a `BTreeMap` a module dictionary.

mod attention;
mod conv;
mod dropout;
mod graph;
mod linear;
mod norm;
mod recurrent;
mod sequential;
mod transformer;

use tensor_core::Result;
use tensor_core::op::{Binary, Fused, Instr, Op};
use tensor_core::prelude::*;

pub use attention::MultiheadAttention;
pub use conv::{Convolution, Pooling};
pub use dropout::Dropout;
pub use graph::GraphModule;
pub use linear::{Embedding, Linear, SparseEmbedding};
pub use norm::{BatchNorm, GroupNorm, LayerNorm, RmsNorm};
pub use recurrent::{Gru, Lstm, LstmState};
pub use sequential::{Activation, Sequential};
pub use transformer::TransformerLayer;

use crate::{Var, with_generator};

/// A parameter drawn evenly from `-bound..bound`. Its axes lie in memory in `order`, which is best made that of its
/// gradient, so that neither the optimiser nor the forward pass has to transpose it.
fn uniform(shape: &[usize], bound: f64, order: &[usize]) -> Result<Var> {
    let values = with_generator(|generator| generator.uniform(shape, -bound, bound, DType::F32))?;
    let mut back: Vec<usize> = (0..order.len()).collect();
    back.sort_unstable_by_key(|&place| order[place]);
    Ok(Var::parameter(values.permute(order)?.contiguous()?.permute(back)?))
}

/// PyTorch's default bound for the weights and bias of a unit with this many inputs.
fn default_bound(fan_in: usize) -> f64 {
    (fan_in.max(1) as f64).sqrt().recip()
}

/// A product with its bias added in the same pass.
fn biased(op: Op, x: &Var, weights: &Var, bias: Option<&Var>) -> Result<Var> {
    let Some(bias) = bias else { return Var::apply(op, &[x, weights]) };
    let add = [Instr::Input(0), Instr::Input(1), Instr::Binary(Binary::Add, 0, 1)].into();
    // A traced graph is left for the compiler to fuse.
    if x.tensor().is_err() {
        return Var::apply(op, &[x, weights])?.add(bias);
    }
    Var::apply(Fused::new(op, 2).then(add, 1).into(), &[x, weights, bias])
}
