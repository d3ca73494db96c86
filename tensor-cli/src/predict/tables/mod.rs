//! Reading tables a row at a time, each format in a file of its own.

mod delimited;
mod json_lines;
mod layout;
#[cfg(feature = "parquet")]
mod parquet;

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use anyhow::{Result, ensure};
use encoding_rs::Encoding;
use encoding_rs_io::DecodeReaderBytesBuilder;
use tensor_core::internal::wrong_file;

use super::cell::Row;
use super::names::Names;
use super::numbers::Decimal;
#[cfg(not(feature = "parquet"))]
use crate::absent::parquet;
use crate::formats::extension;

/// How much of a text is read to find its header and its decimal sign.
const HEAD_BYTES: u64 = 1 << 20;

const NOT_UTF8: &str = "the text is not UTF-8: name its encoding, as in --encoding windows-1252";

#[derive(Clone, clap::Args)]
pub struct TableArgs {
    /// The decimal sign of numbers [default: the one that the first rows show]
    #[arg(long, value_enum, value_name = "SIGN")]
    pub decimal: Option<Decimal>,
    /// The encoding of a table with no byte-order mark, such as windows-1252 [default: utf-8]
    #[arg(long, value_name = "NAME", value_parser = encoding)]
    encoding: Option<&'static Encoding>,
    /// The first row is data, and the columns are named 1, 2 and so on
    #[arg(long)]
    no_header: bool,
}

fn encoding(name: &str) -> Result<&'static Encoding, &'static str> {
    Encoding::for_label(name.as_bytes()).ok_or("no encoding has that name")
}

pub type Rows = Box<dyn Iterator<Item = Result<Row>> + Send>;

/// A table whose header has been read.
pub trait Table: Send {
    fn names(&self) -> &Names;

    /// The decimal sign of any text in these columns of numbers.
    fn decimal(&self, _columns: &[usize]) -> Decimal {
        Decimal::LikelyPoint
    }

    /// The cells of these columns, of which the first `kept` go straight to the results.
    fn rows(self: Box<Self>, columns: Vec<usize>, kept: usize) -> Result<Rows>;
}

/// Text in UTF-8, whose start has been read already.
struct Text {
    head: Vec<u8>,
    rest: Box<dyn Read + Send>,
}

impl Text {
    /// The start, up to the end of its last whole line.
    fn whole_lines(&self) -> &[u8] {
        let last_end = self.head.iter().rposition(|byte| b"\r\n".contains(byte));
        &self.head[..last_end.filter(|_| self.head.len() as u64 == HEAD_BYTES).unwrap_or(self.head.len())]
    }

    fn into_reader(self) -> impl Read + Send {
        io::Cursor::new(self.head).chain(self.rest)
    }
}

/// Opens a file or, for `-`, standard input. The `expected` names help to tell the header from what stands above it.
pub fn open(path: &Path, expected: &[String], options: &TableArgs) -> Result<Box<dyn Table>> {
    if ["parquet", "pq"].contains(&&*extension(path)) {
        return parquet::open(path);
    }
    let bytes: Box<dyn Read + Send> = if path == "-" { Box::new(io::stdin()) } else { Box::new(File::open(path)?) };
    let mut decoding = DecodeReaderBytesBuilder::new();
    let decoded =
        decoding.encoding(options.encoding).bom_override(true).utf8_passthru(true).strip_bom(true).build(bytes);
    let mut text = Text { head: Vec::new(), rest: Box::new(decoded) };
    text.rest.by_ref().take(HEAD_BYTES).read_to_end(&mut text.head)?;
    let start = text.head.trim_ascii_start();
    ensure!(!start.is_empty(), "the table is empty: it has not even a header");
    ensure!(!start.starts_with(b"PAR1\x15"), "this is Parquet, which is read only from a file named .parquet");
    ensure!(!start.starts_with(b"PK\x03\x04"), "this is a workbook or a ZIP file: save the table as CSV");
    if let Some(error) = wrong_file(start) {
        return Err(error.into());
    }
    if start.starts_with(b"{") || ["jsonl", "ndjson", "json"].contains(&&*extension(path)) {
        return json_lines::open(text);
    }
    delimited::open(text, expected, options.no_header, path)
}
