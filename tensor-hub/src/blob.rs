//! The contents of one file in huggingface_hub's cache. They lie in the repository's `blobs` under their hash, and each
//! commit's folder in `snapshots` links to them.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Read};
use std::path::{Path, PathBuf};

use tensor_core::internal::{bail, ensure};

use crate::digest::{SHA1_DIGITS, SHA256_DIGITS, has_hash, is_hash, sha256};
use crate::http::Request;
use crate::{Error, Result};

/// What a server says of a file. A plain web server that serves as a mirror may say nothing.
#[derive(Default)]
pub(crate) struct Description {
    pub commit: Option<String>,
    hash: Option<String>,
    size: Option<u64>,
}

impl Description {
    pub fn of(request: &Request) -> Result<Self> {
        if request.url.scheme() == "file" {
            return Ok(Self::default());
        }
        // The Hub describes a large file in its redirect to the server that has it.
        let answers = match request.answers("HEAD", 0, false) {
            Err(cause) if cause.kind() == ErrorKind::Unsupported => request.answers("GET", 0, false),
            answers => answers,
        };
        let answers = answers.map_err(|cause| Error::io(request.url.as_str(), cause))?;
        let first = |name: &str| answers.iter().find_map(|answer| answer.header(name));
        let own = |name: &str| answers.last().filter(|answer| answer.status() == 200)?.header(name);
        let tag = first("X-Linked-Etag").or(own("ETag")).map(|tag| tag.trim_start_matches("W/").trim_matches('"'));
        Ok(Self {
            // Both become paths, so nothing but a hash will do.
            commit: first("X-Repo-Commit").filter(|commit| is_hash(commit, SHA1_DIGITS)).map(String::from),
            hash: tag.filter(|tag| is_hash(tag, SHA1_DIGITS) || is_hash(tag, SHA256_DIGITS)).map(String::from),
            size: first("X-Linked-Size")
                .or(own("Content-Length"))
                .and_then(|size| size.parse().ok())
                .filter(|&size| size > 0),
        })
    }
}

/// Makes a path's folder, does something there, and blames the path if that fails.
fn at<T>(path: &Path, action: impl FnOnce(&Path) -> io::Result<T>) -> Result<T> {
    fs::create_dir_all(path.parent().unwrap_or(path))
        .and_then(|()| action(path))
        .map_err(|cause| Error::io(path, cause))
}

/// The blob of the file `name`, which is downloaded unless it is there. `folder` is the repository's.
pub(crate) fn fetch(folder: &Path, request: &Request, description: &Description, name: &str) -> Result<PathBuf> {
    let stem = description.hash.clone().map_or_else(|| sha256(name.as_bytes()), Ok);
    let stem = stem.map_err(|cause| Error::io(name, cause))?;
    let blob = |name: &str| folder.join("blobs").join(name);
    // huggingface_hub takes the same lock.
    let locks = folder.with_file_name(".locks").join(folder.file_name().unwrap_or_default());
    let _lock =
        at(&locks.join(format!("{stem}.lock")), |path| File::create(path).and_then(|lock| lock.lock().map(|()| lock)))?;
    if description.hash.is_some() && blob(&stem).is_file() {
        return Ok(blob(&stem));
    }

    // Only a hash can show that an earlier attempt's part is of the same file.
    let (draft, is_resumed) = (blob(&format!("{stem}.incomplete")), description.hash.is_some());
    let file = at(&draft, |path| File::options().read(true).write(true).create(true).truncate(!is_resumed).open(path))?;
    let len = || file.metadata().map_or(0, |metadata| metadata.len());
    let download = || match description.size {
        Some(size) if len() >= size => Ok(()),
        size => request.download(&file, size.unwrap_or(u64::MAX), name),
    };
    let had_part = len() > 0;
    let outcome = download().map(|()| checked_name(&file, description, name));
    let checked = match outcome {
        // What was there may have been the damaged part.
        Ok(Err(_)) if had_part => {
            at(&draft, |_| file.set_len(0))?;
            download().and_then(|()| checked_name(&file, description, name))
        }
        Err(error) if is_resumed && len() > 0 && description.size.is_some_and(|size| len() < size) => {
            return Err(error);
        }
        outcome => outcome.flatten(),
    };
    let whole = blob(&checked.inspect_err(|_| drop(fs::remove_file(&draft)))?);
    at(&whole, |path| file.sync_all().and_then(|()| fs::rename(&draft, path)))?;
    Ok(whole)
}

/// The name that a whole download is kept under, if it is the file that was asked for.
fn checked_name(mut file: &File, description: &Description, name: &str) -> Result<String> {
    let (failed, mut head) = (|cause| Error::io(name, cause), Vec::new());
    io::Seek::rewind(&mut file).and_then(|()| file.take(256).read_to_end(&mut head)).map_err(failed)?;
    let start = head.trim_ascii_start().to_ascii_lowercase();
    let is_page = (start.starts_with(b"<!doctype html") || start.starts_with(b"<html")) && !name.ends_with(".html");
    match &description.hash {
        Some(hash) if has_hash(file, hash).map_err(failed)? => Ok(hash.clone()),
        _ if is_page => bail!(Format, "the server sent an HTML page in its place, as a proxy or a login portal may"),
        Some(hash) => bail!(Format, "what arrived does not have the hash {hash}, which the server gave for it"),
        None => {
            let len = file.metadata().map_err(failed)?.len();
            ensure!(description.size.is_none_or(|size| size == len), Format, "it broke off after {len} bytes");
            io::Seek::rewind(&mut file).and_then(|()| sha256(file)).map_err(failed)
        }
    }
}

/// Makes `path` lead to a blob. It lies `depth` folders below the repository's.
pub(crate) fn link(blob: &Path, path: &Path, depth: usize) -> Result<()> {
    let relative = Path::new(&"../".repeat(depth)).join("blobs").join(blob.file_name().unwrap_or_default());
    at(path, |path| {
        let staging = tempfile::tempdir_in(path.parent().unwrap_or(path))?;
        let draft = staging.path().join("link");
        #[cfg(unix)]
        let linked = std::os::unix::fs::symlink(relative, &draft);
        // Elsewhere, making a symbolic link takes a privilege.
        #[cfg(not(unix))]
        let linked = fs::hard_link(blob, &draft).map(|()| drop(relative));
        linked.or_else(|_| fs::copy(blob, &draft).map(drop)).and_then(|()| fs::rename(draft, path))
    })
}
