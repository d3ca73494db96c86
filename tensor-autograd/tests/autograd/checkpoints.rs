//! Saving and resuming.

use tensor_autograd::optim::{Adam, Optimizer, Schedule};
use tensor_autograd::prelude::*;
use tensor_autograd::{checkpoint, loss, manual_seed, nn};
use tensor_core::Result;
use tensor_core::io::{load_safetensors, save_safetensors};
use tensor_core::op::Conv;

use crate::{assert_fails, floats};

fn setup(seed: u64) -> Result<(nn::Sequential, Optimizer)> {
    manual_seed(seed);
    let mut net = nn::Sequential::new()
        .then(nn::Convolution::new(2, 4, 3, Conv::new(1))?)
        .then(nn::BatchNorm::new(4)?)
        .then(nn::Activation::Flatten)
        .then(nn::Dropout::new(0.3)?)
        .then(nn::Linear::new(12, 2)?);
    net.move_to(&tensor_cpu::device())?;
    Ok((net, Optimizer::new(Adam::adamw(0.01)).schedule(Schedule::Cosine { steps: 6, floor: 0.1 })))
}

fn train((net, optimizer): &mut (nn::Sequential, Optimizer), steps: usize) -> Result<Vec<Vec<u8>>> {
    for _ in 0..steps {
        let gradients = loss::mse(&net.forward(&floats(&[5, 2, 5], 0.3))?, floats(&[5, 2], 1.0))?.backward()?;
        optimizer.step(net, &gradients)?;
    }
    net.state_dict()?.values().map(Tensor::to_bytes).collect()
}

#[test]
fn a_resumed_run_continues_bit_for_bit() -> Result<()> {
    let folder = tempfile::tempdir().unwrap();
    let (path, mut first) = (folder.path().join("run.safetensors"), setup(1)?);
    train(&mut first, 3)?;
    checkpoint::save(&path, &first.0, &first.1)?;
    let expected = train(&mut first, 3)?;

    let mut second = setup(2)?;
    checkpoint::load(&path, &mut second.0, &mut second.1)?;
    assert_eq!(train(&mut second, 3)?, expected);
    Ok(())
}

#[test]
fn a_file_that_does_not_fit_changes_nothing() -> Result<()> {
    let folder = tempfile::tempdir().unwrap();
    let (path, (mut net, mut optimizer)) = (folder.path().join("run.safetensors"), setup(1)?);
    checkpoint::save(&path, &net, &optimizer)?;
    let mut contents = load_safetensors(&path)?;
    let before = contents.tensors["0.bias"].to_vec::<f32>()?;
    contents.tensors.insert("0.bias".into(), Tensor::zeros(&[4], DType::F32)?);
    contents.tensors.insert("4.bias".into(), Tensor::zeros(&[3], DType::F32)?);
    contents.tensors.remove("1.weight");
    save_safetensors(&path, &contents)?;
    assert_fails(
        checkpoint::load(&path, &mut net, &mut optimizer),
        r#""1.weight" is missing; "4.bias" should be f32[2], but is f32[3]"#,
    );
    assert_eq!(net.state_dict()?["0.bias"].to_vec::<f32>()?, before);

    contents.metadata.insert("tensor.checkpoint".into(), "2".into());
    save_safetensors(&path, &contents)?;
    assert_fails(checkpoint::load_weights(&path, &mut net), "format version \"2\"");
    checkpoint::save_weights(&path, &net)?;
    assert_fails(checkpoint::load(&path, &mut net, &mut optimizer), "no training state");
    checkpoint::load_weights(&path, &mut net)
}
