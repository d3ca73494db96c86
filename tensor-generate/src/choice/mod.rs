//! Choosing tokens from a model's scores.

pub(crate) mod beams;
#[cfg(feature = "schema")]
pub(crate) mod schema;
pub(crate) mod scores;

use std::collections::HashMap;
use std::hash::{BuildHasher, RandomState};

use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

use self::scores::{best, forbid, likeliest};
use crate::config::Config;
use crate::{Result, Settings};

/// Tokens that are this many nats below the likeliest are never drawn. Even 100,000 of them weigh under 0.01%.
const NEGLIGIBLE: f32 = 21.0;

/// What a folder says of which tokens may come where.
#[derive(Debug)]
pub(crate) struct Rules {
    pub end: Vec<u32>,
    never: Vec<u32>,
    never_first: Vec<u32>,
    first: Option<u32>,
    /// The token that ends a text at its limit.
    last: Option<u32>,
}

impl Rules {
    pub fn new(config: &Config, end: Option<u32>) -> Self {
        // Words of several tokens are not kept out.
        let bad_words = config.get(&["bad_words_ids"]).as_array().into_iter().flatten();
        let bad_tokens =
            bad_words.filter(|word| word[1].is_null()).filter_map(|word| u32::try_from(word[0].as_u64()?).ok());
        Self {
            end: config.end_tokens().into_iter().chain(end).collect(),
            never: config.tokens("suppress_tokens").into_iter().chain(bad_tokens).collect(),
            never_first: config.tokens("begin_suppress_tokens"),
            first: config.tokens("forced_bos_token_id").first().copied(),
            last: config.tokens("forced_eos_token_id").first().copied(),
        }
    }

    /// How many of the model's highest scores are sure to hold all that a draw after so many `tokens` can come to, unless
    /// it needs them all. That is those that it draws among, and one more for each that the rules may lower.
    pub fn candidates(&self, settings: &Settings, tokens: usize) -> Option<usize> {
        let penalties = [settings.repetition_penalty - 1.0, settings.presence_penalty, settings.frequency_penalty];
        let drawn = if settings.temperature == 0.0 { 1 } else { settings.top_k };
        let reads_all = drawn == 0 || settings.schema.is_some() || settings.log_probabilities.is_some();
        if reads_all || penalties.iter().any(|&penalty| penalty < 0.0) {
            return None;
        }
        let repeated = if penalties == [0.0; 3] && settings.no_repeat_ngram == 0 { 0 } else { tokens };
        Some(drawn.saturating_add(repeated + self.never.len() + self.never_first.len() + self.end.len()))
    }

    /// Applies these rules and the penalties to the scores of what follows `tokens`, of which the last `added` are new.
    pub fn apply(&self, settings: &Settings, tokens: &[u32], added: usize, scores: &mut [f32]) {
        penalise(settings, tokens, added, scores);
        if let Some(start) = tokens.len().checked_sub(settings.no_repeat_ngram.wrapping_sub(1)) {
            let repeats = tokens.windows(settings.no_repeat_ngram).filter(|run| run.starts_with(&tokens[start..]));
            forbid(scores, repeats.filter_map(<[u32]>::last));
        }
        forbid(scores, &self.never);
        forbid(scores, self.never_first.iter().filter(|_| added == 0));
        forbid(scores, self.end.iter().filter(|_| added < settings.min_tokens));
        let forced = self.last.filter(|_| settings.max_tokens == Some(added + 1)).or(self.first.filter(|_| added == 0));
        if let Some(forced) = forced.map(|token| token as usize).filter(|&token| token < scores.len()) {
            scores.fill(f32::NEG_INFINITY);
            scores[forced] = 0.0;
        }
    }
}

fn penalise(settings: &Settings, tokens: &[u32], added: usize, scores: &mut [f32]) {
    let &Settings { repetition_penalty: factor, presence_penalty, frequency_penalty, .. } = settings;
    if (factor, presence_penalty, frequency_penalty) == (1.0, 0.0, 0.0) {
        return;
    }
    // How often each token has been generated, which is 0 for one that only the prompt has.
    let mut counts = HashMap::<u32, f32>::new();
    for (place, &token) in tokens.iter().enumerate() {
        *counts.entry(token).or_default() += f32::from(place + added >= tokens.len());
    }
    for (token, count) in counts {
        let Some(score) = scores.get_mut(token as usize) else { continue };
        *score = if *score < 0.0 { *score * factor } else { *score / factor };
        *score -= count.min(1.0) * presence_penalty + count * frequency_penalty;
    }
}

/// One sequence's source of chance. It is used once for each token, so guessing ahead does not change what is drawn.
pub(crate) struct Dice(ChaCha8Rng);

impl Dice {
    pub fn new(seed: Option<u64>) -> Self {
        Self(ChaCha8Rng::seed_from_u64(seed.unwrap_or_else(|| RandomState::new().hash_one(0))))
    }

    /// Draws a token by the temperature and the cuts of `settings`.
    pub fn draw(&mut self, settings: &Settings, scores: &[f32]) -> Result<u32> {
        let (first, peak) = best(scores)?;
        if settings.temperature == 0.0 {
            return Ok(first);
        }
        let count = if settings.top_k == 0 { scores.len() } else { settings.top_k };
        let mut weights = likeliest(scores, count, peak - NEGLIGIBLE * settings.temperature);
        weights.iter_mut().for_each(|(_, score)| *score = ((*score - peak) / settings.temperature).exp());
        let sum = |weights: &[(u32, f32)]| weights.iter().map(|&(_, weight)| f64::from(weight)).sum::<f64>();
        let reaching = |weights: &[(u32, f32)], mut rest: f64| {
            let is_reached = |&(_, weight): &(u32, f32)| {
                rest -= f64::from(weight);
                rest <= 0.0
            };
            weights.iter().position(is_reached).unwrap_or(weights.len() - 1)
        };
        weights.truncate(reaching(&weights, sum(&weights) * f64::from(settings.top_p)) + 1);
        // The likeliest has a weight of 1.
        weights.retain(|&(_, weight)| weight >= settings.min_p);
        Ok(weights[reaching(&weights, sum(&weights) * self.0.random::<f64>())].0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// How often each of four tokens, with probabilities of 0.1, 0.4, 0.2 and 0.3, is drawn.
    fn assert_shares(settings: Settings, expected: [f32; 4]) {
        let (mut dice, mut counts) = (Dice::new(Some(0)), [0.0; 4]);
        for _ in 0..20_000 {
            counts[dice.draw(&settings, &[0.1f32, 0.4, 0.2, 0.3].map(f32::ln)).unwrap() as usize] += 1.0;
        }
        for (count, weight) in counts.into_iter().zip(expected) {
            let share = weight / expected.iter().sum::<f32>();
            assert!((count / 20_000.0 - share).abs() < 0.012 && (count > 0.0) == (share > 0.0), "{counts:?}");
        }
    }

    #[test]
    fn draws_follow_the_temperature_and_each_cut() {
        let warm = Settings { temperature: 1.0, ..Settings::default() };
        assert_shares(Settings::default(), [0.0, 1.0, 0.0, 0.0]);
        assert_shares(warm.clone(), [1.0, 4.0, 2.0, 3.0]);
        assert_shares(Settings { temperature: 0.5, ..warm.clone() }, [1.0, 16.0, 4.0, 9.0]);
        assert_shares(Settings { top_k: 2, ..warm.clone() }, [0.0, 4.0, 0.0, 3.0]);
        assert_shares(Settings { top_p: 0.75, ..warm.clone() }, [0.0, 4.0, 2.0, 3.0]);
        assert_shares(Settings { top_p: 0.0, ..warm.clone() }, [0.0, 1.0, 0.0, 0.0]);
        assert_shares(Settings { min_p: 0.6, ..warm }, [0.0, 4.0, 0.0, 3.0]);
    }

    #[test]
    fn repetition_counts_the_prompt_and_the_other_penalties_do_not() {
        let settings =
            Settings { repetition_penalty: 2.0, presence_penalty: 0.5, frequency_penalty: 0.25, ..Settings::default() };
        let mut scores = [4.0, -4.0, 4.0, 4.0];
        penalise(&settings, &[0, 1, 2, 2], 2, &mut scores);
        assert_eq!(scores, [2.0, -8.0, 1.0, 4.0]);
    }

    #[test]
    fn the_candidates_alone_give_the_same_draws() -> Result<()> {
        use tensor_core::prelude::*;
        // The likeliest tokens are the ones that the rules and the penalties fall on.
        let all = Vec::from_iter((0..300).map(|token| -0.01 * token as f32));
        let rules = Rules { end: vec![0], never: vec![1, 2], never_first: vec![], first: None, last: None };
        let (text, greedy) = ([3, 4, 5, 3], Settings { min_tokens: 9, ..Settings::default() });
        let warm = Settings { temperature: 1.0, top_k: 5, presence_penalty: 1.0, ..greedy.clone() };
        for settings in [Settings { frequency_penalty: 1.0, ..greedy.clone() }, greedy, warm.clone()] {
            let few =
                scores::shortlist(&Tensor::vector(all.clone()), rules.candidates(&settings, text.len()).unwrap())?;
            assert!(few.iter().filter(|score| score.is_finite()).count() < 20);
            let draws = |mut scores: Vec<f32>| {
                let mut dice = Dice::new(Some(0));
                rules.apply(&settings, &text, text.len(), &mut scores);
                Vec::from_iter((0..50).map(|_| dice.draw(&settings, &scores).unwrap()))
            };
            assert_eq!(draws(few), draws(all.clone()));
        }
        for settings in [Settings { top_k: 0, ..warm.clone() }, Settings { repetition_penalty: 0.5, ..warm }] {
            assert_eq!(rules.candidates(&settings, text.len()), None);
        }
        Ok(())
    }

    #[test]
    fn scores_that_are_not_numbers_are_an_error() {
        for scores in [[0.0, f32::NAN], [f32::NEG_INFINITY; 2], [0.0, f32::INFINITY]] {
            assert!(Dice::new(None).draw(&Settings::default(), &scores).is_err());
        }
    }
}
