//! Results in the form that ONNX Runtime gives them.

use tensor_core::{DType, Device, Result, Tensor, Value};

/// A buffer is not handed out if most of it, and more than this, would be kept alive for nothing.
const SLACK: usize = 4096;

/// The tensor in row-major order, in writable host memory that nothing else sees.
pub fn exclusive(mut tensor: Tensor) -> Result<Tensor> {
    make_exclusive(&mut tensor).map(|()| tensor)
}

/// As [`exclusive`], in place.
pub fn make_exclusive(tensor: &mut Tensor) -> Result<()> {
    let size = tensor.dtype().size();
    if tensor.dtype() == DType::String {
        return Ok(());
    }
    if !tensor.layout().is_contiguous() {
        *tensor = tensor.contiguous()?;
    }
    if !tensor.device().uses_host_memory() {
        *tensor = tensor.to(&Device::host())?;
    }
    let bytes = tensor.len() * size;
    if tensor.buffer().capacity() > 2 * bytes + SLACK || tensor.raw_mut::<u8>().is_err() {
        let start = if bytes == 0 { 0 } else { tensor.layout().offset() * size };
        *tensor = Tensor::from_bytes(&tensor.raw::<u8>()?[start..start + bytes], tensor.dtype(), tensor.shape())?;
    }
    Ok(())
}

/// Makes an output's tensors [`exclusive`], and puts its maps in the order of their keys.
pub(super) fn hand_over(value: &mut Value) -> Result<()> {
    match value {
        Value::Tensor(tensor) => make_exclusive(tensor)?,
        Value::Sequence(items) => {
            let mut own = Vec::from(std::mem::take(items));
            own.iter_mut().try_for_each(hand_over)?;
            *items = own.into();
        }
        Value::Optional(Some(inner)) => hand_over(inner)?,
        Value::Map(entries) => entries.sort_by(|a, b| a.0.cmp(&b.0)),
        _ => {}
    }
    Ok(())
}
