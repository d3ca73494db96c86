//! Operands in the one type, and an order, that a kernel for `f32` can use.

use smallvec::SmallVec;
use tensor_core::DType;
use tensor_core::op::Axes;

use crate::layout::View;
use crate::runtime::{Machine, Scratch};

/// A tensor as `f32`: itself if it already suits the kernel, and else a dense stand-in in scratch memory.
pub(crate) struct Floats<'a> {
    original: View<'a>,
    stand_in: Option<(Scratch, SmallVec<[isize; 5]>)>,
}

impl<'a> Floats<'a> {
    /// An input, which is copied with its axes in `order` unless it is `f32` and `suits`. Broadcast axes other than
    /// the innermost stay broadcast.
    ///
    /// # Safety
    /// The view must be valid.
    #[inline]
    pub unsafe fn input(machine: &Machine, original: View<'a>, suits: bool, order: impl FnOnce() -> Axes) -> Self {
        // SAFETY: the view is valid.
        let stand_in =
            (!suits || original.dtype != DType::F32).then(|| unsafe { Self::copy(machine, original, &order(), true) });
        Self { original, stand_in }
    }

    /// An input with no gaps and no broadcast axes, whose axes lie in `order`.
    ///
    /// # Safety
    /// The view must be valid.
    pub unsafe fn dense(machine: &Machine, original: View<'a>, order: &[usize]) -> Self {
        let suits = original.dtype == DType::F32 && original.is_dense(order);
        // SAFETY: the view is valid.
        Self { original, stand_in: (!suits).then(|| unsafe { Self::copy(machine, original, order, false) }) }
    }

    /// # Safety
    /// The view must be valid.
    unsafe fn copy(
        machine: &Machine,
        original: View,
        order: &[usize],
        keeps_broadcasts: bool,
    ) -> (Scratch, SmallVec<[isize; 5]>) {
        let (mut shape, mut strides) = (Axes::from_slice(original.shape), SmallVec::from_elem(0, original.rank()));
        let mut len = 1;
        for &axis in order.iter().rev() {
            if keeps_broadcasts && original.strides[axis] == 0 && order.last() != Some(&axis) {
                shape[axis] = shape[axis].min(1);
            } else {
                strides[axis] = len as isize;
            }
            len *= shape[axis];
        }
        let memory = Scratch::<f32>::new(len);
        let copy = View { ptr: memory.ptr().cast(), dtype: DType::F32, shape: &shape, strides: &strides };
        // SAFETY: the scratch holds the copy, whose shape is part of the original's.
        unsafe { super::convert(machine, View { shape: &shape, ..original }, copy) };
        (memory, strides)
    }

    /// A dense output. Call [`Floats::write_back`] once it is filled.
    #[inline]
    pub fn output(original: View<'a>) -> Self {
        let stand_in = (original.dtype != DType::F32).then(|| (Scratch::new(original.len()), original.strides.into()));
        Self { original, stand_in }
    }

    #[inline]
    pub fn view(&self) -> View<'_> {
        match &self.stand_in {
            Some((memory, strides)) => View { ptr: memory.ptr().cast(), dtype: DType::F32, strides, ..self.original },
            None => self.original,
        }
    }

    /// # Safety
    /// This must come from [`Floats::output`] of a valid view, which is dense unless it is of `f32`. All of
    /// [`Floats::view`] must have been written.
    #[inline]
    pub unsafe fn write_back(self, machine: &Machine) {
        if self.stand_in.is_some() {
            // SAFETY: the two have one shape.
            unsafe { super::convert(machine, self.view(), self.original) };
        }
    }
}
