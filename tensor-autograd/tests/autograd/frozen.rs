//! Frozen layers of ONNX models, and LoRA adapters on them.

use std::collections::BTreeMap;

use tensor_autograd::optim::{Optimizer, Sgd};
use tensor_autograd::prelude::*;
use tensor_autograd::{checkpoint, nn, no_grad};
use tensor_core::Result;
use tensor_onnx::toolkit::{self, Lora, LoraOptions, QuantizeOptions};
use tensor_onnx::{Model, ModelFile, Options};

use crate::graphs::model;
use crate::{assert_close, assert_fails, floats, values, wave};

fn matrix(shape: &[usize], phase: f64) -> Tensor {
    wave(shape, phase, DType::F32).mul(0.2).unwrap()
}

fn infer(file: &ModelFile, x: &Tensor) -> Result<Vec<f64>> {
    Ok(values(Model::new(file, &tensor_cpu::device(), &Options::default())?.run([("x", x.clone())])?.tensor("y")?))
}

#[test]
fn compiled_layers_follow_their_weights_being_changed_and_thawed() -> Result<()> {
    let (x, cpu) = (floats(&[3, 16], 0.3), tensor_cpu::device());
    let weights = [("first", matrix(&[16, 16], 1.0)), ("w", matrix(&[16, 2], 2.0))];
    let file = model(x.tensor()?, &weights, &["a = MatMul x first", "b = Tanh a", "y = MatMul b w"])?;
    let mut net = nn::GraphModule::new(Model::new(&file, &cpu, &Options::default())?.trainable(&["w"], &["y"])?, &cpu)?;
    let check = |net: &nn::GraphModule, x: &Var| -> Result<()> {
        let own = BTreeMap::from_iter(net.parameters());
        let (found, expected) = (net.forward(x)?, x.matmul(own["first"])?.tanh()?.matmul(own["w"])?);
        assert_close(&values(no_grad(|| net.forward(x))?.tensor()?), &values(expected.tensor()?), 1e-5);
        let [found, expected] =
            [found, expected].map(|y| y.square().and_then(|y| y.sum(.., false)?.backward()).unwrap());
        for input in [x, own["first"], own["w"]] {
            assert_eq!(found.get(input).is_some(), input.requires_grad());
            assert_close(&found.get(input).map_or(vec![], values), &expected.get(input).map_or(vec![], values), 1e-5);
        }
        Ok(())
    };
    for _ in 0..4 {
        check(&net, &x)?;
        net.parameters_mut().into_iter().try_for_each(|(_, weight)| weight.tensor_mut()?.mul_assign(-1.5))?;
    }
    check(&net, &Var::parameter(x.tensor()?.clone()))?;
    net.set_trainable("first", true)?;
    net.set_recomputed(true);
    check(&net, &x)
}

/// Two dense layers, stored each way round, with the names that PyTorch's exporter gives.
fn dense(dtype: DType) -> Result<(ModelFile, Tensor)> {
    let x = wave(&[3, 32], 0.3, dtype);
    let weights = [("up.weight", matrix(&[64, 32], 1.0).cast(dtype)?), ("stored", matrix(&[64, 32], 2.0).cast(dtype)?)];
    let mut file = model(&x, &weights, &["a = Gemm x up.weight transB=1", "b = Tanh a", "y = MatMul b stored"])?;
    file.proto_mut().graph.as_mut().unwrap().node[2].name = Some("/blocks/blocks.0/down/MatMul".into());
    Ok((file, x))
}

/// Takes some steps towards an output of zero, and gives the module with its losses.
fn tuned(lora: &Lora, x: &Tensor) -> Result<(nn::GraphModule, Vec<f32>)> {
    let mut net = nn::GraphModule::new(lora.trainable(&["y"])?, &tensor_cpu::device())?;
    let (mut sgd, mut losses) = (Optimizer::new(Sgd::new(0.02)), Vec::new());
    for _ in 0..4 {
        let loss = net.forward(&x.into())?.cast(DType::F32)?.square()?.mean(.., false)?;
        losses.push(loss.item()?);
        sgd.step(&mut net, &loss.backward()?)?;
    }
    Ok((net, losses))
}

#[test]
fn an_adapter_adds_its_scaled_product_and_has_pefts_names() -> Result<()> {
    let (file, x) = dense(DType::F32)?;
    let lora = Lora::new(&file, &["up", "down"], &LoraOptions::default().rank(2).alpha(6.0))?;
    let (mut net, _) = tuned(&lora, &x)?;
    let state = net.state_dict()?;
    let change = |layer: &str| {
        let [a, b] = ["A", "B"].map(|letter| &state[&format!("base_model.model.{layer}.lora_{letter}.weight")]);
        b.matmul(a)?.mul(3)?.t()
    };
    let up = matrix(&[64, 32], 1.0).t()?.add(change("up"))?;
    let expected = values(&x.matmul(&up)?.tanh()?.matmul(&matrix(&[64, 32], 2.0).add(change("blocks.0.down"))?)?);
    assert_eq!(state.len(), 4);
    assert_close(&values(net.forward(&Var::from(&x))?.tensor()?), &expected, 1e-5);
    let merged = lora.merged(&state)?;
    assert_eq!(merged.proto().graph.as_ref().unwrap().node.len(), 3);
    assert_close(&infer(&merged, &x)?, &expected, 1e-5);

    let folder = tempfile::tempdir().unwrap();
    lora.save_adapter(folder.path(), &state)?;
    net = nn::GraphModule::new(lora.trainable(&["y"])?, &tensor_cpu::device())?;
    assert_close(&values(net.forward(&Var::from(&x))?.tensor()?), &infer(&file, &x)?, 1e-5);
    checkpoint::load_weights(folder.path().join("adapter_model.safetensors"), &mut net)?;
    assert_close(&values(net.forward(&x.into())?.tensor()?), &expected, 1e-5);
    assert_fails(Lora::new(&file, &["q_proj"], &LoraOptions::default()), "[\"up\", \"blocks.0.down\"]");
    assert_fails(lora.merged(&BTreeMap::new()), "the state has no");
    Ok(())
}

#[test]
fn adapters_train_over_narrow_weights_and_convolutions() -> Result<()> {
    let mut quantised = dense(DType::F32)?;
    let mut four_bits = QuantizeOptions::default();
    four_bits.bits = 4;
    assert!(toolkit::quantize(&mut quantised.0, &four_bits)? > 0);
    let image = wave(&[2, 3, 5, 5], 0.3, DType::F32);
    let convolution = model(&image, &[("stem.weight", matrix(&[4, 3, 3, 3], 1.0))], &["y = Conv x stem.weight"])?;
    let options = LoraOptions::default();
    let wide_losses = tuned(&Lora::new(&dense(DType::F32)?.0, &["*"], &options)?, &dense(DType::F32)?.1)?.1;
    for ((file, x), tolerance) in [(dense(DType::F16)?, 5e-3), (quantised, 1e-5), ((convolution, image), 1e-5)] {
        let lora = Lora::new(&file, &["*"], &options)?;
        let (net, losses) = tuned(&lora, &x)?;
        assert!(losses.is_sorted_by(|a, b| a > b), "{losses:?}");
        if x.dtype() == DType::F16 {
            assert_close(&values(&Tensor::vector(losses)), &values(&Tensor::vector(wide_losses.clone())), 1e-3);
        }
        let merged = lora.merged(&net.state_dict()?)?;
        assert_close(&infer(&merged, &x)?, &values(net.forward(&x.into())?.tensor()?), tolerance);
    }
    Ok(())
}
