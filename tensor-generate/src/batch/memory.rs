//! The cache of the last text, for a prompt that starts in the same way, as the next turn of a chat does.

use crate::Result;
use crate::graph::{Cache, Decoder};

#[derive(Default)]
pub(super) struct Memory(Option<(Vec<u32>, Cache)>);

impl Memory {
    /// Keeps the cache of a lone sequence, which holds the first of its `tokens`.
    pub fn keep(&mut self, tokens: &[u32], cache: Cache) {
        self.0 = Some((tokens[..cache.len()].to_vec(), cache));
    }

    /// A cache with as many of the tokens as it can have, but never the last, whose logits are wanted.
    pub fn resume(&mut self, decoder: &Decoder, tokens: &[u32]) -> Result<Cache> {
        if let Some((known, mut cache)) = self.0.take() {
            let shared = known.iter().zip(&tokens[..tokens.len() - 1]).take_while(|(a, b)| a == b).count();
            if shared > 0 && decoder.reads_many() && (shared == known.len() || decoder.rewinds()) {
                return cache.truncate(shared).map(|()| cache);
            }
        }
        decoder.start(Vec::new())
    }
}
