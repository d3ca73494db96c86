//! Arithmetic on one row of scores, which has an element for each token.

use tensor_core::internal::{bail, bring_to_host, ensure};
use tensor_core::prelude::*;

use crate::Result;

/// Independent maxima, so that the compiler can vectorise the search.
const LANES: usize = 16;

pub(crate) fn forbid<'a>(scores: &mut [f32], tokens: impl IntoIterator<Item = &'a u32>) {
    for &token in tokens {
        scores.get_mut(token as usize).into_iter().for_each(|score| *score = f32::NEG_INFINITY);
    }
}

/// The first token with the highest score, and that score.
pub(crate) fn best(scores: &[f32]) -> Result<(u32, f32)> {
    let (mut peaks, (whole, rest)) = ([f32::NEG_INFINITY; LANES], scores.as_chunks::<LANES>());
    for chunk in whole {
        peaks.iter_mut().zip(chunk).for_each(|(peak, &score)| *peak = if score > *peak { score } else { *peak });
    }
    let peak = peaks.iter().chain(rest).copied().fold(f32::NEG_INFINITY, f32::max);
    let has_nan = scores.iter().fold(false, |has_nan, score| has_nan | score.is_nan());
    ensure!(!has_nan && peak != f32::INFINITY, Format, "the model gave scores that are not numbers");
    match scores.iter().position(|&score| score == peak).filter(|_| peak.is_finite()) {
        Some(token) => Ok((token as u32, peak)),
        None => bail!(Argument, "the settings leave no token that may come next"),
    }
}

/// Up to `count` tokens with their scores, the highest first, of those that reach `floor`.
pub(crate) fn likeliest(scores: &[f32], count: usize, mut floor: f32) -> Vec<(u32, f32)> {
    let order = |a: &(u32, f32), b: &(u32, f32)| b.1.total_cmp(&a.1).then(a.0.cmp(&b.0));
    let mut kept = Vec::new();
    for (token, &score) in (0..).zip(scores) {
        if score >= floor && score > f32::NEG_INFINITY {
            kept.push((token, score));
            // Now and then the worse half goes, which raises the floor.
            if kept.len() > count.saturating_mul(2) {
                floor = kept.select_nth_unstable_by(count, order).1.1;
                kept.truncate(count);
            }
        }
    }
    kept.sort_unstable_by(order);
    kept.truncate(count);
    kept
}

/// The rows of `scores`, with `-inf` for all but the `count` highest of each. Their device picks those, and sends no others.
pub(crate) fn shortlist(scores: &Tensor, count: usize) -> Result<Vec<f32>> {
    /// Past this many, picking them takes a GPU longer than sending them all.
    const MAX_COUNT: usize = 256;
    let vocabulary = scores.dim(-1)?.size()?;
    if count > MAX_COUNT.min(vocabulary) {
        return scores.to_vec();
    }
    let (mut best, mut tokens) = scores.topk(count, -1, true)?;
    bring_to_host(&mut [&mut best, &mut tokens])?;
    let mut rows = vec![f32::NEG_INFINITY; scores.len()];
    for (at, (score, token)) in best.to_vec::<f32>()?.into_iter().zip(tokens.to_vec::<i64>()?).enumerate() {
        let row = &mut rows[at / count * vocabulary..][..vocabulary];
        row.get_mut(token as usize).into_iter().for_each(|place| *place = score);
    }
    Ok(rows)
}

/// The logarithm of the sum of the scores' exponentials. A score less this is a log-probability.
pub(crate) fn log_total(scores: &[f32]) -> Result<f32> {
    match scores.iter().any(|&score| score != f32::NEG_INFINITY) {
        true => {
            let (token, peak) = best(scores)?;
            let logs = Tensor::from_slice(scores, &[scores.len()])?.log_softmax(0)?;
            Ok(peak - logs.as_slice::<f32>()?[token as usize])
        }
        false => Ok(f32::NEG_INFINITY),
    }
}
