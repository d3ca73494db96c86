//! Opening, listing and watching GPUs.

use std::io::Write;

use anyhow::Result;
use tensor_core::Device;
use tensor_gpu::{Gpu, Options};

use crate::backend::{Counts, GpuArgs};

/// `helper` computes what the GPU has no kernel for.
pub fn open(args: &GpuArgs, helper: &Device) -> Result<Device> {
    let options = Options::default().helper(helper).f16(args.f16).portable(args.portable);
    Ok(Gpu::open(&options.adapter(args.adapter.as_deref().unwrap_or("0")))?.device().clone())
}

pub fn list(out: &mut dyn Write) -> Result<()> {
    for (number, adapter) in tensor_gpu::adapters().iter().enumerate() {
        let info = adapter.get_info();
        let (name, backend, kind, driver) =
            (info.name, info.backend, info.device_type, [info.driver, info.driver_info]);
        writeln!(out, "gpu   {number}: {name}, {backend:?}, {kind:?}, {}", driver.join(" ").trim())?;
    }
    Ok(())
}

/// What the device has done so far, if it is a GPU.
pub fn counts(device: &Device) -> Option<Counts> {
    let stats = Gpu::of(device)?.stats();
    Some([
        ("dispatches", stats.dispatches),
        ("workgroups", stats.workgroups),
        ("submissions", stats.submissions),
        ("read_backs", stats.read_backs),
        ("bytes_uploaded", stats.bytes_uploaded),
        ("bytes_downloaded", stats.bytes_downloaded),
        ("bytes_processed", stats.bytes_processed),
        ("host_ops", stats.host_ops),
    ])
}

/// How many ops the device has left to the host so far, if it is a GPU.
pub fn host_ops(device: &Device) -> Option<u64> {
    Some(Gpu::of(device)?.stats().host_ops)
}
