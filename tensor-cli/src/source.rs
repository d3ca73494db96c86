//! The arguments that name a model.

use std::path::{Path, PathBuf};

use anyhow::Result;
use tensor_generate::Folder;
use tensor_onnx::ModelFile;

use crate::commands::hub;

#[derive(clap::Args)]
pub struct SourceArgs {
    /// An ONNX file, or hf:owner/repo/file for one on the Hugging Face Hub, or zoo:NAME for one in the model zoo
    model: PathBuf,
    #[command(flatten)]
    hub: HubArgs,
}

#[derive(clap::Args)]
pub struct HubArgs {
    /// The branch, tag or commit of an hf: model
    #[arg(long, default_value = "main")]
    pub revision: String,
    /// An access token for the Hugging Face Hub [default: HF_TOKEN]
    #[arg(long)]
    pub token: Option<String>,
    /// Use only what has been downloaded before
    #[arg(long)]
    pub offline: bool,
}

impl HubArgs {
    /// A folder on this machine, or `hf:owner/repo[/folder]`.
    pub fn folder(&self, name: &Path) -> Result<Folder> {
        match name.to_str().and_then(|text| text.strip_prefix("hf:")) {
            Some(address) => hub::folder(address, self),
            None => Ok(Folder::open(name)?),
        }
    }
}

impl SourceArgs {
    /// The model's file, downloaded if need be.
    pub fn path(&self) -> Result<PathBuf> {
        self.locate(&self.model)
    }

    pub fn open(&self) -> Result<ModelFile> {
        Ok(ModelFile::open(self.path()?)?)
    }

    /// As [`SourceArgs::path`], for another model.
    pub fn locate(&self, model: &Path) -> Result<PathBuf> {
        match model.to_str().and_then(|text| text.split_once(':')) {
            Some(("hf", address)) => hub::from_hub(address, &self.hub),
            Some(("zoo", name)) => hub::from_zoo(name, &self.hub),
            _ => Ok(model.into()),
        }
    }
}
