//! A node's attributes, and the Rust types that they can be read as.

use std::sync::Arc;

use tensor_core::{Constant, DType, Tensor};

use super::{GraphDef, ValueType};
use crate::data::{dtype_named, dtype_of};
use crate::proto::Bytes;
use crate::{Error, Result};

/// A decoded attribute.
#[derive(Clone)]
pub enum Attribute {
    Float(f32),
    Int(i64),
    String(Bytes),
    /// Dense or sparse.
    Tensor(Constant),
    Graph(Arc<GraphDef>),
    Type(ValueType),
    Floats(Arc<[f32]>),
    Ints(Arc<[i64]>),
    Strings(Arc<[Bytes]>),
    /// A list of tensors, graphs or types.
    List(Arc<[Attribute]>),
}

impl Attribute {
    fn mismatch(&self, expected: &str) -> Error {
        let found = match self {
            Self::Float(value) => format!("the float {value}"),
            Self::Int(value) => format!("the integer {value}"),
            Self::String(value) => format!("the string {:?}", String::from_utf8_lossy(value)),
            Self::Tensor(value) => format!("the tensor {}", value.ty()),
            Self::Graph(_) => "a graph".into(),
            Self::Type(value) => format!("the type {value}"),
            Self::Floats(_) | Self::Ints(_) | Self::Strings(_) | Self::List(_) => "a list".into(),
        };
        Error::Argument(format!("expected {expected}, but found {found}"))
    }

    /// The subgraphs that it holds.
    pub(super) fn graphs(&self) -> Vec<&GraphDef> {
        match self {
            Self::Graph(graph) => vec![graph],
            Self::List(items) => items.iter().flat_map(Self::graphs).collect(),
            _ => Vec::new(),
        }
    }
}

/// A type that [`Node::attr`](crate::Node::attr) can give: `bool`, `i32`, `i64`, `usize`, `f32`, `f64`, `String`,
/// [`DType`], [`Tensor`], [`Constant`], [`ValueType`], or a `Vec` of one of these.
pub trait FromAttribute: Sized {
    #[doc(hidden)]
    fn from_attribute(attribute: &Attribute) -> Result<Self>;
}

macro_rules! conversions {
    ($($rust:ty, $expected:literal: $($pattern:pat => $value:expr),+;)*) => {$(
        impl FromAttribute for $rust {
            #[inline]
            fn from_attribute(attribute: &Attribute) -> Result<Self> {
                let value = match attribute {
                    $($pattern => $value,)+
                    _ => None,
                };
                value.ok_or_else(|| attribute.mismatch($expected))
            }
        }
    )*};
}

conversions! {
    bool, "0 or 1": Attribute::Int(value) => Some(*value != 0);
    i64, "an integer": Attribute::Int(value) => Some(*value);
    i32, "a 32-bit integer": Attribute::Int(value) => (*value).try_into().ok();
    usize, "a non-negative integer": Attribute::Int(value) => (*value).try_into().ok();
    f32, "a float": Attribute::Float(value) => Some(*value), Attribute::Int(value) => Some(*value as f32);
    f64, "a float": Attribute::Float(value) => Some((*value).into()), Attribute::Int(value) => Some(*value as f64);
    String, "UTF-8 text": Attribute::String(bytes) => str::from_utf8(bytes).ok().map(String::from);
    DType, "an element type":
        Attribute::Int(code) => dtype_of(*code).ok(),
        Attribute::String(name) => dtype_named(&String::from_utf8_lossy(name)).ok();
    Constant, "a tensor": Attribute::Tensor(constant) => Some(constant.clone());
    Tensor, "a tensor": Attribute::Tensor(constant) => Some(constant.load()?);
    ValueType, "a type": Attribute::Type(ty) => Some(ty.clone());
    Arc<GraphDef>, "a graph": Attribute::Graph(graph) => Some(graph.clone());
}

impl<T: FromAttribute> FromAttribute for Vec<T> {
    fn from_attribute(attribute: &Attribute) -> Result<Self> {
        /// Room is made for all the items at once, since a tree ensemble has millions.
        fn each<Item, T: FromAttribute>(items: &[Item], wrap: impl Fn(&Item) -> Attribute) -> Result<Vec<T>> {
            let mut values = Vec::with_capacity(items.len());
            for item in items {
                values.push(T::from_attribute(&wrap(item))?);
            }
            Ok(values)
        }
        match attribute {
            Attribute::Floats(items) => each(items, |&item| Attribute::Float(item)),
            Attribute::Ints(items) => each(items, |&item| Attribute::Int(item)),
            Attribute::Strings(items) => each(items, |item| Attribute::String(item.clone())),
            Attribute::List(items) => items.iter().map(T::from_attribute).collect(),
            other => Err(other.mismatch("a list")),
        }
    }
}
