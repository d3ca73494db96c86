//! The options that choose a backend and how models are compiled for it.

use std::io::Write;

use anyhow::Result;
use tensor_core::Device;
use tensor_onnx::Options;

#[derive(Clone, Copy, clap::ValueEnum)]
enum Backend {
    /// Vector instructions and threads
    Cpu,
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
    /// Run each operator as written, with no folding or fusion
    #[arg(long, alias = "no-optimize")]
    no_optimise: bool,
}

impl BackendArgs {
    pub fn device(&self) -> Result<Device> {
        Ok(match self.backend {
            Backend::Cpu => tensor_cpu::device_with_threads(self.threads.map_or(0, usize::from)),
            Backend::Host => Device::host(),
        })
    }

    pub fn options(&self) -> Options {
        Options::default().optimise(!self.no_optimise)
    }
}

pub fn list(out: &mut dyn Write) -> Result<()> {
    writeln!(out, "cpu   {}, {} threads", tensor_cpu::instruction_set(), std::thread::available_parallelism()?)?;
    Ok(writeln!(out, "host  scalar reference")?)
}
