//! Finding a model's files, on this machine or on the Hub.

use std::fs;
use std::path::{Component, Path, PathBuf};

use serde_json::Value;
use tensor_core::internal::{bail, ensure};
use tensor_onnx::ModelFile;

use crate::{Error, Result};

/// The precisions that optimum and onnx-community publish, and how each ends its files' names. With none chosen, the first
/// that the folder has is taken.
const DTYPES: [(&str, &str); 8] = [
    ("fp32", ""),
    ("fp16", "_fp16"),
    ("q4", "_q4"),
    ("q8", "_quantized"),
    ("int8", "_int8"),
    ("uint8", "_uint8"),
    ("q4f16", "_q4f16"),
    ("bnb4", "_bnb4"),
];

/// The files of one published model.
#[derive(Debug)]
pub struct Folder {
    place: Place,
    dtype: Option<String>,
}

#[derive(Debug)]
enum Place {
    Local(PathBuf),
    /// With the path of the folder in the repository, which is empty or ends on a slash.
    #[cfg(feature = "hub")]
    Hub(Box<tensor_hub::Repository>, String),
}

impl Folder {
    /// A folder on this machine.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        let is_folder = fs::metadata(path).map_err(|cause| Error::io(path, cause))?.is_dir();
        ensure!(
            is_folder,
            Argument,
            "{} is a file: give the folder that has the model's tokenizer.json",
            path.display()
        );
        Ok(Self { place: Place::Local(path.into()), dtype: None })
    }

    /// The folder at `path` in a repository, or with an empty path its root. Only the files that are used are fetched.
    #[cfg(feature = "hub")]
    pub fn on_hub(repository: tensor_hub::Repository, path: &str) -> Self {
        let path = path.split('/').filter(|part| !part.is_empty()).map(|part| format!("{part}/")).collect();
        Self { place: Place::Hub(Box::new(repository), path), dtype: None }
    }

    /// Chooses among the precisions of an optimum folder: `fp32`, `fp16`, `q8`, `q4`, or whatever else follows `model_` in a
    /// file's name.
    pub fn dtype(self, dtype: impl Into<String>) -> Self {
        Self { dtype: Some(dtype.into()), ..self }
    }

    /// The local path of a file, if the folder has it. A model's external data comes with it.
    fn find(&self, name: &str) -> Result<Option<PathBuf>> {
        let is_inside =
            Path::new(name).components().all(|part| matches!(part, Component::Normal(_) | Component::CurDir));
        ensure!(is_inside, Format, "{name:?} lies outside the model's folder");
        match &self.place {
            Place::Local(folder) => Ok(Some(folder.join(name)).filter(|path| path.is_file())),
            #[cfg(feature = "hub")]
            Place::Hub(repository, folder) => match repository.find(&format!("{folder}{name}"))? {
                Some(_) if name.ends_with(".onnx") => repository.model(&format!("{folder}{name}")).map(Some),
                found => Ok(found),
            },
        }
    }

    pub(crate) fn text(&self, name: &str) -> Result<Option<String>> {
        let Some(path) = self.find(name)? else { return Ok(None) };
        let text = fs::read_to_string(&path).map_err(|cause| Error::io(&path, cause))?;
        Ok(Some(text.strip_prefix('\u{feff}').map(String::from).unwrap_or(text)))
    }

    /// A file of JSON, which is null if there is none.
    #[doc(hidden)]
    pub fn json(&self, name: &str) -> Result<Value> {
        let Some(text) = self.text(name)? else { return Ok(Value::Null) };
        // Python writes these, which JSON lacks, for limits that are not set.
        let lenient = || {
            serde_json::from_str(&text.replace("-Infinity", "null").replace("Infinity", "null").replace("NaN", "null"))
        };
        serde_json::from_str(&text).or_else(|_| lenient()).map_err(|error| Error::Format(format!("{name}: {error}")))
    }

    /// The error for a folder that lacks `what`.
    #[doc(hidden)]
    pub fn lacks(&self, what: &str) -> Error {
        Error::Argument(match &self.place {
            Place::Local(folder) => format!("{} has no {what}", folder.display()),
            #[cfg(feature = "hub")]
            Place::Hub(repository, folder) => format!("found no {what} in /{folder} of {repository:?}"),
        })
    }

    /// The model that the folder's configuration `names`, or else the first of `stems` in the chosen precision.
    #[doc(hidden)]
    pub fn model(&self, named: Option<&str>, stems: &[&str]) -> Result<ModelFile> {
        if let Some(name) = named {
            if let Some(dtype) = &self.dtype {
                bail!(Argument, "cannot choose {dtype}: a folder of onnxruntime-genai has only one precision");
            }
            return ModelFile::open(self.find(name)?.ok_or_else(|| self.lacks(name))?);
        }
        let suffix = |dtype: &str| match DTYPES.iter().find(|(name, _)| name.eq_ignore_ascii_case(dtype)) {
            Some((_, suffix)) => suffix.to_string(),
            None => format!("_{dtype}"),
        };
        let suffixes = match &self.dtype {
            Some(dtype) => vec![suffix(dtype)],
            None => DTYPES.iter().map(|(name, _)| suffix(name)).collect(),
        };
        for suffix in &suffixes {
            for name in stems.iter().flat_map(|stem| ["onnx/", ""].map(|folder| format!("{folder}{stem}{suffix}.onnx")))
            {
                if let Some(path) = self.find(&name)? {
                    return ModelFile::open(path);
                }
            }
        }
        let names = Vec::from_iter(stems.iter().map(|stem| format!("{stem}{}.onnx", suffixes[0])));
        Err(self.lacks(&format!("{}, at its top or in onnx/", names.join(" or "))))
    }
}
