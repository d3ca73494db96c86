//! Biases of attention that depend on the distance between a query and a key.

use tensor_core::prelude::*;

use crate::error::ensure;
use crate::ops::{Entry, op};
use crate::{Node, Result};

pub(in crate::ops) const CONTRIB: &[Entry] =
    &[op("GatedRelativePositionBias", 1, gated), op("RelativePositionBias", 1, bucketed)];

/// T5's bias. Half of the buckets are for one distance each, and the others grow geometrically up to `max_distance`.
fn bucketed(node: &Node) -> Result<Expr> {
    let (table, both_ways) = (node.input(0)?, node.attr_or("is_bidirectional", false)?);
    let (buckets, heads) = (table.dim(0)?.size()?, table.dim(1)?);
    let (each_way, farthest) = (if both_ways { buckets / 2 } else { buckets }, node.attr::<usize>("max_distance")?);
    let exact = each_way / 2;
    ensure!(0 < exact && exact < farthest, Argument, "{buckets} buckets do not suit a max_distance of {farthest}");

    let ahead = Expr::iota(node.dim(2)?)?.sub(Expr::iota(node.dim(1)?)?.unsqueeze(1))?;
    let distance = if both_ways { ahead.abs()? } else { ahead.neg()?.relu()? };
    let share = (distance.cast(DType::F32)? / exact as f32).log()? / (farthest as f32 / exact as f32).ln();
    let grown = ((share * (each_way - exact) as f32).cast(DType::I64)? + exact as i64).minimum(each_way as i64 - 1)?;
    let bucket = distance.lt(exact as i64)?.where_(&distance, grown)?;
    let bucket = if both_ways { ahead.gt(0)?.where_(&bucket + each_way as i64, &bucket)? } else { bucket };
    // The table is declared as `[buckets, heads]`, but lies the other way round.
    table.reshape([heads, buckets.into()])?.index_select(1, &bucket)?.unsqueeze(0)
}

fn gated(node: &Node) -> Result<Expr> {
    ensure!(node.optional(6).is_none(), Unsupported, "token_offset is for ONNX Runtime's packing mode on CUDA");
    let queries = node.input(0)?.add(node.input(1)?)?.reshape_axes(2..3, [node.attr::<i64>("num_heads")?, -1])?;
    let sums = queries.transpose(1, 2)?.matmul(node.input(3)?)?.add(node.input(4)?)?;
    let gates = sums.reshape_axes(3..4, [2, -1])?.sum(4, false)?.sigmoid()?.chunk(3, 2)?;
    (&gates[0] * (&gates[1] * node.input(5)? - 1) + 2).mul(node.input(2)?)
}
