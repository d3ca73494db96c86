//! Tensors over memory that belongs to someone else.

use super::layout::{copied, element_count};
use crate::error::ensure;
use crate::storage::{Buffer, SharedBytes};
use crate::{DType, Layout, Result, Tensor};

impl Tensor {
    /// A view of `memory`, which is never written to, and is dropped with the last tensor that reads it.
    ///
    /// The element at index zero lies `offset` elements in, and `strides` count elements too. They may be negative or
    /// zero. It is an error if any element would lie outside `memory`. The memory is copied only if it is not aligned
    /// for the type, or if the type has bit patterns that stand for no value, as `bool` has.
    ///
    /// ```
    /// use tensor_core::prelude::*;
    ///
    /// let reversed = Tensor::from_external(vec![1, 2, 3, 4, 5], DType::U8, &[3], &[-2], 4)?;
    /// assert_eq!(reversed.to_vec::<u8>()?, [5, 3, 1]);
    /// assert!(Tensor::from_external(vec![1, 2, 3, 4, 5], DType::U8, &[4], &[-2], 4).is_err());
    /// # Ok::<(), tensor_core::Error>(())
    /// ```
    pub fn from_external(
        memory: impl AsRef<[u8]> + Send + Sync + 'static,
        dtype: DType,
        shape: &[usize],
        strides: &[isize],
        offset: usize,
    ) -> Result<Self> {
        view(SharedBytes::new(memory), dtype, Layout { shape: copied(shape), strides: copied(strides), offset })
    }
}

fn view(memory: SharedBytes, dtype: DType, mut layout: Layout) -> Result<Tensor> {
    let Layout { shape, strides, offset } = &mut layout;
    ensure!(dtype != DType::String, DType, "a string tensor cannot be made from bytes");
    ensure!(shape.len() == strides.len(), Shape, "the shape {shape:?} cannot have the strides {strides:?}");
    if element_count(shape)? == 0 {
        return Tensor::from_bytes(&[], dtype, shape);
    }
    // The sizes' product fits 64 bits, so their sum does, and these sums of products fit 128.
    let spans = shape.iter().zip(&*strides).map(|(&size, &stride)| (size - 1) as i128 * stride as i128);
    let lowest = *offset as i128 + spans.clone().map(|span| span.min(0)).sum::<i128>();
    let highest = *offset as i128 + spans.map(|span| span.max(0)).sum::<i128>();
    let len = memory.as_ref().len() / dtype.size();
    ensure!(
        lowest >= 0 && highest < len as i128,
        Shape,
        "the shape {shape:?} with strides {strides:?} reads elements {lowest} to {highest}, but the memory has {len}"
    );
    // An axis of size 1 may come with any stride, which a kernel's arithmetic should not meet.
    let mut inner = 1;
    for (&size, stride) in shape.iter().zip(strides).rev() {
        *stride = if size == 1 { inner } else { *stride };
        inner = inner.saturating_mul(size as isize).min(len as isize);
    }
    let mut tensor = match memory.suits(dtype) {
        true => Tensor::over(Buffer::shared(memory), dtype, &[]),
        false => Tensor::from_bytes(&memory.as_ref()[..len * dtype.size()], dtype, &[len])?,
    };
    tensor.layout = layout;
    Ok(tensor)
}

#[cfg(test)]
mod tests {
    use crate::prelude::*;

    #[test]
    fn a_layout_that_leaves_the_memory_is_refused() {
        let over = |shape: &[usize], strides: &[isize], offset| {
            Tensor::from_external([0u8; 24], DType::F32, shape, strides, offset).is_ok()
        };
        assert!(over(&[2, 3], &[1, 2], 0) && over(&[2, 3], &[-3, 1], 3) && over(&[1000, 6], &[0, 1], 0));
        assert!(over(&[0, 9], &[99, 99], 99) && over(&[1], &[isize::MAX], 5));
        assert!(!over(&[2, 3], &[3, 1], 1) && !over(&[2, 3], &[-3, 1], 2) && !over(&[], &[], 6));
        assert!(!over(&[3, 3], &[isize::MAX, isize::MIN], 0) && !over(&[2], &[], 0));
        assert!(!over(&[usize::MAX, 2], &[0, 0], 0));
    }

    #[test]
    fn the_memory_is_read_in_place_and_never_written() {
        static MEMORY: [u8; 3] = [0, 1, 7];
        let mut x = Tensor::from_external(&MEMORY[..], DType::U8, &[3], &[1], 0).unwrap();
        assert_eq!(x.as_slice::<u8>().unwrap().as_ptr(), MEMORY.as_ptr());
        x.add_assign(1).unwrap();
        assert_eq!((x.to_vec::<u8>().unwrap(), MEMORY), (vec![1, 2, 8], [0, 1, 7]));
        let flags = Tensor::from_external(&MEMORY[..], DType::Bool, &[3], &[1], 0).unwrap();
        assert_eq!(flags.to_bytes().unwrap(), [0, 1, 1]);
    }
}
