//! Compiled models, which the sessions of one file share.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, Weak};

use tensor_core::Device;
use tensor_core::internal::FileVersion;
use tensor_onnx::{Model, ModelFile, Options};

use super::{Code, Description, Failure, Settings, Source};
use crate::lock;

pub(super) struct Loaded {
    pub model: Arc<Model>,
    pub description: Description,
    /// The model's file and then its external data, as they were before they were read.
    files: Vec<(PathBuf, Option<FileVersion>)>,
}

fn stamp(path: &Path) -> Option<FileVersion> {
    fs::metadata(path).ok().as_ref().map(FileVersion::of)
}

static IN_USE: Mutex<Vec<Weak<Loaded>>> = Mutex::new(Vec::new());

impl Loaded {
    /// The model, if a session has it already on a device of this kind.
    pub fn find(source: &Source, settings: &Settings, device: &Device) -> Option<Arc<Self>> {
        let path = identity(source, settings).filter(|_| settings.save_path.is_none())?;
        let in_use = Vec::from_iter(lock(&IN_USE).iter().filter_map(Weak::upgrade));
        in_use.into_iter().find(|loaded| {
            let is_same_kind = loaded.model.device().uses_host_memory() == device.uses_host_memory();
            let is_unchanged = || loaded.files.iter().all(|(file, was)| was.is_some() && *was == stamp(file));
            loaded.files[0].0 == path && is_same_kind && is_unchanged()
        })
    }

    pub fn new(source: &Source, settings: &Settings, device: &Device) -> Result<Arc<Self>, Failure> {
        let path = identity(source, settings);
        let stamped = |path: PathBuf| {
            let stamp = stamp(&path);
            (path, stamp)
        };
        let mut files = Vec::from_iter(path.clone().map(stamped));
        let file = match source {
            Source::Path(path) => ModelFile::open(path),
            Source::Bytes(bytes) => ModelFile::from_bytes(bytes.clone()),
        };
        let file = settings.edit(file.map_err(Failure::of_model(Code::InvalidProtobuf))?, source)?;
        if let Some(path) = path {
            files.extend(file.external_files().iter().map(|name| stamped(path.with_file_name(name))));
        }
        let model = Model::new(&file, device, &Options::default()).map_err(Failure::of_model(Code::InvalidGraph))?;
        if let Some(path) = &settings.save_path {
            file.save(path)?;
        }
        let loaded = Arc::new(Self { description: Description::new(&file, &model), model: Arc::new(model), files });
        let mut in_use = lock(&IN_USE);
        in_use.retain(|entry| entry.strong_count() > 0);
        in_use.extend((!loaded.files.is_empty()).then(|| Arc::downgrade(&loaded)));
        Ok(loaded)
    }
}

/// One spelling for each file, if the model is just what that holds. Its own name is not followed, since external data
/// is looked for beside a link.
fn identity(source: &Source, settings: &Settings) -> Option<PathBuf> {
    let (Source::Path(path), true) = (source, settings.leaves_model_alone()) else { return None };
    let path = std::path::absolute(path).ok()?;
    Some(path.parent()?.canonicalize().ok()?.join(path.file_name()?))
}
