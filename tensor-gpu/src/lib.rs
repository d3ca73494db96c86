#![doc = include_str!("../README.md")]
//!
//! [`Gpu`] chooses an adapter and [`Options`], opens without blocking as a browser needs, and shares a wgpu device and
//! its buffers with the rest of a program. [`Shader`] runs WGSL of your own on tensors.

mod adapter;
mod backend;
mod custom;
mod factors;
mod gpu;
mod kernels;
mod options;
mod runtime;
mod shader;
#[cfg(test)]
mod tests;

#[doc(no_inline)]
pub use {tensor_core, wgpu};

#[cfg(not(target_arch = "wasm32"))]
pub use adapter::adapters;
pub use custom::Shader;
pub use gpu::Gpu;
pub use options::Options;
pub use runtime::Stats;
#[cfg(not(target_arch = "wasm32"))]
#[doc(hidden)]
pub use runtime::disk::clear_cache;
#[cfg(not(target_arch = "wasm32"))]
pub use runtime::disk::default_cache_folder;

/// The best adapter, with default [`Options`]. Every call gives the same device, or the same error.
#[cfg(not(target_arch = "wasm32"))]
pub fn device() -> tensor_core::Result<tensor_core::Device> {
    static DEFAULT: std::sync::LazyLock<tensor_core::Result<Gpu>> =
        std::sync::LazyLock::new(|| Gpu::open(&Options::default()));
    DEFAULT.as_ref().map(|gpu| gpu.device().clone()).map_err(Clone::clone)
}
