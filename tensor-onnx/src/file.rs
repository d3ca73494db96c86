//! A parsed model file, and where its weights are.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use tensor_core::internal::{SharedBytes, StoredBytes};

use crate::data::{Weights, data_paths, external_location};
use crate::proto::{AttributeProto, GraphProto, ModelProto, SparseTensorProto, TensorProto};
use crate::{Error, Result};

/// A model as stored, before its operators are looked up. Each of its weights is read when it is needed.
#[derive(Clone)]
pub struct ModelFile {
    outline: ModelProto,
    /// The outline with its weights, once a caller has asked for them.
    whole: OnceLock<ModelProto>,
    /// Whether the outline itself has been given its weights.
    is_filled: bool,
    pub(crate) weights: Weights,
    /// The model files that this was made from.
    pub(crate) origins: Vec<PathBuf>,
}

impl ModelFile {
    /// Opens a model and its external data, which is looked for in the file's folder and below, and nowhere else.
    ///
    /// The files may then be deleted, or replaced by a rename. A read that finds one changed in place is an error.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        tensor_core::internal::span!(INFO, "open", path = %path.as_ref().display());
        let file = Self::open_alone(path.as_ref())?;
        // Opened now, the data is of the same version as the model. A missing file matters only once it is needed.
        file.external_files().iter().for_each(|location| drop(file.weights.open(location)));
        Ok(file)
    }

    fn open_alone(path: &Path) -> Result<Self> {
        let mut file = Self::parse(&StoredBytes::open(path)?).map_err(|error| error.at(path.display().to_string()))?;
        let path = std::path::absolute(path).map_err(|cause| Error::io(path, cause))?;
        (file.weights.model_path, file.origins) = (Some(path.clone()), vec![path]);
        Ok(file)
    }

    /// Takes over a buffer, or a memory map of your own. Any external data must be given with
    /// [`ModelFile::with_external_data`].
    pub fn from_bytes(bytes: impl AsRef<[u8]> + Send + Sync + 'static) -> Result<Self> {
        Self::parse(&SharedBytes::new(bytes).into())
    }

    fn parse(bytes: &StoredBytes) -> Result<Self> {
        match Weights::of_model(bytes) {
            Ok((outline, weights)) if outline.graph.is_some() => Ok(Self { weights, ..outline.into() }),
            Ok(_) => Err(unreadable(&bytes.head(), "it has no graph: was its download cut off?")),
            Err(Error::Format(cause)) => Err(unreadable(&bytes.head(), &cause)),
            Err(other) => Err(other),
        }
    }

    /// Supplies the contents of the external file that the model calls `location`.
    pub fn with_external_data(mut self, location: &str, bytes: impl AsRef<[u8]> + Send + Sync + 'static) -> Self {
        self.weights.external.insert(location.into(), SharedBytes::new(bytes).into());
        self
    }

    /// Has external data looked for in `folder` and below, for a model that was not opened from there.
    #[doc(hidden)]
    pub fn with_data_folder(mut self, folder: &Path) -> Self {
        self.weights.model_path = Some(folder.join("model.onnx"));
        self
    }

    /// The model's message. The first call reads all the weights that it holds into memory.
    ///
    /// A tensor that cannot be read, as when the file has changed, has no elements here, and using it is an error.
    pub fn proto(&self) -> &ModelProto {
        if self.is_filled || !self.weights.has_marks() {
            return &self.outline;
        }
        self.whole.get_or_init(|| {
            let mut whole = self.outline.clone();
            stored_tensors(&mut whole).into_iter().for_each(|tensor| drop(self.weights.fill(tensor)));
            whole
        })
    }

    /// The model's message, to edit before making a [`Model`](crate::Model). It is read as by [`ModelFile::proto`].
    pub fn proto_mut(&mut self) -> &mut ModelProto {
        self.proto();
        if let Some(whole) = self.whole.take() {
            (self.outline, self.is_filled) = (whole, true);
        }
        &mut self.outline
    }

    /// The model's message, in which large tensors may have a mark in place of their elements. It reads nothing.
    #[doc(hidden)]
    pub fn outline(&self) -> &ModelProto {
        &self.outline
    }

    /// As [`ModelFile::outline`], to edit.
    #[doc(hidden)]
    pub fn outline_mut(&mut self) -> &mut ModelProto {
        (self.whole, self.is_filled) = (OnceLock::new(), false);
        &mut self.outline
    }

    /// As [`ModelFile::proto`], but it fails if a tensor cannot be read.
    #[doc(hidden)]
    pub fn read_whole(&self) -> Result<ModelProto> {
        let mut whole = self.outline.clone();
        stored_tensors(&mut whole).into_iter().try_for_each(|tensor| self.weights.fill(tensor))?;
        Ok(whole)
    }

    /// Reads the tensors within functions, so that functions can be compared.
    #[cfg(feature = "toolkit")]
    pub(crate) fn read_functions(&mut self) -> Result<()> {
        let functions = ModelProto { functions: self.outline.functions.clone(), ..ModelProto::default() };
        let functions = Self { weights: self.weights.clone(), ..functions.into() };
        self.outline_mut().functions = functions.read_whole()?.functions;
        Ok(())
    }

    /// A model with tensors of each of `parts`, which must have no external data.
    #[cfg(feature = "toolkit")]
    pub(crate) fn made_of(outline: ModelProto, parts: [&Self; 2]) -> Self {
        let mut file = Self::from(outline);
        for part in parts {
            file.weights.adopt_marks(&part.weights);
            file.origins.extend_from_slice(&part.origins);
        }
        file
    }

    /// The external files that the model names, relative to its folder.
    pub fn external_files(&self) -> Vec<String> {
        let mut proto = self.outline.clone();
        let distinct: BTreeSet<&str> =
            stored_tensors(&mut proto).into_iter().filter_map(|tensor| external_location(tensor)).collect();
        distinct.into_iter().map(String::from).collect()
    }

    /// `path`, and each place where the model that is there now may have external data.
    #[doc(hidden)]
    pub fn files_of(path: &Path) -> Vec<PathBuf> {
        let stored = path.is_file().then(|| Self::open_alone(path).ok()).flatten();
        let locations = stored.map(|file| file.external_files()).unwrap_or_default();
        locations.iter().flat_map(|location| data_paths(path, location)).chain([path.into()]).collect()
    }

    /// The files of the models that this was made from.
    #[doc(hidden)]
    pub fn source_files(&self) -> Vec<PathBuf> {
        self.origins.iter().flat_map(|origin| Self::files_of(origin)).collect()
    }
}

impl From<ModelProto> for ModelFile {
    fn from(outline: ModelProto) -> Self {
        Self { outline, whole: OnceLock::new(), is_filled: false, weights: Weights::default(), origins: Vec::new() }
    }
}

impl std::fmt::Debug for ModelFile {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("ModelFile").field("path", &self.weights.model_path).finish_non_exhaustive()
    }
}

/// The error for a file that starts with `head` and is no model. It says what it is instead, where that can be told.
fn unreadable(head: &[u8], cause: &str) -> Error {
    let cause = match head {
        [b'P', b'K', 3, 4, ..] => "this is a zip archive, such as a PyTorch checkpoint",
        [0x1f, 0x8b, ..] => "this is a gzip archive",
        [b'G', b'G', b'U', b'F', ..] => "this is a GGUF file",
        [_, _, _, _, b'O', b'R', b'T', b'M', ..] => {
            "this is ONNX Runtime's own .ort format. Use the .onnx file that it was converted from"
        }
        [_, _, _, _, 0, 0, 0, 0, b'{', ..] => "this is a safetensors file, which holds only weights",
        _ => cause,
    };
    tensor_core::internal::wrong_file(head).unwrap_or(Error::Format(cause.into())).at("not an ONNX model")
}

/// Every tensor that a model stores, in any of its graphs, functions or attributes.
pub(crate) fn stored_tensors(model: &mut ModelProto) -> Vec<&mut TensorProto> {
    let mut found = Vec::new();
    let training =
        model.training_info.iter_mut().flat_map(|info| info.initialization.iter_mut().chain(&mut info.algorithm));
    model.graph.iter_mut().chain(training).for_each(|graph| tensors_of_graph(graph, &mut found));
    for function in &mut model.functions {
        let attributes = function.node.iter_mut().flat_map(|node| &mut node.attribute);
        attributes
            .chain(&mut function.attribute_proto)
            .for_each(|attribute| tensors_of_attribute(attribute, &mut found));
    }
    found
}

fn parts(sparse: &mut SparseTensorProto) -> impl Iterator<Item = &mut TensorProto> {
    sparse.values.iter_mut().chain(&mut sparse.indices)
}

fn tensors_of_graph<'a>(graph: &'a mut GraphProto, found: &mut Vec<&'a mut TensorProto>) {
    found.extend(graph.initializer.iter_mut().chain(graph.sparse_initializer.iter_mut().flat_map(parts)));
    graph
        .node
        .iter_mut()
        .flat_map(|node| &mut node.attribute)
        .for_each(|attribute| tensors_of_attribute(attribute, found));
}

fn tensors_of_attribute<'a>(attribute: &'a mut AttributeProto, found: &mut Vec<&'a mut TensorProto>) {
    found.extend(attribute.t.as_deref_mut().into_iter().chain(&mut attribute.tensors));
    found.extend(
        attribute.sparse_tensor.as_deref_mut().into_iter().chain(&mut attribute.sparse_tensors).flat_map(parts),
    );
    attribute
        .g
        .as_deref_mut()
        .into_iter()
        .chain(&mut attribute.graphs)
        .for_each(|graph| tensors_of_graph(graph, found));
}
