//! JSON Lines: an object on each line.

use std::io::{BufRead, BufReader};

use anyhow::{Result, bail};
use serde_json::{Map, Value};

use super::{NOT_UTF8, Rows, Table, Text};
use crate::predict::cell::{Cell, Row};
use crate::predict::names::Names;

type Object = Map<String, Value>;

struct JsonLines {
    text: Text,
    names: Names,
    line_end: u8,
}

fn parse(line: &[u8]) -> Result<Object, String> {
    let line = str::from_utf8(line).map_err(|_| NOT_UTF8)?;
    serde_json::from_str(line)
        .map_err(|error| format!("the line is not one JSON object: {error}").replace("line 1 column", "letter"))
}

/// The columns are the keys that the first lines have.
pub fn open(mut text: Text) -> Result<Box<dyn Table>> {
    let line_end = if text.head.contains(&b'\r') && !text.head.contains(&b'\n') { b'\r' } else { b'\n' };
    // One line may be longer than all that has been read.
    let mut rest = BufReader::new(text.rest);
    rest.read_until(line_end, &mut text.head)?;
    text.rest = Box::new(rest);
    let lines = || text.head.split(|&byte| byte == line_end).filter(|line| !line.trim_ascii().is_empty()).map(parse);
    let keys = Object::from_iter(lines().flatten().flatten());
    if let (true, Some(Err(cause))) = (keys.is_empty(), lines().next()) {
        bail!("JSON Lines has an object on each line. In row 1, {cause}");
    }
    Ok(Box::new(JsonLines { names: Names::new(keys.into_iter().map(|(name, _)| name).collect()), text, line_end }))
}

impl Table for JsonLines {
    fn names(&self) -> &Names {
        &self.names
    }

    fn rows(self: Box<Self>, columns: Vec<usize>, _kept: usize) -> Result<Rows> {
        let names = Names::new(columns.into_iter().map(|column| self.names.all[column].clone()).collect());
        let row = move |number: u64, line: &[u8]| match parse(line) {
            Ok(object) => Row { number, cells: cells(&object, &names), fault: None },
            Err(cause) => Row { number, cells: vec![Cell::Empty; names.all.len()], fault: Some(cause) },
        };
        let lines = (1..).zip(BufReader::new(self.text.into_reader()).split(self.line_end));
        let lines = lines.filter(|(_, line)| !line.as_ref().is_ok_and(|line| line.trim_ascii().is_empty()));
        Ok(Box::new(lines.map(move |(number, line)| Ok(row(number, &line?)))))
    }
}

/// A key that an object lacks is an empty cell, unless the object only spells it another way.
fn cells(object: &Object, names: &Names) -> Vec<Cell> {
    let mut values = Vec::from_iter(names.all.iter().map(|name| object.get(name)));
    if values.contains(&None) {
        for (own, value) in object {
            names.like(own).iter().for_each(|&place| values[place] = values[place].or(Some(value)));
        }
    }
    values.into_iter().map(|value| value.cloned().map_or(Cell::Empty, Cell::from)).collect()
}
