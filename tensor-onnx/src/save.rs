//! Changing a model's weights, and writing it to a file.

use std::collections::BTreeMap;
use std::path::Path;

use tensor_core::{Tensor, TensorType};

use crate::data::external_location;
use crate::error::{bail, ensure};
use crate::proto::{Message, TensorProto};
use crate::{ModelFile, Result};

/// The most that a protobuf message may hold.
const MAX_BYTES: usize = i32::MAX as usize;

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

    /// Writes the model as one file of at most 2 GB, with the main graph's external weights inside it. The file appears
    /// whole or not at all, and may be the one that the model was opened from.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        let (mut whole, mut weights) = (self.clone(), self.weights.clone());
        let stored = whole.proto_mut().graph.iter_mut().flat_map(|graph| &mut graph.initializer);
        for tensor in stored.filter(|tensor| external_location(tensor).is_some()) {
            *tensor = TensorProto::from_tensor(tensor.name(), &weights.constant(tensor)?.load()?)?;
        }
        let (left, bytes) = (whole.external_files(), whole.proto().encoded_len());
        ensure!(left.is_empty(), Unsupported, "tensors outside the main graph's initialisers are stored in {left:?}");
        ensure!(
            bytes <= MAX_BYTES,
            Unsupported,
            "the model takes {bytes} bytes, and one ONNX file holds at most {MAX_BYTES}"
        );
        tensor_core::io::write_file(path, &whole.proto().encode_to_vec())
    }
}
