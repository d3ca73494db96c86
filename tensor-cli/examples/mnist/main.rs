//! Trains a network to classify MNIST's digits, or Fashion-MNIST's clothes.
//!
//! ```sh
//! cargo run --release --example mnist -- --network cnn --export cnn.onnx
//! ```

mod download;
mod idx;
#[path = "../training/progress.rs"]
mod progress;

use std::path::PathBuf;

use anyhow::{Result, ensure};
use clap::{Parser, ValueEnum};
use tensor_autograd::nn::{Activation, Convolution, Dropout, Linear, Pooling, Sequential};
use tensor_autograd::optim::{Adam, Optimizer, Schedule};
use tensor_autograd::prelude::*;
use tensor_autograd::{checkpoint, loss, no_grad, shuffled_batches, trace};
use tensor_core::op::{Conv, Pool};
use tensor_core::{Dim, TensorType};

const SIDE: usize = 28;
const CLASSES: usize = 10;
const BATCH: usize = 64;

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Network {
    /// Two sigmoid layers
    Sigmoid,
    /// The same with a softmax output
    Softmax,
    /// Two convolutions with ReLU and pooling, two dense layers, dropout and softmax
    Cnn,
}

#[derive(Clone, Copy, ValueEnum)]
enum Backend {
    Cpu,
    Gpu,
}

/// Train a network on MNIST or Fashion-MNIST
#[derive(Parser)]
struct Args {
    #[arg(long, value_enum, default_value_t = Network::Cnn)]
    network: Network,
    #[arg(long, value_enum, default_value_t = Backend::Cpu)]
    backend: Backend,
    /// The folder of the four IDX files, gzipped or not
    #[arg(long, default_value = "target/mnist")]
    data: PathBuf,
    /// Where to download the files that the folder lacks
    #[arg(long, default_value = "https://ossci-datasets.s3.amazonaws.com/mnist")]
    url: String,
    #[arg(long, default_value_t = 4)]
    epochs: u64,
    /// Save a checkpoint here after each epoch, and resume from it if it exists
    #[arg(long)]
    checkpoint: Option<PathBuf>,
    /// Save the trained network as ONNX
    #[arg(long)]
    export: Option<PathBuf>,
    #[arg(long, default_value = "loss.svg")]
    plot: PathBuf,
}

impl Network {
    /// The layers up to the logits. The output's sigmoid or softmax is part of the loss, which is more accurate.
    fn build(self) -> Result<Sequential> {
        let net = Sequential::new();
        Ok(match self {
            Self::Sigmoid | Self::Softmax => net
                .then(Activation::Flatten)
                .then(Linear::new(SIDE * SIDE, 128)?)
                .then(Activation::Sigmoid)
                .then(Linear::new(128, CLASSES)?),
            Self::Cnn => net
                .then(Convolution::new(1, 32, 3, Conv::new(2).padding(1))?)
                .then(Activation::Relu)
                .then(Pooling::Windows(Pool::max(&[2, 2])))
                .then(Convolution::new(32, 64, 3, Conv::new(2).padding(1))?)
                .then(Activation::Relu)
                .then(Pooling::Windows(Pool::max(&[2, 2])))
                .then(Activation::Flatten)
                .then(Linear::new(64 * 7 * 7, 128)?)
                .then(Activation::Relu)
                .then(Dropout::new(0.25)?)
                .then(Linear::new(128, CLASSES)?),
        })
    }

    fn loss(self, logits: &Var, labels: &Tensor) -> tensor_core::Result<Var> {
        match self {
            Self::Sigmoid => loss::bce_with_logits(logits, labels.one_hot(CLASSES)?.cast(DType::F32)?),
            Self::Softmax | Self::Cnn => loss::cross_entropy(logits, labels),
        }
    }

    fn probabilities(self, logits: &Var) -> tensor_core::Result<Var> {
        if self == Self::Sigmoid { logits.sigmoid() } else { logits.softmax(1) }
    }
}

struct Images {
    pixels: Tensor,
    labels: Tensor,
}

impl Images {
    fn load(args: &Args, part: &str, device: &Device) -> Result<Self> {
        let load = |name: &str| {
            anyhow::Ok(download::load(&args.data, &format!("{part}-{name}-ubyte"), &args.url)?.to(device)?)
        };
        let (pixels, labels) = (load("images-idx3")?, load("labels-idx1")?);
        let fits = pixels.shape() == [labels.len(), SIDE, SIDE];
        ensure!(fits, "expected {} images of {SIDE} x {SIDE}, but got {:?}", labels.len(), pixels.shape());
        Ok(Self { pixels: pixels.unsqueeze(1)?, labels: labels.cast(DType::I64)? })
    }

    fn batch(&self, indices: &Tensor) -> Result<(Var, Tensor)> {
        let pixels = Tensor::fuse([&self.pixels.index_select(0, indices)?], |[byte]| byte.cast(DType::F32)?.div(255))?;
        Ok((pixels.into(), self.labels.index_select(0, indices)?))
    }

    fn accuracy(&self, net: &mut Sequential) -> Result<f64> {
        net.eval();
        let mut correct = 0;
        for indices in shuffled_batches(self.labels.len(), 4 * BATCH, 0)? {
            let (pixels, labels) = self.batch(&indices)?;
            let guesses = no_grad(|| net.forward(&pixels))?.tensor()?.argmax(1, false)?;
            correct += guesses.eq(labels)?.cast(DType::I64)?.sum(.., false)?.item::<i64>()?;
        }
        Ok(100.0 * correct as f64 / self.labels.len() as f64)
    }
}

fn main() -> Result<()> {
    let args = Args::parse();
    let device = match args.backend {
        Backend::Cpu => tensor_cpu::device(),
        Backend::Gpu => tensor_gpu::device()?,
    };
    let (train, test) = (Images::load(&args, "train", &device)?, Images::load(&args, "t10k", &device)?);
    let mut net = args.network.build()?;
    net.move_to(&device)?;
    let steps = train.labels.len().div_ceil(BATCH).max(1) as u64;
    let mut adam =
        Optimizer::new(Adam::new(3e-3)).schedule(Schedule::Cosine { steps: steps * args.epochs, floor: 0.0 });
    if let Some(path) = args.checkpoint.as_ref().filter(|path| path.exists()) {
        checkpoint::load(path, &mut net, &mut adam)?;
    }

    let mut losses = Vec::new();
    for epoch in adam.steps() / steps + 1..=args.epochs {
        let bar = progress::bar(format!("epoch {epoch}"), steps as usize)?;
        net.train();
        for indices in shuffled_batches(train.labels.len(), BATCH, epoch)? {
            let (pixels, labels) = train.batch(&indices)?;
            let loss = args.network.loss(&net.forward(&pixels)?, &labels)?;
            adam.step(&mut net, &loss.backward()?)?;
            losses.push(loss.item::<f32>()?);
            bar.set_message(format!("loss {:.3}", losses[losses.len() - 1]));
            bar.inc(1);
        }
        bar.finish_and_clear();
        println!("epoch {epoch}: {:.2}% of the test set right ({:.1?})", test.accuracy(&mut net)?, bar.elapsed());
        progress::plot(&args.plot, &losses)?;
        args.checkpoint.iter().try_for_each(|path| checkpoint::save(path, &net, &adam))?;
    }

    if let Some(path) = &args.export {
        net.eval();
        let image = TensorType::new(DType::F32, [Dim::symbol("batch"), 1.into(), SIDE.into(), SIDE.into()]);
        let graph = trace(&[image], |x| Ok(vec![args.network.probabilities(&net.forward(&x[0])?)?]))?;
        tensor_onnx::export(&graph, &["image"], &["probabilities"], &net.state_dict()?)?.save(path)?;
    }
    Ok(())
}
