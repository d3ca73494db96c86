//! Shape, strides and offset: where each element of a view lies in its buffer.

use smallvec::{SmallVec, smallvec};

use crate::error::{bail, ensure};
use crate::op::Axes;
use crate::{Error, Result};

pub(crate) type Shape = SmallVec<[usize; 5]>;
pub(crate) type Strides = SmallVec<[isize; 5]>;

/// The map from an index to a position in a buffer, counted in elements.
#[derive(Debug, PartialEq, Eq)]
pub struct Layout {
    pub(crate) shape: Shape,
    pub(crate) strides: Strides,
    pub(crate) offset: usize,
}

impl Clone for Layout {
    #[inline]
    fn clone(&self) -> Self {
        Self { shape: copied(&self.shape), strides: copied(&self.strides), offset: self.offset }
    }
}

/// `SmallVec::from_slice` without its call of `memcpy`, which is a good part of a small eager op's time.
#[inline(always)]
pub(crate) fn copied<T: Copy + Default>(items: &[T]) -> SmallVec<[T; 5]> {
    match items.len() {
        len @ ..=5 => {
            SmallVec::from_buf_and_len(std::array::from_fn(|at| items.get(at).copied().unwrap_or_default()), len)
        }
        _ => SmallVec::from_slice(items),
    }
}

/// The number of elements in `shape`. The sizes other than zero must have a product that fits an `isize`.
#[inline]
pub(crate) fn element_count(shape: &[usize]) -> Result<usize> {
    match shape.iter().try_fold(1usize, |count, &size| count.checked_mul(size.max(1))) {
        Some(count) if count <= isize::MAX as usize => Ok(if shape.contains(&0) { 0 } else { count }),
        _ => Err(Error::Shape(format!("the shape {shape:?} has too many elements"))),
    }
}

impl Layout {
    /// Row-major. `shape` has passed [`element_count`].
    #[inline]
    pub(crate) fn contiguous(shape: &[usize]) -> Self {
        Self::ordered(shape, 0..shape.len())
    }

    /// Dense, with the axes lying in memory in `order`, outermost first.
    #[inline]
    pub(crate) fn ordered(shape: &[usize], order: impl DoubleEndedIterator<Item = usize>) -> Self {
        let mut strides: Strides = copied(bytemuck::cast_slice(shape));
        let mut stride = 1;
        for axis in order.rev() {
            strides[axis] = stride;
            stride *= shape[axis].max(1) as isize;
        }
        Self { shape: copied(shape), strides, offset: 0 }
    }

    /// Dense in `order`, or else row-major.
    #[inline]
    pub(crate) fn dense(shape: &[usize], order: Option<&[usize]>) -> Self {
        match order {
            Some(order) => Self::ordered(shape, order.iter().copied()),
            None => Self::contiguous(shape),
        }
    }

    /// Whether the two differ only in their offsets, and in strides that are never taken.
    #[inline]
    pub(crate) fn is_like(&self, other: &Self) -> bool {
        let strides = self.strides.iter().zip(&other.strides);
        self.shape == other.shape && strides.zip(&self.shape).all(|((own, other), &size)| own == other || size <= 1)
    }

    /// The size of each axis.
    #[inline]
    pub fn shape(&self) -> &[usize] {
        &self.shape
    }

    /// The step along each axis. It is zero where an axis is broadcast, and negative where it is flipped.
    #[inline]
    pub fn strides(&self) -> &[isize] {
        &self.strides
    }

    /// The position of the first element.
    #[inline]
    pub fn offset(&self) -> usize {
        self.offset
    }

    /// The number of elements.
    #[inline]
    pub fn len(&self) -> usize {
        self.shape.iter().product()
    }

    /// Whether there are no elements.
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.shape.contains(&0)
    }

    /// Whether the elements lie in row-major order with no gaps.
    #[inline]
    pub fn is_contiguous(&self) -> bool {
        let (mut expected, mut fits) = (1, true);
        for (&size, &stride) in self.shape.iter().zip(&self.strides[..]).rev() {
            fits &= size == 1 || stride == expected;
            expected = expected.wrapping_mul(size as isize);
        }
        fits || expected == 0
    }

    /// The axes from the widest stride to the narrowest. Those that take no room keep their place.
    pub fn order(&self) -> Axes {
        let moves = |axis: &usize| self.shape[*axis] > 1 && self.strides[*axis] != 0;
        let mut sorted: Axes = (0..self.shape.len()).filter(moves).collect();
        sorted.sort_unstable_by_key(|&axis| (self.strides[axis].unsigned_abs(), usize::MAX - axis));
        (0..self.shape.len()).map(|axis| if moves(&axis) { sorted.pop().unwrap_or(axis) } else { axis }).collect()
    }

    /// The position in the buffer of the element at `index`.
    pub fn position(&self, index: &[usize]) -> Result<usize> {
        self.check(index)?;
        Ok(index
            .iter()
            .zip(&self.strides)
            .fold(self.offset, |at, (&i, &step)| at.wrapping_add_signed(i as isize * step)))
    }

    /// How many elements come before `index` in row-major order.
    pub fn ravel(&self, index: &[usize]) -> Result<usize> {
        self.check(index)?;
        Ok(index.iter().zip(&self.shape).fold(0, |count, (i, size)| count * size + i))
    }

    /// The index of the element that comes `ordinal`th in row-major order.
    pub fn unravel(&self, mut ordinal: usize) -> Result<Vec<usize>> {
        ensure!(ordinal < self.len(), Index, "element {ordinal} is out of range for shape {:?}", self.shape);
        let mut index = self.shape.to_vec();
        for slot in index.iter_mut().rev() {
            (*slot, ordinal) = (ordinal % *slot, ordinal / *slot);
        }
        Ok(index)
    }

    fn check(&self, index: &[usize]) -> Result<()> {
        if index.len() != self.shape.len() || index.iter().zip(&self.shape).any(|(i, size)| i >= size) {
            bail!(Index, "index {index:?} is out of range for shape {:?}", self.shape);
        }
        Ok(())
    }

    /// The position of each element, in row-major order.
    pub fn positions(&self) -> impl ExactSizeIterator<Item = usize> + use<> {
        let (Self { shape, strides, offset: mut next }, len) = (self.clone(), self.len());
        let mut index: Shape = smallvec![0; shape.len()];
        (0..len).map(move |_| {
            let position = next;
            for axis in (0..shape.len()).rev() {
                index[axis] += 1;
                if index[axis] < shape[axis] {
                    next = next.wrapping_add_signed(strides[axis]);
                    break;
                }
                index[axis] = 0;
                next = next.wrapping_add_signed(-strides[axis] * (shape[axis] - 1) as isize);
            }
            position
        })
    }

    /// The same elements repeated to fill `shape`, which this layout must broadcast to.
    #[inline]
    pub fn broadcast(&self, shape: &[usize]) -> Self {
        let mut strides: Strides = smallvec![0; shape.len()];
        for (stride, (&size, &own)) in strides.iter_mut().rev().zip(self.shape.iter().zip(&self.strides).rev()) {
            *stride = if size == 1 { 0 } else { own };
        }
        Self { shape: Shape::from_slice(shape), strides, offset: self.offset }
    }

    /// The positions from the lowest element to just past the highest.
    pub(crate) fn extent(&self) -> std::ops::Range<usize> {
        if self.is_empty() {
            return 0..0;
        }
        let spans = self.shape.iter().zip(&self.strides).map(|(&size, &stride)| (size - 1) as isize * stride);
        let (below, above) = spans.fold((0, 0), |(below, above), span| (below + span.min(0), above + span.max(0)));
        self.offset.wrapping_add_signed(below)..self.offset + above as usize + 1
    }

    /// Whether every index is sure to have a position of its own.
    pub(crate) fn is_injective(&self) -> bool {
        let mut reach = 0;
        self.is_contiguous()
            || self.order().iter().rev().filter(|&&axis| self.shape[axis] > 1).all(|&axis| {
                let stride = self.strides[axis].unsigned_abs();
                let clear = stride > reach;
                reach += stride * (self.shape[axis] - 1);
                clear
            })
    }

    pub(crate) fn permuted(&self, axes: &[usize]) -> Self {
        let mut permuted = self.clone();
        for ((size, stride), &axis) in permuted.shape.iter_mut().zip(&mut permuted.strides).zip(axes) {
            (*size, *stride) = (self.shape[axis], self.strides[axis]);
        }
        permuted
    }

    /// `len` elements of `axis`, which must lie within it.
    pub(crate) fn sliced(&self, axis: usize, start: usize, len: usize, step: isize) -> Self {
        let mut sliced = self.clone();
        sliced.shape[axis] = len;
        if !sliced.is_empty() {
            sliced.offset = self.offset.wrapping_add_signed(start as isize * self.strides[axis]);
        }
        if len > 1 {
            sliced.strides[axis] *= step;
        }
        sliced
    }

    /// The same elements in `shape`, which has as many, if strides can express that.
    pub(crate) fn reshaped(&self, shape: &[usize]) -> Option<Self> {
        let mut reshaped = Self { offset: self.offset, ..Self::contiguous(shape) };
        if self.is_contiguous() {
            return Some(reshaped);
        }
        // From the innermost axis out, deal each run of evenly spaced elements to the new axes.
        let mut old = self.shape.iter().zip(&self.strides).rev().filter(|(size, _)| **size != 1);
        let (mut run, mut stride) = (1, 1);
        for (&size, new_stride) in shape.iter().zip(&mut reshaped.strides).rev() {
            while run % size != 0 {
                let (&next_size, &next_stride) = old.next()?;
                if run == 1 {
                    stride = next_stride;
                } else if next_stride != stride * run as isize {
                    return None;
                }
                run *= next_size;
            }
            *new_stride = stride;
            run /= size;
            stride *= size as isize;
        }
        Some(reshaped)
    }
}
