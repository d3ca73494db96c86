//! Arithmetic, one element at a time. Shapes broadcast as in NumPy, and operands must have one element type.

use tensor_core::op::{Binary, Op, SparseOp};
use tensor_core::ops::Arg;
use tensor_core::prelude::*;
use tensor_core::{Result, Scalar};

use self::sealed::Other;
use crate::SparseTensor;
use crate::pattern::{Pattern, position};
use crate::shape::broadcast;
use crate::tensor::{as_rows, pick, pick_or_zeros, sizes};

mod sealed {
    pub enum Other<'a, T> {
        Number(tensor_core::Scalar),
        Dense(&'a T),
        Sparse(&'a crate::SparseTensor<T>),
    }
}

/// A number, or a reference to a dense or a sparse tensor.
pub trait Operand<T> {
    #[doc(hidden)]
    fn other(&self) -> Other<'_, T>;
}

impl<T: Ops> Operand<T> for &T {
    fn other(&self) -> Other<'_, T> {
        Other::Dense(self)
    }
}

impl<T: Ops> Operand<T> for &SparseTensor<T> {
    fn other(&self) -> Other<'_, T> {
        Other::Sparse(self)
    }
}

macro_rules! numbers {
    ($($number:ty),*) => {$(
        impl<T: Ops> Operand<T> for $number {
            fn other(&self) -> Other<'_, T> {
                Other::Number((*self).into())
            }
        }
    )*};
}
numbers!(Scalar, f64, f32, i64, i32, u64, usize);

macro_rules! stored_methods {
    ($($(#[$doc:meta])* $name:ident $op:ident;)*) => {$(
        $(#[$doc])*
        pub fn $name(&self, other: impl Operand<T>) -> Result<Self> {
            self.at_stored(other.other(), |x, number| x.$op(number), |x, y| x.$op(y))
        }
    )*};
}

macro_rules! dense_methods {
    ($($(#[$doc:meta])* $name:ident $method:ident;)*) => {$(
        $(#[$doc])*
        pub fn $name(&self, other: impl Arg<T>) -> Result<T> {
            self.to_dense()?.$method(other)
        }
    )*};
}

impl<T: Ops> SparseTensor<T> {
    /// Applies a function to the stored values, `[nnz, ..dense]`. What is not stored stays zero, whatever the function
    /// would make of a zero.
    ///
    /// ```
    /// use tensor_core::prelude::*;
    /// use tensor_sparse::SparseTensor;
    ///
    /// let x = SparseTensor::from_dense(&Tensor::vector([0.0f32, 4.0, 0.5]), 1)?;
    /// assert_eq!(x.map_stored(|values| values.recip())?.to_dense()?.to_vec::<f32>()?, [0.0, 0.25, 2.0]);
    /// # Ok::<(), tensor_core::Error>(())
    /// ```
    pub fn map_stored(&self, function: impl FnOnce(&T) -> Result<T>) -> Result<Self> {
        self.with_values(function(&self.values)?)
    }

    /// Converts to another real type.
    pub fn cast(&self, dtype: DType) -> Result<Self> {
        self.map_stored(|values| values.cast(dtype))
    }

    /// Negation.
    pub fn neg(&self) -> Result<Self> {
        self.map_stored(T::neg)
    }

    /// The sum, which stores what either operand does.
    pub fn add(&self, other: &Self) -> Result<Self> {
        self.merge(other, false)
    }

    /// The difference, which stores what either operand does.
    pub fn sub(&self, other: &Self) -> Result<Self> {
        self.merge(other, true)
    }

    /// The product, which stores what every sparse operand does. As in SciPy and PyTorch's sparse by dense product, an
    /// element that is not stored gives zero even with an infinity or a NaN.
    pub fn mul(&self, other: impl Operand<T>) -> Result<Self> {
        let Other::Sparse(other) = other.other() else { return self.mul_stored(other) };
        let (shape, [a, b]) = Self::aligned(self, other)?;
        if a.pattern.is_same(&b.pattern) {
            return a.with_values(a.values.mul(&b.values)?);
        }
        // The operand that broadcasts to fewer entries is looked up in the other.
        let size = |x: &Self| {
            let repeats = x.pattern.shape().iter().zip(&shape).filter(|(own, _)| **own == 1);
            repeats.fold(x.nnz(), |len, (_, &size)| len.saturating_mul(size))
        };
        let (a, b) = if size(&a) <= size(&b) { (a.broadcast_to(&shape)?, b) } else { (b.broadcast_to(&shape)?, a) };
        let found = a.find_in(&b);
        let (mut list, mut pairs) = (Vec::new(), (Vec::new(), Vec::new()));
        a.pattern.each(|entry, index| {
            if found[entry] >= 0 {
                list.extend_from_slice(index);
                pairs.extend([(entry as i32, found[entry])]);
            }
        });
        let pattern = Pattern::from_sorted(a.pattern.shape(), pairs.0.len(), list)?;
        Self::new(pattern, pick(&a.values, &Tensor::vector(pairs.0))?.mul(pick(&b.values, &Tensor::vector(pairs.1)))?)
    }

    /// The quotient. It is dense, because `0 / 0` is NaN; see [`SparseTensor::div_stored`].
    pub fn div(&self, other: &Self) -> Result<T> {
        self.div_dense(other.to_dense())
    }

    dense_methods! {
        /// The sum with a dense tensor or a number.
        add_dense add;
        /// `self - other`, for a dense tensor or a number.
        sub_dense sub;
        /// `other - self`, for a dense tensor or a number.
        rsub_dense rsub;
        /// `self / other`, for a dense tensor or a number, with NaN for `0 / 0`.
        div_dense div;
        /// `other / self`, for a dense tensor or a number.
        rdiv_dense rdiv;
    }

    stored_methods! {
        /// `self + other` at the positions that `self` stores, and zero elsewhere.
        add_stored add;
        /// `self - other` at the positions that `self` stores, and zero elsewhere.
        sub_stored sub;
        /// `self * other` at the positions that `self` stores, which all stay stored.
        mul_stored mul;
        /// `self / other` at the positions that `self` stores, and zero elsewhere.
        div_stored div;
    }

    /// The shape that two tensors broadcast to, and both with its rank and with the same axes sparse.
    fn aligned(a: &Self, b: &Self) -> Result<(Vec<usize>, [Self; 2])> {
        let shape = broadcast(a.shape(), b.shape())?;
        let (a, b) = (a.with_rank(shape.len())?, b.with_rank(shape.len())?);
        let sparse_rank = a.sparse_rank().max(b.sparse_rank());
        Ok((shape, [a.with_sparse_rank(sparse_rank)?, b.with_sparse_rank(sparse_rank)?]))
    }

    fn find_in(&self, other: &Self) -> Vec<i32> {
        self.pattern.find_in(&other.pattern, &(0..self.sparse_rank()).collect::<Vec<_>>())
    }

    fn merge(&self, other: &Self, subtract: bool) -> Result<Self> {
        let (shape, [a, b]) = Self::aligned(self, other)?;
        let (a, b) = (a.broadcast_to(&shape)?, b.broadcast_to(&shape)?);
        if a.pattern.is_same(&b.pattern) {
            return a.with_values(a.values.binary(if subtract { Binary::Sub } else { Binary::Add }, &b.values)?);
        }
        let (pattern, sides) = a.pattern.union(&b.pattern, &a.device())?;
        let op = Op::Sparse(SparseOp::Merge { sides, subtract });
        let values =
            as_rows(&a.values, |rows| T::apply(op, &[&rows, &b.values.reshape([b.nnz().into(), rows.dim(1)?])?]))?;
        Self::new(pattern, values)
    }

    fn at_stored(
        &self,
        other: Other<T>,
        with_number: fn(&T, Scalar) -> Result<T>,
        with_values: fn(&T, T) -> Result<T>,
    ) -> Result<Self> {
        let (own, theirs) = match other {
            Other::Number(number) => return self.with_values(with_number(&self.values, number)?),
            Other::Dense(dense) => {
                let own = self.broadcast_to(&broadcast(self.shape(), &sizes(dense)?)?)?;
                let theirs = own.sample(dense)?;
                (own, theirs)
            }
            Other::Sparse(other) => {
                let (shape, [own, other]) = Self::aligned(self, other)?;
                let own = own.broadcast_to(&shape)?;
                let is_same = own.pattern.is_same(&other.pattern);
                let theirs = if is_same { other.values } else { pick_or_zeros(&other.values, own.find_in(&other))? };
                (own, theirs)
            }
        };
        own.with_values(with_values(&own.values, theirs)?)
    }

    /// The blocks of a tensor that broadcasts to this one, at each entry. They broadcast to the values.
    fn sample(&self, dense: &T) -> Result<T> {
        let shape = [vec![1; self.rank() - dense.ndim()?], sizes(dense)?].concat();
        let (sparse, block) = shape.split_at(self.sparse_rank());
        let blocks = dense.reshape([&[sparse.iter().product()], block].concat())?;
        if sparse.iter().all(|&size| size == 1) {
            return Ok(blocks);
        }
        let place = |index: &[usize]| position(index, sparse);
        // Not every device has 64-bit integers.
        let places = match i32::try_from(sparse.iter().product::<usize>()) {
            Ok(_) => Tensor::vector(self.pattern.map(|index| place(index) as i32)),
            Err(_) => Tensor::vector(self.pattern.map(|index| place(index) as i64)),
        };
        pick(&blocks, &places)
    }
}
