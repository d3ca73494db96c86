//! Convolution, its transpose and the gradient of its weights, each as a [`Product`].

use tensor_core::Result;
use tensor_core::op::{Axes, Conv, Sweep};

use super::{Product, Right, Roles};
use crate::runtime::{Context, Shape, View};
use crate::shader::{Formula, Guard};

/// Tap `t` of window `w` lies at `w * stride + t * dilation - padding`.
#[derive(Clone, Copy)]
pub(in crate::kernels) struct Slide {
    pub stride: isize,
    pub dilation: isize,
    pub padding: isize,
}

impl Slide {
    pub fn of(sweep: &Sweep) -> Result<Self> {
        Ok(Self {
            stride: sweep.stride as isize,
            dilation: sweep.dilation as isize,
            padding: sweep.pad_before.get()? as isize,
        })
    }
}

/// The windows of `x` as a view of `shape`, and a guard for each spatial axis. The leading axes of `x` go to `leading`,
/// and the axes of `shape` that count windows and taps start at `windows` and `taps`.
pub(in crate::kernels) fn slide<const N: usize>(
    x: &View,
    shape: &[usize],
    leading: [usize; N],
    slides: &[Slide],
    [windows, taps]: [usize; 2],
) -> (View, Vec<Guard>) {
    let (mut view, mut guards) = (x.placed(shape, leading), Vec::new());
    for (axis, slide) in slides.iter().enumerate() {
        let mut guard =
            Guard { strides: smallvec::smallvec![0; shape.len()], start: -slide.padding, limit: x.shape[N + axis] };
        for (place, step) in [(windows + axis, slide.stride), (taps + axis, slide.dilation)] {
            (guard.strides[place], view.strides[place]) = (step, step.wrapping_mul(x.strides[N + axis]));
        }
        view.offset = view.offset.wrapping_add_signed(guard.start.wrapping_mul(x.strides[N + axis]));
        guards.push(guard);
    }
    (view, guards)
}

/// `x [groups, n, c, ..]` by `w [groups, o, c, ..]` into `out [groups, n, o, ..]`, with the other operands shaped alike.
fn convolution(
    [x, w]: [&View; 2],
    slides: &[Slide],
    zeros: Option<[View; 2]>,
    finish: &Formula,
    out: &View,
) -> Product {
    let spatial = slides.len();
    let [group, image, windows, col, taps, channel] = [1, 2, 3, 3 + spatial, 4 + spatial, 4 + 2 * spatial];
    let parts = [&[1], &out.shape[..2], &out.shape[3..], &out.shape[2..3], &w.shape[3..], &w.shape[2..3]];
    let shape: Shape = parts.into_iter().flatten().copied().collect();
    let (a, mut guards) = slide(x, &shape, [group, image, channel], slides, [windows, taps]);
    guards.retain(|guard| guard.can_fail(&shape));
    let place = |view: &View| view.placed(&shape, [group, image, col].into_iter().chain(windows..col));
    let one = |axis| Axes::from_slice(&[axis]);
    Product {
        roles: Roles { batch: one(group), row: (image..col).collect(), col: one(col), inner: taps..channel + 1 },
        b: Right::Strided(w.placed(&shape, [group, col, channel].into_iter().chain(taps..channel))),
        zeros: zeros.map(|zeros| zeros.map(|zero| place(&zero))),
        finish: finish.viewed(place),
        out: place(out),
        prologue: None,
        a,
        guards,
        shape,
    }
}

/// `[n, groups * c, ..]` as `[groups, n, c, ..]`.
fn grouped(view: &View, groups: usize) -> View {
    view.split(1, groups).swapped(0, 1)
}

pub(super) fn forward(
    context: &Context,
    conv: &Conv,
    [x, w]: [&View; 2],
    zeros: &[View],
    finish: &Formula,
    out: &View,
) -> Result<()> {
    let slides = conv.axes.iter().map(Slide::of).collect::<Result<Vec<_>>>()?;
    let by_group = |view: &View| grouped(view, conv.groups);
    let zeros = <&[View; 2]>::try_from(zeros).ok().map(|[x_zero, w_zero]| {
        let per_channel = w_zero.broadcast(&w.shape[..1]).placed(&out.shape, [1]);
        [x_zero.placed(&out.shape, []), per_channel].map(|zero| by_group(&zero))
    });
    let operands = [&by_group(x), &w.split(0, conv.groups)];
    convolution(operands, &slides, zeros, &finish.viewed(by_group), &by_group(out)).run(context)
}

/// The results that lie a stride apart meet the same taps. Each such phase is a plain convolution with those taps
/// alone, so no time goes on the zeros between the input's elements.
pub(super) fn transposed(
    context: &Context,
    conv: &Conv,
    [x, w]: [&View; 2],
    finish: &Formula,
    out: &View,
) -> Result<()> {
    let by_group = |view: &View| grouped(view, conv.groups);
    let (x, w) = (by_group(x), w.split(0, conv.groups).swapped(1, 2));
    let (finish, out) = (finish.viewed(by_group), by_group(out));
    let phases: Shape = conv.axes.iter().zip(&out.shape[3..]).map(|(sweep, &len)| sweep.stride.min(len)).collect();
    for mut number in 0..phases.iter().product() {
        let (mut w, mut finish, mut out, mut slides) = (w.clone(), finish.clone(), out.clone(), Vec::new());
        for ((axis, sweep), count) in (3..).zip(&conv.axes).zip(&phases) {
            let (phase, Slide { stride, dilation, padding }) = (number % count, Slide::of(sweep)?);
            number /= count;
            let distance = |tap: usize| phase as isize + padding - tap as isize * dilation;
            let taps: Shape = (0..w.shape[axis]).filter(|&tap| distance(tap) % stride == 0).collect();
            let first = taps.first().copied().unwrap_or(0);
            let step = taps.get(1).map_or(1, |second| second - first);
            w = w.stepped(axis, first, taps.len(), step);
            slides.push(Slide {
                stride: 1,
                dilation: -(step as isize * dilation / stride),
                padding: -distance(first) / stride,
            });
            let own = |view: &View| {
                view.stepped(axis, phase, (view.shape[axis] - phase).div_ceil(sweep.stride), sweep.stride)
            };
            (finish, out) = (finish.viewed(own), own(&out));
        }
        convolution([&x, &w], &slides, None, &finish, &out).run(context)?;
    }
    Ok(())
}

/// The convolution of `x` by the gradient, in which images and channels change places, as do windows and taps.
pub(super) fn weights_gradient(
    context: &Context,
    conv: &Conv,
    [x, grad]: [&View; 2],
    finish: &Formula,
    out: &View,
) -> Result<()> {
    let swapped =
        |sweep| Slide::of(sweep).map(|slide| Slide { stride: slide.dilation, dilation: slide.stride, ..slide });
    let slides = conv.axes.iter().map(swapped).collect::<Result<Vec<_>>>()?;
    let [x, grad] = [x, grad].map(|view| grouped(view, conv.groups).swapped(1, 2));
    let by_group = |view: &View| view.split(0, conv.groups).swapped(1, 2);
    let mut product = convolution([&x, &grad], &slides, None, &finish.viewed(by_group), &by_group(out));
    // Neighbouring rows are then neighbouring channels.
    product.roles.row.rotate_left(1);
    product.run(context)
}
