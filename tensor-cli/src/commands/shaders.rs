//! `tensor shaders`: the GPU's cache on disk.

use std::io::Write;
use std::time::Duration;

use anyhow::{Context, Result};
use tensor_gpu::Gpu;
use tensor_onnx::Model;

use crate::backend::BackendArgs;
use crate::sample::SampleArgs;
use crate::source::SourceArgs;

const DAY: Duration = Duration::from_secs(24 * 60 * 60);

#[derive(clap::Subcommand)]
pub enum Command {
    /// Compile and tune a model's shaders now, by running it once
    Compile(Box<CompileArgs>),
    /// Remove entries from the cache
    Clear {
        /// Keep those used within this many days
        #[arg(long, value_name = "DAYS", default_value_t = 0)]
        unused_for: u32,
    },
}

#[derive(clap::Args)]
#[command(mut_arg("backend", |backend| backend.default_value("gpu").hide(true)))]
pub struct CompileArgs {
    #[command(flatten)]
    source: SourceArgs,
    #[command(flatten)]
    inputs: SampleArgs,
    #[command(flatten)]
    backend: BackendArgs,
}

pub fn main(command: Command, out: &mut dyn Write) -> Result<()> {
    let folder = tensor_gpu::default_cache_folder().context("there is no cache folder: set TENSOR_GPU_CACHE to one")?;
    match command {
        Command::Compile(args) => {
            let gpu = Gpu::of(&args.backend.device()?).context("only the GPU has shaders")?;
            let options = args.backend.options().precompile(false);
            let file = args.source.open()?;
            let model = Model::new(&file, gpu.device(), &options)?;
            let sample = args.inputs.read(&file, &model)?;
            let outputs = sample.explain(model.run(sample.inputs.clone()).map_err(Into::into))?;
            pollster::block_on(outputs.to_host())?;
            let stats = gpu.stats();
            writeln!(
                out,
                "{} shaders, {} of them already in {}",
                stats.shaders,
                stats.shaders_from_disk,
                folder.display()
            )?;
        }
        Command::Clear { unused_for } => {
            let (count, bytes) = tensor_gpu::clear_cache(&folder, DAY * unused_for)?;
            writeln!(out, "removed {count} entries ({}) from {}", indicatif::HumanBytes(bytes), folder.display())?;
        }
    }
    Ok(())
}
