//! Finds the bytes of a stored tensor, inside the model's file or beside it, without reading them.

use std::collections::HashMap;
use std::path::{Component, Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};

use tensor_core::internal::{StoredBytes, follow_links};

use super::outline::{self, Field, RAW_DATA, Unread};
use super::tensor::stored_size;
use crate::error::{bail, ensure};
use crate::proto::tensor_proto::DataLocation;
use crate::proto::{ModelProto, TensorProto};
use crate::{Error, Result};

/// The `data_location` of a tensor whose data is in another file.
pub(crate) const EXTERNAL: i32 = DataLocation::External as i32;

/// The most external files that a model keeps open. Some have one for each tensor, and macOS lets a process open 256.
const MAX_OPEN_FILES: usize = 64;

#[derive(Clone, Default)]
pub(crate) struct Weights {
    /// What the marks in the model's tensors stand for.
    pub(super) unread: Arc<Unread>,
    pub model_path: Option<PathBuf>,
    /// External files that were handed over, by location.
    pub external: HashMap<String, StoredBytes>,
    /// External files opened so far. Clones share them, so a model stays valid when a save replaces its data file.
    opened: Arc<Mutex<HashMap<String, StoredBytes>>>,
}

fn entry<'a>(tensor: &'a TensorProto, key: &str) -> Option<&'a str> {
    tensor.external_data.iter().find(|entry| entry.key() == key).map(|entry| entry.value())
}

fn number(tensor: &TensorProto, key: &str) -> Result<Option<u64>> {
    let parse = |text: &str| text.parse().map_err(|_| Error::Format(format!("the {key} {text:?} is not a byte count")));
    entry(tensor, key).map(parse).transpose()
}

/// The file that holds a tensor, if the model does not.
pub(crate) fn external_location(tensor: &TensorProto) -> Option<&str> {
    (tensor.data_location == Some(EXTERNAL)).then(|| entry(tensor, "location").unwrap_or_default())
}

/// Says which tensor an error is about.
pub(super) fn blame(tensor: &TensorProto) -> impl FnOnce(Error) -> Error {
    |error| error.at(format!("tensor {:?}", tensor.name()))
}

impl Weights {
    /// The outline of the model in `bytes`, whose large tensors have marks in place of their elements, and those.
    pub fn of_model(bytes: &StoredBytes) -> Result<(ModelProto, Self)> {
        let (model, unread) = outline::decode(bytes)?;
        Ok((model, Self { unread: Arc::new(unread), ..Self::default() }))
    }

    /// Whether any tensor may have a mark.
    pub fn has_marks(&self) -> bool {
        !self.unread.0.is_empty()
    }

    /// Makes the marks of another model's tensors valid here too.
    #[cfg(feature = "toolkit")]
    pub fn adopt_marks(&mut self, other: &Self) {
        Arc::make_mut(&mut self.unread).0.extend(other.unread.0.clone());
    }

    /// The bytes that [`Weights::fill`] would add to a tensor.
    pub fn unread_size(&self, tensor: &TensorProto) -> u64 {
        self.unread.field_of(tensor).ok().flatten().map_or(0, |field| field.bytes.size())
    }

    /// Replaces a tensor's mark, if it has one, by its elements.
    pub fn fill(&self, tensor: &mut TensorProto) -> Result<()> {
        let filled =
            self.unread.field_of(tensor).and_then(|field| field.map_or(Ok(()), |field| field.read_into(tensor)));
        filled.map(|()| outline::remove_marks(tensor)).map_err(blame(tensor))
    }

    /// Replaces a tensor's reference to an external file, if it has one, by a mark or by the few bytes themselves.
    pub fn embed(&mut self, tensor: &mut TensorProto) -> Result<()> {
        let Some(bytes) = self.external_bytes(tensor).map_err(blame(tensor))? else { return Ok(()) };
        let field = Field { number: RAW_DATA, bytes };
        tensor.external_data = if field.bytes.size() < outline::LARGE {
            field.read_into(tensor).map(|()| Vec::new())?
        } else {
            vec![Arc::make_mut(&mut self.unread).mark(field)]
        };
        tensor.data_location = None;
        Ok(())
    }

    /// The tensor's bytes, if they are in an external file.
    pub(super) fn external_bytes(&self, tensor: &TensorProto) -> Result<Option<StoredBytes>> {
        let Some(location) = external_location(tensor) else { return Ok(None) };
        let (file, offset) = (self.open(location)?, number(tensor, "offset")?.unwrap_or(0));
        // As in ONNX Runtime, a length of 0 is the same as none.
        let length = match number(tensor, "length")? {
            None | Some(0) => stored_size(tensor)?,
            Some(length) => length,
        };
        match file.part(offset, length) {
            Some(bytes) => Ok(Some(bytes)),
            None => match tensor_core::internal::wrong_file(&file.head()) {
                Some(error) => Err(error.at(format!("the weights file {location:?}"))),
                None => bail!(
                    Format,
                    "{location:?} has {} bytes, too few for {length} at {offset}: was its download cut off?",
                    file.size()
                ),
            },
        }
    }

    /// The external file that the model calls `location`, as it was when it was first asked for.
    pub fn open(&self, location: &str) -> Result<StoredBytes> {
        let mut opened = self.opened.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(file) = self.external.get(location).or(opened.get(location)) {
            return Ok(file.clone());
        }
        let Some(model) = &self.model_path else {
            bail!(Argument, "its data is in the file {location:?}: open the model by path, or hand the file over");
        };
        let open = if opened.len() < MAX_OPEN_FILES { StoredBytes::open } else { StoredBytes::open_for_each_read };
        let file = open(resolve(model, location)?)?;
        opened.insert(location.into(), file.clone());
        Ok(file)
    }
}

/// Where the data at `location` is looked for: beside `model` and then, if that is a link, beside the file that it leads to.
pub(crate) fn data_paths(model: &Path, location: &str) -> [PathBuf; 2] {
    [model, &follow_links(model)].map(|model| model.parent().unwrap_or(model).join(location))
}

/// The real path of a model's external file, if the model may read that.
pub(crate) fn resolve(model: &Path, location: &str) -> Result<PathBuf> {
    let real = |path: &Path| path.canonicalize().map_err(|cause| Error::io(path, cause));
    let outside = || Error::Format(format!("the external data {location:?} lies outside the model's folder"));
    if !Path::new(location).components().all(|part| matches!(part, Component::Normal(_) | Component::CurDir)) {
        return Err(outside());
    }
    let [near, far] = data_paths(model, location);
    let file = real(&near).or_else(|error| real(&far).map_err(|_| error.at("cannot open the model's weights file")))?;
    let is_beside_target =
        || real(model).is_ok_and(|target| target.parent() == file.parent() && !is_shared_blob(&target));
    if !file.starts_with(real(model.parent().unwrap_or(model))?)
        && !is_beside_target()
        && !is_in_same_cache(model, &near, &file)
    {
        return Err(outside());
    }
    ensure!(file.is_file(), Format, "the external data {location:?} is not a file");
    Ok(file)
}

/// Whether a path is of the form `blobs/XX/HASH`, under which huggingface_hub keeps the large files of all repositories.
fn is_shared_blob(path: &Path) -> bool {
    let name = path.file_name().and_then(|name| name.to_str()).unwrap_or_default();
    let is_hash = name.len() == 64 && name.bytes().all(|byte| byte.is_ascii_hexdigit());
    is_hash && path.ends_with(Path::new("blobs").join(&name[..2]).join(name))
}

/// Whether `model` and `data` are links to the blobs of one repository in huggingface_hub's cache, and `file`, where
/// `data` ends up, is one of those or of that cache's shared ones. Links in a stranger's archive lead to neither.
fn is_in_same_cache(model: &Path, data: &Path, file: &Path) -> bool {
    let leads_into = |link: &Path| link.parent()?.join(link.read_link().ok()?).parent()?.canonicalize().ok();
    let Some(blobs) = leads_into(model).filter(|blobs| blobs.ends_with("blobs")) else { return false };
    let is_shared = is_shared_blob(file) && file.ancestors().nth(3) == blobs.ancestors().nth(2);
    leads_into(data).as_ref() == Some(&blobs) && (file.parent() == Some(&blobs) || is_shared)
}
