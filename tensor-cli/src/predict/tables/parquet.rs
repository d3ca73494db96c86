//! Reading Parquet. Only the columns that are used are decoded.

use std::collections::BTreeSet;
use std::fs::File;
use std::path::Path;

use anyhow::{Result, bail};
use parquet::basic::Compression;
use parquet::file::reader::{FileReader, SerializedFileReader};
use parquet::record::Field;
use parquet::record::reader::RowIter;
use parquet::schema::types::Type;

use super::{Rows, Table};
use crate::predict::cell::{Cell, Row};
use crate::predict::names::Names;

struct Parquet {
    reader: SerializedFileReader<File>,
    names: Names,
}

pub fn open(path: &Path) -> Result<Box<dyn Table>> {
    let reader = SerializedFileReader::new(File::open(path)?)?;
    let chunks = reader.metadata().row_groups().iter().flat_map(|group| group.columns());
    let is_known = |codec: &Compression| matches!(codec, Compression::UNCOMPRESSED | Compression::SNAPPY);
    if let Some(codec) = chunks.map(|chunk| chunk.compression()).find(|codec| !is_known(codec)) {
        let codec = codec.to_string();
        bail!("it is compressed with {}: save it with Snappy, or none", codec.split('(').next().unwrap_or_default());
    }
    let fields = reader.metadata().file_metadata().schema().get_fields();
    let names = Names::new(fields.iter().map(|field| field.name().into()).collect());
    Ok(Box::new(Parquet { reader, names }))
}

impl Table for Parquet {
    fn names(&self) -> &Names {
        &self.names
    }

    fn rows(self: Box<Self>, columns: Vec<usize>, _kept: usize) -> Result<Rows> {
        let schema = self.reader.metadata().file_metadata().schema();
        let used = Vec::from_iter(BTreeSet::from_iter(columns.iter().copied()));
        let fields = used.iter().map(|&column| schema.get_fields()[column].clone()).collect();
        let projection = Type::group_type_builder(schema.name()).with_fields(fields).build()?;
        let places = Vec::from_iter(columns.iter().map(|column| used.partition_point(|other| other < column)));
        let records = RowIter::from_file_into(Box::new(self.reader)).project(Some(projection))?;
        Ok(Box::new((1..).zip(records).map(move |(number, record)| {
            let fields = record?.into_columns();
            Ok(Row { number, cells: places.iter().map(|&place| cell(&fields[place].1)).collect(), fault: None })
        })))
    }
}

fn cell(field: &Field) -> Cell {
    match *field {
        Field::Null => Cell::Empty,
        Field::Bool(truth) => Cell::Bool(truth),
        Field::Byte(number) => Cell::Int(number.into()),
        Field::Short(number) => Cell::Int(number.into()),
        Field::Int(number) => Cell::Int(number.into()),
        Field::Long(number) => Cell::Int(number),
        Field::UByte(number) => Cell::Int(number.into()),
        Field::UShort(number) => Cell::Int(number.into()),
        Field::UInt(number) => Cell::Int(number.into()),
        Field::ULong(number) => Cell::unsigned(number),
        Field::Float16(number) => Cell::Single(number.into()),
        Field::Float(number) => Cell::Single(number),
        Field::Double(number) => Cell::Double(number),
        Field::Str(ref text) => Cell::Text(text.clone()),
        Field::ListInternal(ref list) => Cell::List(list.elements().iter().map(cell).collect()),
        // Dates, times and decimals.
        _ => Cell::Text(field.to_string()),
    }
}
