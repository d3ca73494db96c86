//! A loaded language model.

use tensor_core::Device;
use tensor_core::internal::{bail, ensure};

use crate::choice::Rules;
#[cfg(feature = "schema")]
use crate::choice::schema::{Guide, Vocabulary};
use crate::config::Config;
use crate::graph::{Decoder, Encoder};
use crate::{Batch, Folder, Prompt, Result, Settings, Tokenizer};

/// How a folder's model is loaded.
#[derive(Clone, Debug)]
pub struct Options {
    pub(crate) model: tensor_onnx::Options,
    pub(crate) half_cache: bool,
    guesses: bool,
}

impl Default for Options {
    fn default() -> Self {
        Self { model: tensor_onnx::Options::default(), half_cache: false, guesses: true }
    }
}

impl Options {
    /// How each graph is compiled, and the limits on its runs.
    pub fn model(self, model: tensor_onnx::Options) -> Self {
        Self { model, ..self }
    }

    /// Whether to keep keys and values as `f16`. That halves their memory and speeds up long texts, but rounds them.
    pub fn half_cache(self, half_cache: bool) -> Self {
        Self { half_cache, ..self }
    }

    /// Whether to guess tokens ahead, and check several in one run, which is the default. It does not change the text.
    pub fn guess_ahead(self, guesses: bool) -> Self {
        Self { guesses, ..self }
    }
}

/// A model that writes text: a decoder, or an encoder and a decoder. Any number of threads can share it.
pub struct Generator {
    pub(crate) tokenizer: Tokenizer,
    pub(crate) decoder: Decoder,
    /// With the token that its decoder starts on, and the most tokens that it takes.
    pub(crate) encoder: Option<(Encoder, u32, usize)>,
    pub(crate) rules: Rules,
    /// The number of tokens that the model knows.
    pub(crate) vocabulary: usize,
    pub(crate) guesses: bool,
    pub(crate) draft: Option<Box<Generator>>,
    context: usize,
    /// What stands for an empty prompt.
    start: Option<u32>,
    settings: Settings,
    #[cfg(feature = "schema")]
    schemas: std::sync::OnceLock<Result<Vocabulary>>,
}

impl Generator {
    /// Loads a model, and packs its weights.
    pub fn load(folder: &Folder, device: &Device, options: &Options) -> Result<Self> {
        let (tokenizer, config) = (Tokenizer::load(folder)?, Config::read(folder)?);
        let encoder = || {
            let encoder = Encoder::new(&folder.model(config.file("encoder"), &["encoder_model"])?, device, options)?;
            ensure!(encoder.takes_tokens(), Unsupported, "the model does not read text; one for speech can transcribe");
            let Some(&start) = config.tokens("decoder_start_token_id").first() else {
                bail!(Format, "the configuration has no decoder_start_token_id");
            };
            Ok((encoder, start, config.size(&["max_position_embeddings"]).unwrap_or(usize::MAX)))
        };
        let encoder = config.has_encoder().then(encoder).transpose()?;
        let decoder = Decoder::load(folder, &config, device, options)?;

        // One run compiles the graph, and shows whether it gives the logits of every position.
        let encoded = encoder.as_ref().map(|(encoder, ..)| encoder.read(&[0, 0], 1)).transpose()?;
        let mut cache = decoder.start(encoded.unwrap_or_default())?;
        let logits = decoder.run(&mut cache, &[0, 0], 2)?;
        if !decoder.reads_many() {
            decoder.run(&mut cache, &[0], 1)?;
        }
        Ok(Self {
            guesses: options.guesses && logits.positions == 2 && decoder.checks_guesses(),
            vocabulary: logits.vocabulary,
            rules: Rules::new(&config, tokenizer.named_token("eos_token")),
            start: config.tokens("bos_token_id").first().copied().or(tokenizer.named_token("bos_token")),
            context: config.context(),
            settings: config.settings(),
            draft: None,
            #[cfg(feature = "schema")]
            schemas: std::sync::OnceLock::new(),
            tokenizer,
            decoder,
            encoder,
        })
    }

    /// Has a smaller model with the same vocabulary guess the next few tokens. Without one, they are guessed from where the
    /// text has had the same tokens before.
    pub fn with_draft(self, draft: Generator) -> Result<Self> {
        let can_guess = |model: &Self| model.guesses && model.encoder.is_none();
        ensure!(can_guess(&self), Unsupported, "this model cannot check several guessed tokens in one run");
        ensure!(can_guess(&draft), Unsupported, "the draft model cannot take back a wrong guess");
        ensure!(self.tokenizer.has_same_tokens(&draft.tokenizer), Argument, "the draft model has another vocabulary");
        Ok(Self { draft: Some(Box::new(draft)), ..self })
    }

    /// What makes its prompts.
    pub fn tokenizer(&self) -> &Tokenizer {
        &self.tokenizer
    }

    /// The folder's own settings.
    pub fn settings(&self) -> Settings {
        self.settings.clone()
    }

    /// The most tokens that a prompt and its continuation can have together.
    pub fn context(&self) -> usize {
        self.context
    }

    /// An empty batch, which is what generates.
    pub fn batch(&self) -> Batch<'_> {
        Batch::new(self)
    }

    /// What the encoder and the decoder are to read of a prompt.
    pub(crate) fn share_out(&self, prompt: &Prompt) -> Result<[Vec<u32>; 2]> {
        let tokens = if prompt.tokens.is_empty() { Vec::from_iter(self.start) } else { prompt.tokens.clone() };
        ensure!(!tokens.is_empty(), Argument, "the prompt is empty");
        if let Some(token) = tokens.iter().find(|&&token| token as usize >= self.vocabulary) {
            bail!(Argument, "the prompt has token {token}, but the model knows only {}", self.vocabulary);
        }
        let (count, context) = (tokens.len(), self.context);
        let Some((_, start, longest)) = self.encoder else {
            ensure!(
                count < context,
                Limit,
                "the context is full: the prompt has {count} tokens, and the model holds {context}"
            );
            return Ok([Vec::new(), tokens]);
        };
        ensure!(count <= longest, Limit, "the prompt has {count} tokens, and the model reads at most {longest}");
        ensure!(context > 1, Format, "the configuration gives a context of {context} tokens");
        Ok([tokens, vec![start]])
    }

    #[cfg(feature = "schema")]
    pub(crate) fn guide(&self, schema: &str) -> Result<Guide> {
        let vocabulary = self.schemas.get_or_init(|| Vocabulary::new(&self.tokenizer, &self.rules.end));
        vocabulary.as_ref().map_err(Clone::clone)?.guide(schema)
    }
}

impl std::fmt::Debug for Generator {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Generator")
            .field("context", &self.context)
            .field("settings", &self.settings)
            .finish_non_exhaustive()
    }
}
