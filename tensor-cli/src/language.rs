//! The arguments that the commands for language models share.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use tensor_core::Device;
use tensor_generate::{Finish, Folder, Generator, Options, Settings};

use crate::backend::BackendArgs;
use crate::source::HubArgs;

#[derive(clap::Args)]
pub struct FolderArgs {
    /// A model's folder, or hf:owner/repo[/folder] for one on the Hugging Face Hub
    pub model: PathBuf,
    /// The precision, in a folder that has several: fp32, fp16, q8, q4 and so on [default: the first of those that it has]
    #[arg(long)]
    dtype: Option<String>,
    #[command(flatten)]
    hub: HubArgs,
    #[command(flatten)]
    backend: BackendArgs,
}

impl FolderArgs {
    pub fn open(&self) -> Result<Folder> {
        Ok(self.dtype.iter().fold(self.locate(&self.model)?, Folder::dtype))
    }

    /// As [`FolderArgs::open`], for another model, in its default precision.
    pub fn locate(&self, model: &Path) -> Result<Folder> {
        self.hub.folder(model)
    }

    pub fn device(&self) -> Result<Device> {
        self.backend.device()
    }

    pub fn options(&self) -> Options {
        Options::default().model(self.backend.options())
    }
}

#[derive(clap::Args)]
pub struct GeneratorArgs {
    #[command(flatten)]
    pub folder: FolderArgs,
    /// Keep keys and values as f16: half the memory and faster on long texts, but rounded
    #[arg(long)]
    half_cache: bool,
    /// A smaller model with the same vocabulary, to guess tokens ahead. The text does not change
    #[arg(long, value_name = "MODEL")]
    draft: Option<PathBuf>,
    /// Guess no tokens ahead from repeats in the text
    #[arg(long, conflicts_with = "draft")]
    no_guess: bool,
}

impl GeneratorArgs {
    pub fn load(&self, device: &Device) -> Result<Generator> {
        let options = self.folder.options().half_cache(self.half_cache).guess_ahead(!self.no_guess);
        let generator = Generator::load(&self.folder.open()?, device, &options)?;
        let Some(draft) = &self.draft else { return Ok(generator) };
        let draft = Generator::load(&self.folder.locate(draft)?, device, &options).context("the draft model")?;
        Ok(generator.with_draft(draft)?)
    }
}

#[derive(clap::Args)]
#[command(next_help_heading = "Choosing tokens, by default as the folder says")]
pub struct SettingsArgs {
    /// The most tokens to add
    #[arg(long, value_name = "N")]
    max_tokens: Option<usize>,
    /// How much chance has to say; 0 always takes the likeliest token
    #[arg(long, value_name = "X")]
    temperature: Option<f32>,
    /// Draw only among this many likeliest tokens, or with 0 among all
    #[arg(long, value_name = "N")]
    top_k: Option<usize>,
    /// Draw only among the fewest tokens whose probabilities reach this sum
    #[arg(long, value_name = "X")]
    top_p: Option<f32>,
    /// Draw only among tokens with this share of the likeliest one's probability
    #[arg(long, value_name = "X")]
    min_p: Option<f32>,
    /// Lower by this factor the score of each token that the prompt or the text has
    #[arg(long, value_name = "X")]
    repetition_penalty: Option<f32>,
    /// Take this off the score of each token that has been generated
    #[arg(long, value_name = "X", default_value_t = 0.0, allow_negative_numbers = true)]
    presence_penalty: f32,
    /// Take this off a token's score for each time that it has been generated
    #[arg(long, value_name = "X", default_value_t = 0.0, allow_negative_numbers = true)]
    frequency_penalty: f32,
    /// Make the draws repeatable
    #[arg(long, value_name = "N")]
    seed: Option<u64>,
    /// End before this text; may be repeated
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    stop: Vec<String>,
    /// Go on after an end token
    #[arg(long)]
    ignore_eos: bool,
    /// Search for the likeliest whole text, keeping this many candidates
    #[arg(long, value_name = "N")]
    beams: Option<usize>,
    /// Hold the text to the JSON Schema in this file
    #[arg(long, value_name = "FILE")]
    schema: Option<PathBuf>,
}

impl SettingsArgs {
    /// The folder's settings, changed by these.
    pub fn apply(&self, mut settings: Settings) -> Result<Settings> {
        settings.max_tokens = self.max_tokens.or(settings.max_tokens);
        settings.temperature = self.temperature.unwrap_or(settings.temperature);
        settings.top_k = self.top_k.unwrap_or(settings.top_k);
        settings.top_p = self.top_p.unwrap_or(settings.top_p);
        settings.min_p = self.min_p.unwrap_or(settings.min_p);
        settings.repetition_penalty = self.repetition_penalty.unwrap_or(settings.repetition_penalty);
        settings.presence_penalty = self.presence_penalty;
        settings.frequency_penalty = self.frequency_penalty;
        settings.seed = self.seed;
        settings.stop = self.stop.clone();
        settings.ignore_end = self.ignore_eos;
        settings.beams = self.beams.unwrap_or(settings.beams);
        settings.schema = self.schema.as_deref().map(read_text).transpose()?;
        Ok(settings)
    }
}

/// A file's text, without any byte-order mark.
pub fn read_text(path: &Path) -> Result<String> {
    let text = fs::read_to_string(path).with_context(|| path.display().to_string())?;
    Ok(text.trim_start_matches('\u{feff}').into())
}

/// Fails if a text was cut off because the model could hold no more.
pub fn check_finish(finish: Option<Finish>, generator: &Generator) -> Result<()> {
    if finish == Some(Finish::ContextFull) {
        bail!("the context is full, so the text is cut off: the model holds {} tokens", generator.context());
    }
    Ok(())
}
