//! Turning tokens into text as they come, without splitting a character or showing a part of a stop string.

use super::Tokenizer;
use crate::Result;

/// The tokens of a prompt that its continuation is decoded behind: enough for a whole character, and so for a first space.
const LEAD: usize = 4;

pub(crate) struct TextStream {
    /// A few tokens whose text has been taken, and then those whose text has not.
    tokens: Vec<u32>,
    taken: usize,
    /// Text that may be the start of a stop string.
    held: String,
    stop: Vec<String>,
}

impl TextStream {
    /// A stream that continues the text of `before`.
    pub fn new(before: &[u32], stop: &[String]) -> Self {
        let tokens = before[before.len().saturating_sub(LEAD)..].to_vec();
        Self { taken: tokens.len(), tokens, held: String::new(), stop: stop.to_vec() }
    }

    pub fn push(&mut self, token: u32) {
        self.tokens.push(token);
    }

    /// Adds to `text` what is now certain, which at the end is everything. It gives true if a stop string has ended the text.
    pub fn take(&mut self, tokenizer: &Tokenizer, is_last: bool, text: &mut String) -> Result<bool> {
        let (old, all) = (tokenizer.decode(&self.tokens[..self.taken])?, tokenizer.decode(&self.tokens)?);
        // The first bytes of a character decode to the replacement character.
        if is_last || (all.len() > old.len() && !all.ends_with(char::REPLACEMENT_CHARACTER)) {
            let shared: usize =
                all.chars().zip(old.chars()).take_while(|(a, b)| a == b).map(|(a, _)| a.len_utf8()).sum();
            self.held += &all[shared..];
            self.tokens.drain(..self.taken);
            self.taken = self.tokens.len();
        }
        if let Some(end) = self.stop.iter().filter_map(|stop| self.held.find(stop)).min() {
            *text += &self.held[..end];
            return Ok(true);
        }
        let may_stop = |&at: &usize| !is_last && self.stop.iter().any(|stop| stop.starts_with(&self.held[at..]));
        let certain = self.held.char_indices().map(|(at, _)| at).find(may_stop).unwrap_or(self.held.len());
        text.extend(self.held.drain(..certain));
        Ok(false)
    }
}
