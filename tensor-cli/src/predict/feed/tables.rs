//! Batches from the rows of tables, one file after another.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result};
use tensor_onnx::{Model, ModelFile};
use tensor_prepare::Texts;

use super::columns::Columns;
use super::{Batch, Chunk, Work};
use crate::predict::ahead;
use crate::predict::cell::Row;
use crate::predict::numbers::Decimal;
use crate::predict::tables::{self, Table, TableArgs};

/// The texts of this many batches are sorted by length together. With more, batches have less padding, but results come later.
const SORTED_BATCHES: usize = 16;

/// The values in a batch of rows, unless the user chooses its size. It keeps a batch of wide rows to a few megabytes.
const BATCH_VALUES: usize = 1 << 16;

pub struct Tables {
    /// There is at least one.
    pub files: Vec<PathBuf>,
    pub options: TableArgs,
    pub keep: Vec<String>,
    pub threads: usize,
}

/// The columns that feed the model, by name, so that each file may have an order of its own.
struct Wanted {
    names: Vec<String>,
    /// Those among them that hold numbers.
    numeric: Vec<String>,
    chunk_size: usize,
}

type Chunks = Box<dyn Iterator<Item = Result<(Chunk, Decimal)>> + Send>;

fn name_of(file: &Path) -> String {
    if file == "-" { "standard input".into() } else { file.display().to_string() }
}

impl Tables {
    /// Feeds each input from its columns. `batch_size` gets the number of rows that their width suggests.
    pub fn columns(
        self,
        model: &Model,
        file: &ModelFile,
        chosen: &[(String, Vec<String>)],
        batch_size: impl Fn(usize) -> usize,
    ) -> Result<Work> {
        let first = self.open(&self.files[0], &Columns::expected(model, chosen))?;
        let columns = Columns::bind(model, file, chosen, first.names(), &self.keep);
        let columns = columns.with_context(|| name_of(&self.files[0]))?;
        let chunk_size = batch_size((BATCH_VALUES / (columns.width() + self.keep.len()).max(1)).max(1));
        let wanted =
            Wanted { names: columns.names(|_| true), numeric: columns.names(|dtype| dtype.is_real()), chunk_size };
        let kept = self.keep.len();
        self.work(first, wanted, "rows", move |chunk, decimal| columns.fill(chunk, kept, decimal))
    }

    /// Feeds the model the tokens of one column.
    pub fn texts(self, column: &str, texts: Arc<Texts>, batch_size: usize) -> Result<Work> {
        let (names, kept) = (vec![column.into()], self.keep.len());
        let first = self.open(&self.files[0], &names)?;
        let context = || format!("{}: name the column of texts with --text", name_of(&self.files[0]));
        first.names().place(column).with_context(context)?;
        let wanted = Wanted { names, numeric: Vec::new(), chunk_size: batch_size.saturating_mul(SORTED_BATCHES) };
        self.work(first, wanted, "texts", move |chunk, _| {
            let sound = Vec::from_iter((0..chunk.rows.len()).filter(|&place| chunk.rows[place].fault.is_none()));
            let cells = sound.iter().map(|&place| chunk.rows[place].cells[kept].to_string().trim().to_owned());
            for batch in texts.batches(&Vec::from_iter(cells), batch_size)? {
                let rows = batch.rows.iter().map(|&row| sound[row]).collect();
                chunk.batches.push(Batch { rows, inputs: batch.inputs, lengths: batch.lengths });
            }
            Ok(())
        })
    }

    fn open(&self, file: &Path, expected: &[String]) -> Result<Box<dyn Table>> {
        tables::open(file, &[&self.keep, expected].concat(), &self.options).with_context(|| name_of(file))
    }

    /// The chunks of all the files, each with the batches that `fill` gives it.
    fn work(
        self,
        first: Box<dyn Table>,
        wanted: Wanted,
        unit: &'static str,
        fill: impl Fn(&mut Chunk, Decimal) -> Result<()> + Send + Sync + 'static,
    ) -> Result<Work> {
        let (kept, threads) = (self.keep.clone(), self.threads);
        let kept_count = kept.len();
        let first = self.chunks(&self.files[0], first, &wanted)?;
        let later = (1..self.files.len()).flat_map(move |index| {
            let file = &self.files[index];
            let chunks = self.open(file, &wanted.names).and_then(|table| self.chunks(file, table, &wanted));
            chunks.unwrap_or_else(|error| Box::new(std::iter::once(Err(error))))
        });
        let chunks = ahead::map(first.chain(later), threads, move |(mut chunk, decimal)| {
            fill(&mut chunk, decimal)?;
            chunk.rows.iter_mut().for_each(|row| row.cells.truncate(kept_count));
            Ok(chunk)
        });
        Ok(Work { chunks: Box::new(chunks), kept, unit, total: None })
    }

    fn chunks(&self, file: &Path, table: Box<dyn Table>, wanted: &Wanted) -> Result<Chunks> {
        let name: Arc<str> = name_of(file).into();
        let places = |names: &[String]| {
            names.iter().map(|column| table.names().place(column)).collect::<Result<Vec<_>>>().context(name.clone())
        };
        let (columns, numeric) = ([places(&self.keep)?, places(&wanted.names)?].concat(), places(&wanted.numeric)?);
        let decimal = self.options.decimal.unwrap_or_else(|| table.decimal(&numeric));
        let (mut rows, chunk_size) = (table.rows(columns, self.keep.len()).context(name.clone())?, wanted.chunk_size);
        Ok(Box::new(std::iter::from_fn(move || match rows.by_ref().take(chunk_size).collect::<Result<Vec<Row>>>() {
            Ok(rows) if rows.is_empty() => None,
            Ok(rows) => Some(Ok((Chunk { table: Some(name.clone()), rows, ..Chunk::default() }, decimal))),
            Err(error) => Some(Err(error.context(name.clone()))),
        })))
    }
}
