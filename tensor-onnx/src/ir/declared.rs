//! The types that a model declares for its inputs and outputs.

use std::fmt;

use tensor_core::{DType, Value};

use crate::data::dtype_of;
use crate::proto::tensor_shape_proto::dimension::Value as DimensionValue;
use crate::proto::type_proto::Value as TypeKind;
use crate::proto::{TensorShapeProto, TypeProto, ValueInfoProto};

/// The name and declared type of an input or output.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct ValueInfo {
    /// The value's name.
    pub name: String,
    /// What the model says of it.
    pub ty: ValueType,
}

/// A declared type, any part of which may be left open.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum ValueType {
    /// A tensor. One declared as sparse is passed in dense form.
    Tensor {
        /// The element type.
        dtype: Option<DType>,
        /// The sizes, if the rank is given.
        shape: Option<Vec<Size>>,
    },
    /// A list of values of this type.
    Sequence(Box<ValueType>),
    /// A map from keys of an integer or string type to values.
    Map(Option<DType>, Box<ValueType>),
    /// A value of this type, or nothing.
    Optional(Box<ValueType>),
    /// Nothing is declared.
    Unknown,
}

/// The declared size of one axis.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Size {
    /// Always this.
    Fixed(usize),
    /// Any size. Axes with one name are expected, but not required, to be equal.
    Named(String),
    /// Any size.
    Unknown,
}

impl Size {
    /// The size, if it is always the same.
    pub fn fixed(&self) -> Option<usize> {
        if let Self::Fixed(size) = self { Some(*size) } else { None }
    }
}

impl ValueInfo {
    /// The element type, if this is a tensor that declares one.
    pub fn dtype(&self) -> Option<DType> {
        if let ValueType::Tensor { dtype, .. } = self.ty { dtype } else { None }
    }

    /// The sizes, if this is a tensor that declares its rank.
    pub fn shape(&self) -> Option<&[Size]> {
        if let ValueType::Tensor { shape, .. } = &self.ty { shape.as_deref() } else { None }
    }
}

impl From<&ValueInfoProto> for ValueInfo {
    fn from(proto: &ValueInfoProto) -> Self {
        Self { name: proto.name().into(), ty: proto.r#type.as_ref().map_or(ValueType::Unknown, Into::into) }
    }
}

impl From<&TypeProto> for ValueType {
    fn from(proto: &TypeProto) -> Self {
        let inner = |ty: &Option<Box<TypeProto>>| Box::new(ty.as_deref().map_or(Self::Unknown, Into::into));
        let tensor = |code: i32, shape: &Option<TensorShapeProto>| Self::Tensor {
            dtype: dtype_of(code.into()).ok(),
            shape: shape.as_ref().map(|shape| shape.dim.iter().map(|dim| size(dim.value.as_ref())).collect()),
        };
        match &proto.value {
            Some(TypeKind::TensorType(ty)) => tensor(ty.elem_type(), &ty.shape),
            Some(TypeKind::SparseTensorType(ty)) => tensor(ty.elem_type(), &ty.shape),
            Some(TypeKind::SequenceType(ty)) => Self::Sequence(inner(&ty.elem_type)),
            Some(TypeKind::MapType(ty)) => Self::Map(dtype_of(ty.key_type().into()).ok(), inner(&ty.value_type)),
            Some(TypeKind::OptionalType(ty)) => Self::Optional(inner(&ty.elem_type)),
            Some(TypeKind::OpaqueType(_)) | None => Self::Unknown,
        }
    }
}

/// Exporters also write an open size as -1, "" or "?".
fn size(value: Option<&DimensionValue>) -> Size {
    match value {
        Some(DimensionValue::DimValue(size)) => usize::try_from(*size).map_or(Size::Unknown, Size::Fixed),
        Some(DimensionValue::DimParam(name)) if !matches!(name.as_str(), "" | "?") => Size::Named(name.clone()),
        _ => Size::Unknown,
    }
}

impl ValueType {
    /// A tensor of known rank.
    pub fn tensor(dtype: DType, shape: impl IntoIterator<Item = Size>) -> Self {
        Self::Tensor { dtype: Some(dtype), shape: Some(shape.into_iter().collect()) }
    }

    /// Whether `value` fits. Shapes inside containers are not checked: models often declare them wrongly.
    /// Nor, as in ONNX Runtime, is that of a scalar, which exporters also write for a vector of one or an unknown rank.
    pub(crate) fn admits(&self, value: &Value) -> bool {
        let (Self::Tensor { shape: Some(shape), .. }, Value::Tensor(tensor)) = (self, value) else {
            return self.admits_kind(value);
        };
        let fits = |(size, actual): (&Size, &usize)| !matches!(size, Size::Fixed(fixed) if fixed != actual);
        let has_shape = shape.len() == tensor.rank() && shape.iter().zip(tensor.shape()).all(fits);
        self.admits_kind(value) && (has_shape || shape.is_empty())
    }

    fn admits_kind(&self, value: &Value) -> bool {
        match (self, value) {
            (Self::Tensor { dtype, .. }, Value::Tensor(tensor)) => dtype.is_none_or(|dtype| dtype == tensor.dtype()),
            (Self::Sequence(ty), Value::Sequence(items)) => items.iter().all(|item| ty.admits_kind(item)),
            (Self::Map(_, ty), Value::Map(entries)) => entries.iter().all(|(_, item)| ty.admits_kind(item)),
            (Self::Optional(ty), Value::Optional(inner)) => inner.as_ref().is_none_or(|inner| ty.admits_kind(inner)),
            (declared, _) => *declared == Self::Unknown,
        }
    }

    /// `value`, wrapped if this type is optional and the value is not.
    pub(crate) fn wrap(&self, value: Value) -> Value {
        match (self, value) {
            (_, value @ Value::Optional(_)) => value,
            (Self::Optional(_), value) => Value::Optional(Some(Box::new(value))),
            (_, value) => value,
        }
    }
}

impl fmt::Display for Size {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Fixed(size) => size.fmt(f),
            Self::Named(name) => name.fmt(f),
            Self::Unknown => f.write_str("?"),
        }
    }
}

impl fmt::Display for ValueType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let name = |dtype: &Option<DType>| dtype.map_or("?", DType::name);
        match self {
            Self::Tensor { dtype, shape: None } => write!(f, "{}[..]", name(dtype)),
            Self::Tensor { dtype, shape: Some(shape) } => {
                write!(f, "{}[{}]", name(dtype), shape.iter().map(Size::to_string).collect::<Vec<_>>().join(", "))
            }
            Self::Sequence(item) => write!(f, "sequence<{item}>"),
            Self::Map(key, item) => write!(f, "map<{}, {item}>", name(key)),
            Self::Optional(item) => write!(f, "optional<{item}>"),
            Self::Unknown => f.write_str("?"),
        }
    }
}

impl fmt::Display for ValueInfo {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.name, self.ty)
    }
}
