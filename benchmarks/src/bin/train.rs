//! Times a full training step. `xtask/python/bench_train.py` has the same networks in PyTorch.

use std::time::Instant;

use anyhow::Result;
use clap::{Parser, ValueEnum};
use tensor_autograd::nn::{
    Activation, BatchNorm, Convolution, Dropout, Embedding, LayerNorm, Linear, MultiheadAttention, Pooling, Sequential,
};
use tensor_autograd::optim::{Adam, Method, Optimizer, Sgd};
use tensor_autograd::prelude::*;
use tensor_autograd::{loss, module, with_generator};
use tensor_core::op::{Conv, Pool};

#[derive(Clone, Copy, ValueEnum)]
enum Workload {
    Mlp,
    Cnn,
    Resnet18,
    Transformer,
}

#[derive(Parser)]
struct Args {
    workload: Workload,
    #[arg(long, default_value_t = 2)]
    threads: usize,
}

/// `body(x) + shortcut(x)`.
struct Residual {
    body: Sequential,
    shortcut: Sequential,
}
module!(Residual { body, shortcut });

impl Layer for Residual {
    fn forward(&self, x: &Var) -> tensor_core::Result<Var> {
        self.body.forward(x)? + self.shortcut.forward(x)
    }
}

/// Merges the batch and the positions.
struct Tokens;
module!(Tokens {});

impl Layer for Tokens {
    fn forward(&self, x: &Var) -> tensor_core::Result<Var> {
        x.flatten(0, 1)
    }
}

fn mlp() -> Result<Sequential> {
    let hidden = |inputs| anyhow::Ok(Sequential::new().then(Linear::new(inputs, 512)?).then(Activation::Relu));
    Ok(Sequential::new().then(hidden(784)?).then(hidden(512)?).then(Linear::new(512, 10)?))
}

fn cnn() -> Result<Sequential> {
    let mut net = Sequential::new();
    for (inputs, outputs) in [(1, 32), (32, 64)] {
        net = net.then(Convolution::new(inputs, outputs, 3, Conv::new(2).padding(1))?).then(Activation::Relu);
        net = net.then(Pooling::Windows(Pool::max(&[2, 2])));
    }
    net = net.then(Activation::Flatten).then(Linear::new(64 * 7 * 7, 128)?).then(Activation::Relu);
    Ok(net.then(Dropout::new(0.25)?).then(Linear::new(128, 10)?))
}

fn resnet18() -> Result<Sequential> {
    let unit = |inputs, outputs, size: usize, stride| {
        let conv = Convolution::new(inputs, outputs, size, Conv::new(2).stride(stride).padding(size / 2))?;
        anyhow::Ok(Sequential::new().then(conv.without_bias()).then(BatchNorm::new(outputs)?))
    };
    let mut net =
        unit(3, 64, 7, 2)?.then(Activation::Relu).then(Pooling::Windows(Pool::max(&[3, 3]).stride(2).padding(1)));
    let mut inputs = 64;
    for outputs in [64, 64, 128, 128, 256, 256, 512, 512] {
        let stride = outputs / inputs;
        let body = unit(inputs, outputs, 3, stride)?.then(Activation::Relu).then(unit(outputs, outputs, 3, 1)?);
        let shortcut = if stride == 1 { Sequential::new() } else { unit(inputs, outputs, 1, stride)? };
        (net, inputs) = (net.then(Residual { body, shortcut }).then(Activation::Relu), outputs);
    }
    Ok(net.then(Pooling::GlobalMean).then(Linear::new(512, 1000)?))
}

fn transformer() -> Result<Sequential> {
    let normed = || anyhow::Ok(Sequential::new().then(LayerNorm::new(&[256])?));
    let mut net = Sequential::new().then(Embedding::new(2048, 256)?);
    for _ in 0..4 {
        let mut attention = MultiheadAttention::new(256, 4)?;
        attention.causal = true;
        let dense = normed()?.then(Linear::new(256, 1024)?).then(Activation::Gelu).then(Linear::new(1024, 256)?);
        for body in [normed()?.then(attention), dense] {
            net = net.then(Residual { body, shortcut: Sequential::new() });
        }
    }
    Ok(net.then(normed()?).then(Linear::new(256, 2048)?).then(Tokens))
}

fn main() -> Result<()> {
    let args = Args::parse();
    let device = tensor_cpu::device_with_threads(args.threads);
    let floats = |shape: &[usize]| with_generator(|random| random.normal(shape, 0.0, 1.0, DType::F32));
    let integers = |shape: &[usize], end| with_generator(|random| random.integers(shape, 0, end, DType::I64));
    let (mut net, x, labels, method): (_, _, _, Method) = match args.workload {
        Workload::Mlp => (mlp()?, floats(&[128, 784])?, integers(&[128], 10)?, Adam::new(1e-4).into()),
        Workload::Cnn => (cnn()?, floats(&[64, 1, 28, 28])?, integers(&[64], 10)?, Adam::new(1e-4).into()),
        Workload::Resnet18 => {
            (resnet18()?, floats(&[8, 3, 224, 224])?, integers(&[8], 1000)?, Sgd::new(1e-4).momentum(0.9).into())
        }
        Workload::Transformer => {
            (transformer()?, integers(&[8, 128], 2048)?, integers(&[1024], 2048)?, Adam::adamw(1e-4).into())
        }
    };
    net.move_to(&device)?;
    let (x, mut optimizer, mut times) = (Var::from(x.to(&device)?), Optimizer::new(method), Vec::new());
    while times.len() < 7 || times.iter().sum::<f64>() < 1500.0 {
        let start = Instant::now();
        let gradients = loss::cross_entropy(&net.forward(&x)?, &labels)?.backward()?;
        optimizer.step(&mut net, &gradients)?;
        times.push(start.elapsed().as_secs_f64() * 1e3);
    }
    let warm = &mut times[2..];
    warm.sort_by(f64::total_cmp);
    let status = std::fs::read_to_string("/proc/self/status")?;
    let peak_kb =
        status.lines().find_map(|line| line.strip_prefix("VmHWM:")?.split_whitespace().next()?.parse::<f64>().ok());
    println!("{}", serde_json::json!({ "median_ms": warm[warm.len() / 2], "peak_mb": peak_kb.map(|kb| kb / 1024.0) }));
    Ok(())
}
