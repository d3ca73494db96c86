//! Finding a model, and the folder that describes it.

use std::collections::HashMap;
use std::path::Path;

use tensor_core::internal::ensure;
use tensor_generate::Folder;
use tensor_onnx::{ModelFile, ValueInfo};

use crate::{Error, Result};

/// A model's file, with the folder that has its tokenizer, its labels and so on.
#[derive(Debug)]
pub struct Source {
    file: ModelFile,
    pub(crate) folder: Folder,
}

impl Source {
    /// Opens a model's file, or a folder with `model.onnx` at its top or in `onnx/`. A file's folder is the one that it is
    /// in or, if that is named `onnx`, the one above, unless it has a `config.json` of its own.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        Self::open_with(path.as_ref(), |path| Folder::open(path))
    }

    /// As [`Source::open`], where `open_folder` may know other places than this machine, such as `hf:owner/repo`.
    #[doc(hidden)]
    pub fn open_with<E: From<Error>>(path: &Path, open_folder: impl Fn(&Path) -> Result<Folder, E>) -> Result<Self, E> {
        let is_named_as_model = path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("onnx"));
        if path.is_dir() || !(is_named_as_model || path.is_file()) {
            let folder = open_folder(path)?;
            return Ok(Self { file: folder.model(None, &["model"])?, folder });
        }
        let (near, name) = (parent(path), path.file_name().unwrap_or_default().to_string_lossy());
        let folder = open_folder(near)?;
        let file = if near.is_dir() { ModelFile::open(path)? } else { folder.model(Some(&name), &[])? };
        let is_subfolder = near.ends_with("onnx") && folder.json("config.json")?.is_null();
        Ok(Self { file, folder: if is_subfolder { open_folder(parent(near))? } else { folder } })
    }

    /// The model, to make a [`tensor_onnx::Model`] of.
    pub fn file(&self) -> &ModelFile {
        &self.file
    }

    /// The inputs that a run must give.
    pub(crate) fn inputs(&self) -> Result<Vec<ValueInfo>> {
        let graph = self.file.outline().graph.as_ref();
        let inputs = graph.into_iter().flat_map(|graph| {
            graph.input.iter().filter(|input| graph.initializer.iter().all(|stored| stored.name() != input.name()))
        });
        let inputs = Vec::from_iter(inputs.map(ValueInfo::from));
        ensure!(!inputs.is_empty(), Argument, "the model has no input");
        Ok(inputs)
    }

    pub(crate) fn output_names(&self) -> Vec<&str> {
        self.file.outline().graph.iter().flat_map(|graph| &graph.output).map(|output| output.name()).collect()
    }

    pub(crate) fn metadata(&self) -> HashMap<String, String> {
        self.file.outline().metadata_props.iter().map(|entry| (entry.key().into(), entry.value().into())).collect()
    }
}

fn parent(path: &Path) -> &Path {
    path.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."))
}
