//! From execution providers to devices.

use std::sync::{Arc, Mutex, Weak};
use std::time::Duration;

use tensor_core::{Device, Error, Result};

use super::Settings;
use crate::lock;

const CPU: &str = "CPUExecutionProvider";
const WEBGPU: &str = "WebGpuExecutionProvider";

/// The providers that run on a GPU, without their common ending.
const ON_GPU: [&str; 8] = ["CUDA", "Tensorrt", "NvTensorRTRTX", "ROCM", "MIGraphX", "Dml", "CoreML", "WebGpu"];

/// The device of a session, and what to say about it.
pub(super) struct Placement {
    pub device: Arc<Device>,
    /// The providers that serve, best first.
    pub providers: Vec<String>,
    pub warnings: Vec<String>,
}

/// The providers that this machine has, best first.
pub fn available_providers() -> Vec<&'static str> {
    if has_real_gpu() { vec![WEBGPU, CPU] } else { vec![CPU] }
}

/// The best GPU, which may be a software driver.
pub fn gpu() -> Result<Device> {
    #[cfg(feature = "gpu")]
    return tensor_gpu::device();
    #[cfg(not(feature = "gpu"))]
    Err(Error::Unsupported("this build of tensor leaves the GPU out".into()))
}

#[cfg(feature = "gpu")]
fn has_real_gpu() -> bool {
    static IS_THERE: std::sync::LazyLock<bool> = std::sync::LazyLock::new(|| {
        // Most programs ask for the providers as they start. Loading the drivers takes time and may print, so a server
        // that has no GPU's device file is spared that.
        let files = ["/dev/dri", "/dev/nvidiactl", "/dev/dxg"];
        let may_have = !cfg!(target_os = "linux") || files.iter().any(|file| std::path::Path::new(file).exists());
        let is_real =
            |adapter: &tensor_gpu::wgpu::Adapter| adapter.get_info().device_type != tensor_gpu::wgpu::DeviceType::Cpu;
        may_have && tensor_gpu::adapters().iter().any(is_real)
    });
    *IS_THERE
}

#[cfg(not(feature = "gpu"))]
fn has_real_gpu() -> bool {
    false
}

pub(super) fn place(settings: &Settings) -> Result<Placement> {
    let mut warnings = Vec::new();
    for provider in &settings.providers {
        let kind = provider.trim_end_matches("ExecutionProvider");
        let is_for_gpu = ON_GPU.iter().any(|known| known.eq_ignore_ascii_case(kind));
        if kind == "CPU" {
            break;
        } else if is_for_gpu && has_real_gpu() {
            let providers = vec![format!("{kind}ExecutionProvider"), CPU.into()];
            return Ok(Placement { device: Arc::new(gpu()?), providers, warnings });
        }
        let reason = if is_for_gpu { "no GPU was found" } else { "tensor has no such provider" };
        warnings.push(format!("{provider} is not available, since {reason}"));
    }
    if settings.has("session.disable_cpu_ep_fallback", "1") {
        return Err(Error::Argument(
            "session.disable_cpu_ep_fallback is set, but only the CPU can run the model".into(),
        ));
    }
    Ok(Placement { device: cpu(settings)?, providers: vec![CPU.into()], warnings })
}

/// Sessions that ask for a number of threads get their own. The others share a set, which ends with the last of them.
fn cpu(settings: &Settings) -> Result<Arc<Device>> {
    static COMMON: Mutex<Weak<Device>> = Mutex::new(Weak::new());

    let options = tensor_cpu::Options::default().threads(settings.threads);
    if settings.has("session.intra_op.allow_spinning", "0") {
        return options.spin(Duration::ZERO).open().map(Arc::new);
    } else if settings.threads != 0 {
        return options.open().map(Arc::new);
    }
    let mut common = lock(&COMMON);
    let device = common.upgrade().map_or_else(|| options.open().map(Arc::new), Ok)?;
    *common = Arc::downgrade(&device);
    Ok(device)
}
