//! A backend with memory of its own, whose reads really suspend.

use std::ops::Range;
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll, Waker};

use tensor_core::backend::{Backend, BoxFuture, Buffer, Host, Kernel, Operand};
use tensor_core::op::Op;
use tensor_core::prelude::*;
use tensor_core::{Result, Value};

use crate::{assert_close, assert_fails, compile, input, wave};

/// Has only the five primitives, and keeps its bytes where core cannot see them.
struct Remote;

fn memory(buffer: &Buffer) -> &Mutex<Vec<u8>> {
    buffer.handle().expect("core gives a backend only its own buffers")
}

impl Backend for Remote {
    fn name(&self) -> &str {
        "remote"
    }

    fn kernel(&self, op: &Op, _: &[Operand]) -> Result<Option<Arc<dyn Kernel>>> {
        let is_primitive =
            matches!(op, Op::Map(_) | Op::Reduce { .. } | Op::MatMul | Op::Gather { .. } | Op::Scatter { .. });
        Ok(is_primitive.then(|| Arc::new(Self) as _))
    }

    fn uses_host_memory(&self) -> bool {
        false
    }

    fn allocate(&self, bytes: usize) -> Result<Buffer> {
        Ok(Buffer::foreign(Mutex::new(vec![0xAAu8; bytes]), bytes))
    }

    fn write(&self, buffer: &mut Buffer, bytes: &[u8]) -> Result<()> {
        memory(buffer).lock().unwrap()[..bytes.len()].copy_from_slice(bytes);
        Ok(())
    }

    fn read<'a>(&'a self, buffer: &'a Buffer, range: Range<usize>) -> BoxFuture<'a, Result<Vec<u8>>> {
        let mut is_ready = false;
        Box::pin(std::future::poll_fn(move |context| {
            if std::mem::replace(&mut is_ready, true) {
                return Poll::Ready(Ok(memory(buffer).lock().unwrap()[range.clone()].to_vec()));
            }
            context.waker().wake_by_ref();
            Poll::Pending
        }))
    }
}

impl Kernel for Remote {
    fn run(&self, op: &Op, inputs: &[&Tensor], outputs: &mut [Tensor]) -> Result<()> {
        let local = |tensor: &Tensor| {
            let (bytes, size) = (memory(tensor.buffer()).lock().unwrap(), tensor.dtype().size());
            let elements: Vec<u8> =
                tensor.layout().positions().flat_map(|at| bytes[at * size..][..size].to_vec()).collect();
            Tensor::from_bytes(&elements, tensor.dtype(), tensor.shape())
        };
        let inputs = inputs.iter().map(|input| local(input)).collect::<Result<Vec<_>>>()?;
        let mut result = [local(&outputs[0])?];
        Host.kernel(op, &[])?.unwrap().run(op, &inputs.iter().collect::<Vec<_>>(), &mut result)?;
        let (mut bytes, size) = (memory(outputs[0].buffer()).lock().unwrap(), result[0].dtype().size());
        for (at, element) in outputs[0].layout().positions().zip(result[0].to_bytes()?.chunks(size)) {
            bytes[at * size..][..size].copy_from_slice(element);
        }
        Ok(())
    }
}

/// The result, and how many times the future suspended.
fn drive<T>(future: impl Future<Output = T>) -> (T, usize) {
    let mut future = std::pin::pin!(future);
    (0..)
        .find_map(|suspensions| match future.as_mut().poll(&mut Context::from_waker(Waker::noop())) {
            Poll::Ready(result) => Some((result, suspensions)),
            Poll::Pending => None,
        })
        .unwrap()
}

#[test]
fn a_run_suspends_just_where_it_reads_back() -> Result<()> {
    let device = Device::new(Remote);
    let x = input(DType::F32, &["n"]);
    let count = x.gt(0)?.cast(DType::I64)?.sum(0, true)?.to_dims()?.remove(0);
    let plan = compile(&device, &[&x], &[&x.pad([(1, 0)], 9)?.narrow(0, 0, count)?.mul(2)?]);

    let (outputs, suspensions) = drive(plan.run_async(vec![Tensor::vector([1.0f32, -1.0, 3.0]).into()]));
    assert_eq!(suspensions, 1);
    let output = outputs?.remove(0).into_tensor()?;
    assert_eq!(*output.device(), device);
    let (on_host, suspensions) = drive(output.to_host());
    assert_eq!(suspensions, 1);
    assert_close(on_host, &[2], &[18.0, 2.0]);
    Ok(())
}

#[cfg(feature = "kit")]
#[test]
fn the_kit_passes_a_right_backend_and_describes_the_faults_of_a_wrong_one() {
    /// Takes every minimum for a maximum.
    struct Wrong;

    impl Backend for Wrong {
        fn name(&self) -> &str {
            "wrong"
        }

        fn kernel(&self, op: &Op, operands: &[Operand]) -> Result<Option<Arc<dyn Kernel>>> {
            if matches!(op, Op::Reduce { .. }) { Ok(Some(Arc::new(Self))) } else { Host.kernel(op, operands) }
        }
    }

    impl Kernel for Wrong {
        fn run(&self, op: &Op, inputs: &[&Tensor], outputs: &mut [Tensor]) -> Result<()> {
            let mut op = op.clone();
            if let Op::Reduce { op: op @ tensor_core::op::Reduction::Min, .. } = &mut op {
                *op = tensor_core::op::Reduction::Max;
            }
            Host.kernel(&op, &[])?.unwrap().run(&op, inputs, outputs)
        }
    }

    tensor_core::kit::check(&Device::new(Remote));
    let failures = tensor_core::kit::Kit::default().filter("reduce").run(&Device::new(Wrong));
    assert!(failures.iter().any(|text| text.contains("op: Min") && text.contains("elements differ")), "{failures:?}");
    assert!(!failures.iter().any(|text| text.contains("op: Sum")));
}

#[test]
fn five_kernels_are_enough_and_what_falls_back_is_reported() -> Result<()> {
    let device = Device::new(Remote);
    let x = input(DType::F32, &["2", "n"]);
    let plan = compile(&device, &[&x], &[&x.softmax(1)?.cumsum(1)?]);
    let (outputs, steps) = plan.profile(vec![Value::from(wave(&[2, 3]))])?;
    let expected = wave(&[2, 3]).softmax(1)?.cumsum(1)?.to_vec()?;
    assert_close(outputs[0].as_tensor().cloned(), &[2, 3], &expected);
    assert_eq!(steps.iter().filter(|step| step.on_host).map(|step| &step.op).collect::<Vec<_>>(), ["CumSum"]);

    let mut eager = wave(&[2, 3]).to(&device)?.softmax(1)?.cumsum(1)?;
    eager.mul_assign(Tensor::vector([1.0f32; 3]))?;
    assert_close(Ok(eager.clone()), &[2, 3], &expected);
    assert_fails(eager.add(wave(&[3]).to(&Device::new(Remote))), "two devices");
    Ok(())
}
