//! A file that is read piece by piece, and that notices when it is changed meanwhile.

use std::fs::{File, Metadata};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};

use super::version::FileVersion;

/// One version of a file. It can still be read after its path was given to another file, but not after it was written to.
pub(super) struct OpenFile {
    pub path: PathBuf,
    /// `None` if the file is opened anew for each read.
    handle: Option<File>,
    /// How the file looked when it was last found unchanged.
    seen: Mutex<Metadata>,
}

impl OpenFile {
    /// The file and its length.
    pub fn open(path: &Path, stays_open: bool) -> io::Result<(Self, u64)> {
        let file = File::open(path)?;
        let seen = file.metadata()?;
        if seen.is_dir() {
            return Err(io::ErrorKind::IsADirectory.into());
        }
        if !seen.is_file() {
            return Err(io::Error::other("this is a pipe or a device: copy its contents to a file first"));
        }
        let (path, len) = (std::path::absolute(path)?, seen.len());
        Ok((Self { path, handle: stays_open.then_some(file), seen: Mutex::new(seen) }, len))
    }

    pub fn version(&self) -> FileVersion {
        FileVersion::of(&self.seen.lock().unwrap_or_else(PoisonError::into_inner))
    }

    /// Fills `target` from `offset` on, with the bytes that the file had when it was opened.
    pub fn read_at(&self, offset: u64, target: &mut [u8]) -> io::Result<()> {
        let file = match &self.handle {
            Some(file) => file,
            None => &File::open(&self.path)?,
        };
        let read = read_exact_at(file, offset, target);
        // A writer updates the file's times before its bytes, so looking afterwards also catches one that is under way.
        let mut seen = self.seen.lock().unwrap_or_else(PoisonError::into_inner);
        let now = file.metadata()?;
        if now.len() != seen.len() || now.modified().ok() != seen.modified().ok() || self.was_rewritten(&seen, &now) {
            return Err(io::Error::other("the file has changed since it was opened: load it again"));
        }
        *seen = now;
        read
    }

    /// Whether the contents are others although the length and the time of modification are the same, as after `cp -p`.
    ///
    /// No program can set the time of the last change back. But a new name, mode or owner moves it too, and is harmless.
    #[cfg(unix)]
    fn was_rewritten(&self, seen: &Metadata, now: &Metadata) -> bool {
        use std::os::unix::fs::MetadataExt;

        let identity = |file: &Metadata| (file.dev(), file.ino());
        let changed_at = |file: &Metadata| (file.ctime(), file.ctime_nsec());
        let attributes = |file: &Metadata| (file.nlink(), file.mode(), file.uid(), file.gid());
        let was_moved = || !self.path.metadata().is_ok_and(|named| identity(&named) == identity(now));
        identity(now) != identity(seen)
            || (changed_at(now) != changed_at(seen) && attributes(now) == attributes(seen) && !was_moved())
    }

    #[cfg(not(unix))]
    fn was_rewritten(&self, seen: &Metadata, now: &Metadata) -> bool {
        now.created().ok() != seen.created().ok()
    }
}

#[cfg(unix)]
fn read_exact_at(file: &File, offset: u64, target: &mut [u8]) -> io::Result<()> {
    std::os::unix::fs::FileExt::read_exact_at(file, target, offset)
}

#[cfg(not(unix))]
fn read_exact_at(mut file: &File, offset: u64, target: &mut [u8]) -> io::Result<()> {
    use std::io::{Read, Seek, SeekFrom};

    /// Threads share a file's position.
    static SEEKING: Mutex<()> = Mutex::new(());
    let _alone = SEEKING.lock().unwrap_or_else(PoisonError::into_inner);
    file.seek(SeekFrom::Start(offset))?;
    file.read_exact(target)
}
