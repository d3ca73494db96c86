//! Writing Parquet. An array is a list of its elements, in row-major order.

use std::io::Write;
use std::sync::Arc;

use anyhow::{Context, Result};
use parquet::basic::{Compression, ConvertedType, Repetition, Type as Physical};
use parquet::data_type::{BoolType, ByteArrayType, DataType, DoubleType, FloatType, Int64Type};
use parquet::file::properties::WriterProperties;
use parquet::file::writer::{SerializedColumnWriter, SerializedFileWriter};
use parquet::schema::types::{Type, TypePtr};

use super::{Header, Sink};
use crate::predict::cell::Cell;

/// The values that are gathered for one group of rows: some tens of megabytes.
const GROUP_VALUES: usize = 1 << 19;

/// The cells of one column in a group, taken apart as Parquet stores them.
#[derive(Default)]
struct Column {
    name: String,
    is_list: bool,
    values: Vec<Cell>,
    /// For each value or gap, how many of its optional and repeated fields are there.
    definitions: Vec<i16>,
    /// For each, 1 if it goes on a list.
    repetitions: Vec<i16>,
}

impl Column {
    fn push(&mut self, cell: Cell) -> Result<()> {
        let items = match cell {
            Cell::Array(array) => Cell::elements(&array)?,
            Cell::Empty => {
                self.push_levels(0, 0);
                return Ok(());
            }
            cell => vec![cell],
        };
        if items.is_empty() {
            self.push_levels(1, 0);
        }
        for place in 0..items.len() {
            self.push_levels(if self.is_list { 2 } else { 1 }, i16::from(place > 0));
        }
        self.values.extend(items);
        Ok(())
    }

    fn push_levels(&mut self, definition: i16, repetition: i16) {
        self.definitions.push(definition);
        self.repetitions.push(repetition);
    }

    /// The narrowest type that holds the values so far. Text holds any.
    fn physical_type(&self) -> Physical {
        let all = |fits: fn(&Cell) -> bool| !self.values.is_empty() && self.values.iter().all(fits);
        match () {
            () if all(|cell| matches!(cell, Cell::Bool(_))) => Physical::BOOLEAN,
            () if all(|cell| matches!(cell, Cell::Int(_))) => Physical::INT64,
            () if all(|cell| matches!(cell, Cell::Single(_))) => Physical::FLOAT,
            () if all(|cell| cell.number().is_some()) => Physical::DOUBLE,
            () => Physical::BYTE_ARRAY,
        }
    }

    fn field(&self) -> Result<TypePtr> {
        let physical = self.physical_type();
        let meaning = if physical == Physical::BYTE_ARRAY { ConvertedType::UTF8 } else { ConvertedType::NONE };
        let value = |name, repetition| {
            Type::primitive_type_builder(name, physical)
                .with_converted_type(meaning)
                .with_repetition(repetition)
                .build()
        };
        if !self.is_list {
            return Ok(value(&self.name, Repetition::OPTIONAL)?.into());
        }
        let element = vec![value("element", Repetition::REQUIRED)?.into()];
        let items =
            Type::group_type_builder("list").with_repetition(Repetition::REPEATED).with_fields(element).build()?;
        let list = Type::group_type_builder(&self.name).with_converted_type(ConvertedType::LIST);
        Ok(list.with_repetition(Repetition::OPTIONAL).with_fields(vec![items.into()]).build()?.into())
    }

    /// Writes the group's cells, and forgets them.
    fn write(&mut self, writer: &mut SerializedColumnWriter, physical: Physical) -> Result<()> {
        let real = |cell: &Cell| Some(cell.number()?.to_f64());
        match physical {
            Physical::BOOLEAN => {
                self.write_as::<BoolType>(writer, |cell| if let Cell::Bool(truth) = cell { Some(*truth) } else { None })
            }
            Physical::INT64 => self
                .write_as::<Int64Type>(writer, |cell| if let Cell::Int(number) = cell { Some(*number) } else { None }),
            Physical::FLOAT => self.write_as::<FloatType>(writer, |cell| real(cell).map(|number| number as f32)),
            Physical::DOUBLE => self.write_as::<DoubleType>(writer, real),
            _ => self.write_as::<ByteArrayType>(writer, |cell| Some(cell.to_string().into_bytes().into())),
        }?;
        *self = Self { name: std::mem::take(&mut self.name), is_list: self.is_list, ..Self::default() };
        Ok(())
    }

    fn write_as<T: DataType>(
        &self,
        writer: &mut SerializedColumnWriter,
        convert: impl Fn(&Cell) -> Option<T::T>,
    ) -> Result<()> {
        let value = |cell| {
            convert(cell).with_context(|| format!("{cell} has another type than the first rows of {:?}", self.name))
        };
        let values = self.values.iter().map(value).collect::<Result<Vec<_>>>()?;
        let repetitions = self.is_list.then_some(&self.repetitions[..]);
        writer.typed::<T>().write_batch(&values, Some(&self.definitions), repetitions)?;
        Ok(())
    }
}

struct Parquet<W: Write + Send> {
    /// The file, until the first group has shown the types of the columns.
    out: Option<W>,
    writer: Option<SerializedFileWriter<W>>,
    columns: Vec<Column>,
}

pub fn sink<'a>(out: impl Write + Send + 'a, header: &Header) -> Result<Box<dyn Sink + 'a>> {
    let column = |(name, cell): (&String, &Cell)| Column {
        name: name.clone(),
        is_list: matches!(cell, Cell::Array(_)),
        ..Column::default()
    };
    let columns = header.names.iter().zip(&header.example).map(column).collect();
    Ok(Box::new(Parquet { out: Some(out), writer: None, columns }))
}

impl<W: Write + Send> Parquet<W> {
    fn write_group(&mut self) -> Result<&mut SerializedFileWriter<W>> {
        if let Some(out) = self.out.take() {
            let fields = self.columns.iter().map(Column::field).collect::<Result<_>>()?;
            let schema = Type::group_type_builder("schema").with_fields(fields).build()?;
            let properties = WriterProperties::builder().set_compression(Compression::SNAPPY).build();
            self.writer = Some(SerializedFileWriter::new(out, Arc::new(schema), Arc::new(properties))?);
        }
        let writer = self.writer.as_mut().context("the Parquet file could not be started")?;
        let types = Vec::from_iter(writer.schema_descr().columns().iter().map(|column| column.physical_type()));
        let mut group = writer.next_row_group()?;
        for (column, physical) in self.columns.iter_mut().zip(types) {
            let mut part = group.next_column()?.context("the Parquet file lacks a column")?;
            column.write(&mut part, physical)?;
            part.close()?;
        }
        group.close()?;
        Ok(writer)
    }
}

impl<W: Write + Send> Sink for Parquet<W> {
    fn write(&mut self, rows: Vec<Vec<Cell>>) -> Result<()> {
        for row in rows {
            let is_full = self.columns.iter().map(|column| column.definitions.len()).sum::<usize>() >= GROUP_VALUES;
            if is_full && self.columns.iter().any(|column| !column.values.is_empty()) {
                self.write_group()?;
            }
            self.columns.iter_mut().zip(row).try_for_each(|(column, cell)| column.push(cell))?;
        }
        Ok(())
    }

    fn finish(mut self: Box<Self>) -> Result<()> {
        self.write_group()?.finish()?;
        Ok(())
    }
}
