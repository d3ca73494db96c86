//! Exporting modules, and training loaded models.

use std::collections::BTreeMap;

use tensor_autograd::optim::{Optimizer, Sgd};
use tensor_autograd::prelude::*;
use tensor_autograd::{loss, nn, trace};
use tensor_core::op::{Conv, Pool};
use tensor_core::{Dim, Result, TensorType};
use tensor_onnx::{Model, ModelFile, Options, export};

use crate::{assert_close, assert_fails, floats, values};

fn exported(shape: &[usize], weights: &BTreeMap<String, Tensor>, f: impl Fn(&Var) -> Result<Var>) -> Result<ModelFile> {
    let sizes = [Dim::symbol("batch")].into_iter().chain(shape[1..].iter().map(Dim::from));
    export(&trace(&[TensorType::new(DType::F32, sizes)], |x| Ok(vec![f(&x[0])?]))?, &["x"], &["y"], weights)
}

fn run(file: &ModelFile, x: &Var) -> Result<Vec<f64>> {
    let model = Model::new(file, &tensor_cpu::device(), &Options::default())?;
    Ok(values(model.run([("x", x.tensor()?.clone())])?.tensor("y")?))
}

#[track_caller]
fn check_export(shape: &[usize], f: impl Fn(&Var) -> Result<Var>) {
    let file = exported(shape, &BTreeMap::new(), &f).unwrap();
    for batch in [1, 3] {
        let x = floats(&[&[batch], &shape[1..]].concat(), 0.3);
        assert_close(&run(&file, &x).unwrap(), &values(f(&x).unwrap().tensor().unwrap()), 1e-5);
    }
}

#[test]
fn modules_export_with_a_dynamic_batch() -> Result<()> {
    let mut net = nn::Sequential::new()
        .then(nn::Convolution::new(2, 4, 3, Conv::new(2).padding(1))?)
        .then(nn::BatchNorm::new(4)?)
        .then(nn::Activation::Relu)
        .then(nn::Pooling::Windows(Pool::max(&[2, 2])))
        .then(nn::Convolution::transposed(4, 2, 2, Conv::new(2).stride(2))?)
        .then(nn::Dropout::new(0.5)?)
        .then(nn::Activation::Flatten)
        .then(nn::Linear::new(32, 3)?)
        .then(nn::Activation::Softmax(1));
    assert_fails(exported(&[1, 2, 4, 4], &BTreeMap::new(), |x| net.forward(x)), "call `eval` first");
    net.eval();
    check_export(&[1, 2, 4, 4], |x| net.forward(x));

    let mut attention = nn::MultiheadAttention::new(4, 2)?;
    attention.causal = true;
    let net = nn::Sequential::new()
        .then(attention)
        .then(nn::LayerNorm::new(&[4])?)
        .then(nn::Lstm::new(4, 2, 1, true)?)
        .then(nn::RmsNorm::new(&[4])?);
    check_export(&[1, 3, 4], |x| net.forward(x));
    Ok(())
}

#[test]
fn computations_on_the_dynamic_axis_export() {
    check_export(&[1, 4], |x| x.flip(0)?.slice(0, 0, i64::MAX, 2)?.mean(0, false)?.log1p()?.silu());
    check_export(&[1, 5], |x| x.sort(1, true)?.0.cumsum(0)?.unfold(1, 2, 2, 1)?.mul(3)?.trunc()?.remainder(2));
    check_export(&[1, 3], |x| {
        x.scatter_add(1, &x.argmax(1, true)?, &x.max(1, true)?)?.pad([(1, 0), (0, 1)], 2)?.tril(0)
    });
}

#[test]
fn a_loaded_model_trains_the_chosen_weights_and_saves() -> Result<()> {
    let net =
        nn::Sequential::new().then(nn::Linear::new(9, 9)?).then(nn::Activation::Gelu).then(nn::Linear::new(9, 2)?);
    let mut file = exported(&[1, 9], &net.state_dict()?, |x| net.forward(x))?;
    let model = Model::new(&file, &Device::host(), &Options::default())?;
    assert_fails(model.trainable(&["2.*", "3.*"], &["y"]), r#"matches ["3.*"]"#);
    let mut tuned = nn::GraphModule::new(model.trainable(&["2.*"], &["y"])?, &tensor_cpu::device())?;

    // The same steps on the module itself are the reference.
    let (mut net, x, target) = (net, floats(&[4, 9], 0.3), floats(&[4, 2], 1.0));
    net.set_trainable("0.*", false)?;
    for module in [&mut net as &mut dyn Layer, &mut tuned] {
        let mut sgd = Optimizer::new(Sgd::new(0.5));
        for _ in 0..3 {
            let gradients = loss::mse(&module.forward(&x)?, &target)?.backward()?;
            sgd.step(module, &gradients)?;
        }
    }
    let folder = tempfile::tempdir().unwrap();
    let (path, before) = (folder.path().join("tuned.onnx"), run(&file, &x)?);
    file.set_initializers(&tuned.state_dict()?)?;
    file.save(&path)?;
    let after = run(&ModelFile::open(&path)?, &x)?;
    assert_close(&after, &values(net.forward(&x)?.tensor()?), 1e-5);
    assert_ne!(after, before);
    Ok(())
}
