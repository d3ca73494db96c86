//! The options of a command that makes up whatever inputs it is not given.

use anyhow::Result;
use tensor_onnx::Model;

use crate::inputs::{InputArgs, Inputs, fill_in, named};

#[derive(clap::Args)]
pub struct SampleArgs {
    #[command(flatten)]
    given: InputArgs,
    /// A named size of the inputs that are made up [default: 1]; may be repeated
    #[arg(long, value_name = "NAME=N", value_parser = named::<usize>)]
    dim: Vec<(String, usize)>,
}

impl SampleArgs {
    pub fn files(&self) -> Vec<std::path::PathBuf> {
        self.given.files()
    }

    pub fn read(&self, model: &Model) -> Result<Inputs> {
        let mut inputs = self.given.read(model)?;
        fill_in(model, &mut inputs, &self.dim)?;
        Ok(inputs)
    }
}
