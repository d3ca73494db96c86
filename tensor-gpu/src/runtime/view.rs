//! A strided view of device memory: a tensor as kernels handle it.

use std::ops::Range;
use std::sync::Arc;

use smallvec::{SmallVec, smallvec};
use tensor_core::op::Axes;
use tensor_core::{DType, Error, Result, Tensor};

use super::{Context, Slab};

pub(crate) type Shape = SmallVec<[usize; 6]>;

#[derive(Clone)]
pub(crate) struct View {
    pub slab: Arc<Slab>,
    pub dtype: DType,
    pub shape: Shape,
    /// In elements, as is the offset.
    pub strides: SmallVec<[isize; 6]>,
    pub offset: usize,
    /// The positions that a kernel reads, where its guards or indices decide that and not the strides.
    pub reach: Option<Range<usize>>,
}

impl View {
    pub fn of(tensor: &Tensor) -> Result<Self> {
        Ok(Self::over(Slab::of(tensor.buffer())?.clone(), tensor))
    }

    fn over(slab: Arc<Slab>, tensor: &Tensor) -> Self {
        let (shape, strides) = (tensor.shape().into(), tensor.layout().strides().into());
        Self { slab, dtype: tensor.dtype(), shape, strides, offset: tensor.layout().offset(), reach: None }
    }

    /// A copy of a tensor in host memory.
    pub fn upload(context: &Context, tensor: &Tensor) -> Result<Self> {
        let (mut view, size) = (Self::over(context.slab(0)?, tensor), tensor.dtype().size());
        let extent = view.extent();
        (view.slab, view.offset) = (context.slab(extent.len() * size)?, view.offset - extent.start);
        context.write(&view.slab, &tensor.raw::<u8>()?[extent.start * size..extent.end * size]).map(|()| view)
    }

    /// The shape that `views` broadcast to.
    pub fn common_shape(views: &[Self]) -> Shape {
        let mut shape: Shape = smallvec![1; views.iter().map(Self::rank).max().unwrap_or(0)];
        for view in views {
            shape
                .iter_mut()
                .rev()
                .zip(view.shape.iter().rev())
                .filter(|(size, _)| **size == 1)
                .for_each(|(size, own)| *size = *own);
        }
        shape
    }

    /// A view with no gaps, whose axes lie in `order`, outermost first, or else row-major.
    pub fn dense(slab: Arc<Slab>, dtype: DType, shape: &[usize], order: Option<&[usize]>) -> Self {
        let (mut strides, mut stride): (SmallVec<_>, isize) = (smallvec![0; shape.len()], 1);
        for place in (0..shape.len()).rev() {
            let axis = order.map_or(place, |order| order[place]);
            strides[axis] = stride;
            stride *= shape[axis].max(1) as isize;
        }
        Self { slab, dtype, shape: shape.into(), strides, offset: 0, reach: None }
    }

    /// A new [`View::dense`] with arbitrary contents.
    pub fn scratch(context: &Context, dtype: DType, shape: &[usize], order: Option<&[usize]>) -> Result<Self> {
        let bytes = shape.iter().try_fold(dtype.size(), |bytes, &size| bytes.checked_mul(size));
        Ok(Self::dense(context.slab(bytes.ok_or(Error::OutOfMemory { bytes: usize::MAX })?)?, dtype, shape, order))
    }

    pub fn rank(&self) -> usize {
        self.shape.len()
    }

    pub fn len(&self) -> usize {
        self.shape.iter().product()
    }

    /// The positions from the lowest element to just past the highest.
    pub fn extent(&self) -> Range<usize> {
        if let Some(reach) = self.reach.clone().or_else(|| self.shape.contains(&0).then_some(0..0)) {
            return reach;
        }
        let spans = self.shape.iter().zip(&self.strides).map(|(&size, &stride)| (size - 1) as isize * stride);
        let (below, above) = spans.fold((0, 0), |(below, above), span| (below + span.min(0), above + span.max(0)));
        self.offset.wrapping_add_signed(below)..self.offset + above as usize + 1
    }

    /// About how many different elements it has.
    pub fn footprint(&self) -> usize {
        let sizes = self.shape.iter().zip(&self.strides).filter(|(_, stride)| **stride != 0).map(|(size, _)| *size);
        sizes.fold(1, usize::saturating_mul).min(self.extent().len())
    }

    /// The axes from the widest stride to the narrowest, with those that are broadcast first.
    pub fn order(&self) -> Axes {
        let mut order: Axes = (0..self.rank()).collect();
        order.sort_by_key(|&axis| std::cmp::Reverse(self.strides[axis].unsigned_abs().wrapping_sub(1)));
        order
    }

    /// The step between neighbours, if `axes`, outermost first, can be walked as one.
    pub fn merged_stride(&self, axes: impl DoubleEndedIterator<Item = usize>) -> Option<isize> {
        let mut moving = axes.rev().filter(|&axis| self.shape[axis] > 1).peekable();
        let step = moving.peek().map_or(1, |&axis| self.strides[axis]);
        moving.try_fold(step, |next, axis| (self.strides[axis] == next).then(|| next * self.shape[axis] as isize))?;
        Some(step)
    }

    pub fn retyped(&self, dtype: DType) -> Self {
        Self { dtype, ..self.clone() }
    }

    pub fn broadcast(&self, shape: &[usize]) -> Self {
        let mut strides: SmallVec<_> = smallvec![0; shape.len()];
        for (stride, (&size, &own)) in strides.iter_mut().rev().zip(self.shape.iter().zip(&self.strides).rev()) {
            *stride = if size == 1 { 0 } else { own };
        }
        Self { shape: shape.into(), strides, ..self.clone() }
    }

    /// The view with its broadcast axes cut to one element.
    pub fn distinct(&self) -> Self {
        let shape =
            self.shape.iter().zip(&self.strides).map(|(&size, &stride)| if stride == 0 { size.min(1) } else { size });
        Self { shape: shape.collect(), ..self.clone() }
    }

    pub fn narrow(&self, axis: usize, start: usize, len: usize) -> Self {
        let mut view = self.clone();
        view.shape[axis] = len;
        view.offset = self.offset.wrapping_add_signed(start as isize * self.strides[axis]);
        view
    }

    /// `len` elements of `axis`, `step` apart.
    pub fn stepped(&self, axis: usize, start: usize, len: usize, step: usize) -> Self {
        let mut view = self.narrow(axis, start, len);
        view.strides[axis] *= step as isize;
        view
    }

    /// The view of `shape` in which its first axes lie at `places`, and which repeats along the others.
    pub fn placed(&self, shape: &[usize], places: impl IntoIterator<Item = usize>) -> Self {
        let mut strides: SmallVec<_> = smallvec![0; shape.len()];
        places.into_iter().zip(&self.strides).for_each(|(place, &stride)| strides[place] = stride);
        Self { shape: shape.into(), strides, reach: Some(self.extent()), ..self.clone() }
    }

    pub fn swapped(&self, a: usize, b: usize) -> Self {
        let mut view = self.clone();
        view.shape.swap(a, b);
        view.strides.swap(a, b);
        view
    }

    /// The view with a new axis of one element at `axis`.
    pub fn unsqueezed(&self, axis: usize) -> Self {
        let mut view = self.clone();
        view.shape.insert(axis, 1);
        view.strides.insert(axis, 0);
        view
    }

    /// The view without `axis`, which has one element.
    pub fn squeezed(&self, axis: usize) -> Self {
        let mut view = self.clone();
        view.shape.remove(axis);
        view.strides.remove(axis);
        view
    }

    /// The view with `axis` as two, the first of `outer` elements.
    pub fn split(&self, axis: usize, outer: usize) -> Self {
        let (mut view, inner) = (self.unsqueezed(axis), self.shape[axis] / outer.max(1));
        view.shape[axis..axis + 2].copy_from_slice(&[outer, inner]);
        view.strides[axis] = self.strides[axis] * inner as isize;
        view
    }

    /// Calls `visit` on the position of each element, until it fails.
    pub fn try_for_each(&self, visit: &mut impl FnMut(usize) -> Result<()>) -> Result<()> {
        fn walk(view: &View, axis: usize, at: usize, visit: &mut impl FnMut(usize) -> Result<()>) -> Result<()> {
            let Some(&size) = view.shape.get(axis) else { return visit(at) };
            (0..size as isize)
                .try_for_each(|i| walk(view, axis + 1, at.wrapping_add_signed(i * view.strides[axis]), visit))
        }
        walk(self, 0, self.offset, visit)
    }
}
