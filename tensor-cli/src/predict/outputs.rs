//! The values of a graph that are results, and their columns.

use anyhow::{Result, bail, ensure};
use tensor_core::Value;
use tensor_core::prelude::*;
use tensor_onnx::ModelFile;
use tensor_onnx::proto::NodeProto;
use tensor_prepare::Classes;

use super::cell::Cell;

/// An output, or another value of the graph.
pub struct Output {
    pub name: String,
    /// The value to compute for it. For a ZipMap that is its input, since the maps take longer to make than the rest of a run.
    pub value: String,
    /// The keys of a ZipMap.
    classes: Option<Vec<String>>,
}

/// The cells of one column, a cell for each row.
pub type Column = Vec<Cell>;

/// The ZipMap that a value comes from, if any.
fn zip_map<'a>(file: &'a ModelFile, name: &'a str) -> Option<&'a NodeProto> {
    let mut name = name;
    for node in file.outline().graph.as_ref()?.node.iter().rev() {
        match node.op_type() {
            _ if node.output.iter().all(|output| output != name) => {}
            "ZipMap" => return Some(node),
            "Identity" => name = node.input.first()?,
            _ => break,
        }
    }
    None
}

impl Output {
    pub fn new(file: &ModelFile, name: &str) -> Self {
        let node = zip_map(file, name);
        let classes = node.map(|node| {
            let texts =
                node.attribute.iter().flat_map(|keys| &keys.strings).map(|key| String::from_utf8_lossy(key).into());
            texts.chain(node.attribute.iter().flat_map(|keys| &keys.ints).map(i64::to_string)).collect()
        });
        let value = node.and_then(|node| node.input.first()).map_or(name, String::as_str);
        Self { name: name.into(), value: value.into(), classes }
    }

    pub fn column_names(&self) -> Vec<String> {
        match &self.classes {
            Some(classes) => classes.iter().map(|class| format!("{}_{class}", self.name)).collect(),
            None => vec![self.name.clone()],
        }
    }

    /// The first `kept` rows of what a run on `given` rows made of it. After a run on one row, it needs no axis for them.
    pub fn rows(&self, value: &Value, given: usize, kept: usize) -> Result<Tensor> {
        let (Value::Tensor(tensor), name) = (value, &self.name) else {
            bail!(
                "the output {:?} is a {}, which no column can hold: choose others with --value",
                self.name,
                value.ty()
            );
        };
        if tensor.shape().first() == Some(&given) {
            return Ok(tensor.narrow(0, 0, kept)?);
        }
        ensure!(
            given == 1,
            "the output {name:?} has the shape {:?} for {given} rows: leave it out with --value, or give --batch-size 1",
            tensor.shape()
        );
        Ok(tensor.unsqueeze(0)?)
    }

    pub fn columns(&self, rows: &Tensor) -> Result<Vec<Column>> {
        let Some(classes) = &self.classes else { return Ok(vec![column(rows)?]) };
        let fits = rows.shape()[1..] == [classes.len()];
        ensure!(fits, "the {} classes of {:?} do not fit {:?}", classes.len(), self.name, rows.shape());
        (0..classes.len()).map(|class| column(&rows.select(1, class)?)).collect()
    }

    /// A column of labels and one of probabilities, for each of the first `count` ranks.
    pub fn top(&self, rows: &Tensor, classes: &Classes, count: usize) -> Result<Vec<Column>> {
        let own = self.classes.clone().map(|labels| Classes::default().labels(labels));
        let (scores, width) = (rows.cast(DType::F32)?.to_vec::<f32>()?, rows.len() / rows.shape()[0]);
        let mut columns = vec![Column::new(); 2 * count.min(width)];
        for scores in scores.chunks(width) {
            let top = own.as_ref().unwrap_or(classes).top(scores, count)?;
            let cells = top.into_iter().flat_map(|(label, probability)| [Cell::Text(label), Cell::Single(probability)]);
            columns.iter_mut().zip(cells).for_each(|(column, cell)| column.push(cell));
        }
        Ok(columns)
    }
}

/// Each row as one value, if it has one, or else as an array.
pub fn column(rows: &Tensor) -> Result<Column> {
    let count = rows.shape()[0];
    if rows.len() == count {
        return Ok(Cell::elements(rows)?);
    }
    (0..count).map(|row| Ok(Cell::Array(rows.select(0, row)?.into()))).collect()
}

/// Whether each row is a vector of floats, but for axes of size 1.
pub fn may_be_scores(rows: &Tensor) -> bool {
    let long_axes = rows.shape()[1..].iter().filter(|&&size| size != 1).count();
    rows.dtype().is_float() && long_axes <= 1 && !rows.is_empty()
}
