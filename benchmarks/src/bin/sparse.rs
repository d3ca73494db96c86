//! The `sparse` suite: products, sums and construction on the matrices of `xtask/python/bench/matrices.py`, and a
//! training step on one of them as a graph.

use std::path::PathBuf;
use std::time::Instant;

use anyhow::Result;
use benchmarks::{median_ms, report, since, wave};
use clap::Parser;
use tensor_autograd::nn::Linear;
use tensor_autograd::optim::{Adam, Optimizer};
use tensor_autograd::prelude::*;
use tensor_autograd::{loss, module};
use tensor_core::io::load_npy;
use tensor_sparse::SparseTensor;

// The same as in `xtask/python/bench/sparse.py`.
const FEATURES: usize = 32;
const SLOW_MS: f64 = 250.0;

const CLASSES: usize = 16;

#[derive(Parser)]
struct Args {
    /// The folder of the triplets
    folder: PathBuf,
    /// The names of workloads, or `train`
    workloads: Vec<String>,
    #[arg(long)]
    threads: usize,
}

/// A slow call is timed only twice.
fn time<T>(name: &str, mut call: impl FnMut() -> tensor_core::Result<T>) -> Result<()> {
    let mut once = || {
        let start = Instant::now();
        call().map(drop).map(|()| since(start))
    };
    let first = once()?;
    report(name, if first > SLOW_MS { first.min(once()?) } else { median_ms(|| Ok(call()?))? });
    Ok(())
}

/// Two graph convolutions, whose edge weights are trained too.
struct Network {
    edges: Var,
    layers: Vec<Linear>,
}
module!(Network { edges, layers });

fn train(graph: &SparseTensor, features: Tensor) -> Result<()> {
    let (device, nodes) = (features.device().clone(), graph.shape()[0]);
    let labels = Tensor::vector((0..nodes).map(|node| (node % CLASSES) as i64).collect::<Vec<_>>()).to(&device)?;
    let layers = vec![Linear::new(FEATURES, FEATURES)?, Linear::new(FEATURES, CLASSES)?];
    let mut net = Network { edges: Var::parameter(graph.values().div(10)?), layers };
    net.move_to(&device)?;
    let (features, mut adam) = (Var::from(features), Optimizer::new(Adam::new(1e-3)));
    let mut step = || {
        let gradients = {
            let graph = graph.with_values(net.edges.clone())?;
            let hidden = graph.matmul(&net.layers[0].forward(&features)?)?.relu()?;
            loss::cross_entropy(&graph.matmul(&net.layers[1].forward(&hidden)?)?, &labels)?.backward()?
        };
        Ok(adam.step(&mut net, &gradients)?)
    };
    report("", median_ms(&mut step)?);
    Ok(())
}

fn main() -> Result<()> {
    let args = Args::parse();
    let device = tensor_cpu::device_with_threads(args.threads);
    let load = |name: &str| load_npy(args.folder.join(format!("{name}.npy")))?.to(&device);
    let size = load("size")?.item::<i64>()? as usize;
    let triplets =
        |name: &str| anyhow::Ok([load(&format!("{name}-rows"))?, load(&format!("{name}-columns"))?, load("values")?]);
    let build =
        |[rows, columns, values]: &[Tensor; 3]| SparseTensor::from_triplets(rows, columns, values, [size, size]);
    let a = build(&triplets("a")?)?;
    let x = Tensor::from_slice(&wave(size * FEATURES), &[size, FEATURES])?.to(&device)?;
    if args.workloads == ["train"] {
        return train(&a, x);
    }
    let (b, vector) = (build(&triplets("b")?)?, x.select(1, 0)?.contiguous()?);
    for name in &args.workloads {
        match name.as_str() {
            "spmm" => time(name, || a.matmul(&x)),
            "spmv" => time(name, || a.matmul(&vector)),
            "sddmm" => time(name, || a.sampled_matmul(&x, &x.t()?)),
            "construct" => triplets("a").and_then(|triplets| time(name, || build(&triplets))),
            "add" => time(name, || a.add(&b)),
            "spgemm" => time(name, || a.sparse_matmul(&b)),
            _ => anyhow::bail!("there is no workload {name}"),
        }?;
    }
    Ok(())
}
