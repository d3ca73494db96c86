//! Recomputing changes no gradient, and keeps less.

use tensor_autograd::prelude::*;
use tensor_autograd::{Backward, Gradients, manual_seed, nn, recomputed};
use tensor_core::{Limits, Result};

use crate::{assert_close, assert_fails, floats, values};

fn all(gradients: &Gradients, module: &impl Module) -> Vec<Vec<f64>> {
    module.parameters().iter().map(|(_, parameter)| values(gradients.get(parameter).unwrap())).collect()
}

#[test]
fn dropout_and_batch_statistics_are_not_repeated() -> Result<()> {
    let run = |is_recomputed: bool| -> Result<_> {
        manual_seed(1);
        let net = nn::Sequential::new().then(nn::TransformerLayer::new(8, 2, 16)?).then(nn::BatchNorm::new(5)?);
        let (net, x) = (net.then(nn::Gru::new(8, 4, 1, false)?), floats(&[2, 5, 8], 0.3));
        let y = if is_recomputed { recomputed(|| net.forward(&x)) } else { net.forward(&x) }?;
        let loss = y.square()?.sum(.., false)?;
        let first = all(&loss.backward_with(Backward::default().retain())?, &net);
        assert_eq!(all(&loss.backward()?, &net), first);
        assert_fails(loss.backward(), "freed");
        Ok((first, Vec::from_iter(net.state_dict()?.values().map(values))))
    };
    assert_eq!(run(true)?, run(false)?);
    Ok(())
}

#[test]
fn a_second_derivative_and_a_value_changed_in_place_are_right() -> Result<()> {
    let x = Var::parameter(Tensor::vector([2.0f64]));
    let fourth_power = recomputed(|| x.square()?.square())?;
    let slope = fourth_power.backward_with(Backward::default().differentiable())?.var(&x).unwrap().clone();
    assert_eq!((slope.item::<f64>()?, values(slope.backward()?.get(&x).unwrap())), (32.0, vec![48.0]));

    let shifted = recomputed(|| {
        let mut doubled = x.mul(2)?;
        doubled.tensor_mut()?.add_assign(1)?;
        doubled.square()
    })?;
    assert_eq!(values(shifted.backward()?.get(&x).unwrap()), [20.0]);
    Ok(())
}

#[test]
fn a_deep_network_fits_a_budget_only_when_recomputed() -> Result<()> {
    const LEN: usize = 1 << 16;
    let x = Var::parameter(floats(&[LEN], 0.0).tensor()?.clone());
    let eight_steps = |x: &Var| (0..8).try_fold(x.clone(), |x, _| x.sin());
    let step = |is_recomputed: bool| {
        let stretch = |x: Var, _| if is_recomputed { recomputed(|| eight_steps(&x)) } else { eight_steps(&x) };
        let budget = Limits::default().memory((24 * LEN * size_of::<f32>()) as u64);
        budget.enforce(|| (0..8).try_fold(x.clone(), stretch)?.sum(.., false)?.backward())
    };
    assert!(step(true).is_ok() && step(false).is_err());
    Ok(())
}

#[test]
fn long_attention_with_dropout_goes_in_blocks_that_see_the_right_keys() -> Result<()> {
    let mut layer = nn::MultiheadAttention::new(2, 1)?;
    layer.move_to(&tensor_cpu::device())?;
    layer.causal = true;
    let (x, mask) = (floats(&[1, 600, 2], 0.3), floats(&[600, 600], 1.0));
    let gradients = |layer: &nn::MultiheadAttention| -> Result<Vec<f64>> {
        Ok(all(&layer.attend_to_self(&x, Some(&mask))?.square()?.mean(.., false)?.backward()?, layer).concat())
    };
    let plain = gradients(&layer)?;
    // It takes the other path, and drops nothing.
    layer.dropout = nn::Dropout::new(1e-12)?;
    assert_close(&gradients(&layer)?, &plain, 1e-5);
    Ok(())
}
