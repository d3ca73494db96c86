#![doc = include_str!("../README.md")]
//!
//! [`Gpu`] chooses an adapter and [`Options`], opens without blocking as a browser needs, and shares a wgpu device and
//! its buffers with the rest of a program. [`Shader`] runs WGSL of your own on tensors.

mod adapter;
mod backend;
mod custom;
mod gpu;
mod kernels;
mod options;
mod rewrite;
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

/// The best adapter, with default [`Options`]. Every call gives the same device until that is lost, and then a new one.
/// Tensors and models on the old one have to be made again.
#[cfg(not(target_arch = "wasm32"))]
pub fn device() -> tensor_core::Result<tensor_core::Device> {
    static DEFAULT: std::sync::Mutex<Option<Gpu>> = std::sync::Mutex::new(None);
    let mut default = runtime::lock(&DEFAULT);
    let working = default.take().filter(|gpu| gpu.context.driver.check().is_ok());
    let gpu = working.map_or_else(|| Gpu::open(&Options::default()), Ok)?;
    Ok(default.insert(gpu).device().clone())
}
