//! What flows along the edges of a graph, and what is known of it beforehand.

use std::fmt;

use crate::backend::BoxFuture;
use crate::error::bail;
use crate::{DType, Dim, Dims, Error, Result, Sequence, Tensor};

/// A tensor, or a container of values.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Value {
    /// A tensor.
    Tensor(Tensor),
    /// A list.
    Sequence(Sequence),
    /// Pairs of key and value, in order.
    Map(Vec<(MapKey, Value)>),
    /// A value, or nothing.
    Optional(Option<Box<Value>>),
}

/// A key of a [`Value::Map`].
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum MapKey {
    /// An integer.
    Int(i64),
    /// A string.
    String(String),
}

impl Value {
    /// The tensor that this is, or an error.
    #[inline]
    pub fn as_tensor(&self) -> Result<&Tensor> {
        match self {
            Self::Tensor(tensor) => Ok(tensor),
            other => bail!(DType, "expected a tensor, but got {}", other.ty()),
        }
    }

    /// The tensor that this is, or an error.
    #[inline]
    pub fn into_tensor(self) -> Result<Tensor> {
        match self {
            Self::Tensor(tensor) => Ok(tensor),
            other => other.as_tensor().cloned(),
        }
    }

    /// The exact type of a tensor, or the kind of a container.
    pub fn ty(&self) -> Type {
        match self {
            Self::Tensor(tensor) => Type::Tensor(tensor.into()),
            Self::Sequence(_) => Type::Sequence(Box::new(Type::Unknown)),
            Self::Map(_) => Type::Map,
            Self::Optional(_) => Type::Optional(Box::new(Type::Unknown)),
        }
    }

    /// The value with every tensor in it in host memory. They are read back together, so a sequence of a run's
    /// outputs waits for the device once.
    pub fn to_host(mut self) -> BoxFuture<'static, Result<Self>> {
        Box::pin(async move {
            let mut tensors = Vec::new();
            self.find_tensors(&mut tensors);
            Tensor::bring_to_host(&mut tensors).await?;
            Ok(self)
        })
    }

    fn find_tensors<'a>(&'a mut self, found: &mut Vec<&'a mut Tensor>) {
        match self {
            Self::Tensor(tensor) => found.push(tensor),
            Self::Sequence(items) => items.visit_mut(&mut |item| item.find_tensors(found)),
            Self::Map(entries) => entries.iter_mut().for_each(|(_, item)| item.find_tensors(found)),
            Self::Optional(inner) => inner.iter_mut().for_each(|inner| inner.find_tensors(found)),
        }
    }

    pub(crate) async fn bring_to_host(&mut self) -> Result<()> {
        *self = std::mem::replace(self, Self::Optional(None)).to_host().await?;
        Ok(())
    }
}

impl From<Tensor> for Value {
    fn from(tensor: Tensor) -> Self {
        Self::Tensor(tensor)
    }
}

/// The element type and shape of a tensor that may not exist yet.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct TensorType {
    /// The element type.
    pub dtype: DType,
    /// The size of each axis.
    pub shape: Dims,
}

impl TensorType {
    /// The type with these parts.
    pub fn new(dtype: DType, shape: impl IntoIterator<Item: Into<Dim>>) -> Self {
        Self { dtype, shape: shape.into_iter().map(Into::into).collect() }
    }
}

impl From<&Tensor> for TensorType {
    #[inline]
    fn from(tensor: &Tensor) -> Self {
        Self::new(tensor.dtype(), tensor.shape())
    }
}

impl fmt::Display for TensorType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{:?}", self.dtype, self.shape)
    }
}

/// What is known of a [`Value`] before it is computed.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Type {
    /// A tensor of known element type and rank.
    Tensor(TensorType),
    /// A sequence whose items all have this type. Its unknown sizes may differ from item to item.
    Sequence(Box<Type>),
    /// A value of this type, or nothing.
    Optional(Box<Type>),
    /// A map.
    Map,
    /// Anything, such as a tensor of unknown rank.
    Unknown,
}

impl Type {
    /// The tensor type that this is, or [`Error::Unresolved`].
    pub fn as_tensor(&self) -> Result<&TensorType> {
        match self {
            Self::Tensor(ty) => Ok(ty),
            Self::Unknown => Err(Error::Unresolved("the type of an operand".into())),
            other => bail!(DType, "expected a tensor, but got {other}"),
        }
    }

    /// The type with each size that is not known replaced by a new unknown one.
    pub fn loosened(&self) -> Self {
        self.join(self)
    }

    /// A type that fits whatever fits either, with a new unknown size wherever they do not agree on a number.
    pub(crate) fn join(&self, other: &Self) -> Self {
        match (self, other) {
            (Self::Tensor(a), Self::Tensor(b)) if a.dtype == b.dtype && a.shape.len() == b.shape.len() => {
                let size =
                    |(a, b): (&Dim, &Dim)| if a == b && a.known().is_some() { a.clone() } else { Dim::unknown() };
                Self::Tensor(TensorType::new(a.dtype, a.shape.iter().zip(&b.shape).map(size)))
            }
            (Self::Sequence(a), Self::Sequence(b)) => Self::Sequence(Box::new(a.join(b))),
            (Self::Optional(a), Self::Optional(b)) => Self::Optional(Box::new(a.join(b))),
            (Self::Map, Self::Map) => Self::Map,
            _ => Self::Unknown,
        }
    }

    /// Whether `other` has this tensor type's element type and rank, and no size that is another number.
    pub(crate) fn agrees_with(&self, other: &Self) -> bool {
        let Self::Tensor(own) = self else { return true };
        let agree = |(a, b): (&Dim, &Dim)| a.known().zip(b.known()).is_none_or(|(a, b)| a == b);
        other.as_tensor().is_ok_and(|other| {
            (own.dtype, own.shape.len()) == (other.dtype, other.shape.len())
                && own.shape.iter().zip(&other.shape).all(agree)
        })
    }

    /// Whether a tensor type fits `value` in element type, rank and known sizes. Other types fit anything.
    pub(crate) fn admits(&self, value: &Value) -> bool {
        match (self, value) {
            (Self::Tensor(ty), Value::Tensor(tensor)) => {
                let fits = |(dim, &size): (&Dim, &usize)| dim.known().is_none_or(|known| known == size as i64);
                ty.dtype == tensor.dtype()
                    && ty.shape.len() == tensor.rank()
                    && ty.shape.iter().zip(tensor.shape()).all(fits)
            }
            (Self::Tensor(_), _) => false,
            _ => true,
        }
    }
}

impl From<TensorType> for Type {
    fn from(ty: TensorType) -> Self {
        Self::Tensor(ty)
    }
}

impl fmt::Display for Type {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Tensor(ty) => ty.fmt(f),
            Self::Sequence(item) => write!(f, "sequence<{item}>"),
            Self::Optional(item) => write!(f, "optional<{item}>"),
            Self::Map => f.write_str("map"),
            Self::Unknown => f.write_str("?"),
        }
    }
}
