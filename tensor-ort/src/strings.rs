//! Filling and reading tensors of strings. What is read has no final zero.

use std::ffi::c_char;

use tensor_bindings::lock;

use crate::arguments::{Array, ArrayMut, BytesMut, Out, Raw, Ref, text};
use crate::entry::entries;
use crate::status::{Outcome, invalid};
use crate::value::Value;

fn with_element<R>(value: &Value, index: usize, work: impl FnOnce(&mut Vec<u8>) -> Outcome<R>) -> Outcome<R> {
    let mut items = lock(&value.strings()?.items);
    let len = items.len();
    work(items.get_mut(index).ok_or_else(|| invalid(format!("there is no element {index} among {len}")))?)
}

/// # Safety
///
/// `raw` is null or a string.
unsafe fn copy(raw: *const c_char) -> Outcome<Vec<u8>> {
    // SAFETY: the caller's promise is passed on.
    Ok(unsafe { text(raw) }.map_err(|fault| invalid(format!("a string {fault}")))?.to_bytes().into())
}

fn check_room(room: usize, needed: usize) -> Outcome {
    (room >= needed).then_some(()).ok_or_else(|| invalid(format!("the buffer has {room} bytes, but needs {needed}")))
}

entries! {
    fn FillStringTensor(value: Ref<Value>, texts: Array<*const c_char>, count: usize) {
        let mut items = lock(&value.strings()?.items);
        if count != items.len() {
            return Err(invalid(format!("the tensor has {} elements, but got {count} strings", items.len())));
        }
        // SAFETY: the caller passes strings.
        *items = texts.of(count)?.iter().map(|&raw| unsafe { copy(raw) }).collect::<Outcome<_>>()?
    }
    fn FillStringTensorElement(value: Ref<Value>, raw: Raw<*const c_char>, index: usize) {
        // SAFETY: the caller passes a string.
        let new = unsafe { copy(raw.0) }?;
        with_element(&value, index, |item| Ok(std::mem::replace(item, new)))?
    }
    fn GetResizedStringTensorElementBuffer(value: Ref<Value>, index: usize, len: usize, out: Out<*mut c_char>) {
        out.set(with_element(&value, index, |item| {
            item.try_reserve(len).map_err(|_| tensor_core::Error::OutOfMemory { bytes: len })?;
            item.resize(len, 0);
            Ok(item.as_mut_ptr().cast())
        })?)
    }
    fn GetStringTensorDataLength(value: Ref<Value>, out: Out<usize>) {
        out.set(lock(&value.strings()?.items).iter().map(Vec::len).sum())
    }
    fn GetStringTensorContent(value: Ref<Value>, buffer: BytesMut, room: usize, offsets: ArrayMut<usize>, count: usize) {
        let items = lock(&value.strings()?.items);
        if count != items.len() {
            return Err(invalid(format!("the tensor has {} elements, but there is room for {count} offsets", items.len())));
        }
        check_room(room, items.iter().map(Vec::len).sum())?;
        buffer.0.fill(room, items.iter().flatten().copied())?;
        offsets.fill(count, items.iter().scan(0, |start, item| Some(std::mem::replace(start, *start + item.len()))))?
    }
    fn GetStringTensorElementLength(value: Ref<Value>, index: usize, out: Out<usize>) {
        out.set(with_element(&value, index, |item| Ok(item.len()))?)
    }
    fn GetStringTensorElement(value: Ref<Value>, room: usize, index: usize, buffer: BytesMut) {
        with_element(&value, index, |item| {
            check_room(room, item.len())?;
            buffer.0.fill(room, item.iter().copied())
        })?
    }
}
