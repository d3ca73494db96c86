//! Reads the arguments of a call in order, and says which one is not what it should be.

use tensor_autograd::Var;
use tensor_core::{DType, Error, Result, Scalar};
use tensor_sparse::SparseTensor;

/// What goes into a call, or comes out.
pub enum Argument {
    /// `undefined`, `null` or `None`.
    Absent,
    /// A number or a truth value.
    Number(Scalar),
    /// A string.
    Text(String),
    /// The elements of a typed array.
    Bytes(Vec<u8>),
    /// An array, a list or a tuple.
    List(Vec<Argument>),
    /// A dense tensor.
    Dense(Var),
    /// A sparse tensor.
    Sparse(SparseTensor<Var>),
    /// Anything else, which no operation takes.
    Other,
}

/// A type that an argument can be read as.
pub trait Read: Sized {
    /// What to call it in an error.
    fn expected() -> String;

    /// `None` if the argument is of another kind.
    fn read(argument: Argument) -> Option<Self>;
}

macro_rules! readable {
    ($($type:ty, $expected:literal, $($pattern:pat => $value:expr),*;)*) => {$(
        impl Read for $type {
            fn expected() -> String {
                $expected.into()
            }

            fn read(argument: Argument) -> Option<Self> {
                match argument {
                    $($pattern => $value,)*
                    _ => None,
                }
            }
        }
    )*};
}

/// The elements of a typed array.
pub struct Bytes(pub Vec<u8>);

/// The other side of an element-wise operation.
pub enum Operand {
    /// It takes the tensor's element type.
    Number(Scalar),
    /// It broadcasts.
    Dense(Var),
}

/// The other side of an element-wise operation on a sparse tensor.
pub(super) enum AnyOperand {
    Sparse(SparseTensor<Var>),
    Other(Operand),
}

/// What a tensor is padded with.
pub(super) enum Fill {
    Mode(String),
    Value(Operand),
}

/// One axis, a list of them, or none for all.
pub(super) struct Axes(pub Option<Vec<i64>>);

impl Axes {
    pub fn of(self, rank: usize) -> Vec<i64> {
        self.0.unwrap_or_else(|| (0..rank as i64).collect())
    }
}

readable! {
    Scalar, "a number", Argument::Number(number) => Some(number);
    f64, "a number", Argument::Number(number) => Some(number.to_f64());
    bool, "true or false", Argument::Number(Scalar::Bool(flag)) => Some(flag);
    // JavaScript's -0 is a float.
    i64, "an integer", Argument::Number(Scalar::Int(x)) => Some(x), Argument::Number(Scalar::Float(0.0)) => Some(0);
    usize, "a size or count", number @ Argument::Number(_) => i64::read(number)?.try_into().ok();
    String, "a string", Argument::Text(text) => Some(text);
    Bytes, "a typed array", Argument::Bytes(bytes) => Some(Bytes(bytes));
    DType, "an element type such as \"f32\"", Argument::Text(name) => DType::ALL.iter().copied().find(|dtype| dtype.name() == name);
    Var, "a Tensor", Argument::Dense(var) => Some(var);
    SparseTensor<Var>, "a SparseTensor", Argument::Sparse(sparse) => Some(sparse);
    Operand, "a Tensor or a number",
        Argument::Number(number) => Some(Self::Number(number)),
        Argument::Dense(var) => Some(Self::Dense(var));
    AnyOperand, "a SparseTensor, a Tensor or a number",
        Argument::Sparse(sparse) => Some(Self::Sparse(sparse)),
        other @ (Argument::Number(_) | Argument::Dense(_)) => Operand::read(other).map(Self::Other);
    Fill, "a Tensor, a number or the name of a mode",
        Argument::Text(mode) => Some(Self::Mode(mode)),
        other @ (Argument::Number(_) | Argument::Dense(_)) => Operand::read(other).map(Self::Value);
    Axes, "an integer or a list of them",
        Argument::Absent => Some(Self(None)),
        one @ Argument::Number(_) => Some(Self(Some(vec![i64::read(one)?]))),
        list @ Argument::List(_) => Some(Self(Some(Vec::read(list)?)));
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

/// The arguments that are still to be read.
pub struct Arguments(std::vec::IntoIter<Argument>);

impl Arguments {
    /// Runs `body` on the arguments of the operation `name`, which then stands before any error.
    pub fn with<R>(name: &str, values: Vec<Argument>, body: impl FnOnce(&mut Self) -> Result<R>) -> Result<R> {
        body(&mut Self(values.into_iter())).map_err(|error| error.at(name))
    }

    /// The next argument, which the documentation calls `role`.
    pub fn take<T: Read>(&mut self, role: &str) -> Result<T> {
        T::read(self.0.next().unwrap_or(Argument::Absent))
            .ok_or_else(|| Error::Argument(format!("{role} must be {}", T::expected())))
    }

    /// The next argument, as the sizes of a tensor.
    pub fn shape(&mut self) -> Result<Vec<usize>> {
        self.take("the shape")
    }
}

/// The value that stands beside `name` in `choices`.
pub(super) fn choose<T: Copy>(role: &str, name: &str, choices: &[(&str, T)]) -> Result<T> {
    choices.iter().find(|(known, _)| *known == name).map(|(_, value)| *value).ok_or_else(|| {
        let known = Vec::from_iter(choices.iter().map(|(known, _)| known));
        Error::Argument(format!("{role} must be one of {known:?}, not {name:?}"))
    })
}

pub(super) fn unknown<T>() -> Result<T> {
    Err(Error::Argument("there is no such operation".into()))
}

/// Evaluates `$call` with each of the named operands as what it is, a tensor or a number.
macro_rules! either {
    (; $call:expr) => { $call };
    ($first:ident $($rest:ident)*; $call:expr) => {
        match $first {
            Operand::Dense($first) => either!($($rest)*; $call),
            Operand::Number($first) => either!($($rest)*; $call),
        }
    };
}
pub(super) use either;
