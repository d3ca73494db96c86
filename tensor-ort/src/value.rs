//! What an `OrtValue` holds, and its conversions to and from a model's values.

use std::sync::{Arc, Mutex};

use smallvec::{SmallVec, smallvec};
use tensor_bindings::lock;
use tensor_bindings::runtime::make_exclusive;
use tensor_core::{DType, Error, MapKey, Tensor, Value as Core};
use tensor_onnx::{Size, ValueType};

use crate::allocator::Allocator;
use crate::handle::handles;
use crate::status::{Outcome, invalid};

/// A number for each axis.
type PerAxis<T> = SmallVec<[T; 4]>;

/// Clones share their elements, so that a binding sees what its caller writes.
#[derive(Clone)]
pub enum Value {
    Tensor(Arc<Dense>),
    Strings(Arc<Strings>),
    /// The items, and their type for when there are none.
    Sequence(Vec<Value>, ValueType),
    /// The keys and the values, each a tensor of rank 1.
    Map(Box<[Value; 2]>),
    /// An optional that is empty.
    Nothing,
}
handles!(Value = OrtValue);

/// Row-major elements, which the caller may write to between runs.
pub struct Dense {
    pub dtype: DType,
    pub shape: PerAxis<i64>,
    pub data: *mut u8,
    pub bytes: usize,
    owner: Owner,
}

pub enum Owner {
    /// The caller keeps the memory for as long as the value.
    Caller,
    Allocator(Allocator),
    Tensor(#[expect(dead_code, reason = "it is only dropped")] Tensor),
}

// SAFETY: the memory is plain bytes, and the header has allocators serve any thread. As with ONNX Runtime, it is for
// the caller not to write to a value that a run is using.
unsafe impl Send for Dense {}
// SAFETY: as above.
unsafe impl Sync for Dense {}

impl Drop for Dense {
    fn drop(&mut self) {
        if let Owner::Allocator(allocator) = self.owner {
            allocator.free(self.data.cast());
        }
    }
}

/// Strings as bytes, since a caller may fill one in place. They must be UTF-8 by the time of a run.
pub struct Strings {
    pub shape: Vec<i64>,
    pub items: Mutex<Vec<Vec<u8>>>,
}

/// A value's memory, for a tensor to read.
struct Elements(Arc<Dense>);

impl AsRef<[u8]> for Elements {
    fn as_ref(&self) -> &[u8] {
        // SAFETY: the value has this many bytes, and keeps them.
        if self.0.bytes == 0 { &[] } else { unsafe { std::slice::from_raw_parts(self.0.data, self.0.bytes) } }
    }
}

fn sizes(shape: &[i64]) -> PerAxis<usize> {
    shape.iter().map(|&size| size as usize).collect()
}

/// The bytes of a tensor whose elements have `size` bytes each.
pub fn byte_count(size: usize, shape: &[i64]) -> Outcome<usize> {
    let bytes = shape.iter().try_fold(size, |bytes, &count| bytes.checked_mul(count.try_into().ok()?));
    bytes
        .filter(|&bytes| bytes <= isize::MAX as usize)
        .ok_or_else(|| invalid(format!("no tensor has the shape {shape:?}")))
}

/// ONNX Runtime packs several of the narrowest elements into a byte, and tensor keeps one to a byte.
pub fn check_is_whole_bytes(dtype: DType) -> Outcome {
    let refusal =
        || Error::Unsupported(format!("a tensor of {dtype} cannot go in or out through this interface")).into();
    (dtype.bits() >= 8).then_some(()).ok_or_else(refusal)
}

impl Value {
    pub fn over(dtype: DType, shape: &[i64], data: *mut u8, bytes: usize, owner: Owner) -> Self {
        Self::Tensor(Arc::new(Dense { dtype, shape: shape.into(), data, bytes, owner }))
    }

    pub fn dense(&self) -> Outcome<&Dense> {
        if let Self::Tensor(dense) = self { Ok(dense) } else { Err(invalid("the value is not a tensor of numbers")) }
    }

    pub fn strings(&self) -> Outcome<&Strings> {
        if let Self::Strings(strings) = self {
            Ok(strings)
        } else {
            Err(invalid("the value is not a tensor of strings"))
        }
    }

    /// The element type and the shape of a tensor.
    pub fn form(&self) -> Outcome<(DType, &[i64])> {
        match self {
            Self::Tensor(dense) => Ok((dense.dtype, &dense.shape)),
            Self::Strings(strings) => Ok((DType::String, &strings.shape)),
            _ => Err(invalid("the value is not a tensor")),
        }
    }

    pub fn ty(&self) -> ValueType {
        let dtype = |value: &Self| value.form().ok().map(|(dtype, _)| dtype);
        match (self, self.form()) {
            (_, Ok((dtype, shape))) => ValueType::tensor(dtype, sizes(shape).into_iter().map(Size::Fixed)),
            (Self::Sequence(_, item), _) => ValueType::Sequence(Box::new(item.clone())),
            (Self::Map(parts), _) => {
                ValueType::Map(dtype(&parts[0]), Box::new(ValueType::Tensor { dtype: dtype(&parts[1]), shape: None }))
            }
            _ => ValueType::Unknown,
        }
    }

    /// A sequence, whose items' type is that of the first but for its shape, or else `declared`.
    pub fn sequence(items: Vec<Self>, declared: &ValueType) -> Self {
        let item = match items.first().map(Self::ty) {
            Some(ValueType::Tensor { dtype, .. }) => ValueType::Tensor { dtype, shape: None },
            other => other.unwrap_or_else(|| declared.clone()),
        };
        Self::Sequence(items, item)
    }

    /// The value for a run, which reads numbers in place.
    pub fn to_core(&self) -> Outcome<Core> {
        Ok(match self {
            Self::Tensor(dense) => {
                let shape = sizes(&dense.shape);
                let mut strides: PerAxis<isize> = smallvec![1; shape.len()];
                for axis in (1..shape.len()).rev() {
                    strides[axis - 1] = strides[axis].saturating_mul(shape[axis] as isize);
                }
                Tensor::from_external(Elements(dense.clone()), dense.dtype, &shape, &strides, 0)?.into()
            }
            Self::Strings(strings) => {
                let texts = lock(&strings.items).iter().cloned().map(String::from_utf8).collect::<Result<_, _>>();
                Tensor::from_strings(texts.map_err(|_| invalid("a string is not UTF-8"))?, &sizes(&strings.shape))?
                    .into()
            }
            Self::Sequence(items, _) => Core::Sequence(items.iter().map(Self::to_core).collect::<Outcome<_>>()?),
            Self::Map(parts) => Core::Map(entries(&parts[0], &parts[1])?),
            Self::Nothing => Core::Optional(None),
        })
    }

    /// A value with memory of its own. `declared` gives the types within a container that is empty.
    pub fn from_core(value: Core, declared: &ValueType) -> Outcome<Self> {
        let inner = match declared {
            ValueType::Optional(inner) => return Self::from_core(value, inner),
            ValueType::Sequence(inner) | ValueType::Map(_, inner) => inner,
            other => other,
        };
        match value {
            Core::Optional(held) => held.map_or(Ok(Self::Nothing), |held| Self::from_core(*held, declared)),
            Core::Sequence(items) => {
                let items = items.into_iter().map(|item| Self::from_core(item, inner));
                Ok(Self::sequence(items.collect::<Outcome<_>>()?, inner))
            }
            Core::Map(entries) => map(entries, declared),
            Core::Tensor(tensor) => Self::from_tensor(tensor),
            other => Err(invalid(format!("a value of type {} cannot go out", other.ty()))),
        }
    }

    fn from_tensor(mut tensor: Tensor) -> Outcome<Self> {
        let (dtype, shape) = (tensor.dtype(), PerAxis::from_iter(tensor.shape().iter().map(|&size| size as i64)));
        if dtype == DType::String {
            let items = Mutex::new(tensor.to_strings()?.into_iter().map(String::into_bytes).collect());
            return Ok(Self::Strings(Arc::new(Strings { shape: shape.into_vec(), items })));
        }
        check_is_whole_bytes(dtype)?;
        make_exclusive(&mut tensor)?;
        let (memory, layout) = tensor.raw_mut::<u8>()?;
        let (data, bytes) =
            (memory.as_mut_ptr().wrapping_add(layout.offset() * dtype.size()), layout.len() * dtype.size());
        Ok(Self::Tensor(Arc::new(Dense { dtype, shape, data, bytes, owner: Owner::Tensor(tensor) })))
    }

    /// A copy that shares nothing.
    pub fn copy(&self) -> Outcome<Self> {
        match self {
            Self::Map(_) => Ok(self.clone()),
            _ => Self::from_core(self.to_core()?, &self.ty()),
        }
    }

    /// Writes a result into a tensor that the caller gave for it.
    pub fn overwrite(&self, result: &Self) -> Outcome {
        let (own, new) = (self.form()?, result.form()?);
        if own != new {
            return Err(invalid(format!(
                "the output is {}{:?}, but the value given for it is {}{:?}",
                new.0, new.1, own.0, own.1
            )));
        }
        match (self, result) {
            (Self::Strings(own), Self::Strings(new)) => *lock(&own.items) = std::mem::take(&mut lock(&new.items)),
            // SAFETY: both have this many bytes, and a result's memory is its own.
            (Self::Tensor(own), Self::Tensor(new)) if new.bytes > 0 => unsafe {
                own.data.copy_from(new.data, new.bytes)
            },
            _ => {}
        }
        Ok(())
    }
}

/// The entries of a map, in the order of their keys. Of equal keys the first counts.
pub fn entries(keys: &Value, values: &Value) -> Outcome<Vec<(MapKey, Core)>> {
    use tensor_core::prelude::*;

    let flat = |value: &Value| Outcome::Ok(value.to_core()?.into_tensor()?.reshape([-1])?);
    let (keys, values) = (flat(keys)?, flat(values)?);
    if keys.len() != values.len() {
        return Err(invalid(format!("a map cannot have {} keys and {} values", keys.len(), values.len())));
    }
    let keys: Vec<MapKey> = match keys.dtype() {
        DType::String => keys.to_strings()?.into_iter().map(MapKey::String).collect(),
        _ => keys.to_vec::<i64>()?.into_iter().map(MapKey::Int).collect(),
    };
    let entry = |(at, key)| Ok((key, values.select(0, at)?.into()));
    let mut entries: Vec<(MapKey, Core)> = (0i64..).zip(keys).map(entry).collect::<Outcome<_>>()?;
    entries.sort_by(|a, b| a.0.cmp(&b.0));
    entries.dedup_by(|later, first| later.0 == first.0);
    Ok(entries)
}

fn map(entries: Vec<(MapKey, Core)>, declared: &ValueType) -> Outcome<Value> {
    let (key_type, value_type) = match declared {
        ValueType::Map(key, value) => (*key, if let ValueType::Tensor { dtype, .. } = **value { dtype } else { None }),
        _ => (None, None),
    };
    let (mut numbers, mut names, mut bytes, mut texts) = (Vec::new(), Vec::new(), Vec::new(), Vec::new());
    let (len, mut value_type) = (entries.len(), value_type.unwrap_or(DType::F32));
    for (key, value) in entries {
        match key {
            MapKey::Int(number) => numbers.push(number),
            MapKey::String(name) => names.push(name),
        }
        let value = value.into_tensor()?;
        value_type = value.dtype();
        if value_type == DType::String { texts.extend(value.to_strings()?) } else { bytes.extend(value.to_bytes()?) }
    }
    let has_names = !names.is_empty() || (len == 0 && key_type == Some(DType::String));
    let keys = if has_names { Tensor::from_strings(names, &[len]) } else { Tensor::from_vec(numbers, &[len]) };
    let values = match value_type {
        DType::String => Tensor::from_strings(texts, &[len]),
        _ => Tensor::from_bytes(&bytes, value_type, &[len]),
    };
    Ok(Value::Map(Box::new([Value::from_tensor(keys?)?, Value::from_tensor(values?)?])))
}
