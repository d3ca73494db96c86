//! Files of named tensors, read one tensor at a time.

use std::collections::BTreeMap;
use std::io::Write;
use std::path::{Path, PathBuf};

use super::file;
use crate::storage::StoredBytes;
use crate::{Error, Limits, Result, Tensor};

/// Reads one entry. It fails with [`Error::Unsupported`] if the entry is sound, but is no tensor of a type of ours.
pub(super) type Entry = Box<dyn Fn() -> Result<Tensor> + Send + Sync>;

/// What a file lists.
#[derive(Default)]
pub(super) struct Contents {
    pub entries: BTreeMap<String, Entry>,
    pub metadata: BTreeMap<String, String>,
}

/// An open `.npz` or safetensors file. Use it to read only some of the tensors, or to learn which cannot be read.
///
/// The file may be deleted or replaced by a rename meanwhile. A read that finds it changed in place is an error.
pub struct Archive {
    path: PathBuf,
    pub(super) contents: Contents,
}

impl Archive {
    /// Opens a `.npz` file, compressed or not.
    #[cfg(feature = "npy")]
    pub fn open_npz(path: impl AsRef<Path>) -> Result<Self> {
        Self::open(path.as_ref(), super::npy::list)
    }

    /// Opens a safetensors file or, for a name that ends in `.index.json`, the shards that this index lists.
    #[cfg(feature = "safetensors")]
    pub fn open_safetensors(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        if super::shards::is_index(path) {
            return Ok(Self { contents: super::shards::list(path)?, path: path.into() });
        }
        Self::open(path, super::safetensors::list)
    }

    fn open(path: &Path, list: fn(&StoredBytes) -> Result<Contents>) -> Result<Self> {
        Ok(Self { contents: file::open(path, list)?, path: path.into() })
    }

    /// The names of all entries, in ascending order.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.contents.entries.keys().map(String::as_str)
    }

    /// A safetensors file's free text, by key.
    pub fn metadata(&self) -> &BTreeMap<String, String> {
        &self.contents.metadata
    }

    /// Reads one tensor. The error's root is [`Error::Unsupported`] if no element type can hold the entry.
    pub fn read(&self, name: &str) -> Result<Tensor> {
        let read = || match self.contents.entries.get(name) {
            Some(entry) => entry(),
            None => Err(Error::Argument("there is no such entry".into())),
        };
        Limits::default().enforce(read).map_err(|error| error.at(format!("{}: {name:?}", self.path.display())))
    }

    /// Every entry that is a tensor. Each of the others is named on standard error.
    pub(super) fn read_all(&self) -> Result<BTreeMap<String, Tensor>> {
        let mut tensors = BTreeMap::new();
        for name in self.names() {
            crate::limits::check()?;
            match self.read(name) {
                Err(error) if matches!(error.root(), Error::Unsupported(_)) => {
                    let _ = writeln!(std::io::stderr(), "warning: skipped {error}");
                }
                read => drop(tensors.insert(name.to_owned(), read?)),
            }
        }
        Ok(tensors)
    }
}

impl std::fmt::Debug for Archive {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Archive").field("path", &self.path).finish_non_exhaustive()
    }
}
