//! Attention that never holds more than a tile of its scores.

use tensor_core::op::{Attention, Instr, Scoring};
use tensor_core::{DType, Result};

use super::team::Team;
use crate::runtime::{Context, View};
use crate::shader::{Lanes, Launch, template};

/// Up to this many queries, each gets a workgroup of its own, as in decoding.
const FEW_QUERIES: usize = 4;

/// The queries, keys and columns of a tile, as in `attention.wgsl`.
const TILE: usize = 32;

/// The most tiles of result columns that a workgroup keeps in registers.
const MAX_CHUNKS: usize = 4;

/// The threads of a decoding workgroup, and the keys that it scores at once.
const DECODERS: usize = 128;

pub(super) fn attend(
    context: &Context,
    attention: &Attention,
    scoring: &Scoring,
    inputs: &[View],
    out: &View,
) -> Result<()> {
    let (q, k, v) = (&inputs[0], &inputs[1], &inputs[2]);
    let [mask, is_seen, sinks, _] = scoring.optional(&inputs[3..]).unwrap_or_default();
    let is_seen = is_seen.map(|is_seen| as_floats(context, is_seen)).transpose()?;
    let ([batch, heads, queries, depth], [shared, keys, width]) =
        ([0, 1, 2, 3].map(|axis| q.shape[axis]), [1, 2, 3].map(|axis| v.shape[axis]));
    let shape = [batch, shared, heads / shared, queries, keys, depth, width];
    let is_decoding = queries <= FEW_QUERIES;
    let template = if is_decoding { template!("decode", "scores") } else { template!("attention", "scores") };
    let mut launch = Launch::new(context, template, &shape);
    let head = launch.space("head", 0..3);
    let [query, key, along, across] =
        [("query", 3), ("key", 4), ("depth", 5), ("width", 6)].map(|(name, axis)| launch.space(name, [axis]));
    let by_head = |view: &View, last| view.split(1, shared).placed(&shape, [0, 1, 2, 3, last]);
    launch.read("q", &by_head(q, 5), &[head, query, along], Lanes::Four)?;
    launch.read("k", &k.placed(&shape, [0, 1, 4, 5]), &[head, key, along], Lanes::Four)?;
    launch.read("v", &v.placed(&shape, [0, 1, 4, 6]), &[head, key, across], Lanes::Four)?;
    for (name, table) in [("mask", mask), ("is_seen", is_seen.as_ref())] {
        if let Some(table) = table {
            let table = by_head(&table.broadcast(&[batch, heads, queries, keys]), 4);
            launch.read(name, &table, &[head, query, key], Lanes::four_if(!is_decoding))?;
        }
    }
    if let Some(sinks) = sinks {
        launch.read(
            "sinks",
            &sinks.split(0, shared).placed(&shape, [1, 2]),
            &[head, query, key],
            Lanes::four_if(false),
        )?;
    }
    if let Some(cap) = scoring.soft_cap {
        launch.constant("cap", DType::F32, cap);
    }
    launch
        .define("HIDING", is_seen.is_some())
        .define("SINKS", sinks.is_some())
        .define("CAPPED", scoring.soft_cap.is_some());
    launch.write(&by_head(out, 6), &[head, query, across], Lanes::Four)?;
    launch.define("MASKED", mask.is_some()).define("CAUSAL", attention.causal).constant(
        "scale",
        DType::F32,
        attention.scale,
    );
    launch.constant("unweighted", DType::F32, if attention.zero_masked_rows || keys == 0 { 0.0 } else { f64::NAN });

    if is_decoding {
        let quads = width.div_ceil(4).next_power_of_two().clamp(8, 64);
        let (jobs, turns) = (batch * heads * queries * width.div_ceil(4 * quads), keys * (depth / 4 + quads + 48));
        return Team { members: DECODERS }.run(context, launch.define("ACROSS", quads), jobs, turns);
    }
    let chunks = width.div_ceil(TILE).min(MAX_CHUNKS);
    let groups = batch * heads * queries.div_ceil(TILE) * width.div_ceil(TILE * chunks);
    launch.define("CHUNKS", chunks).run(groups, 64, keys.div_ceil(TILE) * (depth.div_ceil(TILE) + chunks + 1) * 9)
}

/// Bools as ones and zeros, which a shader can load four at a time.
fn as_floats(context: &Context, flags: &View) -> Result<View> {
    let floats = View::scratch(context, DType::F32, &flags.shape, None)?;
    super::map::map(
        context,
        &[Instr::Input(0), Instr::Cast(DType::F32, 0)].into(),
        std::slice::from_ref(flags),
        &floats,
    )?;
    Ok(floats)
}
