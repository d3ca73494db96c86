//! Random tensors: their distributions, and that a seed fixes them.

use tensor_core::prelude::*;
use tensor_core::{Generator, Result};

use crate::assert_fails;

const COUNT: usize = 10_000;

fn values(tensor: Result<Tensor>) -> Vec<f64> {
    tensor.unwrap().cast(DType::F64).unwrap().to_vec().unwrap()
}

/// Checks the sample's mean and standard deviation, each to about four standard errors.
#[track_caller]
fn assert_moments(sample: &[f64], mean: f64, std: f64) {
    let count = sample.len() as f64;
    let found = sample.iter().sum::<f64>() / count;
    let spread = (sample.iter().map(|value| (value - found).powi(2)).sum::<f64>() / count).sqrt();
    let error = 4.0 * std / count.sqrt();
    assert!((found - mean).abs() < error && (spread - std).abs() < 1.5 * error, "mean {found}, std {spread}");
}

#[test]
fn distributions_have_their_moments() {
    let mut generator = Generator::new(1);
    assert_moments(&values(generator.uniform(&[COUNT], -1.0, 5.0, DType::F32)), 2.0, 3f64.sqrt());
    assert_moments(&values(generator.normal(&[COUNT], 3.0, 2.0, DType::F32)), 3.0, 2.0);
    assert_moments(&values(generator.integers(&[COUNT], 1, 7, DType::U8)), 3.5, (35.0f64 / 12.0).sqrt());
    assert_moments(&values(generator.bernoulli(&[COUNT], 0.2)), 0.2, 0.4);
    let weights = Tensor::vector([1.0f32, 0.0, 3.0]);
    assert_moments(&values(generator.multinomial(&weights, COUNT, true)), 1.5, 0.75f64.sqrt());
    let rows = weights.broadcast_to([COUNT, 3]).unwrap();
    assert_moments(&values(generator.multinomial(&rows, 1, false)), 1.5, 0.75f64.sqrt());
}

#[test]
fn truncated_normals_match_scipy_even_in_far_tails() {
    let cases = [(-2.0, 2.0, 0.0, 0.8796), (0.5, 1.0, 0.7345, 0.1432), (f64::NEG_INFINITY, -30.0, -30.0333, 0.0332)];
    for (low, high, mean, std) in cases {
        let sample = values(Generator::new(2).truncated_normal(&[COUNT], 0.0, 1.0, low..=high, DType::F64));
        assert!(sample.iter().all(|value| (low..=high).contains(value)));
        assert_moments(&sample, mean, std);
    }
}

#[test]
fn narrow_uniform_floats_stay_below_the_upper_end() {
    assert!(values(Generator::new(3).uniform(&[COUNT], 0.0, 1.0, DType::BF16)).iter().all(|&value| value < 1.0));
}

#[test]
fn draws_without_replacement_are_distinct() {
    let mut generator = Generator::new(4);
    let weights = Tensor::ones(&[50], DType::F32).unwrap();
    for mut order in [values(generator.permutation(50)), values(generator.multinomial(&weights, 50, false))] {
        assert!(!order.is_sorted());
        order.sort_by(f64::total_cmp);
        assert!(order.into_iter().eq((0..50).map(f64::from)));
    }
}

#[test]
fn a_restored_generator_continues_the_stream() {
    let mut generator = Generator::new(5);
    generator.permutation(7).unwrap();
    let mut restored = Generator::from_state(generator.state());
    assert_eq!(
        values(generator.normal(&[99], 0.0, 1.0, DType::F64)),
        values(restored.normal(&[99], 0.0, 1.0, DType::F64))
    );
}

/// These values are a promise to users: an update of the `rand` crates must not change them.
#[test]
fn a_seed_gives_the_same_values_in_every_release() {
    let mut generator = Generator::new(42);
    let drawn = [
        values(generator.uniform(&[1], 0.0, 1.0, DType::F64)),
        values(generator.normal(&[1], 0.0, 1.0, DType::F64)),
        values(generator.integers(&[2], 0, 1000, DType::I64)),
        values(generator.permutation(4)),
    ];
    assert_eq!(drawn.concat(), [0.6818961923066714, 1.3340706102318078, 427.0, 627.0, 2.0, 1.0, 0.0, 3.0]);
}

#[test]
fn impossible_distributions_are_errors() {
    let mut generator = Generator::new(6);
    assert_fails(generator.uniform(&[1], 1.0, 0.0, DType::F32), "from 1 up to 0");
    assert_fails(generator.normal(&[1], 0.0, 1.0, DType::I32), "not i32");
    assert_fails(generator.truncated_normal(&[1], 0.0, 1.0, 1.0..=f64::NAN, DType::F32), "no part");
    assert_fails(generator.integers(&[1], 0, 257, DType::U8), "u8 does not hold");
    assert_fails(generator.multinomial(&Tensor::vector([1.0f32, 0.0]), 2, false), "1 positive");
}
