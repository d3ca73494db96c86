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
            return crate::backend::wait(self.to_host())?.to(device);
        }
        let backend = device.backend();
        if backend.uses_host_memory() {
            return Ok(Self { device: device.clone(), ..self.clone() });
        }
        let source = self.compact()?;
        let (bytes, layout) = source.span();
        let mut buffer = device.allocate(bytes.len())?;
        backend.write(&mut buffer, &source.raw::<u8>()?[bytes.clone()])?;
        device.check_capacity(&buffer, bytes.len())?;
        Ok(Self {
            buffer: Arc::new(buffer),
            layout,
            dtype: self.dtype,
            device: device.clone(),
            is_new_view: false.into(),
        })
    }

    /// The tensor in host memory, read back without blocking the thread.
    pub async fn to_host(&self) -> Result<Self> {
        let mut tensor = self.clone();
        Self::bring_to_host(&mut [&mut tensor]).await?;
        Ok(tensor)
    }

    /// Moves tensors to host memory. All reads start before any is awaited, so a device is waited for once.
    pub(crate) async fn bring_to_host(tensors: &mut [&mut Self]) -> Result<()> {
        let foreign = tensors.iter().filter(|tensor| tensor.buffer.is_foreign());
        let sources = foreign.map(|tensor| tensor.compact()).collect::<Result<Vec<_>>>()?;
        let reads = sources
            .iter()
            .map(|source| (!source.is_empty()).then(|| source.device.backend().read(&source.buffer, source.span().0)));
        let reads: Vec<_> = reads.collect();
        let mut fetched = Vec::new();
        for (source, read) in sources.iter().zip(reads) {
            let bytes = if let Some(read) = read { read.await? } else { Vec::new() };
            let (range, layout) = source.span();
            fetched.push(
                Self::from_bytes(&bytes, source.dtype, &[range.len() / source.dtype.size()])?.with_layout(layout),
            );
        }
        tensors.iter_mut().filter(|tensor| tensor.buffer.is_foreign()).zip(fetched).for_each(|(old, new)| **old = new);
        Ok(())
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
