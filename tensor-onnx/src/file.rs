//! A parsed model file, and where its weights are.

use std::collections::BTreeSet;
use std::path::Path;

use tensor_core::storage::SharedBytes;

use crate::data::{Weights, external_location};

use crate::proto::{AttributeProto, Bytes, GraphProto, Message, ModelProto, SparseTensorProto, TensorProto};
use crate::{Error, Result};

/// A model as stored, before its operators are looked up. Its weights are neither copied nor read.
#[derive(Clone)]
pub struct ModelFile {
    proto: ModelProto,
    pub(crate) weights: Weights,
}

impl ModelFile {
    /// Maps a file into memory. It and its external data must not be changed in place while in use.
    ///
    /// External data is looked for in the file's folder and below, and nowhere else.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        let mut file = Self::parse(SharedBytes::map(path)?).map_err(|error| error.at(path.display().to_string()))?;
        file.weights.model_path = Some(std::path::absolute(path).map_err(|cause| Error::io(path, cause))?);
        Ok(file)
    }

    /// Takes over a buffer. Any external data must be given with [`ModelFile::with_external_data`].
    pub fn from_bytes(bytes: impl AsRef<[u8]> + Send + Sync + 'static) -> Result<Self> {
        Self::parse(SharedBytes::new(bytes))
    }

    fn parse(bytes: SharedBytes) -> Result<Self> {
        let proto =
            ModelProto::decode(Bytes::from_owner(bytes.clone())).map_err(|cause| unreadable(bytes.as_ref(), cause))?;
        if proto.graph.is_none() {
            return Err(unreadable(bytes.as_ref(), "it has no graph: was its download cut off?"));
        }
        // Reading each weight's header has mapped the pages around it.
        bytes.evict();
        Ok(Self { proto, weights: Weights { inline: Some(bytes), ..Weights::default() } })
    }

    /// Supplies the contents of the external file that the model calls `location`.
    pub fn with_external_data(mut self, location: &str, bytes: impl AsRef<[u8]> + Send + Sync + 'static) -> Self {
        self.weights.external.insert(location.into(), SharedBytes::new(bytes));
        self
    }

    /// The model's message.
    pub fn proto(&self) -> &ModelProto {
        &self.proto
    }

    /// The model's message, to edit before making a [`Model`](crate::Model).
    pub fn proto_mut(&mut self) -> &mut ModelProto {
        &mut self.proto
    }

    /// The external files that the model names, relative to its folder.
    pub fn external_files(&self) -> Vec<String> {
        let mut proto = self.proto.clone();
        let distinct: BTreeSet<&str> =
            stored_tensors(&mut proto).into_iter().filter_map(|tensor| external_location(tensor)).collect();
        distinct.into_iter().map(String::from).collect()
    }
}

impl From<ModelProto> for ModelFile {
    fn from(proto: ModelProto) -> Self {
        Self { proto, weights: Weights::default() }
    }
}

impl std::fmt::Debug for ModelFile {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("ModelFile").field("path", &self.weights.model_path).finish_non_exhaustive()
    }
}

/// The error for bytes that are no model. It says what they are instead, where that can be told.
fn unreadable(bytes: &[u8], cause: impl std::fmt::Display) -> Error {
    let cause = match bytes {
        [b'P', b'K', 3, 4, ..] => "this is a zip archive, such as a PyTorch checkpoint".into(),
        [0x1f, 0x8b, ..] => "this is a gzip archive".into(),
        [b'G', b'G', b'U', b'F', ..] => "this is a GGUF file".into(),
        [_, _, _, _, 0, 0, 0, 0, b'{', ..] => "this is a safetensors file, which holds only weights".into(),
        _ => match missing_bytes(bytes) {
            Some(missing) => format!("it ends {missing} bytes or more too soon: was its download cut off?"),
            None => cause.to_string(),
        },
    };
    tensor_core::io::wrong_file(bytes).unwrap_or(Error::Format(cause)).at("not an ONNX model")
}

/// How much the last field lacks, if the bytes start as a model does, with its IR version, and end within a field.
fn missing_bytes(mut rest: &[u8]) -> Option<usize> {
    rest.first().filter(|&&key| key == 0x08)?;
    while !rest.is_empty() {
        let Ok(key) = prost::decode_length_delimiter(&mut rest) else { return None };
        if !matches!(key & 7, 0 | 2) {
            return None;
        }
        if rest.iter().all(|byte| byte & 0x80 != 0) {
            return Some(1);
        }
        let number = prost::decode_length_delimiter(&mut rest).ok()?;
        match rest.get(if key & 7 == 2 { number } else { 0 }..) {
            Some(after) => rest = after,
            None => return Some(number - rest.len()),
        }
    }
    None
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
