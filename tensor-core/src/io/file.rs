//! Opening and replacing files, with errors that name them.

use std::fs::File;
use std::io::{BufWriter, Write};
use std::path::{Path, PathBuf};

use super::draft::Draft;
use crate::{Error, Result};

/// Opens a file and parses it, within the default limits.
#[cfg(any(feature = "image", feature = "npy", feature = "safetensors"))]
pub(super) fn open<T>(path: &Path, parse: impl FnOnce(&crate::storage::StoredBytes) -> Result<T>) -> Result<T> {
    let bytes = crate::storage::StoredBytes::open(path)?;
    let parsed = crate::Limits::default().enforce(|| parse(&bytes));
    parsed.map_err(|error| match error {
        Error::Io { .. } => error,
        _ => wrong_file(&bytes.head()).unwrap_or(error).at(path.display().to_string()),
    })
}

/// Reads a whole file and parses it.
#[cfg(feature = "image")]
pub(super) fn load<T>(path: &Path, parse: impl FnOnce(crate::storage::SharedBytes) -> Result<T>) -> Result<T> {
    open(path, |bytes| parse(bytes.read()?))
}

/// The error for what a failed download or checkout leaves in a file's place: nothing, a web page or a Git LFS pointer.
/// The file's first bytes will do for `contents`.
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

pub(super) fn save(path: &Path, write: impl FnOnce(&mut BufWriter<&File>) -> std::io::Result<()>) -> Result<()> {
    Draft::write(path, &[], write)?.commit()
}

/// Writes a tensor's elements in row-major order. They are copied only if they do not lie so in host memory.
#[cfg(any(feature = "npy", feature = "safetensors"))]
pub(super) fn write_elements(tensor: &crate::Tensor, writer: &mut impl Write) -> std::io::Result<()> {
    let dense = tensor.dense_on_host().map_err(std::io::Error::other)?;
    writer.write_all(dense.dense_bytes().map_err(std::io::Error::other)?)
}

pub(super) fn folder_of(path: &Path) -> &Path {
    path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

/// `path`, and then where each symbolic link leads, up to the 40 links at which Linux gives up.
pub(super) fn links_from(path: &Path) -> impl Iterator<Item = PathBuf> {
    std::iter::successors(Some(path.to_owned()), |link| Some(folder_of(link).join(link.read_link().ok()?))).take(41)
}

/// The file that a save to `path` writes. It need not exist.
pub fn follow_links(path: &Path) -> PathBuf {
    links_from(path).last().unwrap_or_default()
}

/// Whether a save to one path replaces the file at the other, however they are spelled.
///
/// Two hard links are not the same in this sense, since a save gives the one name a new file and leaves the other.
pub fn is_same_file(a: &Path, b: &Path) -> bool {
    // This also sees through a folder that is mounted twice.
    #[cfg(unix)]
    if let (Ok(a), Ok(b)) = (a.metadata(), b.metadata()) {
        use std::os::unix::fs::MetadataExt;
        if a.nlink() == 1 {
            return a.is_file() && (a.dev(), a.ino()) == (b.dev(), b.ino());
        }
    }
    let real = |path: &Path| {
        let path = follow_links(path);
        path.canonicalize().ok().or_else(|| Some(folder_of(&path).canonicalize().ok()?.join(path.file_name()?)))
    };
    real(a).is_some_and(|a| Some(a) == real(b))
}

/// Fails if a save to `output` would replace one of `inputs`.
pub fn check_spares(output: &Path, inputs: &[PathBuf]) -> Result<()> {
    match inputs.iter().find(|input| input.is_file() && is_same_file(input, output)) {
        Some(input) => Err(Error::Argument(format!(
            "writing {} would destroy the input {}: choose another name",
            output.display(),
            input.display()
        ))),
        None => Ok(()),
    }
}

/// A parser's complaint as an [`Error::Format`].
#[cfg(any(feature = "image", feature = "npy", feature = "safetensors"))]
pub(super) fn malformed(cause: impl std::fmt::Display) -> Error {
    Error::Format(cause.to_string())
}
