//! Writing JSON Lines. An array is nested lists, and a number that JSON lacks, such as NaN, is null.

use std::io::Write;

use anyhow::Result;

use super::{Header, Sink};
use crate::predict::cell::Cell;

struct JsonLines<W> {
    out: W,
    /// Each name, in quotes.
    keys: Vec<String>,
}

pub fn sink<'a>(out: impl Write + 'a, header: &Header) -> Box<dyn Sink + 'a> {
    let keys = header.names.iter().map(|name| serde_json::Value::from(name.as_str()).to_string()).collect();
    Box::new(JsonLines { out, keys })
}

fn write_cell(out: &mut impl Write, cell: &Cell) -> Result<()> {
    match cell {
        Cell::Text(text) => serde_json::to_writer(out, text)?,
        Cell::List(items) => write_nested(out, items, &[items.len()])?,
        Cell::Array(array) => write_nested(out, &Cell::elements(array)?, array.shape())?,
        _ if cell.number().is_some_and(|number| number.to_f64().is_finite()) => write!(out, "{cell}")?,
        _ => out.write_all(b"null")?,
    }
    Ok(())
}

fn write_nested(out: &mut impl Write, cells: &[Cell], shape: &[usize]) -> Result<()> {
    let Some((&count, inner)) = shape.split_first() else { return write_cell(out, &cells[0]) };
    out.write_all(b"[")?;
    for place in 0..count {
        out.write_all(if place == 0 { b"" } else { b"," })?;
        write_nested(out, &cells[place * (cells.len() / count)..][..cells.len() / count], inner)?;
    }
    Ok(out.write_all(b"]")?)
}

impl<W: Write> Sink for JsonLines<W> {
    fn write(&mut self, rows: Vec<Vec<Cell>>) -> Result<()> {
        for row in rows {
            for (place, (key, cell)) in self.keys.iter().zip(&row).enumerate() {
                write!(self.out, "{}{key}:", if place == 0 { '{' } else { ',' })?;
                write_cell(&mut self.out, cell)?;
            }
            self.out.write_all(b"}\n")?;
        }
        Ok(())
    }
}
