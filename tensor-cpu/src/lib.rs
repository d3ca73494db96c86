#![doc = include_str!("../README.md")]

// Each module uses only those that are listed in an earlier group; `tests/layers.rs` holds them to that.

// What kernels are made of.
mod simd;

mod units;

mod runtime;

mod layout;
mod store;

mod copy;
mod product;

mod map;

// The kernels.
mod gemm;
mod index;
mod resize;
mod rows;
mod sparse;

mod attention;
mod conv;
mod recurrent;
mod reduce;
mod select;

mod pool;
mod quant;

// What connects them to core.
mod backend;

mod options;

#[cfg(test)]
mod tests;

use std::sync::LazyLock;

#[doc(no_inline)]
pub use tensor_core;
use tensor_core::Device;

pub use crate::options::{Options, Precision};

/// The CPU with the default [`Options`]: a thread for each core that this process may use. Every call gives the same device.
///
/// If the options are at fault, as with a misspelt `TENSOR_CPU_ISA`, the device's first op gives that error.
pub fn device() -> Device {
    static DEFAULT: LazyLock<Device> = LazyLock::new(|| Options::default().open_or_defer());
    DEFAULT.clone()
}

/// The CPU with `threads` threads of its own, the caller's among them, or [`device`] for 0.
pub fn device_with_threads(threads: usize) -> Device {
    if threads == 0 { device() } else { Options::default().threads(threads).open_or_defer() }
}

/// The name of the instruction set that [`device`] uses: `avx512`, `avx2`, `neon`, `simd128` or `portable`.
/// It is `none` if `TENSOR_CPU_ISA` names no set.
pub fn instruction_set() -> &'static str {
    Options::default().instructions().map_or("none", |(isa, ..)| isa.name())
}

/// The processor's units for 8-bit integers and `bf16`, by name, each with the reason if [`device`] leaves it idle.
#[doc(hidden)]
pub fn units() -> Vec<(&'static str, Option<&'static str>)> {
    Options::default().instructions().map_or(Vec::new(), |(_, _, found)| found)
}
