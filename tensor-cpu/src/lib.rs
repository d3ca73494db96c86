#![doc = include_str!("../README.md")]

mod attention;
mod backend;
mod conv;
mod gemm;
mod layout;
mod map;
mod ops;
mod quant;
mod rowwise;
mod runtime;
mod simd;
mod sparse;
#[cfg(test)]
mod tests;
mod train;

use std::sync::{LazyLock, Mutex, PoisonError};

#[doc(no_inline)]
pub use tensor_core;
use tensor_core::Device;

use crate::backend::Cpu;
use crate::runtime::Machine;
use crate::simd::Isa;

/// Beyond this many threads, a request is taken for a mistake and capped.
const MAX_THREADS: usize = 1024;

static ISA: LazyLock<Isa> = LazyLock::new(|| Isa::best(std::env::var("TENSOR_CPU_ISA").ok().as_deref()));

/// The CPU, with a thread for each core that this process may use. Every call gives the same device.
pub fn device() -> Device {
    static DEFAULT: LazyLock<Device> =
        LazyLock::new(|| device_with_threads(std::thread::available_parallelism().map_or(1, usize::from)));
    DEFAULT.clone()
}

/// The CPU, with `threads` threads including the caller's, or as [`device`] for 0. Calls with one count give the same
/// device, and so share its threads.
pub fn device_with_threads(threads: usize) -> Device {
    static DEVICES: Mutex<Vec<(usize, Device)>> = Mutex::new(Vec::new());
    if threads == 0 {
        return device();
    }
    let mut devices = DEVICES.lock().unwrap_or_else(PoisonError::into_inner);
    if let Some((_, device)) = devices.iter().find(|(count, _)| *count == threads) {
        return device.clone();
    }
    let device = Device::new(Cpu::new(Machine::new(*ISA, threads.min(MAX_THREADS))));
    devices.push((threads, device.clone()));
    device
}

/// The name of the instruction set in use: `avx512`, `avx2`, `neon`, `simd128` or `portable`.
pub fn instruction_set() -> &'static str {
    ISA.name()
}
