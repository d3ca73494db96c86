//! Memory for the outputs of kernels, reused within and between the runs of a plan.

use std::sync::Arc;

use super::{Buffer, Device};
use crate::tensor::construct::byte_count;
use crate::{DType, Layout, Result, Tensor};

/// A spare buffer is not spent on a tensor this many times smaller, or a large tensor would then need another.
const MAX_WASTE: usize = 16;

/// Tensors under this many bytes count as this size, so that all tiny ones share buffers.
const TINY: usize = 256;

/// From this many bytes, a buffer is worth freeing when a larger one is made.
const LARGE: usize = 256 << 10;

/// The buffers that one run has finished with. Taking one locks nothing and allocates nothing.
pub(crate) struct Memory {
    pub device: Device,
    /// Oldest first, each with whether the current run has used it.
    spare: Vec<(Arc<Buffer>, bool)>,
    /// Whether the next tensors will outlive the run, and so should leave the spare buffers alone.
    pub lasting: bool,
    /// How many times elements have been moved only to lay them out another way. Profiles show it.
    pub copies: usize,
}

impl Memory {
    #[inline]
    pub fn new(device: &Device) -> Self {
        Self { device: device.clone(), spare: Vec::new(), lasting: false, copies: 0 }
    }

    /// A dense tensor with arbitrary contents, whose axes lie in `order`, or else row-major.
    #[inline]
    pub fn allocate(&mut self, dtype: DType, shape: &[usize], order: Option<&[usize]>) -> Result<Tensor> {
        byte_count(dtype, shape)?;
        self.allocate_as(dtype, Layout::dense(shape, order))
    }

    /// A tensor with arbitrary contents and this layout, which is dense.
    #[inline]
    pub fn allocate_as(&mut self, dtype: DType, layout: Layout) -> Result<Tensor> {
        let bytes = byte_count(dtype, layout.shape())?;
        let buffer = match self.best_fit(bytes) {
            Some(index) => {
                let mut buffer = self.spare.remove(index).0;
                crate::limits::recharge(&mut buffer)?;
                buffer
            }
            None => {
                self.outgrow(bytes);
                Arc::new(self.device.allocate(bytes)?)
            }
        };
        if buffer.is_foreign() {
            self.device.backend().discard(&buffer);
        }
        Ok(Tensor { buffer, layout, dtype, device: self.device.clone(), is_new_view: false.into() })
    }

    /// The smallest buffer that is large enough and, of those, the one most likely to be in cache.
    #[inline]
    fn best_fit(&self, bytes: usize) -> Option<usize> {
        let spare = if self.lasting { &[] } else { self.spare.as_slice() };
        let suitable = bytes..=bytes.max(TINY).saturating_mul(MAX_WASTE);
        let sizes = spare.iter().map(|(buffer, _)| buffer.capacity()).enumerate().rev();
        sizes.filter(|(_, size)| suitable.contains(size)).min_by_key(|&(_, size)| size).map(|(index, _)| index)
    }

    /// Frees the spare buffer that a new one of `bytes` can best stand in for, so that a run whose tensors grow does
    /// not keep a buffer of every size.
    fn outgrow(&mut self, bytes: usize) {
        let sizes = self.spare.iter().map(|(buffer, _)| buffer.capacity()).enumerate();
        let replaced =
            sizes.filter(|&(_, size)| size > bytes / MAX_WASTE && size < bytes).max_by_key(|&(_, size)| size);
        if let Some((index, _)) = replaced.filter(|_| !self.lasting && bytes >= LARGE) {
            self.spare.remove(index);
        }
    }

    /// Keeps the tensor's buffer, if this was the last view of it.
    #[inline]
    pub fn recycle(&mut self, mut tensor: Tensor) {
        if Arc::strong_count(&tensor.buffer) == 1 && tensor.buffer.is_reusable() && tensor.device == self.device {
            if tensor.buffer.is_extension {
                Arc::get_mut(&mut tensor.buffer).into_iter().for_each(|buffer| buffer.is_extension = false);
            }
            self.spare.push((tensor.buffer, true));
        }
    }

    /// Ends a run. Buffers that it had no use for are freed, so memory follows the shapes in use.
    pub fn settle(&mut self) {
        self.spare.retain_mut(|(_, used)| std::mem::take(used));
    }
}
