//! Opening and replacing files, with errors that name them.

use std::fs::File;
use std::io::{BufWriter, Write};
use std::path::Path;

use crate::{Error, Result};

/// Maps a file and parses it.
#[cfg(any(feature = "image", feature = "npy", feature = "safetensors"))]
pub(super) fn load<T>(path: &Path, parse: impl FnOnce(crate::storage::SharedBytes) -> Result<T>) -> Result<T> {
    parse(crate::storage::SharedBytes::map(path)?).map_err(|error| error.at(path.display().to_string()))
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
        // Made by hand, the file gets the usual permissions rather than a temporary file's.
        let draft = tempfile::Builder::new().make_in(path.parent().unwrap_or(path), |name| File::create_new(name))?;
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
