//! Writing CSV and TSV. An array takes a column for each of its elements.

use std::fmt::Write as _;
use std::io::Write;

use anyhow::{Result, ensure};

use super::{Header, Sink};
use crate::predict::cell::Cell;
use crate::predict::numbers::is_number;

/// What a spreadsheet takes for the start of a formula.
const FORMULA_STARTS: [char; 6] = ['=', '+', '-', '@', '\t', '\r'];

struct Delimited<'a> {
    out: &'a mut dyn Write,
    separator: u8,
    /// Each name, with the number of columns that it takes.
    columns: Vec<(String, usize)>,
}

pub fn sink<'a>(out: &'a mut dyn Write, header: &Header, separator: u8) -> Result<Box<dyn Sink + 'a>> {
    let width = |cell: &Cell| if let Cell::Array(array) = cell { array.len() } else { 1 };
    let columns = Vec::from_iter(header.names.iter().cloned().zip(header.example.iter().map(width)));
    let names = columns.iter().flat_map(|(name, width)| {
        (0..*width).map(move |place| Cell::Text(if *width == 1 { name.clone() } else { format!("{name}_{place}") }))
    });
    let names = Vec::from_iter(names);
    let mut sink = Delimited { out, separator, columns };
    sink.write_lines([Ok(names)])?;
    Ok(Box::new(sink))
}

impl Delimited<'_> {
    /// The lines go out in one piece, so that no letter is cut in two on its way to a terminal.
    fn write_lines(&mut self, lines: impl IntoIterator<Item = Result<Vec<Cell>>>) -> Result<()> {
        let (mut writer, mut field) =
            (csv::WriterBuilder::new().delimiter(self.separator).from_writer(Vec::new()), String::new());
        for line in lines {
            for cell in line? {
                field.clear();
                if matches!(&cell, Cell::Text(text) if text.starts_with(FORMULA_STARTS) && !is_number(text)) {
                    field.push('\'');
                }
                write!(field, "{cell}")?;
                writer.write_field(&field)?;
            }
            writer.write_record(None::<&str>)?;
        }
        Ok(self.out.write_all(&writer.into_inner()?)?)
    }
}

fn spread(row: Vec<Cell>, columns: &[(String, usize)]) -> Result<Vec<Cell>> {
    let mut line = Vec::with_capacity(row.len());
    for (cell, (name, width)) in row.into_iter().zip(columns) {
        let start = line.len();
        match cell {
            Cell::Array(array) => line.extend(Cell::elements(&array)?),
            Cell::Empty => line.resize(start + width, Cell::Empty),
            cell => line.push(cell),
        }
        let count = line.len() - start;
        ensure!(count == *width, "{name:?} has {width} values in one row and {count} in another: write .jsonl instead");
    }
    Ok(line)
}

impl Sink for Delimited<'_> {
    fn write(&mut self, rows: Vec<Vec<Cell>>) -> Result<()> {
        let columns = self.columns.clone();
        self.write_lines(rows.into_iter().map(|row| spread(row, &columns)))
    }
}
