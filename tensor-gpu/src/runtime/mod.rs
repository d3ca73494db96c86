//! The state of one opened GPU: its memory, its recorded work and its compiled shaders.

mod batch;
#[cfg(not(target_arch = "wasm32"))]
pub(crate) mod disk;
mod driver;
mod faults;
mod late;
mod pipelines;
mod pool;
mod queue;
mod slab;
#[cfg(not(target_arch = "wasm32"))]
pub(crate) mod timing;
mod transfer;
mod view;

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use tensor_core::{Error, Result};

pub(crate) use self::batch::{Binding, MAX_PARAMETER_BYTES};
pub(crate) use self::faults::{Faults, Taint};
pub(crate) use self::pipelines::{Pipeline, Signature};
pub(crate) use self::pool::Block;
pub(crate) use self::queue::Dispatch;
pub(crate) use self::slab::Slab;
pub(crate) use self::view::{Shape, View};
use crate::Options;
use crate::adapter::Abilities;

/// The most workgroups of a dispatch that joins its parts through the mailbox, as in `parts.wgsl`.
pub(crate) const MAILBOX_GROUPS: usize = 256;

/// A counter for each job, and five words for each of the 256 quads that a workgroup may post.
const MAILBOX_BYTES: usize = 4 * MAILBOX_GROUPS * (1 + 5 * 256);

/// Counts of what a GPU has been asked to do. Subtract two to see what one run costs.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Stats {
    /// Kernels launched.
    pub dispatches: u64,
    /// The workgroups of those launches.
    pub workgroups: u64,
    /// Batches of work handed to the driver.
    pub submissions: u64,
    /// Times that the host waited for results.
    pub read_backs: u64,
    /// Bytes of tensors copied to the device.
    pub bytes_uploaded: u64,
    /// Bytes of tensors copied back.
    pub bytes_downloaded: u64,
    /// Bytes of the operands and results of all dispatches, each element counted once for each.
    pub bytes_processed: u64,
    /// Buffers asked of the driver, and not found in the pool.
    pub buffers_created: u64,
    /// Shaders compiled, from source or from the disk cache.
    pub shaders: u64,
    /// Those of them that the disk cache held.
    pub shaders_from_disk: u64,
    /// Ops that the host computed because the GPU has no kernel for them.
    pub host_ops: u64,
}

impl std::ops::Sub for Stats {
    type Output = Self;

    fn sub(self, earlier: Self) -> Self {
        macro_rules! differences {
            ($($field:ident)*) => { Self { $($field: self.$field.saturating_sub(earlier.$field)),* } };
        }
        differences!(
            dispatches workgroups submissions read_backs bytes_uploaded bytes_downloaded bytes_processed buffers_created
            shaders shaders_from_disk host_ops
        )
    }
}

pub(crate) struct Context {
    pub abilities: Abilities,
    pub options: Options,
    pub faults: Faults,
    /// Where workgroups leave results for each other. It holds zeros between dispatches.
    pub mailbox: Block,
    pub pipelines: pipelines::Pipelines,
    #[cfg(not(target_arch = "wasm32"))]
    pub disk: disk::Disk,
    pool: Arc<pool::Pool>,
    queue: Mutex<queue::Queue>,
    /// Idle buffers that the host can map.
    staging: Mutex<Vec<Block>>,
    stats: Mutex<Stats>,
    pub driver: driver::Driver,
}

impl Context {
    pub fn new(device: wgpu::Device, queue: wgpu::Queue, abilities: Abilities, options: &Options) -> Result<Self> {
        let (limits, least) = (&abilities.limits, wgpu::Limits::default());
        if limits.max_compute_invocations_per_workgroup.min(limits.max_compute_workgroup_size_x) < 256
            || limits.max_compute_workgroup_storage_size < least.max_compute_workgroup_storage_size
            || limits.max_storage_buffers_per_shader_stage < least.max_storage_buffers_per_shader_stage
        {
            return Err(Error::Device("the GPU's limits for compute shaders are below WebGPU's defaults".into()));
        }
        if !options.helper.uses_host_memory() {
            return Err(Error::Argument(format!(
                "the helper must compute in host memory, but is {:?}",
                options.helper
            )));
        }
        let driver = driver::Driver::new(device, queue)?;
        Ok(Self {
            options: options.clone(),
            faults: Faults::new(&driver)?,
            mailbox: pool::Allocation::own(driver.buffer(MAILBOX_BYTES as u64, wgpu::BufferUsages::STORAGE)?),
            pipelines: Default::default(),
            #[cfg(not(target_arch = "wasm32"))]
            disk: disk::Disk::new(options, &driver.device.adapter_info()),
            pool: Arc::default(),
            queue: Mutex::new(queue::Queue::new(&driver)?),
            staging: Mutex::default(),
            stats: Mutex::default(),
            abilities,
            driver,
        })
    }

    pub fn stats(&self) -> MutexGuard<'_, Stats> {
        lock(&self.stats)
    }

    /// The counts, with the dispatch that more copies might still have joined.
    pub fn settled_stats(&self) -> Stats {
        // The device keeps any failure for the next op.
        let _ = self.seal(&mut lock(&self.queue));
        *self.stats()
    }

    /// Frees all that is kept for reuse.
    pub fn trim(&self) {
        self.pool.trim();
        lock(&self.staging).clear();
        lock(&self.queue).groups.clear();
    }
}

/// Locks state that every update leaves valid, so that a panic elsewhere does not spread.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
