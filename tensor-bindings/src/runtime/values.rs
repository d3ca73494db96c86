//! Results in the form that ONNX Runtime gives them.

use tensor_core::{DType, Device, Result, Tensor, Value};

/// The tensor in row-major order, in writable host memory that nothing else sees.
pub fn exclusive(tensor: Tensor) -> Result<Tensor> {
    /// A buffer is not handed out if most of it, and more than this, would be kept alive for nothing.
    const SLACK: usize = 4096;

    if tensor.dtype() == DType::String {
        return Ok(tensor);
    }
    let mut tensor = if tensor.layout().is_contiguous() { tensor } else { tensor.contiguous()? };
    let bytes = tensor.len() * tensor.dtype().size();
    if !tensor.device().uses_host_memory() {
        tensor = tensor.to(&Device::host())?;
    }
    if tensor.buffer().capacity() <= 2 * bytes + SLACK && tensor.raw_mut::<u8>().is_ok() {
        return Ok(tensor);
    }
    let start = if bytes == 0 { 0 } else { tensor.layout().offset() * tensor.dtype().size() };
    Tensor::from_bytes(&tensor.raw::<u8>()?[start..start + bytes], tensor.dtype(), tensor.shape())
}

/// An output whose tensors are [`exclusive`], and whose maps are in the order of their keys.
pub(super) fn handed_over(value: Value) -> Result<Value> {
    Ok(match value {
        Value::Tensor(tensor) => Value::Tensor(exclusive(tensor)?),
        Value::Sequence(items) => Value::Sequence(items.into_iter().map(handed_over).collect::<Result<_>>()?),
        Value::Optional(Some(inner)) => handed_over(*inner)?,
        Value::Map(mut entries) => {
            entries.sort_by(|a, b| a.0.cmp(&b.0));
            Value::Map(entries)
        }
        other => other,
    })
}
