//! From cells to the elements of an input.

use anyhow::Result;
use tensor_core::{DType, Scalar, Tensor};

use super::categories::Categories;
use crate::predict::cell::Cell;
use crate::predict::numbers::Decimal;

/// The most warnings of a chunk.
const MOST_WARNINGS: usize = 20;

/// The most letters of a cell that a message shows.
const MOST_SHOWN: usize = 60;

/// Elements of one type. One of the two lists stays empty.
pub struct Values {
    dtype: DType,
    numbers: Vec<Scalar>,
    texts: Vec<String>,
}

impl Values {
    pub fn new(dtype: DType) -> Self {
        Self { dtype, numbers: Vec::new(), texts: Vec::new() }
    }

    pub fn len(&self) -> usize {
        self.numbers.len() + self.texts.len()
    }

    pub fn clear(&mut self) {
        self.numbers.clear();
        self.texts.clear();
    }

    pub fn append(&mut self, other: &mut Self) {
        self.numbers.append(&mut other.numbers);
        self.texts.append(&mut other.texts);
    }

    pub fn into_tensor(self, shape: &[usize]) -> Result<Tensor> {
        Ok(match self.dtype {
            DType::String => Tensor::from_strings(self.texts, shape)?,
            dtype => Tensor::from_scalars(self.numbers, dtype, shape)?,
        })
    }
}

/// Reads the cells of one table.
pub struct Reader<'a> {
    pub decimal: Decimal,
    pub warnings: &'a mut Vec<String>,
}

fn shown(cell: &dyn ToString) -> String {
    format!("{:?}", String::from_iter(cell.to_string().chars().take(MOST_SHOWN)))
}

impl Reader<'_> {
    /// Adds a cell's value, or each of its list. An error says what is wrong with it.
    pub fn read(
        &mut self,
        cell: Cell,
        column: &str,
        categories: &Categories,
        values: &mut Values,
    ) -> Result<(), String> {
        match cell {
            Cell::List(items) => {
                return items.into_iter().try_for_each(|item| self.read(item, column, categories, values));
            }
            Cell::Text(text) if values.dtype == DType::String => values.texts.push(self.text(text, column, categories)),
            _ if values.dtype == DType::String => values.texts.push(self.text(cell.to_string(), column, categories)),
            Cell::Text(text) if text.starts_with('[') => {
                let list = serde_json::from_str::<serde_json::Value>(&text);
                let list = list.map_err(|_| format!("{} is not a list of numbers in JSON", shown(&text)))?;
                return self.read(list.into(), column, categories, values);
            }
            Cell::Empty if !values.dtype.is_float() => {
                return Err(format!("it is empty, and an input of {} has no NaN", values.dtype));
            }
            _ => values
                .numbers
                .push(self.number(&cell, values.dtype).map_err(|what| format!("{} {what}", shown(&cell)))?),
        }
        Ok(())
    }

    fn number(&self, cell: &Cell, dtype: DType) -> Result<Scalar, String> {
        let number = if let Cell::Text(text) = cell { self.decimal.read(text)? } else { cell.number() };
        let number = number.unwrap_or(Scalar::Float(f64::NAN));
        let held = number.cast(dtype);
        let whole = |number: Scalar| match number {
            Scalar::UInt(number) => Some(i128::from(number)),
            Scalar::Float(number) => Some(number as i128).filter(|_| number.fract() == 0.0),
            _ => Some(number.to_i64().into()),
        };
        let fits = match dtype.is_float() {
            true => held.to_f64().is_finite() || !number.to_f64().is_finite(),
            false => whole(held) == whole(number),
        };
        if fits { Ok(held) } else { Err(format!("does not fit the input's type, {dtype}")) }
    }

    /// The category that a text stands for, in the model's spelling.
    fn text(&mut self, text: String, column: &str, categories: &Categories) -> String {
        if categories.knows(&text) {
            return text;
        }
        let (trimmed, meant) = (text.trim(), categories.meant_by(&text));
        if !categories.is_empty() && self.warnings.len() < MOST_WARNINGS {
            let warning = match meant {
                Some(meant) if meant.trim() == trimmed || trimmed.is_empty() => None,
                Some(meant) => Some(format!("column {column:?}: {} is read as {meant:?}", shown(&trimmed))),
                None => Some(format!("column {column:?}: the model does not know {}", shown(&trimmed))),
            };
            self.warnings.extend(warning.filter(|warning| !self.warnings.contains(warning)));
        }
        meant.unwrap_or(trimmed).into()
    }
}
