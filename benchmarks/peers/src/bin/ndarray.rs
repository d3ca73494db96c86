//! The workloads of `eager.rs` on ndarray, which uses one thread.

use anyhow::{Ok, Result};
use benchmarks::{EAGER_SIZES, time, wave};
use ndarray::{Array2, Axis, Zip};

fn main() -> Result<()> {
    for n in EAGER_SIZES {
        let make = |rows| Array2::from_shape_vec((rows, n), wave(rows * n));
        let (a, b, row) = (make(n)?, make(n)?, make(1)?);
        time(&format!("add_{n}"), || Ok(&a + &b))?;
        time(&format!("add_row_{n}"), || Ok(&a + &row))?;
        time(&format!("add_transposed_{n}"), || Ok(&a + &b.t()))?;
        time(&format!("exp_{n}"), || Ok(a.exp()))?;
        time(&format!("sum_rows_{n}"), || Ok(a.sum_axis(Axis(1))))?;
        time(&format!("sum_columns_{n}"), || Ok(a.sum_axis(Axis(0))))?;
        time(&format!("matmul_{n}"), || Ok(a.dot(&b)))?;
        time(&format!("expression_{n}"), || Ok(&a * 0.9 + b.mapv(f32::tanh)))?;
        time(&format!("fused_{n}"), || Ok(Zip::from(&a).and(&b).map_collect(|a, b| a * 0.9 + b.tanh())))?;
    }
    Ok(())
}
