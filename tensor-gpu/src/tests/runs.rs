//! What a run costs, and the kernels' paths that only large operands take.

use tensor_core::op::{Attention, Conv, Op, Pool};
use tensor_core::prelude::*;
use tensor_core::{Compiler, Dim, Graph, Result, TensorType, Value};

use super::{Case, agree, error, noise, open, options};

#[test]
fn a_decoding_step_keeps_its_cache_on_the_device_and_reads_back_once() -> Result<()> {
    let (gpu, host) = (open(options()), &Device::host());
    let past = Expr::input(TensorType::new(DType::F32, [1.into(), 2.into(), Dim::symbol("past"), 8.into()]));
    let token = Expr::input(TensorType::new(DType::F32, [1, 2, 1, 8]));
    let cache = Expr::concat(&[&past, &token], 2)?;
    let attention = Op::Attention(Attention { scale: 0.5, causal: true, zero_masked_rows: false });
    let mixed = Expr::apply(attention, &[&token, &cache, &cache])?;
    let graph = Graph::new(vec![past, token], vec![mixed.matmul(&noise(&[8, 8], host)?.lazy())?.tanh()?, cache])?;
    let plans = [Compiler::new(gpu.device()).compile(&graph)?, Compiler::new(host).compile(&graph)?];

    let mut caches: [Vec<Value>; 2] =
        [vec![noise(&[1, 2, 3, 8], host)?.into()], vec![noise(&[1, 2, 3, 8], host)?.into()]];
    for step in 0..8 {
        let (token, before) = (noise(&[1, 2, 1, 8], host)?.mul(step)?, gpu.stats());
        let mut results = Vec::new();
        for (plan, inputs) in plans.iter().zip(&mut caches) {
            inputs.push(token.clone().into());
            *inputs = plan.run(std::mem::take(inputs))?;
            results.push(inputs.remove(0).into_tensor()?.to(host)?);
        }
        assert!(error(&results[0], &results[1]) < 1e-5);
        let cost = gpu.stats() - before;
        if step > 2 {
            assert_eq!(
                (cost.dispatches, cost.read_backs, cost.shaders, cost.buffers_created),
                (3, 1, 0, 0),
                "{cost:?}"
            );
            assert_eq!((cost.bytes_uploaded, cost.bytes_downloaded), (64, 64));
        }
    }
    Ok(())
}

#[test]
fn a_product_of_scales_takes_no_dispatch_of_its_own() -> Result<()> {
    let (gpu, host) = (open(options()), &Device::host());
    let [x, scale] = [&[5, 8][..], &[]].map(|shape| Expr::input(TensorType::new(DType::F32, shape.iter().copied())));
    let (w, columns, bias) = (noise(&[8, 6], host)?, noise(&[6], host)?, noise(&[1, 6], host)?);
    let y = x.matmul(&w.lazy())?.mul(scale.mul(columns.lazy()))?.add(bias.lazy())?;
    let plan = Compiler::new(gpu.device()).compile(&Graph::new(vec![x, scale], vec![y])?)?;

    let (x, scale, before) = (noise(&[5, 8], host)?, noise(&[], host)?, gpu.stats());
    let got = plan.run(vec![x.clone().into(), scale.clone().into()])?.remove(0).into_tensor()?;
    assert_eq!((gpu.stats() - before).dispatches, 1);
    assert!(error(&got, &x.matmul(&w)?.mul(scale.mul(columns))?.add(bias)?) < 1e-6);
    Ok(())
}

#[test]
fn new_sizes_and_constants_compile_nothing() -> Result<()> {
    let gpu = open(options());
    for size in [8, 20, 36] {
        let x = noise(&[size, size], gpu.device())?;
        x.mul(size as f64)?.add(noise(&[size], gpu.device())?)?;
        assert_eq!(gpu.stats().shaders, 2);
    }
    Ok(())
}

#[test]
fn threads_share_a_device() {
    let gpu = open(options());
    std::thread::scope(|scope| {
        for thread in 0..4 {
            let device = gpu.device();
            scope.spawn(move || {
                for round in 0..30 {
                    let x = Tensor::vector([thread, round]).to(device).unwrap();
                    let sum = (0..10).try_fold(x.clone(), |sum, _| sum.add(&x)).unwrap();
                    assert_eq!(sum.to_vec::<i32>().unwrap(), [11 * thread, 11 * round]);
                }
            });
        }
    });
}

pub(super) const LARGE: &[Case] = &[
    ("sum in parts", |device| noise(&[3000, 40], device)?.sum(0, false)),
    ("depthwise", |device| {
        let x = noise(&[1, 9, 8, 8], device)?.permute([0, 3, 1, 2])?;
        x.conv(&noise(&[8, 1, 3, 3], device)?, None, &Conv::new(2).padding(1).groups(8))
    }),
    ("pooling", |device| {
        let x = noise(&[1, 5, 6, 8], device)?.permute([0, 3, 1, 2])?;
        Tensor::apply(Op::Pool(Pool::max(&[3, 3]).stride(2).padding(1)), &[&x])
    }),
    ("long row", |device| noise(&[150_000], device)?.max(0, false)),
    ("long argmax", |device| noise(&[2, 3000], device)?.mul(50)?.round()?.argmax(1, false)),
    ("wide heads", |device| {
        let attention = Op::Attention(Attention { scale: 0.2, causal: true, zero_masked_rows: true });
        Tensor::apply(
            attention,
            &[&noise(&[1, 1, 6, 40], device)?, &noise(&[1, 1, 35, 40], device)?, &noise(&[1, 1, 35, 132], device)?],
        )
    }),
    ("repeated indices", |device| {
        let indices = Tensor::arange(0i64, 500, 1)?.to(device)?.remainder(7)?;
        noise(&[9], device)?.scatter(0, &indices, &noise(&[500], device)?)
    }),
];

#[test]
fn large_operands_give_the_same_results() {
    agree(LARGE, &[open(options())], 2e-6);
}

#[test]
fn division_keeps_ties() -> Result<()> {
    let divisors = Tensor::arange(1.0f32, 200.0, 1.0)?.to(open(options()).device())?;
    let rounded = divisors.mul(2.5)?.div(&divisors)?.round()?;
    assert_eq!(rounded.to_vec::<f32>()?, [2.0; 199]);
    Ok(())
}
