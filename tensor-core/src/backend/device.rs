//! The shared handle to a backend.

use std::any::Any;
use std::sync::{Arc, OnceLock};

use super::{Backend, Buffer, Host};
use crate::Result;
use crate::error::ensure;

/// The backend that computes for tensors that nobody has placed.
static UNPLACED: OnceLock<Arc<dyn Backend>> = OnceLock::new();

/// Where tensors live and ops run. Cloning is cheap.
///
/// An op runs on the device of its operands. A new tensor is *unplaced*, which is the default device: it lies in host
/// memory and goes along with the other operands, whatever their device. Ops on unplaced tensors alone run on the first
/// CPU device that the program has opened or, until it opens one, on the scalar [`Host`].
#[derive(Clone, Default)]
pub struct Device(Place);

#[derive(Clone, Default)]
enum Place {
    #[default]
    Unplaced,
    Host,
    On(Arc<dyn Backend>),
}

impl Device {
    pub(crate) const UNPLACED: Self = Self(Place::Unplaced);

    /// A device that runs on `backend`.
    pub fn new(backend: impl Backend) -> Self {
        Self(Place::On(Arc::new(backend)))
    }

    /// The scalar backend: slow, and the reference for every other. Like unplaced tensors, its own go along with those
    /// on any other device.
    pub const fn host() -> Self {
        Self(Place::Host)
    }

    /// For a backend that computes in host memory: takes on the ops of unplaced tensors, unless another device has.
    pub fn serve_unplaced(&self) {
        if let Place::On(backend) = &self.0
            && backend.uses_host_memory()
        {
            UNPLACED.get_or_init(|| backend.clone());
        }
    }

    /// Never public: whoever held it could run its kernels on operands that nobody has checked.
    #[inline]
    pub(crate) fn backend(&self) -> &dyn Backend {
        match &self.0 {
            Place::On(backend) => &**backend,
            Place::Unplaced => UNPLACED.get().map_or(&Host, |backend| &**backend),
            Place::Host => &Host,
        }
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

    /// Whether its tensors go along with those of any other device.
    #[inline]
    pub(crate) fn is_host(&self) -> bool {
        !matches!(self.0, Place::On(_))
    }

    /// The device of an op that has operands on both, unless they cannot be mixed. Two devices of one kind in host
    /// memory, such as CPUs with different thread counts, can be: the first computes.
    #[inline]
    pub(crate) fn join<'a>(&'a self, other: &'a Self) -> Option<&'a Self> {
        match (&self.0, &other.0) {
            (Place::On(a), Place::On(b)) if !Arc::ptr_eq(a, b) => {
                let is_same_kind = (&**a as &dyn Any).type_id() == (&**b as &dyn Any).type_id();
                (is_same_kind && a.uses_host_memory() && b.uses_host_memory()).then_some(self)
            }
            (Place::On(_), _) | (Place::Host, Place::Unplaced) => Some(self),
            _ => Some(other),
        }
    }
}

impl PartialEq for Device {
    #[inline]
    fn eq(&self, other: &Self) -> bool {
        match (&self.0, &other.0) {
            (Place::On(a), Place::On(b)) => Arc::ptr_eq(a, b),
            (Place::Unplaced, Place::Unplaced) | (Place::Host, Place::Host) => true,
            _ => false,
        }
    }
}

impl Eq for Device {}

impl std::fmt::Debug for Device {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(self.name())
    }
}

/// What `task` makes of each part, on the device's threads.
pub fn in_parallel<P: Send, R: Send>(device: &Device, parts: Vec<P>, task: impl Fn(P) -> R + Sync) -> Vec<R> {
    let slots: Vec<std::sync::Mutex<(Option<P>, Option<R>)>> =
        parts.into_iter().map(|part| (Some(part), None).into()).collect();
    device.backend().parallel_for(slots.len(), &|index| {
        let mut slot = slots[index].lock().unwrap_or_else(std::sync::PoisonError::into_inner);
        slot.1 = slot.0.take().map(&task);
    });
    slots.into_iter().filter_map(|slot| slot.into_inner().ok()?.1).collect()
}
