//! Text, embeddings and speech, from a model's folder.

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use numpy::PyReadonlyArray1;
use pyo3::exceptions::{PyTypeError, PyValueError};
use pyo3::prelude::*;
use pyo3::types::PyDict;
use tensor_bindings::lock;
use tensor_core::{Device, Result, Tensor};
use tensor_generate::{self as library, Audio, Finish, Options, Piece, Prompt, SequenceId, Settings, SpeechSettings};
use tensor_hub::Repository;

use crate::calls::{call, long_call};
use crate::{arrays, devices};

/// A folder on this machine, or `hf:owner/repo[/folder]`.
pub fn open_folder(name: &Path, revision: &str, token: Option<&str>) -> Result<library::Folder> {
    let Some(address) = name.to_str().and_then(|text| text.strip_prefix("hf:")) else {
        return library::Folder::open(name);
    };
    let (repository, path) = tensor_hub::split_folder(address);
    Ok(library::Folder::on_hub(Repository::new(repository, revision, token)?, path))
}

/// A model's folder, and the device to load it for.
#[pyclass(frozen, module = "tensor_rs._native")]
pub struct Folder(library::Folder, Device);

#[pymethods]
impl Folder {
    #[new]
    fn new(
        py: Python<'_>,
        name: PathBuf,
        dtype: Option<String>,
        revision: &str,
        token: Option<&str>,
        device: &str,
        threads: usize,
    ) -> PyResult<Self> {
        call(py, || {
            let folder = open_folder(&name, revision, token)?;
            Ok(Self(
                dtype.into_iter().fold(folder, library::Folder::dtype),
                devices::device_with_threads(device, threads)?,
            ))
        })
    }
}

#[pyclass(frozen, module = "tensor_rs._native")]
pub struct Generator(Arc<library::Generator>);

#[pymethods]
impl Generator {
    #[new]
    fn new(py: Python<'_>, folder: &Folder, half_cache: bool, draft: Option<&Folder>) -> PyResult<Self> {
        let load = |folder: &Folder| {
            library::Generator::load(&folder.0, &folder.1, &Options::default().half_cache(half_cache))
        };
        let generator =
            long_call(py, || draft.into_iter().try_fold(load(folder)?, |main, draft| main.with_draft(load(draft)?)));
        Ok(Self(Arc::new(generator?)))
    }

    #[getter]
    fn context(&self) -> usize {
        self.0.context()
    }

    #[getter]
    fn can_chat(&self) -> bool {
        self.0.tokenizer().can_chat()
    }
}

/// Sets each field of `$settings` that `$changes` names.
macro_rules! assign {
    ($settings:ident, $changes:ident, $($field:ident)*) => {
        for (name, value) in $changes {
            match name.extract()? {
                $(stringify!($field) => $settings.$field = value.extract()?,)*
                other => {
                    let known = [$(stringify!($field)),*].join(", ");
                    return Err(PyTypeError::new_err(format!("there is no setting {other:?}: choose from {known}")));
                }
            }
        }
    };
}

fn changed(mut settings: Settings, changes: &Bound<'_, PyDict>) -> PyResult<Settings> {
    assign!(settings, changes, max_tokens min_tokens temperature top_k top_p min_p repetition_penalty presence_penalty
        frequency_penalty no_repeat_ngram seed stop ignore_end log_probabilities beams length_penalty early_stopping schema);
    Ok(settings)
}

/// The text, the tokens, their log-probabilities if those were asked for, and why the text ended if it did.
type Said = (String, Vec<u32>, Vec<f32>, Option<&'static str>);

fn said(piece: Piece) -> Said {
    let finish = piece.finish.map(|finish| match finish {
        Finish::End => "end",
        Finish::Stop => "stop",
        Finish::Length => "length",
        _ => "context",
    });
    let scores = piece.tokens.iter().filter_map(|token| token.log_probability).collect();
    (piece.text, piece.tokens.iter().map(|token| token.id).collect(), scores, finish)
}

/// Texts that are generated together. Python knows each by the order in which it was added.
#[pyclass(frozen, module = "tensor_rs._native")]
pub struct Batch {
    /// It borrows `generator`, and so is declared, and dropped, before it.
    state: Mutex<(library::Batch<'static>, Vec<SequenceId>)>,
    generator: Arc<library::Generator>,
}

#[pymethods]
impl Batch {
    #[new]
    fn new(generator: &Generator) -> Self {
        // SAFETY: the generator stays where it is for as long as this holds it, and the reference never leaves `state`.
        let borrowed = unsafe { &*Arc::as_ptr(&generator.0) };
        Self { state: Mutex::new((borrowed.batch(), Vec::new())), generator: generator.0.clone() }
    }

    /// Adds a text to continue or, as JSON, the variables of the chat template.
    fn add(&self, text: &str, is_chat: bool, changes: &Bound<'_, PyDict>) -> PyResult<usize> {
        let (settings, tokenizer) = (changed(self.generator.settings(), changes)?, self.generator.tokenizer());
        let variables = is_chat.then(|| serde_json::from_str(text)).transpose();
        let variables = variables.map_err(|error| PyValueError::new_err(error.to_string()))?;
        long_call(changes.py(), || {
            let prompt: Prompt = variables.map_or_else(|| tokenizer.text(text), |all| tokenizer.chat_with(&all))?;
            let (batch, ids) = &mut *lock(&self.state);
            ids.push(batch.add(&prompt, &settings)?);
            Ok(ids.len() - 1)
        })
    }

    /// What each text gains in one step.
    fn step(&self, py: Python<'_>) -> PyResult<Vec<(usize, Said)>> {
        long_call(py, || {
            let (batch, ids) = &mut *lock(&self.state);
            let number = |id| ids.iter().position(|known| *known == id).unwrap_or_default();
            batch.step().into_iter().map(|(id, piece)| Ok((number(id), said(piece?)))).collect::<Result<_>>()
        })
    }

    /// Drops every text, and keeps the cache of the last.
    fn clear(&self, py: Python<'_>) {
        py.detach(|| {
            let (batch, ids) = &mut *lock(&self.state);
            ids.drain(..).for_each(|id| batch.remove(id));
        });
    }
}

#[pyclass(frozen, module = "tensor_rs._native")]
pub struct Embedder(library::Embedder);

#[pymethods]
impl Embedder {
    #[new]
    fn new(py: Python<'_>, folder: &Folder) -> PyResult<Self> {
        long_call(py, || library::Embedder::load(&folder.0, &folder.1, &Options::default())).map(Self)
    }

    fn embed<'py>(&self, py: Python<'py>, text: &str) -> PyResult<Bound<'py, PyAny>> {
        arrays::write(py, Tensor::vector(long_call(py, || self.0.embed(&self.0.tokenizer().text(text)?))?))
    }
}

/// A WAV file, or samples and their rate.
#[derive(FromPyObject)]
enum Sound<'py> {
    File(PathBuf),
    Samples(PyReadonlyArray1<'py, f32>, u32),
}

#[pyclass(frozen, module = "tensor_rs._native")]
pub struct Transcriber(library::Transcriber);

#[pymethods]
impl Transcriber {
    #[new]
    fn new(py: Python<'_>, folder: &Folder) -> PyResult<Self> {
        long_call(py, || library::Transcriber::load(&folder.0, &folder.1, &Options::default())).map(Self)
    }

    /// The start, end, text and language of each segment.
    fn transcribe(&self, sound: Sound<'_>, changes: &Bound<'_, PyDict>) -> PyResult<Vec<(f64, f64, String, String)>> {
        let (py, mut settings) = (changes.py(), SpeechSettings::default());
        assign!(settings, changes, language translate timestamps beams);
        let audio = match &sound {
            Sound::File(path) => call(py, || Audio::open(path))?,
            Sound::Samples(samples, rate) => {
                let samples = samples.as_slice()?;
                call(py, || Audio::from_samples(samples, *rate))?
            }
        };
        let segments = long_call(py, || self.0.transcribe(&audio, &settings, |_| {}))?;
        Ok(segments.into_iter().map(|segment| (segment.start, segment.end, segment.text, segment.language)).collect())
    }
}
