//! Opening and replacing files, with errors that name them.

use std::fs::File;
use std::io::{BufWriter, Write};
use std::path::Path;

use crate::{Error, Result};

/// Maps a file and parses it.
#[cfg(any(feature = "image", feature = "npy", feature = "safetensors"))]
pub(super) fn load<T>(path: &Path, parse: impl FnOnce(crate::storage::SharedBytes) -> Result<T>) -> Result<T> {
    let bytes = crate::storage::SharedBytes::map(path)?;
    let parsed = crate::Limits::default().enforce(|| parse(bytes.clone()));
    parsed.map_err(|error| wrong_file(bytes.as_ref()).unwrap_or(error).at(path.display().to_string()))
}

/// The error for what a failed download or checkout leaves in a file's place: nothing, a web page or a Git LFS pointer.
pub fn wrong_file(contents: &[u8]) -> Option<Error> {
    let start = contents[..contents.len().min(256)].to_ascii_lowercase();
    let start = start.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&start).trim_ascii_start();
    let cause = if contents.is_empty() {
        "the file is empty: was its download cut off?"
    } else if start.starts_with(b"version https://git-lfs.") {
        "this is a Git LFS pointer, not the file that it stands for: fetch that with `git lfs pull`"
    } else if ["<!doctype html", "<html", "<head", "<body"].iter().any(|tag| start.starts_with(tag.as_bytes())) {
        "this is an HTML page: download the raw file, not the page that shows it"
    } else {
        return None;
    };
    Some(Error::Format(cause.into()))
}

/// Replaces a file atomically: after a crash or a full disk it is either the old one or the new one.
pub fn write_file(path: impl AsRef<Path>, contents: &[u8]) -> Result<()> {
    save(path.as_ref(), |writer| writer.write_all(contents))
}

/// As [`write_file`], for contents that are too large to hold in memory at once.
pub fn write_file_with(
    path: impl AsRef<Path>,
    write: impl FnOnce(&mut dyn Write) -> std::io::Result<()>,
) -> Result<()> {
    save(path.as_ref(), |writer| write(writer))
}

/// Writes a file beside `path`, then gives it that name.
pub(super) fn save(path: &Path, write: impl FnOnce(&mut BufWriter<&File>) -> std::io::Result<()>) -> Result<()> {
    let replace = || {
        let old = path.metadata().ok();
        if old.as_ref().is_some_and(|old| !old.is_file()) {
            // A device or a pipe, such as /dev/stdout, has nothing to keep whole and must not be replaced.
            let stream = File::options().write(true).open(path)?;
            let mut writer = BufWriter::new(&stream);
            return write(&mut writer).and_then(|()| writer.flush());
        }
        // Made by hand, the file gets the usual permissions rather than a temporary file's.
        let draft = tempfile::Builder::new().make_in(path.parent().unwrap_or(path), |name| File::create_new(name))?;
        if let Some(old) = old {
            // Not every file system has permissions.
            let _ = draft.as_file().set_permissions(old.permissions());
        }
        let mut writer = BufWriter::new(draft.as_file());
        write(&mut writer)?;
        writer.flush()?;
        drop(writer);
        draft.as_file().sync_all()?;
        draft.persist(path)?;
        Ok(())
    };
    replace().map_err(|cause| Error::io(path, cause))
}

/// A parser's complaint as an [`Error::Format`].
#[cfg(any(feature = "image", feature = "npy", feature = "safetensors"))]
pub(super) fn malformed(cause: impl std::fmt::Display) -> Error {
    Error::Format(cause.to_string())
}
