//! Choosing, sorting, summing and stepping along axes that are longer than the kit's.

use std::sync::Arc;

use tensor_core::Result;
use tensor_core::op::{Cell, Instr, Op, Recurrent, Unary};
use tensor_core::prelude::*;

use super::{Case, agree, noise, open, options};

/// Numbers with many ties.
fn coarse(shape: &[usize], device: &Device) -> Result<Tensor> {
    noise(shape, &Device::host())?.mul(500)?.round()?.to(device)
}

/// The series of an LSTM with peepholes and coupled gates.
fn lstm([steps, units]: [usize; 2], device: &Device) -> Result<Tensor> {
    let activations =
        [Unary::Sigmoid, Unary::Tanh, Unary::Tanh].map(|op| [Instr::Input(0), Instr::Unary(op, 0)].into());
    let cell = Cell::Lstm { has_peepholes: true, is_coupled: true };
    let layer = Op::Recurrent(Arc::new(Recurrent { cell, activations: activations.into(), has_lengths: false }));
    let weights = noise(&[units, 4 * units], &Device::host())?.div(units as f64)?.to(device)?;
    let (projected, state) = (noise(&[steps, 1, 4 * units], device)?, noise(&[1, units], device)?);
    Ok(Tensor::apply_many(layer, &[&projected, &weights, &noise(&[3 * units], device)?, &state, &state])?.remove(0))
}

/// Each with its dispatches.
pub(super) const LONG: &[(Case, u64)] = &[
    (("three rounds", |device| Ok(coarse(&[2, 20_000], device)?.topk(300, 1, true)?.1)), 3),
    (("most of a row", |device| Ok(coarse(&[2, 5000], device)?.topk(1500, 1, true)?.0)), 5),
    (("sorting", |device| coarse(&[2, 5000], device)?.argsort(1, true)), 3),
    (("running sums", |device| coarse(&[2, 30_000], device)?.cumsum(1)), 2),
    (("more steps than a dispatch holds", |device| lstm([400, 66], device)), 2),
    (
        ("resizing", |device| {
            let (host, x) = (&Device::host(), noise(&[5, 6, 8], device)?.permute([2, 0, 1])?);
            let indices = noise(&[9, 2], host)?.mul(7)?.cast(DType::I64)?.to(device)?;
            Tensor::apply(Op::Resample { axis: 1 }, &[&x, &indices, &noise(&[9, 2], device)?])
        }),
        1,
    ),
];

#[test]
fn long_axes_take_few_dispatches_and_one_read() {
    let gpu = open(options());
    for (case, dispatches) in LONG {
        let before = gpu.stats();
        agree(&[*case], std::slice::from_ref(&gpu), 2e-6);
        let cost = gpu.stats() - before;
        assert_eq!((cost.dispatches, cost.read_backs), (*dispatches, 1), "{}", case.0);
    }
}

#[test]
fn a_layer_too_wide_for_one_workgroup_stays_on_the_device() {
    let gpu = open(options());
    agree(&[("wide", |device| lstm([3, 260], device))], std::slice::from_ref(&gpu), 2e-6);
    assert_eq!(gpu.stats().read_backs, 1);
}
