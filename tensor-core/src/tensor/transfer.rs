//! Moving tensors between devices.

use std::sync::Arc;

use crate::{DType, Device, Layout, Result, Tensor};

impl Tensor {
    /// The tensor on `device`. Nothing is copied between devices that both compute in host memory.
    pub fn to(&self, device: &Device) -> Result<Self> {
        if self.device == *device || self.dtype == DType::String {
            return Ok(self.clone());
        }
        if self.buffer.is_foreign() {
            return pollster::block_on(self.to_host())?.to(device);
        }
        let backend = device.backend();
        if backend.uses_host_memory() {
            return Ok(Self { device: device.clone(), ..self.clone() });
        }
        let source = self.compact()?;
        let (bytes, layout) = source.span();
        let mut buffer = backend.allocate(bytes.len())?;
        backend.write(&mut buffer, &source.raw::<u8>()?[bytes])?;
        Ok(Self { buffer: Arc::new(buffer), layout, dtype: self.dtype, device: device.clone() })
    }

    /// The tensor in host memory, read back without blocking the thread.
    pub async fn to_host(&self) -> Result<Self> {
        if !self.buffer.is_foreign() {
            return Ok(self.clone());
        }
        let source = self.compact()?;
        let (range, layout) = source.span();
        let count = range.len() / self.dtype.size();
        let bytes = if count == 0 { Vec::new() } else { self.device.backend().read(&source.buffer, range).await? };
        Ok(Self::from_bytes(&bytes, self.dtype, &[count])?.with_layout(layout))
    }

    /// The tensor, copied if most of what lies between its elements is not its own.
    fn compact(&self) -> Result<Self> {
        if self.layout.extent().len() / 2 > self.len() { self.contiguous() } else { Ok(self.clone()) }
    }

    /// The bytes of the buffer that hold the elements, and the layout within those bytes.
    fn span(&self) -> (std::ops::Range<usize>, Layout) {
        let (extent, size) = (self.layout.extent(), self.dtype.size());
        let offset = if extent.is_empty() { 0 } else { self.layout.offset - extent.start };
        (extent.start * size..extent.end * size, Layout { offset, ..self.layout.clone() })
    }
}
