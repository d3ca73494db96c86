//! A folder of prepared weights, which processes map into memory and so share.
//!
//! | File | Holds |
//! |---|---|
//! | `NAME.weights` | An *entry*: its name, one [`Saved`] value, and a digest of both. It appears whole, and never changes |
//! | `NAME.digest` | The digest of one version of a model's file or of an entry, which saves reading that again |
//!
//! A store is only a cache. When it cannot be read or written, weights stay in the process's own memory.

mod digest;
mod folder;

use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use memmap2::Mmap;
use tensor_core::Result;
use tensor_core::internal::{FileVersion, SharedBytes, StoredBytes};

pub(crate) use self::digest::hash;
use self::digest::{Digests, digest_of};
use self::folder::{Folder, Kind};
use crate::runtime::{Machine, Reader, Saved, Writer};

const DIGEST_BYTES: usize = size_of::<u128>();

pub(crate) struct Store {
    folder: Folder,
    digests: Digests,
}

/// How much of an entry a run reads.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Reads {
    All,
    /// Perhaps only a little, as of an embedding table.
    Some,
}

/// An entry in memory. The folder knows it to be in use for as long as this lives.
struct Mapping(Arc<Mmap>);

impl AsRef<[u8]> for Mapping {
    fn as_ref(&self) -> &[u8] {
        &self.0
    }
}

fn map(file: &File) -> io::Result<Arc<Mmap>> {
    // SAFETY: entries are read-only files of this user's, which no store ever writes to or shortens.
    unsafe { Mmap::map(file) }.map(Arc::new)
}

impl Store {
    /// The store in `path`, which is made if need be, and is kept to `limit` bytes.
    pub fn open(path: &Path, limit: u64) -> Result<Self> {
        Ok(Self { folder: Folder::open(path, limit)?, digests: Digests::default() })
    }

    /// A hash of the bytes. For those in a file it is that of the whole file, which is read only once, and their place.
    pub fn digest(&self, machine: &Machine, bytes: &StoredBytes) -> Result<u128> {
        let Some((file, version, offset)) = bytes.whole_file().filter(|(_, version, _)| version.is_settled()) else {
            return digest_of(machine, bytes);
        };
        let whole = self.digests.of_file(&self.folder, version, || digest_of(machine, &file))?;
        Ok(hash((whole, offset, bytes.size())))
    }

    /// The value of this name, if the store has it undamaged. A damaged one is deleted.
    pub fn get<T: Saved>(&self, machine: &Machine, name: u128, reads: Reads) -> Option<T> {
        let file = self.folder.read(name, Kind::Entry)?;
        let Some(mut reader) = self.checked(machine, &file, name, reads) else {
            self.folder.remove(name, Kind::Entry);
            return None;
        };
        T::read(&mut reader)
    }

    /// A reader of an entry's value, if the entry is as it was written.
    fn checked(&self, machine: &Machine, file: &File, name: u128, reads: Reads) -> Option<Reader> {
        let (version, mapping) = (FileVersion::of(&file.metadata().ok()?), map(file).ok()?);
        let bytes = SharedBytes::new(Mapping(mapping.clone()));
        let (body, written) = mapping.split_last_chunk::<DIGEST_BYTES>()?;
        let body = bytes.slice(0..body.len())?;
        let found = self.digests.of_file(&self.folder, version, || digest_of(machine, &body.clone().into())).ok()?;
        let mut reader = Reader::new(body);
        if found != u128::from_le_bytes(*written) || u128::read(&mut reader)? != name {
            return None;
        }
        // One call is far quicker than a fault for every few pages. It is only a hint.
        #[cfg(target_os = "linux")]
        if reads == Reads::All {
            let _ = mapping.advise(memmap2::Advice::PopulateRead);
        }
        #[cfg(not(target_os = "linux"))]
        let _ = reads;
        self.folder.note_use(name, &mapping);
        Some(reader)
    }

    /// Adds a value, unless there is no room. If another process has added it meanwhile, that one stays.
    pub fn put<T: Saved>(&self, machine: &Machine, name: u128, value: &T) -> io::Result<()> {
        self.add(machine, name, &|to| value.write(to))
    }

    fn add(&self, machine: &Machine, name: u128, value: &dyn Fn(&mut Writer) -> io::Result<()>) -> io::Result<()> {
        let write_body = |file: &mut dyn Write| {
            let mut writer = Writer::new(file);
            name.write(&mut writer).and_then(|()| value(&mut writer)).map(|()| writer.position())
        };
        let draft = self.folder.draft((write_body(&mut io::sink())? + DIGEST_BYTES) as u64)?;
        let mut file = draft.as_file();
        let mut buffered = BufWriter::new(file);
        write_body(&mut buffered)?;
        buffered.into_inner()?;
        let digest = digest_of(machine, &SharedBytes::new(Mapping(map(file)?)).into()).map_err(io::Error::other)?;
        file.write_all(&digest.to_le_bytes())?;
        // With an earlier time, even a write within the same tick of the clock gives the file another version.
        file.set_modified(SystemTime::now() - Duration::from_secs(10))?;
        file.sync_all()?;
        let file = self.folder.publish(draft, name)?;
        self.digests.remember(&self.folder, FileVersion::of(&file.metadata()?), digest);
        Ok(())
    }
}
