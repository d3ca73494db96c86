//! Values that are fixed when a graph is built, and loaded only when needed.

use std::hash::{Hash, Hasher};
use std::sync::{Arc, Mutex, PoisonError, Weak};

use crate::compiler::passes::tables::Table;
use crate::error::ensure;
use crate::key::Key;
use crate::storage::{Buffer, SharedBytes, StoredBytes};
use crate::{DType, Device, Layout, Result, Tensor, TensorType};

/// A tensor, or a way to get one. A graph keeps only this, so weights that a backend has packed need not stay
/// in memory, and can still be loaded again.
#[derive(Clone)]
pub struct Constant(Arc<Inner>);

struct Inner {
    key: Key,
    ty: TensorType,
    source: Source,
    /// The memory that stored bytes were last read into. Whoever loads them while it is in use shares it.
    last_read: Mutex<Weak<Buffer>>,
}

enum Source {
    Tensor(Tensor),
    Bytes(StoredBytes),
    Table(Arc<Table>),
    Loader { load: Box<dyn Fn() -> Result<Tensor> + Send + Sync>, encoded: Option<(StoredBytes, u32)> },
}

impl Constant {
    /// Elements as [`Tensor::from_shared`] takes them. They are not touched until they are needed.
    pub(crate) fn from_shared(bytes: SharedBytes, dtype: DType, shape: &[usize]) -> Result<Self> {
        Self::from_stored(bytes.into(), dtype, shape)
    }

    /// As [`Constant::from_shared`], for bytes that may lie in a file.
    pub(crate) fn from_stored(bytes: StoredBytes, dtype: DType, shape: &[usize]) -> Result<Self> {
        bytes.check_holds(dtype, shape)?;
        Ok(Self::new(TensorType::new(dtype, shape), Source::Bytes(bytes)))
    }

    /// As [`Constant::from_stored`]. A plan that picks rows of it reads each from the file when it is first picked.
    pub(crate) fn from_stored_rows(bytes: StoredBytes, dtype: DType, shape: &[usize]) -> Result<Self> {
        if bytes.in_memory().is_some() {
            return Self::from_stored(bytes, dtype, shape);
        }
        bytes.check_holds(dtype, shape)?;
        Ok(Self::new(TensorType::new(dtype, shape), Source::Table(Arc::new(Table::new(bytes)))))
    }

    /// A tensor that `load` makes anew each time it is needed. If it decodes some bytes and reads nothing else, `encoded`
    /// has those, and a number that stands for their encoding.
    pub(crate) fn from_loader(
        dtype: DType,
        shape: &[usize],
        encoded: Option<(StoredBytes, u32)>,
        load: impl Fn() -> Result<Tensor> + Send + Sync + 'static,
    ) -> Self {
        Self::new(TensorType::new(dtype, shape), Source::Loader { load: Box::new(load), encoded })
    }

    fn new(ty: TensorType, source: Source) -> Self {
        Self(Arc::new(Inner { key: Key::unique(), ty, source, last_read: Mutex::default() }))
    }

    /// The element type and shape.
    pub fn ty(&self) -> &TensorType {
        &self.0.ty
    }

    /// The value.
    pub fn load(&self) -> Result<Tensor> {
        let ty = self.ty();
        match &self.0.source {
            Source::Tensor(tensor) => Ok(tensor.clone()),
            Source::Bytes(bytes) => self.read(bytes),
            Source::Table(table) => self.read(&table.bytes),
            Source::Loader { load, .. } => {
                let tensor = load()?;
                let found = TensorType::from(&tensor);
                ensure!(found == *ty, Shape, "a constant declared as {ty} turned out to be {found}");
                Ok(tensor)
            }
        }
    }

    fn read(&self, bytes: &StoredBytes) -> Result<Tensor> {
        let dtype = self.ty().dtype;
        let shape = self.ty().shape.iter().map(crate::Dim::size).collect::<Result<Vec<_>>>()?;
        let mut last_read = self.0.last_read.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(buffer) = last_read.upgrade() {
            return Ok(Tensor {
                buffer,
                layout: Layout::contiguous(&shape),
                dtype,
                device: Device::UNPLACED,
                is_new_view: false.into(),
            });
        }
        // A tensor is written in place only if nothing else refers to its buffer, not even weakly.
        bytes.to_tensor(dtype, &shape).inspect(|tensor| *last_read = Arc::downgrade(&tensor.buffer))
    }

    /// Bytes that determine the elements, and the number of their encoding if they have one.
    pub(super) fn contents(&self) -> Result<(StoredBytes, Option<u32>)> {
        Ok(match &self.0.source {
            Source::Bytes(bytes) => (bytes.clone(), None),
            Source::Table(table) => (table.bytes.clone(), None),
            Source::Loader { encoded: Some((bytes, encoding)), .. } => (bytes.clone(), Some(*encoding)),
            _ => (SharedBytes::new(self.load()?.to_bytes()?).into(), None),
        })
    }

    /// Some of the first axis, if the constant lies in a file: loading that reads no more.
    pub(crate) fn stored_part(&self, start: usize, len: usize) -> Option<Self> {
        let bytes = match &self.0.source {
            Source::Bytes(bytes) => bytes,
            Source::Table(table) => &table.bytes,
            Source::Tensor(_) | Source::Loader { .. } => return None,
        };
        let mut shape = self
            .ty()
            .shape
            .iter()
            .map(crate::Dim::known)
            .map(|size| size.map(|size| size as usize))
            .collect::<Option<Vec<_>>>()?;
        let row = bytes.size().checked_div(std::mem::replace(shape.first_mut()?, len) as u64)?;
        let part = bytes.part(row * start as u64, row * len as u64).filter(|part| part.in_memory().is_none())?;
        Self::from_stored(part, self.ty().dtype, &shape).ok()
    }

    /// The bytes, if they are in memory and loading would have to copy them all.
    pub(crate) fn misaligned_bytes(&self) -> Option<&SharedBytes> {
        let (Source::Bytes(bytes), dtype) = (&self.0.source, self.ty().dtype) else { return None };
        bytes.in_memory().filter(|bytes| dtype.size() > 1 && !bytes.suits(dtype))
    }

    /// What to read single rows from, if this was made by [`Constant::from_stored_rows`].
    pub(crate) fn table(&self) -> Option<&Arc<Table>> {
        match &self.0.source {
            Source::Table(table) => Some(table),
            _ => None,
        }
    }
}

impl From<Tensor> for Constant {
    fn from(tensor: Tensor) -> Self {
        Self::new((&tensor).into(), Source::Tensor(tensor))
    }
}

impl Hash for Constant {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.0.key.hash(state);
    }
}

impl std::fmt::Debug for Constant {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}", self.ty())
    }
}
