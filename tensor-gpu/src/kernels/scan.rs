//! Running sums, and the places of extremes. Long rows, if they are few, are dealt out in parts.

use tensor_core::op::{Binary, Reduction};
use tensor_core::{DType, Result};

use super::reduce::reduce;
use super::team::{Team, share_of};
use crate::runtime::{Context, View};
use crate::shader::{Formula, Lanes, Launch, Space, Template, fits_with_mailbox, template};

/// A part of a row is a multiple of this: 16 elements for each thread, which outweighs joining the parts.
const LEAST_SHARE: usize = 4096;

/// A launch that reads `x` by rows along `axis`, and writes `out`.
pub(super) fn lanes_of<'a>(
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

pub(super) fn compare<'a, 'b>(launch: &'b mut Launch<'a>, dtype: DType) -> &'b mut Launch<'a> {
    launch.alias("Key", dtype).function("is_less", Binary::Lt, dtype).function("differs", Binary::Ne, dtype)
}

/// The number of rows along `axis`, their length, and the team for one.
fn rows_of(x: &View, axis: usize) -> (usize, usize, Team) {
    let (len, rows) = (x.shape[axis], x.len() / x.shape[axis]);
    (rows, len, Team::new(rows, len, Team::is_packed(x, |other| other == axis)))
}

pub(super) fn cumsum(context: &Context, axis: usize, x: &View, out: &View) -> Result<()> {
    let (rows, len, team) = rows_of(x, axis);
    let share = share_of(len, rows, LEAST_SHARE);
    let parts = len.div_ceil(share);
    // Each part starts from the totals of those before it.
    let totals = (parts > 1).then(|| {
        let (whole, dtype) = (x.narrow(axis, 0, (parts - 1) * share).split(axis, parts - 1), x.dtype.accumulator());
        let totals = View::scratch(context, dtype, &whole.narrow(axis + 1, 0, 1).shape, None)?;
        reduce(context, Reduction::Sum, &whole.shape, &Formula::copy(&whole), &Formula::identity(dtype), &totals)?;
        Ok::<_, tensor_core::Error>(totals.squeezed(axis + 1))
    });
    let totals = totals.transpose()?;
    let (mut launch, spaces) = lanes_of(context, template!("cumsum"), axis, x, out)?;
    if let Some(totals) = &totals {
        launch.read("totals", totals, &spaces, Lanes::One)?.define("CARRIED", true);
    }
    launch.alias("T", x.dtype).function("combine", Binary::Add, x.dtype);
    team.run(context, launch.parameter("part_len", parts).parameter("share", share), rows * parts, share.min(len))
}

pub(super) fn arg_reduce(context: &Context, axis: usize, [max, last]: [bool; 2], x: &View, out: &View) -> Result<()> {
    let (rows, len, team) = rows_of(x, axis);
    let share = if fits_with_mailbox(context, [x, out]) { share_of(len, rows, LEAST_SHARE) } else { len };
    let parts = len.div_ceil(share);
    let (mut launch, _) = lanes_of(context, template!("arg_reduce"), axis, x, out)?;
    compare(&mut launch, x.dtype).alias("T", DType::U32).define("LARGEST", max).define("LAST", last);
    team.run(context, launch.parameter("share", share).join_parts(parts), rows * parts, share.min(len))
}
