//! Lists and fetches the models of an ONNX Model Zoo manifest, into a cache under `ONNX_HOME`.

use std::env;
use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{self, PathBuf};

use ring::digest::{self, SHA256};
use serde_json::Value;
use tensor_core::internal::{bail, ensure};
use url::Url;

use crate::download::{Download, home, under};
use crate::{Error, Result};

const MANIFEST: &str = "https://raw.githubusercontent.com/onnx/models/main/ONNX_HUB_MANIFEST.json";

/// The zoo keeps its models in Git LFS, which GitHub serves from another host than the manifest.
const FILES: &str = "https://media.githubusercontent.com/media/onnx/models/main/";

/// A hundred times the size of the zoo's own manifest.
const MAX_MANIFEST_BYTES: u64 = 64 << 20;

/// A model zoo: a manifest, and the place that its paths are relative to.
#[derive(Debug)]
pub struct Zoo {
    manifest: Url,
    files: Url,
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

fn hexadecimal(digest: digest::Digest) -> String {
    digest.as_ref().iter().map(|byte| format!("{byte:02x}")).collect()
}

fn sha256(mut source: impl Read) -> io::Result<String> {
    let (mut hash, mut buffer) = (digest::Context::new(&SHA256), vec![0; 1 << 16]);
    loop {
        match source.read(&mut buffer)? {
            0 => return Ok(hexadecimal(hash.finish())),
            count => hash.update(&buffer[..count]),
        }
    }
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
        let files = files.or(manifest.is_none().then_some(FILES));
        let manifest = address(manifest.as_deref().unwrap_or(MANIFEST))?;
        let folder = home("ONNX_HOME", ".cache/onnx")?.join("tensor");
        let files = match files {
            Some(files) => address(files)?,
            None => {
                manifest.join(".").map_err(|cause| Error::Argument(format!("{manifest} is in no folder: {cause}")))?
            }
        };
        Ok(Self { manifest, files, folder, is_offline: false, on_stale: |_| {} })
    }

    /// Whether to use only what is cached.
    pub fn offline(self, is_offline: bool) -> Self {
        Self { is_offline, ..self }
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
        let name = hexadecimal(digest::digest(&SHA256, self.manifest.as_str().as_bytes()));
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
            let mut download = Download::new(&self.manifest, None, MAX_MANIFEST_BYTES, &path)?;
            let listings = listings(&download.read(|file| io::read_to_string(file))?)?;
            download.keep().map(|()| listings)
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
        let is_digest = listing.sha256.len() == 64 && listing.sha256.bytes().all(|byte| byte.is_ascii_hexdigit());
        ensure!(is_digest, Format, "the manifest gives no SHA-256 for {:?}", listing.name);
        let path = self.folder.join(format!("{}.onnx", listing.sha256));
        let is_sound = File::open(&path).and_then(sha256).is_ok_and(|found| found == listing.sha256);
        Ok((path, is_sound))
    }

    /// The local path of a model, whose SHA-256 has been checked. One that is cached needs no network.
    pub fn model(&self, name: &str, opset: Option<i64>) -> Result<PathBuf> {
        if let Ok((path, true)) = self.cached_listings().and_then(|all| self.place(&choose(all, name, opset)?)) {
            return Ok(path);
        }
        let listing = choose(self.list()?, name, opset)?;
        let (path, is_sound) = self.place(&listing)?;
        let fetch = || {
            ensure!(!self.is_offline, Argument, "no sound copy is cached, and the network is not to be used");
            ensure!(listing.path.split('/').all(|part| part != ".."), Format, "its path leads out of the zoo");
            let url = under(&self.files, listing.path.split('/'))?;
            let mut download = Download::new(&url, None, listing.bytes.unwrap_or(u64::MAX), &path)?;
            let found = download.read(|file| sha256(file))?;
            ensure!(
                found == listing.sha256,
                Format,
                "its SHA-256 is {found}, but the manifest says {}",
                listing.sha256
            );
            download.keep()
        };
        if !is_sound {
            fetch().map_err(|error| error.at(format!("cannot fetch {:?}", listing.path)))?;
        }
        Ok(path)
    }
}
