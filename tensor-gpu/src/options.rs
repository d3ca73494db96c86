//! The choices made when a GPU is opened.

use std::path::PathBuf;

use tensor_core::Device;

/// How [`Gpu`](crate::Gpu) opens an adapter and computes on it.
///
/// ```
/// let options = tensor_gpu::Options::default().f16(true).memory_limit(2 << 30);
/// ```
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
#[cfg_attr(target_arch = "wasm32", expect(dead_code, reason = "a browser chooses its adapter, and has no cache"))]
pub struct Options {
    pub(crate) adapter: Option<String>,
    pub(crate) f16: bool,
    pub(crate) portable: bool,
    pub(crate) tune: Option<bool>,
    pub(crate) memory_limit: Option<u64>,
    /// `None` for the default folder.
    pub(crate) cache: Option<Option<PathBuf>>,
    pub(crate) helper: Device,
    /// Which of a product's tilings to take.
    #[cfg(test)]
    pub(crate) tiling: Option<usize>,
    /// What a simulated compiler makes of each shader.
    #[cfg(test)]
    pub(crate) rewrite: Option<fn(String) -> String>,
    /// What a simulated clock makes of each pair of timestamps.
    #[cfg(test)]
    pub(crate) stamps: Option<fn([u64; 2]) -> [u64; 2]>,
}

impl Options {
    /// Chooses the adapter by a part of its name, or by its position among `adapters()`. A browser chooses for itself.
    pub fn adapter(self, name_or_position: impl Into<String>) -> Self {
        Self { adapter: Some(name_or_position.into()), ..self }
    }

    /// Whether the products and convolutions of `f32` tensors may round their operands to `f16`. A model's weights then
    /// take half the memory, and matrix units are used where there are any. Sums and all other ops stay in `f32`.
    pub fn f16(self, f16: bool) -> Self {
        Self { f16, ..self }
    }

    /// Whether to use only the features and limits that WebGPU guarantees. Turn it on to tell whether a fault lies in a
    /// driver's optional features.
    pub fn portable(self, portable: bool) -> Self {
        Self { portable, ..self }
    }

    /// Whether to time the tilings of each new kind of product on first use. The default is on, except on a software
    /// driver. A browser cannot wait for the timings, and never tunes.
    pub fn tune(self, tune: bool) -> Self {
        Self { tune: Some(tune), ..self }
    }

    /// The most bytes of tensors to hold on the device. Past it, ops fail as out of memory.
    pub fn memory_limit(self, bytes: u64) -> Self {
        Self { memory_limit: Some(bytes), ..self }
    }

    /// The folder for compiled shaders and tuned choices, or `None` to keep nothing on disk.
    pub fn cache(self, folder: Option<PathBuf>) -> Self {
        Self { cache: Some(folder), ..self }
    }

    /// The device, such as `tensor_cpu::device()`, that folds a model's constants and runs the ops that the GPU lacks.
    /// The default is the first CPU device that the program has opened, or else the slow scalar one.
    pub fn helper(self, device: &Device) -> Self {
        Self { helper: device.clone(), ..self }
    }
}
