//! The workloads of `eager.rs` on candle. `RAYON_NUM_THREADS` sets its threads.

use anyhow::Result;
use benchmarks::{EAGER_SIZES, time, wave};
use candle_core::{Device, Tensor};

fn main() -> Result<()> {
    for n in EAGER_SIZES {
        let make = |rows| Tensor::from_vec(wave(rows * n), (rows, n), &Device::Cpu);
        let (a, b, row) = (make(n)?, make(n)?, make(1)?);
        time(&format!("add_{n}"), || a.add(&b))?;
        time(&format!("add_row_{n}"), || a.broadcast_add(&row))?;
        time(&format!("add_transposed_{n}"), || a.add(&b.t()?))?;
        time(&format!("exp_{n}"), || a.exp())?;
        time(&format!("sum_rows_{n}"), || a.sum(1))?;
        time(&format!("sum_columns_{n}"), || a.sum(0))?;
        time(&format!("matmul_{n}"), || a.matmul(&b))?;
        // candle has no lazy form.
        for name in ["expression", "fused"] {
            time(&format!("{name}_{n}"), || a.affine(0.9, 0.0)?.add(&b.tanh()?))?;
        }
    }
    Ok(())
}
