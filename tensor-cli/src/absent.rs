//! Stand-ins for the modules of features that are off. What needs a feature fails with an error that names it.
#![cfg_attr(all(feature = "gpu", feature = "hub"), allow(dead_code, reason = "little or nothing is absent"))]

use anyhow::{Result, bail};

/// Any subcommand, with any arguments.
#[derive(clap::Subcommand)]
pub enum Command {
    #[command(external_subcommand)]
    Any(#[allow(dead_code, reason = "the command fails whatever they are")] Vec<String>),
}

fn needs<T>(feature: &str, what: &str) -> Result<T> {
    bail!("{what} needs the `{feature}` feature of tensor-cli, which this program was built without")
}

/// For `gpu`, `trial` and `commands::shaders`.
#[cfg(not(feature = "gpu"))]
pub mod gpu {
    use std::io::Write;

    use anyhow::Result;
    use tensor_core::Device;

    pub use super::Command;
    use super::needs;
    use crate::backend::{Counts, GpuArgs};

    pub fn open(_: &GpuArgs, _helper: &Device) -> Result<Device> {
        needs("gpu", "--backend gpu")
    }

    pub fn list(_: &mut dyn Write) -> Result<()> {
        Ok(())
    }

    pub fn counts(_: &Device) -> Option<Counts> {
        None
    }

    pub fn host_ops(_: &Device) -> Option<u64> {
        None
    }

    pub fn run(_: &GpuArgs, _seconds: u16, _: &mut dyn Write) -> Result<bool> {
        needs("gpu", "`tensor devices --test`")
    }

    pub fn main(_: Command, _: &mut dyn Write) -> Result<()> {
        needs("gpu", "`tensor shaders`")
    }
}

/// For `commands::hub`.
#[cfg(not(feature = "hub"))]
pub mod hub {
    use std::io::Write;
    use std::path::PathBuf;

    use anyhow::Result;

    pub use super::Command;
    use super::needs;
    use crate::source::HubArgs;

    pub fn from_hub(address: &str, _: &HubArgs) -> Result<PathBuf> {
        needs("hub", &format!("hf:{address}"))
    }

    pub fn folder(address: &str, _: &HubArgs) -> Result<tensor_generate::Folder> {
        needs("hub", &format!("hf:{address}"))
    }

    pub fn from_zoo(name: &str, _: &HubArgs) -> Result<PathBuf> {
        needs("hub", &format!("zoo:{name}"))
    }

    pub fn main(_: Command, _: &mut dyn Write) -> Result<()> {
        needs("hub", "`tensor hub`")
    }
}

/// For `serve`.
#[cfg(not(feature = "serve"))]
pub mod serve {
    #[derive(clap::Args)]
    pub struct Args {
        #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
        _any: Vec<String>,
    }

    pub fn main(_: Args) -> anyhow::Result<()> {
        super::needs("serve", "`tensor serve`")
    }
}

/// For `predict::tables::parquet` and `predict::results::parquet`.
#[cfg(not(feature = "parquet"))]
pub mod parquet {
    use anyhow::Result;

    use crate::predict::{Header, Sink, Table};

    pub fn open(_: &std::path::Path) -> Result<Box<dyn Table>> {
        super::needs("parquet", "a Parquet file")
    }

    pub fn sink<'a>(_: impl Sized, _: &Header) -> Result<Box<dyn Sink + 'a>> {
        super::needs("parquet", "a Parquet file")
    }
}
