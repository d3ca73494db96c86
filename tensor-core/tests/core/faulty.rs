//! A backend or a rewrite that breaks its contract gets an error, and makes no tensor that unsafe kernels could misread.

use std::sync::Arc;

use tensor_core::backend::{Backend, Buffer, Host, Kernel, Operand};
use tensor_core::op::{Axes, Op};
use tensor_core::prelude::*;
use tensor_core::{Graph, Result};

use crate::{assert_fails, input, wave};

#[derive(Clone, Copy, Debug, PartialEq)]
enum Fault {
    ShortAllocation,
    SwappedUpload,
    RepeatedAxis,
    ReplacedOutput,
}

impl Backend for Fault {
    fn name(&self) -> &str {
        "faulty"
    }

    fn kernel(&self, _: &Op, _: &[Operand]) -> Result<Option<Arc<dyn Kernel>>> {
        Ok(Some(Arc::new(*self)))
    }

    fn uses_host_memory(&self) -> bool {
        *self != Self::SwappedUpload
    }

    fn allocate(&self, bytes: usize) -> Result<Buffer> {
        Buffer::host(if *self == Self::ShortAllocation { 4 } else { bytes })
    }

    fn write(&self, buffer: &mut Buffer, _: &[u8]) -> Result<()> {
        Buffer::host(4).map(|short| *buffer = short)
    }
}

impl Kernel for Fault {
    fn run(&self, _: &Op, _: &[&Tensor], outputs: &mut [Tensor]) -> Result<()> {
        outputs[0] = Tensor::scalar(0u8);
        Ok(())
    }

    fn order(&self, _: &Op, _: &[&Tensor], _: &[usize]) -> Option<Axes> {
        (*self == Self::RepeatedAxis).then(|| Axes::from_slice(&[1, 1]))
    }
}

#[test]
fn a_faulty_backend_makes_no_tensor_that_overruns_its_buffer() -> Result<()> {
    let on = |fault: Fault| wave(&[2, 3]).to(&Device::new(fault));
    assert_fails(on(Fault::ShortAllocation)?.neg(), "a buffer of 4 bytes for 24");
    assert_fails(on(Fault::SwappedUpload), "a buffer of 4 bytes for 24");
    assert_fails(on(Fault::RepeatedAxis)?.neg(), "orders the axes of [2, 3] as [1, 1]");

    let mut x = on(Fault::ReplacedOutput)?;
    assert_fails(x.add_assign(1), "replaced its output");
    assert_eq!(x.to_vec::<u8>()?, [0]);
    Ok(())
}

#[test]
fn a_device_lends_its_backend_only_by_type() {
    let device = Device::new(Fault::RepeatedAxis);
    assert_eq!(device.downcast_ref(), Some(&Fault::RepeatedAxis));
    assert!(device.downcast_ref::<Host>().is_none());
}

#[test]
fn a_rewrite_cannot_change_a_type() -> Result<()> {
    let x = input(DType::F32, &["4"]);
    let graph = Graph::new(vec![x.clone()], vec![x.neg()?.exp()?])?;
    assert_fails(graph.rewrite(|expr, _| expr.cast(DType::U8).map(Some)), "cannot turn f32[4] into u8[4]");
    assert_fails(graph.rewrite(|expr, _| expr.narrow(0, 0, 1).map(Some)), "cannot turn f32[4] into f32[1]");
    Ok(())
}
