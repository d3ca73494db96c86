//! The contract between core and the code for one op.

use std::sync::Arc;

use super::Operand;
use crate::op::{Axes, Op};
use crate::{Layout, Result, Tensor};

/// Code for one op, ready for any shapes. Only [`run`](Kernel::run) is needed: the other methods save copies and set-up.
///
/// Every method gets the op and the operands that the kernel was made for, with shapes and types that have been checked,
/// and with every [`Dim`](crate::Dim) of the op known wherever there are tensors.
pub trait Kernel: Send + Sync {
    /// Computes the outputs, of which at least one has elements.
    ///
    /// Inputs are on the backend's device, with any strides. An output holds arbitrary data; write to it, and do not
    /// replace it. It starts at offset 0 and is dense in the order that [`Kernel::order`] chose, unless it is a map's or
    /// [`Kernel::writes`] has accepted another layout. It is the only view of its buffer, unless the backend
    /// [shares buffers](super::Backend::shares_buffers).
    fn run(&self, op: &Op, inputs: &[&Tensor], outputs: &mut [Tensor]) -> Result<()>;

    /// How the axes of an output of `shape` should lie in memory, outermost first. `None` means row-major,
    /// except for a map, whose output then follows its inputs or suits its readers.
    fn order(&self, _op: &Op, _inputs: &[&Tensor], _shape: &[usize]) -> Option<Axes> {
        None
    }

    /// Whether the kernel can write its one output at these strides, which do not overlap, and at any offset. If not,
    /// core has it write elsewhere, and copies the result. A map is never asked: it must take any such layout.
    fn writes(&self, _op: &Op, _inputs: &[&Tensor], _output: &Layout) -> bool {
        false
    }

    /// The axis of an input along which the kernel wants neighbouring elements, if it would otherwise copy that input.
    /// A plan then has it computed that way, or makes one copy for all the kernels that want it.
    fn reads_along(&self, _op: &Op, _operands: &[Operand], _input: usize) -> Option<usize> {
        None
    }

    /// A kernel with its set-up done for these very operands. A plan keeps it, and runs it in this one's place for as
    /// long as the op and every operand's shape and strides stay the same. Buffers and offsets change, and the outputs
    /// hold nothing yet.
    fn bind(self: Arc<Self>, _op: &Op, _inputs: &[&Tensor], _outputs: &[Tensor]) -> Result<Option<Arc<dyn Kernel>>> {
        Ok(None)
    }

    /// Whether the kernel keeps its own copy of a constant input. It then gets a placeholder with the right
    /// type and shape, and core frees the original.
    fn absorbs(&self, _input: usize) -> bool {
        false
    }
}

impl Tensor {
    /// For kernels: the start of the buffer in host memory, to read this tensor's elements from.
    /// Unlike [`Tensor::raw`] it borrows no others, so another part of the buffer may be written meanwhile.
    #[inline]
    pub fn as_ptr(&self) -> Result<*const u8> {
        match self.buffer.block() {
            Some(block) => Ok(block.as_ptr()),
            None => Ok(self.raw::<u8>()?.as_ptr()),
        }
    }

    /// For kernels: as [`Tensor::as_ptr`], to write the elements of an output that core has handed over.
    #[inline]
    pub fn as_mut_ptr(&mut self) -> Result<*mut u8> {
        match self.buffer.block() {
            Some(block) => Ok(block.as_ptr()),
            None => Ok(self.raw_mut::<u8>()?.0.as_mut_ptr()),
        }
    }
}
