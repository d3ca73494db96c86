//! The eager tensor: a strided view of a shared buffer.

pub(crate) mod construct;
mod convert;
mod display;
mod external;
pub(crate) mod layout;
mod transfer;
mod write;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use bytemuck::Pod;

pub use layout::Layout;
pub use write::TensorMut;

use crate::backend::{Buffer, dispatch};
use crate::error::{bail, ensure};
use crate::op::{Instr, Op};
use crate::ops::{Argument, Ops, Outputs};
use crate::{Constant, DType, Device, Dims, Expr, Result, TensorType};

/// An N-dimensional array whose element type, rank and device are run-time values.
///
/// Clones and views share memory, yet a write never changes another tensor: it goes in place when nothing else sees
/// the memory, and copies first otherwise. So `x.narrow(..)?.assign(..)` could not reach `x`, and is an error; see
/// [`Tensor::view_mut`]. The operator methods are in the [`prelude`](crate::prelude).
///
/// ```
/// use tensor_core::prelude::*;
///
/// let x = Tensor::arange(0, 6, 1)?.reshape([2, 3])?;
/// let mut y = x.flip(1)?;
/// y.set(&[0, 0], 9)?;
/// assert_eq!(y.to_vec::<i32>()?, [9, 1, 0, 5, 4, 3]);
/// assert_eq!(x.get::<i32>(&[0, 2])?, 2);
/// # Ok::<(), tensor_core::Error>(())
/// ```
pub struct Tensor {
    pub(crate) buffer: Arc<Buffer>,
    pub(crate) layout: Layout,
    pub(crate) dtype: DType,
    pub(crate) device: Device,
    /// Whether a view method gave it, and no clone or view has been made of it since. Rust cannot tell a temporary from
    /// a variable, but a temporary view is always in this state when it is written to.
    pub(crate) is_new_view: AtomicBool,
}

impl Clone for Tensor {
    #[inline]
    fn clone(&self) -> Self {
        self.with_layout(self.layout.clone())
    }
}

impl Tensor {
    /// The element type.
    #[inline]
    pub fn dtype(&self) -> DType {
        self.dtype
    }

    /// The size of each axis.
    #[inline]
    pub fn shape(&self) -> &[usize] {
        self.layout.shape()
    }

    /// The number of axes.
    #[inline]
    pub fn rank(&self) -> usize {
        self.shape().len()
    }

    /// The number of elements.
    #[inline]
    pub fn len(&self) -> usize {
        self.layout.len()
    }

    /// Whether there are no elements.
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.layout.is_empty()
    }

    /// Where each element lies in the buffer.
    #[inline]
    pub fn layout(&self) -> &Layout {
        &self.layout
    }

    /// The device that holds the tensor and runs its ops.
    #[inline]
    pub fn device(&self) -> &Device {
        &self.device
    }

    /// The memory that this is a view of.
    #[inline]
    pub fn buffer(&self) -> &Buffer {
        &self.buffer
    }

    /// Whether the two are views of one buffer.
    pub fn shares_memory(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.buffer, &other.buffer)
    }

    /// The start of a lazy expression. See [`Expr::eval`].
    pub fn lazy(&self) -> Expr {
        Constant::from(self.clone()).into()
    }

    /// For kernels: the whole buffer as `T`, which is the element type, one of its size, or `u8`.
    /// [`Tensor::layout`] says where the elements are.
    #[inline]
    pub fn raw<T: Pod>(&self) -> Result<&[T]> {
        let whole = self.buffer.bytes().map(|bytes| &bytes[..bytes.len() - bytes.len() % size_of::<T>()]);
        match whole.map(bytemuck::try_cast_slice) {
            Some(Ok(elements)) => Ok(elements),
            _ if self.is_empty() => Ok(&[]),
            _ => bail!(Device, "the memory of a {} tensor on {:?} cannot be read directly", self.dtype, self.device),
        }
    }

    /// For kernels: as [`Tensor::raw`], to write an output, together with its layout.
    #[inline]
    pub fn raw_mut<T: Pod>(&mut self) -> Result<(&mut [T], &Layout)> {
        let whole = Arc::get_mut(&mut self.buffer).and_then(Buffer::bytes_mut).map(|bytes| {
            let len = bytes.len() - bytes.len() % size_of::<T>();
            &mut bytes[..len]
        });
        match whole.map(bytemuck::try_cast_slice_mut) {
            Some(Ok(elements)) => Ok((elements, &self.layout)),
            _ => bail!(Device, "the memory of a {} tensor on {:?} is shared or read-only", self.dtype, self.device),
        }
    }

    /// Another view of the same buffer. `layout` must lie within it.
    #[inline]
    pub(crate) fn with_layout(&self, layout: Layout) -> Self {
        // Reading first keeps threads that share a tensor from taking turns at its cache line.
        if self.is_new_view.load(Ordering::Relaxed) {
            self.is_new_view.store(false, Ordering::Relaxed);
        }
        let (buffer, device) = (self.buffer.clone(), self.device.clone());
        Self { buffer, layout, dtype: self.dtype, device, is_new_view: false.into() }
    }

    /// A row-major tensor over `buffer`, which must hold `shape`.
    pub(crate) fn over(buffer: Buffer, dtype: DType, shape: &[usize]) -> Self {
        let (buffer, layout) = (Arc::new(buffer), Layout::contiguous(shape));
        Self { buffer, layout, dtype, device: Device::UNPLACED, is_new_view: false.into() }
    }

    /// Whether a kernel may write to it.
    #[inline]
    pub(crate) fn is_exclusive(&mut self) -> bool {
        Arc::get_mut(&mut self.buffer).is_some_and(|buffer| buffer.is_writable()) && self.layout.is_injective()
    }
}

impl Ops for Tensor {
    fn apply_many(op: Op, inputs: &[&Self]) -> Result<Outputs<Self>> {
        dispatch::eager(&op, inputs)
    }

    #[inline]
    fn apply(op: Op, inputs: &[&Self]) -> Result<Self> {
        dispatch::eager_single(&op, inputs)
    }

    fn at_once(&self, instr: Instr, other: Option<&Argument<Self>>) -> Option<Self> {
        dispatch::map_few(instr, self, other)
    }

    #[inline]
    fn marked_as_view(self) -> Self {
        Self { is_new_view: true.into(), ..self }
    }

    fn lift(tensor: Tensor) -> Self {
        tensor
    }

    fn to_dims(&self) -> Result<Dims> {
        ensure!(!self.dtype.is_float(), DType, "expected integers, but got {}", TensorType::from(self));
        Ok(self.to_scalars()?.into_iter().map(|value| value.to_i64().into()).collect())
    }

    fn tensor_type(&self) -> Result<TensorType> {
        Ok(self.into())
    }

    #[inline]
    fn element_type(&self) -> Result<DType> {
        Ok(self.dtype)
    }

    #[inline]
    fn ndim(&self) -> Result<usize> {
        Ok(self.rank())
    }

    fn as_eager(&self) -> Option<&Tensor> {
        Some(self)
    }

    #[inline]
    fn squeezed(mut self, axes: &[usize]) -> Result<Self> {
        for &axis in axes.iter().rev() {
            ensure!(self.shape().get(axis) == Some(&1), Shape, "cannot squeeze axis {axis} of {:?}", self.shape());
            self.layout.shape.remove(axis);
            self.layout.strides.remove(axis);
        }
        Ok(self)
    }

    fn beside(self, other: &Self) -> Result<Self> {
        self.to(&other.device)
    }
}

impl std::fmt::Debug for Tensor {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "Tensor({} on {:?})", TensorType::from(self), self.device)
    }
}
