//! Writing the rows of results, each format in a file of its own.

mod delimited;
mod json_lines;
mod npy;
#[cfg(feature = "parquet")]
mod parquet;

use std::io::{self, Write};
use std::path::{Path, PathBuf};

use anyhow::{Result, bail, ensure};
use tensor_core::internal::Draft;

use super::cell::{Cell, Row};
#[cfg(not(feature = "parquet"))]
use crate::absent::parquet;
use crate::formats::extension;

const ERROR: &str = "error";

/// The columns: those that are kept, then the results, and then perhaps the cause of a failure.
pub struct Header {
    names: Vec<String>,
    /// A cell of each column. That of a result shows its type and its shape.
    example: Vec<Cell>,
    /// Which columns are results.
    results: std::ops::Range<usize>,
}

impl Header {
    /// A kept column with the name of a result gets `_kept` after it.
    pub fn new(kept: &[String], mut results: Vec<String>, example: Vec<Cell>, has_errors: bool) -> Self {
        let range = kept.len()..kept.len() + results.len();
        results.extend(has_errors.then(|| ERROR.into()));
        let own_name = |name: &String| if results.contains(name) { format!("{name}_kept") } else { name.clone() };
        let names = Vec::from_iter(kept.iter().map(own_name).chain(results.clone()));
        let mut example = [vec![Cell::Empty; kept.len()], example].concat();
        example.resize(names.len(), Cell::Empty);
        Self { names, example, results: range }
    }

    /// A cell for each column, unless the row has failed and there is no column to say so.
    pub fn cells(&self, Row { mut cells, fault, .. }: Row) -> Option<Vec<Cell>> {
        cells.resize(self.names.len(), Cell::Empty);
        if let Some(fault) = fault {
            *cells.get_mut(self.results.end)? = Cell::Text(fault);
        }
        Some(cells)
    }
}

/// A file that is being written.
pub trait Sink {
    fn write(&mut self, rows: Vec<Vec<Cell>>) -> Result<()>;

    fn finish(self: Box<Self>) -> Result<()> {
        Ok(())
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Format {
    /// With its separator.
    Delimited(u8),
    JsonLines,
    Parquet,
    Npy,
}

/// A file and its format, or standard output.
pub struct Destination(Option<(PathBuf, Format)>);

impl Destination {
    pub fn new(path: Option<&Path>, keeps_columns: bool) -> Result<Self> {
        let Some(path) = path.filter(|path| *path != "-") else { return Ok(Self(None)) };
        let format = match extension(path).as_str() {
            "csv" | "" => Format::Delimited(b','),
            "tsv" => Format::Delimited(b'\t'),
            "jsonl" | "ndjson" => Format::JsonLines,
            "parquet" | "pq" => Format::Parquet,
            "npy" => Format::Npy,
            _ => bail!("cannot write {}: the results are .csv, .tsv, .jsonl, .parquet or .npy", path.display()),
        };
        ensure!(format != Format::Npy || !keeps_columns, "a .npy file holds one array, and has no room for --keep");
        Ok(Self(Some((path.into(), format))))
    }

    /// Has `fill` write the rows. If it fails, a file stays as it was.
    pub fn write(
        &self,
        header: &Header,
        out: &mut dyn Write,
        fill: impl FnOnce(&mut dyn Sink) -> Result<()>,
    ) -> Result<()> {
        let fill = |mut sink: Box<dyn Sink + '_>| fill(&mut *sink).and_then(|()| sink.finish());
        let Some((path, format)) = &self.0 else { return fill(delimited::sink(out, header, b',')?) };
        let mut failure = None;
        let draft = Draft::write(path, &[], |file| {
            let sink = match *format {
                Format::Delimited(separator) => delimited::sink(file, header, separator),
                Format::JsonLines => Ok(json_lines::sink(file, header)),
                Format::Parquet => parquet::sink(file, header),
                Format::Npy => npy::sink(file, header),
            };
            sink.and_then(fill).map_err(|error| {
                // An error of the system that names no table is one of this file, whose name the draft gives it.
                let is_own = error.is::<io::Error>() && error.chain().len() == 1;
                let cause = io::Error::other(error.to_string());
                failure = Some(error).filter(|_| !is_own);
                cause
            })
        });
        failure.map_or_else(|| Ok(draft?.commit()?), Err)
    }
}
