//! The options that give a model its inputs.

use std::path::PathBuf;

use anyhow::Result;
use tensor_core::Value;
use tensor_onnx::{Model, cases};

pub type Inputs = Vec<(String, Value)>;

#[derive(clap::Args)]
pub struct InputArgs {
    /// A folder of input_N.pb files, each bound by the name inside it or else by position
    #[arg(long, value_name = "DIR")]
    inputs: Option<PathBuf>,
}

impl InputArgs {
    pub fn read(&self, model: &Model) -> Result<Inputs> {
        Ok(self.inputs.as_ref().map(|folder| cases::read_inputs(model, folder)).transpose()?.unwrap_or_default())
    }
}
