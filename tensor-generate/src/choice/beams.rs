//! Beam search, by the rules of transformers.

use tensor_core::internal::bail;

use super::scores::{likeliest, log_total};
use crate::graph::{Cache, Decoder, Logits};
use crate::{Result, Settings};

/// The new tokens of a candidate, and their log-probability.
#[derive(Clone, Default)]
pub(crate) struct Beam {
    pub tokens: Vec<u32>,
    pub score: f32,
}

/// Changes the log-probabilities of what follows some new tokens.
type Adjust<'a> = &'a dyn Fn(&[u32], &mut [f32]) -> Result<()>;

pub(crate) struct Search<'a> {
    pub decoder: &'a Decoder,
    pub settings: &'a Settings,
    /// The most tokens to add, which is at least 1.
    pub room: usize,
    pub end: &'a [u32],
    pub adjust: Adjust<'a>,
}

impl Search<'_> {
    /// The best continuation of a lone sequence, whose last `logits` these are.
    pub fn run(&self, mut cache: Cache, mut logits: Logits) -> Result<Beam> {
        let &Settings { beams: width, length_penalty, early_stopping, .. } = self.settings;
        let merit = |beam: &Beam| beam.score / (beam.tokens.len() as f32).powf(length_penalty);
        let (mut live, mut finished) = (vec![Beam::default()], Vec::<Beam>::new());
        loop {
            let (mut next, mut parents) = (Vec::new(), Vec::new());
            for (rank, (parent, token, score)) in self.candidates(&live, &mut logits)?.into_iter().enumerate() {
                let beam = Beam { tokens: [&live[parent].tokens[..], &[token]].concat(), score };
                if self.end.contains(&token) || beam.tokens.len() == self.room {
                    finished.extend((rank < width).then_some(beam));
                } else if next.len() < width {
                    next.push(beam);
                    parents.push(parent);
                }
            }
            finished.sort_by(|a, b| merit(b).total_cmp(&merit(a)));
            finished.truncate(width);
            let may_improve =
                |best: &Beam| finished.get(width - 1).is_none_or(|worst| !early_stopping && merit(best) > merit(worst));
            if !next.first().is_some_and(may_improve) {
                break;
            }
            live = next;
            cache.reorder(&parents)?;
            let tokens = Vec::from_iter(live.iter().filter_map(|beam| beam.tokens.last().copied()));
            logits = self.decoder.run(&mut cache, &tokens, 1)?;
        }
        match finished.into_iter().next() {
            Some(best) => Ok(best),
            None => bail!(Argument, "the settings leave no token that may come next"),
        }
    }

    /// The best steps, each a beam, a token and their score. They are enough to fill the beams even if every end token is among them.
    fn candidates(&self, live: &[Beam], logits: &mut Logits) -> Result<Vec<(usize, u32, f32)>> {
        let (count, mut steps) = (self.settings.beams * (1 + self.end.len().max(1)), Vec::new());
        for (index, beam) in live.iter().enumerate() {
            let scores = logits.row(index, 0);
            let total = log_total(scores)?;
            scores.iter_mut().for_each(|score| *score -= total);
            (self.adjust)(&beam.tokens, scores)?;
            let best = likeliest(scores, count, f32::NEG_INFINITY);
            steps.extend(best.into_iter().map(|(token, score)| (index, token, beam.score + score)));
        }
        steps.sort_by(|a, b| b.2.total_cmp(&a.2));
        steps.truncate(count);
        Ok(steps)
    }
}
