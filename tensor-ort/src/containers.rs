//! Sequences and maps, and what can be asked of any value.

use std::ffi::c_int;

use ort_sys::{ONNXType, OrtValue};
use tensor_core::Value as Core;
use tensor_onnx::ValueType;

use crate::allocator::Allocator;
use crate::arguments::{Array, Choice, New, Out, Ref};
use crate::entry::entries;
use crate::status::{Outcome, invalid};
use crate::types::TypeInfo;
use crate::value::{Value, entries as map_entries};

/// A sequence's items, or a map's keys and values.
fn parts(value: &Value) -> Outcome<&[Value]> {
    match value {
        Value::Sequence(items, _) => Ok(items),
        Value::Map(parts) => Ok(&parts[..]),
        _ => Err(invalid("the value is not a sequence or a map")),
    }
}

/// As in ONNX Runtime, it shares its tensors' memory.
fn sequence(items: Vec<Value>) -> Outcome<Value> {
    let kind = |item: &Value| Value::sequence(vec![item.clone()], &ValueType::Unknown).ty();
    if items.is_empty() || items.iter().any(|item| kind(item) != kind(&items[0])) {
        return Err(invalid("a sequence is made of one value or more, all of one type"));
    }
    Ok(Value::sequence(items, &ValueType::Unknown))
}

fn map(parts: &[Value]) -> Outcome<Value> {
    let [keys, values] = parts else { return Err(invalid("a map is made of two values: its keys and its values")) };
    let ty = Value::Map(Box::new([keys.clone(), values.clone()])).ty();
    Value::from_core(Core::Map(map_entries(keys, values)?), &ty)
}

entries! {
    release: ReleaseValue Value;

    fn CreateValue(parts: Array<*const OrtValue>, count: usize, kind: Choice, out: New<Value>) {
        let parts = Vec::from_iter(parts.each::<Ref<Value>>("a part", count)?.iter().map(|part| Value::clone(part)));
        out.set(match kind.0 {
            kind if kind == ONNXType::ONNX_TYPE_SEQUENCE as i32 => sequence(parts)?,
            kind if kind == ONNXType::ONNX_TYPE_MAP as i32 => map(&parts)?,
            _ => return Err(invalid("only a sequence or a map is made of other values")),
        })
    }
    fn GetValueCount(value: Ref<Value>, out: Out<usize>) {
        out.set(parts(&value)?.len())
    }
    fn GetValue(value: Ref<Value>, index: c_int, _allocator: Allocator, out: New<Value>) {
        let parts = parts(&value)?;
        let part = usize::try_from(index).ok().and_then(|index| parts.get(index));
        out.set(part.ok_or_else(|| invalid(format!("there is no part {index} among {}", parts.len())))?.copy()?)
    }
    fn HasValue(value: Ref<Value>, out: Out<c_int>) {
        out.set((!matches!(*value, Value::Nothing)).into())
    }
    fn GetValueType(value: Ref<Value>, out: Out<ONNXType>) {
        out.set(TypeInfo::from(&value.ty()).kind())
    }
    fn GetTypeInfo(value: Ref<Value>, out: New<TypeInfo>) {
        out.set(TypeInfo::from(&value.ty()))
    }
}
