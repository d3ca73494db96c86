//! The operator methods, written once over [`Ops::apply`] for every kind of tensor.
//!
//! [`Tensor`] runs each call at once and [`Expr`](crate::Expr) adds it to a graph. Code that is generic over
//! `T: Ops` serves both. Axes count from the end if negative, shapes broadcast as in NumPy, and operands must
//! have one element type: nothing is promoted silently.

mod args;
pub(crate) mod checks;
mod einsum;
mod elementwise;
mod fusing;
mod indexing;
mod joining;
mod layers;
mod operators;
mod products;
mod reductions;
pub(crate) mod resampling;
pub(crate) mod sampling;
mod searching;
mod statistics;
pub(crate) mod subscript;
mod views;
mod vision;

use smallvec::SmallVec;

pub(crate) use args::Argument;
pub use args::{Arg, Axis, AxisList};
pub use elementwise::Elementwise;
pub use fusing::Fusing;
pub use indexing::Indexing;
pub use joining::{Joining, PadMode};
pub use layers::Layers;
pub use products::Products;
pub use reductions::Reductions;
pub use resampling::{Resampling, Resize};
pub use sampling::Sampling;
pub use searching::{Searching, Unique};
pub use statistics::Statistics;
pub use subscript::{Slice, Subscript};
pub use views::Views;
pub use vision::Vision;

pub use crate::routines::regions::RoiAlign;
#[cfg(feature = "signal")]
pub use crate::signal::methods::Fourier;

use crate::error::ensure;
use crate::op::{Instr, Loop, Op, Shared};
use crate::{DType, Dim, Dims, Result, Scalar, Tensor, TensorType};

/// The outputs of an op.
pub type Outputs<T> = SmallVec<[T; 1]>;

pub(crate) type Inputs<'a, T> = SmallVec<[&'a T; 8]>;

/// The output of an op that must have exactly one.
pub(crate) fn only<T>(op: &Op, mut outputs: Outputs<T>) -> Result<T> {
    ensure!(outputs.len() == 1, Argument, "{} has {} outputs, not one", op.name(), outputs.len());
    Ok(outputs.swap_remove(0))
}

/// A kind of tensor that ops can be applied to. Implementing it gives all the methods of the
/// [`prelude`](crate::prelude).
pub trait Ops: Clone + 'static {
    /// Applies an op.
    fn apply_many(op: Op, inputs: &[&Self]) -> Result<Outputs<Self>>;

    /// A tensor, as a constant of this kind.
    fn lift(tensor: Tensor) -> Self;

    /// The element type and the shape.
    fn tensor_type(&self) -> Result<TensorType>;

    /// The elements of an integer or bool tensor, in row-major order, to use as sizes or offsets.
    fn to_dims(&self) -> Result<Dims>;

    /// Applies an op that has one output.
    fn apply(op: Op, inputs: &[&Self]) -> Result<Self> {
        only(&op, Self::apply_many(op.clone(), inputs)?)
    }

    /// Runs a loop, by default by applying each turn's ops.
    #[doc(hidden)]
    fn apply_loop(repeated: Loop, inputs: &[&Self]) -> Result<Vec<Self>> {
        crate::graph::apply_control(&Op::Loop(Shared::new(std::sync::Arc::new(repeated))), inputs)
    }

    /// One instruction of this value and `other`, for kinds that have a quicker way to it than [`Ops::apply`].
    #[doc(hidden)]
    #[inline]
    fn at_once(&self, _instr: Instr, _other: Option<&Argument<Self>>) -> Option<Self> {
        None
    }

    /// The value, for kinds that have computed one.
    #[doc(hidden)]
    fn as_eager(&self) -> Option<&Tensor> {
        None
    }

    /// This value on the device of `other`, for kinds that have devices.
    fn beside(self, _other: &Self) -> Result<Self> {
        Ok(self)
    }

    /// This value without `axes`, which are sorted and have size 1.
    #[doc(hidden)]
    fn squeezed(self, axes: &[usize]) -> Result<Self> {
        self.squeeze(axes)
    }

    /// This value as the result of a view method, for kinds that can be written to.
    #[doc(hidden)]
    fn marked_as_view(self) -> Self {
        self
    }

    /// The element type.
    fn element_type(&self) -> Result<DType> {
        Ok(self.tensor_type()?.dtype)
    }

    /// The number of axes.
    fn ndim(&self) -> Result<usize> {
        Ok(self.tensor_type()?.shape.len())
    }

    /// The size of each axis.
    fn dims(&self) -> Result<Dims> {
        Ok(self.tensor_type()?.shape)
    }

    /// The size of one axis.
    fn dim(&self, axis: impl Axis) -> Result<Dim> {
        Ok(self.dims()?.swap_remove(self.axis(axis)?))
    }

    /// An axis as a checked, non-negative number.
    fn axis(&self, axis: impl Axis) -> Result<usize> {
        axis.resolve(self.ndim()?)
    }

    /// `value` in this tensor's element type, with rank 0.
    fn scalar_like(&self, value: impl Into<Scalar>) -> Result<Self> {
        Self::lift(Tensor::full(&[], value, self.element_type()?)?).beside(self)
    }

    /// `value` in this tensor's element type and shape. It takes the memory of one element.
    fn full_like(&self, value: impl Into<Scalar>) -> Result<Self> {
        self.scalar_like(value)?.broadcast_to(self.dims()?)
    }

    /// A size as a tensor of rank 0.
    fn from_dim(dim: impl Into<Dim>, dtype: DType) -> Result<Self> {
        let values = smallvec::smallvec![dim.into()];
        Self::apply(Op::Values { dtype: DType::I64, shape: Default::default(), values }, &[])?.cast(dtype)
    }

    /// Sizes as an `i64` vector.
    fn from_dims(dims: impl IntoIterator<Item: Into<Dim>>) -> Result<Self> {
        let values: Dims = dims.into_iter().map(Into::into).collect();
        Self::apply(Op::Values { dtype: DType::I64, shape: smallvec::smallvec![values.len()], values }, &[])
    }

    /// The `i64` vector `0..len`.
    fn iota(len: impl Into<Dim>) -> Result<Self> {
        Self::apply(Op::Iota(len.into()), &[])
    }

    /// The indices along `axis`, shaped to broadcast against this tensor.
    fn indices_along(&self, axis: impl Axis) -> Result<Self> {
        let axis = self.axis(axis)?;
        Self::iota(self.dim(axis)?)?.beside(self)?.along(axis, self.ndim()?)
    }
}
