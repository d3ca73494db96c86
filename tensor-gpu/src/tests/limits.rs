//! Tensors and dispatches over an adapter's limits, which are made tiny here.

use tensor_core::op::Pool;
use tensor_core::prelude::*;
use tensor_core::{Compiler, Error, Graph, Result, TensorType};

use super::{Case, agree, altered, noise, open, options};
use crate::Gpu;
use crate::adapter::Abilities;

/// Eight bindings of 1,024 floats, and twelve workgroups on each axis.
pub(super) fn tighten(mut abilities: Abilities) -> Abilities {
    abilities.limits.max_storage_buffer_binding_size = 4096;
    abilities.limits.max_storage_buffers_per_shader_stage = 8;
    abilities.limits.max_compute_workgroups_per_dimension = 12;
    abilities
}

fn tight() -> Gpu {
    altered(options(), tighten)
}

/// `count` indices below 100, computed on the device.
fn indices(count: i64, device: &Device) -> Result<Tensor> {
    Tensor::arange(0, count, 1)?.to(device)?.mul(37)?.remainder(100)
}

pub(super) const CASES: &[Case] = &[
    ("map", |device| noise(&[101, 99], device)?.t()?.add(noise(&[99, 101], device)?.flip(0)?)),
    ("bytes", |device| noise(&[4999], device)?.gt(0.0)?.flip(0)?.cast(DType::U8)),
    ("gather", |device| noise(&[100, 32], device)?.index_select(0, &indices(40, device)?)),
    ("scatter", |device| noise(&[100, 20], device)?.index_add(0, &indices(70, device)?, &noise(&[70, 20], device)?)),
    ("sum", |device| noise(&[70, 100], device)?.sum(1, false)),
    ("sum of products", |device| {
        Tensor::fuse_sum([&noise(&[50, 100], device)?, &noise(&[100, 50], device)?.t()?], 1, |[a, b]| a * b)
    }),
    ("product with an epilogue", |device| {
        let (host, x) = (&Device::host(), noise(&[2, 4], device)?);
        let input = Expr::input(TensorType::from(&x));
        let y = input.matmul(&noise(&[4, 1000], host)?.lazy())? + noise(&[2, 1000], host)?.lazy();
        let plan = Compiler::new(device).compile(&Graph::new(vec![input], vec![y])?)?;
        plan.run(vec![x.into()])?.remove(0).into_tensor()
    }),
];

#[test]
fn tensors_over_the_binding_limit_and_dispatches_over_the_grid_limit_work() {
    agree(CASES, &[tight()], 1e-6);
}

#[test]
fn what_no_dispatch_can_reach_is_an_error() -> Result<()> {
    let error = noise(&[9000], tight().device())?.softmax(0).unwrap_err();
    assert!(matches!(error, Error::Unsupported(_)) && error.to_string().contains("8 bindings"), "{error}");
    Ok(())
}

#[test]
fn a_window_that_is_mostly_overhang_costs_only_what_it_covers() {
    let x =
        Tensor::arange(0f32, 8.0, 1.0).unwrap().reshape([1, 2, 2, 2]).unwrap().to(open(options()).device()).unwrap();
    for (mut pool, expected) in [(Pool::mean(&[1000, 1000]), [1.5, 5.5]), (Pool::max(&[1000, 1000]), [3.0, 7.0])] {
        pool.axes.iter_mut().for_each(|axis| axis.overhang = 998.into());
        assert_eq!(x.pool(&pool).unwrap().to_vec::<f32>().unwrap(), expected);
    }
}

#[test]
fn a_window_that_is_mostly_padding_in_front_costs_only_what_it_covers() -> Result<()> {
    let x = Tensor::arange(0f32, 4.0, 1.0)?.reshape([1, 1, 2, 2])?.to(open(options()).device())?;
    let mut pool = Pool::max(&[1000, 1000]).stride(1);
    pool.axes.iter_mut().for_each(|axis| axis.sweep.pad_before = 999.into());
    // Each window ends on its own pixel, which is the largest so far.
    assert_eq!(x.pool(&pool)?.to_vec::<f32>()?, [0.0, 1.0, 2.0, 3.0]);
    Ok(())
}
