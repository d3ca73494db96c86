//! Transcribing speech with Whisper, a window of 30 seconds at a time.

mod activity;
mod audio;
mod features;
mod timestamps;

use std::collections::HashSet;

use tensor_core::Device;
use tensor_core::internal::{bail, ensure};

use self::activity::Activity;
pub use self::audio::Audio;
use self::audio::RATE;
use self::features::Features;
use self::timestamps::Timestamps;
use crate::choice::beams::{Beam, Search};
use crate::choice::scores::log_total;
use crate::choice::{Dice, Rules};
use crate::config::Config;
use crate::graph::{Cache, Decoder, Encoder, Logits};
use crate::{Folder, Options, Result, Settings, Tokenizer};

/// A pause of more samples than this is skipped, since Whisper expects a window's first words within a second.
const LONG_PAUSE: usize = RATE;
/// How much of a skipped pause is kept before the sound.
const LEAD: usize = RATE / 5;
/// A window holds no speech if the model gives that more than this probability, and is also unsure of its words: their mean
/// log-probability is below the second. Both figures are from Whisper's paper.
const NO_SPEECH: f32 = 0.6;
const UNSURE: f32 = -1.0;
/// A window whose text goes round in circles is tried again at each of these in turn.
const TEMPERATURES: [f32; 4] = [0.0, 0.2, 0.5, 0.8];

/// How to transcribe.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct SpeechSettings {
    /// A code such as `de`. With none, the language is found from the first speech.
    pub language: Option<String>,
    /// Whether to write English, whatever is spoken.
    pub translate: bool,
    /// Whether to time each phrase. That is always done for more than one window of sound.
    pub timestamps: bool,
    /// With more than 1, the width of a beam search.
    pub beams: usize,
}

/// A phrase, or all that a short recording says.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Segment {
    /// Seconds from the start of the recording.
    pub start: f64,
    /// The same for its end.
    pub end: f64,
    /// In most languages it starts with a space, so that segments can simply be joined.
    pub text: String,
    /// The tokens of the text.
    pub tokens: Vec<u32>,
    /// The code of the language that is spoken.
    pub language: String,
}

/// A Whisper model. Any number of threads can share it.
#[derive(Debug)]
pub struct Transcriber {
    tokenizer: Tokenizer,
    features: Features,
    encoder: Encoder,
    decoder: Decoder,
    rules: Rules,
    timestamps: Timestamps,
    start: u32,
    no_speech: Option<u32>,
    /// Each language's code and token. A model for English alone has none.
    languages: Vec<(String, u32)>,
    context: usize,
}

/// A window whose prompt has been read.
struct Opening {
    prompt: Vec<u32>,
    cache: Cache,
    is_timed: bool,
}

impl Transcriber {
    /// Loads a model, and packs its weights.
    pub fn load(folder: &Folder, device: &Device, options: &Options) -> Result<Self> {
        let (tokenizer, config) = (Tokenizer::load(folder)?, Config::read(folder)?);
        let tokens = ["<|startoftranscript|>", "<|notimestamps|>", "<|endoftext|>"].map(|name| tokenizer.token(name));
        let [Some(start), Some(untimed), Some(end)] = tokens else {
            bail!(Unsupported, "the model is not a Whisper: its vocabulary lacks Whisper's special tokens");
        };
        // The languages' tokens lie between the start token and those of the tasks.
        let last = tokenizer.token("<|translate|>").filter(|_| *config.get(&["is_multilingual"]) != false);
        let code = |token: u32| Some((tokenizer.spelling(token)?.trim_matches(['<', '|', '>']).to_owned(), token));
        let latest_start = config.size(&["max_initial_timestamp_index"]).unwrap_or(50);
        Ok(Self {
            features: Features::load(folder, &config)?,
            encoder: Encoder::new(&folder.model(config.file("encoder"), &["encoder_model"])?, device, options)?,
            decoder: Decoder::load(folder, &config, device, options).inspect(Decoder::warm_up)?,
            rules: Rules::new(&config, Some(end)),
            timestamps: Timestamps { first: untimed + 1, end, latest_start },
            no_speech: tokenizer.token("<|nospeech|>").or(tokenizer.token("<|nocaptions|>")),
            languages: (start + 1..last.unwrap_or(0)).filter_map(code).collect(),
            context: config.size(&["max_target_positions", "context_length"]).unwrap_or(448),
            tokenizer,
            start,
        })
    }

    /// What is said, which is nothing for silence. It also shows each segment as it comes.
    pub fn transcribe(
        &self,
        audio: &Audio,
        settings: &SpeechSettings,
        mut show: impl FnMut(&Segment),
    ) -> Result<Vec<Segment>> {
        let mut language = settings.language.as_deref().map(|code| self.language(code)).transpose()?.flatten();
        ensure!(!settings.translate || !self.languages.is_empty(), Argument, "the model knows only English");
        let (samples, mut start, mut segments) = (&audio.samples, 0, Vec::new());
        let is_timed = settings.timestamps || samples.len() > self.features.samples;
        let activity = Activity::of(samples);
        while let Some(sound) = activity.trim(start..samples.len()) {
            if sound.start - start > LONG_PAUSE {
                start = sound.start - LEAD;
            }
            let window = &samples[start..samples.len().min(start + self.features.samples)];
            let mut cache = self.decoder.start(self.encoder.read_features(&self.features.of(window)?)?)?;
            let mut logits = self.decoder.read(&mut cache, &[self.start])?;
            let scores = logits.row(0, 0);
            let no_speech =
                self.no_speech.and_then(|token| scores.get(token as usize).copied()).unwrap_or(f32::NEG_INFINITY);
            let may_be_silent = (no_speech - log_total(scores)?).exp() > NO_SPEECH;
            let score = |(_, token): &&(String, u32)| scores.get(*token as usize).copied().unwrap_or(f32::NEG_INFINITY);
            let spoken = language.or(self.languages.iter().max_by(|a, b| score(a).total_cmp(&score(b))));

            let task = self.tokenizer.token(if settings.translate { "<|translate|>" } else { "<|transcribe|>" });
            let untimed = (!is_timed).then_some(self.timestamps.first - 1);
            let prompt =
                [Some(self.start), spoken.map(|(_, token)| *token), task.filter(|_| spoken.is_some()), untimed];
            let prompt = Vec::from_iter(prompt.into_iter().flatten());
            if prompt.len() > 1 {
                logits = self.decoder.read(&mut cache, &prompt)?;
            }
            let said = self.listen(&Opening { prompt, cache, is_timed }, &logits, settings.beams)?;
            if may_be_silent && said.score / (said.tokens.len() as f32) < UNSURE {
                start += window.len();
                continue;
            }
            let (phrases, used) = self.timestamps.phrases(&said.tokens, window.len());
            for phrase in phrases {
                let text = self.tokenizer.decode(&phrase.tokens)?;
                let heard = activity.trim(start + phrase.samples.start..start + phrase.samples.end);
                if let Some(heard) = heard.filter(|_| !text.trim().is_empty()) {
                    let [from, to] = [heard.start, heard.end].map(|at| at as f64 / RATE as f64);
                    let code = spoken.map_or("en", |(code, _)| code).into();
                    segments.push(Segment { start: from, end: to, text, tokens: phrase.tokens, language: code });
                    segments.last().into_iter().for_each(&mut show);
                    language = spoken;
                }
            }
            start += used;
        }
        Ok(segments)
    }

    /// The language with this code, or `None` for a model that knows only English.
    fn language(&self, code: &str) -> Result<Option<&(String, u32)>> {
        let found = self.languages.iter().find(|(own, _)| own.eq_ignore_ascii_case(code));
        let codes = Vec::from_iter(self.languages.iter().map(|(code, _)| code.as_str()));
        let codes = if codes.is_empty() { "en".into() } else { codes.join(" ") };
        ensure!(
            found.is_some() || codes.eq_ignore_ascii_case(code),
            Argument,
            "the language {code:?} is not among the model's: {codes}"
        );
        Ok(found)
    }

    /// The tokens of a window, given the `logits` after its prompt.
    fn listen(&self, opening: &Opening, logits: &Logits, beams: usize) -> Result<Beam> {
        let mut said = Beam::default();
        for temperature in TEMPERATURES {
            let beams = if temperature == 0.0 { beams.max(1) } else { 1 };
            said = self.decode(opening, logits.clone(), &Settings { temperature, beams, ..Settings::default() })?;
            if !goes_in_circles(&said.tokens, self.timestamps.end) {
                break;
            }
        }
        Ok(said)
    }

    fn decode(&self, opening: &Opening, mut logits: Logits, settings: &Settings) -> Result<Beam> {
        settings.check()?;
        let (mut cache, room) = (opening.cache.clone(), self.context.saturating_sub(opening.prompt.len()).max(1));
        let adjust = |new: &[u32], scores: &mut [f32]| {
            self.rules.apply(settings, new, new.len(), scores);
            if opening.is_timed { self.timestamps.restrict(new, scores) } else { Ok(()) }
        };
        if settings.beams > 1 {
            return Search { decoder: &self.decoder, settings, room, end: &self.rules.end, adjust: &adjust }
                .run(cache, logits);
        }
        let (mut said, mut dice) = (Beam::default(), Dice::new(Some(0)));
        loop {
            let scores = logits.row(0, 0);
            adjust(&said.tokens, scores)?;
            let token = dice.draw(settings, scores)?;
            said.score += scores[token as usize] - log_total(scores)?;
            said.tokens.push(token);
            if self.rules.end.contains(&token) || said.tokens.len() == room {
                return Ok(said);
            }
            logits = self.decoder.run(&mut cache, &[token], 1)?;
        }
    }
}

/// Whether the words, which are the tokens below `end`, are many and mostly repeat themselves.
fn goes_in_circles(tokens: &[u32], end: u32) -> bool {
    /// Fewer words may well repeat.
    const MANY: usize = 64;
    const RUN: usize = 4;
    let words = Vec::from_iter(tokens.iter().copied().filter(|&token| token < end));
    words.len() >= MANY && words.windows(RUN).collect::<HashSet<_>>().len() < words.len() / 4
}
