//! The ONNX Model Zoo, whose models are on the Hub, and other zoos that have a manifest in its format.

use std::env;
use std::fs::{self, File};
use std::io::{self, ErrorKind, Seek};
use std::path::{self, Path, PathBuf};

use serde_json::Value;
use tensor_core::internal::{bail, ensure, write_file, write_file_with};
use url::Url;

use crate::digest::{SHA256_DIGITS, is_hash, sha256};
use crate::http::{Request, under};
use crate::{Error, Repository, Result, settings};

const MANIFEST: &str = "https://raw.githubusercontent.com/onnx/models/main/ONNX_HUB_MANIFEST.json";

/// Where the ONNX Model Zoo's files are on the Hub. Each has a repository of its own name.
const ORGANISATION: &str = "onnxmodelzoo";

/// A hundred times the size of the zoo's own manifest.
const MAX_MANIFEST_BYTES: u64 = 64 << 20;

/// A model zoo: a manifest, and the place that its paths are relative to.
#[derive(Debug)]
pub struct Zoo {
    manifest: Url,
    /// `None` for the Hub.
    files: Option<Url>,
    folder: PathBuf,
    is_offline: bool,
    on_stale: fn(&Error),
}

/// One model of a manifest, at one opset.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Listing {
    /// The name, which several opsets may share.
    pub name: String,
    /// The opset of the default domain.
    pub opset: i64,
    /// The size of the file, if the manifest gives it.
    pub bytes: Option<u64>,
    /// Such as `vision` or `classification`.
    pub tags: Vec<String>,
    path: String,
    sha256: String,
}

/// Downloads into a file that has no name, and so vanishes even if the process is killed.
fn download(url: &Url, limit: u64, folder: &Path, name: &str) -> Result<File> {
    let file = fs::create_dir_all(folder).and_then(|()| tempfile::tempfile_in(folder));
    let file = file.map_err(|cause| Error::io(folder, cause))?;
    Request { url, token: None }.download(&file, limit, name).map(|()| file)
}

/// A web address, or else a local path.
fn address(text: &str) -> Result<Url> {
    if text.contains("://") {
        return Url::parse(text).map_err(|cause| Error::Argument(format!("{text:?} is not a valid address: {cause}")));
    }
    let url = path::absolute(text).ok().and_then(|path| Url::from_file_path(path).ok());
    url.ok_or_else(|| Error::Argument(format!("{text:?} is not a valid path")))
}

fn listings(manifest: &str) -> Result<Vec<Listing>> {
    let entries: Vec<Value> = serde_json::from_str(manifest.trim_start_matches('\u{feff}'))
        .map_err(|cause| Error::Format(format!("it is not a JSON list: {cause}")))?;
    let listing = |entry: &Value| {
        let metadata = &entry["metadata"];
        Some(Listing {
            name: entry["model"].as_str()?.into(),
            opset: entry["opset_version"].as_i64()?,
            path: entry["model_path"].as_str()?.into(),
            sha256: metadata["model_sha"].as_str().unwrap_or_default().to_ascii_lowercase(),
            bytes: metadata["model_bytes"].as_u64(),
            tags: metadata["tags"]
                .as_array()
                .into_iter()
                .flatten()
                .filter_map(|tag| Some(tag.as_str()?.into()))
                .collect(),
        })
    };
    let lacking = |index| Error::Format(format!("entry {index} needs model, model_path and opset_version"));
    entries.iter().enumerate().map(|(index, entry)| listing(entry).ok_or_else(|| lacking(index))).collect()
}

/// The model of this name, at `opset` or else at its newest.
fn choose(listings: Vec<Listing>, name: &str, opset: Option<i64>) -> Result<Listing> {
    let named: Vec<Listing> = listings.into_iter().filter(|listing| listing.name.eq_ignore_ascii_case(name)).collect();
    let opsets: Vec<i64> = named.iter().map(|listing| listing.opset).collect();
    match named
        .into_iter()
        .filter(|listing| opset.is_none_or(|opset| opset == listing.opset))
        .max_by_key(|listing| listing.opset)
    {
        Some(listing) => Ok(listing),
        None if opsets.is_empty() => bail!(Argument, "the manifest has no model named {name:?}"),
        None => bail!(Argument, "the manifest has {name:?} only at the opsets {opsets:?}"),
    }
}

impl Zoo {
    /// Each is an address or a path. The default manifest is `ONNX_HUB_MANIFEST`, or else the ONNX Model Zoo's.
    /// By default the files are beside the manifest.
    pub fn new(manifest: Option<&str>, files: Option<&str>) -> Result<Self> {
        let manifest = manifest.map(String::from).or_else(|| env::var("ONNX_HUB_MANIFEST").ok());
        let is_on_hub = manifest.is_none();
        let manifest = address(manifest.as_deref().unwrap_or(MANIFEST))?;
        let folder = settings::home("ONNX_HOME", "onnx")?.join("tensor");
        let beside =
            || manifest.join(".").map_err(|cause| Error::Argument(format!("{manifest} is in no folder: {cause}")));
        let files = files.map(address).or_else(|| (!is_on_hub).then(beside)).transpose()?;
        Ok(Self { manifest, files, folder, is_offline: false, on_stale: |_| {} }.offline(false))
    }

    /// Whether to use only what is cached. For the ONNX Model Zoo, `HF_HUB_OFFLINE` asks for that too.
    pub fn offline(self, is_offline: bool) -> Self {
        Self { is_offline: is_offline || (self.files.is_none() && settings::is_offline()), ..self }
    }

    /// Sets what is told the reason when the manifest cannot be fetched, and its cached copy is used instead.
    pub fn on_stale(self, on_stale: fn(&Error)) -> Self {
        Self { on_stale, ..self }
    }

    /// The manifest's path, if it is a file on this machine.
    pub fn local_manifest(&self) -> Option<PathBuf> {
        self.manifest.to_file_path().ok().filter(|_| self.manifest.scheme() == "file")
    }

    fn cached_manifest(&self) -> PathBuf {
        let name = sha256(self.manifest.as_str().as_bytes()).unwrap_or_default();
        self.folder.join(format!("{name}.json"))
    }

    fn cached_listings(&self) -> Result<Vec<Listing>> {
        let path = self.cached_manifest();
        listings(&fs::read_to_string(&path).map_err(|cause| Error::io(path, cause))?)
    }

    /// The models of the manifest: as it is now or, if it cannot be had, as it was last.
    pub fn list(&self) -> Result<Vec<Listing>> {
        let fetch = || {
            ensure!(!self.is_offline, Argument, "it is not cached, and the network is not to be used");
            let path = self.cached_manifest();
            let text = io::read_to_string(download(&self.manifest, MAX_MANIFEST_BYTES, &self.folder, "manifest")?);
            let text = text.map_err(|cause| Error::io(&path, cause))?;
            let listings = listings(&text)?;
            write_file(&path, text.as_bytes()).map(|()| listings)
        };
        fetch().or_else(|error| match self.cached_listings() {
            Ok(listings) if self.is_offline => Ok(listings),
            Ok(listings) => {
                (self.on_stale)(&error);
                Ok(listings)
            }
            Err(_) => Err(error.at(format!("cannot read the manifest {}", self.manifest))),
        })
    }

    /// Where a model is kept, and whether it is there with the right contents.
    fn place(&self, listing: &Listing) -> Result<(PathBuf, bool)> {
        ensure!(
            is_hash(&listing.sha256, SHA256_DIGITS),
            Format,
            "the manifest gives no SHA-256 for {:?}",
            listing.name
        );
        let path = self.folder.join(format!("{}.onnx", listing.sha256));
        let is_sound = File::open(&path).and_then(sha256).is_ok_and(|found| found == listing.sha256);
        Ok((path, is_sound))
    }

    /// The local path of a model, whose SHA-256 has been checked. One that is cached needs no network.
    ///
    /// The name is one of the manifest's or, for the ONNX Model Zoo, that of a repository of `onnxmodelzoo` on the Hub.
    pub fn model(&self, name: &str, opset: Option<i64>) -> Result<PathBuf> {
        let known = self.cached_listings().and_then(|all| choose(all, name, opset));
        if let Some((path, true)) = known.as_ref().ok().and_then(|listing| self.place(listing).ok()) {
            return Ok(path);
        }
        let Some(files) = &self.files else { return self.on_hub(name, opset, known.ok()) };
        let listing = choose(self.list()?, name, opset)?;
        let (path, is_sound) = self.place(&listing)?;
        let fetch = || {
            ensure!(!self.is_offline, Argument, "no sound copy is cached, and the network is not to be used");
            ensure!(listing.path.split('/').all(|part| part != ".."), Format, "its path leads out of the zoo");
            let url = under(files, listing.path.split('/'))?;
            let mut file = download(&url, listing.bytes.unwrap_or(u64::MAX), &self.folder, &listing.name)?;
            let found = sha256(&file).map_err(|cause| Error::io(&path, cause))?;
            ensure!(
                found == listing.sha256,
                Format,
                "its SHA-256 is {found}, but the manifest says {}",
                listing.sha256
            );
            write_file_with(&path, |out| file.rewind().and_then(|()| io::copy(&mut file, out)).map(drop))
        };
        if !is_sound {
            fetch().map_err(|error| error.at(format!("cannot fetch {:?}", listing.path)))?;
        }
        Ok(path)
    }

    fn on_hub(&self, name: &str, opset: Option<i64>, known: Option<Listing>) -> Result<PathBuf> {
        let fetch = |name: &str| {
            let repository = Repository::new(&format!("{ORGANISATION}/{name}"), "main", None)?;
            repository.offline(self.is_offline).model(&format!("{name}.onnx"))
        };
        let listed =
            |listing: Listing| fetch(listing.path.rsplit('/').next().unwrap_or(name).trim_end_matches(".onnx"));
        let look_up = || choose(self.list()?, name, opset);
        if known.is_some() || opset.is_some() {
            return listed(known.map_or_else(look_up, Ok)?);
        }
        // To a stranger, the Hub calls a repository that does not exist private.
        fetch(name).or_else(|error| match error.root() {
            Error::Io { cause, .. } if matches!(cause.kind(), ErrorKind::NotFound | ErrorKind::PermissionDenied) => {
                look_up().map_or(Err(error), listed)
            }
            _ => Err(error),
        })
    }
}
