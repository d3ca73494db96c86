//! Bytes that lie in a file or a buffer, and are read only when they are needed.

use std::io::{self, Read, Seek, SeekFrom};
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use super::open_file::OpenFile;
use super::version::FileVersion;
use super::{Buffer, SharedBytes};
use crate::error::ensure;
use crate::tensor::construct::check_bytes;
use crate::{DType, Error, Result, Tensor};

/// A cheaply cloned range of an open file or of a buffer. A read that finds the file changed is an error.
#[derive(Clone)]
pub struct StoredBytes(Place);

#[derive(Clone)]
enum Place {
    File(Arc<OpenFile>, Range<u64>),
    Memory(SharedBytes),
}

impl StoredBytes {
    /// The whole of a file. It stays open, so it may be deleted, or replaced by a rename.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        Self::of_file(path.as_ref(), true)
    }

    /// As [`StoredBytes::open`], for one of more files than a process may keep open. It must stay at its path.
    pub fn open_for_each_read(path: impl AsRef<Path>) -> Result<Self> {
        Self::of_file(path.as_ref(), false)
    }

    fn of_file(path: &Path, stays_open: bool) -> Result<Self> {
        let (file, len) = OpenFile::open(path, stays_open).map_err(|cause| Error::io(path, cause))?;
        Ok(Self(Place::File(Arc::new(file), 0..len)))
    }

    /// The number of bytes.
    pub fn size(&self) -> u64 {
        match &self.0 {
            Place::File(_, range) => range.end - range.start,
            Place::Memory(bytes) => bytes.as_ref().len() as u64,
        }
    }

    /// The `len` bytes from `offset` on, or `None` if there are not so many.
    pub fn part(&self, offset: u64, len: u64) -> Option<Self> {
        let end = offset.checked_add(len).filter(|&end| end <= self.size())?;
        Some(Self(match &self.0 {
            Place::File(file, range) => Place::File(file.clone(), range.start + offset..range.start + end),
            Place::Memory(bytes) => Place::Memory(bytes.slice(offset as usize..end as usize)?),
        }))
    }

    /// For bytes in a file: all of that file, its version, and where in it they start.
    pub fn whole_file(&self) -> Option<(Self, FileVersion, u64)> {
        let Place::File(file, range) = &self.0 else { return None };
        let version = file.version();
        Some((Self(Place::File(file.clone(), 0..version.len())), version, range.start))
    }

    /// The bytes, if they need no reading.
    pub(crate) fn in_memory(&self) -> Option<&SharedBytes> {
        match &self.0 {
            Place::File(..) => None,
            Place::Memory(bytes) => Some(bytes),
        }
    }

    /// Fills `target` with the bytes from `offset` on.
    pub fn read_at(&self, offset: u64, target: &mut [u8]) -> Result<()> {
        let (len, size) = (target.len() as u64, self.size());
        ensure!(offset <= size && len <= size - offset, Format, "{size} bytes are too few for {len} at {offset}");
        match &self.0 {
            Place::File(file, range) => {
                file.read_at(range.start + offset, target).map_err(|cause| Error::io(&file.path, cause))?
            }
            Place::Memory(bytes) => target.copy_from_slice(&bytes.as_ref()[offset as usize..][..target.len()]),
        }
        Ok(())
    }

    /// The first bytes, which tell what kind of file this is. There are none if they cannot be read.
    pub fn head(&self) -> Vec<u8> {
        let mut head = vec![0; self.size().min(256) as usize];
        self.read_at(0, &mut head).map(|()| head).unwrap_or_default()
    }

    /// All the bytes, in memory.
    pub fn read(&self) -> Result<SharedBytes> {
        if let Some(bytes) = self.in_memory() {
            return Ok(bytes.clone());
        }
        let len = usize::try_from(self.size()).unwrap_or(usize::MAX);
        let mut buffer = Buffer::host(len)?;
        self.read_at(0, &mut buffer.bytes_mut().unwrap_or_default()[..len])?;
        Ok(SharedBytes::new(Filled { buffer, len }))
    }

    /// The bytes as elements, in the form that [`Tensor::from_bytes`] takes. A file's go straight into the tensor.
    pub fn to_tensor(&self, dtype: DType, shape: &[usize]) -> Result<Tensor> {
        self.check_holds(dtype, shape)?;
        match self.in_memory() {
            Some(bytes) => Tensor::from_shared(bytes.clone(), dtype, shape),
            None => Tensor::read_by(dtype, shape, |target| self.read_at(0, target)),
        }
    }

    /// Fails unless these are as many bytes as such a tensor has.
    pub(crate) fn check_holds(&self, dtype: DType, shape: &[usize]) -> Result<()> {
        check_bytes(self.size().try_into().unwrap_or(usize::MAX), dtype, shape)
    }

    /// A reader of the bytes, with no buffer of its own.
    pub fn reader(&self) -> StoredReader {
        StoredReader { bytes: self.clone(), position: 0 }
    }
}

impl From<SharedBytes> for StoredBytes {
    fn from(bytes: SharedBytes) -> Self {
        Self(Place::Memory(bytes))
    }
}

/// A buffer from the pool, whose first `len` bytes were read into.
struct Filled {
    buffer: Buffer,
    len: usize,
}

impl AsRef<[u8]> for Filled {
    fn as_ref(&self) -> &[u8] {
        &self.buffer.bytes().unwrap_or_default()[..self.len]
    }
}

/// What [`StoredBytes::reader`] gives.
#[derive(Clone)]
pub struct StoredReader {
    bytes: StoredBytes,
    position: u64,
}

impl Read for StoredReader {
    fn read(&mut self, target: &mut [u8]) -> io::Result<usize> {
        let len = self.bytes.size().saturating_sub(self.position).min(target.len() as u64) as usize;
        if len > 0 {
            self.bytes.read_at(self.position, &mut target[..len]).map_err(io::Error::other)?;
            self.position += len as u64;
        }
        Ok(len)
    }
}

impl Seek for StoredReader {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        let position = match to {
            SeekFrom::Start(position) => Some(position),
            SeekFrom::End(step) => self.bytes.size().checked_add_signed(step),
            SeekFrom::Current(step) => self.position.checked_add_signed(step),
        };
        self.position = position.ok_or(io::ErrorKind::InvalidInput)?;
        Ok(self.position)
    }
}
