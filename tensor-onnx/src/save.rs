//! Changing a model's weights, and writing it to a file.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::fs;
use std::path::Path;

use tensor_core::io::{write_file, write_file_with};
use tensor_core::{Tensor, TensorType};

use crate::data::{EXTERNAL, external_location};
use crate::error::{bail, ensure};
use crate::file::stored_tensors;
use crate::proto::{Bytes, Message, ModelProto, StringStringEntryProto, TensorProto};
use crate::{Error, ModelFile, Result};

/// The most that a protobuf message may hold.
const MAX_BYTES: usize = i32::MAX as usize;

/// Smaller tensors stay in the model, where other tools' shape inference looks for axes and sizes.
const MIN_EXTERNAL_BYTES: usize = 1024;

/// The format asks for offsets that are multiples of the page size, so that each tensor can be mapped.
const ALIGNMENT: usize = 4096;

impl ModelFile {
    /// Replaces initialisers of the main graph by name, as after training. Each must keep its type and shape.
    pub fn set_initializers(&mut self, values: &BTreeMap<String, Tensor>) -> Result<()> {
        let (mut weights, mut changes) = (self.weights.clone(), Vec::new());
        let stored = &mut self.proto_mut().graph.get_or_insert_default().initializer;
        for (name, value) in values {
            let Some(index) = stored.iter().position(|tensor| tensor.name() == name) else {
                bail!(Argument, "the model has no initialiser named {name:?}");
            };
            let (old, new) = (weights.constant(&stored[index])?, TensorType::from(value));
            ensure!(*old.ty() == new, Shape, "the initialiser {name:?} is {}, but its new value is {new}", old.ty());
            changes.push((index, TensorProto::from_tensor(name, value)?));
        }
        changes.into_iter().for_each(|(index, tensor)| stored[index] = tensor);
        Ok(())
    }

    /// Moves every external tensor into the model's message. Its bytes stay mapped, and are not copied.
    pub fn embed_external_data(&mut self) -> Result<()> {
        let mut weights = self.weights.clone();
        for tensor in stored_tensors(self.proto_mut()).into_iter().filter(|tensor| external_location(tensor).is_some())
        {
            tensor.raw_data = Some(Bytes::from_owner(weights.raw(tensor)?));
            (tensor.data_location, tensor.external_data) = (None, Vec::new());
        }
        Ok(())
    }

    /// Writes everything that the model holds as one file or, past protobuf's limit of 2 GB, with its weights in
    /// `<name>.data` beside it. A file appears whole or not at all, and may be one that the model was opened from.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        let (path, mut whole) = (path.as_ref(), self.clone());
        whole.embed_external_data()?;
        if whole.proto().encoded_len() <= MAX_BYTES {
            return write_file(path, &whole.proto().encode_to_vec());
        }
        whole.save_with_external_data(path, &format!("{}.data", path.file_name().unwrap_or_default().display()))
    }

    /// Writes the model with each tensor of 1 KiB or more in the file `location`, in the model's folder.
    ///
    /// After a kill or a full disk, the model at `path` is the old one with its old data or the new one with its new.
    /// In the second case its data may still be under a passing name, `location` with a number added.
    pub fn save_with_external_data(&self, path: impl AsRef<Path>, location: &str) -> Result<()> {
        let (path, mut split, mut weights) = (path.as_ref(), self.clone(), self.weights.clone());
        let name = Some(OsStr::new(location));
        let is_beside = Path::new(location).file_name() == name && path.file_name() != name;
        ensure!(is_beside, Argument, "the data file {location:?} must be a plain file name other than the model's");
        ensure!(!path.is_dir(), Argument, "{} is a folder", path.display());
        split.embed_external_data()?;
        let (mut parts, mut end) = (Vec::new(), 0usize);
        for tensor in stored_tensors(split.proto_mut()).into_iter().filter(|tensor| tensor.string_data.is_empty()) {
            let bytes = weights.raw(tensor)?;
            let length = bytes.as_ref().len();
            if length >= MIN_EXTERNAL_BYTES {
                let offset = end.next_multiple_of(ALIGNMENT);
                refer(tensor, location, offset, length);
                parts.push((offset - end, bytes));
                end = offset + length;
            }
        }
        let size = split.proto().encoded_len();
        ensure!(
            size <= MAX_BYTES,
            Unsupported,
            "even without its weights the model takes {size} bytes, over {MAX_BYTES}"
        );
        let write_model = |model: &ModelProto| write_file(path, &model.encode_to_vec());
        if parts.is_empty() {
            return write_model(split.proto());
        }
        let write_data = |data: &Path| {
            write_file_with(data, |out| {
                parts.iter().try_for_each(|(gap, bytes)| {
                    out.write_all(&[0; ALIGNMENT][..*gap])?;
                    out.write_all(bytes.as_ref()).map(|()| bytes.evict())
                })
            })
        };
        // Two files cannot be replaced at once. So the new data first takes a name that the old model cannot be reading.
        let mut names = std::iter::once(location.to_owned()).chain((1..).map(|number| format!("{location}.{number}")));
        let unused = names.find(|name| path.with_file_name(name).symlink_metadata().is_err()).unwrap_or_default();
        let (staged, data) = (path.with_file_name(&unused), path.with_file_name(location));
        write_data(&staged)?;
        write_model(&relocated(split.proto(), &unused)).inspect_err(|_| _ = fs::remove_file(&staged))?;
        if staged != data {
            fs::remove_file(&data).map_err(|cause| Error::io(&data, cause))?;
            fs::hard_link(&staged, &data).or_else(|_| write_data(&data))?;
            write_model(split.proto())?;
            fs::remove_file(&staged).map_err(|cause| Error::io(&staged, cause))?;
        }
        Ok(())
    }
}

/// The model with all its external data in the file `location`.
fn relocated(model: &ModelProto, location: &str) -> ModelProto {
    let mut model = model.clone();
    let entries = stored_tensors(&mut model).into_iter().flat_map(|tensor| &mut tensor.external_data);
    entries.filter(|entry| entry.key() == "location").for_each(|entry| entry.value = Some(location.into()));
    model
}

/// Replaces a tensor's elements by their place in a file.
fn refer(tensor: &mut TensorProto, location: &str, offset: usize, length: usize) {
    let entries = [("location", location.to_owned()), ("offset", offset.to_string()), ("length", length.to_string())];
    let TensorProto { name, dims, data_type, segment, doc_string, metadata_props, .. } = std::mem::take(tensor);
    *tensor = TensorProto {
        data_location: Some(EXTERNAL),
        external_data: entries
            .map(|(key, value)| StringStringEntryProto { key: Some(key.into()), value: Some(value) })
            .into(),
        ..TensorProto { name, dims, data_type, segment, doc_string, metadata_props, ..TensorProto::default() }
    };
}
