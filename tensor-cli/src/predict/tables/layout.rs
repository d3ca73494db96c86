//! Working out what separates a text's cells, and which row is its header.

use std::collections::{BTreeMap, HashSet};

use csv::{ByteRecord, ReaderBuilder};

use crate::predict::names::key;

/// Where several fit as well, the first is taken.
const SEPARATORS: [u8; 4] = *b",\t;|";

/// The rows that are looked at.
const SAMPLE_ROWS: usize = 1000;

/// The header is among this many first rows.
const HEADER_ROWS: usize = 50;

pub fn reader(separator: u8) -> ReaderBuilder {
    let mut builder = ReaderBuilder::new();
    builder.delimiter(separator).has_headers(false).flexible(true);
    builder
}

/// One way to read the start of a text.
pub struct Layout {
    pub separator: u8,
    pub rows: Vec<Vec<String>>,
    /// The header's place in `rows`.
    pub header: usize,
    /// How many of the expected names it has.
    pub matches: usize,
}

fn filled(row: &[String]) -> usize {
    row.iter().filter(|cell| !cell.is_empty()).count()
}

impl Layout {
    /// The way that finds the most of the `expected` names and, after that, the most rows as wide as their header.
    pub fn find(head: &[u8], expected: &[String]) -> Self {
        let expected = HashSet::from_iter(expected.iter().map(|name| key(name)));
        let [first, others @ ..] = SEPARATORS.map(|separator| Self::with(separator, head, &expected));
        others.into_iter().fold(first, |best, other| if other.merit() > best.merit() { other } else { best })
    }

    fn with(separator: u8, head: &[u8], expected: &HashSet<String>) -> Self {
        let cells =
            |record: ByteRecord| record.iter().map(|cell| String::from_utf8_lossy(cell).trim().into()).collect();
        let records = reader(separator).from_reader(head).into_byte_records();
        let rows: Vec<Vec<String>> = records.take(SAMPLE_ROWS).map_while(Result::ok).map(cells).collect();
        let count = |row: &Vec<String>| {
            let keys = HashSet::from_iter(row.iter().filter(|cell| !cell.is_empty()).map(|cell| key(cell)));
            keys.intersection(expected).count()
        };
        // Of equals, the maximum is the last, and so from the back the first.
        let named = rows.iter().take(HEADER_ROWS).map(count).enumerate().rev().max_by_key(|&(_, matches)| matches);
        let (header, matches) = named.filter(|&(_, matches)| matches > 0).unwrap_or_else(|| (first_full(&rows), 0));
        Self { separator, rows, header, matches }
    }

    pub fn names(&self) -> &[String] {
        self.rows.get(self.header).map_or(&[], Vec::as_slice)
    }

    fn merit(&self) -> (usize, bool, usize) {
        let width = self.names().len();
        (self.matches, width > 1, self.rows[self.header..].iter().filter(|row| row.len() == width).count())
    }
}

/// The first row that has as many cells filled as any row of the usual width. A title has fewer.
fn first_full(rows: &[Vec<String>]) -> usize {
    let mut widths = BTreeMap::new();
    for row in rows.iter().filter(|row| filled(row) > 0) {
        *widths.entry(row.len()).or_insert(0) += 1;
    }
    let usual = widths.into_iter().max_by_key(|&(_, count)| count).map(|(width, _)| width);
    let most = rows.iter().filter(|row| Some(row.len()) == usual).map(|row| filled(row)).max().unwrap_or(0);
    // pandas and R give the column of row names no name.
    let is_full =
        |row: &Vec<String>| filled(row) >= most || (row.len() > 1 && filled(&row[1..]) + 1 == most.max(row.len()));
    rows.iter().position(is_full).unwrap_or(0)
}
