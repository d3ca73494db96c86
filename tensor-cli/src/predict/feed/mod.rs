//! From files to batches of a model's inputs.

mod categories;
mod columns;
mod pictures;
mod tables;
mod values;

use std::sync::Arc;

use anyhow::{Result, bail};
use tensor_core::Tensor;
use tensor_onnx::Model;

pub use self::pictures::pictures;
pub use self::tables::Tables;
use super::cell::Row;

/// All that a job has to score.
pub struct Work {
    pub chunks: Box<dyn Iterator<Item = Result<Chunk>>>,
    /// The names of the columns that are kept.
    pub kept: Vec<String>,
    /// What the rows are, in the plural.
    pub unit: &'static str,
    /// Their number, if it is known ahead.
    pub total: Option<usize>,
}

/// Some rows that follow each other. Each has a fault, or is in one batch.
#[derive(Default)]
pub struct Chunk {
    /// The name of their table. A picture is named by its one cell.
    pub table: Option<Arc<str>>,
    pub rows: Vec<Row>,
    pub batches: Vec<Batch>,
    /// What the user should know, though it stops nothing.
    pub warnings: Vec<String>,
}

/// The inputs of one run.
pub struct Batch {
    /// The place in the chunk of each row along the inputs' first axis.
    pub rows: Vec<usize>,
    pub inputs: Vec<(String, Tensor)>,
    /// The number of tokens of each row, if they are texts.
    pub lengths: Vec<usize>,
}

/// The number of rows in each run, if the model takes no other. An input with no axis for rows takes one.
pub fn fixed_batch(model: &Model) -> Result<Option<usize>> {
    let first_size = |shape: &[tensor_onnx::Size]| shape.first().map_or(Some(1), tensor_onnx::Size::fixed);
    let mut sizes = model.inputs().iter().filter_map(|input| Some((input, first_size(input.shape()?)?)));
    let Some((first, size)) = sizes.next() else { return Ok(None) };
    match sizes.find(|(_, other)| *other != size) {
        Some((other, _)) => bail!("the inputs {first} and {other} cannot both have a row for each row of the data"),
        None if size == 0 => bail!("the input {first} has room for no row"),
        None => Ok(Some(size)),
    }
}
