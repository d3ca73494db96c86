//! Reading a tensor's elements. These calls wait for a device with memory of its own; where waiting is not
//! possible, await [`Tensor::to_host`] first.

use crate::backend::dispatch;
use crate::backend::memory::Memory;
use crate::error::{bail, ensure};
use crate::host::Cells;
use crate::{DType, Element, Error, Layout, Result, Scalar, Tensor};

impl Tensor {
    /// The elements in row-major order. `T` must be the element type.
    pub fn to_vec<T: Element>(&self) -> Result<Vec<T>> {
        self.expect::<T>()?;
        Ok(self.dense_on_host()?.as_slice()?.to_vec())
    }

    /// The elements in row-major order, without copying. The tensor must be [`contiguous`](Tensor::contiguous)
    /// and in host memory.
    pub fn as_slice<T: Element>(&self) -> Result<&[T]> {
        self.expect::<T>()?;
        match self.dense_bytes()? {
            [] => Ok(&[]),
            bytes => bytemuck::checked::try_cast_slice(bytes)
                .map_err(|cause| Error::DType(format!("the memory does not hold {}: {cause}", self.dtype))),
        }
    }

    /// The little-endian elements in row-major order. Types narrower than a byte come one to a byte.
    pub fn to_bytes(&self) -> Result<Vec<u8>> {
        ensure!(self.dtype != DType::String, DType, "a string tensor has no bytes");
        Ok(self.dense_on_host()?.dense_bytes()?.to_vec())
    }

    /// The elements of any real type, in row-major order.
    pub fn to_scalars(&self) -> Result<Vec<Scalar>> {
        ensure!(self.dtype.is_real(), DType, "the elements of a {} tensor are not numbers", self.dtype);
        crate::limits::check_room((self.len() as u64).saturating_mul(size_of::<Scalar>() as u64))?;
        let dense = self.dense_on_host()?;
        let cells = Cells::of(&dense)?;
        Ok(dense.layout.positions().map(|at| cells.scalar(at)).collect())
    }

    /// The elements of a string tensor, in row-major order.
    pub fn to_strings(&self) -> Result<Vec<String>> {
        let Some(strings) = self.buffer.strings() else {
            bail!(DType, "expected strings, but the tensor holds {}", self.dtype);
        };
        super::construct::pick_strings(|| self.layout.positions().map(|at| &strings[at]))
    }

    /// The element at `index`.
    pub fn get<T: Element>(&self, index: &[usize]) -> Result<T> {
        self.with_layout(Layout { offset: self.layout.position(index)?, ..Layout::contiguous(&[]) }).item()
    }

    /// The only element.
    pub fn item<T: Element>(&self) -> Result<T> {
        ensure!(self.len() == 1, Shape, "expected one element, but the shape is {:?}", self.shape());
        Ok(self.dense_on_host()?.as_slice()?[0])
    }

    /// The tensor in row-major order with no gaps. It is copied only if it is not so already.
    pub fn contiguous(&self) -> Result<Self> {
        if self.layout.is_contiguous() {
            Ok(self.clone())
        } else {
            dispatch::copy(self, &mut Memory::new(&self.device))
        }
    }

    pub(super) fn expect<T: Element>(&self) -> Result<()> {
        ensure!(self.dtype == T::DTYPE, DType, "expected {}, but the tensor holds {}", T::DTYPE, self.dtype);
        Ok(())
    }

    pub(crate) fn dense_on_host(&self) -> Result<Self> {
        if self.buffer.is_foreign() { crate::backend::wait(self.to_host())?.contiguous() } else { self.contiguous() }
    }

    pub(crate) fn dense_bytes(&self) -> Result<&[u8]> {
        ensure!(self.layout.is_contiguous(), Shape, "the tensor is not contiguous: call `contiguous` first");
        let (extent, size) = (self.layout.extent(), self.dtype.size());
        Ok(&self.raw::<u8>()?[extent.start * size..extent.end * size])
    }
}
