//! Tests of the public API, on the scalar backend and on small backends made for the purpose.

mod allocation;
mod arrays;
mod backends;
mod control;
mod dims;
mod eager;
mod faulty;
mod formats;
mod graphs;
mod numpy;
mod passes;
mod printing;
mod random;
mod resizing;
#[cfg(feature = "signal")]
mod signal;
mod views;

use proptest::test_runner::{Config, RngSeed};
use tensor_core::prelude::*;
use tensor_core::{Compiler, Dim, Graph, Plan, Result, TensorType, Value};

fn seeded() -> Config {
    Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}

/// `sin(0.7 i + 0.3)` in row-major order: the input that the PyTorch values in these tests were computed from.
fn wave(shape: &[usize]) -> Tensor {
    let count = shape.iter().product::<usize>();
    Tensor::from_scalars((0..count).map(|i| (i as f64 * 0.7 + 0.3).sin()), DType::F32, shape).unwrap()
}

#[track_caller]
fn assert_close(found: Result<Tensor>, shape: &[usize], expected: &[f32]) {
    let found = found.unwrap();
    assert_eq!(found.shape(), shape);
    let values = found.to_vec::<f32>().unwrap();
    assert_eq!(values.len(), expected.len());
    assert!(values.iter().zip(expected).all(|(a, b)| (a - b).abs() <= 1e-5), "{values:?} is not {expected:?}");
}

#[track_caller]
fn assert_fails<T>(result: Result<T>, part: &str) {
    let text = result.err().expect("it should fail").to_string();
    assert!(text.contains(part), "{text:?} does not say {part:?}");
}

/// An input whose sizes are numbers or names.
fn input(dtype: DType, shape: &[&str]) -> Expr {
    Expr::input(TensorType::new(
        dtype,
        shape.iter().map(|size| size.parse::<i64>().map_or_else(|_| Dim::symbol(size), Dim::from)),
    ))
}

fn compile(device: &Device, inputs: &[&Expr], outputs: &[&Expr]) -> Plan {
    let owned = |exprs: &[&Expr]| exprs.iter().copied().cloned().collect();
    Compiler::new(device).compile(&Graph::new(owned(inputs), owned(outputs)).unwrap()).unwrap()
}

fn run(plan: &Plan, inputs: impl IntoIterator<Item = Tensor>) -> Result<Vec<Tensor>> {
    plan.run(inputs.into_iter().map(Value::from).collect())?.into_iter().map(Value::into_tensor).collect()
}
