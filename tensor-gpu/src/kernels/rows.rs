//! Softmax, normalisation and its gradient: one dispatch each, with a team on every row.

use std::ops::Range;

use tensor_core::op::{Axes, Norm};
use tensor_core::{DType, Result};

use super::team::Team;
use crate::runtime::{Context, View};
use crate::shader::{Lanes, Launch, Template, template};

/// Runs a kernel that makes three passes over each row of `x` along `axes`.
fn along_rows(
    context: &Context,
    template: &'static Template,
    axes: Range<usize>,
    operands: &[(&'static str, &View)],
    out: &View,
    describe: impl FnOnce(&mut Launch),
) -> Result<()> {
    let mut launch = Launch::new(context, template, &out.shape);
    let (along, across): (Axes, Axes) = out.order().into_iter().partition(|axis| axes.contains(axis));
    let spaces = [launch.space("row", across), launch.space("col", along)];
    for (name, operand) in operands {
        launch.read(name, &operand.broadcast(&out.shape), &spaces, Lanes::Four)?;
    }
    describe(launch.write(out, &spaces, Lanes::Four)?);
    let [rows, len] = spaces.map(|space| launch.len(space));
    Team::new(rows, len, Team::is_packed(out, |axis| axes.contains(&axis))).run(context, &mut launch, rows, len)
}

pub(super) fn softmax(context: &Context, axis: usize, log: bool, x: &View, out: &View) -> Result<()> {
    along_rows(context, template!("softmax"), axis..axis + 1, &[("x", x)], out, |launch| {
        launch.define("LOG", log);
    })
}

/// The normalisation of `x` or, given `grad`, the gradient of `x` through it.
pub(super) fn norm(
    context: &Context,
    norm: &Norm,
    x: &View,
    grad: Option<&View>,
    affine: &[View],
    out: &View,
) -> Result<()> {
    let named = ["scale", "bias"].into_iter().zip(affine).chain(grad.map(|grad| ("grad", grad)));
    let operands: Vec<_> = [("x", x)].into_iter().chain(named).collect();
    along_rows(context, template!("norm"), x.rank() - norm.axes..x.rank(), &operands, out, |launch| {
        launch.define("CENTRE", norm.centre).define("GRADIENT", grad.is_some());
        launch.define("SCALED", !affine.is_empty()).define("SHIFTED", affine.len() > 1);
        launch.constant("epsilon", DType::F32, norm.epsilon);
    })
}
