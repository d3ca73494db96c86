//! Ops on the stored values of sparse matrices.
//!
//! Where the entries lie is a parameter of the op, not an input. It stays in host memory and is checked once, so a
//! kernel can trust it, no result's size has to be read back from a device, and what is derived from it is kept.

use std::any::Any;
use std::ops::Range;
use std::sync::{Arc, Mutex, PoisonError};

use super::Shared;
use crate::error::ensure;
use crate::ops::{Indexing, Ops};
use crate::{DType, Device, Result, Tensor};

/// What an [`Op::Sparse`](super::Op::Sparse) does. Each takes two inputs of one numeric type.
#[derive(Clone, Debug, Hash)]
#[non_exhaustive]
pub enum SparseOp {
    /// `(values [len], x [width, n])` give `[height, n]`: the sparse matrix times `x`.
    SpMM(Csr),
    /// `(a [height, n], b [width, n])` give `[len]`: for each entry, its row of `a` dotted with its column's row of `b`.
    Sddmm(Csr),
    /// The values of the first two matrices give those of their product at the entries of the third, whose rows must
    /// be in ascending order.
    SpGemm([Csr; 3]),
    /// `(a [left, n], b [right, n])` give `[len, n]`: the sums or differences of two lists of rows, of which a missing
    /// one counts as zeros.
    #[doc(hidden)]
    Merge {
        /// Which lists each row of the result draws on.
        sides: Sides,
        /// Whether `b` is subtracted rather than added.
        subtract: bool,
    },
}

impl SparseOp {
    pub(crate) fn name(&self) -> &'static str {
        match self {
            Self::SpMM(_) => "SpMM",
            Self::Sddmm(_) => "SDDMM",
            Self::SpGemm(_) => "SpGEMM",
            Self::Merge { .. } => "Merge",
        }
    }
}

/// The positions of a sparse matrix's entries, as compressed rows. Cloning is cheap.
#[derive(Clone, Hash)]
pub struct Csr(Shared<Rows>);

struct Rows {
    offsets: Tensor,
    columns: Tensor,
    width: usize,
    prepared: Mutex<Vec<(Device, Arc<dyn Any + Send + Sync>)>>,
}

/// A transposed matrix, and for each of its entries the number of that entry in the original.
struct Transposed(Csr, Tensor);

/// That order, in a device's memory.
struct TransposedOrder(Tensor);

/// A vector of `dtype` that can be read as a slice.
fn host_vector(tensor: &Tensor, dtype: DType) -> Result<Tensor> {
    let fits = tensor.dtype() == dtype && tensor.rank() == 1 && tensor.len() <= Csr::LIMIT;
    ensure!(fits, Argument, "expected at most {} {dtype} in a vector, but got {tensor:?}", Csr::LIMIT);
    tensor.to(&Device::default())?.contiguous()
}

fn unsigned(vector: &Tensor) -> &[u32] {
    bytemuck::cast_slice(vector.as_slice::<i32>().expect("the vector was checked"))
}

impl Csr {
    /// The most rows, columns or entries.
    pub const LIMIT: usize = i32::MAX as usize;

    /// Row `r` has the entries from `offsets[r]` to `offsets[r + 1]`, each in one of `width` columns. Both vectors are
    /// `i32`. The columns of a row may come in any order, and may repeat.
    pub fn new(offsets: &Tensor, columns: &Tensor, width: usize) -> Result<Self> {
        ensure!(width <= Self::LIMIT, Shape, "{width} columns are more than the limit of {}", Self::LIMIT);
        let (offsets, columns) = (host_vector(offsets, DType::I32)?, host_vector(columns, DType::I32)?);
        let (starts, len) = (unsigned(&offsets), columns.len());
        let fits = starts.first() == Some(&0) && starts.last() == Some(&(len as u32)) && starts.is_sorted();
        ensure!(fits, Index, "the row offsets must rise from 0 to the {len} entries");
        let last = unsigned(&columns).iter().fold(0, |last, &column| column.max(last));
        ensure!(len == 0 || last < width as u32, Index, "column {} is out of range for size {width}", last as i32);
        Ok(Self(Shared::new(Arc::new(Rows { offsets, columns, width, prepared: Mutex::default() }))))
    }

    /// The number of rows.
    pub fn height(&self) -> usize {
        self.0.offsets.len() - 1
    }

    /// The number of columns.
    pub fn width(&self) -> usize {
        self.0.width
    }

    /// The number of entries.
    #[expect(clippy::len_without_is_empty, reason = "a matrix without entries is not an empty matrix")]
    pub fn len(&self) -> usize {
        self.0.columns.len()
    }

    /// Where each row's entries start, and last where they end.
    pub fn offsets(&self) -> &[u32] {
        unsigned(&self.0.offsets)
    }

    /// The column of each entry.
    pub fn columns(&self) -> &[u32] {
        unsigned(&self.0.columns)
    }

    /// [`Csr::offsets`] and [`Csr::columns`] as `i32` tensors.
    pub fn tensors(&self) -> [&Tensor; 2] {
        [&self.0.offsets, &self.0.columns]
    }

    /// The entries of each row in turn.
    pub fn rows(&self) -> impl ExactSizeIterator<Item = Range<usize>> {
        self.offsets().windows(2).map(|ends| ends[0] as usize..ends[1] as usize)
    }

    /// The `i32` row of each entry.
    pub(crate) fn entry_rows(&self) -> Result<Tensor> {
        let mut tensor = Tensor::zeros(&[self.len()], DType::I32)?;
        let cells = tensor.as_mut_slice::<i32>()?;
        self.rows().zip(0..).for_each(|(entries, row)| cells[entries].fill(row));
        Ok(tensor)
    }

    /// What `make` derives from these positions for `device`, such as a copy in its memory. It is kept with them, by
    /// its type, and must not hold a clone of them.
    pub fn prepared<T: Any + Send + Sync>(&self, device: &Device, make: impl FnOnce() -> Result<T>) -> Result<Arc<T>> {
        let entries = || self.0.prepared.lock().unwrap_or_else(PoisonError::into_inner);
        let found = entries().iter().filter(|(own, _)| own == device).find_map(|(_, any)| any.clone().downcast().ok());
        found.map_or_else(|| make().map(Arc::new).inspect(|new| entries().push((device.clone(), new.clone()))), Ok)
    }

    /// The transposed positions, which are worked out once, and `values` put in their order along its first axis.
    pub(crate) fn transpose<T: Ops>(&self, values: &T) -> Result<(Self, T)> {
        let host = Device::default();
        let transposed = self.prepared(&host, || self.sort_by_column())?;
        let device = values.as_eager().map_or(&host, Tensor::device);
        let order = self.prepared(device, || transposed.1.to(device).map(TransposedOrder))?;
        Ok((transposed.0.clone(), values.index_select(0, &T::lift(order.0.clone()))?))
    }

    fn sort_by_column(&self) -> Result<Transposed> {
        let [offsets, rows, order] =
            [self.width() + 1, self.len(), self.len()].map(|len| Tensor::zeros(&[len], DType::I32));
        let (mut offsets, mut rows, mut order) = (offsets?, rows?, order?);
        let (next, columns) = (&mut offsets.as_mut_slice::<i32>()?[1..], self.columns());
        columns.iter().for_each(|&column| next[column as usize] += 1);
        // Each count becomes its column's start, and filling moves that to the start of the following one.
        next.iter_mut().fold(0, |start, count| start + std::mem::replace(count, start));
        let (new_columns, sources) = (rows.as_mut_slice::<i32>()?, order.as_mut_slice::<i32>()?);
        for (entries, row) in self.rows().zip(0..) {
            for entry in entries {
                let place = &mut next[columns[entry] as usize];
                (new_columns[*place as usize], sources[*place as usize]) = (row, entry as i32);
                *place += 1;
            }
        }
        Ok(Transposed(Self::new(&offsets, &rows, self.height())?, order))
    }
}

impl std::fmt::Debug for Csr {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{} entries of {} x {}", self.len(), self.height(), self.width())
    }
}

/// How two lists interleave: for each place, bit 0 says that the next of the first list is there, and bit 1 the next
/// of the second.
#[derive(Clone, Debug, Hash)]
pub struct Sides(Shared<(Tensor, Vec<[usize; 2]>)>);

impl Sides {
    /// The places between two of [`Sides::starts`].
    pub const BLOCK: usize = 4096;

    /// From a `u8` vector of those bits.
    pub fn new(flags: &Tensor) -> Result<Self> {
        let (flags, mut starts, mut totals) = (host_vector(flags, DType::U8)?, vec![[0; 2]], [0; 2]);
        for block in flags.as_slice::<u8>()?.chunks(Self::BLOCK) {
            for (side, total) in totals.iter_mut().enumerate() {
                *total += usize::from(block.iter().map(|&flag| u16::from(flag >> side & 1)).sum::<u16>());
            }
            starts.push(totals);
        }
        Ok(Self(Shared::new(Arc::new((flags, starts)))))
    }

    /// The bits of each place.
    pub fn flags(&self) -> &[u8] {
        self.0.0.as_slice().expect("the vector was checked")
    }

    /// How much of each list lies before each block of places, and last their lengths.
    pub fn starts(&self) -> &[[usize; 2]] {
        &self.0.1
    }

    pub(crate) fn totals(&self) -> [usize; 2] {
        self.starts()[self.starts().len() - 1]
    }
}
