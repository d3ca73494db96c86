//! The two devices, by the names that Python knows them by.

use std::sync::OnceLock;

use pyo3::exceptions::PyRuntimeError;
use pyo3::prelude::*;
use tensor_core::{Device, Error, Result};

static CPU: OnceLock<Device> = OnceLock::new();

pub fn cpu() -> Device {
    CPU.get_or_init(tensor_cpu::device).clone()
}

pub fn device(name: &str) -> Result<Device> {
    match name {
        "cpu" => Ok(cpu()),
        "gpu" => tensor_bindings::runtime::gpu(),
        _ => Err(Error::Argument(format!("there is no device {name:?}: choose \"cpu\" or \"gpu\""))),
    }
}

/// As [`device`], for a model: a CPU has `threads` of its own unless that is 0, and `cpu:bf16` is one that rounds products.
pub fn device_with_threads(name: &str, threads: usize) -> Result<Device> {
    // The first CPU device to be opened also computes for tensors that are on none, so let that be the common one.
    let common = device(if name == "cpu:bf16" { "cpu" } else { name })?;
    let options = tensor_cpu::Options::default().threads(if threads == 0 { common.threads() } else { threads });
    match name {
        "cpu:bf16" => options.precision(tensor_cpu::Precision::Bf16).open(),
        "cpu" if threads != 0 => options.open(),
        _ => Ok(common),
    }
}

pub fn name(device: &Device) -> &'static str {
    if device.uses_host_memory() { "cpu" } else { "gpu" }
}

/// Sets how many threads tensors compute on. Call it before making any.
#[pyfunction]
pub fn set_num_threads(threads: usize) -> PyResult<()> {
    let used = CPU.get_or_init(|| tensor_cpu::device_with_threads(threads)).threads();
    if threads == 0 || used == threads {
        return Ok(());
    }
    Err(PyRuntimeError::new_err(format!("{used} threads are in use already: set their number before making a tensor")))
}

/// How many threads tensors compute on.
#[pyfunction]
pub fn get_num_threads() -> usize {
    cpu().threads()
}
