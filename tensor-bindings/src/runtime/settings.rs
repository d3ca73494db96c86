//! The session options that mean something here. The bindings accept the others, which only tune ONNX Runtime.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use tensor_core::internal::SharedBytes;
use tensor_core::{Error, Result, Tensor};
use tensor_onnx::ModelFile;
use tensor_onnx::proto::{tensor_shape_proto::dimension, type_proto};

/// Where a model comes from.
pub enum Source {
    /// A file.
    Path(PathBuf),
    /// A file's contents.
    Bytes(SharedBytes),
}

/// The entries of a session's configuration that ask for what tensor lacks: the key, the value, and what it is.
const LACKING: [(&str, &str, &str); 3] = [
    ("session.load_model_format", "ORT", "reading the .ort format"),
    ("session.save_model_format", "ORT", "writing the .ort format"),
    ("ep.context_enable", "1", "writing a provider's compiled model"),
];

/// ONNX Runtime's `SessionOptions`.
#[derive(Clone, Default)]
pub struct Settings {
    /// The threads of a run, or 0 for one on each core.
    pub threads: usize,
    /// The execution providers, best first.
    pub providers: Vec<String>,
    /// The entries of `AddSessionConfigEntry`.
    pub config: BTreeMap<String, String>,
    /// Sizes for the inputs' axes, by their names.
    pub named_sizes: BTreeMap<String, i64>,
    /// Sizes for the inputs' axes, by their denotations, such as `DATA_BATCH`.
    pub denoted_sizes: BTreeMap<String, i64>,
    /// Values in place of the model's initialisers.
    pub initializers: BTreeMap<String, Tensor>,
    /// The contents of external data files, by the names that the model gives them.
    pub data_files: BTreeMap<String, SharedBytes>,
    /// With this, runs are timed, and the name of the profile's file starts so.
    pub profile_prefix: Option<PathBuf>,
    /// Where to save the model. Optimised graphs are not ONNX here, so it is saved as it came.
    pub save_path: Option<PathBuf>,
}

impl Settings {
    pub(super) fn has(&self, key: &str, value: &str) -> bool {
        self.config.get(key).is_some_and(|given| given == value)
    }

    /// Fails on an option that would change a result, and that tensor lacks.
    pub(super) fn check(&self) -> Result<()> {
        if let Some((key, value, what)) = LACKING.iter().find(|(key, value, _)| self.has(key, value)) {
            return Err(Error::Unsupported(format!("the option {key}={value} is for {what}, which tensor lacks")));
        }
        match &self.save_path {
            Some(path) if path.extension().is_some_and(|end| end.eq_ignore_ascii_case("ort")) => {
                Err(Error::Unsupported(format!(
                    "the optimised model {path:?} would have the .ort format, which tensor lacks"
                )))
            }
            _ => Ok(()),
        }
    }

    /// Whether the model is exactly what its files hold.
    pub(super) fn leaves_model_alone(&self) -> bool {
        let has_sizes = !self.named_sizes.is_empty() || !self.denoted_sizes.is_empty();
        !has_sizes && self.initializers.is_empty() && self.data_files.is_empty()
    }

    /// The model, with what these settings change in it.
    pub(super) fn edit(&self, mut file: ModelFile, source: &Source) -> Result<ModelFile> {
        let folder = self.config.get("session.model_external_initializers_file_folder_path");
        if let (Some(folder), Source::Bytes(_)) = (folder, source) {
            file = file.with_data_folder(Path::new(folder));
        }
        for (location, bytes) in &self.data_files {
            file = file.with_external_data(location, bytes.clone());
        }
        if !self.leaves_model_alone() {
            self.replace_initializers(&mut file)?;
            self.fix_sizes(&mut file);
        }
        Ok(file)
    }

    /// One set of options may serve several models, so a name that this one lacks is no fault.
    fn replace_initializers(&self, file: &mut ModelFile) -> Result<()> {
        for stored in file.outline_mut().graph.iter_mut().flat_map(|graph| &mut graph.initializer) {
            let Some(value) = self.initializers.get(stored.name()) else { continue };
            let new = tensor_onnx::proto::TensorProto::from_tensor(stored.name(), value)?;
            if (&new.dims, new.data_type) != (&stored.dims, stored.data_type) {
                let text = format!("the new value of the initialiser {:?} has another shape or type", stored.name());
                return Err(Error::Argument(text));
            }
            *stored = new;
        }
        Ok(())
    }

    fn fix_sizes(&self, file: &mut ModelFile) {
        let Some(graph) = &mut file.outline_mut().graph else { return };
        for info in graph.input.iter_mut().chain(&mut graph.output) {
            let Some(type_proto::Value::TensorType(ty)) = info.r#type.as_mut().and_then(|ty| ty.value.as_mut()) else {
                continue;
            };
            for axis in ty.shape.iter_mut().flat_map(|shape| &mut shape.dim) {
                let named = match &axis.value {
                    Some(dimension::Value::DimParam(name)) => self.named_sizes.get(name),
                    _ => None,
                };
                let denoted = self.denoted_sizes.iter().find(|(name, _)| name.eq_ignore_ascii_case(axis.denotation()));
                if let Some(&size) = named.or(denoted.map(|(_, size)| size)) {
                    axis.value = Some(dimension::Value::DimValue(size));
                }
            }
        }
    }
}
