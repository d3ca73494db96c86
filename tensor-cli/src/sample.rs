//! The options of a command that makes up whatever inputs it is not given.

use anyhow::{Context, Result};
use tensor_onnx::{Model, ModelFile};

use crate::inputs::{InputArgs, Inputs, fill_in, named};

#[derive(clap::Args)]
pub struct SampleArgs {
    #[command(flatten)]
    pub given: InputArgs,
    /// A named size of the inputs that are made up [default: 1]; may be repeated
    #[arg(long, value_name = "NAME=N", value_parser = named::<usize>)]
    dim: Vec<(String, usize)>,
}

impl SampleArgs {
    pub fn files(&self) -> Vec<std::path::PathBuf> {
        self.given.files()
    }

    pub fn read(&self, file: &ModelFile, model: &Model) -> Result<Sample> {
        let mut inputs = self.given.read(model)?;
        let advice = fill_in(file, model, &mut inputs, &self.dim)?;
        Ok(Sample { inputs, advice })
    }
}

pub struct Sample {
    pub inputs: Inputs,
    /// What to try if the model fails on them, where some were made up.
    advice: Option<String>,
}

impl From<Inputs> for Sample {
    fn from(inputs: Inputs) -> Self {
        Self { inputs, advice: None }
    }
}

impl Sample {
    /// Adds the advice to the failure of a run.
    pub fn explain<T>(&self, outcome: Result<T>) -> Result<T> {
        match &self.advice {
            Some(advice) => outcome.context(advice.clone()),
            None => outcome,
        }
    }
}
