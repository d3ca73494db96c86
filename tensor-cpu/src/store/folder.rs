//! The files of a store: their names, who may have written them, and which go when room is needed.

use std::collections::HashMap;
use std::fs::{self, DirBuilder, File, Metadata};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};
use std::time::SystemTime;

use memmap2::Mmap;
use tempfile::NamedTempFile;
use tensor_core::internal::FileVersion;
use tensor_core::{Error, Result};

use super::hash;

/// A file takes whole blocks of about this size.
const DISK_BLOCK: u64 = 4096;
/// A process looks at the folder again once it has written this part of the limit, since others write there too.
const SHARES: u64 = 64;
/// A file has this name, and some random letters, until it is whole. A process that is killed may leave one.
const DRAFT: &str = ".tensor-draft-";

#[derive(Clone, Copy)]
pub(super) enum Kind {
    Entry,
    Note,
}

impl Kind {
    fn extension(self) -> &'static str {
        match self {
            Self::Entry => "weights",
            Self::Note => "digest",
        }
    }

    fn file_name(self, name: u128) -> String {
        format!("{name:032x}.{}", self.extension())
    }

    /// The inverse of [`Kind::file_name`].
    fn name_in(self, file_name: &str) -> Option<u128> {
        let name = u128::from_str_radix(file_name.split_once('.')?.0, 16).ok()?;
        (self.file_name(name) == file_name).then_some(name)
    }
}

/// The name of the note that has the digest of a file.
pub(super) fn note_name(version: FileVersion) -> u128 {
    hash(version)
}

pub(super) struct Folder {
    path: PathBuf,
    limit: u64,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// The bytes that may be written before the folder is looked at again.
    room: u64,
    mapped: HashMap<u128, Weak<Mmap>>,
}

/// Files that go together: an entry with its note, or one other.
struct Item {
    paths: Vec<PathBuf>,
    bytes: u64,
    last_use: Option<SystemTime>,
    is_in_use: bool,
}

/// Kernels trust what an entry says, so only this user and the administrator may have been able to write it.
#[cfg(unix)]
fn is_trusted(file: &Metadata) -> bool {
    use std::os::unix::fs::MetadataExt;
    const OTHERS_MAY_WRITE: u32 = 0o022;
    // SAFETY: the call has no conditions.
    [0, unsafe { libc::geteuid() }].contains(&file.uid()) && file.mode() & OTHERS_MAY_WRITE == 0
}

#[cfg(not(unix))]
fn is_trusted(_: &Metadata) -> bool {
    true
}

impl Folder {
    pub fn open(path: &Path, limit: u64) -> Result<Self> {
        let mut builder = DirBuilder::new();
        #[cfg(unix)]
        std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
        let made = builder.recursive(true).create(path).and_then(|()| std::path::absolute(path));
        let path = made.map_err(|cause| Error::io(path, cause).at("cannot open the store of weights"))?;
        Ok(Self { path, limit, state: Mutex::default() })
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn read(&self, name: u128, kind: Kind) -> Option<File> {
        let path = self.path.join(kind.file_name(name));
        // Opening a pipe would wait for ever.
        let file = path.is_file().then(|| File::open(path))?.ok()?;
        is_trusted(&file.metadata().ok()?).then_some(file)
    }

    /// Whoever has the file mapped keeps it as it is.
    pub fn remove(&self, name: u128, kind: Kind) {
        let _ = fs::remove_file(self.path.join(kind.file_name(name)));
    }

    /// Spares an entry for as long as its mapping lives. A model that is larger than the limit would else push out its
    /// own first weights to make room for its last.
    pub fn note_use(&self, name: u128, mapping: &Arc<Mmap>) {
        self.state().mapped.insert(name, Arc::downgrade(mapping));
    }

    fn temporary(&self) -> io::Result<NamedTempFile> {
        tempfile::Builder::new().prefix(DRAFT).tempfile_in(&self.path)
    }

    /// A file for an entry of `bytes`, for which room has been made.
    pub fn draft(&self, bytes: u64) -> io::Result<NamedTempFile> {
        self.reserve(bytes.next_multiple_of(DISK_BLOCK) + DISK_BLOCK)?;
        self.temporary()
    }

    /// Makes a draft an entry. It fails if there is one, so that all processes map the same file.
    pub fn publish(&self, draft: NamedTempFile, name: u128) -> io::Result<File> {
        #[cfg(unix)]
        draft.as_file().set_permissions(std::os::unix::fs::PermissionsExt::from_mode(0o400))?;
        Ok(draft.persist_noclobber(self.path.join(Kind::Entry.file_name(name)))?)
    }

    pub fn write_note(&self, name: u128, contents: &[u8]) -> io::Result<()> {
        let mut draft = self.temporary()?;
        draft.write_all(contents)?;
        Ok(draft.persist(self.path.join(Kind::Note.file_name(name))).map(drop)?)
    }

    /// Deletes what was used longest ago until `bytes` more are within the limit, or else nothing.
    fn reserve(&self, bytes: u64) -> io::Result<()> {
        let mut state = self.state();
        if state.room < bytes {
            state.mapped.retain(|_, mapping| mapping.strong_count() > 0);
            let mut items = self.items(&state)?;
            let mut total: u64 = items.iter().map(|item| item.bytes).sum();
            let in_use: u64 = items.iter().filter(|item| item.is_in_use).map(|item| item.bytes).sum();
            let allowed = self.limit.checked_sub(bytes).filter(|&allowed| in_use <= allowed);
            let allowed = allowed.ok_or(io::ErrorKind::StorageFull)?;
            items.sort_by_key(|item| item.last_use);
            for item in items.iter().filter(|item| !item.is_in_use) {
                if total > allowed && item.paths.iter().try_for_each(fs::remove_file).is_ok() {
                    total -= item.bytes;
                }
            }
            let spare = allowed.checked_sub(total).ok_or(io::ErrorKind::StorageFull)?;
            state.room = bytes + spare.min(self.limit / SHARES);
        }
        state.room -= bytes;
        Ok(())
    }

    /// The store's own files. Any others in the folder are neither counted nor touched.
    fn items(&self, state: &State) -> io::Result<Vec<Item>> {
        let (mut entries, mut notes, mut items) = (Vec::new(), HashMap::new(), Vec::new());
        for file in fs::read_dir(&self.path)?.flatten() {
            let (Ok(file_name), Ok(metadata)) = (file.file_name().into_string(), file.metadata()) else { continue };
            let bytes = metadata.len().next_multiple_of(DISK_BLOCK);
            let item = Item { paths: vec![file.path()], bytes, last_use: metadata.modified().ok(), is_in_use: false };
            if let Some(name) = Kind::Entry.name_in(&file_name) {
                entries
                    .push((Item { is_in_use: state.mapped.contains_key(&name), ..item }, FileVersion::of(&metadata)));
            } else if let Some(name) = Kind::Note.name_in(&file_name) {
                notes.insert(name, item);
            } else if file_name.starts_with(DRAFT) {
                items.push(item);
            }
        }
        for (mut entry, version) in entries {
            if let Some(note) = notes.remove(&note_name(version)) {
                entry.paths.extend(note.paths);
                (entry.bytes, entry.last_use) = (entry.bytes + note.bytes, note.last_use);
            }
            items.push(entry);
        }
        items.extend(notes.into_values());
        Ok(items)
    }
}
