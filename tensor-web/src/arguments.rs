//! Reads the arguments of a call in order, and says which one is not what it should be.

use js_sys::{Array, Uint8Array};
use tensor_autograd::Var;
use tensor_core::{DType, Device, Error, Result, Scalar};
use tensor_sparse::SparseTensor;
use wasm_bindgen::convert::TryFromJsValue;
use wasm_bindgen::prelude::*;

use crate::backend;
use crate::handles::{Dense, Sparse};

/// JavaScript's `Number.MAX_SAFE_INTEGER`.
const MAX_SAFE_INTEGER: f64 = 9_007_199_254_740_991.0;

pub enum Argument {
    Absent,
    Number(Scalar),
    Text(String),
    Bytes(Vec<u8>),
    List(Vec<Argument>),
    Dense(Var),
    Sparse(SparseTensor<Var>),
    Other,
}

/// It takes over the handles in `value`, so JavaScript passes copies.
impl From<JsValue> for Argument {
    fn from(value: JsValue) -> Self {
        if let Some(number) = value.as_f64() {
            Self::Number(Scalar::Float(number))
        } else if value.is_undefined() || value.is_null() {
            Self::Absent
        } else if let Some(flag) = value.as_bool() {
            Self::Number(Scalar::Bool(flag))
        } else if let Some(text) = value.as_string() {
            Self::Text(text)
        } else if value.is_bigint() {
            let unsigned = |value| u64::try_from(value).map_or(Self::Other, |number| Self::Number(number.into()));
            i64::try_from(value).map_or_else(unsigned, |number| Self::Number(number.into()))
        } else if let Some(list) = value.dyn_ref::<Array>() {
            Self::List(list.iter().map(Self::from).collect())
        } else if let Some(bytes) = value.dyn_ref::<Uint8Array>() {
            Self::Bytes(bytes.to_vec())
        } else {
            let sparse = |value| Sparse::try_from_js_value(value).map_or(Self::Other, |sparse| Self::Sparse(sparse.0));
            Dense::try_from_js_value(value).map_or_else(sparse, |dense| Self::Dense(dense.var()))
        }
    }
}

/// A type that an argument can be read as.
pub trait Read: Sized {
    /// What to call it in an error.
    fn expected() -> String;

    fn read(argument: Argument) -> Option<Self>;
}

macro_rules! readable {
    ($($type:ty, $expected:literal, $pattern:pat => $value:expr;)*) => {$(
        impl Read for $type {
            fn expected() -> String {
                $expected.into()
            }

            fn read(argument: Argument) -> Option<Self> {
                if let $pattern = argument { $value } else { None }
            }
        }
    )*};
}

/// The elements of a typed array.
pub struct Bytes(pub Vec<u8>);

/// The other side of an element-wise operation.
pub enum Operand {
    Number(Scalar),
    Dense(Var),
}

readable! {
    Scalar, "a number", Argument::Number(number) => Some(number);
    f64, "a number", Argument::Number(number) => Some(number.to_f64());
    bool, "true or false", Argument::Number(Scalar::Bool(flag)) => Some(flag);
    i64, "an integer", Argument::Number(Scalar::Float(x)) => (x.fract() == 0.0 && x.abs() <= MAX_SAFE_INTEGER).then_some(x as i64);
    usize, "an integer from 0 to 2^32 - 1", number @ Argument::Number(_) => i64::read(number)?.try_into().ok();
    String, "a string", Argument::Text(text) => Some(text);
    Bytes, "a typed array", Argument::Bytes(bytes) => Some(Bytes(bytes));
    DType, "an element type such as \"f32\"", Argument::Text(name) => DType::ALL.iter().copied().find(|dtype| dtype.name() == name);
    Var, "a Tensor", Argument::Dense(var) => Some(var);
    SparseTensor<Var>, "a SparseTensor", Argument::Sparse(sparse) => Some(sparse);
}

impl Read for Operand {
    fn expected() -> String {
        "a Tensor or a number".into()
    }

    fn read(argument: Argument) -> Option<Self> {
        match argument {
            // JavaScript has one kind of number, so a whole one is an integer. Only a float has a negative zero.
            Argument::Number(Scalar::Float(x))
                if x.fract() == 0.0 && x.abs() <= MAX_SAFE_INTEGER && x.to_bits() != (-0f64).to_bits() =>
            {
                Some(Self::Number(Scalar::Int(x as i64)))
            }
            Argument::Number(number) => Some(Self::Number(number)),
            other => Var::read(other).map(Self::Dense),
        }
    }
}

impl<T: Read> Read for Option<T> {
    fn expected() -> String {
        T::expected()
    }

    fn read(argument: Argument) -> Option<Self> {
        if matches!(argument, Argument::Absent) { Some(None) } else { T::read(argument).map(Some) }
    }
}

impl<T: Read> Read for Vec<T> {
    fn expected() -> String {
        format!("a list in which each item is {}", T::expected())
    }

    fn read(argument: Argument) -> Option<Self> {
        if let Argument::List(items) = argument { items.into_iter().map(T::read).collect() } else { None }
    }
}

pub struct Arguments(std::vec::IntoIter<Argument>);

impl Arguments {
    /// Runs `body` on the arguments of the operation `name`, which then stands before any error.
    pub fn with<R>(name: &str, values: Vec<JsValue>, body: impl FnOnce(&mut Self) -> Result<R>) -> crate::Thrown<R> {
        let mut arguments = Self(Vec::from_iter(values.into_iter().map(Argument::from)).into_iter());
        Ok(body(&mut arguments).map_err(|error| error.at(name))?)
    }

    /// The next argument, which the documentation calls `role`.
    pub fn take<T: Read>(&mut self, role: &str) -> Result<T> {
        T::read(self.0.next().unwrap_or(Argument::Absent))
            .ok_or_else(|| Error::Argument(format!("{role} must be {}", T::expected())))
    }

    pub fn peek(&self) -> Option<&Argument> {
        self.0.as_slice().first()
    }

    pub fn axis(&mut self) -> Result<i64> {
        self.take("the axis")
    }

    /// One axis, a list of them, or none for all `rank`.
    pub fn axes(&mut self, rank: usize) -> Result<Vec<i64>> {
        match self.peek() {
            Some(Argument::Number(_)) => Ok(vec![self.axis()?]),
            _ => Ok(self.take::<Option<_>>("the axes")?.unwrap_or_else(|| (0..rank as i64).collect())),
        }
    }

    pub fn operand(&mut self) -> Result<Operand> {
        self.take("the operand")
    }

    pub fn shape(&mut self) -> Result<Vec<usize>> {
        self.take("the shape")
    }

    pub fn device(&mut self) -> Result<Device> {
        backend::device(&self.take::<String>("the backend")?)
    }

    /// The value that stands beside the next argument in `choices`.
    pub fn choice<T: Copy>(&mut self, role: &str, choices: &[(&str, T)]) -> Result<T> {
        let name: String = self.take(role)?;
        choices.iter().find(|(known, _)| *known == name).map(|(_, value)| *value).ok_or_else(|| {
            let known = Vec::from_iter(choices.iter().map(|(known, _)| known));
            Error::Argument(format!("{role} must be one of {known:?}, not {name:?}"))
        })
    }
}

pub fn unknown<T>() -> Result<T> {
    Err(Error::Argument("there is no such operation".into()))
}
