//! Trains a network of two layers on the backend, from the four gzipped IDX files of MNIST or Fashion-MNIST.
//!
//! ```sh
//! cargo run --example mnist -- FOLDER [STEPS]
//! ```

use std::fs::File;
use std::io::Read;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use tensor_autograd::nn::{Activation, Linear, Sequential};
use tensor_autograd::optim::{Adam, Optimizer};
use tensor_autograd::prelude::*;
use tensor_autograd::{loss, no_grad, shuffled_batches};

const PIXELS: usize = 28 * 28;
const BATCH: usize = 64;

/// Guessing gets a tenth right, and fifty steps of training get more than this.
const LEARNED: f64 = 0.6;

/// The bytes after an IDX file's header, as rows of `width`.
fn read(path: &Path, header: usize, width: usize) -> Result<Tensor> {
    let mut bytes = Vec::new();
    let read = File::open(path).and_then(|file| flate2::read::GzDecoder::new(file).read_to_end(&mut bytes));
    read.with_context(|| format!("cannot read {}", path.display()))?;
    let elements = bytes.get(header..).with_context(|| format!("{} has no header", path.display()))?;
    Ok(Tensor::from_slice(elements, &[elements.len() / width, width])?)
}

fn load(folder: &Path, part: &str, device: &Device) -> Result<[Tensor; 2]> {
    let images = read(&folder.join(format!("{part}-images-idx3-ubyte.gz")), 16, PIXELS)?;
    let labels = read(&folder.join(format!("{part}-labels-idx1-ubyte.gz")), 8, 1)?;
    Ok([images.to(device)?, labels.to(device)?.squeeze(1)?.cast(DType::I64)?])
}

fn batch([images, labels]: &[Tensor; 2], indices: &Tensor) -> Result<(Var, Tensor)> {
    Ok((images.index_select(0, indices)?.cast(DType::F32)?.div(255)?.into(), labels.index_select(0, indices)?))
}

fn main() -> Result<()> {
    let (mut arguments, device) = (std::env::args().skip(1), toy_backend::device());
    let folder = arguments.next().context("name the folder of the data")?;
    let steps = arguments.next().map_or(Ok(usize::MAX), |steps| steps.parse())?;
    let (train, test) = (load(folder.as_ref(), "train", &device)?, load(folder.as_ref(), "t10k", &device)?);

    let hidden = Sequential::new().then(Linear::new(PIXELS, 128)?).then(Activation::Sigmoid);
    let (mut net, mut adam) = (hidden.then(Linear::new(128, 10)?), Optimizer::new(Adam::new(3e-3)));
    net.move_to(&device)?;
    for indices in shuffled_batches(train[1].len(), BATCH, 0)?.into_iter().take(steps) {
        let (images, labels) = batch(&train, &indices)?;
        let loss = loss::cross_entropy(&net.forward(&images)?, &labels)?;
        adam.step(&mut net, &loss.backward()?)?;
    }

    let mut correct = 0;
    for indices in shuffled_batches(test[1].len(), 16 * BATCH, 0)? {
        let (images, labels) = batch(&test, &indices)?;
        let guesses = no_grad(|| net.forward(&images))?.tensor()?.argmax(1, false)?;
        correct += guesses.eq(labels)?.cast(DType::I64)?.sum(.., false)?.item::<i64>()?;
    }
    let accuracy = correct as f64 / test[1].len() as f64;
    println!("{:.2}% of the test set right after {} steps", 100.0 * accuracy, adam.steps());
    ensure!(accuracy > LEARNED, "the network has not learned");
    Ok(())
}
