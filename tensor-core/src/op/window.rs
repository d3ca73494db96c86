//! The geometry of convolution and pooling.

use smallvec::SmallVec;

use crate::Dim;

/// How a window moves along one spatial axis.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Sweep {
    /// The distance between windows.
    pub stride: usize,
    /// The distance between a window's elements.
    pub dilation: usize,
    /// Padding before the first element.
    pub pad_before: Dim,
    /// Padding after the last element.
    pub pad_after: Dim,
}

impl Sweep {
    /// Undilated windows `stride` apart, with `padding` on each side.
    pub fn new(stride: usize, padding: usize) -> Self {
        Self { stride, dilation: 1, pad_before: padding.into(), pad_after: padding.into() }
    }

    /// The distance from the first element of a window of `size` to just past its last.
    pub fn span(&self, size: impl Into<Dim>) -> Dim {
        (size.into() - 1) * self.dilation + 1
    }

    /// How many windows of `size` fit in an axis of `len`, with its padding.
    pub fn count(&self, len: impl Into<Dim>, size: impl Into<Dim>) -> Dim {
        (len.into() + &self.pad_before + &self.pad_after - self.span(size)).div_floor(self.stride) + 1
    }
}

/// The parameters of a convolution or its transpose. The weights give the window's size.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Conv {
    /// One entry for each spatial axis.
    pub axes: SmallVec<[Sweep; 2]>,
    /// Into how many independent groups the channels are split.
    pub groups: usize,
}

impl Conv {
    /// Stride 1, no padding and one group, over `spatial` axes.
    pub fn new(spatial: usize) -> Self {
        Self { axes: smallvec::smallvec![Sweep::new(1, 0); spatial], groups: 1 }
    }

    /// Sets the stride of every axis.
    pub fn stride(mut self, stride: usize) -> Self {
        self.axes.iter_mut().for_each(|axis| axis.stride = stride);
        self
    }

    /// Sets the dilation of every axis.
    pub fn dilation(mut self, dilation: usize) -> Self {
        self.axes.iter_mut().for_each(|axis| axis.dilation = dilation);
        self
    }

    /// Sets the padding on both sides of every axis.
    pub fn padding(mut self, padding: usize) -> Self {
        self.axes.iter_mut().for_each(|axis| (axis.pad_before, axis.pad_after) = (padding.into(), padding.into()));
        self
    }

    pub(super) fn padding_mut(&mut self) -> impl Iterator<Item = &mut Dim> {
        self.axes.iter_mut().flat_map(|axis| [&mut axis.pad_before, &mut axis.pad_after])
    }

    /// Sets the number of groups.
    pub fn groups(self, groups: usize) -> Self {
        Self { groups, ..self }
    }
}

/// What pooling takes from a window.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum PoolKind {
    /// The largest element. Padding counts as `-inf`, or as an integer type's lowest value.
    Max,
    /// The mean of the elements.
    Mean {
        /// Whether padding counts towards the divisor.
        count_padding: bool,
    },
}

/// One spatial axis of pooling.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct PoolAxis {
    /// The elements in a window.
    pub size: usize,
    /// How the window moves.
    pub sweep: Sweep,
    /// How far windows may reach past the padding at the end, as in "ceil mode". That part is never counted.
    pub overhang: Dim,
}

/// The parameters of pooling.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Pool {
    /// What is taken from each window.
    pub kind: PoolKind,
    /// One entry for each spatial axis.
    pub axes: SmallVec<[PoolAxis; 2]>,
}

impl Pool {
    /// The maximum of windows of `size` that do not overlap.
    pub fn max(size: &[usize]) -> Self {
        Self::tiled(PoolKind::Max, size)
    }

    /// The mean of windows of `size` that do not overlap. Padding counts, as in PyTorch.
    pub fn mean(size: &[usize]) -> Self {
        Self::tiled(PoolKind::Mean { count_padding: true }, size)
    }

    fn tiled(kind: PoolKind, size: &[usize]) -> Self {
        let axis = |&size: &usize| PoolAxis { size, sweep: Sweep::new(size, 0), overhang: 0.into() };
        Self { kind, axes: size.iter().map(axis).collect() }
    }

    /// Sets the stride of every axis.
    pub fn stride(mut self, stride: usize) -> Self {
        self.axes.iter_mut().for_each(|axis| axis.sweep.stride = stride);
        self
    }

    /// Sets the padding on both sides of every axis.
    pub fn padding(mut self, padding: usize) -> Self {
        for PoolAxis { sweep, .. } in &mut self.axes {
            (sweep.pad_before, sweep.pad_after) = (padding.into(), padding.into());
        }
        self
    }
}
