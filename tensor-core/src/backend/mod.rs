//! What a backend implements, and the handle by which users choose one.
//!
//! A backend is correct with kernels for the five primitives of [`Op`], and gets fast by adding more. Where it
//! has no kernel, core runs the op's decomposition, and failing that the [`Host`] kernel.

pub(crate) mod device;
pub(crate) mod dispatch;
mod kernel;
pub(crate) mod memory;
mod operand;
pub(crate) mod parallel;

use std::ops::Range;
use std::pin::Pin;
use std::sync::Arc;
use std::time::Duration;

pub use device::Device;
pub use kernel::Kernel;
pub(crate) use operand::ConstantCache;
pub use operand::{ConstantOperand, Operand};

pub use crate::composite::recurrent::RecurrentInputs;
use crate::error::bail;
pub use crate::host::Host;
pub use crate::limits::scope::Charge;
use crate::op::Op;
pub use crate::op::fused::{Parts, chain_layers};
pub use crate::storage::Buffer;
use crate::{Graph, Result, Tensor};

/// A boxed future.
#[cfg(not(target_arch = "wasm32"))]
pub type BoxFuture<'a, T> = Pin<Box<dyn Future<Output = T> + Send + 'a>>;
/// A boxed future.
#[cfg(target_arch = "wasm32")]
pub type BoxFuture<'a, T> = Pin<Box<dyn Future<Output = T> + 'a>>;

/// Something that runs ops. One that computes in host memory needs only [`name`](Backend::name) and
/// [`kernel`](Backend::kernel); one with memory of its own also overrides the four methods after them.
///
/// A [`Device`] lends its backend only to code that can name the backend's type. So if that type is private, core alone
/// gets its kernels, and their unsafe code may rely on all that [`Kernel::run`] promises.
pub trait Backend: std::any::Any + Send + Sync {
    /// A short name, such as `cpu`.
    fn name(&self) -> &str;

    /// A kernel for `op` on such operands, or `None`. The operands fit the op.
    ///
    /// This is also how the compiler asks whether there is one, with no operand given as a constant, so the answer must
    /// not depend on which are. An eager call asks every time, so without constants this should be quick.
    fn kernel(&self, op: &Op, operands: &[Operand]) -> Result<Option<Arc<dyn Kernel>>>;

    /// Whether kernels read and write host memory, so that tensors need no transfer.
    fn uses_host_memory(&self) -> bool {
        true
    }

    /// At least `bytes` of memory, with arbitrary contents.
    fn allocate(&self, bytes: usize) -> Result<Buffer> {
        Buffer::host(bytes)
    }

    /// Copies `bytes` to the start of a buffer from [`Backend::allocate`].
    fn write(&self, buffer: &mut Buffer, bytes: &[u8]) -> Result<()> {
        let Some(target) = buffer.bytes_mut().and_then(|all| all.get_mut(..bytes.len())) else {
            bail!(Device, "{} cannot write {} bytes to this buffer", self.name(), bytes.len());
        };
        target.copy_from_slice(bytes);
        Ok(())
    }

    /// A range of a buffer's bytes, once every kernel that writes them has finished. To read several ranges,
    /// core makes all the futures before it awaits any, so that a device can fetch them together.
    fn read<'a>(&'a self, buffer: &'a Buffer, range: Range<usize>) -> BoxFuture<'a, Result<Vec<u8>>> {
        Box::pin(async move {
            match buffer.bytes().and_then(|all| all.get(range.clone())) {
                Some(bytes) => Ok(bytes.to_vec()),
                None => bail!(Device, "{} cannot read bytes {range:?} of this buffer", self.name()),
            }
        })
    }

    /// Whether every kernel accepts an output whose buffer also holds other tensors, its own inputs among them, at other
    /// elements. A plan then has the parts of a concatenation computed where they belong, and lets maps
    /// overwrite their inputs. Such a kernel reaches host memory through
    /// [`Tensor::as_ptr`] and [`Tensor::as_mut_ptr`] alone.
    fn shares_buffers(&self) -> bool {
        false
    }

    /// The backend's own changes to a graph, after core has fused it. See [`Graph::rewrite`].
    fn rewrite(&self, graph: Graph) -> Result<Graph> {
        Ok(graph)
    }

    /// A short cut for an eager call on a few values: writes one instruction of the operands, which are its registers,
    /// to `out`, with the bits that the map's kernel would give. It says whether it did.
    #[doc(hidden)]
    fn map_few(&self, _instr: crate::op::Instr, _operands: [&[f32]; 2], _out: &mut [f32]) -> bool {
        false
    }

    /// Whether it rounds the operands of products whose precision is [`Any`](crate::op::Precision::Any).
    #[doc(hidden)]
    fn rounds_products(&self) -> bool {
        false
    }

    /// Whether the backend keeps large constants in files that it maps into memory, and shares with other processes.
    #[doc(hidden)]
    fn maps_constants(&self) -> bool {
        false
    }

    /// The value of a constant in such a file, if it is one of those.
    #[doc(hidden)]
    fn mapped(&self, _constant: ConstantOperand) -> Result<Option<Tensor>> {
        Ok(None)
    }

    /// How many host threads [`Backend::parallel_for`] uses.
    fn threads(&self) -> usize {
        1
    }

    /// Calls `task` with each index below `count`, in any order. It lends the backend's threads to host work whose
    /// result has no shape known beforehand, such as finding where a sparse product has entries.
    fn parallel_for(&self, count: usize, task: &(dyn Fn(usize) + Sync)) {
        (0..count).for_each(task);
    }

    /// Told that a buffer is about to be reused for another tensor, so that its contents no longer matter.
    fn discard(&self, _buffer: &Buffer) {}

    /// Submits the work recorded so far. It is called at the end of each run.
    fn flush(&self) -> Result<()> {
        Ok(())
    }

    /// A device in host memory that runs what this backend cannot and, if this one has its own memory, folds constants.
    fn helper(&self) -> Device {
        Device::default()
    }

    /// Told to a backend with its own memory each time that the host computes `op` in its place.
    fn fell_back(&self, _op: &Op) {}

    /// For a backend whose kernels return before they have run: calls `work`, waits, and gives the time that the
    /// device spent on it. Only profiles call this.
    fn time(&self, work: &mut dyn FnMut() -> Result<()>) -> Result<Option<Duration>> {
        work().map(|()| None)
    }
}

/// Whether `backend` has a kernel for `op` on operands of these types, which fit it.
pub(crate) fn has_kernel<'a>(
    backend: &dyn Backend,
    op: &Op,
    operands: impl IntoIterator<Item = &'a crate::TensorType>,
) -> Result<bool> {
    let operands: smallvec::SmallVec<[Operand; 4]> = operands.into_iter().map(Operand::from).collect();
    Ok(backend.kernel(op, &operands)?.is_some())
}

/// Blocks until `work` ends. A browser has no way to, so there it is an error if the work waits for a device.
pub(crate) fn wait<T>(work: impl Future<Output = Result<T>>) -> Result<T> {
    use std::task::{Context, Poll, Waker};
    if !cfg!(all(target_arch = "wasm32", target_os = "unknown")) {
        return pollster::block_on(work);
    }
    match std::pin::pin!(work).poll(&mut Context::from_waker(Waker::noop())) {
        Poll::Ready(result) => result,
        Poll::Pending => Err(crate::Error::Device(
            "this needs values from the GPU, and a browser cannot block for them: await a copy of the tensor first"
                .into(),
        )),
    }
}
