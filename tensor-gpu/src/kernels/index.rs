//! Gather and scatter.

use tensor_core::op::{Instr, Program, Reduction};
use tensor_core::{DType, Result, Scalar};

use super::map::{as_bits, map};
use crate::runtime::{Context, Faults, View};
use crate::shader::{Access, Lanes, Launch, Space, template};

const THREADS: usize = 128;

/// Up to this many updates of a lane are made in order by one thread.
const FEW_UPDATES: usize = 64;

/// The most updates that a thread makes in one dispatch.
const MAX_UPDATES: usize = 16 << 10;

/// Reads the indices along `axis` of `data`. Those that the host has are checked at once, and others by the shader.
fn read_indices(launch: &mut Launch, indices: &View, spaces: &[Space], data: &View, axis: usize) -> Result<()> {
    let (size, mirror) = (data.shape[axis], indices.slab.mirror());
    if let Some(bytes) = &mirror {
        indices.distinct().try_for_each(&mut |at| {
            let index = match indices.dtype {
                DType::I64 => bytemuck::pod_read_unaligned(&bytes[at * 8..][..8]),
                _ => i64::from(bytemuck::pod_read_unaligned::<i32>(&bytes[at * 4..][..4])),
            };
            if (-(size as i64)..size as i64).contains(&index) { Ok(()) } else { Err(Faults::error(index, axis, size)) }
        })?;
    } else {
        launch.check_indices();
    }
    launch.read("index", indices, spaces, Lanes::One)?.define("CHECKED", mirror.is_none());
    launch.define("LONG", indices.dtype == DType::I64);
    launch.parameter("axis", axis).parameter("size", size).parameter("stride", data.strides[axis] as usize);
    Ok(())
}

/// The start of each lane of `data` along `axis`, repeated to fill `shape`.
fn lane_starts(data: &View, axis: usize, shape: &[usize]) -> View {
    View { reach: Some(data.extent()), ..data.narrow(axis, 0, 1).broadcast(shape) }
}

pub(super) fn gather(context: &Context, axis: usize, data: &View, indices: &View, out: &View) -> Result<()> {
    let (out, indices) = (as_bits(out), indices.broadcast(&out.shape));
    let starts = lane_starts(&as_bits(data), axis, &out.shape);
    let mut launch = Launch::new(context, template!("gather", "indices"), &out.shape);
    let all = &[launch.space("all", 0..out.rank())];
    let lanes = Lanes::four_if(
        launch.is_level(&indices.strides, all[0])
            && data.strides[axis] % 4 == 0
            && [&starts, &out].iter().all(|view| launch.access(view, all) == Access::Vector),
    );
    read_indices(&mut launch, &indices, all, data, axis)?;
    launch.read("x", &starts, all, lanes)?.write(&out, all, lanes)?.define("LANES", lanes.count());
    launch.run(out.len().div_ceil(THREADS * lanes.count()), THREADS, 0)
}

/// How the updates that meet in one element are put in order.
#[derive(Clone, Copy)]
enum Turn<'a> {
    /// A thread makes all the updates of a lane.
    Serial,
    /// A thread for each update, which tries again if another came between. Float sums then have no fixed order.
    Atomic,
    /// A thread for each update, which raises its element's claim to its own number.
    Claim,
    /// A thread for each update, which writes if it holds the claim.
    Claimed(&'a View),
}

pub(super) fn scatter(
    context: &Context,
    axis: usize,
    combine: Option<Reduction>,
    [indices, updates]: [&View; 2],
    out: &View,
) -> Result<()> {
    let (indices, count) = (indices.broadcast(&updates.shape), updates.shape[axis]);
    let (updates, out) =
        if combine.is_none() { (as_bits(updates), as_bits(out)) } else { (updates.clone(), out.clone()) };
    let pass = |turn: Turn, combine: Option<Reduction>, start: usize, len: usize, out: &View| {
        let (indices, updates) = (indices.narrow(axis, start, len), updates.narrow(axis, start, len));
        let mut launch = Launch::new(context, template!("scatter", "indices"), &updates.shape);
        let spaces =
            &[launch.space("turn", [axis]), launch.space("lane", (0..out.rank()).filter(|&other| other != axis))];
        read_indices(&mut launch, &indices, spaces, out, axis)?;
        let starts = lane_starts(out, axis, &updates.shape);
        match turn {
            Turn::Serial => launch.write(&starts, spaces, Lanes::One)?.define("SERIAL", true),
            Turn::Atomic => launch.contend(&starts, spaces)?.define("ATOMIC", true),
            Turn::Claim => launch.contend(&starts, spaces)?.define("ATOMIC", true).define("CLAIM", true),
            Turn::Claimed(claims) => {
                launch.read("claims", &lane_starts(claims, axis, &updates.shape), spaces, Lanes::One)?;
                launch.write(&starts, spaces, Lanes::One)?.define("CLAIMED", true)
            }
        };
        if !matches!(turn, Turn::Claim) {
            launch.read("x", &updates, spaces, Lanes::One)?;
        }
        if let Some(op) = combine {
            launch.function("combine", op.binary(), out.dtype).define("COMBINED", true);
        }
        let (threads, turns) =
            if matches!(turn, Turn::Serial) { (updates.len() / len, len) } else { (updates.len(), 0) };
        launch.run(threads.div_ceil(THREADS), THREADS, turns)
    };
    match combine {
        // Clearing the claims should not cost much more than the updates do.
        None if count > FEW_UPDATES.max(out.shape[axis] / 1024) => {
            let claims = View::scratch(context, DType::U32, &out.shape, None)?;
            map(context, &Program::from([Instr::Const(DType::U32, Scalar::UInt(0))]), &[], &claims)?;
            pass(Turn::Claim, Some(Reduction::Max), 0, count, &claims)?;
            pass(Turn::Claimed(&claims), None, 0, count, &out)
        }
        Some(_) if count > FEW_UPDATES && out.dtype.size() == 4 => pass(Turn::Atomic, combine, 0, count, &out),
        _ => (0..count)
            .step_by(MAX_UPDATES)
            .try_for_each(|start| pass(Turn::Serial, combine, start, MAX_UPDATES.min(count - start), &out)),
    }
}
