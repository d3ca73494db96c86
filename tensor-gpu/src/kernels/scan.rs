//! Running sums, the places of extremes, and sorting.

use tensor_core::op::Binary;
use tensor_core::{DType, Result};

use super::team::Team;
use crate::runtime::{Context, View};
use crate::shader::{Lanes, Launch, Space, Template, template};

/// The elements that the first pass of a sort ranks by comparing all pairs. It saves six merging passes.
const FIRST_RUN: usize = 64;

const SORT_THREADS: usize = 128;

/// A launch that reads `x` by rows along `axis`, and writes `out`.
fn lanes_of<'a>(
    context: &'a Context,
    template: &'static Template,
    axis: usize,
    x: &View,
    out: &View,
) -> Result<(Launch<'a>, [Space; 2])> {
    let mut launch = Launch::new(context, template, &x.shape);
    let spaces =
        [launch.space("row", x.order().into_iter().filter(|&other| other != axis)), launch.space("col", [axis])];
    launch.read("x", x, &spaces, Lanes::One)?.write(out, &spaces, Lanes::One)?;
    Ok((launch, spaces))
}

fn run_by_teams(context: &Context, launch: &mut Launch, axis: usize, x: &View) -> Result<()> {
    let (len, rows) = (x.shape[axis], x.len() / x.shape[axis]);
    Team::new(rows, len, Team::is_packed(x, |other| other == axis)).run(context, launch, rows, len)
}

fn compare<'a, 'b>(launch: &'b mut Launch<'a>, dtype: DType) -> &'b mut Launch<'a> {
    launch.alias("Key", dtype).function("is_less", Binary::Lt, dtype).function("differs", Binary::Ne, dtype)
}

pub(super) fn cumsum(context: &Context, axis: usize, x: &View, out: &View) -> Result<()> {
    let (mut launch, _) = lanes_of(context, template!("cumsum"), axis, x, out)?;
    run_by_teams(context, launch.alias("T", x.dtype).function("combine", Binary::Add, x.dtype), axis, x)
}

pub(super) fn arg_reduce(context: &Context, axis: usize, [max, last]: [bool; 2], x: &View, out: &View) -> Result<()> {
    let (mut launch, _) = lanes_of(context, template!("arg_reduce"), axis, x, out)?;
    compare(&mut launch, x.dtype).alias("T", DType::U32).define("LARGEST", max).define("LAST", last);
    run_by_teams(context, &mut launch, axis, x)
}

/// A merge sort of the indices, in which each element finds its own place.
pub(super) fn argsort(context: &Context, axis: usize, descending: bool, x: &View, out: &View) -> Result<()> {
    let merges = x.shape[axis].div_ceil(FIRST_RUN).next_power_of_two().ilog2() as usize;
    let buffers = [out.clone(), View::scratch(context, out.dtype, &out.shape, None)?];
    for pass in 0..=merges {
        let target = (merges - pass) % 2;
        let (mut launch, spaces) = lanes_of(context, template!("sort"), axis, x, &buffers[target])?;
        if pass > 0 {
            launch.read("sorted", &buffers[1 - target], &spaces, Lanes::One)?;
        }
        compare(&mut launch, x.dtype).define("DESCENDING", descending).define("MERGE", pass > 0);
        launch.parameter("span", FIRST_RUN << pass.saturating_sub(1));
        launch.run(x.len().div_ceil(SORT_THREADS), SORT_THREADS, FIRST_RUN)?;
    }
    Ok(())
}
