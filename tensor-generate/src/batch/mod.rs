//! Generating several texts at once, which may join and leave at any step.

mod guess;
mod memory;
mod sequence;

use std::collections::VecDeque;

use tensor_core::internal::ensure;

use self::memory::Memory;
use self::sequence::Sequence;
use crate::choice::beams::Search;
use crate::graph::{Cache, Logits};
use crate::{Generator, Prompt, Result, Settings};

/// Names one text of a [`Batch`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct SequenceId(u64);

/// Why a text ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Finish {
    /// The model chose an end token.
    End,
    /// It came to a stop string.
    Stop,
    /// It has [`Settings::max_tokens`].
    Length,
    /// The model can hold no more tokens, so the text is cut off.
    ContextFull,
}

/// One new token.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Token {
    /// Its number in the vocabulary.
    pub id: u32,
    /// It is given if [`Settings::log_probabilities`] is set.
    pub log_probability: Option<f32>,
    /// The likeliest tokens in its place, with their log-probabilities.
    pub alternatives: Vec<(u32, f32)>,
}

impl Token {
    fn plain(id: u32) -> Self {
        Self { id, log_probability: None, alternatives: Vec::new() }
    }
}

/// A part of a text, or the whole of it.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Piece {
    /// Whole characters, with no special token and no part of a stop string. So it may lag behind the tokens.
    pub text: String,
    /// The new tokens, with the end token if there is one.
    pub tokens: Vec<Token>,
    /// Why the text ended, in its last piece.
    pub finish: Option<Finish>,
    /// In the first piece, how many of the prompt's tokens were still in the cache.
    pub reused: usize,
}

impl Piece {
    /// Adds the next piece to this one.
    pub fn extend(&mut self, next: Piece) {
        self.text += &next.text;
        self.tokens.extend(next.tokens);
        (self.finish, self.reused) = (next.finish, self.reused + next.reused);
    }
}

/// What one step gives: the next piece of some texts, or the error that has ended one.
type News = Vec<(SequenceId, Result<Piece>)>;

/// Sequences that share a cache, and so each run of the model.
struct Group {
    cache: Cache,
    sequences: Vec<Sequence>,
}

/// Texts that are generated together. Each comes out as it would alone, but for a near tie between two tokens.
///
/// A batch keeps the cache of the last text that ended. So use one batch for a whole chat, and only the new turn is read.
pub struct Batch<'a> {
    generator: &'a Generator,
    /// Those whose prompts are still to be read. The first may have begun.
    waiting: VecDeque<(Sequence, Option<Cache>)>,
    groups: Vec<Group>,
    memory: Memory,
    draft_memory: Memory,
    /// Those that were removed, and are still in a group.
    dropped: Vec<SequenceId>,
    added: u64,
}

impl<'a> Batch<'a> {
    pub(crate) fn new(generator: &'a Generator) -> Self {
        let (memory, draft_memory) = Default::default();
        Self {
            generator,
            waiting: VecDeque::new(),
            groups: Vec::new(),
            memory,
            draft_memory,
            dropped: Vec::new(),
            added: 0,
        }
    }

    /// Generates one text in an empty batch. It shows each piece as it comes, and gives them all as one.
    pub fn complete(&mut self, prompt: &Prompt, settings: &Settings, mut show: impl FnMut(&Piece)) -> Result<Piece> {
        ensure!(self.is_empty(), Argument, "the batch has other texts, whose pieces would be lost");
        self.add(prompt, settings)?;
        let mut whole = Piece::default();
        while !self.is_empty() {
            for (_, piece) in self.step() {
                whole.extend(piece.inspect(&mut show)?);
            }
        }
        Ok(whole)
    }

    /// Adds a text to generate. No work is done until [`Batch::step`].
    pub fn add(&mut self, prompt: &Prompt, settings: &Settings) -> Result<SequenceId> {
        let id = SequenceId(self.added);
        self.waiting.push_back((Sequence::new(id, self.generator, prompt, settings)?, None));
        self.added += 1;
        Ok(id)
    }

    /// Gives up a text, if it has not ended.
    pub fn remove(&mut self, id: SequenceId) {
        self.waiting.retain(|(sequence, _)| sequence.id != id);
        self.dropped.push(id);
        self.groups.retain(|group| !group.sequences.iter().all(|sequence| self.dropped.contains(&sequence.id)));
        let is_held = |id: &SequenceId| self.groups.iter().flat_map(|group| &group.sequences).any(|own| own.id == *id);
        self.dropped.retain(is_held);
    }

    /// Whether every text has ended.
    pub fn is_empty(&self) -> bool {
        self.waiting.is_empty() && self.groups.is_empty()
    }

    /// Adds a token, or a few, to each text that is under way, and reads a part of the next prompt. A text has left the batch
    /// once it gives an error or a piece with a `finish`.
    pub fn step(&mut self) -> Vec<(SequenceId, Result<Piece>)> {
        let mut news = News::new();
        for group in std::mem::take(&mut self.groups) {
            let ids = Vec::from_iter(group.sequences.iter().map(|sequence| sequence.id));
            let result = self.decode(group, &mut news);
            fail(&ids, result, &mut news);
        }
        if let Some((sequence, cache)) = self.waiting.pop_front() {
            let (id, result) = (sequence.id, self.read(sequence, cache, &mut news));
            fail(&[id], result, &mut news);
        }
        news.retain(|(id, _)| !self.dropped.contains(id));
        self.dropped.clear();
        news
    }

    /// Reads some more of a prompt and, at its end, chooses the first token.
    fn read(&mut self, mut sequence: Sequence, cache: Option<Cache>, news: &mut News) -> Result<()> {
        let decoder = &self.generator.decoder;
        let mut cache = match (cache, &self.generator.encoder) {
            (Some(cache), _) => cache,
            (None, Some((encoder, ..))) => decoder.start(encoder.read(&sequence.source, 1)?)?,
            (None, None) => {
                self.memory.resume(decoder, &sequence.tokens).inspect(|cache| sequence.piece.reused = cache.len())?
            }
        };
        let unread = &sequence.tokens[cache.len()..];
        let mut logits = decoder.read_some(&mut cache, unread)?;
        if cache.len() < sequence.tokens.len() {
            self.waiting.push_front((sequence, Some(cache)));
        } else if sequence.settings.beams > 1 {
            self.search(&mut sequence, cache, logits)?;
            news.push((sequence.id, Ok(sequence.piece)));
        } else {
            sequence.advance(self.generator, logits.row(0, 0))?;
            self.settle(Group { cache, sequences: vec![sequence] }, &[], news)?;
        }
        Ok(())
    }

    /// Finds a whole text by beam search.
    fn search(&self, sequence: &mut Sequence, cache: Cache, logits: Logits) -> Result<()> {
        let (Generator { decoder, rules, .. }, settings) = (self.generator, &sequence.settings);
        let adjust = |new: &[u32], scores: &mut [f32]| {
            rules.apply(settings, &[&sequence.tokens, new].concat(), new.len(), scores);
            Ok(())
        };
        let end = if settings.ignore_end { &[] } else { &rules.end[..] };
        let best = Search { decoder, settings, room: sequence.room(self.generator), end, adjust: &adjust }
            .run(cache, logits)?;
        for id in best.tokens {
            if !sequence.is_finished() {
                sequence.push(self.generator, Token::plain(id))?;
            }
        }
        Ok(())
    }

    /// One run for a group. A sequence that is alone may guess ahead.
    fn decode(&mut self, mut group: Group, news: &mut News) -> Result<()> {
        let (generator, Group { cache, sequences }) = (self.generator, &mut group);
        let mut tokens = Vec::from_iter(sequences.iter().filter_map(|sequence| sequence.tokens.last().copied()));
        let mut gone = self.dropped.clone();
        if let [only] = &mut sequences[..] {
            let guesses =
                only.guesser.guess(generator, &mut self.draft_memory, &only.tokens, only.room(generator) - 1)?;
            tokens.extend(&guesses);
            let best = generator.rules.candidates(&only.settings, only.tokens.len() + guesses.len());
            let (mut logits, mut right) = (generator.decoder.run_for_best(cache, &tokens, tokens.len(), best)?, 0);
            while Some(&only.advance(generator, logits.row(0, right))?) == guesses.get(right) && !only.is_finished() {
                right += 1;
            }
            only.guesser.learn(guesses.len(), right);
            cache.truncate(only.tokens.len() - 1)?;
        } else {
            let best = sequences.iter().try_fold(1, |most, sequence| {
                Some(generator.rules.candidates(&sequence.settings, sequence.tokens.len())?.max(most))
            });
            let mut logits = generator.decoder.run_for_best(cache, &tokens, 1, best)?;
            for (index, sequence) in sequences.iter_mut().enumerate() {
                if let Err(error) = sequence.advance(generator, logits.row(index, 0)) {
                    news.push((sequence.id, Err(error)));
                    gone.push(sequence.id);
                }
            }
        }
        self.settle(group, &gone, news)
    }

    /// Hands out a group's pieces, lets go of the sequences that have ended or are `gone`, and adds the rest to the batch.
    fn settle(
        &mut self,
        Group { mut cache, mut sequences }: Group,
        gone: &[SequenceId],
        news: &mut News,
    ) -> Result<()> {
        let goes_on = |sequence: &Sequence| !sequence.is_finished() && !gone.contains(&sequence.id);
        let staying = Vec::from_iter((0..sequences.len()).filter(|&index| goes_on(&sequences[index])));
        let has_no_encoder = self.generator.encoder.is_none();
        if let Some(ended) = sequences.iter().position(Sequence::is_finished).filter(|_| has_no_encoder) {
            let mut own = cache.clone();
            own.reorder(&[ended])?;
            self.memory.keep(&sequences[ended].tokens, own);
        }
        if !staying.is_empty() {
            cache.reorder(&staying)?;
        }
        sequences.retain_mut(|sequence| {
            let stays = goes_on(sequence);
            news.extend((!gone.contains(&sequence.id)).then(|| (sequence.id, Ok(std::mem::take(&mut sequence.piece)))));
            stays
        });
        if sequences.is_empty() {
            return Ok(());
        }
        let mut group = Group { cache, sequences };
        if let Some(mut other) = self.groups.pop_if(|_| has_no_encoder && self.generator.decoder.batches()) {
            other.sequences.append(&mut group.sequences);
            if let Err(error) = other.cache.join(group.cache) {
                fail(&Vec::from_iter(other.sequences.iter().map(|sequence| sequence.id)), Err(error), news);
                return Ok(());
            }
            group = other;
        }
        self.groups.push(group);
        Ok(())
    }
}

/// Reports the failure, if it is one, of each of these sequences.
fn fail(ids: &[SequenceId], result: Result<()>, news: &mut News) {
    if let Err(error) = result {
        news.extend(ids.iter().map(|&id| (id, Err(error.clone()))));
    }
}

impl std::fmt::Debug for Batch<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Batch").field("waiting", &self.waiting.len()).finish_non_exhaustive()
    }
}
