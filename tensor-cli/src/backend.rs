//! The options that choose a backend and how models are compiled for it.

use std::io::Write;
use std::path::PathBuf;

use anyhow::{Result, ensure};
use tensor_core::Device;
use tensor_onnx::Options;

use crate::gpu;

/// The kinds of work that a GPU counts, by name.
pub type Counts = [(&'static str, u64); 8];

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Backend {
    /// Vector instructions and threads
    Cpu,
    /// Vulkan, Metal or DX12
    Gpu,
    /// The plain scalar backend that the others are tested against
    Host,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Precision {
    /// Operands keep all their digits
    F32,
    /// Operands are rounded to 16 bits where that saves time or memory; sums stay in f32
    Bf16,
}

#[derive(clap::Args)]
pub struct BackendArgs {
    /// Where to run
    #[arg(long, value_enum, default_value = "cpu")]
    backend: Backend,
    /// CPU threads [default: all that the process may use]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..=1024))]
    pub threads: Option<u16>,
    /// The arithmetic of products, convolutions and attention on the CPU
    #[arg(long, value_enum, default_value = "f32", ignore_case = true)]
    pub precision: Precision,
    /// A node that --precision bf16 leaves in f32; * stands for any text; may be repeated
    #[arg(long, value_name = "NODE")]
    keep_f32: Vec<String>,
    /// Keep packed weights in this folder, so that processes share them and start quickly [default: $TENSOR_STORE]
    #[arg(long, value_name = "DIR")]
    store: Option<PathBuf>,
    #[command(flatten)]
    gpu: GpuArgs,
    /// Run each operator as written, with no fusion and no Winograd convolution
    #[arg(long, alias = "no-optimize")]
    no_optimise: bool,
}

#[derive(clap::Args)]
pub struct GpuArgs {
    /// The GPU, by its number in `tensor devices` or a part of its name [default: 0]
    #[arg(long)]
    pub adapter: Option<String>,
    /// Keep the weights of products and convolutions on the GPU as f16; sums stay in f32
    #[arg(long)]
    pub f16: bool,
    /// Use only the GPU features and limits that WebGPU guarantees
    #[arg(long)]
    pub portable: bool,
}

impl BackendArgs {
    pub fn device(&self) -> Result<Device> {
        let is_for_gpu = self.gpu.adapter.is_some() || self.gpu.f16 || self.gpu.portable;
        ensure!(self.backend == Backend::Gpu || !is_for_gpu, "--adapter, --f16 and --portable need --backend gpu");
        ensure!(self.backend == Backend::Cpu || self.store.is_none(), "--store needs --backend cpu");
        let is_bf16 = self.precision == Precision::Bf16;
        ensure!(self.backend == Backend::Cpu || !is_bf16, "--precision bf16 needs --backend cpu; a GPU has --f16");
        ensure!(is_bf16 || self.keep_f32.is_empty(), "--keep-f32 needs --precision bf16");
        self.open(self.backend, self.precision)
    }

    /// Any backend in any precision, with the other options.
    pub fn open(&self, backend: Backend, precision: Precision) -> Result<Device> {
        let precision = match precision {
            Precision::F32 => tensor_cpu::Precision::F32,
            Precision::Bf16 => tensor_cpu::Precision::Bf16,
        };
        let options = tensor_cpu::Options::default().threads(self.threads.map_or(0, usize::from)).precision(precision);
        let cpu = || self.store.iter().fold(options, tensor_cpu::Options::store).open();
        Ok(match backend {
            Backend::Cpu => cpu()?,
            Backend::Gpu => gpu::open(&self.gpu, &cpu()?)?,
            Backend::Host => Device::host(),
        })
    }

    pub fn options(&self) -> Options {
        Options::default().optimise(!self.no_optimise).keep_f32(&self.keep_f32)
    }
}

pub fn list(out: &mut dyn Write) -> Result<()> {
    let threads = tensor_cpu::Options::default().open()?.threads();
    writeln!(out, "cpu   {}, {threads} threads", tensor_cpu::instruction_set())?;
    for (unit, reason) in tensor_cpu::units() {
        match reason {
            None if unit.ends_with("bf16") => writeln!(out, "      {unit}: in use with --precision bf16")?,
            None => writeln!(out, "      {unit}: in use")?,
            Some(reason) => writeln!(out, "      {unit}: not in use, since {reason}")?,
        }
    }
    gpu::list(out)?;
    Ok(writeln!(out, "host  scalar reference")?)
}
