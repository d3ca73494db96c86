//! The options that choose a backend and how models are compiled for it.

use std::io::Write;

use anyhow::{Result, ensure};
use tensor_core::Device;
use tensor_gpu::Gpu;
use tensor_onnx::Options;

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Backend {
    /// Vector instructions and threads
    Cpu,
    /// Vulkan, Metal or DX12
    Gpu,
    /// The plain scalar backend that the others are tested against
    Host,
}

#[derive(clap::Args)]
pub struct BackendArgs {
    /// Where to run
    #[arg(long, value_enum, default_value = "cpu")]
    backend: Backend,
    /// CPU threads [default: all that the process may use]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..=1024))]
    threads: Option<u16>,
    /// The GPU, by its number in `tensor devices` or a part of its name [default: 0]
    #[arg(long)]
    adapter: Option<String>,
    /// Keep the weights of products and convolutions on the GPU as f16; sums stay in f32
    #[arg(long)]
    f16: bool,
    /// Use only the GPU features and limits that WebGPU guarantees
    #[arg(long)]
    portable: bool,
    /// Run each operator as written, with no fusion and no Winograd convolution
    #[arg(long, alias = "no-optimize")]
    no_optimise: bool,
}

impl BackendArgs {
    pub fn device(&self) -> Result<Device> {
        let is_for_gpu = self.adapter.is_some() || self.f16 || self.portable;
        ensure!(self.backend == Backend::Gpu || !is_for_gpu, "--adapter, --f16 and --portable need --backend gpu");
        self.open(self.backend)
    }

    /// Any backend, with these options.
    pub fn open(&self, backend: Backend) -> Result<Device> {
        let cpu = || tensor_cpu::Options::default().threads(self.threads.map_or(0, usize::from)).open();
        Ok(match backend {
            Backend::Cpu => cpu()?,
            Backend::Gpu => {
                let options = tensor_gpu::Options::default().helper(&cpu()?).f16(self.f16).portable(self.portable);
                Gpu::open(&options.adapter(self.adapter.as_deref().unwrap_or("0")))?.device().clone()
            }
            Backend::Host => Device::host(),
        })
    }

    pub fn options(&self) -> Options {
        Options::default().optimise(!self.no_optimise)
    }
}

pub fn list(out: &mut dyn Write) -> Result<()> {
    let threads = tensor_cpu::Options::default().open()?.threads();
    writeln!(out, "cpu   {}, {threads} threads", tensor_cpu::instruction_set())?;
    for (number, adapter) in tensor_gpu::adapters().iter().enumerate() {
        let info = adapter.get_info();
        let (name, backend, kind, driver) =
            (info.name, info.backend, info.device_type, [info.driver, info.driver_info]);
        writeln!(out, "gpu   {number}: {name}, {backend:?}, {kind:?}, {}", driver.join(" ").trim())?;
    }
    Ok(writeln!(out, "host  scalar reference")?)
}
