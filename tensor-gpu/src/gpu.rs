//! The public handle to an opened GPU.

use std::sync::Arc;

use tensor_core::backend::Buffer;
use tensor_core::{DType, Device, Error, Result, Tensor};

use crate::adapter::{self, Abilities};
use crate::backend::GpuBackend;
use crate::kernels::map::copy;
use crate::runtime::{Context, Slab, View};
use crate::{Options, Stats};

/// An opened GPU. Cloning is cheap.
///
/// ```
/// use tensor_core::prelude::*;
/// use tensor_gpu::{Gpu, Options};
///
/// let gpu = Gpu::open(&Options::default())?;
/// let y = Tensor::vector([1.0f32, 4.0]).to(gpu.device())?.sqrt()?;
/// assert_eq!(y.to_vec::<f32>()?, [1.0, 2.0]);
/// assert_eq!(gpu.stats().dispatches, 1);
/// # Ok::<(), tensor_core::Error>(())
/// ```
#[derive(Clone)]
pub struct Gpu {
    pub(crate) context: Arc<Context>,
    device: Device,
}

impl Gpu {
    /// Opens an adapter.
    #[cfg(not(target_arch = "wasm32"))]
    pub fn open(options: &Options) -> Result<Self> {
        pollster::block_on(Self::open_async(options))
    }

    /// Opens an adapter without blocking, as a browser needs.
    pub async fn open_async(options: &Options) -> Result<Self> {
        let adapter = adapter::choose(options).await?;
        let (device, queue) = adapter::open(&adapter, options).await?;
        let gpu = Self::from_wgpu(&adapter, device, queue, options)?;
        gpu.context.driver.take_over_errors();
        Ok(gpu)
    }

    /// Computes on a device that the program has opened itself, with the features and limits that it asked for. The
    /// device's error handlers are left alone.
    pub fn from_wgpu(
        adapter: &wgpu::Adapter,
        device: wgpu::Device,
        queue: wgpu::Queue,
        options: &Options,
    ) -> Result<Self> {
        let abilities = Abilities::of(&device, &adapter.cooperative_matrix_properties(), options.portable);
        Self::with_abilities(device, queue, abilities, options)
    }

    pub(crate) fn with_abilities(
        device: wgpu::Device,
        queue: wgpu::Queue,
        abilities: Abilities,
        options: &Options,
    ) -> Result<Self> {
        let context = Arc::new(Context::new(device, queue, abilities, options)?);
        Ok(Self { device: Device::new(GpuBackend(context.clone())), context })
    }

    /// The GPU behind `device`, if it is one.
    pub fn of(device: &Device) -> Option<Self> {
        device.downcast_ref().map(|GpuBackend(context)| Self { context: context.clone(), device: device.clone() })
    }

    /// The device to move tensors to and load models on.
    pub fn device(&self) -> &Device {
        &self.device
    }

    /// The wgpu device, whose `queue()` runs the kernels.
    pub fn wgpu_device(&self) -> &wgpu::Device {
        &self.context.driver.device
    }

    /// What the GPU has been asked to do since it was opened.
    pub fn stats(&self) -> Stats {
        self.context.settled_stats()
    }

    /// Frees the buffers that are kept for reuse.
    pub fn trim(&self) {
        self.context.trim();
    }

    /// A row-major tensor over the start of a `STORAGE` buffer of the same wgpu device. Nothing is copied, and ops
    /// never write to it. Ops are submitted late, so call [`Gpu::submit`] before you change what they are to read.
    pub fn import(&self, buffer: &wgpu::Buffer, dtype: DType, shape: &[usize]) -> Result<Tensor> {
        let slab = Arc::new(Slab::adopt(buffer)?);
        let bytes = slab.bytes;
        Tensor::from_buffer(Buffer::foreign_read_only(slab, bytes), dtype, shape, &self.device)
    }

    /// Copies a tensor, in row-major order, to the start of a `STORAGE` buffer of the same wgpu device. Work submitted
    /// afterwards sees it, and nothing passes through the host.
    pub fn export(&self, tensor: &Tensor, buffer: &wgpu::Buffer) -> Result<()> {
        let target = View::of(&self.import(buffer, tensor.dtype(), tensor.shape())?)?;
        let source = View::of(&tensor.to(&self.device)?)?;
        if source.slab.is_over(buffer) {
            return Err(Error::Argument("a tensor cannot be exported to the buffer that it was imported from".into()));
        }
        copy(&self.context, &source, &target)?;
        self.submit()
    }

    /// Hands the ops recorded so far to the wgpu queue, without waiting for them.
    pub fn submit(&self) -> Result<()> {
        self.context.flush_now()
    }
}

impl std::fmt::Debug for Gpu {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "Gpu({})", self.wgpu_device().adapter_info().name)
    }
}
