//! The arguments that name a model.

use std::path::PathBuf;

use anyhow::Result;
use tensor_cli::hub::{self, Repository};

#[derive(clap::Args)]
pub struct SourceArgs {
    /// An ONNX file, or hf:owner/repo/file for one on the Hugging Face Hub
    model: PathBuf,
    /// The branch, tag or commit of an hf: model
    #[arg(long, default_value = "main")]
    revision: String,
    /// An access token for the Hugging Face Hub [default: HF_TOKEN]
    #[arg(long)]
    token: Option<String>,
}

impl SourceArgs {
    /// The model's file, downloaded if need be.
    pub fn path(&self) -> Result<PathBuf> {
        match self.model.to_str().and_then(|text| text.strip_prefix("hf:")) {
            Some(address) => {
                let (name, file) = hub::split(address)?;
                Repository::new(name, &self.revision, self.token.as_deref())?.model(file)
            }
            None => Ok(self.model.clone()),
        }
    }
}
