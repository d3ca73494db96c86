//! ONNX Runtime's `SparseAttention`, in which a block of queries sees only some blocks of keys, as in Phi-3-small.

use tensor_core::prelude::*;

use super::heads::{Attend, head_count, lags, merge_heads, split_heads};
use super::rotary::Rotation;
use crate::error::ensure;
use crate::ops::{Entry, multi};
use crate::{Node, Result};

pub(in crate::ops) const CONTRIB: &[Entry] = &[multi("SparseAttention", 1, sparse_attention)];

fn sparse_attention(node: &Node) -> Result<Vec<Expr>> {
    let (heads, shared) = (head_count(node, "num_heads")?, head_count(node, "kv_num_heads")?);
    let (first, total) = (node.input(0)?, node.dim(7)?);
    let mut parts = match node.optional(1) {
        Some(keys) => {
            vec![split_heads(first, heads)?, split_heads(keys, shared)?, split_heads(node.input(2)?, shared)?]
        }
        None => split_heads(first, heads + 2 * shared)?.split(1, [heads, shared, shared])?,
    };
    // A prompt starts at 0 however it is padded on the right.
    let (length, ends) = (Expr::from_dim(first.dim(1)?, DType::I64)?, node.input(8)?.cast(DType::I64)?);
    let starts = length.lt(Expr::from_dim(&total, DType::I64))?.where_(ends - &length, 0)?;
    let positions = starts.unsqueeze(1)?.add(Expr::iota(first.dim(1)?))?;
    if node.attr_or("do_rotary", false)? {
        let rotation =
            Rotation::at(&positions, node.input(9)?, node.input(10)?, node.attr_or("rotary_interleaved", false)?)?;
        (parts[0], parts[1]) = (rotation.apply(&parts[0])?, rotation.apply(&parts[1])?);
    }
    let written = |past: usize, new: &Expr| node.input(past)?.scatter(2, &positions.unsqueeze(1)?.unsqueeze(3)?, new);
    let (queries, present) = (&parts[0], [written(3, &parts[1])?, written(4, &parts[2])?]);
    let (keys, values) = (present[0].narrow(2, 0, &total)?, present[1].narrow(2, 0, &total)?);

    let size = node.attr::<i64>("sparse_block_size")?;
    ensure!(size > 0, Argument, "sparse_block_size must be positive, but is {size}");
    // The heads take the layouts in turn.
    let layouts = dense_layouts(node.input(5)?, node.input(6)?)?;
    let of_heads =
        layouts.index_select(0, &Expr::iota(heads)?.remainder(Expr::from_dim(layouts.dim(0)?, DType::I64))?)?;
    let of_queries = of_heads.index_select(1, &positions.div_trunc(size)?)?.transpose(0, 1)?;
    let is_seen = of_queries.index_select(3, &Expr::iota(total)?.div_trunc(size)?)?;
    let mut attend = Attend::new(node, queries)?;
    attend.keep(&is_seen.and(lags(&starts, queries, &keys)?.ge(0))?, queries)?;
    Ok([merge_heads(&attend.output(queries, &keys, &values)?)?].into_iter().chain(present).collect())
}

/// `[layouts, blocks, blocks]` bools, from compressed rows: where each row starts among the `columns` of its layout.
fn dense_layouts(starts: &Expr, columns: &Expr) -> Result<Expr> {
    let (starts, blocks) = (starts.cast(DType::I64)?, starts.dim(1)? - 1);
    // An entry's row is the number of rows that end at or before it. The padding so falls in one more, which is dropped.
    let rows = starts.narrow(1, 1, &blocks)?.unsqueeze(1)?.le(columns.indices_along(1)?.unsqueeze(2))?.sum(2, false)?;
    let cells = rows.cast(DType::I64)? * Expr::from_dim(&blocks, DType::I64)? + columns.cast(DType::I64)?.relu();
    let empty = Expr::from(Tensor::scalar(false)).broadcast_to([starts.dim(0)?, (&blocks + 1) * &blocks])?;
    let marked = empty.scatter(1, &cells, &cells.eq(&cells)?)?;
    marked.reshape_axes(1..2, [&blocks + 1, blocks.clone()])?.narrow(1, 0, blocks)
}
