//! Fetches files from the Hugging Face Hub, or from a mirror, into the cache that huggingface_hub uses.

use std::io::ErrorKind;
use std::path::{Component, Path, PathBuf};
use std::sync::{Mutex, PoisonError};
use std::{fmt, fs};

use hf_hub::{Cache, CacheRepo, Repo, RepoType};
use tensor_core::internal::{bail, ensure};
use tensor_onnx::ModelFile;

use crate::blob::{self, Description};
use crate::digest::{SHA1_DIGITS, is_hash};
use crate::http::{Request, under};
use crate::{Error, Result, settings};

/// What stands for the commit when a mirror names none: Git's own name for no commit, ending on a hash of the revision.
const NO_COMMIT: &str = "00000000000000000000000000000000";

/// One revision of a model repository on the Hugging Face Hub.
///
/// All its files come from one commit, even if the branch moves meanwhile.
pub struct Repository {
    name: String,
    revision: String,
    token: Option<String>,
    cache: CacheRepo,
    folder: PathBuf,
    is_offline: bool,
    updates: bool,
    /// That of the first file that was asked for.
    commit: Mutex<Option<String>>,
}

/// Splits `owner/repo/file` into the repository and the file's path within it.
pub fn split(address: &str) -> Result<(&str, &str)> {
    let Some((slash, _)) = address.match_indices('/').nth(1) else {
        bail!(Argument, "hf:{address} is not of the form hf:owner/repo/file");
    };
    check_parts(address)?;
    Ok((&address[..slash], &address[slash + 1..]))
}

/// Splits `owner/repo` or `owner/repo/folder` into the repository's name and the rest, which may be empty.
#[doc(hidden)]
pub fn split_folder(address: &str) -> (&str, &str) {
    address.split_at(address.match_indices('/').nth(1).map_or(address.len(), |(slash, _)| slash))
}

/// Makes sure that a name cannot lead out of the cache.
fn check_parts(name: &str) -> Result<()> {
    let is_plain = |part: &str| !matches!(part, "" | "." | "..") && !part.contains(['\\', ':']);
    ensure!(name.split('/').all(is_plain), Argument, "{name:?} is not a valid name on the Hub");
    Ok(())
}

/// The repository path of a data file that the model `file` names.
fn beside(file: &str, location: &str) -> Result<String> {
    let mut parts: Vec<&str> = file.split('/').collect();
    parts.pop();
    for component in Path::new(location).components() {
        match component {
            Component::CurDir => {}
            Component::Normal(part) => parts.extend(part.to_str()),
            _ => bail!(Format, "the external data {location:?} lies outside the model's folder"),
        }
    }
    Ok(parts.join("/"))
}

impl Repository {
    /// `name` is `owner/repo`. The default token is `HF_TOKEN`, or else the one that `hf auth login` stored.
    pub fn new(name: &str, revision: &str, token: Option<&str>) -> Result<Self> {
        [name, revision].into_iter().try_for_each(check_parts)?;
        let token = token.map(String::from).or_else(settings::token).map(|token| token.trim().to_owned());
        let (root, repo) = (settings::cache()?, Repo::with_revision(name.into(), RepoType::Model, revision.into()));
        Ok(Self {
            name: name.into(),
            revision: revision.into(),
            token: token.filter(|token| !token.is_empty()),
            folder: root.join(repo.folder_name()),
            cache: Cache::new(root).repo(repo),
            is_offline: settings::is_offline(),
            updates: false,
            commit: Mutex::new(is_hash(revision, SHA1_DIGITS).then(|| revision.into())),
        })
    }

    /// Whether to use only what is cached. `HF_HUB_OFFLINE` asks for that too.
    pub fn offline(self, is_offline: bool) -> Self {
        Self { is_offline: is_offline || settings::is_offline(), ..self }
    }

    /// Whether to ask where the branch is now, even if the cache has the file from an earlier commit.
    pub fn update(self, updates: bool) -> Self {
        Self { updates, ..self }
    }

    /// The local path of a file. One that is cached needs no network.
    pub fn file(&self, file: &str) -> Result<PathBuf> {
        check_parts(file)?;
        let cached = match &*self.commit.lock().unwrap_or_else(PoisonError::into_inner) {
            Some(commit) => Some(self.cache.pointer_path(commit).join(file)).filter(|path| path.is_file()),
            None => self.cache.get(file),
        };
        let path = cached.filter(|_| !self.updates).map_or_else(|| self.download(file), Ok)?;
        let snapshot = path.ancestors().nth(file.split('/').count()).and_then(Path::file_name).unwrap_or_default();
        self.commit.lock().unwrap_or_else(PoisonError::into_inner).get_or_insert(snapshot.to_string_lossy().into());
        Ok(path)
    }

    /// As [`Repository::file`], for a file that the repository may lack. The cache remembers that it does. Offline, only the
    /// cached files exist.
    pub fn find(&self, file: &str) -> Result<Option<PathBuf>> {
        check_parts(file)?;
        // huggingface_hub keeps the same marks.
        let mark = || self.pinned().map(|commit| self.folder.join(".no_exist").join(commit).join(file));
        if !self.updates && mark().is_some_and(|mark| mark.is_file()) {
            return Ok(None);
        }
        let error = match self.file(file) {
            Ok(path) => return Ok(Some(path)),
            Err(error) => error,
        };
        match error.root() {
            Error::Io { cause, .. } if cause.kind() == ErrorKind::NotFound => {}
            Error::Argument(_) if self.is_offline => return Ok(None),
            _ => return Err(error),
        }
        if let Some(mark) = mark() {
            // Without it, the next call only asks again.
            let _ = fs::create_dir_all(mark.parent().unwrap_or(&mark)).and_then(|()| fs::write(&mark, ""));
        }
        Ok(None)
    }

    /// The local path of an ONNX model, with its external data beside it.
    pub fn model(&self, file: &str) -> Result<PathBuf> {
        let was_cached = self.cache.get(file).is_some() && !self.updates;
        let model = self.file(file)?;
        let locations = || -> Result<Vec<String>> {
            ModelFile::open(&model)?.external_files().iter().map(|location| beside(file, location)).collect()
        };
        let data = locations()?;
        // Without commits, only fetching them together keeps a graph with its own weights.
        let has_no_commit = self.pinned().is_some_and(|commit| commit.starts_with(NO_COMMIT));
        if was_cached && has_no_commit && data.iter().any(|part| self.cache.get(part).is_none()) {
            self.download(file)?;
            return locations()?.iter().try_for_each(|part| self.download(part).map(drop)).map(|()| model);
        }
        data.iter().try_for_each(|part| self.file(part).map(drop)).map(|()| model)
    }

    fn pinned(&self) -> Option<String> {
        self.commit.lock().unwrap_or_else(PoisonError::into_inner).clone()
    }

    fn download(&self, file: &str) -> Result<PathBuf> {
        let (endpoint, pinned) = (settings::endpoint()?, self.pinned());
        let address = |commit: Option<&String>| {
            let revision = commit.filter(|commit| !commit.starts_with(NO_COMMIT)).unwrap_or(&self.revision);
            under(&endpoint, self.name.split('/').chain(["resolve", revision]).chain(file.split('/')))
        };
        let fetch = || {
            ensure!(!self.is_offline, Argument, "it is not cached, and the network is not to be used when offline");
            let description =
                Description::of(&Request { url: &address(pinned.as_ref())?, token: self.token.as_deref() })?;
            let unnamed =
                || format!("{NO_COMMIT}{:.8}", crate::digest::sha256(self.revision.as_bytes()).unwrap_or_default());
            let commit = pinned.clone().or(description.commit.clone()).unwrap_or_else(unnamed);
            let request = Request { url: &address(Some(&commit))?, token: self.token.as_deref() };
            let path = self.cache.pointer_path(&commit).join(file);
            blob::link(&blob::fetch(&self.folder, &request, &description, file)?, &path, file.split('/').count() + 1)?;
            if pinned.is_none() {
                self.cache.create_ref(&commit).map_err(|cause| Error::io(&self.folder, cause))?;
            }
            Ok(path)
        };
        fetch().map_err(|error: Error| error.at(format!("cannot fetch {file} of {} at {}", self.name, self.revision)))
    }
}

/// It leaves out the token.
impl fmt::Debug for Repository {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Repository({} at {})", self.name, self.revision)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_address_splits_after_the_repository() {
        assert_eq!(split("me/net/onnx/model.onnx").unwrap(), ("me/net", "onnx/model.onnx"));
        for bad in ["me/net", "me/net/", "me//model.onnx", "me/net/../model.onnx"] {
            assert!(split(bad).is_err(), "{bad}");
        }
    }

    #[test]
    fn external_data_stays_in_the_models_folder() {
        assert_eq!(beside("onnx/model.onnx", "./data/w.bin").unwrap(), "onnx/data/w.bin");
        assert_eq!(beside("model.onnx", "w.bin").unwrap(), "w.bin");
        assert!(beside("onnx/model.onnx", "../w.bin").is_err());
        assert!(beside("onnx/model.onnx", "/w.bin").is_err());
    }
}
