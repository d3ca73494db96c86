//! The GPU backend of `tensor`: generated WGSL kernels on Vulkan, Metal, DX12 and WebGPU, through [`wgpu`].
//!
//! ```
//! use tensor_core::prelude::*;
//!
//! let x = Tensor::from_slice(&[1.0f32, 2.0, 3.0, 4.0], &[2, 2])?.to(&tensor_gpu::device()?)?;
//! assert_eq!(x.matmul(&x)?.to_vec::<f32>()?, [7.0, 10.0, 15.0, 22.0]);
//! # Ok::<(), tensor_core::Error>(())
//! ```
//!
//! Ops are recorded and return at once, and only reading a result waits for the GPU. So an index that is out of range
//! may be reported when a result that depends on it is read.
//!
//! [`Gpu`] chooses an adapter and [`Options`], opens without blocking as a browser needs, and shares a wgpu device and
//! its buffers with the rest of a program. [`Shader`] runs WGSL of your own on tensors.

mod adapter;
mod backend;
mod custom;
mod gpu;
mod kernels;
mod options;
mod runtime;
mod shader;
#[cfg(test)]
mod tests;

pub use wgpu;

#[cfg(not(target_arch = "wasm32"))]
pub use adapter::adapters;
pub use custom::Shader;
pub use gpu::Gpu;
pub use options::Options;
pub use runtime::Stats;
#[cfg(not(target_arch = "wasm32"))]
pub use runtime::disk::{clear_cache, default_cache_folder};

/// The best adapter, with default [`Options`]. Every call gives the same device, or the same error.
#[cfg(not(target_arch = "wasm32"))]
pub fn device() -> tensor_core::Result<tensor_core::Device> {
    static DEFAULT: std::sync::LazyLock<tensor_core::Result<Gpu>> =
        std::sync::LazyLock::new(|| Gpu::open(&Options::default()));
    DEFAULT.as_ref().map(|gpu| gpu.device().clone()).map_err(Clone::clone)
}
