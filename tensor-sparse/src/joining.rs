//! Larger and smaller tensors made of a sparse one's entries: joining, repeating, slicing and picking.

use std::borrow::Borrow;

use tensor_core::ops::Axis;
use tensor_core::prelude::*;
use tensor_core::{Error, Result};

use crate::pattern::{Grouping, count, entry_count, reserved, unravel};
use crate::tensor::{pick, pick_or_zeros};
use crate::{SparseTensor, ensure};

/// New entries, each a copy of an old one.
#[derive(Default)]
struct Copies {
    list: Vec<usize>,
    sources: Vec<i32>,
}

impl Copies {
    fn with_room(len: usize, rank: usize) -> Result<Self> {
        Ok(Self { list: reserved(len.saturating_mul(rank))?, sources: reserved(len)? })
    }

    /// Copies an entry to where its index on one axis is `at`.
    fn push(&mut self, entry: usize, index: &[usize], axis: usize, at: usize) {
        self.list.extend(index.iter().enumerate().map(|(other, &old)| if other == axis { at } else { old }));
        self.sources.push(entry as i32);
    }

    fn build<T: Ops>(self, from: &SparseTensor<T>, shape: &[usize]) -> Result<SparseTensor<T>> {
        let grouping = Grouping::of_list(shape, self.sources.len(), &self.list, &from.device())?;
        let sources = grouping.sum(&Tensor::vector(self.sources).to(&host_side(from))?)?;
        SparseTensor::new(grouping.pattern, pick(&from.values, &sources)?)
    }
}

/// The tensor's device if that computes in host memory, and else the host.
fn host_side<T: Ops>(x: &SparseTensor<T>) -> Device {
    Some(x.device()).filter(|device| device.uses_host_memory()).unwrap_or_default()
}

fn too_long(axis: usize) -> Error {
    Error::Shape(format!("axis {axis} would be longer than the limit of {}", i64::MAX))
}

impl<T: Ops> SparseTensor<T> {
    /// Joins tensors along an axis that they have. An axis that is sparse in any is sparse in the result.
    pub fn concat(parts: &[impl Borrow<Self>], axis: impl Axis) -> Result<Self> {
        let parts: Vec<&Self> = parts.iter().map(Borrow::borrow).collect();
        let first = *parts.first().ok_or_else(|| Error::Argument("there are no tensors to join".into()))?;
        let axis = axis.resolve(first.rank())?;
        for part in &parts {
            let (a, b) = (first.shape(), part.shape());
            let fits = a.len() == b.len() && (0..a.len()).all(|other| other == axis || a[other] == b[other]);
            ensure!(fits, Shape, "cannot join {a:?} and {b:?} along axis {axis}");
        }
        let sparse_rank = parts.iter().map(|part| part.sparse_rank()).max().unwrap_or(0);
        let parts = parts.iter().map(|part| part.with_sparse_rank(sparse_rank)).collect::<Result<Vec<_>>>()?;
        let (mut shape, mut list, mut start) = (first.shape().to_vec(), Vec::new(), 0usize);
        for part in &parts {
            let end = start.checked_add(part.shape()[axis]).ok_or_else(|| too_long(axis))?;
            let moved = |(other, &at): (usize, &usize)| if other == axis { start + at } else { at };
            part.pattern.each(|_, index| list.extend(index.iter().enumerate().map(moved)));
            (start, shape[axis]) = (end, end);
        }
        let len = parts.iter().map(Self::nnz).sum();
        let grouping = Grouping::of_list(&shape[..sparse_rank], len, &list, &first.device())?;
        let Some(dense) = parts[0].value_axis(axis) else {
            return Self::grouped(&grouping, &T::concat(&parts.iter().map(Self::values).collect::<Vec<_>>(), 0)?);
        };
        let all: Vec<usize> = (0..sparse_rank).collect();
        let spread = |part: &Self| pick_or_zeros(&part.values, grouping.pattern.find_in(&part.pattern, &all));
        let values = T::concat(&parts.iter().map(spread).collect::<Result<Vec<_>>>()?, dense)?;
        Self::new(grouping.pattern, values)
    }

    /// Tiles the tensor, so many times along each axis. Extra counts add leading sparse axes.
    pub fn repeat(&self, counts: &[usize]) -> Result<Self> {
        ensure!(counts.len() >= self.rank(), Shape, "the counts {counts:?} are too few for {:?}", self.shape());
        let mut x = self.with_rank(counts.len())?;
        let (sparse, dense) = counts.split_at(x.sparse_rank());
        if dense.iter().any(|&count| count != 1) {
            x = x.map_stored(|values| values.repeat([&[1], dense].concat()))?;
        }
        if sparse.iter().all(|&count| count == 1) {
            return Ok(x);
        }
        let old = x.pattern.shape();
        let grown = |axis: usize| count(&[old[axis], sparse[axis]]).ok_or_else(|| too_long(axis));
        let shape = (0..old.len()).map(grown).collect::<Result<Vec<_>>>()?;
        let len = entry_count(&[&[x.nnz()], sparse].concat())?;
        let (mut copies, mut tile) = (Copies::with_room(len, old.len())?, vec![0; old.len()]);
        x.pattern.each(|entry, index| {
            for position in 0..len / x.nnz() {
                unravel(position, sparse, &mut tile);
                copies.list.extend((0..old.len()).map(|axis| tile[axis] * old[axis] + index[axis]));
                copies.sources.push(entry as i32);
            }
        });
        copies.build(&x, &shape)
    }

    /// Python's `start:end:step` along an axis: negative bounds count from the end, and those out of range are
    /// clamped. `i64::MAX` and `i64::MIN` leave an end open.
    pub fn slice(&self, axis: impl Axis, start: i64, end: i64, step: i64) -> Result<Self> {
        let axis = axis.resolve(self.rank())?;
        ensure!(step != 0, Argument, "the step of a slice cannot be 0");
        if let Some(dense) = self.value_axis(axis) {
            return self.map_stored(|values| values.slice(dense, start, end, step));
        }
        let (size, backward) = (self.shape()[axis] as i64, i64::from(step < 0));
        let [start, end] =
            [start, end].map(|at| (if at < 0 { at + size } else { at }).clamp(-backward, size - backward));
        let distance = |at: i64| u64::try_from((at - start) * step.signum()).ok();
        let (stride, mut copies) = (step.unsigned_abs(), Copies::default());
        let len = distance(end).unwrap_or(0).div_ceil(stride);
        self.pattern.each(|entry, index| {
            if let Some(distance) = distance(index[axis] as i64).filter(|far| far % stride == 0 && far / stride < len) {
                copies.push(entry, index, axis, (distance / stride) as usize);
            }
        });
        copies.build(self, &self.resized(axis, len as usize))
    }

    /// `len` elements of an axis, from `start`. They must all exist.
    pub fn narrow(&self, axis: impl Axis, start: usize, len: usize) -> Result<Self> {
        let size = self.shape()[axis.resolve(self.rank())?];
        let fits = start.checked_add(len).is_some_and(|end| end <= size);
        ensure!(fits, Index, "cannot take {len} elements from {start} of an axis of size {size}");
        self.slice(axis, start as i64, (start + len) as i64, 1)
    }

    /// The slices along an axis that a vector of integers names. They may repeat, and count from the end if negative.
    pub fn index_select(&self, axis: impl Axis, indices: &Tensor) -> Result<Self> {
        let axis = axis.resolve(self.rank())?;
        let fits = indices.rank() == 1 && indices.dtype().is_integer();
        ensure!(fits, Argument, "the indices must be a vector of integers, but are {indices:?}");
        let size = self.shape()[axis] as i64;
        let checked = |(place, at): (usize, i64)| {
            let fits = (-size..size).contains(&at) && (at >= 0 || !indices.dtype().is_unsigned());
            ensure!(fits, Index, "index {at} is out of range for axis {axis} of size {size}");
            Ok((at.rem_euclid(size) as usize, place))
        };
        let wanted = indices.to_scalars()?.into_iter().map(|at| at.to_i64()).enumerate().map(checked);
        let mut wanted = wanted.collect::<Result<Vec<_>>>()?;
        if let Some(dense) = self.value_axis(axis) {
            let indices = Tensor::vector(wanted.iter().map(|&(at, _)| at as i64).collect::<Vec<_>>());
            return self.map_stored(|values| values.index_select(dense, &T::lift(indices)));
        }
        let shape = self.resized(axis, wanted.len());
        // Rows of a matrix are found directly, so a small batch of a large one costs little.
        if let Some(csr) = self.pattern.rows().filter(|_| axis == 0) {
            let (offsets, columns) = (csr.offsets(), csr.columns());
            let entries = |row: usize| offsets[row] as usize..offsets[row + 1] as usize;
            let len = wanted.iter().fold(0usize, |len, &(row, _)| len.saturating_add(entries(row).len()));
            let mut copies = Copies::with_room(entry_count(&[len])?, 2)?;
            for &(row, place) in &wanted {
                entries(row).for_each(|entry| copies.push(entry, &[row, columns[entry] as usize], 0, place));
            }
            return copies.build(self, &shape);
        }
        wanted.sort_unstable();
        let places = |at: usize| {
            &wanted[wanted.partition_point(|pair| pair.0 < at)..wanted.partition_point(|pair| pair.0 <= at)]
        };
        let mut len = 0usize;
        self.pattern.each(|_, index| len = len.saturating_add(places(index[axis]).len()));
        let mut copies = Copies::with_room(entry_count(&[len])?, shape.len())?;
        self.pattern.each(|entry, index| {
            places(index[axis]).iter().for_each(|&(_, place)| copies.push(entry, index, axis, place))
        });
        copies.build(self, &shape)
    }

    /// The sparse shape with one size changed.
    fn resized(&self, axis: usize, size: usize) -> Vec<usize> {
        let mut shape = self.pattern.shape().to_vec();
        shape[axis] = size;
        shape
    }
}
