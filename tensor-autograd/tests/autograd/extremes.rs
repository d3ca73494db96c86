//! Values and gradients at kinks, bounds and exact points, against PyTorch.

use tensor_autograd::loss::{self, Combine, Loss};
use tensor_autograd::nn;
use tensor_autograd::prelude::*;
use tensor_core::Result;
use tensor_core::op::Attention;

use crate::{assert_close, assert_fails, floats, values};

fn on_cpu(elements: &[f32]) -> Var {
    Tensor::vector(elements).to(&tensor_cpu::device()).unwrap().into()
}

fn parameter(x: Var) -> Var {
    Var::parameter(x.tensor().unwrap().clone())
}

/// The gradient of the sum of `f` at `at`.
fn slope(at: &[f32], f: impl Fn(&Var) -> Result<Var>) -> Result<Vec<f64>> {
    let x = parameter(on_cpu(at));
    Ok(values(f(&x)?.sum(.., false)?.backward()?.get(&x).unwrap()))
}

#[test]
fn logarithms_and_powers_are_exact_at_powers_of_their_base() -> Result<()> {
    for device in [Device::host(), tensor_cpu::device()] {
        for dtype in [DType::F32, DType::F64] {
            let tensor = |numbers: &[f64]| Tensor::vector(numbers).to(&device)?.cast(dtype);
            let exponents: Vec<f64> = (-149..128).map(f64::from).collect();
            let twos: Vec<f64> = (-149..128).map(|power| 2f64.powi(power)).collect();
            assert_eq!(values(&tensor(&twos)?.log2()?), exponents);
            assert_eq!(values(&tensor(&[2.0])?.pow(tensor(&exponents))?), twos);
            let tens: Vec<f64> = (-37..39).map(|power| format!("1e{power}").parse().unwrap()).collect();
            assert_eq!(values(&tensor(&tens)?.log10()?), (-37..39).map(f64::from).collect::<Vec<_>>());
        }
    }
    Ok(())
}

#[test]
fn norms_have_a_gradient_of_zero_at_zero() -> Result<()> {
    for p in [0.5, 1.0, 2.0, 3.0, f64::INFINITY] {
        assert_eq!(slope(&[0.0, 0.0], |x| x.norm(p, 0, false))?, [0.0, 0.0], "p = {p}");
    }
    assert_close(&slope(&[0.0, 4.0], |x| x.norm(0.5, 0, false))?, &[0.0, 1.0], 1e-6);
    assert_close(
        &slope(&[0.0, 0.0, 3.0, 4.0], |x| x.reshape([2, 2])?.norm(2.0, 1, false))?,
        &[0.0, 0.0, 0.6, 0.8],
        1e-6,
    );
    assert_eq!(slope(&[2.0, 2.0], |x| x.std(0, 1, false))?, [0.0, 0.0]);
    Ok(())
}

#[test]
fn clamp_passes_the_gradient_at_its_bounds_and_relu_does_not() -> Result<()> {
    let (at, expected) = ([-1.0, 0.0, 0.5, 1.0, 2.0], [0.0, 1.0, 1.0, 1.0, 0.0]);
    assert_eq!(slope(&at, |x| x.clamp(0, 1))?, expected);
    assert_eq!(slope(&at, |x| Var::fuse([x], |[x]| x.clamp(0, 1)))?, expected);
    assert_eq!(slope(&at, |x| x.clamp(on_cpu(&[0.0]), on_cpu(&[1.0])))?, expected);
    assert_eq!(slope(&[0.0], |low| on_cpu(&at).clamp(low, 1))?, [1.0]);
    assert_eq!(slope(&at, Var::relu)?, [0.0, 0.0, 1.0, 1.0, 1.0]);
    Ok(())
}

#[test]
fn binary_cross_entropy_has_a_finite_slope_at_the_extremes() -> Result<()> {
    let (at, targets) = ([0.0, 1.0, 0.0, 1.0, 1e-40, 0.25], on_cpu(&[1.0, 0.0, 0.0, 1.0, 1.0, 1.0]));
    let found = slope(&at, |p| Loss::new().combine(Combine::Sum).bce(p, &targets))?;
    assert_close(&found, &[-1e12, 1e12, 0.0, 0.0, -1e12, -4.0], 1e-6);
    assert_fails(loss::bce(&on_cpu(&[1.5]), on_cpu(&[1.0])), "from 0 to 1");
    assert_fails(loss::cross_entropy(&floats(&[1, 3], 0.0), Tensor::vector([-1i64])), "label -1 is out of range");
    Ok(())
}

#[test]
fn a_query_that_sees_no_key_gives_zeros_and_no_gradient() -> Result<()> {
    let mask = |shape: &[usize], seen: &[bool]| Some(Var::from(Tensor::from_slice(seen, shape).unwrap()));
    // In each case the first of two queries sees nothing, and the second only the last key.
    let cases = [
        (2, mask(&[2, 2], &[false, false, false, true]), false),
        (2, mask(&[2], &[false, true]), true),
        (1, None, true),
    ];
    for (keys, mask, causal) in cases {
        let [q, k, v] =
            [(2, 0.3), (keys, 1.0), (keys, 2.0)].map(|(len, phase)| parameter(floats(&[1, 1, len, 2], phase)));
        let y = q.attention(&k, &v, mask.as_ref(), Attention::new(1.0).causal(causal))?;
        assert_close(&values(y.tensor()?), &[&[0.0; 2], &values(v.tensor()?)[2 * keys - 2..]].concat(), 1e-6);
        let gradients = y.sum(.., false)?.backward()?;
        assert_close(&values(gradients.get(&q).unwrap()), &[0.0; 4], 1e-6);
        assert_close(&values(gradients.get(&k).unwrap()), &vec![0.0; 2 * keys], 1e-6);
        assert_close(&values(gradients.get(&v).unwrap()), &[0.0, 0.0, 1.0, 1.0][4 - 2 * keys..], 1e-6);
    }
    for dropout in [0.0, 0.5] {
        let mut layer = nn::MultiheadAttention::new(4, 2)?;
        layer.dropout = nn::Dropout::new(dropout)?;
        let y = layer.attend_to_self(&floats(&[1, 2, 4], 0.3), mask(&[2, 2], &[true, true, false, false]).as_ref())?;
        assert_eq!(values(y.tensor()?)[..4], [0.0; 4]);
        assert!(y.sum(.., false)?.backward()?.norm()?.is_finite());
    }
    Ok(())
}
