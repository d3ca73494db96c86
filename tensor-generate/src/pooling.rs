//! How the vectors of a text's tokens become one.

use tensor_core::internal::bail;
use tensor_core::prelude::*;

use crate::{Folder, Result};

/// One of sentence-transformers' ways of pooling.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Pooling {
    /// The mean of the tokens.
    Mean,
    /// Their sum, over the square root of their number.
    RootMean,
    /// The first token.
    First,
    /// The last token.
    Last,
    /// The largest of each element.
    Max,
}

/// Each with its name in an older file's flags, and in a newer one's `pooling_mode`.
const MODES: [(Pooling, [&str; 2]); 5] = [
    (Pooling::Mean, ["mean_tokens", "mean"]),
    (Pooling::RootMean, ["mean_sqrt_len_tokens", "mean_sqrt_len_tokens"]),
    (Pooling::First, ["cls_token", "cls"]),
    (Pooling::Last, ["lasttoken", "lasttoken"]),
    (Pooling::Max, ["max_tokens", "max"]),
];

impl Pooling {
    /// What the folder's `1_Pooling/config.json` says, or else the mean.
    pub fn read(folder: &Folder) -> Result<Self> {
        let stored = folder.json("1_Pooling/config.json")?;
        let flags = stored.as_object().into_iter().flatten().filter(|(_, value)| **value == true);
        let flagged = flags.filter_map(|(key, _)| key.strip_prefix("pooling_mode_"));
        let mode = &stored["pooling_mode"];
        let named = mode.as_array().map_or(std::slice::from_ref(mode), Vec::as_slice);
        let chosen = Vec::from_iter(flagged.chain(named.iter().filter_map(|name| name.as_str())));
        match MODES.iter().find(|(_, names)| chosen.iter().all(|name| names.contains(name))) {
            Some((pooling, _)) => Ok(*pooling),
            None => bail!(Unsupported, "1_Pooling/config.json pools by {}, which tensor cannot", chosen.join(" and ")),
        }
    }

    /// One text's `f32` vector, from `[tokens, width]`. What is a vector already stays as it is.
    pub fn apply(self, tokens: &Tensor) -> Result<Tensor> {
        let tokens = tokens.cast(DType::F32)?;
        match self {
            _ if tokens.rank() < 2 => Ok(tokens),
            Self::Mean => tokens.mean(0, false),
            Self::RootMean => tokens.sum(0, false)?.div((tokens.shape()[0] as f64).sqrt()),
            Self::First => tokens.select(0, 0),
            Self::Last => tokens.select(0, -1),
            Self::Max => tokens.max(0, false),
        }
    }
}

/// The vectors along the last axis, each scaled to length 1.
pub fn unit_length(vectors: &Tensor) -> Result<Tensor> {
    vectors.div(vectors.square()?.sum(-1, true)?.sqrt()?.maximum(f32::MIN_POSITIVE)?)
}
