//! A backend for an imaginary accelerator: it has memory that only its kernels can reach, the five primitives, and one
//! fast kernel. `docs/backends.md` builds it up step by step.

#![forbid(unsafe_code)]

mod memory;
mod primitives;
mod product;

use std::ops::Range;
use std::sync::Arc;

use tensor_core::backend::{Backend, BoxFuture, Buffer, Kernel, Operand};
use tensor_core::op::Op;
use tensor_core::{DType, Device, Result};

use crate::memory::Memory;
use crate::primitives::Primitive;
use crate::product::Product;

/// A new device, for `Tensor::to`, `Model::load` or `Module::move_to`.
pub fn device() -> Device {
    Device::new(Toy)
}

struct Toy;

impl Backend for Toy {
    fn name(&self) -> &str {
        "toy"
    }

    fn kernel(&self, op: &Op, operands: &[Operand]) -> Result<Option<Arc<dyn Kernel>>> {
        Ok(match (op, operands) {
            (Op::MatMul, [a, b]) if a.dtype == DType::F32 && b.rank() == 2 => Some(Arc::new(Product::new(b)?)),
            (Op::Map(_) | Op::Reduce { .. } | Op::MatMul | Op::Gather { .. } | Op::Scatter { .. }, _) => {
                Some(Arc::new(Primitive))
            }
            _ => None,
        })
    }

    fn uses_host_memory(&self) -> bool {
        false
    }

    fn allocate(&self, bytes: usize) -> Result<Buffer> {
        Ok(Buffer::foreign(Memory::new(bytes)?, bytes))
    }

    fn write(&self, buffer: &mut Buffer, bytes: &[u8]) -> Result<()> {
        Memory::of(buffer)?.bytes_mut()[..bytes.len()].copy_from_slice(bytes);
        Ok(())
    }

    fn read<'a>(&'a self, buffer: &'a Buffer, range: Range<usize>) -> BoxFuture<'a, Result<Vec<u8>>> {
        Box::pin(async move { Ok(Memory::of(buffer)?.bytes()[range].to_vec()) })
    }
}
