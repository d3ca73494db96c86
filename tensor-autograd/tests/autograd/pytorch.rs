//! Modules, losses and optimisers against numbers from PyTorch 2 in `f64`.
//!
//! Each parameter is set to half a [`wave`](crate::wave) whose phase is the length of its name, so that a wrong name
//! gives a wrong result.

use tensor_autograd::loss::{Combine, Loss};
use tensor_autograd::nn;
use tensor_autograd::optim::{Adam, Method, Optimizer, Schedule, Sgd};
use tensor_autograd::prelude::*;
use tensor_core::Result;
use tensor_core::op::Conv;

use crate::{assert_close, floats, values};

fn filled<M: Module>(mut module: M) -> Result<M> {
    for (name, parameter) in module.parameters_mut() {
        let tensor = parameter.tensor_mut()?;
        tensor.assign(floats(tensor.shape(), name.len() as f64).mul(0.5)?.tensor()?)?;
    }
    Ok(module)
}

#[track_caller]
fn check(found: Result<Var>, expected: &[f64]) {
    assert_close(&values(found.unwrap().tensor().unwrap()), expected, 1e-5);
}

#[test]
fn recurrent_and_attention_modules_match() -> Result<()> {
    let (output, state) = filled(nn::Lstm::new(3, 2, 2, true)?)?.run(&floats(&[1, 3, 3], 0.3), None)?;
    check(
        Ok(output),
        &[
            0.024935, 0.14357, 0.237886, 0.111908, 0.007516, 0.214939, 0.200309, 0.079941, 0.053969, 0.207007,
            0.118479, 0.042404,
        ],
    );
    check(Ok(state.cell), &[-0.137198, 0.235192, 0.345533, 0.473117, 0.073906, 0.310964, 0.611195, 0.396652]);
    let hidden = Var::from(Tensor::vector([false, true, false]));
    let (x, memory) = (floats(&[1, 2, 4], 0.3), floats(&[1, 3, 4], 1.0));
    check(
        filled(nn::MultiheadAttention::new(4, 2)?)?.attend(&x, &memory, &memory, Some(&hidden)),
        &[-0.487845, 1.207711, -0.241496, 0.895815, -0.496902, 1.227932, -0.270545, 0.930335],
    );
    Ok(())
}

#[test]
fn batch_normalisation_matches_in_both_modes() -> Result<()> {
    let transposed = nn::Convolution::transposed(1, 2, 2, Conv::new(1))?;
    let (mut net, x) =
        (filled(nn::Sequential::new().then(transposed).then(nn::BatchNorm::new(2)?))?, floats(&[2, 1, 1], 0.3));
    check(net.forward(&x), &[-0.493388, -0.685802, 0.469619, 0.181272, 0.584121, 0.036237, 0.489928, -0.331119]);
    net.eval();
    check(net.forward(&x), &[-0.141287, -0.166406, 0.270281, 0.23676, -0.000623, -0.072147, 0.272642, 0.177194]);
    let names: Vec<String> = net.state_dict()?.into_keys().collect();
    assert_eq!(
        names,
        ["0.bias", "0.weight", "1.bias", "1.num_batches_tracked", "1.running_mean", "1.running_var", "1.weight"]
    );
    Ok(())
}

#[test]
fn losses_match() -> Result<()> {
    let (x, y, labels) = (floats(&[3, 3], 0.3), floats(&[3, 3], 1.0).abs()?, Tensor::vector([2i64, 1, 0]));
    let loss = Loss::new();
    let all = [
        loss.mse(&x, &y)?,
        loss.l1(&x, &y)?,
        loss.bce(&x.abs()?.round()?, &y)?,
        loss.bce_with_logits(&x.mul(50)?, &y)?,
        loss.nll(&x, &labels)?,
    ];
    check(Var::stack(&all, 0), &[1.020858, 0.845514, 42.458891, 16.389228, -0.018572]);
    let weighted = Loss::new().weights(Tensor::vector([0.5f32, 1.0, 2.0])).ignore_index(1);
    check(weighted.cross_entropy(&x, &labels), &[0.960202]);
    check(weighted.combine(Combine::None).cross_entropy(&x, &labels), &[1.716513, 0.0, 0.683993]);
    Ok(())
}

#[test]
fn gru_group_norm_and_transformer_layers_match() -> Result<()> {
    let (output, state) =
        filled(nn::Gru::new(3, 2, 2, true)?)?.run(&floats(&[1, 2, 3], 0.3), Some(&floats(&[4, 1, 2], 1.0)))?;
    check(Ok(output), &[-0.181489, -0.34587, -0.378747, -0.168276, -0.325364, 0.175603, -0.64042, -0.276281]);
    check(Ok(state), &[0.404441, 0.547752, 0.419557, 0.138837, -0.325364, 0.175603, -0.378747, -0.168276]);
    check(
        filled(nn::GroupNorm::new(2, 4)?)?.forward(&floats(&[1, 4, 2], 0.3)),
        &[-0.160071, -0.454016, -0.273234, -0.519906, 0.346331, -0.390943, -0.54127, -0.426718],
    );
    let (mut layer, x) = (filled(nn::TransformerLayer::new(4, 2, 6)?)?, floats(&[1, 2, 4], 0.3));
    layer.eval();
    check(layer.forward(&x), &[-0.09893, -0.44881, -0.902559, 0.473985, -0.088611, -0.419942, -0.929113, 0.312524]);
    (layer.activation, layer.norm_first, layer.self_attn.causal) = (nn::Activation::Gelu, true, true);
    check(layer.forward(&x), &[-1.018429, 1.318963, 0.343715, 1.341052, -1.199364, -0.054441, -1.717546, -0.265082]);
    Ok(())
}

#[test]
fn smoothed_labels_match() {
    let (x, labels, loss) = (floats(&[3, 3], 0.3), Tensor::vector([2i64, 1, 0]), Loss::new().label_smoothing(0.2));
    check(loss.cross_entropy(&x, &labels), &[1.154249]);
    check(loss.weights(Tensor::vector([0.5f32, 1.0, 2.0])).ignore_index(1).cross_entropy(&x, &labels), &[0.954528]);
    crate::assert_fails(Loss::new().label_smoothing(1.5).cross_entropy(&x, &labels), "from 0 to 1");
}

/// The weights and the bias of a small layer after five steps.
fn trained(mut optimizer: Optimizer, clip: Option<f64>) -> Result<Var> {
    let mut layer = filled(nn::Linear::new(2, 1)?)?;
    for _ in 0..5 {
        let mut gradients =
            Loss::new().mse(&layer.forward(&floats(&[3, 2], 0.3))?, floats(&[3, 1], 1.0))?.backward()?;
        clip.map(|limit| gradients.clip_norm(limit)).transpose()?;
        optimizer.step(&mut layer, &gradients)?;
    }
    Var::concat(&[layer.weight.flatten(0, 1)?, layer.bias.unwrap()], 0)
}

#[test]
fn optimiser_steps_match() {
    let plain = |method: Method| trained(Optimizer::new(method), None);
    check(plain(Sgd::new(0.1).weight_decay(0.1).into()), &[0.178754, 0.347279, 0.353847]);
    check(plain(Sgd::new(0.1).momentum(0.9).weight_decay(0.1).into()), &[0.534949, 0.447114, 1.242892]);
    check(plain(Sgd::new(0.1).nesterov(0.8).into()), &[0.331486, 0.299354, 0.867039]);
    check(plain(Adam::new(0.1).weight_decay(0.2).into()), &[0.332142, 0.608882, 0.106532]);
    check(plain(Adam::adamw(0.1).betas(0.8, 0.9).epsilon(0.01).into()), &[0.328093, 0.617478, 0.1046]);
}

#[test]
fn groups_clipping_and_schedules_match() {
    let scheduled =
        |schedule| trained(Optimizer::new(Sgd::new(0.2)).group("b*", Sgd::new(0.05)).schedule(schedule), Some(1.0));
    check(scheduled(Schedule::Steps { every: 2, gamma: 0.5 }), &[0.120577, 0.355058, -0.234572]);
    check(scheduled(Schedule::Linear { from: 0.2, to: 1.0, steps: 3 }), &[0.132466, 0.361688, -0.227856]);
    check(scheduled(Schedule::Cosine { steps: 5, floor: 0.0 }), &[0.101482, 0.345564, -0.245874]);
    let warm = Schedule::Steps { every: 1, gamma: 0.5 }.after_warmup(2);
    assert_eq!([0, 1, 2, 3].map(|step| warm.factor(step)), [0.5, 1.0, 1.0, 0.5]);
}
