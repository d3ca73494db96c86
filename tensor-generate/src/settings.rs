//! How one text is to be generated.

use tensor_core::internal::ensure;

use crate::Result;

/// More than any model gains from, and few enough that their caches fit.
const MAX_BEAMS: usize = 64;

/// How tokens are chosen, and when to stop. Start from the folder's own, which
/// [`Generator::settings`](crate::Generator::settings) gives. The default takes the likeliest token until the model ends.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Settings {
    /// The most tokens to add.
    pub max_tokens: Option<usize>,
    /// No end token is chosen before there are this many.
    pub min_tokens: usize,
    /// What divides the model's scores before a token is drawn. With 0, the likeliest is taken.
    pub temperature: f32,
    /// Draws only among this many likeliest tokens, unless it is 0.
    pub top_k: usize,
    /// Draws only among the fewest tokens whose probabilities reach this sum.
    pub top_p: f32,
    /// Draws only among tokens that have this share of the likeliest one's probability.
    pub min_p: f32,
    /// Above 1, it lowers by this factor the score of each token that the prompt or the text already has.
    pub repetition_penalty: f32,
    /// What is taken off the score of each token that has been generated.
    pub presence_penalty: f32,
    /// What is taken off a token's score for each time that it has been generated.
    pub frequency_penalty: f32,
    /// No run of this many tokens comes twice, unless it is 0.
    pub no_repeat_ngram: usize,
    /// Makes the draws repeatable.
    pub seed: Option<u64>,
    /// The text ends before the first of these.
    pub stop: Vec<String>,
    /// Whether to go on after an end token.
    pub ignore_end: bool,
    /// Gives each token's log-probability, and this many of the likeliest in its place. They are the model's own, before
    /// any penalty or temperature.
    pub log_probabilities: Option<usize>,
    /// With more than 1, searches for the likeliest whole text, keeping this many candidates. Nothing is drawn.
    pub beams: usize,
    /// A beam's score is its log-probability, divided by its length to this power.
    pub length_penalty: f32,
    /// Whether a search ends as soon as it has as many finished texts as beams.
    pub early_stopping: bool,
    /// A JSON Schema that the text must follow. It needs the feature `schema`.
    pub schema: Option<String>,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            max_tokens: None,
            min_tokens: 0,
            temperature: 0.0,
            top_k: 0,
            top_p: 1.0,
            min_p: 0.0,
            repetition_penalty: 1.0,
            presence_penalty: 0.0,
            frequency_penalty: 0.0,
            no_repeat_ngram: 0,
            seed: None,
            stop: Vec::new(),
            ignore_end: false,
            log_probabilities: None,
            beams: 1,
            length_penalty: 1.0,
            early_stopping: false,
            schema: None,
        }
    }
}

impl Settings {
    pub(crate) fn check(&self) -> Result<()> {
        let numbers = [
            ("temperature", self.temperature, 0.0..=f32::MAX, "0 or more"),
            ("top_p", self.top_p, 0.0..=1.0, "from 0 to 1"),
            ("min_p", self.min_p, 0.0..=1.0, "from 0 to 1"),
            ("repetition_penalty", self.repetition_penalty, f32::MIN_POSITIVE..=f32::MAX, "positive"),
            ("presence_penalty", self.presence_penalty, f32::MIN..=f32::MAX, "finite"),
            ("frequency_penalty", self.frequency_penalty, f32::MIN..=f32::MAX, "finite"),
            ("length_penalty", self.length_penalty, f32::MIN..=f32::MAX, "finite"),
        ];
        for (name, value, range, wanted) in numbers {
            ensure!(range.contains(&value), Argument, "{name} must be {wanted}, but is {value}");
        }
        ensure!(self.max_tokens != Some(0), Argument, "max_tokens must be at least 1");
        ensure!(
            (1..=MAX_BEAMS).contains(&self.beams),
            Argument,
            "beams must be from 1 to {MAX_BEAMS}, but is {}",
            self.beams
        );
        ensure!(self.stop.iter().all(|stop| !stop.is_empty()), Argument, "a stop string is empty");
        let is_plain = self.schema.is_none() && self.log_probabilities.is_none();
        ensure!(
            self.beams == 1 || is_plain,
            Argument,
            "a schema or log-probabilities need beams to be 1, not {}",
            self.beams
        );
        ensure!(self.schema.is_none() || !self.ignore_end, Argument, "a schema needs the end token, which is ignored");
        Ok(())
    }
}
