//! Combining partly known types.

use tensor_core::DType;

use crate::{Size, ValueType};

/// Starts the name of a size that has none of its own. The onnx package does the same.
pub(super) const ANONYMOUS: &str = "unk__";

pub(in crate::toolkit) fn dtype(ty: &ValueType) -> Option<DType> {
    if let ValueType::Tensor { dtype, .. } = ty { *dtype } else { None }
}

pub(in crate::toolkit) fn shape(ty: &ValueType) -> Option<&[Size]> {
    if let ValueType::Tensor { shape, .. } = ty { shape.as_deref() } else { None }
}

/// What a container holds.
pub(super) fn item(ty: &ValueType) -> ValueType {
    match ty {
        ValueType::Sequence(item) | ValueType::Optional(item) | ValueType::Map(_, item) => (**item).clone(),
        _ => ValueType::Unknown,
    }
}

/// The type with the shape of the tensors in it changed.
pub(in crate::toolkit) fn map_shape(ty: &ValueType, change: &mut dyn FnMut(&[Size]) -> Option<Vec<Size>>) -> ValueType {
    match ty {
        ValueType::Tensor { dtype, shape } => {
            ValueType::Tensor { dtype: *dtype, shape: shape.as_deref().and_then(change) }
        }
        ValueType::Sequence(item) => ValueType::Sequence(map_shape(item, change).into()),
        ValueType::Optional(item) => ValueType::Optional(map_shape(item, change).into()),
        ValueType::Map(key, item) => ValueType::Map(*key, map_shape(item, change).into()),
        ValueType::Unknown => ValueType::Unknown,
    }
}

pub(in crate::toolkit) fn shapeless(ty: &ValueType) -> ValueType {
    map_shape(ty, &mut |_| None)
}

fn informativeness(size: &Size) -> u8 {
    match size {
        Size::Fixed(_) => 3,
        Size::Named(name) if !name.starts_with(ANONYMOUS) => 2,
        Size::Named(_) => 1,
        Size::Unknown => 0,
    }
}

/// All that two descriptions of one value say, or `None` if they conflict. Of two names, the first's stays.
pub(in crate::toolkit) fn merge(a: &ValueType, b: &ValueType) -> Option<ValueType> {
    let element = |a: &Option<DType>, b: &Option<DType>| a.zip(*b).is_none_or(|(a, b)| a == b).then(|| a.or(*b));
    let size = |(a, b): (&Size, &Size)| match (a, b) {
        (Size::Fixed(a), Size::Fixed(b)) if a != b => None,
        _ => Some(if informativeness(a) >= informativeness(b) { a.clone() } else { b.clone() }),
    };
    Some(match (a, b) {
        (ValueType::Unknown, known) | (known, ValueType::Unknown) => known.clone(),
        (ValueType::Tensor { dtype: x, shape: a }, ValueType::Tensor { dtype: y, shape: b }) => {
            let shape = match (a, b) {
                (Some(a), Some(b)) if a.len() != b.len() => return None,
                (Some(a), Some(b)) => Some(a.iter().zip(b).map(size).collect::<Option<_>>()?),
                _ => a.clone().or_else(|| b.clone()),
            };
            ValueType::Tensor { dtype: element(x, y)?, shape }
        }
        (ValueType::Sequence(a), ValueType::Sequence(b)) => ValueType::Sequence(merge(a, b)?.into()),
        (ValueType::Optional(a), ValueType::Optional(b)) => ValueType::Optional(merge(a, b)?.into()),
        (ValueType::Map(x, a), ValueType::Map(y, b)) => ValueType::Map(element(x, y)?, merge(a, b)?.into()),
        _ => return None,
    })
}

/// What holds for a value that is either of two, or `None` if they differ in more than their shapes.
pub(super) fn join(a: &ValueType, b: &ValueType) -> Option<ValueType> {
    let mut other = None;
    map_shape(b, &mut |shape| other.replace(shape.to_vec()));
    let agreed = map_shape(a, &mut |own| {
        let other = other.as_ref().filter(|other| other.len() == own.len())?;
        Some(own.iter().zip(other).map(|(a, b)| if a == b { a.clone() } else { Size::Unknown }).collect())
    });
    merge(&agreed, &shapeless(b))
}
