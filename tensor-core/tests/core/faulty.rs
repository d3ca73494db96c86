//! A backend or a rewrite that breaks its contract gets an error, and makes no tensor that unsafe kernels could misread.

use std::sync::Arc;

use tensor_core::backend::{Backend, Buffer, Host, Kernel, Operand};
use tensor_core::op::{Axes, Binary, Instr, Op, Program};
use tensor_core::prelude::*;
use tensor_core::{Graph, Result};

use crate::{assert_fails, compile, input, run, wave};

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
    assert_fails(x.neg(), "replaced its output");
    let placeholder = input(DType::F32, &["2", "3"]);
    assert_fails(
        run(&compile(x.device(), &[&placeholder], &[&placeholder.neg()?]), [x.clone()]),
        "replaced its output",
    );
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

#[test]
fn a_constant_that_a_faulty_backend_has_folded_is_not_packed() {
    let (x, weights) = (input(DType::F32, &["20", "20"]), wave(&[20, 20]).lazy().neg().unwrap().exp().unwrap());
    let graph = Graph::new(vec![x.clone()], vec![x.matmul(&weights).unwrap()]).unwrap();
    assert_fails(
        tensor_core::Compiler::new(&Device::new(Fault::ReplacedOutput)).compile(&graph),
        "replaced its output",
    );
}

#[test]
fn a_map_cannot_lie_about_the_type_of_its_output() -> Result<()> {
    use Instr::{Cast, Input, Previous};
    let program = Program::from([Previous(DType::U8), Input(0), Instr::Binary(Binary::Add, 0, 1), Cast(DType::F64, 2)]);
    let bytes = Tensor::ones(&[1024], DType::U8)?;
    assert!(Tensor::apply(Op::Map(program.clone()), &[&bytes]).is_err());
    for dtype in [DType::U8, DType::F64] {
        assert!(Tensor::zeros(&[1024], dtype)?.view_mut()?.map_assign(program.clone(), &[&bytes]).is_err());
    }
    Ok(())
}
