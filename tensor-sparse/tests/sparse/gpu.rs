//! The GPU's own kernels, on rows that they cut up or share between threads.

use tensor_core::Result;
use tensor_core::prelude::*;
use tensor_gpu::{Gpu, Options};
use tensor_sparse::SparseTensor;

use crate::harness::*;

/// Whole numbers from -1 to 1, whose sums are exact in any order.
fn signs(draw: &mut Draw, shape: &[usize], dtype: DType) -> Result<Tensor> {
    let values: Vec<i64> = (0..shape.iter().product()).map(|_| draw.below(3) as i64 - 1).collect();
    Tensor::from_vec(values, shape)?.cast(dtype)
}

/// Rows that need one, two and three rounds of sums.
fn skewed(draw: &mut Draw, dtype: DType) -> Result<SparseTensor> {
    let lens = [0, 1, 64, 65, 0, 4200, 300, 2];
    let entries = (0..).zip(lens).flat_map(|(row, len)| (0..len).map(move |column| (row, (column * 11 + row) % 4200)));
    let (rows, columns): (Vec<i32>, Vec<i32>) = entries.unzip();
    let values = signs(draw, &[rows.len()], dtype)?;
    SparseTensor::from_triplets(&Tensor::vector(rows), &Tensor::vector(columns), &values, [lens.len(), 4200])
}

#[test]
fn long_and_wide_rows_match_the_dense_products() -> Result<()> {
    let (gpu, cpu) = (Gpu::open(&Options::default().cache(None).portable(true))?, &DEVICES[1]);
    let draw = &mut Draw::new(0, cpu, DType::F32);
    for (dtype, n) in
        [(DType::F32, 1), (DType::F32, 7), (DType::F32, 132), (DType::F16, 8), (DType::I32, 8), (DType::I64, 35)]
    {
        let a = skewed(draw, dtype)?;
        let (x, y) = (signs(draw, &[4200, n], dtype)?.to(cpu)?, signs(draw, &[8, n], dtype)?.to(cpu)?);
        let (on_gpu, x_on_gpu, y_on_gpu) = (a.to(gpu.device())?, x.to(gpu.device())?, y.to(gpu.device())?);
        let before = gpu.stats();
        let found = (on_gpu.matmul(&x_on_gpu)?, on_gpu.sampled_matmul(&y_on_gpu, &x_on_gpu.t()?)?);
        // Each round has a dispatch for the rows that it finishes, and one for the pieces of the others.
        assert_eq!(((gpu.stats() - before).dispatches, gpu.stats().host_ops), (6, 0));
        assert_eq!(numbers(&found.0)?, numbers(&a.to(cpu)?.to_dense()?.matmul(&x)?)?, "{dtype} by {n}");
        let stored = a.map_stored(|values| values.full_like(1))?.to(cpu)?.to_dense()?;
        assert_eq!(
            numbers(&found.1.to(cpu)?.to_dense()?)?,
            numbers(&y.matmul(&x.t()?)?.mul(stored)?)?,
            "{dtype} by {n}"
        );
    }
    Ok(())
}

#[test]
fn positions_are_uploaded_once() -> Result<()> {
    let gpu = Gpu::open(&Options::default().cache(None))?;
    let draw = &mut Draw::new(0, gpu.device(), DType::F32);
    let (a, x) = (skewed(draw, DType::F32)?.to(gpu.device())?, signs(draw, &[4200, 4], DType::F32)?.to(gpu.device())?);
    let step = || a.t()?.matmul(&a.sampled_matmul(&a.matmul(&x)?, &x.t()?)?.matmul(&x)?);
    step()?;
    let before = gpu.stats();
    step()?;
    let spent = gpu.stats() - before;
    assert_eq!((spent.bytes_uploaded, spent.read_backs), (0, 0));
    Ok(())
}
