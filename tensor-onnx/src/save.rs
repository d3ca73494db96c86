//! Changing a model's weights, and writing it to a file.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::fs;
use std::io::{self, BufReader, Write};
use std::path::{Path, PathBuf};

use tensor_core::internal::{Draft, Renamed, StoredBytes, check_spares, follow_links, is_same_file};
use tensor_core::prelude::*;
use tensor_core::{Scalar, TensorType};

use crate::data::{EXTERNAL, data_paths, resolve};
use crate::error::{bail, ensure};
use crate::file::stored_tensors;
use crate::proto::{Message, ModelProto, StringStringEntryProto, TensorProto};
use crate::{Error, ModelFile, Result};

/// The most that a protobuf message may hold.
const MAX_BYTES: u64 = i32::MAX as u64;

/// How much of a weight is in memory while it is copied from file to file.
const CHUNK_BYTES: u64 = 1 << 20;

/// Smaller tensors stay in the model, where other tools' shape inference looks for axes and sizes.
const MIN_EXTERNAL_BYTES: u64 = 1024;

/// The format asks for offsets that are multiples of the page size, so that each tensor can be mapped.
const ALIGNMENT: u64 = 4096;

/// A weight that was trained in `f32`, in the type that the model stores it in.
fn narrowed(value: &Tensor, stored: DType) -> Result<Tensor> {
    if value.dtype() == stored || value.dtype() != stored.accumulator() {
        return Ok(value.clone());
    }
    let largest = value.is_inf()?.where_(0, value.abs())?.max(.., false)?.to_scalars()?[0].to_f64();
    let overflows = largest > 0.0 && !Scalar::Float(largest).cast(stored).to_f64().is_finite();
    ensure!(!overflows, DType, "{largest} is out of the range of {stored}");
    value.cast(stored)
}

impl ModelFile {
    /// Replaces initialisers of the main graph by name, as after training. Each must keep its shape and type, except
    /// that `f32` values are rounded to a narrower float type if the model has one.
    pub fn set_initializers(&mut self, values: &BTreeMap<String, Tensor>) -> Result<()> {
        let (mut weights, mut changes) = (self.weights.clone(), Vec::new());
        let stored = &mut self.outline_mut().graph.get_or_insert_default().initializer;
        for (name, value) in values {
            let Some(index) = stored.iter().position(|tensor| tensor.name() == name) else {
                bail!(Argument, "the model has no initialiser named {name:?}");
            };
            let old = weights.constant(&stored[index])?;
            let value = &narrowed(value, old.ty().dtype).map_err(|error| error.at(format!("initialiser {name:?}")))?;
            let new = TensorType::from(value);
            ensure!(*old.ty() == new, Shape, "the initialiser {name:?} is {}, but its new value is {new}", old.ty());
            changes.push((index, TensorProto::from_tensor(name, value)?));
        }
        changes.into_iter().for_each(|(index, tensor)| stored[index] = tensor);
        Ok(())
    }

    /// Makes every external tensor a part of the model's message. The large ones are still read only when needed.
    pub fn embed_external_data(&mut self) -> Result<()> {
        let mut weights = self.weights.clone();
        let embedded = stored_tensors(self.outline_mut()).into_iter().try_for_each(|tensor| weights.embed(tensor));
        self.weights = weights;
        embedded
    }

    /// Writes everything that the model holds as one file or, past protobuf's limit of 2 GB, with its weights in
    /// `<name>.data` beside it. A file appears whole or not at all.
    ///
    /// `path` may be the model that this was opened from. Otherwise it is an error to replace any file of that model.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        let (path, mut whole) = (path.as_ref(), self.clone());
        whole.embed_external_data()?;
        let mut outline = whole.outline().clone();
        let unread: u64 = stored_tensors(&mut outline).iter().map(|tensor| whole.weights.unread_size(tensor)).sum();
        if outline.encoded_len() as u64 + unread > MAX_BYTES {
            return whole
                .save_with_external_data(path, &format!("{}.data", path.file_name().unwrap_or_default().display()));
        }
        check_spares(path, &self.files_to_keep(path))?;
        self.draft(path, &whole.read_whole()?)?.commit()
    }

    /// As [`ModelFile::save`], with each tensor of 1 KiB or more in the file `location`, in the model's folder.
    ///
    /// After a kill or a full disk, the model at `path` is the old one with its old data or the new one with its new.
    /// In the second case its data may still be under a passing name, `location` with a number added.
    pub fn save_with_external_data(&self, path: impl AsRef<Path>, location: &str) -> Result<()> {
        let path = path.as_ref();
        let (data, kept) = (data_path(path, location)?, self.files_to_keep(path));
        check_spares(path, &kept)?;
        let (model, parts) = self.split(location)?;
        let model_draft = self.draft(path, &model)?;
        if parts.is_empty() {
            return model_draft.commit();
        }
        check_spares(&data, &kept)?;
        let private_as = [self.origins.as_slice(), &[path.into()]].concat();
        let data_draft = Draft::write(&data, &private_as, |out| write_parts(&parts, out))?;
        if !data.exists() {
            return [data_draft.rename()?, model_draft.rename()?].into_iter().try_for_each(Renamed::sync);
        }
        // Two files cannot be replaced at once. So a model that reads the new data under another name goes in between.
        let is_unused = |name: &String| data_paths(path, name).iter().all(|path| path.symlink_metadata().is_err());
        let passing_name = (1..).map(|number| format!("{location}.{number}")).find(is_unused).unwrap_or_default();
        let passing_data = follow_links(path).with_file_name(&passing_name);
        let passing_model = self.draft(path, &relocated(&model, &passing_name))?;
        data_draft.duplicate(&passing_data).inspect_err(|_| _ = fs::remove_file(&passing_data))?;
        let renamed = [passing_model.rename()?, data_draft.rename()?, model_draft.rename()?];
        fs::remove_file(&passing_data).map_err(|cause| Error::io(&passing_data, cause))?;
        renamed.into_iter().try_for_each(Renamed::sync)
    }

    /// The files of the models that this was made from, but for one that is itself being replaced at `path`.
    fn files_to_keep(&self, path: &Path) -> Vec<PathBuf> {
        let others = self.origins.iter().filter(|origin| !is_same_file(origin, path));
        others.flat_map(|origin| Self::files_of(origin)).collect()
    }

    /// The model with its large tensors at `location`, and their bytes, each with its offset there.
    fn split(&self, location: &str) -> Result<(ModelProto, Vec<(u64, StoredBytes)>)> {
        let (mut split, mut parts, mut end) = (self.clone(), Vec::new(), 0u64);
        split.embed_external_data()?;
        let weights = split.weights.clone();
        for tensor in stored_tensors(split.outline_mut()).into_iter().filter(|tensor| tensor.string_data.is_empty()) {
            let bytes = weights.raw(tensor)?;
            if bytes.size() >= MIN_EXTERNAL_BYTES {
                let offset = end.next_multiple_of(ALIGNMENT);
                refer(tensor, location, offset, bytes.size());
                end = offset + bytes.size();
                parts.push((offset, bytes));
            }
        }
        Ok((split.read_whole()?, parts))
    }

    fn draft(&self, path: &Path, model: &ModelProto) -> Result<Draft> {
        let (bytes, mut encoded) = (model.encoded_len(), Vec::new());
        ensure!(bytes as u64 <= MAX_BYTES, Unsupported, "the model's message takes {bytes} bytes, over {MAX_BYTES}");
        encoded.try_reserve_exact(bytes).map_err(|_| Error::OutOfMemory { bytes })?;
        model.encode(&mut encoded).map_err(|cause| Error::Format(cause.to_string()))?;
        Draft::write(path, &self.origins, |out| out.write_all(&encoded))
    }
}

/// Where to write the data of the model at `path`, so that the model then finds it.
fn data_path(path: &Path, location: &str) -> Result<PathBuf> {
    let [near, far] = data_paths(path, location);
    let is_plain = Path::new(location).file_name() == Some(OsStr::new(location));
    let is_model = is_same_file(&near, path) || is_same_file(&far, path);
    ensure!(
        is_plain && !is_model,
        Argument,
        "the data file {location:?} must be a plain file name other than the model's"
    );
    ensure!(!path.is_dir(), Argument, "{} is a folder", path.display());
    ensure!(path.is_file() || !path.exists(), Argument, "{} is a stream, which has no folder for data", path.display());
    let Some(existing) = [&near, &far].into_iter().find(|data| data.symlink_metadata().is_ok()) else { return Ok(far) };
    // The model could be opened by its other name, and would then read the other file.
    ensure!(
        !far.exists() || is_same_file(existing, &far),
        Argument,
        "{} is a link, and both its folder and its target's have a file {location:?}: choose another name",
        path.display()
    );
    resolve(&std::path::absolute(path).map_err(|cause| Error::io(path, cause))?, location)
}

fn write_parts(parts: &[(u64, StoredBytes)], out: &mut impl Write) -> io::Result<()> {
    let mut end = 0;
    for (offset, bytes) in parts {
        out.write_all(&[0; ALIGNMENT as usize][..(offset - end) as usize])?;
        io::copy(&mut BufReader::with_capacity(bytes.size().min(CHUNK_BYTES) as usize, bytes.reader()), out)?;
        end = offset + bytes.size();
    }
    Ok(())
}

/// The model with all its external data in the file `location`.
fn relocated(model: &ModelProto, location: &str) -> ModelProto {
    let mut model = model.clone();
    let entries = stored_tensors(&mut model).into_iter().flat_map(|tensor| &mut tensor.external_data);
    entries.filter(|entry| entry.key() == "location").for_each(|entry| entry.value = Some(location.into()));
    model
}

/// Replaces a tensor's elements by their place in a file.
fn refer(tensor: &mut TensorProto, location: &str, offset: u64, length: u64) {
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
