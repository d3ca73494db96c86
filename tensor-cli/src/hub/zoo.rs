//! Lists and fetches the models of an ONNX Model Zoo manifest, into a cache under `ONNX_HOME`.

use std::env;
use std::fs::File;
use std::io::{self, Read};
use std::path::{self, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use ring::digest::{self, SHA256};
use serde_json::Value;
use url::Url;

use super::download::Download;

const MANIFEST: &str = "https://raw.githubusercontent.com/onnx/models/main/ONNX_HUB_MANIFEST.json";

/// The zoo keeps its models in Git LFS, which GitHub serves from another host than the manifest.
const FILES: &str = "https://media.githubusercontent.com/media/onnx/models/main/";

/// A hundred times the size of the zoo's own manifest.
const MAX_MANIFEST_BYTES: u64 = 64 << 20;

/// A manifest, and the place that its paths are relative to.
pub struct Zoo {
    manifest: Url,
    files: Url,
    folder: PathBuf,
    is_offline: bool,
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

fn sha256(mut source: impl Read) -> io::Result<String> {
    let (mut hash, mut buffer) = (digest::Context::new(&SHA256), vec![0; 1 << 16]);
    loop {
        match source.read(&mut buffer)? {
            0 => return Ok(hash.finish().as_ref().iter().map(|byte| format!("{byte:02x}")).collect()),
            count => hash.update(&buffer[..count]),
        }
    }
}

/// A web address, or else a local path.
fn address(text: &str) -> Result<Url> {
    if text.contains("://") {
        return Url::parse(text).with_context(|| format!("{text:?} is not a valid address"));
    }
    Url::from_file_path(path::absolute(text)?).ok().with_context(|| format!("{text:?} is not a valid path"))
}

fn listings(source: impl Read) -> Result<Vec<Listing>> {
    let text = io::read_to_string(source)?;
    let entries: Vec<Value> =
        serde_json::from_str(text.trim_start_matches('\u{feff}')).context("it is not a JSON list")?;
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
    let numbered = entries.iter().enumerate();
    numbered
        .map(|(index, entry)| {
            listing(entry).with_context(|| format!("entry {index} needs model, model_path and opset_version"))
        })
        .collect()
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
        None if opsets.is_empty() => bail!("the manifest has no model named {name:?}"),
        None => bail!("the manifest has {name:?} only at the opsets {opsets:?}"),
    }
}

impl Zoo {
    /// Each is an address or a path. The default manifest is `ONNX_HUB_MANIFEST`, or else the ONNX Model Zoo's.
    /// By default the files are beside the manifest.
    pub fn new(manifest: Option<&str>, files: Option<&str>) -> Result<Self> {
        let manifest = manifest.map(String::from).or_else(|| env::var("ONNX_HUB_MANIFEST").ok());
        let files = files.or(manifest.is_none().then_some(FILES));
        let manifest = address(manifest.as_deref().unwrap_or(MANIFEST))?;
        let home = env::var_os("ONNX_HOME").map(PathBuf::from).or_else(|| Some(env::home_dir()?.join(".cache/onnx")));
        let folder = home.context("there is no home folder to keep downloads in: set ONNX_HOME")?.join("tensor");
        let files = files.map_or_else(|| Ok(manifest.join(".")?), address)?;
        Ok(Self { manifest, files, folder, is_offline: false })
    }

    /// Whether to use only what is cached.
    pub fn offline(self, is_offline: bool) -> Self {
        Self { is_offline, ..self }
    }

    /// The manifest's path, if it is a file on this machine.
    pub fn local_manifest(&self) -> Option<PathBuf> {
        self.manifest.to_file_path().ok().filter(|_| self.manifest.scheme() == "file")
    }

    fn cached_manifest(&self) -> Result<PathBuf> {
        Ok(self.folder.join(format!("{}.json", sha256(self.manifest.as_str().as_bytes())?)))
    }

    fn cached_listings(&self) -> Result<Vec<Listing>> {
        listings(File::open(self.cached_manifest()?)?)
    }

    /// The models of the manifest: as it is now or, if it cannot be had, as it was last.
    pub fn list(&self) -> Result<Vec<Listing>> {
        let fetch = || {
            ensure!(!self.is_offline, "it is not cached, and the network is not to be used");
            let path = self.cached_manifest()?;
            let mut download = Download::new(&self.manifest, None, MAX_MANIFEST_BYTES, &path)?;
            let listings = listings(download.contents()?)?;
            download.keep().map(|()| listings)
        };
        fetch().or_else(|error| match self.cached_listings() {
            Ok(listings) if self.is_offline => Ok(listings),
            Ok(listings) => {
                crate::terminal::report(format_args!("warning: using the cached manifest: {error:#}"));
                Ok(listings)
            }
            Err(_) => Err(error.context(format!("cannot read the manifest {}", self.manifest))),
        })
    }

    /// Where a model is kept, and whether it is there with the right contents.
    fn place(&self, listing: &Listing) -> Result<(PathBuf, bool)> {
        let is_digest = listing.sha256.len() == 64 && listing.sha256.bytes().all(|byte| byte.is_ascii_hexdigit());
        ensure!(is_digest, "the manifest gives no SHA-256 for {:?}", listing.name);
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
            ensure!(!self.is_offline, "no sound copy is cached, and the network is not to be used");
            let (mut url, parts) = (self.files.clone(), listing.path.split('/'));
            ensure!(parts.clone().all(|part| part != ".."), "its path leads out of the zoo");
            url.path_segments_mut().ok().context("the zoo's address has no path")?.pop_if_empty().extend(parts);
            let mut download = Download::new(&url, None, listing.bytes.unwrap_or(u64::MAX), &path)?;
            let found = sha256(download.contents()?)?;
            ensure!(found == listing.sha256, "its SHA-256 is {found}, but the manifest says {}", listing.sha256);
            download.keep()
        };
        if !is_sound {
            fetch().with_context(|| format!("cannot fetch {:?}", listing.path))?;
        }
        Ok(path)
    }
}
