//! What keeps a decoder's step short: steps that share a dispatch, and long ones that are dealt out in parts.

use tensor_core::op::{Attention, BlockFormat, Op, Scoring};
use tensor_core::prelude::*;
use tensor_core::{Compiler, Dim, Graph, Result, TensorType, Value};

use super::products::{bytes, int_matmul};
use super::{Case, agree, error, noise, open, options};

pub(super) fn attend([heads, shared, queries, keys]: [usize; 4], causal: bool, device: &Device) -> Result<Tensor> {
    let (q, k) = (noise(&[1, heads, queries, 40], device)?, noise(&[1, shared, keys, 40], device)?);
    Tensor::apply(Op::Attention(Attention::new(0.9).causal(causal)), &[&q, &k, &noise(&[1, shared, keys, 36], device)?])
}

/// Each has few results, and takes many workgroups in one dispatch.
pub(super) const JOINED: &[Case] = &[
    ("shared keys", |device| attend([6, 2, 2, 1000], true, device)),
    ("a window and lengths", |device| {
        let scoring = Scoring { has_lengths: true, window: Some(300), ..Scoring::default() };
        let (q, cache) =
            (noise(&[2, 3, 1, 8], device)?, noise(&[2, 1, 700, 8], &Device::host())?.cast(DType::F16)?.to(device)?);
        let lengths = Tensor::vector([650i64, 90]).to(device)?;
        Tensor::apply(Op::AttentionWith(Attention::new(2.0).causal(true), scoring), &[&q, &cache, &cache, &lengths])
    }),
    ("a matrix by a vector", |device| noise(&[1, 3000], device)?.matmul(&noise(&[3000, 68], device)?)),
    ("bytes", |device| int_matmul([2, 3000, 36], device)),
    ("argmax", |device| noise(&[2, 40_000], &Device::host())?.mul(50)?.round()?.to(device)?.argmax(1, false)),
];

#[test]
fn long_jobs_are_dealt_out_and_joined_in_one_dispatch() {
    let gpu = open(options());
    // The second round finds the mailbox as the first left it.
    for case in JOINED.iter().chain(JOINED) {
        let before = gpu.stats();
        agree(&[*case], std::slice::from_ref(&gpu), 2e-6);
        let cost = gpu.stats() - before;
        assert!(cost.dispatches == 1 && cost.workgroups >= 20, "{}: {cost:?}", case.0);
    }
}

/// A layer of a decoder, with weights of four bits or of `f32`, from its input and caches to its output and caches.
fn layer(is_quantised: bool) -> Result<Graph> {
    let host = &Device::host();
    let input = |shape: &[Dim]| Expr::input(TensorType::new(DType::F32, shape.iter().cloned()));
    let (tokens, past) = (Dim::symbol("tokens"), Dim::symbol("past"));
    let x = input(&[1.into(), tokens.clone(), 64.into()]);
    let caches = [(); 2].map(|()| input(&[1.into(), 2.into(), past.clone(), 16.into()]));
    // The weights of each product differ by their `factor`.
    let linear = |x: &Expr, cols: usize, factor: f64| {
        let depth = x.dim(2)?.size()?;
        if !is_quantised {
            return x.matmul(&noise(&[depth, cols], host)?.mul(factor)?.lazy());
        }
        let (codes, scales) = (bytes(&[cols, depth / 32, 16], DType::U8, host)?, noise(&[cols, depth / 32], host)?);
        let op = Op::BlockMatMul(BlockFormat { bits: 4, block: 32, int8_activations: false });
        Expr::apply(op, &[x, &codes.lazy(), &scales.mul(factor / 8.0)?.lazy()])
    };
    let (scale, bias) = (noise(&[64], host)?.lazy(), noise(&[1, 64], host)?.select(0, 0)?.lazy());
    let normalised = |x: &Expr| match is_quantised {
        true => x.rms_norm(1, Some(&scale), 1e-5),
        false => x.layer_norm(1, Some(&scale), Some(&bias), 1e-5),
    };

    let heads = linear(&normalised(&x)?, 128, 0.2)?.reshape_axes(2..3, [8, 16])?.transpose(1, 2)?;
    let both = heads.narrow(1, 0, 6)?;
    let turned = &both * 0.8 + both.flip(3)? * 0.6;
    let keys = Expr::concat(&[&caches[0], &turned.narrow(1, 4, 2)?], 2)?;
    let values = Expr::concat(&[&caches[1], &heads.narrow(1, 6, 2)?], 2)?;
    let attention = Op::Attention(Attention::new(0.25).causal(true));
    let mixed = Expr::apply(attention, &[&turned.narrow(1, 0, 4)?, &keys, &values])?;
    let y = linear(&mixed.transpose(1, 2)?.flatten(2, 3)?, 64, 0.3)? + &x;
    let inner = normalised(&y)?;
    let gated = linear(&inner, 96, 0.4)?.silu()? * linear(&inner, 96, -0.1)?;
    Graph::new([&[x], &caches[..]].concat(), vec![linear(&gated, 64, 0.5)? + y, keys, values])
}

/// The outputs of a layer, given 200 earlier tokens and so many new ones.
fn step(is_quantised: bool, tokens: usize, compiler: Compiler) -> Result<Vec<Tensor>> {
    let host = &Device::host();
    let inputs =
        [noise(&[1, tokens, 64], host)?, noise(&[1, 2, 200, 16], host)?, noise(&[1, 2, 200, 16], host)?.neg()?];
    let outputs = compiler.compile(&layer(is_quantised)?)?.run(inputs.map(Value::from).into())?;
    outputs.into_iter().map(Value::into_tensor).collect()
}

pub(super) const LAYERS: &[Case] = &[
    ("four bits", |device| Ok(step(true, 1, Compiler::new(device))?.remove(0))),
    ("floats", |device| Ok(step(false, 2, Compiler::new(device))?.remove(0))),
];

#[test]
fn a_decoder_layer_takes_six_dispatches() -> Result<()> {
    let gpu = open(options());
    // With many tokens, the two norms and the gate are computed once, apart.
    for (is_quantised, tokens, dispatches) in [(true, 1, 6), (false, 2, 6), (false, 9, 9)] {
        let before = gpu.stats();
        let got = step(is_quantised, tokens, Compiler::new(gpu.device()))?;
        assert_eq!((gpu.stats() - before).dispatches, dispatches);
        for (got, expected) in
            got.iter().zip(step(is_quantised, tokens, Compiler::new(&Device::host()).optimise(false))?)
        {
            assert!(error(got, &expected) < 1e-5, "{tokens} tokens are off by {}", error(got, &expected));
        }
    }
    Ok(())
}

/// Copies that follow a map or each other, with the dispatches that they should take.
pub(super) const COPIES: &[(Case, u64)] = &[
    (
        ("parts", |device| {
            Tensor::concat(&[noise(&[3, 2, 5], device)?, noise(&[5, 4, 3], device)?.transpose(0, 2)?], 1)
        }),
        1,
    ),
    (("of a map", |device| noise(&[7, 9], device)?.neg()?.narrow(1, 2, 5)?.t()?.contiguous()), 1),
    (("of a map of quads", |device| noise(&[6, 8], device)?.neg()?.flip(1)?.contiguous()), 1),
    (("of a copy", |device| noise(&[7, 9], device)?.t()?.contiguous()?.flip(0)?.contiguous()), 2),
    (
        ("of a map in place", |device| {
            let mut x = noise(&[7, 9], device)?;
            x.update([], |x, []| x * 2.0)?;
            x.t()?.contiguous()
        }),
        2,
    ),
    (
        ("over what a copy wrote", |device| {
            let (mut x, a, b) = (noise(&[900], device)?, noise(&[600], device)?, noise(&[500], device)?);
            x.view_mut()?.slice(0, 300, 900, 1)?.assign(&a)?;
            x.view_mut()?.slice(0, 0, 500, 1)?.assign(&b)?;
            Ok(x)
        }),
        2,
    ),
    (
        ("over what a map read", |device| {
            let (mut x, other) = (noise(&[901], device)?, noise(&[902], device)?.narrow(0, 1, 901)?);
            let y = x.neg()?;
            x.view_mut()?.assign(&other)?;
            Ok(y)
        }),
        2,
    ),
];

#[test]
fn copies_share_a_dispatch_unless_one_must_wait_for_another() {
    let gpu = open(options());
    for (case, dispatches) in COPIES {
        let before = gpu.stats();
        agree(&[*case], std::slice::from_ref(&gpu), 0.0);
        assert_eq!((gpu.stats() - before).dispatches, *dispatches, "{}", case.0);
    }
}
