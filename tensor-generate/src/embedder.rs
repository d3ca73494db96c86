//! Texts as vectors, which lie close if their meanings do.

use tensor_core::internal::{bail, ensure};
use tensor_core::prelude::*;

use crate::config::Config;
use crate::graph::Encoder;
use crate::{Folder, Options, Prompt, Result, Tokenizer};

/// How the vectors of a text's tokens become one.
#[derive(Clone, Copy, Debug)]
enum Pooling {
    Mean,
    First,
    Last,
    Max,
}

/// An encoder such as MiniLM, pooled as its folder's `1_Pooling/config.json` says, or else by the mean.
#[derive(Debug)]
pub struct Embedder {
    tokenizer: Tokenizer,
    encoder: Encoder,
    pooling: Pooling,
    longest: usize,
}

impl Embedder {
    /// Loads a model.
    pub fn load(folder: &Folder, device: &Device, options: &Options) -> Result<Self> {
        let (tokenizer, config) = (Tokenizer::load(folder)?, Config::read(folder)?);
        let encoder = Encoder::new(&folder.model(None, &["model"])?, device, options)?;
        ensure!(!encoder.gives("logits"), Unsupported, "the model gives logits, and not embeddings");
        let stored = folder.json("1_Pooling/config.json")?;
        let modes = [
            ("cls_token", "cls", Pooling::First),
            ("lasttoken", "lasttoken", Pooling::Last),
            ("max_tokens", "max", Pooling::Max),
        ];
        let is_chosen =
            |flag: &str, name: &str| stored[format!("pooling_mode_{flag}")] == true || stored["pooling_mode"] == name;
        let pooling =
            modes.into_iter().find(|(flag, name, _)| is_chosen(flag, name)).map_or(Pooling::Mean, |(.., mode)| mode);
        let longest = config.context().min(tokenizer.longest.unwrap_or(usize::MAX));
        Ok(Self { tokenizer, encoder, pooling, longest })
    }

    /// What makes its prompts.
    pub fn tokenizer(&self) -> &Tokenizer {
        &self.tokenizer
    }

    /// A text's vector, of length 1. A text that is too long for the model is an error.
    pub fn embed(&self, text: &Prompt) -> Result<Vec<f32>> {
        let (count, longest) = (text.tokens.len(), self.longest);
        ensure!(count > 0, Argument, "the text is empty");
        ensure!(count <= longest, Limit, "the text has {count} tokens, and the model reads at most {longest}");
        let outputs = self.encoder.read(&text.tokens, 1)?;
        let Some((_, output)) = outputs.iter().find(|(name, _)| name == "sentence_embedding").or(outputs.first())
        else {
            bail!(Format, "the model has no output");
        };
        let rows = output.cast(DType::F32)?.select(0, 0)?;
        let vector = match self.pooling {
            _ if rows.rank() == 1 => rows,
            Pooling::Mean => rows.mean(0, false)?,
            Pooling::First => rows.select(0, 0)?,
            Pooling::Last => rows.select(0, -1)?,
            Pooling::Max => rows.max(0, false)?,
        };
        vector.div(vector.square()?.sum(.., false)?.sqrt()?.maximum(f32::MIN_POSITIVE)?)?.to_vec()
    }
}
