//! Texts as vectors, which lie close if their meanings do.

use tensor_core::internal::{bail, ensure};
use tensor_core::prelude::*;

use crate::graph::Encoder;
use crate::pooling::{Pooling, unit_length};
use crate::{Folder, Options, Prompt, Result, Tokenizer};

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
        let tokenizer = Tokenizer::load(folder)?;
        let encoder = Encoder::new(&folder.model(None, &["model"])?, device, options)?;
        ensure!(!encoder.gives("logits"), Unsupported, "the model gives logits, and not embeddings");
        let (pooling, longest) = (Pooling::read(folder)?, tokenizer.most_tokens(folder)?);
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
        unit_length(&self.pooling.apply(&output.select(0, 0)?)?)?.to_vec()
    }
}
