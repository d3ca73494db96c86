//! Running the model on a batch, and making columns of results from its outputs.

use std::collections::BTreeSet;
use std::ops::Range;
use std::sync::Arc;

use anyhow::{Context, Result};
use tensor_core::prelude::*;
use tensor_onnx::{Model, ModelFile, Outputs};
use tensor_prepare::{Classes, Texts};

use super::feed::Batch;
use super::outputs::{Column, Output, column, may_be_scores};

/// What is made of the outputs.
pub enum Reading {
    /// Nothing: they are the results.
    Outputs,
    /// A vector for each text.
    Embedding(Arc<Texts>),
    /// This many of the likeliest classes.
    Top(Classes, usize),
}

pub struct Scorer {
    model: Model,
    /// The number of rows that each run must have.
    fixed_batch: Option<usize>,
    outputs: Vec<Output>,
    reading: Reading,
}

impl Scorer {
    /// For these `values` of the graph or, with none, for the outputs that the reading needs.
    pub fn new(
        model: Model,
        file: &ModelFile,
        fixed_batch: Option<usize>,
        values: &[String],
        reading: Reading,
    ) -> Self {
        let outputs = match &reading {
            Reading::Embedding(texts) => vec![Output::new(file, texts.output())],
            _ if values.is_empty() => model.outputs().iter().map(|output| Output::new(file, &output.name)).collect(),
            _ => values.iter().map(|name| Output::new(file, name)).collect(),
        };
        Self { model, fixed_batch, outputs, reading }
    }

    /// The names of the columns. With fewer classes than were asked for, the results lack the last.
    pub fn names(&self) -> Box<dyn Iterator<Item = String> + '_> {
        match &self.reading {
            Reading::Outputs => Box::new(self.outputs.iter().flat_map(Output::column_names)),
            Reading::Embedding(_) => Box::new(std::iter::once("embedding".into())),
            Reading::Top(_, count) => {
                Box::new((1..=*count).flat_map(|rank| [format!("label_{rank}"), format!("probability_{rank}")]))
            }
        }
    }

    /// The outputs for a part of a batch. An error here may be the fault of one row.
    pub fn run(&self, batch: &Batch, part: Range<usize>) -> tensor_core::Result<Outputs> {
        let padding = self.fixed_batch.map_or(0, |size| size - part.len());
        let input = |(name, tensor): &(String, Tensor)| {
            let mut own = tensor.narrow(0, part.start, part.len())?;
            if padding > 0 {
                let copies = std::iter::repeat_n(own.narrow(0, 0, 1)?, padding);
                own = Tensor::concat(&Vec::from_iter(std::iter::once(own).chain(copies)), 0)?;
            }
            Ok((name.clone(), own))
        };
        let inputs = batch.inputs.iter().map(input).collect::<tensor_core::Result<Vec<_>>>()?;
        let values = Vec::from_iter(BTreeSet::from_iter(self.outputs.iter().map(|output| &output.value)));
        pollster::block_on(self.model.run_for(inputs, &values)?.to_host())
    }

    /// The results of that part, from the outputs of its run.
    pub fn read(&self, values: &Outputs, batch: &Batch, part: Range<usize>) -> Result<Vec<Column>> {
        let given = self.fixed_batch.unwrap_or(part.len());
        let with_rows = |output| Ok((output, Output::rows(output, values.get(&output.value)?, given, part.len())?));
        let outputs = self.outputs.iter().map(with_rows).collect::<Result<Vec<(&Output, Tensor)>>>()?;
        match &self.reading {
            Reading::Outputs => {
                let columns = outputs.iter().map(|(output, rows)| output.columns(rows)).collect::<Result<Vec<_>>>()?;
                Ok(columns.into_iter().flatten().collect())
            }
            Reading::Embedding(texts) => Ok(vec![column(&texts.embeddings(&outputs[0].1, &batch.lengths[part])?)?]),
            Reading::Top(classes, count) => {
                let scores = outputs.iter().find(|(_, rows)| may_be_scores(rows));
                let (output, rows) =
                    scores.context("no output has one score for each class: choose the results with --value")?;
                output.top(rows, classes, *count)
            }
        }
    }
}
