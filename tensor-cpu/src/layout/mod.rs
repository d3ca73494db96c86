//! Tensors as kernels see them: a pointer with sizes and strides.

mod space;

use std::ops::RangeInclusive;

use tensor_core::op::Axes;
use tensor_core::{DType, Layout, Result, Tensor};

pub(crate) use self::space::{Space, Strides};
use crate::simd::Strided;

/// Elements in host memory.
///
/// A view is *valid* if, for as long as it is used, each index within `shape` leads through `strides` to an element of
/// `dtype` that nothing else writes. An output's view also gives each index an element of its own, which nothing else reads.
/// The views of the tensors that core hands to a kernel are valid; debug builds check that they lie within their buffers.
///
/// Views *fit* an op if their number, types and shapes are those that core's rule for it accepts and gives.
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
        Ok(Self::within(tensor.as_ptr()?.cast_mut(), tensor))
    }

    #[inline(always)]
    pub fn output(tensor: &'a mut Tensor) -> Result<Self> {
        Ok(Self::within(tensor.as_mut_ptr()?, tensor))
    }

    #[inline]
    fn within(buffer: *mut u8, tensor: &'a Tensor) -> Self {
        let (dtype, offset) = (tensor.dtype(), tensor.layout().offset());
        let view = Self { ptr: buffer.wrapping_add(offset * dtype.size()), ..Self::outline(dtype, tensor.layout()) };
        if cfg!(debug_assertions) && view.len() > 0 {
            let (reach, room) = (view.reach(), (tensor.buffer().capacity() / dtype.size()) as isize);
            let is_inside = offset as isize + reach.start() >= 0 && offset as isize + reach.end() < room;
            assert!(is_inside, "{:?} leaves its buffer of {room} elements", tensor.layout());
            assert!(view.ptr.addr().is_multiple_of(dtype.size().min(8)), "the elements of {tensor:?} are misaligned");
        }
        view
    }

    /// A view with no elements behind it, to work out a kernel's geometry from.
    #[inline]
    pub fn outline(dtype: DType, layout: &'a Layout) -> Self {
        Self { ptr: std::ptr::null_mut(), dtype, shape: layout.shape(), strides: layout.strides() }
    }

    /// The offsets of the lowest and the highest element. An empty axis counts as having one.
    fn reach(&self) -> RangeInclusive<isize> {
        let spans =
            self.shape.iter().zip(self.strides).map(|(&size, &stride)| size.saturating_sub(1) as isize * stride);
        spans.clone().map(|span| span.min(0)).sum()..=spans.map(|span| span.max(0)).sum()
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

    /// The address of the element that lies `offset` elements on.
    #[inline]
    pub fn at(&self, offset: isize) -> *mut u8 {
        debug_assert!(
            self.len() == 0 || self.reach().contains(&offset),
            "{offset} is outside {:?}",
            (self.shape, self.strides)
        );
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

    /// Taking the last axis of `order` for columns and the others for rows: the distance between rows, if it is always the
    /// same and each row is contiguous and lies after the one before.
    pub fn row_pitch(&self, order: &[usize]) -> Option<usize> {
        let (&last, outer) = order.split_last()?;
        let mut rows = Space::new(1);
        outer.iter().for_each(|&axis| rows.push(self.shape[axis], |_| self.strides[axis]));
        let pitch = match rows.rank() {
            0 => self.shape[last],
            1 => usize::try_from(rows.stride(0, 0)).ok()?,
            _ => return None,
        };
        (self.is_unit(last) && pitch >= self.shape[last]).then_some(pitch)
    }

    /// Whether the elements lie with no gaps, and with the axes in `order`.
    pub fn is_dense(&self, order: &[usize]) -> bool {
        order.last().is_none_or(|&last| self.row_pitch(order) == Some(self.shape[last]))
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

/// Whether the `f32` kernels serve this type.
pub(crate) fn is_float(dtype: DType) -> bool {
    matches!(dtype, DType::F32 | DType::F16 | DType::BF16)
}

/// Evaluates `$body` with `$T` naming an integer of `$size` bytes: 1, 2, 4 or 8.
macro_rules! by_size {
    ($size:expr, $T:ident => $body:expr) => {
        match $size {
            1 => $crate::layout::by_size!(@as u8, $T => $body),
            2 => $crate::layout::by_size!(@as u16, $T => $body),
            4 => $crate::layout::by_size!(@as u32, $T => $body),
            _ => $crate::layout::by_size!(@as u64, $T => $body),
        }
    };
    (@as $type:ty, $T:ident => $body:expr) => {{
        type $T = $type;
        $body
    }};
}
pub(crate) use by_size;

/// The parts of some views that line up with a box of a tensor which they broadcast to.
pub(crate) struct Boxes(smallvec::SmallVec<[(*mut u8, DType, Strides); 4]>);

impl Boxes {
    /// For the box that starts at `corner`.
    pub fn new<'a>(views: impl IntoIterator<Item = &'a View<'a>>, corner: &[usize]) -> Self {
        let part = |view: &View| {
            let strides: Strides = (0..corner.len()).map(|axis| view.stride(axis, corner.len())).collect();
            let offset = corner.iter().zip(&strides).map(|(&index, stride)| index as isize * stride).sum();
            (view.at(offset), view.dtype, strides)
        };
        Self(views.into_iter().map(part).collect())
    }

    pub fn views<'a>(&'a self, shape: &'a [usize]) -> impl Iterator<Item = View<'a>> {
        self.0.iter().map(move |(ptr, dtype, strides)| View { ptr: *ptr, dtype: *dtype, shape, strides })
    }
}
