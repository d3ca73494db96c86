//! Changes of shape that keep every element: reshaping, permuting, and making dense axes sparse.

use std::sync::Arc;

use tensor_core::internal::CsrExt;
use tensor_core::ops::{Axis, AxisList};
use tensor_core::prelude::*;
use tensor_core::{Error, Result};

use crate::pattern::{Derived, Pattern, compresses, count, entry_count, reserved, unravel};
use crate::{SparseTensor, ensure};

/// The shape that two broadcast to.
pub(crate) fn broadcast(a: &[usize], b: &[usize]) -> Result<Vec<usize>> {
    let (mut shape, short) = if a.len() >= b.len() { (a.to_vec(), b) } else { (b.to_vec(), a) };
    for (size, &other) in shape.iter_mut().rev().zip(short.iter().rev()) {
        let fits = *size == other || *size == 1 || other == 1;
        ensure!(fits, Shape, "cannot broadcast {a:?} with {b:?}: sizes {size} and {other} differ");
        *size = if *size == 1 { other } else { *size };
    }
    Ok(shape)
}

/// A whole number of any size, least digit first, with no leading zeros.
#[derive(Default, PartialEq)]
struct Natural(Vec<u64>);

impl Natural {
    fn product(sizes: &[usize]) -> Self {
        let mut product = Self(vec![1]);
        sizes.iter().for_each(|&size| product.scale_and_add(size, 0));
        product
    }

    fn scale_and_add(&mut self, factor: usize, addend: usize) {
        let mut carry = addend as u128;
        for digit in &mut self.0 {
            carry += u128::from(*digit) * factor as u128;
            (*digit, carry) = (carry as u64, carry >> 64);
        }
        self.0.push(carry as u64);
        self.trim();
    }

    /// Divides, and gives the remainder.
    fn divide(&mut self, divisor: usize) -> usize {
        let mut rest = 0;
        for digit in self.0.iter_mut().rev() {
            let both = rest << 64 | u128::from(*digit);
            (*digit, rest) = ((both / divisor as u128) as u64, both % divisor as u128);
        }
        self.trim();
        rest as usize
    }

    fn trim(&mut self) {
        while self.0.pop_if(|digit| *digit == 0).is_some() {}
    }
}

impl<T: Ops> SparseTensor<T> {
    /// The same tensor with its first `sparse_rank` axes sparse. A dense axis that becomes sparse gives an entry for
    /// each of its elements, and a sparse one that becomes dense is filled with zeros.
    pub fn with_sparse_rank(&self, sparse_rank: usize) -> Result<Self> {
        ensure!(sparse_rank <= self.rank(), Shape, "{self:?} does not have {sparse_rank} axes to make sparse");
        let own = self.sparse_rank();
        if sparse_rank <= own {
            return if sparse_rank == own { Ok(self.clone()) } else { self.with_fewer_sparse_axes(sparse_rank) };
        }
        let (shape, block) = self.shape().split_at(sparse_rank);
        let len = entry_count(&[&[self.nnz()], &shape[own..]].concat())?;
        let pattern = self.pattern.derived(Derived::Expansion(shape[own..].to_vec()), || {
            let (mut list, mut inner) = (reserved(len.saturating_mul(sparse_rank))?, vec![0; sparse_rank - own]);
            self.pattern.each(|_, index| {
                for position in 0..len / self.nnz() {
                    unravel(position, &shape[own..], &mut inner);
                    list.extend(index.iter().chain(&inner));
                }
            });
            Pattern::from_sorted(shape, len, list)
        })?;
        Self::new(Arc::clone(&pattern), self.values.reshape([&[len], block].concat())?)
    }

    fn with_fewer_sparse_axes(&self, sparse_rank: usize) -> Result<Self> {
        let groups = self.pattern.project(0..sparse_rank, &self.device())?;
        let (mut list, targets) = (Vec::new(), groups.targets()?.as_slice::<i32>()?);
        self.pattern.each(|entry, index| list.extend([targets[entry] as usize].iter().chain(&index[sparse_rank..])));
        let shape = [&[groups.pattern.len()], &self.pattern.shape()[sparse_rank..]].concat();
        let blocks = Self::new(Pattern::from_sorted(&shape, self.nnz(), list)?, self.values.clone())?;
        Self::new(groups.pattern.clone(), blocks.to_dense()?)
    }

    /// The same elements, in row-major order, in another shape. Its last axes are dense if they hold just what some of
    /// the present dense axes do, and otherwise all are sparse.
    pub fn reshape(&self, shape: &[usize]) -> Result<Self> {
        let fits = Natural::product(self.shape()) == Natural::product(shape);
        ensure!(fits, Shape, "cannot reshape {:?} to {shape:?}: the element counts differ", self.shape());
        if shape.contains(&0) {
            let (sparse, block) = shape.split_at(shape.len().saturating_sub(self.dense_shape().len()));
            let values = self.values.reshape([&[0], block].concat())?;
            return Self::new(Pattern::from_sorted(sparse, 0, Vec::new())?, values);
        }
        let split = |old: usize| {
            let fits = (0..=shape.len()).filter(|&new| count(&shape[new..]) == count(&self.shape()[old..]));
            Some((old, fits.min_by_key(|&new| (shape.len() - new).abs_diff(self.rank() - old))?))
        };
        let (old, new) = (self.sparse_rank()..self.rank()).find_map(split).unwrap_or((self.rank(), shape.len()));
        let (source, (sparse, block)) = (self.with_sparse_rank(old)?, shape.split_at(new));
        let values = source.values.reshape([&[source.nnz()], block].concat())?;
        if source.pattern.shape() == sparse {
            return source.with_values(values);
        }
        let (mut list, mut position) = (vec![0; source.nnz() * new], Natural::default());
        source.pattern.each(|entry, index| {
            index.iter().zip(source.shape()).for_each(|(&at, &size)| position.scale_and_add(size, at));
            list[entry * new..][..new].iter_mut().zip(sparse).rev().for_each(|(at, &size)| *at = position.divide(size));
        });
        Self::new(Pattern::from_sorted(sparse, source.nnz(), list)?, values)
    }

    /// The tensor with leading sparse axes of size 1, until it has `rank`.
    pub(crate) fn with_rank(&self, rank: usize) -> Result<Self> {
        if rank == self.rank() {
            return Ok(self.clone());
        }
        let axes = std::iter::repeat_n(None, rank - self.rank()).chain((0..self.sparse_rank()).map(Some));
        Self::grouped(&*self.pattern.project(axes, &self.device())?, &self.values)
    }

    /// Repeats axes of size 1, and adds leading sparse axes, to fill `shape`.
    pub fn broadcast_to(&self, shape: &[usize]) -> Result<Self> {
        if !broadcast(self.shape(), shape).is_ok_and(|both| both == shape) {
            return Err(Error::Shape(format!("cannot broadcast {:?} to {shape:?}", self.shape())));
        }
        let x = self.with_rank(shape.len())?;
        x.repeat(
            &x.shape().iter().zip(shape).map(|(own, size)| if own == size { 1 } else { *size }).collect::<Vec<_>>(),
        )
    }

    /// Reorders the axes: axis `i` of the result is axis `axes[i]` of this. A dense axis that moves before a sparse
    /// one becomes sparse. The new positions are worked out once, and kept with the old.
    pub fn permute(&self, axes: impl AxisList) -> Result<Self> {
        let axes = axes.resolve_all(self.rank())?;
        ensure!(axes.len() == self.rank(), Shape, "{axes:?} is not a permutation of the axes of {:?}", self.shape());
        let is_closed = |&end: &usize| axes[..end].iter().all(|&axis| axis < end);
        let x = self.with_sparse_rank((self.sparse_rank()..self.rank()).find(is_closed).unwrap_or(self.rank()))?;
        let (sparse, dense) = axes.split_at(x.sparse_rank());
        let values = x
            .values
            .permute([0].into_iter().chain(dense.iter().filter_map(|&axis| x.value_axis(axis))).collect::<Vec<_>>())?;
        match x.pattern.rows() {
            _ if sparse.is_sorted() => x.with_values(values),
            Some(csr) if compresses(&[csr.width(), csr.height()], csr.len()) => {
                let (transposed, values) = csr.transpose(&values)?;
                Self::new(Pattern::from_rows(transposed), values)
            }
            _ => Self::grouped(&*x.pattern.project(sparse.iter().copied(), &x.device())?, &values),
        }
    }

    /// Swaps two axes.
    pub fn transpose(&self, a: impl Axis, b: impl Axis) -> Result<Self> {
        let mut axes: Vec<usize> = (0..self.rank()).collect();
        axes.swap(a.resolve(self.rank())?, b.resolve(self.rank())?);
        self.permute(axes)
    }

    /// Swaps the last two axes.
    pub fn t(&self) -> Result<Self> {
        self.transpose(-2, -1)
    }
}
