//! The inputs of one run of a decoder.

use tensor_core::internal::bail;
use tensor_core::prelude::*;
use tensor_onnx::ValueInfo;

use super::states::{is_cross, present_name};
use super::{Cache, Values, ids, rewrite, zeros};
use crate::Result;

/// What an input that is not a state is given.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Role {
    Tokens,
    /// The output of that name of the embeddings' graph.
    Embeddings,
    Mask,
    Positions,
    /// The places in the cache that the new tokens go to.
    CachePositions,
    /// How many of the last positions to give logits for.
    KeptCount,
    /// Anything of that length.
    KeptLength,
    /// Whether this is not the first run, for a graph that merges the two.
    HasRun,
    Encoded,
    EncodedMask,
    /// Keys or values of what was encoded, from the encoder or from the first run.
    Cross,
}

pub(super) fn role(name: &str) -> Option<Role> {
    Some(match name {
        "input_ids" | "decoder_input_ids" => Role::Tokens,
        "inputs_embeds" | "per_layer_inputs" => Role::Embeddings,
        "attention_mask" | "decoder_attention_mask" => Role::Mask,
        "position_ids" => Role::Positions,
        "cache_position" => Role::CachePositions,
        "num_logits_to_keep" | "logits_to_keep" => Role::KeptCount,
        rewrite::KEPT => Role::KeptLength,
        "use_cache_branch" => Role::HasRun,
        "encoder_hidden_states" => Role::Encoded,
        "encoder_attention_mask" => Role::EncodedMask,
        _ => return is_cross(name).then_some(Role::Cross),
    })
}

pub(super) fn find<'a>(values: &'a Values, name: &str) -> Option<&'a Tensor> {
    values.iter().find(|(own, _)| own == name).map(|(_, value)| value)
}

/// What one run's inputs are made from.
pub(super) struct Step<'a> {
    pub cache: &'a Cache,
    pub tokens: &'a [u32],
    pub kept: usize,
    pub embedded: Values,
    /// Whether the session counts the tokens.
    pub has_places: bool,
}

impl Step<'_> {
    pub fn value(&self, input: &ValueInfo, role: Role) -> Result<Tensor> {
        let Cache { session, lengths, encoded } = self.cache;
        let (sequences, new, longest) = (lengths.len(), self.tokens.len() / lengths.len(), self.cache.len());
        let for_each = |one: &Tensor| {
            one.broadcast_to(Vec::from_iter([sequences].iter().chain(one.shape().iter().skip(1)).copied()))
        };
        let hidden = || match encoded.first() {
            Some((_, hidden)) if hidden.rank() == 3 => Ok(hidden),
            _ => {
                bail!(Unsupported, "the input {:?} needs an encoder, which the configuration does not name", input.name)
            }
        };
        match role {
            Role::Tokens => ids(self.tokens, sequences),
            Role::Embeddings => match find(&self.embedded, &input.name).or(self.embedded.first().map(|(_, only)| only))
            {
                Some(value) => Ok(value.clone()),
                None => bail!(Format, "the embeddings' graph has no output"),
            },
            Role::Mask if self.has_places => session.mask(new),
            Role::Mask => Tensor::ones(&[sequences, longest + new], DType::I64),
            Role::Positions => Tensor::from_scalars(
                lengths.iter().flat_map(|&length| length..length + new),
                DType::I64,
                &[sequences, new],
            ),
            Role::CachePositions => Tensor::from_scalars(longest..longest + new, DType::I64, &[new]),
            Role::KeptCount => Ok(Tensor::scalar(self.kept as i64)),
            Role::KeptLength => zeros(input, |_| self.kept),
            Role::HasRun => Ok(Tensor::scalar(longest > 0)),
            Role::Encoded => for_each(hidden()?),
            Role::EncodedMask => Tensor::ones(&[sequences, hidden()?.shape()[1]], DType::I64),
            Role::Cross => match (find(encoded, &present_name(&input.name)), hidden()?.shape()[1]) {
                (Some(value), _) => for_each(value),
                (None, length) => zeros(input, |axis| if axis == 0 { sequences } else { length }),
            },
        }
    }
}
