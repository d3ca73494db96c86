//! Every tiling of a product, and the `f16` mode.

use tensor_core::kit::Kit;
use tensor_core::op::{BlockFormat, Conv, Op};
use tensor_core::prelude::*;
use tensor_core::{Compiler, Graph, Result, TensorType};

use super::{Case, agree, error, noise, open, options};
use crate::{Gpu, Options};

/// Cooperative matrices, where the adapter has them, and five shapes of tile.
pub(super) const TILINGS: usize = 6;

pub(super) fn bytes(shape: &[usize], dtype: DType, device: &Device) -> Result<Tensor> {
    noise(shape, &Device::host())?.mul(1e6)?.cast(DType::I32)?.cast(dtype)?.to(device)
}

pub(super) fn int_matmul([m, k, n]: [usize; 3], device: &Device) -> Result<Tensor> {
    let (a, b) = (bytes(&[m, k], DType::U8, device)?, bytes(&[n, k], DType::I8, device)?.t()?);
    Tensor::apply(Op::IntMatMul, &[&a, &b, &bytes(&[m, 1], DType::U8, device)?, &bytes(&[n], DType::I8, device)?])
}

fn block_matmul(rows: usize, device: &Device) -> Result<Tensor> {
    let op = Op::BlockMatMul(BlockFormat { bits: 4, block: 32, int8_activations: false });
    Tensor::apply(
        op,
        &[&noise(&[rows, 96], device)?, &bytes(&[20, 3, 16], DType::U8, device)?, &noise(&[20, 3], device)?],
    )
}

/// Each is more than one of the largest tiles along one side, and reads its right operand one of the two ways.
pub(super) const TILED: &[Case] = &[
    ("tall", |device| noise(&[133, 20], device)?.matmul(&noise(&[20, 36], device)?)),
    ("wide", |device| noise(&[20, 36], device)?.t()?.matmul(&noise(&[134, 20], device)?.t()?)),
];

pub(super) const STREAMED: &[Case] = &[
    ("one row", |device| noise(&[1, 300], device)?.matmul(&noise(&[300, 68], device)?)),
    ("five rows", |device| noise(&[5, 300], device)?.matmul(&noise(&[35, 300], device)?.t()?)),
    ("blocks", |device| block_matmul(2, device)),
];

pub(super) const OTHERS: &[Case] = &[
    ("split depth", |device| noise(&[9, 2100], device)?.matmul(&noise(&[2100, 8], device)?)),
    ("bytes", |device| int_matmul([37, 80, 36], device)),
    ("tiled blocks", |device| block_matmul(36, device)),
    ("convolution", |device| {
        let x = noise(&[2, 7, 6, 8], device)?.permute([0, 3, 1, 2])?;
        x.conv(&noise(&[12, 8, 3, 3], device)?, None, &Conv::new(2).padding(1))
    }),
];

pub(super) fn forced(options: Options, tiling: usize) -> Options {
    Options { tiling: Some(tiling), ..options }
}

fn gpus(tilings: usize) -> Vec<Gpu> {
    (0..tilings).map(|tiling| open(forced(options(), tiling))).collect()
}

#[test]
fn every_tiling_gives_the_product() {
    agree(TILED, &gpus(TILINGS), 1e-6);
    agree(STREAMED, &gpus(3), 1e-6);
}

#[test]
fn tiles_serve_every_kind_of_operand() {
    agree(OTHERS, &gpus(1), 2e-6);
    agree(&OTHERS[1..2], &[open(forced(options().portable(true), 0))], 0.0);
}

#[test]
#[ignore = "compiling its shaders takes a software driver minutes"]
fn tiles_pass_the_kit() {
    for (family, tiling) in ["matmul", "conv"].into_iter().flat_map(|family| [(family, 0), (family, 3)]) {
        let failures = Kit::default().seed(tiling as u64).filter(family).run(open(forced(options(), tiling)).device());
        assert!(failures.is_empty(), "{}", failures.join("\n"));
    }
}

#[test]
fn f16_mode_rounds_weights_but_sums_in_f32() -> Result<()> {
    let (host, rows) = (&Device::host(), 32);
    // An `f16` sum of ones would stop at 2,048.
    let weights = Tensor::concat(&[noise(&[3000, 3], host)?, Tensor::ones(&[3000, 1], DType::F32)?], 1)?;
    let ones = Tensor::ones(&[rows, 3000], DType::F32)?;
    let expected = weights.cast(DType::F16)?.cast(DType::F32)?.sum(0, true)?.broadcast_to([rows, 4])?;

    let x = Expr::input(TensorType::from(&ones));
    let graph = Graph::new(vec![x.clone()], vec![x.matmul(&weights.lazy())?])?;
    let plan = Compiler::new(open(forced(options().f16(true), 0)).device()).compile(&graph)?;
    let got = plan.run(vec![ones.into()])?.remove(0).into_tensor()?;
    assert_eq!(got.get::<f32>(&[rows - 1, 3])?, 3000.0);
    assert!(error(&got.narrow(1, 0, 3)?, &expected.narrow(1, 0, 3)?) < 1e-5);
    assert!(error(&got.narrow(0, 0, 1)?.narrow(1, 0, 3)?, &weights.sum(0, true)?.narrow(1, 0, 3)?) > 1e-5);
    Ok(())
}
