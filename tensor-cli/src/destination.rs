//! The options that say where a model is written.

use std::path::PathBuf;

use anyhow::Result;
use tensor_onnx::ModelFile;

#[derive(clap::Args)]
pub struct DestinationArgs {
    /// The model to write, which may be the one that was read
    #[arg(short, long, value_name = "OUT")]
    pub output: PathBuf,
    /// Keep the weights in a second file beside it, by default OUT.data [default: only past 2 GB]
    #[arg(long, value_name = "NAME", require_equals = true)]
    external_data: Option<Option<String>>,
}

impl DestinationArgs {
    pub fn save(&self, file: &ModelFile) -> Result<()> {
        let Some(name) = &self.external_data else { return Ok(file.save(&self.output)?) };
        let default = format!("{}.data", self.output.file_name().unwrap_or_default().display());
        Ok(file.save_with_external_data(&self.output, name.as_ref().unwrap_or(&default))?)
    }
}
