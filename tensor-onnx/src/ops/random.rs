//! Random tensors. A node with a seed gives the same series of results each time its model is loaded. In
//! training, all draw from the trainer's generator instead.

use std::hash::{BuildHasher, RandomState};
use std::sync::{Mutex, PoisonError};

use tensor_core::internal::Draw;
use tensor_core::op::CustomOp;
use tensor_core::prelude::*;
use tensor_core::{Dim, Generator, TensorType, Value};

use super::{Entry, multi, op};
use crate::error::ensure;
use crate::{Node, Result};

pub(super) const OPERATORS: &[Entry] = &[
    op("Bernoulli", 15, bernoulli),
    multi("Dropout", 1, dropout),
    op("Multinomial", 7, multinomial),
    op("RandomNormal", 1, |node| normal(node, stated(node)?)),
    op("RandomNormalLike", 1, |node| normal(node, like_input(node)?)),
    op("RandomUniform", 1, |node| uniform(node, stated(node)?)),
    op("RandomUniformLike", 1, |node| uniform(node, like_input(node)?)),
];

struct Random {
    name: String,
    generator: Mutex<Generator>,
    draw: Box<Draw>,
}

impl CustomOp for Random {
    fn name(&self) -> &str {
        &self.name
    }

    fn run(&self, inputs: Vec<Value>) -> Result<Vec<Value>> {
        let mut generator = self.generator.lock().unwrap_or_else(PoisonError::into_inner);
        Ok(vec![(self.draw)(&mut generator, inputs[0].as_tensor()?)?.into()])
    }

    fn as_draw(&self) -> Option<&Draw> {
        Some(&*self.draw)
    }

    fn is_pure(&self) -> bool {
        false
    }
}

/// A tensor that `draw` makes anew from `input` on every run.
fn drawn(
    node: &Node,
    input: Expr,
    ty: TensorType,
    draw: impl Fn(&mut Generator, &Tensor) -> Result<Tensor> + Send + Sync + 'static,
) -> Result<Expr> {
    // The standard library keys its hash tables with the system's entropy.
    let seed = node.optional_attr("seed")?.map_or_else(default_seed, f64::to_bits);
    let op = Random { name: node.op_type().into(), generator: Mutex::new(Generator::new(seed)), draw: Box::new(draw) };
    Ok(Expr::custom(op, &[input], vec![ty.into()])?.swap_remove(0))
}

type Distribution = fn(&mut Generator, &[usize], f64, f64, DType) -> Result<Tensor>;

fn noise(node: &Node, ty: TensorType, distribution: Distribution, [a, b]: [f64; 2]) -> Result<Expr> {
    let dtype = ty.dtype;
    drawn(node, Expr::from_dims(&ty.shape)?, ty, move |generator, shape| {
        let shape: Vec<usize> =
            shape.to_vec::<i64>()?.iter().map(|size| Dim::from(size).size()).collect::<Result<_>>()?;
        distribution(generator, &shape, a, b, dtype)
    })
}

fn stated(node: &Node) -> Result<TensorType> {
    Ok(TensorType::new(node.attr_or("dtype", DType::F32)?, node.attr::<Vec<usize>>("shape")?))
}

fn like_input(node: &Node) -> Result<TensorType> {
    let TensorType { dtype, shape } = node.input(0)?.tensor_type()?;
    Ok(TensorType { dtype: node.attr_or("dtype", dtype)?, shape })
}

fn normal(node: &Node, ty: TensorType) -> Result<Expr> {
    noise(node, ty, Generator::normal, [node.attr_or("mean", 0.0)?, node.attr_or("scale", 1.0)?])
}

fn uniform(node: &Node, ty: TensorType) -> Result<Expr> {
    noise(node, ty, Generator::uniform, [node.attr_or("low", 0.0)?, node.attr_or("high", 1.0)?])
}

/// Bools in the shape of the node's input, each true with the given probability.
fn chance(node: &Node, probability: &Expr) -> Result<Expr> {
    let ty = TensorType::new(probability.element_type()?.accumulator(), node.input(0)?.dims()?);
    let threshold = probability.cast(ty.dtype);
    noise(node, ty, Generator::uniform, [0.0, 1.0])?.lt(threshold)
}

fn bernoulli(node: &Node) -> Result<Expr> {
    chance(node, node.input(0)?)?.cast(like_input(node)?.dtype)
}

fn multinomial(node: &Node) -> Result<Expr> {
    let (logits, count) = (node.input(0)?, node.attr_or("sample_size", 1usize)?);
    ensure!(logits.ndim()? == 2, Shape, "expected [batch, classes], but got {}", logits.ty());
    let ty = TensorType::new(DType::I64, [logits.dim(0)?, count.into()]);
    let weights = logits.cast(logits.element_type()?.accumulator())?.softmax(1)?;
    let classes = drawn(node, weights, ty, move |generator, weights| generator.multinomial(weights, count, true));
    classes?.cast(node.attr_or("dtype", DType::I32)?)
}

fn dropout(node: &Node) -> Result<Vec<Expr>> {
    let x = node.input(0)?;
    let dtype = x.element_type()?;
    if node.is_evaluating || node.optional(2).is_none() || node.int(2)? == 0 {
        let mask = Expr::from(Tensor::ones(&[], if node.opset() < 10 { dtype } else { DType::Bool })?);
        return Ok(vec![x.clone(), mask.broadcast_to(x.dims()?)?]);
    }
    let ratio = node.optional(1).cloned().unwrap_or_else(|| Tensor::scalar(0.5f32).into());
    let kept = ratio.reshape([0; 0])?.cast(dtype.accumulator())?.rsub(1)?;
    let mask = chance(node, &kept)?;
    Ok(vec![mask.where_(x.cast(dtype.accumulator())? / kept, 0)?.cast(dtype)?, mask])
}

/// The seed of the next node that has none of its own, once one has been set.
static NEXT_SEED: Mutex<Option<u64>> = Mutex::new(None);

/// Makes the nodes that have no seed repeatable, in the models that are compiled from now on.
pub fn set_default_seed(seed: u64) {
    *NEXT_SEED.lock().unwrap_or_else(PoisonError::into_inner) = Some(seed);
}

fn default_seed() -> u64 {
    match &mut *NEXT_SEED.lock().unwrap_or_else(PoisonError::into_inner) {
        // A large odd step keeps the nodes of one seed apart from those of the next.
        Some(next) => std::mem::replace(next, next.wrapping_add(0x9e37_79b9_7f4a_7c15)),
        None => RandomState::new().hash_one(0),
    }
}
