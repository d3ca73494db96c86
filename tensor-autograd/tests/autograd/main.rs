//! Tests of differentiation, modules, optimisers, checkpoints and export.

mod checkpoints;
mod embeddings;
mod extremes;
mod frozen;
mod graphs;
mod hooks;
mod onnx;
mod parameters;
mod pytorch;
mod recomputed;
mod rounded;
mod rules;
mod tape;

use tensor_autograd::prelude::*;
use tensor_core::Result;

/// `sin(0.7 i + phase)` in row-major order: what the PyTorch values in these tests were computed from.
fn wave(shape: &[usize], phase: f64, dtype: DType) -> Tensor {
    let count = shape.iter().product::<usize>();
    Tensor::from_scalars((0..count).map(|i| (i as f64 * 0.7 + phase).sin()), dtype, shape).unwrap()
}

fn floats(shape: &[usize], phase: f64) -> Var {
    wave(shape, phase, DType::F32).to(&tensor_cpu::device()).unwrap().into()
}

fn values(tensor: &Tensor) -> Vec<f64> {
    tensor.to_scalars().unwrap().into_iter().map(|value| value.to_f64()).collect()
}

#[track_caller]
fn assert_close(found: &[f64], expected: &[f64], tolerance: f64) {
    let is_close = |(a, b): (&f64, &f64)| (a - b).abs() <= tolerance * b.abs().max(1.0);
    assert!(found.len() == expected.len() && found.iter().zip(expected).all(is_close), "{found:?} is not {expected:?}");
}

#[track_caller]
fn assert_fails<T>(result: Result<T>, part: &str) {
    let text = result.err().expect("it should fail").to_string();
    assert!(text.contains(part), "{text:?} does not say {part:?}");
}
