//! Whisper's timestamps: tokens after all others, each for a time in the window. A pair of them stands around each phrase.

use std::ops::Range;

use super::audio::RATE;
use crate::Result;
use crate::choice::scores::log_total;

/// The samples between one timestamp and the next: 20 ms.
const STEP: usize = RATE / 50;

#[derive(Debug)]
pub(super) struct Timestamps {
    /// The token for the window's start.
    pub first: u32,
    /// The end token. The words' tokens are those before it.
    pub end: u32,
    /// The most steps before the first phrase.
    pub latest_start: usize,
}

/// Some words, and their place among the window's samples.
#[derive(Debug, PartialEq)]
pub(super) struct Phrase {
    pub samples: Range<usize>,
    pub tokens: Vec<u32>,
}

impl Timestamps {
    /// Forbids what would break the pairs, or turn time back, after these new `tokens`.
    pub fn restrict(&self, tokens: &[u32], scores: &mut [f32]) -> Result<()> {
        let (words, times) = scores.split_at_mut(scores.len().min(self.first as usize));
        let forbid = |scores: &mut [f32], count: usize| {
            scores.iter_mut().take(count).for_each(|score| *score = f32::NEG_INFINITY)
        };
        let is_time = |back: usize| tokens.len().checked_sub(back).is_none_or(|place| tokens[place] >= self.first);
        forbid(words.get_mut(self.end as usize + 1..).unwrap_or_default(), usize::MAX);
        let has_closed = is_time(1) && !is_time(2);
        if tokens.is_empty() {
            forbid(words, usize::MAX);
            forbid(times.get_mut(self.latest_start.saturating_add(1)..).unwrap_or_default(), usize::MAX);
        } else if has_closed {
            forbid(words, self.end as usize);
        } else if is_time(1) {
            forbid(times, usize::MAX);
        }
        if let Some(latest) = tokens.iter().rfind(|&&token| token >= self.first) {
            // A phrase may start where the last one ended, but takes some time.
            forbid(times, (latest - self.first) as usize + usize::from(!has_closed));
        }
        // The chance of a timestamp is spread over many tokens.
        if log_total(times)? > words.iter().copied().fold(f32::NEG_INFINITY, f32::max) {
            forbid(words, usize::MAX);
        }
        Ok(())
    }

    /// The phrases in the tokens of a window of `len` samples, and where the next window starts. A phrase that the window cuts
    /// off is left to that one.
    pub fn phrases(&self, tokens: &[u32], len: usize) -> (Vec<Phrase>, usize) {
        let time = |token: u32| token.checked_sub(self.first).map(|steps| len.min(steps as usize * STEP));
        let (mut phrases, mut words, mut start, mut is_open) = (Vec::new(), Vec::new(), 0, true);
        for &token in tokens.iter().filter(|&&token| token != self.end) {
            let Some(now) = time(token) else {
                words.push(token);
                continue;
            };
            is_open = words.is_empty();
            if !is_open {
                phrases.push(Phrase { samples: start..now, tokens: std::mem::take(&mut words) });
            }
            start = now;
        }
        match phrases.last().map(|last| last.samples.end) {
            Some(end @ 1..) if is_open => (phrases, end),
            _ => {
                phrases.extend((!words.is_empty()).then_some(Phrase { samples: start..len, tokens: words }));
                (phrases, len)
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const TIMES: Timestamps = Timestamps { first: 100, end: 50, latest_start: 50 };

    #[test]
    fn the_next_window_starts_after_the_last_whole_phrase() {
        let phrase = |steps: Range<usize>, tokens: &[u32]| Phrase {
            samples: steps.start * STEP..steps.end * STEP,
            tokens: tokens.into(),
        };
        let len = 90 * STEP;
        assert_eq!(TIMES.phrases(&[100, 1, 2, 120, 125, 3, 50], len), (vec![phrase(0..20, &[1, 2])], 20 * STEP));
        assert_eq!(
            TIMES.phrases(&[100, 1, 120, 125, 3, 199, 50], len),
            (vec![phrase(0..20, &[1]), phrase(25..90, &[3])], len)
        );
        assert_eq!(TIMES.phrases(&[110, 1, 2, 50], len), (vec![phrase(10..90, &[1, 2])], len));
        assert_eq!(TIMES.phrases(&[1, 2, 50], len), (vec![phrase(0..90, &[1, 2])], len));
        assert_eq!(TIMES.phrases(&[100, 50], len), (vec![], len));
    }
}
