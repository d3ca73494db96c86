//! Guessing the next few tokens, so that one run can check them all. A wrong guess costs time, and changes nothing.

use super::memory::Memory;
use crate::choice::scores::best;
use crate::{Generator, Result};

/// With the token before them they make eight, which the CPU's kernels treat just as they would one.
const MOST_GUESSES: usize = 7;
/// How many tokens must have come before in the same order, at first and after many wrong guesses.
const FEWEST_MATCHED: usize = 3;
const MOST_MATCHED: usize = 12;

/// It grows bolder with right guesses, and more careful with wrong ones.
pub(super) struct Guesser {
    reach: usize,
    matched: usize,
}

impl Default for Guesser {
    fn default() -> Self {
        Self { reach: 2, matched: FEWEST_MATCHED }
    }
}

impl Guesser {
    /// Up to `most` tokens that may follow `tokens`. `memory` is the draft model's.
    pub fn guess(&self, generator: &Generator, memory: &mut Memory, tokens: &[u32], most: usize) -> Result<Vec<u32>> {
        let count = self.reach.min(most);
        let knows = |model: &Generator, token: &u32| (*token as usize) < model.vocabulary;
        let mut guesses = match &generator.draft {
            _ if !generator.guesses || count == 0 => Vec::new(),
            Some(draft) if tokens.len() + count < draft.context() && tokens.iter().all(|token| knows(draft, token)) => {
                drafted(draft, memory, tokens, count)?
            }
            _ => repeated(tokens, self.matched, count),
        };
        guesses.truncate(guesses.iter().take_while(|token| knows(generator, token)).count());
        Ok(guesses)
    }

    pub fn learn(&mut self, guessed: usize, right: usize) {
        match right {
            _ if guessed == 0 => {}
            0 => *self = Self { reach: 1, matched: MOST_MATCHED.min(self.matched + 2) },
            _ if right == guessed => *self = Self { reach: MOST_GUESSES.min(2 * right + 1), matched: FEWEST_MATCHED },
            _ => self.reach = right,
        }
    }
}

/// What followed the longest earlier run of at least `matched` tokens that the text now ends on.
fn repeated(tokens: &[u32], matched: usize, count: usize) -> Vec<u32> {
    let shared = |end: usize| {
        tokens[..end].iter().rev().zip(tokens.iter().rev()).take(MOST_MATCHED).take_while(|(a, b)| a == b).count()
    };
    match (1..tokens.len()).map(|end| (shared(end), end)).max() {
        // A text that repeats with a short period goes round again.
        Some((length, end)) if length >= matched => tokens[end..].iter().cycle().take(count).copied().collect(),
        _ => Vec::new(),
    }
}

fn drafted(draft: &Generator, memory: &mut Memory, tokens: &[u32], count: usize) -> Result<Vec<u32>> {
    let (mut cache, mut longer) = (memory.resume(&draft.decoder, tokens)?, tokens.to_vec());
    for _ in 0..count {
        longer.push(best(draft.decoder.read(&mut cache, &longer)?.row(0, 0))?.0);
    }
    memory.keep(&longer, cache);
    Ok(longer.split_off(tokens.len()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_guess_follows_the_longest_match() {
        assert_eq!(repeated(&[9, 1, 2, 3, 4, 5, 8, 1, 2, 3, 6, 9, 1, 2, 3], 3, 2), [4, 5]);
        assert_eq!(repeated(&[1, 2, 1, 2, 1], 3, 5), [2, 1, 2, 1, 2]);
        assert!(repeated(&[1, 2, 3, 7, 2, 3], 3, 5).is_empty());
    }
}
