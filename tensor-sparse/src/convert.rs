//! Sparse tensors to and from lists of entries, compressed matrices and dense tensors.

use tensor_core::op::Csr;
use tensor_core::prelude::*;
use tensor_core::{Error, Result, Scalar};

use crate::pattern::{Grouping, Pattern, check_sizes, compresses, count, position, unravel};
use crate::tensor::{computed, device_of, pick, sizes};
use crate::{SparseTensor, ensure};

/// A matrix as compressed rows or columns: SciPy's `indptr`, `indices` and `data`.
#[derive(Clone, Debug)]
pub struct Compressed<T = Tensor> {
    /// Where each row's entries start, and last where they end. For compressed columns, each column's.
    pub offsets: Tensor,
    /// The column of each entry, or for compressed columns its row.
    pub indices: Tensor,
    /// The value of each entry.
    pub values: T,
}

/// Integers of one rank, as a contiguous `dtype` in host memory.
fn integers(tensor: &Tensor, rank: usize, dtype: DType, what: &str) -> Result<Tensor> {
    ensure!(tensor.dtype().is_integer(), DType, "the {what} must be integers, but are {}", tensor.dtype());
    ensure!(tensor.rank() == rank, Shape, "the {what} must have rank {rank}, but have shape {:?}", tensor.shape());
    let is_readable = tensor.device().uses_host_memory();
    (if is_readable { tensor.clone() } else { tensor.to(&Device::default())? }).cast(dtype)?.contiguous()
}

/// Evaluates `$body` with `$slice`s of index tensors, as `i32` if they all are and else as `i64`.
macro_rules! with_indices {
    ($rank:literal, $($tensor:ident),+ => $body:expr) => {
        if $($tensor.dtype() == DType::I32)&&+ {
            with_indices!(@as i32, DType::I32, $rank, $($tensor),+ => $body)
        } else {
            with_indices!(@as i64, DType::I64, $rank, $($tensor),+ => $body)
        }
    };
    (@as $type:ty, $dtype:expr, $rank:literal, $($tensor:ident),+ => $body:expr) => {{
        $(
            let $tensor = integers($tensor, $rank, $dtype, stringify!($tensor))?;
            let $tensor = $tensor.as_slice::<$type>()?;
        )+
        $body
    }};
}

fn wide(index: impl Into<i64>) -> i64 {
    index.into()
}

/// Groups the rows of `indices`, which has a column for each axis of `shape`.
fn group_indices(indices: &Tensor, shape: &[usize], device: &Device) -> Result<Grouping> {
    let (len, rank) = (indices.shape()[0], shape.len());
    with_indices!(2, indices => Grouping::new(shape, len, move |item, axis| wide(indices[item * rank + axis]), device))
}

fn group_pairs(rows: &Tensor, columns: &Tensor, shape: [usize; 2], device: &Device) -> Result<Grouping> {
    with_indices!(1, rows, columns => {
        Grouping::new(&shape, rows.len(), move |item, axis| wide([rows, columns][axis][item]), device)
    })
}

/// The shape of the sparse axes, after checking that `len` entries have these values and this whole shape.
fn sparse_shape<'a, T: Ops>(shape: &'a [usize], sparse_rank: usize, len: usize, values: &T) -> Result<&'a [usize]> {
    let Some((sparse, dense)) = shape.split_at_checked(sparse_rank) else {
        return Err(Error::Shape(format!("indices on {sparse_rank} axes do not fit the shape {shape:?}")));
    };
    let (found, needed) = (sizes(values)?, [&[len], dense].concat());
    ensure!(found == needed, Shape, "{len} entries of {shape:?} need values of shape {needed:?}, but got {found:?}");
    Ok(sparse)
}

impl<T: Ops> SparseTensor<T> {
    /// From integer indices `[n, sparse_rank]` and values `[n, ..dense]`. `shape` covers both kinds of axis. The
    /// entries may come in any order, and those at one position are summed. A negative index is an error.
    pub fn from_coo(indices: &Tensor, values: &T, shape: &[usize]) -> Result<Self> {
        let &[len, rank] = indices.shape() else {
            return Err(Error::Shape(format!("the indices must be [entries, axes], but are {:?}", indices.shape())));
        };
        let sparse = sparse_shape(shape, rank, len, values)?;
        Self::grouped(&group_indices(indices, sparse, &device_of(values))?, values)
    }

    /// As [`SparseTensor::from_coo`], from a vector of rows and one of columns. The shape is that of those two axes:
    /// any further axes of the values become dense ones.
    pub fn from_triplets(rows: &Tensor, columns: &Tensor, values: &T, shape: [usize; 2]) -> Result<Self> {
        let (len, found) = (rows.len(), sizes(values)?);
        let fits = columns.len() == len && found.first() == Some(&len);
        ensure!(fits, Shape, "there are {len} rows, {} columns and values of shape {found:?}", columns.len());
        Self::grouped(&group_pairs(rows, columns, shape, &device_of(values))?, values)
    }

    pub(crate) fn grouped(grouping: &Grouping, values: &T) -> Result<Self> {
        Self::new(grouping.pattern.clone(), grouping.sum(values)?)
    }

    /// From compressed rows, whose columns may be unsorted and may repeat. `shape` is as for
    /// [`SparseTensor::from_triplets`]. Arrays that are `i32` and in order are kept without a copy.
    pub fn from_csr(csr: &Compressed<T>, shape: [usize; 2]) -> Result<Self> {
        let starts = checked_offsets(csr, shape[0])?;
        let Compressed { offsets, indices, values } = csr;
        if [offsets.dtype(), indices.dtype()] == [DType::I32; 2]
            && compresses(&shape, indices.len())
            && let Ok(rows) = Csr::new(offsets, indices, shape[1])
            && is_ascending(&rows)
        {
            return Self::new(Pattern::from_rows(rows), values.clone());
        }
        Self::from_triplets(&expand(&starts), indices, values, shape)
    }

    /// As [`SparseTensor::from_csr`], from compressed columns.
    pub fn from_csc(csc: &Compressed<T>, shape: [usize; 2]) -> Result<Self> {
        Self::from_triplets(&csc.indices, &expand(&checked_offsets(csc, shape[1])?), &csc.values, shape)
    }

    /// Makes the first `sparse_rank` axes sparse, and stores the blocks that are not all zero. Which those are is read
    /// back from the device.
    pub fn from_dense(dense: &T, sparse_rank: usize) -> Result<Self> {
        let shape = sizes(dense)?;
        ensure!(sparse_rank <= shape.len(), Shape, "{shape:?} does not have {sparse_rank} axes to make sparse");
        let (sparse, block) = shape.split_at(sparse_rank);
        let blocks = dense.reshape([&[element_count(sparse)?], block].concat())?;
        let kept = nonzero_blocks(&blocks)?;
        let mut list = vec![0; kept.len() * sparse_rank];
        for (index, &position) in list.chunks_mut(sparse_rank.max(1)).zip(&kept) {
            unravel(position as usize, sparse, index);
        }
        Self::new(Pattern::from_sorted(sparse, kept.len(), list)?, pick(&blocks, &Tensor::vector(kept))?)
    }

    /// The tensor without the entries that are all zero. Which those are is read back from the device.
    pub fn drop_zeros(&self) -> Result<Self> {
        let kept = nonzero_blocks(&self.values)?;
        let (mut next, mut list) = (kept.iter().peekable(), Vec::new());
        self.pattern.each(|entry, index| {
            if next.next_if_eq(&&(entry as i64)).is_some() {
                list.extend_from_slice(index);
            }
        });
        let pattern = Pattern::from_sorted(self.pattern.shape(), kept.len(), list)?;
        Self::new(pattern, pick(&self.values, &Tensor::vector(kept))?)
    }

    /// Every element.
    pub fn to_dense(&self) -> Result<T> {
        self.to_dense_with(0)
    }

    /// Every element, with `fill` for those that are not stored.
    pub(crate) fn to_dense_with(&self, fill: impl Into<Scalar>) -> Result<T> {
        let (sparse, fill) = (self.pattern.shape(), self.values.scalar_like(fill)?);
        if element_count(self.shape())? == 0 {
            return self.values.reshape(self.shape());
        }
        let places = Tensor::vector(self.pattern.map(|index| position(index, sparse) as i64));
        let blocks = fill.broadcast_to([&[element_count(sparse)?], self.dense_shape()].concat())?;
        blocks.scatter(0, &T::lift(places).along(0, self.values.ndim()?)?, &self.values)?.reshape(self.shape())
    }

    /// The compressed rows of a tensor with two sparse axes, with `i32` offsets and ascending columns.
    pub fn to_csr(&self) -> Result<Compressed<T>> {
        ensure!(self.sparse_rank() == 2, Shape, "only a tensor with two sparse axes can be compressed, not {self:?}");
        let [offsets, indices] = self.pattern.matrix(&[])?.tensors().map(Tensor::clone);
        Ok(Compressed { offsets, indices, values: self.values.clone() })
    }

    /// As [`SparseTensor::to_csr`], the compressed columns.
    pub fn to_csc(&self) -> Result<Compressed<T>> {
        if self.sparse_rank() == 2 { self.transpose(0, 1)?.to_csr() } else { self.to_csr() }
    }
}

impl SparseTensor {
    /// A tensor with no entries, whose first `sparse_rank` axes are sparse.
    pub fn zeros(shape: &[usize], sparse_rank: usize, dtype: DType) -> Result<Self> {
        let values = Tensor::zeros(&[&[0], shape.get(sparse_rank..).unwrap_or_default()].concat(), dtype)?;
        Self::from_coo(&Tensor::zeros(&[0, sparse_rank], DType::I32)?, &values, shape)
    }

    /// The identity matrix.
    pub fn eye(size: usize, dtype: DType) -> Result<Self> {
        let diagonal = Tensor::arange(0, crate::pattern::entry_count(&[size])? as i32, 1)?;
        Self::from_triplets(&diagonal, &diagonal, &Tensor::ones(&[size], dtype)?, [size, size])
    }
}

fn element_count(shape: &[usize]) -> Result<usize> {
    let count = count(shape).ok_or_else(|| Error::Shape(format!("{shape:?} has too many elements to be dense")))?;
    check_sizes(&[count]).map(|()| count)
}

/// The numbers of the slices along the first axis that are not all zero.
fn nonzero_blocks<T: Ops>(blocks: &T) -> Result<Vec<i64>> {
    let blocks = computed(blocks)?;
    if blocks.is_empty() {
        return Ok(Vec::new());
    }
    let is_kept = blocks.any(1..blocks.rank(), false)?.to_vec::<bool>()?;
    Ok((0..).zip(is_kept).filter_map(|(number, is_kept)| is_kept.then_some(number)).collect())
}

fn is_ascending(csr: &Csr) -> bool {
    let columns = csr.columns();
    csr.rows().all(|entries| columns[entries].is_sorted_by(|a, b| a < b))
}

/// The offsets of `lines` rows or columns.
pub(crate) fn checked_offsets<T>(matrix: &Compressed<T>, lines: usize) -> Result<Vec<i64>> {
    let offsets = integers(&matrix.offsets, 1, DType::I64, "offsets")?.to_vec::<i64>()?;
    let (found, len) = (offsets.len(), matrix.indices.len());
    ensure!(
        found.checked_sub(1) == Some(lines),
        Shape,
        "{lines} rows or columns need one more offset, but got {found}"
    );
    if let Some(at) = offsets.windows(2).position(|pair| pair[0] > pair[1]) {
        return Err(Error::Index(format!(
            "offset {} is {}, less than the {} before it",
            at + 1,
            offsets[at + 1],
            offsets[at]
        )));
    }
    let (first, last) = (offsets[0], offsets[lines]);
    ensure!(
        (first, last) == (0, len as i64),
        Index,
        "the offsets run from {first} to {last}, but there are {len} entries"
    );
    Ok(offsets)
}

/// The row or column of each entry.
pub(crate) fn expand(offsets: &[i64]) -> Tensor {
    let mut lines = Vec::with_capacity(offsets[offsets.len() - 1] as usize);
    offsets[1..].iter().zip(0i64..).for_each(|(&end, line)| lines.resize(end as usize, line));
    Tensor::vector(lines)
}
