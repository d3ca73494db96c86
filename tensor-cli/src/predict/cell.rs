//! The contents of a table, whatever its format.

use std::fmt;

use tensor_core::{DType, Scalar, Tensor};

#[derive(Clone, Debug, Default)]
pub enum Cell {
    #[default]
    Empty,
    Text(String),
    Bool(bool),
    Int(i64),
    /// It is written with no more digits than an `f32` has.
    Single(f32),
    Double(f64),
    /// Several values of a table that was read.
    List(Vec<Cell>),
    /// Several values that the model gave for one row.
    Array(Box<Tensor>),
}

impl Cell {
    /// An integer, or its digits if it is too large for an `i64`.
    pub fn unsigned(number: u64) -> Self {
        number.try_into().map_or_else(|_| Self::Text(number.to_string()), Self::Int)
    }

    /// Each element of a tensor, in row-major order.
    pub fn elements(tensor: &Tensor) -> tensor_core::Result<Vec<Self>> {
        let cell = |number| match number {
            Scalar::Bool(truth) => Self::Bool(truth),
            Scalar::Int(number) => Self::Int(number),
            Scalar::UInt(number) => Self::unsigned(number),
            Scalar::Float(number) if tensor.dtype() == DType::F64 => Self::Double(number),
            Scalar::Float(number) => Self::Single(number as f32),
        };
        Ok(match tensor.dtype() {
            DType::String => tensor.to_strings()?.into_iter().map(Self::Text).collect(),
            _ => tensor.to_scalars()?.into_iter().map(cell).collect(),
        })
    }

    /// Its value, if it is one number or truth value and not text.
    pub fn number(&self) -> Option<Scalar> {
        match *self {
            Self::Bool(truth) => Some(truth.into()),
            Self::Int(number) => Some(number.into()),
            Self::Single(number) => Some(number.into()),
            Self::Double(number) => Some(number.into()),
            _ => None,
        }
    }
}

impl From<serde_json::Value> for Cell {
    fn from(value: serde_json::Value) -> Self {
        use serde_json::Value;
        match value {
            Value::Null => Self::Empty,
            Value::Bool(truth) => Self::Bool(truth),
            Value::String(text) => Self::Text(text),
            Value::Array(items) => Self::List(items.into_iter().map(Self::from).collect()),
            Value::Object(_) => Self::Text(value.to_string()),
            Value::Number(number) => match (number.as_i64(), number.as_u64()) {
                (Some(number), _) => Self::Int(number),
                (_, Some(number)) => Self::unsigned(number),
                _ => number.as_f64().map_or(Self::Empty, Self::Double),
            },
        }
    }
}

impl fmt::Display for Cell {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Empty => Ok(()),
            Self::Text(text) => f.write_str(text),
            Self::Bool(truth) => write!(f, "{truth}"),
            Self::Int(number) => write!(f, "{number}"),
            // This form has an exponent where it would otherwise have a long run of zeros.
            Self::Single(number) => write!(f, "{number:?}"),
            Self::Double(number) => write!(f, "{number:?}"),
            Self::List(items) => write!(f, "[{}]", Vec::from_iter(items.iter().map(Self::to_string)).join(", ")),
            Self::Array(tensor) => write!(f, "{tensor}"),
        }
    }
}

/// A row of a table, or a picture.
pub struct Row {
    /// Its place in its table, as a spreadsheet would number it.
    pub number: u64,
    /// Those that are kept. After them come those that feed the model or, once it has run, its results.
    pub cells: Vec<Cell>,
    /// Why it cannot be scored.
    pub fault: Option<String>,
}
