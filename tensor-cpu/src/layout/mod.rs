//! Tensors as kernels see them: a pointer with sizes and strides, converted when a kernel needs another form.

mod space;

use smallvec::SmallVec;
use tensor_core::op::Axes;
use tensor_core::{DType, Layout, Result, Tensor};

pub(crate) use self::space::{Space, Strides};
use crate::map;
use crate::runtime::{Machine, Scratch};
use crate::simd::Strided;

/// Elements in host memory. Whoever holds a view keeps its memory alive, and writes only through an output's.
#[derive(Clone, Copy)]
pub(crate) struct View<'a> {
    /// The element at index 0 of every axis.
    pub ptr: *mut u8,
    pub dtype: DType,
    pub shape: &'a [usize],
    pub strides: &'a [isize],
}

// SAFETY: tasks read inputs, and write disjoint parts of outputs.
unsafe impl Sync for View<'_> {}

impl<'a> View<'a> {
    #[inline(always)]
    pub fn input(tensor: &'a Tensor) -> Result<Self> {
        let start = tensor.raw::<u8>()?.as_ptr().cast_mut();
        Ok(Self::new(start, tensor.dtype(), tensor.layout()))
    }

    #[inline(always)]
    pub fn output(tensor: &'a mut Tensor) -> Result<Self> {
        let dtype = tensor.dtype();
        let (bytes, layout) = tensor.raw_mut::<u8>()?;
        Ok(Self::new(bytes.as_mut_ptr(), dtype, layout))
    }

    #[inline]
    fn new(buffer: *mut u8, dtype: DType, layout: &'a Layout) -> Self {
        let ptr = buffer.wrapping_add(layout.offset() * dtype.size());
        Self { ptr, dtype, shape: layout.shape(), strides: layout.strides() }
    }

    #[inline]
    pub fn rank(&self) -> usize {
        self.shape.len()
    }

    #[inline]
    pub fn len(&self) -> usize {
        self.shape.iter().product()
    }

    #[inline]
    pub fn floats(&self) -> *mut f32 {
        self.ptr.cast()
    }

    /// The address `offset` elements on.
    #[inline]
    pub fn at(&self, offset: isize) -> *mut u8 {
        self.ptr.wrapping_offset(offset * self.dtype.size() as isize)
    }

    /// The stride along an axis of a shape of `rank` axes that this view broadcasts to.
    #[inline]
    pub fn stride(&self, axis: usize, rank: usize) -> isize {
        match (axis + self.rank()).checked_sub(rank) {
            Some(own) if self.shape[own] != 1 => self.strides[own],
            _ => 0,
        }
    }

    /// The last two axes of an `f32` view, starting `offset` elements on. One of size 1 has stride 0.
    #[inline]
    pub fn matrix(&self, offset: isize) -> Strided {
        Strided { ptr: self.at(offset).cast(), row_stride: self.stride(0, 2), col_stride: self.stride(1, 2) }
    }

    /// Whether an axis is contiguous.
    #[inline]
    pub fn is_unit(&self, axis: usize) -> bool {
        self.strides[axis] == 1 || self.shape[axis] <= 1
    }

    /// The axes from the widest stride to the narrowest.
    #[inline]
    pub fn order(&self) -> Axes {
        let mut axes: Axes = (0..self.rank()).collect();
        if !self.strides.is_sorted_by(|outer, inner| outer.abs() >= inner.abs()) {
            axes.sort_unstable_by_key(|&axis| (std::cmp::Reverse(self.strides[axis].abs()), axis));
        }
        axes
    }
}

/// The axes of a shape of `rank` axes, with `axis` moved to the end.
pub(crate) fn innermost(axis: usize, rank: usize) -> Axes {
    (0..rank).filter(|&other| other != axis).chain([axis]).collect()
}

/// A tensor as `f32`: itself if it already suits the kernel, and else a dense stand-in in scratch memory.
pub(crate) struct Floats<'a> {
    original: View<'a>,
    stand_in: Option<(Scratch, SmallVec<[isize; 5]>)>,
}

impl<'a> Floats<'a> {
    /// An input, which is copied with its axes in `order` unless it is `f32` and `suits`. Broadcast axes other than
    /// the innermost stay broadcast.
    #[inline]
    pub fn input(machine: &Machine, original: View<'a>, suits: bool, order: impl FnOnce() -> Axes) -> Self {
        let stand_in = (!suits || original.dtype != DType::F32).then(|| Self::copy(machine, original, &order()));
        Self { original, stand_in }
    }

    fn copy(machine: &Machine, original: View, order: &[usize]) -> (Scratch, SmallVec<[isize; 5]>) {
        let (mut shape, mut strides) = (Axes::from_slice(original.shape), SmallVec::from_elem(0, original.rank()));
        let mut len = 1;
        for &axis in order.iter().rev() {
            if original.strides[axis] == 0 && order.last() != Some(&axis) {
                shape[axis] = shape[axis].min(1);
            } else {
                strides[axis] = len as isize;
            }
            len *= shape[axis];
        }
        let memory = Scratch::<f32>::new(len);
        let copy = View { ptr: memory.ptr().cast(), dtype: DType::F32, shape: &shape, strides: &strides };
        // SAFETY: the scratch holds the copy, whose shape is part of the original's.
        unsafe { map::convert(machine, View { shape: &shape, ..original }, copy) };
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
    /// This must be an output, and all of it written.
    #[inline]
    pub unsafe fn write_back(self, machine: &Machine) {
        if self.stand_in.is_some() {
            // SAFETY: the two have one shape.
            unsafe { map::convert(machine, self.view(), self.original) };
        }
    }
}
