//! The `.pb` files that each hold one value.

use std::path::Path;

use tensor_core::Value;
use tensor_core::internal::StoredBytes;

use crate::error::bail;
use crate::proto::{Bytes, MapProto, Message, OptionalProto, SequenceProto, TensorProto};
use crate::{Error, Model, Result, ValueType};

fn parse<M: Message + Default>(bytes: &Bytes) -> Result<M> {
    M::decode(bytes.clone()).map_err(|cause| Error::Format(cause.to_string()))
}

/// The name and the value in a message of the kind that `ty` calls for.
fn decode(bytes: &Bytes, ty: &ValueType) -> Result<(String, Value)> {
    match ty {
        ValueType::Sequence(_) => parse(bytes).and_then(|m: SequenceProto| Ok((m.name().into(), m.to_value()?))),
        ValueType::Map(..) => parse(bytes).and_then(|m: MapProto| Ok((m.name().into(), m.to_value()?))),
        ValueType::Optional(_) => parse(bytes).and_then(|m: OptionalProto| Ok((m.name().into(), m.to_value()?))),
        _ => parse(bytes).and_then(|m: TensorProto| Ok((m.name().into(), m.to_tensor()?.into()))),
    }
}

fn read(path: &Path) -> Result<Bytes> {
    Ok(Bytes::from_owner(StoredBytes::open(path)?.read()?))
}

pub(super) fn read_value(path: &Path, ty: &ValueType) -> Result<(String, Value)> {
    decode(&read(path)?, ty).map_err(|error| error.at(path.display().to_string()))
}

/// A value as a `TensorProto`, `SequenceProto`, `MapProto` or `OptionalProto`.
pub fn encode(name: &str, value: &Value) -> Result<Vec<u8>> {
    Ok(match value {
        Value::Sequence(items) => SequenceProto::from_items(name, items)?.encode_to_vec(),
        Value::Map(entries) => MapProto::from_entries(name, entries)?.encode_to_vec(),
        Value::Optional(inner) => OptionalProto::from_option(name, inner.as_deref())?.encode_to_vec(),
        other => TensorProto::from_tensor(name, other.as_tensor()?)?.encode_to_vec(),
    })
}

/// Reads each `input_N.pb` of a folder. It is bound by the name inside it or, with none, as `model.inputs()[N]`.
pub fn read_inputs(model: &Model, folder: impl AsRef<Path>) -> Result<Vec<(String, Value)>> {
    let folder = folder.as_ref();
    let list = || folder.read_dir()?.map(|entry| Ok(entry?.path())).collect::<std::io::Result<Vec<_>>>();
    let number = |path: &Path| path.file_name()?.to_str()?.strip_prefix("input_")?.strip_suffix(".pb")?.parse().ok();
    let paths = list().map_err(|cause| Error::io(folder, cause))?;
    let mut numbered: Vec<_> = paths.iter().filter_map(|path| Some((number(path)?, path))).collect();
    numbered.sort();
    let input = |(position, path): (usize, &Path)| {
        read_input(model, position, &read(path)?).map_err(|error| error.at(path.display().to_string()))
    };
    numbered.into_iter().map(|(position, path)| input((position, path))).collect()
}

fn read_input(model: &Model, position: usize, bytes: &Bytes) -> Result<(String, Value)> {
    // A message does not say what kind it is, so it is read as each kind that the model takes.
    let declared = || model.inputs().iter().chain(model.overridable_inputs());
    let mut kinds = Vec::new();
    for input in declared() {
        let kind = std::mem::discriminant(&input.ty);
        if !kinds.contains(&kind) {
            kinds.push(kind);
            if let Ok((name, value)) = decode(bytes, &input.ty)
                && declared().any(|named| named.name == name && std::mem::discriminant(&named.ty) == kind)
            {
                return Ok((name, value));
            }
        }
    }
    let positional = model.inputs().get(position);
    match (decode(bytes, positional.map_or(&ValueType::Unknown, |input| &input.ty))?, positional) {
        ((name, value), _) if !name.is_empty() => Ok((name, value)),
        ((_, value), Some(input)) => Ok((input.name.clone(), value)),
        (_, None) => bail!(Argument, "it has no name, and the model has only {} inputs", model.inputs().len()),
    }
}
