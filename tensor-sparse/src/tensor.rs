//! The sparse tensor: shared positions, and a dense tensor of their values.

use std::sync::Arc;

use tensor_core::prelude::*;
use tensor_core::{Dim, Error, Result};

use crate::ensure;
use crate::pattern::Pattern;

/// A tensor that is zero except at its stored entries.
///
/// Its first [`sparse_rank`](Self::sparse_rank) axes are sparse, and each entry holds a dense block of the others: the
/// indices are `[nnz, sparse_rank]` and the values `[nnz, ..dense]`. Entries are always distinct and in row-major
/// order. A stored value may be zero.
///
/// The values are a `T` on any device. The indices stay in host memory, and are shared by tensors derived from one
/// another, along with the compressed forms that products build. Cloning is cheap.
///
/// A tensor holds fewer than 2^31 entries, and each of its sizes is below 2^63. Their product has no limit.
#[derive(Clone)]
pub struct SparseTensor<T = Tensor> {
    pub(crate) pattern: Arc<Pattern>,
    pub(crate) values: T,
    shape: Vec<usize>,
    dtype: DType,
}

impl<T: Ops> SparseTensor<T> {
    pub(crate) fn new(pattern: Arc<Pattern>, values: T) -> Result<Self> {
        let (sizes, dtype) = (sizes(&values)?, values.element_type()?);
        ensure!(dtype.is_real(), DType, "a sparse tensor cannot hold {dtype}");
        let len = pattern.len();
        ensure!(sizes.first() == Some(&len), Shape, "values of shape {sizes:?} do not fit {len} entries");
        Ok(Self { shape: [pattern.shape(), &sizes[1..]].concat(), pattern, values, dtype })
    }

    /// The size of each axis, sparse and then dense.
    pub fn shape(&self) -> &[usize] {
        &self.shape
    }

    /// The number of axes.
    pub fn rank(&self) -> usize {
        self.shape.len()
    }

    /// The number of sparse axes.
    pub fn sparse_rank(&self) -> usize {
        self.pattern.rank()
    }

    /// The number of stored entries.
    pub fn nnz(&self) -> usize {
        self.pattern.len()
    }

    /// The element type.
    pub fn dtype(&self) -> DType {
        self.dtype
    }

    /// The stored values, `[nnz, ..dense]`.
    pub fn values(&self) -> &T {
        &self.values
    }

    /// The position of each entry, as `i64` of shape `[nnz, sparse_rank]`, on the host.
    pub fn indices(&self) -> Result<Tensor> {
        let mut indices = Vec::with_capacity(self.nnz() * self.sparse_rank());
        self.pattern.each(|_, index| indices.extend(index.iter().map(|&at| at as i64)));
        Tensor::from_vec(indices, &[self.nnz(), self.sparse_rank()])
    }

    /// The same positions with other values, `[nnz, ..]`, of any kind, type and dense shape.
    pub fn with_values<U: Ops>(&self, values: U) -> Result<SparseTensor<U>> {
        SparseTensor::new(self.pattern.clone(), values)
    }

    /// The same tensor as a constant of another kind, such as autograd's `Var`.
    pub fn lift<U: Ops>(&self) -> Result<SparseTensor<U>> {
        self.with_values(U::lift(computed(&self.values)?.clone()))
    }

    pub(crate) fn dense_shape(&self) -> &[usize] {
        &self.shape[self.sparse_rank()..]
    }

    /// The device whose threads work on the positions.
    pub(crate) fn device(&self) -> Device {
        device_of(&self.values)
    }

    /// The axis of the values that a dense axis is.
    pub(crate) fn value_axis(&self, axis: usize) -> Option<usize> {
        axis.checked_sub(self.sparse_rank()).map(|dense| dense + 1)
    }
}

impl SparseTensor {
    /// The tensor with its values on `device`.
    pub fn to(&self, device: &Device) -> Result<Self> {
        self.with_values(self.values.to(device)?)
    }

    /// The tensor with its values in host memory, read back without blocking the thread.
    pub async fn to_host(&self) -> Result<Self> {
        self.with_values(self.values.to_host().await?)
    }
}

impl<T: Ops> std::fmt::Debug for SparseTensor<T> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let (sparse, dense) = self.shape.split_at(self.sparse_rank());
        write!(f, "SparseTensor({} entries of {}{dense:?} in {sparse:?})", self.nnz(), self.dtype)
    }
}

pub(crate) fn sizes<T: Ops>(x: &T) -> Result<Vec<usize>> {
    x.dims()?.iter().map(Dim::size).collect()
}

pub(crate) fn device_of<T: Ops>(x: &T) -> Device {
    x.as_eager().map(Tensor::device).cloned().unwrap_or_default()
}

pub(crate) fn computed<T: Ops>(x: &T) -> Result<&Tensor> {
    x.as_eager().ok_or_else(|| Error::Unresolved("the value of an expression".into()))
}

/// The slices of `x` with these numbers, along its first axis.
pub(crate) fn pick<T: Ops>(x: &T, numbers: &Tensor) -> Result<T> {
    x.index_select(0, &T::lift(numbers.clone()))
}

/// As [`pick`], with zeros for -1.
pub(crate) fn pick_or_zeros<T: Ops>(x: &T, numbers: Vec<i32>) -> Result<T> {
    let zeros = x.scalar_like(0)?.broadcast_to([&[1], &sizes(x)?[1..]].concat())?;
    pick(&T::concat(&[x, &zeros], 0)?, &Tensor::vector(numbers))
}

/// Runs `change` on `x` with all axes after the first merged, and restores them.
pub(crate) fn as_rows<T: Ops>(x: &T, change: impl FnOnce(T) -> Result<T>) -> Result<T> {
    let shape = sizes(x)?;
    change(x.reshape([shape[0], shape[1..].iter().product()])?)?.reshape_axes(1..2, &shape[1..])
}
