//! Where a tensor's entries lie. All of this is worked out on the host, so no size is ever read back from a device.

mod grouping;
mod product;
mod sort_rows;
mod union;
mod work;

use std::any::Any;
use std::sync::{Arc, Mutex, PoisonError};

use tensor_core::op::Csr;
use tensor_core::{Error, Result, Tensor};

pub(crate) use self::grouping::Grouping;
pub(crate) use self::product::product;
pub(crate) use self::work::reserved;
use crate::ensure;

/// Distinct positions within a shape, in row-major order.
pub(crate) struct Pattern {
    shape: Vec<usize>,
    form: Form,
    derived: Mutex<Vec<(Derived, Arc<dyn Any + Send + Sync>)>>,
}

enum Form {
    /// A matrix whose rows are not far more than its entries.
    Rows(Csr),
    /// The number of entries, and the index of each in turn.
    List(usize, Vec<usize>),
}

/// What is built once from a pattern, and kept with it.
#[derive(PartialEq)]
pub(crate) enum Derived {
    /// See [`Pattern::matrix`].
    Matrix(Vec<usize>),
    /// See [`Pattern::project`].
    Projection(Vec<Option<usize>>),
    /// Dense axes of these sizes made sparse.
    Expansion(Vec<usize>),
}

/// Whether a pattern is best held as compressed rows: their offsets must not dwarf the entries.
pub(crate) fn compresses(shape: &[usize], len: usize) -> bool {
    matches!(*shape, [height, width] if height.max(width) <= Csr::LIMIT && is_in_proportion(height, len))
}

/// Whether a table with `size` cells takes about as much memory as `len` entries do, or little at all.
pub(crate) fn is_in_proportion(size: usize, len: usize) -> bool {
    size <= len.saturating_mul(8).saturating_add(1024)
}

/// The product of sizes, unless it overflows.
pub(crate) fn count(sizes: &[usize]) -> Option<usize> {
    if sizes.contains(&0) { Some(0) } else { sizes.iter().try_fold(1usize, |count, &size| count.checked_mul(size)) }
}

/// A number of entries, given as a product, if a tensor can hold that many.
pub(crate) fn entry_count(factors: &[usize]) -> Result<usize> {
    count(factors).filter(|&len| len <= Csr::LIMIT).ok_or_else(|| {
        let len: f64 = factors.iter().map(|&factor| factor as f64).product();
        Error::Unsupported(format!("{len} entries are more than the limit of {}", Csr::LIMIT))
    })
}

pub(crate) fn check_sizes(shape: &[usize]) -> Result<()> {
    let fits = shape.iter().all(|&size| i64::try_from(size).is_ok());
    ensure!(fits, Shape, "a size of {shape:?} is more than the limit of {}", i64::MAX);
    Ok(())
}

/// The row-major position of `index` in `shape`, which broadcasts: an axis of size 1 takes any index.
pub(crate) fn position(index: &[usize], shape: &[usize]) -> usize {
    index.iter().zip(shape).fold(0, |position, (&at, &size)| position * size + if size == 1 { 0 } else { at })
}

/// Sets `index` to that of a row-major position in `shape`.
pub(crate) fn unravel(mut position: usize, shape: &[usize], index: &mut [usize]) {
    for (at, &size) in index.iter_mut().zip(shape).rev() {
        (position, *at) = (position / size, position % size);
    }
}

impl Pattern {
    /// The columns of each row must be distinct and ascending.
    pub fn from_rows(csr: Csr) -> Arc<Self> {
        Arc::new(Self { shape: vec![csr.height(), csr.width()], form: Form::Rows(csr), derived: Mutex::default() })
    }

    /// From `len` indices that are within `shape`, distinct and in order.
    pub fn from_sorted(shape: &[usize], len: usize, indices: Vec<usize>) -> Result<Arc<Self>> {
        check_sizes(shape)?;
        let form = Form::List(entry_count(&[len])?, indices);
        let list = Self { shape: shape.to_vec(), form, derived: Mutex::default() };
        Ok(if compresses(shape, len) { Self::from_rows(list.compress(&[])?) } else { Arc::new(list) })
    }

    pub fn shape(&self) -> &[usize] {
        &self.shape
    }

    pub fn rank(&self) -> usize {
        self.shape.len()
    }

    pub fn len(&self) -> usize {
        match &self.form {
            Form::Rows(csr) => csr.len(),
            Form::List(len, _) => *len,
        }
    }

    /// The compressed rows, if that is how it is held.
    pub fn rows(&self) -> Option<&Csr> {
        if let Form::Rows(csr) = &self.form { Some(csr) } else { None }
    }

    /// Calls `visit` with the number and the index of each entry, in order.
    pub fn each(&self, mut visit: impl FnMut(usize, &[usize])) {
        match &self.form {
            Form::Rows(csr) => {
                let columns = csr.columns();
                for (row, entries) in csr.rows().enumerate() {
                    entries.for_each(|entry| visit(entry, &[row, columns[entry] as usize]));
                }
            }
            Form::List(len, indices) => {
                (0..*len).for_each(|entry| visit(entry, &indices[entry * self.rank()..][..self.rank()]));
            }
        }
    }

    /// What `of` makes of each entry's index.
    pub fn map<R>(&self, mut of: impl FnMut(&[usize]) -> R) -> Vec<R> {
        let mut results = Vec::with_capacity(self.len());
        self.each(|_, index| results.push(of(index)));
        results
    }

    /// The indices of all entries, one after another.
    pub fn to_list(&self) -> Vec<usize> {
        let mut list = Vec::with_capacity(self.len() * self.rank());
        self.each(|_, index| list.extend_from_slice(index));
        list
    }

    pub fn is_same(&self, other: &Self) -> bool {
        std::ptr::eq(self, other)
            || (&self.shape, self.len()) == (&other.shape, other.len())
                && match (&self.form, &other.form) {
                    (Form::Rows(a), Form::Rows(b)) => a.offsets() == b.offsets() && a.columns() == b.columns(),
                    (Form::List(_, a), Form::List(_, b)) => a == b,
                    _ => self.to_list() == other.to_list(),
                }
    }

    /// For each entry, the number of the entry of `other` that has the same index on those `axes`, or -1. An axis
    /// of `other` of size 1 broadcasts.
    pub fn find_in(&self, other: &Self, axes: &[usize]) -> Vec<i32> {
        let at = |index: &[usize], axis: usize| if other.shape[axis] == 1 { 0 } else { index[axes[axis]] };
        match &other.form {
            Form::Rows(csr) => {
                let (offsets, columns) = (csr.offsets(), csr.columns());
                self.map(|index| {
                    let [start, end] = [0, 1].map(|step| offsets[at(index, 0) + step] as usize);
                    columns[start..end].binary_search(&(at(index, 1) as u32)).map_or(-1, |place| (start + place) as i32)
                })
            }
            Form::List(len, indices) => self.map(|index| {
                let compare = |entry: usize| {
                    indices[entry * axes.len()..][..axes.len()]
                        .iter()
                        .copied()
                        .cmp((0..axes.len()).map(|axis| at(index, axis)))
                };
                let place = work::partition_point(*len, |entry| compare(entry).is_lt());
                if place < *len && compare(place).is_eq() { place as i32 } else { -1 }
            }),
        }
    }

    pub fn derived<R: Any + Send + Sync>(&self, key: Derived, make: impl FnOnce() -> Result<R>) -> Result<Arc<R>> {
        let entries = || self.derived.lock().unwrap_or_else(PoisonError::into_inner);
        let found = entries().iter().find(|(own, _)| *own == key).and_then(|(_, any)| any.clone().downcast().ok());
        found.map_or_else(|| make().map(Arc::new).inspect(|new| entries().push((key, new.clone()))), Ok)
    }

    /// A stack of matrices as one, whose rows are all axes but the last. Each has its own columns according to its
    /// place in `batch`, the leading shape of a dense operand, which broadcasts to that of the stack or is empty.
    pub fn matrix(&self, batch: &[usize]) -> Result<Csr> {
        match self.rows() {
            Some(csr) => Ok(csr.clone()),
            None => Ok(Csr::clone(&*self.derived(Derived::Matrix(batch.to_vec()), || self.compress(batch))?)),
        }
    }

    fn compress(&self, batch: &[usize]) -> Result<Csr> {
        let (rows, last) = self.shape.split_at(self.rank() - 1);
        let sizes = count(rows).zip(count(&[batch, last].concat())).filter(|&(a, b)| a.max(b) <= Csr::LIMIT);
        let Some((height, width)) = sizes else {
            let text = format!("cannot compress {:?}: the limit is {} rows or columns", self.shape, Csr::LIMIT);
            return Err(Error::Unsupported(text));
        };
        let mut offsets = reserved(height + 1)?;
        let mut columns = Vec::with_capacity(self.len());
        self.each(|entry, index| {
            offsets.resize(position(index, rows) + 1, entry as i32);
            columns.push((position(index, batch) * last[0] + index[rows.len()]) as i32);
        });
        offsets.resize(height + 1, self.len() as i32);
        Csr::new(&Tensor::vector(offsets), &Tensor::vector(columns), width)
    }
}
