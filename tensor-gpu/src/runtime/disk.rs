//! The cache on disk: a file for each compiled shader and each tuned choice.
//!
//! A file's name is a hash of what it holds, the adapter and the driver. It starts with a checksum, and its time is that
//! of its last use. The cache only saves time, so a file that is damaged or cannot be written is passed over.

use std::hash::Hash;
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::time::{Duration, SystemTime};
use std::{env, fs, io};

use rustc_hash::FxHashMap;
use siphasher::sip128::{Hasher128, SipHasher13};
use tensor_core::{Error, Result};

use super::lock;
use crate::Options;

const EXTENSION: &str = "tensor-gpu";

/// Where shaders are kept unless [`Options::cache`] says otherwise: the folder that `TENSOR_GPU_CACHE` names, or
/// `tensor/gpu` in the user's cache folder. If the variable is empty, there is none.
pub fn default_cache_folder() -> Option<PathBuf> {
    match env::var_os("TENSOR_GPU_CACHE") {
        Some(folder) => (!folder.is_empty()).then(|| folder.into()),
        None => Some(dirs::cache_dir()?.join("tensor").join("gpu")),
    }
}

/// Removes the cache's entries that have gone unused for `unused_for` or longer, and gives their number and their
/// bytes. Other files in the folder are left alone.
pub fn clear_cache(folder: &Path, unused_for: Duration) -> Result<(usize, u64)> {
    let clear = || -> io::Result<(usize, u64)> {
        let (mut count, mut bytes) = (0, 0);
        for entry in fs::read_dir(folder)? {
            let path = entry?.path();
            let Ok(metadata) = path.metadata() else { continue };
            let is_stale = metadata.modified()?.elapsed().unwrap_or_default() >= unused_for;
            if is_stale && metadata.is_file() && path.extension().is_some_and(|extension| extension == EXTENSION) {
                fs::remove_file(path)?;
                (count, bytes) = (count + 1, bytes + metadata.len());
            }
        }
        Ok((count, bytes))
    };
    if folder.exists() { clear().map_err(|cause| Error::io(folder, cause)) } else { Ok((0, 0)) }
}

fn digest(value: impl Hash) -> u128 {
    let mut hasher = SipHasher13::new();
    value.hash(&mut hasher);
    hasher.finish128().as_u128()
}

pub(crate) struct Disk {
    folder: Option<PathBuf>,
    /// Tells this adapter, driver and version of the crate from others.
    owner: u128,
    choices: Mutex<FxHashMap<u128, usize>>,
}

impl Disk {
    pub fn new(options: &Options, info: &wgpu::AdapterInfo) -> Self {
        let driver = (&info.driver, &info.driver_info, info.backend.to_str());
        Self {
            folder: options.cache.clone().unwrap_or_else(default_cache_folder),
            owner: digest((env!("CARGO_PKG_VERSION"), &info.name, info.vendor, info.device, driver, options.portable)),
            choices: Mutex::default(),
        }
    }

    fn path(&self, key: u128) -> Option<PathBuf> {
        Some(self.folder.as_ref()?.join(format!("{key:032x}.{EXTENSION}")))
    }

    fn load(&self, key: u128) -> Option<Vec<u8>> {
        let path = self.path(key)?;
        let file = fs::read(&path).ok()?;
        let (checksum, contents) = file.split_first_chunk()?;
        let _ = fs::File::options().write(true).open(path).and_then(|file| file.set_modified(SystemTime::now()));
        (*checksum == digest((key, contents)).to_le_bytes()).then(|| contents.to_vec())
    }

    fn store(&self, key: u128, contents: &[u8]) {
        if let Some(path) =
            self.path(key).filter(|_| self.folder.iter().all(|folder| fs::create_dir_all(folder).is_ok()))
        {
            let _ =
                tensor_core::internal::write_file(path, &[&digest((key, contents)).to_le_bytes(), contents].concat());
        }
    }

    /// Calls `create` with the driver's compiled form of `source` if that is on disk, and else stores it afterwards.
    /// Also says which. Only Vulkan hands that form out; Metal and DX12 keep caches of their own.
    pub fn through_cache<T>(
        &self,
        device: &wgpu::Device,
        source: impl Hash,
        create: impl FnOnce(Option<&wgpu::PipelineCache>) -> T,
    ) -> (T, bool) {
        if self.folder.is_none() || !device.features().contains(wgpu::Features::PIPELINE_CACHE) {
            return (create(None), false);
        }
        let key = digest((self.owner, "shader", source));
        let stored = self.load(key);
        let descriptor = wgpu::PipelineCacheDescriptor { label: None, data: stored.as_deref(), fallback: true };
        // SAFETY: the checksum shows that these bytes came from `get_data`, on this adapter and driver.
        let cache = unsafe { device.create_pipeline_cache(&descriptor) };
        let created = create(Some(&cache));
        if let Some(data) = stored.is_none().then(|| cache.get_data()).flatten() {
            self.store(key, &data);
        }
        (created, stored.is_some())
    }

    /// The choice, below `count`, that `measure` made for `question` in this process or an earlier one.
    pub fn choice(&self, question: impl Hash, count: usize, measure: impl FnOnce() -> Result<usize>) -> Result<usize> {
        let key = digest((self.owner, "choice", question, count));
        if let Some(&choice) = lock(&self.choices).get(&key) {
            return Ok(choice);
        }
        let choice = match self.load(key).as_deref() {
            Some(&[choice]) if usize::from(choice) < count => choice.into(),
            _ => measure().inspect(|&choice| self.store(key, &[choice as u8]))?,
        };
        lock(&self.choices).insert(key, choice);
        Ok(choice)
    }
}
