//! Holding a text to a JSON Schema, through llguidance.

use std::sync::Arc;

use llguidance::api::TopLevelGrammar;
use llguidance::toktrie::{ApproximateTokEnv, TokEnv, TokRxInfo, TokTrie};
use llguidance::{Matcher, ParserFactory, token_bytes_from_tokenizer_json};
use serde_json::{Value, json};
use tensor_core::internal::bail;

use crate::{Error, Result, Tokenizer};

fn failure(error: impl std::fmt::Display) -> Error {
    // The rest is a dump of the parser's state.
    Error::Argument(format!("the JSON Schema: {}", error.to_string().lines().next().unwrap_or_default()))
}

/// What is worked out once for a vocabulary.
pub(crate) struct Vocabulary(ParserFactory);

impl Vocabulary {
    pub fn new(tokenizer: &Tokenizer, end: &[u32]) -> Result<Self> {
        let words = token_bytes_from_tokenizer_json(&tokenizer.to_json()?).map_err(failure)?;
        let end = Vec::from_iter(end.iter().copied().filter(|&token| (token as usize) < words.len()));
        let Some(&first) = end.first() else { bail!(Unsupported, "a schema needs a model that has an end token") };
        let trie = TokTrie::from(&TokRxInfo::new(words.len() as u32, first), &words).with_eos_tokens(&end);
        let tokens: TokEnv = Arc::new(ApproximateTokEnv::new(trie));
        let mut factory = ParserFactory::new_simple(&tokens).map_err(failure)?;
        factory.quiet();
        Ok(Self(factory))
    }

    pub fn guide(&self, schema: &str) -> Result<Guide> {
        let mut schema: Value = serde_json::from_str(schema).map_err(failure)?;
        if let Some(keywords) = schema.as_object_mut() {
            // Given free white space, a small model may write nothing else.
            let spacing = json!({ "whitespace_flexible": false, "item_separator": ", ", "key_separator": ": " });
            keywords.entry("x-guidance").or_insert(spacing);
        }
        let parser = self.0.create_parser(TopLevelGrammar::from_json_schema(schema)).map_err(failure)?;
        Ok(Guide(Matcher::new(Ok(parser))))
    }
}

/// How far one text has come through its schema.
pub(crate) struct Guide(Matcher);

impl Guide {
    /// Forbids the tokens that would break the schema.
    pub fn restrict(&mut self, scores: &mut [f32]) -> Result<()> {
        let allowed = self.0.compute_mask_or_eos().map_err(failure)?;
        for (token, score) in scores.iter_mut().enumerate() {
            if token >= allowed.len() || !allowed.is_allowed(token as u32) {
                *score = f32::NEG_INFINITY;
            }
        }
        Ok(())
    }

    pub fn push(&mut self, token: u32) -> Result<()> {
        if self.0.is_stopped() { Ok(()) } else { self.0.consume_token(token).map_err(failure) }
    }
}
