//! Finds the bytes of a stored tensor, inside the model's file or beside it, without reading them.

use std::collections::HashMap;
use std::path::{Component, Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};

use tensor_core::storage::SharedBytes;

use crate::error::{bail, ensure};
use crate::proto::TensorProto;
use crate::{Error, Result};

/// `TensorProto.DataLocation.EXTERNAL`.
pub(crate) const EXTERNAL: i32 = 1;

#[derive(Clone, Default)]
pub(crate) struct Weights {
    /// The buffer that the model was decoded from.
    pub inline: Option<SharedBytes>,
    pub model_path: Option<PathBuf>,
    /// External files that were handed over, by location.
    pub external: HashMap<String, SharedBytes>,
    /// External files mapped so far. Clones share them, so a model stays valid when a save replaces its data file.
    pub mapped: Arc<Mutex<HashMap<String, SharedBytes>>>,
}

fn entry<'a>(tensor: &'a TensorProto, key: &str) -> Option<&'a str> {
    tensor.external_data.iter().find(|entry| entry.key() == key).map(|entry| entry.value())
}

fn number(tensor: &TensorProto, key: &str) -> Result<Option<usize>> {
    let parse = |text: &str| text.parse().map_err(|_| Error::Format(format!("the {key} {text:?} is not a byte count")));
    entry(tensor, key).map(parse).transpose()
}

/// The file that holds a tensor, if the model does not.
pub(crate) fn external_location(tensor: &TensorProto) -> Option<&str> {
    (tensor.data_location == Some(EXTERNAL)).then(|| entry(tensor, "location").unwrap_or_default())
}

impl Weights {
    /// The tensor's `size` raw bytes, or `None` if its elements are in a typed field.
    pub(super) fn bytes(&mut self, tensor: &TensorProto, size: usize) -> Result<Option<SharedBytes>> {
        let Some(location) = external_location(tensor) else {
            let raw = tensor.raw_data.as_ref().filter(|raw| !raw.is_empty());
            let in_place = |raw: &[u8]| self.inline.as_ref()?.slice_of(raw);
            return Ok(raw.map(|raw| in_place(raw).unwrap_or_else(|| SharedBytes::new(raw.clone()))));
        };
        let mut mapped = self.mapped.lock().unwrap_or_else(PoisonError::into_inner);
        if !self.external.contains_key(location) && !mapped.contains_key(location) {
            mapped.insert(location.into(), SharedBytes::map(self.resolve(location)?)?);
        }
        let file = self.external.get(location).unwrap_or_else(|| &mapped[location]);
        let (offset, length) = (number(tensor, "offset")?.unwrap_or(0), number(tensor, "length")?.unwrap_or(size));
        match offset.checked_add(length).and_then(|end| file.slice(offset..end)) {
            Some(bytes) => Ok(Some(bytes)),
            None => match tensor_core::io::wrong_file(file.as_ref()) {
                Some(error) => Err(error.at(format!("the weights file {location:?}"))),
                None => bail!(
                    Format,
                    "{location:?} has {} bytes, too few for {length} at {offset}: was its download cut off?",
                    file.as_ref().len()
                ),
            },
        }
    }

    fn resolve(&self, location: &str) -> Result<PathBuf> {
        let Some(model) = &self.model_path else {
            bail!(Argument, "its data is in the file {location:?}: open the model by path, or hand the file over");
        };
        let real = |path: &Path| path.canonicalize().map_err(|cause| Error::io(path, cause));
        let outside = || Error::Format(format!("the external data {location:?} lies outside the model's folder"));
        if !Path::new(location).components().all(|part| matches!(part, Component::Normal(_) | Component::CurDir)) {
            return Err(outside());
        }
        let folder = model.parent().unwrap_or(model);
        let file = real(&folder.join(location)).map_err(|error| error.at("cannot open the model's weights file"))?;
        // In a download cache, the model and its data are both links into one other folder.
        if !file.starts_with(real(folder)?) && file.parent() != real(model)?.parent() {
            return Err(outside());
        }
        ensure!(file.is_file(), Format, "the external data {location:?} is not a file");
        Ok(file)
    }
}
