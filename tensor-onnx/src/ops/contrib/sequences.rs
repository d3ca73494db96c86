//! What exported decoders do to their tokens: aligning them with frames of sound, and banning repeats.

use tensor_core::prelude::*;
use tensor_core::{Dim, TensorType};

use crate::error::ensure;
use crate::ops::{Entry, op};
use crate::{Node, Result};

pub(in crate::ops) const CONTRIB: &[Entry] =
    &[op("DynamicTimeWarping", 1, warp), op("NGramRepeatBlock", 1, ban_repeats)];

fn warp(node: &Node) -> Result<Expr> {
    let costs = node.input(0)?;
    let costs = costs.reshape([costs.dim(-2)?, costs.dim(-1)?])?.cast(DType::F32)?;
    node.host([&costs], TensorType::new(DType::I32, [2.into(), Dim::unknown()]), |[costs]| {
        ensure!(!costs.is_empty(), Shape, "there is no path through {:?} costs", costs.shape());
        let path = cheapest_path(&costs.to_vec()?, costs.shape()[1]);
        Tensor::from_scalars(path.iter().rev().flatten().copied(), DType::I32, &[path.len(), 2])?.t()
    })
}

/// The rows and columns of the path, from its end back to `[0, 0]`.
fn cheapest_path(costs: &[f32], width: usize) -> Vec<[usize; 2]> {
    let (mut totals, mut steps) = (costs.to_vec(), vec![[0u8; 2]; costs.len()]);
    for at in 1..costs.len() {
        let before = |[up, left]: [u8; 2]| match (usize::from(up) * width, usize::from(left)) {
            (up, left) if up <= at && left <= at % width => totals[at - up - left],
            _ => f32::INFINITY,
        };
        let [diagonal, above, beside] = [[1, 1], [1, 0], [0, 1]].map(before);
        // As in Whisper, a tie goes to the step along the row.
        steps[at] = match () {
            () if diagonal < above && diagonal < beside => [1, 1],
            () if (above < diagonal && above < beside) || at % width == 0 => [1, 0],
            () => [0, 1],
        };
        totals[at] += before(steps[at]);
    }
    let back = |&at: &usize| (at > 0).then(|| at - usize::from(steps[at][0]) * width - usize::from(steps[at][1]));
    std::iter::successors(Some(costs.len() - 1), back).map(|at| [at / width, at % width]).collect()
}

/// Gives a score of minus infinity to each token that would end a run of `ngram_size` that has occurred before.
fn ban_repeats(node: &Node) -> Result<Expr> {
    let (ids, scores, size) = (node.input(0)?, node.input(1)?, node.attr::<usize>("ngram_size")?);
    ensure!(size > 0, Argument, "ngram_size must be positive");
    // With this much before them, even too few tokens make a run. None that starts there counts.
    let padded = ids.pad([(size, 0)], 0)?;
    let runs = padded.unfold(1, size, 1, 1)?;
    let latest = padded.narrow(1, ids.dim(1)? + 1, size - 1)?.unsqueeze(1)?;
    let repeats =
        runs.narrow(2, 0, size - 1)?.eq(latest)?.all(2, false)?.and(Expr::iota(runs.dim(1)?)?.ge(size as i64))?;
    let counts =
        scores.full_like(0)?.scatter_add(1, &runs.select(2, size - 1)?, &repeats.cast(scores.element_type()?)?)?;
    counts.gt(0)?.where_(f64::NEG_INFINITY, scores)
}
