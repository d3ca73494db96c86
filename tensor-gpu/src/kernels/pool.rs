//! Pooling and its gradient.

use tensor_core::op::{Pool, PoolAxis, PoolKind, Reduction};
use tensor_core::{DType, Result};

use super::product::{Slide, slide};
use crate::runtime::{Context, View};
use crate::shader::{Access, Guard, Lanes, Launch, template};

const THREADS: usize = 128;

fn slides(pool: &Pool) -> Result<Vec<Slide>> {
    pool.axes.iter().map(|axis| Slide::of(&axis.sweep)).collect()
}

pub(super) fn pool(context: &Context, pool: &Pool, x: &View, out: &View) -> Result<()> {
    visit_windows(context, pool, x, out, false)
}

/// Writes each window's result or, `for_gradient`, the number of the tap of its maximum or the divisor of its mean.
fn visit_windows(context: &Context, pool: &Pool, x: &View, out: &View, for_gradient: bool) -> Result<()> {
    let counts_padding = pool.kind == PoolKind::Mean { count_padding: true };
    let counted = |PoolAxis { sweep, .. }: &PoolAxis| match counts_padding {
        true => Ok([sweep.pad_before.size()?, sweep.pad_after.size()?]),
        false => Ok([0, 0]),
    };
    let padding = pool.axes.iter().map(counted).collect::<Result<Vec<_>>>()?;
    // Taps at either end that lie outside all that counts, in every window, are left out. A gradient numbers them all.
    let (rank, mut slides, mut shape) = (x.rank(), slides(pool)?, out.shape.clone());
    for (axis, (slide, &[before, after])) in slides.iter_mut().zip(&padding).enumerate() {
        let PoolAxis { size, sweep, .. } = &pool.axes[axis];
        let (pad, last_start) = (sweep.pad_before.size()?, (out.shape[2 + axis] - 1) * sweep.stride);
        let end = (pad + x.shape[2 + axis] + after).div_ceil(sweep.dilation).max(1).min(*size);
        let first = pad.saturating_sub(before + last_start).div_ceil(sweep.dilation).min(end.saturating_sub(1));
        let taps = if for_gradient { 0..*size } else { first..end };
        slide.padding -= taps.start as isize * slide.dilation;
        shape.push(taps.len());
    }
    let (windows, guards) = slide(x, &shape, [0, 1], &slides, [2, rank]);
    let mut launch = Launch::new(context, template!("pool"), &shape);
    let last = shape.len() - 1;
    let spaces = &[launch.space("line", rank..last), launch.space("tap", [last]), launch.space("all", out.order())];
    let out = out.placed(&shape, 0..rank);
    let is_level = guards.iter().all(|guard| launch.is_level(&guard.strides, spaces[2]));
    let lanes = Lanes::four_if(!for_gradient && is_level && launch.access(&out, &spaces[2..]) == Access::Vector);
    launch.read("x", &windows, spaces, lanes)?.write(&out, &spaces[2..], lanes)?.guards(&guards, spaces);
    launch.alias("T", x.dtype).define("LANES", lanes.count()).define("QUADS", lanes == Lanes::Four);
    launch.define("MAX", pool.kind == PoolKind::Max).define("NOTE", for_gradient);
    launch.function("combine", Reduction::Max.binary(), x.dtype).constant(
        "identity",
        x.dtype,
        Reduction::Max.identity(x.dtype),
    );

    launch.triple("counted_before", padding.iter().map(|[before, _]| *before), 0);
    launch.triple(
        "counted_len",
        padding.iter().zip(&x.shape[2..]).map(|([before, after], len)| before + len + after),
        1,
    );
    let [lines, taps, results] = spaces.map(|space| launch.len(space));
    launch.run(results.div_ceil(THREADS * lanes.count()), THREADS, lines * (taps + 1))
}

/// Each element gathers from the windows that cover it, so no two threads write to one place.
pub(super) fn gradient(context: &Context, pool: &Pool, x: &View, grad: &View, out: &View) -> Result<()> {
    let notes = View::scratch(context, DType::U32, &grad.shape, Some(&out.order()))?;
    if notes.len() > 0 {
        visit_windows(context, pool, x, &notes, true)?;
    }
    let mut launch = Launch::new(context, template!("pool_gradient"), &out.shape);
    let all = &[launch.space("all", out.order())];
    for (name, strides, view) in [("grad", "grad_strides", grad), ("notes", "notes_strides", &notes)] {
        let planes = (2..out.rank()).fold(view.clone(), |view, axis| view.narrow(axis, 0, 1));
        launch.read(name, &View { reach: Some(view.extent()), ..planes.broadcast(&out.shape) }, all, Lanes::One)?;
        launch.triple(strides, view.strides[2..].iter().map(|&stride| stride as usize), 0);
    }
    let slides = slides(pool)?;
    let coordinate = |(axis, slide): (usize, &Slide)| Guard {
        strides: (0..out.rank()).map(|other| isize::from(other == axis)).collect(),
        start: slide.padding,
        limit: 0,
    };
    launch.write(out, all, Lanes::One)?.guards(&(2..).zip(&slides).map(coordinate).collect::<Vec<_>>(), all);
    launch.triple("sizes", pool.axes.iter().map(|axis| axis.size), 1).triple(
        "counts",
        grad.shape[2..].iter().copied(),
        1,
    );
    launch.triple("strides", slides.iter().map(|slide| slide.stride as usize), 1);
    launch.triple("dilations", slides.iter().map(|slide| slide.dilation as usize), 1);
    let covering =
        |(axis, &count): (&PoolAxis, &usize)| count.min(axis.size * axis.sweep.dilation / axis.sweep.stride + 1) + 1;
    let turns = pool.axes.iter().zip(&grad.shape[2..]).map(covering).product();
    launch.define("MAX", pool.kind == PoolKind::Max).run(out.len().div_ceil(THREADS), THREADS, turns)
}
