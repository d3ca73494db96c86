//! One text on its way: its tokens, and all that chooses and ends them.

use super::guess::Guesser;
use super::{Finish, Piece, SequenceId, Token};
use crate::choice::Dice;
use crate::choice::scores::{likeliest, log_total};
use crate::text::TextStream;
use crate::{Generator, Prompt, Result, Settings};

pub(super) struct Sequence {
    pub id: SequenceId,
    /// What an encoder is to read.
    pub source: Vec<u32>,
    /// The decoder's prompt, and then the new tokens. The cache lacks the last of those.
    pub tokens: Vec<u32>,
    pub added: usize,
    pub settings: Settings,
    pub guesser: Guesser,
    /// What has not been handed out yet.
    pub piece: Piece,
    stream: TextStream,
    dice: Dice,
    #[cfg(feature = "schema")]
    guide: Option<crate::choice::schema::Guide>,
}

impl Sequence {
    pub fn new(id: SequenceId, generator: &Generator, prompt: &Prompt, settings: &Settings) -> Result<Self> {
        settings.check()?;
        let is_possible = cfg!(feature = "schema") || settings.schema.is_none();
        tensor_core::internal::ensure!(is_possible, Unsupported, "a JSON Schema needs the feature `schema`");
        let [source, tokens] = generator.share_out(prompt)?;
        Ok(Self {
            stream: TextStream::new(if prompt.is_question { &[] } else { &tokens }, &settings.stop),
            dice: Dice::new(settings.seed),
            #[cfg(feature = "schema")]
            guide: settings.schema.as_ref().map(|schema| generator.guide(schema)).transpose()?,
            settings: settings.clone(),
            guesser: Guesser::default(),
            piece: Piece::default(),
            added: 0,
            id,
            source,
            tokens,
        })
    }

    /// How many more tokens it may get.
    pub fn room(&self, generator: &Generator) -> usize {
        let by_request = self.settings.max_tokens.map_or(usize::MAX, |most| most - self.added);
        by_request.min(generator.context() - self.tokens.len())
    }

    pub fn is_finished(&self) -> bool {
        self.piece.finish.is_some()
    }

    /// Chooses the next token from the model's scores, and adds it.
    pub fn advance(&mut self, generator: &Generator, scores: &mut [f32]) -> Result<u32> {
        let own_scores = self.settings.log_probabilities.map(|count| (count, scores.to_vec()));
        generator.rules.apply(&self.settings, &self.tokens, self.added, scores);
        #[cfg(feature = "schema")]
        self.guide.iter_mut().try_for_each(|guide| guide.restrict(scores))?;
        let id = self.dice.draw(&self.settings, scores)?;
        #[cfg(feature = "schema")]
        self.guide.iter_mut().try_for_each(|guide| guide.push(id))?;

        let mut token = Token::plain(id);
        if let Some((count, scores)) = own_scores {
            let total = log_total(&scores)?;
            token.log_probability = Some(scores[id as usize] - total);
            let best = likeliest(&scores, count, f32::NEG_INFINITY);
            token.alternatives = best.into_iter().map(|(other, score)| (other, score - total)).collect();
        }
        self.push(generator, token).map(|()| id)
    }

    pub fn push(&mut self, generator: &Generator, token: Token) -> Result<()> {
        self.tokens.push(token.id);
        self.added += 1;
        let is_end = !self.settings.ignore_end && generator.rules.end.contains(&token.id);
        let finish = match self.room(generator) {
            _ if is_end => Some(Finish::End),
            0 if self.settings.max_tokens == Some(self.added) => Some(Finish::Length),
            0 => Some(Finish::ContextFull),
            _ => None,
        };
        if !is_end {
            self.stream.push(token.id);
        }
        let is_stopped = self.stream.take(&generator.tokenizer, finish.is_some(), &mut self.piece.text)?;
        self.piece.finish = if is_stopped { Some(Finish::Stop) } else { finish };
        self.piece.tokens.push(token);
        Ok(())
    }
}
