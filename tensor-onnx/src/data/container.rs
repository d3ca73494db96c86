//! Sequences, maps and optionals to and from their messages.

use tensor_core::{MapKey, Value};

use super::Weights;
use super::dtype::code_of;
use crate::error::{bail, ensure};
use crate::proto::sequence_proto::DataType;
use crate::proto::{MapProto, OptionalProto, SequenceProto, SparseTensorProto, TensorProto};
use crate::{Error, Result};

fn dense(proto: &TensorProto) -> Result<Value> {
    proto.to_tensor().map(Value::from)
}

fn sparse(proto: &SparseTensorProto) -> Result<Value> {
    Weights::default().sparse_constant(proto)?.load().map(Value::from)
}

impl SequenceProto {
    /// The sequence that this message holds.
    pub fn to_value(&self) -> Result<Value> {
        Ok(Value::Sequence(self.items()?.into()))
    }

    fn items(&self) -> Result<Vec<Value>> {
        (self.tensor_values.iter().map(dense))
            .chain(self.sparse_tensor_values.iter().map(sparse))
            .chain(self.sequence_values.iter().map(Self::to_value))
            .chain(self.map_values.iter().map(MapProto::to_value))
            .chain(self.optional_values.iter().map(OptionalProto::to_value))
            .collect()
    }

    /// The message for a list of values of one kind.
    pub fn from_items<'a>(name: &str, items: impl IntoIterator<Item = &'a Value>) -> Result<Self> {
        let mut proto = Self { name: Some(name.into()), ..Self::default() };
        for item in items {
            let kind = proto.push(item)?.into();
            let is_uniform = *proto.elem_type.get_or_insert(kind) == kind;
            ensure!(is_uniform, DType, "a sequence cannot mix {} with other kinds of value", item.ty());
        }
        proto.elem_type.get_or_insert(DataType::Tensor.into());
        Ok(proto)
    }

    /// Appends an item, and gives its kind.
    fn push(&mut self, item: &Value) -> Result<DataType> {
        Ok(match item {
            Value::Sequence(items) => {
                self.sequence_values.push(Self::from_items("", items)?);
                DataType::Sequence
            }
            Value::Map(entries) => {
                self.map_values.push(MapProto::from_entries("", entries)?);
                DataType::Map
            }
            Value::Optional(inner) => {
                self.optional_values.push(OptionalProto::from_option("", inner.as_deref())?);
                DataType::Optional
            }
            other => {
                self.tensor_values.push(TensorProto::from_tensor("", other.as_tensor()?)?);
                DataType::Tensor
            }
        })
    }
}

impl MapProto {
    /// The map that this message holds.
    pub fn to_value(&self) -> Result<Value> {
        let text = |key: &[u8]| str::from_utf8(key).map(String::from).map_err(|cause| Error::Format(cause.to_string()));
        let keys = self.keys.iter().map(|&key| Ok(MapKey::Int(key)));
        let keys: Vec<_> =
            keys.chain(self.string_keys.iter().map(|key| text(key).map(MapKey::String))).collect::<Result<_>>()?;
        let values = self.values.as_ref().map(SequenceProto::items).transpose()?.unwrap_or_default();
        ensure!(keys.len() == values.len(), Format, "a map has {} keys for {} values", keys.len(), values.len());
        Ok(Value::Map(keys.into_iter().zip(values).collect()))
    }

    /// The message for a map whose keys are of one kind.
    pub fn from_entries(name: &str, entries: &[(MapKey, Value)]) -> Result<Self> {
        let values = Some(SequenceProto::from_items("", entries.iter().map(|(_, value)| value))?);
        let mut proto = Self { name: Some(name.into()), values, ..Self::default() };
        for (key, _) in entries {
            match key {
                MapKey::Int(key) => proto.keys.push(*key),
                MapKey::String(key) => proto.string_keys.push(key.clone().into()),
            }
        }
        proto.key_type = Some(code_of(match (proto.keys.len(), proto.string_keys.len()) {
            (_, 0) => tensor_core::DType::I64,
            (0, _) => tensor_core::DType::String,
            _ => bail!(DType, "a map cannot mix integer and string keys"),
        })?);
        Ok(proto)
    }
}

impl OptionalProto {
    /// The optional that this message holds.
    pub fn to_value(&self) -> Result<Value> {
        let inner = (self.tensor_value.as_ref().map(dense))
            .or_else(|| self.sparse_tensor_value.as_ref().map(sparse))
            .or_else(|| self.sequence_value.as_ref().map(SequenceProto::to_value))
            .or_else(|| self.map_value.as_ref().map(MapProto::to_value))
            .or_else(|| self.optional_value.as_deref().map(Self::to_value));
        Ok(Value::Optional(inner.transpose()?.map(Box::new)))
    }

    /// The message for a value, or for none.
    pub fn from_option(name: &str, value: Option<&Value>) -> Result<Self> {
        let mut list = SequenceProto::default();
        // An optional has the same codes for its kinds as a sequence.
        let kind = value.map_or(Ok(DataType::Undefined), |value| list.push(value))?;
        Ok(Self {
            name: Some(name.into()),
            elem_type: Some(kind.into()),
            tensor_value: list.tensor_values.pop(),
            sparse_tensor_value: None,
            sequence_value: list.sequence_values.pop(),
            map_value: list.map_values.pop(),
            optional_value: list.optional_values.pop().map(Box::new),
        })
    }
}
