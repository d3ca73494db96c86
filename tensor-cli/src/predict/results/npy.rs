//! Writing the results as one NumPy array, whose first axis is the rows.

use std::io::{Seek, Write};
use std::ops::Range;

use anyhow::{Context, Result, bail, ensure};
use tensor_core::internal::npy_header;
use tensor_core::prelude::*;

use super::{Header, Sink};
use crate::predict::cell::Cell;
use crate::predict::names::listed;

struct Npy<W> {
    out: W,
    results: Range<usize>,
    /// The results of one row.
    example: Tensor,
    rows: usize,
    /// The length of the header that is there until the rows have been counted.
    header_length: usize,
}

/// One array, one number, or numbers of one type.
fn as_array(cells: &[Cell]) -> Option<Tensor> {
    let dtype = |cell: &Cell| match cell {
        Cell::Bool(_) => Some(DType::Bool),
        Cell::Int(_) => Some(DType::I64),
        Cell::Single(_) => Some(DType::F32),
        Cell::Double(_) => Some(DType::F64),
        _ => None,
    };
    if let [Cell::Array(array)] = cells {
        return Some(Tensor::clone(array)).filter(|array| array.dtype() != DType::String);
    }
    let shared = dtype(cells.first()?).filter(|first| cells.iter().all(|cell| dtype(cell) == Some(*first)))?;
    let shape: &[usize] = if cells.len() == 1 { &[] } else { &[cells.len()] };
    Tensor::from_scalars(cells.iter().filter_map(Cell::number), shared, shape).ok()
}

pub fn sink<'a>(out: impl Write + Seek + 'a, header: &Header) -> Result<Box<dyn Sink + 'a>> {
    let results = header.results.clone();
    let example = match &header.example[results.clone()] {
        // There are no rows.
        [Cell::Empty, ..] => Tensor::scalar(0f32),
        cells => as_array(cells).with_context(|| {
            let names = listed(&header.names[results.clone()]);
            format!("a .npy file holds one array of numbers, and the results are {names}: choose with --value")
        })?,
    };
    let mut sink = Npy { out, results, example, rows: 0, header_length: 0 };
    let first_header = sink.header()?;
    sink.header_length = first_header.len();
    sink.out.write_all(&first_header)?;
    Ok(Box::new(sink))
}

impl<W> Npy<W> {
    fn header(&self) -> Result<Vec<u8>> {
        Ok(npy_header(self.example.dtype(), &[&[self.rows], self.example.shape()].concat())?)
    }
}

impl<W: Write + Seek> Sink for Npy<W> {
    fn write(&mut self, rows: Vec<Vec<Cell>>) -> Result<()> {
        let (dtype, shape) = (self.example.dtype(), self.example.shape());
        for row in rows {
            let array = match as_array(&row[self.results.clone()]) {
                Some(array) => array,
                None if dtype.is_float() => Tensor::full(shape, f64::NAN, dtype)?,
                None => bail!("an array of {dtype} has no NaN for a row that failed: give --on-error skip"),
            };
            ensure!(
                array.shape() == shape,
                "one row is {shape:?} and another {:?}: write .jsonl instead",
                array.shape()
            );
            self.out.write_all(&array.to_bytes()?)?;
            self.rows += 1;
        }
        Ok(())
    }

    fn finish(mut self: Box<Self>) -> Result<()> {
        let header = self.header()?;
        // A header is padded, and outgrows that only with a dozen axes or more.
        ensure!(header.len() == self.header_length, "the results have too many axes for a .npy file");
        self.out.rewind()?;
        Ok(self.out.write_all(&header)?)
    }
}
