//! Times eager `f32` matrix products, packing included, as a BLAS call does it.

use anyhow::{Result, bail};
use benchmarks::{time, wave};
use clap::Parser;
use tensor_core::prelude::*;

#[derive(Parser)]
struct Args {
    /// Shapes, each as ROWSxINNERxCOLUMNS
    shapes: Vec<String>,
    #[arg(long)]
    threads: usize,
    /// Multiply on the GPU, and wait for each product by reading one element
    #[arg(long)]
    gpu: bool,
}

fn main() -> Result<()> {
    let args = Args::parse();
    let device = if args.gpu { tensor_gpu::device()? } else { tensor_cpu::device_with_threads(args.threads) };
    let matrix = |rows, columns| Tensor::from_slice(&wave(rows * columns), &[rows, columns])?.to(&device);
    for shape in &args.shapes {
        let sizes: Vec<usize> = shape.split('x').map(str::parse).collect::<Result<_, _>>()?;
        let [rows, inner, columns] = sizes[..] else { bail!("{shape} is not ROWSxINNERxCOLUMNS") };
        let (a, b, mut out) = (matrix(rows, inner)?, matrix(inner, columns)?, matrix(rows, columns)?);
        time(shape, || {
            a.matmul_into(&b, &mut out)?;
            if args.gpu { out.get::<f32>(&[0, 0]).map(drop) } else { Ok(()) }
        })?;
    }
    Ok(())
}
