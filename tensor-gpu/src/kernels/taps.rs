//! Resizing along an axis, and reading images between their pixels. Both are weighted sums of a few elements.

use tensor_core::Result;

use crate::runtime::{Context, Shape, View};
use crate::shader::{Access, Lanes, Launch, template};

const THREADS: usize = 128;

pub(super) fn resample(context: &Context, axis: usize, [x, indices, weights]: [&View; 3], out: &View) -> Result<()> {
    let shape = with_taps(out, indices.shape[1]);
    let tables = [indices, weights].map(|table| table.placed(&shape, [axis, out.rank()]));
    add_up(context, axis, x, &tables, false, out)
}

pub(super) fn sample(context: &Context, [x, indices, weights]: [&View; 3], out: &View) -> Result<()> {
    let shape = with_taps(out, indices.shape[1]);
    add_up(context, 2, x, &[indices, weights].map(|table| table.placed(&shape, [0, 3, 2])), true, out)
}

fn with_taps(out: &View, taps: usize) -> Shape {
    out.shape.iter().copied().chain([taps]).collect()
}

/// The tables have the axes of `out`, and then one of taps. They pick along `axis` of `x`.
fn add_up(
    context: &Context,
    axis: usize,
    x: &View,
    [indices, weights]: &[View; 2],
    skips_zeros: bool,
    out: &View,
) -> Result<()> {
    let (shape, rank) = (&indices.shape, out.rank());
    let mut launch = Launch::new(context, template!("taps"), shape);
    let spaces = &[launch.space("tap", [rank]), launch.space("all", out.order())];
    let (all, mut starts, results) = (&spaces[1..], x.placed(shape, 0..rank), out.placed(shape, 0..rank));
    starts.strides[axis] = 0;
    let lanes = Lanes::four_if(
        [indices, weights].iter().all(|table| launch.is_level(&table.strides, all[0]))
            && x.strides[axis] % 4 == 0
            && [&starts, &results].iter().all(|view| launch.access(view, all) == Access::Vector),
    );
    launch.read("index", indices, spaces, Lanes::One)?.read("weights", weights, spaces, Lanes::One)?;
    launch.read("x", &starts, all, lanes)?.write(&results, all, lanes)?;
    launch.define("LANES", lanes.count()).define("QUADS", lanes == Lanes::Four).define("SKIPPING", skips_zeros);
    launch.parameter("last", x.shape[axis].saturating_sub(1)).parameter("stride", x.strides[axis] as usize);
    launch.run(out.len().div_ceil(THREADS * lanes.count()), THREADS, shape[rank])
}
