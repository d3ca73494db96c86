//! The options that say where a model is written, and the writing of other results.

use std::io::{self, Write};
use std::path::{Path, PathBuf};

use anyhow::Result;
use tensor_core::internal::{Draft, check_spares};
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
        match self.external_data {
            Some(_) => Ok(file.save_with_external_data(&self.output, &self.data_name())?),
            None => Ok(file.save(&self.output)?),
        }
    }

    /// Fails if saving might replace one of `inputs`. The save itself looks after the models that it was made from.
    pub fn check_spares(&self, inputs: &[PathBuf]) -> Result<()> {
        check_spares(&self.output, inputs)?;
        Ok(check_spares(&self.output.with_file_name(self.data_name()), inputs)?)
    }

    fn data_name(&self) -> String {
        let default = || format!("{}.data", self.output.file_name().unwrap_or_default().display());
        self.external_data.clone().flatten().unwrap_or_else(default)
    }
}

/// Writes what was made from the files `inputs`. It may not replace one of them, and a new file is as private as they.
pub fn write_derived(
    path: &Path,
    inputs: &[PathBuf],
    write: impl FnOnce(&mut dyn Write) -> io::Result<()>,
) -> Result<()> {
    check_spares(path, inputs)?;
    Ok(Draft::write(path, inputs, |out| write(out))?.commit()?)
}
