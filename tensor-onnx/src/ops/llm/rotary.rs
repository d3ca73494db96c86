//! Rotary position embeddings.

use tensor_core::Dim;
use tensor_core::prelude::*;

use super::heads::{head_count, merge_heads, split_heads};
use crate::error::{bail, ensure};
use crate::ops::{Entry, op};
use crate::{Node, Result};

pub(in crate::ops) const OPERATORS: &[Entry] = &[op("RotaryEmbedding", 23, standard)];

pub(in crate::ops) const CONTRIB: &[Entry] =
    &[op("MRotaryEmbedding", 1, multimodal), op("RotaryEmbedding", 1, contrib)];

/// The angles for each position, as `[batch or 1, length, pairs]` tables.
pub(super) struct Rotation {
    cos: Expr,
    sin: Expr,
    /// Whether a pair is two neighbours, rather than one feature from each half.
    interleaved: bool,
}

impl Rotation {
    /// Takes the rows at `positions`, which are `[batch or 1, length]`, of two tables.
    pub fn at(positions: &Expr, cos: &Expr, sin: &Expr, interleaved: bool) -> Result<Self> {
        Ok(Self { cos: cos.index_select(0, positions)?, sin: sin.index_select(0, positions)?, interleaved })
    }

    /// The usual angles for so many `features`: a position times frequencies that fall from 1 towards 1/10,000.
    pub fn computed(positions: &Expr, features: usize, dtype: DType) -> Result<Self> {
        let frequencies =
            (Expr::iota(features / 2)?.cast(DType::F32)? * (-2.0 * 10_000f64.ln() / features as f64)).exp()?;
        let angles = positions.cast(DType::F32)?.unsqueeze(2)?.mul(frequencies)?;
        Ok(Self { cos: angles.cos()?.cast(dtype)?, sin: angles.sin()?.cast(dtype)?, interleaved: false })
    }

    /// Uses only the first `features` of each head, unless that is 0.
    fn limited(self, features: usize) -> Result<Self> {
        ensure!(features.is_multiple_of(2), Argument, "rotary_embedding_dim must be even, but is {features}");
        if features == 0 {
            return Ok(self);
        }
        Ok(Self { cos: self.cos.narrow(-1, 0, features / 2)?, sin: self.sin.narrow(-1, 0, features / 2)?, ..self })
    }

    /// Turns the leading features of `[batch, heads, length, depth]`, in one pass.
    pub fn apply(&self, x: &Expr) -> Result<Expr> {
        let fits = x.ndim()? == 4 && self.cos.ndim()? == 3;
        ensure!(fits, Shape, "cannot rotate {} by angles of {}", x.ty(), self.cos.ty());
        let (pairs, depth) = (self.cos.dim(2)?, x.dim(3)?);
        let (sizes, member) = if self.interleaved { ([&pairs, &2.into()], 4) } else { ([&2.into(), &pairs], 3) };
        let paired = x.narrow(3, 0, &pairs * 2)?.reshape_axes(3..4, sizes)?;
        // These do not depend on `x`, so all the layers of a model share them.
        let cos = self.cos.unsqueeze(1)?.unsqueeze(member)?;
        let signed_sin = Expr::stack(&[self.sin.neg()?.unsqueeze(1)?, self.sin.unsqueeze(1)?], member)?;
        let turned = (&paired * cos + paired.flip(member)? * signed_sin).flatten(3, 4)?;
        match depth - &pairs * 2 {
            rest if rest == 0 => Ok(turned),
            rest => Expr::concat(&[turned, x.narrow(3, pairs * 2, rest)?], 3),
        }
    }

    fn apply_to_input(self, node: &Node, heads: impl FnOnce() -> Result<usize>) -> Result<Expr> {
        let (x, rotation) = (node.input(0)?, self.limited(node.attr_or("rotary_embedding_dim", 0)?)?);
        if x.ndim()? == 3 { merge_heads(&rotation.apply(&split_heads(x, heads()?)?)?) } else { rotation.apply(x) }
    }
}

fn standard(node: &Node) -> Result<Expr> {
    let (cos, sin, interleaved) = (node.input(1)?, node.input(2)?, node.attr_or("interleaved", false)?);
    let rotation = match node.optional(3) {
        Some(positions) => Rotation::at(positions, cos, sin, interleaved)?,
        None => Rotation { cos: cos.clone(), sin: sin.clone(), interleaved },
    };
    rotation.apply_to_input(node, || head_count(node, "num_heads"))
}

fn contrib(node: &Node) -> Result<Expr> {
    let (x, positions, cos) = (node.input(0)?, node.input(1)?, node.input(2)?);
    // A single number is the position of the first token.
    let positions = match positions.ndim()? {
        2 => positions.clone(),
        _ => positions.reshape([1, 1])?.add(Expr::iota(x.dim(-2)?))?,
    };
    let rotation = Rotation::at(&positions, cos, node.input(3)?, node.attr_or("interleaved", false)?)?;
    rotation.apply_to_input(node, || contrib_heads(node))
}

fn contrib_heads(node: &Node) -> Result<usize> {
    match node.attr_or("num_heads", 0)? {
        0 => node.input(0)?.dim(2)?.div_floor(node.input(2)?.dim(1)? * 2).max(Dim::from(1)).size(),
        _ => head_count(node, "num_heads"),
    }
}

/// A token has a position in time, in height and in width. Each pair of features turns by one of the three.
fn multimodal(node: &Node) -> Result<Expr> {
    let sections = node.attr::<Vec<usize>>("mrope_section")?;
    let [time, height, width] = sections[..] else {
        bail!(Argument, "mrope_section must have 3 entries, but is {sections:?}")
    };
    let (pairs, takes_turns) =
        (time.saturating_add(height).saturating_add(width), node.attr_or("mrope_layout", false)?);
    let room = node.input(2)?.dim(1)?.size()?;
    ensure!(pairs <= room, Argument, "mrope_section is {sections:?}, but the tables have {room} angles");
    let stream = |pair: usize| match takes_turns {
        true => {
            if pair / 3 < sections[pair % 3] {
                pair % 3
            } else {
                0
            }
        }
        false => usize::from(pair >= time) + usize::from(pair >= time + height),
    };
    let streams = Expr::from(Tensor::from_scalars((0..pairs).map(stream), DType::I64, &[1, 1, 1, pairs])?);
    let angles = |table: usize| {
        let all = node.input(table)?.narrow(1, 0, pairs)?.index_select(0, node.input(1)?)?;
        all.gather(0, &streams)?.squeeze(0)?.mul(node.attr_or("scale", 1.0)?)
    };
    let rotation = Rotation { cos: angles(2)?, sin: angles(3)?, interleaved: node.attr_or("interleaved", false)? };
    rotation.apply_to_input(node, || contrib_heads(node))
}
