//! The shared handle to a backend.

use std::any::Any;
use std::sync::Arc;

use super::{Backend, Buffer, Host};
use crate::Result;
use crate::error::ensure;

/// Where tensors live and ops run. Cloning is cheap. The default is the scalar [`Host`] backend.
///
/// An op runs on the device of its operands. Those on `Host` go along with the others, so plain tensors can
/// be mixed with tensors on any one device.
#[derive(Clone, Default)]
pub struct Device(Option<Arc<dyn Backend>>);

impl Device {
    /// A device that runs on `backend`.
    pub fn new(backend: impl Backend) -> Self {
        Self(Some(Arc::new(backend)))
    }

    /// The plain scalar backend.
    pub const fn host() -> Self {
        Self(None)
    }

    /// Never public: whoever held it could run its kernels on operands that nobody has checked.
    #[inline]
    pub(crate) fn backend(&self) -> &dyn Backend {
        self.0.as_deref().unwrap_or(&Host)
    }

    /// The backend, if it has that type.
    pub fn downcast_ref<B: Backend>(&self) -> Option<&B> {
        (self.backend() as &dyn Any).downcast_ref()
    }

    /// Whether its tensors lie in host memory, and so can be read with no transfer.
    #[inline]
    pub fn uses_host_memory(&self) -> bool {
        self.backend().uses_host_memory()
    }

    /// How many host threads it computes on.
    pub fn threads(&self) -> usize {
        self.backend().threads()
    }

    /// See [`Backend::parallel_for`].
    #[doc(hidden)]
    pub fn parallel_for(&self, count: usize, task: &(dyn Fn(usize) + Sync)) {
        self.backend().parallel_for(count, task);
    }

    /// At least `bytes` of its memory, with arbitrary contents, for [`Tensor::from_buffer`](crate::Tensor::from_buffer).
    #[inline]
    pub fn allocate(&self, bytes: usize) -> Result<Buffer> {
        let buffer = Buffer::within_limits(bytes, || self.backend().allocate(bytes))?;
        self.check_capacity(&buffer, bytes)?;
        Ok(buffer)
    }

    /// Other backends' unsafe code relies on every tensor lying within its buffer, whoever made that.
    #[inline]
    pub(crate) fn check_capacity(&self, buffer: &Buffer, bytes: usize) -> Result<()> {
        let capacity = buffer.capacity();
        ensure!(capacity >= bytes, Device, "{self:?} gave a buffer of {capacity} bytes for {bytes}");
        Ok(())
    }

    /// The backend's name.
    pub fn name(&self) -> &str {
        self.backend().name()
    }

    #[inline]
    pub(crate) fn is_host(&self) -> bool {
        self.0.is_none()
    }
}

impl PartialEq for Device {
    #[inline]
    fn eq(&self, other: &Self) -> bool {
        match (&self.0, &other.0) {
            (Some(a), Some(b)) => Arc::ptr_eq(a, b),
            (a, b) => a.is_none() && b.is_none(),
        }
    }
}

impl Eq for Device {}

impl std::fmt::Debug for Device {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(self.name())
    }
}
