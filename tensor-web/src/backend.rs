//! The two devices, by the names that JavaScript knows them by.

use std::cell::RefCell;

use tensor_core::{Device, Error, Result};
use wasm_bindgen::prelude::*;

use crate::Thrown;

thread_local! {
    static GPU: RefCell<Option<Device>> = const { RefCell::new(None) };
}

/// Opens WebGPU, so that `"webgpu"` names a device.
#[wasm_bindgen(js_name = openGpu)]
pub async fn open_gpu() -> Thrown<()> {
    #[cfg(feature = "webgpu")]
    {
        let options = tensor_gpu::Options::default().helper(&device("wasm")?);
        let opened = tensor_gpu::Gpu::open_async(&options).await?.device().clone();
        GPU.set(Some(opened));
        Ok(())
    }
    #[cfg(not(feature = "webgpu"))]
    Err(JsError::new("this build of tensor-web leaves WebGPU out"))
}

pub fn device(name: &str) -> Result<Device> {
    match name {
        "wasm" => Ok(tensor_cpu::device_with_threads(1)),
        "webgpu" => GPU
            .with_borrow(Clone::clone)
            .ok_or_else(|| Error::Device("WebGPU is not open yet: await init(\"webgpu\") first".into())),
        _ => Err(Error::Argument(format!("there is no backend {name:?}: choose \"wasm\" or \"webgpu\""))),
    }
}

pub fn name(device: &Device) -> &'static str {
    if device.uses_host_memory() { "wasm" } else { "webgpu" }
}
