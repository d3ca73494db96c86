//! Saving and resuming.

use tensor_autograd::optim::{Adam, Method, Optimizer, Schedule, Sgd};
use tensor_autograd::prelude::*;
use tensor_autograd::{Buffer, checkpoint, loss, manual_seed, module, nn, with_generator};
use tensor_core::io::{load_safetensors, save_safetensors};
use tensor_core::op::Conv;
use tensor_core::{Generator, Result};

use crate::{assert_close, assert_fails, floats, values};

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

/// What `checkpoint-v1.safetensors` holds.
struct Stored {
    layer: nn::Linear,
    count: Buffer,
}
module!(Stored { layer, count });

/// One step on a loss whose gradients are `of_weight`, and 4 for the bias.
fn step(net: &mut Stored, optimizer: &mut Optimizer, of_weight: [f32; 2]) -> Result<()> {
    let loss = net.layer.forward(&Tensor::vector(of_weight).div(4)?.into())?.mul(4)?;
    optimizer.step(net, &loss.backward()?)
}

/// Release 0.1.0 wrote the file, and it must never be written again. From the weights [1, 2] and the bias 1, it took two
/// steps with the gradients [0.5, -2], set the count to 41, and drew three uniform numbers after `manual_seed(7)`.
#[test]
fn a_checkpoint_of_version_1_opens_whole() -> Result<()> {
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/autograd/checkpoint-v1.safetensors");
    let mut net = Stored { layer: nn::Linear::new(2, 1)?, count: Buffer::new(Tensor::scalar(0i64)) };
    let mut optimizer = Optimizer::new(Adam::new(0.1)).group("*.bias", Sgd::new(0.25).momentum(0.5));
    checkpoint::load(path, &mut net, &mut optimizer)?;
    assert_eq!((optimizer.steps(), net.count.get().item::<i64>()?), (2, 41));

    // Adam moves by its rate at each step of a constant gradient. SGD's momentum was 4, then 6.
    let parameters =
        |net: &Stored| net.parameters().iter().flat_map(|(_, x)| values(x.tensor().unwrap())).collect::<Vec<_>>();
    assert_close(&parameters(&net), &[0.8, 2.2, -1.5], 1e-6);

    // A third step depends on both of Adam's averages, its count of steps, and the momentum.
    step(&mut net, &mut optimizer, [-1.0, 1.0])?;
    let adam = |weight: f64, old: f64, new: f64| {
        let mean = (0.9 * (1.0 - 0.9f64.powi(2)) * old + 0.1 * new) / (1.0 - 0.9f64.powi(3));
        let square = (0.999 * (1.0 - 0.999f64.powi(2)) * old * old + 0.001 * new * new) / (1.0 - 0.999f64.powi(3));
        weight - 0.1 * mean / square.sqrt()
    };
    assert_close(&parameters(&net), &[adam(0.8, 0.5, -1.0), adam(2.2, -2.0, 1.0), -1.5 - 0.25 * 7.0], 1e-6);

    let draw = |generator: &mut Generator, count| generator.uniform(&[count], 0.0, 1.0, DType::F64)?.to_vec::<f64>();
    assert_eq!(with_generator(|generator| draw(generator, 2))?, draw(&mut Generator::new(7), 5)?[3..]);
    Ok(())
}

#[test]
fn the_state_of_another_optimiser_is_refused() -> Result<()> {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("run.safetensors");
    let methods: [Method; 4] =
        [Sgd::new(0.1).into(), Sgd::new(0.1).momentum(0.9).into(), Adam::new(0.1).into(), Adam::adamw(0.1).into()];
    for saved in methods {
        let mut run = (setup(1)?.0, Optimizer::new(saved));
        train(&mut run, 1)?;
        checkpoint::save(&path, &run.0, &run.1)?;
        for other in methods {
            let mut optimizer = Optimizer::new(other);
            let result = checkpoint::load(&path, &mut run.0, &mut optimizer);
            assert_eq!((result.is_ok(), optimizer.steps()), (other == saved, u64::from(other == saved)));
        }
    }
    let first_release = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/autograd/checkpoint-v1.safetensors");
    let mut net = Stored { layer: nn::Linear::new(2, 1)?, count: Buffer::new(Tensor::scalar(0i64)) };
    let result = checkpoint::load(first_release, &mut net, &mut Optimizer::new(Adam::new(0.1)));
    assert_fails(result, r#"uses Adam on "layer.bias", but the saved state is ["momentum_buffer"]"#);
    Ok(())
}
