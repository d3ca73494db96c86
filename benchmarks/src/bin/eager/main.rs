//! Times eager ops. `ndarray.rs` and `candle.rs` have the same workloads.

mod arrays;

use anyhow::Result;
use benchmarks::{EAGER_SIZES, time, wave};
use clap::Parser;
use tensor_core::prelude::*;

#[derive(Parser)]
struct Args {
    #[arg(long)]
    threads: usize,
}

fn main() -> Result<()> {
    let cpu = tensor_cpu::device_with_threads(Args::parse().threads);
    for n in EAGER_SIZES {
        let make = |rows| Tensor::from_slice(&wave(rows * n), &[rows, n])?.to(&cpu);
        let (a, b, row) = (make(n)?, make(n)?, make(1)?);
        time(&format!("add_{n}"), || a.add(&b))?;
        time(&format!("add_row_{n}"), || a.add(&row))?;
        time(&format!("add_transposed_{n}"), || a.add(b.t()))?;
        time(&format!("exp_{n}"), || a.exp())?;
        time(&format!("sum_rows_{n}"), || a.sum(1, false))?;
        time(&format!("sum_columns_{n}"), || a.sum(0, false))?;
        time(&format!("matmul_{n}"), || a.matmul(&b))?;
        time(&format!("expression_{n}"), || a.mul(0.9)?.add(b.tanh()))?;
        time(&format!("fused_{n}"), || (a.lazy() * 0.9 + b.lazy().tanh()).eval())?;
    }
    arrays::run(&cpu)
}
