//! CSV, TSV and their like.

use std::io::Read;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use csv::{ByteRecord, StringRecord};

use super::layout::{self, Layout};
use super::{NOT_UTF8, Rows, Table, Text};
use crate::predict::cell::{Cell, Row};
use crate::predict::names::{Names, folded};
use crate::predict::numbers::{Decimal, is_number};
use crate::terminal::report;

/// A line that is put after the text. If it does not come back alone, an open quote has swallowed the rest of the file.
const END: &str = "\u{fdd0}";

/// What a spreadsheet's last row is called if it adds up the others.
const TOTALS: [&str; 4] = ["total", "totals", "grand total", "sum"];

struct Delimited {
    text: Text,
    layout: Layout,
    names: Names,
    /// How many records stand before the data.
    skipped: usize,
}

pub fn open(text: Text, expected: &[String], no_header: bool, path: &Path) -> Result<Box<dyn Table>> {
    let layout = Layout::find(text.whole_lines(), if no_header { &[] } else { expected });
    if no_header {
        let names = Names::new((1..=layout.names().len()).map(|number| number.to_string()).collect());
        return Ok(Box::new(Delimited { text, layout, names, skipped: 0 }));
    }
    let names = layout.names();
    ensure!(!names.iter().any(|name| name.contains([char::REPLACEMENT_CHARACTER, '\0'])), NOT_UTF8);
    let named = || names.iter().filter(|name| !name.is_empty());
    // pandas numbers the columns of an array from 0.
    let is_numbered = named().enumerate().all(|(place, name)| *name == place.to_string());
    ensure!(
        layout.matches > 0 || is_numbered || !named().all(|name| is_number(name)),
        "the table starts with numbers, and not with the names of its columns: if it has none, give --no-header"
    );
    if let Some(above) = layout.rows[..layout.header].iter().flatten().find(|cell| !cell.is_empty()) {
        report(format_args!("note: {}: what stands above the header is left out, from {above:?} on", path.display()));
    }
    Ok(Box::new(Delimited { names: Names::new(names.into()), skipped: layout.header + 1, text, layout }))
}

impl Table for Delimited {
    fn names(&self) -> &Names {
        &self.names
    }

    fn decimal(&self, columns: &[usize]) -> Decimal {
        let rows = self.layout.rows.iter().skip(self.skipped);
        let cells = rows.flat_map(|row| columns.iter().filter_map(|&column| Some(row.get(column)?.as_str())));
        let usual = if self.layout.separator == b';' { Decimal::Unknown } else { Decimal::LikelyPoint };
        Decimal::shown_by(cells).unwrap_or(usual)
    }

    fn rows(self: Box<Self>, columns: Vec<usize>, kept: usize) -> Result<Rows> {
        let Self { text, layout, names, skipped } = *self;
        let has_crlf = text.head.windows(2).any(|pair| pair == b"\r\n");
        let end = std::io::Cursor::new(format!("{}{END}", if has_crlf { "\r\n" } else { "\n" }));
        let reader = layout::reader(layout.separator).from_reader(text.into_reader().chain(end));
        let records = Records { reader, record: ByteRecord::new(), has_crlf, inner_breaks: 0 };
        let width = names.all.iter().rposition(|name| !name.is_empty()).map_or(0, |last| last + 1);
        let starts_with_number = layout.rows.get(skipped).is_some_and(|row| is_number(&row[0]));
        let shape = Shape { columns, kept, width, cells: names.all.len(), starts_with_number };

        let mut records = records
            .skip(skipped)
            .filter(move |record| !matches!(record, Ok((_, cells)) if is_empty(cells, width)))
            .peekable();
        Ok(Box::new(std::iter::from_fn(move || {
            Some(records.next()?.map(|(number, record)| shape.row(number, &record, records.peek().is_none())))
        })))
    }
}

/// Whether a row is only a gap. In a table of one column, `""` is how a missing value is written.
fn is_empty(record: &StringRecord, width: usize) -> bool {
    record.as_slice().trim().is_empty() && !(width == 1 && record.as_slice().is_empty())
}

/// The records of a text, each with the number that a spreadsheet would give its row.
struct Records<R> {
    reader: csv::Reader<R>,
    record: ByteRecord,
    has_crlf: bool,
    /// The line breaks within cells so far.
    inner_breaks: u64,
}

impl<R: Read> Records<R> {
    fn read(&mut self) -> Result<Option<(u64, StringRecord)>> {
        if !self.reader.read_byte_record(&mut self.record)? || self.record.as_slice() == END.as_bytes() {
            return Ok(None);
        }
        let (contents, place) = (self.record.as_slice(), self.reader.position());
        self.inner_breaks += contents.iter().filter(|&&byte| byte == b'\n').count() as u64;
        let is_open = contents.ends_with(END.as_bytes());
        // The reader counts only line feeds, and has not yet met the one after a carriage return.
        let lines = place.line() - u64::from(!self.has_crlf && !is_open);
        let number = lines.saturating_sub(self.inner_breaks).max(place.record());
        ensure!(!is_open, "row {number}: a quote is never closed");
        let record = StringRecord::from_byte_record(self.record.clone()).ok();
        Ok(Some((number, record.with_context(|| format!("row {number}: {NOT_UTF8}"))?)))
    }
}

impl<R: Read> Iterator for Records<R> {
    type Item = Result<(u64, StringRecord)>;

    fn next(&mut self) -> Option<Self::Item> {
        self.read().transpose()
    }
}

/// What a row should be like, and what is taken from it.
struct Shape {
    columns: Vec<usize>,
    kept: usize,
    /// The cells of the header up to its last name.
    width: usize,
    /// All the cells of the header.
    cells: usize,
    /// Whether the first row of data does.
    starts_with_number: bool,
}

impl Shape {
    fn row(&self, number: u64, record: &StringRecord, is_last: bool) -> Row {
        let cell = |(place, &column): (usize, &usize)| {
            let text = record.get(column).unwrap_or_default();
            let text = if place < self.kept { text.trim() } else { text };
            if text.is_empty() { Cell::Empty } else { Cell::Text(text.into()) }
        };
        let has_more = record.iter().skip(self.cells).any(|cell| !cell.trim().is_empty());
        let fault = if record.len() < self.width || has_more {
            Some(format!("the header has {} cells, and this row {}", self.cells, record.len()))
        } else if is_last && self.is_totals(record) {
            Some("it seems to hold the totals of the other rows".into())
        } else {
            None
        };
        Row { number, cells: self.columns.iter().enumerate().map(cell).collect(), fault }
    }

    /// A row of data may start with such a word too, so it must also have a gap, or the word in a column of numbers.
    fn is_totals(&self, record: &StringRecord) -> bool {
        let mut cells = record.iter().take(self.width).map(folded);
        let is_odd = self.starts_with_number && !is_number(&record[0]) || cells.clone().any(|cell| cell.is_empty());
        is_odd && cells.find(|cell| !cell.is_empty()).is_some_and(|label| TOTALS.contains(&label.trim_end_matches(':')))
    }
}
