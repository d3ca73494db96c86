//! The shared handle to a backend.

use std::sync::Arc;

use super::{Backend, Buffer, Host};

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

    /// The backend.
    #[inline]
    pub fn backend(&self) -> &dyn Backend {
        self.0.as_deref().unwrap_or(&Host)
    }

    /// The backend's name.
    pub fn name(&self) -> &str {
        self.backend().name()
    }

    /// Memory from the backend, within the limits in force.
    #[inline]
    pub(crate) fn allocate(&self, bytes: usize) -> crate::Result<Buffer> {
        Buffer::within_limits(bytes, || self.backend().allocate(bytes))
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
