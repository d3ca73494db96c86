//! Attention that never holds more than a tile of its scores.

use tensor_core::op::{Attention, Scoring};
use tensor_core::{DType, Result};

use super::team::share_of;
use crate::runtime::{Context, View};
use crate::shader::{Lanes, Launch, fits_with_mailbox, template};

/// Up to this many queries, as in decoding, tiles of them would be mostly empty.
const FEW_QUERIES: usize = 4;

/// The queries, keys and columns of a tile, as in `attention.wgsl`.
const TILE: usize = 32;

/// The most tiles of result columns that a workgroup keeps in registers.
const MAX_CHUNKS: usize = 4;

/// The threads of a decoding workgroup, its rows, and the keys that it scores at once, as in `decode.wgsl`.
const DECODERS: usize = 128;
const DECODED_ROWS: usize = 4;
const DECODED_KEYS: usize = 64;

pub(super) fn attend(
    context: &Context,
    attention: &Attention,
    scoring: &Scoring,
    inputs: &[View],
    out: &View,
) -> Result<()> {
    let (q, k, v) = (&inputs[0], &inputs[1], &inputs[2]);
    let [mask, is_seen, sinks, lengths] = scoring.optional(&inputs[3..]).unwrap_or_default();
    let ([batch, heads, queries, depth], [shared, keys, width]) =
        ([0, 1, 2, 3].map(|axis| q.shape[axis]), [1, 2, 3].map(|axis| v.shape[axis]));
    let shape = [batch, shared, heads / shared, queries, keys, depth, width];
    let is_decoding = queries <= FEW_QUERIES;
    let template = if is_decoding { template!("decode", "scores") } else { template!("attention", "scores") };
    let mut launch = Launch::new(context, template, &shape);
    // When decoding, the heads that share their keys are rows of one head.
    let first_row_axis = if is_decoding { 2 } else { 3 };
    let (head, row) = (launch.space("head", 0..first_row_axis), launch.space("row", first_row_axis..4));
    let [key, along, across] = [("key", 4), ("depth", 5), ("width", 6)].map(|(name, axis)| launch.space(name, [axis]));
    let by_head = |view: &View, last| view.split(1, shared).placed(&shape, [0, 1, 2, 3, last]);
    launch.read("q", &by_head(q, 5), &[head, row, along], Lanes::Four)?;
    launch.read("k", &k.placed(&shape, [0, 1, 4, 5]), &[head, key, along], Lanes::Four)?;
    launch.read("v", &v.placed(&shape, [0, 1, 4, 6]), &[head, key, across], Lanes::Four)?;
    for (name, table) in [("mask", mask), ("is_seen", is_seen)] {
        if let Some(table) = table {
            let table = by_head(&table.broadcast(&[batch, heads, queries, keys]), 4);
            launch.read(name, &table, &[head, row, key], Lanes::four_if(!is_decoding))?;
        }
    }
    if let Some(sinks) = sinks {
        launch.read("sinks", &sinks.split(0, shared).placed(&shape, [1, 2]), &[head, row], Lanes::One)?;
    }
    if let Some(lengths) = lengths {
        launch.read("lengths", &lengths.placed(&shape, [0]), &[head], Lanes::One)?;
    }
    if let Some(cap) = scoring.soft_cap {
        launch.constant("cap", DType::F32, cap);
    }
    let window = scoring.window.map_or(keys, |window| window.min(keys));
    launch.write(&by_head(out, 6), &[head, row, across], Lanes::Four)?;
    launch.define("MASKED", mask.is_some()).define("HIDING", is_seen.is_some()).define("SINKS", sinks.is_some());
    launch.define("LENGTHS", lengths.is_some()).define("WINDOWED", scoring.window.is_some());
    launch.define("CAPPED", scoring.soft_cap.is_some()).define("CAUSAL", attention.causal);
    launch.parameter("query_len", queries).parameter("window", window).constant("scale", DType::F32, attention.scale);
    launch.constant("unweighted", DType::F32, if attention.zero_masked_rows || keys == 0 { 0.0 } else { f64::NAN });

    if !is_decoding {
        let chunks = width.div_ceil(TILE).min(MAX_CHUNKS);
        let groups = batch * heads * queries.div_ceil(TILE) * width.div_ceil(TILE * chunks);
        let turns = keys.div_ceil(TILE) * (depth.div_ceil(TILE) + chunks + 1) * 9;
        return launch.define("CHUNKS", chunks).run(groups, 64, turns);
    }
    let quads = width.div_ceil(4).next_power_of_two().clamp(8, DECODERS / DECODED_ROWS);
    let jobs = launch.len(head) * launch.len(row).div_ceil(DECODED_ROWS) * width.div_ceil(4 * quads);
    // No query sees the keys before the first one's window. Where lengths move that, only the shader knows.
    let first_key = if lengths.is_some() { 0 } else { keys.saturating_sub(window + queries - 1) };
    let (len, can_join) = ((keys - first_key).max(1), fits_with_mailbox(context, inputs.iter().chain([out])));
    let share = if can_join { share_of(len, jobs, DECODED_KEYS) } else { len };
    let parts = len.div_ceil(share);
    launch.define("ACROSS", quads).parameter("first_key", first_key).parameter("share", share);
    let turns = share.div_ceil(DECODED_KEYS) * (depth.div_ceil(32) + quads / 2 + 12);
    launch.join_parts(parts).run(jobs * parts, DECODERS, turns)
}
